//! Giving buffers their offsets, so that a core seldom waits for a bank.
//!
//! A kernel works on one buffer of each ring at once, so it matters most that different rings share
//! no bank. A channel meets the core only in one ring, and seldom, since it moves a word a cycle.

use std::cmp::Reverse;
use std::ops::Range;

use aie_hal::tile::Description;

use super::inventory::{Ring, Taken};

const BANKS: usize = 4;
/// A buffer of less is read too briefly to matter, as a loop's table is.
const BUSY_BYTES: usize = 256;

/// What a ring's buffers do about each other.
#[derive(Clone, Copy, PartialEq)]
enum Spread {
    /// They take different banks.
    Apart,
    /// They share one, and leave the other banks to other rings.
    Together,
    /// Every buffer follows the last, which is known to fit.
    Packed,
}

/// A buffer's ring, and its bytes in the tile.
type Placed = (usize, Range<usize>);

/// Lays out the rings of `tile`, which has `size` bytes.
pub(super) fn lay_out(chip: &Description, rings: &mut [Ring], tile: &Taken, size: usize) {
    let mut order = tile.rings.clone();
    order.sort_by_key(|&ring| Reverse(rings[ring].bytes));
    let memory = Memory { chip, rings, free: tile.fixed..size };
    let mut best: Option<(usize, Vec<Placed>)> = None;
    for spread in [Spread::Apart, Spread::Together, Spread::Packed] {
        let found = memory.place(&order, spread).into_iter();
        best = best.into_iter().chain(found).min_by_key(|&(conflicts, _)| conflicts);
        if matches!(best, Some((0, _))) {
            break;
        }
    }
    let mut placed = best.into_iter().flat_map(|(_, placed)| placed);
    for ring in order {
        for (offset, (_, bytes)) in rings[ring].offsets.iter_mut().zip(&mut placed) {
            *offset = bytes.start as u32;
        }
    }
}

struct Memory<'a> {
    chip: &'a Description,
    rings: &'a [Ring],
    free: Range<usize>,
}

impl Memory<'_> {
    /// Every buffer in the order of its ring, and how much different rings are in each other's way.
    fn place(&self, order: &[usize], spread: Spread) -> Option<(usize, Vec<Placed>)> {
        let (bank, mut gaps) = (self.free.end / BANKS, vec![self.free.clone()]);
        let (mut placed, mut conflicts) = (Vec::<Placed>::new(), 0);
        for &ring in order {
            let pitch = self.rings[ring].pitch(self.chip);
            for _ in &self.rings[ring].offsets {
                let starts = gaps.iter().enumerate().flat_map(|(gap, free)| {
                    let banks = (0..free.end).step_by(bank).filter(|&start| start > free.start);
                    let starts = [free.start].into_iter().chain(banks);
                    let fitting = starts.filter(move |start| start + pitch <= free.end);
                    fitting.map(move |start| (gap, start..start + pitch))
                });
                let cost = |bytes: &Range<usize>| {
                    let meets = |(_, other): &&Placed| {
                        other.start / bank <= (bytes.end - 1) / bank
                            && bytes.start / bank <= (other.end - 1) / bank
                    };
                    let (mut others, mut own) = (0, 0isize);
                    for (other, place) in placed.iter().filter(meets) {
                        match *other == ring {
                            true => own += 1,
                            false => others += pitch.min(place.len()) / BUSY_BYTES,
                        }
                    }
                    (others, if spread == Spread::Apart { own } else { -own })
                };
                let choices = starts.take(if spread == Spread::Packed { 1 } else { usize::MAX });
                let ((others, _), gap, bytes) =
                    choices.map(|(gap, it)| (cost(&it), gap, it)).min_by_key(|choice| choice.0)?;
                let end = std::mem::replace(&mut gaps[gap].end, bytes.start);
                gaps.insert(gap + 1, bytes.end..end);
                conflicts += others;
                placed.push((ring, bytes));
            }
        }
        Some((conflicts, placed))
    }
}
