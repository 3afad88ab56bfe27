//! Stepping the operations, from their start until they retire.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use aie_hal::aql::{Signal, Status};

use super::graph::{SPARES, State};
use super::node::{Edge, Node, Phase};
use crate::backend::{Context, Motion, Step, Work};
use crate::failure::Failure;
use crate::memory::{OpId, Use};

/// What a turn found.
pub(super) struct Turn {
    pub(super) motion: Motion,
    /// How many operations depend on something outside this process's threads.
    pub(super) external: usize,
    /// How long nothing has moved.
    pub(super) still_for: Duration,
    /// It changes whenever the host does anything, or an operation gets anywhere.
    pub(super) stamp: u64,
}

impl State {
    /// Gives each operation that has become ready its first step.
    #[inline]
    pub(super) fn start_ready(&mut self) {
        while !self.fresh.is_empty()
            && let Some(id) = self.fresh.pop_first()
        {
            self.step(id);
        }
    }

    /// Drives the device, and steps the operations.
    ///
    /// A look at a signal is a round trip. Unless the turn is `thorough`, it is saved for an
    /// operation that nobody waits for and that is behind an unfinished one on its queue.
    #[inline(always)]
    pub(super) fn turn(&mut self, thorough: bool, activity: u64) -> Turn {
        let driven = if self.has_model { self.backend.drive() } else { Motion::Unknown };
        let before = self.version;
        let thorough = thorough || self.capabilities.is_driven || !self.capabilities.has_signals;
        let (mut cursor, mut slow_queues, mut is_answering) = (OpId(0), 0u64, true);
        while let Some(id) = self.active.after(cursor) {
            cursor = id;
            let Some(node) = self.nodes.get(id) else { continue };
            let queue = 1 << (node.queue % 64);
            match node.phase {
                Phase::Published if slow_queues & queue != 0 && !node.is_awaited() => {}
                Phase::Published if !thorough => {
                    self.step(id);
                    slow_queues |= if self.active.contains(id) { queue } else { 0 };
                }
                // A device that does not answer costs its timeout once a turn, not for each.
                Phase::Stopping(_) => is_answering = is_answering && self.stop(id).is_ok(),
                _ => self.step(id),
            }
        }
        if !self.backlog.is_empty() {
            self.drain_backlog();
        }
        self.start_ready();
        let motion = match driven {
            _ if self.version != before => Motion::Moved,
            Motion::Still if self.external > 0 => Motion::Unknown,
            driven => driven,
        };
        let (stamp, is_still) = (self.version + activity, motion == Motion::Still);
        let since = self.still_since.filter(|&(_, then)| is_still && then == stamp);
        self.still_since = since.or_else(|| is_still.then(|| (Instant::now(), stamp)));
        let still_for = since.map_or(Duration::ZERO, |(since, _)| since.elapsed());
        Turn { motion, external: self.external, still_for, stamp }
    }

    /// Finishes the operations whose packets have completed. The device is not driven.
    pub(super) fn collect_published(&mut self) {
        let is_published = |&id: &OpId| self.nodes.get(id).is_some_and(Node::is_published);
        for id in self.active.iter().filter(is_published).collect::<Vec<_>>() {
            self.step(id);
        }
    }

    #[inline(never)]
    fn drain_backlog(&mut self) {
        for queue in self.backlog.keys().copied().collect::<Vec<_>>() {
            while let Some(first) = self.backlog.get(&queue).and_then(BTreeSet::first).copied() {
                self.leave_backlog(queue, first);
                self.active.insert(first);
                self.step(first);
                if self.backlog.get(&queue).is_some_and(|waiting| waiting.contains(&first)) {
                    break;
                }
            }
        }
    }

    fn leave_backlog(&mut self, queue: usize, id: OpId) {
        if let Some(waiting) = self.backlog.get_mut(&queue)
            && waiting.remove(&id)
            && waiting.is_empty()
        {
            self.backlog.remove(&queue);
        }
    }

    /// Steps an operation that is ready or running.
    pub(super) fn step(&mut self, id: OpId) {
        let Some(node) = self.nodes.get_mut(id) else { return };
        match node.phase {
            Phase::Ready => {
                self.fresh.remove(id);
                if let Some(failed) = node.uses.iter().find_map(Use::failed_write) {
                    return self.fail_quietly(id, failed.failure.clone());
                }
                let waits = self.backlog.get(&node.queue).and_then(BTreeSet::first);
                if waits.is_some_and(|&first| first < id) && node.needs_ring() {
                    return self.await_room(id);
                }
            }
            Phase::Running | Phase::Published => {}
            _ => return,
        }
        let context =
            Context { backend: &*self.backend, signal: &node.completion.signal, limit: self.limit };
        let step = node.work.as_mut().map_or(Ok(Step::Done), |work| work.step(&context));
        let step = step.map_err(Failure::from);
        match step {
            Ok(Step::Blocked) if node.needs_ring() => return self.await_room(id),
            Ok(Step::Blocked) => return,
            Ok(Step::Stalled) if node.has_started => return,
            Ok(Step::Published(packets)) => {
                node.completion.packets.store(packets, Relaxed);
                self.published += usize::from(!node.is_published());
                node.phase = Phase::Published;
            }
            _ if node.has_started => {}
            _ => node.phase = Phase::Running,
        }
        self.version += 1;
        if !std::mem::replace(&mut node.has_started, true) {
            node.uses.iter().for_each(|access| access.begin(node.is_published()));
            node.job.iter().for_each(|job| self.ledger.note_start(id, job));
            if !node.later.is_empty() {
                self.meet(id, Edge::Start);
                self.meet(id, Edge::AnyStart);
            }
        }
        match step {
            // Only a model or another job's signal can tell that the result is wrong after all.
            Ok(Step::Done) if self.has_model || self.capabilities.has_signals => self.conclude(id),
            Ok(Step::Done) => self.finish(id, Ok(())),
            Ok(_) => {}
            Err(failure) => self.fail_quietly(id, failure),
        }
    }

