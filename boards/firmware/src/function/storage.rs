//! File requests, fed through the host's ring. They have no deadline but the host's, which cancels.

use aie_hal::aql::Status;
use aie_hal::aql::command::StorageBatch;
use aie_hal::storage::Batch;

use crate::task::Context;
use crate::{Board, Turn};

#[derive(Debug)]
pub(crate) struct Feeding(Batch);

impl Feeding {
    pub(crate) fn start(
        cx: &Context<'_, impl Board>,
        packet: StorageBatch,
    ) -> Result<Self, Status> {
        Batch::start(packet, &|address, len| Ok(cx.resolve(address, len)?.1)).map(Self)
    }

    pub(crate) fn advance(&mut self, cx: &Context<'_, impl Board>) -> Result<Turn, Status> {
        self.0.advance(&|address, len| Ok(cx.resolve(address, len)?.1))
    }
}
