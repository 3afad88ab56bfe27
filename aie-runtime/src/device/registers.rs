//! The array as a register bus, over READ_AIE_REG32 and WRITE_AIE_REG32 packets.

use std::cell::RefCell;
use std::fmt;
use std::sync::Weak;

use aie_hal::RegAddr;
use aie_hal::aql::Packet;
use aie_hal::aql::command::{Command, Features, ReadRegister, WriteRegister};
use aie_hal::bus::{Bus, BusError, ReadBus};

use super::Shared;

/// Packets per round trip. Half a ring leaves room for other threads.
const BATCH: usize = 32;
/// The words of a slot that hold a register packet's status and a read's value.
const STATUS_WORD: usize = 1;
const VALUE_WORD: usize = 4;

/// The registers of a device's array. Every access has taken effect when it returns.
pub struct Registers(pub(super) Weak<Shared>);

impl Registers {
    fn with<T>(
        &self,
        access: impl FnOnce(&Pipeline<'_>) -> Result<T, BusError>,
    ) -> Result<T, BusError> {
        let device = self.0.upgrade().ok_or(BusError::NoAccess)?;
        let pipeline = Pipeline::new(&device);
        access(&pipeline).and_then(|answer| pipeline.flush().map(|()| answer))
    }
}

impl Bus for Registers {
    fn write(&self, address: RegAddr, value: u32) -> Result<(), BusError> {
        self.write_block(address, &[value])
    }

    fn write_block(&self, address: RegAddr, values: &[u32]) -> Result<(), BusError> {
        self.with(|pipeline| pipeline.write_block(address, values))
    }

    fn reader(&self) -> Option<&dyn ReadBus> {
        Some(self)
    }
}

impl ReadBus for Registers {
    fn read(&self, address: RegAddr) -> Result<u32, BusError> {
        self.with(|pipeline| pipeline.read(address))
    }

    fn read_block(&self, address: RegAddr, values: &mut [u32]) -> Result<(), BusError> {
        self.with(|pipeline| pipeline.read_block(address, values))
    }
}

impl fmt::Debug for Registers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Registers").finish_non_exhaustive()
    }
}

/// A bus whose writes wait for a full batch, a read or a [`flush`](Self::flush).
pub(crate) struct Pipeline<'d> {
    device: &'d Shared,
    writes: RefCell<Vec<Packet>>,
}

impl<'d> Pipeline<'d> {
    pub(crate) fn new(device: &'d Shared) -> Self {
        Self { device, writes: RefCell::default() }
    }

    pub(crate) fn flush(&self) -> Result<(), BusError> {
        self.send(self.writes.borrow_mut().drain(..), None)
    }

    /// The addresses of a block. The vendor's firmware would access any address at all.
    fn block(
        &self,
        first: RegAddr,
        words: usize,
    ) -> Result<impl Iterator<Item = RegAddr> + use<>, BusError> {
        let chip = self.device.info.chip;
        let room = |(_, offset)| (chip.tile_span().0 - u64::from(offset)) / 4;
        if !first.0.is_multiple_of(4) || chip.locate(first).is_none_or(|at| room(at) < words as u64)
        {
            return Err(BusError::BadAddress(first));
        }
        Ok((0..words as u32).map(move |n| RegAddr(first.0 + 4 * n)))
    }

    /// Makes an access straight on an NPU's model.
    fn on_npu(
        &self,
        access: impl FnOnce(&dyn ReadBus) -> Result<(), BusError>,
    ) -> Result<(), BusError> {
        #[cfg(feature = "virtual")]
        if let Some(model) = self.device.heap.link.npu().and_then(|npu| npu.model()) {
            return access(&*crate::sync::lock(model));
        }
        drop(access);
        Err(BusError::NoAccess)
    }

    /// Sends `packets`, and passes each one's value to `answer` if that is wanted.
    fn send(
        &self,
        packets: impl Iterator<Item = Packet>,
        mut answer: Option<&mut dyn FnMut(u32)>,
    ) -> Result<(), BusError> {
        let (mut packets, mut batch) = (packets.peekable(), Vec::new());
        while packets.peek().is_some() {
            batch.clear();
            batch.extend(packets.by_ref().take(BATCH.min(self.device.lanes[0].ring.capacity())));
            let replies =
                self.device.round_trip(&batch, String::new).or(Err(BusError::NoAnswer))?;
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
        if self.device.is_npu() {
            return self.on_npu(|model| model.write_block(address, values));
        }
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
        if self.device.is_npu() {
            return self.on_npu(|model| model.read_block(address, values));
        }
        self.flush()?;
        let packets =
            self.block(address, values.len())?.map(|address| ReadRegister { address }.packet());
        let mut values = values.iter_mut();
        self.send(packets, Some(&mut |value| values.next().into_iter().for_each(|it| *it = value)))
    }
}
