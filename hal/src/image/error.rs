//! Why an image operation was refused.

use core::fmt;

use super::Format;
use crate::Bytes;
use crate::mem::AccessError;

/// One of an image's three axes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Axis {
    /// Along a row.
    X,
    /// From row to row, or the layers of a 1-D array.
    Y,
    /// From slice to slice, the layers of a 2-D array, or the faces of a cube.
    Z,
}

impl Axis {
    pub(super) const ALL: [Self; 3] = [Self::X, Self::Y, Self::Z];
}

impl fmt::Display for Axis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::X => "x",
            Self::Y => "y",
            Self::Z => "z",
        })
    }
}

/// A refused image operation. Nothing was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum ImageError {
    /// An image, region or tile has no texels.
    #[error("the size along {0} is zero")]
    Empty(Axis),
    /// A size or an offset does not fit in 64 bits.
    #[error("the size in bytes overflows 64 bits")]
    Overflow,
    /// Rows would overlap.
    #[error("a row pitch of {pitch} is below the row's {row}")]
    RowPitch {
        /// The pitch given.
        pitch: Bytes,
        /// The size of a row's texels.
        row: Bytes,
    },
    /// Slices would overlap.
    #[error("a slice pitch of {pitch} is below the slice's {slice}")]
    SlicePitch {
        /// The pitch given.
        pitch: Bytes,
        /// From a slice's first texel to the end of its last.
        slice: Bytes,
    },
    /// A region or a texel lies outside the image.
    #[error("{axis} = {start}..{end} is outside the image, which ends at {size}")]
    Outside {
        /// The first axis that does not fit.
        axis: Axis,
        /// The first texel asked for.
        start: u32,
        /// One past the last.
        end: u64,
        /// The image's size along that axis.
        size: u32,
    },
    /// The memory ends before the image does.
    #[error("the image needs {needed}, but its memory holds {size}")]
    MemoryTooSmall {
        /// What the layout needs.
        needed: Bytes,
        /// What there is.
        size: Bytes,
    },
    /// A copy joins images of different formats.
    #[error("cannot copy {from} texels into a {to} image")]
    FormatMismatch {
        /// The source's format.
        from: Format,
        /// The target's format.
        to: Format,
    },
    /// The image has no such mip level.
    #[error("there is no mip level {level}: the image has {levels}")]
    NoSuchLevel {
        /// The level asked for, from 0.
        level: u32,
        /// How many there are.
        levels: u32,
    },
    /// A mip chain is empty, or goes on past a single texel.
    #[error("this image can have 1 to {most} mip levels, not {levels}")]
    LevelCount {
        /// The count asked for.
        levels: u32,
        /// The length of the full chain.
        most: u32,
    },
    /// Source and target share memory in a way that no order of rows could copy.
    #[error("source and target overlap, and are not laid out alike")]
    Overlap,
    /// A texel holds floats where the format holds integers, or the like.
    #[error("the texel is not the kind of number that {0} holds")]
    TexelKind(Format),
    /// An integer does not fit its channel.
    #[error("{value} does not fit a channel of {format}")]
    TexelRange {
        /// The value given.
        value: i64,
        /// The image's format.
        format: Format,
    },
    /// Linear filtering was asked of an integer format.
    #[error("{0} holds integers, which cannot be filtered linearly")]
    Unfilterable(Format),
    /// A sampler's level clamps are negative, not numbers, or in the wrong order.
    #[error("level clamps must satisfy 0 <= lowest <= highest")]
    LevelClamps,
    /// A coordinate or a level is infinite or not a number, or a cube's direction is zero.
    #[error("the sample point is not finite, or is a direction of length zero")]
    Coordinate,
    /// The memory refused an access.
    #[error(transparent)]
    Access(#[from] AccessError),
}
