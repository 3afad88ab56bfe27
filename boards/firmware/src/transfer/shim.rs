//! One channel of a shim DMA.
//!
//! The HAL's descriptor driver is not used here: it keeps AMD's rule of 16-byte alignment, and
//! vendor hosts may send rows that are only word-aligned.

use aie_hal::aql::Status;
use aie_hal::bus::{Bus, ReadBus};
use aie_hal::tile::ChannelId;
use aie_hal::{Col, DeviceAddr, Direction, RegAddr};

use crate::Board;
use crate::array::{COLUMN_BYTES, SHIM_DESCRIPTORS};

/// How many descriptors a channel has, and so how many rows it may hold.
pub(super) const DEPTH: u32 = ChannelId::SHIM_SLOTS as u32;

const SHIM_DESCRIPTOR_BYTES: u32 = 0x14;
const SHIM_CHANNELS: u32 = 0x1_D140;
const STATUS: u32 = 0x1_D160;
const VALID: u32 = 1;
/// Secure access, bursts of 16 beats.
const AXI: u32 = 0x410;

#[derive(Clone, Copy, Debug)]
pub(super) struct ShimChannel {
    /// The address of the shim.
    base: u32,
    /// S2MM 0 and 1, then MM2S 0 and 1.
    number: u32,
}

/// A channel's part of the status register.
#[derive(Clone, Copy, Debug)]
pub(super) struct Load {
    /// The descriptors that are queued or running.
    pub(super) held: u32,
    pub(super) running: bool,
    /// The sticky flags of bus errors and of a dropped task.
    pub(super) errors: u8,
}

impl ShimChannel {
    #[inline(always)]
    pub(super) const fn new(col: Col, number: u8) -> Self {
        Self { base: col.0 as u32 * COLUMN_BYTES, number: number as u32 % 4 }
    }

    #[inline(always)]
    fn write(self, board: &impl Board, offset: u32, value: u32) -> Result<(), Status> {
        board.array().write(RegAddr(self.base + offset), value).map_err(Status::from)
    }

    #[inline(always)]
    pub(super) fn load(self, board: &impl Board) -> Result<Load, Status> {
        let address = RegAddr(self.base + STATUS + 4 * (self.number / 2));
        let (status, n) = (board.array().read(address)?, self.number % 2);
        let running = status >> (2 * n) & 3 != 0 || status >> (4 + n) & 1 != 0;
        let held = (status >> (6 + 3 * n) & 7) + u32::from(running);
        Ok(Load { held, running, errors: (status >> (24 + n)) as u8 & 0b1_0101 })
    }

    #[inline(always)]
    pub(super) fn set_enabled(self, board: &impl Board, on: bool) -> Result<(), Status> {
        self.write(board, SHIM_CHANNELS + 8 * self.number, on.into())
    }

    /// Queues one row, in the descriptor that `turn` selects.
    #[inline(always)]
    pub(super) fn push(
        self,
        board: &impl Board,
        turn: u8,
        row: DeviceAddr,
        bytes: u32,
    ) -> Result<(), Status> {
        let direction = if self.number < 2 { Direction::S2mm } else { Direction::Mm2s };
        let channel = ChannelId::new(direction, self.number as u8 % 2);
        let descriptor = u32::from(channel.shim_slot(turn.into()));
        let words = [row.0 as u32, bytes / 4, ((row.0 >> 32) as u32) << 16 | VALID, AXI, 0];
        let address =
            RegAddr(self.base + SHIM_DESCRIPTORS.start + SHIM_DESCRIPTOR_BYTES * descriptor);
        board.array().write_block(address, &words)?;
        self.write(board, SHIM_CHANNELS + 8 * self.number + 4, descriptor)
    }
}
