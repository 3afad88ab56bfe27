//! The integer matrix products that libraries use most, for hosts with AVX2.

use std::arch::x86_64::*;

use zerocopy::transmute;

use super::multiply::multiply_accumulate;
use crate::cpu::aie2::avx2::{Lanes, pack, unpack, wide};
use crate::cpu::aie2::multiply::Configuration;
use crate::cpu::file::{File, LONGEST_VALUE, ZEROS};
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
        0x08 => bytes::<NEGATE>(file, step, first),
        0x1A => halfwords::<NEGATE>(file, step, first),
        _ => return other_modes(file, step),
    }
    Ok(())
}

#[inline(always)]
fn factors<'a>(file: &'a File, step: &Step) -> (Lanes<'a>, Lanes<'a>) {
    let configuration = Configuration(file.input(step, 2));
    let lanes = |input: usize, signed| Lanes { bytes: file.bytes(step.inputs[input], 64), signed };
    (lanes(0, configuration.a_is_signed()), lanes(1, configuration.b_is_signed()))
}

/// Adds to, or takes from, 32 bytes of the accumulator at `first`, and gives the same bytes of the
/// result. Two accumulators are the same or lie apart, so each part can be done alone.
#[inline]
#[target_feature(enable = "avx2")]
fn update(
    file: &mut File,
    [first, result]: [u16; 2],
    part: usize,
    change: impl FnOnce(__m256i) -> __m256i,
) {
    let before = file.bytes(first, LONGEST_VALUE).as_chunks::<32>().0[part];
    let after: [u8; 32] = transmute!(unpack(change(pack(transmute!(before)))));
    file.bytes_mut(result, LONGEST_VALUE).as_chunks_mut().0[part] = after;
}

#[inline(never)]
#[target_feature(enable = "avx2")]
fn other_modes(file: &mut File, step: &Step) -> Result<(), Unknown> {
    multiply_accumulate(file, step)
}

/// Repeats `$body` for each index. Every lane index must be a constant, and compilers do not
/// unroll this far.
macro_rules! unrolled {
    (|$index:ident in $($value:literal)*| $body:expr) => {
        [$({
            let $index: usize = $value;
            $body
        }),*]
    };
}

/// 8x8 times 8x8. The host multiplies 16-bit lanes and adds them in pairs, so each step takes two
/// terms of a row of `a` and two rows of `b`, interleaved.
#[inline]
#[target_feature(enable = "avx2")]
fn bytes<const NEGATE: bool>(file: &mut File, step: &Step, first: u16) {
    let (a, b) = factors(file, step);
    let extend = |lanes: __m128i, signed: bool| {
        let mask = _mm256_set1_epi16(-i16::from(signed) | 0xFF);
        _mm256_and_si256(_mm256_cvtepi8_epi16(lanes), mask)
    };
    let interleave = _mm_setr_epi8(0, 8, 1, 9, 2, 10, 3, 11, 4, 12, 5, 13, 6, 14, 7, 15);
    let pairs = unrolled!(|k in 0 1 2 3| {
        extend(_mm_shuffle_epi8(b.load(16 * k, 16), interleave), b.signed)
    });
    let terms: [[i32; 4]; 8] =
        transmute!(unrolled!(|k in 0 1 2 3| unpack(extend(a.load(16 * k, 16), a.signed))));
    // A broadcast from memory is one instruction, and from a register two.
    let terms = std::hint::black_box(&terms);
    let accumulators = [first, step.outputs[0]];
    unrolled!(|row in 0 1 2 3 4 5 6 7| update(file, accumulators, row, |mut sum| {
        for k in 0..4 {
            let product = _mm256_madd_epi16(_mm256_set1_epi32(terms[row][k]), pairs[k]);
            sum = if NEGATE { _mm256_sub_epi32(sum, product) } else { _mm256_add_epi32(sum, product) };
        }
        sum
    }));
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
