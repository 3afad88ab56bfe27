//! The shuffles and the common forms of the multiplier, for hosts with AVX2.

use std::arch::x86_64::*;

use zerocopy::transmute;

use super::multiply::{Configuration, multiply_accumulate};
use super::shuffle::{self, AIE2P_MODES};
use crate::cpu::file::{File, LONGEST_VALUE, ZEROS};
use crate::cpu::step::{Step, Unknown};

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
pub(in crate::cpu) use unrolled;

#[inline]
#[target_feature(enable = "avx2,fma")]
pub(super) fn multiply<const ADD: bool, const NEGATE: bool>(
    file: &mut File,
    step: &Step,
) -> Result<(), Unknown> {
    let configuration = Configuration(file.input(step, 2));
    let first = if ADD && !configuration.clears_first() { step.inputs[3] } else { ZEROS };
    // The mode, the signs, and what would change the terms.
    match configuration.0 & 0x3FFE {
        0x33A => signed_halfwords::<NEGATE>(file, step, first),
        _ if configuration.changes_terms() => return rare_modes(file, step),
        _ => match configuration.mode() {
            0x08 => bytes::<4, NEGATE>(file, step, first),
            0x88 => filter::<NEGATE>(file, step, first),
            0x10 => by_quarters::<0x10, NEGATE>(file, step, first),
            0x18 => by_quarters::<0x18, NEGATE>(file, step, first),
            0x38 => by_quarters::<0x38, NEGATE>(file, step, first),
            0x32 => by_quarters::<0x32, NEGATE>(file, step, first),
            0x3A => by_quarters::<0x3A, NEGATE>(file, step, first),
            _ => return rare_modes(file, step),
        },
    }
    Ok(())
}

/// 4x4 times 4x4, into 64-bit lanes.
#[inline]
#[target_feature(enable = "avx2,fma")]
fn signed_halfwords<const NEGATE: bool>(file: &mut File, step: &Step, first: u16) {
    // The sum of two products lies from just above -2^31 to 2^31, so this makes it an unsigned word.
    const BIAS: i32 = i32::MAX;
    let (rows, b): ([i64; 4], _) = (file.input(step, 0), pack(file.input(step, 1)));
    let interleave = _mm_setr_epi8(0, 1, 8, 9, 2, 3, 10, 11, 4, 5, 12, 13, 6, 7, 14, 15);
    let pairs = _mm256_shuffle_epi8(b, _mm256_broadcastsi128_si256(interleave));
    let columns = _mm256_permutevar8x32_epi32(pairs, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
    let accumulators = [first, step.outputs[0]];
    unrolled!(|row in 0 1 2 3| update(file, accumulators, row, |sum| {
        let halves = _mm256_madd_epi16(_mm256_set1_epi64x(rows[row]), columns);
        let halves = _mm256_add_epi32(halves, _mm256_set1_epi32(BIAS));
        let low = _mm256_and_si256(halves, _mm256_set1_epi64x(u32::MAX.into()));
        let biased = _mm256_add_epi64(low, _mm256_srli_epi64::<32>(halves));
        let products = _mm256_sub_epi64(biased, _mm256_set1_epi64x(2 * i64::from(BIAS)));
        if NEGATE { _mm256_sub_epi64(sum, products) } else { _mm256_add_epi64(sum, products) }
    }));
}

#[inline(always)]
pub(in crate::cpu) fn factors<'a>(file: &'a File, step: &Step) -> (Lanes<'a>, Lanes<'a>) {
    let configuration = Configuration(file.input(step, 2));
    let lanes = |input: usize, signed| Lanes { bytes: file.bytes(step.inputs[input], 64), signed };
    (lanes(0, configuration.a_is_signed()), lanes(1, configuration.b_is_signed()))
}

/// Adds to, or takes from, 32 bytes of the accumulator at `first`, and gives the same bytes of the
/// result. Two accumulators are the same or lie apart, so each part can be done alone.
#[inline]
#[target_feature(enable = "avx2,fma")]
pub(in crate::cpu) fn update(
    file: &mut File,
    [first, result]: [u16; 2],
    part: usize,
    change: impl FnOnce(__m256i) -> __m256i,
) {
    let before = file.bytes(first, LONGEST_VALUE).as_chunks::<32>().0[part];
    let after: [u8; 32] = transmute!(unpack(change(pack(transmute!(before)))));
    file.bytes_mut(result, LONGEST_VALUE).as_chunks_mut().0[part] = after;
}

