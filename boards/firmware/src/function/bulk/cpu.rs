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
pub(crate) fn copy(target: View<'_>, source: View<'_>) -> Result<(), AccessError> {
    // Each slice fails unless its view is long enough.
    source.slice(0, target.len())?;
    target.slice(0, target.len().min(CHUNK))?.slice(0, source.len())?;

    // Byte `n` of the source is kept `n + skew` bytes into `words`, so its words stay whole.
    let skew = (source.address().0 % 8) as usize;
    let mut words = [0u64; CHUNK / 8 + 2];
    let from = body(source);
    load_words(source.slice(from.start, from.len())?, &mut words[(from.start + skew) / 8..])?;
    for offset in ends(source) {
        let at = offset + skew;
        words[at / 8] |= u64::from(source.load::<u8>(offset)?) << (at % 8 * 8);
    }

    let to = body(target);
    let (first, shift) = ((to.start + skew) / 8, (to.start + skew) % 8 * 8);
    store_words(target.slice(to.start, to.len())?, &words[first..], shift)?;
    ends(target).try_for_each(|offset| {
        let at = offset + skew;
        target.store(offset, (words[at / 8] >> (at % 8 * 8)) as u8)
    })
}

/// Visits each word of a view and its number. Eight at a time share one bounds check.
#[inline(always)]
fn each_word(
    view: View<'_>,
    mut visit: impl FnMut(View<'_>, usize) -> Result<(), AccessError>,
) -> Result<(), AccessError> {
    let lines = view.len() / 64;
    for n in 0..lines {
        let line = view.slice(64 * n, 64)?;
        for word in 0..8 {
            visit(line.slice(8 * word, 8)?, 8 * n + word)?;
        }
    }
    (8 * lines..view.len() / 8).try_for_each(|n| visit(view.slice(8 * n, 8)?, n))
}

/// Loads all of an aligned view. Apart from its caller, the loop keeps its values in registers.
#[inline(never)]
fn load_words(source: View<'_>, words: &mut [u64]) -> Result<(), AccessError> {
    each_word(source, |place, n| place.load(0).map(|word| words[n] = u64::from_le(word)))
}

/// Fills an aligned view with `words`, less their first `shift` bits.
#[inline(never)]
fn store_words(target: View<'_>, words: &[u64], shift: usize) -> Result<(), AccessError> {
    let mut high = words[0];
    each_word(target, |place, n| {
        let low = core::mem::replace(&mut high, words[n + 1]);
        // In two steps, since a shift by 64 is not allowed.
        place.store(0, (low >> shift | high << 1 << (63 - shift)).to_le())
    })
}
