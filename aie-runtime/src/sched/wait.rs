//! Waiting with a deadline, by taking turns.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use aie_hal::wait::{Expired, Wait};

use super::graph::State;
use super::node::{Edge, Phase};
use super::progress::is_only_thread;
use super::step::Turn;
use super::{Completion, Scheduler};
use crate::backend::{Context, Motion, Report, Work};
use crate::diagnosis::{Diagnosis, Late, Probe, Remedy};
use crate::error::{Error, Result};
use crate::memory::{OpId, Use};
use crate::sync::{Backoff, Limit, Mutex};

/// How long past its deadline a wait may go on for the scheduler's lock.
pub(super) const GRACE: Duration = Duration::from_secs(1);
/// How long a waiter sleeps in a driver before it looks for work that other threads have added.
const MAX_BLOCK: Duration = Duration::from_millis(10);
const HEALTH_PERIOD: Duration = Duration::from_millis(2);
/// How long nothing must have moved before the array is searched for a deadlock. Another thread's
/// next job usually comes sooner.
const SEARCH_AFTER: Duration = Duration::from_millis(50);
/// How long another thread gets to end a deadlock through the registers, as by releasing a lock.
const REGISTER_GRACE: Duration = Duration::from_secs(1);

/// The longest that a wait goes on without looking for a kernel that has failed.
const FAILURE_PERIOD: Duration = Duration::from_millis(250);

/// A deadline that takes a turn at each pause.
pub(crate) struct Waiter<'s> {
    scheduler: &'s Scheduler,
    started: Instant,
    deadline: Option<Instant>,
    /// When the latest turn began.
    now: Instant,
    backoff: Backoff,
    last_health_check: Instant,
    /// What the latest turn found, if it got the lock.
    turn: Option<Turn>,
    /// Why the device is of no more use.
    fatal: Option<Box<Error>>,
}

impl<'s> Waiter<'s> {
    pub(crate) fn new(scheduler: &'s Scheduler, timeout: Duration) -> Self {
        let now = Instant::now();
        Self {
            scheduler,
            started: now,
            deadline: now.checked_add(timeout),
            now,
            backoff: Backoff::since(now),
            last_health_check: now,
            turn: None,
            fatal: None,
        }
    }

    fn limit(&self) -> Limit {
        Limit::of(self.scheduler.timeout()).until(self.deadline)
    }

    /// Takes a turn, and says whether that was the last.
    fn take_turn(&mut self) -> bool {
        self.take_turn_at(Instant::now())
    }

    #[inline(always)]
    fn take_turn_at(&mut self, now: Instant) -> bool {
        self.now = now;
        let is_overdue = self.deadline.is_some_and(|end| now >= end);
        let is_first = now == self.started;
        let thorough = is_overdue || !is_first && !self.backoff.is_eager_at(now);
        self.turn = self.scheduler.turn(self.limit(), thorough);
        if !is_first && now > self.last_health_check + HEALTH_PERIOD {
            self.last_health_check = now;
            self.fatal = self.scheduler.backend.check_health().err().map(Box::new);
        }
        is_overdue || self.fatal.is_some()
    }

    /// How long it may sleep in a driver.
    #[inline(always)]
    fn time_to_block(&self) -> Duration {
        let is_near = |end: &Instant| *end < self.now + MAX_BLOCK;
        self.deadline.filter(is_near).map_or(MAX_BLOCK, |end| end - Instant::now())
    }

    #[inline(never)]
    fn rest(&mut self) {
        match &self.turn {
            Some(turn) if turn.motion == Motion::Moved => self.backoff = Backoff::default(),
            // The other party, such as the kernel's poller, needs the processor more than a spin.
            Some(turn) if turn.external > 0 => self.backoff.sleep(turn.external),
            _ if self.scheduler.backend.block(self.time_to_block()) => {}
            _ => self.backoff.pause(),
        }
    }

    /// The latest turn, if it found that nothing moves until the host acts.
    fn stillness(&self) -> Option<&Turn> {
        self.turn.as_ref().filter(|turn| turn.motion == Motion::Still)
    }

