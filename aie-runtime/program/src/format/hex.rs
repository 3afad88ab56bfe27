//! Words written as hexadecimal text, with line ends or commas between them.

use super::region::{Region, printable};
use crate::Result;

/// The lines that are not blank, trimmed, each with its offset in `bytes`.
pub(super) fn lines(bytes: &[u8]) -> impl Iterator<Item = (u64, &[u8])> {
    let mut next = 0;
    bytes.split(|byte| b"\r\n".contains(byte)).filter_map(move |line| {
        let offset = next;
        next += line.len() as u64 + 1;
        let line = line.trim_ascii();
        (!line.is_empty()).then_some((offset, line))
    })
}

/// What stands between line ends and commas, without comments, which start with `#` or `//`.
fn fields(bytes: &[u8]) -> impl Iterator<Item = (u64, &[u8])> {
    lines(bytes).flat_map(|(offset, line)| {
        let comment =
            (0..line.len()).find(|&at| matches!(line[at..], [b'#', ..] | [b'/', b'/', ..]));
        let code = line[..comment.unwrap_or(line.len())].trim_ascii_end();
        // Only the last field may be empty: another is a word that has gone missing.
        let fields = code.split_inclusive(|&byte| byte == b',');
        fields.map(move |field| (offset, field.strip_suffix(b",").unwrap_or(field).trim_ascii()))
    })
}

/// The value of a line of eight digits. Fewer are taken only after `0x`, since a bare short line
/// is what a file cut short ends with.
pub(super) fn word(line: &[u8]) -> Option<u32> {
    let digits = match line {
        [b'0', b'x' | b'X', digits @ ..] if (1..=8).contains(&digits.len()) => digits,
        _ if line.len() == 8 => line,
        _ => return None,
    };
    digits.iter().try_fold(0, |value, &digit| Some(value << 4 | char::from(digit).to_digit(16)?))
}

/// As [`word`], with an error that quotes the line, which lies at `offset` in `text`.
pub(super) fn expect_word(text: Region<'_>, offset: u64, line: &[u8]) -> Result<u32> {
    word(line).ok_or_else(|| {
        let before = text.bytes().iter().take(offset as usize);
        let number = before.filter(|&&byte| byte == b'\n').count() + 1;
        let quoted = printable(&line[..line.len().min(24)]);
        text.invalid(
            offset,
            format_args!("line {number}, `{quoted}`, is not a word of eight hexadecimal digits"),
        )
    })
}

/// Whether the first field is a word.
pub(super) fn recognise(bytes: &[u8]) -> bool {
    fields(bytes).next().is_some_and(|(_, line)| word(line).is_some())
}

/// The words as little-endian bytes.
pub(super) fn decode(text: Region<'_>) -> Result<Vec<u8>> {
    let text = text.named("hexadecimal text");
    let mut bytes = Vec::new();
    for (offset, line) in fields(text.bytes()) {
        bytes.extend(expect_word(text, offset, line)?.to_le_bytes());
    }
    Ok(bytes)
}
