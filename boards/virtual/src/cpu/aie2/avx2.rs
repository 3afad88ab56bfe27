//! The common forms of the multiplier, for hosts with AVX2.

use std::arch::x86_64::*;

use super::multiply::{Configuration, multiply_accumulate};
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

/// It leaves the rarer configurations to the portable code.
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
    let before: [[i64; 4]; 4] = file.get(first);

    // For each quarter of the result, adds up the products of `$terms` pairs of vectors. A macro,
    // because every lane index must be a constant and compilers do not unroll this far.
    macro_rules! sums {
        ($add:ident, $terms:literal, |$quarter:ident, $term:pat_param| $factors:expr) => {
            sums!($add, $terms, $quarter, $term, $factors; 0 1 2 3)
        };
        ($add:ident, $terms:literal, $quarter:ident, $term:pat, $factors:expr; $($index:literal)*) => {
            [$({
                let ($quarter, mut sum) = ($index, pack(before[$index]));
                for $term in 0..$terms {
                    sum = $add::<NEGATE>(sum, $factors);
                }
                sum
            }),*]
        };
    }
    let after = match configuration.mode() {
        _ if configuration.changes_terms() => return multiply_accumulate(file, step),
        0x08 => sums!(narrow, 8, |q, k| (a.repeat::<1>(q * 8 + k), b.eight::<1>(k * 8))),
        0x88 => sums!(narrow, 8, |q, k| (a.eight::<1>(q * 8 + k), b.repeat::<1>(k))),
        0x10 => sums!(narrow, 4, |q, k| (a.repeat::<2>(q * 4 + k), b.eight::<1>(k * 8))),
        0x18 => sums!(narrow, 2, |q, k| (a.repeat::<2>(q * 2 + k), b.eight::<2>(k * 8))),
        0x38 => sums!(narrow, 1, |q, _| (a.eight::<2>(q * 8), b.eight::<2>(q * 8))),
        0x32 => sums!(wide, 8, |q, k| (a.repeat::<2>(q * 8 + k), b.four::<1>(k * 4))),
        0x3A => sums!(wide, 4, |q, k| (a.repeat::<2>(q * 4 + k), b.four::<2>(k * 4))),
        _ => return multiply_accumulate(file, step),
    };
    file.output(step, 0, [unpack(after[0]), unpack(after[1]), unpack(after[2]), unpack(after[3])]);
    Ok(())
}

/// Adds products to 32-bit lanes.
#[inline]
#[target_feature(enable = "avx2")]
fn narrow<const NEGATE: bool>(sum: __m256i, (a, b): (__m256i, __m256i)) -> __m256i {
    let product = _mm256_mullo_epi32(a, b);
    if NEGATE { _mm256_sub_epi32(sum, product) } else { _mm256_add_epi32(sum, product) }
}

/// The same for 64-bit lanes, whose factors lie in their low halves.
#[inline]
#[target_feature(enable = "avx2")]
pub(in crate::cpu) fn wide<const NEGATE: bool>(
    sum: __m256i,
    (a, b): (__m256i, __m256i),
) -> __m256i {
    let product = _mm256_mul_epi32(a, b);
    if NEGATE { _mm256_sub_epi64(sum, product) } else { _mm256_add_epi64(sum, product) }
}

#[inline]
#[target_feature(enable = "avx2")]
pub(in crate::cpu) fn pack([a, b, c, d]: [i64; 4]) -> __m256i {
    _mm256_setr_epi64x(a, b, c, d)
}

#[inline]
#[target_feature(enable = "avx2")]
pub(in crate::cpu) fn unpack(lanes: __m256i) -> [i64; 4] {
    [
        _mm256_extract_epi64::<0>(lanes),
        _mm256_extract_epi64::<1>(lanes),
        _mm256_extract_epi64::<2>(lanes),
        _mm256_extract_epi64::<3>(lanes),
    ]
}

/// An input vector. Its methods take the size of a lane in bytes, and extend lanes to 32 bits.
pub(in crate::cpu) struct Lanes<'a> {
    pub(in crate::cpu) bytes: &'a [u8],
    pub(in crate::cpu) signed: bool,
}

impl Lanes<'_> {
    #[inline]
    #[target_feature(enable = "avx2")]
    pub(in crate::cpu) fn load(&self, start: usize, len: usize) -> __m128i {
        let mut bytes = [0; 16];
        bytes[..len].copy_from_slice(&self.bytes[start..start + len]);
        let bits = i128::from_le_bytes(bytes);
        _mm_set_epi64x((bits >> 64) as i64, bits as i64)
    }

    /// Undoes the extension of the sign, unless the lanes have one.
    #[inline]
    #[target_feature(enable = "avx2")]
    fn unsign<const BYTES: usize>(&self, lanes: __m256i) -> __m256i {
        _mm256_and_si256(
            lanes,
            _mm256_set1_epi32(-i32::from(self.signed) | ((1 << (8 * BYTES)) - 1)),
        )
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    pub(in crate::cpu) fn eight<const BYTES: usize>(&self, first: usize) -> __m256i {
        let raw = self.load(first * BYTES, 8 * BYTES);
        self.unsign::<BYTES>(if BYTES == 1 {
            _mm256_cvtepi8_epi32(raw)
        } else {
            _mm256_cvtepi16_epi32(raw)
        })
    }

    /// Four lanes, each in the low half of 64 bits.
    #[inline]
    #[target_feature(enable = "avx2")]
    pub(in crate::cpu) fn four<const BYTES: usize>(&self, first: usize) -> __m256i {
        let raw = self.load(first * BYTES, 4 * BYTES);
        self.unsign::<BYTES>(if BYTES == 1 {
            _mm256_cvtepi8_epi64(raw)
        } else {
            _mm256_cvtepi16_epi64(raw)
        })
    }

    /// One lane, eight times.
    #[inline]
    #[target_feature(enable = "avx2")]
    fn repeat<const BYTES: usize>(&self, lane: usize) -> __m256i {
        _mm256_permutevar8x32_epi32(
            self.eight::<BYTES>(lane / 8 * 8),
            _mm256_set1_epi32((lane % 8) as i32),
        )
    }
}
