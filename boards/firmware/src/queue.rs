//! One ring: which packets have started, which have ended, and how the host is told.

use core::num::NonZeroU64;
use core::ops::Range;

use aie_hal::aql::bram::{self, descriptor, signal};
use aie_hal::aql::{Header, Packet, PacketType, Status};
use aie_hal::mem::{View, fence};

use crate::heap::Signal;
use crate::shared::{Fields, slot};
use crate::{Board, Event};

/// The number of a queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct QueueId(u8);

impl QueueId {
    /// A power of two, so that a mask proves an index to be in bounds.
    pub(crate) const TABLE: usize = bram::QUEUES.next_power_of_two();
    pub(crate) const ADMIN: Self = Self(0);
    pub(crate) const FIRST_USER: Self = Self(1);
    pub(crate) const OBSERVER: Self = Self(bram::OBSERVER_QUEUE as u8);

    pub(crate) fn new(number: u8) -> Option<Self> {
        (usize::from(number) < bram::QUEUES).then_some(Self(number))
    }

    pub(crate) fn all() -> impl Iterator<Item = Self> {
        (0..bram::QUEUES as u8).map(Self)
    }

    pub(crate) const fn number(self) -> u8 {
        self.0
    }

    /// Its place in a table of [`TABLE`](Self::TABLE) entries.
    pub(crate) fn index(self) -> usize {
        usize::from(self.0) % Self::TABLE
    }

    /// The queue whose heap this one uses.
    pub(crate) fn heap_owner(self) -> Self {
        Self(self.0.max(Self::FIRST_USER.0))
    }

    /// How many packets the host has published.
    pub(crate) fn published(self, board: &impl Board) -> u64 {
        board.bram().get::<u64>(bram::doorbell(self.index())).wrapping_add(1)
    }

    /// The read index as BRAM has it.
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

/// A slot of a ring, as its offset in BRAM.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Slot(u32);

impl Slot {
    /// The size of a table that [`index`](Self::index) fits.
    pub(crate) const TABLE: usize = QueueId::TABLE * bram::SLOTS as usize;

    /// A number that no other slot of any ring has.
    pub(crate) fn index(self) -> usize {
        const { assert!(bram::ring(0).is_multiple_of(Self::TABLE * Packet::BYTES)) };
        self.0 as usize / Packet::BYTES % Self::TABLE
    }

    /// The mask proves the alignment and the bounds to the optimiser.
    fn offset(self) -> usize {
        self.0 as usize & ((bram::SIZE / 2 - 1) & !(Packet::BYTES - 1))
    }

    pub(crate) fn load(self, board: &impl Board, offset: usize) -> u64 {
        board.bram().get(self.offset() + offset)
    }

    pub(crate) fn store(self, board: &impl Board, offset: usize, value: u64) {
        board.bram().set(self.offset() + offset, value);
    }
}

/// The next packet of a queue, of which only the first word has been read.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Head {
    pub(crate) slot: Slot,
    pub(crate) first_word: u64,
}

impl Head {
    pub(crate) fn queue(self) -> QueueId {
        QueueId((self.slot.index() / bram::SLOTS as usize) as u8)
    }

    pub(crate) fn event(self, index: u64) -> Event {
        let (header, function) = (Header(self.first_word as u16), (self.first_word >> 16) as u16);
        Event::Started { queue: self.queue().number(), index, header, function }
    }

    pub(crate) fn is_chained(self, board: &impl Board) -> bool {
        Header(self.first_word as u16).barrier() && !board.is_stock()
    }

    pub(crate) fn is_invalid(self) -> bool {
        Header(self.first_word as u16).packet_type() == Some(PacketType::Invalid)
    }

    /// Copies the packet out of its slot. Word 6 is reserved in every layout.
    #[inline(always)]
    pub(crate) fn packet(self, board: &impl Board) -> Packet {
        fence();
        let word = |n: usize| self.slot.load(board, 8 * n);
        Packet([self.first_word, word(1), word(2), word(3), word(4), word(5), 0, word(7)])
    }

    pub(crate) fn ticket(self, index: u64, timed: bool) -> Ticket {
        Ticket {
            queue: self.queue(),
            slot: self.slot,
            timed,
            index,
            completion: Completion::Silent,
        }
    }
}

/// A packet that has started and must be completed once.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ticket {
    pub(crate) queue: QueueId,
    pub(crate) slot: Slot,
    pub(crate) timed: bool,
    pub(crate) index: u64,
    pub(crate) completion: Completion,
}

