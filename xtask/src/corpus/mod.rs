//! `cargo xtask corpus DIR`: other people's compiled designs, which are never committed.
//!
//! `DIR` holds a folder for each design, with a `design.*` and, for an NPU, an `insts.*`.

mod aie1;
mod amd_gemm;
mod hazards;
mod job;
mod kernels;
mod npu1;
mod npu2;
mod read;
mod relink;
pub(crate) mod samples;
pub(crate) mod video;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use self::job::Design;
pub(crate) use self::job::Staged;
use crate::cargo::build_release;

/// Each virtual device, and the designs that run on it.
const DESIGNS: &[(&str, &[Design])] = &[
    ("virtual:vck5000", aie1::DESIGNS),
    ("virtual:npu1", npu1::DESIGNS),
    ("virtual:npu2", npu2::DESIGNS),
];

/// Prints a line for each check, and counts them.
#[derive(Default)]
pub(crate) struct Tally {
    /// Only checks whose name contains this are made.
    filter: String,
    passed: usize,
    failed: usize,
    skipped: usize,
}

/// The error of a check that cannot be made, with the reason.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Skip(String);

impl Tally {
    pub(crate) fn record(&mut self, name: &str, outcome: Result<String>) {
        match outcome {
            Ok(detail) => {
                self.passed += 1;
                println!("pass  {name}: {detail}");
            }
            Err(error) if error.is::<Skip>() => {
                self.skipped += 1;
                println!("skip  {name}: {error:#}");
            }
            Err(error) => {
                self.failed += 1;
                println!("FAIL  {name}: {error:#}");
            }
        }
    }

    fn check(&mut self, name: &str, check: impl FnOnce() -> Result<String>) {
        if name.contains(&self.filter) {
            self.record(name, check());
        }
    }
}

/// What a folder holds, in order, without its hidden files.
fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let listing = folder.read_dir().with_context(|| format!("cannot list {}", folder.display()))?;
    let mut paths = listing.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.retain(|path| {
        !path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
    });
    paths.sort();
    Ok(paths)
}

/// The file of `folder` that is called `stem`, whatever its ending.
fn find(folder: &Path, stem: &str) -> Result<Option<PathBuf>> {
    Ok(entries(folder)?.into_iter().find(|file| file.file_stem().is_some_and(|it| it == stem)))
}

pub(crate) fn run(corpus: &Path, filter: &str) -> Result<()> {
    // Whole frames take minutes in a debug build.
    if cfg!(debug_assertions) {
        let mut release = Command::new(build_release("--bin xtask")?);
        ensure!(release.arg("corpus").arg(corpus).arg(filter).status()?.success(), "see above");
        return Ok(());
    }
    let aie = build_release("--bin aie")?;
    let mut tally = Tally { filter: filter.into(), ..Tally::default() };
    read::check(corpus, &mut tally)?;
    read::decode_aie2p(corpus, &mut tally)?;
    hazards::check_all(corpus, &mut tally)?;
    for folder in entries(corpus)?.iter().filter(|entry| entry.is_dir()) {
        run_design(folder, &aie, &mut tally)?;
    }
    relink::check(corpus, &mut tally)?;
    kernels::check(corpus, &mut tally);
    aie1::check(corpus, &mut tally);
    npu2::check(corpus, &mut tally);
    let Tally { passed, failed, skipped, .. } = tally;
    println!("{passed} passed, {failed} failed, {skipped} skipped");
    ensure!(failed == 0, "{failed} checks failed");
    ensure!(passed != 0, "no check passed on {}", corpus.display());
    Ok(())
}

/// Prepares a job of the design in `folder` for `aie run` in `scratch`.
pub(crate) fn stage(folder: &Path, scratch: &Path) -> Result<Staged> {
    known(folder)?.job(folder)?.stage(folder, scratch)
}

/// The same for a design of ours in `folder`, which must give the answer of the one called `name`.
pub(crate) fn stage_in_place_of(name: &str, folder: &Path, scratch: &Path) -> Result<Staged> {
    // A graph holds its own parameters.
    known(Path::new(name))?.job(folder)?.with_parameters(&[]).stage(folder, scratch)
}

/// The same for one that multiplies two square `bf16` matrices of `side`.
pub(crate) fn stage_bfloat_product(side: usize, folder: &Path, scratch: &Path) -> Result<Staged> {
    npu1::multiply_bfloats(side)?.stage(folder, scratch)
}

fn known(folder: &Path) -> Result<&'static Design> {
    let mut designs = DESIGNS.iter().flat_map(|(_, designs)| *designs);
    designs.find(|design| folder.ends_with(design.name)).context("no answer is known for it")
}

fn run_design(folder: &Path, aie: &Path, tally: &mut Tally) -> Result<()> {
    let name = folder.file_name().unwrap_or_default().display().to_string();
    let known = DESIGNS.iter().find_map(|(device, designs)| {
        Some((device, designs.iter().find(|design| design.name == name)?))
    });
    let Some((device, design)) = known else {
        if job::design(folder)?.is_some() {
            let unknown = Skip("this task knows no answer for it".into());
            tally.check(&format!("run {}", name.escape_debug()), || Err(unknown.into()));
        }
        return Ok(());
    };
    if job::stream(folder)?.is_some() || find(folder, "full")?.is_some() {
        tally.check(&format!("run {name} on {device}"), || design.launch_twice(folder, device));
    }
    tally.check(&format!("run {name} with `aie run`"), || design.run_command(folder, aie));
    Ok(())
}
