//! The tile drivers beside AMD's C driver, aie-rt: instructions, register accesses and code size.
//!
//! The baselines were counted the same way on x86-64, from aie-rt `3640b76` with its bare-metal
//! backend, built by gcc 12.2 with `-O2`. The workloads are in `xtask/tile-workloads`.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use super::{Benchmark, Figure, Target, count_instructions};
use crate::cargo::{build_executable, cargo, output};
use crate::firmware::Size;

/// What one call of a workload costs in aie-rt.
#[derive(Clone, Copy)]
struct Baseline {
    chip: &'static str,
    workload: &'static str,
    instructions: u32,
    reads: u32,
    writes: u32,
}

const fn baseline(chip: &'static str, workload: &'static str, costs: [u32; 3]) -> Baseline {
    Baseline { chip, workload, instructions: costs[0], reads: costs[1], writes: costs[2] }
}

const BASELINES: [Baseline; 9] = [
    baseline("xcvc1902", "tile-descriptor", [646, 0, 7]),
    baseline("xcvc1902", "shim-descriptor", [622, 0, 5]),
    baseline("xcvc1902", "connection", [309, 0, 2]),
    baseline("xcvc1902", "lock-release", [180, 1, 0]),
    baseline("xcvc1902", "400-tiles", [1_055_729, 2000, 8800]),
    baseline("npu2", "tile-descriptor", [573, 0, 6]),
    baseline("npu2", "shim-descriptor", [660, 0, 8]),
    baseline("npu2", "connection", [326, 0, 2]),
    baseline("npu2", "lock-release", [176, 1, 0]),
];

/// The driver's `.text` when built for AIE1 alone, without the code that calls it.
const BASELINE_TEXT: f64 = 21_968.0;

pub(super) fn benchmarks() -> Vec<Benchmark> {
    let per_workload = BASELINES.into_iter().flat_map(|baseline| {
        let name = format!("tile/{}/{}", baseline.chip, baseline.workload);
        let share = if baseline.workload == "lock-release" { 1.0 / 4.0 } else { 1.0 / 5.0 };
        [
            Benchmark {
                name: name.clone(),
                unit: "instructions",
                target: Target::AtMost(share),
                measure: Box::new(move || instructions(baseline)),
            },
            Benchmark {
                name: format!("{name}/bus"),
                unit: "accesses",
                target: Target::AtMost(1.0),
                measure: Box::new(move || accesses(baseline)),
            },
        ]
    });
    let size = Benchmark {
        name: "tile/xcvc1902/text".into(),
        unit: "bytes",
        target: Target::AtMost(1.0 / 3.0),
        measure: Box::new(text_size),
    };
    per_workload.chain([size]).collect()
}

fn build(program: &str) -> Result<PathBuf> {
    build_executable(cargo("build --quiet --release -p tile-workloads --bin").arg(program))
}

/// Per call, with the calling loop included.
fn instructions(baseline: Baseline) -> Result<Figure> {
    let calls: u32 = if baseline.workload == "400-tiles" { 10 } else { 10_000 };
    let mut run = Command::new(build("tile-run")?);
    run.args([baseline.chip, baseline.workload, &calls.to_string()]);
    let (total, _) = count_instructions("tile_run::repeat*", &run)?;
    Ok(Figure { ours: total / f64::from(calls), baseline: baseline.instructions.into() })
}

fn accesses(baseline: Baseline) -> Result<Figure> {
    let mut run = Command::new(build("tile-run")?);
    let counts = output(run.args([baseline.chip, baseline.workload, "0"]))?;
    let (reads, writes) = counts.trim().split_once(' ').context("no counts")?;
    let ours = reads.parse::<f64>()? + writes.parse::<f64>()?;
    Ok(Figure { ours, baseline: (baseline.reads + baseline.writes).into() })
}

/// The drivers inline into their callers, so ours includes the calling code.
fn text_size() -> Result<Figure> {
    let text = |program| anyhow::Ok(Size::of(&build(program)?)?.text as f64);
    Ok(Figure { ours: text("tile-size")? - text("tile-empty")?, baseline: BASELINE_TEXT })
}
