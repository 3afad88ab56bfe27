//! Benchmarks of the core interpreters.

use super::Benchmark;

pub(super) fn benchmarks() -> Vec<Benchmark> {
    Vec::new()
}
