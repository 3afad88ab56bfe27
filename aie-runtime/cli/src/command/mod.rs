//! The subcommands, one module each.

mod asm;
mod check;
mod completions;
mod disasm;
mod doctor;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod exec;
mod info;
mod inject;
mod inspect;
mod list;
mod log;
mod memory;
mod run;
mod selftest;
mod serve;
mod status;
mod trace;

use std::path::Path;

use aie_runtime::program::ProgramError;
use anyhow::{Context, Result};

pub(crate) use self::selftest::{Selftest, Suite};
use crate::device::Selection;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    List(list::List),
    Info(info::Info),
    Doctor(doctor::Doctor),
    Selftest(Selftest),
    Serve(serve::Serve),
    Inject(inject::Inject),
    Status(status::Status),
    Inspect(inspect::Inspect),
    Run(run::Run),
    #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
    Exec(exec::Exec),
    Asm(asm::Asm),
    Disasm(disasm::Disasm),
    Trace(trace::Trace),
    Check(check::Check),
    Log(log::Log),
    /// Cancel everything and reset the array.
    #[command(after_help = "Example:\n  aie reset --device pci:board")]
    Reset,
    Peek(memory::Peek),
    Poke(memory::Poke),
    Completions(completions::Completions),
}

impl Command {
    pub(crate) fn run(self, device: &Selection) -> Result<()> {
        match self {
            Self::List(command) => command.run(),
            Self::Info(command) => command.run(device),
            Self::Doctor(command) => command.run(device),
            Self::Selftest(command) => {
                command.run(device, aie_runtime::selftest::checks(), Suite::BuiltIn)
            }
            Self::Serve(command) => command.run(device),
            Self::Inject(command) => command.run(device),
            Self::Status(command) => command.run(device),
            Self::Inspect(command) => command.run(),
            Self::Run(command) => command.run(device),
            #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
            Self::Exec(command) => command.run(device),
            Self::Asm(command) => command.run(),
            Self::Disasm(command) => command.run(),
            Self::Trace(command) => command.run(),
            Self::Check(command) => command.run(),
            Self::Log(command) => command.run(),
            Self::Reset => Ok(device.open()?.reset()?),
            Self::Peek(command) => command.run(device),
            Self::Poke(command) => command.run(device),
            Self::Completions(command) => command.run(),
        }
    }
}

/// Puts the file's name in front of an error that lacks it.
fn naming<T>(path: &Path, outcome: Result<T, ProgramError>) -> Result<T> {
    match outcome {
        Err(ProgramError::Io { .. }) => Ok(outcome?),
        _ => outcome.with_context(|| path.display().to_string()),
    }
}