impl Ticket {
    pub(crate) const BLANK: Self = Self {
        queue: QueueId::ADMIN,
        slot: Slot(0),
        timed: false,
        index: 0,
        completion: Completion::Silent,
    };

    /// Puts part of a reply into the slot.
    pub(crate) fn store(&self, board: &impl Board, offset: usize, value: u64) {
        self.slot.store(board, offset, value);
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
    size: NonZeroU64,
    /// The ring's first slot.
    ring: Slot,
    /// The last packet that started without the barrier bit.
    chain_start: u64,
    /// One past the highest index that has failed.
    failed_end: u64,
    /// One past the highest index that was cancelled.
    cancel_end: u64,
    /// Bit `n` is set if packet `cancel_end - 1 - n` was cancelled.
    cancelled: u64,
    /// Packets below this index have been searched for cancels.
    seen: u64,
    pub(crate) timing: bool,
}

impl Queue {
    const FULL_SIZE: NonZeroU64 = NonZeroU64::new(bram::SLOTS as u64).unwrap();
    const EMPTY: Self = Self {
        read: 0,
        next: 0,
        done: 0,
        size: Self::FULL_SIZE,
        ring: Slot(0),
        chain_start: 0,
        failed_end: 0,
        cancel_end: 0,
        cancelled: 0,
        seen: 0,
        timing: false,
    };

    /// Whether every packet that started has retired.
    pub(crate) fn is_drained(&self) -> bool {
        self.read == self.next
    }

    pub(crate) fn read_index(&self) -> u64 {
        self.read
    }

    /// Takes up a drained queue from where BRAM says that it is: a new host may have moved it.
    pub(crate) fn resume(&mut self, board: &impl Board, id: QueueId, read: u64) {
        if read != self.read {
            core::hint::cold_path();
            let Self { ring, timing, .. } = *self;
            *self = Self { read, next: read, chain_start: read, ring, timing, ..Self::EMPTY };
        }
        self.seen = read;
        let size: u32 = board.bram().get(bram::descriptor(id.index()) + descriptor::SIZE);
        let size = NonZeroU64::new(size.into()).filter(|&size| size <= Self::FULL_SIZE);
        self.size = size.unwrap_or(Self::FULL_SIZE);
    }

    /// Whether another packet is among the `published`, in a slot of its own.
    pub(crate) fn has_next(&self, published: u64) -> bool {
        self.next < published && self.next - self.read < self.size.get()
    }

    /// The next packet, which there must be.
    pub(crate) fn head(&self, board: &impl Board) -> Head {
        self.peek(board, self.next)
    }

    /// A published packet that has not started.
    pub(crate) fn peek(&self, board: &impl Board, index: u64) -> Head {
        let place = (index % self.size) as u32;
        let slot = Slot(self.ring.0.wrapping_add(place.wrapping_mul(Packet::BYTES as u32)));
        Head { slot, first_word: slot.load(board, 0) }
    }

    /// Whether the next packet may run.
    pub(crate) fn verdict(&self, chained: bool) -> Result<(), Status> {
        if self.is_cancelled(self.next) {
            Err(Status::CANCELLED)
        } else if chained && self.failed_end > self.chain_start {
            Err(Status::ABORTED)
        } else {
            Ok(())
        }
    }

    /// Counts the next packet as started, and returns its index.
    pub(crate) fn count_started(&mut self, chained: bool) -> u64 {
        let index = self.next;
        self.next = index + 1;
        if !chained {
            self.chain_start = index;
        }
        index
    }

    /// Cancels those of `packets` that the ring holds, and returns them.
    pub(crate) fn cancel(&mut self, packets: Range<u64>) -> Range<u64> {
        let end = packets.end.min(self.read.saturating_add(self.size.get()));
        let held = packets.start.max(self.read).min(end)..end;
        for index in held.clone() {
            while self.cancel_end <= index {
                // Marks below the read index are spent, so a long gap is skipped.
                (self.cancel_end, self.cancelled) =
                    (self.cancel_end.max(self.read) + 1, self.cancelled << 1);
            }
            self.cancelled |= self.cancel_bit(index);
        }
        held
    }

    /// Whether a packet that has not retired was cancelled.
    pub(crate) fn is_cancelled(&self, index: u64) -> bool {
        index < self.cancel_end && self.cancelled & self.cancel_bit(index) != 0
    }

