//! Bounds-checked reading of a part of a file, with errors that say where.

use std::cell::Cell;
use std::fmt::{Display, Write};
use std::ops::Range;
use std::sync::Arc;

use crate::{ProgramError, Result};

/// A file under examination.
pub(crate) struct Source {
    bytes: Arc<Vec<u8>>,
    /// Tables may point at the same bytes many times. Parsers pay from this for what they follow,
    /// which keeps time and memory in proportion to the file.
    budget: Cell<u64>,
}

impl Source {
    pub(crate) fn new(bytes: Vec<u8>) -> Self {
        let budget = Cell::new((bytes.len() as u64).saturating_mul(16).saturating_add(4 << 20));
        Self { bytes: Arc::new(bytes), budget }
    }

    pub(crate) fn whole(&self) -> Region<'_> {
        Region { source: self, start: 0, bytes: &self.bytes, what: "file" }
    }
}

/// A named run of a file's bytes. Offsets given to it count from its own start.
#[derive(Clone, Copy)]
pub(crate) struct Region<'a> {
    source: &'a Source,
    start: usize,
    bytes: &'a [u8],
    what: &'static str,
}

impl<'a> Region<'a> {
    pub(crate) fn bytes(self) -> &'a [u8] {
        self.bytes
    }

    pub(crate) fn len(self) -> u64 {
        self.bytes.len() as u64
    }

    /// The whole file, for results that borrow from it.
    pub(crate) fn file(self) -> Arc<Vec<u8>> {
        Arc::clone(&self.source.bytes)
    }

    /// Where the region lies in [`Self::file`].
    pub(crate) fn span(self) -> Range<usize> {
        self.start..self.start + self.bytes.len()
    }

    pub(crate) fn named(self, what: &'static str) -> Self {
        Self { what, ..self }
    }

    /// The region with its `text` in place of its bytes. Offsets then count bytes of UTF-8.
    pub(crate) fn decoded(self, text: &'a str) -> Self {
        Self { bytes: text.as_bytes(), ..self }
    }

    /// The error for a fault at `offset`.
    pub(crate) fn invalid(self, offset: u64, cause: impl Display) -> ProgramError {
        let offset = (self.start as u64).saturating_add(offset);
        ProgramError::InvalidBinary {
            place: format!("{} at byte {offset:#x}", self.what),
            cause: cause.to_string(),
        }
    }

    /// The `len` bytes at `offset`, which hold a `what`.
    pub(crate) fn part(self, what: &'static str, offset: u64, len: u64) -> Result<Self> {
        match offset.checked_add(len) {
            Some(end) if end <= self.len() => {
                let range = offset as usize..end as usize;
                let start = self.start + range.start;
                Ok(Self { source: self.source, start, bytes: &self.bytes[range], what })
            }
            _ => Err(self.named(what).invalid(
                offset,
                format_args!(
                    "needs {len} bytes, but the {} has only {} left; is the file cut short?",
                    self.what,
                    self.len().saturating_sub(offset)
                ),
            )),
        }
    }

    /// Everything from `offset` on.
    pub(crate) fn rest(self, what: &'static str, offset: u64) -> Result<Self> {
        self.part(what, offset, self.len().saturating_sub(offset))
    }

    /// `count` records of `size` bytes from `offset` on.
    pub(crate) fn table(
        self,
        what: &'static str,
        offset: u64,
        count: u64,
        size: u64,
    ) -> Result<impl Iterator<Item = Self> + use<'a>> {
        let table = self.part(what, offset, count.saturating_mul(size))?.followed()?;
        Ok((0..count).filter_map(move |n| table.part(what, n * size, size).ok()))
    }

    /// Pays for working through the region.
    pub(crate) fn followed(self) -> Result<Self> {
        self.spend(self.len())?;
        Ok(self)
    }

    /// Pays for `bytes` of work or memory that the file asks for.
    pub(crate) fn spend(self, bytes: u64) -> Result<()> {
        let left = self
            .source
            .budget
            .get()
            .checked_sub(bytes)
            .ok_or_else(|| self.invalid(0, "the file describes far more data than it holds"))?;
        self.source.budget.set(left);
        Ok(())
    }

    fn array<const N: usize>(self, offset: u64) -> Result<[u8; N]> {
        let field = usize::try_from(offset).ok().and_then(|at| self.bytes.get(at..)?.first_chunk());
        field.copied().ok_or_else(|| {
            self.invalid(
                offset,
                format_args!("ends before a field of {N} bytes; is the file cut short?"),
            )
        })
    }

    pub(crate) fn u8(self, offset: u64) -> Result<u8> {
        self.array(offset).map(u8::from_le_bytes)
    }

    pub(crate) fn u16(self, offset: u64) -> Result<u16> {
        self.array(offset).map(u16::from_le_bytes)
    }

    pub(crate) fn u32(self, offset: u64) -> Result<u32> {
        self.array(offset).map(u32::from_le_bytes)
    }

    pub(crate) fn u64(self, offset: u64) -> Result<u64> {
        self.array(offset).map(u64::from_le_bytes)
    }

    /// Word number `index`, widened for use as an offset or a count.
    pub(crate) fn word(self, index: u64) -> Result<u64> {
        self.u32(index.saturating_mul(4)).map(u64::from)
    }

    /// The text at `offset`, up to a zero byte or the region's end, made safe to print.
    pub(crate) fn text(self, offset: u64) -> Result<String> {
        let rest = self.rest("name", offset)?;
        let len = rest.bytes.iter().position(|&byte| byte == 0).unwrap_or(rest.bytes.len());
        rest.spend(len as u64)?;
        Ok(printable(&rest.bytes[..len]))
    }
}

/// `bytes` as text with everything escaped that could steer a terminal.
pub fn printable(bytes: &[u8]) -> String {
    if bytes.iter().all(|byte| matches!(byte, b' '..=b'~'))
        && let Ok(plain) = str::from_utf8(bytes)
    {
        return plain.into();
    }
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for letter in chunk.valid().chars() {
            match letter {
                ' '..='~' => text.push(letter),
                _ => text.extend(letter.escape_debug()),
            }
        }
        for byte in chunk.invalid() {
            let _ = write!(text, "\\x{byte:02x}");
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_escaped_once() {
        let text = printable(b"a\x1b[2J\n\xff\xe2\x80\xae\\ \xc3\xa9");
        assert_eq!(text, r"a\u{1b}[2J\n\xff\u{202e}\ é");
        assert_eq!(printable(text.as_bytes()), text);
    }

    #[test]
    fn errors_give_the_offset_in_the_file() {
        let source = Source::new(vec![0; 64]);
        let section = source.whole().part("section", 16, 32).unwrap();
        let error = section.part("header", 24, 16).err().unwrap().to_string();
        assert!(error.contains("header at byte 0x28") && error.contains("only 8 left"), "{error}");
        assert!(section.part("header", u64::MAX, 2).is_err());
        assert!(section.table("entry", 0, u64::MAX, 40).is_err());
    }
}
