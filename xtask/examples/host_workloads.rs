//! What the `host/` benchmarks measure, in a release build. Each workload prints our figure and
//! its baseline. `AIE_DEVICE` chooses the board.

use std::hint::black_box;
use std::time::{Duration, Instant};

use aie_runtime::graph::{Code, Graph};
use aie_runtime::hal::aql::command::{Attribute, GetInfo};
use aie_runtime::hal::tile::{ChannelId, Description, Descriptor, Port, TileKind};
use aie_runtime::{Buffer, Bytes, Col, Design, Device, Program};
use anyhow::{Context, Result, bail, ensure};

const TIMEOUT: Duration = Duration::from_secs(60);

fn main() -> Result<()> {
    let (ours, baseline) = match std::env::args().nth(1).unwrap_or_default().as_str() {
        "translate" => translate(),
        "configure-packets" => configure().map(|[packets, _]| (packets, 1.0)),
        "configure-doorbells" => configure().map(|[_, doorbells]| (doorbells, 1.0)),
        "batches" => batches(),
        "stream" => stream(),
        "small-objects" => objects(&Program::pass_through(Col(6), 1, Bytes(64))?, 16, 0),
        "kernel" => objects(&increment()?, 1024, 1),
        "open" => open(),
        "resident" => resident(),
        "latency" => latency(),
        other => bail!("there is no workload {other:?}"),
    }?;
    println!("{ours} {baseline}");
    Ok(())
}

fn best_of(rounds: u32, mut round: impl FnMut() -> Result<()>) -> Result<f64> {
    (0..rounds).try_fold(f64::MAX, |best, _| {
        let started = Instant::now();
        round().map(|()| best.min(started.elapsed().as_secs_f64()))
    })
}

/// Packets for 1,000 buffers, with the remembered answer and without it.
fn translate() -> Result<(f64, f64)> {
    let device = Device::from_env()?;
    let buffers = (1..=1000).map(|len| device.pool().alloc::<u32>(len));
    let buffers = buffers.collect::<Result<Vec<_>, _>>()?;
    let start = device.counts().packets;
    let cached = buffers.iter().map(|it| it.device_address()).collect::<Result<Vec<_>, _>>()?;
    let middle = device.counts().packets;
    for (buffer, address) in buffers.iter().zip(cached) {
        ensure!(device.translate(buffer.host_address())? == address, "the two forms disagree");
    }
    Ok(((middle - start) as f64, (device.counts().packets - middle) as f64))
}

/// What it takes to give all 400 tiles two descriptors, a route and a running channel.
fn configure() -> Result<[f64; 2]> {
    let device = Device::from_env()?;
    let (chip, before) = (device.info().chip, device.counts());
    device.configure(|array| {
        for id in chip.tiles().filter(|&id| chip.kind(id) == Some(TileKind::Core)) {
            let tile = array.tile(id)?;
            for n in 0..2 {
                let buffer = Descriptor::local(Bytes(0x1000 * u64::from(n)), Bytes(1024));
                tile.slot(n)?.write(&buffer.acquiring(n, 0).releasing(n, 1).then(1 - n))?;
            }
            tile.switch().connect(Port::south(0), Port::dma(0))?;
            tile.channel(ChannelId::s2mm(0))?.push_unchecked(0)?;
            tile.channel(ChannelId::s2mm(0))?.enable()?;
            tile.core()?.set_reset(false)?;
        }
        Ok(())
    })?;
    let after = device.counts();
    Ok([after.packets - before.packets, after.doorbells - before.doorbells].map(|n| n as f64))
}

/// Submits jobs of 32 packets, and marks on standard error where each submission begins and ends,
/// for a memory tracer that writes there too. Prints the number of packets twice.
fn batches() -> Result<(f64, f64)> {
    let device = Device::from_env()?;
    let design = device.load(&Program::pass_through(Col(6), 0, Bytes(64))?)?;
    let (into, out_of) = (design.port("in")?, design.port("out")?);
    let maps = std::fs::read_to_string("/proc/self/maps")?;
    for line in
        maps.lines().filter(|line| line.ends_with("resource0") || line.ends_with("resource2"))
    {
        mark(&format!("bar {}\n", line.split(' ').next().unwrap_or_default()));
    }
    let pair = |_| anyhow::Ok([device.pool().zeroed::<u32>(16)?, device.pool().zeroed(16)?]);
    let mut buffers = (0..16).map(pair).collect::<Result<Vec<_>>>()?;
    let start = device.counts().packets;
    for _ in 0..16 {
        mark("begin\n");
        let transfers =
            buffers.into_iter().map(|[input, output]| [input.to(into), output.from(out_of)]);
        let job = design.submit(transfers.collect::<Vec<_>>())?;
        mark("end\n");
        buffers = job.wait(TIMEOUT)?;
    }
    let packets = (device.counts().packets - start) as f64;
    Ok((packets, packets))
}

