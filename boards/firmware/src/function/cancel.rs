//! Ending packets of another queue.

use core::ops::Range;

use aie_hal::aql::command::{Cancel, Command, ReadRegister, WriteRegister};
use aie_hal::aql::{Decoded, Status};

use crate::queue::{self, QueueId};
use crate::task::Context;
use crate::timer::Timer;
use crate::{Board, Turn};

/// A wait for the other queue to complete what was cancelled.
#[derive(Debug)]
pub(crate) struct Cancelling {
    target: QueueId,
    packets: Range<u64>,
    timer: Timer,
}

impl Cancelling {
    pub(crate) fn start(cx: &mut Context<'_, impl Board>, cancel: Cancel) -> Result<Self, Status> {
        let target = QueueId::new(cancel.queue)
            .filter(|&target| target != cx.ticket.queue)
            .ok_or(Status::BAD_ARGUMENT)?;
        let end = cancel.last.saturating_add(1).min(target.published(cx.board));

        let queue = &mut cx.state.queues[target];
        if queue.is_drained() {
            queue.resume(cx.board, target, target.retired(cx.board));
        }
        let packets = queue.cancel(cancel.first..end);
        if packets.start > queue.read_index() {
            for index in queue.unstarted(packets.clone()) {
                complete_out_of_turn(cx, target, index);
            }
        }
        cx.state.transfers.cancel(cx.board, &mut cx.state.queues, target, packets.clone());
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

/// Completes the signal of a packet whose turn may never come. Its slot is left invalid, and the
/// queue passes over it when it gets there. A register packet's slot stays valid, so it must wait.
fn complete_out_of_turn(cx: &mut Context<'_, impl Board>, id: QueueId, index: u64) {
    let head = cx.state.queues[id].peek(cx.board, index);
    let packet = head.packet(cx.board);
    match packet.decode() {
        Decoded::Invalid => {}
        Decoded::AgentDispatch(call)
            if matches!(call.function, ReadRegister::FUNCTION | WriteRegister::FUNCTION) => {}
        _ => {
            let signal = cx.state.heap(cx.board, id).signal(cx.board, packet.completion());
            let signal = signal.ok().flatten().and_then(|signal| signal.view(cx.board));
            queue::report(signal, Status::CANCELLED);
            queue::notify(cx.board, head.slot, signal, false);
        }
    }
}