    #[inline(never)]
    fn await_room(&mut self, id: OpId) {
        if let Some(node) = self.nodes.get(id) {
            self.active.remove(id);
            self.backlog.entry(node.queue).or_default().insert(id);
        }
    }

    /// Ends an operation whose work is done: as a success, unless its results cannot be trusted.
    #[inline(never)]
    fn conclude(&mut self, id: OpId) {
        if let Some(job) = self.nodes.get(id).and_then(|node| node.job.as_ref()) {
            let (design, receives) = (job.design, job.receives());
            let faults = self.backend.model().zip(design.and_then(|it| self.ledger.columns(it)));
            if let Some(Err(fault)) = faults.map(|(model, columns)| model.check(columns)) {
                return self.fail_design(design, fault.into());
            }
            if let Some((sender, status)) = receives.then(|| self.failing_sender(id)).flatten() {
                self.fail_quietly(sender, status.into());
            }
        }
        if self
            .nodes
            .get(id)
            .is_some_and(|it| matches!(it.phase, Phase::Running | Phase::Published))
        {
            self.finish(id, Ok(()));
        }
    }

    /// A job whose data `receiver` may have got, and one of whose packets has failed. The firmware
    /// goes on with the next packet, so the receiver cannot tell.
    fn failing_sender(&self, receiver: OpId) -> Option<(OpId, Status)> {
        let job = self.nodes.get(receiver)?.job.as_ref()?;
        let end = if job.is_self_contained { receiver } else { self.next_id() };
        let others = self.active.iter().take_while(|&other| other < end);
        others.filter(|&other| other != receiver).find_map(|other| {
            let node = self.nodes.get(other).filter(|it| it.is_published())?;
            node.job
                .as_ref()
                .filter(|sender| sender.design == job.design && sender.may_feed(job))?;
            Some((other, node.completion.signal.status().into_result().err()?))
        })
    }

    /// Gives an operation that is not running its outcome.
    pub(super) fn finish(&mut self, id: OpId, outcome: Result<(), Failure>) {
        let Some(node) = self.nodes.get_mut(id) else { return };
        tracing::debug!(id = id.0, name = &*node.completion.name, ?outcome, "over");
        self.published -= usize::from(node.is_published());
        // Letting go of a storage lease is what stops the kernel from writing, so it comes first.
        (node.phase, node.work, node.held) = (Phase::Over, None, None);
        self.external -= usize::from(node.is_external);
        self.version += 1;
        let (completion, queue, is_job) = (node.completion.clone(), node.queue, node.job.is_some());
        let (can_retire, is_needed) = (node.unmet_order == 0, !node.later.is_empty());
        self.ledger.note_end(id, node.job.as_ref(), outcome.is_ok());
        self.active.remove(id);
        if !node.has_started {
            self.fresh.remove(id);
        }
        if !self.backlog.is_empty() {
            self.leave_backlog(queue, id);
        }
        if is_needed {
            // After a failure, those that needed these are stopping already.
            for edge in [Edge::Start, Edge::AnyStart, Edge::Success] {
                self.meet(id, edge);
            }
        }
        match can_retire {
            true if is_needed => self.retire_with_followers(id, outcome.as_ref().err()),
            true => self.retire(id, outcome.as_ref().err()),
            false => {}
        }
        if self.recording.is_some() {
            completion.seen_at.get_or_init(Instant::now);
        }
        let is_spare = is_job && outcome.is_ok() && !self.capabilities.has_signals;
        completion.settle(outcome);
        if is_spare {
            self.spares[id.0 as usize % SPARES] = Some(completion);
        }
    }

    /// Retires `first`, which ended with `failure`, and those that only waited for it.
    #[inline(never)]
    fn retire_with_followers(&mut self, first: OpId, failure: Option<&Failure>) {
        let mut retiring = self.meet(first, Edge::Order);
        self.retire(first, failure);
        while let Some(id) = retiring.pop() {
            retiring.extend(self.meet(id, Edge::Order));
            let outcome = self.nodes.get(id).and_then(|node| node.completion.outcome());
            let failure = outcome.and_then(Result::err).cloned();
            self.retire(id, failure.as_ref());
        }
    }

    /// Frees the memory of an operation that ended with `failure`.
    #[inline(always)]
    fn retire(&mut self, id: OpId, failure: Option<&Failure>) {
        let Some(node) = self.nodes.get(id) else { return };
        failure.into_iter().for_each(|failure| node.mark_failed(failure));
        node.uses.iter().for_each(Use::retire);
        self.nodes.remove(id);
    }
}
