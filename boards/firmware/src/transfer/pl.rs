//! Transfers through the DMA in the programmable logic.
//!
//! Each transfer of that engine is one packet of the stream. A receive ends with its packet, and a
//! packet that is longer than the receive halts the engine. So a receive is always given all the
//! room that the engine can take at once.

use core::task::Poll;

use aie_hal::aql::bram::csr;
use aie_hal::aql::{Dimension, NdShape, Status};
use aie_hal::{DeviceAddr, Direction};

use super::feeder::Feeder;
use super::rows::{self, Rows};
use crate::shared::Fields;
use crate::{Board, PlDma, Turn};

fn is_used(board: &impl Board) -> bool {
    board.bram().get::<u32>(csr::PL_DMA_USED) == csr::PL_DMA_MARK
}

fn stop_both(dma: &dyn PlDma) {
    dma.stop(Direction::S2mm);
    dma.stop(Direction::Mm2s);
}

/// Stops the engine if an earlier boot has used it. Otherwise there may be none.
pub(crate) fn stop_if_used(board: &impl Board) {
    if is_used(board) {
        board.pl_dma().into_iter().for_each(stop_both);
    }
}

/// Makes one row of those that follow each other without a gap.
fn join_rows(shape: &mut NdShape) {
    for dimension in &mut shape.outer {
        let is_gapless = dimension.count == 1 || u32::from(dimension.stride) == shape.row_bytes;
        match shape.row_bytes.checked_mul(dimension.count.into()) {
            Some(joined) if is_gapless => (shape.row_bytes, *dimension) = (joined, Dimension::ONCE),
            _ => break,
        }
    }
}

impl Feeder {
    #[inline(never)]
    pub(super) fn advance_pl(
        &mut self,
        board: &impl Board,
        direction: Direction,
        shape: &mut NdShape,
    ) -> Result<Turn, Status> {
        let dma = board.pl_dma().ok_or(Status::UNSUPPORTED)?;
        let below_alignment = dma.alignment().wrapping_sub(1) & 63 | 3;
        if !self.started {
            if direction == Direction::S2mm {
                join_rows(shape);
                self.rows = Rows::new(shape, self.rows.next);
            }
            if rows::address_bits(shape, self.rows.next) & u64::from(below_alignment) != 0 {
                return Err(Status::MISALIGNED);
            }
            // Another firmware may have left it at work.
            if !is_used(board) {
                stop_both(dma);
                board.bram().set(csr::PL_DMA_USED, csr::PL_DMA_MARK);
            }
        }
        if self.moving != 0 {
            let Poll::Ready(end) = dma.poll(direction) else { return Ok(Turn::Waiting) };
            let moved = end?;
            if moved > self.moving || !moved.is_multiple_of(4) {
                return Err(Status::DEVICE_FAULT);
            }
            (self.row_done, self.moving) = (self.row_done + moved, 0);
            if self.row_done == shape.row_bytes {
                self.row_done = 0;
                self.rows.advance(shape);
            }
            if self.rows.left == 0 {
                return Ok(Turn::Done);
            }
            // A packet has ended where the engine cannot begin the next.
            if self.row_done & below_alignment != 0 {
                return Err(Status::MISALIGNED);
            }
        }
        let (left, limit) = (shape.row_bytes - self.row_done, dma.limit().max(64));
        let bytes = if left <= limit { left } else { limit & !below_alignment };
        dma.start(direction, DeviceAddr(self.rows.next.0 + u64::from(self.row_done)), bytes);
        (self.started, self.moving) = (true, bytes);
        Ok(Turn::Progress)
    }
}
