//! The operations of one device, the order among them, and stepping them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Unbounded};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use aie_hal::aql::{PoolSignal, Signal, Status};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Completion;
use super::ledger::{Job, Ledger};
use super::wait::Watch;
use crate::backend::{Backend, Context, Motion, Step, Work};
use crate::error::Result;
use crate::failure::Failure;
use crate::memory::{FailedWrite, OpId, Use};
use crate::sync::Limit;

/// Work, and what it needs.
pub(crate) struct Operation {
    /// What errors call it.
    pub(crate) name: String,
    pub(crate) queue: usize,
    /// `None` if it only waits for others.
    pub(crate) work: Option<Box<dyn Work>>,
    /// The memory that it touches. It holds that, and runs after earlier operations on it.
    pub(crate) uses: Vec<Use>,
    /// What else must have succeeded first.
    pub(crate) after: Vec<Arc<Completion>>,
    /// What else must live until it is over. None of it may hold a `Device`.
    pub(crate) held: Vec<Box<dyn Send>>,
    /// Whether it involves something outside this process's threads, such as the kernel or another
    /// process. While it runs, nothing is a deadlock, and the device's thread does not hold back.
    pub(crate) is_external: bool,
}

impl Operation {
    pub(crate) fn new(name: impl Into<String>, work: Option<Box<dyn Work>>) -> Self {
        let (queue, uses, after, held, is_external) = Default::default();
        Self { name: name.into(), queue, work, uses, after, held, is_external }
    }
}

/// What a later operation needs of an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Edge {
    /// That it has succeeded. The later one fails with it.
    Success,
    /// That it has started. The later one fails with it if it never does.
    Start,
    /// That it, or any other that the later one needs this of, has started.
    AnyStart,
    /// That it has retired, whatever its outcome.
    Order,
}

#[derive(Clone, Debug)]
pub(super) enum Phase {
    /// It is over when the user says so.
    Trigger,
    Blocked,
    Ready,
    Running,
    /// Running, with nothing for the host to do but look at its signal.
    Published,
    Stopping(Failure),
    Over,
}

pub(super) struct Node {
    pub(super) completion: Arc<Completion>,
    pub(super) phase: Phase,
    pub(super) work: Option<Box<dyn Work>>,
    pub(super) has_started: bool,
    pub(super) job: Option<Job>,
    /// The operations that it had to wait for when it was submitted.
    pub(super) earlier: Vec<(OpId, Edge)>,
    /// The operations that still need something of it.
    pub(super) later: Vec<(OpId, Edge)>,
    /// How many of its edges are not yet met, and how many of those are of [`Edge::Order`].
    unmet: usize,
    unmet_order: usize,
    /// Whether those of [`Edge::AnyStart`], which count as one, are not yet met.
    needs_any_start: bool,
    queue: usize,
    uses: Vec<Use>,
    held: Vec<Box<dyn Send>>,
    is_external: bool,
}

impl Node {
    pub(super) fn is_over(&self) -> bool {
        matches!(self.phase, Phase::Over)
    }

    pub(super) fn is_stopping(&self) -> bool {
        matches!(self.phase, Phase::Stopping(_))
    }

    /// Whether anybody would notice at once that it has finished.
    fn is_awaited(&self) -> bool {
        !self.later.is_empty() || self.completion.waiters.load(Relaxed) > 0
    }
}

/// An operation in a trace: its queue, and when it was submitted.
pub(crate) type Submitted = (Arc<Completion>, usize, Instant);

#[derive(Default)]
pub(super) struct Recording {
    pub(super) limit: usize,
    pub(super) operations: Vec<Submitted>,
    pub(super) overrun: u64,
}

/// What a turn found.
pub(super) struct Turn {
    pub(super) motion: Motion,
    /// Whether something outside this process's threads is at work.
    pub(super) is_external: bool,
    /// How long nothing has moved.
    pub(super) still_for: Duration,
    /// It changes whenever the host does anything, or an operation gets anywhere.
    pub(super) stamp: u64,
}

pub(super) struct State {
    pub(super) nodes: FxHashMap<OpId, Node>,
    /// The operations that a turn steps: those that are ready, running or stopping.
    pub(super) active: BTreeSet<OpId>,
    /// Those among them that have not been stepped yet.
    fresh: BTreeSet<OpId>,
    /// For each queue, the ready operations that wait for room in its ring. Only the first is tried.
    backlog: BTreeMap<usize, BTreeSet<OpId>>,
    pub(super) ledger: Ledger,
    pub(super) watches: Vec<Weak<Watch>>,
    pub(super) recording: Option<Recording>,
    /// For the calls to the device that the lock's holder makes.
    pub(super) limit: Limit,
    last_id: u64,
    version: u64,
    /// How many external operations are not over.
    external: usize,
    /// Since when nothing has moved, and the stamp of that time.
    pub(super) still_since: Option<(Instant, u64)>,
    pub(super) backend: Arc<dyn Backend>,
}

