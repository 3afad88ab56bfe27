//! The NPI block, which resets the array and guards its protected registers from outside.

use super::Description;

const MASK: u32 = 0x0;
const CONTROL: u32 = 0x4;
const LOCK: u32 = 0xc;
const PROTECTION: u32 = 0x200;

const UNLOCK_KEY: u32 = 0xf9e8_d7c6;
const ARRAY_RESET: u32 = 1 << 26;
const SHIM_RESET: u32 = 1 << 27;

/// The control block of an array. Only a processor on the same chip can reach it.
pub trait Npi {
    /// Stores `value` at byte `offset` of the block.
    fn write_npi(&self, offset: u32, value: u32);

    /// Loads the word at byte `offset`. Drivers do so only to know that a store has arrived.
    fn read_npi(&self, offset: u32) -> u32;

    /// Pulses the reset of the whole array.
    fn reset_array(&self) {
        pulse(self, ARRAY_RESET);
    }

    /// Pulses the reset of the shims: on AIE1, of those that
    /// [`Shim::set_reset_enabled`](super::Shim::set_reset_enabled) chose, and later of all.
    fn reset_shims(&self) {
        pulse(self, SHIM_RESET);
    }
}

impl<N: Npi + ?Sized> Npi for &N {
    fn write_npi(&self, offset: u32, value: u32) {
        (**self).write_npi(offset, value);
    }

    fn read_npi(&self, offset: u32) -> u32 {
        (**self).read_npi(offset)
    }

    fn reset_array(&self) {
        (**self).reset_array();
    }

    fn reset_shims(&self) {
        (**self).reset_shims();
    }
}

/// The stores of the VCK5000's stock firmware. The mask lets only `bit` of the control word in.
fn pulse(npi: &(impl Npi + ?Sized), bit: u32) {
    const RUNNING: u32 = 0x0003_81b1;
    const NOT_THE_KEY: u32 = 0x1234_1234;
    npi.write_npi(LOCK, UNLOCK_KEY);
    for control in [RUNNING | bit, RUNNING] {
        npi.write_npi(MASK, bit);
        npi.write_npi(CONTROL, control);
    }
    npi.write_npi(LOCK, NOT_THE_KEY);
}

/// Runs `work` with the array's protected registers open, and closes them whatever it returns.
pub(super) fn unprotected<T>(npi: &impl Npi, chip: &Description, work: impl FnOnce() -> T) -> T {
    // The range of columns starts at 0.
    let last_column =
        if chip.layout().protects_by_column { u32::from(chip.columns() - 1) << 8 } else { 0 };
    let set_open = |open: bool| {
        let protection = last_column | u32::from(open);
        for (offset, value) in [(LOCK, UNLOCK_KEY), (PROTECTION, protection), (LOCK, 0)] {
            npi.write_npi(offset, value);
            npi.read_npi(offset);
        }
    };
    set_open(true);
    let outcome = work();
    set_open(false);
    outcome
}
