//! The products of bfloat16 lanes, for hosts with AVX2 and FMA.
//!
//! Such a product is exact in double precision, so fusing it with a sum changes no bit.

use std::arch::x86_64::*;

use zerocopy::transmute;

use super::avx2::{Lanes, pack, unpack, unrolled};
use super::float::{multiply_accumulate, settle_specials};
use super::multiply::Configuration;
use crate::cpu::file::File;
use crate::cpu::guess::Guess;
use crate::cpu::step::{Step, Unknown};

#[inline]
#[target_feature(enable = "avx2,fma")]
pub(super) fn multiply<const ADD: bool, const NEGATE: bool>(
    file: &mut File,
    step: &Step,
) -> Result<(), Unknown> {
    let configuration = Configuration(file.input(step, 2));
    let products = match configuration.mode() {
        _ if configuration.changes_terms() => return other_modes(file, step),
        0x1C => matrix(file, step),
        0x3C => pairs(file, step),
        _ => return other_modes(file, step),
    };
    let first: [[f32; 4]; 4] = match ADD && !configuration.clears_first() {
        true => file.input(step, 3),
        false => [[-0.0; 4]; 4],
    };
    let sums = unrolled!(|row in 0 1 2 3| {
        let first = _mm256_cvtps_pd(_mm_setr_ps(first[row][0], first[row][1], first[row][2], first[row][3]));
        _mm256_cvtpd_ps(match NEGATE {
            true => _mm256_sub_pd(first, products[row]),
            false => _mm256_add_pd(first, products[row]),
        })
    });
    let mut extremes = Extremes::new();
    let sums = unrolled!(|half in 0 1| {
        unpack(extremes.note(_mm256_set_m128(sums[2 * half + 1], sums[2 * half])))
    });
    file.output(step, 0, sums);
    file.guess(Guess::FloatSum, step.pc);
    if extremes.has_specials() {
        settle_specials::<16>(file, step);
    }
    Ok(())
}

#[inline(never)]
#[target_feature(enable = "avx2,fma")]
pub(super) fn other_modes(file: &mut File, step: &Step) -> Result<(), Unknown> {
    multiply_accumulate(file, step)
}

/// Eight of the lanes at `vector`, in single precision.
#[inline]
#[target_feature(enable = "avx2,fma")]
pub(in crate::cpu) fn widen(file: &File, vector: u16, part: usize) -> __m256 {
    let lanes = Lanes { bytes: file.bytes(vector, 64), signed: false }.load(16 * part, 16);
    _mm256_castsi256_ps(_mm256_slli_epi32::<16>(_mm256_cvtepu16_epi32(lanes)))
}

/// Four of the lanes at `vector`, in double precision.
#[inline]
#[target_feature(enable = "avx2,fma")]
fn doubles(file: &File, vector: u16, part: usize) -> __m256d {
    let lanes = Lanes { bytes: file.bytes(vector, 64), signed: false }.load(part / 2 * 16, 16);
    _mm256_cvtps_pd(_mm_castsi128_ps(match part % 2 {
        0 => _mm_unpacklo_epi16(_mm_setzero_si128(), lanes),
        _ => _mm_unpackhi_epi16(_mm_setzero_si128(), lanes),
    }))
}

/// 4x8 times 8x4, with each sum in the order of its terms.
#[inline]
#[target_feature(enable = "avx2,fma")]
fn matrix(file: &File, step: &Step) -> [__m256d; 4] {
    let [a, b] = [step.inputs[0], step.inputs[1]];
    let terms: [[f64; 8]; 4] = transmute!(
        unrolled!(|part in 0 1 2 3 4 5 6 7| unpack(_mm256_castpd_si256(doubles(file, a, part))))
    );
    let rows = unrolled!(|k in 0 1 2 3 4 5 6 7| doubles(file, b, k));
    unrolled!(|row in 0 1 2 3| {
        let mut sum = _mm256_mul_pd(_mm256_set1_pd(terms[row][0]), rows[0]);
        unrolled!(|k in 1 2 3 4 5 6 7| sum = _mm256_fmadd_pd(_mm256_set1_pd(terms[row][k]), rows[k], sum));
        sum
    })
}

/// Each lane sums the products of two pairs, 16 lanes apart.
#[inline]
#[target_feature(enable = "avx2,fma")]
fn pairs(file: &File, step: &Step) -> [__m256d; 4] {
    let [a, b] = [step.inputs[0], step.inputs[1]];
    unrolled!(|part in 0 1 2 3| {
        let low = _mm256_mul_pd(doubles(file, a, part), doubles(file, b, part));
        _mm256_fmadd_pd(doubles(file, a, part + 4), doubles(file, b, part + 4), low)
    })
}

/// Tells whether a result has a subnormal, infinite or NaN lane.
pub(in crate::cpu) struct Extremes {
    /// Of twice each magnitude less one, in which a zero is the greatest.
    least: __m256i,
    /// Of twice each magnitude.
    most: __m256i,
}

impl Extremes {
    #[inline]
    #[target_feature(enable = "avx2,fma")]
    pub(in crate::cpu) fn new() -> Self {
        Self { least: pack([-1; 4]), most: pack([0; 4]) }
    }

    /// Gives the bits of `lanes`.
    #[inline]
    #[target_feature(enable = "avx2,fma")]
    pub(in crate::cpu) fn note(&mut self, lanes: __m256) -> __m256i {
        let bits = _mm256_castps_si256(lanes);
        let twice = _mm256_add_epi32(bits, bits);
        self.least = _mm256_min_epu32(self.least, _mm256_add_epi32(twice, pack([-1; 4])));
        self.most = _mm256_max_epu32(self.most, twice);
        bits
    }

    #[inline]
    #[target_feature(enable = "avx2,fma")]
    pub(in crate::cpu) fn has_specials(self) -> bool {
        let is_small = _mm256_min_epu32(self.least, _mm256_set1_epi32((1 << 24) - 2));
        let is_large = _mm256_max_epu32(self.most, _mm256_set1_epi32(0xFF << 24));
        let is_special = _mm256_or_si256(
            _mm256_cmpeq_epi32(is_small, self.least),
            _mm256_cmpeq_epi32(is_large, self.most),
        );
        _mm256_movemask_epi8(is_special) != 0
    }
}