impl State {
    pub(super) fn new(backend: Arc<dyn Backend>) -> Self {
        let (nodes, active, fresh, backlog, ledger, watches, recording) = Default::default();
        Self {
            nodes,
            active,
            fresh,
            backlog,
            ledger,
            watches,
            recording,
            limit: Limit::of(Duration::ZERO),
            last_id: 0,
            version: 0,
            external: 0,
            still_since: None,
            backend,
        }
    }

    /// Whether turns could achieve anything.
    pub(super) fn is_busy(&self) -> bool {
        !self.active.is_empty() || !self.backlog.is_empty() || !self.watches.is_empty()
    }

    /// Whether somebody who takes no turns depends on them.
    pub(super) fn is_urgent(&self) -> bool {
        self.external > 0 || !self.watches.is_empty()
    }

    pub(super) fn new_completion(&self, name: &str) -> Result<Arc<Completion>> {
        let signal = PoolSignal::new(self.backend.heap().clone(), 1)?;
        Ok(Arc::new(Completion::new(name.into(), signal)))
    }

    /// The number that the next operation will get.
    pub(super) fn next_id(&self) -> OpId {
        OpId(self.last_id + 1)
    }

    pub(super) fn add_trigger(&mut self, completion: Arc<Completion>) {
        let id = self.insert(completion, Operation::new("", None), Vec::new());
        self.nodes.entry(id).and_modify(|node| node.phase = Phase::Trigger);
    }

    pub(super) fn complete_trigger(&mut self, id: OpId, outcome: Result<(), Failure>) {
        match (self.nodes.get(&id).map(|node| &node.phase), outcome) {
            (Some(Phase::Trigger), Ok(())) => self.finish(id, Ok(())),
            (Some(Phase::Trigger), Err(failure)) => self.fail_quietly(id, failure),
            _ => {}
        }
    }

    /// Adds `operation`, behind `edges`, its own dependencies and the earlier users of its memory.
    pub(super) fn add(
        &mut self,
        completion: Arc<Completion>,
        operation: Operation,
        edges: Vec<(OpId, Edge)>,
    ) -> OpId {
        self.add_job(completion, operation, edges, None)
    }

    pub(super) fn add_job(
        &mut self,
        completion: Arc<Completion>,
        operation: Operation,
        mut edges: Vec<(OpId, Edge)>,
        job: Option<Job>,
    ) -> OpId {
        let failure_of = |earlier: &Arc<Completion>| match self.nodes.get(&earlier.id()) {
            Some(Node { phase: Phase::Stopping(failure), .. }) => Some(failure.clone()),
            _ => earlier.outcome()?.clone().err(),
        };
        let failed = operation.after.iter().find_map(failure_of);
        for access in &operation.uses {
            // A read fails only if the very bytes that it needs were left unwritten.
            let kinds = &[Edge::Order, Edge::Success][..1 + usize::from(access.writes())];
            let earlier = access.predecessors().into_iter();
            edges.extend(earlier.flat_map(|id| kinds.iter().map(move |&edge| (id, edge))));
        }
        edges.extend(operation.after.iter().map(|earlier| (earlier.id(), Edge::Success)));
        match &mut self.recording {
            Some(recording) if recording.operations.len() < recording.limit => {
                recording.operations.push((completion.clone(), operation.queue, Instant::now()));
            }
            Some(recording) => recording.overrun += 1,
            None => {}
        }
        let id = self.insert(completion, operation, edges);
        let is_free = self.nodes.get_mut(&id).is_some_and(|node| {
            node.job = job;
            node.unmet == 0
        });
        match failed {
            Some(failure) => self.fail_quietly(id, failure),
            None if is_free => self.make_ready(id),
            None => {}
        }
        id
    }

