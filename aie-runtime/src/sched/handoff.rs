//! The order that semaphore operations have by default, though they name no buffer.

use std::sync::Arc;

use super::Completion;
use crate::sync::Mutex;

/// A queue's exchanges with other processes.
#[derive(Default)]
pub(crate) struct Handoffs {
    /// Semaphore waits, which acquires follow.
    pub(crate) inward: Mutex<Handoff>,
    /// Publishes, which semaphore signals follow.
    pub(crate) outward: Mutex<Handoff>,
}

/// Operations of one kind that lead, and of another that follow.
#[derive(Default)]
pub(crate) struct Handoff {
    leaders: Vec<Arc<Completion>>,
    /// It stands for the leaders before it.
    follower: Option<Arc<Completion>>,
}

/// A failure that the user knows of holds nothing back.
fn matters(operation: &Completion) -> bool {
    operation.outcome().is_none_or(|it| it.is_err_and(|failure| !failure.is_reported()))
}

impl Handoff {
    pub(crate) fn lead(&mut self, leader: Arc<Completion>) {
        if self.leaders.len() == self.leaders.capacity() {
            self.leaders.retain(|it| matters(it));
        }
        self.follower.take_if(|it| it.outcome().is_some());
        self.leaders.push(leader);
    }

    /// What the next follower comes after.
    pub(crate) fn pending(&self) -> Vec<Arc<Completion>> {
        self.leaders.iter().chain(&self.follower).filter(|it| matters(it)).cloned().collect()
    }

    pub(crate) fn follow(&mut self, follower: Arc<Completion>) {
        *self = Self { leaders: Vec::new(), follower: Some(follower) };
    }
}
