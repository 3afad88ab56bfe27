//! Carrying out a program's steps over a register bus.

use aie_hal::RegAddr;
use aie_hal::bus::{Bus, BusError, Request};
use aie_hal::tile::{Array, Description};
use aie_hal::txn::{Recorder, Target, Version};
use aie_hal::wait::{NoWait, Wait};

use crate::config::{Action, Config, Step};
use crate::{Program, ProgramError};

impl Program {
    /// The program as a transaction stream for the whole array of `chip`, which firmware can embed.
    /// A TRANSACTION packet at column 0 loads it into columns that have been reset, and starts its
    /// cores. It holds no names: [`Image::ports`](crate::Image::ports) says where data goes.
    ///
    /// # Errors
    /// If no image fits `chip`, a kernel runs on the host, or the code has a loop that a real core
    /// cannot run.
    pub fn to_transaction(&self, chip: &'static Description) -> crate::Result<Vec<u8>> {
        let config = self.place(chip)?;
        if let Some(tile) = config.rust_cores().first() {
            let cause = format!("a transaction cannot hold the Rust function of tile {tile}");
            return Err(ProgramError::Unsupported(cause));
        }
        config.check_loops(chip.generation())?;
        config.to_transaction()
    }
}

impl Config {
    /// The register that `step` acts on.
    pub fn address(&self, step: &Step) -> Result<RegAddr, BusError> {
        self.chip.address(step.tile, step.offset).ok_or(BusError::BadAddress(RegAddr(step.offset)))
    }

    /// What [`write_to`](Self::write_to) does, as a stream for the whole array.
    pub fn to_transaction(&self) -> crate::Result<Vec<u8>> {
        let target = Target::of(self.chip).with_columns(self.chip.columns());
        let recorder = Recorder::new(Vec::new(), Version::Compact, target);
        self.write_to(&recorder, &mut NoWait)?;
        Ok(recorder.finish()?)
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
