//! The host's memory, and where an NPU's shims see it.

use aie_hal::DeviceAddr;
use aie_hal::mem::View;

use crate::SystemMemory;

/// Where the shims see host address 0. Like the register tables, this is not taken from the HAL.
const APERTURE: u64 = 0x8000_0000;
/// The firmware adds the aperture to the addresses of only this many buffers.
const TRANSLATED_BUFFERS: usize = 5;

/// Memory of this process, at its own addresses. An access lies within one view.
#[derive(Clone, Copy, Debug, Default)]
pub struct HostViews<'a>(pub &'a [View<'a>]);

impl SystemMemory for HostViews<'_> {
    fn view(&self, address: DeviceAddr, len: usize) -> Option<View<'_>> {
        self.0.iter().find_map(|view| {
            let offset = address.0.checked_sub(view.address().0)?;
            view.slice(offset.try_into().ok()?, len).ok()
        })
    }
}

/// Memory by host address, as the shims address it.
pub(super) struct Aperture<'a>(pub(super) &'a dyn SystemMemory);

impl SystemMemory for Aperture<'_> {
    fn view(&self, address: DeviceAddr, len: usize) -> Option<View<'_>> {
        self.0.view(DeviceAddr(address.0.checked_sub(APERTURE)?), len)
    }
}

/// What the firmware adds a patch's offset to, for each of a command's buffers.
pub(super) fn patch_bases(buffers: &[u64]) -> Vec<u64> {
    let base = |(index, &address): (usize, &u64)| {
        address.wrapping_add(if index < TRANSLATED_BUFFERS { APERTURE } else { 0 })
    };
    buffers.iter().enumerate().map(base).collect()
}
