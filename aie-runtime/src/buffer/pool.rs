//! Allocating buffers.

use aie_hal::Bytes;
use aie_hal::mem::{Element, Pool as _, PoolError, PoolStats};

use super::Buffer;
use crate::device::Device;
use crate::error::Result;
use crate::memory::Allocation;

/// A device's memory. See [`Device::pool`].
#[derive(Clone, Copy, Debug)]
pub struct Pool<'d> {
    pub(crate) device: &'d Device,
}

impl Device {
    /// The device's memory.
    pub fn pool(&self) -> Pool<'_> {
        Pool { device: self }
    }
}

impl Pool<'_> {
    /// Allocates `len` elements, 64-byte aligned. They read as zeros, but unlike with
    /// [`zeroed`](Self::zeroed) bytes that are overwritten first are never cleared.
    ///
    /// # Errors
    /// [`Error::Pool`](crate::Error::Pool) if `len` is zero, or the pool has no free range that
    /// large.
    pub fn alloc<T: Element>(&self, len: usize) -> Result<Buffer<T>> {
        self.alloc_aligned(len, Bytes(64))
    }

    /// As [`alloc`](Self::alloc), at a multiple of `align`.
    ///
    /// # Errors
    /// As [`alloc`](Self::alloc), or if the pool cannot give that alignment.
    pub fn alloc_aligned<T: Element>(&self, len: usize, align: Bytes) -> Result<Buffer<T>> {
        let size = size_of::<T>();
        let bytes = len.checked_mul(size).ok_or(PoolError::Overflow { count: len, size })?;
        let memory = self.device.scheduler().scratch::<u8>(bytes, align)?;
        Ok(Buffer::over(self.device, Allocation::recycled(memory, self.device.backend().heap())))
    }

    /// Allocates `len` elements with every byte zero.
    ///
    /// # Errors
    /// As [`alloc`](Self::alloc).
    pub fn zeroed<T: Element>(&self, len: usize) -> Result<Buffer<T>> {
        self.alloc(len).inspect(|buffer| buffer.allocation.initialise())
    }

    /// Allocates a copy of `data`.
    ///
    /// # Errors
    /// As [`alloc`](Self::alloc).
    pub fn copy_from<T: Element>(&self, data: &[T]) -> Result<Buffer<T>> {
        let buffer = self.alloc(data.len())?;
        buffer.write(0, data)?;
        Ok(buffer)
    }

    /// How full the pool is. On a board, the runtime's own signals count too, at 64 bytes each.
    pub fn stats(&self) -> PoolStats {
        self.device.scheduler().reclaim();
        self.device.backend().heap().stats()
    }
}
