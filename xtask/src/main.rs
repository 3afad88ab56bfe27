//! Project tasks, run as `cargo xtask NAME`.

mod bench;
mod capi;
mod cargo;
mod corpus;
mod cross;
mod firmware;
mod no_std;
mod release;
mod rig;
mod soak;
mod vectors;

use std::path::PathBuf;
use std::process::{Command, ExitCode};

use clap::Parser;

#[derive(Parser)]
#[command(name = "cargo xtask", about = "Project tasks")]
enum Task {
    /// Run what CI runs: formatting, lints, rustdoc, tests, cross builds and the emulator rigs.
    Ci {
        /// Leave out what needs more than Rust: see `.ci/install`.
        #[arg(long)]
        quick: bool,
    },
    /// Measure each speed and size target beside its baseline.
    Bench {
        /// Print one JSON array instead of a table.
        #[arg(long)]
        json: bool,
        /// Run only the benchmarks whose name contains this.
        filter: Option<String>,
    },
    /// Build the stand-in for the HSA C library, and lay it out as a ROCm installation.
    Capi {
        /// Where `lib` and `include` go. The default is beside the build.
        dir: Option<PathBuf>,
        /// The Cargo profile.
        #[arg(long, default_value = "release")]
        profile: String,
    },
    /// Read and run other people's compiled designs.
    Corpus {
        /// A folder with a folder for each design.
        #[arg(env = "AIE_CORPUS")]
        dir: PathBuf,
        /// Make only the checks whose name contains this.
        filter: Option<String>,
    },
    /// Build a board's firmware image, and print its size and its path.
    Firmware {
        /// The board.
        #[arg(value_enum, default_value = "vck5000")]
        board: firmware::Image,
        /// Build this example of the board's crate instead.
        #[arg(long)]
        example: Option<String>,
    },
    /// Build the HAL for three bare-metal targets, and lint the firmware for its own.
    NoStd,
    /// Install the last commit from Git and from its archives, and run what was installed.
    ReleaseCheck {
        /// Build without optimising, which is quicker.
        #[arg(long)]
        debug: bool,
    },
    /// Run part of the stack against an emulator or a real kernel.
    #[command(subcommand)]
    Rig(rig::Rig),
    /// Check that no published library breaks a user of the last release.
    Semver {
        /// Compare with this Git revision instead.
        revision: Option<String>,
        /// Check only this library.
        #[arg(long, short)]
        package: Option<String>,
    },
    /// Run the abuse tests at full size: a million packets, noise, and outages.
    Soak {
        /// Chooses the random numbers.
        #[arg(long, default_value_t = 0)]
        seed: u64,
    },
    /// Replay recordings of AMD's driver through the tile HAL.
    Vectors {
        /// A folder of `*.jsonl` files.
        dir: PathBuf,
    },
}

fn ci(quick: bool) -> anyhow::Result<()> {
    let script = cargo::root().join(".ci/run");
    cargo::run(Command::new("bash").arg(script).arg(if quick { "--quick" } else { "--installed" }))
}

fn main() -> ExitCode {
    let outcome = match Task::parse() {
        Task::Ci { quick } => ci(quick),
        Task::Bench { json, filter } => bench::run(json, filter.as_deref().unwrap_or_default()),
        Task::Firmware { board, example } => firmware::run(board, example.as_deref()),
        Task::Capi { dir, profile } => capi::run(dir, &profile),
        Task::Corpus { dir, filter } => corpus::run(&dir, filter.as_deref().unwrap_or_default()),
        Task::NoStd => no_std::run(),
        Task::ReleaseCheck { debug } => release::install::check(debug),
        Task::Rig(rig) => rig::run(rig),
        Task::Semver { revision, package } => release::semver::check(revision, package),
        Task::Soak { seed } => soak::run(seed),
        Task::Vectors { dir } => vectors::run(&dir),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
