//! The packet loop.

use aie_hal::HostAddr;
use aie_hal::aql::Status;
use aie_hal::aql::bram::csr;
use aie_hal::aql::command::{Command, ReadRegister, SetHeap, TileRange, WriteRegister};

use crate::copier::Copier;
use crate::function::{self, Started, cancel, observer};
use crate::guards::Checks;
use crate::heap::Heap;
use crate::queue::{Completion, QueueId, Queues, Ticket};
use crate::shared::Fields;
use crate::task::{Context, Running};
use crate::transfer::Transfers;
use crate::{Board, BootError, boot};

/// How many packets one queue may start before the next has its turn.
const BURST: usize = 16;

/// What a [`Processor::step`] found. Of several findings it reports the last in this list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Activity {
    /// There is no packet to serve.
    Idle,
    /// Packets wait, and will for ever unless the array or the host does something.
    Blocked,
    /// A packet waits for something that time may bring, if only its deadline.
    Waiting,
    /// Work was done.
    Progress,
}

/// What packet functions share. The order is kept, so that the large tables come last.
#[derive(Debug)]
#[repr(C)]
pub(crate) struct State {
    pub(crate) queues: Queues,
    pub(crate) heaps: [Heap; QueueId::TABLE],
    pub(crate) segment: TileRange,
    pub(crate) copier: Copier,
    pub(crate) transfers: Transfers,
    pub(crate) checks: Checks,
}

/// The command processor. It holds some 64 KiB of tables, so a small stack may want it in a static.
#[derive(Debug)]
#[repr(C)]
pub struct Processor {
    /// The packet that holds up each queue.
    running: [Option<Running>; QueueId::TABLE],
    /// A bit for each of those that there is.
    held: u8,
    state: State,
}

impl Default for Processor {
    fn default() -> Self {
        Self::new()
    }
}

impl Processor {
    /// A processor with nothing to do. [`boot`](Self::boot) it once before the first step.
    pub const fn new() -> Self {
        let nowhere = aie_hal::TileId::shim(aie_hal::Col(0));
        Self {
            state: State {
                queues: Queues::EMPTY,
                heaps: [Heap::UNSET; QueueId::TABLE],
                segment: TileRange { first: nowhere, cols: 0, rows: 0 },
                copier: Copier::IDLE,
                transfers: Transfers::IDLE,
                checks: Checks::NONE,
            },
            running: [const { None }; QueueId::TABLE],
            held: 0,
        }
    }

    /// Stops the DMA engines, lays out BRAM and turns on the array's clocks. Hosts may submit once
    /// it returns. Booting again forgets all packets, as a restart of the firmware would.
    ///
    /// # Errors
    /// If the board's memory is too short or misaligned.
    pub fn boot(&mut self, board: &impl Board) -> Result<(), BootError> {
        boot::check(board)?;
        *self = Self::new();
        boot::boot(board);
        Ok(())
    }

    /// Gives each queue, each long-running packet and each busy DMA channel one short turn.
    pub fn step(&mut self, board: &impl Board) -> Activity {
        let mut activity = Activity::Idle;
        for id in QueueId::all() {
            let (published, read) = (id.published(board), id.retired(board));
            if published > read && (!board.is_stock() || self.stock_serves(id)) {
                activity = activity.max(self.serve(board, id, published, read));
            }
        }
        if self.held != 0 {
            for id in QueueId::all() {
                activity = activity.max(self.advance(board, id));
            }
        }
        if self.state.transfers.is_busy() {
            activity = activity.max(self.state.transfers.poll(board, &mut self.state.queues));
        }
        if !self.state.checks.is_empty() {
            activity = activity.max(self.state.checks.poll(board, &mut self.state.queues));
        }
        activity
    }

    /// The vendor's firmware polls two queues, and the first only while the second is at rest.
    fn stock_serves(&self, id: QueueId) -> bool {
        id == QueueId::FIRST_USER
            || id == QueueId::ADMIN && self.state.queues[QueueId::FIRST_USER].is_drained()
    }

