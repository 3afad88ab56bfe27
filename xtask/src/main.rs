//! Project tasks, run as `cargo xtask NAME`.

mod bench;
mod cargo;
mod cross;

use std::process::ExitCode;

use clap::Parser;

#[derive(Parser)]
#[command(name = "cargo xtask", about = "Project tasks")]
enum Task {
    /// Measure each speed and size target beside its baseline.
    Bench {
        /// Print one JSON array instead of a table.
        #[arg(long)]
        json: bool,
        /// Run only the benchmarks whose name contains this.
        filter: Option<String>,
    },
}

fn main() -> ExitCode {
    let outcome = match Task::parse() {
        Task::Bench { json, filter } => bench::run(json, filter.as_deref().unwrap_or_default()),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
