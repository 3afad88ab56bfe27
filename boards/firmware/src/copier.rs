//! Sharing the board's one copy engine among the queues, or standing in for it.

use core::task::Poll;

use aie_hal::aql::{Status, Turn};
use aie_hal::bus::Bus;
use aie_hal::mem::fence;
use aie_hal::{Bytes, DeviceAddr, RegAddr};

use crate::queue::QueueId;
use crate::timer::Timer;
use crate::{Board, CopyEngine, engine};

/// The most that the CPU copies at once on a board with no engine.
const CPU_LIMIT: u32 = 1024;

/// The most that one [`Copier::copy`] moves.
pub(crate) fn limit(board: &impl Board) -> u32 {
    board.copy_engine().map_or(CPU_LIMIT, |engine| engine::largest_piece(engine.limit()))
}

#[derive(Debug)]
pub(crate) struct Copier {
    owner: Option<QueueId>,
    /// A bit for each queue that has asked in vain since its last turn.
    waiting: u8,
    timer: Timer,
}

impl Copier {
    pub(crate) const IDLE: Self = Self { owner: None, waiting: 0, timer: Timer::STOPPED };

    /// Copies, within the limits of [`CopyEngine::start`]. Call it with the same operands until it
    /// is done: the engine may first have to come free.
    pub(crate) fn copy(
        &mut self,
        board: &impl Board,
        queue: QueueId,
        target: DeviceAddr,
        source: DeviceAddr,
        bytes: u32,
    ) -> Result<Turn, Status> {
        let Some(engine) = board.copy_engine() else {
            return copy_by_cpu(board, target, source, bytes).map(|()| Turn::Done);
        };
        let starts = self.owner != Some(queue);
        if starts {
            if !self.claim(queue) {
                return Ok(Turn::Waiting);
            }
            fence();
            engine.start(target, source, bytes);
        }
        match engine.poll()? {
            Poll::Ready(()) => {
                fence();
                self.owner = None;
                Ok(Turn::Done)
            }
            Poll::Pending => {
                self.timer.wait(board).map(|turn| if starts { Turn::Progress } else { turn })
            }
        }
    }

    /// Gives `queue` the engine, if that is free and no other queue has waited longer.
    fn claim(&mut self, queue: QueueId) -> bool {
        let bit = 1 << queue.index();
        let jumps_the_line = self.waiting != 0 && self.waiting & bit == 0;
        if self.owner.is_some() || jumps_the_line {
            self.waiting |= bit;
            return false;
        }
        *self = Self { owner: Some(queue), waiting: self.waiting & !bit, timer: Timer::STOPPED };
        true
    }

    /// Forgets `queue`, whose packet is over, and stops a copy that it left unfinished.
    pub(crate) fn release(&mut self, engine: Option<&dyn CopyEngine>, queue: QueueId) {
        self.waiting &= !(1 << queue.index());
        if let (Some(_), Some(engine)) = (self.owner.take_if(|owner| *owner == queue), engine) {
            engine.stop();
        }
    }
}

fn copy_by_cpu<B: Board>(
    board: &B,
    target: DeviceAddr,
    source: DeviceAddr,
    bytes: u32,
) -> Result<(), Status> {
    let memory = |address| board.memory(address, Bytes(bytes.into()));
    let source = memory(source).ok_or(Status::BAD_ADDRESS)?;
    if let Some(target) = memory(target) {
        return Ok(target.copy_from(source)?);
    }
    let first = u32::try_from(target.0.wrapping_sub(B::ARRAY_BASE.0))?;
    (0..bytes).step_by(4).try_for_each(|at| {
        Ok(board.array().write(RegAddr(first + at), source.load(at as usize)?)?)
    })
}
