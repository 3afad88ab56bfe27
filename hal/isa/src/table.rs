//! The encodings. The build script makes them from the text files under `tables/`.

use crate::Generation;

/// How many bundles follow a branch before it takes effect.
pub const DELAY_SLOTS: u32 = 5;

mod aie1 {
    use super::*;
    include!(concat!(env!("OUT_DIR"), "/aie1.rs"));
}

mod aie2 {
    use super::*;
    include!(concat!(env!("OUT_DIR"), "/aie2.rs"));
}

mod aie2p {
    use super::*;
    include!(concat!(env!("OUT_DIR"), "/aie2p.rs"));
}

/// One generation's registers, bundle formats and operations.
#[derive(Debug)]
pub struct Table {
    /// In the order of the names.
    names: &'static [(&'static str, &'static Register)],
    /// Bundle sizes by the low four bits of the first byte.
    lengths: [u8; 16],
    /// Shortest first.
    pub(crate) formats: &'static [Format],
    pub(crate) slots: &'static [Slot],
}

impl Table {
    pub fn of(isa: Generation) -> &'static Self {
        match isa {
            Generation::Aie1 => &aie1::TABLE,
            Generation::Aie2 => &aie2::TABLE,
            Generation::Aie2p => &aie2p::TABLE,
        }
    }

    pub fn register(&self, name: &str) -> Option<&'static Register> {
        // Names are too short for a call of `memcmp` to pay.
        let found = self.names.binary_search_by(|(known, _)| known.bytes().cmp(name.bytes()));
        Some(self.names[found.ok()?].1)
    }

    /// The size of the bundle that starts with this byte.
    pub fn bundle_size(&self, first: u8) -> usize {
        self.lengths[usize::from(first & 15)].into()
    }

    pub fn registers(&self) -> impl Iterator<Item = &'static Register> + use<> {
        self.names.iter().map(|&(_, register)| register)
    }

    pub fn rows(&self) -> impl Iterator<Item = &'static Row> + use<> {
        self.slots.iter().flat_map(|slot| slot.rows)
    }
}

/// A range of bytes in the register file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Span {
    pub start: u16,
    pub len: u16,
}

impl Span {
    pub const fn end(self) -> u16 {
        self.start + self.len
    }

    pub const fn overlaps(self, other: Self) -> bool {
        self.start < other.end() && other.start < self.end()
    }
}

/// A register, or with no storage a piece of text that a field selects.
#[derive(Debug, PartialEq, Eq)]
pub struct Register {
    pub name: &'static str,
    /// Its storage, lowest part first.
    pub spans: &'static [Span],
    /// The width of a scalar register.
    pub bits: Option<u32>,
}

/// Fixed bits.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Pattern {
    pub(crate) mask: u128,
    pub(crate) bits: u128,
}

impl Pattern {
    pub(crate) fn matches(self, word: u128) -> bool {
        word & self.mask == self.bits
    }
}

/// The positions of a field's bits.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Field(pub(crate) u128);

impl Field {
    pub(crate) fn width(self) -> u32 {
        self.0.count_ones()
    }

    /// Each run of adjacent bits, lowest first: its mask, and how far above its place in the value it lies.
    fn runs(self) -> impl Iterator<Item = (u128, u32)> {
        let (mut rest, mut taken) = (self.0, 0);
        std::iter::from_fn(move || {
            let start = (rest != 0).then(|| rest.trailing_zeros())?;
            let run = rest & !rest.wrapping_add(1 << start);
            let distance = start - taken;
            (rest, taken) = (rest ^ run, taken + run.count_ones());
            Some((run, distance))
        })
    }

    pub(crate) fn get(self, word: u128) -> u128 {
        self.runs().fold(0, |value, (run, distance)| value | (word & run) >> distance)
    }

    pub(crate) fn set(self, word: u128, value: u128) -> u128 {
        self.runs().fold(word & !self.0, |word, (run, distance)| word | value << distance & run)
    }
}

#[derive(Debug)]
pub(crate) struct Format {
    pub(crate) bytes: usize,
    pub(crate) pattern: Pattern,
    /// Indices into the table's slots, in print order, and where each lies.
    pub(crate) slots: &'static [(usize, Field)],
}

#[derive(Debug)]
pub(crate) struct Slot {
    pub(crate) name: &'static str,
    /// The first is the no-op.
    pub(crate) rows: &'static [Row],
}

/// One encoding of an operation.
#[derive(Debug)]
pub struct Row {
    pub(crate) slot: usize,
    pub(crate) pattern: Pattern,
    pub family: &'static str,
    pub text: &'static str,
    pub operands: &'static [Operand],
    pub memory: Option<MemoryAccess>,
}

impl Row {
    pub fn is_nop(&self) -> bool {
        self.family == "nop"
    }

    pub(crate) fn is_branch(&self) -> bool {
        self.never_falls_through()
            || self.is_call()
            || matches!(self.family, "beqz" | "bnez" | "jz" | "jnz" | "jnzd")
    }

    pub(crate) fn is_call(&self) -> bool {
        matches!(self.family, "jal" | "jal_reg" | "jl")
    }

    pub(crate) fn never_falls_through(&self) -> bool {
        matches!(self.family, "j" | "ja" | "ret")
    }

