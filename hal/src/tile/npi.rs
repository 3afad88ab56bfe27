//! The NPI block, which resets the array and guards its protected registers from outside.

use core::ops::Range;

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
    /// [`Shim::set_reset_enabled`](super::Shim::set_reset_enabled) chose, and later of those whose
    /// protected registers are open. [`Array::reset_shims`](super::Array::reset_shims) does both.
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

/// Runs `work` with the protected registers of `columns` open, and closes them whatever it returns.
/// AIE1 opens those of all columns.
pub(super) fn unprotected<T>(
    npi: &impl Npi,
    chip: &Description,
    columns: Range<u8>,
    work: impl FnOnce() -> T,
) -> T {
    let range = u32::from(columns.start) << 1 | u32::from(columns.end.saturating_sub(1)) << 8;
    let range = if chip.layout().protects_by_column { range } else { 0 };
    let set_open = |open: bool| {
        for (offset, value) in
            [(LOCK, UNLOCK_KEY), (PROTECTION, range | u32::from(open)), (LOCK, 0)]
        {
            npi.write_npi(offset, value);
            npi.read_npi(offset);
        }
    };
    set_open(true);
    let outcome = work();
    set_open(false);
    outcome
}
