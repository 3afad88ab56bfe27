//! Barrier-AND and barrier-OR packets.

use aie_hal::aql::bram::signal;
use aie_hal::aql::{Barrier, Status};
use aie_hal::mem::fence;

use crate::heap::Signal;
use crate::shared::Fields;
use crate::task::Context;
use crate::{Board, Turn};

#[derive(Debug)]
pub(crate) struct Wait {
    /// The dependencies not yet seen at zero.
    unmet: [Option<Signal>; 5],
    /// The status with which each of the others was met.
    statuses: [Status; 5],
    needs_all: bool,
}

impl Wait {
    pub(crate) fn start(
        cx: &Context<'_, impl Board>,
        barrier: &Barrier,
        needs_all: bool,
    ) -> Result<Self, Status> {
        let mut unmet = [None; 5];
        for (signal, handle) in unmet.iter_mut().zip(barrier.dependencies) {
            *signal = cx.heap.signal(cx.board, handle)?;
        }
        Ok(Self { unmet, statuses: [Status::OK; 5], needs_all })
    }

    pub(crate) fn advance(&mut self, cx: &Context<'_, impl Board>) -> Result<Turn, Status> {
        for (dependency, status) in self.unmet.iter_mut().zip(&mut self.statuses) {
            let Some(signal) = *dependency else { continue };
            let signal = signal.view(cx.board).ok_or(Status::BAD_SIGNAL)?;
            if signal.get::<i64>(signal::VALUE) == 0 {
                fence();
                *dependency = None;
                if !cx.board.is_stock() {
                    *status = Status(signal.get(signal::STATUS));
                }
                if !self.needs_all {
                    return status.into_result().map(|()| Turn::Done);
                }
            }
        }
        if self.unmet.iter().any(Option::is_some) {
            return Ok(Turn::Waiting);
        }
        self.statuses.iter().try_for_each(|status| status.into_result()).map(|()| Turn::Done)
    }
}
