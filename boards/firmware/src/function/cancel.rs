//! Ending the packets of another queue.

use aie_hal::aql::Status;
use aie_hal::aql::command::Cancel;

use crate::queue::QueueId;
use crate::task::Context;
use crate::timer::Timer;
use crate::{Board, Slice};

/// A wait for the other queue to retire what was cancelled.
#[derive(Debug)]
pub(crate) struct Cancelling {
    target: QueueId,
    end: u64,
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
        let end = queue.cancel(end);
        cx.state.transfers.cancel(cx.board, &mut cx.state.queues, target, end);
        Ok(Self { target, end, timer: Timer::STOPPED })
    }

    pub(crate) fn advance(&mut self, cx: &Context<'_, impl Board>) -> Result<Slice, Status> {
        if cx.state.queues[self.target].read_index() >= self.end {
            return Ok(Slice::Done);
        }
        // Only a host that takes its doorbell back can make this last.
        self.timer.wait(cx.board)
    }
}
