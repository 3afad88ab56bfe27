//! What a handle on an operation can see of it without the scheduler's lock.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use aie_hal::aql::{PoolSignal, Signal, SignalHandle, Status};

use crate::backend::Backend;
use crate::error::Result;
use crate::failure::Failure;
use crate::memory::{Heap, OpId};

/// What errors call an operation.
pub(crate) type Name = Cow<'static, str>;

pub(crate) struct Completion {
    pub(crate) name: Name,
    /// It reaches zero when the operation is over, whoever did the work.
    pub(crate) signal: MaybeSignal,
    id: AtomicU64,
    /// How many packets it has given the device.
    pub(crate) packets: AtomicUsize,
    /// How many threads and futures wait for it.
    pub(super) waiters: AtomicUsize,
    is_over: AtomicBool,
    /// Set before `is_over`, if at all.
    failure: OnceLock<Failure>,
    /// When the outcome became known, if a trace was being recorded then.
    pub(crate) seen_at: OnceLock<Instant>,
}

impl Completion {
    #[inline]
    pub(super) fn new(name: Name, signal: Option<PoolSignal<Arc<Heap>>>) -> Self {
        let (id, packets, waiters, is_over, failure, seen_at) = Default::default();
        Self { name, signal: MaybeSignal(signal), id, packets, waiters, is_over, failure, seen_at }
    }

    /// One with a signal, if `backend` has those.
    pub(super) fn on(backend: &dyn Backend, name: Name) -> Result<Arc<Self>> {
        let signal = || PoolSignal::new(backend.heap().clone(), 1);
        let signal = backend.capabilities().has_signals.then(signal).transpose()?;
        Ok(Arc::new(Self::new(name, signal)))
    }

    pub(super) fn id(&self) -> OpId {
        OpId(self.id.load(Relaxed))
    }

    /// Call it before any other thread can find the operation.
    pub(super) fn set_id(&self, id: OpId) {
        self.id.store(id.0, Relaxed);
    }

    /// The outcome, if the scheduler has seen one.
    pub(crate) fn outcome(&self) -> Option<Result<(), &Failure>> {
        self.is_over.load(Acquire).then(|| self.failure.get().map_or(Ok(()), Err))
    }

    pub(crate) fn has_succeeded(&self) -> bool {
        matches!(self.outcome(), Some(Ok(())))
    }

    /// The outcome as the user is told it.
    pub(crate) fn result(&self) -> Option<Result<()>> {
        Some(self.outcome()?.map_err(|failure| failure.report(&self.name)))
    }

    /// Sets the outcome, and completes the signal as the firmware would if packets have not.
    #[inline]
    pub(super) fn settle(&self, outcome: Result<(), Failure>) {
        if let MaybeSignal(Some(signal)) = &self.signal
            && (outcome.is_err() || self.packets.load(Relaxed) == 0)
        {
            signal.set_status(outcome.as_ref().err().map_or(Status::OK, Failure::status));
            signal.store(0);
        }
        if let Err(failure) = outcome {
            let _ = self.failure.set(failure);
        }
        self.is_over.store(true, Release);
    }
}

/// An operation's signal. On a device that takes no packets it is the null signal.
pub(crate) struct MaybeSignal(Option<PoolSignal<Arc<Heap>>>);

impl Signal for MaybeSignal {
    fn handle(&self) -> SignalHandle {
        self.0.as_ref().map_or(SignalHandle::NULL, Signal::handle)
    }

    fn load(&self) -> i64 {
        self.0.as_ref().map_or(0, Signal::load)
    }

    fn store(&self, value: i64) {
        self.0.iter().for_each(|signal| signal.store(value));
    }

    fn status(&self) -> Status {
        self.0.as_ref().map_or(Status::OK, Signal::status)
    }

    fn set_status(&self, status: Status) {
        self.0.iter().for_each(|signal| signal.set_status(status));
    }

    fn ticks(&self) -> Option<Range<u64>> {
        self.0.as_ref()?.ticks()
    }
}
