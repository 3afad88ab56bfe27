//! Arrays of numbers in files: NumPy's `.npy`, or raw bytes.

use std::fmt;
use std::io::{self, Write};
use std::path::Path;
use std::str::FromStr;

use npyz::{DType, Endianness, NpyHeader, Order, TypeStr, WriteOptions, WriterBuilder};
use zerocopy::IntoBytes;

use crate::output::Output;
use crate::program::{ElementType, Typed};
use crate::{Error, Result};

/// NumPy's own limit.
const MOST_DIMENSIONS: usize = 64;
/// Room for that many dimensions.
const LONGEST_HEADER: usize = 4096;
/// No device has a larger pool.
const LARGEST_FILE: u64 = 8 << 30;

/// An element type and the length of each dimension, outermost first. It reads and prints as
/// `i32[512,512]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shape {
    element: ElementType,
    dimensions: Vec<usize>,
    bytes: usize,
}

impl Shape {
    /// An array of `element` with these dimensions, unless no memory could hold it.
    pub fn new(element: ElementType, dimensions: &[usize]) -> Result<Self> {
        let bytes =
            dimensions.iter().try_fold(element.size(), |bytes, &len| bytes.checked_mul(len));
        match bytes
            .filter(|&bytes| isize::try_from(bytes).is_ok() && dimensions.len() <= MOST_DIMENSIONS)
        {
            Some(bytes) => Ok(Self { element, dimensions: dimensions.to_vec(), bytes }),
            None => Err(Error::Invalid(format!(
                "an array of {element} with dimensions {dimensions:?} is too large"
            ))),
        }
    }

    /// The type of the elements.
    pub fn element(&self) -> ElementType {
        self.element
    }

    /// The dimensions.
    pub fn dimensions(&self) -> &[usize] {
        &self.dimensions
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }
}

impl FromStr for Shape {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let invalid = |why: &str| {
            Error::Invalid(format!("{text:?} is not a shape such as i32[512,512]: {why}"))
        };
        let parts = text.trim().strip_suffix(']').and_then(|rest| rest.split_once('['));
        let (name, lengths) = parts.ok_or_else(|| invalid("the brackets are missing"))?;
        let element =
            ElementType::ALL.iter().find(|element| element.name() == name).ok_or_else(|| {
                let names: Vec<&str> =
                    ElementType::ALL.iter().map(|element| element.name()).collect();
                invalid(&format!("the types are {}", names.join(", ")))
            })?;
        let dimensions: Result<Vec<usize>, _> =
            lengths.split(',').map(|len| len.trim().parse()).collect();
        Self::new(*element, &dimensions.map_err(|_| invalid("a dimension is not a whole number"))?)
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dimensions: Vec<String> = self.dimensions.iter().map(usize::to_string).collect();
        write!(f, "{}[{}]", self.element, dimensions.join(","))
    }
}

/// An array in host memory, row-major and little-endian.
#[derive(Clone, PartialEq, Eq)]
pub struct Tensor {
    pub(crate) shape: Shape,
    pub(crate) bytes: Vec<u8>,
}

pub(crate) fn is_npy(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("npy"))
}

impl Tensor {
    /// `values` as an array with these dimensions.
    pub fn new<T: Typed>(values: &[T], dimensions: &[usize]) -> Result<Self> {
        let shape = Shape::new(T::TYPE, dimensions)?;
        if shape.bytes != size_of_val(values) {
            return Err(Error::Invalid(format!("{} elements are not {shape}", values.len())));
        }
        Ok(Self { shape, bytes: values.as_bytes().to_vec() })
    }