    /// Gives the packet that holds up a queue one turn.
    #[inline(never)]
    fn advance(&mut self, board: &impl Board, id: QueueId) -> Activity {
        let Some(running) = &mut self.running[id.index()] else { return Activity::Idle };
        running.advance(board, &mut self.state).unwrap_or_else(|| {
            self.running[id.index()] = None;
            self.held &= !(1 << id.index());
            Activity::Progress
        })
    }

    /// Gives its turn to a queue that has not retired all that it has `published`.
    fn serve(&mut self, board: &impl Board, id: QueueId, published: u64, read: u64) -> Activity {
        if self.state.queues[id].is_drained() {
            self.state.queues[id].resume(board, id, read);
        }
        let mut started = 0;
        while started < BURST && self.start_next(board, id, published) {
            started += 1;
        }
        let may_cancel = !board.is_stock() && id != QueueId::OBSERVER;
        if started > 0 || may_cancel && cancel::look_ahead(board, &mut self.state, id, published) {
            Activity::Progress
        } else {
            Activity::Blocked
        }
    }

    /// Returns `false` if there is no next packet, or it has to stay in its slot for now.
    #[inline(never)]
    fn start_next(&mut self, board: &impl Board, id: QueueId, published: u64) -> bool {
        let queue = &mut self.state.queues[id];
        if self.held & 1 << id.index() != 0 || !queue.has_next(published) {
            return false;
        }
        let head = queue.head(board);
        let packet = head.packet(board);
        // A cancel of its own queue must not be aborted by the failures that it causes.
        let chained = head.is_chained(board) && cancel::of_own_queue(id, packet).is_none();
        let mut verdict = queue.verdict(chained);
        let must_wait = match head.is_invalid() {
            true => verdict != Err(Status::CANCELLED),
            false => chained && !queue.is_drained(),
        };
        if must_wait {
            return false;
        }
        let index = queue.count_started(chained);
        let ticket = head.ticket(index, queue.timing);
        if head.is_invalid() {
            // The rest of the slot is left from an earlier packet, its signal too.
            self.state.queues.complete(board, ticket, verdict);
            return true;
        }
        board.log(head.event(index));
        if id == QueueId::OBSERVER {
            core::hint::cold_path();
            verdict = verdict.and_then(|()| observer::permit(board, packet));
        }

        let mut heap = self.state.heap(board, id);
        match function::of(packet) {
            Some(ReadRegister::FUNCTION | WriteRegister::FUNCTION) => {
                let ticket = Ticket { completion: Completion::InSlot, ..ticket };
                let end = verdict.and_then(|()| function::register(board, &ticket, packet));
                self.state.queues.complete(board, ticket, end);
                return true;
            }
            // Before the signal is looked for, since that lies in the new heap.
            Some(SetHeap::FUNCTION) if !board.is_stock() => {
                let moved = verdict.and_then(|()| function::moved_heap(board, heap, packet));
                verdict = moved.map(|moved| heap = moved);
            }
            _ => {}
        }
        let mut cx = Context { board, ticket, heap, state: &mut self.state };
        let running = &mut self.running[id.index()];
        match cx.arm(&packet).and(verdict).and_then(|()| function::start(&mut cx, packet, running))
        {
            Ok(Started::Running) => {
                self.held |= 1 << id.index();
                self.advance(board, id);
            }
            Ok(Started::Pending) => {}
            end => cx.state.queues.complete(board, cx.ticket, end.map(drop)),
        }
        true
    }
}

impl State {
    /// The queue's heap, which starts afresh whenever the host has written another address.
    pub(crate) fn heap(&mut self, board: &impl Board, id: QueueId) -> Heap {
        let owner = id.heap_owner().index();
        let (heap, host) = (&mut self.heaps[owner], HostAddr(board.bram().get(csr::heap(owner))));
        if host != heap.host {
            *heap = Heap::at(board, host);
        }
        *heap
    }
}
