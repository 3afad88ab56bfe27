//! Whole graphs beside the vendor's designs for the same job, in predicted cycles.
//!
//! Ours is exported in the form of a corpus design. Both then take random inputs through `aie run`,
//! and must give the answer that is known for the vendor's.

use std::fs;
use std::path::Path;
use std::process::Command;

use aie_hal::tile::Description;
use aie_runtime::Program;
use aie_runtime::ops::{Factor, Product};
use aie_runtime::program::Instructions;
use anyhow::{Context, Result};
use tempfile::TempDir;

use super::{Benchmark, Figure, Target, edges, in_corpus};
use crate::cargo::{build_release, output};
use crate::corpus::{self, Staged};

/// Builds our design, and the stream of its job.
type Build = fn() -> Result<(Program, Instructions)>;

/// Each has a design of the corpus, that one's cycles for when the corpus is absent, and a target.
const ROWS: [(&str, Build, &str, f64, f64); 3] = [
    (
        "product-i16",
        || product::<i16>(Description::NPU1, [512; 3]),
        "gemm_i16_512_16core",
        241_368.0,
        0.8,
    ),
    (
        "product-i8",
        || product::<i8>(Description::NPU2, [128, 2048, 1024]),
        "npu2_gemm_i8_32core",
        261_513.0,
        0.4,
    ),
    ("edges-720p", edges::build, "riallto_edge_detect_720p", 2_935_382.0, 0.6),
];

pub(super) fn benchmarks() -> Vec<Benchmark> {
    let benchmark =
        |(name, build, design, recorded, most): (_, Build, &'static str, _, _)| Benchmark {
            name: format!("array/{name}"),
            unit: "cycles",
            target: Target::AtMost(most),
            measure: Box::new(move || {
                let vendor = |folder| cycles(|scratch| corpus::stage(Path::new(&folder), scratch));
                let baseline = in_corpus(design).map_or(Ok(recorded), vendor)?;
                Ok(Figure { ours: ours(build, design)?, baseline })
            }),
        };
    ROWS.map(benchmark).into()
}

pub(super) fn product<T: Factor>(
    chip: &'static Description,
    sizes @ [rows, _, columns]: [usize; 3],
) -> Result<(Program, Instructions)> {
    let product = Product::<T>::new(chip, sizes)?;
    let program = product.graph().build(chip)?;
    let stream = product.instructions(&program, rows, columns)?;
    Ok((program, stream))
}

/// A folder like those of the corpus.
pub(super) fn export((program, stream): (Program, Instructions)) -> Result<TempDir> {
    let folder = TempDir::new()?;
    program.save(folder.path().join("design.xclbin"))?;
    fs::write(folder.path().join("insts.bin"), stream.as_bytes())?;
    Ok(folder)
}

fn ours(build: Build, design: &str) -> Result<f64> {
    let folder = export(build()?)?;
    cycles(|scratch| corpus::stage_in_place_of(design, folder.path(), scratch))
}

fn cycles(stage: impl FnOnce(&Path) -> Result<Staged>) -> Result<f64> {
    let scratch = TempDir::new()?;
    let (staged, mut run) = (stage(scratch.path())?, Command::new(build_release("--bin aie")?));
    run.arg("run").args(&staged.arguments).arg("--profile=profile.json");
    output(run.current_dir(&scratch).env_remove("AIE_DEVICE"))?;
    staged.check_output()?;
    let profile: serde_json::Value =
        serde_json::from_slice(&fs::read(scratch.path().join("profile.json"))?)?;
    profile["cycles"].as_f64().context("the profile has no cycles")
}
