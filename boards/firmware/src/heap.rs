//! The memory that a queue's packets may name.

use aie_hal::aql::{SignalHandle, Status, bram};
use aie_hal::mem::View;
use aie_hal::{Bytes, DeviceAddr, HostAddr};

use crate::Board;

/// A range of host addresses and the device memory behind it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Heap {
    pub(crate) host: HostAddr,
    pub(crate) base: DeviceAddr,
    /// Zero while the heap is unset.
    pub(crate) size: Bytes,
}

impl Heap {
    pub(crate) const UNSET: Self = Self { host: HostAddr(0), base: DeviceAddr(0), size: Bytes(0) };

    /// All of DRAM, which is what the vendor's firmware assumes behind `host`.
    pub(crate) fn at<B: Board>(board: &B, host: HostAddr) -> Self {
        let size = Bytes(if host.0 == 0 { 0 } else { board.dram().len() as u64 });
        Self { host, base: B::DRAM_BASE, size }
    }

    /// Puts other device memory behind the same host addresses.
    #[cold]
    pub(crate) fn move_to(
        &mut self,
        board: &impl Board,
        base: DeviceAddr,
        size: Bytes,
    ) -> Result<(), Status> {
        if self.host.0 == 0 {
            Err(Status::NO_HEAP)
        } else if size.0 == 0 {
            Err(Status::BAD_LENGTH)
        } else if !base.0.is_multiple_of(Signal::SIZE.0) {
            Err(Status::MISALIGNED)
        } else if base.checked_add(size).and_then(|_| board.memory(base, size)).is_none() {
            Err(Status::BAD_ADDRESS)
        } else {
            *self = Self { base, size, ..*self };
            Ok(())
        }
    }

    #[inline(always)]
    fn holds(&self, offset: Option<Bytes>, len: Bytes) -> Option<u64> {
        let offset = offset?.0;
        (offset < self.size.0 && len.0 <= self.size.0 - offset).then_some(offset)
    }

    fn refusal(&self, status: Status) -> Status {
        if self.host.0 == 0 { Status::NO_HEAP } else { status }
    }

    /// The device address of `len` bytes that lie in the heap itself.
    #[inline(always)]
    fn translate(&self, address: HostAddr, len: Bytes) -> Option<DeviceAddr> {
        let offset = self.holds(address.offset_from(self.host), len)?;
        Some(DeviceAddr(self.base.0 + offset))
    }

    /// The device address and the bytes, in the heap or else in the host's own memory.
    #[inline(always)]
    fn find<'b>(
        &self,
        board: &'b impl Board,
        address: HostAddr,
        len: Bytes,
    ) -> Option<(DeviceAddr, View<'b>)> {
        let address = self.translate(address, len).or_else(|| board.host_memory(address, len))?;
        Some((address, board.memory(address, len)?))
    }

    /// The device address of `len` bytes that the host knows by `address`. The whole heap was
    /// found in the board's memory when it was set.
    #[inline(always)]
    pub(crate) fn locate(
        &self,
        board: &impl Board,
        address: HostAddr,
        len: Bytes,
    ) -> Result<DeviceAddr, Status> {
        let found = self.translate(address, len).or_else(|| board.host_memory(address, len));
        found.ok_or_else(|| self.refusal(Status::BAD_ADDRESS))
    }

    /// The `len` bytes that the host knows by `address`.
    #[inline(always)]
    pub(crate) fn resolve<'b>(
        &self,
        board: &'b impl Board,
        address: HostAddr,
        len: Bytes,
    ) -> Result<(DeviceAddr, View<'b>), Status> {
        self.find(board, address, len).ok_or_else(|| self.refusal(Status::BAD_ADDRESS))
    }

    /// The `len` bytes at a device address in the heap.
    pub(crate) fn device<'b>(
        &self,
        board: &'b impl Board,
        address: DeviceAddr,
        len: Bytes,
    ) -> Result<View<'b>, Status> {
        self.holds(address.offset_from(self.base), len)
            .and_then(|_| board.memory(address, len))
            .ok_or_else(|| self.refusal(Status::BAD_ADDRESS))
    }

    /// Where a signal lies; `None` for the null handle.
    #[inline(always)]
    pub(crate) fn signal(
        &self,
        board: &impl Board,
        handle: SignalHandle,
    ) -> Result<Option<Signal>, Status> {
        if handle == SignalHandle::NULL {
            return Ok(None);
        }
        match self.find(board, HostAddr(handle.0), Signal::SIZE) {
            Some((address, view)) if Signal::is_aligned(view) => Ok(Some(Signal(address))),
            _ => Err(self.refusal(Status::BAD_SIGNAL)),
        }
    }
}

/// A signal that was found in a heap.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Signal(pub(crate) DeviceAddr);

impl Signal {
    pub(crate) const SIZE: Bytes = Bytes(bram::signal::SIZE as u64);

    /// Whether each field of a signal can be reached with a single access.
    #[inline(always)]
    fn is_aligned(signal: View<'_>) -> bool {
        // The same check as that of the decrement, which the optimiser then drops.
        signal.slice(bram::signal::VALUE, 8).is_ok_and(|value| value.address().0.is_multiple_of(8))
    }

    /// Its bytes, unless they were host memory that has since been unmapped.
    #[inline(always)]
    pub(crate) fn view(self, board: &impl Board) -> Option<View<'_>> {
        board.memory(self.0, Self::SIZE)
    }
}
