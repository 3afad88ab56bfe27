//! `cargo xtask ci`: everything that must pass before a change lands.

use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use crate::cargo::cargo;
use crate::cross::cargo_for;
use crate::firmware::TARGET;

/// Features that a workspace build leaves off, each of which must still compile and lint.
const EXTRA_FEATURES: [&str; 5] = [
    "-p hsa-sys --features link",
    "-p aie-hal --features hsa,defmt",
    "-p aie-runtime --no-default-features",
    "-p aie-rigs --features log,rocr",
    // As the rig builds it, so that the emulator's C library is compiled only once.
    "-p aie-rigs --features emulator --release",
];

/// Runs the checks that need only Rust, and unless `quick` those that need `.ci/install` too.
pub(crate) fn run(quick: bool) -> Result<()> {
    step(&mut cargo("fmt --all --check"))?;
    step(&mut cargo("clippy --locked --workspace --all-targets -- -D warnings"))?;
    step(cargo("doc --workspace --no-deps").env("RUSTDOCFLAGS", "-D warnings"))?;
    step(&mut cargo("test --workspace"))?;
    if quick {
        return Ok(());
    }
    for features in EXTRA_FEATURES {
        step(&mut cargo(&format!("clippy {features} -- -D warnings")))?;
    }
    step(&mut cargo_for(TARGET, "check -p aie-firmware -p hsa-sys")?)?;
    step(
        cargo_for(TARGET, "clippy -p aie-vck5000 --bins --examples")?
            .args(["--", "-D", "warnings"]),
    )?;
    for task in ["no-std", "rig boot", "rig firmware", "rig vfio", "rig hsa"] {
        step(cargo("xtask").args(task.split(' ')))?;
    }
    Ok(())
}

fn step(command: &mut Command) -> Result<()> {
    let name =
        command.get_args().map(|word| word.display().to_string()).collect::<Vec<_>>().join(" ");
    eprintln!("== {name}");
    let started = Instant::now();
    let status = command.status().with_context(|| format!("cannot start `{name}`"))?;
    ensure!(status.success(), "`{name}` failed");
    eprintln!("== passed in {:.0?}", started.elapsed());
    Ok(())
}
