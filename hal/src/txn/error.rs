//! What can be wrong with a stream, and where.

use crate::RegAddr;
use crate::bus::BusError;

/// A stream could not be read, written or replayed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[error("transaction, at byte {offset}: {kind}")]
#[non_exhaustive]
pub struct Error {
    /// Where the header field or the operation at fault starts.
    pub offset: u32,
    /// What is wrong there.
    pub kind: ErrorKind,
}

/// The cause of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum ErrorKind {
    /// The data ends too soon.
    #[error("{needed} bytes are needed, but only {available} are there")]
    Truncated {
        /// The size of the header, the stream or the operation.
        needed: u32,
        /// How much of it is present.
        available: u32,
    },
    /// The version is neither 0.1 nor 1.0.
    #[error("version {0}.{1} is not 0.1 or 1.0")]
    UnknownVersion(u8, u8),
    /// The header names a device family that is not known.
    #[error("device generation {0} is not known")]
    UnknownFamily(u8),
    /// An opcode has no known layout.
    #[error("opcode {0} is not known")]
    UnknownOpcode(u8),
    /// A custom operation was given an opcode that has a layout of its own.
    #[error("opcode {0} is reserved; custom operations start at 130")]
    ReservedOpcode(u8),
    /// A size field holds a size that its header or operation cannot have.
    #[error("a size of {0} bytes is impossible here")]
    BadSize(u32),
    /// A field is out of range.
    #[error("{field} is {value}, above the limit of {limit}")]
    Field {
        /// The field's name.
        field: &'static str,
        /// What it holds.
        value: u64,
        /// The most it may hold.
        limit: u32,
    },
    /// The stream ends before the header's count of operations is reached.
    #[error("the stream ends with {0} of its operations missing")]
    MissingOps(u32),
    /// The header's size covers bytes past the last operation.
    #[error("{0} bytes follow the last operation")]
    TrailingBytes(u32),
    /// An access is unaligned, or leaves the tiles that the header declares.
    #[error("the access at {0} is unaligned or outside the stream's tiles")]
    BadAddress(RegAddr),
    /// The operation needs more than a register bus, such as a host buffer's address.
    #[error("opcode {0} cannot be replayed on a register bus")]
    NotReplayable(u8),
    /// The bus refused an access, or a recorder ran out of room.
    #[error("{0}")]
    Bus(BusError),
}

impl ErrorKind {
    pub(super) const fn at(self, offset: u32) -> Error {
        Error { offset, kind: self }
    }
}

/// `value`, if it is at most `limit`.
pub(super) fn at_most(field: &'static str, value: u64, limit: u32) -> Result<u32, ErrorKind> {
    u32::try_from(value).ok().filter(|&v| v <= limit).ok_or(ErrorKind::Field {
        field,
        value,
        limit,
    })
}