/// `ROWS`x8 times 8x8. The host multiplies 16-bit lanes and adds them in pairs, so each step takes two
/// terms of a row of `a` and two rows of `b`, interleaved.
#[inline(never)]
#[target_feature(enable = "avx2,fma")]
pub(in crate::cpu) fn bytes<const ROWS: usize, const NEGATE: bool>(
    file: &mut File,
    step: &Step,
    first: u16,
) {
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
    let _ = unrolled!(|row in 0 1 2 3 4 5 6 7| if row < ROWS { update(file, accumulators, row, |mut sum| {
        for k in 0..4 {
            let product = _mm256_madd_epi16(_mm256_set1_epi32(terms[row][k]), pairs[k]);
            sum = if NEGATE { _mm256_sub_epi32(sum, product) } else { _mm256_add_epi32(sum, product) };
        }
        sum
    }) });
}

/// Slides eight weights of `b` along `a`, two at a time.
#[inline(never)]
#[target_feature(enable = "avx2,fma")]
fn filter<const NEGATE: bool>(file: &mut File, step: &Step, first: u16) {
    let (a, b) = factors(file, step);
    let mask = |signed: bool| _mm256_set1_epi16(-i16::from(signed) | 0xFF);
    let weights = _mm256_and_si256(_mm256_cvtepi8_epi16(b.load(0, 8)), mask(b.signed));
    let weights = unrolled!(|pair in 0 1 2 3| _mm256_permutevar8x32_epi32(weights, _mm256_set1_epi32(pair as i32)));
    // Each 32-bit lane of a window holds a lane of `a` and the next.
    let neighbours = _mm_setr_epi8(0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6, 7, 7, 8);
    let window = |start| {
        let lanes = _mm256_cvtepi8_epi16(_mm_shuffle_epi8(a.load(start, 16), neighbours));
        _mm256_and_si256(lanes, mask(a.signed))
    };
    let products = unrolled!(|part in 0 1 2 3| {
        let [a, b, c, d] = unrolled!(|pair in 0 1 2 3| _mm256_madd_epi16(window(8 * part + 2 * pair), weights[pair]));
        _mm256_add_epi32(_mm256_add_epi32(a, b), _mm256_add_epi32(c, d))
    });
    let accumulators = [first, step.outputs[0]];
    unrolled!(|part in 0 1 2 3| update(file, accumulators, part, |sum| match NEGATE {
        true => _mm256_sub_epi32(sum, products[part]),
        false => _mm256_add_epi32(sum, products[part]),
    }));
}

#[inline(never)]
#[target_feature(enable = "avx2,fma")]
pub(super) fn rare_modes(file: &mut File, step: &Step) -> Result<(), Unknown> {
    multiply_accumulate(file, step)
}

#[inline(never)]
#[target_feature(enable = "avx2,fma")]
fn by_quarters<const MODE: u8, const NEGATE: bool>(file: &mut File, step: &Step, first: u16) {
    let (a, b) = factors(file, step);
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
    let after = match MODE {
        0x10 => sums!(narrow, 4, |q, k| (a.repeat::<2>(q * 4 + k), b.eight::<1>(k * 8))),
        0x18 => sums!(narrow, 2, |q, k| (a.repeat::<2>(q * 2 + k), b.eight::<2>(k * 8))),
        0x38 => sums!(narrow, 1, |q, _| (a.eight::<2>(q * 8), b.eight::<2>(q * 8))),
        0x32 => sums!(wide, 8, |q, k| (a.repeat::<2>(q * 8 + k), b.four::<1>(k * 4))),
        _ => sums!(wide, 4, |q, k| (a.repeat::<2>(q * 4 + k), b.four::<2>(k * 4))),
    };
    file.output(step, 0, [unpack(after[0]), unpack(after[1]), unpack(after[2]), unpack(after[3])]);
}

