//! Control packets: register accesses that travel over the stream network to a tile's control port.
//!
//! A packet is a [`StreamHeader`], which the sending DMA can add itself, then a [`ControlPacket`].
//!
//! ```
//! use aie_hal::txn::control::{ControlPacket, StreamHeader};
//!
//! let header = StreamHeader::new(5, 0, Default::default())?;
//! let packet = ControlPacket::write(0x1F000, &[1])?;
//! let words: Vec<u32> = [header.word()].into_iter().chain(packet.words()).collect();
//! assert_eq!(words, [0x8000_0005, 0x0001_F000, 1]);
//! assert_eq!(ControlPacket::decode(&words[1..])?, (packet, &[][..]));
//! # Ok::<(), aie_hal::txn::control::ControlError>(())
//! ```
//!
//! Bit 31 of each header gives it odd parity. These layouts follow mlir-aie's, and have not run on
//! silicon.
//!
//! | Header | Fields, by bit |
//! |---|---|
//! | stream | id 4:0, type 14:12, source row 20:16, source column 27:21 |
//! | control | byte offset 19:0, words minus one 21:20, access 23:22 (0 write, 1 read, 2 alternate write), reply id 28:24 |

use crate::{Col, Row, TileId};

/// A control packet cannot be built or decoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum ControlError {
    /// A value does not fit its field.
    #[error("{field} is {value}, above the limit of {limit}")]
    Field {
        /// The field's name.
        field: &'static str,
        /// The value.
        value: u32,
        /// The most the field holds.
        limit: u32,
    },
    /// The number of words is not 1 to 4.
    #[error("a control packet moves 1 to 4 words, not {0}")]
    Length(usize),
    /// The register offset is not a multiple of four.
    #[error("offset {0:#x} is not word-aligned")]
    Misaligned(u32),
    /// A header has an even number of one bits.
    #[error("header {0:#010x} fails its parity check")]
    Parity(u32),
    /// The words end inside a packet.
    #[error("the packet needs {needed} words, but only {available} are there")]
    Truncated {
        /// The packet's size.
        needed: usize,
        /// How much of it is present.
        available: usize,
    },
}

fn field(field: &'static str, value: u32, limit: u32) -> Result<u32, ControlError> {
    if value <= limit { Ok(value) } else { Err(ControlError::Field { field, value, limit }) }
}

const fn with_parity(word: u32) -> u32 {
    word | (!word.count_ones() & 1) << 31
}

fn check_parity(word: u32) -> Result<u32, ControlError> {
    if word.count_ones() % 2 == 1 { Ok(word) } else { Err(ControlError::Parity(word)) }
}

/// The first word of any packet on the stream network.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct StreamHeader(u32);

impl StreamHeader {
    /// The header of a packet that switches route by `id`, 0 to 31. `kind` is 0 to 7.
    ///
    /// # Errors
    /// If a value does not fit its field.
    pub fn new(id: u8, kind: u8, source: TileId) -> Result<Self, ControlError> {
        Ok(Self(with_parity(
            field("the packet id", id.into(), 31)?
                | field("the packet type", kind.into(), 7)? << 12
                | field("the source row", source.row.0.into(), 31)? << 16
                | field("the source column", source.col.0.into(), 127)? << 21,
        )))
    }

    /// Checks the parity of a received header.
    ///
    /// # Errors
    /// If a header fails its parity check, or the words are not a whole packet.
    pub fn decode(word: u32) -> Result<Self, ControlError> {
        check_parity(word).map(Self)
    }

    /// The header as it is sent.
    pub const fn word(self) -> u32 {
        self.0
    }

    /// The id that switches route by.
    pub const fn id(self) -> u8 {
        (self.0 & 31) as u8
    }

    /// The packet type.
    pub const fn kind(self) -> u8 {
        (self.0 >> 12 & 7) as u8
    }

    /// The tile that sent it. Senders that write the header themselves often leave this zero.
    pub const fn source(self) -> TileId {
        TileId::new(Col((self.0 >> 21 & 127) as u8), Row((self.0 >> 16 & 31) as u8))
    }
}

/// What a [`ControlPacket`] asks of its tile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Access {
    /// Store the data words.
    Write = 0,
    /// Send words back, as a packet with the reply id.
    Read = 1,
    /// The hardware's second form of write, which also carries data words.
    AlternateWrite = 2,
}

/// A control header and its data: one access to between one and four consecutive words of a tile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct ControlPacket {
    header: u32,
    data: [u32; 4],
}

impl ControlPacket {
    /// Stores `values` at byte `offset` in the tile.
    ///
    /// # Errors
    /// If a value does not fit its field.
    pub fn write(offset: u32, values: &[u32]) -> Result<Self, ControlError> {
        Ok(Self::new(Access::Write, offset, values.len(), 0)?.with_data(values))
    }

    /// Asks for `count` words at byte `offset`, to be sent back with packet id `reply_id`.
    ///
    /// # Errors
    /// If a value does not fit its field.
    pub fn read(offset: u32, count: usize, reply_id: u8) -> Result<Self, ControlError> {
        Self::new(Access::Read, offset, count, reply_id)
    }

    fn new(access: Access, offset: u32, count: usize, reply_id: u8) -> Result<Self, ControlError> {
        let extra = match count {
            1..=4 => count as u32 - 1,
            _ => return Err(ControlError::Length(count)),
        };
        if !offset.is_multiple_of(4) {
            return Err(ControlError::Misaligned(offset));
        }
        let header = field("the offset", offset, 0xF_FFFC - 4 * extra)?
            | extra << 20
            | (access as u32) << 22
            | field("the reply id", reply_id.into(), 31)? << 24;
        Ok(Self { header: with_parity(header), data: [0; 4] })
    }

    fn with_data(mut self, values: &[u32]) -> Self {
        self.data.iter_mut().zip(values).for_each(|(slot, &value)| *slot = value);
        self
    }

    /// Decodes the packet that `words` starts with, and returns the words after it.
    ///
    /// # Errors
    /// If a header fails its parity check, or the words are not a whole packet.
    pub fn decode(words: &[u32]) -> Result<(Self, &[u32]), ControlError> {
        let truncated = |needed| ControlError::Truncated { needed, available: words.len() };
        let (&header, rest) = words.split_first().ok_or(truncated(1))?;
        let packet = Self { header: check_parity(header)?, data: [0; 4] };
        field("the operation", header >> 22 & 3, Access::AlternateWrite as u32)?;
        let len = packet.data().len();
        let (values, rest) = rest.split_at_checked(len).ok_or(truncated(1 + len))?;
        Ok((packet.with_data(values), rest))
    }

    /// The control header, then the data.
    pub fn words(&self) -> impl Iterator<Item = u32> {
        core::iter::once(self.header).chain(self.data().iter().copied())
    }

    /// The kind of access.
    pub const fn access(&self) -> Access {
        match self.header >> 22 & 3 {
            0 => Access::Write,
            1 => Access::Read,
            _ => Access::AlternateWrite,
        }
    }

    /// The byte offset in the tile.
    pub const fn offset(&self) -> u32 {
        self.header & 0xF_FFFF
    }

    /// How many words are written or read.
    pub const fn count(&self) -> usize {
        (self.header >> 20 & 3) as usize + 1
    }

    /// The packet id of a read's reply.
    pub const fn reply_id(&self) -> u8 {
        (self.header >> 24 & 31) as u8
    }

    /// The words to write. A read has none.
    pub fn data(&self) -> &[u32] {
        if self.access() == Access::Read { &[] } else { &self.data[..self.count()] }
    }
}
