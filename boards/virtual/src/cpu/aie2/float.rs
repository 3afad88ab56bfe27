//! bfloat16 and single-precision lanes.

use super::convert::{map, rounding, shift_count};
use super::multiply::{Configuration, Terms};
use crate::cpu::file::File;
use crate::cpu::guess::Guess;
use crate::cpu::rounding::Rounding;
use crate::cpu::step::{Step, Unknown};

const SIGN: u32 = 1 << 31;
const EXPONENT: u32 = 0xFF << 23;

#[inline(always)]
pub(in crate::cpu) fn from_bfloat(bits: u16) -> f32 {
    f32::from_bits(u32::from(bits) << 16)
}

#[inline(always)]
pub(in crate::cpu) fn to_bfloat(value: f32, rounding: Rounding) -> u16 {
    let (sign, magnitude) = (value.to_bits() & SIGN, (value.to_bits() & !SIGN) as i32);
    // Magnitudes are in the order of their bits, so those can be rounded as an integer.
    let rounded = rounding.shift_word(if sign == 0 { magnitude } else { -magnitude }, 16).abs();
    (sign >> 16) as u16 | if value.is_nan() { 0x7FC0 } else { rounded as u16 }
}

#[inline(always)]
pub(in crate::cpu) fn note_specials(file: &mut File, step: &Step, values: &[f32]) {
    // With no early exit, the loop vectorises.
    let is_special = |bits: u32| {
        (bits & EXPONENT == EXPONENT) | ((bits & !SIGN).wrapping_sub(1) < (1 << 23) - 1)
    };
    if values.iter().fold(false, |any, value| any | is_special(value.to_bits())) {
        file.guess(Guess::FloatSpecials, step.pc);
    }
}

#[inline(always)]
pub(super) fn widen<const N: usize>(file: &mut File, step: &Step) -> Result<(), Unknown> {
    let (lanes, mut values) = (file.input::<[u16; N]>(step, 0), [0.0; N]);
    for lane in 0..N {
        values[lane] = from_bfloat(lanes[lane]);
    }
    file.output(step, 0, values);
    Ok(())
}

#[inline(always)]
pub(super) fn narrow<const N: usize>(file: &mut File, step: &Step) -> Result<(), Unknown> {
    let (values, rounding) = (file.input::<[f32; N]>(step, 0), rounding(file.input(step, 1))?);
    let mut lanes = [0; N];
    for lane in 0..N {
        lanes[lane] = to_bfloat(values[lane], rounding);
    }
    note_specials(file, step, &values);
    file.output(step, 0, lanes);
    Ok(())
}

pub(super) fn floor(file: &mut File, step: &Step) {
    let values = file.input::<[u16; 16]>(step, 0).map(from_bfloat);
    let shift = shift_count(file, step, file.input(step, 1));
    if shift != 0 {
        file.guess(Guess::FloatConversion, step.pc);
    }
    note_specials(file, step, &values);
    file.output(step, 0, values.map(|value| (f64::from(value) * 2f64.powi(shift)).floor() as i32));
}

/// The float counterpart of the integer multiply-accumulate, with the same inputs.
#[inline(always)]
pub(super) fn multiply_accumulate(file: &mut File, step: &Step) -> Result<(), Unknown> {
    let configuration = Configuration(file.input(step, 2));
    let terms = Terms::of(step, configuration);
    let widen =
        |input| map(&file.input::<[u16; 32]>(step, input), |lane| f64::from(from_bfloat(lane)));
    let (a, b, mut products) = (widen(0), widen(1), [0.0; 16]);
    match configuration.mode() {
        _ if terms.product == 0 => {}
        0x1C => {
            for (sums, terms) in
                products.as_chunks_mut::<4>().0.iter_mut().zip(a.as_chunks::<8>().0)
            {
                *sums = [-0.0; 4];
                for (term, row) in terms.iter().zip(b.as_chunks::<4>().0) {
                    (0..4).for_each(|column| sums[column] += term * row[column]);
                }
            }
        }
        0x3C => (0..16).for_each(|i| products[i] = a[i] * b[i] + a[i + 16] * b[i + 16]),
        _ => return Err(configuration.unknown()),
    }
    if terms.product != 0 {
        file.guess(Guess::FloatSum, step.pc);
    }
    accumulate(file, step, configuration, products)
}

/// Adds exact `products` to the accumulators, and rounds the sums to single precision.
#[inline(always)]
pub(in crate::cpu) fn accumulate<const N: usize>(
    file: &mut File,
    step: &Step,
    configuration: Configuration,
    products: [f64; N],
) -> Result<(), Unknown> {
    if configuration.shifts_first() {
        return Err(configuration.unknown());
    }
    let terms = Terms::of(step, configuration);
    let (first, second): ([f32; N], [f32; N]) = (file.input(step, 3), file.input(step, 4));
    // Adding a negative zero changes nothing, not even the sign of a zero.
    let term = |sign: i8, value: f64| if sign == 0 { -0.0 } else { f64::from(sign) * value };
    let mut sums = [0.0; N];
    for lane in 0..N {
        let sum = term(terms.first, first[lane].into()) + term(terms.second, second[lane].into());
        let sum = (sum + term(terms.product, products[lane])) as f32;
        // Hosts differ in which NaN they make.
        sums[lane] = if sum.is_nan() { f32::from_bits(0x7FC0_0000) } else { sum };
    }
    note_specials(file, step, &sums);
    file.output(step, 0, sums);
    Ok(())
}
