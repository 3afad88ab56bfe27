//! A position in the source, and the small things that can be read there.

use super::AssembleError;

#[derive(Clone, Copy)]
pub(super) struct Cursor<'a> {
    pub(super) line_number: usize,
    line: &'a str,
    pub(super) offset: usize,
}

pub(super) fn is_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

pub(super) fn is_in_name(c: char) -> bool {
    is_word(c) || c == '.' || c == '$'
}

/// What an editor may put at the start of a file. It takes no room.
const ZERO_WIDTH_SPACE: char = '\u{feff}';

impl<'a> Cursor<'a> {
    pub(super) fn new(line_number: usize, line: &'a str) -> Self {
        Self { line_number, line, offset: 0 }
    }

    pub(super) fn rest(&self) -> &'a str {
        &self.line[self.offset..]
    }

    pub(super) fn error(&self, message: impl Into<String>) -> AssembleError {
        let column =
            self.line[..self.offset].chars().filter(|&c| c != ZERO_WIDTH_SPACE).count() + 1;
        AssembleError { line: self.line_number, column, message: message.into() }
    }

    /// Whether this lies between two characters of one word.
    pub(super) fn splits_word(&self) -> bool {
        self.line[..self.offset].ends_with(is_word) && self.rest().starts_with(is_word)
    }

    pub(super) fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        let rest = self.rest();
        let taken = &rest[..rest.find(|c| !wanted(c)).unwrap_or(rest.len())];
        self.offset += taken.len();
        taken
    }

    pub(super) fn skip_blanks(&mut self) -> Self {
        self.take_while(|c| c.is_whitespace() || c == ZERO_WIDTH_SPACE);
        *self
    }

    pub(super) fn at_end(&mut self) -> bool {
        self.skip_blanks().rest().is_empty()
    }

    /// Steps over `mark` if it is the next thing after any blanks.
    pub(super) fn eat(&mut self, mark: char) -> bool {
        let found = self.skip_blanks().rest().starts_with(mark);
        self.offset += if found { mark.len_utf8() } else { 0 };
        found
    }

    pub(super) fn name(&mut self) -> Result<&'a str, AssembleError> {
        if !self.skip_blanks().rest().starts_with(|c: char| is_in_name(c) && !c.is_ascii_digit()) {
            return Err(self.error("expected a name"));
        }
        Ok(self.take_while(is_in_name))
    }
}
