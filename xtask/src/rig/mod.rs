//! `cargo xtask rig`: each path to a real board, run against the most real counterpart there is.

mod board;
mod boot;
#[cfg(target_os = "linux")]
mod guest;
#[cfg(target_os = "linux")]
mod linux;
mod process;

use std::path::PathBuf;

use anyhow::Result;

pub(crate) use self::board::{Board, instructions};
use crate::firmware;

#[derive(clap::Subcommand)]
pub(crate) enum Rig {
    /// Boot the firmware on QEMU's Versal machine, and decode its log.
    Boot {
        /// An image to run in place of the standard one.
        #[arg(long)]
        elf: Option<PathBuf>,
    },
    /// Drive a real HSA runtime through our bindings, in a Linux guest.
    #[cfg(target_os = "linux")]
    Hsa,
}

pub(crate) fn run(rig: Rig) -> Result<()> {
    match rig {
        Rig::Boot { elf } => boot::run(&elf.map_or_else(firmware::build, Ok)?),
        #[cfg(target_os = "linux")]
        Rig::Hsa => linux::hsa(),
    }?;
    println!("the rig passed");
    Ok(())
}