    fn insert(
        &mut self,
        completion: Arc<Completion>,
        operation: Operation,
        mut edges: Vec<(OpId, Edge)>,
    ) -> OpId {
        let Operation { queue, work, mut uses, held, is_external, .. } = operation;
        let id = self.next_id();
        (self.last_id, self.version) = (id.0, self.version + 1);
        completion.set_id(id);
        edges.sort_unstable();
        edges.dedup();
        let has_started =
            |id: &OpId| self.nodes.get(id).is_none_or(|it| it.has_started || it.is_over());
        if edges.iter().any(|(earlier, edge)| *edge == Edge::AnyStart && has_started(earlier)) {
            edges.retain(|(_, edge)| *edge != Edge::AnyStart);
        }
        edges.retain(|&(earlier, edge)| {
            let Some(node) = self.nodes.get_mut(&earlier) else { return false };
            let is_met = match edge {
                Edge::Success => node.is_over(),
                Edge::Start | Edge::AnyStart => node.is_over() || node.has_started,
                Edge::Order => false,
            };
            node.later.extend((!is_met).then_some((id, edge)));
            !is_met
        });
        // Reads first, so that what an operation updates in place is zeroed before it is read.
        for writes in [false, true] {
            for access in uses.iter_mut().filter(|access| access.writes() == writes) {
                access.record(id, |other| self.nodes.contains_key(&other));
            }
        }
        self.external += usize::from(is_external);
        tracing::trace!(id = id.0, name = completion.name, after = ?edges, "submitted");
        let count = |kind: Edge| edges.iter().filter(|(_, edge)| *edge == kind).count();
        let node = Node {
            completion,
            phase: Phase::Blocked,
            work,
            has_started: false,
            job: None,
            unmet: edges.len() - count(Edge::AnyStart).saturating_sub(1),
            unmet_order: count(Edge::Order),
            needs_any_start: count(Edge::AnyStart) > 0,
            earlier: edges,
            later: Vec::new(),
            queue,
            uses,
            held,
            is_external,
        };
        self.nodes.insert(id, node);
        id
    }

    fn make_ready(&mut self, id: OpId) {
        if let Some(node) = self.nodes.get_mut(&id) {
            node.phase = Phase::Ready;
            self.active.insert(id);
            self.fresh.insert(id);
        }
    }

    /// Tells the operations that need `edge` of `id` that they have it. Returns those that are over
    /// and can now retire.
    fn meet(&mut self, id: OpId, edge: Edge) -> Vec<OpId> {
        let node = self.nodes.get_mut(&id).filter(|node| !node.later.is_empty());
        let Some(node) = node else { return Vec::new() };
        let met: Vec<_> = node.later.extract_if(.., |(_, kind)| *kind == edge).collect();
        let mut retiring = Vec::new();
        for (later, _) in met {
            let Some(node) = self.nodes.get_mut(&later) else { continue };
            if edge == Edge::AnyStart && !std::mem::take(&mut node.needs_any_start) {
                continue;
            }
            node.unmet -= 1;
            node.unmet_order -= usize::from(edge == Edge::Order);
            match node.phase {
                Phase::Blocked if node.unmet == 0 => self.make_ready(later),
                Phase::Over if edge == Edge::Order && node.unmet_order == 0 => retiring.push(later),
                _ => {}
            }
        }
        retiring
    }

    /// Gives each operation that has become ready its first step.
    pub(super) fn start_ready(&mut self) {
        while let Some(id) = self.fresh.pop_first() {
            self.step(id);
        }
    }

    /// Drives the device, and steps the operations.
    ///
    /// A look at a signal is a round trip. Unless the turn is `thorough`, it is saved for an
    /// operation that nobody waits for and that is behind an unfinished one on its queue.
    pub(super) fn turn(&mut self, thorough: bool, activity: u64) -> Turn {
        let (driven, before) = (self.backend.drive(), self.version);
        let thorough = thorough || self.backend.capabilities().is_driven;
        let (mut cursor, mut slow_queues, mut is_answering) = (OpId(0), 0u64, true);
        while let Some(&id) = self.active.range((Excluded(cursor), Unbounded)).next() {
            cursor = id;
            let Some(node) = self.nodes.get(&id) else { continue };
            let queue = 1 << (node.queue % 64);
            match node.phase {
                Phase::Published if slow_queues & queue != 0 && !node.is_awaited() => {}
                Phase::Published if !thorough => {
                    self.step(id);
                    slow_queues |= if self.active.contains(&id) { queue } else { 0 };
                }
                // A device that does not answer costs its timeout once a turn, not for each.
                Phase::Stopping(_) => is_answering = is_answering && self.stop(id).is_ok(),
                _ => self.step(id),
            }
        }
        self.drain_backlog();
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
        Turn { motion, is_external: self.external > 0, still_for, stamp }
    }