    /// Reads a NumPy file if `path` ends in `.npy`, in either order and byte order, and any other
    /// file as `u8`. NumPy has no `bf16`; its untyped two-byte elements stand for that.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let bytes = crate::input::read_at_most(path, LARGEST_FILE)
            .map_err(Error::io(format!("read {}", path.display())))?;
        if !is_npy(path) {
            return Ok(Self { shape: Shape::new(ElementType::U8, &[bytes.len()])?, bytes });
        }
        from_npy(bytes).map_err(|why| {
            Error::Invalid(format!("{} is not a NumPy array of numbers: {why}", path.display()))
        })
    }

    /// Writes a NumPy file if `path` ends in `.npy`, and else raw bytes. A failure leaves any old
    /// file as it was.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let save = || {
            let mut output = Output::create(path)?;
            self.write(path, &mut output)?;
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
        if T::TYPE != self.shape.element {
            return Err(Error::Invalid(format!("the array is {}, not {}", self.shape, T::TYPE)));
        }
        let mut values = vec![T::new_zeroed(); self.bytes.len() / size_of::<T>()];
        values.as_mut_bytes().copy_from_slice(&self.bytes);
        Ok(values)
    }

    /// Writes it in the format that `path` calls for.
    pub(crate) fn write(&self, path: &Path, output: &mut impl Write) -> io::Result<()> {
        if is_npy(path) {
            let code: TypeStr = numpy_code(self.shape.element).parse().map_err(io::Error::other)?;
            let dimensions: Vec<u64> =
                self.shape.dimensions.iter().map(|&len| len as u64).collect();
            WriteOptions::new_header_only()
                .dtype(DType::Plain(code))
                .shape(&dimensions)
                .writer(&mut *output)
                .write_header_only()?;
        }
        output.write_all(&self.bytes)
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Tensor({})", self.shape)
    }
}

fn numpy_code(element: ElementType) -> String {
    match (element, element.size()) {
        (ElementType::Bf16, _) => "|V2".into(),
        (_, 1) => format!("|{}1", &element.name()[..1]),
        (_, size) => format!("<{}{size}", &element.name()[..1]),
    }
}

/// Refuses what the library would allocate, recurse or overflow on before it looks any further.
fn check_header(file: &[u8]) -> Result<(), String> {
    let (len, rest) =
        match file.strip_prefix(b"\x93NUMPY").ok_or("it does not start as one does")? {
            [1, _, low, high, rest @ ..] => (u16::from_le_bytes([*low, *high]).into(), rest),
            [_, _, a, b, c, d, rest @ ..] => (u32::from_le_bytes([*a, *b, *c, *d]), rest),
            _ => return Err("it is cut short".into()),
        };
    let header = rest.get(..len as usize).ok_or("its header is cut short")?.trim_ascii_end();
    if header.len() > LONGEST_HEADER
        || header.iter().filter(|byte| b"([{".contains(byte)).count() > 2
    {
        return Err("its elements have fields".into());
    }
    let mut numbers = header
        .split(|byte| !byte.is_ascii_alphanumeric() && *byte != b'_')
        .filter(|word| word.first().is_some_and(u8::is_ascii_digit));
    let size = numbers.try_fold(1u64, |size, word| {
        size.checked_mul(str::from_utf8(word).ok()?.parse::<u64>().ok()?.max(1))
    });
    size.map(drop).ok_or_else(|| "its dimensions are impossible".into())
}

fn from_npy(mut file: Vec<u8>) -> Result<Tensor, String> {
    check_header(&file)?;
    let mut data = &file[..];
    let header = NpyHeader::from_reader(&mut data)
        .map_err(|error| format!("its header is damaged ({})", error.kind()))?;
    let DType::Plain(code) = header.dtype() else { return Err("its elements have fields".into()) };
    let name = code.to_string();
    let element =
        ElementType::ALL.iter().copied().find(|&element| numpy_code(element)[1..] == name[1..]);
    let element = element.ok_or_else(|| format!("its type is {name}"))?;
    let dimensions: Vec<usize> =
        header.shape().iter().map(|&len| usize::try_from(len).unwrap_or(usize::MAX)).collect();
    let shape = Shape::new(element, &dimensions).map_err(|error| error.to_string())?;
    if data.len() != shape.bytes {
        return Err(format!("{shape} takes {} bytes, and it has {}", shape.bytes, data.len()));
    }
    file.drain(..file.len() - shape.bytes);
    if code.endianness() == Endianness::Big {
        file.chunks_exact_mut(element.size()).for_each(<[u8]>::reverse);
    }
    if header.order() == Order::Fortran {
        file = row_major(&file, &shape, header.strides());
    }
    Ok(Tensor { shape, bytes: file })
}

fn row_major(bytes: &[u8], shape: &Shape, strides: &[u64]) -> Vec<u8> {
    let size = shape.element.size();
    let source = |mut index: usize| {
        let steps = shape.dimensions.iter().zip(strides).rev().map(|(&len, &stride)| {
            let step = index % len;
            index /= len;
            step * stride as usize
        });
        steps.sum::<usize>() * size
    };
    (0..bytes.len() / size).flat_map(|index| &bytes[source(index)..][..size]).copied().collect()
}
