//! Requests, their results, and io_uring's submission entry.

use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use crate::Bytes;

const EFAULT: i32 = 14;
const EINVAL: i32 = 22;
/// Linux has no error number above this.
const MAX_ERRNO: i32 = 4095;

/// One read or write between a registered file and the payload region.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[repr(C)]
pub struct Request {
    /// Where in the file, in bytes.
    pub file_offset: u64,
    /// Where in the payload, in bytes.
    pub payload_offset: u64,
    /// Which of the registered files.
    pub file: u32,
    /// [`READ`](Self::READ) or [`WRITE`](Self::WRITE).
    pub operation: u32,
    /// How many bytes.
    pub length: u32,
    spare: u32,
}

impl Request {
    /// From the file to the payload. It is also io_uring's opcode for a fixed read.
    pub const READ: u32 = 4;
    /// From the payload to the file. It is also io_uring's opcode for a fixed write.
    pub const WRITE: u32 = 5;

    /// Reads `length` bytes at `file_offset` of file number `file` into the payload.
    pub const fn read(file: u32, file_offset: u64, payload_offset: u64, length: u32) -> Self {
        Self { file_offset, payload_offset, file, operation: Self::READ, length, spare: 0 }
    }

    /// Writes `length` bytes of the payload at `file_offset` of file number `file`.
    pub const fn write(file: u32, file_offset: u64, payload_offset: u64, length: u32) -> Self {
        Self { operation: Self::WRITE, ..Self::read(file, file_offset, payload_offset, length) }
    }

    /// The entry for this request, or the outcome with which it is refused.
    pub(super) fn submission(
        &self,
        index: u32,
        payload_base: u64,
        payload_size: u64,
    ) -> Result<Submission, Outcome> {
        // To io_uring, an offset of all ones means the file's current position.
        if !matches!(self.operation, Self::READ | Self::WRITE) || self.file_offset > i64::MAX as u64
        {
            return Err(Outcome::error(EINVAL));
        }
        if self.payload_offset > payload_size
            || u64::from(self.length) > payload_size - self.payload_offset
        {
            return Err(Outcome::error(EFAULT));
        }
        Ok(Submission {
            opcode: self.operation as u8,
            flags: Submission::FIXED_FILE,
            file: self.file,
            offset: self.file_offset,
            address: payload_base.wrapping_add(self.payload_offset),
            length: self.length,
            user_data: index.into(),
            ..Submission::new_zeroed()
        })
    }
}

/// What became of a request: as in io_uring, the bytes moved or a negated error number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[repr(transparent)]
pub struct Outcome(pub i32);

impl Outcome {
    /// What the host stores beforehand. It stays if the batch ends before the request's turn.
    pub const NOT_STARTED: Self = Self(i32::MIN);
    /// The request is in the ring. It stays if the batch ends before the request does.
    pub const IN_FLIGHT: Self = Self(i32::MIN + 1);

    /// A failure with the operating system's error number `errno`.
    pub const fn error(errno: i32) -> Self {
        Self(errno.wrapping_neg())
    }

    /// The bytes moved or the error number, or `None` if the request has not completed.
    pub const fn result(self) -> Option<Result<Bytes, i32>> {
        match self.0 {
            0.. => Some(Ok(Bytes(self.0 as u64))),
            code if code >= -MAX_ERRNO => Some(Err(-code)),
            _ => None,
        }
    }
}

/// An io_uring submission entry, with the fields that a read or a write has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[repr(C)]
pub struct Submission {
    /// The operation.
    pub opcode: u8,
    /// [`FIXED_FILE`](Self::FIXED_FILE).
    pub flags: u8,
    priority: u16,
    /// The index of a registered file.
    pub file: u32,
    /// Where in the file.
    pub offset: u64,
    /// Where in the host's memory.
    pub address: u64,
    /// How many bytes.
    pub length: u32,
    rw_flags: u32,
    /// Comes back in the completion.
    pub user_data: u64,
    /// Starts with the index of the registered buffer, which is zero.
    rest: [u64; 3],
}

impl Submission {
    /// The flag that makes [`file`](Self::file) an index and not a descriptor.
    pub const FIXED_FILE: u8 = 1;
}
