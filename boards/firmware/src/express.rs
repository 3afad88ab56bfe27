//! The short way for the two packets that hosts send most: a TRANSLATE, and a single row for an
//! idle shim channel.
//!
//! It changes nothing until it knows that the packet is plain and correct. Any other packet it
//! leaves where it is, for the general path, which alone reports errors.

use aie_hal::aql::command::{Command, NdMemcpy, Translate};
use aie_hal::aql::{AgentDispatch, PacketType, SignalHandle};
use aie_hal::mem::{View, fence};
use aie_hal::{Bytes, DeviceAddr, HostAddr};

use crate::Board;
use crate::heap::{Heap, Signal};
use crate::processor::State;
use crate::queue::{self, Completion, Head, QueueId};
use crate::shared::slot;

/// The bits of a packet's first word that hold its type and function.
pub(crate) const KIND: u64 = 0xFFFF_00FF;
pub(crate) const TRANSLATE: u64 = kind_of(Translate::FUNCTION);
pub(crate) const ND_MEMCPY: u64 = kind_of(NdMemcpy::FUNCTION);

const fn kind_of(function: u16) -> u64 {
    (function as u64) << 16 | PacketType::AgentDispatch as u64
}

/// A packet that is free to start, with its heap and its signal.
struct Plain<'a> {
    id: QueueId,
    head: Head,
    heap: Heap,
    signal: Option<(DeviceAddr, View<'a>)>,
}

impl<'a> Plain<'a> {
    #[inline(always)]
    fn take(state: &mut State, board: &'a impl Board, id: QueueId, head: Head) -> Option<Self> {
        if board.is_stock() || !state.queues[id].is_clear(head.is_chained(board)) {
            return None;
        }
        let heap = state.heap(board, id);
        let completion = head.slot.load(board, slot::COMPLETION);
        if completion == SignalHandle::NULL.0 {
            return Some(Self { id, head, heap, signal: None });
        }
        let signal = heap.find_inside(board, HostAddr(completion), Signal::SIZE)?;
        Signal::is_aligned(signal.1).then_some(Self { id, head, heap, signal: Some(signal) })
    }

    /// Counts the packet as started, and as completed too if it is `finished`.
    #[inline(always)]
    fn commit(self, state: &mut State, board: &impl Board, finished: bool) -> u64 {
        if finished {
            queue::notify(board, self.head.slot, self.signal.map(|signal| signal.1), false);
        }
        let queue = &mut state.queues[self.id];
        let index = queue.count_started(self.head.is_chained(board));
        board.log(self.head.event(index));
        if finished {
            queue.retire(board, self.id, index);
        }
        index
    }
}

/// Decodes a packet of which only the first `count` operands matter.
#[inline(always)]
fn operands<C: Command>(board: &impl Board, head: Head, count: usize) -> Option<C> {
    fence();
    let args =
        [0, 1, 2, 3].map(|n| if n < count { head.slot.load(board, slot::arg(n)) } else { 0 });
    C::decode(&AgentDispatch::new(C::FUNCTION, args)).ok()
}

/// Completes the TRANSLATE at the head of queue `id`, if it can take the short way.
#[inline(always)]
pub(crate) fn translate(
    state: &mut State,
    board: &impl Board,
    id: QueueId,
    head: Head,
) -> Option<()> {
    let Translate { address } = operands(board, head, 1)?;
    let plain = Plain::take(state, board, id, head)?;
    head.slot.store(board, slot::RETURN, plain.heap.translate(address, Bytes(1))?.0);
    plain.commit(state, board, true);
    Some(())
}

/// Starts the ND_MEMCPY at `head`, if it can take the short way.
#[inline(always)]
pub(crate) fn single_row(state: &mut State, board: &impl Board, head: Head) -> Option<()> {
    let NdMemcpy { channel, buffer, shape } = operands(board, head, 4)?;
    if shape.outer.iter().any(|dimension| dimension.count != 1) {
        return None;
    }
    let plain = Plain::take(state, board, head.queue(), head)?;
    let (row, _) = plain.heap.find_inside(board, buffer, Bytes(shape.row_bytes.into()))?;
    let running = state.transfers.start_row(board, channel, row, shape.row_bytes)?;

    let signal = plain.signal.map(|(address, _)| Completion::Signal(Signal(address)));
    let index = plain.commit(state, board, running.is_none());
    if let Some(running) = running {
        state.transfers.adopt(running, head.ticket(index, signal.unwrap_or(Completion::Silent)));
    }
    Some(())
}
