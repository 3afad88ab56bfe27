//! Benchmarks of the tile drivers.

use super::Benchmark;

pub(super) fn benchmarks() -> Vec<Benchmark> {
    Vec::new()
}
