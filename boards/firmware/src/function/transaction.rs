//! Running a transaction stream: one walk to check it, and one to make its accesses.

use aie_hal::RegAddr;
use aie_hal::aql::{Status, command};
use aie_hal::bus::{Bus, ReadBus};
use aie_hal::mem::View;
use aie_hal::txn::{Cursor, Header, Op, Transaction};

use crate::task::Context;
use crate::timer::Timer;
use crate::{Board, Turn, array};

/// How much of the stream one turn covers, unless a single operation is longer.
const BYTES_PER_TURN: u32 = 2048;

#[derive(Debug)]
pub(crate) struct Replay {
    packet: command::Transaction,
    header: Header,
    cursor: Cursor,
    checked: bool,
    timer: Timer,
}

#[inline(never)]
fn open<'a>(
    cx: &Context<'a, impl Board>,
    packet: command::Transaction,
) -> Result<Transaction<View<'a>>, Status> {
    let (address, stream) = cx.resolve(packet.stream, packet.length)?;
    if !address.0.is_multiple_of(4) {
        return Err(Status::MISALIGNED);
    }
    Transaction::open(stream).map_err(|error| {
        cx.reply(error.offset.into());
        Status::MALFORMED
    })
}

impl Replay {
    pub(crate) fn start(
        cx: &Context<'_, impl Board>,
        packet: command::Transaction,
    ) -> Result<Self, Status> {
        let stream = open(cx, packet)?;
        let (header, cursor) = (stream.header(), stream.start());
        if !header.target.family.is_for(array::chip(cx.board)) {
            return Err(Status::BAD_ARGUMENT);
        }
        Ok(Self { packet, header, cursor, checked: false, timer: Timer::STOPPED })
    }

    pub(crate) fn advance(&mut self, cx: &Context<'_, impl Board>) -> Result<Turn, Status> {
        self.walk(cx).inspect_err(|_| cx.reply(self.cursor.offset().into()))
    }

    fn walk(&mut self, cx: &Context<'_, impl Board>) -> Result<Turn, Status> {
        let stream = open(cx, self.packet)?;
        if stream.header() != self.header {
            return Err(Status::MALFORMED);
        }
        let first = self.cursor.offset();
        while self.cursor.offset() - first < BYTES_PER_TURN {
            let mut next = self.cursor;
            match stream.next_op(&mut next).map_err(|_| Status::MALFORMED)? {
                Some(op) if self.run(cx.board, op)? => {
                    (self.cursor, self.timer) = (next, Timer::STOPPED);
                }
                Some(_) if self.cursor.offset() == first => return self.timer.wait(cx.board),
                Some(_) => break,
                None if self.checked => return Ok(Turn::Done),
                None => {
                    (self.cursor, self.checked) = (stream.start(), true);
                    break;
                }
            }
        }
        Ok(Turn::Progress)
    }

    /// Checks `op`, and on the second walk performs it. `false` for a poll that is not yet met.
    fn run(&self, board: &impl Board, op: Op<View<'_>>) -> Result<bool, Status> {
        let (address, bytes) = match op {
            Op::Write { address, .. }
            | Op::MaskedWrite { address, .. }
            | Op::Poll { address, .. } => (address, 4),
            Op::BlockWrite { address, data } => (address, data.len() as u64),
            Op::NoOp | Op::Preempt { .. } => return Ok(true),
            _ => return Err(Status::UNSUPPORTED),
        };
        let (declared, _) = self.header.target.locate(address);
        if declared.col.0 >= self.header.target.columns || declared.row.0 >= self.header.target.rows
        {
            return Err(Status::BAD_TILE);
        }
        let (_, address) =
            array::place(board, address.0.into(), bytes, self.packet.column.0.into())?;
        if !self.checked {
            return Ok(true);
        }

        let bus = board.array();
        match op {
            Op::Write { value, .. } => bus.write(address, value),
            Op::MaskedWrite { mask, value, .. } => bus.write_masked(address, mask, value),
            Op::BlockWrite { data, .. } => {
                let addresses = (address.0..).step_by(4).map(RegAddr);
                data.words().zip(addresses).try_for_each(|(word, at)| bus.write(at, word))
            }
            Op::Poll { mask, value, .. } => {
                return Ok(bus.read(address)? & mask == value);
            }
            _ => Ok(()),
        }?;
        Ok(true)
    }
}
