//! Matches the text of one operation against the table's rows.

use std::collections::BTreeSet;

use super::AssembleError;
use super::cursor::{Constants, Cursor, Expression, is_word};
use crate::table::{Class, Kind, Number, Operation, Row, Table, pieces};

/// One operation of the source.
pub(super) struct Parsed<'a> {
    /// Every way to encode it. They differ mostly in their slot.
    pub(super) choices: Vec<Operation>,
    /// What its first number will be, once the symbol in it is known.
    pub(super) symbolic: Option<Expression<'a>>,
}

enum Problem {
    Expected(char),
    End,
    NotInClass(Class),
    OutOfRange(i64, Number),
    Other(AssembleError),
}

/// Why a row does not match.
struct Mismatch<'a> {
    /// How far the row did match. The row that gets furthest explains the error.
    progress: usize,
    at: Cursor<'a>,
    problem: Problem,
}

impl<'a> Mismatch<'a> {
    fn new(at: Cursor<'a>, problem: Problem) -> Self {
        Self { progress: at.offset, at, problem }
    }
}

struct Match<'a> {
    word: u128,
    symbolic: Option<Expression<'a>>,
    cursor: Cursor<'a>,
}

/// Reads one operation, up to the next `;` or the end of the line.
pub(super) fn parse<'a>(
    table: &'static Table,
    cursor: &mut Cursor<'a>,
    constants: &Constants<'_>,
) -> Result<Parsed<'a>, AssembleError> {
    let start = cursor.skip_blanks();
    let mnemonic = { start }.take_while(|c| !c.is_whitespace() && c != ';');
    let stem = { start }.take_while(is_word);
    let mut parsed = Parsed { choices: Vec::new(), symbolic: None };
    let mut mismatches = Vec::new();
    for row in table.rows().filter(|row| row.text.starts_with(stem)) {
        match match_row(row, start, constants) {
            Ok(found) => {
                parsed.choices.extend(Operation::decode(row, found.word));
                (parsed.symbolic, *cursor) = (found.symbolic, found.cursor);
            }
            Err(mismatch) => mismatches.push(mismatch),
        }
    }
    if parsed.choices.is_empty() {
        let known = |mismatch: &Mismatch<'_>| mismatch.progress > start.offset + mnemonic.len();
        return Err(explain(mismatches.into_iter().filter(known).collect()).unwrap_or_else(|| {
            let exists = table.rows().any(|row| row.text.split(' ').next() == Some(mnemonic));
            start.error(match (mnemonic, exists) {
                ("", _) => "expected an operation".to_owned(),
                (_, true) => format!("`{mnemonic}` needs operands"),
                (_, false) => format!("unknown operation `{}`", mnemonic.escape_debug()),
            })
        }));
    }
    if parsed.symbolic.is_some() {
        // The value is not known yet, so leave it the most room.
        let room = |choice: &Operation| choice.row.first_number().map(|(_, bits, _)| bits.width());
        let most = parsed.choices.iter().filter_map(room).max();
        parsed.choices.retain(|choice| room(choice) == most);
    }
    Ok(parsed)
}

fn match_row<'a>(
    row: &Row,
    cursor: Cursor<'a>,
    constants: &Constants<'_>,
) -> Result<Match<'a>, Mismatch<'a>> {
    let mut found = Match { word: row.pattern.bits, symbolic: None, cursor };
    let mut registers = vec![None; row.operands.len()];
    for (literal, name) in pieces(row.text) {
        match_literal(literal, &mut found.cursor)?;
        let Some(index) = row.operands.iter().position(|operand| Some(operand.name) == name) else {
            continue;
        };
        let operand = &row.operands[index];
        let bits = match operand.kind {
            Kind::Class(class) => {
                let code = match_class(class, &mut found.cursor)?;
                registers[index] = Some(&class[code..=code]);
                code as u128
            }
            Kind::Fixed(register) => {
                match_literal(&register.name, &mut found.cursor)?;
                continue;
            }
            Kind::Tied(other) => {
                match_class(registers[other].unwrap_or_default(), &mut found.cursor)?;
                continue;
            }
            Kind::Number(number) => {
                let is_first = row.first_number().is_some_and(|(first, ..)| first == index);
                match_number(number, is_first, constants, &mut found)?
            }
        };
        found.word = operand.field.set(found.word, bits);
    }
    let end = found.cursor;
    if found.cursor.at_end() || found.cursor.rest().starts_with(';') {
        Ok(found)
    } else {
        Err(Mismatch::new(if end.splits_word() { end } else { found.cursor }, Problem::End))
    }
}

