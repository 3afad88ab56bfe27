//! Benchmarks of compiled kernels, and of the compiler.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use aie_runtime::{Col, Device, Program, ShimPort};
use anyhow::{Context, Result};

use super::Target::{AtLeast, AtMost};
use super::{Benchmark, Figure, Target, count_instructions};
use crate::cargo::{build_release, output};

/// Each has a workload of its name.
const ROWS: [(&str, &str, Target); 14] = [
    ("scale-i16", "cycles", AtMost(1.0)),
    ("scale-i32", "cycles", AtMost(1.0)),
    ("sum-i32", "cycles", AtMost(0.6)),
    ("add-bf16", "cycles", AtMost(0.5)),
    ("exp-bf16", "cycles", AtMost(0.6)),
    ("exp-bf16-error", "millionths", AtMost(1.0)),
    ("filter-3x3", "cycles/32", AtMost(1.0)),
    ("matmul-bf16", "bundles", AtMost(1180.0 / 1273.0)),
    ("matmul-bf16-aie2p", "peak/cycles", AtLeast(0.7)),
    ("matmul-i16", "peak/cycles", AtLeast(0.8)),
    ("matmul-i8", "peak/cycles", AtLeast(0.85)),
    ("matmul-i8-aie2p", "peak/cycles", AtLeast(0.8)),
    ("fir-i16", "peak/cycles", AtLeast(0.6)),
    (AIE1_SUM, "cycles", AtMost(1.0)),
];
const AIE1_SUM: &str = "add-i32-aie1";
/// What AMD's design takes for each block of 1,024 sums, for when the corpus is absent.
const AIE1_SUM_CYCLES: f64 = 17352.0;

pub(super) fn benchmarks() -> Vec<Benchmark> {
    let kernels = ROWS.map(|(name, unit, target)| Benchmark {
        name: format!("kernel/{name}"),
        unit,
        target,
        measure: Box::new(move || figure(name)),
    });
    let compiler = Benchmark {
        name: "kernel/compile".into(),
        unit: "million instr.",
        target: AtMost(1.0),
        measure: Box::new(slowest_compilation),
    };
    kernels.into_iter().chain([compiler]).collect()
}

fn workloads() -> Result<PathBuf> {
    build_release("--example kernel_workloads")
}

fn figure(name: &str) -> Result<Figure> {
    let text = output(Command::new(workloads()?).arg(name))?;
    let (ours, baseline) = text.trim().split_once(' ').context("the workload gave no figures")?;
    let baseline = if name == AIE1_SUM { vendor_sum_cycles()? } else { baseline.parse()? };
    Ok(Figure { ours: ours.parse()?, baseline })
}

/// The vendor's sum is a whole design, so its core's busy cycles are shared among its blocks.
fn vendor_sum_cycles() -> Result<f64> {
    const LEN: usize = 192 * 192;
    let Some(file) = super::in_corpus("aie1_matadd/design.airbin") else {
        return Ok(AIE1_SUM_CYCLES);
    };
    let device = Device::open("virtual:vck5000")?;
    let design = device.load(&Program::open(file)?.at_column(Col(7)))?;
    let [first, second] = [0, 1].map(|channel| ShimPort::new(Col(7), channel));
    let buffer = || device.pool().zeroed::<u32>(LEN);
    let transfers = [buffer()?.from(first), buffer()?.to(first), buffer()?.to(second)];
    device.start_profile()?;
    design.submit(transfers)?.wait(Duration::from_secs(60))?;
    let busy =
        device.stop_profile()?.cores.iter().map(|core| core.busy()).max().context("no core ran")?;
    Ok((busy * 1024 / LEN as u64) as f64)
}

/// From the kernel's source to its checked object, in a process that has compiled nothing yet.
fn slowest_compilation() -> Result<Figure> {
    let (workloads, mut most) = (workloads()?, 0f64);
    for (name, ..) in ROWS {
        let mut run = Command::new(&workloads);
        most = most
            .max(count_instructions("kernel_workloads::measured*", run.args([name, "compile"]))?.0);
    }
    Ok(Figure { ours: most / 1e6, baseline: 100.0 })
}
