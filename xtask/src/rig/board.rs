//! A board in another process, whose BARs are files.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::process::Process;
use crate::cargo::{build_executable, cargo, output};

/// Dropping it stops the board and removes its files.
pub(crate) struct Board {
    _process: Process,
    dir: TempDir,
}

impl Board {
    /// `image` on an emulated VCK5000.
    pub(crate) fn emulated(image: &Path) -> Result<Self> {
        Self::emulated_as("vck5000", image)
    }

    /// `image` on an emulated Cortex-A72, with the array model and the address map of `board`.
    pub(super) fn emulated_as(board: &str, image: &Path) -> Result<Self> {
        Self::start(Command::new(emulator()?).args(["serve", "--board", board]).arg(image))
    }

    /// The virtual board, served by the command `aie`.
    pub(super) fn served(aie: &Path) -> Result<Self> {
        Self::start(Command::new(aie).args(["serve", "--dir"]))
    }

    fn start(command: &mut Command) -> Result<Self> {
        let dir = tempfile::tempdir()?;
        let process = Process::start(command.arg(dir.path()))?;
        process.read_until(Duration::from_secs(120), |line| (line == "ready").then_some(()))?;
        Ok(Self { _process: process, dir })
    }

    /// The name under which the runtime opens it, as for `AIE_DEVICE`.
    pub(crate) fn device(&self) -> String {
        format!("pci:{}", self.dir.path().display())
    }

    /// The path of `resource0`, `resource2` or, on an emulated board, `uart`.
    pub(super) fn file(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }
}

fn emulator() -> Result<PathBuf> {
    let build = "build --quiet --release --package aie-rigs --features emulator --bin emulator";
    build_executable(&mut cargo(build))
        .context("the emulator needs cmake, libclang and pkg-config; `.ci/install` gets them")
}

/// The instructions that `image` takes from the doorbell to the completion of the packet `case`.
pub(crate) fn instructions(image: &Path, case: &str) -> Result<u64> {
    let counts = output(Command::new(emulator()?).arg("count").arg(image))?;
    let count = counts.lines().find_map(|line| line.strip_prefix(case)?.trim().parse().ok());
    count.with_context(|| format!("the emulator did not count {case}"))
}
