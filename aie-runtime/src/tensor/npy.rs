//! NumPy's `.npy` format, versions 1 to 3.

use std::io::{self, Write};

use npyz::{DType, Endianness, NpyHeader, Order, TypeStr, WriteOptions, WriterBuilder};

use super::{Shape, Tensor};
use aie_program::ElementType;
use aie_program::internal::printable;

pub(super) const ARCHIVE: &str = "an .npz archive is not supported; keep each array in an .npy file of its own, as `numpy.save` does";
const FIELDS: &str = "its elements are structures; save each field as an array of its own";

/// Room for the most dimensions that an array can have.
const MAX_HEADER_BYTES: usize = 4096;

const MAGIC: &[u8] = b"\x93NUMPY";

/// Whether NumPy wrote it: an array, or an archive that starts with one.
pub(super) fn is_numpy(file: &[u8]) -> bool {
    let first_name = || {
        let len = u16::from_le_bytes(*file.strip_prefix(b"PK\x03\x04")?.get(22..)?.first_chunk()?);
        file.get(30..30 + usize::from(len))
    };
    file.starts_with(MAGIC) || first_name().is_some_and(|name| name.ends_with(b".npy"))
}

pub(super) fn write_header(shape: &Shape, output: &mut impl Write) -> io::Result<()> {
    let code: TypeStr = type_code(shape.element()).parse().map_err(io::Error::other)?;
    let dimensions: Vec<u64> = shape.dimensions().iter().map(|&len| len as u64).collect();
    let options = WriteOptions::new_header_only().dtype(DType::Plain(code)).shape(&dimensions);
    options.writer(output).write_header_only().map(drop)
}

pub(super) fn read(mut file: Vec<u8>) -> Result<Tensor, String> {
    let text = header_text(&file)?;
    check_header(text)?;
    let mut data = &file[..];
    let header = NpyHeader::from_reader(&mut data).map_err(|_| {
        // The library does not know every type that NumPy and its extensions write.
        let unknown = quoted_type(text).and_then(|code| element_type(code).err());
        unknown.unwrap_or_else(|| "its NumPy header is damaged".into())
    })?;
    let DType::Plain(code) = header.dtype() else { return Err(FIELDS.into()) };
    let element = element_type(&code.to_string())?;
    let dimensions: Vec<usize> =
        header.shape().iter().map(|&len| usize::try_from(len).unwrap_or(usize::MAX)).collect();
    let shape = Shape::new(element, &dimensions).map_err(|error| error.to_string())?;
    if data.len() != shape.bytes() {
        return Err(format!("{shape} takes {} bytes, and it has {}", shape.bytes(), data.len()));
    }
    file.drain(..file.len() - shape.bytes());
    if code.endianness() == Endianness::Big {
        file.chunks_exact_mut(element.size()).for_each(<[u8]>::reverse);
    }
    if header.order() == Order::Fortran {
        file = row_major(&file, &shape, header.strides());
    }
    Ok(Tensor { shape, bytes: file })
}

fn type_code(element: ElementType) -> String {
    match (element, element.size()) {
        (ElementType::Bf16, _) => "|V2".into(),
        (_, 1) => format!("|{}1", &element.name()[..1]),
        (_, size) => format!("<{}{size}", &element.name()[..1]),
    }
}

/// The type that a code such as `<i4` stands for.
fn element_type(code: &str) -> Result<ElementType, String> {
    let kind = code.trim_start_matches(['<', '>', '|', '=']);
    let known = ElementType::ALL.iter().find(|&&element| type_code(element)[1..] == *kind);
    known.copied().ok_or_else(|| {
        let (what, remedy) = match kind.chars().next() {
            Some('b') => ("booleans", "convert them with `astype(numpy.uint8)`"),
            Some('c') => ("complex numbers", "save them as pairs, with `view(a.real.dtype)`"),
            Some('O') => ("pickled Python objects", "convert them with `astype`"),
            Some('S' | 'U') => ("strings", "convert them with `astype`"),
            Some('M' | 'm') => ("dates or times", "save them with `view(numpy.int64)`"),
            _ => ("of a type that is not supported", "convert them with `astype` or `view`"),
        };
        format!("its elements are {what} (`{}`); {remedy}", printable(code.as_bytes()))
    })
}

fn header_text(file: &[u8]) -> Result<&[u8], String> {
    let (len, rest) = match file.strip_prefix(MAGIC) {
        None if file.starts_with(b"PK") => return Err(ARCHIVE.into()),
        None => return Err("it is not a NumPy file; raw bytes need a name without .npy".into()),
        Some([1, _, low, high, rest @ ..]) => (u16::from_le_bytes([*low, *high]).into(), rest),
        Some([2 | 3, _, a, b, c, d, rest @ ..]) => (u32::from_le_bytes([*a, *b, *c, *d]), rest),
        Some([version @ (0 | 4..), ..]) => {
            return Err(format!("it has NumPy's format {version}, and only 1 to 3 are known"));
        }
        Some(_) => (u32::MAX, &[][..]),
    };
    Ok(rest.get(..len as usize).ok_or("its NumPy header is cut short")?.trim_ascii_end())
}

/// Refuses what the library would allocate, recurse or overflow on before it looks any further.
fn check_header(text: &[u8]) -> Result<(), String> {
    let count = |brackets: &[u8]| text.iter().filter(|byte| brackets.contains(byte)).count();
    if text.windows(2).any(|pair| pair == b"[(") {
        return Err(FIELDS.into());
    }
    // The unit of a date is in square brackets.
    if text.len() > MAX_HEADER_BYTES || count(b"([{") > 3 {
        return Err("its NumPy header is damaged".into());
    }
    let mut numbers = text
        .split(|byte| !byte.is_ascii_alphanumeric() && *byte != b'_')
        .filter(|word| word.first().is_some_and(u8::is_ascii_digit));
    let size = numbers.try_fold(1u64, |size, word| {
        size.checked_mul(str::from_utf8(word).ok()?.parse::<u64>().ok()?.max(1))
    });
    size.map(drop).ok_or_else(|| "its dimensions are impossible".into())
}

fn quoted_type(text: &[u8]) -> Option<&str> {
    let (_, rest) = str::from_utf8(text).ok()?.split_once("'descr': '")?;
    Some(rest.split_once('\'')?.0)
}

fn row_major(bytes: &[u8], shape: &Shape, strides: &[u64]) -> Vec<u8> {
    let size = shape.element().size();
    let source = |mut index: usize| {
        let steps = shape.dimensions().iter().zip(strides).rev().map(|(&len, &stride)| {
            let step = index % len;
            index /= len;
            step * stride as usize
        });
        steps.sum::<usize>() * size
    };
    let mut rows = Vec::with_capacity(bytes.len());
    for index in 0..bytes.len() / size {
        rows.extend_from_slice(&bytes[source(index)..][..size]);
    }
    rows
}