/// One write, so that the tracer's lines cannot fall inside ours.
fn mark(line: &str) {
    eprint!("{line}");
}

/// GB/s of 64 MiB from shim to tile memory to shim in objects of 4 KiB, and of `memcpy`.
fn stream() -> Result<(f64, f64)> {
    let data: Vec<u32> = (0..16 << 20).map(|n: u32| n.wrapping_mul(0x9E37_79B1)).collect();
    let device = Device::from_env()?;
    let design = device.load(&Program::pass_through(Col(6), 1, Bytes(4096))?)?;
    let (input, output) = (device.pool().copy_from(&data)?, device.pool().zeroed(data.len())?);
    let ours = best_of(7, || {
        let transfers =
            [input.slice(..)?.to(design.port("in")?), output.slice(..)?.from(design.port("out")?)];
        Ok(design.submit(transfers)?.wait(TIMEOUT).map(drop)?)
    })?;
    let mut copy = output.to_vec()?;
    ensure!(copy == data, "the data came back changed");
    let baseline = best_of(7, || {
        black_box(&mut copy).copy_from_slice(black_box(&data));
        Ok(())
    })?;
    let gigabytes = size_of_val(&data[..]) as f64 / 1e9;
    Ok((gigabytes / ours, gigabytes / baseline))
}

/// One scalar kernel that adds 1 to objects of 4 KiB.
fn increment() -> Result<Program> {
    let code = "mov lc, r0\n.loop\nlda r4, [p0], #4\nadd r4, r4, #1\nst r4, [p1], #4\n.endloop";
    let mut graph = Graph::new();
    let (input, output) = (graph.input::<u32>("in", 1024), graph.fifo::<u32>("sums", 1024));
    graph.kernel("increment", &Code::assembly(code)).reads(input).writes(output);
    graph.output("out", output);
    Ok(graph.build(Description::XCVC1902)?)
}

/// Streams 1 MiB through a design that adds `addend` to objects of `words`. Prints their number twice.
fn objects(program: &Program, words: usize, addend: u32) -> Result<(f64, f64)> {
    let data: Vec<u32> = (0..1 << 18).collect();
    let device = Device::from_env()?;
    let design = device.load(program)?;
    let output =
        measured(&design, device.pool().copy_from(&data)?, device.pool().zeroed(data.len())?)?;
    ensure!(data.iter().map(|word| word + addend).eq(output.to_vec()?), "the output is wrong");
    let count = (data.len() / words) as f64;
    Ok((count, count))
}

#[inline(never)]
fn measured(design: &Design, input: Buffer<u32>, output: Buffer<u32>) -> Result<Buffer<u32>> {
    let job = design.submit([input.to(design.port("in")?), output.from(design.port("out")?)])?;
    Ok(job.wait(TIMEOUT).map(|[_, output]| output)?)
}

/// Milliseconds for the process's first open, and for a `memset` of 50 MB that are already mapped.
fn open() -> Result<(f64, f64)> {
    let started = Instant::now();
    let _device = Device::from_env()?;
    let ours = started.elapsed().as_secs_f64();
    let mut memory = vec![1u8; 50_000_000];
    let baseline = best_of(5, || {
        black_box(&mut memory).fill(black_box(2));
        Ok(())
    })?;
    Ok((ours * 1e3, baseline * 1e3))
}

/// The process's peak resident MiB with a board open, and the budget.
fn resident() -> Result<(f64, f64)> {
    let _device = Device::from_env()?;
    let status = std::fs::read_to_string("/proc/self/status")?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    Ok((peak.context("no VmHWM")?.trim().parse::<f64>()? / 1024.0, 32.0))
}

/// The median milliseconds for an answer from a board that has gone idle, and the budget.
fn latency() -> Result<(f64, f64)> {
    let (device, mut times) = (Device::from_env()?, Vec::new());
    for n in 0..101 {
        // Uneven pauses, so that the questions fall on all phases of the server's naps.
        std::thread::sleep(Duration::from_micros(30_000 + 137 * n));
        let started = Instant::now();
        device.query(&GetInfo { attribute: Attribute::REGIONS })?;
        times.push(started.elapsed());
    }
    times.sort();
    Ok((times[times.len() / 2].as_secs_f64() * 1e3, 2.0))
}
