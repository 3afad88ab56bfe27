//! The operations of a stream.

use super::{Payload, Source};
use crate::{Bytes, Direction, RegAddr, TileId};

pub(super) mod opcode {
    pub(crate) const WRITE: u8 = 0;
    pub(crate) const BLOCK_WRITE: u8 = 1;
    pub(crate) const MASKED_WRITE: u8 = 3;
    pub(crate) const POLL: u8 = 4;
    pub(crate) const NO_OP: u8 = 5;
    pub(crate) const PREEMPT: u8 = 6;
    pub(crate) const BUSY_POLL: u8 = 7;
    pub(crate) const LOAD_PDI: u8 = 8;
    pub(crate) const SYNC: u8 = 128;
    pub(crate) const PATCH: u8 = 129;
    pub(crate) const FIRST_OPAQUE: u8 = 130;
}

pub(super) const MAX_PREEMPTION_LEVEL: u32 = 3;

/// One operation. Its addresses count columns from the partition's first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Op<S: Source> {
    /// Stores one word.
    Write {
        /// The register.
        address: RegAddr,
        /// The word.
        value: u32,
    },
    /// Stores consecutive words.
    BlockWrite {
        /// The first register.
        address: RegAddr,
        /// The words.
        data: Payload<S>,
    },
    /// Stores `(old & !mask) | value`.
    MaskedWrite {
        /// The register.
        address: RegAddr,
        /// The bits to clear.
        mask: u32,
        /// The bits to set.
        value: u32,
    },
    /// Reads until `word & mask == value`. The stream gives no timeout.
    Poll {
        /// The register.
        address: RegAddr,
        /// The bits to look at.
        mask: u32,
        /// What they must become.
        value: u32,
        /// Asks for no sleep between reads.
        busy: bool,
    },
    /// Does nothing.
    NoOp,
    /// A point at which the job may be suspended.
    Preempt {
        /// The state to save: 0 none, 1 memory tiles, 2 core tiles, 3 core registers.
        level: u8,
    },
    /// Loads a configuration image.
    LoadPdi {
        /// Which image.
        id: u16,
        /// Its size in bytes, or zero if the loader is to fill it in.
        size: u32,
        /// Its address, or zero likewise.
        address: u64,
    },
    /// Waits for task-complete tokens.
    Sync(TokenSync),
    /// Puts the address of a host buffer into a shim descriptor.
    Patch {
        /// The descriptor's low address word.
        address: RegAddr,
        /// Which of the job's buffers.
        argument: u32,
        /// How far into that buffer.
        offset: Bytes,
    },
    /// An operation whose payload this crate does not interpret.
    Custom {
        /// 130 or more.
        opcode: u8,
        /// The bytes after the size field.
        data: Payload<S>,
    },
}

/// A wait for one task-complete token from the same channel of each tile in a rectangle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct TokenSync {
    /// The south-west corner.
    pub tile: TileId,
    /// The width.
    pub columns: u8,
    /// The height.
    pub rows: u8,
    /// The channel's direction.
    pub direction: Direction,
    /// The channel's number.
    pub channel: u8,
}

impl<S: Source> Op<S> {
    /// The operation's first byte.
    pub const fn opcode(&self) -> u8 {
        match *self {
            Self::Write { .. } => opcode::WRITE,
            Self::BlockWrite { .. } => opcode::BLOCK_WRITE,
            Self::MaskedWrite { .. } => opcode::MASKED_WRITE,
            Self::Poll { busy: false, .. } => opcode::POLL,
            Self::Poll { busy: true, .. } => opcode::BUSY_POLL,
            Self::NoOp => opcode::NO_OP,
            Self::Preempt { .. } => opcode::PREEMPT,
            Self::LoadPdi { .. } => opcode::LOAD_PDI,
            Self::Sync(_) => opcode::SYNC,
            Self::Patch { .. } => opcode::PATCH,
            Self::Custom { opcode, .. } => opcode,
        }
    }
}
