//! The memory outside the array, and the memories inside it.

use aie_hal::DeviceAddr;
use aie_hal::mem::View;

/// The memory that shim DMAs, the CDMA and the PL DMA reach.
pub trait SystemMemory {
    /// A view of exactly the `len` bytes at `address`, or `None` unless all of them exist.
    fn view(&self, address: DeviceAddr, len: usize) -> Option<View<'_>>;
}

/// One region, at the given address.
impl SystemMemory for (DeviceAddr, View<'_>) {
    fn view(&self, address: DeviceAddr, len: usize) -> Option<View<'_>> {
        self.1.slice(usize::try_from(address.offset_from(self.0)?.0).ok()?, len).ok()
    }
}

/// Several regions. An access lies within one of them.
impl<M: SystemMemory, const N: usize> SystemMemory for [M; N] {
    fn view(&self, address: DeviceAddr, len: usize) -> Option<View<'_>> {
        self.iter().find_map(|region| region.view(address, len))
    }
}
