//! `cargo xtask no-std`: the HAL and the firmware must build without `std` or an allocator.

use anyhow::Result;

use crate::cargo::output;
use crate::cross::cargo_for;
use crate::firmware;

/// The Versal's application and real-time processors, and a 32-bit microcontroller.
const TARGETS: [&str; 3] =
    ["aarch64-unknown-none-softfloat", "armv7r-none-eabi", "thumbv7em-none-eabihf"];

/// Builds the HAL for each target, with no features and with `defmt`. Then checks the firmware.
pub(crate) fn run() -> Result<()> {
    for target in TARGETS {
        for features in ["", "defmt"] {
            let mut build = cargo_for(target, "build --quiet -p aie-hal --no-default-features")?;
            output(build.args(["--features", features]))?;
            println!("aie-hal builds for {target} with features [{features}]");
        }
    }
    output(&mut cargo_for(firmware::TARGET, "check -p aie-firmware -p hsa-sys")?)?;
    let images = "-p aie-versal -p aie-vck5000 -p aie-vek280 --features aie-vek280/image";
    let mut lint =
        cargo_for(firmware::TARGET, &format!("clippy {images} --lib --bins --examples"))?;
    output(lint.args(["--", "-D", "warnings"])).map(drop)
}
