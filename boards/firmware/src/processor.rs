//! The packet loop.

use aie_hal::HostAddr;
use aie_hal::aql::bram::csr;
use aie_hal::aql::command::{Command, ReadRegister, SetHeap, TileRange, WriteRegister};
use aie_hal::aql::{Decoded, Status};

use crate::copier::Copier;
use crate::function::{self, Started};
use crate::heap::Heap;
use crate::queue::{Completion, Head, QueueId, Queues, Ticket};
use crate::shared::Fields;
use crate::task::{Context, Running};
use crate::transfer::Transfers;
use crate::{Board, BootError, boot, express};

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

/// What packet functions share. The order is kept, to give the busiest fields short offsets.
#[derive(Debug)]
#[repr(C)]
pub(crate) struct State {
    pub(crate) queues: Queues,
    pub(crate) heaps: [Heap; QueueId::TABLE],
    pub(crate) segment: TileRange,
    pub(crate) copier: Copier,
    pub(crate) transfers: Transfers,
}

/// The command processor. It holds some 40 KiB of tables, so a small stack may want it in a static.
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
    #[inline]
    pub fn step(&mut self, board: &impl Board) -> Activity {
        let mut activity = Activity::Idle;
        for id in QueueId::all() {
            let (published, read) = (id.published(board), id.retired(board));
            if published > read && (!board.is_stock() || self.stock_serves(id)) {
                let started = self.start_next(board, id, published, read);
                activity =
                    activity.max(if started { Activity::Progress } else { Activity::Blocked });
                if started {
                    self.start_more(board, id, published);
                }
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

    /// Starts the next packet of a queue that has not retired all it has `published`, if that
    /// packet may start.
    #[inline(never)]
    fn start_next(&mut self, board: &impl Board, id: QueueId, published: u64, read: u64) -> bool {
        let queue = &mut self.state.queues[id];
        if queue.is_drained() {
            queue.resume(board, id, read);
        } else if self.held & 1 << id.index() != 0 || !queue.has_next(published) {
            return false;
        }
        let head = queue.head(board);
        match head.first_word & express::KIND {
            express::TRANSLATE
                if express::translate(&mut self.state, board, id, head).is_some() =>
            {
                true
            }
            express::ND_MEMCPY => self.start_transfer(board, head),
            _ => self.start(board, head),
        }
    }

    /// The rest of a queue's turn.
    #[inline(never)]
    fn start_more(&mut self, board: &impl Board, id: QueueId, published: u64) {
        for _ in 1..BURST {
            let queue = &self.state.queues[id];
            if !queue.has_next(published)
                || !self.start_next(board, id, published, queue.read_index())
            {
                break;
            }
        }
    }

    #[inline(never)]
    fn start_transfer(&mut self, board: &impl Board, head: Head) -> bool {
        express::single_row(&mut self.state, board, head).is_some() || self.start(board, head)
    }

    /// The general path. Returns `false` if the packet has to stay in its slot for now.
    #[inline(never)]
    fn start(&mut self, board: &impl Board, head: Head) -> bool {
        let (queue, chained) = (&mut self.state.queues[head.queue()], head.is_chained(board));
        let mut verdict = queue.verdict(chained);
        let must_wait = match head.is_invalid() {
            true => verdict != Err(Status::CANCELLED),
            false => chained && !queue.is_drained(),
        };
        if must_wait {
            return false;
        }
        let index = queue.count_started(chained);
        let ticket = Ticket { timed: queue.timing, ..head.ticket(index, Completion::Silent) };
        if head.is_invalid() {
            // The rest of the slot is left from an earlier packet, its signal too.
            self.state.queues.complete(board, ticket, verdict);
            return true;
        }
        let packet = head.packet(board);
        board.log(head.event(index));

        let heap = self.state.heap(board, head.queue());
        let mut cx = Context { board, ticket, heap, state: &mut self.state };
        if let Decoded::AgentDispatch(call) = packet.decode() {
            match call.function {
                ReadRegister::FUNCTION | WriteRegister::FUNCTION => {
                    let ticket = Ticket { completion: Completion::InSlot, ..ticket };
                    let end = verdict.and_then(|()| function::register(board, &ticket, &call));
                    self.state.queues.complete(board, ticket, end);
                    return true;
                }
                // Before the signal is looked for, since that lies in the new heap.
                SetHeap::FUNCTION if !board.is_stock() => {
                    verdict = verdict.and_then(|()| function::set_heap(&mut cx, &call));
                }
                _ => {}
            }
        }
        match cx.arm(&packet).and(verdict).and_then(|()| function::start(&mut cx, packet.decode()))
        {
            Ok(Started::Task(task)) => {
                let running = Running { task, ticket: cx.ticket, heap: cx.heap };
                self.running[head.queue().index()] = Some(running);
                self.held |= 1 << head.queue().index();
                self.advance(board, head.queue());
            }
            Ok(Started::Transfer) => {}
            end => cx.state.queues.complete(board, cx.ticket, end.map(drop)),
        }
        true
    }
}

impl State {
    /// The queue's heap, which starts afresh whenever the host has written another address.
    #[inline(always)]
    pub(crate) fn heap(&mut self, board: &impl Board, id: QueueId) -> Heap {
        let owner = id.heap_owner().index();
        let (heap, host) = (&mut self.heaps[owner], HostAddr(board.bram().get(csr::heap(owner))));
        if host != heap.host {
            *heap = Heap::at(board, host);
        }
        *heap
    }
}
