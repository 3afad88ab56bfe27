//! Operations on each element, for any length.

use super::LANES;
use crate::{Float, Integer, Lane, Vector, Vectors, kernel};

/// Fewer than [`LANES`] elements, and then `padding`.
#[kernel]
pub(super) fn padded<T: Lane>(rest: &[T], padding: T) -> Vector<T, LANES> {
    let mut lanes = [padding; LANES];
    lanes[..rest.len()].copy_from_slice(rest);
    lanes.load(0)
}

/// A helper: `y = f(x)`, a vector at a time.
#[kernel]
pub fn map<T: Lane, U: Lane>(
    x: &[T],
    y: &mut [U],
    f: impl Fn(Vector<T, LANES>) -> Vector<U, LANES>,
) {
    zip_map(x, x, y, |x, _| f(x));
}

/// A helper: `y = f(a, b)`, a vector at a time.
#[kernel]
pub fn zip_map<A: Lane, B: Lane, U: Lane>(
    a: &[A],
    b: &[B],
    y: &mut [U],
    f: impl Fn(Vector<A, LANES>, Vector<B, LANES>) -> Vector<U, LANES>,
) {
    assert_eq!(a.len(), b.len(), "the inputs differ in length");
    assert_eq!(a.len(), y.len(), "the input and the output differ in length");
    let whole = y.len() / LANES * LANES;
    let (y, rest) = y.split_at_mut(whole);
    for (y, (a, b)) in y.vectors_mut().zip(a[..whole].vectors().zip(b[..whole].vectors())) {
        *y = f(a, b);
    }
    if !rest.is_empty() {
        let mut last = [U::default(); LANES];
        last.store(0, f(padded(&a[whole..], a[whole]), padded(&b[whole..], b[whole])));
        rest.copy_from_slice(&last[..a.len() - whole]);
    }
}

/// `y = a + b`. Integers wrap, here and below.
#[kernel]
pub fn add<T: Lane>(a: &[T], b: &[T], y: &mut [T]) {
    zip_map(a, b, y, |a, b| a + b);
}

/// `y = a - b`
#[kernel]
pub fn subtract<T: Lane>(a: &[T], b: &[T], y: &mut [T]) {
    zip_map(a, b, y, |a, b| a - b);
}

/// `y = a * b`
#[kernel]
pub fn multiply<T: Lane>(a: &[T], b: &[T], y: &mut [T]) {
    zip_map(a, b, y, |a, b| a * b);
}

/// The lesser of `a` and `b`.
#[kernel]
pub fn minimum<T: Lane>(a: &[T], b: &[T], y: &mut [T]) {
    zip_map(a, b, y, |a, b| a.min(b));
}

/// The greater of `a` and `b`.
#[kernel]
pub fn maximum<T: Lane>(a: &[T], b: &[T], y: &mut [T]) {
    zip_map(a, b, y, |a, b| a.max(b));
}

/// `y = x * gain`
#[kernel]
pub fn scale<T: Lane>(x: &[T], gain: &T, y: &mut [T]) {
    let gain = Vector::splat(*gain);
    map(x, y, |x| x * gain);
}

/// `y = x as U`
#[kernel]
pub fn convert<T: Lane, U: Lane>(x: &[T], y: &mut [U]) {
    map(x, y, |x| x.cast());
}

/// `e` to the power of `x`.
#[kernel]
pub fn exp<T: Float>(x: &[T], y: &mut [T]) {
    map(x, y, |x| x.exp());
}

/// `x`, or 0 where it is negative.
#[kernel]
pub fn relu<T: Lane>(x: &[T], y: &mut [T]) {
    map(x, y, |x| x.max(Vector::zero()));
}

/// `x * multiplier / 2^shift + zero_point`, rounded to nearest with halves going up, and saturated.
/// `shift` is below 63.
#[kernel]
pub fn requantise<U: Integer>(
    x: &[i32],
    multiplier: &i32,
    y: &mut [U],
    shift: u32,
    zero_point: i32,
) {
    assert!(shift < 63, "the shift must be less than 63");
    let (multiplier, last) = (*multiplier, shift.min(31));
    map(x, y, |x| {
        let scaled = x.widening_mul(multiplier) >> (shift - last);
        let offset = Vector::splat(zero_point).cast::<i64>() << last;
        (scaled + offset).shift_round_saturate(last)
    });
}
