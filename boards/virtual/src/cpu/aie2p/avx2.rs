//! The integer matrix products that libraries use most, for hosts with AVX2.

use std::arch::x86_64::*;

use zerocopy::transmute;

use super::multiply::multiply_accumulate;
use crate::cpu::aie2::avx2::{bytes, factors, unpack, unrolled, update, wide};
use crate::cpu::aie2::multiply::Configuration;
use crate::cpu::file::{File, ZEROS};
use crate::cpu::host::with_avx2;
use crate::cpu::step::{Checked, Step, Unknown};

/// The version of the operation with these factors, if there is one and the host can run it.
pub(super) fn version(factors: [i8; 3]) -> Option<Checked> {
    match factors {
        [0, 0, 1] => with_avx2!(|file, step| multiply::<false, false>(file, step)),
        [1, 0, 1] => with_avx2!(|file, step| multiply::<true, false>(file, step)),
        [1, 0, -1] => with_avx2!(|file, step| multiply::<true, true>(file, step)),
        _ => None,
    }
}

#[inline]
#[target_feature(enable = "avx2")]
fn multiply<const ADD: bool, const NEGATE: bool>(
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
#[target_feature(enable = "avx2")]
fn other_modes(file: &mut File, step: &Step) -> Result<(), Unknown> {
    multiply_accumulate(file, step)
}

/// 4x4 times 4x8, into 64-bit lanes.
#[inline]
#[target_feature(enable = "avx2")]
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
