//! What the NPU's firmware does with an instruction stream.

use std::time::Instant;

use aie_hal::bus::{Bus, BusError, ReadBus};
use aie_hal::tile::ChannelId;
use aie_hal::txn::{Op, Step, TokenSync, Transaction};
use aie_hal::wait::{NoWait, Wait};
use aie_hal::{Bytes, Col, RegAddr, Row, TileId};

use super::arguments::{Buffers, patched};
use super::{Awaited, Npu, NpuError};

pub(super) struct Job<'a> {
    pub(super) npu: &'a Npu,
    pub(super) buffers: Buffers<'a>,
    pub(super) deadline: Instant,
}

impl Job<'_> {
    pub(super) fn run(&self, stream: &Transaction<&[u8]>) -> Result<(), NpuError> {
        self.check(stream)?;
        let mut cursor = stream.start();
        loop {
            match stream.step(&mut cursor, self, self.buffers.first, &mut NoWait)? {
                Step::Blocked(address) => self.advance(Awaited::Register(address))?,
                Step::Deferred(Op::Sync(sync)) => {
                    for (tile, channel) in self.senders(sync) {
                        while self.npu.platform.borrow_mut().take_token(tile, channel) == Ok(false)
                        {
                            self.advance(Awaited::Token(tile, channel))?;
                        }
                    }
                }
                Step::Deferred(Op::Patch { address, argument, offset }) => {
                    let placed = stream.header().target.relocate(address, 2, self.buffers.first);
                    placed
                        .and_then(|at| self.patch(at, argument, offset).ok())
                        .ok_or(NpuError::BadPatch(address))?;
                }
                Step::Ran | Step::Deferred(_) => {}
                Step::Finished => break,
            }
        }
        // The buffers go back to the caller, so transfers that nobody waited for get their chance now.
        while self.npu.platform.borrow().array.shims_are_busy() && self.hurry() {}
        Ok(())
    }

    /// Checks that all that the stream names exists, once it is moved to its columns.
    fn check(&self, stream: &Transaction<&[u8]>) -> Result<(), NpuError> {
        let (platform, target) = (self.npu.platform.borrow(), stream.header().target);
        let mut cursor = stream.start();
        loop {
            let at = cursor.offset();
            let (address, words) = match stream.next_op(&mut cursor)? {
                None => return Ok(()),
                Some(Op::BlockWrite { address, data }) => (address, data.words().len() as u32),
                Some(
                    Op::Write { address, .. }
                    | Op::MaskedWrite { address, .. }
                    | Op::Poll { address, .. }
                    | Op::Patch { address, .. },
                ) => (address, 1),
                Some(Op::Sync(sync)) => {
                    let is_missing =
                        |&(tile, id): &_| platform.array.fabric.channel_index(tile, id).is_none();
                    match self.senders(sync).find(is_missing) {
                        Some((tile, channel)) => return Err(NpuError::NoChannel(tile, channel)),
                        None => continue,
                    }
                }
                Some(_) => continue,
            };
            let placed = target.relocate(address, words, self.buffers.first);
            if placed.and_then(|placed| platform.array.split(placed)).is_none() {
                return Err(NpuError::OutsideArray {
                    offset: at,
                    address,
                    first: self.buffers.first,
                });
            }
        }
    }

    fn senders(&self, sync: TokenSync) -> impl Iterator<Item = (TileId, ChannelId)> + use<> {
        let (west, south) = (sync.tile.col.0.saturating_add(self.buffers.first.0), sync.tile.row.0);
        (0..sync.columns).flat_map(move |col| {
            (0..sync.rows).map(move |row| {
                let tile =
                    TileId::new(Col(west.saturating_add(col)), Row(south.saturating_add(row)));
                (tile, ChannelId::new(sync.direction, sync.channel))
            })
        })
    }

    fn patch(&self, low: RegAddr, argument: u32, offset: Bytes) -> Result<(), BusError> {
        let high = self.npu.read(RegAddr(low.0 + 4))?;
        self.write_block(low, &patched(self.buffers.first, argument, offset, high))
    }

    /// Runs the array for a stream that cannot go on without it.
    fn advance(&self, awaited: Awaited) -> Result<(), NpuError> {
        let mut platform = self.npu.platform.borrow_mut();
        let late = Instant::now() >= self.deadline;
        if !late && platform.run(&self.buffers) {
            return Ok(());
        }
        let fault = platform.incidents().iter().find(|i| i.cause.is_fault()).cloned().map(Box::new);
        Err(if late {
            NpuError::Timeout { awaited, fault }
        } else {
            NpuError::Deadlock { awaited, fault }
        })
    }

    /// Runs the array for a stream that can. Returns whether that may help again.
    fn hurry(&self) -> bool {
        Instant::now() < self.deadline && self.npu.platform.borrow_mut().run(&self.buffers)
    }
}

/// On silicon the array runs while the firmware writes. Here it runs when that matters: before a
/// write that would overflow a queue or change a descriptor that is still to be read.
impl Bus for Job<'_> {
    fn write(&self, address: RegAddr, value: u32) -> Result<(), BusError> {
        while self.npu.platform.borrow().array.is_too_early(address) && self.hurry() {}
        self.npu.write(address, value)
    }

    fn write_masked(&self, address: RegAddr, mask: u32, value: u32) -> Result<(), BusError> {
        self.write(address, self.npu.read(address)? & !mask | value)
    }

    fn poll(
        &self,
        address: RegAddr,
        mask: u32,
        value: u32,
        wait: &mut dyn Wait,
    ) -> Result<(), BusError> {
        self.npu.read_until(address, mask, value, wait)
    }
}
