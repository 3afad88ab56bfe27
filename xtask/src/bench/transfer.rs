//! Benchmarks of fill, copy and images.

use super::Benchmark;

pub(super) fn benchmarks() -> Vec<Benchmark> {
    Vec::new()
}
