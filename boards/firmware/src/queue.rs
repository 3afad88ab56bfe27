//! One ring: which packets have started, which have ended, and how the host is told.

use aie_hal::aql::bram::{self, descriptor, signal};
use aie_hal::aql::{Header, Packet, Status};
use aie_hal::mem::{View, fence};

use crate::heap::Signal;
use crate::shared::{Fields, slot};
use crate::{Board, Event};

/// The number of a queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct QueueId(u8);

impl QueueId {
    pub(crate) const ADMIN: Self = Self(0);
    pub(crate) const FIRST_USER: Self = Self(1);

    #[inline(always)]
    pub(crate) fn new(number: u8) -> Option<Self> {
        (usize::from(number) < bram::QUEUES).then_some(Self(number))
    }

    #[inline(always)]
    pub(crate) fn all() -> impl Iterator<Item = Self> {
        (0..bram::QUEUES as u8).map(Self)
    }

    #[inline(always)]
    pub(crate) const fn number(self) -> u8 {
        self.0
    }

    /// The bound is restated so that the optimiser drops later checks.
    #[inline(always)]
    pub(crate) fn index(self) -> usize {
        usize::from(self.0).min(bram::QUEUES - 1)
    }

    /// The queue whose heap this one uses.
    #[inline(always)]
    pub(crate) fn heap_owner(self) -> Self {
        Self(self.0.max(Self::FIRST_USER.0))
    }

    /// How many packets the host has published.
    #[inline(always)]
    pub(crate) fn published(self, board: &impl Board) -> u64 {
        board.bram().get::<u64>(bram::doorbell(self.index())).wrapping_add(1)
    }

    /// The read index as BRAM has it.
    #[inline(always)]
    pub(crate) fn retired(self, board: &impl Board) -> u64 {
        board.bram().get(bram::descriptor(self.index()) + descriptor::READ_INDEX)
    }
}

/// How the host learns that a packet has ended.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Completion {
    /// From the read index alone.
    Silent,
    Signal(Signal),
    /// From the packet's own completion field.
    InSlot,
}

/// A packet that has started and must be completed once.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ticket {
    pub(crate) queue: QueueId,
    pub(crate) slot: u8,
    pub(crate) timed: bool,
    pub(crate) index: u64,
    pub(crate) completion: Completion,
}

impl Ticket {
    pub(crate) const BLANK: Self = Self {
        queue: QueueId::ADMIN,
        slot: 0,
        timed: false,
        index: 0,
        completion: Completion::Silent,
    };

    /// The offset of the packet's slot in BRAM.
    #[inline(always)]
    fn place(&self) -> usize {
        bram::ring(self.queue.index())
            + usize::from(self.slot) % bram::SLOTS as usize * Packet::BYTES
    }

    #[inline(always)]
    pub(crate) fn load(&self, board: &impl Board, offset: usize) -> u64 {
        board.bram().get(self.place() + offset)
    }

    /// Puts part of a reply into the slot.
    #[inline(always)]
    pub(crate) fn store(&self, board: &impl Board, offset: usize, value: u64) {
        board.bram().set(self.place() + offset, value);
    }

    #[inline(always)]
    pub(crate) fn signal<'b>(&self, board: &'b impl Board) -> Option<View<'b>> {
        match self.completion {
            Completion::Signal(signal) => signal.view(board),
            _ => None,
        }
    }
}

/// The firmware's side of a ring. Packets from `read` up to `next` have started.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Queue {
    read: u64,
    next: u64,
    /// Bit `n` is set once packet `read + n` has completed.
    done: u64,
    size: u64,
    /// The last packet that started without the barrier bit.
    chain_start: u64,
    /// One past the highest index that has failed.
    failed_end: u64,
    /// Packets below this index are cancelled.
    pub(crate) cancel_end: u64,
    pub(crate) timing: bool,
}

impl Queue {
    pub(crate) const EMPTY: Self = Self {
        read: 0,
        next: 0,
        done: 0,
        size: 0,
        chain_start: 0,
        failed_end: 0,
        cancel_end: 0,
        timing: false,
    };

    /// Whether every packet that started has retired.
    #[inline(always)]
    pub(crate) fn is_drained(&self) -> bool {
        self.read == self.next
    }

    #[inline(always)]
    pub(crate) fn read_index(&self) -> u64 {
        self.read
    }

    /// Takes up a drained queue from where BRAM says that it is: a new host may have moved it.
    #[inline(always)]
    pub(crate) fn resume(&mut self, board: &impl Board, id: QueueId, read: u64) {
        if read != self.read {
            *self =
                Self { read, next: read, chain_start: read, timing: self.timing, ..Self::EMPTY };
        }
        let size: u32 = board.bram().get(bram::descriptor(id.index()) + descriptor::SIZE);
        self.size = u64::from(size.wrapping_sub(1).min(bram::SLOTS - 1) + 1);
    }

