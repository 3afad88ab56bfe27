//! Bundles: from bytes to operations and back.

use std::fmt;

use crate::Generation;
use crate::table::{Format, Operation, Table};

/// The operations that a core issues in one cycle. It prints as assembly text.
#[derive(Clone)]
pub struct Bundle {
    pub(crate) format: &'static Format,
    pub(crate) word: u128,
    operations: Vec<Operation>,
}

/// Why bytes are not a bundle.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DecodeError {
    /// The code ends inside the bundle.
    #[error("the code ends after {available} bytes of a bundle of {needed}")]
    Truncated {
        /// The bundle's size.
        needed: usize,
        /// How many bytes there are.
        available: usize,
    },
    /// No known encoding matches. The AIE1 table is not the whole instruction set.
    #[error("unknown instruction {}", hex(bytes))]
    Unknown {
        /// The bundle, in memory order.
        bytes: Vec<u8>,
    },
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Decodes the bundle at the start of `code`.
///
/// # Errors
/// If the code ends within the bundle, or the bundle has no known encoding.
pub fn decode(isa: Generation, code: &[u8]) -> Result<Bundle, DecodeError> {
    let table = Table::of(isa);
    let needed = code.first().map_or(2, |&first| table.bundle_size(first));
    let bytes =
        code.get(..needed).ok_or(DecodeError::Truncated { needed, available: code.len() })?;
    let word = bytes.iter().rev().fold(0, |word, &byte| word << 8 | u128::from(byte));
    table
        .formats
        .iter()
        .find(|format| format.bytes == needed && format.pattern.matches(word))
        .and_then(|format| Bundle::split(table, format, word))
        .ok_or_else(|| DecodeError::Unknown { bytes: bytes.to_vec() })
}

impl Bundle {
    fn split(table: &'static Table, format: &'static Format, word: u128) -> Option<Self> {
        let operations = format.slots.iter().map(|&(slot, field)| {
            let word = field.get(word);
            table.slots[slot].rows.iter().find_map(|row| Operation::decode(row, word))
        });
        Some(Self { format, word, operations: operations.collect::<Option<_>>()? })
    }

    /// Packs one of each list of alternatives into the shortest bundle of at least `min_bytes`.
    /// Also gives the position that each took.
    pub(crate) fn pack(
        table: &'static Table,
        alternatives: &[&[Operation]],
        min_bytes: usize,
    ) -> Option<(Self, Vec<usize>)> {
        let formats = || table.formats.iter().filter(|format| format.bytes >= min_bytes);
        let any = formats().find_map(|format| {
            let mut placed = Vec::new();
            place(format, alternatives, &mut placed).then_some((format, placed))
        })?;
        // Text that the printer wrote names every slot in order, and keeps that shape.
        let as_written = formats().find_map(|format| {
            let in_order = format.slots.iter().zip(alternatives).enumerate();
            let placed: Vec<_> = in_order
                .filter_map(|(at, ((slot, _), choices))| {
                    choices.iter().find(|choice| choice.row.slot == *slot).map(|op| (at, op.word))
                })
                .collect();
            let whole = placed.len() == format.slots.len() && placed.len() == alternatives.len();
            whole.then_some((format, placed))
        });
        let (format, placed) = as_written.unwrap_or(any);
        let nops = format.slots.iter().fold(format.pattern.bits, |word, &(slot, field)| {
            field.set(word, table.slots[slot].rows[0].pattern.bits)
        });
        let word = placed.iter().fold(nops, |word, &(at, bits)| format.slots[at].1.set(word, bits));
        Some((Self::split(table, format, word)?, placed.into_iter().map(|(at, _)| at).collect()))
    }

    /// The bundle's size in bytes: an even number from 2 to 16.
    pub fn size(&self) -> usize {
        self.format.bytes
    }

    #[doc(hidden)]
    pub fn operations(&self) -> &[Operation] {
        &self.operations
    }

    pub(crate) fn bytes(&self) -> Vec<u8> {
        self.word.to_le_bytes()[..self.size()].to_vec()
    }
}

/// Gives each operation that is not yet `placed` a free slot of `format`, by backtracking.
fn place(format: &Format, alternatives: &[&[Operation]], placed: &mut Vec<(usize, u128)>) -> bool {
    let Some(choices) = alternatives.get(placed.len()) else { return true };
    for choice in *choices {
        let position = format.slots.iter().position(|&(slot, _)| slot == choice.row.slot);
        if let Some(at) = position.filter(|&at| placed.iter().all(|&(taken, _)| taken != at)) {
            placed.push((at, choice.word));
            if place(format, alternatives, placed) {
                return true;
            }
            placed.pop();
        }
    }
    false
}

impl fmt::Display for Bundle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, operation) in self.operations.iter().enumerate() {
            write!(f, "{}{operation}", if index == 0 { "" } else { "; " })?;
        }
        Ok(())
    }
}

impl fmt::Debug for Bundle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Bundle({self})")
    }
}
