//! Benchmarks of program loading.

use super::Benchmark;

pub(super) fn benchmarks() -> Vec<Benchmark> {
    Vec::new()
}
