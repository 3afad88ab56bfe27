//! Arrays of numbers in files: NumPy's `.npy`, text, or raw bytes.

mod encoding;
mod npy;
mod shape;
mod text;

use std::fmt;
use std::io::{self, Write};
use std::path::Path;

use zerocopy::IntoBytes;

pub(crate) use self::encoding::Encoding;
pub use self::shape::Shape;
use crate::{Error, Result};
use aie_program::OutputFile;
use aie_program::{ElementType, Typed};

/// No device has a larger pool.
const MAX_FILE_BYTES: u64 = 8 << 30;

/// An array in host memory, row-major and little-endian.
#[derive(Clone, PartialEq, Eq)]
pub struct Tensor {
    pub(crate) shape: Shape,
    pub(crate) bytes: Vec<u8>,
}

/// What the reader of a file knows of its array.
#[derive(Clone, Copy)]
pub(crate) enum Expected<'a> {
    /// At most the type that numbers in text have.
    TextOf(Option<ElementType>),
    Shape(&'a Shape),
}

impl Tensor {
    /// `values` as an array with these dimensions.
    ///
    /// # Errors
    /// [`Error::Invalid`] if the dimensions do not give the number of `values`.
    pub fn new<T: Typed>(values: &[T], dimensions: &[usize]) -> Result<Self> {
        let shape = Shape::new(T::TYPE, dimensions)?;
        if shape.bytes() != size_of_val(values) {
            return Err(Error::Invalid(format!("{} elements are not {shape}", values.len())));
        }
        Ok(Self { shape, bytes: values.as_bytes().to_vec() })
    }

    /// Reads a NumPy file, in either order and byte order, or raw bytes as `u8`. NumPy has no
    /// `bf16`; its untyped two-byte elements stand for that.
    ///
    /// A name that ends in `.npy` is a NumPy file, `.csv`, `.tsv` and `.txt` are text, and `.bin` and
    /// `.raw` are raw bytes. With any other name the content decides.
    ///
    /// # Errors
    /// [`Error::Invalid`] for elements that are no [`ElementType`], for an `.npz` archive, and for
    /// text, which has no type and needs [`open_as`](Self::open_as).
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Ok(Self::read(path.as_ref(), Expected::TextOf(None))?.0)
    }

    /// Reads a file that must hold an array of `shape`, in any of the forms that
    /// [`open`](Self::open) tells apart. Its own dimensions may be fewer or more, with the same
    /// product.
    ///
    /// # Errors
    /// If the file cannot be read, or holds another type or size.
    pub fn open_as(path: impl AsRef<Path>, shape: &Shape) -> Result<Self> {
        Ok(Self::read(path.as_ref(), Expected::Shape(shape))?.0)
    }

    pub(crate) fn read(path: &Path, expected: Expected<'_>) -> Result<(Self, Encoding)> {
        let named = Encoding::named(path)?;
        let bytes = aie_program::internal::read_at_most(path, MAX_FILE_BYTES)
            .map_err(Error::io(format!("read {}", path.display())))?;
        let encoding = named.unwrap_or_else(|| Encoding::of_contents(&bytes));
        let tensor = Self::decode(bytes, encoding, expected)
            .map_err(|why| Error::Invalid(format!("{}: {why}", path.display())))?;
        Ok((tensor, encoding))
    }

    fn decode(bytes: Vec<u8>, encoding: Encoding, expected: Expected<'_>) -> Result<Self, String> {
        match (encoding, expected) {
            (Encoding::Npy, Expected::TextOf(_)) => npy::read(bytes),
            (Encoding::Npy, Expected::Shape(shape)) => npy::read(bytes)?.reshape(shape),
            (Encoding::Raw, Expected::Shape(shape)) if shape.bytes() == bytes.len() => {
                Ok(Self { shape: shape.clone(), bytes })
            }
            _ if npy::is_numpy(&bytes) => Err("it is a NumPy file; end its name in .npy".into()),
            (Encoding::Raw, Expected::Shape(shape)) => {
                Err(format!("it has {} bytes, and {shape} takes {}", bytes.len(), shape.bytes()))
            }
            (Encoding::Raw, Expected::TextOf(_)) => {
                let shape = Shape::new(ElementType::U8, &[bytes.len()]);
                Ok(Self { shape: shape.map_err(|error| error.to_string())?, bytes })
            }
            (Encoding::Text(_), Expected::TextOf(None)) => Err(text::UNTYPED.into()),
            (Encoding::Text(_), Expected::TextOf(Some(element))) => text::read(&bytes, element),
            (Encoding::Text(_), Expected::Shape(shape)) => {
                text::read(&bytes, shape.element())?.reshape(shape)
            }
        }
    }

    /// Other dimensions of the same number are more likely a transposition than meant.
    fn reshape(self, shape: &Shape) -> Result<Self, String> {
        let [own, wanted] = [&self.shape, shape]
            .map(|shape| shape.dimensions().iter().filter(|&&len| len != 1).collect::<Vec<_>>());
        if self.shape.element() != shape.element() {
            Err(format!("it is {}, not {shape}; convert it with `astype`", self.shape))
        } else if self.shape.bytes() != shape.bytes() || own.len() == wanted.len() && own != wanted
        {
            Err(format!("it is {}, not {shape}", self.shape))
        } else {
            Ok(Self { shape: shape.clone(), ..self })
        }
    }

    /// Writes a NumPy file if `path` ends in `.npy`, text for `.csv`, `.tsv` and `.txt`, and else raw
    /// bytes. A failure leaves any old file as it was.
    ///
    /// # Errors
    /// [`Error::Io`] if the file cannot be written. A name for a compressed file is refused too.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let encoding = Encoding::for_output(path)?;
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
    ///
    /// # Errors
    /// [`Error::Invalid`] if the elements have another type.
    pub fn to_vec<T: Typed>(&self) -> Result<Vec<T>> {
        if T::TYPE != self.shape.element() {
            return Err(Error::Invalid(format!("the array is {}, not {}", self.shape, T::TYPE)));
        }
        let mut values = vec![T::new_zeroed(); self.bytes.len() / size_of::<T>()];
        values.as_mut_bytes().copy_from_slice(&self.bytes);
        Ok(values)
    }

    pub(crate) fn write(&self, encoding: Encoding, output: &mut impl Write) -> io::Result<()> {
        encoding.write_header(&self.shape, output)?;
        match encoding {
            Encoding::Text(separator) => text::write(self, separator, output),
            Encoding::Npy | Encoding::Raw => output.write_all(&self.bytes),
        }
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Tensor({})", self.shape)
    }
}