/// For each mode, each 32 bytes of its result and each 16 of the inputs, which byte goes where.
static PICKS: [[[[u8; 32]; 8]; 2]; AIE2P_MODES as usize] = {
    let (mut picks, mut index) = ([[[[NOTHING; 32]; 8]; 2]; AIE2P_MODES as usize], 0);
    while index < 64 * picks.len() {
        let (mode, at) = (index / 64, index % 64);
        if let Some(source) = shuffle::source(mode as u32, at) {
            picks[mode][at / 32][source / 16][at % 32] = source as u8 % 16;
        }
        index += 1;
    }
    picks
};
const NOTHING: u8 = 0x80;

#[inline]
#[target_feature(enable = "avx2,fma")]
pub(super) fn shuffle(file: &mut File, step: &Step) -> Result<(), Unknown> {
    let mode = shuffle::mode(file, step)?.min(AIE2P_MODES - 1);
    let picks = &PICKS[mode as usize];
    let sources = unrolled!(|from in 0 1 2 3 4 5 6 7| {
        let input = Lanes { bytes: file.bytes(step.inputs[from / 4], 64), signed: false };
        _mm256_broadcastsi128_si256(input.load(from % 4 * 16, 16))
    });
    let result = unrolled!(|part in 0 1| {
        let mut all = _mm256_setzero_si256();
        unrolled!(|from in 0 1 2 3 4 5 6 7| {
            let picked = _mm256_shuffle_epi8(sources[from], pack(transmute!(picks[part][from])));
            all = _mm256_or_si256(all, picked);
        });
        unpack(all)
    });
    file.output(step, 0, result);
    shuffle::note_if_partial(mode, file, step);
    Ok(())
}

/// Adds products to 32-bit lanes.
#[inline]
#[target_feature(enable = "avx2,fma")]
fn narrow<const NEGATE: bool>(sum: __m256i, (a, b): (__m256i, __m256i)) -> __m256i {
    let product = _mm256_mullo_epi32(a, b);
    if NEGATE { _mm256_sub_epi32(sum, product) } else { _mm256_add_epi32(sum, product) }
}

/// The same for 64-bit lanes, whose factors lie in their low halves.
#[inline]
#[target_feature(enable = "avx2,fma")]
pub(in crate::cpu) fn wide<const NEGATE: bool>(
    sum: __m256i,
    (a, b): (__m256i, __m256i),
) -> __m256i {
    let product = _mm256_mul_epi32(a, b);
    if NEGATE { _mm256_sub_epi64(sum, product) } else { _mm256_add_epi64(sum, product) }
}

#[inline]
#[target_feature(enable = "avx2,fma")]
pub(in crate::cpu) fn pack([a, b, c, d]: [i64; 4]) -> __m256i {
    _mm256_setr_epi64x(a, b, c, d)
}

#[inline]
#[target_feature(enable = "avx2,fma")]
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
    #[target_feature(enable = "avx2,fma")]
    pub(in crate::cpu) fn load(&self, start: usize, len: usize) -> __m128i {
        let mut bytes = [0; 16];
        bytes[..len].copy_from_slice(&self.bytes[start..start + len]);
        let bits = i128::from_le_bytes(bytes);
        _mm_set_epi64x((bits >> 64) as i64, bits as i64)
    }

    /// Undoes the extension of the sign, unless the lanes have one.
    #[inline]
    #[target_feature(enable = "avx2,fma")]
    fn unsign<const BYTES: usize>(&self, lanes: __m256i) -> __m256i {
        _mm256_and_si256(
            lanes,
            _mm256_set1_epi32(-i32::from(self.signed) | ((1 << (8 * BYTES)) - 1)),
        )
    }

    #[inline]
    #[target_feature(enable = "avx2,fma")]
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
    #[target_feature(enable = "avx2,fma")]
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
    #[target_feature(enable = "avx2,fma")]
    fn repeat<const BYTES: usize>(&self, lane: usize) -> __m256i {
        _mm256_permutevar8x32_epi32(
            self.eight::<BYTES>(lane / 8 * 8),
            _mm256_set1_epi32((lane % 8) as i32),
        )
    }
}
