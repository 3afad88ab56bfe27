//! Boxes of texels, and their lowering to copies of rows.

use super::layout::check_not_empty;
use super::piece::Walk;
use super::{Axis, ImageError, Layout, Piece, Pieces};
use crate::Bytes;

/// A box of texels. Unused axes have origin 0 and extent 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Region {
    /// The position of its first texel.
    pub origin: [u32; 3],
    /// Its size along each axis.
    pub extent: [u32; 3],
}

impl Region {
    /// The box of `extent` texels at `origin`.
    pub const fn new(origin: [u32; 3], extent: [u32; 3]) -> Self {
        Self { origin, extent }
    }

    /// A rectangle in the first slice.
    pub const fn rectangle([x, y]: [u32; 2], [width, height]: [u32; 2]) -> Self {
        Self { origin: [x, y, 0], extent: [width, height, 1] }
    }

    pub(super) fn check_within(&self, image: [u32; 3]) -> Result<(), ImageError> {
        check_not_empty(self.extent)?;
        for (index, axis) in Axis::ALL.into_iter().enumerate() {
            let (start, size) = (self.origin[index], image[index]);
            let end = u64::from(start) + u64::from(self.extent[index]);
            if end > u64::from(size) {
                return Err(ImageError::Outside { axis, start, end, size });
            }
        }
        Ok(())
    }
}

/// Where the rows on one side of a [`StridedCopy`] lie.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Strides {
    /// The start of the first row.
    pub offset: Bytes,
    /// From the start of one row to the start of the next.
    pub row_pitch: Bytes,
    /// From the start of one slice to the start of the next.
    pub slice_pitch: Bytes,
}

impl Strides {
    /// The start of a row that [`span`] has covered.
    pub(super) fn row(&self, y: u32, z: u32) -> u64 {
        self.offset.0 + u64::from(y) * self.row_pitch.0 + u64::from(z) * self.slice_pitch.0
    }
}

/// The end of the last row, once it is sure that no two rows overlap and nothing overflows.
pub(super) fn span(
    strides: Strides,
    row: Bytes,
    rows: u32,
    slices: u32,
) -> Result<Bytes, ImageError> {
    check_not_empty([u32::from(row.0 != 0), rows, slices])?;
    let repeat = |size: Bytes, count: u32, pitch: Bytes| {
        let last = pitch.0.checked_mul(u64::from(count - 1));
        last.and_then(|last| last.checked_add(size.0)).map(Bytes).ok_or(ImageError::Overflow)
    };
    if strides.row_pitch < row {
        return Err(ImageError::RowPitch { pitch: strides.row_pitch, row });
    }
    let slice = repeat(row, rows, strides.row_pitch)?;
    if strides.slice_pitch < slice {
        return Err(ImageError::SlicePitch { pitch: strides.slice_pitch, slice });
    }
    let all = repeat(slice, slices, strides.slice_pitch)?;
    all.0.checked_add(strides.offset.0).map(Bytes).ok_or(ImageError::Overflow)
}

/// A checked copy of rows in slices, with its own pitches on each side.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct StridedCopy {
    pub(crate) source: Strides,
    pub(crate) target: Strides,
    pub(crate) row: Bytes,
    pub(crate) rows: u32,
    pub(crate) slices: u32,
    source_size: Bytes,
    target_size: Bytes,
}

impl StridedCopy {
    /// A copy of `slices` slices, each of `rows` rows of `row` bytes.
    pub fn new(
        source: Strides,
        target: Strides,
        row: Bytes,
        rows: u32,
        slices: u32,
    ) -> Result<Self, ImageError> {
        let source_size = span(source, row, rows, slices)?;
        let target_size = span(target, row, rows, slices)?;
        Ok(Self { source, target, row, rows, slices, source_size, target_size })
    }

    /// The copy of `region` of one image to `origin` in another of the same format.
    pub fn between(
        source: &Layout,
        region: Region,
        target: &Layout,
        origin: [u32; 3],
    ) -> Result<Self, ImageError> {
        if source.format() != target.format() {
            return Err(ImageError::FormatMismatch { from: source.format(), to: target.format() });
        }
        let [width, rows, slices] = region.extent;
        let row = Bytes(u64::from(width) * source.format().texel_size() as u64);
        let (from, to) = (source.locate(region)?, target.locate(Region { origin, ..region })?);
        Self::new(from, to, row, rows, slices)
    }

    /// The end of the last byte read.
    pub const fn source_size(&self) -> Bytes {
        self.source_size
    }

    /// The end of the last byte written.
    pub const fn target_size(&self) -> Bytes {
        self.target_size
    }

    /// The rows, for a source and a target that share no memory. Rows that follow one another on
    /// both sides come as one piece.
    pub fn pieces(&self) -> Pieces {
        Pieces(Walk::Rows(self.walk(false)))
    }

    fn walk(&self, backwards: bool) -> Rows {
        let Self { source, target, mut row, mut rows, mut slices, .. } = *self;
        if rows == 1 || (source.row_pitch == row && target.row_pitch == row) {
            (row, rows) = (Bytes(row.0 * u64::from(rows)), 1);
            if source.slice_pitch == row && target.slice_pitch == row {
                (row, slices) = (Bytes(row.0 * u64::from(slices)), 1);
            }
        }
        let count = u64::from(rows) * u64::from(slices);
        Rows { source, target, row, rows, left: 0..count, backwards }
    }

    /// The rows, for a source and a target whose offsets count from these two places in one
    /// address space. If each piece is moved as by `memmove`, so is the whole.
    ///
    /// # Errors
    /// [`ImageError::Overlap`] if the two sides overlap and their pitches differ.
    pub fn pieces_at(&self, source: u64, target: u64) -> Result<Pieces, ImageError> {
        let place = |base: u64, offset: Bytes| base.checked_add(offset.0);
        let ends = place(source, self.source_size).zip(place(target, self.target_size));
        let (source_end, target_end) = ends.ok_or(ImageError::Overflow)?;
        let (source, target) = (source + self.source.offset.0, target + self.target.offset.0);
        let overlap = source < target_end && target < source_end;
        let alike = (self.rows == 1 || self.source.row_pitch == self.target.row_pitch)
            && (self.slices == 1 || self.source.slice_pitch == self.target.slice_pitch);
        if overlap && !alike {
            return Err(ImageError::Overlap);
        }
        Ok(Pieces(Walk::Rows(self.walk(overlap && target > source))))
    }
}

/// The pieces of a [`StridedCopy`].
#[derive(Clone, Debug)]
pub(super) struct Rows {
    source: Strides,
    target: Strides,
    row: Bytes,
    rows: u32,
    left: core::ops::Range<u64>,
    backwards: bool,
}

impl Iterator for Rows {
    type Item = Piece;

    fn next(&mut self) -> Option<Piece> {
        let index = if self.backwards { self.left.next_back() } else { self.left.next() }?;
        let rows = u64::from(self.rows);
        let (y, z) = (index.checked_rem(rows)? as u32, (index / rows) as u32);
        Some(Piece {
            source: Some(Bytes(self.source.row(y, z))),
            target: Bytes(self.target.row(y, z)),
            len: self.row,
        })
    }
}
