//! The array and its tiles: where every driver handle comes from.

use core::fmt;

use super::error::Check;
use super::layout::{Architecture, TileLayout};
use super::{Awaited, Chip, Description, Error, Field, TileKind};
use crate::bus::{Bus, BusError, ReadBus, Request};
use crate::wait::Wait;
use crate::{RegAddr, TileId};

/// The array of chip `C`, reached through bus `B`. It keeps no state of its own.
#[derive(Debug)]
pub struct Array<C, B> {
    chip: C,
    bus: B,
}

impl<C: Chip, B: Bus> Array<C, B> {
    /// The array behind `bus`. No register is touched.
    #[inline]
    pub const fn new(chip: C, bus: B) -> Self {
        Self { chip, bus }
    }

    /// The chip's geometry.
    #[inline]
    pub fn description(&self) -> &'static Description {
        self.chip.description()
    }

    /// The bus that the drivers use.
    #[inline]
    pub const fn bus(&self) -> &B {
        &self.bus
    }

    /// Gives the bus back, for instance to take a recording from it.
    #[inline]
    pub fn into_bus(self) -> B {
        self.bus
    }

    /// The tile at `id`.
    #[inline]
    pub fn tile(&self, id: TileId) -> Result<Tile<'_, C, B>, Error> {
        let chip = self.description();
        match (chip.kind(id), chip.tile_layout(id)) {
            (Some(kind), Some(layout)) => Ok(Tile { array: self, id, kind, layout }),
            _ => {
                core::hint::cold_path();
                Err(chip.no_such_tile(id))
            }
        }
    }
}

/// One tile. Its methods hand out drivers for the parts that it has.
///
/// Like all driver handles it is a cheap copy and claims nothing.
pub struct Tile<'a, C, B> {
    array: &'a Array<C, B>,
    id: TileId,
    kind: TileKind,
    pub(super) layout: &'static TileLayout,
}

impl<C, B> Clone for Tile<'_, C, B> {
    #[inline]
    fn clone(&self) -> Self {
        *self
    }
}

impl<C, B> Copy for Tile<'_, C, B> {}

impl<C, B> fmt::Debug for Tile<'_, C, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.id)
    }
}

impl<C: Chip, B: Bus> Tile<'_, C, B> {
    /// The tile's position.
    #[inline]
    pub fn id(self) -> TileId {
        self.id
    }

    /// What the tile is.
    #[inline]
    pub fn kind(self) -> TileKind {
        self.kind
    }

    /// The chip that the tile is part of.
    #[inline]
    pub fn description(self) -> &'static Description {
        self.array.description()
    }

    /// Stores `value` at `offset`, for registers that have no driver.
    ///
    /// # Safety
    /// If the register belongs to a shim's DMA engine, the duties of
    /// [`Slot::write_external`](super::Slot::write_external) apply.
    #[allow(unsafe_code)]
    #[inline]
    pub unsafe fn write_register(self, offset: u32, value: u32) -> Result<(), Error> {
        self.check_register(offset)?;
        self.write(offset, value)
    }

    #[inline]
    fn check_register(self, offset: u32) -> Result<(), Error> {
        self.check().aligned(Field::Offset, offset.into(), 4)?;
        self.check().range(Field::Offset, offset.into(), 0, self.description().tile_span().0 - 4)
    }

    /// Whether both are the same tile of the same array.
    pub(super) fn is(self, other: Self) -> bool {
        core::ptr::eq(self.array, other.array) && self.id == other.id
    }

    #[inline]
    pub(super) fn architecture(self) -> &'static Architecture {
        self.description().layout()
    }

    #[inline]
    pub(super) fn check(self) -> Check {
        Check(self.id)
    }

    #[inline]
    fn address(self, offset: u32) -> RegAddr {
        RegAddr(self.description().base(self.id) + offset)
    }

    #[inline]
    fn blame<T>(self, outcome: Result<T, BusError>) -> Result<T, Error> {
        outcome.map_err(|cause| {
            core::hint::cold_path();
            Error::Bus { tile: self.id, cause }
        })
    }

    #[inline]
    fn blame_wait(self, outcome: Result<(), BusError>, late: Error) -> Result<(), Error> {
        match outcome {
            Err(BusError::Timeout(_)) => Err(late),
            outcome => self.blame(outcome),
        }
    }

    #[inline]
    pub(super) fn write(self, offset: u32, value: u32) -> Result<(), Error> {
        self.blame(self.array.bus.write(self.address(offset), value))
    }

    #[inline]
    pub(super) fn write_block(self, offset: u32, values: &[u32]) -> Result<(), Error> {
        self.blame(self.array.bus.write_block(self.address(offset), values))
    }

    #[inline]
    pub(super) fn write_masked(self, offset: u32, mask: u32, value: u32) -> Result<(), Error> {
        self.blame(self.array.bus.write_masked(self.address(offset), mask, value))
    }

    /// Sets or clears all the bits of `mask`.
    #[inline]
    pub(super) fn write_flag(self, offset: u32, mask: u32, on: bool) -> Result<(), Error> {
        self.write_masked(offset, mask, if on { mask } else { 0 })
    }

    /// Polls, and fails with `late` if the wait ends first.
    #[inline]
    pub(super) fn poll(
        self,
        offset: u32,
        (mask, value): (u32, u32),
        wait: &mut dyn Wait,
        late: Error,
    ) -> Result<(), Error> {
        self.blame_wait(self.array.bus.poll(self.address(offset), mask, value, wait), late)
    }

    #[inline]
    pub(super) fn request(self, offset: u32, wait: &mut dyn Wait, lock: u8) -> Result<(), Error> {
        let outcome = self.array.bus.request(Request::at(self.address(offset)), wait);
        self.blame_wait(outcome, self.timeout(Awaited::Lock(lock)))
    }

    #[inline]
    pub(super) fn timeout(self, awaited: Awaited) -> Error {
        Error::Timeout { tile: self.id, awaited }
    }
}

impl<C: Chip, B: ReadBus> Tile<'_, C, B> {
    /// Loads the word at `offset`, unless that would have a side effect.
    pub fn read_register(self, offset: u32) -> Result<u32, Error> {
        self.check_register(offset)?;
        if self.description().read_has_effect(self.address(offset)) {
            return Err(Error::ReadHasEffect { tile: self.id, offset });
        }
        self.read(offset)
    }

    #[inline]
    pub(super) fn read(self, offset: u32) -> Result<u32, Error> {
        self.blame(self.array.bus.read(self.address(offset)))
    }

    #[inline]
    pub(super) fn read_block(self, offset: u32, values: &mut [u32]) -> Result<(), Error> {
        self.blame(self.array.bus.read_block(self.address(offset), values))
    }
}
