//! What the operations of an AIE2 core do.

#[cfg(target_arch = "x86_64")]
pub(super) mod avx2;
#[cfg(target_arch = "x86_64")]
pub(super) mod avx2_float;
pub(super) mod convert;
pub(super) mod float;
mod lanes;
pub(super) mod multiply;
#[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
mod neon;
pub(super) mod permute;
pub(super) mod products;
pub(super) mod shuffle;
pub(super) mod transfer;

use super::chain::routine;
use super::common;
use super::file::File;
use super::guess::Guess;
use super::step::{PortOp, Step, scalar};
use super::translate::{Lowering, NotModelled, Operand};

pub(super) fn lower(op: &mut Lowering) -> Result<(), NotModelled> {
    let (family, a, d) = (op.row().family, op.input("a"), op.output("d"));
    let words: Vec<&str> = family.split('.').collect();
    match words.as_slice() {
        ["mov", "ss", ..] | ["mov", "ms", ..] => transfer::stream(op, &words),
        ["vmov", "scd", ..] | ["vmov", "mcd"] => transfer::cascade(op, &words),
        ["mov", "cntr"] => {
            op.guess(Guess::Counter);
            op.port(PortOp::Counter, 1, &[], &[d]);
        }
        ["vmov"] if a.len() < d.len() => op.compute(routine!(transfer::zero_extend), &[a], &[d]),
        ["mov" | "mova" | "movx" | "movxm" | "vmov", ..] => {
            match op.text("a") {
                "srcarry" => op.guess(Guess::CarryPolarity),
                "srss0" | "srms0" | "srssign0" | "srssign1" => {}
                other if other.starts_with("sr") => op.guess(Guess::StatusFlags),
                _ => {}
            }
            op.inputs("a").zip(op.outputs("d")).for_each(|(from, to)| op.copy(from, to));
        }
        ["acq" | "rel", ..] => lock(op, words[0] == "acq"),
        ["clb"] => op.compute(scalar!(|a| a.leading_zeros().max(a.leading_ones())), &[a], &[d]),
        ["divs"] => {
            op.guess(Guess::Division);
            op.compute(
                routine!(divide_step),
                &[a, op.input("b"), op.input("q")],
                &[d, op.output("q")],
            );
        }
        ["padda" | "paddb" | "padds"] => _ = transfer::address(op),
        ["lda" | "vlda" | "vldb", form @ ..] => transfer::load(op, form, convert::lower)?,
        ["st" | "vst", form @ ..] => transfer::store(op, form, convert::lower)?,
        [name, types @ ..] if name.starts_with('v') => vector(op, name, types)?,
        _ => common::lower(op)?,
    }
    Ok(())
}

fn vector(op: &mut Lowering, name: &str, types: &[&str]) -> Result<(), NotModelled> {
    match name {
        "vups" | "vsrs" | "vsrsm" | "vpack" | "vunpack" | "vconv" | "vfloor" => {
            convert::lower(op, &name[1..], types, op.input("a"), op.output("d"))
        }
        "vshuffle" | "vshift" | "vbcst" | "vbcstshfl" | "vextbcst" | "vextract" | "vinsert"
        | "vpush" => permute::lower(op, name, types),
        "vclr" => {
            op.copy(Operand::ZERO, op.output("d"));
            Ok(())
        }
        _ if op.has("c") => multiply::lower(op, name, types == ["f"]),
        _ => lanes::lower(op, name, types),
    }
}

/// A lane type as a mnemonic spells it: `s16`, `d8` or just `32`.
#[derive(Clone, Copy)]
struct LaneType {
    bits: u16,
    /// 1 if the lanes are signed.
    sign: Operand,
}

impl LaneType {
    /// A `d` type takes its sign from the register `control`, and AIE2P names one as the operand `g`.
    fn parse(op: &Lowering, text: &str, control: &str) -> Result<Self, NotModelled> {
        let sign = match text.starts_with('d') {
            true => op.input(control),
            false => op.inputs("g").next().unwrap_or(Operand::constant(1)),
        };
        Ok(Self { bits: text.trim_start_matches(['s', 'd']).parse().or(Err(NotModelled))?, sign })
    }
}

/// Nobody who takes a lock reaches its buffer before this stage of the release. Compiled code relies
/// on that: it may issue a buffer's last store just after the release.
const REACTION_STAGE: u32 = 8;

fn lock(op: &mut Lowering, acquire: bool) {
    let with_value = true;
    let port =
        if acquire { PortOp::Acquire { with_value } } else { PortOp::Release { with_value } };
    let mut condition = Operand::constant(1);
    if op.has("c") {
        op.guess(Guess::LockCondition);
        condition = op.input("c");
    }
    op.port(port, 1, &[op.input("l"), op.input("v"), condition], &[]);
    // Designs let several cores feed one counting lock, and rely on their keeping in step.
    if !acquire {
        op.port(PortOp::Yield, REACTION_STAGE, &[], &[]);
    }
}

fn divide_step(file: &mut File, step: &Step) {
    let [rest, divisor, quotient] = file.words(step);
    let trial = u64::from(rest) << 1 | u64::from(quotient >> 31);
    let fits = trial >= u64::from(divisor);
    file.output(step, 0, (trial as u32).wrapping_sub(if fits { divisor } else { 0 }));
    file.output(step, 1, quotient << 1 | u32::from(fits));
}
