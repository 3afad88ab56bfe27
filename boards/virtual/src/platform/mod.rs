//! A device as its command processor sees it: the array and the blocks around it.

use std::collections::HashMap;
use std::fmt;

use aie_hal::bus::BusError;
use aie_hal::{DeviceAddr, RegAddr, TileId, Words};

use crate::array::{Cause, DmaChannel, Incident, Incidents, SystemMemory};

/// The device has no such thing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum PlatformError {
    /// No block decodes this address, or it is not a multiple of four.
    #[error("no register at device address {0}")]
    NoRegister(DeviceAddr),
    /// The tile does not exist or has no core.
    #[error("there is no core at {0}")]
    NoCore(TileId),
    /// The tile does not exist or lacks this channel.
    #[error("there is no channel {1} at {0}")]
    NoChannel(TileId, DmaChannel),
}

/// The model of a device. Register accesses take effect at once; data moves only in
/// [`run`](Self::run).
pub struct Platform {
    registers: HashMap<u64, u32>,
    incidents: Incidents,
}

const ARRAY: u64 = 0x200_0000_0000;

impl Platform {
    /// A VCK5000 after power-up.
    pub fn vck5000() -> Self {
        Self { registers: HashMap::new(), incidents: Incidents::default() }
    }

    /// Loads the register at a device address.
    pub fn read(&mut self, address: DeviceAddr) -> Result<u32, PlatformError> {
        Ok(self.registers.get(&address.0).copied().unwrap_or(0))
    }

    /// Stores to the register at a device address.
    pub fn write(&mut self, address: DeviceAddr, value: u32) -> Result<(), PlatformError> {
        self.registers.insert(address.0, value);
        Ok(())
    }

    /// Loads a word of the array.
    pub fn array_read(&mut self, address: RegAddr) -> Result<u32, BusError> {
        self.read(DeviceAddr(ARRAY + u64::from(address.0))).or(Err(BusError::BadAddress(address)))
    }

    /// Stores a word of the array.
    pub fn array_write(&mut self, address: RegAddr, value: u32) -> Result<(), BusError> {
        self.write(DeviceAddr(ARRAY + u64::from(address.0)), value)
            .or(Err(BusError::BadAddress(address)))
    }

    /// Loads consecutive words of the array.
    pub fn array_read_block(
        &mut self,
        address: RegAddr,
        values: &mut [u32],
    ) -> Result<(), BusError> {
        for (value, at) in values.iter_mut().zip((address.0..=u32::MAX).step_by(4)) {
            *value = self.array_read(RegAddr(at))?;
        }
        Ok(())
    }

    /// Stores consecutive words of the array.
    pub fn array_write_block(&mut self, address: RegAddr, values: &[u32]) -> Result<(), BusError> {
        let addresses = (address.0..=u32::MAX).step_by(4).map(RegAddr);
        addresses.zip(values).try_for_each(|(at, &value)| self.array_write(at, value))
    }

    /// Does a bounded amount of work. `false` means that nothing moved, and that nothing will
    /// until a register is accessed.
    pub fn run(&mut self, _memory: &dyn SystemMemory) -> bool {
        false
    }

    /// The words that a channel has yet to move.
    pub fn words_owed(&self, tile: TileId, channel: DmaChannel) -> Result<Words, PlatformError> {
        Err(PlatformError::NoChannel(tile, channel))
    }

    /// Injects a fault: while `stalled`, the channel takes tasks but moves no data.
    pub fn stall(
        &mut self,
        tile: TileId,
        _channel: DmaChannel,
        _stalled: bool,
    ) -> Result<(), PlatformError> {
        self.incidents.record(Some(tile), Cause::NotModelled("DMA".into()));
        Ok(())
    }

    /// The incidents so far, oldest first.
    pub fn incidents(&self) -> &[Incident] {
        self.incidents.as_slice()
    }

    /// Hands over the incidents so far, and forgets them.
    pub fn take_incidents(&mut self) -> Vec<Incident> {
        self.incidents.take()
    }
}

impl fmt::Debug for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Platform").field("incidents", &self.incidents()).finish_non_exhaustive()
    }
}
