//! The scheduler: what runs when, and what fails with what.
//!
//! Every job, fill, copy, write by name, trigger and semaphore wait is an *operation*: a node in one
//! [graph](graph) for each device, with a [`Work`] that the scheduler steps.
//!
//! # States
//!
//! | An operation is | Until |
//! |---|---|
//! | blocked | what it comes after has started, succeeded or retired: see [`Edge`](node::Edge) |
//! | ready | its work takes a first step. It may have to wait for room in a ring |
//! | running | its work is done, or fails, or is cancelled |
//! | stopping | the device has confirmed that it touches its memory no more |
//! | over | the earlier users of its memory have retired too. Its outcome is known |
//! | retired | for good. Its memory is free for the next user |
//!
//! # Invariants
//!
//! 1. An operation starts only with good inputs, so one that never started has changed nothing.
//! 2. Jobs use a channel in the order of submission, and a failure takes all behind it.
//!    So the jobs that are withdrawn from a port are always its latest.
//! 3. An operation holds its memory until it is proven stopped. If the device closes before that,
//!    the memory is leaked.
//! 4. A job succeeds only once its design is known to have had no fault.
//! 5. Edges lead from earlier to later operations, so the graph has no cycle.
//! 6. Submitting, starting, finishing and failing cost O(log n) for each operation and edge.
//!
//! # Progress
//!
//! There is one way to make progress, [`Scheduler::turn`]: drive the device, then step the ready and
//! running operations, oldest first. Whoever waits takes turns. While nobody waits, a [thread of the
//! device's](progress) does.
//!
//! `cargo xtask bench launch/` counts the instructions from a job's start to its end. On that path
//! nothing is allocated that an earlier start has made, and rare cases are kept out of line.
//!
//! # Locks
//!
//! In this order: a storage's list of batches, or a [`Handoff`]; [`Scheduler::state`]; then a backend's own; then
//! an allocation's history; last, the simulator's. Register
//! accesses and control calls do not need the scheduler's lock. No waker is woken under it.

mod completion;
mod designs;
mod fail;
mod graph;
mod handoff;
mod jobs;
mod ledger;
mod node;
mod ports;
mod progress;
mod step;
mod tables;
#[cfg(all(test, feature = "virtual"))]
mod tests;
mod wait;
mod writes;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

use aie_hal::Bytes;
use aie_hal::mem::{Element, PoolError};
pub(crate) use completion::Completion;
pub(crate) use designs::Restart;
use graph::State;
pub(crate) use graph::Submitted;
pub(crate) use handoff::{Handoff, Handoffs};
pub(crate) use jobs::{Placement, PortJob, StreamJob};
pub(crate) use ledger::DesignId;
pub(crate) use node::Operation;
use parking_lot::MutexGuard;
pub(crate) use wait::Waiter;
pub(crate) use writes::Patch;

use crate::backend::{Backend, Motion};
use crate::error::{Error, Result};
use crate::failure::Failure;
use crate::memory::Scratch;
use crate::sync::{Limit, Mutex};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
/// The most that closing a device waits for each answer.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(3);
/// With more operations than this under way, each call that adds one takes a turn too. A host that
/// never waits would otherwise keep a device in this process from ever moving.
const MAX_IDLE_BACKLOG: usize = 4096;

pub(crate) struct Scheduler {
    state: Mutex<State>,
    progress: progress::Progress,
    /// How many threads are taking turns in a wait.
    waiters: AtomicUsize,
    /// Rises whenever the host does anything that could make the device move.
    activity: AtomicU64,
    timeout_ns: AtomicU64,
    backend: Arc<dyn Backend>,
}

impl Scheduler {
    pub(crate) fn new(backend: Arc<dyn Backend>) -> Arc<Self> {
        Arc::new(Self {
            state: Mutex::new(State::new(backend.clone())),
            progress: Default::default(),
            waiters: 0.into(),
            activity: 0.into(),
            timeout_ns: (DEFAULT_TIMEOUT.as_nanos() as u64).into(),
            backend,
        })
    }

    pub(crate) fn backend(&self) -> &Arc<dyn Backend> {
        &self.backend
    }

    pub(crate) fn timeout(&self) -> Duration {
        Duration::from_nanos(self.timeout_ns.load(Relaxed))
    }

    pub(crate) fn set_timeout(&self, timeout: Duration) {
        self.timeout_ns.store(timeout.as_nanos().try_into().unwrap_or(u64::MAX), Relaxed);
    }

    /// The limit of a call that takes no deadline. It notes that the host is at work.
    pub(crate) fn begin_call(&self) -> Limit {
        self.activity.fetch_add(1, Relaxed);
        Limit::of(self.timeout())
    }

