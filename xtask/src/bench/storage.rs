//! Benchmarks of device-driven storage: 4 KiB random reads from a cached file.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::{Benchmark, Figure, Target};
use crate::cargo::{build_release, output};

const READS_PER_ROUND: u32 = 16_384;
const ROUNDS: u32 = 32;

pub(super) fn benchmarks() -> Vec<Benchmark> {
    let calls = Benchmark {
        name: "storage/direct/system-calls".into(),
        unit: "per request",
        target: Target::AtMost(0.01),
        measure: Box::new(|| {
            let program = build()?;
            Ok(Figure { ours: calls(&program, "direct")?, baseline: calls(&program, "pread")? })
        }),
    };
    let rates = ["direct", "relay"].map(|mode| Benchmark {
        name: format!("storage/{mode}/rate"),
        unit: "requests/s",
        target: Target::AtLeast(0.7),
        measure: Box::new(move || rates(mode)),
    });
    [calls].into_iter().chain(rates).collect()
}

fn build() -> Result<PathBuf> {
    build_release("--example random_reads")
}

/// The best of several runs of each, taken in turn.
fn rates(mode: &str) -> Result<Figure> {
    let program = build()?;
    let rate = |method: &str| -> Result<f64> {
        Ok(output(Command::new(&program).args([method, &ROUNDS.to_string()]))?.trim().parse()?)
    };
    let mut best = Figure { ours: 0.0, baseline: 0.0 };
    for _ in 0..3 {
        best = Figure {
            ours: best.ours.max(rate(mode)?),
            baseline: best.baseline.max(rate("pread")?),
        };
    }
    Ok(best)
}

/// System calls of all threads for each read. A run of one round cancels out the setting up.
fn calls(program: &Path, method: &str) -> Result<f64> {
    let total = |rounds: u32| -> Result<f64> {
        let summary = tempfile::NamedTempFile::new()?;
        let mut strace = Command::new("strace");
        strace.args(["--follow-forks", "--summary-only", "--summary-columns=calls", "--output"]);
        output(strace.arg(summary.path()).arg(program).args([method, &rounds.to_string()]))?;
        let summary = std::fs::read_to_string(summary.path())?;
        let total = summary.lines().find_map(|line| line.strip_suffix("total"));
        Ok(total.context("strace wrote no total")?.trim().parse()?)
    };
    // Tracing makes each `pread` slow, and their number does not vary.
    let rounds = if method == "pread" { 1 } else { ROUNDS };
    Ok((total(1 + rounds)? - total(1)?) / f64::from(rounds * READS_PER_ROUND))
}
