//! The operations of one device, and the order among them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use super::Completion;
use super::completion::Name;
use super::ledger::Ledger;
use super::node::{Edge, NewNode, Node, Operation, Phase};
use super::tables::{OpSet, OpTable};
use super::wait::Watch;
use crate::backend::{AnyWork, Backend, Capabilities};
use crate::error::Result;
use crate::failure::Failure;
use crate::memory::OpId;
use crate::sync::Limit;

/// An operation in a trace: its queue, and when it was submitted.
pub(crate) type Submitted = (Arc<Completion>, usize, Instant);

#[derive(Default)]
pub(super) struct Recording {
    pub(super) limit: usize,
    pub(super) operations: Vec<Submitted>,
    pub(super) overrun: u64,
}

impl Recording {
    #[cold]
    fn note(&mut self, node: &Node) {
        match self.operations.len() < self.limit {
            true => self.operations.push((node.completion.clone(), node.queue, Instant::now())),
            false => self.overrun += 1,
        }
    }
}

/// More than the jobs that an NPU's driver holds.
pub(super) const SPARES: usize = 8;

pub(super) struct State {
    pub(super) nodes: OpTable<Node>,
    /// The operations that a turn steps: those that are ready, running or stopping.
    pub(super) active: OpSet,
    /// Those among them that have not been stepped yet.
    pub(super) fresh: OpSet,
    /// How many of them are [published](Phase::Published).
    pub(super) published: usize,
    /// For each queue, the ready operations that wait for room in its ring. Only the first is tried.
    pub(super) backlog: BTreeMap<usize, BTreeSet<OpId>>,
    pub(super) ledger: Ledger,
    pub(super) watches: Vec<Weak<Watch>>,
    pub(super) recording: Option<Recording>,
    /// For the calls to the device that the lock's holder makes.
    pub(super) limit: Limit,
    last_id: u64,
    pub(super) version: u64,
    /// How many external operations are not over.
    pub(super) external: usize,
    /// Since when nothing has moved, and the stamp of that time.
    pub(super) still_since: Option<(Instant, u64)>,
    /// The completions of the latest jobs, if they have no signals. Each is used again once the
    /// user has let go of it.
    pub(super) spares: [Option<Arc<Completion>>; SPARES],
    pub(super) has_model: bool,
    pub(super) capabilities: Capabilities,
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
            published: 0,
            spares: Default::default(),
            has_model: backend.model().is_some(),
            capabilities: backend.capabilities().clone(),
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

    /// Whether anything is held up until the next turn. A published operation ends without one.
    pub(super) fn is_pressing(&self) -> bool {
        self.nodes.len() > self.published || self.recording.is_some()
    }

    pub(super) fn new_completion(&self, name: impl Into<Name>) -> Result<Arc<Completion>> {
        Completion::on(&*self.backend, name.into())
    }

    #[inline(always)]
    pub(super) fn job_completion(&mut self) -> Result<Arc<Completion>> {
        const NAME: Name = Name::Borrowed("the job");
        if let Some(mut spare) = self.spares[self.next_id().0 as usize % SPARES].take()
            && let Some(completion) = Arc::get_mut(&mut spare)
        {
            *completion = Completion::new(NAME, None);
            return Ok(spare);
        }
        self.new_completion(NAME)
    }

    /// The number that the next operation will get.
    pub(super) fn next_id(&self) -> OpId {
        OpId(self.last_id + 1)
    }

    pub(super) fn add_trigger(&mut self, completion: Arc<Completion>) {
        let id = self.take_id(&completion);
        let new = NewNode { completion, queue: 0, work: None, uses: Arc::default(), job: None };
        self.nodes.insert_with(id, || Node::new(new, Vec::new())).phase = Phase::Trigger;
    }

