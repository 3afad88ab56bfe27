//! The images on QEMU's Versal machine.
//!
//! That machine has the board's processor, low DDR and UART, but no array and no programmable logic.
//! So an image must start, and then report its first access to one of those as a fault.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Result, ensure};

use super::host::Programs;
use super::process::Process;
use crate::firmware::{self, Image};

pub(super) fn run(image: Option<&Path>) -> Result<()> {
    const BRAM: &str = "0x20100000000";
    const NPI_LOCK: &str = "0xf6d1000c";
    let aie = Programs::build()?.aie;
    if let Some(image) = image {
        return boot(&aie, image, BRAM);
    }
    boot(&aie, &firmware::build()?, BRAM)?;
    boot(&aie, &Image::Vek280.build(None)?, NPI_LOCK)
}

fn boot(aie: &Path, image: &Path, missing: &str) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let uart = scratch.path().join("uart");
    crate::cargo::output(Command::new("mkfifo").arg(&uart))?;
    let decoder = Process::start(Command::new(aie).arg("log").args([image, &uart]))?;
    let _qemu = Process::start(
        Command::new("qemu-system-aarch64")
            .args("-M xlnx-versal-virt -m 2G -nic none -display none -serial".split(' '))
            .arg(format!("file:{}", uart.display()))
            .arg("-kernel")
            .arg(image)
            .stdin(Stdio::null()),
    )?;

    let mut log = String::new();
    decoder.read_until(Duration::from_secs(30), |line| {
        println!("{line}");
        log += line;
        line.contains("firmware stopped").then_some(())
    })?;
    for expected in ["at EL3, MMU on", &format!("no answer from {missing}")] {
        ensure!(log.contains(expected), "the log lacks `{expected}`");
    }
    ensure!(!log.contains("build 0000000000000000"), "the image has no build id");
    Ok(())
}
