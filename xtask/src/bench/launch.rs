//! What the host spends on a repeated NPU job, outside the model.

use std::process::Command;

use super::{Benchmark, Figure, Target, count_instructions};
use crate::cargo::{build_executable, cargo};

const BUDGET: f64 = 10_000.0;
/// Counting starts in the first function, and stops within the model's.
const FUNCTIONS: &str = "launch_workloads::measured*|aie_virtual::npu::job::*Npu>::resume|\
                         aie_virtual::npu::job::*Npu>::start";

pub(super) fn benchmarks() -> Vec<Benchmark> {
    let benchmark = |kind: &'static str| Benchmark {
        name: format!("launch/{kind}"),
        unit: "instructions",
        target: Target::AtMost(1.0),
        measure: Box::new(move || {
            let build = "build --quiet --release -p xtask --example launch_workloads";
            let workloads = build_executable(&mut cargo(build))?;
            let count = |jobs| {
                count_instructions(FUNCTIONS, Command::new(&workloads).args([kind, "4", jobs]))
            };
            // The difference leaves out what only the first job pays.
            Ok(Figure { ours: (count("300")?.0 - count("100")?.0) / 200.0, baseline: BUDGET })
        }),
    };
    ["launch", "submit"].map(benchmark).into()
}
