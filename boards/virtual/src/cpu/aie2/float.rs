//! bfloat16 and single-precision lanes.

use super::convert::{map, rounding, shift_count};
use super::multiply::{Configuration, Terms, by_factors};
use crate::cpu::chain::{Routine, routine};
use crate::cpu::file::File;
use crate::cpu::guess::Guess;
use crate::cpu::host::with_avx2;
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

/// Whether any is subnormal, infinite or NaN.
#[inline(always)]
fn has_specials(values: &[f32]) -> bool {
    // With no early exit, the loop vectorises.
    let is_special = |bits: u32| {
        (bits & EXPONENT == EXPONENT) | ((bits & !SIGN).wrapping_sub(1) < (1 << 23) - 1)
    };
    values.iter().fold(false, |any, value| any | is_special(value.to_bits()))
}

#[inline(always)]
pub(in crate::cpu) fn note_specials(file: &mut File, step: &Step, values: &[f32]) {
    if has_specials(values) {
        file.guess(Guess::FloatSpecials, step.pc);
    }
}

/// Notes that a result of `N` lanes has special values. Hosts differ in which NaN they make.
#[inline(always)]
pub(in crate::cpu) fn settle_specials<const N: usize>(file: &mut File, step: &Step) {
    std::hint::cold_path();
    file.guess(Guess::FloatSpecials, step.pc);
    for lane in file.bytes_mut(step.outputs[0], 4 * N).as_chunks_mut().0 {
        let is_nan = f32::from_le_bytes(*lane).is_nan();
        *lane = if is_nan { 0x7FC0_0000 } else { u32::from_le_bytes(*lane) }.to_le_bytes();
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

/// The best version that this host has for an operation with these factors.
pub(in crate::cpu) fn fastest(factors: [i8; 3]) -> Routine {
    let version = by_factors!(factors, super::avx2_float::multiply);
    let version = version.or(with_avx2!(|file, step| super::avx2_float::other_modes(file, step)));
    version.unwrap_or(routine!(multiply_accumulate))
}

/// The float counterpart of the integer multiply-accumulate, with the same inputs.
#[inline(always)]
pub(in crate::cpu) fn multiply_accumulate(file: &mut File, step: &Step) -> Result<(), Unknown> {
    let configuration = Configuration(file.input(step, 2));
    if Terms::of(step, configuration).product == 0 {
        return add::<16>(file, step, configuration);
    }
    let widen =
        |input| map(&file.input::<[u16; 32]>(step, input), |lane| f64::from(from_bfloat(lane)));
    let (a, b, mut products) = (widen(0), widen(1), [0.0; 16]);
    match configuration.mode() {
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
    file.guess(Guess::FloatSum, step.pc);
    accumulate(file, step, configuration, products)
}

/// The accumulator that is `input`, times `factor`.
#[inline(always)]
fn term<const N: usize>(file: &File, step: &Step, input: usize, factor: i8) -> [f32; N] {
    // Adding a negative zero changes nothing, not even the sign of a zero.
    let (kept, flipped) = (if factor == 0 { 0 } else { !0 }, if factor > 0 { 0 } else { SIGN });
    map(&file.input::<[u32; N]>(step, input), |bits| f32::from_bits(bits & kept ^ flipped))
}

#[inline(always)]
fn output<const N: usize>(file: &mut File, step: &Step, sums: [f32; N]) {
    file.output(step, 0, sums);
    if has_specials(&sums) {
        settle_specials::<N>(file, step);
    }
}

/// Adds the two accumulators.
#[inline(always)]
pub(in crate::cpu) fn add<const N: usize>(
    file: &mut File,
    step: &Step,
    configuration: Configuration,
) -> Result<(), Unknown> {
    if configuration.shifts_first() {
        return Err(configuration.unknown());
    }
    let terms = Terms::of(step, configuration);
    let (mut sums, second) =
        (term::<N>(file, step, 3, terms.first), term::<N>(file, step, 4, terms.second));
    (0..N).for_each(|lane| sums[lane] += second[lane]);
    output(file, step, sums);
    Ok(())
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
    let mut before = map(&term::<N>(file, step, 3, terms.first), f64::from);
    if terms.second != 0 {
        let second = term::<N>(file, step, 4, terms.second);
        (0..N).for_each(|lane| before[lane] += f64::from(second[lane]));
    }
    let (sign, mut sums) = (f64::from(terms.product), [0.0; N]);
    for lane in 0..N {
        sums[lane] = (before[lane] + sign * products[lane]) as f32;
    }
    output(file, step, sums);
    Ok(())
}
