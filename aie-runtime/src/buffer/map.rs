//! A buffer's elements in place, where they are ordinary memory of this process.

use std::sync::Arc;
use std::sync::atomic::{Ordering, fence};

use aie_hal::mem::Element;
use zerocopy::FromBytes;

use super::Buffer;
use crate::error::{Error, Result};
use crate::memory::Use;

impl<T: Element> Buffer<T> {
    /// Lends the elements to read and write without a copy, once the operations on them are over.
    ///
    /// # Errors
    /// [`Error::Unsupported`] if the device has memory of its own, as a VCK5000 does.
    /// [`Error::Invalid`] while a slice, cast or [`Argument`](crate::Argument) shares the memory, or
    /// once its address has been taken. A prepared job's buffer is mapped through
    /// [`PreparedJob::map`](crate::PreparedJob::map).
    pub fn map(&mut self) -> Result<&mut [T]> {
        #[expect(unsafe_code)]
        // SAFETY: there are no uses to vouch for.
        unsafe {
            self.map_beside(std::iter::empty())
        }
    }

    /// As [`map`](Self::map), though `idle` may share the memory.
    ///
    /// # Safety
    /// Each of `idle` must be listed once. While the result lives, none may be dropped, copied or
    /// handed to a new operation.
    #[expect(unsafe_code)]
    pub(crate) unsafe fn map_beside<'u>(
        &mut self,
        idle: impl Iterator<Item = &'u Use>,
    ) -> Result<&mut [T]> {
        if self.device.info().has_own_memory || !self.allocation.backing().is_pooled() {
            let reason = "only a buffer from an NPU's pool can be mapped; use `read` and `write`";
            return Err(Error::Unsupported(reason.into()));
        }
        for access in [self.reading(), self.writing()] {
            self.device.scheduler().settle(&access)?;
        }
        // Another thread may be about to let go of an operation that has just retired.
        self.device.scheduler().reclaim();
        let known = 1 + idle.filter(|access| access.is_of(&self.allocation)).count();
        let is_unshared = Arc::strong_count(&self.allocation) == known;
        fence(Ordering::Acquire);
        if !is_unshared || !self.allocation.is_private() {
            let reason = "a buffer cannot be mapped while a slice, cast, argument, prepared job or \
                          address shares it";
            return Err(Error::Invalid(reason.into()));
        }
        let view = self.view();
        let start = std::ptr::with_exposed_provenance_mut(view.address().0 as usize);
        // SAFETY: an NPU's pool is RAM of this process. No operation uses it and no other handle
        // reaches it. The borrow and the caller's promise keep any operation from starting.
        let bytes = unsafe { std::slice::from_raw_parts_mut(start, view.len()) };
        <[T]>::mut_from_bytes(bytes)
            .map_err(|_| Error::Invalid("the buffer is not aligned for its elements".into()))
    }
}
