//! `tile-run CHIP WORKLOAD CALLS` calls a workload that often inside `repeat`, for callgrind to
//! count, and prints the register reads and writes of one call.

use std::cell::Cell;
use std::error::Error;
use std::hint::black_box;

use aie_hal::RegAddr;
use aie_hal::bus::{Bus, BusError, Mmio, ReadBus};
use aie_hal::tile::{Array, Chip, Npu2, Xcvc1902};
use aie_hal::wait::Wait;
use tile_workloads::{Workload, registers_in_memory, workloads};

/// Counts accesses, and sets the words that lock requests read, so that those are granted.
struct Counting {
    memory: Mmio,
    reads: Cell<u32>,
    writes: Cell<u32>,
}

impl Bus for Counting {
    fn write(&self, address: RegAddr, value: u32) -> Result<(), BusError> {
        self.writes.update(|count| count + 1);
        self.memory.write(address, value)
    }

    fn poll(
        &self,
        at: RegAddr,
        mask: u32,
        value: u32,
        wait: &mut dyn Wait,
    ) -> Result<(), BusError> {
        self.memory.write(at, value)?;
        self.reads.update(|count| count + 1);
        self.memory.poll(at, mask, value, wait)
    }

    fn reader(&self) -> Option<&dyn ReadBus> {
        Some(self)
    }
}

impl ReadBus for Counting {
    fn read(&self, address: RegAddr) -> Result<u32, BusError> {
        self.reads.update(|count| count + 1);
        self.memory.read(address)
    }
}

fn find<C: Chip, B: Bus>(name: &str) -> Result<Workload<C, B>, &'static str> {
    let found = workloads().into_iter().find(|&(known, _)| known == name);
    found.map(|(_, workload)| workload).ok_or("no such workload")
}

/// Runs the workload once, which also prepares the memory for further runs.
fn count<C: Chip>(chip: C, name: &str) -> Result<Counting, Box<dyn Error>> {
    let memory = registers_in_memory(chip);
    let array = Array::new(chip, Counting { memory, reads: Cell::new(0), writes: Cell::new(0) });
    find(name)?(&array)?;
    Ok(array.into_bus())
}

/// Whether every call succeeded.
#[inline(never)]
fn repeat<C: Chip>(array: &Array<C, Mmio>, workload: Workload<C, Mmio>, calls: u32) -> bool {
    for _ in 0..calls {
        if workload(array).is_err() {
            return false;
        }
    }
    true
}

fn run(chip: impl Chip, name: &str, calls: u32) -> Result<(), Box<dyn Error>> {
    let Counting { memory, reads, writes } = count(chip, name)?;
    if !repeat(black_box(&Array::new(chip, memory)), black_box(find(name)?), calls) {
        return Err("a call failed".into());
    }
    println!("{} {}", reads.get(), writes.get());
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    match Vec::from_iter(std::env::args().skip(1)).as_slice() {
        [chip, name, calls] if chip == "xcvc1902" => run(Xcvc1902, name, calls.parse()?),
        [chip, name, calls] if chip == "npu2" => run(Npu2, name, calls.parse()?),
        _ => Err("usage: tile-run xcvc1902|npu2 WORKLOAD CALLS".into()),
    }
}

#[test]
fn every_tile_ends_as_amds_driver_leaves_it() {
    #[rustfmt::skip]
    let expected = [
        (0x1d000, 0x003d0400), (0x1d008, 0x00ff0001), (0x1d00c, 0xffff0100), (0x1d018, 0x83fe20ff),
        (0x1d020, 0x007d0800), (0x1d028, 0x00ff0001), (0x1d02c, 0xffff0100), (0x1d038, 0x83fe00ff),
        (0x1de00, 1), (0x1e020, 1), (0x1e0a0, 1), (0x32000, 1), (0x32008, 0x8000),
        (0x3f008, 0x80000007), (0x3f03c, 0x80000002), (0x3f108, 0x80000000), (0x3f11c, 0x80000000),
    ];
    let (chip, bus) = (Xcvc1902.description(), count(Xcvc1902, "400-tiles").unwrap());
    let cores = Vec::from_iter(chip.tiles().filter(|tile| tile.row.0 > 0));
    let read = |tile, offset| (offset, bus.read(chip.address(tile, offset).unwrap()).unwrap());
    for &tile in &cores {
        assert_eq!(expected.map(|(offset, _)| read(tile, offset)), expected);
    }
    let whole_tile = (0..0x4_0000).step_by(4).map(|offset| read(cores[399], offset));
    assert_eq!(whole_tile.filter(|&(_, word)| word != 0).count(), expected.len());
}
