//! Operations that the host carries out because the firmware cannot.
//!
//! They complete through signals like any other, and advance whenever a thread waits.

use std::sync::{Arc, TryLockError};

use aie_hal::aql::Status;

use super::{Completion, Failure};
use crate::Result;
use crate::device::Shared;
use crate::sync::lock;

/// What one [`HostWork::step`] achieved.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    /// Nothing; it waits for the device.
    Stalled,
    /// Something, and there is more.
    Advanced,
    /// All of it.
    Done,
    /// The firmware has the rest, and will complete the signal.
    HandedOver,
}

pub(crate) trait HostWork: Send {
    /// Does a bounded part of the work. The first call comes once all dependencies have succeeded.
    fn step(&mut self, device: &Shared) -> Result<Step>;

    /// Makes sure that nothing touches the operation's memory any more. It is called when the
    /// operation fails or is cancelled, whether or not it had begun.
    fn stop(&mut self, device: &Shared) -> Result<()> {
        let _ = device;
        Ok(())
    }
}

/// A function is work that takes one step.
impl<F: FnMut(&Shared) -> Result<()> + Send> HostWork for F {
    fn step(&mut self, device: &Shared) -> Result<Step> {
        self(device).map(|()| Step::Done)
    }
}

pub(crate) struct HostOperation {
    completion: Arc<Completion>,
    after: Vec<Arc<Completion>>,
    work: Box<dyn HostWork>,
    /// Why it is being stopped. Work that has failed once is never resumed.
    failure: Option<Failure>,
}

impl HostOperation {
    fn step(&mut self, device: &Shared) -> Result<Step, Failure> {
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        if self.completion.is_condemned() {
            return Err(Status::CANCELLED.into());
        }
        self.after.retain(|dependency| dependency.poll().is_none_or(Result::is_err));
        match self.after.iter().find_map(|dependency| dependency.outcome()) {
            Some(failed) => failed.clone().map(|()| Step::Stalled),
            None if self.after.is_empty() => Ok(self.work.step(device)?),
            None => Ok(Step::Stalled),
        }
    }

    /// Completes as failed once the work has stopped. If it may not have, the operation stays
    /// incomplete and so keeps its memory.
    fn fail(&mut self, device: &Shared, failure: Failure) -> Result<()> {
        let failure = self.failure.get_or_insert(failure).clone();
        self.work.stop(device).map(|()| self.completion.complete(Err(failure)))
    }
}

impl Shared {
    pub(super) fn start_host_work(
        &self,
        completion: Arc<Completion>,
        after: Vec<Arc<Completion>>,
        work: Box<dyn HostWork>,
    ) {
        lock(&self.host_work).push(HostOperation { completion, after, work, failure: None });
        self.advance_host_work();
    }

    /// Steps every host operation once, oldest first, and says whether any of them got anywhere.
    pub(crate) fn advance_host_work(&self) -> bool {
        let mut operations = match self.host_work.try_lock() {
            Ok(operations) => operations,
            Err(TryLockError::Poisoned(poisoned)) => poisoned.into_inner(),
            Err(TryLockError::WouldBlock) => return false,
        };
        let mut advanced = false;
        operations.retain_mut(|operation| {
            let step = operation.step(self).unwrap_or_else(|failure| {
                operation.fail(self, failure).map_or(Step::Stalled, |()| Step::HandedOver)
            });
            if step == Step::Done {
                operation.completion.complete(Ok(()));
            }
            advanced |= step != Step::Stalled;
            matches!(step, Step::Stalled | Step::Advanced)
        });
        advanced
    }

    /// Cancels the host operations that `chosen` picks.
    pub(crate) fn cancel_host_work(&self, chosen: impl Fn(&Completion) -> bool) -> Result<()> {
        let mut result = Ok(());
        lock(&self.host_work).retain_mut(|operation| {
            if !chosen(&operation.completion) || result.is_err() {
                return true;
            }
            result = operation.fail(self, Status::CANCELLED.into());
            result.is_err()
        });
        // What was waiting for them fails now, before later work can line up behind it.
        self.advance_host_work();
        result
    }

    /// Gives up on what could not be cancelled. Only for a device that is being closed.
    pub(crate) fn abandon_host_work(&self) {
        for operation in std::mem::take(&mut *lock(&self.host_work)) {
            operation.completion.release();
        }
    }
}
