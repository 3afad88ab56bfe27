//! The host's side of a kernel's [`Gate`].

use std::sync::Arc;

use aie_hal::bus::Bus;
use aie_hal::tile::{self, Array, Chip};
use aie_hal::wait::Wait;

use super::config::{Action, Config, Step};
use super::dataflow::{Gate, Pace};
use super::handover::Locking;

impl Pace {
    /// The size of the counter and the gate's limit, which follows it.
    pub(crate) const BYTES: u32 = 8;
}

impl Gate {
    /// Lets the kernel go on until its counter is `limit`, which must be less than 2^31 ahead.
    ///
    /// The kernel reads the limit again after it has taken the lock back to 0. So it misses no
    /// limit, and a 1 that was not needed only costs it one more look.
    pub fn open<C: Chip, B: Bus>(
        &self,
        array: &Array<C, B>,
        limit: u32,
        wait: impl Wait,
    ) -> Result<(), tile::Error> {
        array.tile(self.limit.0)?.data_memory()?.write_word(self.limit.1, limit)?;
        let lock = array.tile(self.lock.0)?.lock(self.lock.1)?;
        match Locking::of(array.description()) {
            Locking::Binary => lock.release(1, wait),
            Locking::Counting => lock.set_value(1),
        }
    }
}

impl Config {
    /// What starts the loaded design afresh and keeps its data memory. Only the firing counters and
    /// limits return to zero.
    #[must_use]
    pub fn keeping_data(&self) -> Self {
        let steps = self.steps.iter().filter(|step| !self.sets_data(step)).cloned().collect();
        let mut config = Self { steps, ..self.clone() };
        let kernels = self.dataflow.iter().flat_map(|dataflow| dataflow.kernels());
        for &Pace { counter: (tile, offset), .. } in kernels.filter_map(|it| it.pace.as_ref()) {
            let bytes = Arc::make_mut(&mut config.bytes);
            let zeros = bytes.len()..bytes.len() + Pace::BYTES as usize;
            bytes.resize(zeros.end, 0);
            config.steps.push(Step { tile, offset: offset.0 as u32, action: Action::Write(zeros) });
        }
        config
    }
}
