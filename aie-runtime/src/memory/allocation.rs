//! Which operations read or write which bytes, so that each waits for those before it.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use aie_hal::mem::View;

use super::Scratch;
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
    /// Operations that may still run, and failed ones that left bytes half written.
    records: Mutex<Vec<Record>>,
}

#[derive(Clone)]
struct Record {
    bytes: Range<usize>,
    writes: bool,
    operation: Arc<Completion>,
}

impl Allocation {
    pub(crate) fn new(backing: impl Backing + 'static) -> Arc<Self> {
        Arc::new(Self { backing: Box::new(backing), records: Mutex::default() })
    }
}

/// An intended read or write of part of an allocation. It keeps the memory alive.
#[derive(Clone)]
pub(crate) struct Use {
    pub(super) allocation: Arc<Allocation>,
    pub(super) bytes: Range<usize>,
    pub(super) writes: bool,
}

impl Use {
    /// The bytes.
    pub(crate) fn view(&self) -> View<'_> {
        let whole = self.allocation.backing.view();
        whole.slice(self.bytes.start, self.bytes.len()).unwrap_or(whole)
    }

    pub(crate) fn writes(&self) -> bool {
        self.writes
    }

    /// What must come first: earlier writes of these bytes, and before a write, earlier reads too.
    ///
    /// A read also gets the writes that failed, since their failure becomes its own.
    pub(crate) fn predecessors(&self) -> Vec<Arc<Completion>> {
        let mut records = lock(&self.allocation.records);
        let crowded = records.len() >= TIDY_AT;
        records.retain(|record| {
            let operation = &record.operation;
            let known = if crowded { operation.poll() } else { operation.outcome() };
            known.is_none_or(|outcome| outcome.is_err() && record.writes)
        });
        let conflicts = |record: &&Record| {
            let overlaps =
                record.bytes.start < self.bytes.end && self.bytes.start < record.bytes.end;
            overlaps && if self.writes { record.operation.poll().is_none() } else { record.writes }
        };
        records.iter().filter(conflicts).map(|record| record.operation.clone()).collect()
    }

    /// Notes that `operation` makes this use, after its [`predecessors`](Self::predecessors).
    pub(crate) fn record(&self, operation: &Arc<Completion>) {
        if self.writes {
            self.supersede();
        }
        let (bytes, writes, operation) = (self.bytes.clone(), self.writes, operation.clone());
        lock(&self.allocation.records).push(Record { bytes, writes, operation });
    }

    /// Forgets the failures under these bytes, which are being written afresh.
    pub(crate) fn supersede(&self) {
        let mut records = lock(&self.allocation.records);
        let mut beyond = Vec::new();
        for record in records.iter_mut().filter(|record| record.operation.outcome().is_some()) {
            let Range { start, end } = record.bytes;
            beyond.push(Record { bytes: start.max(self.bytes.end)..end, ..record.clone() });
            record.bytes.end = end.min(self.bytes.start);
        }
        records.append(&mut beyond);
        records.retain(|record| !record.bytes.is_empty());
    }
}
