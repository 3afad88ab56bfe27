//! The methods that are themselves written in the language.
//!
//! Those for `bf16` keep to what the multiplier does in one step: products of `bf16`, summed in `f32`.

use std::f32::consts::{LN_2, LOG2_E};

use crate::ir::{Element, Type};
use crate::syntax::Definition;
use crate::{Kernel, Vector, bf16, kernel};

/// The definition of the method `name` of `ty`. A scalar is a vector of one lane.
pub(crate) fn function(name: &str, ty: Type) -> Option<Definition> {
    fn of<const N: usize>(name: &str, element: Element) -> Option<Definition> {
        Some(match (name, element) {
            ("exp", Element::Bf16) => exp_bf16::<N>::definition(),
            ("recip", Element::Bf16) => recip_bf16::<N>::definition(),
            ("rsqrt", Element::Bf16) => rsqrt_bf16::<N>::definition(),
            ("sqrt", Element::Bf16) => sqrt_bf16::<N>::definition(),
            ("ln", Element::Bf16) => ln_bf16::<N>::definition(),
            ("tanh", Element::Bf16) => tanh_bf16::<N>::definition(),
            ("exp", Element::F32) => exp::<N>::definition(),
            ("recip", Element::F32) if N > 1 => recip::<N>::definition(),
            ("rsqrt", Element::F32) => rsqrt::<N>::definition(),
            ("sqrt", Element::F32) if N == 1 => nearest_root::definition(),
            ("sqrt", Element::F32) => sqrt::<N>::definition(),
            ("ln", Element::F32) => ln::<N>::definition(),
            ("tanh", Element::F32) => tanh::<N>::definition(),
            ("trunc", Element::F32) => trunc::definition(),
            ("floor", Element::F32) => floor::definition(),
            ("ceil", Element::F32) => ceil::definition(),
            ("round", Element::F32) => round::definition(),
            ("round_ties_even", Element::F32) => round_ties_even::definition(),
            ("count_ones", Element::U32) => count_ones::definition(),
            ("trailing_zeros", Element::U32) => trailing_zeros::definition(),
            ("is_power_of_two", Element::U32) => is_power_of_two::definition(),
            _ => return None,
        })
    }
    let by_lanes = [of::<1>, of::<2>, of::<4>, of::<8>, of::<16>, of::<32>, of::<64>, of::<128>];
    by_lanes.get(ty.lanes.checked_ilog2()? as usize)?(name, ty.element)
}

/// Adding this to an `f32` leaves the nearest integer in the low bits.
const ROUNDER: f32 = (3 << 22) as f32;
/// `exp` is 0 below the first, and infinite at the second.
const EXP_RANGE: (f32, f32) = (-87.0, 89.0);

#[kernel]
pub(crate) fn exp_bf16<const N: usize>(x: Vector<bf16, N>) -> Vector<bf16, N> {
    let (least, greatest) = (bf16::from_f32(EXP_RANGE.0), bf16::from_f32(EXP_RANGE.1));
    let high = bf16::from_f32(LOG2_E);
    let low = bf16::from_f32(LOG2_E - high.to_f32());
    let within = x.clamp(least, greatest);
    let power = within.widening_mul(high).mac(within, low);
    let whole = power + ROUNDER;
    let fraction = (power - (whole - ROUNDER)).cast::<bf16>();
    // Two to the power of the fraction, which is within a half of zero.
    let sum = Vector::splat(0.2423f32).mac(fraction, bf16::from_f32(0.0554));
    let sum = Vector::splat(0.693_13f32).mac(fraction, sum.cast::<bf16>());
    let sum = Vector::splat(1.0f32).mac(fraction, sum.cast::<bf16>());
    let exponent = whole.bitcast::<i32, N>().cast::<i16>() << 7;
    let bits = sum.cast::<bf16>().bitcast::<i16, N>() + exponent;
    let result = bits.min(bf16::INFINITY.to_bits() as i16).bitcast::<bf16, N>();
    x.simd_lt(least).select(bf16::ZERO, result)
}

