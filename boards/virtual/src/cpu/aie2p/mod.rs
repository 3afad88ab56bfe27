//! What the operations of an AIE2P core do, where that differs from [AIE2](super::aie2).

#[cfg(target_arch = "x86_64")]
mod avx2;
mod block_float;
mod convert;
mod fifo;
pub(super) mod multiply;
mod permute;

use super::aie2::{self, transfer};
use super::chain::routine;
use super::file::File;
use super::guess::Guess;
use super::scalar_float;
use super::step::{PortOp, Step, scalar};
use super::translate::{Lowering, NotModelled, Operand};

pub(super) fn lower(op: &mut Lowering) -> Result<(), NotModelled> {
    let (a, b, d) = (op.input("a"), op.input("b"), op.output("d"));
    let words: Vec<&str> = op.row().family.split('.').collect();
    match *words.as_slice() {
        ["mov", name @ ("fx2flt" | "flt2fx")] | [name @ ("inv" | "sqrt" | "invsqrt"), ..] => {
            scalar_float::lower(op, name);
        }
        ["mac"] => {
            let compute = scalar!(|sum, a, b| sum.wrapping_add(a.wrapping_mul(b)));
            op.compute(compute, &[op.input("e"), a, b], &[d]);
        }
        ["msc"] => {
            let compute = scalar!(|sum, a, b| sum.wrapping_sub(a.wrapping_mul(b)));
            op.compute(compute, &[op.input("e"), a, b], &[d]);
        }
        ["popcount"] => op.compute(scalar!(|a| a.count_ones()), &[a], &[d]),
        ["event", "warning"] => op.port(PortOp::Event(2), 1, &[], &[]),
        ["event", "error"] => op.port(PortOp::Event(3), 1, &[], &[]),
        ["movs"] => op.copy(a, d),
        ["paddxm"] => _ = transfer::address(op),
        ["vmov", "scd", part, ..] => {
            let part = part.parse().map_or(op.input("i"), Operand::constant);
            cascade_part(op, part, d);
        }
        ["vlda" | "vldb", "fill", "512"] => fifo::load(op, None),
        ["vlda" | "vldb", "pop", bits] => fifo::load(op, Some(fifo::Item::parse(bits)?)),
        // Nothing public describes the sliding window that these keep.
        ["vldb", "fillx" | "popx", ..] => return Err(NotModelled),
        ["vst", "flush", ..] => fifo::flush(op),
        ["vst", "push", bits, ref form @ ..] => fifo::push(op, fifo::Item::parse(bits)?, form)?,
        ["vlda" | "vldb", ref form @ ..] => transfer::load(op, form, convert::lower)?,
        ["vst", ref form @ ..] => transfer::store(op, form, convert::lower)?,
        ["vconv", format @ ("bfp16ebs8" | "bfp16ebs16"), _] => {
            let to: Vec<_> = op.outputs("d").collect();
            block_float::convert(op, format, &to);
        }
        [
            name @ ("vups" | "vsrs" | "vpack" | "vunpack" | "vconv" | "vfloor" | "vexp2" | "vtanh"),
            ref types @ ..,
        ] => convert::lower(op, &name[1..], types, a, d)?,
        ["vshuffle" | "vbcstshfl" | "vextbcstshfl" | "vextbcst" | "vinsert" | "vpush", ..] => {
            permute::lower(op, &words)?;
        }
        [name, ref form @ ..] if op.has("c") && name.starts_with('v') => {
            multiply::lower(op, name, form)?;
        }
        _ => aie2::lower(op)?,
    }
    Ok(())
}

/// Reads a word of the cascade into the part of `to` that `index` names, and steps r31 if the form
/// does so.
fn cascade_part(op: &mut Lowering, index: Operand, to: Operand) {
    const WORD: usize = 64;
    fn place(file: &mut File, step: &Step) {
        let (word, index): ([u8; WORD], u32) = (file.input(step, 0), file.input(step, 1));
        let parts = file.bytes_mut(step.outputs[0], step.parameter as usize);
        parts.fill(0);
        parts[index as usize % 4 * WORD..][..WORD].copy_from_slice(&word);
    }
    op.guess(Guess::CascadePart);
    let (word, enabled) = (op.temporary(WORD as u16), op.input("crscden"));
    op.port(PortOp::GetCascade, 1, &[enabled], &[word]);
    op.act(routine!(place), to.len().into(), &[word, index], &[to]);
    if let Some(next) = op.outputs("i").next() {
        op.compute(scalar!(|index| index.wrapping_add(1)), &[index], &[next]);
    }
}
