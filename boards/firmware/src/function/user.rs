//! Functions that the board implements.

use core::time::Duration;

use aie_hal::aql::{AgentDispatch, Status};
use aie_hal::bus::{Bus, BusError, ReadBus};
use aie_hal::mem::View;
use aie_hal::{Bytes, DeviceAddr, HostAddr, RegAddr};

use crate::array;
use crate::call::Reach;
use crate::heap::Heap;
use crate::task::Context;
use crate::{Board, Call, Turn};

/// What a [`Call`] keeps between turns.
#[derive(Debug)]
pub(crate) struct UserCall {
    function: u16,
    args: [u64; 4],
    reply: u64,
    state: [u64; 4],
    started: u64,
}

impl UserCall {
    pub(crate) fn start(cx: &Context<'_, impl Board>, call: &AgentDispatch) -> Self {
        let AgentDispatch { function, args, return_value: reply, .. } = *call;
        Self { function, args, reply, state: [0; 4], started: cx.board.ticks() }
    }

    pub(crate) fn advance(&mut self, cx: &Context<'_, impl Board>) -> Result<Turn, Status> {
        let Self { function, args, reply, state, started } = *self;
        let board = &Lent { board: cx.board, heap: cx.heap, started };
        let mut call = Call { function, args, reply, state, chip: array::chip(cx.board), board };
        let turn = cx.board.user_function(&mut call);
        (self.reply, self.state) = (call.reply, call.state);
        match turn {
            Ok(Turn::Progress | Turn::Waiting) => turn,
            _ => {
                cx.reply(self.reply);
                turn.or_else(|status| status.into_result().map(|()| Turn::Done))
            }
        }
    }
}

/// The board, lent to a function for one turn.
struct Lent<'a, B> {
    board: &'a B,
    heap: Heap,
    started: u64,
}

impl<B: Board> Reach for Lent<'_, B> {
    fn resolve(&self, address: HostAddr, len: Bytes) -> Result<(DeviceAddr, View<'_>), Status> {
        self.heap.resolve(self.board, address, len)
    }

    fn elapsed(&self) -> Duration {
        let ticks = self.board.ticks().saturating_sub(self.started);
        let rate = self.board.ticks_per_second().max(1);
        let nanos = u128::from(ticks % rate) * 1_000_000_000 / u128::from(rate);
        Duration::new(ticks / rate, nanos as u32)
    }
}

/// On a card, an access to a tile that is not there stops the processor.
fn check(board: &impl Board, address: RegAddr) -> Result<(), BusError> {
    array::place(board, address.0.into(), 4, 0).map(drop).or(Err(BusError::BadAddress(address)))
}

impl<B: Board> Bus for Lent<'_, B> {
    fn write(&self, address: RegAddr, value: u32) -> Result<(), BusError> {
        check(self.board, address)?;
        let descriptors = array::shim_descriptors(self.board);
        match B::CHIP.locate(address) {
            Some((tile, offset)) if tile.row.0 == 0 && descriptors.contains(&offset) => {
                Err(BusError::BadAddress(address))
            }
            _ => self.board.array().write(address, value),
        }
    }

    fn reader(&self) -> Option<&dyn ReadBus> {
        Some(self)
    }
}

impl<B: Board> ReadBus for Lent<'_, B> {
    fn read(&self, address: RegAddr) -> Result<u32, BusError> {
        check(self.board, address).and_then(|()| self.board.array().read(address))
    }
}
