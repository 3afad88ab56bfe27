//! Ending packets that have not completed.

use core::ops::Range;

use aie_hal::aql::command::{Cancel, Command, ReadRegister, WriteRegister};
use aie_hal::aql::{Decoded, Packet, Status};

use crate::processor::State;
use crate::queue::{self, QueueId};
use crate::task::Context;
use crate::timer::Timer;
use crate::{Board, Turn};

/// A wait for the queue to complete what was cancelled.
#[derive(Debug)]
pub(crate) struct Cancelling {
    target: QueueId,
    packets: Range<u64>,
    timer: Timer,
}

impl Cancelling {
    pub(crate) fn start(cx: &mut Context<'_, impl Board>, cancel: Cancel) -> Result<Self, Status> {
        let target = QueueId::new(cancel.queue).ok_or(Status::BAD_ARGUMENT)?;
        let is_own = target == cx.ticket.queue;
        let limit = if is_own { cx.ticket.index } else { target.published(cx.board) };
        let packets = apply(cx.board, cx.state, target, cancel, limit);
        Ok(Self { target, packets, timer: Timer::STOPPED })
    }

    pub(crate) fn advance(&mut self, cx: &Context<'_, impl Board>) -> Result<Turn, Status> {
        let (queue, packets) = (&cx.state.queues[self.target], self.packets.clone());
        // Once the oldest packet is among them, nothing keeps the rest from retiring.
        if !packets.contains(&queue.read_index()) && !queue.runs_any(packets) {
            return Ok(Turn::Done);
        }
        // Only a host that takes its doorbell back can make this last.
        self.timer.wait(cx.board)
    }
}

/// Ends what `cancel` covers of the packets of `target` below `limit`, and returns those.
fn apply(
    board: &impl Board,
    state: &mut State,
    target: QueueId,
    cancel: Cancel,
    limit: u64,
) -> Range<u64> {
    let queue = &mut state.queues[target];
    if queue.is_drained() {
        queue.resume(board, target, target.retired(board));
    }
    let packets = queue.cancel(cancel.first..cancel.last.saturating_add(1).min(limit));
    if packets.start > queue.read_index() {
        for index in queue.unstarted(packets.clone()) {
            complete_out_of_turn(board, state, target, index);
        }
    }
    state.transfers.cancel(board, &mut state.queues, target, packets.clone());
    state.checks.cancel(board, &mut state.queues, target, packets.clone());
    packets
}

/// The operands of a packet of queue `id`, if it cancels packets of that same queue.
#[inline(always)]
pub(crate) fn of_own_queue(id: QueueId, packet: Packet) -> Option<Cancel> {
    let cancel = super::operands::<Cancel>(packet).ok()?;
    (super::of(packet) == Some(Cancel::FUNCTION) && cancel.queue == id.number()).then_some(cancel)
}

/// Applies the cancels that wait on a blocked queue for packets ahead of them, since their turn
/// might never come. They still complete in their turn. Says whether there was one.
#[cold]
pub(crate) fn look_ahead(
    board: &impl Board,
    state: &mut State,
    id: QueueId,
    published: u64,
) -> bool {
    let mut found = false;
    for index in state.queues[id].take_unseen(published) {
        let packet = state.queues[id].peek(board, index).packet(board);
        if let Some(cancel) = of_own_queue(id, packet)
            && !state.queues[id].is_cancelled(index)
            && state.heap(board, id).signal(board, packet.completion()).is_ok()
        {
            found |= !apply(board, state, id, cancel, index).is_empty();
        }
    }
    found
}

/// Completes the signal of a packet whose turn may never come. Its slot is left invalid, and the
/// queue passes over it when it gets there. A register packet's slot stays valid, so it must wait.
fn complete_out_of_turn(board: &impl Board, state: &mut State, id: QueueId, index: u64) {
    let head = state.queues[id].peek(board, index);
    let packet = head.packet(board);
    match packet.decode() {
        Decoded::Invalid => {}
        Decoded::AgentDispatch(call)
            if matches!(call.function, ReadRegister::FUNCTION | WriteRegister::FUNCTION) => {}
        _ => {
            let signal = state.heap(board, id).signal(board, packet.completion());
            let signal = signal.ok().flatten().and_then(|signal| signal.view(board));
            queue::report(signal, Status::CANCELLED);
            queue::notify(board, head.slot, signal, false);
        }
    }
}