    pub(crate) fn is_lock(&self) -> bool {
        matches!(self.family, "acq" | "rel" | "acq.cond" | "rel.cond")
    }

    /// The first number among the operands: the one that a symbol can stand for.
    pub(crate) fn first_number(&self) -> Option<(usize, Field, Number)> {
        self.operands.iter().enumerate().find_map(|(index, operand)| match operand.kind {
            Kind::Number(number) => Some((index, operand.field, number)),
            _ => None,
        })
    }
}

/// The stages at which something is read and written.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stages {
    pub read: Option<u32>,
    pub write: Option<u32>,
}

#[derive(Clone, Copy, Debug)]
pub struct MemoryAccess {
    pub bytes: u16,
    pub stages: Stages,
}

#[derive(Debug)]
pub struct Operand {
    pub name: &'static str,
    pub stages: Stages,
    /// What the table calls the class of its field, or nothing if it has no field.
    pub(crate) class: &'static str,
    pub(crate) kind: Kind,
    pub(crate) field: Field,
    /// The network, and how the names of the registers on it start.
    bypass: Option<(&'static str, &'static str)>,
}

impl Operand {
    /// The bypass network that this operand is on when it names `register`.
    pub fn bypass(&self, register: &Register) -> Option<&'static str> {
        self.bypass.filter(|(_, only)| register.name.starts_with(only)).map(|(network, _)| network)
    }
}

pub(crate) type Class = &'static [Option<&'static Register>];

#[derive(Clone, Copy, Debug)]
pub(crate) enum Kind {
    Class(Class),
    Number(Number),
    Fixed(&'static Register),
    /// The same register as the operand with this index.
    Tied(usize),
}

/// The numbers that a field holds: `count` multiples of `scale`, from `lowest` times it upward.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Number {
    lowest: i64,
    count: i64,
    pub(crate) scale: i64,
}

impl Number {
    pub(crate) fn min(self) -> i64 {
        self.lowest * self.scale
    }

    pub(crate) fn max(self) -> i64 {
        (self.lowest + self.count - 1) * self.scale
    }

    pub(crate) fn decode(self, field: u128) -> i64 {
        ((field as i64 - self.lowest).rem_euclid(self.count) + self.lowest) * self.scale
    }

    pub(crate) fn encode(self, value: i64) -> Option<u128> {
        // A whole word has no bits to extend into, so either reading of it is right.
        let max = if self.count == 1 << 32 { u32::MAX.into() } else { self.max() };
        ((self.min()..=max).contains(&value) && value % self.scale == 0)
            .then(|| (value / self.scale).rem_euclid(self.count) as u128)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value {
    Register(&'static Register),
    Number(i64),
}

/// A row with a value for each of its operands.
#[derive(Clone, Debug)]
pub struct Operation {
    pub row: &'static Row,
    /// The slot's bits.
    pub(crate) word: u128,
    values: Vec<Value>,
}

impl Operation {
    #[inline]
    pub(crate) fn decode(row: &'static Row, word: u128) -> Option<Self> {
        // Most rows that are tried do not match, and those should cost no call.
        row.pattern.matches(word).then(|| Self::with_operands(row, word))?
    }

    #[inline(never)]
    fn with_operands(row: &'static Row, word: u128) -> Option<Self> {
        let mut values = Vec::with_capacity(row.operands.len());
        for operand in row.operands {
            let field = operand.field.get(word);
            values.push(match operand.kind {
                Kind::Class(class) => Value::Register((*class.get(field as usize)?)?),
                Kind::Number(number) => Value::Number(number.decode(field)),
                Kind::Fixed(register) => Value::Register(register),
                Kind::Tied(other) => *values.get(other)?,
            });
        }
        Some(Self { row, word, values })
    }

    pub fn operands(&self) -> impl Iterator<Item = (&'static Operand, Value)> {
        self.row.operands.iter().zip(self.values.iter().copied())
    }

    pub fn operand(&self, name: &str) -> Option<(&'static Operand, Value)> {
        self.operands().find(|(operand, _)| operand.name == name)
    }
}

/// Splits an operation's text into literal pieces, each with the name of the operand after it.
pub(crate) fn pieces(text: &str) -> impl Iterator<Item = (&str, Option<&str>)> {
    text.split('}').map(|piece| match piece.split_once('{') {
        Some((literal, name)) => (literal, Some(name)),
        None => (piece, None),
    })
}

impl std::fmt::Display for Operation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        for (literal, name) in pieces(self.row.text) {
            f.write_str(literal)?;
            match name.and_then(|name| self.operand(name)) {
                Some((_, Value::Register(register))) => f.write_str(register.name)?,
                Some((_, Value::Number(number))) => write!(f, "{number}")?,
                None => {}
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn formats_fill_their_bundles() {
        for table in Generation::ALL.map(Table::of) {
            assert!(table.lengths.iter().all(|&bytes| bytes > 0));
            assert!(table.formats.is_sorted_by_key(|format| format.bytes));
            for slot in table.slots {
                assert!(slot.rows[0].is_nop(), "{}", slot.name);
            }
            for format in table.formats {
                assert_eq!(table.lengths[format.pattern.bits as usize & 15] as usize, format.bytes);
            }
        }
    }
}
