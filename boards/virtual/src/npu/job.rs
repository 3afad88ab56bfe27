//! What the NPU's firmware does with an instruction stream.

use std::ops::Range;
use std::sync::Arc;

use aie_hal::bus::{Bus, BusError, ReadBus};
use aie_hal::tile::ChannelId;
use aie_hal::txn::{Cursor, Op, Step, TokenSync, Transaction};
use aie_hal::wait::NoWait;
use aie_hal::{Col, RegAddr, Row, TileId};

use super::host::{Aperture, patch_bases};
use super::{Awaited, Npu, NpuError};
use crate::SystemMemory;
use crate::array::StreamOperation;

/// An instruction stream that has been checked, and how far it has run.
#[derive(Debug)]
pub struct NpuJob {
    stream: Arc<[u8]>,
    columns: Range<u8>,
    /// What each buffer's patches add their offsets to.
    bases: Vec<u64>,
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
    /// The stream asks for a PDI. Pass it to [`Npu::load_pdi`], and resume.
    LoadPdi {
        /// The number that its file gives it.
        id: u16,
        /// Its size in bytes, if the host has filled that in.
        size: u32,
        /// Its address in the driver's heap, likewise.
        address: u64,
    },
}

impl Npu {
    /// Checks a stream against the `columns` of its context. It touches nothing.
    ///
    /// `buffers` are the host addresses in its command. With none, patches are skipped: XRT sends
    /// none when it has filled in the descriptors itself. Bytes after the stream's end are ignored.
    pub fn start(
        &self,
        stream: Arc<[u8]>,
        columns: Range<u8>,
        buffers: &[u64],
    ) -> Result<NpuJob, NpuError> {
        let parsed = Transaction::open(&*stream)?;
        let family = parsed.header().target.family;
        // Early compilers marked the second NPU's streams as for the first.
        if !family.is_for(self.chip) && !family.is_for(aie_hal::tile::Description::NPU1) {
            return Err(NpuError::WrongChip(family, self.chip.name()));
        }
        self.check(&parsed, &columns, buffers.len())?;
        let (cursor, bases) = (parsed.start(), patch_bases(buffers));
        Ok(NpuJob { stream, columns, bases, cursor, tokens: Vec::new() })
    }

    /// Runs `job` until it has to wait, and then gives the array one bounded turn.
    ///
    /// `host` goes by host address. It needs the buffers of every job in progress: all of them move.
    pub fn resume(
        &mut self,
        job: &mut NpuJob,
        host: &dyn SystemMemory,
    ) -> Result<NpuTurn, NpuError> {
        let (stream, first) = (Transaction::open(&*job.stream)?, Col(job.columns.start));
        let run = || self.platform.borrow_mut().run(&Aperture(host));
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
            let operation = stream.next_op(&mut job.cursor.clone())?;
            let time =
                |operation| self.platform.borrow_mut().array.fabric.time_operation(operation);
            operation.as_ref().and_then(cost).into_iter().for_each(time);
            match stream.step(&mut job.cursor, &Writes(self), first, NoWait)? {
                Step::Blocked(address) => {
                    let turn = wait_for(Awaited::Register(address));
                    time(StreamOperation::Poll);
                    return Ok(turn);
                }
                Step::Deferred(Op::Sync(sync)) => {
                    job.tokens.extend(senders(sync, first));
                    job.tokens.reverse();
                }
                Step::Deferred(Op::Patch { address, argument, offset })
                    if !job.bases.is_empty() =>
                {
                    let placed = stream.header().target.relocate(address, 2, first);
                    let start = job.bases[argument as usize].wrapping_add(offset.0);
                    placed
                        .and_then(|at| self.patch(at, start).ok())
                        .ok_or(NpuError::BadPatch(address))?;
                }
                // The firmware skips a PDI that it has just loaded.
                Step::Deferred(Op::LoadPdi { id, size, address })
                    if self.last_pdi.get(&first.0) != Some(&(id, address)) =>
                {
                    self.last_pdi.insert(first.0, (id, address));
                    return Ok(NpuTurn::LoadPdi { id, size, address });
                }
                Step::Ran | Step::Deferred(_) => {}
                Step::Finished => {
                    // The buffers go back to the caller, so transfers that nobody waited for get
                    // their chance now.
                    let busy = self.platform.borrow().array.shims_are_busy(job.columns.clone());
                    return Ok(if busy && run() {
                        NpuTurn::Moved(None)
                    } else {
                        time(StreamOperation::End);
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

    /// Checks that all that the stream names exists, once it is moved to its columns.
    fn check(
        &self,
        stream: &Transaction<&[u8]>,
        columns: &Range<u8>,
        buffers: usize,
    ) -> Result<(), NpuError> {
        /// Notes the time, which changes nothing that a job can see.
        const RECORD_TIMER: u8 = 131;
        let (array, target) = (&self.platform.borrow().array, stream.header().target);
        let (mut cursor, first) = (stream.start(), Col(columns.start));
        let is_missing = |&(tile, id): &(TileId, _)| {
            !columns.contains(&tile.col.0) || array.fabric.channel_index(tile, id).is_none()
        };
        loop {
            let offset = cursor.offset();
            let Some(op) = stream.next_op(&mut cursor)? else { return Ok(()) };
            if let Some((address, words)) = registers(&op) {
                let is_own = usize::from(target.locate(address).0.col.0) < columns.len();
                let placed = target.relocate(address, words, first).filter(|_| is_own);
                if placed.and_then(|at| array.split(at)).is_none() {
                    let columns = columns.clone();
                    return Err(NpuError::OutsideArray { offset, address, columns });
                }
            }
            match op {
                Op::Sync(sync) => {
                    if let Some((tile, channel)) = senders(sync, first).find(is_missing) {
                        return Err(NpuError::NoChannel(tile, channel));
                    }
                }
                Op::Patch { argument, .. } if buffers != 0 && argument as usize >= buffers => {
                    return Err(NpuError::MissingBuffer { argument, given: buffers });
                }
                Op::Custom { opcode: RECORD_TIMER, .. } => {}
                Op::Custom { opcode, .. } => {
                    return Err(NpuError::NotModelled(format!("stream operation {opcode}")));
                }
                _ => {}
            }
        }
    }

    /// Sets the 48-bit address of the descriptor whose low address word is at `low`.
    fn patch(&self, low: RegAddr, address: u64) -> Result<(), BusError> {
        let high = self.read(RegAddr(low.0 + 4))? & !0xFFFF | (address >> 32) as u32 & 0xFFFF;
        self.write_block(low, &[address as u32, high])
    }
}

/// What `op` costs the firmware. Nobody has measured a patch, which counts as one write.
fn cost(op: &Op<&[u8]>) -> Option<StreamOperation> {
    match op {
        Op::Write { .. } | Op::Patch { .. } => Some(StreamOperation::Write),
        Op::MaskedWrite { .. } => Some(StreamOperation::MaskedWrite),
        Op::BlockWrite { data, .. } => Some(StreamOperation::BlockWrite(data.words().len() as u32)),
        _ => None,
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
