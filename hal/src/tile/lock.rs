//! Hardware locks: binary on AIE1, counting on later generations.

use core::fmt;

use super::error::Check;
use super::layout::LockLayout;
use super::{Chip, Error, Field, LockKind, Tile};
use crate::bus::{Bus, ReadBus};
use crate::wait::Wait;

/// What a request asks of a lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum LockAction {
    /// See [`Lock::acquire`].
    Acquire = 0,
    /// See [`Lock::release`].
    Release = 1,
}

/// What a lock holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct LockState {
    /// 0 or 1 on AIE1, and up to 63 later.
    pub value: u8,
    /// Whether someone has acquired it. Counting locks are never held.
    pub held: bool,
}

impl fmt::Display for LockState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.value, if self.held { ", held" } else { "" })
    }
}

handle! {
    /// One lock of a tile.
    Lock { layout: LockLayout, index: u8 } shows index
}

impl<'a, C: Chip, B: Bus> Tile<'a, C, B> {
    /// Lock `index` of this tile.
    #[inline(always)]
    pub fn lock(self, index: u8) -> Result<Lock<'a, C, B>, Error> {
        self.with_layout(
            #[inline(always)]
            |_, layout| {
                let layout = *self.check().has(Field::Lock, layout.locks)?;
                self.check().index(Field::Lock, index, layout.count)?;
                Ok(Lock { tile: self, layout, index })
            },
        )
    }
}

impl<C: Chip, B: Bus> Lock<'_, C, B> {
    /// The lock's number in its tile.
    #[inline]
    pub fn index(self) -> u8 {
        self.index
    }

    /// The number by which this tile's descriptors name the lock. It differs from the index in a
    /// memory tile, whose descriptors count the west neighbour's locks first.
    #[inline]
    pub fn dma_id(self) -> u8 {
        let behind_west = self.tile.kind() == super::TileKind::Memory;
        self.index + if behind_west { self.layout.count } else { 0 }
    }

    /// Asks for the lock until it is granted, and never after that.
    ///
    /// On AIE1 that is when it is free and holds `value`, 0 or 1; `None` takes either. Later
    /// generations need a value from -64 to 63. A negative one waits for at least that much and
    /// subtracts it; any other waits for exactly that value.
    ///
    /// # Errors
    /// [`Error::Timeout`] if the lock is not granted before `wait` ends, and [`Error::LockValue`]
    /// for a value that it cannot take.
    #[inline]
    pub fn acquire(self, value: impl Into<Option<i8>>, mut wait: impl Wait) -> Result<(), Error> {
        self.request(LockAction::Acquire, value.into(), &mut wait)
    }

    /// Releases the lock.
    ///
    /// AIE1 leaves `value` in it, or the old value for `None`. Later generations add `value`.
    #[inline]
    pub fn release(self, value: impl Into<Option<i8>>, mut wait: impl Wait) -> Result<(), Error> {
        self.request(LockAction::Release, value.into(), &mut wait)
    }

    /// Overwrites a counting lock's value. AIE1 has only [`release`](Self::release).
    #[inline]
    pub fn set_value(self, value: u8) -> Result<(), Error> {
        let check = self.tile.check();
        check.supports(Field::LockValue, !self.is_binary())?;
        check.range(Field::LockValue, value.into(), 0, LockLayout::VALUE.max().into())?;
        self.tile.write(self.value_offset(), value.into())
    }

    #[inline]
    fn request(
        self,
        action: LockAction,
        value: Option<i8>,
        wait: &mut dyn Wait,
    ) -> Result<(), Error> {
        check_lock_value(self.tile.check(), self.is_binary(), value)?;
        let generation = self.tile.description().generation();
        let offset = self.layout.request(generation, self.index, action, value);
        self.tile.request(offset, wait)
    }

    #[inline]
    fn is_binary(self) -> bool {
        self.tile.description().layout().lock_kind == LockKind::Binary
    }

    #[inline]
    fn value_offset(self) -> u32 {
        self.layout.state + u32::from(self.index) * LockLayout::VALUE_STRIDE
    }
}

impl<C: Chip, B: ReadBus> Lock<'_, C, B> {
    /// What the lock holds. This makes no request.
    #[inline]
    pub fn state(self) -> Result<LockState, Error> {
        if !self.is_binary() {
            let value = LockLayout::VALUE.get(self.tile.read(self.value_offset())?) as u8;
            return Ok(LockState { value, held: false });
        }
        let pair = self.tile.read(self.layout.state)? >> (2 * self.index);
        let value = LockLayout::BINARY_VALUE.get(pair) as u8;
        Ok(LockState { value, held: LockLayout::HELD.is_set(pair) })
    }
}

/// Checks the value of a request, whether the bus or a descriptor makes it.
#[inline]
pub(super) fn check_lock_value(check: Check, binary: bool, value: Option<i8>) -> Result<(), Error> {
    let (min, max) = if binary { (0, 1) } else { (-64, 63) };
    match value {
        None => check.supports(Field::LockWithoutValue, binary),
        Some(value) if (min..=max).contains(&value) => Ok(()),
        Some(value) => {
            core::hint::cold_path();
            Err(Error::LockValue { tile: check.0, value, min, max })
        }
    }
}
