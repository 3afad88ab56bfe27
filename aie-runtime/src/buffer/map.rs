//! A buffer's elements in place, where they are ordinary memory of this process.

use std::sync::Arc;

use aie_hal::mem::Element;
use zerocopy::FromBytes;

use super::Buffer;
use crate::error::{Error, Result};

impl<T: Element> Buffer<T> {
    /// Lends the elements to read and write without a copy, once the operations on them are over.
    ///
    /// # Errors
    /// [`Error::Unsupported`] if the device has memory of its own, as a VCK5000 does.
    /// [`Error::Invalid`] while a slice, cast or [`Argument`](crate::Argument) shares the memory, or
    /// once its address has been taken.
    pub fn map(&mut self) -> Result<&mut [T]> {
        if self.device.info().has_own_memory || !self.allocation.backing().is_pooled() {
            let reason = "only a buffer from an NPU's pool can be mapped; use `read` and `write`";
            return Err(Error::Unsupported(reason.into()));
        }
        for mut access in [self.reading(), self.writing()] {
            self.device.scheduler().settle(&mut access)?;
        }
        if Arc::get_mut(&mut self.allocation).is_none() {
            let reason =
                "a buffer cannot be mapped while a slice, cast, argument or address shares it";
            return Err(Error::Invalid(reason.into()));
        }
        let view = self.view();
        let start = std::ptr::with_exposed_provenance_mut(view.address().0 as usize);
        #[expect(unsafe_code)]
        // SAFETY: an NPU's pool is RAM of this process. Operations hold the allocation until the
        // device is done with it, so none is left, and the borrow keeps any from starting.
        let bytes = unsafe { std::slice::from_raw_parts_mut(start, view.len()) };
        <[T]>::mut_from_bytes(bytes)
            .map_err(|_| Error::Invalid("the buffer is not aligned for its elements".into()))
    }
}