/// Each round of Newton's method squares the error of a first guess from the bits.
#[kernel]
pub(crate) fn recip_bf16<const N: usize>(x: Vector<bf16, N>) -> Vector<bf16, N> {
    let (least, greatest) = (bf16::MIN_POSITIVE, bf16::from_f32(2.0e37));
    let size = x.abs().clamp(least, greatest);
    let mut y = (0x7EF3 - size.bitcast::<i16, N>()).bitcast::<bf16, N>();
    #[unroll]
    for _ in 0..2 {
        let error = Vector::splat(1.0f32).msc(size, y).cast::<bf16>();
        y = y.cast::<f32>().mac(y, error).cast();
    }
    let y = x.abs().simd_gt(greatest).select(bf16::ZERO, y);
    let y = x.abs().simd_lt(least).select(bf16::INFINITY, y);
    (y.bitcast::<i16, N>() | x.bitcast::<i16, N>() & i16::MIN).bitcast()
}

#[kernel]
pub(crate) fn rsqrt_bf16<const N: usize>(x: Vector<bf16, N>) -> Vector<bf16, N> {
    let size = x.clamp(bf16::MIN_POSITIVE, bf16::MAX);
    let mut y = (0x5F37 - (size.bitcast::<i16, N>() >> 1)).bitcast::<bf16, N>();
    #[unroll]
    for _ in 0..2 {
        let error = Vector::splat(1.0f32).msc(size * y, y).cast::<bf16>();
        let half = (y.bitcast::<i16, N>() - 0x80).bitcast::<bf16, N>();
        y = y.cast::<f32>().mac(half, error).cast();
    }
    let y = x.simd_gt(bf16::MAX).select(bf16::ZERO, y);
    let y = x.simd_lt(bf16::MIN_POSITIVE).select(bf16::INFINITY, y);
    x.simd_le(-bf16::MIN_POSITIVE).select(bf16::NAN, y)
}

#[kernel]
pub(crate) fn sqrt_bf16<const N: usize>(x: Vector<bf16, N>) -> Vector<bf16, N> {
    let size = x.clamp(bf16::MIN_POSITIVE, bf16::MAX);
    let root = x.simd_gt(bf16::MAX).select(x, size * size.rsqrt());
    let root = x.simd_lt(bf16::MIN_POSITIVE).select(bf16::ZERO, root);
    x.simd_le(-bf16::MIN_POSITIVE).select(bf16::NAN, root)
}

#[kernel]
pub(crate) fn ln_bf16<const N: usize>(x: Vector<bf16, N>) -> Vector<bf16, N> {
    x.cast::<f32>().ln().cast()
}

#[kernel]
pub(crate) fn tanh_bf16<const N: usize>(x: Vector<bf16, N>) -> Vector<bf16, N> {
    let size = x.abs().min(bf16::from_f32(8.0));
    let decay = (size * bf16::from_f32(-2.0)).exp();
    let scale = (decay + bf16::ONE).recip();
    let large = scale.cast::<f32>().msc(scale, decay);
    // Near zero that cancels, so the series takes over.
    let square = size * size;
    let series = Vector::splat(-0.331f32).mac(square, bf16::from_f32(0.109)).cast::<bf16>();
    let small = size.cast::<f32>().mac(size * square, series);
    let y = size.simd_lt(bf16::from_f32(0.625)).select(small.cast::<bf16>(), large.cast::<bf16>());
    (y.bitcast::<i16, N>() | x.bitcast::<i16, N>() & i16::MIN).bitcast()
}

/// The polynomial with these coefficients, the highest first.
#[kernel]
fn horner<const N: usize>(x: Vector<f32, N>, coefficients: &[f32]) -> Vector<f32, N> {
    let mut sum = Vector::splat(coefficients[0]);
    #[unroll]
    for &coefficient in &coefficients[1..] {
        sum = sum * x + coefficient;
    }
    sum
}

/// The logarithm of 2 in two parts. The first is short, so its multiples are exact.
const LN_2_PARTS: (f32, f32) = (355.0 / 512.0, (std::f64::consts::LN_2 - 355.0 / 512.0) as f32);

#[kernel]
pub(crate) fn exp<const N: usize>(x: Vector<f32, N>) -> Vector<f32, N> {
    let within = x.clamp(EXP_RANGE.0, EXP_RANGE.1);
    let whole = within * LOG2_E + ROUNDER;
    let rest = within - (whole - ROUNDER) * LN_2_PARTS.0 - (whole - ROUNDER) * LN_2_PARTS.1;
    let taylor = [1.0 / 720.0, 1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0];
    let bits = horner(rest, &taylor).bitcast::<i32, N>() + (whole.bitcast::<i32, N>() << 23);
    let result = bits.min(f32::INFINITY.to_bits() as i32).bitcast::<f32, N>();
    x.simd_lt(EXP_RANGE.0).select(0.0, result)
}

