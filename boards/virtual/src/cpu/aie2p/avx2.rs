//! The products that libraries use most, for hosts with AVX2.

use std::arch::x86_64::*;

use zerocopy::transmute;

use super::multiply::{multiply_accumulate, multiply_floats};
use crate::cpu::aie2::avx2::{bytes, factors, unpack, unrolled, update, wide};
use crate::cpu::aie2::avx2_float::{Extremes, widen};
use crate::cpu::aie2::float::settle_specials;
use crate::cpu::aie2::multiply::{Configuration, Factors};
use crate::cpu::file::{File, ZEROS};
use crate::cpu::step::{Step, Unknown};

#[inline]
#[target_feature(enable = "avx2,fma")]
pub(super) fn multiply<const ADD: bool, const NEGATE: bool>(
    file: &mut File,
    step: &Step,
) -> Result<(), Unknown> {
    let configuration = Configuration(file.input(step, 2));
    let first = if ADD && !configuration.clears_first() { step.inputs[3] } else { ZEROS };
    match configuration.mode() {
        _ if configuration.changes_terms() => return other_modes(file, step),
        0x08 => bytes::<8, NEGATE>(file, step, first),
        0x1A => halfwords::<NEGATE>(file, step, first),
        _ => return other_modes(file, step),
    }
    Ok(())
}

#[inline(never)]
#[target_feature(enable = "avx2,fma")]
pub(super) fn other_modes(file: &mut File, step: &Step) -> Result<(), Unknown> {
    multiply_accumulate(file, step)
}

/// 4x4 times 4x8, into 64-bit lanes.
#[inline]
#[target_feature(enable = "avx2,fma")]
fn halfwords<const NEGATE: bool>(file: &mut File, step: &Step, first: u16) {
    let (a, b) = factors(file, step);
    let terms: [[i32; 4]; 4] = transmute!([unpack(a.eight::<2>(0)), unpack(a.eight::<2>(8))]);
    let halves = unrolled!(|half in 0 1 2 3 4 5 6 7| b.four::<2>(4 * half));
    let accumulators = [first, step.outputs[0]];
    unrolled!(|part in 0 1 2 3 4 5 6 7| update(file, accumulators, part, |mut sum| {
        for k in 0..4 {
            sum = wide::<NEGATE>(sum, (_mm256_set1_epi32(terms[part / 2][k]), halves[2 * k + part % 2]));
        }
        sum
    }));
}

#[inline]
#[target_feature(enable = "avx2,fma")]
pub(super) fn floats<const ADD: bool, const NEGATE: bool>(
    file: &mut File,
    step: &Step,
) -> Result<(), Unknown> {
    let configuration = Configuration(file.input(step, 2));
    if configuration.changes_terms() || configuration.mode() != 0x3C {
        return other_floats(file, step);
    }
    let factors = Factors { file, step, configuration };
    let [a, b] = [step.inputs[0], step.inputs[1]];
    let upper = |input: usize| if factors.is_wide(input) { step.inputs[input] + 64 } else { ZEROS };
    let halves = [[a, b], [upper(0), upper(1)]];
    let (adds, mut extremes) = (ADD && !configuration.clears_first(), Extremes::new());
    // The factors are read between the writes. Only vector registers and their copies hold them.
    let accumulators = [step.inputs[3], step.outputs[0]];
    debug_assert!([a, b].iter().all(|it| !(accumulators[1]..accumulators[1] + 256).contains(it)));
    macro_rules! each_part {
        (|$sum:pat_param| $first:expr) => {
            unrolled!(|part in 0 1 2 3 4 5 6 7| {
                let [a, b] = halves[part / 4];
                let (a, b) = (widen(file, a, part % 4), widen(file, b, part % 4));
                update(file, accumulators, part, |$sum| {
                    let sum = if NEGATE { _mm256_fnmadd_ps(a, b, $first) } else { _mm256_fmadd_ps(a, b, $first) };
                    extremes.note(sum)
                })
            })
        };
    }
    match adds {
        true => each_part!(|sum| _mm256_castsi256_ps(sum)),
        false => each_part!(|_| _mm256_set1_ps(-0.0)),
    };
    if extremes.has_specials() {
        settle_specials::<64>(file, step);
    }
    Ok(())
}

#[inline(never)]
#[target_feature(enable = "avx2,fma")]
pub(super) fn other_floats(file: &mut File, step: &Step) -> Result<(), Unknown> {
    multiply_floats(file, step)
}
