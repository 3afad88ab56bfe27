//! What the CPU moves itself. The memory is uncached, so all but the ends go in aligned words.

use core::ops::Range;

use aie_hal::Bytes;
use aie_hal::aql::command::FillPattern;
use aie_hal::mem::{AccessError, View};

/// The most that [`copy`] moves at once.
pub(super) const CHUNK: usize = 1024;

/// The offsets of a view that whole, aligned words cover.
fn body(view: View<'_>) -> Range<usize> {
    let start = ((view.address().0.wrapping_neg() % 8) as usize).min(view.len());
    start..view.len() - (view.len() - start) % 8
}

/// The offsets before and after the body.
fn ends(view: View<'_>) -> impl Iterator<Item = usize> {
    let body = body(view);
    (0..body.start).chain(body.end..view.len())
}

/// Writes a pattern, `phase` bytes of which lie before `target`.
pub(super) fn fill(target: View<'_>, pattern: FillPattern, phase: u64) -> Result<(), AccessError> {
    let at = |offset: usize| pattern.at(Bytes(phase + offset as u64));
    let body = body(target);
    let word = u64::from_ne_bytes(at(body.start));
    body.step_by(8).try_for_each(|offset| target.store(offset, word))?;
    ends(target).try_for_each(|offset| target.store(offset, at(offset)[0]))
}

/// Copies between two views of one length, at most [`CHUNK`]. They may overlap.
pub(super) fn copy(target: View<'_>, source: View<'_>) -> Result<(), AccessError> {
    // Byte `n` of the source is kept `n + skew` bytes into `words`, so its words stay whole.
    let skew = (source.address().0 % 8) as usize;
    let mut words = [0u64; CHUNK / 8 + 2];
    let from = body(source);
    for (word, offset) in words[(from.start + skew) / 8..].iter_mut().zip(from.step_by(8)) {
        *word = u64::from_le(source.load(offset)?);
    }
    for offset in ends(source) {
        let at = offset + skew;
        words[at / 8] |= u64::from(source.load::<u8>(offset)?) << (at % 8 * 8);
    }

    let to = body(target);
    let (first, shift) = ((to.start + skew) / 8, (to.start + skew) % 8 * 8);
    for (pair, offset) in words[first..].windows(2).zip(to.step_by(8)) {
        let both = u128::from(pair[1]) << 64 | u128::from(pair[0]);
        target.store(offset, ((both >> shift) as u64).to_le())?;
    }
    ends(target).try_for_each(|offset| {
        let at = offset + skew;
        target.store(offset, (words[at / 8] >> (at % 8 * 8)) as u8)
    })
}
