//! What a graph, a file or a load of jobs of ten times the usual size costs, beside the usual one.

use std::process::Command;

use anyhow::ensure;

use super::{Benchmark, Figure, Target, count_instructions};
use crate::cargo::build_release;

/// Ten times the work, and a logarithm for sorted tables.
const MOST_GROWTH: f64 = 13.0;

pub(super) fn benchmarks() -> Vec<Benchmark> {
    let benchmark = |(name, _): (&'static str, _)| Benchmark {
        name: format!("scale/{name}"),
        unit: "instructions",
        target: Target::AtMost(MOST_GROWTH),
        measure: Box::new(move || {
            let workloads = build_release("--example scale_workloads")?;
            let count = |times| {
                let mut job = Command::new(&workloads);
                count_instructions("scale_workloads::measured*", job.args([name, times]))
            };
            let [one, two, ten] = [count("1")?.0, count("2")?.0, count("10")?.0];
            // What the second unit of work adds is what the first costs, net of what is fixed.
            let unit = two - one;
            ensure!(unit > 0.0, "twice the work cost no more");
            Ok(Figure { ours: ten - one + unit, baseline: unit })
        }),
    };
    aie_tests::SCALED_JOBS.into_iter().map(benchmark).collect()
}
