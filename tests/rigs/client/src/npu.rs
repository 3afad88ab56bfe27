//! What a graph must live through on an NPU.

use std::process::Command;
use std::time::Duration;

use aie_runtime::graph::{Code, Graph};
use aie_runtime::{Buffer, Design, Device, Job, Program};
use anyhow::{Result, bail, ensure};

use crate::TIMEOUT;

const WORDS: usize = 16;
const GAIN: i32 = 2;
const KERNEL: &str = "
    lda r8, [p3, #0]
    mov lc, r0
    .loop
    lda r4, [p0], #4
    lda r5, [p1], #4
    mul r4, r4, r8
    add r4, r4, r5
    st r4, [p2], #4
    .endloop";

/// A running total of `gain` times `x`.
fn integrator(device: &Device) -> Result<Program> {
    let mut graph = Graph::new();
    let (x, total) = (graph.input::<i32>("x", WORDS), graph.fifo::<i32>("total", WORDS));
    let gain = graph.parameter("gain", &[GAIN]);
    let kernel = graph.kernel("integrator", &Code::assembly(KERNEL));
    kernel.reads(x).reads_delayed(total, 1).writes(total).takes(gain);
    graph.output("total", total);
    Ok(graph.build(device.info().chip)?)
}

/// Adds 0, 1, 2 and so on.
fn start(design: &Design) -> aie_runtime::Result<Job<[Buffer<i32>; 2]>> {
    let pool = design.device().pool();
    let input = pool.copy_from(&Vec::from_iter(0..WORDS as i32))?.to(design.port("x")?);
    let output = pool.zeroed(WORDS)?.from(design.port("total")?);
    Ok(design.submit([input, output])?)
}

fn add(design: &Design, timeout: Duration) -> aie_runtime::Result<Vec<i32>> {
    start(design)?.wait(timeout)?[1].to_vec()
}

fn check(total: &[i32], factor: i32) -> Result<()> {
    let is_right = total.iter().copied().eq((0..WORDS as i32).map(|index| factor * index));
    ensure!(is_right, "the total is {total:?}, not {factor} times its index");
    Ok(())
}

/// If `between` makes the driver load the design again, the total must not restart silently.
pub(crate) fn total(device: &Device, between: &str) -> Result<()> {
    let design = device.load(&integrator(device)?)?;
    check(&add(&design, TIMEOUT)?, GAIN)?;
    design.global::<i32>("gain")?.set(5)?;
    check(&add(&design, TIMEOUT)?, GAIN + 5)?;
    ensure!(Command::new("sh").args(["-ec", between]).status()?.success(), "`{between}` failed");
    // Sooner than an old driver's watchdog would end a job that has lost its state.
    let before = match add(&design, Duration::from_secs(5)) {
        Ok(total) => {
            check(&total, GAIN + 10)?;
            println!("the total was kept");
            GAIN + 10
        }
        Err(error) => {
            println!("the total was lost, and the job failed: {error}");
            design.reload()?;
            0
        }
    };
    design.global::<i32>("gain")?.set(7)?;
    // More than the driver takes at once, so the order of those that wait there shows too.
    let jobs = (0..9).map(|_| start(&design)).collect::<Result<Vec<_>, _>>()?;
    let totals = (1..).map(|count| before + 7 * count);
    jobs.into_iter()
        .zip(totals)
        .try_for_each(|(job, total)| check(&job.wait(TIMEOUT)?[1].to_vec()?, total))
}

pub(crate) fn hang(device: &Device) -> Result<()> {
    let mut graph = Graph::new();
    let (x, y) = (graph.input::<i32>("x", WORDS), graph.fifo::<i32>("y", WORDS));
    graph.kernel("endless", &Code::assembly("again: j #again")).reads(x).writes(y);
    graph.output("y", y);
    let (design, pool) = (device.load(&graph.build(device.info().chip)?)?, device.pool());
    let input = pool.zeroed::<i32>(WORDS)?.to(design.port("x")?);
    let output = pool.zeroed(WORDS)?.from(design.port("y")?);
    match design.submit([input, output])?.wait(2 * TIMEOUT) {
        Ok(_) => bail!("a job with an endless kernel succeeded"),
        Err(error) => println!("{error}"),
    }
    drop(design);
    check(&add(&device.load(&integrator(device)?)?, TIMEOUT)?, GAIN)
}
