//! Where an image's texels lie in memory.

use super::region::span;
use super::{Axis, Format, ImageError, Region, Strides};
use crate::Bytes;

/// An image's kind and its size in texels.
///
/// Every texel has a position `[x, y, z]`. A layer or a face takes the first axis that the kind
/// leaves free, and unused axes are 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Shape {
    /// One row.
    D1 {
        /// Texels along x.
        width: u32,
    },
    /// A picture.
    D2 {
        /// Texels along x.
        width: u32,
        /// Texels along y.
        height: u32,
    },
    /// A volume.
    D3 {
        /// Texels along x.
        width: u32,
        /// Texels along y.
        height: u32,
        /// Texels along z.
        depth: u32,
    },
    /// Separate rows of one size.
    D1Array {
        /// Texels along x.
        width: u32,
        /// Rows, numbered by y.
        layers: u32,
    },
    /// Separate pictures of one size.
    D2Array {
        /// Texels along x.
        width: u32,
        /// Texels along y.
        height: u32,
        /// Pictures, numbered by z.
        layers: u32,
    },
    /// Six square faces, numbered by z in the order +x, -x, +y, -y, +z, -z.
    Cube {
        /// Texels along each edge.
        size: u32,
    },
}

impl Shape {
    /// The size along x, y and z, layers and faces included.
    pub const fn extent(self) -> [u32; 3] {
        match self {
            Self::D1 { width } => [width, 1, 1],
            Self::D2 { width, height } | Self::D1Array { width, layers: height } => {
                [width, height, 1]
            }
            Self::D3 { width, height, depth } | Self::D2Array { width, height, layers: depth } => {
                [width, height, depth]
            }
            Self::Cube { size } => [size, size, 6],
        }
    }

    /// The length of the mip chain that ends in a single texel.
    pub fn most_levels(self) -> u32 {
        let longest = self.extent().into_iter().take(self.dimensions()).max().unwrap_or(0);
        u32::BITS - longest.leading_zeros()
    }

    /// How many of the leading axes are filtered and shrink from level to level.
    pub(super) const fn dimensions(self) -> usize {
        match self {
            Self::D1 { .. } | Self::D1Array { .. } => 1,
            Self::D2 { .. } | Self::D2Array { .. } | Self::Cube { .. } => 2,
            Self::D3 { .. } => 3,
        }
    }

    fn halved(self) -> Self {
        let [width, height, depth] = self.extent().map(|size| (size / 2).max(1));
        match self {
            Self::D1 { .. } => Self::D1 { width },
            Self::D2 { .. } => Self::D2 { width, height },
            Self::D3 { .. } => Self::D3 { width, height, depth },
            Self::D1Array { layers, .. } => Self::D1Array { width, layers },
            Self::D2Array { layers, .. } => Self::D2Array { width, height, layers },
            Self::Cube { .. } => Self::Cube { size: width },
        }
    }
}

/// An image's format, shape, pitches and mip levels. Every offset in it fits in 64 bits.
///
/// Queries and regions speak of the first level; [`Layout::level`] gives any other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Layout {
    format: Format,
    shape: Shape,
    strides: Strides,
    levels: u32,
    /// What the rows of further levels are aligned to.
    alignment: u64,
    size: Bytes,
}

impl Layout {
    /// What [`Layout::pitched`] aligns rows to. It suits block copies and shim DMA bursts.
    pub const ROW_ALIGNMENT: Bytes = Bytes(64);

    /// A layout with no gap between rows.
    ///
    /// # Errors
    /// If a size is zero, or the total passes 64 bits.
    pub fn packed(format: Format, shape: Shape) -> Result<Self, ImageError> {
        Self::aligned(format, shape, 1)
    }

    /// A layout whose rows start at multiples of [`Layout::ROW_ALIGNMENT`].
    ///
    /// # Errors
    /// If a size is zero, or the total passes 64 bits.
    pub fn pitched(format: Format, shape: Shape) -> Result<Self, ImageError> {
        Self::aligned(format, shape, Self::ROW_ALIGNMENT.0)
    }

    fn aligned(format: Format, shape: Shape, alignment: u64) -> Result<Self, ImageError> {
        let row = u64::from(shape.extent()[0]) * format.texel_size() as u64;
        let layout = Self::with_pitch(format, shape, Bytes(row.next_multiple_of(alignment)), None)?;
        Ok(Self { alignment, ..layout })
    }

