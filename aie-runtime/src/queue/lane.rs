//! One of the board's queues, with the operations that it carries.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use aie_hal::aql::Ring;

use super::Completion;
use crate::Result;
use crate::backend::AnyQueue;
use crate::sync::lock;

pub(crate) struct Lane {
    /// The queue's number on the board.
    pub(crate) number: u8,
    pub(crate) ring: Ring<AnyQueue>,
    /// Each queue from [`Device::new_queue`](crate::Device::new_queue) that submits here has a clone.
    pub(super) seat: Arc<()>,
    /// Keeps signals and buffers alive, whatever the user does with the events.
    in_flight: Mutex<VecDeque<Arc<Completion>>>,
}

impl Lane {
    pub(crate) fn new((number, queue): (u8, AnyQueue)) -> Result<Self> {
        let (seat, in_flight) = Default::default();
        Ok(Self { number, ring: Ring::new(queue)?, seat, in_flight })
    }

    pub(super) fn users(&self) -> usize {
        Arc::strong_count(&self.seat) - 1
    }

    /// Whether it carries queues that must not hold each other up.
    pub(crate) fn is_shared(&self) -> bool {
        self.users() > 1
    }

    pub(super) fn track(&self, operation: Arc<Completion>) {
        let mut in_flight = lock(&self.in_flight);
        in_flight.push_back(operation);
        // The ring cannot hold this many, so the oldest is over. Others are not worth a read.
        while let Some(oldest) = in_flight.front()
            && (oldest.outcome().is_some()
                || in_flight.len() > 2 * self.ring.capacity() && oldest.poll().is_some())
        {
            in_flight.pop_front();
        }
    }

    /// Lets go of what has completed.
    pub(crate) fn release_completed(&self) {
        lock(&self.in_flight).retain(|operation| operation.poll().is_none());
    }

    /// Settles the operations whose packets lie below `end`, all of which have retired.
    pub(crate) fn settle_retired(&self, end: u64) {
        for operation in &*lock(&self.in_flight) {
            if operation.place.get().is_some_and(|place| place.packets.end <= end) {
                operation.settle_ended();
            }
        }
    }

    /// Whether anything is not known to have completed. The device is not asked.
    pub(crate) fn is_busy(&self) -> bool {
        lock(&self.in_flight).iter().any(|operation| operation.outcome().is_none())
    }

    /// Gives up on the rest. Only for a device that is being closed.
    pub(crate) fn abandon(&self) {
        for operation in std::mem::take(&mut *lock(&self.in_flight)) {
            operation.release();
        }
    }
}
