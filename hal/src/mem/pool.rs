//! What every source of device-visible memory offers.

#![allow(unsafe_code)]

use super::{Translation, View, fence};
use crate::{Bytes, HostAddr};

/// Why a pool gave no memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum PoolError {
    /// No free range is large enough.
    #[error(
        "out of device memory: {requested} asked for, but the pool holds {} with {} free, and its \
         largest free range is {}",
        stats.capacity, stats.free(), stats.largest_free
    )]
    OutOfMemory {
        /// The size asked for.
        requested: Bytes,
        /// The pool at that moment.
        stats: PoolStats,
    },
    /// There is memory, but no room to record another allocation.
    #[error("the pool's table is full at {allocations} allocations")]
    TableFull {
        /// How many allocations are live.
        allocations: u64,
    },
    /// The size is zero.
    #[error("a buffer cannot be empty")]
    ZeroSize,
    /// The size does not fit in 64 bits.
    #[error("{count} elements of {size} bytes each overflow the address space")]
    Overflow {
        /// How many elements were asked for.
        count: usize,
        /// The size of each.
        size: usize,
    },
    /// The alignment is not a power of two, or is more than the pool can give.
    #[error("the pool cannot align to {0}")]
    BadAlignment(Bytes),
    /// The library or driver behind the pool refused, with this code of its own.
    #[error("the pool's provider failed with code {0:#x}")]
    Provider(u32),
}

/// How full a pool is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct PoolStats {
    /// The pool's size.
    pub capacity: Bytes,
    /// What is allocated now, rounding included.
    pub used: Bytes,
    /// The most that `used` has been.
    pub peak: Bytes,
    /// The largest allocation that is sure to succeed, or all that is free if the pool cannot tell.
    pub largest_free: Bytes,
    /// How many allocations are live.
    pub allocations: u64,
}

impl PoolStats {
    /// An empty pool of `capacity`.
    pub const fn new(capacity: Bytes) -> Self {
        Self { capacity, used: Bytes(0), peak: Bytes(0), largest_free: capacity, allocations: 0 }
    }

    /// What is not allocated.
    pub const fn free(&self) -> Bytes {
        Bytes(self.capacity.0.saturating_sub(self.used.0))
    }

    /// Counts an allocation of `len`.
    pub fn add(&mut self, len: Bytes) {
        self.used.0 = self.used.0.saturating_add(len.0);
        self.peak = self.peak.max(self.used);
        self.allocations += 1;
        self.largest_free = self.free();
    }

    /// Counts the end of an allocation of `len`.
    pub fn remove(&mut self, len: Bytes) {
        self.used.0 = self.used.0.saturating_sub(len.0);
        self.allocations = self.allocations.saturating_sub(1);
        self.largest_free = self.free();
    }
}

/// One allocation, as it passes between a [`Pool`] and the [`Buffer`](super::Buffer) that owns it.
#[derive(Debug)]
pub struct Block {
    /// Valid only while the pool lives, which [`Buffer`](super::Buffer) sees to.
    pub(super) memory: View<'static>,
    tag: u64,
}

impl Block {
    /// Describes `memory`. The pool gets `tag` back when the block is freed.
    pub fn new(memory: View<'_>, tag: u64) -> Self {
        // SAFETY: only the lifetime changes. The view is used only by a buffer that keeps alive the
        // pool that returned this block, and `Pool` promises that the memory lasts that long.
        Self { memory: unsafe { core::mem::transmute::<View<'_>, View<'static>>(memory) }, tag }
    }

    /// Where the block starts.
    pub fn address(&self) -> HostAddr {
        self.memory.address()
    }

    /// The block's size.
    pub fn size(&self) -> Bytes {
        Bytes(self.memory.len() as u64)
    }

    /// What the pool passed to [`new`](Self::new).
    pub fn tag(&self) -> u64 {
        self.tag
    }
}

/// Memory that both the host and a device reach. Use it through a [`Buffer`](super::Buffer).
///
/// # Safety
/// The memory of a block from [`allocate`](Self::allocate) must stay valid, wherever the pool is
/// moved, until that block is freed or the pool is dropped. No other live block may overlap it.
pub unsafe trait Pool {
    /// Allocates exactly `len` bytes at a multiple of `align`, and of 64 at least.
    fn allocate(&self, len: Bytes, align: Bytes) -> Result<Block, PoolError>;

    /// Takes a block back.
    ///
    /// # Safety
    /// `block` must have come from this pool.
    unsafe fn free(&self, block: Block);

    /// How full the pool is.
    fn stats(&self) -> PoolStats;

    /// Makes what the host wrote to `memory` visible to the device.
    fn sync_for_device(&self, memory: View<'_>) {
        fence();
        // Writes to a BAR are posted, and only a read proves that they have arrived.
        if let Some(last) = memory.len().checked_sub(1) {
            let _ = memory.load::<u8>(last);
        }
    }

    /// Makes what the device wrote to `memory` visible to the host.
    fn sync_for_cpu(&self, memory: View<'_>) {
        let _ = memory;
        fence();
    }

    /// Where the answer to a TRANSLATE packet is kept, if one answer holds for the whole pool:
    /// that is, if host and device addresses differ by the same amount throughout.
    fn translation(&self) -> Option<&Translation> {
        None
    }
}
