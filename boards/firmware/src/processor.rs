//! The packet loop.

use aie_hal::HostAddr;
use aie_hal::aql::bram::{self, csr, signal};
use aie_hal::aql::command::{Command, ReadRegister, SetHeap, TileRange, WriteRegister};
use aie_hal::aql::{Decoded, Header, Packet, PacketType, Status};
use aie_hal::mem::fence;

use crate::copier::Copier;
use crate::function::{self, Started};
use crate::heap::Heap;
use crate::queue::{Completion, QueueId, Queues, Ticket};
use crate::shared::Fields;
use crate::task::{Context, Running};
use crate::transfer::Transfers;
use crate::{Board, Event};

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

/// What packet functions share.
#[derive(Debug)]
pub(crate) struct State {
    pub(crate) queues: Queues,
    pub(crate) heaps: [Heap; bram::QUEUES],
    pub(crate) segment: TileRange,
    pub(crate) copier: Copier,
    pub(crate) transfers: Transfers,
}

/// The command processor. It holds some 32 KiB of tables, so a small stack may want it in a static.
#[derive(Debug)]
pub struct Processor {
    state: State,
    /// The packet that holds up each queue.
    running: [Option<Running>; bram::QUEUES],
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
                heaps: [Heap::UNSET; bram::QUEUES],
                segment: TileRange { first: nowhere, cols: 0, rows: 0 },
                copier: Copier::IDLE,
                transfers: Transfers::IDLE,
            },
            running: [const { None }; bram::QUEUES],
        }
    }

    /// Lays out BRAM and turns on the array's clocks. Hosts may submit once it returns.
    pub fn boot(&mut self, board: &impl Board) {
        crate::boot::boot(board);
    }

    /// Gives each queue and each busy DMA channel one short turn.
    #[inline]
    pub fn step(&mut self, board: &impl Board) -> Activity {
        let mut activity = Activity::Idle;
        for id in QueueId::all() {
            if board.is_stock() && !self.stock_serves(id) {
                continue;
            }
            let published = id.published(board);
            let queue = &mut self.state.queues[id];
            if queue.is_drained() {
                let read = id.retired(board);
                if published <= read {
                    continue;
                }
                queue.resume(board, id, read);
            }
            activity = activity.max(self.serve(board, id, published));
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

    #[inline(always)]
    fn serve(&mut self, board: &impl Board, id: QueueId, published: u64) -> Activity {
        let mut activity = Activity::Blocked;
        for _ in 0..BURST {
            if let Some(running) = &mut self.running[id.index()] {
                match running.advance(board, &mut self.state) {
                    Some(unfinished) => return activity.max(unfinished),
                    None => self.running[id.index()] = None,
                }
            } else if !self.start_next(board, id, published) {
                break;
            }
            activity = Activity::Progress;
        }
        activity
    }

    /// Starts the queue's next packet, if there is one that may start.
    #[inline(always)]
    fn start_next(&mut self, board: &impl Board, id: QueueId, published: u64) -> bool {
        let queue = &mut self.state.queues[id];
        let Some(mut ticket) = queue.peek(id, published) else { return false };
        let first = ticket.load(board, 0);
        let header = Header(first as u16);
        let chained = header.barrier() && !board.is_stock();
        if header.packet_type() == Some(PacketType::Invalid) {
            return queue.skip_if_cancelled(board, ticket);
        }
        if chained && !queue.is_drained() {
            return false;
        }
        fence();
        // Word 6 is reserved in every layout.
        let word = |n: usize| ticket.load(board, 8 * n);
        let packet = Packet([first, word(1), word(2), word(3), word(4), word(5), 0, word(7)]);
        let verdict = queue.start(chained);
        board.log(Event::Started { queue: id.number(), index: ticket.index, packet: &packet });

        let end = match self.launch(board, &mut ticket, packet, verdict) {
            Ok(Started::Pending) => return true,
            Ok(Started::Done) => Ok(()),
            Err(status) => Err(status),
        };
        self.state.queues[id].complete(board, ticket, end);
        true
    }

    /// Finds the packet's signal, and runs the packet if `verdict` allows.
    #[inline(always)]
    fn launch<B: Board>(
        &mut self,
        board: &B,
        ticket: &mut Ticket,
        packet: Packet,
        mut verdict: Result<(), Status>,
    ) -> Result<Started, Status> {
        let owner = ticket.queue.heap_owner().index();
        let heap = &mut self.state.heaps[owner];
        let host = HostAddr(board.bram().get(csr::heap(owner)));
        if host != heap.host {
            *heap = Heap::at(host);
        }

        let decoded = packet.decode();
        if let Decoded::AgentDispatch(call) = &decoded {
            match call.function {
                ReadRegister::FUNCTION | WriteRegister::FUNCTION => {
                    ticket.completion = Completion::InSlot;
                    verdict?;
                    return function::register(board, ticket, call).map(|()| Started::Done);
                }
                // Before the signal is looked for, since that lies in the new heap.
                SetHeap::FUNCTION if !board.is_stock() => {
                    verdict = verdict.and_then(|()| function::set_heap(board, heap, call));
                }
                _ => {}
            }
        }
        if let Some(signal) = heap.signal(board, packet.completion())? {
            ticket.completion = Completion::Signal(signal);
        }
        if ticket.timed
            && let Some(signal) = ticket.signal(board)
        {
            signal.set(signal::START, board.ticks());
        }
        verdict?;

        let mut cx = Context { board, ticket: *ticket, heap: *heap, state: &mut self.state };
        function::start(&mut cx, decoded, &mut self.running[ticket.queue.index()])
    }
}
