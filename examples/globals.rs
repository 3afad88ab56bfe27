//! Links two modules on neighbouring tiles, writes their variables by name, lets a core use them,
//! and reads the result by name.
//!
//! `cargo run --release --example globals [GAIN]`. `AIE_DEVICE` chooses the board.

use std::time::Duration;

use aie_runtime::program::Module;
use aie_runtime::{Col, Device, Program, Row, TileId};
use anyhow::{Context, Result, ensure};

/// Only data. It lies in the tile to the north of the core that uses it.
const SETTINGS: &str = "
    .global gain, samples
    .data 0x28000           // an even row sees its own memory here
gain:       .word 1
samples:    .zero 64
";

/// Sets `total` to `gain` times the sum of the 16 samples.
const KERNEL: &str = "
    .global weigh, total
    .extern gain, samples
weigh:
    mov.u20 p0, #samples
    mov.s12 r1, #0
    mov.s12 lc, #16
    .loop
    lda r2, [p0], #4
    add r1, r1, r2
    .endloop
    mov.u20 p0, #gain
    lda r2, [p0]
    mul r1, r1, r2
    mov.u20 p0, #total
    st r1, [p0]
    done
    .bss 0x38000            // and an odd row here
total:      .word 0
";

fn main() -> Result<()> {
    let gain = std::env::args()
        .nth(1)
        .map_or(Ok(-3), |text| text.parse())
        .context("GAIN is not a 32-bit integer")?;
    let samples: Vec<i32> = aie_examples::random_bytes(16).into_iter().map(i32::from).collect();

    let device = Device::from_env()?;
    let chip = aie_examples::aie1_chip(&device)?;
    let mut builder = Program::builder(chip);
    builder.module(
        TileId::new(Col(6), Row(1)),
        &Module::assemble("kernel", chip.generation(), KERNEL)?,
    )?;
    builder.module(
        TileId::new(Col(6), Row(2)),
        &Module::assemble("settings", chip.generation(), SETTINGS)?,
    )?;
    let design = device.load(&builder.build()?)?;
    for symbol in design.symbols() {
        println!(
            "{:8} {} in tile {} at {:#06x}, {}",
            symbol.name, symbol.kind, symbol.tile, symbol.offset.0, symbol.size
        );
    }

    design.global::<i32>("gain")?.set(gain)?;
    design.global::<i32>("samples")?.write(0, &samples)?;
    // The core ran once when it was loaded. This runs it again, on the memory as it is now.
    design.rearm()?;
    design.wait_until_done(Duration::from_secs(5))?;

    let total = design.global::<i32>("total")?.get()?;
    let expected = samples.iter().sum::<i32>().wrapping_mul(gain);
    ensure!(total == expected, "the core made {total}, not {expected}");
    println!("ok       total = {gain} x the sum of {samples:?} = {total}");
    Ok(())
}
