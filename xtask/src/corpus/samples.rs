//! Fresh inputs, and the comparison of outputs.

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::hash::{BuildHasher, RandomState};
use std::ops::RangeInclusive;

use aie_runtime::virtual_board::{Cause, Incident};
use anyhow::{Result, bail};

/// `len` values made from words that differ on every call.
pub(crate) fn random<T>(len: usize, value: impl Fn(u32) -> T) -> Vec<T> {
    let keys = RandomState::new();
    (0..len).map(|index| value(keys.hash_one(index) as u32)).collect()
}

/// Checks each element for which `expected` has an answer.
pub(crate) fn compare<T: PartialEq + Debug>(
    actual: &[T],
    expected: impl Fn(usize) -> Option<T>,
) -> Result<()> {
    let mut wrong = actual.iter().enumerate().filter_map(|(at, actual)| {
        expected(at).filter(|expected| expected != actual).map(|expected| (at, actual, expected))
    });
    let Some((at, value, expected)) = wrong.next() else { return Ok(()) };
    let (count, len) = (1 + wrong.count(), actual.len());
    bail!("{count} of {len} elements are wrong; element {at} is {value:?}, not {expected:?}")
}

/// Checks that each element is within `tolerance` of its answer.
pub(super) fn compare_within(actual: &[f32], expected: &[f32], tolerance: f32) -> Result<()> {
    compare(actual, |at| {
        let is_close = (actual[at] - expected[at]).abs() <= tolerance;
        (!is_close).then_some(expected[at])
    })
}

/// `len` whole numbers from `range`.
pub(super) fn whole<T: TryFrom<i32> + Default>(len: usize, range: RangeInclusive<i32>) -> Vec<T> {
    let count = range.end().abs_diff(*range.start()) + 1;
    random(len, |word| T::try_from(range.start() + (word % count) as i32).unwrap_or_default())
}

/// The product of two row-major matrices, of which `a` has `inner` columns.
pub(super) fn product<T: Copy + Into<i32>>(a: &[T], b: &[T], inner: usize) -> Vec<i32> {
    let row = |terms: &[T]| {
        let mut sums = vec![0i32; b.len() / inner];
        for (&a, b) in terms.iter().zip(b.chunks(sums.len())) {
            for (sum, &b) in sums.iter_mut().zip(b) {
                *sum = sum.wrapping_add(a.into().wrapping_mul(b.into()));
            }
        }
        sums
    };
    a.chunks(inner).flat_map(row).collect()
}

/// Adds to `detail` the guesses that the run relied on. A fault or a false alarm fails it.
pub(super) fn noted(detail: String, incidents: &[Incident]) -> Result<String> {
    let mut guesses = BTreeSet::new();
    for incident in incidents {
        match &incident.cause {
            cause if cause.is_fault() => bail!("{incident}"),
            Cause::Guess(guess) => guesses.extend(guess.split(" (").next()),
            _ => {}
        }
    }
    Ok(guesses.iter().fold(detail, |text, guess| format!("{text}\n        guessed: {guess}")))
}
