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
    ///
    /// # Errors
    /// [`Error::NoSuchTile`] if it lies outside the array.
    #[inline]
    pub fn tile(&self, id: TileId) -> Result<Tile<'_, C, B>, Error> {
        self.description().check_tile(id)?;
        Ok(Tile { array: self, id })
    }
}

/// One tile. Its methods hand out drivers for the parts that it has.
///
/// Like all driver handles it is a cheap copy and claims nothing.
pub struct Tile<'a, C, B> {
    array: &'a Array<C, B>,
    id: TileId,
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
        write!(f, "tile {}", self.id)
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
        self.description().kind_within(self.id)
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
    pub(super) fn layout(self) -> &'static TileLayout {
        self.with_layout(|_, layout| layout)
    }

    /// Calls `action` from one branch for each kind of tile. If it is inlined, each copy sees a
    /// constant layout, where [`layout`](Self::layout) would leave loads from a table.
    #[inline(always)]
    pub(super) fn with_layout<T>(
        self,
        action: impl FnOnce(TileKind, &'static TileLayout) -> T,
    ) -> T {
        let tiles = self.architecture();
        match (self.kind(), tiles.memory_tile) {
            (TileKind::Core, _) => action(TileKind::Core, tiles.core_tile),
            (TileKind::Memory, Some(layout)) => action(TileKind::Memory, layout),
            (TileKind::ShimNoc, _) => action(TileKind::ShimNoc, tiles.shim_noc),
            _ => action(TileKind::ShimPl, tiles.shim_pl),
        }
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
        self.array.bus.poll(self.address(offset), mask, value, wait).map_err(|cause| {
            core::hint::cold_path();
            match cause {
                BusError::Timeout(_) => late,
                cause => Error::Bus { tile: self.id, cause },
            }
        })
    }

    #[inline]
    pub(super) fn request(self, offset: u32, wait: &mut dyn Wait) -> Result<(), Error> {
        let request = Request::at(self.address(offset));
        let outcome = self.array.bus.request(request, wait);
        outcome.or_else(|cause| request_failed(self.array.chip, request, cause))
    }

    #[inline]
    pub(super) fn timeout(self, awaited: Awaited) -> Error {
        Error::Timeout { tile: self.id, awaited }
    }
}

impl<C: Chip, B: ReadBus> Tile<'_, C, B> {
    /// Loads the word at `offset`, unless that would have a side effect.
    ///
    /// # Errors
    /// [`Error::ReadHasEffect`] for a lock request or a FIFO. It also fails for an offset outside
    /// the tile.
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

/// Finds the tile and the lock from the address, so that a request need keep nothing else.
#[cold]
#[inline(never)]
fn request_failed(chip: impl Chip, request: Request, cause: BusError) -> Result<(), Error> {
    let chip = chip.description();
    let (tile, offset) = chip.locate(request.address()).unwrap_or_default();
    let locks = chip.tile_layout(tile).and_then(|layout| layout.locks);
    Err(match (cause, locks.and_then(|locks| locks.decode(chip.generation(), offset))) {
        (BusError::Timeout(_), Some((lock, ..))) => {
            Error::Timeout { tile, awaited: Awaited::Lock(lock) }
        }
        _ => Error::Bus { tile, cause },
    })
}
