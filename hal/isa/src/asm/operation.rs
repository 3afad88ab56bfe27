//! Matches the text of one operation against the table's rows.

use super::AssembleError;
use super::cursor::{Cursor, is_word};
use super::explain::{Mismatch, Problem, explain};
use super::expression::{Constants, Expression};
use crate::Generation;
use crate::table::{Class, Kind, Number, Operation, Row, Table, pieces};

/// One operation of the source.
pub(super) struct Parsed<'a> {
    /// Every way to encode it. They differ mostly in their slot.
    pub(super) choices: Vec<Operation>,
    /// What its first number will be, once the symbol in it is known.
    pub(super) symbolic: Option<Expression<'a>>,
}

impl Parsed<'_> {
    /// Whether it is a branch whose target is not just a symbol.
    pub(super) fn jumps_to_a_number(&self) -> bool {
        let is_direct = |row: &Row| row.is_branch() && row.first_number().is_some();
        self.choices.iter().any(|choice| is_direct(choice.row))
            && self.symbolic.is_none_or(|target| target.number != 0)
    }
}

struct Match<'a> {
    word: u128,
    symbolic: Option<Expression<'a>>,
    cursor: Cursor<'a>,
    /// Whether `[p0]` was taken for `[p0, #0]`.
    implies_offset: bool,
}

/// Reads one operation, up to the next `;` or the end of the line.
pub(super) fn parse<'a>(
    generation: Generation,
    cursor: &mut Cursor<'a>,
    constants: &Constants<'_>,
) -> Result<Parsed<'a>, AssembleError> {
    let start = cursor.skip_blanks();
    let stem = { start }.take_while(is_word).to_ascii_lowercase();
    let (mut matches, mut mismatches) = (Vec::new(), Vec::new());
    // Most rows differ in their first letter, which takes no call to see.
    let first = stem.bytes().next();
    let has_stem = |text: &str| {
        first.is_none_or(|it| text.as_bytes().first() == Some(&it)) && text.starts_with(&stem)
    };
    for row in Table::of(generation).rows().filter(|row| has_stem(row.text)) {
        match match_row(row, start, constants) {
            Ok(found) => matches.push((row, found)),
            Err(mismatch) => mismatches.push(mismatch),
        }
    }
    let implies_offset = matches.iter().all(|(_, found)| found.implies_offset);
    let mut parsed = Parsed { choices: Vec::new(), symbolic: None };
    for (row, found) in matches.into_iter().filter(|(_, it)| it.implies_offset == implies_offset) {
        parsed.choices.extend(Operation::decode(row, found.word));
        (parsed.symbolic, *cursor) = (found.symbolic, found.cursor);
    }
    if parsed.choices.is_empty() {
        return Err(explain(generation, start, mismatches));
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
    let mut found = Match { word: row.pattern.bits, symbolic: None, cursor, implies_offset: false };
    // Few rows have a tied operand.
    let is_tied = row.operands.iter().any(|operand| matches!(operand.kind, Kind::Tied(_)));
    let mut registers = vec![None; if is_tied { row.operands.len() } else { 0 }];
    for (literal, name) in pieces(row.text) {
        let index = row.operands.iter().position(|operand| Some(operand.name) == name);
        if let Some(operand) = index.map(|index| &row.operands[index])
            && let (", #", "o", Kind::Number(number)) = (literal, operand.name, operand.kind)
            && let Some(zero) = number.encode(0).filter(|_| { found.cursor }.eat(']'))
        {
            (found.word, found.implies_offset) = (operand.field.set(found.word, zero), true);
            continue;
        }
        match_literal(literal, &mut found.cursor)?;
        let Some(index) = index else { continue };
        let operand = &row.operands[index];
        let bits = match operand.kind {
            Kind::Class(class) => {
                let code = match_class(class, &mut found.cursor)?;
                if is_tied {
                    registers[index] = Some(&class[code..=code]);
                }
                code as u128
            }
            Kind::Fixed(register) => {
                match_literal(register.name, &mut found.cursor)?;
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
            _ if cursor.rest().starts_with(|c: char| c.eq_ignore_ascii_case(&expected)) => {
                cursor.offset += 1
            }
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
        .filter_map(|(code, entry)| {
            let name = &entry.as_ref()?.name;
            // The last letter rules out most.
            let (text, bytes) = (rest.as_bytes().get(..name.len())?, name.as_bytes());
            let differ = |a: Option<&u8>, b: Option<&u8>| a.map(|a| a | 32) != b.map(|b| b | 32);
            if differ(text.last(), bytes.last()) || !text.eq_ignore_ascii_case(bytes) {
                return None;
            }
            Some((code, rest.get(name.len()..)?))
        })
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
