//! Sharing one queue between producers: reserve, fill, publish.

use core::ops::Range;

use super::{AgentDispatch, Barrier, Header, Packet, QueueError, RawQueue, SignalHandle};
use crate::lock::Lock;
use crate::mem::fence;
use crate::wait::Wait;

/// The most packets in flight, so that one bit each fits a word.
const WINDOW: u32 = u64::BITS;

/// What a [`Ring`] has done so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct RingCounts {
    /// Packets put under the doorbell.
    pub packets: u64,
    /// Writes to the doorbell.
    pub doorbells: u64,
}

/// The host's copy of the indices: `retired <= published <= reserved`.
#[derive(Debug)]
struct State {
    retired: u64,
    published: u64,
    reserved: u64,
    /// Slots that are filled, but wait behind another producer's.
    filled: u64,
    /// Slots whose reply has not been read.
    held: u64,
    counts: RingCounts,
}

/// The producer's side of a queue, safe to share between threads.
///
/// Indices live on the host, behind a lock that is never held over a wait. The device is read only
/// when the ring looks full, and is never sent an atomic operation. The doorbell only rises, and
/// covers only packets that are wholly written.
#[derive(Debug)]
pub struct Ring<Q> {
    queue: Q,
    capacity: u32,
    state: Lock<State>,
}

impl<Q: RawQueue> Ring<Q> {
    /// Becomes the only producer of `queue`, from the indices found there.
    ///
    /// # Errors
    /// If the queue's size is not a power of two, or its indices are impossible, as when the board
    /// is gone.
    pub fn new(queue: Q) -> Result<Self, QueueError> {
        let slots = queue.slots();
        if !slots.is_power_of_two() {
            return Err(QueueError::RingSize(slots));
        }
        let (retired, written) = (queue.read_index(), queue.write_index());
        let published = written.max(retired);
        // No real index comes near the top bit; a board that is gone reads as all ones.
        if published > i64::MAX as u64 {
            return Err(QueueError::BadReadIndex { read: retired, published: written });
        }
        let counts = RingCounts::default();
        let state = State { retired, published, reserved: published, filled: 0, held: 0, counts };
        Ok(Self { queue, capacity: slots.min(WINDOW), state: Lock::new(state) })
    }

    /// Gives the queue back, for another producer.
    pub fn into_inner(self) -> Q {
        self.queue
    }

    /// The largest batch.
    pub fn capacity(&self) -> usize {
        self.capacity as usize
    }

    /// What has been published so far.
    pub fn counts(&self) -> RingCounts {
        self.state.lock().counts
    }

    /// Asks the device which published packets it has not retired.
    ///
    /// # Errors
    /// If the queue's read index is impossible, as when the board is gone.
    pub fn in_flight(&self) -> Result<Range<u64>, QueueError> {
        let mut state = self.state.lock();
        self.refresh(&mut state)?;
        Ok(state.retired..state.published)
    }

    /// Claims the next `packets` slots, and waits while the ring has no room for them.
    ///
    /// Later producers' packets start only once the reservation is published or dropped.
    ///
    /// # Errors
    /// If `packets` is zero or more than the ring holds, or the ring stays full until `wait` ends.
    pub fn reserve(
        &self,
        packets: usize,
        mut wait: impl Wait,
    ) -> Result<Reservation<'_, Q>, QueueError> {
        if packets == 0 || packets > self.capacity() {
            return Err(QueueError::BatchSize { packets, slots: self.capacity });
        }
        loop {
            let oldest = {
                let mut state = self.state.lock();
                let indices = state.reserved..state.reserved + packets as u64;
                let lap = u64::from(self.capacity);
                if indices.end > state.retired + lap {
                    self.refresh(&mut state)?;
                }
                if indices.end <= state.retired + lap && state.held & self.bits(&indices) == 0 {
                    state.reserved = indices.end;
                    let headers = [Header::INVALID; WINDOW as usize];
                    return Ok(Reservation { ring: self, indices, headers, pushed: 0 });
                }
                state.retired.min(indices.start.saturating_sub(lap))
            };
            wait.pause().map_err(|_| QueueError::Full { oldest })?;
        }
    }

    /// Publishes `packets` under one doorbell, and returns their indices.
    ///
    /// # Errors
    /// As [`reserve`](Self::reserve).
    pub fn submit(&self, packets: &[Packet], wait: impl Wait) -> Result<Range<u64>, QueueError> {
        let mut reservation = self.reserve(packets.len(), wait)?;
        packets.iter().try_for_each(|&packet| reservation.push(packet))?;
        Ok(reservation.publish())
    }

    /// What the slot of packet `index` holds now. That is its reply from its completion until a
    /// later packet is pushed there. It costs eight reads.
    pub fn slot(&self, index: u64) -> AgentDispatch {
        let words: [u64; 8] = core::array::from_fn(|word| self.queue.read_word(index, word));
        zerocopy::transmute!(words)
    }

    fn refresh(&self, state: &mut State) -> Result<(), QueueError> {
        let read = self.queue.read_index();
        if !(state.retired..=state.published).contains(&read) {
            return Err(QueueError::BadReadIndex { read, published: state.published });
        }
        state.retired = read;
        Ok(())
    }

    fn bit(&self, index: u64) -> u64 {
        1 << (index & u64::from(self.capacity - 1))
    }

    fn bits(&self, indices: &Range<u64>) -> u64 {
        indices.clone().fold(0, |bits, index| bits | self.bit(index))
    }
}

