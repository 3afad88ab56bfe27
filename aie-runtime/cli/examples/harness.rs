//! Checks of your own, run beside the built-in ones with the options of `aie selftest`.
//!
//! Try `cargo run -p aie-cli --example harness -- --list mine`.

use std::process::ExitCode;

use aie_runtime::selftest::{self, Check};
use aie_runtime::{Device, Error, Result};

fn round_trip(device: &Device) -> Result<String> {
    let words = device.pool().copy_from(&[1u32, 2, 3])?;
    assert_eq!(words.to_vec()?, [1, 2, 3]);
    Ok("three words came back".into())
}

/// A design for the whole VCK5000 needs this, so it fails on a smaller card.
fn is_wide(device: &Device) -> Result<String> {
    if device.info().chip.is_npu() {
        return Err(Error::Unsupported("it is about cards".into()));
    }
    let columns = device.info().chip.columns();
    assert!(columns >= 50, "the array has only {columns} columns");
    Ok(format!("{columns} columns"))
}

fn main() -> ExitCode {
    let mine = [Check::new("mine.is_wide", is_wide), Check::new("mine.round_trip", round_trip)];
    aie_cli::selftest(selftest::checks().chain(mine))
}
