//! The instruction stream that runs one job on an NPU design.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use aie_hal::txn::Header;

use super::image::Content;
use super::{Program, ProgramError, Result};

/// An instruction stream, whatever form its file had, as a transaction. Clones are cheap.
#[derive(Clone)]
pub struct Instructions {
    bytes: Arc<[u8]>,
    pub(crate) header: Header,
    /// How many places a control ELF asks the host to fill in.
    pub(super) host_patches: usize,
}

impl Instructions {
    pub(super) fn new(bytes: &[u8], header: Header) -> Self {
        Self { bytes: bytes.into(), header, host_patches: 0 }
    }

    /// Reads a transaction stream, a legacy stream or a control ELF, as bytes or hexadecimal text.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::of(&Program::open(path)?)
    }

    /// As [`open`](Self::open), from a file's bytes.
    pub fn from_bytes(bytes: impl Into<Vec<u8>>) -> Result<Self> {
        Self::of(&Program::from_bytes(bytes)?)
    }

    /// The stream as a transaction that [`aie_hal::txn::Transaction`] can parse.
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// What the stream says of its target.
    pub fn header(&self) -> Header {
        self.header
    }

    #[doc(hidden)]
    pub fn shared(&self) -> Arc<[u8]> {
        self.bytes.clone()
    }

    fn of(file: &Program) -> Result<Self> {
        let invalid = |cause: &str| ProgramError::InvalidBinary {
            place: file.found.part.kind.into(),
            cause: cause.into(),
        };
        let stream = file.images().iter().find_map(|image| match &image.content {
            Content::Stream(stream) => Some(stream),
            _ => None,
        });
        let stream = stream.ok_or_else(|| invalid("the file holds no instruction stream"))?;
        let is_patch = |op| matches!(op, Ok(aie_hal::txn::Op::Patch { .. }));
        let patches_itself = aie_hal::txn::Transaction::open(stream.as_bytes())
            .is_ok_and(|txn| txn.ops().any(is_patch));
        if stream.host_patches != 0 && !patches_itself {
            return Err(invalid(
                "its buffer addresses are given only by ELF relocations, which are not supported",
            ));
        }
        Ok(stream.clone())
    }
}

impl fmt::Debug for Instructions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Instructions").field(&self.header).finish()
    }
}
