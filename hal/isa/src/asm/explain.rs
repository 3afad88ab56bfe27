//! Says why some text is no operation, and what was expected in its place.

use std::collections::BTreeSet;

use super::AssembleError;
use super::cursor::{Cursor, is_word};
use crate::reference::{form, register_ranges};
use crate::table::{Class, Number, Operation, Row, Table};
use crate::{Generation, RelocateError};

/// How many forms or names a message offers.
const MAX_OFFERS: usize = 6;

pub(super) enum Problem {
    Expected(char),
    End,
    NotInClass(Class),
    OutOfRange(i64, Number),
    Other(AssembleError),
}

/// Why a row does not match.
pub(super) struct Mismatch<'a> {
    /// How far the row did match. The row that gets furthest explains the error.
    pub(super) progress: usize,
    pub(super) at: Cursor<'a>,
    pub(super) problem: Problem,
}

impl<'a> Mismatch<'a> {
    pub(super) fn new(at: Cursor<'a>, problem: Problem) -> Self {
        Self { progress: at.offset, at, problem }
    }
}

fn mnemonic_of(row: &Row) -> &'static str {
    row.text.split(' ').next().unwrap_or_default()
}

/// "`a`, `b` or `c`", with at most [`MAX_OFFERS`] of them.
fn offer(choices: BTreeSet<String>) -> String {
    let mut shown: Vec<_> = choices.iter().take(MAX_OFFERS).map(|it| format!("`{it}`")).collect();
    let last = match choices.len() - shown.len() {
        0 => shown.pop().unwrap_or_default(),
        more => format!("{more} more in docs/isa"),
    };
    if shown.is_empty() { last } else { format!("{} or {last}", shown.join(", ")) }
}

/// The error for the operation at `start`, which no row matches.
pub(super) fn explain(
    generation: Generation,
    start: Cursor<'_>,
    mut mismatches: Vec<Mismatch<'_>>,
) -> AssembleError {
    let typed = { start }.take_while(|c| !c.is_whitespace() && c != ';');
    let mnemonic = typed.to_ascii_lowercase();
    let rows = Table::of(generation).rows().filter(|row| mnemonic_of(row) == mnemonic);
    let forms: BTreeSet<_> = rows.map(form).collect();
    mismatches.retain(|mismatch| mismatch.progress > start.offset + typed.len());
    let furthest = mismatches.iter().map(|mismatch| mismatch.progress).max();
    mismatches.retain(|mismatch| Some(mismatch.progress) == furthest);
    match expectation(mismatches) {
        Some(error) => error,
        None if typed.is_empty() => start.error("expected an operation"),
        None if forms.is_empty() => start.error(unknown(generation, &mnemonic)),
        None => {
            start.error(format!("`{mnemonic}` needs other operands; expected {}", offer(forms)))
        }
    }
}

fn unknown(generation: Generation, mnemonic: &str) -> String {
    let mnemonics =
        |generation| Table::of(generation).rows().map(mnemonic_of).filter(|it| !it.contains('{'));
    let mut message = format!("unknown operation `{}`", mnemonic.escape_debug());
    if let Some(other) =
        Generation::ALL.into_iter().find(|&other| mnemonics(other).any(|it| it == mnemonic))
    {
        message += &format!(", which {other} has but {generation} lacks");
    }
    // The same stem with another suffix, or a slip of one letter.
    let stem = mnemonic.split('.').next();
    let is_near = |known: &&str| {
        known.split('.').next() == stem
            || known.len().abs_diff(mnemonic.len()) <= 1
                && strsim::osa_distance(known, mnemonic) == 1
    };
    let near: BTreeSet<_> = mnemonics(generation).filter(is_near).map(String::from).collect();
    if near.is_empty() {
        format!("{message}; expected one of those in docs/isa")
    } else {
        format!("{message}; expected {}", offer(near))
    }
}

/// What the rows that got furthest wanted next.
fn expectation(mismatches: Vec<Mismatch<'_>>) -> Option<AssembleError> {
    let (mut wanted, mut registers) = (BTreeSet::new(), Vec::new());
    let (mut place, mut widest) = (None, None);
    for Mismatch { at, problem, .. } in mismatches {
        place = Some(at);
        match problem {
            Problem::Other(error) => return Some(error),
            Problem::OutOfRange(value, number) => {
                let (min, max, step) = (number.min(), number.max(), number.scale);
                widest = widest.max(Some((max - min, min, max, step, value, at.offset)));
            }
            Problem::Expected(mark) if is_word(mark) => {}
            Problem::Expected(mark) => wanted.extend([format!("`{mark}`")]),
            Problem::End => wanted.extend(["the end of the operation".to_owned()]),
            Problem::NotInClass(class) => registers.extend(class),
        }
    }
    let mut place = place?;
    if let Some((_, min, max, step, value, offset)) = widest {
        place.offset = offset;
        return Some(place.error(RelocateError::OutOfRange { value, min, max, step }.to_string()));
    }
    let wanted: Vec<_> = register_ranges(&registers).into_iter().chain(wanted).collect();
    match wanted.as_slice() {
        [] => None,
        [only] => Some(place.error(format!("expected {only}"))),
        _ => Some(place.error(format!("expected one of {}", wanted.join(", ")))),
    }
}

/// The message for operations that fit no bundle. Each has its `choices` of encoding.
pub(super) fn no_format(table: &Table, choices: &[&[Operation]]) -> String {
    let slots = |choices: &&[Operation]| {
        let names: BTreeSet<_> = choices.iter().map(|it| table.slots[it.row.slot].name).collect();
        Vec::from_iter(names).join(" or ")
    };
    let slots: Vec<_> = choices.iter().map(slots).collect();
    format!("no bundle format has a slot for each of these: {}", slots.join("; "))
}
