//! bfp16: 64 one-byte mantissas, of which each 8 or 16 share an exponent.

use std::array::from_fn;

use crate::cpu::aie2::convert::rounding;
use crate::cpu::aie2::float::{accumulate, note_specials};
use crate::cpu::aie2::multiply::Configuration;
use crate::cpu::aie2::products::{extend, matrix};
use crate::cpu::chain::routine;
use crate::cpu::file::File;
use crate::cpu::guess::Guess;
use crate::cpu::host::vectorised;
use crate::cpu::rounding::Rounding;
use crate::cpu::step::{Step, Unknown};
use crate::cpu::translate::{Lowering, Operand};

/// A lane is its mantissa times two to the power of its exponent less this.
const BIAS: i32 = 133;
/// The lanes that one byte of an exponent register serves.
const BLOCK: usize = 8;

/// Converts the operand `a` to `format`. `to` holds the mantissas and the exponents.
pub(super) fn convert(op: &mut Lowering, format: &str, to: &[Operand]) {
    let from: Vec<_> = [op.input("crrnd")].into_iter().chain(op.inputs("a")).collect();
    let is_paired = format == "bfp16ebs16";
    op.guess(if is_paired { Guess::WideBlocks } else { Guess::BlockFloat });
    let action = match (from.len(), is_paired) {
        (2, false) => vectorised!(from_floats::<BLOCK>),
        (2, true) => routine!(from_floats::<{ 2 * BLOCK }>),
        _ => routine!(widen_blocks),
    };
    op.act(action, 0, &from, to);
}

/// Gives each `SHARED` lanes their largest exponent. A lane is its value times two to the power of
/// its own exponent, less the bias and `extra_bits`.
#[inline(always)]
fn share<const SHARED: usize>(
    file: &mut File,
    step: &Step,
    (values, own): ([i32; 64], [i32; 64]),
    extra_bits: i32,
) -> Result<(), Unknown> {
    let rounding: Rounding = rounding(file.input(step, 0))?;
    let largest: [i32; 8] = from_fn(|byte| {
        own[byte * BLOCK / SHARED * SHARED..][..SHARED].iter().fold(0, |most, &one| most.max(one))
    });
    let mut mantissas = [0i8; 64];
    for lane in 0..64 {
        // Values have at most 24 bits, so any longer shift rounds as this one does.
        let shift = (largest[lane / BLOCK] - own[lane] + extra_bits).min(26) as u32;
        mantissas[lane] = rounding.shift_word(values[lane], shift).clamp(-128, 127) as i8;
    }
    file.output(step, 0, mantissas);
    file.output(step, 1, largest.map(|exponent| exponent as u8));
    Ok(())
}

#[inline(always)]
fn from_floats<const SHARED: usize>(file: &mut File, step: &Step) -> Result<(), Unknown> {
    let floats: [f32; 64] = file.input(step, 1);
    let (mut values, mut exponents) = ([0; 64], [0; 64]);
    for lane in 0..64 {
        let bits = floats[lane].to_bits() as i32;
        exponents[lane] = bits >> 23 & 0xFF;
        // A subnormal has no hidden bit, and the scale of exponent 1.
        let fraction = bits & 0x7F_FFFF;
        let magnitude = if exponents[lane] == 0 { fraction << 1 } else { fraction | 1 << 23 };
        values[lane] = if bits < 0 { -magnitude } else { magnitude };
    }
    note_specials(file, step, &floats);
    share::<SHARED>(file, step, (values, exponents), 127 + 23 - BIAS)
}

/// From blocks of 8 to blocks of 16.
fn widen_blocks(file: &mut File, step: &Step) -> Result<(), Unknown> {
    let (mantissas, exponents): ([i8; 64], [u8; 8]) = (file.input(step, 1), file.input(step, 2));
    let own = from_fn(|lane| exponents[lane / BLOCK].into());
    share::<{ 2 * BLOCK }>(file, step, (mantissas.map(i32::from), own), 0)
}

/// Multiplies the first `64 / COLUMNS` blocks of `a` by each of the `COLUMNS` blocks of `b`, which
/// has `LANES` lanes. The exponents follow the multiplier's usual inputs.
#[inline(always)]
pub(super) fn multiply_accumulate<const COLUMNS: usize, const LANES: usize>(
    file: &mut File,
    step: &Step,
) -> Result<(), Unknown> {
    let configuration = Configuration(file.input(step, 2));
    // The registers settle the shape. Only that of eight columns has a known number.
    if configuration.mode() & if COLUMNS == 8 { 0xFF } else { 0x1F } != 0x0C {
        return Err(configuration.unknown());
    }
    let a = extend::<i8, 64>(file.input(step, 0), configuration.a_is_signed());
    let b: [i8; LANES] = file.input(step, 1);
    let mut transposed = [0; LANES];
    for (at, lane) in transposed.iter_mut().enumerate() {
        *lane = b[at % COLUMNS * BLOCK + at / COLUMNS];
    }
    let b = extend(transposed, configuration.b_is_signed());
    let sums = matrix::<i32, 64, BLOCK, COLUMNS>(&a, &b);
    let scale = |exponent: u8| f64::from_bits(((i32::from(exponent) - BIAS + 1023) as u64) << 52);
    let rows = file.input::<[u8; 8]>(step, 5).map(scale);
    let columns = file.input::<[u8; COLUMNS]>(step, 6).map(scale);
    let mut products = [0.0; 64];
    for (lane, product) in products.iter_mut().enumerate() {
        *product = f64::from(sums[lane]) * rows[lane / COLUMNS] * columns[lane % COLUMNS];
    }
    file.guess(Guess::FloatSum, step.pc);
    accumulate(file, step, configuration, products)
}
