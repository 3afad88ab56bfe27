//! The workloads on which the tile HAL is compared with AMD's C driver.
//!
//! The single operations load their arguments through volatile reads on every call, so no check or
//! encoding can be folded away. Only the bundles, the AXI settings, the shim's row and the flags
//! are constants, as in the C programs. Each returns its whole result.
#![allow(unsafe_code)]

use std::ptr::NonNull;

use aie_hal::bus::{Bus, Mmio};
use aie_hal::tile::{Array, Axi, ChannelId, Chip, Descriptor, Error, Port};
use aie_hal::wait::NoWait;
use aie_hal::{Bytes, Col, DeviceAddr, Row, TileId};

/// A workload, to be called through this pointer.
pub type Workload<C, B> = fn(&Array<C, B>) -> Result<(), Error>;

/// The workloads by name.
pub fn workloads<C: Chip, B: Bus>() -> [(&'static str, Workload<C, B>); 5] {
    [
        ("tile-descriptor", tile_descriptor),
        ("shim-descriptor", shim_descriptor),
        ("connection", connection),
        ("lock-release", lock_release),
        ("400-tiles", all_tiles),
    ]
}

/// Ordinary memory in place of the registers of `chip`. It is never freed.
pub fn registers_in_memory(chip: impl Chip) -> Mmio {
    let len = chip.description().span().0 as usize;
    let words = vec![0u32; len / 4].leak();
    // SAFETY: the memory is leaked, and its reference is not used again.
    unsafe { Mmio::new(NonNull::from(words).cast(), len) }
}

struct Arguments {
    col: u8,
    row: u8,
    slot: u8,
    next: u8,
    local_address: u64,
    external_address: u64,
    length: u64,
    acquire_lock: u8,
    acquire_value: i8,
    release_lock: u8,
    release_value: i8,
    slave: u8,
    master: u8,
}

const ARGUMENTS: &Arguments = &Arguments {
    col: 6,
    row: 3,
    slot: 5,
    next: 6,
    local_address: 0x1000,
    external_address: 0x8_1234_5000,
    length: 1024,
    acquire_lock: 3,
    acquire_value: 0,
    release_lock: 3,
    release_value: 1,
    slave: 0,
    master: 1,
};

/// An argument, which as far as the compiler can tell has any value.
macro_rules! unknown {
    ($name:ident) => {{
        // SAFETY: a constant is valid to read.
        unsafe { (&raw const ARGUMENTS.$name).read_volatile() }
    }};
}

#[inline(always)]
fn unknown_tile() -> TileId {
    TileId::new(Col(unknown!(col)), Row(unknown!(row)))
}

#[inline(always)]
fn with_unknown_locks_and_next(descriptor: Descriptor) -> Descriptor {
    descriptor
        .acquiring(unknown!(acquire_lock), unknown!(acquire_value))
        .releasing(unknown!(release_lock), unknown!(release_value))
        .then(unknown!(next))
}

fn tile_descriptor<C: Chip, B: Bus>(array: &Array<C, B>) -> Result<(), Error> {
    let slot = array.tile(unknown_tile())?.slot(unknown!(slot))?;
    let buffer = Descriptor::local(Bytes(unknown!(local_address)), Bytes(unknown!(length)));
    slot.write(&with_unknown_locks_and_next(buffer))
}

fn shim_descriptor<C: Chip, B: Bus>(array: &Array<C, B>) -> Result<(), Error> {
    let slot = array.tile(TileId::shim(Col(unknown!(col))))?.slot(unknown!(slot))?;
    let (address, length) = (DeviceAddr(unknown!(external_address)), Bytes(unknown!(length)));
    let buffer = Descriptor::external(address, length).with_axi(Axi::burst(16));
    // SAFETY: the workloads run on ordinary memory, which has no DMA engine.
    unsafe { slot.write_external(&with_unknown_locks_and_next(buffer)) }
}

fn connection<C: Chip, B: Bus>(array: &Array<C, B>) -> Result<(), Error> {
    let switch = array.tile(unknown_tile())?.switch();
    switch.connect(Port::dma(unknown!(slave)), Port::north(unknown!(master)))
}

fn lock_release<C: Chip, B: Bus>(array: &Array<C, B>) -> Result<(), Error> {
    let lock = array.tile(unknown_tile())?.lock(unknown!(release_lock))?;
    lock.release(unknown!(release_value), NoWait)
}

/// Sets up double-buffered input in each core tile of the xcvc1902, and enables its core.
fn all_tiles<C: Chip, B: Bus>(array: &Array<C, B>) -> Result<(), Error> {
    for col in 0..50 {
        for row in 1..9 {
            let tile = array.tile(TileId::new(Col(col), Row(row)))?;
            let ping = Descriptor::local(Bytes(0x1000), Bytes(1024));
            let pong = Descriptor::local(Bytes(0x2000), Bytes(1024));
            tile.slot(0)?.write(&ping.acquiring(0, 0).releasing(0, 1).then(1))?;
            tile.slot(1)?.write(&pong.acquiring(1, 0).releasing(1, 1).then(0))?;
            tile.switch().connect(Port::south(0), Port::dma(0))?;
            tile.switch().connect(Port::dma(0), Port::north(0))?;
            tile.lock(0)?.release(0, NoWait)?;
            tile.lock(1)?.release(0, NoWait)?;
            let channel = tile.channel(ChannelId::s2mm(0))?;
            channel.push_unchecked(0)?;
            channel.enable()?;
            tile.core()?.enable()?;
        }
    }
    Ok(())
}
