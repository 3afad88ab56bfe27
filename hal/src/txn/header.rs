//! The 16 bytes that open a stream.

use super::{Error, ErrorKind, Source};
use crate::tile::{Description, Generation};
use crate::{Col, RegAddr, Row, TileId};

/// Where an NPU's shims see host address 0.
pub const APERTURE: u64 = 0x8000_0000;
/// An NPU's firmware adds [`APERTURE`] to the addresses of only this many buffers. For a later one,
/// the stream adds it to each patch's offset.
pub const TRANSLATED_BUFFERS: usize = 5;

/// The layout of a stream's operations.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Version {
    /// Version 0.1, the only one that mlir-aie emits.
    Original,
    /// Version 1.0, about half the size.
    Compact,
}

impl Version {
    /// The major and minor version numbers.
    pub const fn number(self) -> (u8, u8) {
        match self {
            Self::Original => (0, 1),
            Self::Compact => (1, 0),
        }
    }
}

/// The kind of device that a stream is for. The values are the header's generation codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Family {
    /// A Versal part with first-generation tiles.
    Aie1 = 1,
    /// A Versal part with second-generation tiles.
    Aie2 = 2,
    /// The first Ryzen AI NPU, with second-generation tiles.
    Npu1 = 3,
    /// The second Ryzen AI NPU, with AIE2P tiles.
    Npu2 = 4,
    /// The earlier of two named steppings of [`Npu2`](Self::Npu2).
    Npu2A = 8,
    /// The later of those steppings.
    Npu2B = 9,
}

impl Family {
    const ALL: [Self; 6] =
        [Self::Aie1, Self::Aie2, Self::Npu1, Self::Npu2, Self::Npu2A, Self::Npu2B];

    /// The chip that the code stands for.
    #[inline]
    pub const fn chip(self) -> &'static Description {
        match self {
            Self::Aie1 => Description::XCVC1902,
            Self::Aie2 => Description::XCVE2802,
            Self::Npu1 => Description::NPU1,
            Self::Npu2 | Self::Npu2A | Self::Npu2B => Description::NPU2,
        }
    }

    /// The generation of that chip.
    #[inline]
    pub const fn generation(self) -> Generation {
        self.chip().generation()
    }

    /// Whether a stream that has this code is meant for `chip`.
    #[inline]
    pub const fn is_for(self, chip: &Description) -> bool {
        chip.generation().runs(self.generation()) && chip.is_npu() == self.chip().is_npu()
    }

    /// Where the column and the row sit in an address.
    #[inline]
    const fn shifts(self) -> (u32, u32) {
        let layout = self.chip().layout();
        (layout.col_shift as u32, layout.row_shift as u32)
    }
}

/// The tiles that a stream is written for. Its addresses count columns from the first of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Target {
    /// The kind of device.
    pub family: Family,
    /// Rows, the shim row included.
    pub rows: u8,
    /// Columns in the partition.
    pub columns: u8,
    /// Rows of memory tiles.
    pub memtile_rows: u8,
}

impl Target {
    /// The whole array of a VCK5000.
    pub const XCVC1902: Self = Self::of(Description::XCVC1902);
    /// The whole array of an XCVE2802.
    pub const XCVE2802: Self = Self::of(Description::XCVE2802);
    /// The four columns of a first Ryzen AI NPU that have a shim DMA.
    pub const NPU1: Self = Self::of(Description::NPU1);
    /// The whole array of a second Ryzen AI NPU.
    pub const NPU2: Self = Self::of(Description::NPU2);

    /// All the columns of `chip` that a design may use.
    pub const fn of(chip: &Description) -> Self {
        let family = match chip.generation() {
            Generation::Aie1 => Family::Aie1,
            Generation::Aie2 if chip.is_npu() => Family::Npu1,
            Generation::Aie2 => Family::Aie2,
            Generation::Aie2p => Family::Npu2,
        };
        let columns = chip.columns() - chip.first_usable_column().0;
        Self { family, rows: chip.rows(), columns, memtile_rows: chip.first_core_row().0 - 1 }
    }

    /// A partition of the same device that is `columns` wide.
    #[must_use]
    pub const fn with_columns(self, columns: u8) -> Self {
        Self { columns, ..self }
    }

    /// The tile that `address` falls in, and the byte offset in that tile.
    pub const fn locate(self, address: RegAddr) -> (TileId, u32) {
        let (col_shift, row_shift) = self.family.shifts();
        let col = address.0 >> col_shift;
        // Nine column bits are left over on AIE1; no partition reaches column 255.
        let col = if col > u8::MAX as u32 { u8::MAX } else { col as u8 };
        let row = (address.0 >> row_shift & 0x1F) as u8;
        (TileId::new(Col(col), Row(row)), address.0 & ((1 << row_shift) - 1))
    }

    /// Where `words` registers at `address` are when the partition starts at column `first`.
    ///
    /// `None` unless they are aligned and all in one tile of the partition.
    #[inline]
    pub fn relocate(self, address: RegAddr, words: u32, first: Col) -> Option<RegAddr> {
        let (col_shift, row_shift) = self.family.shifts();
        let (tile, offset) = self.locate(address);
        let inside = tile.col.0 < self.columns
            && tile.row.0 < self.rows
            && offset.is_multiple_of(4)
            && words <= ((1 << row_shift) - offset) / 4;
        let moved = u64::from(address.0) + (u64::from(first.0) << col_shift);
        u32::try_from(moved).ok().filter(|_| inside).map(RegAddr)
    }
}

/// What a stream says about itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Header {
    /// The layout of the operations.
    pub version: Version,
    /// The tiles they are for.
    pub target: Target,
    /// How many there are.
    pub ops: u32,
    /// The size of the stream in bytes, this header included.
    pub size: u32,
}

impl Header {
    pub(super) const SIZE: u32 = 16;

    pub(super) fn decode(source: impl Source) -> Result<Self, Error> {
        let available = u32::try_from(source.size()).unwrap_or(u32::MAX);
        let word = |offset| {
            source.word(offset).ok_or(ErrorKind::Truncated { needed: Self::SIZE, available }.at(0))
        };
        let (ops, size) = (word(8)?, word(12)?);
        let [major, minor, code, rows] = word(0)?.to_le_bytes();
        let [columns, memtile_rows, ..] = word(4)?.to_le_bytes();
        let version = match (major, minor) {
            (0, 1) => Version::Original,
            (1, 0) => Version::Compact,
            _ => return Err(ErrorKind::UnknownVersion(major, minor).at(0)),
        };
        let family = Family::ALL.into_iter().find(|&family| family as u8 == code);
        let family = family.ok_or(ErrorKind::UnknownFamily(code).at(2))?;
        if size < Self::SIZE {
            return Err(ErrorKind::BadSize(size).at(12));
        }
        if size > available {
            return Err(ErrorKind::Truncated { needed: size, available }.at(12));
        }
        Ok(Self { version, target: Target { family, rows, columns, memtile_rows }, ops, size })
    }

    pub(super) fn encode(&self) -> [u32; 4] {
        let (major, minor) = self.version.number();
        let Target { family, rows, columns, memtile_rows } = self.target;
        [
            u32::from_le_bytes([major, minor, family as u8, rows]),
            u32::from_le_bytes([columns, memtile_rows, 0, 0]),
            self.ops,
            self.size,
        ]
    }
}
