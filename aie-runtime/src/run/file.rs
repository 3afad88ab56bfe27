//! The files of a run: opening them, and saving the results together.

use std::fmt;
use std::io::Write;
use std::path::PathBuf;

use aie_hal::Direction;
use aie_program::{ElementType, OutputFile};

use crate::tensor::{Encoding, Expected};
use crate::{Buffer, Device, Error, Result, Shape, Tensor};

/// An output is written in pieces of this size, so the host needs no second copy of it.
const PIECE_BYTES: usize = 64 << 10;

#[derive(Clone, Debug)]
pub(super) struct File {
    pub(super) path: PathBuf,
    pub(super) role: Role,
    pub(super) port: Option<String>,
}

/// What the job does with a file, and the shape that the user gave.
#[derive(Clone, Debug)]
pub(super) enum Role {
    In(Option<Shape>),
    Out(Shape),
    InOut(Option<Shape>),
}

/// A file that has been read, or is ready to be written, or both.
pub(super) struct Opened<'a> {
    pub(super) file: &'a File,
    pub(super) shape: Shape,
    encoding: Encoding,
    contents: Option<Vec<u8>>,
    output: Option<OutputFile>,
}

impl File {
    pub(super) fn direction(&self) -> Direction {
        match self.role {
            Role::In(_) | Role::InOut(_) => Direction::Mm2s,
            Role::Out(_) => Direction::S2mm,
        }
    }

    pub(super) fn stated_shape(&self) -> Option<&Shape> {
        match &self.role {
            Role::In(shape) | Role::InOut(shape) => shape.as_ref(),
            Role::Out(shape) => Some(shape),
        }
    }

    pub(super) fn invalid(&self, why: impl fmt::Display) -> Error {
        Error::Invalid(format!("{}: {why}", self.path.display()))
    }

    fn cannot_write(&self) -> impl FnOnce(std::io::Error) -> Error + use<> {
        Error::io(format!("write {}", self.path.display()))
    }

    /// `declared` is the type of its port.
    fn open(&self, declared: Option<ElementType>) -> Result<Opened<'_>> {
        let (shape, encoding, contents) = match &self.role {
            Role::Out(shape) => (shape.clone(), Encoding::for_output(&self.path)?, None),
            Role::InOut(_) if self.path.exists() && !self.path.is_file() => {
                return Err(self.invalid("only a regular file can be updated in place"));
            }
            Role::In(shape) | Role::InOut(shape) => {
                let expected = shape.as_ref().map_or(Expected::TextOf(declared), Expected::Shape);
                let (Tensor { shape, bytes }, encoding) = Tensor::read(&self.path, expected)?;
                (shape, encoding, Some(bytes))
            }
        };
        let output = match self.role {
            Role::In(_) => None,
            Role::Out(_) | Role::InOut(_) => {
                Some(OutputFile::create(&self.path).map_err(self.cannot_write())?)
            }
        };
        match shape.bytes() {
            0 => Err(self.invalid("the array is empty")),
            bytes if !bytes.is_multiple_of(4) => {
                Err(self.invalid(format!("{bytes} bytes are not whole 32-bit words")))
            }
            _ => Ok(Opened { file: self, shape, encoding, contents, output }),
        }
    }
}

/// Opens each file, given the type that the design declares for it.
pub(super) fn open<'a>(
    files: impl Iterator<Item = (&'a File, Option<ElementType>)>,
) -> Result<Vec<Opened<'a>>> {
    let mut all: Vec<Opened<'a>> = Vec::new();
    for (file, declared) in files {
        let opened = file.open(declared)?;
        if opened.target().is_some() && all.iter().any(|other| other.target() == opened.target()) {
            return Err(file.invalid("two outputs cannot go to one file"));
        }
        all.push(opened);
    }
    Ok(all)
}

/// Writes each output from its buffer. All are on the disk before the first takes its name.
pub(super) fn save(finished: Vec<(Opened<'_>, Buffer<u8>)>) -> Result<()> {
    let mut written = Vec::new();
    for (Opened { file, shape, encoding, output, .. }, buffer) in finished {
        let Some(mut output) = output else { continue };
        if let Encoding::Text(_) = encoding {
            let tensor = Tensor { shape, bytes: buffer.to_vec()? };
            tensor.write(encoding, &mut output).map_err(file.cannot_write())?;
        } else {
            encoding.write_header(&shape, &mut output).map_err(file.cannot_write())?;
            let mut piece = vec![0; PIECE_BYTES.min(buffer.len())];
            for offset in (0..buffer.len()).step_by(PIECE_BYTES) {
                piece.truncate(buffer.len() - offset);
                buffer.read(offset, &mut piece)?;
                output.write_all(&piece).map_err(file.cannot_write())?;
            }
        }
        written.push((file, output));
    }
    for (file, output) in &mut written {
        output.prepare().map_err(file.cannot_write())?;
    }
    written.into_iter().try_for_each(|(file, output)| output.commit().map_err(file.cannot_write()))
}

impl Opened<'_> {
    pub(super) fn bytes(&self) -> u64 {
        self.shape.bytes() as u64
    }

    /// The type of its elements. Raw bytes have none, unless the user gave it.
    pub(super) fn element(&self) -> Option<ElementType> {
        let is_typed = self.encoding != Encoding::Raw || self.file.stated_shape().is_some();
        is_typed.then_some(self.shape.element())
    }

    /// The type that the file gives its elements, unless the user has confirmed it.
    pub(super) fn unconfirmed_element(&self) -> Option<ElementType> {
        self.element().filter(|_| self.file.stated_shape().is_none())
    }

    /// Refuses NumPy's default types, which nothing else would notice, for a `reader` of no type.
    pub(super) fn check_untyped(&self, reader: impl fmt::Display) -> Result<()> {
        match self.unconfirmed_element() {
            Some(element) if element.size() == 8 => Err(self.wrong_type(format_args!(
                "which is NumPy's default and seldom what a design reads, and {reader} declares no type"
            ))),
            _ => Ok(()),
        }
    }

    /// The error for a file that seems to have another type than the design reads.
    pub(super) fn wrong_type(&self, evidence: impl fmt::Display) -> Error {
        let (path, shape) = (self.file.path.display(), &self.shape);
        self.file.invalid(format!(
            "it is {shape}, {evidence}; convert it with `astype`, or confirm its type by giving it as `{path}:{shape}`"
        ))
    }

    /// A buffer with the file's contents, or zeros.
    pub(super) fn buffer(&mut self, device: &Device) -> Result<Buffer<u8>> {
        match self.contents.take() {
            Some(bytes) => device.pool().copy_from(&bytes),
            None => device.pool().zeroed(self.shape.bytes()),
        }
    }

    /// The file that it will replace.
    fn target(&self) -> Option<&std::path::Path> {
        self.output.as_ref()?.target()
    }
}