/// Slots that one producer may fill.
///
/// Slots left empty are handed back. If another producer has already reserved behind them they
/// become barriers that wait for nothing and have no signal, which the vendor's firmware cannot
/// take: there, fill what you reserve. Dropping a reservation discards its packets in the same way.
#[derive(Debug)]
#[must_use = "nothing runs until the reservation is published"]
pub struct Reservation<'r, Q: RawQueue> {
    ring: &'r Ring<Q>,
    indices: Range<u64>,
    headers: [Header; WINDOW as usize],
    pushed: usize,
}

impl<'r, Q: RawQueue> Reservation<'r, Q> {
    /// Writes `packet`, all but its header, into the next slot.
    ///
    /// # Errors
    /// If every slot of the reservation has its packet already.
    pub fn push(&mut self, packet: impl Into<Packet>) -> Result<(), QueueError> {
        let index = self.indices.start + self.pushed as u64;
        if index == self.indices.end {
            let slots = self.pushed as u32;
            return Err(QueueError::BatchSize { packets: self.pushed + 1, slots });
        }
        let packet = packet.into();
        self.ring.queue.write_body(index, &packet.with_header(Header::INVALID));
        self.headers[self.pushed] = packet.header();
        self.pushed += 1;
        Ok(())
    }

    /// Writes the headers, rings the doorbell once, and returns the packets' indices.
    pub fn publish(mut self) -> Range<u64> {
        self.finish(false)
    }

    /// As [`publish`](Self::publish), for packets that are answered in their slots. Nobody can
    /// reuse those slots until the result is dropped.
    pub fn publish_for_replies(mut self) -> Replies<'r, Q> {
        Replies { ring: self.ring, indices: self.finish(true) }
    }

    fn finish(&mut self, hold: bool) -> Range<u64> {
        let ring = self.ring;
        let used = self.indices.start..self.indices.start + self.pushed as u64;
        if used.end < self.indices.end {
            let mut state = ring.state.lock();
            if state.reserved == self.indices.end {
                (state.reserved, self.indices.end) = (used.end, used.end);
            }
        }
        // With the barrier bit, padding passes a chain's failure on and does not end the chain.
        let padding = Packet::from(Barrier::all([SignalHandle::NULL; 5])).with_barrier();
        while self.push(padding).is_ok() {}
        let indices = core::mem::take(&mut self.indices);
        fence();
        for (index, &header) in indices.clone().zip(&self.headers) {
            ring.queue.write_header(index, header);
        }
        fence();

        let mut state = ring.state.lock();
        state.filled |= ring.bits(&indices);
        if hold {
            state.held |= ring.bits(&used);
        }
        let before = state.published;
        while state.filled & ring.bit(state.published) != 0 {
            state.filled &= !ring.bit(state.published);
            state.published += 1;
        }
        if state.published > before {
            state.counts.packets += state.published - before;
            state.counts.doorbells += 1;
            // Under the lock, or two producers could store their doorbells out of order.
            ring.queue.ring_doorbell(state.published - 1);
        }
        used
    }
}

impl<Q: RawQueue> Drop for Reservation<'_, Q> {
    fn drop(&mut self) {
        if !self.indices.is_empty() {
            self.pushed = 0;
            self.finish(false);
        }
    }
}

/// Published packets whose slots are kept for their replies.
#[derive(Debug)]
pub struct Replies<'r, Q: RawQueue> {
    ring: &'r Ring<Q>,
    indices: Range<u64>,
}

impl<Q: RawQueue> Replies<'_, Q> {
    /// The packets' indices.
    pub fn indices(&self) -> Range<u64> {
        self.indices.clone()
    }

    /// Whether the device has retired them all.
    ///
    /// # Errors
    /// If the queue's read index is impossible, as when the board is gone.
    pub fn retired(&self) -> Result<bool, QueueError> {
        Ok(self.ring.in_flight()?.start >= self.indices.end)
    }

    /// One of the eight words of the `nth` packet's slot, if there is such a packet. It is the
    /// reply once that packet has completed.
    pub fn word(&self, nth: usize, word: usize) -> Option<u64> {
        let index = self.indices.clone().nth(nth).filter(|_| word < 8)?;
        Some(self.ring.queue.read_word(index, word))
    }

    /// The whole of that slot, for [`Query::reply`](super::command::Query::reply). It costs eight
    /// reads.
    pub fn slot(&self, nth: usize) -> Option<AgentDispatch> {
        Some(self.ring.slot(self.indices.clone().nth(nth)?))
    }
}

impl<Q: RawQueue> Drop for Replies<'_, Q> {
    fn drop(&mut self) {
        let mut state = self.ring.state.lock();
        // Register packets leave their headers valid, and the vendor's firmware looks ahead of the
        // doorbell, where it would run them again.
        for index in self.indices.start..self.indices.end.min(state.retired) {
            self.ring.queue.write_header(index, Header::INVALID);
        }
        state.held &= !self.ring.bits(&self.indices);
    }
}
