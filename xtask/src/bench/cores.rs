//! Benchmarks of the core interpreters, on designs of the corpus.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use super::{Benchmark, Figure, Target, count_instructions, in_corpus, runs};
use crate::cargo::build_release;

pub(super) fn benchmarks() -> Vec<Benchmark> {
    let per_bundle = |name: &str, workload: &'static str, path, most| {
        in_corpus(path).map(|design| Benchmark {
            name: format!("cores/{name}"),
            unit: "instr./bundle",
            target: Target::AtMost(most),
            measure: Box::new(move || instructions_per_bundle(workload, &design)),
        })
    };
    let product = in_corpus("gemm_i16_512_16core").map(|folder| Benchmark {
        name: "cores/aie2/gemm".into(),
        unit: "instructions",
        target: Target::AtMost(6.0),
        measure: Box::new(move || {
            let (baseline, _) =
                count_instructions(MEASURED, Command::new(workloads()?).arg("product"))?;
            Ok(Figure { ours: runs::instructions(&folder)?, baseline })
        }),
    });
    let sum = per_bundle("aie1/matadd", "sum", "aie1_matadd/design.airbin", 100.0);
    let wide_product = per_bundle("aie2p/gemm", "gemm", "npu2_gemm_i8_32core", 300.0);
    [sum, product, wide_product].into_iter().flatten().collect()
}

const MEASURED: &str = "core_workloads::measured*";

fn workloads() -> Result<PathBuf> {
    build_release("--example core_workloads")
}

/// Everything from submitting the job to its end, over the bundles that the workload counts.
fn instructions_per_bundle(workload: &str, design: &Path) -> Result<Figure> {
    let (total, bundles) =
        count_instructions(MEASURED, Command::new(workloads()?).arg(workload).arg(design))?;
    Ok(Figure { ours: total / bundles.trim().parse::<f64>()?, baseline: 1.0 })
}
