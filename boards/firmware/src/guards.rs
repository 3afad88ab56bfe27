//! CHECK_GUARDS: packets that wait for the rest of their job, while later packets start.

use core::ops::Range;

use aie_hal::aql::Status;
use aie_hal::aql::bram::signal;
use aie_hal::aql::command::{CheckGuards, Guard};
use aie_hal::bus::ReadBus;
use aie_hal::mem::fence;
use aie_hal::{Bytes, DeviceAddr};

use crate::array;
use crate::heap::Heap;
use crate::queue::{Completion, QueueId, Queues, Slot, Ticket};
use crate::shared::{Fields, slot};
use crate::{Activity, Board, Turn};

const ENTRY_BYTES: u64 = 8;
const ENTRIES_PER_TURN: usize = 64;

#[derive(Clone, Copy, Debug)]
struct Check {
    ticket: Ticket,
    table: DeviceAddr,
    count: u32,
    /// How many entries have been found intact.
    checked: u32,
}

impl Check {
    fn advance(&mut self, board: &impl Board) -> Result<Turn, Status> {
        let len = Bytes(ENTRY_BYTES * u64::from(self.count));
        let table = board.memory(self.table, len).ok_or(Status::BAD_ADDRESS)?;
        for entry in (self.checked..self.count).take(ENTRIES_PER_TURN) {
            let guard = Guard::from_bits(table.load(entry as usize * ENTRY_BYTES as usize)?);
            compare(board, guard)
                .inspect_err(|_| self.ticket.store(board, slot::RETURN, entry.into()))?;
            self.checked = entry + 1;
        }
        Ok(if self.checked == self.count { Turn::Done } else { Turn::Progress })
    }
}

fn compare(board: &impl Board, guard: Guard) -> Result<(), Status> {
    let chip = array::chip(board);
    let (tile, address) = array::place(board, guard.address.0.into(), 4, 0)?;
    let memory = chip.kind(tile).map_or(Bytes(0), |kind| chip.data_memory(kind));
    if u64::from(address.0) % chip.tile_span().0 >= memory.0 {
        Err(Status::BAD_ADDRESS)
    } else if board.array().read(address)? == guard.value {
        Ok(())
    } else {
        Err(Status::STACK_OVERFLOW)
    }
}

/// The checks that have started and not completed.
#[derive(Debug)]
pub(crate) struct Checks {
    /// A bit for each slot that holds one, by [`Slot::index`].
    pending: [u64; QueueId::TABLE],
    count: u16,
    checks: [Check; Slot::TABLE],
}

impl Checks {
    pub(crate) const NONE: Self = {
        let check = Check { ticket: Ticket::BLANK, table: DeviceAddr(0), count: 0, checked: 0 };
        Self { pending: [0; QueueId::TABLE], count: 0, checks: [check; Slot::TABLE] }
    };

    pub(crate) fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// Checks a packet's operands and keeps it. It is completed from here on.
    pub(crate) fn submit(
        &mut self,
        board: &impl Board,
        heap: &Heap,
        ticket: Ticket,
        CheckGuards { table, count }: CheckGuards,
    ) -> Result<(), Status> {
        if count == 0 {
            return Err(Status::BAD_LENGTH);
        }
        let table = heap.locate(board, table, Bytes(ENTRY_BYTES * u64::from(count)))?;
        if !table.0.is_multiple_of(ENTRY_BYTES) {
            return Err(Status::MISALIGNED);
        }
        let place = ticket.slot.index();
        self.checks[place] = Check { ticket, table, count, checked: 0 };
        self.pending[place / 64] |= 1 << (place % 64);
        self.count += 1;
        Ok(())
    }

    /// Gives a turn to each check whose job is otherwise complete.
    #[inline(never)]
    pub(crate) fn poll(&mut self, board: &impl Board, queues: &mut Queues) -> Activity {
        let mut activity = Activity::Blocked;
        for place in self.places() {
            if self.is_due(board, &self.checks[place].ticket) {
                activity = Activity::Progress;
                match self.checks[place].advance(board) {
                    Ok(Turn::Progress | Turn::Waiting) => {}
                    end => self.complete(board, queues, place, end.map(drop)),
                }
            }
        }
        activity
    }

    /// Cancels the checks among the `packets` of `queue`.
    pub(crate) fn cancel(
        &mut self,
        board: &impl Board,
        queues: &mut Queues,
        queue: QueueId,
        packets: Range<u64>,
    ) {
        for place in self.places() {
            let ticket = &self.checks[place].ticket;
            if ticket.queue == queue && packets.contains(&ticket.index) {
                self.complete(board, queues, place, Err(Status::CANCELLED));
            }
        }
    }

    /// Whether nothing but checks has yet to decrement the packet's signal.
    fn is_due(&self, board: &impl Board, ticket: &Ticket) -> bool {
        let (Completion::Signal(own), Some(view)) = (ticket.completion, ticket.signal(board))
        else {
            return true;
        };
        let value = view.get::<i64>(signal::VALUE);
        let shares = |&place: &usize| matches!(self.checks[place].ticket.completion, Completion::Signal(it) if it.0 == own.0);
        // The first comparison usually spares the search.
        let due =
            value <= self.count.into() && value <= self.places().filter(shares).count() as i64;
        fence();
        due
    }

    #[inline(never)]
    fn places(&self) -> impl Iterator<Item = usize> + use<> {
        self.pending.into_iter().enumerate().flat_map(|(word, mut set)| {
            core::iter::from_fn(move || {
                let lowest = (set != 0).then(|| 64 * word + set.trailing_zeros() as usize);
                set &= set.wrapping_sub(1);
                lowest
            })
        })
    }

    #[inline(never)]
    fn complete(
        &mut self,
        board: &impl Board,
        queues: &mut Queues,
        place: usize,
        end: Result<(), Status>,
    ) {
        self.pending[place / 64] &= !(1 << (place % 64));
        self.count -= 1;
        queues.complete(board, self.checks[place].ticket, end);
    }
}
