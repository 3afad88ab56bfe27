//! bfloat16 and single-precision lanes.

use std::array::from_fn;

use super::convert::{rounding, shift_count};
use super::multiply::{Configuration, Terms};
use crate::cpu::file::File;
use crate::cpu::guess::Guess;
use crate::cpu::step::{Step, Unknown};

const SIGN: u32 = 1 << 31;

pub(super) fn from_bfloat(bits: u16) -> f32 {
    f32::from_bits(u32::from(bits) << 16)
}

fn note_specials(file: &mut File, step: &Step, values: &[f32]) {
    if values.iter().any(|value| !value.is_normal() && *value != 0.0) {
        file.guess(Guess::FloatSpecials, step.pc);
    }
}

pub(super) fn widen(file: &mut File, step: &Step) {
    file.output(step, 0, file.input::<[u16; 16]>(step, 0).map(from_bfloat));
}

pub(super) fn narrow(file: &mut File, step: &Step) -> Result<(), Unknown> {
    let (values, rounding) = (file.input::<[f32; 16]>(step, 0), rounding(file.input(step, 1))?);
    let narrowed = values.map(|value| {
        let (sign, magnitude) = (value.to_bits() & SIGN, i128::from(value.to_bits() & !SIGN));
        // Magnitudes are in the order of their bits, so those can be rounded as an integer.
        let rounded = rounding.shift(if sign == 0 { magnitude } else { -magnitude }, 16).abs();
        (sign >> 16) as u16 | if value.is_nan() { 0x7FC0 } else { rounded as u16 }
    });
    note_specials(file, step, &values);
    file.output(step, 0, narrowed);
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
pub(super) fn multiply_accumulate(file: &mut File, step: &Step) -> Result<(), Unknown> {
    let configuration = Configuration(file.input(step, 2));
    let terms = Terms::of(step, configuration);
    let [a, b] = [0, 1].map(|index| file.input::<[u16; 32]>(step, index).map(from_bfloat));
    let [first, second] = [3, 4].map(|index| file.input::<[f32; 16]>(step, index));
    let product = |i: usize, j: usize| f64::from(a[i]) * f64::from(b[j]);
    let products: [f64; 16] = match configuration.mode() {
        _ if configuration.shifts_first() => return Err(configuration.unknown()),
        _ if terms.product == 0 => [0.0; 16],
        0x1C => from_fn(|i| (0..8).map(|k| product(i / 4 * 8 + k, k * 4 + i % 4)).sum()),
        0x3C => from_fn(|i| product(i, i) + product(i + 16, i + 16)),
        _ => return Err(configuration.unknown()),
    };
    if terms.product != 0 {
        file.guess(Guess::FloatSum, step.pc);
    }
    // Adding a negative zero changes nothing, not even the sign of a zero.
    let term = |sign: i8, value: f64| if sign == 0 { -0.0 } else { f64::from(sign) * value };
    let sums: [f32; 16] = from_fn(|lane| {
        let sum = term(terms.first, first[lane].into()) + term(terms.second, second[lane].into());
        let sum = (sum + term(terms.product, products[lane])) as f32;
        // Hosts differ in which NaN they make.
        if sum.is_nan() { f32::from_bits(0x7FC0_0000) } else { sum }
    });
    note_specials(file, step, &sums);
    file.output(step, 0, sums);
    Ok(())
}