    /// A layout with the caller's pitches. Without a slice pitch, slices follow one another.
    ///
    /// # Errors
    /// As [`packed`](Self::packed), or if a pitch is smaller than its row or slice.
    pub fn with_pitch(
        format: Format,
        shape: Shape,
        row_pitch: Bytes,
        slice_pitch: Option<Bytes>,
    ) -> Result<Self, ImageError> {
        let rows = u64::from(shape.extent()[1]);
        let slice_pitch = slice_pitch
            .or_else(|| row_pitch.0.checked_mul(rows).map(Bytes))
            .ok_or(ImageError::Overflow)?;
        let strides = Strides { offset: Bytes(0), row_pitch, slice_pitch };
        Self { format, shape, strides, levels: 1, alignment: 1, size: Bytes(0) }.measured()
    }

    /// The same layout, starting `offset` bytes into its memory.
    ///
    /// # Errors
    /// If the end then passes 64 bits.
    pub fn at(self, offset: Bytes) -> Result<Self, ImageError> {
        Self { strides: Strides { offset, ..self.strides }, ..self }.measured()
    }

    /// The same layout with `levels` mip levels, one after another, each half the size of the last.
    ///
    /// # Errors
    /// If `levels` is zero, or more than the shape allows.
    pub fn with_levels(self, levels: u32) -> Result<Self, ImageError> {
        let most = self.shape.most_levels();
        if !(1..=most).contains(&levels) {
            return Err(ImageError::LevelCount { levels, most });
        }
        Self { levels, ..self }.measured()
    }

    /// One mip level, as a layout of its own over the same memory.
    ///
    /// # Errors
    /// If there is no such level.
    pub fn level(&self, level: u32) -> Result<Self, ImageError> {
        if level >= self.levels {
            return Err(ImageError::NoSuchLevel { level, levels: self.levels });
        }
        let [width, rows, slices] = self.shape.extent();
        let row = Bytes(u64::from(width) * self.format.texel_size() as u64);
        let first = Self { levels: 1, size: span(self.strides, row, rows, slices)?, ..*self };
        (0..level).try_fold(first, |above, _| {
            let start = above.size.0.checked_next_multiple_of(self.alignment);
            Self::aligned(self.format, above.shape.halved(), self.alignment)?
                .at(Bytes(start.ok_or(ImageError::Overflow)?))
        })
    }

    fn measured(self) -> Result<Self, ImageError> {
        Ok(Self { size: self.level(self.levels - 1)?.size, ..self })
    }

    /// The format of the texels.
    pub const fn format(&self) -> Format {
        self.format
    }

    /// The kind, and the size in texels.
    pub const fn shape(&self) -> Shape {
        self.shape
    }

    /// How many mip levels there are.
    pub const fn levels(&self) -> u32 {
        self.levels
    }

    /// Where the first texel lies.
    pub const fn offset(&self) -> Bytes {
        self.strides.offset
    }

    /// From the start of one row to the start of the next.
    pub const fn row_pitch(&self) -> Bytes {
        self.strides.row_pitch
    }

    /// From the start of one slice to the start of the next.
    pub const fn slice_pitch(&self) -> Bytes {
        self.strides.slice_pitch
    }

    /// How much memory the image needs: up to the end of the last texel of its last level.
    pub const fn size(&self) -> Bytes {
        self.size
    }

    /// All of the first level.
    pub const fn region(&self) -> Region {
        Region { origin: [0; 3], extent: self.shape.extent() }
    }

    /// Checks that the image fits in `size` bytes of memory.
    ///
    /// # Errors
    /// If it does not.
    pub fn check_fits(&self, size: Bytes) -> Result<(), ImageError> {
        if self.size > size {
            return Err(ImageError::MemoryTooSmall { needed: self.size, size });
        }
        Ok(())
    }

    /// Where `region` starts, and how its rows and slices follow.
    ///
    /// # Errors
    /// If the region leaves the image.
    pub fn locate(&self, region: Region) -> Result<Strides, ImageError> {
        region.check_within(self.shape.extent())?;
        Ok(Strides { offset: self.offset_of(region.origin), ..self.strides })
    }

    /// Where a texel lies. The position must be inside the image.
    pub(super) fn offset_of(&self, [x, y, z]: [u32; 3]) -> Bytes {
        Bytes(self.strides.row(y, z) + u64::from(x) * self.format.texel_size() as u64)
    }
}

/// The first axis along which `extent` is zero, as an error.
pub(super) fn check_not_empty(extent: [u32; 3]) -> Result<(), ImageError> {
    match Axis::ALL.into_iter().zip(extent).find(|&(_, size)| size == 0) {
        Some((axis, _)) => Err(ImageError::Empty(axis)),
        None => Ok(()),
    }
}
