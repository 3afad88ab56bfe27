//! Benchmarks of the firmware image.

use super::Benchmark;

pub(super) fn benchmarks() -> Vec<Benchmark> {
    Vec::new()
}
