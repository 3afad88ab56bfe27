//! `cargo xtask corpus DIR`: other people's compiled designs, which are never committed.
//!
//! `DIR` holds a folder for each design, with a `design.*` and, for an NPU, an `insts.*`.

mod aie1;
mod aie2;
mod read;
pub(crate) mod samples;
mod video;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::cargo::{build_executable, cargo};

/// Prints a line for each check, and counts those that fail.
#[derive(Default)]
pub(crate) struct Tally {
    passed: usize,
    failed: usize,
}

impl Tally {
    pub(crate) fn record(&mut self, name: &str, outcome: Result<String>) {
        match outcome {
            Ok(detail) => {
                self.passed += 1;
                println!("pass  {name}: {detail}");
            }
            Err(error) => {
                self.failed += 1;
                println!("FAIL  {name}: {error:#}");
            }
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

pub(crate) fn run(corpus: &Path) -> Result<()> {
    // Whole frames take minutes in a debug build.
    if cfg!(debug_assertions) {
        let release = build_executable(&mut cargo("build --quiet --release -p xtask"))?;
        ensure!(Command::new(release).arg("corpus").arg(corpus).status()?.success(), "see above");
        return Ok(());
    }
    let mut tally = Tally::default();
    read::check(corpus, &mut tally)?;
    aie1::check(corpus, &mut tally);
    aie2::check(corpus, &mut tally);
    let Tally { passed, failed } = tally;
    println!("{passed} passed, {failed} failed");
    ensure!(failed == 0, "{failed} checks failed");
    ensure!(passed != 0, "{} holds no design", corpus.display());
    Ok(())
}
