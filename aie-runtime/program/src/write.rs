//! Carrying out a program's steps over a register bus.

use aie_hal::RegAddr;
use aie_hal::bus::{Bus, BusError, Request};
use aie_hal::tile::Array;
use aie_hal::wait::Wait;

use crate::config::{Action, Config, Step};

impl Config {
    /// The register that `step` acts on.
    pub fn address(&self, step: &Step) -> Result<RegAddr, BusError> {
        self.chip.address(step.tile, step.offset).ok_or(BusError::BadAddress(RegAddr(step.offset)))
    }

    /// Carries out the steps over `bus`, and starts the cores.
    pub fn write_to(&self, bus: impl Bus, wait: &mut dyn Wait) -> crate::Result<()> {
        let mut words = Vec::new();
        for step in &self.steps {
            let address = self.address(step)?;
            match &step.action {
                Action::Write(range) => {
                    words.clear();
                    words.extend(
                        self.data(range).as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)),
                    );
                    bus.write_block(address, &words)
                }
                &Action::Modify { mask, value } => bus.write_masked(address, mask, value),
                &Action::Poll { mask, value } => bus.poll(address, mask, value, wait),
                Action::Request => bus.request(Request::at(address), wait),
            }?;
        }
        let array = Array::new(self.chip, bus);
        self.cores.iter().try_for_each(|&tile| Ok(array.tile(tile)?.core()?.start()?))
    }
}
