//! The command line, and the loop that serves QEMU between turns of the array.

mod chip;
mod context;
mod firmware;
mod function;
mod iommu;
mod mailbox;
mod memory;
mod vfio_user;

use std::os::unix::net::UnixListener;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Parser;

use self::chip::Chip;
use self::function::Function;
use self::memory::Ram;
use self::vfio_user::Connection;

#[derive(Parser)]
struct Options {
    /// `npu1` or `npu2`.
    chip: String,
    /// A folder with the guest's memory as `ram`. It gets `socket`, and the ACPI table `dmar`.
    folder: PathBuf,
}

pub(crate) fn run() -> Result<()> {
    let Options { chip, folder } = Options::parse();
    let chip = Chip::named(&chip).context("there is no such NPU")?;
    let ram = Ram::open(&folder.join("ram"))?;
    std::fs::write(folder.join("dmar"), iommu::acpi_table(chip))?;
    let listener = UnixListener::bind(folder.join("socket"))?;
    println!("ready");

    let mut qemu = Connection::new(listener.accept()?.0);
    let mut function = Function::new(chip, &ram);
    let mut is_busy = false;
    loop {
        if (!is_busy || qemu.has_request()?) && !qemu.serve(&mut function)? {
            return Ok(());
        }
        // The driver's accesses come first, as it gives some of them little time.
        is_busy = qemu.has_request()? || function.advance()?;
        function.take_interrupts().try_for_each(|vector| qemu.raise(vector))?;
    }
}

/// The number in up to eight little-endian bytes.
fn number(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

fn to_bytes(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

fn to_words(bytes: &[u8]) -> Vec<u32> {
    bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect()
}

/// The u64 in a pair of words.
fn wide(low: u32, high: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}
