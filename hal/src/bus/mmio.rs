//! The bus of a processor that has the array in its address space.
#![allow(unsafe_code)]

use core::ptr::NonNull;

use super::{Bus, BusError, ReadBus};
use crate::RegAddr;

/// Memory-mapped registers. Every access is one aligned, volatile 32-bit load or store.
#[derive(Clone, Copy, Debug)]
pub struct Mmio {
    base: NonNull<u32>,
    /// A whole number of words, in bytes.
    len: u64,
}

// SAFETY: volatile accesses outside every Rust allocation cannot race, and `new` demands that any
// other memory is left to one thread.
unsafe impl Send for Mmio {}
// SAFETY: as for `Send`.
unsafe impl Sync for Mmio {}

impl Mmio {
    /// A bus onto the `len` bytes at `base`, which is the array's first register.
    ///
    /// ```no_run
    /// use core::ptr::{NonNull, with_exposed_provenance_mut};
    ///
    /// use aie_hal::bus::Mmio;
    /// use aie_hal::tile::{Array, Xcvc1902};
    /// use aie_hal::{Col, Row, TileId};
    ///
    /// // On a VCK5000's Cortex-A72 the array starts here, and each of its 50 columns takes 8 MiB.
    /// let base = NonNull::new(with_exposed_provenance_mut(0x200_0000_0000)).unwrap();
    /// // SAFETY: start-up code has mapped that range as device memory, for good.
    /// let array = Array::new(Xcvc1902, unsafe { Mmio::new(base, 50 << 23) });
    /// array.tile(TileId::new(Col(6), Row(1)))?.core()?.enable()?;
    /// # Ok::<(), aie_hal::tile::Error>(())
    /// ```
    ///
    /// # Safety
    /// `base` must be aligned, and the range must stay mapped for 32-bit volatile accesses, with
    /// no Rust reference into it, while the bus or a copy of it is in use. If it is a Rust
    /// allocation, as in a test, only one thread at a time may use the bus.
    ///
    /// A write to a shim's descriptor registers can aim a DMA at any memory. The drivers in
    /// [`tile`](crate::tile) mark that `unsafe`; whoever writes those registers by address takes
    /// on the duties of [`Slot::write_external`](crate::tile::Slot::write_external).
    #[inline]
    pub const unsafe fn new(base: NonNull<u32>, len: usize) -> Self {
        Self { base, len: len as u64 & !3 }
    }

    /// The first of `words` registers, all of which lie in the mapping.
    #[inline]
    fn locate(&self, address: RegAddr, words: usize) -> Result<NonNull<u32>, BusError> {
        // `words` is 1 or the length of a slice of words, so the sum cannot overflow.
        let last = u64::from(address.0) + 4 * words.saturating_sub(1) as u64;
        if !address.0.is_multiple_of(4) || last >= self.len {
            core::hint::cold_path();
            return Err(BusError::BadAddress(address));
        }
        // SAFETY: the offset was just found to lie in the mapping.
        Ok(unsafe { self.base.byte_add(address.0 as usize) })
    }
}

impl Bus for Mmio {
    #[inline]
    fn write(&self, address: RegAddr, value: u32) -> Result<(), BusError> {
        self.write_block(address, &[value])
    }

    #[inline]
    fn write_block(&self, address: RegAddr, values: &[u32]) -> Result<(), BusError> {
        let first = self.locate(address, values.len())?;
        for (n, &value) in values.iter().enumerate() {
            // SAFETY: `locate` checked the whole block.
            unsafe { first.add(n).write_volatile(value) };
        }
        Ok(())
    }

    #[inline]
    fn reader(&self) -> Option<&dyn ReadBus> {
        Some(self)
    }
}

impl ReadBus for Mmio {
    #[inline]
    fn read(&self, address: RegAddr) -> Result<u32, BusError> {
        let register = self.locate(address, 1)?;
        // SAFETY: `locate` checked the address.
        Ok(unsafe { register.read_volatile() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stays_inside_its_mapping() {
        let mut words = [0u32; 5];
        // SAFETY: `words` outlives the bus and is not touched while it is in use.
        let bus = unsafe { Mmio::new(NonNull::from(&mut words).cast(), 18) };
        bus.write_block(RegAddr(8), &[7, 0xf0]).unwrap();
        bus.write_masked(RegAddr(12), 0x3c, 0x04).unwrap();
        assert_eq!(bus.read(RegAddr(8)), Ok(7));
        for address in [2, 16, u32::MAX - 3].map(RegAddr) {
            assert_eq!(bus.write(address, 1), Err(BusError::BadAddress(address)));
            assert_eq!(bus.read(address), Err(BusError::BadAddress(address)));
        }
        assert!(bus.write_block(RegAddr(12), &[1, 1]).is_err());
        assert_eq!(words, [0, 0, 7, 0xc4, 0]);
    }
}