    /// Finishes the operations whose packets have completed. The device is not driven.
    pub(super) fn collect_published(&mut self) {
        let is_published =
            |id: &OpId| self.nodes.get(id).is_some_and(|it| matches!(it.phase, Phase::Published));
        for id in self.active.iter().copied().filter(is_published).collect::<Vec<_>>() {
            self.step(id);
        }
    }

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
        self.fresh.remove(&id);
        let Some(node) = self.nodes.get_mut(&id) else { return };
        match node.phase {
            Phase::Ready => {
                if let Some(failed) = node.uses.iter().find_map(Use::failed_write) {
                    return self.fail_quietly(id, failed.failure.clone());
                }
                let waits = self.backlog.get(&node.queue).and_then(BTreeSet::first);
                let needs_room = node.work.as_ref().is_some_and(|work| work.needs_ring());
                if needs_room && waits.is_some_and(|&first| first < id) {
                    return self.await_room(id);
                }
            }
            Phase::Running | Phase::Published => {}
            _ => return,
        }
        let context =
            Context { backend: &*self.backend, signal: &node.completion.signal, limit: self.limit };
        let step = node.work.as_mut().map_or(Ok(Step::Done), |work| work.step(&context));
        if matches!(step, Ok(Step::Blocked)) {
            if node.work.as_ref().is_some_and(|work| work.needs_ring()) {
                self.await_room(id);
            }
            return;
        }
        if let Ok(Step::Published(packets)) = step {
            node.completion.packets.store(packets, Relaxed);
            node.phase = Phase::Published;
        }
        self.version += u64::from(!node.has_started || !matches!(step, Ok(Step::Stalled)));
        if !std::mem::replace(&mut node.has_started, true) {
            if matches!(node.phase, Phase::Ready) {
                node.phase = Phase::Running;
            }
            node.uses.iter().for_each(Use::begin);
            node.job.iter().for_each(|job| self.ledger.note_start(id, job));
            self.meet(id, Edge::Start);
            self.meet(id, Edge::AnyStart);
        }
        match step {
            Ok(Step::Done) => self.conclude(id),
            Ok(_) => {}
            Err(error) => self.fail_quietly(id, error.into()),
        }
    }

    fn await_room(&mut self, id: OpId) {
        if let Some(node) = self.nodes.get(&id) {
            self.active.remove(&id);
            self.backlog.entry(node.queue).or_default().insert(id);
        }
    }

    /// Ends an operation whose work is done: as a success, unless its results cannot be trusted.
    fn conclude(&mut self, id: OpId) {
        if let Some(job) = self.nodes.get(&id).and_then(|node| node.job.as_ref()) {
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
            .get(&id)
            .is_some_and(|it| matches!(it.phase, Phase::Running | Phase::Published))
        {
            self.finish(id, Ok(()));
        }
    }

    /// A job whose data `receiver` may have got, and one of whose packets has failed. The firmware
    /// goes on with the next packet, so the receiver cannot tell.
    fn failing_sender(&self, receiver: OpId) -> Option<(OpId, Status)> {
        let job = self.nodes.get(&receiver)?.job.as_ref()?;
        let end = if job.is_self_contained { receiver } else { self.next_id() };
        self.active.range(..end).filter(|&&other| other != receiver).find_map(|other| {
            let node = self.nodes.get(other).filter(|it| matches!(it.phase, Phase::Published))?;
            node.job
                .as_ref()
                .filter(|sender| sender.design == job.design && sender.may_feed(job))?;
            Some((*other, node.completion.signal.status().into_result().err()?))
        })
    }

    /// Gives an operation that is not running its outcome.
    pub(super) fn finish(&mut self, id: OpId, outcome: Result<(), Failure>) {
        let Some(node) = self.nodes.get_mut(&id) else { return };
        tracing::debug!(id = id.0, name = node.completion.name, ?outcome, "over");
        // Letting go of a storage lease is what stops the kernel from writing, so it comes first.
        (node.phase, node.work, node.held) = (Phase::Over, None, Vec::new());
        self.external -= usize::from(node.is_external);
        self.version += 1;
        let (completion, queue, can_retire) =
            (node.completion.clone(), node.queue, node.unmet_order == 0);
        self.ledger.note_end(id, node.job.as_ref(), outcome.is_ok());
        self.active.remove(&id);
        self.fresh.remove(&id);
        self.leave_backlog(queue, id);
        // After a failure, those that needed these are stopping already.
        for edge in [Edge::Start, Edge::AnyStart, Edge::Success] {
            self.meet(id, edge);
        }
        if can_retire {
            self.retire(id, outcome.as_ref().err());
        }
        completion.settle(outcome);
    }

    /// Frees the memory of `first`, which ended with `failure`, and of those that only waited for it.
    fn retire(&mut self, first: OpId, failure: Option<&Failure>) {
        let mut retiring = SmallVec::from_buf([first]);
        while let Some(id) = retiring.pop() {
            retiring.extend(self.meet(id, Edge::Order));
            let Some(Node { completion, uses, .. }) = self.nodes.remove(&id) else { continue };
            let own = completion.outcome().and_then(|outcome| outcome.as_ref().err());
            if let Some(failure) = if id == first { failure } else { own } {
                let (operation, failure) = (completion.name.clone(), failure.clone());
                let failed = Arc::new(FailedWrite { operation, failure });
                uses.iter().for_each(|access| access.mark_failed(&failed));
            }
            uses.into_iter().for_each(Use::retire);
        }
    }

    /// Empties the graph, and returns what its operations hold.
    pub(super) fn take_operations(&mut self) -> impl Sized + use<> {
        (self.active, self.fresh, self.backlog) = Default::default();
        std::mem::take(&mut self.nodes)
    }
}
