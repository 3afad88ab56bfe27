//! The chips: their geometry, and what each kind of tile holds.

use core::fmt;

use super::layout::{self, Architecture, DmaLayout, TileLayout};
use super::{Error, Field, Generation, Side, WireBundle};
use crate::{Bytes, Col, RegAddr, Row, TileId};

/// What a tile is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum TileKind {
    /// A processor with its memory, locks and DMA.
    Core,
    /// A large memory with locks and DMA.
    Memory,
    /// A shim whose DMA reaches the memory outside the array.
    ShimNoc,
    /// A shim without DMA or locks, which links only to programmable logic.
    ShimPl,
}

display_as!(TileKind {
    Core => "core tile", Memory => "memory tile", ShimNoc => "DMA shim", ShimPl => "PL shim",
});

impl TileKind {
    /// Whether this is either kind of shim.
    #[inline]
    pub const fn is_shim(self) -> bool {
        matches!(self, Self::ShimNoc | Self::ShimPl)
    }
}

/// A side of a tile. Rows rise to the north and columns to the east.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Compass {
    /// Towards the shim.
    South,
    /// Towards column 0.
    West,
    /// Away from the shim.
    North,
    /// Away from column 0.
    East,
}

display_as!(Compass { South => "south", West => "west", North => "north", East => "east" });

impl Compass {
    /// The four sides, in the order that the hardware numbers them.
    pub const ALL: [Self; 4] = [Self::South, Self::West, Self::North, Self::East];
}

/// Names the chip that an [`Array`](super::Array) drives.
///
/// With a unit type such as [`Xcvc1902`] the register tables fold into the code, and no other
/// chip's are linked. A `&'static Description` chooses the chip at run time.
pub trait Chip: Copy {
    /// The chip's geometry and registers.
    fn description(self) -> &'static Description;
}

impl Chip for &'static Description {
    #[inline]
    fn description(self) -> &'static Description {
        self
    }
}