fn match_literal<'a>(literal: &str, cursor: &mut Cursor<'a>) -> Result<(), Mismatch<'a>> {
    for expected in literal.chars() {
        if matches!(expected, ' ' | ',' | '[' | ']') {
            cursor.skip_blanks();
        }
        match expected {
            ' ' if !cursor.splits_word() && !cursor.rest().starts_with('.') => {}
            _ if cursor.rest().starts_with(expected) => cursor.offset += 1,
            _ => return Err(Mismatch::new(*cursor, Problem::Expected(expected))),
        }
        if expected == '[' {
            cursor.skip_blanks();
        }
    }
    Ok(())
}

/// Gives the lowest code of the longest entry that stands at the cursor.
fn match_class<'a>(class: Class, cursor: &mut Cursor<'a>) -> Result<usize, Mismatch<'a>> {
    let rest = cursor.rest();
    let entries = class.iter().enumerate().rev();
    let (code, len) = entries
        .filter_map(|(code, entry)| Some((code, rest.strip_prefix(&entry.as_ref()?.name)?)))
        .filter(|(_, after)| !after.starts_with(is_word))
        .map(|(code, after)| (code, rest.len() - after.len()))
        .max_by_key(|&(_, len)| len)
        .ok_or(Mismatch::new(*cursor, Problem::NotInClass(class)))?;
    cursor.offset += len;
    Ok(code)
}

fn match_number<'a>(
    number: Number,
    may_be_symbolic: bool,
    constants: &Constants<'_>,
    found: &mut Match<'a>,
) -> Result<u128, Mismatch<'a>> {
    let at = found.cursor;
    let expression = found.cursor.expression(constants);
    let fail = |problem| Mismatch { progress: found.cursor.offset, at, problem };
    let expression = expression.map_err(|error| fail(Problem::Other(error)))?;
    match expression.symbol {
        None => number
            .encode(expression.number)
            .ok_or_else(|| fail(Problem::OutOfRange(expression.number, number))),
        Some(_) if may_be_symbolic => {
            found.symbolic = Some(expression);
            Ok(0)
        }
        Some(name) => Err(fail(Problem::Other(at.error(format!(
            "`{name}` is not a constant, and only an operation's first number can be a symbol"
        ))))),
    }
}

fn explain(mismatches: Vec<Mismatch<'_>>) -> Option<AssembleError> {
    let furthest = mismatches.iter().map(|mismatch| mismatch.progress).max()?;
    let mut wanted = BTreeSet::new();
    let mut registers = BTreeSet::new();
    let mut place = None;
    for Mismatch { at, problem, .. } in mismatches.into_iter().filter(|m| m.progress == furthest) {
        place = Some(at);
        match problem {
            Problem::Other(error) => return Some(error),
            Problem::OutOfRange(value, number) => {
                let (min, max, step) = (number.min(), number.max(), number.scale);
                let error = crate::RelocateError::OutOfRange { value, min, max, step };
                return Some(at.error(error.to_string()));
            }
            Problem::Expected(mark) if is_word(mark) => {}
            Problem::Expected(mark) => wanted.extend([format!("`{mark}`")]),
            Problem::End => wanted.extend(["the end of the operation".to_owned()]),
            Problem::NotInClass(class) => {
                registers.extend(class.iter().flatten().map(|entry| split_index(&entry.name)));
            }
        }
    }
    let wanted: Vec<_> = ranges(registers).into_iter().chain(wanted).collect();
    Some(place?.error(match wanted.as_slice() {
        [] => "no form of this operation takes such an operand".to_owned(),
        [only] => format!("expected {only}"),
        _ => format!("expected one of {}", wanted.join(", ")),
    }))
}

fn split_index(name: &str) -> (&str, Option<u32>) {
    let prefix = name.trim_end_matches(|c: char| c.is_ascii_digit());
    (prefix, name[prefix.len()..].parse().ok())
}

/// Shortens sorted register names to the likes of `r0-r15`.
fn ranges(names: BTreeSet<(&str, Option<u32>)>) -> Vec<String> {
    let names: Vec<_> = names.into_iter().collect();
    let show = |(prefix, index): &(&str, Option<u32>)| match index {
        Some(index) => format!("{prefix}{index}"),
        None => (*prefix).to_owned(),
    };
    names
        .chunk_by(|a, b| a.0 == b.0 && a.1.map(|index| index + 1) == b.1)
        .map(|run| match run {
            [first, .., last] => format!("{}-{}", show(first), show(last)),
            _ => run.iter().map(show).collect(),
        })
        .collect()
}
