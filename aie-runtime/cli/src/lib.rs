//! The `aie` command. It parses arguments and prints; the work is done by `aie-runtime`.
//!
//! [`selftest`] gives a harness of your own the command line of `aie selftest`.

mod command;
mod device;
mod forms;
mod report;

use std::process::ExitCode;

use aie_runtime::selftest::Check;
use anyhow::Result;
use clap::Parser;
use clap::error::ErrorKind;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::command::{Command, Selftest, Suite};

/// Inspect, test, serve and run AMD AI Engine boards.
#[derive(Parser)]
#[command(
    name = "aie",
    version,
    after_help = "The exit status is 0 for success, 1 for a failure and 2 for wrong usage. AIE_LOG=debug logs to \
    standard error. `aie COMMAND \
    --help` has an example of each command.\n\nExample:\n  aie info --device virtual:npu1"
)]
struct Cli {
    #[command(flatten)]
    device: device::Selection,
    #[command(subcommand)]
    command: Command,
}

/// Wrong usage that the parser cannot see.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Usage(String);

/// Logs to standard error what `AIE_LOG` asks for, such as `debug` or `aie_runtime=trace`.
fn start_log() -> Result<()> {
    let Some(wanted) = std::env::var_os("AIE_LOG").filter(|it| !it.is_empty()) else {
        return Ok(());
    };
    let targets: Targets =
        wanted.to_string_lossy().parse().map_err(|error| Usage(format!("AIE_LOG: {error}")))?;
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr);
    tracing_subscriber::registry().with(lines.with_filter(targets)).init();
    Ok(())
}

#[doc(hidden)]
pub fn main() -> ExitCode {
    // The parser knows negative numbers only in plain decimal, so it may have refused one.
    let is_poke = |cli: &Cli| matches!(cli.command, Command::Poke(_));
    let Cli { device, command } =
        Cli::try_parse().unwrap_or_else(|error| {
            match Cli::try_parse_from(std::env::args_os().map(forms::hide_sign)) {
                Ok(cli) if is_poke(&cli) => cli,
                Err(better) if better.kind() == ErrorKind::ValueValidation => better.exit(),
                _ => error.exit(),
            }
        });
    conclude(|| command.run(&device))
}

/// The `main` of a harness: runs `checks` as `aie selftest` runs the built-in ones, with this
/// process's arguments, and gives the exit status. It probes the model's guesses only with `--probes`.
///
/// ```no_run
/// use aie_runtime::selftest::{self, Check};
///
/// fn main() -> std::process::ExitCode {
///     let mine = Check::new("mine.is_there", |device| Ok(device.info().name.clone()));
///     aie_cli::selftest(selftest::checks().chain([mine]))
/// }
/// ```
pub fn selftest(checks: impl IntoIterator<Item = Check>) -> ExitCode {
    #[derive(Parser)]
    #[command(about = "Check a device. This may reset its array", after_help = None::<&str>)]
    struct Harness {
        #[command(flatten)]
        device: device::Selection,
        #[command(flatten)]
        selftest: Selftest,
    }
    let Harness { device, selftest } = Harness::parse();
    conclude(|| selftest.run(&device, checks, Suite::Harness))
}

/// Does `work`, and tells how it went.
fn conclude(work: impl FnOnce() -> Result<()>) -> ExitCode {
    let Err(error) = start_log().and_then(|()| work()) else {
        return ExitCode::SUCCESS;
    };
    let closed = |cause: &std::io::Error| cause.kind() == std::io::ErrorKind::BrokenPipe;
    // A reader such as `head` has seen enough, and needs no message.
    if !error.downcast_ref().is_some_and(closed) {
        eprintln!("error: {error:#}");
    }
    let is_bad_name = matches!(error.downcast_ref(), Some(aie_runtime::Error::DeviceName { .. }));
    if is_bad_name || error.is::<Usage>() { ExitCode::from(2) } else { ExitCode::FAILURE }
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn every_command_has_an_example_and_every_example_parses() {
        let top = Cli::command();
        top.clone().debug_assert();
        for command in top.get_subcommands().chain([&top]) {
            let name = command.get_name();
            let help = command.get_after_help().unwrap_or_default().to_string();
            let examples: Vec<&str> = help.lines().filter(|line| line.starts_with("  ")).collect();
            assert!(examples.iter().any(|line| line.contains(&format!(" {name}"))), "{name}");
            for line in examples {
                let words = line.split_whitespace().take_while(|word| !["&", ">"].contains(word));
                let parsed = Cli::try_parse_from(words.map(|word| word.trim_matches('\'')));
                assert!(parsed.is_ok(), "{line}");
            }
        }
    }
}
