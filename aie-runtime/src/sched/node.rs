//! One operation: what it needs, and how far it has got.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::Completion;
use super::completion::Name;
use super::ledger::Job;
use crate::backend::{AnyWork, Work};
use crate::failure::Failure;
use crate::memory::{FailedWrite, OpId, Use};

/// Work, and what it needs.
pub(crate) struct Operation {
    pub(crate) name: Name,
    pub(crate) queue: usize,
    /// `None` if it only waits for others.
    pub(crate) work: Option<Box<dyn Work>>,
    /// The memory that it touches. It holds that, and runs after earlier operations on it.
    pub(crate) uses: Vec<Use>,
    /// What else must have succeeded first.
    pub(crate) after: Vec<Arc<Completion>>,
    /// What else must live until it is over. None of it may hold a `Device`.
    pub(crate) held: Option<Box<dyn Send>>,
    /// Whether it involves something outside this process's threads, such as the kernel or another
    /// process. While it runs, nothing is a deadlock, and the device's thread does not hold back.
    pub(crate) is_external: bool,
}

impl Operation {
    pub(crate) fn new(name: impl Into<Name>, work: Option<Box<dyn Work>>) -> Self {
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
    pub(super) work: Option<AnyWork>,
    pub(super) has_started: bool,
    pub(super) job: Option<Job>,
    /// The operations that it had to wait for when it was submitted.
    pub(super) earlier: Vec<(OpId, Edge)>,
    /// The operations that still need something of it.
    pub(super) later: Vec<(OpId, Edge)>,
    /// How many of its edges are not yet met, and how many of those are of [`Edge::Order`].
    pub(super) unmet: usize,
    pub(super) unmet_order: usize,
    /// Whether those of [`Edge::AnyStart`], which count as one, are not yet met.
    pub(super) needs_any_start: bool,
    pub(super) queue: usize,
    pub(super) uses: Arc<[Use]>,
    /// The stale bytes that it has undertaken to overwrite.
    promised: Vec<Use>,
    pub(super) held: Option<Box<dyn Send>>,
    pub(super) is_external: bool,
}

/// What a [`Node`] starts from.
pub(super) struct NewNode {
    pub(super) completion: Arc<Completion>,
    pub(super) queue: usize,
    pub(super) work: Option<AnyWork>,
    pub(super) uses: Arc<[Use]>,
    pub(super) job: Option<Job>,
}

impl Node {
    #[inline(always)]
    pub(super) fn new(new: NewNode, earlier: Vec<(OpId, Edge)>) -> Self {
        let NewNode { completion, queue, work, uses, job } = new;
        Self {
            completion,
            phase: Phase::Blocked,
            work,
            has_started: false,
            job,
            earlier,
            later: Vec::new(),
            unmet: 0,
            unmet_order: 0,
            needs_any_start: false,
            queue,
            uses,
            promised: Vec::new(),
            held: None,
            is_external: false,
        }
    }

    /// Makes sure that it shows no earlier owner's bytes.
    #[inline(never)]
    pub(super) fn claim(&mut self) {
        // Reads first, so that what an operation updates in place is zeroed before it is read.
        for writes in [false, true] {
            let uses = self.uses.iter().filter(|access| access.writes() == writes);
            uses.for_each(|access| access.claim(&mut self.promised));
        }
    }

    /// Notes that what it was to write cannot be read.
    #[cold]
    pub(super) fn mark_failed(&self, failure: &Failure) {
        let (operation, failure) = (self.completion.name.to_string(), failure.clone());
        let failed = Arc::new(FailedWrite { operation, failure });
        self.promised.iter().for_each(Use::zero);
        self.uses.iter().for_each(|access| access.mark_failed(&failed));
    }

    pub(super) fn is_published(&self) -> bool {
        matches!(self.phase, Phase::Published)
    }

    pub(super) fn is_over(&self) -> bool {
        matches!(self.phase, Phase::Over)
    }

    pub(super) fn is_stopping(&self) -> bool {
        matches!(self.phase, Phase::Stopping(_))
    }

    pub(super) fn needs_ring(&self) -> bool {
        self.work.as_ref().is_some_and(|work| work.needs_ring())
    }

    /// Whether anybody would notice at once that it has finished.
    pub(super) fn is_awaited(&self) -> bool {
        !self.later.is_empty() || self.completion.waiters.load(Relaxed) > 0
    }
}
