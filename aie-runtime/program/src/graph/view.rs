//! Parts of objects: splits, overlaps and padding.

use std::ops::Range;

use super::{Fifo, Graph, MAX_COPIES};
use crate::Typed;

/// What a reader sees of each object of a FIFO: `before` zeros, `taken` elements from `start` on,
/// and zeros again up to `len`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct View {
    pub(super) fifo: usize,
    pub(super) start: usize,
    pub(super) taken: usize,
    pub(super) before: usize,
    pub(super) len: usize,
}

impl View {
    pub(super) fn whole(fifo: usize, len: usize) -> Self {
        Self { fifo, start: 0, taken: len, before: 0, len }
    }

    pub(super) fn is_padded(self) -> bool {
        self.taken != self.len
    }

    /// `range` of this view, and `before` and `after` more elements, which past its ends are zeros.
    fn around(self, range: Range<usize>, before: usize, after: usize) -> Self {
        let first = range.start.saturating_sub(before).max(self.before);
        let end = range.end.saturating_add(after).min(self.before.saturating_add(self.taken));
        Self {
            fifo: self.fifo,
            start: self.start.saturating_add(first - self.before),
            taken: end.saturating_sub(first),
            before: first.saturating_add(before).saturating_sub(range.start),
            len: range.len().saturating_add(before).saturating_add(after),
        }
    }
}

impl Graph {
    /// Cuts each object of `fifo` into `parts` of equal length, each aligned like an object. Only
    /// its own part reaches a reader's memory.
    #[must_use]
    pub fn split<T: Typed>(&mut self, fifo: Fifo<T>, parts: usize) -> Vec<Fifo<T>> {
        self.split_overlapping(fifo, parts, 0)
    }

    /// As [`split`](Self::split), for stencils: each part also has the `overlap` elements before it
    /// and after it. Past the ends of the object those are zeros.
    #[must_use]
    pub fn split_overlapping<T: Typed>(
        &mut self,
        fifo: Fifo<T>,
        parts: usize,
        overlap: usize,
    ) -> Vec<Fifo<T>> {
        let Some(whole) = self.own("split", fifo) else { return vec![fifo; parts.min(MAX_COPIES)] };
        let len = whole.len.checked_div(parts).unwrap_or(0);
        let cause = if len * parts != whole.len || !is_words::<T>(len) {
            format!("{} elements do not split into {parts} equal parts of whole words", whole.len)
        } else if parts > MAX_COPIES {
            format!("it is split into {parts} parts, and the limit is {MAX_COPIES}")
        } else {
            let part = |n| self.cut(fifo, n * len..(n + 1) * len, overlap, overlap);
            return (0..parts).map(part).collect();
        };
        self.refuse_fifo(whole.fifo, cause);
        vec![fifo; parts.min(MAX_COPIES)]
    }

    /// The elements in `range` of each object of `fifo`, for parts of unequal length.
    #[must_use]
    pub fn part<T: Typed>(&mut self, fifo: Fifo<T>, range: Range<usize>) -> Fifo<T> {
        self.cut(fifo, range, 0, 0)
    }

    /// Each object of `fifo` between `before` and `after` zeros. Nothing moves or computes those.
    #[must_use]
    pub fn padded<T: Typed>(&mut self, fifo: Fifo<T>, before: usize, after: usize) -> Fifo<T> {
        self.cut(fifo, 0..fifo.view.len, before, after)
    }

    fn cut<T: Typed>(
        &mut self,
        fifo: Fifo<T>,
        range: Range<usize>,
        before: usize,
        after: usize,
    ) -> Fifo<T> {
        let Some(whole) = self.own("part", fifo) else { return fifo };
        let view = whole.around(range.clone(), before, after);
        let counts = [range.start, range.end, before, after];
        let cause = if range.is_empty() || range.end > whole.len {
            format!("its objects of {} elements have no part {range:?}", whole.len)
        } else if let Some(odd) = counts.into_iter().find(|&count| !is_words::<T>(count)) {
            format!("a part or padding is whole 32-bit words, and {odd} {} are not", T::TYPE)
        } else if u32::try_from(view.len).is_err() {
            "with its padding, an object has more elements than 32 bits can count".into()
        } else if view.taken == 0 {
            format!("its part {range:?} is nothing but padding")
        } else {
            return Fifo { view, ..fifo };
        };
        self.refuse_fifo(whole.fifo, cause);
        fifo
    }

    pub(super) fn is_whole(&self, view: View) -> bool {
        view == self.whole(view.fifo)
    }

    pub(super) fn whole(&self, fifo: usize) -> View {
        View::whole(fifo, self.fifos[fifo].len)
    }
}

fn is_words<T: Typed>(len: usize) -> bool {
    (len % 4 * T::TYPE.size()).is_multiple_of(4)
}
