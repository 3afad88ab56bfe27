//! Benchmarks of the core interpreters.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};

use super::{Benchmark, Figure, Target, count_instructions};
use crate::cargo::{build_executable, cargo, output};
use crate::corpus::samples::random;

const SIDE: usize = 512;

/// The matrix products need the corpus, which `AIE_CORPUS` names. The sum has a kernel of our own too.
pub(super) fn benchmarks() -> Vec<Benchmark> {
    let in_corpus = |path: &str| {
        Some(Path::new(&std::env::var_os("AIE_CORPUS")?).join(path)).filter(|path| path.exists())
    };
    let sum = |name: &str, design: Option<PathBuf>| Benchmark {
        name: format!("cores/aie1/{name}"),
        unit: "instr./bundle",
        target: Target::AtMost(100.0),
        measure: Box::new(move || instructions_per_bundle("sum", design.as_deref())),
    };
    let vendor_sum = in_corpus("aie1_matadd/design.airbin").map(|file| sum("matadd", Some(file)));
    let product = in_corpus("gemm_i16_512_16core").map(|folder| Benchmark {
        name: "cores/aie2/gemm".into(),
        unit: "ms",
        target: Target::AtMost(6.0),
        measure: Box::new(move || product_times(&folder, false)),
    });
    let timed = in_corpus("gemm_i16_512_16core").map(|folder| Benchmark {
        name: "cores/aie2/timed".into(),
        unit: "ms",
        target: Target::AtMost(5.0),
        measure: Box::new(move || {
            let [ours, baseline] = [true, false].map(|is_timed| product_times(&folder, is_timed));
            Ok(Figure { ours: ours?.ours, baseline: baseline?.ours })
        }),
    });
    let wide_product = in_corpus("npu2_gemm_i8_32core").map(|folder| Benchmark {
        name: "cores/aie2p/gemm".into(),
        unit: "instr./bundle",
        target: Target::AtMost(300.0),
        measure: Box::new(move || instructions_per_bundle("gemm", Some(&folder))),
    });
    [sum("sum", None)]
        .into_iter()
        .chain(vendor_sum)
        .chain(product)
        .chain(timed)
        .chain(wide_product)
        .collect()
}

fn workloads() -> Result<PathBuf> {
    build_executable(&mut cargo("build --quiet --release -p xtask --example core_workloads"))
}

/// Everything from submitting the job to its end, over the bundles that are not no-ops.
fn instructions_per_bundle(workload: &str, design: Option<&Path>) -> Result<Figure> {
    let mut run = Command::new(workloads()?);
    let (total, bundles) =
        count_instructions("core_workloads::measured*", run.arg(workload).args(design))?;
    Ok(Figure { ours: total / bundles.trim().parse::<f64>()?, baseline: 1.0 })
}

/// A whole `aie run` beside the host's own product alone: the best of several of each.
fn product_times(design: &Path, is_timed: bool) -> Result<Figure> {
    let (aie, native) =
        (build_executable(&mut cargo("build --quiet --release -p aie-cli"))?, workloads()?);
    let folder = tempfile::tempdir()?;
    let [a, b, ours, expected] =
        ["a", "b", "ours", "expected"].map(|name| folder.path().join(name));
    for input in [&a, &b] {
        std::fs::write(
            input,
            random(SIDE * SIDE, |word| (word as i16 >> 5).to_le_bytes()).concat(),
        )?;
    }
    let mut run = Command::new(aie);
    run.arg("run").arg(design.join("design.xclbin")).arg("--insts").arg(design.join("insts.txt"));
    run.args(["--device", "virtual:npu1", "--in"]).arg(&a).arg("--in").arg(&b);
    run.arg("--out").arg(format!("{}:i32[{SIDE},{SIDE}]", ours.display()));
    if is_timed {
        run.arg("--profile").arg(folder.path().join("profile.json"));
    }
    let mut best = Figure { ours: f64::MAX, baseline: f64::MAX };
    for _ in 0..5 {
        let start = Instant::now();
        output(&mut run)?;
        best.ours = best.ours.min(start.elapsed().as_secs_f64() * 1e3);
        let time = output(Command::new(&native).arg("product").args([&a, &b, &expected]))?;
        best.baseline = best.baseline.min(time.trim().parse()?);
    }
    ensure!(std::fs::read(ours)? == std::fs::read(expected)?, "the two products differ");
    Ok(best)
}