    /// Whether nothing can move, and no other thread could change that.
    pub(crate) fn is_stuck_alone(&self) -> bool {
        self.stillness().is_some() && is_only_thread()
    }

    /// The error for a wait that has ended. `diagnose` is not called if the device is gone.
    pub(crate) fn expired(
        &mut self,
        operation: &str,
        diagnose: impl FnOnce() -> Diagnosis,
    ) -> Error {
        let waited = self.started.elapsed();
        let fatal = self.fatal.take().map(|it| *it);
        let fatal = fatal.or_else(|| self.scheduler.backend.check_health().err());
        fatal.unwrap_or_else(|| Error::Timeout {
            operation: operation.into(),
            waited,
            diagnosis: Box::new(diagnose()),
        })
    }
}

impl Wait for Waiter<'_> {
    fn pause(&mut self) -> Result<(), Expired> {
        self.scheduler.begin_call();
        if self.fatal.is_some() || self.take_turn() {
            return Err(Expired);
        }
        self.rest();
        Ok(())
    }
}

/// The wait for one operation.
struct Waiting<'s> {
    waiter: Waiter<'s>,
    operation: &'s Arc<Completion>,
    /// The stamp of the latest standstill at which the process's threads were counted.
    counted: Option<u64>,
    /// What a search of the array found at a standstill, and the stamp of that.
    searched: Option<(u64, Box<Diagnosis>)>,
    /// When it last looked for a kernel that has failed.
    looked: Instant,
    /// Whether its thread does nothing else, as that of a future may.
    blocks: bool,
}

impl<'s> Waiting<'s> {
    fn new(
        scheduler: &'s Scheduler,
        operation: &'s Arc<Completion>,
        timeout: Duration,
        blocks: bool,
    ) -> Self {
        operation.waiters.fetch_add(1, Relaxed);
        scheduler.waiters.fetch_add(blocks.into(), Relaxed);
        let waiter = Waiter::new(scheduler, timeout);
        Self { looked: waiter.started, waiter, operation, counted: None, searched: None, blocks }
    }

    /// After a turn, looks for a deadlock and for a kernel that has failed. Gives a result once
    /// `is_done`, or once it is too late or hopeless.
    #[inline(never)]
    fn investigate(&mut self, is_last: bool, is_done: &dyn Fn() -> bool) -> Option<Result<()>> {
        let deadlock = self.find_deadlock();
        let is_over = is_last || deadlock.is_some();
        if self.waiter.turn.is_some() && (is_over || self.is_time_to_look()) {
            self.waiter.scheduler.fail_stopped_designs(self.waiter.limit());
            self.looked = Instant::now();
            if is_done() {
                return Some(Ok(()));
            }
        }
        if !is_over {
            return None;
        }
        let (scheduler, limit, id) =
            (self.waiter.scheduler, self.waiter.limit(), self.operation.id());
        let has_lock = self.waiter.turn.is_some();
        let error = self.waiter.expired(&self.operation.name, || match deadlock {
            Some(diagnosis) => diagnosis.certain(),
            None if has_lock => scheduler.diagnose(id, limit),
            None => Diagnosis::unanswered(),
        });
        // Reading the registers takes time, in which the operation may have finished.
        Some(if is_done() { Ok(()) } else { Err(error) })
    }

    /// A device that moves only in turns shows a failure as a standstill, and is not disturbed before.
    fn is_time_to_look(&self) -> bool {
        let is_driven = || self.waiter.scheduler.backend.capabilities().is_driven;
        self.waiter.now > self.looked + FAILURE_PERIOD
            && (self.waiter.stillness().is_some() || !is_driven())
    }

