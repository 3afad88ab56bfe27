//! Benchmarks of loading programs and lowering graphs. The workloads are in `xtask/examples`.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use super::{Benchmark, Figure, Target, count_instructions};
use crate::cargo::{build_release, output};

pub(super) fn benchmarks() -> Vec<Benchmark> {
    let load = Benchmark {
        name: "program/copy-in".into(),
        unit: "ms",
        target: Target::AtMost(10.0),
        measure: Box::new(|| two_figures("load").map(|[ours, baseline]| Figure { ours, baseline })),
    };
    let rerun = |name: &str, unit, figure: usize, most| Benchmark {
        name: format!("graph/rerun/{name}"),
        unit,
        target: Target::AtMost(most),
        measure: Box::new(move || {
            Ok(Figure { ours: two_figures("rerun")?[figure], baseline: 1.0 })
        }),
    };
    let lower = Benchmark {
        name: "graph/lower/400-kernels".into(),
        unit: "instructions",
        target: Target::AtMost(1.0),
        measure: Box::new(|| {
            let (ours, _) = count_instructions(
                "program_workloads::measured*",
                Command::new(workloads()?).arg("lower"),
            )?;
            Ok(Figure { ours, baseline: 50e6 })
        }),
    };
    vec![
        load,
        lower,
        rerun("doorbells", "doorbells", 0, 1.0),
        rerun("reconfiguration", "other packets", 1, 0.0),
    ]
}

fn workloads() -> Result<PathBuf> {
    build_release("--example program_workloads")
}

fn two_figures(workload: &str) -> Result<[f64; 2]> {
    let text = output(Command::new(workloads()?).arg(workload))?;
    let (first, second) = text.trim().split_once(' ').context("the workload printed no figures")?;
    Ok([first.parse()?, second.parse()?])
}
