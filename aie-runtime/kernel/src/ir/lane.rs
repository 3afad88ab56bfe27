//! The arithmetic of one lane, for native execution, folding and the interpreter alike.
//!
//! A lane is its bits, extended with zeros.

use half::bf16;

use super::{Binary, Comparison, Element, Rounding, Unary};

/// The value of an integer or `Bool`.
#[inline]
pub fn integer(element: Element, bits: u64) -> i128 {
    let unused = 64 - element.bits();
    if element.is_signed() { ((bits << unused) as i64 >> unused).into() } else { bits.into() }
}

/// The low bits of `value`.
#[inline]
pub fn from_integer(element: Element, value: i128) -> u64 {
    value as u64 & (u64::MAX >> (64 - element.bits()))
}

/// The value of a float.
#[inline]
pub fn float(element: Element, bits: u64) -> f32 {
    f32::from_bits((bits as u32) << (32 - element.bits()))
}

/// The nearest float to `value`.
#[inline]
pub fn from_float(element: Element, value: f32) -> u64 {
    match element {
        Element::Bf16 => bf16::from_f32(value).to_bits().into(),
        _ => value.to_bits().into(),
    }
}

/// [`Op::Unary`](super::Op::Unary).
#[inline]
pub fn unary(op: Unary, element: Element, a: u64) -> u64 {
    let sign = 1 << (element.bits() - 1);
    match op {
        Unary::Neg if element.is_float() => a ^ sign,
        Unary::Abs if element.is_float() => a & !sign,
        Unary::Neg => from_integer(element, -integer(element, a)),
        Unary::Abs => from_integer(element, integer(element, a).abs()),
        Unary::Not => from_integer(element, (!a).into()),
        Unary::LeadingZeros => (a as u32).leading_zeros().into(),
    }
}

/// Whether `b` is a divisor or a count that `op` may be given.
#[inline]
pub fn is_defined(op: Binary, element: Element, b: u64) -> bool {
    match op {
        Binary::Div | Binary::Rem => element.is_float() || b != 0,
        Binary::Shl | Binary::Shr => b < element.bits().into(),
        _ => true,
    }
}

/// [`Op::Binary`](super::Op::Binary). It is 0 unless [`is_defined`].
#[inline]
pub fn binary(op: Binary, element: Element, a: u64, b: u64) -> u64 {
    if element.is_float() {
        let (x, y) = (float(element, a), float(element, b));
        let result = match op {
            Binary::Add => x + y,
            Binary::Sub => x - y,
            Binary::Mul => x * y,
            Binary::Div => x / y,
            Binary::Min => x.min(y),
            Binary::Max => x.max(y),
            _ => 0.0,
        };
        return from_float(element, result);
    }
    let (x, y) = (integer(element, a), integer(element, b));
    let result = match op {
        _ if !is_defined(op, element, b) => 0,
        Binary::Add => x + y,
        Binary::Sub => x - y,
        Binary::Mul => x.wrapping_mul(y),
        Binary::Div => x / y,
        Binary::Rem => x % y,
        Binary::Min => x.min(y),
        Binary::Max => x.max(y),
        Binary::And => x & y,
        Binary::Or => x | y,
        Binary::Xor => x ^ y,
        Binary::Shl => x << b,
        Binary::Shr => x >> b,
    };
    from_integer(element, result)
}

/// [`Op::Compare`](super::Op::Compare).
#[inline]
pub fn compare(comparison: Comparison, element: Element, a: u64, b: u64) -> bool {
    let order = if element.is_float() {
        float(element, a).partial_cmp(&float(element, b))
    } else {
        Some(integer(element, a).cmp(&integer(element, b)))
    };
    match comparison {
        Comparison::Eq => order.is_some_and(|order| order.is_eq()),
        Comparison::Ne => order.is_none_or(|order| order.is_ne()),
        Comparison::Lt => order.is_some_and(|order| order.is_lt()),
        Comparison::Le => order.is_some_and(|order| order.is_le()),
    }
}

/// [`Op::Convert`](super::Op::Convert), between any two types.
#[inline]
pub fn convert(from: Element, to: Element, a: u64) -> u64 {
    match (from.is_float(), to.is_float()) {
        (false, false) => from_integer(to, integer(from, a)),
        (false, true) => from_float(to, integer(from, a) as f32),
        (true, false) => saturate(to, float(from, a) as i128),
        (true, true) => from_float(to, float(from, a)),
    }
}

/// [`Op::Narrow`](super::Op::Narrow). Only the low five bits of `shift` count.
#[inline]
pub fn narrow(from: Element, to: Element, a: u64, shift: u32, rounding: Rounding) -> u64 {
    let (value, shift) = (integer(from, a), shift % 32);
    let half = (1 << shift) >> 1;
    let bias = match rounding {
        Rounding::HalfUp => half,
        Rounding::HalfEven if shift > 0 => half - 1 + (value >> shift & 1),
        Rounding::HalfEven | Rounding::Down => 0,
    };
    saturate(to, (value + bias) >> shift)
}

/// The integer of `element` that is nearest to `value`.
#[inline]
pub fn saturate(element: Element, value: i128) -> u64 {
    let (least, greatest) = element.range();
    from_integer(element, value.clamp(least, greatest))
}

/// One lane of a [`Product`](super::Product). `types` are those of the result, `a` and `b`.
#[inline]
pub fn sum_of_products(
    types: [Element; 3],
    accumulator: u64,
    terms: impl Iterator<Item = (u64, u64)>,
    subtract: bool,
) -> u64 {
    let [result, left, right] = types;
    if result.is_float() {
        let wide = |element, bits| f64::from(float(element, bits));
        let sum: f64 = terms.map(|(a, b)| wide(left, a) * wide(right, b)).sum();
        from_float(result, (wide(result, accumulator) + if subtract { -sum } else { sum }) as f32)
    } else {
        let sum: i128 = terms.map(|(a, b)| integer(left, a) * integer(right, b)).sum();
        from_integer(result, integer(result, accumulator) + if subtract { -sum } else { sum })
    }
}

/// The lane that [`Op::Transpose`](super::Op::Transpose) moves to `lane`.
#[inline]
pub fn transposed(lane: usize, rows: usize, columns: usize, group: usize) -> usize {
    let item = lane / group;
    (item % rows * columns + item / rows) * group + lane % group
}

/// Lanes as little-endian bytes.
pub fn to_bytes(element: Element, lanes: &[u64]) -> Vec<u8> {
    let size = element.bytes() as usize;
    lanes.iter().flat_map(|lane| lane.to_le_bytes().into_iter().take(size)).collect()
}

/// Little-endian bytes as lanes.
pub fn from_bytes(element: Element, bytes: &[u8]) -> Vec<u64> {
    let lane = |bytes: &[u8]| bytes.iter().rfold(0, |lane, &byte| lane << 8 | u64::from(byte));
    bytes.chunks_exact(element.bytes() as usize).map(lane).collect()
}
