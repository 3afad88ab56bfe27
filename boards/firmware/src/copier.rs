//! Sharing the board's one copy engine among the queues.

use core::task::Poll;

use aie_hal::DeviceAddr;
use aie_hal::aql::Status;
use aie_hal::mem::fence;

use crate::Board;
use crate::queue::QueueId;
use crate::timer::Timer;

#[derive(Debug)]
pub(crate) struct Copier {
    owner: Option<QueueId>,
    /// A bit for each queue that has asked in vain since its last turn.
    waiting: u8,
    timer: Timer,
}

impl Copier {
    pub(crate) const IDLE: Self = Self { owner: None, waiting: 0, timer: Timer::STOPPED };

    /// Starts a copy if the engine is free and it is `queue`'s turn.
    pub(crate) fn start(
        &mut self,
        board: &impl Board,
        queue: QueueId,
        target: DeviceAddr,
        source: DeviceAddr,
        bytes: u32,
    ) -> bool {
        if self.owner == Some(queue) {
            return false;
        }
        let bit = 1 << queue.index();
        let jumps_the_line = self.waiting != 0 && self.waiting & bit == 0;
        if self.owner.is_some() || jumps_the_line {
            self.waiting |= bit;
            return false;
        }
        *self = Self { owner: Some(queue), waiting: self.waiting & !bit, timer: Timer::STOPPED };
        fence();
        board.start_copy(target, source, bytes);
        true
    }

    /// Whether `queue`'s copy has ended.
    pub(crate) fn poll(&mut self, board: &impl Board, queue: QueueId) -> Poll<Result<(), Status>> {
        if self.owner != Some(queue) {
            return Poll::Pending;
        }
        match board.poll_copy() {
            Poll::Ready(Ok(())) => {
                fence();
                self.owner = None;
                Poll::Ready(Ok(()))
            }
            Poll::Ready(Err(status)) => Poll::Ready(Err(status)),
            Poll::Pending => match self.timer.wait(board) {
                Ok(_) => Poll::Pending,
                Err(status) => Poll::Ready(Err(status)),
            },
        }
    }

    /// Forgets `queue`, whose packet is over, and stops a copy that it left unfinished.
    pub(crate) fn release(&mut self, board: &impl Board, queue: QueueId) {
        self.waiting &= !(1 << queue.index());
        if self.owner.take_if(|owner| *owner == queue).is_some() {
            board.stop_copy();
        }
    }
}
