//! Decoding. Every field is read once and checked as it is used, so a stream that changes after
//! validation can give an error or other operations, but never a read outside its bytes.

use super::error::at_most;
use super::op::{MAX_PREEMPTION_LEVEL, opcode};
use super::{Error, ErrorKind, Header, Op, Payload, Source, TokenSync, Version};
use crate::{Bytes, Col, Direction, RegAddr, Row, TileId};

/// A stream whose header has been read.
#[derive(Clone, Copy, Debug)]
pub struct Transaction<S> {
    source: S,
    header: Header,
}

/// A position between two operations. Keep a copy to come back to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Cursor {
    offset: u32,
    remaining: u32,
}

impl Cursor {
    /// The byte offset of the next operation.
    pub const fn offset(self) -> u32 {
        self.offset
    }

    /// How many operations are still to come.
    pub const fn remaining(self) -> u32 {
        self.remaining
    }
}

impl<S: Source> Transaction<S> {
    /// Reads the header and checks that every operation decodes. Bytes past the size in the
    /// header are ignored.
    ///
    /// # Errors
    /// If the stream is damaged or cut short. The error gives the byte offset.
    pub fn parse(source: S) -> Result<Self, Error> {
        let transaction = Self::open(source)?;
        transaction.ops().try_for_each(|op| op.map(drop))?;
        Ok(transaction)
    }

    /// Reads the header alone, for callers that walk the operations themselves.
    ///
    /// # Errors
    /// If the stream is damaged or cut short. The error gives the byte offset.
    pub fn open(source: S) -> Result<Self, Error> {
        Ok(Self { source, header: Header::decode(source)? })
    }

    /// The header, as it was when the stream was opened.
    pub const fn header(&self) -> Header {
        self.header
    }

    /// The position before the first operation.
    pub const fn start(&self) -> Cursor {
        Cursor { offset: Header::SIZE, remaining: self.header.ops }
    }

    /// Decodes the operation at `cursor` and moves past it. `None` marks the end. On an error the
    /// cursor stays where it is.
    ///
    /// # Errors
    /// If the stream is damaged or cut short. The error gives the byte offset.
    #[inline]
    pub fn next_op(&self, cursor: &mut Cursor) -> Result<Option<Op<S>>, Error> {
        let Cursor { offset, remaining } = *cursor;
        let available = self.header.size.saturating_sub(offset);
        match (remaining, available) {
            (0, 0) => Ok(None),
            (0, _) => Err(ErrorKind::TrailingBytes(available).at(offset)),
            (_, 0) => Err(ErrorKind::MissingOps(remaining).at(offset)),
            _ => {
                let fields = Fields { source: self.source, start: offset as usize, available };
                let (op, size) =
                    fields.decode(self.header.version).map_err(|kind| kind.at(offset))?;
                *cursor = Cursor { offset: offset + size, remaining: remaining - 1 };
                Ok(Some(op))
            }
        }
    }

    /// The operations in order. An error is the last item.
    pub fn ops(&self) -> impl Iterator<Item = Result<Op<S>, Error>> + use<S> {
        let (transaction, mut position) = (*self, Some(self.start()));
        core::iter::from_fn(move || {
            let mut cursor = position.take()?;
            let op = transaction.next_op(&mut cursor).transpose()?;
            position = op.is_ok().then_some(cursor);
            Some(op)
        })
    }
}

/// The rest of a stream, from the start of one operation.
struct Fields<S> {
    source: S,
    start: usize,
    available: u32,
}

impl<S: Source> Fields<S> {
    #[inline]
    fn require(&self, needed: u32) -> Result<u32, ErrorKind> {
        if needed <= self.available { Ok(needed) } else { Err(self.truncated(needed)) }
    }

    fn truncated(&self, needed: u32) -> ErrorKind {
        ErrorKind::Truncated { needed, available: self.available }
    }

    #[inline]
    fn word(&self, at: u32) -> Result<u32, ErrorKind> {
        self.require(at + 4)?;
        self.source.word(self.start + at as usize).ok_or_else(|| self.truncated(at + 4))
    }

    fn double_word(&self, at: u32) -> Result<u64, ErrorKind> {
        Ok(u64::from(self.word(at + 4)?) << 32 | u64::from(self.word(at)?))
    }