#[kernel]
pub(crate) fn recip<const N: usize>(x: Vector<f32, N>) -> Vector<f32, N> {
    let size = x.abs().clamp(f32::MIN_POSITIVE, 2.0e37);
    let mut y = size.cast::<bf16>().recip().cast::<f32>();
    #[unroll]
    for _ in 0..2 {
        y += y * (1.0 - size * y);
    }
    let y = x.abs().simd_gt(2.0e37).select(0.0, y);
    let y = x.abs().simd_lt(f32::MIN_POSITIVE).select(f32::INFINITY, y);
    (y.bitcast::<i32, N>() | x.bitcast::<i32, N>() & i32::MIN).bitcast()
}

#[kernel]
pub(crate) fn rsqrt<const N: usize>(x: Vector<f32, N>) -> Vector<f32, N> {
    let size = x.clamp(f32::MIN_POSITIVE, f32::MAX);
    let mut y = (0x5F37_5A86 - (size.bitcast::<i32, N>() >> 1)).bitcast::<f32, N>();
    #[unroll]
    for _ in 0..3 {
        let half = (y.bitcast::<i32, N>() - (1 << 23)).bitcast::<f32, N>();
        y += half * (1.0 - size * y * y);
    }
    let y = x.simd_gt(f32::MAX).select(0.0, y);
    let y = x.simd_lt(f32::MIN_POSITIVE).select(f32::INFINITY, y);
    x.simd_le(-f32::MIN_POSITIVE).select(f32::NAN, y)
}

#[kernel]
pub(crate) fn sqrt<const N: usize>(x: Vector<f32, N>) -> Vector<f32, N> {
    let size = x.clamp(f32::MIN_POSITIVE, f32::MAX);
    let root = x.simd_gt(f32::MAX).select(x, size * size.rsqrt());
    let root = x.simd_lt(f32::MIN_POSITIVE).select(0.0, root);
    x.simd_le(-f32::MIN_POSITIVE).select(f32::NAN, root)
}

/// With `x` as a power of two times `m` near 1, the logarithm of `m` is twice the inverse
/// hyperbolic tangent of `(m - 1) / (m + 1)`.
#[kernel]
pub(crate) fn ln<const N: usize>(x: Vector<f32, N>) -> Vector<f32, N> {
    let bits = x.clamp(f32::MIN_POSITIVE, f32::MAX).bitcast::<i32, N>();
    let power = (bits - std::f32::consts::FRAC_1_SQRT_2.to_bits() as i32) >> 23;
    let m = (bits - (power << 23)).bitcast::<f32, N>();
    let ratio = (m - 1.0) * (m + 1.0).recip();
    let series = horner(ratio * ratio, &[2.0 / 9.0, 2.0 / 7.0, 2.0 / 5.0, 2.0 / 3.0, 2.0]);
    let power = (power + ROUNDER.to_bits() as i32).bitcast::<f32, N>() - ROUNDER;
    let y = x.simd_gt(f32::MAX).select(x, power * LN_2 + ratio * series);
    let y = x.simd_lt(f32::MIN_POSITIVE).select(f32::NEG_INFINITY, y);
    x.simd_le(-f32::MIN_POSITIVE).select(f32::NAN, y)
}

#[kernel]
pub(crate) fn tanh<const N: usize>(x: Vector<f32, N>) -> Vector<f32, N> {
    let size = x.abs().min(10.0);
    let decay = (size * -2.0).exp();
    let large = (1.0 - decay) * (1.0 + decay).recip();
    let taylor = [62.0 / 2835.0, -17.0 / 315.0, 2.0 / 15.0, -1.0 / 3.0, 1.0];
    let y = size.simd_lt(0.3).select(size * horner(size * size, &taylor), large);
    (y.bitcast::<i32, N>() | x.bitcast::<i32, N>() & i32::MIN).bitcast()
}

/// A scalar's root has the host's bits, so that the root of a square is whole. It is found a binary
/// digit at a time, with one more to round by.
#[kernel]
fn nearest_root(x: f32) -> f32 {
    let (bits, power) = (x.to_bits(), (x.to_bits() >> 23) as i32 - 127);
    let (mut digits, mut root, mut rest) = ((bits << 8 | 1 << 31) >> (!power & 1), 0u32, 0u32);
    for _ in 0..25 {
        (rest, digits) = (rest << 2 | digits >> 30, digits << 2);
        let fits = rest > root << 2;
        rest -= if fits { root << 2 | 1 } else { 0 };
        root = root << 1 | u32::from(fits);
    }
    match bits {
        0..0x80_0000 | 0x8000_0000..0x8080_0000 => 0.0,
        0x80_0000..0x7F80_0000 => {
            f32::from_bits(((((power >> 1) + 126) as u32) << 23) + ((root + 1) >> 1))
        }
        0x7F80_0000 => x,
        _ => f32::NAN,
    }
}

