//! The registers as an image leaves them, read through the HAL's drivers.

use std::collections::BTreeMap;

use aie_hal::bus::{Bus, BusError, ReadBus};
use aie_hal::tile::{Array, Description};
use aie_hal::{RegAddr, TileId};

use super::config::{Action, Config, Step};

/// A bus that only reads. Registers that the image leaves alone read as zero.
pub(super) struct Registers<'a> {
    config: &'a Config,
    steps: BTreeMap<TileId, Vec<&'a Step>>,
}

pub(super) type Configured<'a> = Array<&'static Description, Registers<'a>>;

impl<'a> Registers<'a> {
    /// The array that `config` leaves behind.
    pub(super) fn of(config: &'a Config) -> Configured<'a> {
        let mut steps: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for run in config.steps.chunk_by(|a, b| a.tile == b.tile) {
            steps.entry(run[0].tile).or_default().extend(run);
        }
        Array::new(config.chip, Self { config, steps })
    }

    /// The tiles that the image touches.
    pub(super) fn tiles(&self) -> impl Iterator<Item = TileId> {
        self.steps.keys().copied()
    }

    pub(super) fn steps(&self, tile: TileId) -> &[&'a Step] {
        self.steps.get(&tile).map_or(&[], Vec::as_slice)
    }

    /// Each value that the register takes, in order.
    pub(super) fn history(&self, tile: TileId, offset: u32) -> impl Iterator<Item = u32> {
        let mut word = 0;
        self.steps(tile).iter().filter_map(move |step| {
            let within = offset.checked_sub(step.offset)? as usize;
            word = match &step.action {
                Action::Write(range) => {
                    u32::from_le_bytes(*self.config.data(range).get(within..)?.first_chunk()?)
                }
                Action::Modify { mask, value } if within == 0 => word & !mask | value,
                _ => return None,
            };
            Some(word)
        })
    }

    pub(super) fn word(&self, tile: TileId, offset: u32) -> u32 {
        self.history(tile, offset).last().unwrap_or(0)
    }
}

impl Bus for Registers<'_> {
    fn write(&self, address: RegAddr, _: u32) -> Result<(), BusError> {
        Err(BusError::BadAddress(address))
    }

    fn reader(&self) -> Option<&dyn ReadBus> {
        Some(self)
    }
}

impl ReadBus for Registers<'_> {
    fn read(&self, address: RegAddr) -> Result<u32, BusError> {
        let (tile, offset) =
            self.config.chip.locate(address).ok_or(BusError::BadAddress(address))?;
        Ok(self.word(tile, offset))
    }
}