    pub(super) fn complete_trigger(&mut self, id: OpId, outcome: Result<(), Failure>) {
        match (self.nodes.get(id).map(|node| &node.phase), outcome) {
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
        let Operation { queue, work, uses, after, held, is_external, .. } = operation;
        let work = work.map(AnyWork::Boxed);
        let new = NewNode { completion, queue, work, uses: uses.into(), job: None };
        self.external += usize::from(is_external);
        self.add_node(new, edges, &after, |node| {
            (node.held, node.is_external) = (held, is_external)
        })
    }

    /// Adds an operation behind `edges` and the earlier users of its memory. It also needs all of
    /// `after` to succeed.
    #[inline(always)]
    pub(super) fn add_node(
        &mut self,
        new: NewNode,
        mut edges: Vec<(OpId, Edge)>,
        after: &[Arc<Completion>],
        adjust: impl FnOnce(&mut Node),
    ) -> OpId {
        let (id, mut has_stale_bytes) = (self.take_id(&new.completion), false);
        for access in new.uses.iter() {
            let follow = |earlier| {
                edges.push((earlier, Edge::Order));
                // A read fails only if the very bytes that it needs were left unwritten.
                edges.extend(access.writes().then_some((earlier, Edge::Success)));
            };
            has_stale_bytes |= access.record(id, |other| self.nodes.contains(other), follow);
        }
        let node = self.nodes.insert_with(id, || Node::new(new, edges));
        adjust(node);
        if has_stale_bytes {
            node.claim();
        }
        if let Some(recording) = &mut self.recording {
            recording.note(node);
        }
        tracing::trace!(id = id.0, name = &*node.completion.name, after = ?node.earlier, "submitted");
        if node.earlier.is_empty() && after.is_empty() {
            node.phase = Phase::Ready;
            self.active.insert(id);
            self.fresh.insert(id);
        } else {
            self.link(id, after);
        }
        id
    }

    fn take_id(&mut self, completion: &Completion) -> OpId {
        let id = self.next_id();
        (self.last_id, self.version) = (id.0, self.version + 1);
        completion.set_id(id);
        id
    }

    /// Ties a new operation to those of its edges and of `after` that it still has to wait for.
    #[inline(never)]
    fn link(&mut self, id: OpId, after: &[Arc<Completion>]) {
        let Some(node) = self.nodes.get_mut(id) else { return };
        let mut edges = std::mem::take(&mut node.earlier);
        // Its own uses may overlap.
        edges.retain(|&(earlier, _)| earlier != id);
        edges.extend(after.iter().map(|earlier| (earlier.id(), Edge::Success)));
        edges.sort_unstable();
        edges.dedup();
        let has_started =
            |id: OpId| self.nodes.get(id).is_none_or(|it| it.has_started || it.is_over());
        if edges.iter().any(|&(earlier, edge)| edge == Edge::AnyStart && has_started(earlier)) {
            edges.retain(|(_, edge)| *edge != Edge::AnyStart);
        }
        edges.retain(|&(earlier, edge)| {
            let Some(node) = self.nodes.get_mut(earlier) else { return false };
            let is_met = match edge {
                Edge::Success => node.is_over(),
                Edge::Start | Edge::AnyStart => node.is_over() || node.has_started,
                Edge::Order => false,
            };
            node.later.extend((!is_met).then_some((id, edge)));
            !is_met
        });
        let failed = after.iter().find_map(|earlier| match self.nodes.get(earlier.id()) {
            Some(Node { phase: Phase::Stopping(failure), .. }) => Some(failure.clone()),
            _ => earlier.outcome()?.err().cloned(),
        });
        let Some(node) = self.nodes.get_mut(id) else { return };
        let count = |kind: Edge| edges.iter().filter(|(_, edge)| *edge == kind).count();
        node.unmet = edges.len() - count(Edge::AnyStart).saturating_sub(1);
        (node.unmet_order, node.needs_any_start) = (count(Edge::Order), count(Edge::AnyStart) > 0);
        node.earlier = edges;
        match failed {
            Some(failure) => self.fail_quietly(id, failure),
            None if node.unmet == 0 => self.make_ready(id),
            None => {}
        }
    }

    fn make_ready(&mut self, id: OpId) {
        if let Some(node) = self.nodes.get_mut(id) {
            node.phase = Phase::Ready;
            self.active.insert(id);
            self.fresh.insert(id);
        }
    }

    /// Tells the operations that need `edge` of `id` that they have it. Returns those that are over
    /// and can now retire.
    pub(super) fn meet(&mut self, id: OpId, edge: Edge) -> Vec<OpId> {
        let node = self.nodes.get_mut(id).filter(|node| !node.later.is_empty());
        let Some(node) = node else { return Vec::new() };
        let met: Vec<_> = node.later.extract_if(.., |(_, kind)| *kind == edge).collect();
        let mut retiring = Vec::new();
        for (later, _) in met {
            let Some(node) = self.nodes.get_mut(later) else { continue };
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

    /// Empties the graph, and returns what its operations hold.
    pub(super) fn take_operations(&mut self) -> impl Sized + use<> {
        (self.active, self.fresh, self.backlog, self.published) = Default::default();
        std::mem::take(&mut self.nodes)
    }
}