macro_rules! chips {
    ($($(#[$doc:meta])* $unit:ident, $constant:ident = $description:expr;)*) => {
        impl Description {
            $($(#[$doc])* pub const $constant: &'static Self = &$description;)*
            /// Every chip that the HAL knows.
            pub const ALL: &'static [&'static Self] = &[$(Self::$constant),*];
        }
        $(
            $(#[$doc])*
            #[derive(Clone, Copy, Debug, Default)]
            #[cfg_attr(feature = "defmt", derive(defmt::Format))]
            pub struct $unit;

            impl Chip for $unit {
                #[inline]
                fn description(self) -> &'static Description {
                    Description::$constant
                }
            }
        )*
    };
}

chips! {
    /// The Versal chip of the VCK5000 and VCK190: AIE1, 400 cores.
    Xcvc1902, XCVC1902 = Description {
        name: "xcvc1902",
        architecture: &layout::AIE1,
        columns: 50,
        rows: 9,
        memory_rows: 0,
        dma_columns: column_set(&[2, 3, 6, 7, 10, 11, 18, 19, 26, 27, 34, 35, 42, 43, 46, 47]),
        is_npu: false,
    };
    /// The Versal chip of the VEK280: AIE2, 304 cores.
    Xcve2802, XCVE2802 = Description {
        name: "xcve2802",
        architecture: &layout::AIE2,
        columns: 38,
        rows: 11,
        memory_rows: 2,
        dma_columns: column_set(&[2, 3, 6, 7, 14, 15, 22, 23, 30, 31, 34, 35]),
        is_npu: false,
    };
    /// The first Ryzen AI NPU, with all five physical columns: AIE2, 20 cores.
    Npu1, NPU1 = Description {
        name: "npu1",
        architecture: &layout::AIE2,
        columns: 5,
        rows: 6,
        memory_rows: 1,
        dma_columns: column_set(&[1, 2, 3, 4]),
        is_npu: true,
    };
    /// The second Ryzen AI NPU: AIE2P, 32 cores.
    Npu2, NPU2 = Description {
        name: "npu2",
        architecture: &layout::AIE2P,
        columns: 8,
        rows: 6,
        memory_rows: 1,
        dma_columns: column_set(&[0, 1, 2, 3, 4, 5, 6, 7]),
        is_npu: true,
    };
}

const fn column_set(columns: &[u8]) -> u64 {
    match columns {
        [] => 0,
        [first, rest @ ..] => 1 << *first | column_set(rest),
    }
}

/// One chip's array. Row 0 holds the shims, then come any memory tiles, then the cores.
pub struct Description {
    name: &'static str,
    architecture: &'static Architecture,
    columns: u8,
    rows: u8,
    memory_rows: u8,
    dma_columns: u64,
    is_npu: bool,
}

impl Description {
    /// The chip whose [`name`](Self::name) is `name`.
    pub fn by_name(name: &str) -> Option<&'static Self> {
        Self::ALL.iter().copied().find(|chip| chip.name == name)
    }

    /// The chip's name in lower case, such as `xcvc1902` or `npu1`.
    #[inline]
    pub const fn name(&self) -> &'static str {
        self.name
    }

    /// The generation of its tiles.
    #[inline]
    pub const fn generation(&self) -> Generation {
        self.architecture.generation
    }

    /// Whether it is a Ryzen AI NPU, whose firmware runs instruction streams on host buffers.
    #[inline]
    pub const fn is_npu(&self) -> bool {
        self.is_npu
    }

    /// The first column that a design may use. An NPU lends only columns that have shim DMA.
    #[inline]
    pub const fn first_usable_column(&self) -> Col {
        Col(if self.is_npu { self.dma_columns.trailing_zeros() as u8 } else { 0 })
    }

    /// The number of columns.
    #[inline]
    pub const fn columns(&self) -> u8 {
        self.columns
    }

    /// The number of rows, the shim's included.
    #[inline]
    pub const fn rows(&self) -> u8 {
        self.rows
    }

    /// The lowest row of cores. The rows between it and the shim hold memory tiles.
    #[inline]
    pub const fn first_core_row(&self) -> Row {
        Row(1 + self.memory_rows)
    }

    /// Every tile, column by column from the shim up.
    pub fn tiles(&self) -> impl Iterator<Item = TileId> + use<> {
        let rows = self.rows;
        (0..self.columns).flat_map(move |c| (0..rows).map(move |r| TileId::new(Col(c), Row(r))))
    }

    /// Whether the shim of `col` has a DMA engine and locks.
    #[inline]
    pub const fn has_shim_dma(&self, col: Col) -> bool {
        col.0 < self.columns && self.dma_columns >> col.0 & 1 != 0
    }

    /// The columns whose shim has a DMA engine, from west to east.
    pub fn shim_dma_columns(&self) -> impl Iterator<Item = Col> + '_ {
        (0..self.columns).map(Col).filter(|&col| self.has_shim_dma(col))
    }

    /// What `tile` is, or `None` outside the array.
    #[inline]
    pub const fn kind(&self, tile: TileId) -> Option<TileKind> {
        let inside = tile.col.0 < self.columns && tile.row.0 < self.rows;
        if inside { Some(self.kind_within(tile)) } else { None }
    }

    /// What a tile that is known to exist is.
    #[inline]
    pub(super) const fn kind_within(&self, tile: TileId) -> TileKind {
        if tile.row.0 > self.memory_rows {
            TileKind::Core
        } else if tile.row.0 > 0 {
            TileKind::Memory
        } else if self.has_shim_dma(tile.col) {
            TileKind::ShimNoc
        } else {
            TileKind::ShimPl
        }
    }

    /// The size of the data memory in a tile of `kind`.
    #[inline]
    pub fn data_memory(&self, kind: TileKind) -> Bytes {
        Bytes(self.architecture.tile(kind).map_or(0, |tile| tile.data_memory.into()))
    }

    /// The size of a core's program memory.
    #[inline]
    pub const fn program_memory(&self) -> Bytes {
        Bytes(self.architecture.core.program_memory_size as u64)
    }

    /// The number of locks in a tile of `kind`.
    #[inline]
    pub fn locks(&self, kind: TileKind) -> u8 {
        self.architecture.tile(kind).and_then(|tile| tile.locks).map_or(0, |locks| locks.count)
    }

    /// The number of buffer descriptors in a tile of `kind`.
    #[inline]
    pub fn descriptors(&self, kind: TileKind) -> u8 {
        self.dma(kind).map_or(0, |dma| dma.descriptors)
    }

    /// The number of DMA channels in each direction in a tile of `kind`.
    #[inline]
    pub fn channels(&self, kind: TileKind) -> u8 {
        self.dma(kind).map_or(0, |dma| dma.channels)
    }

    /// The number of ports of `bundle` on one side of the switch in a tile of `kind`.
    #[inline]
    pub fn ports(&self, kind: TileKind, side: Side, bundle: WireBundle) -> u8 {
        self.architecture.tile(kind).map_or(0, |tile| tile.switch.ports(side).count(bundle))
    }

    /// The size of the address range that one tile takes.
    #[inline]
    pub const fn tile_span(&self) -> Bytes {
        Bytes(1 << self.architecture.row_shift)
    }

    /// The size of the address range that the array takes.
    #[inline]
    pub const fn span(&self) -> Bytes {
        Bytes((self.columns as u64) << self.architecture.col_shift)
    }

    /// The address of the byte at `offset` in `tile`, or `None` if there is no such place.
    #[inline]
    pub const fn address(&self, tile: TileId, offset: u32) -> Option<RegAddr> {
        if self.kind(tile).is_none() || offset as u64 >= self.tile_span().0 {
            return None;
        }
        Some(RegAddr(self.base(tile) | offset))
    }

    /// The tile that holds `address` and the offset in it, or `None` if no tile does.
    #[inline]
    pub const fn locate(&self, address: RegAddr) -> Option<(TileId, u32)> {
        let Architecture { col_shift, row_shift, .. } = *self.architecture;
        let col = address.0 >> col_shift;
        let row = (address.0 & ((1 << col_shift) - 1)) >> row_shift;
        if col >= self.columns as u32 || row >= self.rows as u32 {
            return None;
        }
        Some((TileId::new(Col(col as u8), Row(row as u8)), address.0 & ((1 << row_shift) - 1)))
    }

    /// Whether reading `address` changes something: a lock request, or a pop from a FIFO.
    pub fn read_has_effect(&self, address: RegAddr) -> bool {
        let Some((tile, offset)) = self.locate(address) else { return false };
        let Some(layout) = self.tile_layout(tile) else { return false };
        let pops = |dma: &DmaLayout| {
            dma.count_fifo.is_some_and(|at| offset.wrapping_sub(at) < 4 * u32::from(dma.channels))
        };
        layout.locks.is_some_and(|locks| locks.is_request(offset)) || layout.dma.is_some_and(pops)
    }

    /// The tile next to `tile`, or `None` at the edge of the array.
    #[inline]
    pub fn neighbour(&self, tile: TileId, side: Compass) -> Option<TileId> {
        let (Col(col), Row(row)) = (tile.col, tile.row);
        let (col, row) = match side {
            Compass::South => (col, row.checked_sub(1)?),
            Compass::West => (col.checked_sub(1)?, row),
            Compass::North => (col, row.checked_add(1)?),
            Compass::East => (col.checked_add(1)?, row),
        };
        let neighbour = TileId::new(Col(col), Row(row));
        self.kind(neighbour).map(|_| neighbour)
    }

    /// The tile whose memory and locks the core of `tile` sees on `side`.
    ///
    /// One side is the tile's own: the east, except in the even rows of AIE1, where it is the west.
    #[inline]
    pub fn core_window(&self, tile: TileId, side: Compass) -> Option<TileId> {
        let mirrored = self.architecture.mirrors_even_rows && tile.row.0.is_multiple_of(2);
        let own = if mirrored { Compass::West } else { Compass::East };
        let seen = if side == own { tile } else { self.neighbour(tile, side)? };
        [tile, seen].iter().all(|&tile| self.kind(tile) == Some(TileKind::Core)).then_some(seen)
    }

    /// The tile and offset that the core of `tile` reaches at data address `address`.
    #[inline]
    pub fn core_address(&self, tile: TileId, address: u32) -> Option<(TileId, u32)> {
        let offset = address.checked_sub(self.architecture.core.window_base)?;
        let size = self.architecture.core_tile.data_memory;
        let side = *Compass::ALL.get((offset / size) as usize)?;
        Some((self.core_window(tile, side)?, offset % size))
    }

    /// The tile and lock that the core of `tile` knows as lock `id`.
    #[inline]
    pub fn core_lock(&self, tile: TileId, id: u8) -> Option<(TileId, u8)> {
        let count = self.locks(TileKind::Core);
        let side = *Compass::ALL.get(usize::from(id.checked_div(count)?))?;
        Some((self.core_window(tile, side)?, id % count))
    }

    /// The tile and offset that a descriptor of `tile` reaches at local address `address`.
    ///
    /// A memory tile sees its west neighbour first, then itself, then its east neighbour.
    #[inline]
    pub fn dma_address(&self, tile: TileId, address: u32) -> Option<(TileId, u32)> {
        let size = self.tile_layout(tile)?.data_memory;
        Some((self.dma_window(tile, address.checked_div(size)?)?, address % size))
    }

    /// The tile and lock that a descriptor of `tile` knows as lock `id`.
    #[inline]
    pub fn dma_lock(&self, tile: TileId, id: u8) -> Option<(TileId, u8)> {
        let count = self.tile_layout(tile)?.locks?.count;
        Some((self.dma_window(tile, (id / count).into())?, id % count))
    }

    #[inline]
    fn dma_window(&self, tile: TileId, window: u32) -> Option<TileId> {
        match (self.kind(tile)?, window) {
            (TileKind::Memory, 0) => self.neighbour(tile, Compass::West),
            (TileKind::Memory, 2) => self.neighbour(tile, Compass::East),
            (TileKind::Memory, 1) | (_, 0) => Some(tile),
            _ => None,
        }
    }

    #[doc(hidden)]
    #[inline]
    pub const fn layout(&self) -> &'static Architecture {
        self.architecture
    }

    #[doc(hidden)]
    #[inline]
    pub fn tile_layout(&self, tile: TileId) -> Option<&'static TileLayout> {
        self.architecture.tile(self.kind(tile)?)
    }

    #[inline]
    pub(crate) fn dma(&self, kind: TileKind) -> Option<&'static DmaLayout> {
        self.architecture.tile(kind)?.dma
    }

    /// The address of a tile that is known to exist.
    #[inline]
    pub(super) const fn base(&self, tile: TileId) -> u32 {
        (tile.col.0 as u32) << self.architecture.col_shift
            | (tile.row.0 as u32) << self.architecture.row_shift
    }

    #[inline]
    pub(super) const fn check_tile(&self, tile: TileId) -> Result<(), Error> {
        if tile.col.0 >= self.columns {
            core::hint::cold_path();
            return Err(Error::NoSuchTile { tile, exceeded: Field::Columns, count: self.columns });
        }
        if tile.row.0 >= self.rows {
            core::hint::cold_path();
            return Err(Error::NoSuchTile { tile, exceeded: Field::Rows, count: self.rows });
        }
        Ok(())
    }
}

impl PartialEq for Description {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Description {}

impl fmt::Debug for Description {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

impl fmt::Display for Description {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

#[cfg(feature = "defmt")]
impl defmt::Format for Description {
    fn format(&self, f: defmt::Formatter<'_>) {
        defmt::write!(f, "{=str}", self.name);
    }
}
