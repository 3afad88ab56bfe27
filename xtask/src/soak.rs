//! `cargo xtask soak`: the seeded abuse tests and 100,000 random kernels, in a release build.

use anyhow::{Context, Result, ensure};

use crate::cargo::cargo;

/// How many seeds the board's own random tests get.
const BOARD_SEEDS: &str = "200";

pub(crate) fn run(seed: u64) -> Result<()> {
    for tests in ["--test abuse", "--test array --test board --test compiler random"] {
        let mut test = cargo(&format!("test --release --workspace {tests}"));
        test.env("AIE_SOAK", "1").env("AIE_SEED", seed.to_string()).env("AIE_SEEDS", BOARD_SEEDS);
        ensure!(test.status().context("cannot start Cargo")?.success(), "seed {seed} failed");
    }
    Ok(())
}
