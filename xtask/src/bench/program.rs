//! Benchmarks of loading programs and lowering graphs. The workloads are in `xtask/examples`.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::{Benchmark, Figure, Target, count_instructions};
use crate::cargo::{build_executable, cargo, output};

pub(super) fn benchmarks() -> Vec<Benchmark> {
    let load = |name: &str, design: Option<PathBuf>| Benchmark {
        name: format!("program/load/{name}"),
        unit: "ms",
        target: Target::AtMost(10.0),
        measure: Box::new(move || {
            let [ours, baseline] = two_figures("load", design.as_deref())?;
            Ok(Figure { ours, baseline })
        }),
    };
    let corpus = std::env::var_os("AIE_CORPUS").map(PathBuf::from);
    let sparta =
        corpus.map(|folder| folder.join("aie1_sparta/design.elf")).filter(|file| file.exists());
    let rerun = |name: &str, unit, figure: usize, most| Benchmark {
        name: format!("graph/rerun/{name}"),
        unit,
        target: Target::AtMost(most),
        measure: Box::new(move || {
            Ok(Figure { ours: two_figures("rerun", None)?[figure], baseline: 1.0 })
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
    let graphs = [
        lower,
        rerun("doorbells", "doorbells", 0, 1.0),
        rerun("reconfiguration", "other packets", 1, 0.0),
    ];
    [load("48-tiles", None)]
        .into_iter()
        .chain(sparta.map(|file| load("sparta", Some(file))))
        .chain(graphs)
        .collect()
}

fn workloads() -> Result<PathBuf> {
    build_executable(&mut cargo("build --quiet --release -p xtask --example program_workloads"))
}

fn two_figures(workload: &str, design: Option<&Path>) -> Result<[f64; 2]> {
    let text = output(Command::new(workloads()?).arg(workload).args(design))?;
    let (first, second) = text.trim().split_once(' ').context("the workload printed no figures")?;
    Ok([first.parse()?, second.parse()?])
}