    fn wide_address(&self, at: u32) -> Result<RegAddr, ErrorKind> {
        at_most("the register address", self.double_word(at)?, u32::MAX).map(RegAddr)
    }

    /// The size field at `at`, which must be at least `least` and a multiple of `unit`.
    fn size(&self, at: u32, least: u32, unit: u32) -> Result<u32, ErrorKind> {
        let size = self.word(at)?;
        if size < least || !size.is_multiple_of(unit) {
            return Err(ErrorKind::BadSize(size));
        }
        self.require(size)
    }

    fn payload(&self, at: u32, size: u32) -> Payload<S> {
        Payload::within(self.source, self.start + at as usize, (size - at) as usize)
    }

    /// The operation and its size.
    #[inline]
    fn decode(&self, version: Version) -> Result<(Op<S>, u32), ErrorKind> {
        let [code, level, id @ ..] = self.word(0)?.to_le_bytes();
        let compact = version == Version::Compact;
        Ok(match code {
            opcode::WRITE if compact => {
                (Op::Write { value: self.word(8)?, address: RegAddr(self.word(4)?) }, 12)
            }
            opcode::WRITE => {
                let size = self.size(20, 24, 4)?;
                (Op::Write { address: self.wide_address(8)?, value: self.word(16)? }, size)
            }
            opcode::BLOCK_WRITE => {
                let data_at = if compact { 12 } else { 16 };
                let size = self.size(data_at - 4, data_at, 4)?;
                let address = RegAddr(self.word(data_at - 8)?);
                (Op::BlockWrite { address, data: self.payload(data_at, size) }, size)
            }
            opcode::MASKED_WRITE | opcode::POLL | opcode::BUSY_POLL => {
                let (size, address, value_at) = if compact {
                    (self.require(16)?, RegAddr(self.word(4)?), 8)
                } else {
                    (self.size(24, 28, 4)?, self.wide_address(8)?, 16)
                };
                let (value, mask) = (self.word(value_at)?, self.word(value_at + 4)?);
                let op = match code {
                    opcode::MASKED_WRITE => Op::MaskedWrite { address, mask, value },
                    _ => Op::Poll { address, mask, value, busy: code == opcode::BUSY_POLL },
                };
                (op, size)
            }
            opcode::NO_OP => (Op::NoOp, 4),
            opcode::PREEMPT => {
                at_most("the preemption level", level.into(), MAX_PREEMPTION_LEVEL)?;
                (Op::Preempt { level }, 4)
            }
            opcode::LOAD_PDI => {
                let (address, size) = (self.double_word(8)?, self.word(4)?);
                (Op::LoadPdi { id: u16::from_le_bytes(id), size, address }, 16)
            }
            opcode::SYNC.. => {
                let size = self.size(4, 8, 1)?;
                (self.custom(code, size)?, size)
            }
            _ => return Err(ErrorKind::UnknownOpcode(code)),
        })
    }

    fn custom(&self, code: u8, size: u32) -> Result<Op<S>, ErrorKind> {
        Ok(match (code, size) {
            (opcode::SYNC, 16) => {
                let [direction, row, col, _] = self.word(8)?.to_le_bytes();
                let [_, rows, columns, channel] = self.word(12)?.to_le_bytes();
                let direction = match at_most("the direction", direction.into(), 1)? {
                    0 => Direction::S2mm,
                    _ => Direction::Mm2s,
                };
                let tile = TileId::new(Col(col), Row(row));
                Op::Sync(TokenSync { tile, columns, rows, direction, channel })
            }
            (opcode::PATCH, 24) => Op::Patch {
                address: RegAddr(self.word(8)?),
                argument: self.word(12)? & 0xFF,
                offset: Bytes(self.double_word(16)?),
            },
            (opcode::PATCH, 48) => {
                at_most("the patch action", self.word(16)?.into(), 0)?;
                Op::Patch {
                    address: self.wide_address(24)?,
                    argument: at_most("the argument index", self.double_word(32)?, u32::MAX)?,
                    offset: Bytes(self.double_word(40)?),
                }
            }
            (opcode::SYNC | opcode::PATCH, _) => return Err(ErrorKind::BadSize(size)),
            _ => Op::Custom { opcode: code, data: self.payload(8, size) },
        })
    }
}
