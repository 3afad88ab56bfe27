//! Benchmarks of fill, copy and images.

use std::cell::OnceCell;
use std::process::Command;
use std::rc::Rc;

use anyhow::{Context, Result};

use super::{Benchmark, Figure, Target};
use crate::cargo::{build_release, output};
use crate::firmware;
use crate::rig::instructions;

/// Each 64 MiB operation on the virtual board, and its share of `memset` or `memcpy`.
const RATES: [(&str, f64); 3] = [("fill", 0.5), ("copy", 0.5), ("region", 0.7)];

/// Each 1 MiB packet on the emulated board, and the most instructions that it may take per byte.
/// The copy engine does the first two, and the CPU the others.
const PACKETS: [(&str, f64); 4] = [
    ("fill_unaligned", 0.01),
    ("copy_alike", 0.01),
    ("copy_skewed", BY_CPU),
    ("copy_close", BY_CPU),
];
const BY_CPU: f64 = 500_000.0 / (1 << 20) as f64;

pub(super) fn benchmarks() -> Vec<Benchmark> {
    let report = Rc::new(OnceCell::new());
    let on_host = RATES.into_iter().flat_map(|(case, share)| {
        let [for_rate, for_packets] = [report.clone(), report.clone()];
        let rate = Benchmark {
            name: format!("transfer/{case}/rate"),
            unit: "GB/s",
            target: Target::AtLeast(share),
            measure: Box::new(move || {
                Ok(Figure {
                    ours: field(&for_rate, case, 1)?,
                    baseline: field(&for_rate, case, 2)?,
                })
            }),
        };
        let packets = Benchmark {
            name: format!("transfer/{case}/packets"),
            unit: "packets",
            target: Target::AtMost(1.0),
            measure: Box::new(move || {
                Ok(Figure { ours: field(&for_packets, case, 3)?, baseline: 1.0 })
            }),
        };
        [rate, packets]
    });
    let emulated = PACKETS.into_iter().map(|(case, per_byte)| Benchmark {
        name: format!("transfer/firmware/{case}"),
        unit: "instr. / bytes",
        target: Target::AtMost(per_byte),
        measure: Box::new(move || {
            let ours = instructions(&firmware::build()?, case)? as f64;
            Ok(Figure { ours, baseline: f64::from(1 << 20) })
        }),
    });
    on_host.chain(emulated).collect()
}

/// One number from the example `copy_rates`, which is run once and kept in `report`.
fn field(report: &OnceCell<String>, case: &str, column: usize) -> Result<f64> {
    if report.get().is_none() {
        let mut example = Command::new(build_release("--example copy_rates")?);
        let _ = report.set(output(example.env("AIE_DEVICE", "virtual:vck5000"))?);
    }
    let line = report.get().and_then(|text| text.lines().find(|line| line.starts_with(case)));
    let number = line.and_then(|line| line.split(' ').nth(column));
    Ok(number.with_context(|| format!("`copy_rates` did not report {case}"))?.parse()?)
}
