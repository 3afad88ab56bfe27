//! Fresh inputs, and the comparison of outputs.

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::hash::{BuildHasher, RandomState};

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

/// Adds to `detail` the guesses that the run relied on. A fault or a false alarm fails it.
pub(super) fn noted(detail: String, incidents: &[Incident]) -> Result<String> {
    let mut guesses = BTreeSet::new();
    for incident in incidents {
        match &incident.cause {
            cause if cause.is_fault() => bail!("{incident}"),
            Cause::UnwrittenRead { .. } => bail!("a false alarm: {incident}"),
            Cause::Guess(guess) => guesses.extend(guess.split(" (").next()),
            _ => {}
        }
    }
    Ok(guesses.iter().fold(detail, |text, guess| format!("{text}\n        guessed: {guess}")))
}
