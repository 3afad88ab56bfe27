//! Cutting a region into a stream of equal tiles with halos, and putting such a stream back.

use super::layout::check_not_empty;
use super::piece::Walk;
use super::region::span;
use super::{AddressMode, ImageError, Layout, Piece, Pieces, Region, Sampler, Strides};
use crate::Bytes;

/// A region as a stream of tiles: left to right, top to bottom, then slice by slice.
///
/// Every tile is packed and of the same size, which is what a core's buffers need. It holds its
/// own texels and a halo of its neighbours'. Where a halo, or a last tile that overhangs the
/// region, reaches outside the image, the address mode says what is there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Tiling {
    pub(crate) spec: TilingSpec,
    /// The end of the image's last texel in its memory.
    pub(crate) image_size: Bytes,
    stream_size: Bytes,
}

/// What a [`Tiling`] is made from, and what its packet carries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub(crate) struct TilingSpec {
    pub(crate) strides: Strides,
    pub(crate) extent: [u32; 3],
    pub(crate) texel_size: u32,
    pub(crate) region: Region,
    pub(crate) tile: [u32; 2],
    pub(crate) halo: [u32; 2],
    pub(crate) address: [AddressMode; 2],
}

impl TilingSpec {
    fn grid(&self, axis: usize) -> u64 {
        u64::from(self.region.extent[axis]).div_ceil(u64::from(self.tile[axis]).max(1))
    }

    fn padded(&self, axis: usize) -> u64 {
        u64::from(self.tile[axis]) + 2 * u64::from(self.halo[axis])
    }

    pub(crate) fn check(self) -> Result<Tiling, ImageError> {
        let [width, rows, slices] = self.extent;
        let texel = u64::from(self.texel_size);
        let image_size = span(self.strides, Bytes(u64::from(width) * texel), rows, slices)?;
        self.region.check_within(self.extent)?;
        check_not_empty([self.tile[0], self.tile[1], 1])?;
        let depth = u64::from(self.region.extent[2]);
        let factors = [self.padded(0), self.padded(1), self.grid(0), self.grid(1), depth];
        let size = factors.into_iter().try_fold(texel, u64::checked_mul);
        Ok(Tiling { spec: self, image_size, stream_size: Bytes(size.ok_or(ImageError::Overflow)?) })
    }
}

impl Tiling {
    /// Cuts `region` of an image into tiles of `[width, height]` texels, with no halo.
    pub fn new(layout: &Layout, region: Region, tile: [u32; 2]) -> Result<Self, ImageError> {
        TilingSpec {
            strides: layout.locate(layout.region())?,
            extent: layout.shape().extent(),
            texel_size: layout.format().texel_size() as u32,
            region,
            tile,
            halo: [0; 2],
            address: Default::default(),
        }
        .check()
    }

    /// Adds `halo[0]` texels left and right of each tile, and `halo[1]` above and below. Of the
    /// sampler, only the address modes of x and y count.
    pub fn with_halo(self, halo: [u32; 2], sampler: Sampler) -> Result<Self, ImageError> {
        let [x, y, _] = sampler.address;
        TilingSpec { halo, address: [x, y], ..self.spec }.check()
    }

    /// How many tiles there are.
    pub fn tiles(&self) -> u64 {
        self.stream_size.0 / self.tile_size().0
    }

    /// The size of one tile with its halo.
    pub fn tile_size(&self) -> Bytes {
        Bytes(self.spec.padded(0) * self.spec.padded(1) * u64::from(self.spec.texel_size))
    }

    /// The size of all tiles together.
    pub const fn stream_size(&self) -> Bytes {
        self.stream_size
    }

    /// Whether it was made for an image whose texels lie as in `layout`.
    pub fn is_of(&self, layout: &Layout) -> bool {
        let TilingSpec { region, tile, halo, address, .. } = self.spec;
        Self::new(layout, region, tile)
            .is_ok_and(|other| TilingSpec { halo, address, ..other.spec } == self.spec)
    }

    /// The pieces that make the stream from the image, in the stream's order.
    pub fn gather(&self) -> Pieces {
        self.walk(true)
    }

    /// The pieces that put a stream back into the region. Halos and overhang are left out.
    pub fn scatter(&self) -> Pieces {
        self.walk(false)
    }

    fn walk(&self, gather: bool) -> Pieces {
        Pieces(Walk::Tiles(TilePieces { spec: self.spec, gather, at: [0; 5], offset: 0 }))
    }

