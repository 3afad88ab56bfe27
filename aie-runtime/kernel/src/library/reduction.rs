//! Many elements into one, for any length.

use super::LANES;
use super::elementwise::padded;
use crate::{Accumulates, Lane, Vector, Vectors, kernel};

/// A helper: folds `x` into a vector. The last vector of `x` is filled up with `padding`.
#[kernel]
pub fn fold<T: Lane, A: Lane>(
    x: &[T],
    padding: T,
    start: Vector<A, LANES>,
    step: impl Fn(Vector<A, LANES>, Vector<T, LANES>) -> Vector<A, LANES>,
) -> Vector<A, LANES> {
    let (whole, rest) = x.split_at(x.len() / LANES * LANES);
    let total = whole.vectors().fold(start, &step);
    if rest.is_empty() { total } else { step(total, padded(rest, padding)) }
}

/// The sum of `x`, with each element converted to `A` first.
#[kernel]
pub fn sum<T: Lane, A: Lane>(x: &[T], total: &mut A) {
    *total = fold(x, T::default(), Vector::zero(), |sum, x| sum + x.cast::<A>()).reduce_sum();
}

/// The least of `x`.
#[kernel]
pub fn least<T: Lane>(x: &[T], result: &mut T) {
    *result = fold(x, x[0], Vector::splat(x[0]), |least, x| least.min(x)).reduce_min();
}

/// The greatest of `x`.
#[kernel]
pub fn greatest<T: Lane>(x: &[T], result: &mut T) {
    *result = fold(x, x[0], Vector::splat(x[0]), |greatest, x| greatest.max(x)).reduce_max();
}

/// The sum of `a[i] * b[i]`: `i32` for integers of up to 16 bits, and `f32` for `bf16`.
#[kernel]
pub fn dot<T: Lane, A: Accumulates<T>>(a: &[T], b: &[T], total: &mut A) {
    assert_eq!(a.len(), b.len(), "the inputs differ in length");
    let whole = a.len() / LANES * LANES;
    let mut sums = Vector::<A, LANES>::zero();
    for (a, b) in a[..whole].vectors().zip(b[..whole].vectors::<LANES>()) {
        sums = sums.mac(a, b);
    }
    if whole < a.len() {
        sums = sums.mac(padded(&a[whole..], T::default()), padded(&b[whole..], T::default()));
    }
    *total = sums.reduce_sum();
}
