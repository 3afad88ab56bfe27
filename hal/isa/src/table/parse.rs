//! Reads the text of the tables. `tables/README.md` gives the syntax.

use std::collections::HashMap;

use super::{
    Class, Field, Format, Kind, MemoryAccess, Number, Operand, Pattern, Register, Row, Slot, Span,
    Stages, Table,
};

type Text = &'static str;

#[derive(Default)]
struct Parser {
    table: Table,
    file_bytes: u16,
    class_entries: HashMap<Text, Vec<Option<&'static Register>>>,
    classes: HashMap<Text, Class>,
}

/// Builds a table from its layout and its operations, or gives the line at fault.
pub(super) fn table([layout, operations]: [Text; 2]) -> Result<Table, Text> {
    let mut parser = Parser::default();
    // Formats need the slots' widths, which the operations give.
    let (formats, definitions): (Vec<_>, Vec<_>) =
        lines(layout).partition(|line| line.starts_with("format"));
    for line in definitions {
        parser.definition(line).ok_or(line)?;
    }
    parser.classes =
        parser.class_entries.drain().map(|(name, entries)| (name, &*entries.leak())).collect();
    for line in lines(operations) {
        match line.strip_prefix("slot ") {
            Some(name) => parser.table.slots.push(Slot { name, width: 0, rows: Vec::new() }),
            None => parser.row(line).ok_or(line)?,
        }
    }
    for line in formats {
        parser.format(line).ok_or(line)?;
    }
    parser.table.formats.sort_by_key(|format| format.bytes);
    Ok(parser.table)
}

fn lines(text: Text) -> impl Iterator<Item = Text> {
    text.lines().filter_map(|line| line.split("//").next()).filter(|line| !line.trim().is_empty())
}

/// Expands `r0..3` and `lr*8`.
fn expand(items: impl Iterator<Item = Text>) -> Option<Vec<String>> {
    let mut names = Vec::new();
    for item in items {
        if let Some((name, count)) = item.split_once('*') {
            names.extend(std::iter::repeat_n(name.to_owned(), count.parse().ok()?));
        } else if let Some((first, last)) = item.split_once("..") {
            let (prefix, first) = first.split_at(first.find(|c: char| c.is_ascii_digit())?);
            let numbers = first.parse::<u32>().ok()?..=last.parse().ok()?;
            names.extend(numbers.map(|number| format!("{prefix}{number}")));
        } else {
            names.push(item.to_owned());
        }
    }
    Some(names)
}

fn positions_of(symbol: u8, pattern: &str) -> u128 {
    pattern.bytes().fold(0, |mask, byte| mask << 1 | u128::from(byte == symbol))
}

fn fixed_bits(pattern: &str) -> Pattern {
    let bits = positions_of(b'1', pattern);
    Pattern { mask: bits | positions_of(b'0', pattern), bits }
}

impl Parser {
    fn definition(&mut self, line: Text) -> Option<()> {
        let mut words = line.split_whitespace();
        match words.next()? {
            "scalars" => {
                let bits = words.next()?.parse().ok()?;
                expand(words)?.into_iter().for_each(|name| self.allocate(name, 4, Some(bits)));
            }
            "vectors" => {
                let len = words.next()?.parse().ok()?;
                self.file_bytes = self.file_bytes.next_multiple_of(32);
                expand(words)?.into_iter().for_each(|name| self.allocate(name, len, None));
            }
            "joined" => words.try_for_each(|item| self.join(item))?,
            keyword @ ("class" | "words") => {
                let entries = self.class_entries.entry(words.next()?).or_default();
                for name in expand(words)? {
                    entries.push(match (keyword, name.trim_matches('"')) {
                        (_, "-") => None,
                        ("class", name) => Some(self.table.register(name)?),
                        (_, text) => Some(register(text, Vec::new(), None)),
                    });
                }
            }
            "length" => {
                let bytes = words.next()?.parse().ok()?;
                let pattern = fixed_bits(words.next()?);
                for (low_bits, length) in (0..).zip(&mut self.table.lengths) {
                    if pattern.matches(low_bits) {
                        *length = bytes;
                    }
                }
            }
            _ => return None,
        }
        Some(())
    }

    fn allocate(&mut self, name: String, len: u16, bits: Option<u32>) {
        let register = register(&name, vec![Span { start: self.file_bytes, len }], bits);
        self.table.registers.insert(name, register);
        self.file_bytes += len;
    }

