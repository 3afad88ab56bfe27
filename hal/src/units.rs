//! Coordinates, addresses and sizes, each its own type so that they cannot be mixed up.

use core::fmt;

macro_rules! unit {
    ($(#[$doc:meta])* $name:ident($raw:ty), $display:literal, $debug:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[cfg_attr(feature = "defmt", derive(defmt::Format))]
        pub struct $name(pub $raw);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, $display, self.0)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, $debug, stringify!($name), self.0)
            }
        }
    };
}

unit!(
    /// A column of the array, counted from the west edge.
    Col(u8), "{}", "{}({})"
);
unit!(
    /// A row of the array. Row 0 is the shim.
    Row(u8), "{}", "{}({})"
);
unit!(
    /// An address in the host's virtual address space, as packets carry it.
    HostAddr(u64), "{:#x}", "{}({:#x})"
);
unit!(
    /// An address on the board's own bus, as DMA engines need it.
    DeviceAddr(u64), "{:#x}", "{}({:#x})"
);
unit!(
    /// A byte offset from the base of the array: column, row and offset in the tile.
    RegAddr(u32), "{:#x}", "{}({:#x})"
);
unit!(
    /// A size or an offset in bytes.
    Bytes(u64), "{} bytes", "{}({})"
);
unit!(
    /// A size or an offset in 32-bit words.
    Words(u64), "{} words", "{}({})"
);

macro_rules! address_arithmetic {
    ($($name:ident),*) => {$(
        impl $name {
            /// The address `offset` further on, or `None` past the end of the address space.
            #[inline]
            pub const fn checked_add(self, offset: Bytes) -> Option<Self> {
                match self.0.checked_add(offset.0) {
                    Some(address) => Some(Self(address)),
                    None => None,
                }
            }

            /// How far this address lies past `base`, or `None` if it lies before it.
            #[inline]
            pub const fn offset_from(self, base: Self) -> Option<Bytes> {
                match self.0.checked_sub(base.0) {
                    Some(offset) => Some(Bytes(offset)),
                    None => None,
                }
            }
        }
    )*};
}

address_arithmetic!(HostAddr, DeviceAddr);

impl Bytes {
    /// The same size in words, or `None` if it is not a whole number of them.
    #[inline]
    pub const fn to_words(self) -> Option<Words> {
        if self.0.is_multiple_of(4) { Some(Words(self.0 / 4)) } else { None }
    }
}

impl Words {
    /// The same size in bytes, or `None` if that overflows.
    #[inline]
    pub const fn to_bytes(self) -> Option<Bytes> {
        match self.0.checked_mul(4) {
            Some(bytes) => Some(Bytes(bytes)),
            None => None,
        }
    }
}

/// The position of a tile. It prints as `(column, row)`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct TileId {
    /// The tile's column.
    pub col: Col,
    /// The tile's row.
    pub row: Row,
}

impl TileId {
    /// The tile at `col` and `row`.
    #[inline]
    pub const fn new(col: Col, row: Row) -> Self {
        Self { col, row }
    }

    /// The shim tile at the foot of `col`.
    #[inline]
    pub const fn shim(col: Col) -> Self {
        Self { col, row: Row(0) }
    }
}

impl fmt::Display for TileId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "({}, {})", self.col, self.row)
    }
}

/// Which way a DMA channel moves data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Direction {
    /// Stream to memory. On a shim, out of the array.
    S2mm = 0,
    /// Memory to stream. On a shim, into the array.
    Mm2s = 1,
}

impl fmt::Display for Direction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::S2mm => "S2MM",
            Self::Mm2s => "MM2S",
        })
    }
}
