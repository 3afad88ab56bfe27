//! Functions that the board implements.

use aie_hal::aql::{AgentDispatch, Status};
use aie_hal::mem::View;
use aie_hal::{Bytes, DeviceAddr, HostAddr};

use crate::call::Resolve;
use crate::task::Context;
use crate::{Board, Call, Slice};

/// What a [`Call`] keeps between slices.
#[derive(Debug)]
pub(crate) struct UserCall {
    function: u16,
    args: [u64; 4],
    reply: u64,
    state: [u64; 4],
}

impl<B: Board> Resolve for Context<'_, B> {
    fn resolve(&self, address: HostAddr, len: Bytes) -> Result<(DeviceAddr, View<'_>), Status> {
        Context::resolve(self, address, len)
    }
}

impl UserCall {
    pub(crate) fn start(call: &AgentDispatch) -> Self {
        Self { function: call.function, args: call.args, reply: call.return_value, state: [0; 4] }
    }

    pub(crate) fn advance(&mut self, cx: &Context<'_, impl Board>) -> Result<Slice, Status> {
        let Self { function, args, reply, state } = *self;
        let mut call = Call { function, args, reply, state, heap: cx };
        let slice = cx.board.user_function(&mut call);
        (self.reply, self.state) = (call.reply, call.state);
        match slice {
            Ok(Slice::Progress | Slice::Waiting) => slice,
            _ => {
                cx.reply(self.reply);
                slice.or_else(|status| status.into_result().map(|()| Slice::Done))
            }
        }
    }
}
