//! Which operations read or write which bytes, so that each waits for those before it.

use std::sync::{Arc, Mutex, MutexGuard};

use aie_hal::Bytes;
use aie_hal::mem::View;

use super::Scratch;
use super::damage::{Damage, Footprint, Gaps, Runs};
use crate::queue::Completion;
use crate::sync::lock;

/// Beyond this many records, finding out which have completed is worth a read of the device.
const TIDY_AT: usize = 128;

/// The memory behind a buffer.
pub(crate) trait Backing: Send + Sync {
    /// The bytes, at the address that packets carry.
    fn view(&self) -> View<'_>;

    /// The memory as a piece of the pool, if it is one.
    fn pooled(&self) -> Option<&Scratch<u8>> {
        None
    }
}

impl Backing for Scratch<u8> {
    fn view(&self) -> View<'_> {
        self.view()
    }

    fn pooled(&self) -> Option<&Scratch<u8>> {
        Some(self)
    }
}

impl<B: Backing> Backing for Arc<B> {
    fn view(&self) -> View<'_> {
        B::view(self)
    }

    fn pooled(&self) -> Option<&Scratch<u8>> {
        B::pooled(self)
    }
}

/// Memory that a buffer, its sub-views and the operations on them share.
pub(crate) struct Allocation {
    pub(super) backing: Box<dyn Backing>,
    history: Mutex<History>,
}

#[derive(Default)]
struct History {
    /// Operations that are not known to be over, oldest first.
    records: Vec<Record>,
    damage: Damage,
}

struct Record {
    bytes: Footprint,
    writes: bool,
    operation: Arc<Completion>,
}

impl Allocation {
    pub(crate) fn new(backing: impl Backing + 'static) -> Arc<Self> {
        Arc::new(Self { backing: Box::new(backing), history: Mutex::default() })
    }

    /// The history, in which what is known to be over has left only its damage.
    fn history(&self) -> MutexGuard<'_, History> {
        let mut history = lock(&self.history);
        let History { records, damage } = &mut *history;
        let crowded = records.len() >= TIDY_AT;
        records.retain(|Record { bytes, writes, operation }| {
            let outcome = if crowded { operation.poll() } else { operation.outcome() };
            if *writes && outcome.is_some_and(Result::is_err) {
                damage.mark(bytes, operation);
            }
            outcome.is_none()
        });
        history
    }
}

/// An intended read or write of part of an allocation. It keeps the memory alive.
#[derive(Clone)]
pub(crate) struct Use {
    pub(super) allocation: Arc<Allocation>,
    pub(super) bytes: Footprint,
    pub(super) writes: bool,
}

impl Use {
    /// Says that only `runs` are touched. Their offsets are such that this use starts at `origin`.
    pub(crate) fn only(
        mut self,
        origin: Bytes,
        runs: impl Fn() -> Runs + Send + Sync + 'static,
    ) -> Self {
        self.bytes.gaps = Some(Gaps { origin, runs: Arc::new(runs) });
        self
    }

    /// The bytes, gaps included.
    pub(crate) fn view(&self) -> View<'_> {
        let whole = self.allocation.backing.view();
        whole.slice(self.bytes.span.start, self.bytes.span.len()).unwrap_or(whole)
    }

    pub(crate) fn writes(&self) -> bool {
        self.writes
    }

    /// What must come first: earlier writes of these bytes, and before a write, earlier reads too.
    ///
    /// A read also gets a write that failed, since that failure becomes its own.
    pub(crate) fn predecessors(&self) -> Vec<Arc<Completion>> {
        let history = self.allocation.history();
        let conflicts = |record: &&Record| {
            record.bytes.overlaps(&self.bytes)
                && if self.writes { record.operation.poll().is_none() } else { record.writes }
        };
        let unfinished = history.records.iter().filter(conflicts).map(|it| it.operation.clone());
        let failed = if self.writes { None } else { history.damage.culprit(&self.bytes) };
        unfinished.chain(failed).collect()
    }

    /// An operation that is known to have left some of these bytes half written.
    pub(crate) fn culprit(&self) -> Option<Arc<Completion>> {
        self.allocation.history().damage.culprit(&self.bytes)
    }

    /// Notes that `operation` makes this use, after its [`predecessors`](Self::predecessors).
    pub(crate) fn record(&self, operation: &Arc<Completion>) {
        if self.writes {
            self.supersede();
        }
        let (bytes, writes, operation) = (self.bytes.clone(), self.writes, operation.clone());
        lock(&self.allocation.history).records.push(Record { bytes, writes, operation });
    }

    /// Forgets the failures under these bytes, which are being written afresh.
    pub(crate) fn supersede(&self) {
        self.allocation.history().damage.mend(&self.bytes);
    }
}
