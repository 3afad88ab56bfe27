//! Two ways to get a graph wrong, and the report that each gets.
//!
//! `cargo run --release --example deadlock [PICTURE.svg]`. `AIE_DEVICE` chooses the board or NPU.

use std::time::Duration;

use aie_runtime::graph::{Code, Graph};
use aie_runtime::kernel::kernel;
use aie_runtime::{Design, Device};
use anyhow::{Context, Result, ensure};

const OBJECT: usize = 64;

#[kernel]
fn add(a: &[i32], b: &[i32], sum: &mut [i32]) {
    for i in 0..sum.len() {
        sum[i] = a[i] + b[i];
    }
}

/// Mixes two signals, and keeps a running total of the mix. The total needs its own last value, so
/// it must read that with a delay.
fn mixer(delay: usize) -> Graph {
    let (mut graph, add) = (Graph::new(), Code::kernel::<add>());
    let (left, right) = (graph.input::<i32>("left", OBJECT), graph.input::<i32>("right", OBJECT));
    let (mix, total) = (graph.fifo::<i32>("mix", OBJECT), graph.fifo::<i32>("total", OBJECT));
    graph.kernel("mixer", &add).reads(left).reads(right).writes(mix);
    graph.kernel("integrator", &add).reads(mix).reads_delayed(total, delay).writes(total);
    graph.output("total", total);
    graph
}

fn run(design: &Design, left: &[i32], right: &[i32]) -> aie_runtime::Result<Vec<i32>> {
    let pool = design.device().pool();
    let job = design.submit([
        pool.copy_from(left)?.to(design.port("left")?),
        pool.copy_from(right)?.to(design.port("right")?),
        pool.alloc(left.len())?.from(design.port("total")?),
    ])?;
    let [_, _, total] = job.wait(Duration::from_secs(2))?;
    total.to_vec()
}

fn main() -> Result<()> {
    let device = Device::from_env()?;
    let chip = device.info().chip;
    let refusal = mixer(0).build(chip).err().context("a cycle with no delay was accepted")?;
    println!("A cycle with no delay is refused before it runs:\n\n{refusal}\n");

    let program = mixer(1).build(chip)?;
    if let Some((path, picture)) = std::env::args_os().nth(1).zip(program.inspect().to_svg()) {
        aie_runtime::OutputFile::replace(&path, picture.as_bytes())
            .with_context(|| format!("cannot write {path:?}"))?;
    }
    let design = device.load(&program)?;
    let [left, right] = [(); 2].map(|()| aie_examples::random_numbers(8 * OBJECT, 1000));
    let hang = run(&design, &left, &right[..3 * OBJECT]).err().context("the starved job ended")?;
    println!("With 8 objects on the left and only 3 on the right:\n\n{hang}\n");
    let diagnosis = hang.diagnosis().context("there is no diagnosis")?;
    ensure!(
        diagnosis.causes().any(|cause| cause.text.contains("right")),
        "the diagnosis does not blame `right`"
    );

    let mut expected: Vec<i32> =
        left.iter().zip(&right).map(|(left, right)| left + right).collect();
    (OBJECT..expected.len()).for_each(|n| expected[n] += expected[n - OBJECT]);
    ensure!(run(&design, &left, &right)? == expected, "the totals are wrong");
    println!("ok      the next job, with 8 objects on each side, gives the right totals");
    Ok(())
}
