//! Which operations read or write which bytes, so that each waits for those before it.

use std::ops::Range;
use std::sync::Arc;

use aie_hal::Bytes;
use aie_hal::mem::View;
use rangemap::RangeSet;

use super::damage::{Damage, FailedWrite, Footprint, Gaps, Runs};
use super::spans::Spans;
use super::{Heap, OpId, Scratch};
use crate::sync::Mutex;

/// The memory behind a buffer.
pub(crate) trait Backing: Send + Sync {
    /// The bytes, at the address that packets carry.
    fn view(&self) -> View<'_>;

    /// Whether it is a piece of the pool.
    fn is_pooled(&self) -> bool {
        false
    }
}

impl Backing for Scratch<u8> {
    fn view(&self) -> View<'_> {
        self.view()
    }

    fn is_pooled(&self) -> bool {
        true
    }
}

impl<B: Backing> Backing for Arc<B> {
    fn view(&self) -> View<'_> {
        B::view(self)
    }

    fn is_pooled(&self) -> bool {
        B::is_pooled(self)
    }
}

/// Memory that a buffer, its slices and the operations on them share.
pub(crate) struct Allocation {
    backing: Box<dyn Backing>,
    history: Mutex<History>,
}

#[derive(Default)]
struct History {
    /// The latest write of each byte, and the reads since. A write takes the place of what it
    /// waits for. Operations that have retired are swept out now and then.
    writes: Spans,
    reads: Spans,
    /// How many uses have not retired.
    pending: usize,
    /// The number of entries at which the next sweep is due.
    sweep_at: usize,
    damage: Damage,
    /// The bytes that still hold what an earlier owner left. They are zeroed on first use, unless
    /// that use overwrites them.
    stale: RangeSet<usize>,
    /// The bytes that have not been written since they were flushed from the host's caches.
    flushed: RangeSet<usize>,
    /// Whether it can be written in ways that leave no record.
    is_exposed: bool,
}

impl Allocation {
    /// Memory whose bytes are the user's already.
    pub(crate) fn new(backing: Box<dyn Backing>) -> Arc<Self> {
        Arc::new(Self { backing, history: Mutex::default() })
    }

    /// Memory that is to read as zeros, whatever it holds.
    pub(crate) fn recycled(memory: Scratch<u8>, heap: &Heap) -> Arc<Self> {
        let stale = heap.stale_part(memory.view());
        let allocation = Self::new(Box::new(memory));
        if !stale.is_empty() {
            allocation.history.lock().stale.insert(stale);
        }
        allocation
    }

    pub(crate) fn backing(&self) -> &dyn Backing {
        &*self.backing
    }

    /// Prepares the memory for being reached in ways that leave no record.
    pub(crate) fn expose(&self) {
        self.initialise();
        let mut history = self.history.lock();
        (history.is_exposed, history.flushed) = (true, RangeSet::new());
    }

    /// Zeroes whatever is stale.
    pub(crate) fn initialise(&self) {
        let mut history = self.history.lock();
        let stale = std::mem::take(&mut history.stale);
        stale.iter().for_each(|range| self.zero(range));
    }

    fn zero(&self, range: &Range<usize>) {
        if let Ok(bytes) = self.backing.view().slice(range.start, range.len()) {
            bytes.fill(0);
        }
    }
}

/// An intended read or write of part of an allocation. It keeps the memory alive.
#[derive(Clone)]
pub(crate) struct Use {
    allocation: Arc<Allocation>,
    bytes: Footprint,
    writes: bool,
    /// Whether success means that every byte of the span was written.
    overwrites: bool,
    /// The stale bytes that it has undertaken to overwrite.
    stale: Vec<Range<usize>>,
}

impl Use {
    pub(crate) fn new(allocation: Arc<Allocation>, span: Range<usize>, writes: bool) -> Self {
        let bytes = Footprint { span, gaps: None };
        Self { allocation, bytes, writes, overwrites: false, stale: Vec::new() }
    }

    /// Says that this write, if it succeeds, leaves no byte as it was.
    pub(crate) fn wholly(self) -> Self {
        Self { overwrites: self.writes, ..self }
    }

    /// Says that only `runs` are touched. Their offsets are such that this use starts at `origin`.
    pub(crate) fn only(
        mut self,
        origin: Bytes,
        runs: impl Fn() -> Runs + Send + Sync + 'static,
    ) -> Self {
        self.bytes.gaps = Some(Gaps { origin, runs: Arc::new(runs) });
        Self { overwrites: false, ..self }
    }

