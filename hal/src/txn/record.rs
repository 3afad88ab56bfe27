//! Encoding.

use core::cell::RefCell;

use super::error::at_most;
use super::op::{MAX_PREEMPTION_LEVEL, opcode};
use super::{Error, ErrorKind, Header, Op, Source, Target, TokenSync, Version};
use crate::RegAddr;
use crate::bus::{Bus, BusError, ReadBus};
use crate::wait::Wait;

/// Where a [`Recorder`] keeps its bytes: a `&mut [u8]`, or with the `std` feature a `Vec<u8>`.
pub trait Sink {
    /// The first `len` bytes, grown to that size if need be, or `None` if there is no room.
    /// Bytes handed out before keep their values.
    fn prefix(&mut self, len: usize) -> Option<&mut [u8]>;

    /// Drops all but the first `len` bytes.
    #[must_use]
    fn cut(self, len: usize) -> Self;
}

impl Sink for &mut [u8] {
    #[inline]
    fn prefix(&mut self, len: usize) -> Option<&mut [u8]> {
        self.get_mut(..len)
    }

    fn cut(self, len: usize) -> Self {
        let len = len.min(self.len());
        &mut self[..len]
    }
}

#[cfg(feature = "std")]
impl Sink for std::vec::Vec<u8> {
    #[inline]
    fn prefix(&mut self, len: usize) -> Option<&mut [u8]> {
        if let Some(more) = len.checked_sub(self.len()) {
            self.try_reserve(more).ok()?;
            self.resize(len, 0);
        }
        self.get_mut(..len)
    }

    fn cut(mut self, len: usize) -> Self {
        self.truncate(len);
        self
    }
}

/// A [`Bus`] that writes a stream in place of registers.
///
/// Once an operation has been refused, so is everything after it, [`finish`](Self::finish)
/// included: a stream with a gap is never handed out.
#[derive(Debug)]
pub struct Recorder<K> {
    state: RefCell<State<K>>,
}

#[derive(Debug)]
struct State<K> {
    sink: K,
    header: Header,
    failure: Option<Error>,
}

const FULL: ErrorKind = ErrorKind::Bus(BusError::Full);

impl<K: Sink> Recorder<K> {
    /// An empty stream for `target`, written over whatever `sink` holds.
    pub const fn new(sink: K, version: Version, target: Target) -> Self {
        let header = Header { version, target, ops: 0, size: Header::SIZE };
        Self { state: RefCell::new(State { sink, header, failure: None }) }
    }

    /// The header of the stream so far.
    pub fn header(&self) -> Header {
        self.state.borrow().header
    }

    /// Appends any operation, including those that a [`Bus`] has no call for.
    ///
    /// # Errors
    /// If the sink is full, or a value does not fit its field.
    #[inline]
    pub fn push<S: Source>(&self, op: Op<S>) -> Result<(), Error> {
        self.record(|state| state.encode(op))
    }

    /// Writes the header and returns exactly the stream's bytes.
    ///
    /// # Errors
    /// The first error of any operation that was recorded.
    pub fn finish(self) -> Result<K, Error> {
        let State { mut sink, header, failure } = self.state.into_inner();
        failure.map_or(Ok(()), Err)?;
        put_words(sink.prefix(Header::SIZE as usize).ok_or(FULL.at(0))?, &header.encode());
        Ok(sink.cut(header.size as usize))
    }

    #[inline]
    fn record(
        &self,
        encode: impl FnOnce(&mut State<K>) -> Result<(), ErrorKind>,
    ) -> Result<(), Error> {
        let state = &mut *self.state.borrow_mut();
        if state.failure.is_none() {
            state.failure = encode(state).err().map(|kind| kind.at(state.header.size));
        }
        state.failure.map_or(Ok(()), Err)
    }

    #[inline]
    fn push_access(&self, op: Op<&[u8]>) -> Result<(), BusError> {
        self.push(op).map_err(|_| BusError::Full)
    }
}

impl<K: Sink> State<K> {
    /// Appends an operation that starts with `head`, and returns the `extra` bytes after that.
    #[inline]
    fn append(&mut self, head: &[u32], extra: usize) -> Result<&mut [u8], ErrorKind> {
        let start = self.header.size;
        let end = start.checked_add(total(head.len(), extra)?).ok_or(FULL)?;
        let bytes = self.sink.prefix(end as usize).and_then(|all| all.get_mut(start as usize..));
        let (first, rest) =
            bytes.and_then(|b| b.split_at_mut_checked(4 * head.len())).ok_or(FULL)?;
        put_words(first, head);
        self.header.size = end;
        self.header.ops += 1;
        Ok(rest)
    }