    /// Checks that an image's memory and a stream, at these addresses, share no byte.
    pub(crate) fn check_apart(&self, image: u64, stream: u64) -> Result<(), ImageError> {
        let ends = image.checked_add(self.image_size.0).zip(stream.checked_add(self.stream_size.0));
        let (image_end, stream_end) = ends.ok_or(ImageError::Overflow)?;
        if image + self.spec.strides.offset.0 < stream_end && stream < image_end {
            return Err(ImageError::Overlap);
        }
        Ok(())
    }
}

/// The pieces of a [`Tiling`], in either direction.
#[derive(Clone, Debug)]
pub(super) struct TilePieces {
    spec: TilingSpec,
    gather: bool,
    /// The next texel: its column and row in the padded tile, that tile's in the grid, the slice.
    at: [u64; 5],
    /// Where that texel lies in the stream.
    offset: u64,
}

impl TilePieces {
    /// The image coordinate of the next texel. It may lie outside the image.
    fn coordinate(&self, axis: usize) -> i64 {
        let TilingSpec { region, tile, halo, .. } = &self.spec;
        let tile_start = u64::from(region.origin[axis]) + self.at[2 + axis] * u64::from(tile[axis]);
        (tile_start + self.at[axis]) as i64 - i64::from(halo[axis])
    }

    fn image_offset(&self, x: u32, y: u32) -> Bytes {
        let row = self.spec.strides.row(y, self.spec.region.origin[2] + self.at[4] as u32);
        Bytes(row + u64::from(x) * u64::from(self.spec.texel_size))
    }

    /// Moves on by `texels`, which must not pass the end of the tile's row, and gives their size.
    fn advance(&mut self, texels: u64) -> Bytes {
        let spec = &self.spec;
        let len = texels * u64::from(spec.texel_size);
        self.offset += len;
        self.at[0] += texels;
        for digit in 0..4 {
            let limit = if digit < 2 { spec.padded(digit) } else { spec.grid(digit - 2) };
            if self.at[digit] < limit {
                break;
            }
            self.at[digit] = 0;
            self.at[digit + 1] += 1;
        }
        Bytes(len)
    }

    fn next_gathered(&mut self) -> Piece {
        let TilingSpec { extent: [width, height, _], address, .. } = self.spec;
        let (x, left) = (self.coordinate(0), self.spec.padded(0) - self.at[0]);
        let column = address[0].resolve(x, width);
        let (source, texels) = match (column, address[1].resolve(self.coordinate(1), height)) {
            (Some(column), Some(row)) => {
                let ascending = address[0].resolve(x + 1, width) == Some(column + 1);
                (Some(self.image_offset(column, row)), if ascending { width - column } else { 1 })
            }
            (None, Some(_)) if x < 0 => (None, x.unsigned_abs() as u32),
            _ => (None, u32::MAX),
        };
        let target = Bytes(self.offset);
        Piece { source, target, len: self.advance(left.min(texels.into())) }
    }

    fn next_scattered(&mut self) -> Piece {
        let TilingSpec { region, tile, halo, .. } = self.spec;
        let [columns, rows] = [0, 1].map(|axis| {
            let done = self.at[2 + axis] * u64::from(tile[axis]);
            (u64::from(region.extent[axis]) - done).min(tile[axis].into())
        });
        let (row_size, texel) = (self.spec.padded(0), u64::from(self.spec.texel_size));
        if self.at[1] == 0 {
            self.at[1] = halo[1].into();
            self.offset += self.at[1] * row_size * texel;
        }
        self.advance(halo[0].into());
        let target = self.image_offset(self.coordinate(0) as u32, self.coordinate(1) as u32);
        let source = Some(Bytes(self.offset));
        if self.at[1] + 1 == u64::from(halo[1]) + rows {
            let last = self.spec.padded(1) - 1;
            self.offset += (last - self.at[1]) * row_size * texel;
            self.at[1] = last;
        }
        self.advance(row_size - self.at[0]);
        Piece { source, target, len: Bytes(columns * texel) }
    }
}

impl Iterator for TilePieces {
    type Item = Piece;

    fn next(&mut self) -> Option<Piece> {
        (self.at[4] < u64::from(self.spec.region.extent[2]))
            .then(|| if self.gather { self.next_gathered() } else { self.next_scattered() })
    }
}
