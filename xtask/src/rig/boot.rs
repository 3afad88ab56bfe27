//! The image on QEMU's Versal machine.
//!
//! That machine has the board's processor, low DDR and UART, but none of the programmable logic.
//! So the image must start, and then report its first access to the BRAM as a fault.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Result, ensure};

use super::process::Process;
use crate::firmware;

pub(super) fn run(image: &Path) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let uart = scratch.path().join("uart");
    crate::cargo::output(Command::new("mkfifo").arg(&uart))?;
    let decoder = Process::start(&mut firmware::log_decoder(image, &uart)?)?;
    let _qemu = Process::start(
        Command::new("qemu-system-aarch64")
            .args("-M xlnx-versal-virt -m 64 -nic none -display none -serial".split(' '))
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
    for expected in ["at EL3, MMU on", "no answer from 0x20100000000"] {
        ensure!(log.contains(expected), "the log lacks `{expected}`");
    }
    ensure!(!log.contains("build 0000000000000000"), "the image has no build id");
    Ok(())
}
