//! DPU sequences, the instruction format of AMD's own Ryzen AI overlays. They are listed, not run.
//!
//! The codes and lengths are those of AMD's `aiebu`. A legacy stream is a preamble and three of
//! these operations.

use aie_hal::{Col, Row, TileId};

use super::region::Region;
use super::{Found, Part};
use crate::{Image, Result};

const NO_OP: u8 = 0;
const WRITE_DESCRIPTOR: u8 = 1;
const DUMP_REGISTERS: u8 = 18;

/// Each code's name and its length in words, where that is fixed.
const OPERATIONS: [(&str, u64); 19] = [
    ("no-op", 1),
    ("write descriptor", 9),
    ("write", 3),
    ("await", 2),
    ("write core descriptors", 8),
    ("write to several tiles", 3),
    ("write shim descriptors", 10),
    ("write memory-tile descriptors", 11),
    ("write a value to each tile", 4),
    ("write equal memory-tile descriptors", 9),
    ("dump memory", 44),
    ("write shim descriptor", 9),
    ("write memory-tile descriptor", 9),
    ("write parameter", 3),
    ("read", 2),
    ("poll", 4),
    ("record the time", 1),
    ("await several", 1),
    ("dump registers", 1),
];

/// Whether the first operation that does anything could be one of these. There is no header.
pub(super) fn recognise(bytes: &[u8]) -> bool {
    let first = bytes.as_chunks::<4>().0.iter().find(|&&word| word != [0; 4]);
    matches!(first, Some(&[_, 0..6, 0..8, 1..=DUMP_REGISTERS]))
}

pub(super) fn read(sequence: Region<'_>) -> Result<Found> {
    let sequence = sequence.named("DPU sequence");
    let (mut at, mut lines) = (0, Vec::new());
    while at < sequence.len() {
        let [detail, row, col, code] = sequence.u32(at)?.to_le_bytes();
        let &(name, words) = OPERATIONS
            .get(usize::from(code))
            .filter(|_| code != NO_OP || [detail, row, col] == [0; 3])
            .ok_or_else(|| {
                sequence.invalid(at, format_args!("operation code {code} is not known"))
            })?;
        let words = match code {
            WRITE_DESCRIPTOR if row > 1 => 7,
            DUMP_REGISTERS => 1 + 2 * u64::from(sequence.u32(at + 4)? & 0xFF_FFFF),
            _ => words,
        };
        let operation = sequence.part("DPU operation", at, 4 * words)?;
        at += operation.len();
        if code == NO_OP {
            continue;
        }
        let operands = operation.bytes().as_chunks().0[1..].iter();
        let operands: String =
            operands.map(|&word| format!(" {:#x}", u32::from_le_bytes(word))).collect();
        let detail = if detail == 0 { String::new() } else { format!(" [{detail:#x}]") };
        let line = format!("{name} {}{detail}{operands}", TileId::new(Col(col), Row(row)));
        sequence.spend(line.len() as u64)?;
        lines.push(line);
    }
    Ok(Found::one(Part::new("DPU sequence", sequence), Image::of_sequence(lines)))
}
