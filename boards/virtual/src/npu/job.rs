//! What the NPU's firmware does with an instruction stream.

use std::sync::Arc;

use aie_hal::bus::{Bus, BusError, ReadBus};
use aie_hal::mem::View;
use aie_hal::tile::ChannelId;
use aie_hal::txn::{Cursor, Op, Step, TokenSync, Transaction};
use aie_hal::wait::NoWait;
use aie_hal::{Bytes, Col, RegAddr, Row, TileId};

use super::arguments::{Buffers, can_patch, patched};
use super::{Awaited, Npu, NpuError};

/// An instruction stream that has been checked, and how far it has run.
#[derive(Debug)]
pub struct NpuJob {
    stream: Arc<[u8]>,
    first: Col,
    /// One more than the highest of its own columns that it names.
    columns: u8,
    cursor: Cursor,
    /// The tokens that the latest wait has yet to take, the next one last.
    tokens: Vec<(TileId, ChannelId)>,
}

/// How a turn of a job ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NpuTurn {
    /// The array moved, and there is more to do. It says what the stream waits for, if anything.
    Moved(Option<Awaited>),
    /// Nothing in the array can move, and the stream still waits.
    Stuck(Awaited),
    /// The stream has ended.
    Finished,
}

impl Npu {
    /// Checks a stream whose column 0 is `first` against the array. It touches nothing.
    pub fn start(&self, stream: Arc<[u8]>, first: Col) -> Result<NpuJob, NpuError> {
        let parsed = Transaction::parse(&*stream)?;
        let family = parsed.header().target.family;
        if !family.is_for(aie_hal::tile::Description::NPU1) {
            return Err(NpuError::NotModelled(format!("an instruction stream for {family:?}")));
        }
        let columns = self.check_places(&parsed, first)?;
        let cursor = parsed.start();
        Ok(NpuJob { stream, first, columns, cursor, tokens: Vec::new() })
    }

