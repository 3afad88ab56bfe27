//! A segment, and the tile memories that it falls into.

use core::fmt;

use super::Error;
use crate::bus::Bus;
use crate::tile::{self, Array, Chip, Description, TileKind};
use crate::{Bytes, TileId};

/// One of a core's two address spaces.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Space {
    /// Its own program memory.
    Program,
    /// The data memories of its tile and its neighbours.
    Data,
}

impl fmt::Display for Space {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Program => "program memory",
            Self::Data => "data memory",
        })
    }
}

/// Code or data at an address, as a core sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Segment<'a> {
    /// The address space.
    pub space: Space,
    /// Where it starts.
    pub address: u32,
    /// Its first bytes. The rest are zeros.
    pub bytes: &'a [u8],
    /// Its size in memory.
    pub size: u32,
}

/// The part of a [`Segment`] that lies in one tile's memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Piece<'a> {
    /// The tile that holds it.
    pub tile: TileId,
    /// Which of its memories.
    pub space: Space,
    /// The offset in that memory.
    pub offset: u32,
    /// Its first bytes. The rest are zeros.
    pub bytes: &'a [u8],
    /// Its size in memory.
    pub size: u32,
}

impl<'a> Segment<'a> {
    /// Where the segment lies for the core of `tile`. An error is the last item.
    pub fn pieces(
        self,
        chip: &'static Description,
        tile: TileId,
    ) -> impl Iterator<Item = Result<Piece<'a>, Error>> {
        let Self { space, address, size, .. } = self;
        let mut done = 0;
        core::iter::from_fn(move || {
            (done < size).then(|| {
                let piece = self.piece_at(chip, tile, done);
                done = piece.map_or(size, |piece| done + piece.size);
                piece.ok_or(Error::DoesNotFit { tile, space, address, size })
            })
        })
    }

    fn piece_at(self, chip: &Description, core: TileId, done: u32) -> Option<Piece<'a>> {
        let address = self.address.checked_add(done)?;
        let ((tile, offset), memory) = match self.space {
            Space::Program => ((core, address), chip.program_memory()),
            Space::Data => (chip.core_address(core, address)?, chip.data_memory(TileKind::Core)),
        };
        let room = (memory.0 as u32).checked_sub(offset).filter(|&room| room != 0)?;
        let size = room.min(self.size - done);
        let rest = self.bytes.get(done as usize..).unwrap_or_default();
        let bytes = &rest[..rest.len().min(size as usize)];
        Some(Piece { tile, space: self.space, offset, bytes, size })
    }
}

impl Piece<'_> {
    /// Stores the bytes, and zeros after them. The bytes on either side keep their values.
    pub fn write<C: Chip, B: Bus>(self, array: &Array<C, B>) -> Result<(), tile::Error> {
        let memory = match self.space {
            Space::Program => array.tile(self.tile)?.program_memory()?,
            Space::Data => array.tile(self.tile)?.data_memory()?,
        };
        let start = u64::from(self.offset);
        memory.write(Bytes(start), self.bytes)?;
        let (zeros, end) = (start + self.bytes.len() as u64, start + u64::from(self.size));
        let end = end.max(zeros);
        let first_word = zeros.next_multiple_of(4).min(end);
        let last_word = (end & !3).max(first_word);
        memory.write(Bytes(zeros), &[0; 3][..(first_word - zeros) as usize])?;
        if last_word > first_word {
            memory.fill(Bytes(first_word), Bytes(last_word - first_word), 0)?;
        }
        memory.write(Bytes(last_word), &[0; 3][..(end - last_word) as usize])
    }
}
