//! One of the board's queues.

use std::collections::BTreeMap;
use std::ops::Range;

use aie_hal::aql::{QueueError, Reservation, Ring};
use aie_hal::wait::Wait;

use super::AnyQueue;
use crate::backend::ReplySlot;
use crate::error::Result;
use crate::sync::Mutex;

pub(super) struct HardwareQueue {
    /// The queue's number on the board.
    pub(super) number: u8,
    pub(super) ring: Ring<AnyQueue>,
    /// The operations in the ring, by their first packet's index. A job that needs no later one
    /// has the number of its first column.
    pub(super) occupants: Mutex<BTreeMap<u64, Option<u8>>>,
    /// The replies that are wanted and have yet to be read, by their packet's index.
    unread: Mutex<BTreeMap<u64, ReplySlot>>,
}

impl HardwareQueue {
    pub(super) fn new((number, queue): (u8, AnyQueue)) -> Result<Self> {
        Ok(Self {
            number,
            ring: Ring::new(queue)?,
            occupants: Mutex::default(),
            unread: Mutex::default(),
        })
    }

    /// As [`Ring::reserve`]. A reply lies in its slot, so this saves those that new packets could
    /// overwrite.
    pub(super) fn reserve(
        &self,
        packets: usize,
        wait: impl Wait,
    ) -> Result<Reservation<'_, AnyQueue>, QueueError> {
        let slots = self.ring.reserve(packets, wait)?;
        let mut unread = self.unread.lock();
        if !unread.is_empty() {
            for (index, reply) in unread.extract_if(..self.ring.in_flight()?.start, |_, _| true) {
                let _ = reply.set(self.ring.slot(index));
            }
        }
        Ok(slots)
    }

    /// Publishes `slots`, and notes where the first one's `reply` is wanted.
    pub(super) fn publish(
        &self,
        slots: Reservation<'_, AnyQueue>,
        reply: Option<&ReplySlot>,
    ) -> Range<u64> {
        let Some(reply) = reply else { return slots.publish() };
        let mut unread = self.unread.lock();
        let place = slots.publish();
        unread.insert(place.start, reply.clone());
        place
    }

    /// Reads the reply of a packet that has completed, unless it was saved already.
    pub(super) fn read_reply(&self, index: u64) {
        let mut unread = self.unread.lock();
        if let Some(reply) = unread.remove(&index) {
            let _ = reply.set(self.ring.slot(index));
        }
    }

    /// Whether room is sure to come for a job in `column`. Slots are freed in order, so anything
    /// else at the head of the ring might wait for this very job, or belong to a stuck design.
    pub(super) fn will_drain_for(&self, column: Option<u8>) -> bool {
        let head = self.occupants.lock().first_key_value().map(|(_, &owner)| owner);
        head.is_none_or(|owner| owner.is_some() && owner == column)
    }
}
