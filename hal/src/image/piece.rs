//! The contiguous steps that a region copy or a tiling comes down to.

use super::region::Rows;
use super::tiling::TilePieces;
use crate::Bytes;

/// One contiguous step of a planned move.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Piece {
    /// Where the bytes come from, or `None` for zeros.
    pub source: Option<Bytes>,
    /// Where they go.
    pub target: Bytes,
    /// How many there are.
    pub len: Bytes,
}

/// The steps of a [`StridedCopy`](super::StridedCopy) or a [`Tiling`](super::Tiling), in order.
#[derive(Clone, Debug)]
pub struct Pieces(pub(super) Walk);

#[derive(Clone, Debug)]
pub(super) enum Walk {
    Rows(Rows),
    Tiles(TilePieces),
}

impl Iterator for Pieces {
    type Item = Piece;

    fn next(&mut self) -> Option<Piece> {
        match &mut self.0 {
            Walk::Rows(rows) => rows.next(),
            Walk::Tiles(tiles) => tiles.next(),
        }
    }
}