    /// The diagnosis, if nothing that could yet be submitted would help.
    fn find_deadlock(&mut self) -> Option<Diagnosis> {
        let &Turn { stamp, still_for, .. } = self.waiter.stillness()?;
        let (scheduler, limit, id) =
            (self.waiter.scheduler, self.waiter.limit(), self.operation.id());
        if self.blocks && self.counted.replace(stamp) != Some(stamp) && is_only_thread() {
            return Some(scheduler.diagnose(id, limit));
        }
        if still_for < SEARCH_AFTER {
            return None;
        }
        if self.searched.as_ref().is_none_or(|(then, _)| *then != stamp) {
            self.searched = Some((stamp, scheduler.diagnose(id, limit).into()));
            // The search took time, and holds only if nothing has happened meanwhile.
            self.waiter.take_turn();
        }
        let turn = self.waiter.stillness().filter(|turn| turn.stamp == stamp)?;
        let (_, diagnosis) = self.searched.as_ref()?;
        let is_hopeless = match diagnosis.remedy() {
            Remedy::Nothing => true,
            Remedy::Register => turn.still_for >= REGISTER_GRACE,
            // Where jobs run one at a time, no other can bring what this one lacks.
            Remedy::Transfer => !scheduler.backend.capabilities().splits_jobs,
            Remedy::Unknown => false,
        };
        is_hopeless.then(|| Diagnosis::clone(diagnosis))
    }

    /// Call it as soon as the wait has been made.
    fn block_until(&mut self, is_done: impl Fn() -> bool) -> Result<()> {
        let Waiter { scheduler, started: mut now, .. } = self.waiter;
        // If all work is with the device, a turn before some of it has ended would be wasted.
        if !scheduler.progress.is_pressing()
            && !is_done()
            && self.waiter.time_to_block() == MAX_BLOCK
        {
            scheduler.backend.block(MAX_BLOCK);
        }
        loop {
            let is_last = self.waiter.take_turn_at(now);
            if is_done() {
                return Ok(());
            }
            if let Some(result) = self.investigate(is_last, &is_done) {
                return result;
            }
            self.waiter.rest();
            if is_done() {
                return Ok(());
            }
            now = Instant::now();
        }
    }
}

impl Drop for Waiting<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.operation.waiters.fetch_sub(1, Relaxed);
        self.waiter.scheduler.activity.fetch_add(1, Relaxed);
        self.waiter.scheduler.waiters.fetch_sub(self.blocks.into(), Relaxed);
    }
}

/// One future's interest in an operation. Dropping it ends the watch.
pub(super) struct Watch {
    operation: Arc<Completion>,
    deadline: Option<Instant>,
    /// The standstill that the future has looked into already.
    searched: Option<u64>,
    is_due: AtomicBool,
    waker: Mutex<Option<Waker>>,
}

impl Watch {
    pub(super) fn wake(&self) {
        self.is_due.store(true, SeqCst);
        let waker = self.waker.lock().take();
        waker.into_iter().for_each(Waker::wake);
    }
}

impl State {
    /// Removes the watches whose futures have something to look at.
    pub(super) fn take_due_watches(&mut self, turn: &Turn) -> Vec<Arc<Watch>> {
        let (now, is_gone, mut due) =
            (Instant::now(), self.backend.check_health().is_err(), Vec::new());
        self.watches.retain(|watch| {
            let Some(watch) = watch.upgrade() else { return false };
            let is_due = is_gone
                || watch.operation.outcome().is_some()
                || watch.deadline.is_some_and(|end| now > end)
                || turn.still_for >= REGISTER_GRACE && watch.searched != Some(turn.stamp);
            // Dropped outside the lock, since it may be the last to hold a waker.
            if is_due || Arc::strong_count(&watch) == 1 {
                due.push(watch);
            }
            !is_due
        });
        due
    }

    /// What keeps operation `id` from being over.
    fn describe_late(&self, mut id: OpId, limit: Limit) -> Late {
        let mut late = Late::default();
        let is_unmet = |&&(earlier, edge): &&(OpId, Edge)| {
            self.nodes
                .get(earlier)
                .is_some_and(|it| matches!(edge, Edge::Success | Edge::Order) || !it.has_started)
        };
        while let Some(node) = self.nodes.get(id) {
            let is_waiting = matches!(node.phase, Phase::Blocked | Phase::Over);
            match node.earlier.iter().filter(|_| is_waiting).find(is_unmet) {
                Some(&(earlier, _)) => id = earlier,
                None => {
                    let context =
                        Context { backend: &*self.backend, signal: &node.completion.signal, limit };
                    late.report =
                        node.work.as_ref().map_or_else(Report::default, |it| it.report(&context));
                    late.has_started = node.has_started;
                    break;
                }
            }
            late.blockers.extend(self.nodes.get(id).map(|it| it.completion.name.to_string()));
        }
        late
    }
}

