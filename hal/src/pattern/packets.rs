//! A pattern as ND_MEMCPY packets.

use super::fit::{Level, Pieces, WORD};
use super::loops::Axis;
use super::{Pattern, PatternError};
use crate::Bytes;
use crate::aql::{Dimension, NdShape};

/// Each row becomes a descriptor of a first-generation shim, which starts at a multiple of this.
const ROW_ALIGNMENT: u64 = 16;

const OUTER: Level =
    Level { stride_unit: ROW_ALIGNMENT, ..Level::new(u16::MAX as u64, 0, u16::MAX as u64) };
const LEVELS: [Level; 4] = [Level::run(u32::MAX as u64 / WORD), OUTER, OUTER, OUTER];

impl Pattern {
    /// The ND_MEMCPY packets that run this pattern, over a buffer that is aligned to 16 bytes.
    ///
    /// # Errors
    /// Every contiguous run must be whole words, and start at a multiple of 16 bytes.
    pub fn packets(&self) -> Result<Packets, PatternError> {
        Pieces::new(self, &LEVELS, ROW_ALIGNMENT).map(Packets)
    }
}

/// The packets of a [`Pattern`] in order, each as its offset in the buffer and its shape.
#[derive(Clone, Debug)]
pub struct Packets(Pieces);

impl Packets {
    /// How many packets are still to come. A pattern that fits badly can need very many.
    pub fn remaining(&self) -> u64 {
        self.0.remaining()
    }
}

impl Iterator for Packets {
    type Item = (Bytes, NdShape);

    fn next(&mut self) -> Option<Self::Item> {
        let (offset, [row, a, b, c, ..]) = self.0.next()?;
        // `LEVELS` holds the fields' limits, so these casts lose nothing.
        let dimension =
            |axis: Axis| Dimension { count: axis.count as u16, stride: axis.stride as u16 };
        let shape =
            NdShape { row_bytes: (row.count * WORD) as u32, outer: [a, b, c].map(dimension) };
        Some((offset, shape))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.0.size_hint()
    }
}
