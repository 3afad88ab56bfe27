//! Which bytes failed operations have left half written.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use aie_hal::Bytes;

use crate::failure::Failure;

/// An access in more pieces than this is known only by its span.
const MAX_RUNS: usize = 1 << 20;

/// The offsets and lengths that an access touches, unless they are too many to list.
pub(crate) struct Runs(Option<Vec<(Bytes, Bytes)>>);

impl FromIterator<(Bytes, Bytes)> for Runs {
    fn from_iter<I: IntoIterator<Item = (Bytes, Bytes)>>(runs: I) -> Self {
        let runs: Vec<_> = runs.into_iter().take(MAX_RUNS + 1).collect();
        Self((runs.len() <= MAX_RUNS).then_some(runs))
    }
}

/// The bytes of an allocation that an access touches.
#[derive(Clone)]
pub(super) struct Footprint {
    /// From the first to the last. Operations are ordered by this alone.
    pub(super) span: Range<usize>,
    pub(super) gaps: Option<Gaps>,
}

/// How to find the runs within a span. That is needed only once something has failed.
#[derive(Clone)]
pub(super) struct Gaps {
    /// The offset that the runs give to the start of the span.
    pub(super) origin: Bytes,
    pub(super) runs: Arc<dyn Fn() -> Runs + Send + Sync>,
}

impl Footprint {
    /// The ranges that it is sure to touch: none, if they cannot be listed.
    fn at_least(&self) -> Vec<Range<usize>> {
        let Some(Gaps { origin, runs }) = &self.gaps else { return vec![self.span.clone()] };
        let place = |offset: u64| self.span.start + offset.saturating_sub(origin.0) as usize;
        let range = |(start, len): (Bytes, Bytes)| place(start.0)..place(start.0 + len.0);
        runs().0.into_iter().flatten().map(range).collect()
    }

    /// The ranges that it may touch.
    fn at_most(&self) -> Vec<Range<usize>> {
        Some(self.at_least()).filter(|all| !all.is_empty()).unwrap_or(vec![self.span.clone()])
    }
}

/// An operation that failed while it was to write.
pub(crate) struct FailedWrite {
    pub(crate) operation: String,
    pub(crate) failure: Failure,
}

/// Ranges that do not overlap, by their start, each with its end and the operation to blame.
#[derive(Default)]
pub(super) struct Damage(BTreeMap<usize, (usize, Arc<FailedWrite>)>);

impl Damage {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Notes that `operation` failed while it was to write `bytes`.
    pub(super) fn mark(&mut self, bytes: &Footprint, operation: &Arc<FailedWrite>) {
        for range in bytes.at_most().into_iter().filter(|range| !range.is_empty()) {
            self.cut(&range);
            self.0.insert(range.start, (range.end, operation.clone()));
        }
    }

    /// Forgets the failures under `bytes`, which are being written afresh.
    #[cold]
    pub(super) fn clear(&mut self, bytes: &Footprint) {
        if self.last_in(&bytes.span).is_some() {
            bytes.at_least().iter().for_each(|range| self.cut(range));
        }
    }

    /// An operation that left some of `bytes` half written.
    #[cold]
    pub(super) fn failed_write(&self, bytes: &Footprint) -> Option<Arc<FailedWrite>> {
        self.last_in(&bytes.span)?;
        let start = bytes.at_most().iter().find_map(|range| self.last_in(range))?;
        Some(self.0[&start].1.clone())
    }

    /// The start of the last mark that overlaps `range`.
    fn last_in(&self, range: &Range<usize>) -> Option<usize> {
        let (&start, &(end, _)) = self.0.range(..range.end).next_back()?;
        (end > range.start && !range.is_empty()).then_some(start)
    }

    fn cut(&mut self, range: &Range<usize>) {
        while let Some((start, (end, operation))) =
            self.last_in(range).and_then(|start| self.0.remove_entry(&start))
        {
            if start < range.start {
                self.0.insert(start, (range.start, operation.clone()));
            }
            if end > range.end {
                self.0.insert(range.end, (end, operation));
            }
        }
    }
}
