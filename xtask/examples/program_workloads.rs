//! What the benchmarks of programs and graphs measure, in a release build.
//!
//! `load` prints the best milliseconds for loading a design and for copying its file.
//! `lower` builds a graph of 400 kernels. `rerun` prints what a second job of it sends to the board.

use std::hint::black_box;
use std::time::{Duration, Instant};

use aie_runtime::graph::{Code, Graph};
use aie_runtime::hal::tile::{Array, Description, Generation};
use aie_runtime::program::Module;
use aie_runtime::{Bytes, Col, Device, Program, Row, TileId};
use anyhow::{Result, bail, ensure};

const CHAINS: usize = 16;
const STAGES: usize = 25;
const OBJECT: usize = 64;

/// The sum of its first two arguments.
const ADD: &str = "mov lc, r0\n.loop\nlda r4, [p0], #4; ldb r5, [p1], #4\nadd r4, r4, r5\nst r4, [p2], #4\n.endloop";
const INCREMENT: &str =
    "mov lc, r0\n.loop\nlda r4, [p0], #4\nadd r4, r4, #1\nst r4, [p1], #4\n.endloop";

/// An AIRBIN as large as AMD's weather stencil: both memories of 48 tiles, full.
fn large_airbin() -> Result<Vec<u8>> {
    let code = Module::assemble(
        "full",
        Generation::Aie1,
        "done
.align 0x4000",
    )?;
    let mut builder = Program::builder(Description::XCVC1902);
    for n in 0..48 {
        let tile = TileId::new(Col(2 + n / 8), Row(1 + n % 8));
        let fill = |array: &Array<_, _>| {
            array.tile(tile)?.data_memory()?.fill(Bytes(0), Bytes(0x8000), n.into())
        };
        builder.module(tile, &code)?.configure(fill)?;
    }
    Ok(builder.build()?.to_airbin()?)
}

/// A copy into pages that were never touched, which the allocator would not give twice.
fn copy(file: &[u8]) -> Result<Duration> {
    let start = Instant::now();
    let mut fresh = memmap2::MmapMut::map_anon(file.len())?;
    fresh.copy_from_slice(black_box(file));
    black_box(&fresh);
    Ok(start.elapsed())
}

/// From the file's bytes to a design that is running, on a board that has never held one.
fn load(file: &[u8]) -> Result<Duration> {
    let (device, bytes) = (Device::open("virtual:vck5000")?, file.to_vec());
    let start = Instant::now();
    let _design = device.load(&Program::from_bytes(bytes)?)?;
    Ok(start.elapsed())
}

#[inline(never)]
fn measured_lowering() -> Result<Program> {
    let (mut graph, add, increment) =
        (Graph::new(), Code::assembly(ADD), Code::assembly(INCREMENT));
    let bias = graph.input::<i32>("bias", OBJECT);
    for chain in 0..CHAINS {
        let mut fifo = graph.input::<i32>(&format!("x{chain}"), OBJECT);
        for stage in 0..STAGES {
            let (name, next) =
                (format!("k{chain}.{stage}"), graph.fifo(&format!("f{chain}.{stage}"), OBJECT));
            match stage {
                0 => graph.kernel(&name, &add).reads(fifo).reads(bias).writes(next),
                _ => graph.kernel(&name, &increment).reads(fifo).writes(next),
            };
            fifo = next;
        }
        graph.output(&format!("y{chain}"), fifo);
    }
    Ok(graph.build(Description::XCVC1902)?)
}

/// The doorbells of a second job, and its packets beyond one for each transfer.
fn rerun() -> Result<(u64, u64)> {
    let device = Device::open("virtual:vck5000")?;
    let design = device.load(&measured_lowering()?)?;
    let mut cost = (0, 0);
    for _ in 0..2 {
        let filled = |value: usize| device.pool().copy_from(&[value as i32; OBJECT]);
        let mut transfers = vec![filled(1000)?.to(design.port("bias")?)];
        for chain in 0..CHAINS {
            transfers.push(filled(chain)?.to(design.port(&format!("x{chain}"))?));
            transfers.push(filled(0)?.from(design.port(&format!("y{chain}"))?));
        }
        let before = device.counts();
        let buffers = design.submit(transfers)?.wait(Duration::from_secs(60))?;
        let after = device.counts();
        cost = (
            after.doorbells - before.doorbells,
            after.packets - before.packets - buffers.len() as u64,
        );
        for (chain, output) in buffers.iter().skip(2).step_by(2).enumerate() {
            ensure!(
                output.to_vec()? == [(chain + 1000 + STAGES - 1) as i32; OBJECT],
                "chain {chain} is wrong"
            );
        }
    }
    Ok(cost)
}

fn main() -> Result<()> {
    match std::env::args().nth(1).as_deref() {
        Some("load") => {
            let file = large_airbin()?;
            let (mut loading, mut copying) = (Duration::MAX, Duration::MAX);
            for _ in 0..15 {
                (loading, copying) = (loading.min(load(&file)?), copying.min(copy(&file)?));
            }
            println!("{} {}", loading.as_secs_f64() * 1e3, copying.as_secs_f64() * 1e3);
        }
        Some("lower") => drop(black_box(measured_lowering()?)),
        Some("rerun") => rerun().map(|(doorbells, packets)| println!("{doorbells} {packets}"))?,
        _ => bail!("usage: program_workloads load | lower | rerun"),
    }
    Ok(())
}
