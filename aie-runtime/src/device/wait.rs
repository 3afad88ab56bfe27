//! Waiting with a deadline, while keeping the device running.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use aie_hal::wait::{Expired, Wait};

use super::{Shared, patience};
use crate::memory::Use;
use crate::queue::Completion;
use crate::{Diagnosis, Error, Result};

/// A real board answers within microseconds, so the first polls do not sleep.
const EAGER: Duration = Duration::from_micros(200);
const LONGEST_SLEEP: Duration = Duration::from_micros(500);
const HEALTH_PERIOD: Duration = Duration::from_millis(2);

/// What a turn of the device achieved.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Motion {
    /// Something moved.
    Moved,
    /// Nothing that the host can see, but the board runs by itself or has a timer going.
    Unknown,
    /// Nothing, and nothing will until the host acts.
    Still,
}

pub(crate) struct Waiter<'d> {
    device: &'d Shared,
    started: Instant,
    timeout: Duration,
    last_motion: Instant,
    last_health_check: Instant,
    /// Host work makes control calls, so those must not step it in turn.
    steps_host_work: bool,
    /// Whether the wait may end early on finding that nothing can ever move.
    detects_deadlock: bool,
    deadlocked: bool,
    failure: Option<Error>,
}

impl Waiter<'_> {
    /// For polls whose own reads may change the device, as a lock request does.
    pub(super) fn patient(mut self) -> Self {
        self.detects_deadlock = false;
        self
    }

    /// Runs `work`, whose control calls keep to this wait's deadline.
    fn within<T>(&self, work: impl FnOnce() -> T) -> T {
        patience::until(self.started.checked_add(self.timeout), work)
    }

    /// What ended the wait, if it was the device's death.
    pub(crate) fn cause(&mut self) -> Option<Error> {
        self.failure.take().or_else(|| self.device.check_health().err())
    }

    /// The error for a wait that has ended. `diagnose` is spared a dead device.
    pub(crate) fn expired(
        &mut self,
        operation: String,
        diagnose: impl FnOnce() -> Diagnosis,
    ) -> Error {
        let waited = self.started.elapsed();
        self.cause().unwrap_or_else(|| {
            let diagnosis = Box::new(self.within(diagnose).certain(self.deadlocked));
            Error::Timeout { operation, waited, diagnosis }
        })
    }

    /// The error for a control call, after which the registers cannot be read either.
    pub(super) fn unanswered(&mut self, operation: String) -> Error {
        self.device.is_silent.store(true, Relaxed);
        self.expired(operation, || Diagnosis::stating("the command processor does not answer"))
    }
}

impl Wait for Waiter<'_> {
    fn pause(&mut self) -> Result<(), Expired> {
        if self.deadlocked || self.failure.is_some() {
            return Err(Expired);
        }
        let now = Instant::now();
        let overdue = now - self.started > self.timeout;
        let motion = if self.steps_host_work {
            self.within(|| self.device.advance())
        } else {
            self.device.drive()
        };
        if now - self.last_health_check > HEALTH_PERIOD {
            self.last_health_check = now;
            self.failure = self.device.check_health().err();
        }
        if motion == Motion::Still && self.detects_deadlock {
            self.deadlocked = self.device.outsiders.load(Relaxed) == 0 && is_only_thread();
            self.detects_deadlock = self.deadlocked;
        }
        if overdue || self.deadlocked || self.failure.is_some() {
            return Err(Expired);
        }
        match (motion, now - self.last_motion) {
            (Motion::Moved, _) => self.last_motion = now,
            // The outsider, such as the kernel's poller, needs the core more than a spinning wait.
            _ if self.steps_host_work && self.device.outsiders.load(Relaxed) > 0 => {
                thread::sleep(((now - self.started) / 4).min(LONGEST_SLEEP));
            }
            (_, quiet) if quiet < EAGER => thread::yield_now(),
            (_, quiet) => thread::sleep((quiet / 8).min(LONGEST_SLEEP)),
        }
        Ok(())
    }
}

/// While it lives, a party outside the runtime may yet make something move.
pub(crate) struct Outsider(Arc<AtomicUsize>);

impl Drop for Outsider {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

/// Whether it is certain that no other thread could submit what the waiter needs.
fn is_only_thread() -> bool {
    std::fs::read_dir("/proc/self/task").is_ok_and(|threads| threads.count() == 1)
}

impl Shared {
    pub(crate) fn waiter(&self, timeout: Duration) -> Waiter<'_> {
        let now = Instant::now();
        Waiter {
            device: self,
            started: now,
            timeout,
            last_motion: now,
            last_health_check: now,
            steps_host_work: true,
            detects_deadlock: true,
            deadlocked: false,
            failure: None,
        }
    }

    pub(crate) fn outsider(&self) -> Outsider {
        self.outsiders.fetch_add(1, Relaxed);
        Outsider(self.outsiders.clone())
    }

    pub(super) fn control_waiter(&self) -> Waiter<'_> {
        Waiter { steps_host_work: false, ..self.waiter(self.patience()).patient() }
    }

    /// Gives a board in this process a turn.
    pub(crate) fn drive(&self) -> Motion {
        #[cfg(feature = "virtual")]
        if let Some(board) = self.heap.link.board() {
            return match board.run() {
                aie_virtual::Activity::Progress => Motion::Moved,
                aie_virtual::Activity::Idle | aie_virtual::Activity::Blocked => Motion::Still,
                _ => Motion::Unknown,
            };
        }
        // A virtual NPU moves only in the steps of its jobs.
        #[cfg(feature = "virtual")]
        if self.heap.link.npu().is_some_and(|npu| npu.model().is_some()) {
            return Motion::Still;
        }
        Motion::Unknown
    }

    /// Gives the board a turn, and then the host's own operations.
    pub(crate) fn advance(&self) -> Motion {
        let motion = self.drive();
        if self.advance_host_work() { Motion::Moved } else { motion }
    }

    pub(crate) fn wait_for(&self, operation: &Completion, timeout: Duration) -> Result<()> {
        let mut waiter = self.waiter(timeout);
        loop {
            if let Some(result) = operation.result() {
                return result.map_err(|error| self.check_health().err().unwrap_or(error));
            }
            if waiter.pause().is_err() && operation.poll().is_none() {
                let error = waiter.expired(operation.name.clone(), || self.diagnose(operation));
                // Reading the registers takes time, in which the operation may have finished.
                return operation.result().unwrap_or(Err(error));
            }
        }
    }

    /// Waits until the host may make `access`.
    pub(crate) fn settle(&self, access: &Use) -> Result<()> {
        for operation in access.predecessors() {
            match self.wait_for(&operation, self.timeout()) {
                Err(Error::Failed { .. }) => {}
                result => result?,
            }
        }
        match (!access.writes()).then(|| access.culprit()).flatten() {
            Some(operation) => Err(Error::Incomplete { operation: operation.name.clone() }),
            None => Ok(()),
        }
    }
}
