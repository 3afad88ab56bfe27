//! Host memory that the board can reach.

use std::sync::Arc;

use aie_hal::mem::View;
use aie_hal::{Bytes, DeviceAddr, HostAddr};

use super::BoardError;

/// Where the window lies among the 48 bits of a shim descriptor's address.
const START: u64 = 1 << 44;
const END: u64 = 1 << 48;
const PAGE: u64 = 4096;

/// An owner of host memory, which a board keeps alive for as long as that is mapped.
pub trait HostMemory: Send + Sync {
    /// The memory, the same on every call.
    fn view(&self) -> View<'_>;
}

struct Range {
    host: HostAddr,
    device: DeviceAddr,
    len: u64,
    memory: Arc<dyn HostMemory>,
}

#[derive(Default)]
pub(super) struct Window {
    /// In order of device address.
    ranges: Vec<Range>,
    /// Device addresses are not reused, so a stale descriptor reaches nothing.
    used: u64,
}

impl Window {
    pub(super) fn map(&mut self, memory: Arc<dyn HostMemory>) -> Result<HostAddr, BoardError> {
        let (host, len) = (memory.view().address(), memory.view().len() as u64);
        let overlaps =
            |other: &Range| host.0 < other.host.0 + other.len && other.host.0 < host.0 + len;
        // The offset in the page carries over, and with it the alignment. A spare page follows.
        let span = (host.0 % PAGE + len).next_multiple_of(PAGE) + PAGE;
        if len == 0 || span > END - START - self.used || self.ranges.iter().any(overlaps) {
            return Err(BoardError::BadHostRange(host));
        }
        let device = DeviceAddr(START + self.used + host.0 % PAGE);
        self.used += span;
        self.ranges.push(Range { host, device, len, memory });
        Ok(host)
    }

    pub(super) fn unmap(&mut self, host: HostAddr) -> Option<Arc<dyn HostMemory>> {
        let place = self.ranges.iter().position(|range| range.host == host)?;
        Some(self.ranges.remove(place).memory)
    }

    pub(super) fn translate(&self, address: HostAddr, len: Bytes) -> Option<DeviceAddr> {
        self.ranges.iter().find_map(|range| {
            let offset = address.offset_from(range.host).filter(|offset| offset.0 < range.len)?;
            (len.0 <= range.len - offset.0).then_some(DeviceAddr(range.device.0 + offset.0))
        })
    }

    pub(super) fn view(&self, address: DeviceAddr, len: usize) -> Option<View<'_>> {
        let after = self.ranges.partition_point(|range| range.device <= address);
        let range = self.ranges.get(after.checked_sub(1)?)?;
        let offset = usize::try_from(address.offset_from(range.device)?.0).ok()?;
        range.memory.view().slice(offset, len).ok()
    }
}