    fn cancel_bit(&self, index: u64) -> u64 {
        1 << ((self.cancel_end - 1 - index) % u64::from(u64::BITS))
    }

    /// Those of `packets` that have not started.
    pub(crate) fn unstarted(&self, packets: Range<u64>) -> Range<u64> {
        packets.start.max(self.next)..packets.end
    }

    /// The waiting packets among the `published` that no earlier call returned.
    pub(crate) fn take_unseen(&mut self, published: u64) -> Range<u64> {
        let end = published.min(self.read.saturating_add(self.size.get()));
        let seen = core::mem::replace(&mut self.seen, end);
        self.unstarted(seen..end)
    }

    /// Whether any of `packets` has started and not completed.
    pub(crate) fn runs_any(&self, packets: Range<u64>) -> bool {
        let is_done = |index| self.done >> ((index - self.read) % u64::from(u64::BITS)) & 1 != 0;
        !(packets.start.max(self.read)..packets.end.min(self.next)).all(is_done)
    }

    /// Marks a packet as completed, and retires all that are so in a row.
    #[inline(always)]
    fn retire(&mut self, board: &impl Board, id: QueueId, index: u64) {
        self.done |= 1 << ((index - self.read) % u64::from(u64::BITS));
        let finished = self.done.trailing_ones();
        if finished > 0 {
            self.done = self.done.unbounded_shr(finished);
            self.read += u64::from(finished);
            fence();
            board.bram().set(bram::descriptor(id.index()) + descriptor::READ_INDEX, self.read);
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
        } else {
            report(ticket.signal(board), status);
        }
    }
}

/// Puts a failure into a signal, unless that has one already.
pub(crate) fn report(signal: Option<View<'_>>, status: Status) {
    if let Some(signal) = signal.filter(|signal| signal.get::<u32>(signal::STATUS) == 0) {
        signal.set(signal::STATUS, status.0);
    }
}

/// Frees a packet's slot and decrements its signal.
#[inline(always)]
pub(crate) fn notify(board: &impl Board, slot: Slot, signal: Option<View<'_>>, timed: bool) {
    // Header and function at once.
    board.bram().set(slot.offset(), u32::from(Header::INVALID.0));
    if let Some(signal) = signal.filter(|_| !board.drops_completion()) {
        if timed {
            signal.set(signal::END, board.ticks());
        }
        fence();
        signal.set(signal::VALUE, signal.get::<i64>(signal::VALUE).wrapping_sub(1));
    }
}

/// All the queues.
#[derive(Debug)]
pub(crate) struct Queues([Queue; QueueId::TABLE]);

impl Queues {
    pub(crate) const EMPTY: Self = {
        let (mut queues, mut n) = ([Queue::EMPTY; QueueId::TABLE], 0);
        while n < queues.len() {
            queues[n].ring = Slot(bram::ring(n) as u32);
            n += 1;
        }
        Self(queues)
    };

    /// [`complete`](Self::complete) for a packet that takes a signal and has succeeded.
    #[inline(always)]
    pub(crate) fn succeed(&mut self, board: &impl Board, ticket: &Ticket) {
        notify(board, ticket.slot, ticket.signal(board), ticket.timed);
        self[ticket.queue].retire(board, ticket.queue, ticket.index);
    }

    /// Tells the host that a packet has ended.
    pub(crate) fn complete(&mut self, board: &impl Board, ticket: Ticket, end: Result<(), Status>) {
        let queue = &mut self[ticket.queue];
        if let Err(status) = end {
            queue.fail(board, ticket, status);
        }
        if !matches!(ticket.completion, Completion::InSlot) {
            notify(board, ticket.slot, ticket.signal(board), ticket.timed);
        } else if !board.drops_completion() {
            fence();
            let count = ticket.slot.load(board, slot::COMPLETION);
            ticket.store(board, slot::COMPLETION, count.wrapping_sub(1));
        }
        queue.retire(board, ticket.queue, ticket.index);
    }
}

impl core::ops::Index<QueueId> for Queues {
    type Output = Queue;

    fn index(&self, id: QueueId) -> &Queue {
        &self.0[id.index()]
    }
}

impl core::ops::IndexMut<QueueId> for Queues {
    fn index_mut(&mut self, id: QueueId) -> &mut Queue {
        &mut self.0[id.index()]
    }
}
