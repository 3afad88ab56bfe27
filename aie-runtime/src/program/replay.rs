//! Loading a program with no device in between.

use aie_hal::bus::{Bus, BusError, Request};
use aie_hal::tile::{Array, Description};
use aie_hal::wait::Wait;
use aie_hal::{Col, RegAddr};

use super::Program;
use super::config::Action;

impl Program {
    /// Writes the program over `bus` into an array that is fresh out of reset, and starts its cores.
    /// Gives the first column that it uses.
    pub fn replay(
        &self,
        chip: &'static Description,
        bus: impl Bus,
        wait: &mut dyn Wait,
    ) -> crate::Result<Col> {
        let config = self.place(chip)?;
        for step in &config.steps {
            let outside = BusError::BadAddress(RegAddr(step.offset));
            let address = chip.address(step.tile, step.offset).ok_or(outside)?;
            match &step.action {
                Action::Write(range) => {
                    let words = config.data(range).as_chunks().0.iter().copied();
                    bus.write_block(address, &words.map(u32::from_le_bytes).collect::<Vec<_>>())
                }
                &Action::Modify { mask, value } => bus.write_masked(address, mask, value),
                &Action::Poll { mask, value } => bus.poll(address, mask, value, wait),
                Action::Request => bus.request(Request::at(address), wait),
            }?;
        }
        let array = Array::new(chip, bus);
        for &tile in &config.cores {
            array.tile(tile)?.core()?.start()?;
        }
        Ok(Col(config.columns.start))
    }
}
