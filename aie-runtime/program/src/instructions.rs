//! The instruction stream that runs one job on an NPU design.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use aie_hal::txn::{Header, Op, Recorder, Transaction};

use super::image::Content;
use super::reach::{Reach, StreamFault};
use super::{Image, Program, ProgramError, Result, choices};

/// An instruction stream, whatever form its file had, as a transaction. Clones are cheap.
#[derive(Clone)]
pub struct Instructions {
    bytes: Arc<[u8]>,
    pub(crate) header: Header,
    /// How many places a control ELF asks the host to fill in.
    pub(super) host_patches: usize,
    /// What its load operations refer to, by id.
    pub(super) pdis: Arc<BTreeMap<u16, Arc<[u8]>>>,
    reach: Arc<OnceLock<Result<Reach, StreamFault>>>,
}

impl Instructions {
    pub(super) fn new(bytes: &[u8], header: Header) -> Self {
        Self {
            bytes: bytes.into(),
            header,
            host_patches: 0,
            pdis: Arc::default(),
            reach: Arc::default(),
        }
    }

    /// Reads a transaction stream, a legacy stream or a control ELF, as bytes or hexadecimal text.
    /// Of several streams it takes that of the kernel `main`; [`Image::instructions`] gives any.
    ///
    /// # Errors
    /// As [`Program::open`], or if the file holds no stream that can run, or several and none of
    /// `main`.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::of(&Program::open(path)?)
    }

    /// As [`open`](Self::open), from a file's bytes.
    ///
    /// # Errors
    /// As [`open`](Self::open).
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

    /// Which bytes of each buffer it reads and writes. Clones share the answer.
    ///
    /// # Errors
    /// If no NPU could run the stream, as when it waits for a token that nothing sends.
    pub fn reach(&self) -> Result<&Reach> {
        let reach = self.reach.get_or_init(|| Reach::of(&self.bytes));
        reach.as_ref().map_err(|fault| fault.clone().into())
    }

    /// What `recorder` holds, and then this stream with `change` made to each operation. Its
    /// transfers must stay the same.
    pub(crate) fn rewritten(
        &self,
        recorder: Recorder<Vec<u8>>,
        change: impl Fn(Op<&[u8]>) -> Op<&[u8]>,
    ) -> Result<Self> {
        Transaction::parse(self.as_bytes())?.ops().try_for_each(|op| recorder.push(change(op?)))?;
        let header = recorder.header();
        Ok(Self { bytes: recorder.finish()?.into(), header, ..self.clone() })
    }

    /// The PDI that a load operation with `id` puts on the array, if the stream came in a full ELF.
    pub fn pdi(&self, id: u16) -> Option<&[u8]> {
        self.pdis.get(&id).map(|pdi| &**pdi)
    }

    #[doc(hidden)]
    pub fn pdis(&self) -> &BTreeMap<u16, Arc<[u8]>> {
        &self.pdis
    }

    /// Forgets its reach, since it may now name other columns.
    pub(crate) fn unchecked(self) -> Self {
        Self { reach: Arc::default(), ..self }
    }

    #[doc(hidden)]
    pub fn shared(&self) -> Arc<[u8]> {
        self.bytes.clone()
    }

    /// The stream that `file` holds, or that of its kernel `main`.
    pub fn of(file: &Program) -> Result<Self> {
        let is_stream =
            |it: &&Image| matches!(it.content, Content::Stream(_) | Content::Sequence(_));
        let streams: Vec<&Image> = file.images().iter().filter(is_stream).collect();
        let main: Vec<_> = streams.iter().filter(|it| it.name().starts_with("main:")).collect();
        let cause = match (&streams[..], &main[..]) {
            ([image], _) | (_, &[image]) => return image.instructions(),
            ([], _) => "the file holds no instruction stream".into(),
            _ => format!(
                "the file holds {} instruction streams; with `Image::instructions`, {}",
                streams.len(),
                choices(streams.iter().map(|image| format!("`{}`", image.name())))
            ),
        };
        Err(ProgramError::InvalidBinary { place: file.found.part.kind.into(), cause })
    }
}

impl Image {
    /// The instruction stream that this image is.
    ///
    /// # Errors
    /// If it is not an instruction stream, or is a control ELF that does not patch its own
    /// addresses.
    pub fn instructions(&self) -> Result<Instructions> {
        let patches_itself = |stream: &Instructions| {
            let is_patch = |op| matches!(op, Ok(Op::Patch { .. }));
            Transaction::open(stream.as_bytes()).is_ok_and(|txn| txn.ops().any(is_patch))
        };
        let (place, cause) = match &self.content {
            Content::Stream(stream) if stream.host_patches == 0 || patches_itself(stream) => {
                return Ok(stream.clone());
            }
            Content::Stream(_) => (
                "control ELF",
                "its buffer addresses are given only by ELF relocations, which are not supported",
            ),
            Content::Sequence(_) => ("DPU sequence", "it can be inspected, but not run"),
            _ => ("image", "it is not an instruction stream"),
        };
        Err(ProgramError::InvalidBinary { place: place.into(), cause: cause.into() })
    }
}

impl fmt::Debug for Instructions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Instructions").field(&self.header).finish()
    }
}
