//! Task-complete tokens, from AIE2 on.

use super::{Channel, ChannelId, Task};
use crate::bus::Bus;
use crate::tile::layout::DmaLayout;
use crate::tile::{Chip, Description, Error};
use crate::wait::Wait;
use crate::{RegAddr, Row, TileId};

/// The right to wait once for the token of a task. Only
/// [`Channel::push_awaitable`] makes one, so waits cannot outnumber tokens.
#[derive(Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[must_use = "a token that nobody awaits satisfies the next wait too early"]
pub struct Ticket {
    pub(crate) tile: TileId,
    pub(crate) channel: ChannelId,
}

impl<C: Chip, B: Bus> Channel<'_, C, B> {
    /// As [`push`](Self::push), with a task-complete token that a transaction can wait for.
    pub fn push_awaitable(self, task: impl Into<Task>, wait: impl Wait) -> Result<Ticket, Error> {
        self.push(task.into().with_token(), wait)?;
        Ok(Ticket { tile: self.tile().id(), channel: self.id() })
    }
}

impl Description {
    /// The channel that a write makes issue a token. A transaction counts columns from its
    /// partition's first, so any of its shims may have a DMA engine.
    pub(crate) fn token_issuer(&self, address: RegAddr, value: u32) -> Option<(TileId, ChannelId)> {
        let (tile, offset) = self.locate(address)?;
        let layout =
            if tile.row == Row(0) { self.layout().shim_noc } else { self.tile_layout(tile)? };
        let dma: &DmaLayout = layout.dma.filter(|dma| dma.channel.token.is_set(value))?;
        let channel = ChannelId::all(dma.channels).find(|&id| dma.queue_offset(id) == offset)?;
        Some((tile, channel))
    }
}
