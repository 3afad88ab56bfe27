//! `cargo xtask soak`: the seeded abuse tests and the random kernels, in a release build.

use anyhow::{Context, Result, ensure};

use crate::cargo::{RELEASE, cargo};

/// How many seeds the board's own random tests get.
const BOARD_SEEDS: &str = "200";
/// rustc compiles the random kernels that are Rust source, so many at a time.
const BATCHES: u64 = 4;
const BATCH: u64 = 500;

pub(crate) fn run(seed: u64) -> Result<()> {
    for tests in ["--test abuse", "--test array --test board --test compiler random"] {
        let mut test = cargo(&format!("test {RELEASE} {tests}"));
        test.env("AIE_SOAK", "1").env("AIE_SEED", seed.to_string()).env("AIE_SEEDS", BOARD_SEEDS);
        ensure!(test.status().context("cannot start Cargo")?.success(), "seed {seed} failed");
    }
    for batch in 0..BATCHES {
        let first = seed.wrapping_mul(BATCHES).wrapping_add(batch).wrapping_mul(BATCH);
        let mut test = cargo(&format!("test {RELEASE} --test random_rust"));
        test.env("AIE_SEED", first.to_string()).env("AIE_KERNELS", BATCH.to_string());
        ensure!(test.status().context("cannot start Cargo")?.success(), "seed {seed} failed");
    }
    Ok(())
}
