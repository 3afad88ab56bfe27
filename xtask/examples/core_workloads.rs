//! What the benchmarks of the cores measure, in a release build.
//!
//! `sum [DESIGN]` adds two matrices on a virtual core, and prints how many bundles did work.
//! `gemm FOLDER` does the same for the corpus's product of bytes on 32 AIE2P cores.
//! `product A B OUT` multiplies two on the host, and prints the milliseconds that took.

use std::hint::black_box;
use std::path::Path;
use std::time::{Duration, Instant};

use aie_hal::tile::{ChannelId, Description, Descriptor, Port};
use aie_hal::wait::NoWait;
use aie_runtime::program::{Instructions, Module};
use aie_runtime::{Argument, Buffer, Bytes, Col, Design, Device, Program, Row, ShimPort, TileId};
use anyhow::{Context, Result, bail, ensure};

const COLUMN: Col = Col(7);
const WORDS: u32 = 192 * 192;

/// Adds blocks of 1,024 words for ever. Buffer and lock n belong together: a, b, then the sum.
const KERNEL: &str = "
        mov.s12 r1, #1
next:   acq #48, #1, r1
        acq #49, #1, r1
        acq #50, #1, r0
        mov.u20 p0, #0x38000
        mov.u20 p1, #0x39000
        mov.u20 p2, #0x3A000
        mov.s12 lc, #1024
        .loop
        lda r2, [p0], #4; ldb r3, [p1], #4
        add r2, r2, r3
        st r2, [p2], #4
        .endloop
        rel #48, #1, r0
        rel #49, #1, r0
        rel #50, #1, r1
        j #next
";

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        ["sum"] => sum(&our_design()?, Row(1)),
        ["sum", design] => sum(&Program::open(design)?.at_column(COLUMN), Row(2)),
        ["gemm", folder] => gemm(Path::new(folder)),
        ["product", a, b, out] => product(a, b, out),
        _ => bail!("usage: core_workloads sum [DESIGN] | gemm FOLDER | product A B OUT"),
    }
}

fn our_design() -> Result<Program> {
    let (chip, id) = (Description::XCVC1902, TileId::new(COLUMN, Row(1)));
    let mut builder = Program::builder(chip);
    builder.module(id, &Module::assemble("sum", chip.generation(), KERNEL)?)?;
    builder.configure(|array| {
        let (shim, tile) = (array.shim(COLUMN)?, array.tile(id)?);
        let edge = array.tile(TileId::shim(COLUMN))?.switch();
        for input in 0..2 {
            edge.connect(shim.link_dma(ChannelId::mm2s(input))?, Port::north(input))?;
            tile.switch().connect(Port::south(input), Port::dma(input))?;
        }
        tile.switch().connect(Port::dma(0), Port::south(0))?;
        edge.connect(Port::north(0), shim.link_dma(ChannelId::s2mm(0))?)?;
        let channels = [(ChannelId::s2mm(0), 0), (ChannelId::s2mm(1), 0), (ChannelId::mm2s(0), 1)];
        for (buffer, (channel, full)) in (0..).zip(channels) {
            let block = Descriptor::local(Bytes(4096 * u64::from(buffer)), Bytes(4096));
            tile.slot(buffer)?
                .write(&block.acquiring(buffer, full).releasing(buffer, 1 - full).then(buffer))?;
            tile.channel(channel)?.push(buffer, NoWait)?;
            tile.channel(channel)?.set_control(true)?;
        }
        Ok(())
    })?;
    Ok(builder.build()?)
}

