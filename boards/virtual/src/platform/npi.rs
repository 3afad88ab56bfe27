//! The array's block on the NoC programming interface, which holds its two reset lines and
//! opens its protected registers.

use crate::array::Array;

const MASK: u32 = 0x0;
const CONTROL: u32 = 0x4;
const LOCK: u32 = 0xC;
const PROTECTION: u32 = 0x200;

const UNLOCK_CODE: u32 = 0xF9E8_D7C6;
const ARRAY_RESET: u32 = 1 << 26;
const SHIM_RESET: u32 = 1 << 27;

#[derive(Default)]
pub(super) struct Npi {
    unlocked: bool,
    mask: u32,
    control: u32,
}

impl Npi {
    pub(super) fn read(&self, offset: u32) -> Option<u32> {
        match offset {
            MASK => Some(self.mask),
            CONTROL => Some(self.control),
            LOCK => Some((!self.unlocked).into()),
            _ => None,
        }
    }

    pub(super) fn write(&mut self, offset: u32, value: u32, array: &mut Array) {
        match offset {
            LOCK => self.unlocked = value == UNLOCK_CODE,
            PROTECTION if self.unlocked => {
                let (first, last) = (value as u8 >> 1, (value >> 8) as u8 & 0x7F);
                array.unprotected = if value & 1 != 0 { first..last + 1 } else { 0..0 };
            }
            MASK if self.unlocked => self.mask = value,
            CONTROL if self.unlocked => {
                // A reset acts on both edges, so that what was written while it was held is lost.
                let changed = (self.control ^ value) & self.mask;
                self.control ^= changed;
                if changed & ARRAY_RESET != 0 {
                    array.reset();
                }
                if changed & SHIM_RESET != 0 {
                    array.reset_shims();
                }
            }
            _ => {}
        }
    }
}
