//! `cargo xtask corpus DIR`: other people's compiled designs, which are never committed.
//!
//! `DIR` holds a folder for each design, with a `design.*` and, for an NPU, an `insts.*`.

mod read;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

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
    let mut tally = Tally::default();
    read::check(corpus, &mut tally)?;
    let Tally { passed, failed } = tally;
    println!("{passed} passed, {failed} failed");
    ensure!(failed == 0, "{failed} checks failed");
    ensure!(passed != 0, "{} holds no design", corpus.display());
    Ok(())
}