fn sum(program: &Program, core: Row) -> Result<()> {
    let device = Device::open("virtual:vck5000")?;
    let (pool, design) = (device.pool(), device.load(program)?);
    let board = device.virtual_board().context("the board is not virtual")?;
    let bundles =
        || board.with_platform(|platform| platform.busy_bundles(TileId::new(COLUMN, core)));
    let [a, b] = [0x9E37_79B9, 0x85EB_CA6B]
        .map(|odd| Vec::from_iter((0..WORDS).map(|n| n.wrapping_mul(odd))));
    let before = bundles()?;
    let sums = measured(&design, pool.copy_from(&a)?, pool.copy_from(&b)?, pool.zeroed(a.len())?)?;
    let expected = a.iter().zip(&b).map(|(a, b)| a.wrapping_add(*b));
    ensure!(expected.eq(sums.to_vec()?), "the sums are wrong");
    println!("{}", bundles()? - before);
    Ok(())
}

#[inline(never)]
fn measured(
    design: &Design,
    a: Buffer<u32>,
    b: Buffer<u32>,
    sums: Buffer<u32>,
) -> Result<Buffer<u32>> {
    let [first, second] = [0, 1].map(|channel| ShimPort::new(COLUMN, channel));
    let job = design.submit([sums.from(first), a.to(first), b.to(second)])?;
    let [sums, ..] = job.wait(Duration::from_secs(120))?;
    Ok(sums)
}

fn gemm(folder: &Path) -> Result<()> {
    const ROWS: usize = 128;
    const INNER: usize = 2048;
    const COLUMNS: usize = 1024;
    let device = Device::open("virtual:npu2")?;
    let design = device.load(&Program::open(folder.join("design.xclbin"))?)?;
    let stream = Instructions::open(folder.join("insts.txt"))?;
    let noise =
        |len| Vec::from_iter((0..len as u32).map(|n| (n.wrapping_mul(0x9E37_79B9) >> 24) as i8));
    let (a, b, pool) = (noise(ROWS * INNER), noise(INNER * COLUMNS), device.pool());
    let (inputs, output) =
        ([pool.copy_from(&a)?, pool.copy_from(&b)?], pool.zeroed::<i32>(ROWS * COLUMNS)?);
    measured_launch(
        &design,
        &stream,
        &[inputs[0].as_input(), inputs[1].as_input(), output.as_output()],
    )?;
    for (at, sum) in output.to_vec()?.into_iter().enumerate().step_by(61) {
        let term =
            |k| i32::from(a[at / COLUMNS * INNER + k]) * i32::from(b[k * COLUMNS + at % COLUMNS]);
        ensure!(sum == (0..INNER).map(term).sum::<i32>(), "element {at} of the product is wrong");
    }
    let board = device.virtual_board().context("the NPU is not virtual")?;
    let cores =
        || Description::NPU2.tiles().filter(|tile| tile.row >= Description::NPU2.first_core_row());
    println!(
        "{}",
        board.with_platform(|platform| cores()
            .map(|tile| platform.busy_bundles(tile))
            .sum::<Result<u64, _>>())?
    );
    Ok(())
}

#[inline(never)]
fn measured_launch(design: &Design, stream: &Instructions, arguments: &[Argument]) -> Result<()> {
    design.launch(stream, arguments)?.wait(Duration::from_secs(600))?;
    Ok(())
}

fn product(a: &str, b: &str, out: &str) -> Result<()> {
    let read = |path| -> Result<Vec<i16>> {
        Ok(std::fs::read(path)?.as_chunks().0.iter().copied().map(i16::from_le_bytes).collect())
    };
    let (a, b) = (read(a)?, read(b)?);
    let (side, mut sums) = (a.len().isqrt(), vec![0i32; a.len()]);
    let start = Instant::now();
    for (row, factors) in sums.chunks_mut(side).zip(a.chunks(side)) {
        for (&factor, other) in factors.iter().zip(b.chunks(side)) {
            for (sum, &value) in row.iter_mut().zip(other) {
                *sum += i32::from(factor) * i32::from(value);
            }
        }
    }
    black_box(&sums);
    println!("{}", start.elapsed().as_secs_f64() * 1e3);
    Ok(std::fs::write(out, Vec::from_iter(sums.into_iter().flat_map(i32::to_le_bytes)))?)
}