/// From here up, every `f32` is an integer.
const WHOLE: f32 = (1 << 23) as f32;

#[kernel]
fn trunc(x: f32) -> f32 {
    if x.abs() < WHOLE { x as i32 as f32 } else { x }
}

#[kernel]
fn floor(x: f32) -> f32 {
    let whole = x.trunc();
    if whole > x { whole - 1.0 } else { whole }
}

#[kernel]
fn ceil(x: f32) -> f32 {
    -(-x).floor()
}

#[kernel]
fn round(x: f32) -> f32 {
    let whole = x.trunc();
    let away = if x < 0.0 { whole - 1.0 } else { whole + 1.0 };
    if (x - whole).abs() >= 0.5 { away } else { whole }
}

#[kernel]
fn round_ties_even(x: f32) -> f32 {
    let whole = x.round();
    let is_odd_tie = (x - whole).abs() == 0.5 && whole as i32 & 1 == 1;
    if is_odd_tie { x.trunc() } else { whole }
}

#[kernel]
fn count_ones(x: u32) -> u32 {
    let pairs = x - (x >> 1 & 0x5555_5555);
    let nibbles = (pairs & 0x3333_3333) + (pairs >> 2 & 0x3333_3333);
    ((nibbles + (nibbles >> 4)) & 0x0F0F_0F0F).wrapping_mul(0x0101_0101) >> 24
}

#[kernel]
fn trailing_zeros(x: u32) -> u32 {
    32 - (!x & x.wrapping_sub(1)).leading_zeros()
}

#[kernel]
fn is_power_of_two(x: u32) -> bool {
    x != 0 && x & x.wrapping_sub(1) == 0
}

#[kernel]
pub(crate) fn reverse_bits(mut x: u32) -> u32 {
    for (width, mask) in [(1, 0x5555_5555), (2, 0x3333_3333), (4, 0x0F0F_0F0F), (8, 0x00FF_00FF)] {
        x = x >> width & mask | (x & mask) << width;
    }
    x.rotate_left(16)
}

#[kernel]
pub(crate) fn isqrt(x: u32) -> u32 {
    (0..16).rev().fold(0, |root, bit| {
        let more = root | 1 << bit;
        if more * more <= x { more } else { root }
    })
}

/// Long division of the magnitudes. That of the least number has the bits of a `u64`.
#[kernel]
pub(crate) fn divide(a: i64, b: i64) -> i64 {
    let (mut quotient, mut rest, divisor) = (a.wrapping_abs(), 0i64, b.wrapping_abs());
    for _ in 0..64 {
        rest = rest << 1 | i64::from(quotient < 0);
        let fits = rest ^ i64::MIN >= divisor ^ i64::MIN;
        rest = if fits { rest.wrapping_sub(divisor) } else { rest };
        quotient = quotient << 1 | i64::from(fits);
    }
    if a ^ b < 0 { quotient.wrapping_neg() } else { quotient }
}

/// The lowest bit of the word that is converted stands for all that the shift drops.
#[kernel]
pub(crate) fn wide_to_f32(x: i64) -> f32 {
    let size = x.wrapping_abs();
    let excess = 32 - ((size >> 32) as u32).leading_zeros();
    let word = (size >> excess) as u32 | u32::from(size >> excess << excess != size);
    f32::from_bits(((word as f32).to_bits() + (excess << 23)) | (x >> 32) as u32 & 1 << 31)
}

#[kernel]
pub(crate) fn wide_from_f32(x: f32) -> i64 {
    let (bits, exponent) = (x.to_bits(), x.to_bits() >> 23 & 0xFF);
    let digits = i64::from(bits & 0x7F_FFFF | 0x80_0000);
    match exponent {
        0..150 => i64::from(x as i32),
        150..190 if x < 0.0 => -digits << (exponent - 150),
        150..190 => digits << (exponent - 150),
        _ if x < 0.0 => i64::MIN,
        _ if x > 0.0 => i64::MAX,
        _ => 0,
    }
}
