//! Benchmarks of the firmware image, against the vendor's.
//!
//! The vendor's application code is built without optimisation, and instructions are not cycles.

use std::path::PathBuf;

use super::{Benchmark, Figure, Target};
use crate::firmware::{self, Size};
use crate::rig::instructions;

/// Each packet, its share of the vendor's instructions, and what the emulator counts for the
/// vendor's binary, for when that is not at hand.
const PACKETS: [(&str, f64, u64); 3] =
    [("translate", 1.0, 219), ("nd_memcpy_1d", 0.5, 1_096), ("nd_memcpy_4d", 0.25, 3_964)];

const TEXT_BUDGET: u64 = 64 << 10;
const VENDOR_TEXT: u64 = 160_612;

pub(super) fn benchmarks() -> Vec<Benchmark> {
    let packets = PACKETS.into_iter().map(|(case, share, recorded)| Benchmark {
        name: format!("firmware/{case}"),
        unit: "instructions",
        target: Target::AtMost(share),
        measure: Box::new(move || {
            let ours = instructions(&firmware::build()?, case)?;
            let baseline = vendor().map_or(Ok(recorded), |image| instructions(&image, case))?;
            Ok(Figure { ours: ours as f64, baseline: baseline as f64 })
        }),
    });
    let text = Benchmark {
        name: "firmware/text".into(),
        unit: "bytes",
        target: Target::AtMost(TEXT_BUDGET as f64 / VENDOR_TEXT as f64),
        measure: Box::new(|| {
            let ours = Size::of(&firmware::build()?)?.text;
            Ok(Figure { ours: ours as f64, baseline: VENDOR_TEXT as f64 })
        }),
    };
    packets.chain([text]).collect()
}

fn vendor() -> Option<PathBuf> {
    super::in_corpus("vendor_firmware/firmware.elf")
}
