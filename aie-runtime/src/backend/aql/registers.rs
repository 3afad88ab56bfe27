//! The array as a register bus, over READ_AIE_REG32 and WRITE_AIE_REG32 packets.

use std::cell::RefCell;
use std::sync::atomic::Ordering::Relaxed;

use aie_hal::RegAddr;
use aie_hal::aql::Packet;
use aie_hal::aql::command::{Command, Features, ReadRegister, WriteRegister};
use aie_hal::bus::{Bus, BusError, ReadBus};
use aie_hal::tile::Array;

use super::Aql;
use crate::backend::{Backend, Context, Report, Step, TileWrite, Work};
use crate::error::{Error, Result};
use crate::sync::Limit;

/// Packets per round trip. Half a ring leaves room for other threads.
const BATCH: usize = 32;
/// The words of a slot that hold a register packet's status and a read's value.
const STATUS_WORD: usize = 1;
const VALUE_WORD: usize = 4;

impl Aql {
    /// Refuses an observer a read that is a lock request.
    pub(super) fn check_readable(&self, address: RegAddr) -> Result<()> {
        match self.capabilities.is_writable || !self.info.chip.read_has_effect(address) {
            true => Ok(()),
            false => Err(Error::read_only()),
        }
    }
}

/// A bus whose every access has taken effect when it returns.
pub(super) struct Immediate<'d> {
    pub(super) device: &'d Aql,
    pub(super) limit: Limit,
}

impl Bus for Immediate<'_> {
    fn write(&self, address: RegAddr, value: u32) -> Result<(), BusError> {
        self.write_block(address, &[value])
    }

    fn write_block(&self, address: RegAddr, values: &[u32]) -> Result<(), BusError> {
        let pipeline = Pipeline::new(self.device, self.limit);
        pipeline.write_block(address, values).and_then(|()| pipeline.flush())
    }

    fn reader(&self) -> Option<&dyn ReadBus> {
        Some(self)
    }
}

impl ReadBus for Immediate<'_> {
    fn read(&self, address: RegAddr) -> Result<u32, BusError> {
        Pipeline::new(self.device, self.limit).read(address)
    }

    fn read_block(&self, address: RegAddr, values: &mut [u32]) -> Result<(), BusError> {
        Pipeline::new(self.device, self.limit).read_block(address, values)
    }
}

/// A bus whose writes wait for a full batch, a read or a [`flush`](Self::flush).
pub(super) struct Pipeline<'d> {
    device: &'d Aql,
    limit: Limit,
    writes: RefCell<Vec<Packet>>,
}

impl<'d> Pipeline<'d> {
    pub(super) fn new(device: &'d Aql, limit: Limit) -> Self {
        Self { device, limit, writes: RefCell::default() }
    }

    pub(super) fn flush(&self) -> Result<(), BusError> {
        self.send(self.writes.borrow_mut().drain(..), None)
    }

    /// The addresses of a block. The vendor's firmware would access any address at all.
    fn block(
        &self,
        first: RegAddr,
        words: usize,
    ) -> Result<impl Iterator<Item = RegAddr> + Clone + use<>, BusError> {
        let chip = self.device.info.chip;
        let room = |(_, offset)| (chip.tile_span().0 - u64::from(offset)) / 4;
        if !first.0.is_multiple_of(4) || chip.locate(first).is_none_or(|at| room(at) < words as u64)
        {
            return Err(BusError::BadAddress(first));
        }
        Ok((0..words as u32).map(move |n| RegAddr(first.0 + 4 * n)))
    }

    /// Sends `packets`, and passes each one's value to `answer` if that is wanted.
    fn send(
        &self,
        packets: impl Iterator<Item = Packet>,
        mut answer: Option<&mut dyn FnMut(u32)>,
    ) -> Result<(), BusError> {
        let slots = self.device.queue(0).or(Err(BusError::NoAccess))?.ring.capacity();
        let (mut packets, mut batch) = (packets.peekable(), Vec::new());
        while packets.peek().is_some() {
            batch.clear();
            batch.extend(packets.by_ref().take(BATCH.min(slots)));
            let replies = self.device.round_trip(&batch, "a register access", self.limit);
            let replies = replies.or(Err(BusError::NoAnswer))?;
            for (nth, packet) in batch.iter().enumerate() {
                if self.device.has(Features::BASE) && replies.word(nth, STATUS_WORD) != Some(0) {
                    self.device.check_health().or(Err(BusError::NoAnswer))?;
                    return Err(BusError::BadAddress(RegAddr(packet.0[2] as u32)));
                }
                if let Some(answer) = &mut answer {
                    let value = replies.word(nth, VALUE_WORD).and_then(|word| word.try_into().ok());
                    answer(value.ok_or(BusError::NoAnswer)?);
                }
            }
        }
        Ok(())
    }
}

impl Bus for Pipeline<'_> {
    fn write(&self, address: RegAddr, value: u32) -> Result<(), BusError> {
        self.write_block(address, &[value])
    }

    fn write_block(&self, address: RegAddr, values: &[u32]) -> Result<(), BusError> {
        self.device.check_writable().or(Err(BusError::NoAccess))?;
        for (address, &value) in self.block(address, values.len())?.zip(values) {
            self.writes.borrow_mut().push(WriteRegister { address, value }.packet());
            if self.writes.borrow().len() == BATCH {
                self.flush()?;
            }
        }
        Ok(())
    }

    fn reader(&self) -> Option<&dyn ReadBus> {
        Some(self)
    }
}

impl ReadBus for Pipeline<'_> {
    fn read(&self, address: RegAddr) -> Result<u32, BusError> {
        let mut value = [0];
        self.read_block(address, &mut value).map(|()| value[0])
    }

    fn read_block(&self, address: RegAddr, values: &mut [u32]) -> Result<(), BusError> {
        self.flush()?;
        let addresses = self.block(address, values.len())?;
        let readable = addresses.clone().try_for_each(|it| self.device.check_readable(it));
        readable.or(Err(BusError::NoAccess))?;
        let packets = addresses.map(|address| ReadRegister { address }.packet());
        let mut values = values.iter_mut();
        self.send(packets, Some(&mut |value| values.next().into_iter().for_each(|it| *it = value)))
    }
}

/// A write to data memory, once a kernel has finished the firings that come before it.
pub(super) struct OrderedWrite(pub(super) TileWrite);

impl Work for OrderedWrite {
    fn step(&mut self, Context { backend, limit, .. }: &Context<'_>) -> Result<Step> {
        let TileWrite { tile, offset, bytes, after_firings } = &self.0;
        if let Some(((home, counter), wanted)) = after_firings {
            let registers = backend.registers(*limit);
            let array = Array::new(backend.info().chip, &*registers);
            let fired = array.tile(*home)?.data_memory()?.read_word(*counter)?;
            // The counter wraps, and a job that failed may have taken it past the mark.
            if (fired.wrapping_sub(wanted.load(Relaxed) as u32) as i32) < 0 {
                return Ok(Step::Stalled);
            }
        }
        crate::backend::configure(*backend, *limit, |array| {
            Ok(array.tile(*tile)?.data_memory()?.write(*offset, bytes)?)
        })?;
        Ok(Step::Done)
    }

    fn report(&self, _: &Context<'_>) -> Report {
        let trouble = "a write by name waits for its kernel to finish the jobs before it; if their \
                       outputs have no job to receive them, submit that first";
        Report { trouble: Some(trouble.into()), is_final: true, ..Report::default() }
    }
}
