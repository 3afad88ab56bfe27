//! The limit on every wait for hardware.

use aie_hal::aql::Status;

use crate::{Board, Turn};

/// Gives a wait one second from its first failed attempt.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Timer {
    deadline: Option<u64>,
}

impl Timer {
    pub(crate) const STOPPED: Self = Self { deadline: None };

    /// What to answer after a failed attempt.
    pub(crate) fn wait(&mut self, board: &impl Board) -> Result<Turn, Status> {
        let now = board.ticks();
        let deadline = *self.deadline.get_or_insert(now.saturating_add(board.ticks_per_second()));
        if now < deadline { Ok(Turn::Waiting) } else { Err(Status::TIMEOUT) }
    }
}