impl Scheduler {
    /// Waits until `operation` is over, whatever its outcome.
    pub(crate) fn wait_until_over(
        &self,
        operation: &Arc<Completion>,
        timeout: Duration,
    ) -> Result<()> {
        match operation.outcome() {
            Some(_) => Ok(()),
            None => Waiting::new(self, operation, timeout, true)
                .block_until(|| operation.outcome().is_some()),
        }
    }

    #[inline]
    pub(crate) fn wait(&self, operation: &Arc<Completion>, timeout: Duration) -> Result<()> {
        self.wait_until_over(operation, timeout)?;
        if operation.has_succeeded() { Ok(()) } else { self.result(operation) }
    }

    /// As [`wait`](Self::wait), with the device's thread taking the turns.
    pub(crate) async fn wait_async(
        self: &Arc<Self>,
        operation: &Arc<Completion>,
        timeout: Duration,
    ) -> Result<()> {
        let mut waiting = Waiting::new(self, operation, timeout, false);
        let deadline = waiting.waiter.limit().deadline;
        while operation.outcome().is_none() {
            self.progress.start(self)?;
            let searched = waiting.searched.as_ref().map(|(stamp, _)| *stamp);
            let (is_due, waker) = Default::default();
            let watch =
                Arc::new(Watch { operation: operation.clone(), deadline, searched, is_due, waker });
            self.state.lock().watches.push(Arc::downgrade(&watch));
            self.progress.wake(self, true, true);
            std::future::poll_fn(|context| {
                // Stored first, so that a wake-up between the two lines is not lost.
                *watch.waker.lock() = Some(context.waker().clone());
                if watch.is_due.load(SeqCst) { Poll::Ready(()) } else { Poll::Pending }
            })
            .await;
            let is_done = || operation.outcome().is_some();
            let is_last = !is_done() && waiting.waiter.take_turn();
            if !is_done() {
                waiting.investigate(is_last, &is_done).unwrap_or(Ok(()))?;
            }
        }
        self.result(operation)
    }

    /// The result of an operation that is over.
    #[inline(never)]
    fn result(&self, operation: &Completion) -> Result<()> {
        let result = operation.result().unwrap_or(Ok(()));
        result.map_err(|error| self.backend.explain(error))
    }

    /// Waits until the host may make `access`, and makes sure that it shows no stale bytes.
    pub(crate) fn settle(&self, access: &Use) -> Result<()> {
        for id in access.predecessors() {
            let find = || self.state.lock().nodes.get(id).map(|node| node.completion.clone());
            if let Some(operation) = find() {
                let mut waiting = Waiting::new(self, &operation, self.timeout(), true);
                waiting.block_until(|| operation.outcome().is_some() && find().is_none())?;
            }
        }
        if let Some(failed) = access.failed_write() {
            failed.failure.report(&failed.operation);
            return Err(Error::Incomplete { operation: failed.operation.clone() });
        }
        access.claim(&mut Vec::new());
        access.begin(false);
        Ok(())
    }

    /// Lends `visit` a way to read the array.
    pub(crate) fn probe<T>(&self, limit: Limit, visit: impl FnOnce(&Probe<'_>) -> T) -> T {
        let let_time_pass = |time| {
            let mut waiter = Waiter::new(self, time);
            while !waiter.take_turn() {
                waiter.rest();
            }
        };
        let (designs, is_still) = (self.designs(), self.state.lock().still_since.is_some());
        visit(&Probe {
            backend: &*self.backend,
            limit,
            designs,
            is_still,
            let_time_pass: &let_time_pass,
        })
    }

    fn diagnose(&self, id: OpId, limit: Limit) -> Diagnosis {
        let late = self.state.lock().describe_late(id, limit);
        self.probe(limit, |probe| late.diagnose(probe))
    }
}
