//! Data and program memories, as the bus sees them.

use super::layout::CoreLayout;
use super::{Chip, Error, Field, Tile};
use crate::Bytes;
use crate::bus::{Bus, ReadBus};

/// How many words go to the bus at a time when bytes have to be converted first.
const CHUNK_WORDS: usize = 64;

handle! {
    /// A tile's data memory or program memory. Offsets count from its own start.
    Memory { base: u32, size: u32 } shows base
}

impl<'a, C: Chip, B: Bus> Tile<'a, C, B> {
    /// The data memory of a core tile or a memory tile.
    #[inline]
    pub fn data_memory(self) -> Result<Memory<'a, C, B>, Error> {
        let size = self.layout().data_memory;
        self.check().supports(Field::DataMemory, size != 0)?;
        Ok(Memory { tile: self, base: 0, size })
    }

    /// The program memory of a core tile. Stop the core before changing it.
    #[inline]
    pub fn program_memory(self) -> Result<Memory<'a, C, B>, Error> {
        self.core()?;
        let size = self.architecture().core.program_memory_size;
        Ok(Memory { tile: self, base: CoreLayout::PROGRAM_MEMORY, size })
    }
}

impl<C: Chip, B: Bus> Memory<'_, C, B> {
    /// The memory's size.
    #[inline]
    pub fn size(self) -> Bytes {
        Bytes(self.size.into())
    }

    /// Stores one word at an aligned offset.
    #[inline]
    pub fn write_word(self, offset: Bytes, value: u32) -> Result<(), Error> {
        self.tile.write(self.locate_words(offset, 4)?, value)
    }

    /// Stores words from an aligned offset on.
    #[inline]
    pub fn write_words(self, offset: Bytes, words: &[u32]) -> Result<(), Error> {
        self.tile.write_block(self.locate_words(offset, size_of_val(words) as u64)?, words)
    }

    /// Stores bytes at any offset. A partial word at either end keeps its other bytes.
    pub fn write(self, offset: Bytes, bytes: &[u8]) -> Result<(), Error> {
        let mut at = self.locate(offset, bytes.len() as u64)?;
        let (head, rest) = bytes.split_at(bytes_before_boundary(at, bytes.len()));
        let (body, tail) = rest.as_chunks::<4>();
        self.write_part(at, head)?;
        at += head.len() as u32;
        for chunk in body.chunks(CHUNK_WORDS) {
            let words = &mut [0; CHUNK_WORDS][..chunk.len()];
            for (word, &bytes) in words.iter_mut().zip(chunk) {
                *word = u32::from_le_bytes(bytes);
            }
            self.tile.write_block(at, words)?;
            at += size_of_val(words) as u32;
        }
        self.write_part(at, tail)
    }

    /// Stores `value` in every word of an aligned range.
    pub fn fill(self, offset: Bytes, len: Bytes, value: u32) -> Result<(), Error> {
        self.tile.check().aligned(Field::LengthBytes, len.0, 4)?;
        let start = self.locate_words(offset, len.0)?;
        let end = start + len.0 as u32;
        let words = [value; CHUNK_WORDS];
        (start..end).step_by(size_of_val(&words)).try_for_each(|at| {
            self.tile.write_block(at, &words[..CHUNK_WORDS.min((end - at) as usize / 4)])
        })
    }

    /// Stores up to three bytes that lie in one word.
    fn write_part(self, at: u32, bytes: &[u8]) -> Result<(), Error> {
        if bytes.is_empty() {
            return Ok(());
        }
        let value = bytes.iter().rev().fold(0, |value, &byte| value << 8 | u32::from(byte));
        let (mask, shift) = ((1 << (8 * bytes.len())) - 1, 8 * (at % 4));
        self.tile.write_masked(at & !3, mask << shift, value << shift)
    }

    /// The offset in the tile of a range that lies in this memory.
    #[inline]
    fn locate(self, offset: Bytes, len: u64) -> Result<u32, Error> {
        self.tile.check().within(offset.0, len, self.size.into())?;
        Ok(self.base + offset.0 as u32)
    }

    #[inline]
    fn locate_words(self, offset: Bytes, len: u64) -> Result<u32, Error> {
        self.tile.check().aligned(Field::Offset, offset.0, 4)?;
        self.locate(offset, len)
    }
}

impl<C: Chip, B: ReadBus> Memory<'_, C, B> {
    /// Loads the word at an aligned offset.
    #[inline]
    pub fn read_word(self, offset: Bytes) -> Result<u32, Error> {
        self.tile.read(self.locate_words(offset, 4)?)
    }

    /// Loads words from an aligned offset on.
    #[inline]
    pub fn read_words(self, offset: Bytes, words: &mut [u32]) -> Result<(), Error> {
        self.tile.read_block(self.locate_words(offset, size_of_val(words) as u64)?, words)
    }

    /// Loads bytes from any offset.
    pub fn read(self, offset: Bytes, mut bytes: &mut [u8]) -> Result<(), Error> {
        let mut at = self.locate(offset, bytes.len() as u64)?;
        while !bytes.is_empty() {
            let skip = at as usize % 4;
            let (chunk, rest) = bytes.split_at_mut(bytes.len().min(4 * CHUNK_WORDS - skip));
            let words = &mut [0; CHUNK_WORDS][..(skip + chunk.len()).div_ceil(4)];
            self.tile.read_block(at & !3, words)?;
            let loaded = words.iter().flat_map(|word| word.to_le_bytes()).skip(skip);
            chunk.iter_mut().zip(loaded).for_each(|(byte, loaded)| *byte = loaded);
            at += chunk.len() as u32;
            bytes = rest;
        }
        Ok(())
    }
}

/// How many of the `len` bytes at `at` come before the first word boundary.
fn bytes_before_boundary(at: u32, len: usize) -> usize {
    len.min(at.wrapping_neg() as usize % 4)
}
