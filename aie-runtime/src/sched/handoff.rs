//! The order that semaphore operations have by default, though they name no buffer.

use std::sync::Arc;

use super::Completion;
use crate::sync::Mutex;

/// A queue's exchanges with other processes.
#[derive(Default)]
pub(crate) struct Handoffs {
    /// Semaphore waits, which acquires follow.
    pub(crate) inward: Handoff,
    /// Publishes, which semaphore signals follow.
    pub(crate) outward: Handoff,
}

/// Operations of one kind that lead, and of another that follow.
#[derive(Default)]
pub(crate) struct Handoff(Mutex<Pending>);

#[derive(Default)]
struct Pending {
    leaders: Vec<Arc<Completion>>,
    /// While it runs, it stands for the leaders before it.
    follower: Option<Arc<Completion>>,
}

impl Handoff {
    pub(crate) fn lead(&self, leader: Arc<Completion>) {
        let leaders = &mut self.0.lock().leaders;
        if leaders.len().is_power_of_two() {
            leaders.retain(|it| !it.has_succeeded());
        }
        leaders.push(leader);
    }

    /// Takes what the next follower comes after.
    pub(crate) fn take_leaders(&self) -> Vec<Arc<Completion>> {
        let Pending { mut leaders, follower } = std::mem::take(&mut *self.0.lock());
        leaders.extend(follower.filter(|it| it.outcome().is_none()));
        leaders
    }

    pub(crate) fn follow(&self, follower: Arc<Completion>) {
        self.0.lock().follower = Some(follower);
    }
}
