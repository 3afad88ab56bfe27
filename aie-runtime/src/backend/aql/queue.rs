//! One of the board's queues.

use std::collections::BTreeMap;

use aie_hal::aql::Ring;

use super::AnyQueue;
use crate::error::Result;
use crate::sync::Mutex;

pub(super) struct HardwareQueue {
    /// The queue's number on the board.
    pub(super) number: u8,
    pub(super) ring: Ring<AnyQueue>,
    /// The operations in the ring, by their first packet's index. A job that needs no later one
    /// has the number of its first column.
    pub(super) occupants: Mutex<BTreeMap<u64, Option<u8>>>,
}

impl HardwareQueue {
    pub(super) fn new((number, queue): (u8, AnyQueue)) -> Result<Self> {
        Ok(Self { number, ring: Ring::new(queue)?, occupants: Mutex::default() })
    }

    /// Whether room is sure to come for a job in `column`. Slots are freed in order, so anything
    /// else at the head of the ring might wait for this very job, or belong to a stuck design.
    pub(super) fn will_drain_for(&self, column: Option<u8>) -> bool {
        let head = self.occupants.lock().first_key_value().map(|(_, &owner)| owner);
        head.is_none_or(|owner| owner.is_some() && owner == column)
    }
}
