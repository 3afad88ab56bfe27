//! A position in the source, and the small things that can be read there.

use std::collections::HashMap;

use super::AssembleError;
use crate::parse_integer;

/// Names that `.equ` has given to numbers.
pub(super) type Constants<'a> = HashMap<&'a str, i64>;

/// A number, or a symbol plus a number.
#[derive(Clone, Copy)]
pub(super) struct Expression<'a> {
    pub(super) symbol: Option<&'a str>,
    pub(super) number: i64,
    pub(super) at: Cursor<'a>,
}

#[derive(Clone, Copy)]
pub(super) struct Cursor<'a> {
    line_number: usize,
    line: &'a str,
    pub(super) offset: usize,
}

pub(super) fn is_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// What an editor may put at the start of a file. It takes no room.
const ZERO_WIDTH_SPACE: char = '\u{feff}';

impl<'a> Cursor<'a> {
    pub(super) fn new(line_number: usize, line: &'a str) -> Self {
        Self { line_number, line: line.split("//").next().unwrap_or(line), offset: 0 }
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
        if !self.skip_blanks().rest().starts_with(|c: char| is_word(c) && !c.is_ascii_digit()) {
            return Err(self.error("expected a name"));
        }
        Ok(self.take_while(is_word))
    }

    /// Reads numbers, constants and at most one symbol, joined by `+` and `-`.
    pub(super) fn expression(
        &mut self,
        constants: &Constants<'_>,
    ) -> Result<Expression<'a>, AssembleError> {
        let mut sum = Expression { symbol: None, number: 0, at: self.skip_blanks() };
        let mut negative = self.eat('-');
        loop {
            let at = self.skip_blanks();
            let term = self.take_while(is_word);
            let value = if term.is_empty() {
                return Err(at.error("expected a number or a name"));
            } else if term.starts_with(|c: char| c.is_ascii_digit()) {
                parse_integer(term)
                    .ok_or_else(|| at.error(format!("`{term}` is not a valid number")))?
            } else if let Some(&value) = constants.get(term) {
                value
            } else if negative || sum.symbol.replace(term).is_some() {
                return Err(at.error("an expression can only add one symbol to a number"));
            } else {
                0
            };
            let total = if negative {
                sum.number.checked_sub(value)
            } else {
                sum.number.checked_add(value)
            };
            sum.number = total.ok_or_else(|| at.error("the sum overflows"))?;
            negative = self.eat('-');
            if !negative && !self.eat('+') {
                return Ok(sum);
            }
        }
    }

    /// Reads an expression whose value must be known now and lie in `min..=max`.
    pub(super) fn constant(
        &mut self,
        constants: &Constants<'_>,
        min: i64,
        max: i64,
    ) -> Result<i64, AssembleError> {
        match self.expression(constants)? {
            Expression { symbol: Some(name), at, .. } => {
                Err(at.error(format!("`{name}` is not a constant that `.equ` has defined")))
            }
            Expression { number, .. } if (min..=max).contains(&number) => Ok(number),
            Expression { number, at, .. } => {
                Err(at.error(format!("{number} is outside {min} to {max}")))
            }
        }
    }
}