    /// The bytes, gaps included.
    pub(crate) fn view(&self) -> View<'_> {
        let whole = self.allocation.backing.view();
        whole.slice(self.bytes.span.start, self.bytes.span.len()).unwrap_or(whole)
    }

    /// The addresses of [`view`](Self::view).
    pub(crate) fn addresses(&self) -> Range<u64> {
        let start = self.view().address().0;
        start..start + self.bytes.span.len() as u64
    }

    pub(crate) fn writes(&self) -> bool {
        self.writes
    }

    /// What must come first: earlier writes of these bytes, and before a write, earlier reads too.
    /// Some may have retired.
    pub(crate) fn predecessors(&self) -> Vec<OpId> {
        let (history, span) = (self.allocation.history.lock(), &self.bytes.span);
        if history.pending == 0 {
            return Vec::new();
        }
        let reads = self.writes.then(|| history.reads.users(span));
        history.writes.users(span).chain(reads.into_iter().flatten()).collect()
    }

    /// Makes sure that this use shows no earlier owner's bytes. No operation has used those yet,
    /// so it need not wait for any.
    pub(crate) fn claim(&mut self) {
        let (mut history, span) = (self.allocation.history.lock(), &self.bytes.span);
        if span.is_empty() || history.stale.is_empty() {
            return;
        }
        for range in history.stale.overlapping(span) {
            let range = range.start.max(span.start)..range.end.min(span.end);
            if self.overwrites { self.stale.push(range) } else { self.allocation.zero(&range) }
        }
        history.stale.remove(span.clone());
    }

    /// Notes that `operation` makes this use, after its [`predecessors`](Self::predecessors).
    pub(crate) fn record(&mut self, operation: OpId, is_live: impl Fn(OpId) -> bool) {
        self.claim();
        let History { writes, reads, pending, sweep_at, .. } = &mut *self.allocation.history.lock();
        if writes.len() + reads.len() > *sweep_at {
            let is_kept = |other| other == operation || is_live(other);
            [&mut *writes, &mut *reads].into_iter().for_each(|spans| spans.retain(is_kept));
            *sweep_at = 2 * (writes.len() + reads.len()) + 32;
        }
        let span = self.bytes.span.clone();
        if self.writes {
            reads.cut(&span);
            writes.cut(&span);
            writes.insert(span, operation);
        } else {
            reads.insert(span, operation);
        }
        *pending += 1;
    }

    /// An operation that failed while it was to write some of the bytes that this use reads.
    pub(crate) fn failed_write(&self) -> Option<Arc<FailedWrite>> {
        let damage = &self.allocation.history.lock().damage;
        if self.writes { None } else { damage.failed_write(&self.bytes) }
    }

    /// Forgets the failures under the bytes that this use is about to write.
    pub(crate) fn begin(&self) {
        if self.writes {
            let mut history = self.allocation.history.lock();
            history.damage.clear(&self.bytes);
            if !self.bytes.span.is_empty() && !history.flushed.is_empty() {
                history.flushed.remove(self.bytes.span.clone());
            }
        }
    }

    /// The parts of [`view`](Self::view) that may be dirty in the host's caches. The caller flushes
    /// them.
    #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
    pub(crate) fn take_unflushed(&self) -> Vec<Range<usize>> {
        let (mut history, span) = (self.allocation.history.lock(), &self.bytes.span);
        if history.flushed.get(&span.start).is_some_and(|clean| span.end <= clean.end) {
            return Vec::new();
        }
        let own = |gap: Range<usize>| gap.start - span.start..gap.end - span.start;
        let gaps: Vec<_> = history.flushed.gaps(span).map(own).collect();
        if !gaps.is_empty() && !history.is_exposed {
            history.flushed.insert(span.clone());
        }
        gaps
    }

    /// Notes that the bytes that it was to write cannot be read.
    pub(crate) fn mark_failed(&self, failed: &Arc<FailedWrite>) {
        if self.writes {
            self.allocation.history.lock().damage.mark(&self.bytes, failed);
            self.stale.iter().for_each(|range| self.allocation.zero(range));
        }
    }

    /// Ends a use that was [recorded](Self::record).
    pub(crate) fn retire(self) {
        let mut history = self.allocation.history.lock();
        history.pending -= 1;
        if history.pending == 0 {
            (history.writes, history.reads, history.sweep_at) = Default::default();
        }
    }
}
