//! The DMA engines that a board may have beside those of the array.

use core::task::Poll;

use aie_hal::aql::Status;
use aie_hal::{DeviceAddr, Direction};

/// A DMA engine that copies from memory to memory or into the array, such as an AXI CDMA.
///
/// No method may block, except for the short time that a stop takes.
pub trait CopyEngine {
    /// The most bytes that one copy moves: 64 or more.
    fn limit(&self) -> u32;

    /// Starts the engine, which is idle. Addresses and length are multiples of 4, the length is
    /// not zero, and the ranges do not overlap.
    fn start(&self, target: DeviceAddr, source: DeviceAddr, bytes: u32);

    /// Whether the copy has ended, and how. After an error, [`stop`](Self::stop) comes before the
    /// next start.
    fn poll(&self) -> Poll<Result<(), Status>>;

    /// Resets the engine, which may be idle. It touches no memory afterwards.
    fn stop(&self);
}

/// A DMA engine in the programmable logic, with one channel in each direction between memory and
/// the array's streams, such as an AXI DMA.
///
/// No method may block, except for the short time that a stop takes.
pub trait PlDma {
    /// The most bytes that one transfer moves: 64 or more. The default suits the narrowest length
    /// register that the AXI DMA is commonly built with, 14 bits.
    fn limit(&self) -> u32 {
        (1 << 14) - 1
    }

    /// What addresses must be multiples of: a power of two from 4 to 64. An AXI DMA that was built
    /// without realignment needs the width of its memory bus.
    fn alignment(&self) -> u32 {
        4
    }

    /// Starts an idle channel. The address is [aligned](Self::alignment), and the length is a
    /// multiple of 4 and not zero.
    fn start(&self, direction: Direction, address: DeviceAddr, bytes: u32);

    /// Whether that transfer has ended, and how many bytes it moved: the end of a packet cuts a
    /// receive short, and a longer packet is an error. After an error, [`stop`](Self::stop) comes before the next start.
    fn poll(&self, direction: Direction) -> Poll<Result<u32, Status>>;

    /// Stops that channel, which may be idle. It touches no memory afterwards.
    fn stop(&self, direction: Direction);
}

/// The largest piece for an engine with this limit that leaves the next piece aligned.
#[inline]
pub(crate) fn largest_piece(limit: u32) -> u32 {
    (limit & !63).max(64)
}
