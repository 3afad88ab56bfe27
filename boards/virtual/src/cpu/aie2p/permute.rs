//! The shuffles and broadcasts that AIE2P adds.

use crate::cpu::aie2::permute::{self, broadcast_lane};
use crate::cpu::aie2::shuffle::{self, AIE2P_MODES};
use crate::cpu::chain::routine;
use crate::cpu::file::File;
use crate::cpu::guess::Guess;
use crate::cpu::host::vectorised;
use crate::cpu::step::{Step, Unknown};
use crate::cpu::translate::{Lowering, NotModelled, Operand};

pub(super) fn lower(op: &mut Lowering, words: &[&str]) -> Result<(), NotModelled> {
    let (a, b, mode, d) = (op.input("a"), op.input("b"), op.input("c"), op.output("d"));
    let shuffle = shuffle::fastest();
    match *words {
        ["vshuffle"] => op.act(shuffle, AIE2P_MODES, &[a, b, mode], &[d]),
        ["vshuffle", "ex"] => {
            op.act(shuffle, AIE2P_MODES | EXPONENT_MODE, &[a, b, mode], &[d]);
            let [a, b] = ["a", "b"].map(|name| op.inputs(name).nth(1).unwrap_or(Operand::ZERO));
            let to = op.outputs("d").nth(1).ok_or(NotModelled)?;
            op.act(routine!(shuffle_exponents), 0, &[a, b, mode], &[to]);
        }
        [name @ ("vbcstshfl" | "vextbcstshfl"), bits] => {
            op.guess(Guess::BroadcastShuffle);
            let lanes = op.temporary(d.len());
            single_lane(op, name.trim_end_matches("shfl"), bits, lanes)?;
            op.act(shuffle, AIE2P_MODES, &[lanes, lanes, mode], &[d]);
        }
        ["vpush", form, bits] | [form, bits, ..] => single_lane(op, form, bits, d)?,
        _ => return Err(NotModelled),
    }
    Ok(())
}

fn single_lane(op: &mut Lowering, form: &str, bits: &str, to: Operand) -> Result<(), NotModelled> {
    if bits != "128" {
        return permute::one_lane(op, form, bits, to);
    }
    let broadcast = vectorised!(broadcast_lane::<[u8; 16], 4>);
    op.compute(broadcast, &[op.input("a"), op.input("i")], &[to]);
    Ok(())
}

/// The bits of a mode that say how the exponents of block floats move.
const EXPONENT_MODE: u32 = 0xF00;

/// The same kind of transpose, on the sixteen exponents of both inputs.
fn shuffle_exponents(file: &mut File, step: &Step) -> Result<(), Unknown> {
    let mode: u32 = file.input(step, 2);
    let number = (mode & EXPONENT_MODE) as usize >> 8;
    // The bytes of an element, and the rows.
    let shapes = [(8, 1), (4, 2), (2, 4), (1, 8), (2, 2), (1, 2)];
    let unknown = Unknown { what: &"the shuffle mode", value: mode.into() };
    let &(bytes, rows) = shapes.get(number / 2).ok_or(unknown)?;
    let joined: [[u8; 8]; 2] = [file.input(step, 0), file.input(step, 1)];
    let half: [u8; 8] = std::array::from_fn(|byte| {
        let element = (number % 2 * 8 + byte) / bytes;
        let source = element % rows * (16 / bytes / rows) + element / rows;
        joined.as_flattened()[source * bytes + byte % bytes]
    });
    file.output(step, 0, half);
    Ok(())
}
