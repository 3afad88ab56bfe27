//! What a handle on an operation can see of it without the scheduler's lock.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use aie_hal::aql::{PoolSignal, Signal, Status};

use crate::error::Result;
use crate::failure::Failure;
use crate::memory::{Heap, OpId};

pub(crate) struct Completion {
    pub(crate) name: String,
    /// It reaches zero when the operation is over, whoever did the work.
    pub(crate) signal: PoolSignal<Arc<Heap>>,
    id: AtomicU64,
    /// How many packets it has given the device.
    pub(crate) packets: AtomicUsize,
    /// How many threads and futures wait for it.
    pub(super) waiters: AtomicUsize,
    outcome: OnceLock<(Result<(), Failure>, Instant)>,
}

impl Completion {
    pub(super) fn new(name: String, signal: PoolSignal<Arc<Heap>>) -> Self {
        let (id, packets, waiters, outcome) = Default::default();
        Self { name, signal, id, packets, waiters, outcome }
    }

    pub(super) fn id(&self) -> OpId {
        OpId(self.id.load(Relaxed))
    }

    /// Call it before any other thread can find the operation.
    pub(super) fn set_id(&self, id: OpId) {
        self.id.store(id.0, Relaxed);
    }

    /// The outcome, if the scheduler has seen one.
    pub(crate) fn outcome(&self) -> Option<&Result<(), Failure>> {
        self.outcome.get().map(|(outcome, _)| outcome)
    }

    pub(crate) fn has_succeeded(&self) -> bool {
        self.outcome().is_some_and(Result::is_ok)
    }

    /// The outcome as the user is told it.
    pub(crate) fn result(&self) -> Option<Result<()>> {
        Some(self.outcome()?.as_ref().map_err(|failure| failure.report(&self.name)).copied())
    }

    /// When the outcome became known.
    pub(crate) fn seen_at(&self) -> Option<Instant> {
        self.outcome.get().map(|&(_, moment)| moment)
    }

    /// Sets the outcome, and completes the signal as the firmware would if packets have not.
    pub(super) fn settle(&self, outcome: Result<(), Failure>) {
        if outcome.is_err() || self.packets.load(Relaxed) == 0 {
            self.signal.set_status(outcome.as_ref().err().map_or(Status::OK, |it| it.status));
            self.signal.store(0);
        }
        let _ = self.outcome.set((outcome, Instant::now()));
    }
}
