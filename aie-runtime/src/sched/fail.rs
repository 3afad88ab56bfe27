//! Failing an operation, and all that cannot give the right result without it.

use std::collections::BTreeSet;

use aie_hal::aql::Status;

use super::DesignId;
use super::graph::State;
use super::node::{Edge, Phase};
use crate::backend::{Context, Work};
use crate::error::Result;
use crate::failure::Failure;
use crate::memory::OpId;

/// An operation that is to fail, and why.
pub(super) type Victim = (OpId, Failure);

impl State {
    pub(super) fn cancel(&mut self, id: OpId) -> Result<()> {
        // What is over already must neither be cancelled nor count as lost.
        self.collect_published();
        self.fail(vec![(id, Status::CANCELLED.into())])
    }

    pub(super) fn cancel_all(&mut self) -> Result<()> {
        self.collect_published();
        let reset = Failure::new(Status::CANCELLED, "the device was reset");
        self.ledger.break_columns(&(0..u8::MAX), &reset);
        let started = self.nodes.iter().filter(|(_, node)| !matches!(node.phase, Phase::Trigger));
        let all: BTreeSet<OpId> = started.map(|(id, _)| id).collect();
        self.fail(all.into_iter().map(|id| (id, Status::CANCELLED.into())).collect())
    }

    /// Cancels the work of `design`, and any other job in its columns. It then takes no more jobs
    /// until it has been loaded again.
    pub(super) fn cancel_design(&mut self, design: DesignId) -> Result<()> {
        self.collect_published();
        let (columns, failure) = (self.ledger.columns(design), Failure::from(Status::CANCELLED));
        let mut victims = self.ledger.break_columns(&columns.unwrap_or_default(), &failure);
        victims
            .extend(self.ledger.operations_of(design).into_iter().map(|id| (id, failure.clone())));
        self.fail(victims)
    }

    /// As [`fail`](Self::fail), when nobody can be told that the device did not confirm it.
    #[cold]
    pub(super) fn fail_quietly(&mut self, id: OpId, failure: Failure) {
        let _ = self.fail(vec![(id, failure)]);
    }

    /// Fails all work of a design whose results cannot be trusted any more.
    pub(super) fn fail_design(&mut self, design: Option<DesignId>, failure: Failure) {
        if let Some(columns) = design.and_then(|design| self.ledger.columns(design)) {
            let victims = self.ledger.break_columns(&columns, &failure);
            let _ = self.fail(victims);
        }
    }

    /// Stops `victims` and what fails with them. If the device does not confirm a stop, the rest
    /// keep their memory, and later turns try again.
    pub(super) fn fail(&mut self, victims: Vec<Victim>) -> Result<()> {
        let (mut stopping, mut outcome) = (BTreeSet::new(), Ok(()));
        self.mark(victims, &mut stopping);
        // The latest first, since the end of one would set the next going.
        while let Some(id) = stopping.pop_last() {
            if outcome.is_ok() || self.nodes.get(id).is_some_and(|node| !node.has_started) {
                outcome = self.stop_one(id, &mut stopping).and(outcome);
            }
        }
        outcome
    }

    /// Tries again to stop an operation that is stopping.
    #[cold]
    pub(super) fn stop(&mut self, id: OpId) -> Result<()> {
        self.fail(vec![(id, Status::CANCELLED.into())])
    }

    /// Keeps `victims` and all that fails with them from going on, and adds them to `stopping`.
    /// The first reason that is found for each stays.
    fn mark(&mut self, victims: Vec<Victim>, stopping: &mut BTreeSet<OpId>) {
        let mut queue: std::collections::VecDeque<Victim> = victims.into();
        while let Some((id, failure)) = queue.pop_front() {
            let Some(node) = self.nodes.get_mut(id).filter(|node| !node.is_over()) else {
                continue;
            };
            stopping.insert(id);
            if matches!(node.phase, Phase::Stopping(_)) {
                continue;
            }
            self.published -= usize::from(node.is_published());
            node.phase = Phase::Stopping(failure.clone());
            self.active.insert(id);
            if let Some(job) = &node.job {
                queue.extend(self.ledger.note_failure(id, job, node.has_started, &failure));
            }
            queue.extend(self.ledger.note_failed_write(id, &failure));
            let dependents = node.later.iter().filter(|(_, edge)| *edge != Edge::Order);
            queue.extend(dependents.map(|&(later, _)| (later, failure.clone())));
        }
        self.ledger.withdraw_rounds();
    }

    fn stop_one(&mut self, id: OpId, stopping: &mut BTreeSet<OpId>) -> Result<()> {
        let Some(node) = self.nodes.get_mut(id) else { return Ok(()) };
        let Phase::Stopping(failure) = node.phase.clone() else { return Ok(()) };
        let limit = self.limit.for_cleanup();
        let context = Context { backend: &*self.backend, signal: &node.completion.signal, limit };
        if let Some(job) = node.job.as_ref().filter(|_| node.has_started) {
            self.backend.protect(&self.ledger.endangered_ports(job), limit)?;
        }
        let stopped = match node.work.as_mut().filter(|_| node.has_started) {
            Some(work) => work.stop(&context)?,
            None => Default::default(),
        };
        self.finish(id, Err(stopped.verdict.unwrap_or(failure.clone())));
        for columns in stopped.reset {
            let reset = failure.passed_on("its columns were reset to stop another job, which");
            self.ledger.note_reset(&columns);
            let victims = self.ledger.break_columns(&columns, &reset);
            self.mark(victims, stopping);
        }
        Ok(())
    }
}
