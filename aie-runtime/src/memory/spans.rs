//! Byte ranges that may overlap, each with the operation that uses it.

use std::collections::BTreeSet;
use std::ops::Range;

use smallvec::SmallVec;

use super::OpId;

/// A range's size class, its start, its end and its operation.
type Entry = (u32, usize, usize, OpId);

/// Ranges are sorted by the power of two of their length first. Within a class, all that overlap a
/// range start near it, so one long range does not slow the search among many short ones.
#[derive(Default)]
pub(super) struct Spans {
    /// The latest, which is most often the only one.
    latest: Option<Entry>,
    entries: BTreeSet<Entry>,
    /// One bit for each class that may have entries.
    classes: u64,
}

impl Spans {
    pub(super) fn len(&self) -> usize {
        self.entries.len() + usize::from(self.latest.is_some())
    }

    #[inline(always)]
    pub(super) fn insert(&mut self, span: Range<usize>, operation: OpId) {
        if let Some(class) = span.len().checked_ilog2() {
            if self.latest.is_some() {
                self.file_latest();
            }
            self.latest = Some((class, span.start, span.end, operation));
        }
    }

    #[inline(never)]
    fn file_latest(&mut self) {
        if let Some(entry) = self.latest.take() {
            self.classes |= 1 << entry.0;
            self.entries.insert(entry);
        }
    }

    #[inline]
    pub(super) fn clear(&mut self) {
        self.latest = None;
        if self.classes != 0 {
            *self = Self::default();
        }
    }

    fn hits(&self, span: &Range<usize>) -> impl Iterator<Item = Entry> + '_ {
        let (Range { start, end }, mut classes) = (span.clone(), self.classes);
        let classes = std::iter::from_fn(move || {
            let class = (classes != 0).then(|| classes.trailing_zeros())?;
            classes &= classes - 1;
            Some(class)
        });
        let near = move |class: u32| {
            let earliest = start.saturating_sub((1usize << class).saturating_mul(2));
            self.entries.range((class, earliest, 0, OpId(0))..(class, end, 0, OpId(0)))
        };
        let candidates = classes.flat_map(near).copied().chain(self.latest);
        candidates.filter(move |entry| entry.1 < end && entry.2 > start && start < end)
    }

    /// The operations that use any of `span`.
    pub(super) fn users(&self, span: &Range<usize>) -> impl Iterator<Item = OpId> + '_ {
        self.hits(span).map(|entry| entry.3)
    }

    /// Takes `span` out of every range.
    pub(super) fn cut(&mut self, span: &Range<usize>) {
        for entry @ (_, start, end, operation) in self.hits(span).collect::<SmallVec<[_; 4]>>() {
            if self.latest.take_if(|latest| *latest == entry).is_none() {
                self.entries.remove(&entry);
            }
            self.insert(start..span.start, operation);
            self.insert(span.end..end, operation);
        }
    }

    pub(super) fn retain(&mut self, is_kept: impl Fn(OpId) -> bool) {
        self.latest.take_if(|entry| !is_kept(entry.3));
        self.entries.retain(|entry| is_kept(entry.3));
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), cases: 64, ..Config::default() })]

        #[test]
        fn it_finds_what_a_table_of_bytes_finds(
            steps in prop::collection::vec((0..96usize, 1..40usize, any::<bool>()), 1..40),
        ) {
            let (mut spans, mut table) = (Spans::default(), vec![BTreeSet::new(); 136]);
            for (n, (start, len, cuts)) in (0..).zip(steps) {
                let span = start..start + len;
                let expected: BTreeSet<_> = table[span.clone()].iter().flatten().copied().collect();
                prop_assert_eq!(spans.users(&span).collect::<BTreeSet<_>>(), expected);
                if cuts {
                    spans.cut(&span);
                    table[span.clone()].fill(BTreeSet::new());
                }
                spans.insert(span.clone(), OpId(n));
                table[span].iter_mut().for_each(|users| users.extend([OpId(n)]));
            }
        }
    }
}
