//! Integer expressions, with Rust's operators and their precedence.

use std::collections::HashMap;

use super::Result;
use super::cursor::{Cursor, is_in_name};
use crate::parse_integer;

/// How many brackets and signs may enclose a term.
const MAX_DEPTH: u32 = 32;

/// Loosest first.
const OPERATORS: [&[&str]; 6] =
    [&["|"], &["^"], &["&"], &["<<", ">>"], &["+", "-"], &["*", "/", "%"]];

/// Names that `.equ` has given to numbers.
pub(super) type Constants<'a> = HashMap<&'a str, i64>;

/// A number, or a symbol plus a number.
#[derive(Clone, Copy)]
pub(super) struct Expression<'a> {
    pub(super) symbol: Option<&'a str>,
    pub(super) number: i64,
    pub(super) at: Cursor<'a>,
}

impl<'a> Expression<'a> {
    fn apply(self, operator: &str, right: Self) -> Result<Self> {
        let symbol = match (self.symbol, operator, right.symbol) {
            (None, _, None) => None,
            (symbol, "+" | "-", None) | (None, "+", symbol) => symbol,
            (Some(name), _, None) | (_, _, Some(name)) => {
                return Err(right.at.error(format!(
                    "`{name}` is not a constant, and an expression can only add one symbol to a number"
                )));
            }
        };
        let (a, b) = (self.number, right.number);
        let shift = u32::try_from(b).ok();
        let number = match operator {
            "|" => Some(a | b),
            "^" => Some(a ^ b),
            "&" => Some(a & b),
            "<<" => shift.and_then(|bits| a.checked_mul(2_i64.checked_pow(bits)?)),
            ">>" => shift.and_then(|bits| a.checked_shr(bits)),
            "+" => a.checked_add(b),
            "-" => a.checked_sub(b),
            "*" => a.checked_mul(b),
            "/" => a.checked_div(b),
            _ => a.checked_rem(b),
        };
        let number = number
            .ok_or_else(|| right.at.error(format!("{a} {operator} {b} has no value of 64 bits")))?;
        Ok(Self { symbol, number, ..self })
    }
}

impl<'a> Cursor<'a> {
    /// Reads an expression of numbers and constants, to which one symbol may be added.
    pub(super) fn expression(&mut self, constants: &Constants<'_>) -> Result<Expression<'a>> {
        self.binary(constants, 0, 0)
    }

    /// Reads an expression whose value must be known now and lie in `min..=max`.
    pub(super) fn constant(
        &mut self,
        constants: &Constants<'_>,
        min: i64,
        max: i64,
    ) -> Result<i64> {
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

    fn binary(
        &mut self,
        constants: &Constants<'_>,
        level: usize,
        depth: u32,
    ) -> Result<Expression<'a>> {
        let Some(operators) = OPERATORS.get(level) else { return self.term(constants, depth) };
        let mut left = self.binary(constants, level + 1, depth)?;
        while let Some(operator) =
            operators.iter().find(|it| self.skip_blanks().rest().starts_with(**it))
        {
            self.offset += operator.len();
            left = left.apply(operator, self.binary(constants, level + 1, depth)?)?;
        }
        Ok(left)
    }

    fn term(&mut self, constants: &Constants<'_>, depth: u32) -> Result<Expression<'a>> {
        let at = self.skip_blanks();
        let number = |number| Expression { symbol: None, number, at };
        if depth == MAX_DEPTH {
            return Err(at.error(format!("an expression can nest only {MAX_DEPTH} deep")));
        }
        for (sign, left, operator) in [('-', 0, "-"), ('+', 0, "+"), ('~', -1, "^")] {
            if self.eat(sign) {
                return number(left).apply(operator, self.term(constants, depth + 1)?);
            }
        }
        if self.eat('(') {
            let inner = self.binary(constants, 0, depth + 1)?;
            return if self.eat(')') {
                Ok(Expression { at, ..inner })
            } else {
                Err(self.error("expected `)`"))
            };
        }
        match self.take_while(is_in_name) {
            "" => Err(at.error("expected a number or a name")),
            term if term.starts_with(|c: char| c.is_ascii_digit()) => {
                let value = parse_integer(term).map(number);
                value.ok_or_else(|| {
                    at.error(format!(
                        "`{term}` is not a valid number; expected an integer of 64 bits"
                    ))
                })
            }
            name => Ok(constants
                .get(name)
                .map_or(Expression { symbol: Some(name), ..number(0) }, |&it| number(it))),
        }
    }
}
