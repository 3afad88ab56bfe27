//! Walking the rows of a transfer.

use aie_hal::DeviceAddr;
use aie_hal::aql::{Dimension, NdShape, Status};

/// Every bit that is set in the address of some row, or in a stride between them.
#[inline(always)]
pub(super) fn address_bits(shape: &NdShape, first_row: DeviceAddr) -> u64 {
    let [a, b, c] = shape.outer;
    // The stride of a loop that runs once means nothing, and may be uninitialised.
    let stride = |d: Dimension| if d.count > 1 { d.stride } else { 0 };
    first_row.0 | u64::from(stride(a) | stride(b) | stride(c))
}

/// Refuses a shape that a DMA engine would cut short or round.
#[inline(always)]
pub(super) fn check(shape: &NdShape, first_row: DeviceAddr) -> Result<(), Status> {
    let [a, b, c] = shape.outer;
    let empty = shape.row_bytes == 0 || a.count == 0 || b.count == 0 || c.count == 0;
    if empty || !shape.row_bytes.is_multiple_of(4) {
        Err(Status::BAD_LENGTH)
    } else if !address_bits(shape, first_row).is_multiple_of(4) {
        Err(Status::MISALIGNED)
    } else {
        Ok(())
    }
}

/// The rows that have yet to be handed to the hardware.
#[derive(Clone, Copy, Debug)]
pub(super) struct Rows {
    pub(super) left: u64,
    pub(super) next: DeviceAddr,
    /// The turns that the two inner loops have made.
    turns: [u16; 2],
}

impl Rows {
    pub(super) const NONE: Self = Self { left: 0, next: DeviceAddr(0), turns: [0; 2] };

    pub(super) fn new(shape: &NdShape, first_row: DeviceAddr) -> Self {
        Self { left: shape.rows(), next: first_row, turns: [0; 2] }
    }

    /// Moves on from `next`, which there must be.
    #[inline(always)]
    pub(super) fn advance(&mut self, shape: &NdShape) {
        self.left -= 1;
        if self.left == 0 {
            return;
        }
        for (turn, dimension) in self.turns.iter_mut().zip(shape.outer) {
            if *turn + 1 < dimension.count {
                *turn += 1;
                self.next.0 += u64::from(dimension.stride);
                return;
            }
            self.next.0 -= u64::from(*turn) * u64::from(dimension.stride);
            *turn = 0;
        }
        self.next.0 += u64::from(shape.outer[2].stride);
    }
}
