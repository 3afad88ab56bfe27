//! Rows of numbers as text, as `numpy.savetxt` and spreadsheets write them.

use std::io::{self, BufWriter, Write};

use aie_program::internal::{decode_text, printable};
use aie_program::{ElementType, bf16, f16};

use super::{Shape, Tensor};

pub(super) const UNTYPED: &str = "it is text, and the type of its numbers is not known; give it as PATH:SHAPE, such as x.csv:i32[16], or name raw bytes .bin";

/// Above this, not every whole number has an `f64`.
const MAX_EXACT: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;

/// A spreadsheet's `#N/A`, `#DIV/0!` and the like are bad values, and start no comment.
fn without_comment(line: &str) -> &str {
    let Some((data, comment)) = line.split_once('#') else { return line };
    let word = comment.split([',', ';', '\t', ' ', '"']).next().unwrap_or_default();
    let is_code = word.starts_with(char::is_uppercase) && !word.contains(char::is_lowercase);
    if word == "N/A" || is_code && word.ends_with(['!', '?']) { line } else { data }
}

/// The lines that hold data, with their numbers.
fn rows(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let lines = text.lines().flat_map(|line| line.split('\r'));
    let has_data = |row: &str| row.contains(|c: char| !c.is_whitespace() && !",;\"".contains(c));
    (1..).zip(lines.map(without_comment)).filter(move |(_, row)| has_data(row))
}

/// What parts the fields, if not blanks. Beside semicolons or tabs, a comma is part of a number.
fn separator(text: &str) -> Option<char> {
    let (_, first) = rows(text).next()?;
    let is_padded = |separator: &char| *separator == '\t' && first.contains(",\t");
    [';', '\t', ','].into_iter().find(|it| first.trim().contains(*it) && !is_padded(it))
}

fn fields(row: &str, separator: Option<char>) -> Vec<&str> {
    fn unquoted(field: &str) -> &str {
        field.strip_prefix('"').and_then(|it| it.strip_suffix('"')).unwrap_or(field).trim()
    }
    let mut fields: Vec<&str> = match separator {
        Some(separator) => row.split(separator).map(str::trim).map(unquoted).collect(),
        None => row.split_whitespace().map(unquoted).collect(),
    };
    while fields.pop_if(|last| last.is_empty()).is_some() {}
    fields
}

/// Whether `bytes` are text that has several fields or lines, and ends in a row of numbers.
pub(super) fn is_numbers(bytes: &[u8]) -> bool {
    let is_text = |bytes| {
        let text = decode_text(bytes);
        (!text.contains(|c: char| c.is_control() && !c.is_ascii_whitespace())).then_some(text)
    };
    // The start rules out most binary files, which then need no copy.
    let Some(text) = is_text(&bytes[..bytes.len().min(256)]).and_then(|_| is_text(bytes)) else {
        return false;
    };
    rows(&text).last().is_some_and(|(_, row)| {
        let last = fields(row, separator(row));
        (last.len() > 1 || text.contains('\n')) && last.iter().all(|it| it.parse::<f64>().is_ok())
    })
}

/// A single row or column gives one dimension.
pub(super) fn read(bytes: &[u8], element: ElementType) -> Result<Tensor, String> {
    let text = decode_text(bytes);
    let (separator, mut bytes) = (separator(&text), Vec::new());
    let (mut height, mut first) = (0, None);
    for (line, row) in rows(&text) {
        let fields = fields(row, separator);
        for field in &fields {
            let number = encode(element, field).map_err(|fault| {
                let shown: String = field.chars().take(40).collect();
                format!("line {line}: `{}` {fault}", printable(shown.as_bytes()))
            })?;
            bytes.extend_from_slice(&number.to_le_bytes()[..element.size()]);
        }
        let (first_line, width) = *first.get_or_insert((line, fields.len()));
        if fields.len() != width {
            let count = fields.len();
            return Err(format!(
                "line {line} has {count} numbers, and line {first_line} has {width}"
            ));
        }
        height += 1;
    }
    let width = first.map_or(0, |(_, width)| width);
    let dimensions: &[usize] =
        if height > 1 && width > 1 { &[height, width] } else { &[height * width] };
    Ok(Tensor { shape: Shape::new(element, dimensions).map_err(|error| error.to_string())?, bytes })
}

/// The bits of the element that `field` spells. A fraction is rounded to the nearest.
fn encode(element: ElementType, field: &str) -> Result<u64, String> {
    let Ok(value) = field.parse::<f64>() else {
        return Err(match field {
            _ if field.starts_with('#') => "is a spreadsheet's error, and no number",
            "" => "stands where a number is missing",
            _ if field.contains(',') && !field.contains(char::is_alphabetic) => {
                "is not a number; use a decimal point, and nothing between thousands"
            }
            _ => {
                "is not a plain number; start a title or header with `# `, and name raw bytes .bin"
            }
        }
        .into());
    };
    let out_of_range = || format!("is outside the range of {element}");
    let (bits, rounded) = match element {
        ElementType::F64 => (value.to_bits(), value),
        ElementType::F32 => {
            let narrow = field.parse::<f32>().unwrap_or(value as f32);
            (narrow.to_bits().into(), narrow.into())
        }
        ElementType::F16 => (f16::from_f64(value).to_bits().into(), f16::from_f64(value).into()),
        ElementType::Bf16 => (bf16::from_f64(value).to_bits().into(), bf16::from_f64(value).into()),
        _ => {
            let whole = match field.parse::<i128>() {
                Ok(whole) => whole,
                Err(_) if value.fract() != 0.0 => return Err(format!("is not a whole {element}")),
                Err(_) if value.abs() < MAX_EXACT => value as i128,
                Err(_) => return Err("is too large to be exact in that form".into()),
            };
            let fits = decode_whole(element, whole as u64) == whole;
            return if fits { Ok(whole as u64) } else { Err(out_of_range()) };
        }
    };
    let overflows = rounded.is_infinite() && field.contains(|c: char| c.is_ascii_digit());
    if overflows { Err(out_of_range()) } else { Ok(bits) }
}

/// The integer whose bits are the low ones of `bits`.
fn decode_whole(element: ElementType, bits: u64) -> i128 {
    let spare = 64 - 8 * element.size();
    match element.name().starts_with('i') {
        true => ((bits << spare) as i64 >> spare).into(),
        false => (bits << spare >> spare).into(),
    }
}

/// One line for each run of the last dimension, or for each element of a vector.
pub(super) fn write(tensor: &Tensor, separator: char, output: &mut impl Write) -> io::Result<()> {
    let (element, mut output) = (tensor.shape.element(), BufWriter::new(output));
    let width = match tensor.shape.dimensions() {
        [_, .., last] => *last,
        _ => 1,
    };
    for (count, bytes) in (1usize..).zip(tensor.bytes.chunks(element.size())) {
        let bits = bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
        // `Debug` prints the shortest text that reads back the same.
        match element {
            ElementType::F64 => write!(output, "{:?}", f64::from_bits(bits)),
            ElementType::F32 => write!(output, "{:?}", f32::from_bits(bits as u32)),
            ElementType::F16 => write!(output, "{:?}", f16::from_bits(bits as u16).to_f32()),
            ElementType::Bf16 => write!(output, "{:?}", bf16::from_bits(bits as u16).to_f32()),
            _ => write!(output, "{}", decode_whole(element, bits)),
        }?;
        write!(output, "{}", if count.is_multiple_of(width) { '\n' } else { separator })?;
    }
    output.flush()
}