    /// A ticket for the next packet, if it is among the `published` and its slot is its own.
    #[inline(always)]
    pub(crate) fn peek(&self, id: QueueId, published: u64) -> Option<Ticket> {
        let index = self.next;
        (index < published && index - self.read < self.size).then(|| Ticket {
            queue: id,
            slot: (index % self.size) as u8,
            timed: self.timing,
            index,
            completion: Completion::Silent,
        })
    }

    /// Counts the next packet as started, and says whether it may run.
    #[inline(always)]
    pub(crate) fn start(&mut self, chained: bool) -> Result<(), Status> {
        let index = self.next;
        self.next = index + 1;
        if !chained {
            self.chain_start = index;
        }
        if index < self.cancel_end {
            Err(Status::CANCELLED)
        } else if chained && self.failed_end > self.chain_start {
            Err(Status::ABORTED)
        } else {
            Ok(())
        }
    }

    /// Retires a slot that was published without a packet, once a cancel has covered it.
    #[cold]
    #[inline(never)]
    pub(crate) fn skip_if_cancelled(&mut self, board: &impl Board, ticket: Ticket) -> bool {
        let is_cancelled = ticket.index < self.cancel_end;
        if is_cancelled {
            let verdict = self.start(false);
            self.complete(board, ticket, verdict);
        }
        is_cancelled
    }

    /// Cancels the packets below `end` that the ring can hold, and returns the end of those.
    pub(crate) fn cancel(&mut self, end: u64) -> u64 {
        let end = end.min(self.read.saturating_add(self.size));
        self.cancel_end = self.cancel_end.max(end);
        end
    }

    /// Tells the host that a packet has ended, then retires all that are finished in a row.
    #[inline(always)]
    pub(crate) fn complete(&mut self, board: &impl Board, ticket: Ticket, end: Result<(), Status>) {
        if let Err(status) = end {
            self.fail(board, ticket, status);
        }
        if let Completion::InSlot = ticket.completion {
            fence();
            if !board.drops_completion() {
                let count = ticket.load(board, slot::COMPLETION);
                ticket.store(board, slot::COMPLETION, count.wrapping_sub(1));
            }
        } else {
            // Header and function at once.
            board.bram().set(ticket.place(), u32::from(Header::INVALID.0));
            if let Some(signal) = ticket.signal(board).filter(|_| !board.drops_completion()) {
                if ticket.timed {
                    signal.set(signal::END, board.ticks());
                }
                fence();
                signal.set(signal::VALUE, signal.get::<i64>(signal::VALUE).wrapping_sub(1));
            }
        }

        self.done |= 1 << ((ticket.index - self.read) % u64::from(u64::BITS));
        let finished = self.done.trailing_ones();
        if finished > 0 {
            self.done = self.done.unbounded_shr(finished);
            self.read += u64::from(finished);
            fence();
            let read_index = bram::descriptor(ticket.queue.index()) + descriptor::READ_INDEX;
            board.bram().set(read_index, self.read);
        }
    }

    #[cold]
    #[inline(never)]
    fn fail(&mut self, board: &impl Board, ticket: Ticket, status: Status) {
        board.log(Event::Failed { queue: ticket.queue.number(), index: ticket.index, status });
        if board.is_stock() {
            return;
        }
        self.failed_end = self.failed_end.max(ticket.index + 1);

        let (bram, record) = (board.bram(), bram::descriptor(ticket.queue.index()));
        if bram.get::<u32>(record + descriptor::FAILURE) == 0 {
            bram.set(record + descriptor::FAILURE_INDEX, ticket.index);
            fence();
            bram.set(record + descriptor::FAILURE, status.0);
        }
        if let Completion::InSlot = ticket.completion {
            ticket.store(board, slot::RETURN, status.0.into());
        } else if let Some(signal) = ticket.signal(board)
            && signal.get::<u32>(signal::STATUS) == 0
        {
            signal.set(signal::STATUS, status.0);
        }
    }
}

/// All the queues.
#[derive(Debug)]
pub(crate) struct Queues([Queue; bram::QUEUES]);

impl Queues {
    pub(crate) const EMPTY: Self = Self([Queue::EMPTY; bram::QUEUES]);

    /// [`Queue::complete`] on the ticket's own queue.
    #[inline(never)]
    pub(crate) fn complete(&mut self, board: &impl Board, ticket: Ticket, end: Result<(), Status>) {
        self[ticket.queue].complete(board, ticket, end);
    }
}

impl core::ops::Index<QueueId> for Queues {
    type Output = Queue;

    #[inline(always)]
    fn index(&self, id: QueueId) -> &Queue {
        &self.0[id.index()]
    }
}

impl core::ops::IndexMut<QueueId> for Queues {
    #[inline(always)]
    fn index_mut(&mut self, id: QueueId) -> &mut Queue {
        &mut self.0[id.index()]
    }
}
