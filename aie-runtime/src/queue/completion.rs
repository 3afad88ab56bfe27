//! The state of one submitted operation.

use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use aie_hal::aql::{PoolSignal, Signal, Status};

use crate::memory::Heap;
use crate::sync::lock;
use crate::{Error, Result};

/// Anything that must live until an operation is over.
pub(crate) type Held = Box<dyn Send>;

#[derive(Clone, Debug)]
pub(crate) struct Failure {
    pub(crate) status: Status,
    pub(crate) detail: Option<String>,
}

impl From<Status> for Failure {
    fn from(status: Status) -> Self {
        Self { status, detail: None }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::Failed { status, detail, .. } => Self { status, detail },
            Error::Timeout { .. } => {
                Self { status: Status::TIMEOUT, detail: Some(error.to_string()) }
            }
            _ => Self { status: Status::DEVICE_FAULT, detail: Some(error.to_string()) },
        }
    }
}

/// Where an operation's packets lie.
pub(crate) struct Place {
    pub(crate) lane: usize,
    /// Their indices. There is at least one.
    pub(crate) packets: Range<u64>,
}

/// What an operation keeps alive until it is over.
#[derive(Default)]
pub(super) struct Holding {
    pub(super) dependencies: Vec<Arc<Completion>>,
    /// The jobs just ahead of it on its ports, which it does not wait for.
    pub(super) ahead: Vec<Arc<Completion>>,
    pub(super) _rest: Vec<Held>,
}

/// A signal, what its operation holds, and the outcome once somebody has seen it.
pub(crate) struct Completion {
    pub(crate) name: String,
    pub(crate) signal: PoolSignal<Arc<Heap>>,
    /// Whether it has no work, and completes when the user says.
    pub(crate) is_trigger: bool,
    /// Set once it has packets in a ring.
    pub(crate) place: OnceLock<Place>,
    is_condemned: AtomicBool,
    holding: Mutex<Holding>,
    outcome: OnceLock<(Result<(), Failure>, Instant)>,
}

impl Completion {
    pub(super) fn new(name: String, signal: PoolSignal<Arc<Heap>>) -> Self {
        let (place, is_condemned, holding, outcome) = Default::default();
        Self { name, signal, is_trigger: false, place, is_condemned, holding, outcome }
    }

    pub(super) fn trigger(signal: PoolSignal<Arc<Heap>>) -> Self {
        Self { is_trigger: true, ..Self::new("the trigger".into(), signal) }
    }

    /// The outcome if it is known already. The device is not asked.
    pub(crate) fn outcome(&self) -> Option<&Result<(), Failure>> {
        self.outcome.get().map(|(outcome, _)| outcome)
    }

    /// Keeps the host from going on with it or publishing it. Call it under the submission lock.
    pub(crate) fn condemn(&self) {
        self.is_condemned.store(true, Relaxed);
    }

    pub(super) fn is_condemned(&self) -> bool {
        self.is_condemned.load(Relaxed)
    }

    /// When the outcome became known.
    pub(crate) fn seen_at(&self) -> Option<Instant> {
        self.outcome.get().map(|&(_, moment)| moment)
    }

    /// Call it before any other thread can find the operation.
    pub(super) fn hold(&self, holding: Holding) {
        *lock(&self.holding) = holding;
    }

    /// Lets go of what it holds, or waits for the thread that is doing so.
    pub(super) fn release(&self) {
        *lock(&self.holding) = Holding::default();
    }

    /// One of its dependencies that is not over.
    pub(crate) fn pending_dependency(&self) -> Option<Arc<Self>> {
        let dependencies = lock(&self.holding).dependencies.clone();
        dependencies.into_iter().find(|dependency| dependency.poll().is_none())
    }

    /// The outcome, if the operation is over.
    pub(crate) fn poll(&self) -> Option<&Result<(), Failure>> {
        if self.outcome().is_none() && self.signal.load() == 0 {
            let own = self.signal.status().into_result().map_err(Failure::from);
            self.settle(own.and_then(|()| self.inheritance()));
        }
        // After a failure, letting go of a lease is what stops the kernel from writing. No thread
        // may take the memory for its own before that, whichever saw the failure first.
        self.outcome().inspect(|outcome| {
            if outcome.is_err() {
                self.release();
            }
        })
    }

    /// The firmware lets a job run behind one that has failed, in tiles that this has left in an
    /// unknown state. Only the host can say that its result, and all made from that, is worthless.
    fn inheritance(&self) -> Result<(), Failure> {
        let earlier: Vec<_> = {
            let Holding { dependencies, ahead, .. } = &*lock(&self.holding);
            dependencies.iter().chain(ahead).cloned().collect()
        };
        let has_failed = |earlier: &&Arc<Self>| match earlier.poll() {
            Some(outcome) => outcome.is_err(),
            None => earlier.signal.status() != Status::OK,
        };
        let Some(failed) = earlier.iter().find(has_failed) else { return Ok(()) };
        let detail = Some(format!("{} before it failed", failed.name));
        self.signal.set_status(Status::ABORTED);
        Err(Failure { status: Status::ABORTED, detail })
    }

    /// Completes an operation that the host carries out, as the firmware would. The first outcome
    /// stays.
    pub(crate) fn complete(&self, outcome: Result<(), Failure>) {
        let status = outcome.as_ref().err().map_or(Status::OK, |failure| failure.status);
        if self.settle(outcome) {
            self.signal.set_status(status);
            self.signal.store(0);
        }
    }

    /// Settles an operation whose packets have all ended, even if its completion was lost.
    pub(crate) fn settle_ended(&self) {
        if self.poll().is_none() {
            let detail = Some("its packets have ended, but its signal was not completed".into());
            self.complete(Err(Failure { status: Status::DEVICE_FAULT, detail }));
        }
    }

    /// The outcome as the user sees it.
    pub(crate) fn result(&self) -> Option<Result<()>> {
        let error = |Failure { status, detail }: Failure| Error::Failed {
            operation: self.name.clone(),
            status,
            detail,
        };
        self.poll().map(|outcome| outcome.clone().map_err(error))
    }

    /// Says whether this was the first outcome.
    fn settle(&self, outcome: Result<(), Failure>) -> bool {
        self.outcome.set((outcome, Instant::now())).inspect(|()| self.release()).is_ok()
    }
}