    /// Locks the state for a call of the user's.
    fn enter(&self) -> MutexGuard<'_, State> {
        let mut state = self.state.lock();
        state.limit = self.begin_call();
        state
    }

    /// Unlocks the state after a call that may have added or finished operations.
    #[inline]
    fn leave(self: &Arc<Self>, mut state: MutexGuard<'_, State>) {
        state.start_ready();
        let (is_busy, is_urgent) = (state.is_busy(), state.is_urgent());
        let (is_pressing, is_crowded) = (state.is_pressing(), state.nodes.len() > MAX_IDLE_BACKLOG);
        drop(state);
        if is_busy && is_crowded && !is_urgent {
            self.poll();
        }
        if is_busy {
            self.progress.wake(self, is_pressing, is_urgent);
        }
    }

    pub(crate) fn submit(self: &Arc<Self>, operation: Operation) -> Result<Arc<Completion>> {
        if operation.is_external {
            self.progress.start(self)?;
        }
        let completion = self.completion(operation.name.clone())?;
        let mut state = self.enter();
        state.add(completion.clone(), operation, Vec::new());
        self.leave(state);
        Ok(completion)
    }

    /// An operation that only [`complete`](Self::complete) or a cancel ends.
    pub(crate) fn trigger(&self) -> Result<Arc<Completion>> {
        let completion = self.completion("the trigger".into())?;
        self.enter().add_trigger(completion.clone());
        Ok(completion)
    }

    pub(crate) fn complete(self: &Arc<Self>, trigger: &Completion, outcome: Result<(), Failure>) {
        let mut state = self.enter();
        state.complete_trigger(trigger.id(), outcome);
        self.leave(state);
    }

    /// Ends `operation`, and what cannot succeed without it.
    pub(crate) fn cancel(self: &Arc<Self>, operation: &Completion) -> Result<()> {
        if operation.outcome().is_none() {
            let mut state = self.enter();
            state.limit = state.limit.for_cleanup();
            let cancelled = state.cancel(operation.id());
            self.leave(state);
            cancelled?;
        }
        // The caller knows now that it has not succeeded.
        operation.result();
        Ok(())
    }

    /// Drives the device and steps the operations once. `None` if another thread's call kept it
    /// from doing so until `limit`'s deadline had long passed.
    #[inline]
    fn turn(&self, limit: Limit, thorough: bool) -> Option<step::Turn> {
        let mut state = self.state.try_lock().or_else(|| self.lock_within(limit))?;
        state.limit = limit;
        let turn = state.turn(thorough, self.activity.load(Relaxed));
        if !state.watches.is_empty() {
            let due = state.take_due_watches(&turn);
            drop(state);
            due.into_iter().for_each(|watch| watch.wake());
        }
        Some(turn)
    }

    #[cold]
    fn lock_within(&self, limit: Limit) -> Option<MutexGuard<'_, State>> {
        match limit.deadline.and_then(|end| end.checked_add(wait::GRACE)) {
            Some(end) => self.state.try_lock_until(end.max(Instant::now() + wait::GRACE)),
            None => Some(self.state.lock()),
        }
    }

    /// Has the device's thread look at once, since the host has written to the device's memory.
    pub(crate) fn wake(self: &Arc<Self>) {
        self.begin_call();
        self.progress.wake(self, true, true);
    }

    /// Takes one turn, without waiting for anything.
    pub(crate) fn poll(&self) -> Motion {
        let limit = self.begin_call().until(Some(Instant::now()));
        self.turn(limit, true).map_or(Motion::Unknown, |turn| turn.motion)
    }

    /// Lets go of what finished operations hold, though nobody has waited for them.
    pub(crate) fn reclaim(self: &Arc<Self>) {
        let mut state = self.enter();
        state.collect_published();
        self.leave(state);
    }

    /// Runs `allocate` again after a refusal, once finished operations have given their memory back.
    pub(crate) fn with_room<T>(&self, allocate: impl Fn() -> Result<T>) -> Result<T> {
        match allocate() {
            Err(Error::Pool(PoolError::OutOfMemory { .. })) => {
                self.poll();
                self.poll();
                allocate()
            }
            outcome => outcome,
        }
    }

    /// Pool memory for the runtime's own use.
    pub(crate) fn scratch<T: Element>(&self, len: usize, align: Bytes) -> Result<Scratch<T>> {
        self.with_room(|| Ok(self.backend.heap().scratch(len, align)?))
    }

    fn completion(&self, name: completion::Name) -> Result<Arc<Completion>> {
        self.with_room(|| Completion::on(&*self.backend, name.clone()))
    }

    /// Records the operations that are submitted from now on, up to `limit`.
    pub(crate) fn start_recording(&self, limit: usize) {
        self.enter().recording = Some(graph::Recording { limit, ..Default::default() });
    }

    /// The recorded operations, and how many did not fit.
    pub(crate) fn stop_recording(&self) -> Option<(Vec<Submitted>, u64)> {
        let mut state = self.enter();
        state.collect_published();
        state.recording.take().map(|recording| (recording.operations, recording.overrun))
    }

    /// Cancels what is still running. If that cannot be proven to have worked, the next process
    /// resets the array, and memory that could reach other hands is never freed. Nor is `named`,
    /// which unanswered calls may use.
    pub(crate) fn close(&self, named: impl Sized) {
        self.progress.stop();
        let mut state = self.enter();
        state.limit = Limit::of(self.timeout().min(CLOSE_TIMEOUT)).for_cleanup();
        let stopped = match state.is_busy() {
            true => self.backend.check_health().and_then(|()| state.cancel_all()),
            false => Ok(()),
        };
        let rest = (state.take_operations(), named);
        match self.backend.finish_calls(state.limit).and(stopped) {
            Ok(()) => self.backend.mark_clean(),
            Err(_) if self.backend.capabilities().contains_memory => {}
            Err(error) => {
                tracing::warn!(%error, "leaking memory that the device may still write");
                std::mem::forget(rest);
            }
        }
    }
}
