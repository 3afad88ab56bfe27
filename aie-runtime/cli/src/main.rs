//! The `aie` command. It parses arguments and prints; the work is done by `aie-runtime`.

mod command;
mod device;

use std::process::ExitCode;

use clap::Parser;

use crate::command::Command;

/// Inspect, test, serve and run AMD AI Engine boards.
#[derive(Parser)]
#[command(name = "aie", version)]
struct Cli {
    #[command(flatten)]
    device: device::Selection,
    #[command(subcommand)]
    command: Command,
}

fn main() -> ExitCode {
    let Cli { device, command } = Cli::parse();
    let Err(error) = command.run(&device) else { return ExitCode::SUCCESS };
    let closed = |cause: &std::io::Error| cause.kind() == std::io::ErrorKind::BrokenPipe;
    // A reader such as `head` has seen enough, and needs no message.
    if !error.downcast_ref().is_some_and(closed) {
        eprintln!("error: {error:#}");
    }
    match error.downcast_ref() {
        Some(aie_runtime::Error::DeviceName { .. }) => ExitCode::from(2),
        _ => ExitCode::FAILURE,
    }
}
