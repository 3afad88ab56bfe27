//! The device's side: feeding requests through a ring without ever blocking.

use zerocopy::transmute;

use super::ring::{load_entry, part};
use super::{Outcome, Request, Resolve, Ring};
use crate::Bytes;
use crate::aql::command::StorageBatch;
use crate::aql::{Status, Turn};
use crate::mem::View;

/// The most completions, and the most requests, that one turn handles.
const PER_TURN: u32 = 128;

/// A batch under way. It keeps no view, since the host may unmap memory between turns.
#[derive(Clone, Copy, Debug)]
pub struct Batch {
    command: StorageBatch,
    /// The first request that has not had its turn.
    next: u32,
    /// Our own copies of the two tickets that we write. They differ by the requests in flight.
    tail: u32,
    head: u32,
    all_whole: bool,
}

/// The memory of a batch, for one turn.
struct Memory<'m> {
    ring: Ring<'m>,
    requests: View<'m>,
    outcomes: View<'m>,
}

// `find` checked sizes and alignment, and every index is below the count.
impl<'m> Memory<'m> {
    fn find(command: &StorageBatch, resolve: Resolve<'_, 'm>) -> Result<Self, Status> {
        let bytes = |each: usize| u64::from(command.count) * each as u64;
        Ok(Self {
            ring: Ring::open(command.ring, resolve)?,
            requests: part(resolve, command.requests.0, bytes(size_of::<Request>()), 8)?,
            outcomes: part(resolve, command.outcomes.0, bytes(size_of::<Outcome>()), 4)?,
        })
    }

    #[inline]
    fn request(&self, index: u32) -> Request {
        transmute!(load_entry::<4>(self.requests, index))
    }

    #[inline]
    fn is_in_flight(&self, index: u32) -> bool {
        self.outcomes.load(4 * index as usize) == Ok(Outcome::IN_FLIGHT.0 as u32)
    }

    #[inline]
    fn set_outcome(&self, index: u32, outcome: Outcome) {
        let _ = self.outcomes.store(4 * index as usize, outcome.0 as u32);
    }
}

impl Batch {
    /// Checks the operands and takes the ring.
    ///
    /// # Errors
    /// [`Status::BUSY`] if another batch has the ring, or has left requests in it. Otherwise the
    /// status for the operand at fault. Nothing has been written.
    pub fn start(command: StorageBatch, resolve: Resolve<'_, '_>) -> Result<Self, Status> {
        if command.count == 0 {
            return Err(Status::BAD_LENGTH);
        }
        let ring = Memory::find(&command, resolve)?.ring;
        let (tail, head) = (ring.submission_tail(), ring.completion_head());
        if ring.layout.owner != 0 || tail != head {
            return Err(Status::BUSY);
        }
        ring.set_owner(command.outcomes.0);
        Ok(Self { command, next: 0, tail, head, all_whole: true })
    }

    /// Takes some of the completions that have come, then submits requests while there is room.
    ///
    /// A request with an unknown operation or a range outside the payload is never submitted. Its
    /// outcome is `EINVAL` or `EFAULT`.
    ///
    /// # Errors
    /// Each ends the batch. [`Status::MALFORMED`] for a completion that answers no request in
    /// flight, and [`Status::IO_FAILED`] once an [exact](StorageBatch::exact) batch has drained.
    pub fn advance(&mut self, resolve: Resolve<'_, '_>) -> Result<Turn, Status> {
        let memory = Memory::find(&self.command, resolve)?;
        let before = (self.head, self.next);
        self.collect(&memory)?;
        self.submit(&memory);
        if self.next < self.command.count || self.head != self.tail {
            return Ok(if before == (self.head, self.next) {
                Turn::Waiting
            } else {
                Turn::Progress
            });
        }
        memory.ring.set_owner(0);
        if self.all_whole || !self.command.exact { Ok(Turn::Done) } else { Err(Status::IO_FAILED) }
    }

    fn in_flight(&self) -> u32 {
        self.tail.wrapping_sub(self.head)
    }

    fn collect(&mut self, memory: &Memory<'_>) -> Result<(), Status> {
        let ready = memory.ring.completion_tail().wrapping_sub(self.head);
        if ready > self.in_flight() {
            return Err(Status::MALFORMED);
        }
        for _ in 0..ready.min(PER_TURN) {
            let (user_data, outcome) = memory.ring.completion(self.head);
            let index = user_data as u32;
            if user_data >= self.next.into() || !memory.is_in_flight(index) {
                return Err(Status::MALFORMED);
            }
            let asked = Bytes(memory.request(index).length.into());
            match outcome.result() {
                Some(Ok(done)) if done > asked => return Err(Status::MALFORMED),
                Some(result) => self.all_whole &= result == Ok(asked),
                None => return Err(Status::MALFORMED),
            }
            memory.set_outcome(index, outcome);
            self.head = self.head.wrapping_add(1);
        }
        if ready > 0 {
            memory.ring.consume_to(self.head);
        }
        Ok(())
    }

    /// Entries are read in order and before they complete, so one in flight fewer than the ring
    /// holds means that the next slot is free. The completion ring then cannot overflow either.
    fn submit(&mut self, memory: &Memory<'_>) {
        let (layout, published) = (&memory.ring.layout, self.tail);
        let room = layout.submission_entries.saturating_sub(self.in_flight());
        let end = self.next + room.min(PER_TURN).min(self.command.count - self.next);
        for index in self.next..end {
            match memory.request(index).submission(index, layout.payload, layout.payload_size) {
                Ok(entry) => {
                    memory.set_outcome(index, Outcome::IN_FLIGHT);
                    memory.ring.write_submission(self.tail, entry);
                    self.tail = self.tail.wrapping_add(1);
                }
                Err(refusal) => {
                    memory.set_outcome(index, refusal);
                    self.all_whole = false;
                }
            }
        }
        self.next = end;
        if self.tail != published {
            memory.ring.publish_to(self.tail);
        }
    }
}