    fn join(&mut self, item: Text) -> Option<()> {
        let (name, parts) = item.split_once('=')?;
        let mut spans: Vec<Span> = Vec::new();
        for part in parts.split('+') {
            for &span in &self.table.register(part)?.spans {
                match spans.last_mut() {
                    Some(last) if last.end() == span.start => last.len += span.len,
                    _ => spans.push(span),
                }
            }
        }
        let printed = name.split('/').next()?;
        self.table.registers.insert(name.to_owned(), register(printed, spans, None));
        Some(())
    }

    fn row(&mut self, line: Text) -> Option<()> {
        let mut columns = line.split('|').map(str::trim);
        let (pattern, family, text) = (columns.next()?, columns.next()?, columns.next()?);
        let mut row = Row {
            slot: self.table.slots.len().checked_sub(1)?,
            pattern: fixed_bits(pattern),
            family,
            text,
            operands: Vec::new(),
            memory: None,
        };
        for operand in columns.next()?.split_terminator(',') {
            self.operand(operand, pattern, &mut row)?;
        }
        let slot = self.table.slots.last_mut()?;
        slot.width = pattern.len() as u32;
        slot.rows.push(row);
        Some(())
    }

    fn operand(&self, text: Text, pattern: Text, row: &mut Row) -> Option<()> {
        let mut words = text.split_ascii_whitespace();
        let head = words.next()?;
        let (mut stages, mut bypass) = (Stages::default(), None);
        for word in words {
            match word.split_at_checked(1)? {
                ("r", stage) => stages.read = Some(stage.parse().ok()?),
                ("w", stage) => stages.write = Some(stage.parse().ok()?),
                ("~", network) => bypass = network.split_once('/').or(Some((network, ""))),
                _ => return None,
            }
        }
        if let Some(bytes) = head.strip_prefix("memory*") {
            row.memory = Some(MemoryAccess { bytes: bytes.parse().ok()?, stages });
            return Some(());
        }
        // The name of a fixed pair of registers has a colon too.
        let with_field = head.split_once(':').filter(|(name, _)| !name.contains('='));
        let (name, field, kind) = if let Some((name, kind)) = with_field {
            let field = Field(positions_of(name.bytes().next()?, pattern));
            (name, field, self.field_kind(kind, field)?)
        } else {
            let (name, target) = head.split_once('=').unwrap_or((head, head));
            let kind = match row.operands.iter().position(|other| other.name == target) {
                Some(other) => Kind::Tied(other),
                None => Kind::Fixed(self.table.register(target)?),
            };
            (name, Field::default(), kind)
        };
        let class = head.split_once(':').map_or("", |(_, class)| class);
        row.operands.push(Operand { name, stages, class, kind, field, bypass });
        Some(())
    }

    fn field_kind(&self, kind: Text, field: Field) -> Option<Kind> {
        let (kind, scale) = kind.split_once('*').unwrap_or((kind, "1"));
        let count = 1 << field.width();
        let lowest = match kind {
            "unsigned" => 0,
            "signed" => -count / 2,
            "negative" => -count,
            class => return self.classes.get(class).copied().map(Kind::Class),
        };
        Some(Kind::Number(Number { lowest, count, scale: scale.parse().ok()? }))
    }

    fn format(&mut self, line: Text) -> Option<()> {
        let (head, layout) = line.split_once('|')?;
        let mut head = head.split_whitespace().skip(1);
        let bytes: usize = head.next()?.parse().ok()?;
        let slots = &self.table.slots;
        let slot_named = |name| slots.iter().position(|slot| slot.name == name);
        // Each slot's bits are spelled with a letter of its own.
        let letter = |slot: usize| b'a' + slot as u8;
        let spell = |piece: Text| match slot_named(piece) {
            Some(slot) => char::from(letter(slot)).to_string().repeat(slots[slot].width as usize),
            None => piece.to_owned(),
        };
        let pattern: String = layout.split_whitespace().map(spell).collect();
        let slots = head
            .map(|name| slot_named(name).map(|at| (at, Field(positions_of(letter(at), &pattern)))))
            .collect::<Option<_>>()?;
        self.table.formats.push(Format { bytes, pattern: fixed_bits(&pattern), slots });
        (pattern.len() == bytes * 8).then_some(())
    }
}

/// Tables last as long as the process, so their registers can too.
fn register(name: &str, spans: Vec<Span>, bits: Option<u32>) -> &'static Register {
    Box::leak(Box::new(Register { name: name.to_owned(), spans, bits }))
}