    #[inline]
    fn fixed(&mut self, words: &[u32]) -> Result<(), ErrorKind> {
        self.append(words, 0).map(drop)
    }

    fn block(&mut self, address: RegAddr, len: usize) -> Result<&mut [u8], ErrorKind> {
        let code = opcode::BLOCK_WRITE.into();
        match self.header.version {
            Version::Compact => self.append(&[code, address.0, total(3, len)?], len),
            Version::Original => self.append(&[code, 0, address.0, total(4, len)?], len),
        }
    }

    #[inline]
    fn encode<S: Source>(&mut self, op: Op<S>) -> Result<(), ErrorKind> {
        let code = u32::from(op.opcode());
        let compact = self.header.version == Version::Compact;
        match op {
            Op::Write { address, value } if compact => self.fixed(&[code, address.0, value]),
            Op::Write { address, value } => self.fixed(&[code, 0, address.0, 0, value, 24]),
            Op::BlockWrite { data, .. } if !data.len().is_multiple_of(4) => {
                Err(ErrorKind::BadSize(total(0, data.len())?))
            }
            Op::BlockWrite { address, data } => {
                self.block(address, data.len()).map(|room| data.copy_to(room))
            }
            Op::MaskedWrite { address, mask, value } | Op::Poll { address, mask, value, .. } => {
                if compact {
                    self.fixed(&[code, address.0, value, mask])
                } else {
                    self.fixed(&[code, 0, address.0, 0, value, mask, 32, 0])
                }
            }
            Op::NoOp => self.fixed(&[code]),
            Op::Preempt { level } => {
                let level = at_most("the preemption level", level.into(), MAX_PREEMPTION_LEVEL)?;
                self.fixed(&[code | level << 8])
            }
            Op::LoadPdi { id, size, address } => {
                let [low, high] = halves(address);
                self.fixed(&[code | u32::from(id) << 16, size, low, high])
            }
            Op::Sync(TokenSync { tile, columns, rows, direction, channel }) => self.fixed(&[
                code,
                16,
                u32::from_le_bytes([direction as u8, tile.row.0, tile.col.0, 0]),
                u32::from_le_bytes([0, rows, columns, channel]),
            ]),
            Op::Patch { address, argument, offset } => {
                let [low, high] = halves(offset.0);
                self.fixed(&[code, 48, 0, 0, 0, 0, address.0, 0, argument, 0, low, high])
            }
            Op::Custom { opcode, .. } if opcode < opcode::FIRST_OPAQUE => {
                Err(ErrorKind::ReservedOpcode(opcode))
            }
            Op::Custom { data, .. } => self
                .append(&[code, total(2, data.len())?], data.len())
                .map(|room| data.copy_to(room)),
        }
    }
}

/// The size of `words` words and `extra` bytes.
#[inline]
fn total(words: usize, extra: usize) -> Result<u32, ErrorKind> {
    extra.checked_add(4 * words).and_then(|size| u32::try_from(size).ok()).ok_or(FULL)
}

const fn halves(value: u64) -> [u32; 2] {
    [value as u32, (value >> 32) as u32]
}

#[inline]
fn put_words(target: &mut [u8], words: &[u32]) {
    for (bytes, word) in target.as_chunks_mut().0.iter_mut().zip(words) {
        *bytes = word.to_le_bytes();
    }
}

impl<K: Sink> Bus for Recorder<K> {
    #[inline]
    fn write(&self, address: RegAddr, value: u32) -> Result<(), BusError> {
        self.push_access(Op::Write { address, value })
    }

    fn write_block(&self, address: RegAddr, values: &[u32]) -> Result<(), BusError> {
        if values.is_empty() {
            return Ok(());
        }
        self.record(|state| {
            state.block(address, size_of_val(values)).map(|room| put_words(room, values))
        })
        .map_err(|_| BusError::Full)
    }

    #[inline]
    fn write_masked(&self, address: RegAddr, mask: u32, value: u32) -> Result<(), BusError> {
        self.push_access(Op::MaskedWrite { address, mask, value })
    }

    fn poll(
        &self,
        address: RegAddr,
        mask: u32,
        value: u32,
        _: &mut dyn Wait,
    ) -> Result<(), BusError> {
        self.push_access(Op::Poll { address, mask, value, busy: false })
    }

    #[inline]
    fn reader(&self) -> Option<&dyn ReadBus> {
        None
    }
}
