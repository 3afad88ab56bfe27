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
    /// The bytes that the host has written since they were flushed from its caches. `None` stands
    /// for all, until the first flush.
    dirty: Option<RangeSet<usize>>,
    /// Whether it can be written in ways that leave no record.
    is_exposed: bool,
}

impl History {
    #[inline(never)]
    fn soil(&mut self, span: &Range<usize>) {
        if let Some(dirty) = self.dirty.as_mut().filter(|_| !span.is_empty()) {
            dirty.insert(span.clone());
        }
    }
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
        (history.is_exposed, history.dirty) = (true, None);
    }

    /// Whether no operation uses it, and it cannot be reached in ways that leave no record.
    pub(crate) fn is_private(&self) -> bool {
        let history = self.history.lock();
        history.pending == 0 && !history.is_exposed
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
}

impl Use {
    pub(crate) fn new(allocation: Arc<Allocation>, span: Range<usize>, writes: bool) -> Self {
        let bytes = Footprint { span, gaps: None };
        Self { allocation, bytes, writes, overwrites: false }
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

    pub(crate) fn is_of(&self, allocation: &Arc<Allocation>) -> bool {
        Arc::ptr_eq(&self.allocation, allocation)
    }

    /// What must come first: earlier writes of these bytes, and before a write, earlier reads too.
    /// Some may have retired.
    pub(crate) fn predecessors(&self) -> Vec<OpId> {
        let (history, mut all) = (self.allocation.history.lock(), Vec::new());
        if history.pending != 0 {
            self.visit_predecessors(&history, |earlier| all.push(earlier));
        }
        all
    }

    fn visit_predecessors(&self, history: &History, mut visit: impl FnMut(OpId)) {
        history.writes.users(&self.bytes.span).for_each(&mut visit);
        if self.writes {
            history.reads.users(&self.bytes.span).for_each(visit);
        }
    }

    /// Makes sure that this use shows no earlier owner's bytes. It zeroes them, or adds them to
    /// `promised` if it is to overwrite them: those must be [zeroed](Self::zero) if it fails. No
    /// operation has used them yet, so it need not wait for any.
    pub(crate) fn claim(&self, promised: &mut Vec<Self>) {
        let (mut history, span) = (self.allocation.history.lock(), &self.bytes.span);
        if span.is_empty() || history.stale.is_empty() {
            return;
        }
        for range in history.stale.overlapping(span) {
            let range = range.start.max(span.start)..range.end.min(span.end);
            match self.overwrites {
                true => promised.push(Self::new(self.allocation.clone(), range, true)),
                false => self.allocation.zero(&range),
            }
        }
        history.stale.remove(span.clone());
    }

    /// Notes that `operation` makes this use, and shows `follow` its
    /// [`predecessors`](Self::predecessors). Says whether it may have bytes to [claim](Self::claim).
    #[inline(always)]
    pub(crate) fn record(
        &self,
        operation: OpId,
        is_live: impl Fn(OpId) -> bool,
        follow: impl FnMut(OpId),
    ) -> bool {
        let history = &mut *self.allocation.history.lock();
        if history.pending != 0 {
            self.displace(history, follow, |other| other == operation || is_live(other));
        }
        let spans = if self.writes { &mut history.writes } else { &mut history.reads };
        spans.insert(self.bytes.span.clone(), operation);
        history.pending += 1;
        !history.stale.is_empty()
    }

    /// Shows `follow` the predecessors. Then it drops the entries whose place this use takes, and
    /// now and then all that are not kept.
    #[inline(never)]
    fn displace(
        &self,
        history: &mut History,
        follow: impl FnMut(OpId),
        is_kept: impl Fn(OpId) -> bool,
    ) {
        self.visit_predecessors(history, follow);
        let History { writes, reads, sweep_at, .. } = history;
        if writes.len() + reads.len() > *sweep_at {
            [&mut *writes, &mut *reads].into_iter().for_each(|spans| spans.retain(&is_kept));
            *sweep_at = 2 * (writes.len() + reads.len()) + 32;
        }
        if self.writes {
            reads.cut(&self.bytes.span);
            writes.cut(&self.bytes.span);
        }
    }

    pub(crate) fn zero(&self) {
        self.allocation.zero(&self.bytes.span);
    }

    /// An operation that failed while it was to write some of the bytes that this use reads.
    #[inline(always)]
    pub(crate) fn failed_write(&self) -> Option<Arc<FailedWrite>> {
        let history = (!self.writes).then(|| self.allocation.history.lock())?;
        if history.damage.is_empty() { None } else { history.damage.failed_write(&self.bytes) }
    }

    /// Forgets the failures under the bytes that this use is about to write. If it is `by_device`,
    /// the write does not pass through the host's caches.
    #[inline(always)]
    pub(crate) fn begin(&self, by_device: bool) {
        if self.writes {
            let mut history = self.allocation.history.lock();
            if !history.damage.is_empty() {
                history.damage.clear(&self.bytes);
            }
            if !by_device {
                history.soil(&self.bytes.span);
            }
        }
    }

    /// Has `flush` write back the parts of [`view`](Self::view) that may be dirty in the host's
    /// caches.
    #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
    #[inline]
    pub(crate) fn flush_changes(&self, flush: &dyn Fn(View<'_>)) {
        let mut history = self.allocation.history.lock();
        if !history.dirty.as_ref().is_some_and(RangeSet::is_empty) {
            self.flush_dirty(&mut history, flush);
        }
    }

    #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
    #[inline(never)]
    fn flush_dirty(&self, history: &mut History, flush: &dyn Fn(View<'_>)) {
        let (whole, span) = (self.allocation.backing.view(), &self.bytes.span);
        if history.is_exposed || span.is_empty() {
            return flush(self.view());
        }
        let dirty = history.dirty.get_or_insert_with(|| std::iter::once(0..whole.len()).collect());
        for part in dirty.overlapping(span) {
            let part = part.start.max(span.start)..part.end.min(span.end);
            whole.slice(part.start, part.len()).into_iter().for_each(flush);
        }
        dirty.remove(span.clone());
    }

    /// Notes that the bytes that it was to write cannot be read.
    pub(crate) fn mark_failed(&self, failed: &Arc<FailedWrite>) {
        if self.writes {
            let mut history = self.allocation.history.lock();
            history.damage.mark(&self.bytes, failed);
            // The caches may hold what the device has since changed, and some bytes are zeroed.
            history.soil(&self.bytes.span);
        }
    }

    /// Ends a use that was [recorded](Self::record).
    #[inline]
    pub(crate) fn retire(&self) {
        let history = &mut *self.allocation.history.lock();
        history.pending -= 1;
        if history.pending == 0 {
            history.writes.clear();
            history.reads.clear();
            history.sweep_at = 0;
        }
    }
}
