//! The integer matrix products that libraries use most, for hosts with AVX2.

use std::arch::x86_64::*;

use super::multiply::multiply_accumulate;
use crate::cpu::aie2::avx2::{Lanes, pack, unpack, wide};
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

/// An accumulator, as eight of the host's vectors.
type Rows = [[i64; 4]; 8];

#[inline]
#[target_feature(enable = "avx2")]
fn multiply<const ADD: bool, const NEGATE: bool>(
    file: &mut File,
    step: &Step,
) -> Result<(), Unknown> {
    let configuration = Configuration(file.input(step, 2));
    let a = Lanes { bytes: file.bytes(step.inputs[0], 64), signed: configuration.a_is_signed() };
    let b = Lanes { bytes: file.bytes(step.inputs[1], 64), signed: configuration.b_is_signed() };
    let first = if ADD && !configuration.clears_first() { step.inputs[3] } else { ZEROS };
    let after = match configuration.mode() {
        _ if configuration.changes_terms() => return other_modes(file, step),
        0x08 => bytes::<NEGATE>(&a, &b, file.get(first)),
        0x1A => halfwords::<NEGATE>(&a, &b, file.get(first)),
        _ => return other_modes(file, step),
    };
    file.output(step, 0, after);
    Ok(())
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
fn bytes<const NEGATE: bool>(a: &Lanes<'_>, b: &Lanes<'_>, before: Rows) -> Rows {
    let extend = |lanes: __m128i, signed: bool| {
        let mask = _mm256_set1_epi16(-i16::from(signed) | 0xFF);
        _mm256_and_si256(_mm256_cvtepi8_epi16(lanes), mask)
    };
    let interleave = _mm_setr_epi8(0, 8, 1, 9, 2, 10, 3, 11, 4, 12, 5, 13, 6, 14, 7, 15);
    let pairs = unrolled!(|k in 0 1 2 3| {
        extend(_mm_shuffle_epi8(b.load(16 * k, 16), interleave), b.signed)
    });
    unrolled!(|row in 0 1 2 3 4 5 6 7| {
        let terms = extend(_mm_broadcastq_epi64(a.load(8 * row, 8)), a.signed);
        let first = _mm256_add_epi32(
            _mm256_madd_epi16(_mm256_shuffle_epi32::<0x00>(terms), pairs[0]),
            _mm256_madd_epi16(_mm256_shuffle_epi32::<0x55>(terms), pairs[1]),
        );
        let second = _mm256_add_epi32(
            _mm256_madd_epi16(_mm256_shuffle_epi32::<0xAA>(terms), pairs[2]),
            _mm256_madd_epi16(_mm256_shuffle_epi32::<0xFF>(terms), pairs[3]),
        );
        let (sum, products) = (pack(before[row]), _mm256_add_epi32(first, second));
        unpack(if NEGATE { _mm256_sub_epi32(sum, products) } else { _mm256_add_epi32(sum, products) })
    })
}

/// 4x4 times 4x8, into 64-bit lanes.
#[inline]
#[target_feature(enable = "avx2")]
fn halfwords<const NEGATE: bool>(a: &Lanes<'_>, b: &Lanes<'_>, before: Rows) -> Rows {
    unrolled!(|part in 0 1 2 3 4 5 6 7| {
        let mut sum = pack(before[part]);
        for k in 0..4 {
            let factors = (a.repeat::<2>(part / 2 * 4 + k), b.four::<2>(k * 8 + part % 2 * 4));
            sum = wide::<NEGATE>(sum, factors);
        }
        unpack(sum)
    })
}