    /// Runs `job` until it has to wait, and then gives the array one bounded turn.
    ///
    /// `buffers` are those of every job in progress, by its first column: all of them move.
    pub fn resume(
        &mut self,
        job: &mut NpuJob,
        buffers: &[(Col, &[View<'_>])],
    ) -> Result<NpuTurn, NpuError> {
        let (stream, first) = (Transaction::open(&*job.stream)?, job.first);
        let run = || self.platform.borrow_mut().run(&Buffers(buffers));
        let wait_for =
            |awaited| if run() { NpuTurn::Moved(Some(awaited)) } else { NpuTurn::Stuck(awaited) };
        loop {
            while let Some(&(tile, channel)) = job.tokens.last() {
                if self.platform.borrow_mut().take_token(tile, channel) == Ok(false) {
                    return Ok(wait_for(Awaited::Token(tile, channel)));
                }
                job.tokens.pop();
            }
            // On silicon the array runs while the firmware writes. Here it runs when that matters.
            if self.is_too_early(&stream, job.cursor, first)? && run() {
                return Ok(NpuTurn::Moved(None));
            }
            match stream.step(&mut job.cursor, &Writes(self), first, NoWait)? {
                Step::Blocked(address) => return Ok(wait_for(Awaited::Register(address))),
                Step::Deferred(Op::Sync(sync)) => {
                    job.tokens.extend(senders(sync, first));
                    job.tokens.reverse();
                }
                Step::Deferred(Op::Patch { address, argument, offset }) => {
                    let placed = stream.header().target.relocate(address, 2, first);
                    placed
                        .and_then(|at| self.patch(at, first, argument, offset).ok())
                        .ok_or(NpuError::BadPatch(address))?;
                }
                Step::Ran | Step::Deferred(_) => {}
                Step::Finished => {
                    // The buffers go back to the caller, so transfers that nobody waited for get
                    // their chance now.
                    let end = first.0.saturating_add(job.columns);
                    let busy = self.platform.borrow().array.shims_are_busy(first.0..end);
                    return Ok(if busy && run() {
                        NpuTurn::Moved(None)
                    } else {
                        NpuTurn::Finished
                    });
                }
            }
        }
    }

    /// Whether the next operation would overflow a queue, or change a descriptor still to be read.
    fn is_too_early(
        &self,
        stream: &Transaction<&[u8]>,
        mut cursor: Cursor,
        first: Col,
    ) -> Result<bool, NpuError> {
        let Some((address, words)) = stream.next_op(&mut cursor)?.as_ref().and_then(registers)
        else {
            return Ok(false);
        };
        let (platform, placed) =
            (self.platform.borrow(), stream.header().target.relocate(address, words, first));
        Ok(placed.is_some_and(|at| {
            (0..words).any(|n| platform.array.is_too_early(RegAddr(at.0 + 4 * n)))
        }))
    }

    /// Checks that all that the stream names exists, once it is moved to its columns. Returns how
    /// many of them it uses.
    fn check_places(&self, stream: &Transaction<&[u8]>, first: Col) -> Result<u8, NpuError> {
        let (platform, target) = (self.platform.borrow(), stream.header().target);
        let (mut cursor, mut columns) = (stream.start(), 0);
        loop {
            let offset = cursor.offset();
            let Some(op) = stream.next_op(&mut cursor)? else { return Ok(columns) };
            check_is_modelled(&op)?;
            let is_missing =
                |&(tile, id): &_| platform.array.fabric.channel_index(tile, id).is_none();
            if let Op::Sync(sync) = op
                && let Some((tile, channel)) = senders(sync, first).find(is_missing)
            {
                return Err(NpuError::NoChannel(tile, channel));
            }
            if let Some((address, words)) = registers(&op)
                && target
                    .relocate(address, words, first)
                    .and_then(|at| platform.array.split(at))
                    .is_none()
            {
                return Err(NpuError::OutsideArray { offset, address, first });
            }
            if let Some((address, _)) = registers(&op) {
                columns = columns.max(target.locate(address).0.col.0.saturating_add(1));
            }
        }
    }

    fn patch(
        &self,
        low: RegAddr,
        first: Col,
        argument: u32,
        offset: Bytes,
    ) -> Result<(), BusError> {
        let high = self.read(RegAddr(low.0 + 4))?;
        self.write_block(low, &patched(first, argument, offset, high))
    }
}

fn check_is_modelled(op: &Op<&[u8]>) -> Result<(), NpuError> {
    /// Notes the time, which changes nothing that a job can see.
    const RECORD_TIMER: u8 = 131;
    match *op {
        Op::Patch { argument, offset, .. } if !can_patch(argument, offset) => {
            Err(NpuError::NotModelled(format!("an offset of {offset} into buffer {argument}")))
        }
        Op::Custom { opcode: RECORD_TIMER, .. } => Ok(()),
        Op::LoadPdi { .. } | Op::Custom { .. } => {
            Err(NpuError::NotModelled(format!("stream operation {}", op.opcode())))
        }
        _ => Ok(()),
    }
}

/// The first register that `op` touches, and how many.
fn registers(op: &Op<&[u8]>) -> Option<(RegAddr, u32)> {
    match *op {
        Op::BlockWrite { address, ref data } => Some((address, data.words().len() as u32)),
        Op::Write { address, .. }
        | Op::MaskedWrite { address, .. }
        | Op::Poll { address, .. }
        | Op::Patch { address, .. } => Some((address, 1)),
        _ => None,
    }
}

fn senders(sync: TokenSync, first: Col) -> impl Iterator<Item = (TileId, ChannelId)> {
    let (west, south) = (sync.tile.col.0.saturating_add(first.0), sync.tile.row.0);
    (0..sync.columns).flat_map(move |col| {
        (0..sync.rows).map(move |row| {
            let tile = TileId::new(Col(west.saturating_add(col)), Row(south.saturating_add(row)));
            (tile, ChannelId::new(sync.direction, sync.channel))
        })
    })
}

/// The array as a bus whose polls do not run it, since that takes the job's buffers.
struct Writes<'a>(&'a Npu);

impl Bus for Writes<'_> {
    fn write(&self, address: RegAddr, value: u32) -> Result<(), BusError> {
        self.0.write(address, value)
    }

    fn reader(&self) -> Option<&dyn ReadBus> {
        Some(self.0)
    }
}
