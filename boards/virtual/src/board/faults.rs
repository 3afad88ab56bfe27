//! Faults that a test injects.

use aie_hal::TileId;
use aie_hal::tile::ChannelId;
use serde::{Deserialize, Serialize};

use super::{Board, BoardError, Inner};
use crate::remote;

/// Something to go wrong on a board, or to come right again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Fault {
    /// The channel takes tasks but moves no data. Resets do not end it.
    Stall(#[serde(with = "remote::Tile")] TileId, #[serde(with = "remote::DmaChannel")] ChannelId),
    /// The stalled channel moves data again.
    Resume(#[serde(with = "remote::Tile")] TileId, #[serde(with = "remote::DmaChannel")] ChannelId),
    /// The next so many completions are lost. Their packets run and retire, but their signals stay
    /// as they were.
    DropCompletions(u32),
    /// The board stops, and BAR 2 reads all ones. On Linux so does the DRAM of a board that is not
    /// served, and that board stays dead.
    KillLink,
    /// Ends all injected faults, as a served board does by itself when its owner has left.
    Clear,
}

/// What it takes to end the faults.
#[derive(Default)]
pub(super) struct Injected {
    stalled: Vec<(TileId, ChannelId)>,
    /// BAR 2 of a served board, as it was when the link died.
    bram: Option<Vec<u8>>,
}

impl Board {
    /// Injects `fault`.
    ///
    /// # Errors
    /// [`BoardError::NoChannel`].
    pub fn inject(&self, fault: Fault) -> Result<(), BoardError> {
        self.inject_into(&mut self.lock(), fault)
    }

    /// Injects [`Fault::Stall`] or [`Fault::Resume`].
    ///
    /// # Errors
    /// [`BoardError::NoChannel`].
    pub fn stall(&self, tile: TileId, channel: ChannelId, stalled: bool) -> Result<(), BoardError> {
        self.inject(if stalled {
            Fault::Stall(tile, channel)
        } else {
            Fault::Resume(tile, channel)
        })
    }

    /// Injects [`Fault::DropCompletions`].
    pub fn drop_completions(&self, count: u32) {
        let _ = self.inject(Fault::DropCompletions(count));
    }

    /// As [`Fault::KillLink`], but for good: not even a served board recovers.
    pub fn kill_link(&self) {
        let mut inner = self.lock();
        let _ = self.inject_into(&mut inner, Fault::KillLink);
        inner.injected.bram = None;
    }

    pub(super) fn inject_into(&self, inner: &mut Inner, fault: Fault) -> Result<(), BoardError> {
        match fault {
            Fault::Stall(tile, channel) | Fault::Resume(tile, channel) => {
                let stalls = matches!(fault, Fault::Stall(..));
                let set = inner.platform().stall(tile, channel, stalls);
                set.or(Err(BoardError::NoChannel(tile, channel)))?;
                inner.injected.stalled.retain(|&other| other != (tile, channel));
                inner.injected.stalled.extend(stalls.then_some((tile, channel)));
            }
            Fault::DropCompletions(count) => inner.devices.completions_to_drop.set(count),
            Fault::KillLink if std::mem::replace(&mut inner.link_is_dead, true) => {}
            Fault::KillLink if self.bars.folder().is_some() => {
                let _ = self.bram().read(0, inner.injected.bram.insert(vec![0; self.bram().len()]));
                self.bram().fill(0xFF);
            }
            Fault::KillLink => self.bars.read_all_ones(),
            Fault::Clear => self.clear_faults(inner),
        }
        Ok(())
    }

    pub(super) fn clear_faults(&self, inner: &mut Inner) {
        let Injected { stalled, bram } = std::mem::take(&mut inner.injected);
        for (tile, channel) in stalled {
            let _ = inner.platform().stall(tile, channel, false);
        }
        inner.devices.completions_to_drop.set(0);
        if let Some(bram) = bram {
            let _ = self.bram().write(0, &bram);
            inner.link_is_dead = false;
        }
    }
}
