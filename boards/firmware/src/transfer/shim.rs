//! One channel of a shim DMA.

use aie_hal::aql::Status;
use aie_hal::tile::{Axi, ChannelFault, ChannelId};
use aie_hal::{Bytes, Col, DeviceAddr, TileId};

use crate::{Board, array};

/// How many descriptors a channel has, and so how many rows it may hold.
pub(super) const DEPTH: u32 = ChannelId::SHIM_SLOTS as u32;

#[derive(Clone, Copy, Debug)]
pub(super) struct ShimChannel {
    pub(super) col: Col,
    pub(super) id: ChannelId,
}

/// What feeding a channel needs of its status.
#[derive(Clone, Copy, Debug)]
pub(super) struct Load {
    /// The descriptors that are queued or running.
    pub(super) held: u32,
    pub(super) running: bool,
    pub(super) errors: Errors,
}

/// The sticky flags: a bus error, and whether a task was dropped.
pub(super) type Errors = (Option<ChannelFault>, bool);
pub(super) const NO_ERRORS: Errors = (None, false);

impl ShimChannel {
    #[inline(always)]
    pub(super) fn load(self, board: &impl Board) -> Result<Load, Status> {
        let status =
            array::tiles_of(board).tile(TileId::shim(self.col))?.channel(self.id)?.status()?;
        let running = status.running || status.stall.is_some();
        let held = u32::from(status.queued) + u32::from(running);
        Ok(Load { held, running, errors: (status.fault, status.overflowed) })
    }

    /// A channel with no enable bit is paused instead.
    #[inline(always)]
    pub(super) fn set_enabled<B: Board>(self, board: &B, on: bool) -> Result<(), Status> {
        let array = array::tiles_of(board);
        let channel = array.tile(TileId::shim(self.col))?.channel(self.id)?;
        Ok(match B::CHIP.generation().channels_need_enable() {
            true => channel.set_control(on),
            false => channel.set_paused(!on),
        }?)
    }

    /// How many descriptors it holds, for callers that need no speed.
    #[inline(never)]
    pub(super) fn held(self, board: &impl Board) -> Result<u32, Status> {
        Ok(self.load(board)?.held)
    }

    /// Stops the channel. The store is posted, so a read behind it proves that it has arrived.
    #[inline(never)]
    pub(super) fn disable(self, board: &impl Board) -> Result<(), Status> {
        self.set_enabled(board, false)?;
        self.held(board).map(drop)
    }

    /// Queues one row of a checked packet, in the descriptor that `turn` selects.
    #[inline(always)]
    pub(super) fn push(
        self,
        board: &impl Board,
        turn: u8,
        row: DeviceAddr,
        bytes: u32,
    ) -> Result<(), Status> {
        let array = array::tiles_of(board);
        let (shim, slot) = (array.tile(TileId::shim(self.col))?, self.id.shim_slot(turn.into()));
        #[expect(unsafe_code)]
        // SAFETY: the row was found in `Board::memory`, which no Rust reference covers.
        unsafe { shim.slot(slot)?.write_row(row, Bytes(bytes.into()), Axi::VCK5000) }?;
        Ok(shim.channel(self.id)?.push_unchecked(slot)?)
    }
}
