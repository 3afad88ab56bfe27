//! The array's block on the NoC programming interface, which drives its resets.

#![allow(unsafe_code)]

use volatile_register::WO;

use crate::map;

#[repr(C)]
pub(crate) struct Npi([WO<u32>; 1024]);

impl Npi {
    pub(crate) fn get() -> &'static Self {
        // SAFETY: the block is mapped, and is only accessed through volatile cells.
        unsafe { &*(map::NPI.start as *const Self) }
    }

    /// Stores the register `offset` bytes into the block, if there is one.
    pub(crate) fn write(&self, offset: u32, value: u32) {
        if let Some(register) = self.0.get(offset as usize / 4) {
            // SAFETY: these registers affect only the array.
            unsafe { register.write(value) };
        }
    }
}
