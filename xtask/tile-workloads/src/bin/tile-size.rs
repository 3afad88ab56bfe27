//! Links set-up and the five workloads for AIE1. Its code, less that of `tile-empty`, is their size.

use std::hint::black_box;

use aie_hal::bus::Mmio;
use aie_hal::tile::{Array, Xcvc1902};
use tile_workloads::{registers_in_memory, workloads};

fn main() {
    black_box(Array::new(Xcvc1902, registers_in_memory(Xcvc1902)));
    black_box(workloads::<Xcvc1902, Mmio>());
}
