//! The array as a register bus.

use std::fmt;
use std::sync::Arc;

use aie_hal::RegAddr;
use aie_hal::bus::{Bus, BusError, ReadBus};

use crate::sched::Scheduler;

/// The registers of a device's array. Every access has taken effect when it returns.
pub struct Registers(pub(super) Arc<Scheduler>);

impl Registers {
    fn bus(&self) -> Box<dyn ReadBus + '_> {
        self.0.backend().registers(self.0.begin_call())
    }
}

impl Bus for Registers {
    fn write(&self, address: RegAddr, value: u32) -> Result<(), BusError> {
        self.bus().write(address, value)
    }

    fn write_block(&self, address: RegAddr, values: &[u32]) -> Result<(), BusError> {
        self.bus().write_block(address, values)
    }

    fn reader(&self) -> Option<&dyn ReadBus> {
        Some(self)
    }
}

impl ReadBus for Registers {
    fn read(&self, address: RegAddr) -> Result<u32, BusError> {
        self.bus().read(address)
    }

    fn read_block(&self, address: RegAddr, values: &mut [u32]) -> Result<(), BusError> {
        self.bus().read_block(address, values)
    }
}

impl fmt::Debug for Registers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Registers").finish_non_exhaustive()
    }
}
