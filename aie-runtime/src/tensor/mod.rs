//! Arrays of numbers in files: NumPy's `.npy`, or raw bytes.

mod npy;
mod shape;

use std::fmt;
use std::io::{self, Write};
use std::path::Path;

use zerocopy::IntoBytes;

pub use self::shape::Shape;
use crate::{Error, Result};
use aie_program::OutputFile;
use aie_program::{ElementType, Typed};

/// No device has a larger pool.
const LARGEST_FILE: u64 = 8 << 30;

/// An array in host memory, row-major and little-endian.
#[derive(Clone, PartialEq, Eq)]
pub struct Tensor {
    pub(crate) shape: Shape,
    pub(crate) bytes: Vec<u8>,
}

/// How a file holds an array, which its name tells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Encoding {
    Npy,
    Raw,
}

impl Encoding {
    pub(crate) fn of(path: &Path) -> Result<Self> {
        match path.extension() {
            Some(ending) if ending.eq_ignore_ascii_case("npy") => Ok(Self::Npy),
            // Taken as raw bytes, it would run and give nonsense.
            Some(ending) if ending.eq_ignore_ascii_case("npz") => {
                Err(Error::Invalid(format!("{}: {}", path.display(), npy::ARCHIVE)))
            }
            _ => Ok(Self::Raw),
        }
    }
}

impl Tensor {
    /// `values` as an array with these dimensions.
    pub fn new<T: Typed>(values: &[T], dimensions: &[usize]) -> Result<Self> {
        let shape = Shape::new(T::TYPE, dimensions)?;
        if shape.bytes() != size_of_val(values) {
            return Err(Error::Invalid(format!("{} elements are not {shape}", values.len())));
        }
        Ok(Self { shape, bytes: values.as_bytes().to_vec() })
    }

    /// Reads a NumPy file if `path` ends in `.npy`, in either order and byte order, and any other
    /// file as `u8`. NumPy has no `bf16`; its untyped two-byte elements stand for that.
    ///
    /// # Errors
    /// [`Error::Invalid`] for elements that are no [`ElementType`], and for an `.npz` archive.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let encoding = Encoding::of(path)?;
        let bytes = aie_program::internal::read_at_most(path, LARGEST_FILE)
            .map_err(Error::io(format!("read {}", path.display())))?;
        match encoding {
            Encoding::Raw => {
                Ok(Self { shape: Shape::new(ElementType::U8, &[bytes.len()])?, bytes })
            }
            Encoding::Npy => {
                npy::read(bytes).map_err(|why| Error::Invalid(format!("{}: {why}", path.display())))
            }
        }
    }

    /// Writes a NumPy file if `path` ends in `.npy`, and else raw bytes. A failure leaves any old
    /// file as it was.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let encoding = Encoding::of(path)?;
        let save = || {
            let mut output = OutputFile::create(path)?;
            self.write(encoding, &mut output)?;
            output.commit()
        };
        save().map_err(Error::io(format!("write {}", path.display())))
    }

    /// Its type and dimensions.
    pub fn shape(&self) -> &Shape {
        &self.shape
    }

    /// Its elements, which must be of type `T`.
    pub fn to_vec<T: Typed>(&self) -> Result<Vec<T>> {
        if T::TYPE != self.shape.element() {
            return Err(Error::Invalid(format!("the array is {}, not {}", self.shape, T::TYPE)));
        }
        let mut values = vec![T::new_zeroed(); self.bytes.len() / size_of::<T>()];
        values.as_mut_bytes().copy_from_slice(&self.bytes);
        Ok(values)
    }

    pub(crate) fn write(&self, encoding: Encoding, output: &mut impl Write) -> io::Result<()> {
        if encoding == Encoding::Npy {
            npy::write_header(&self.shape, output)?;
        }
        output.write_all(&self.bytes)
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Tensor({})", self.shape)
    }
}
