//! Imported memory, and the buffers mapped from it.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;

use aie_hal::Bytes;
use aie_hal::mem::{Element, View};

use super::ExternalError;
use super::file::{SharedFile, sealed_memfd};
use crate::memory::{Allocation, Backing};
use crate::{Buffer, Device, Result};

/// The memory behind a file descriptor, imported for one device.
///
/// It is released once this, the buffers mapped from it and their operations are all gone.
#[derive(Debug)]
pub struct ExternalMemory {
    device: Device,
    file: Arc<SharedFile>,
    /// All of it, if the device reaches it in place.
    in_place: Option<Buffer<u8>>,
}

impl ExternalMemory {
    /// Imports the first `size` bytes of a memfd, a dma-buf or a regular file.
    ///
    /// The file is never resized or sealed, and its position is left alone.
    ///
    /// # Errors
    /// [`Error::External`](crate::Error::External) if the descriptor is of another kind, its file
    /// is shorter than `size`, or `size` is zero.
    pub fn import(device: &Device, descriptor: OwnedFd, size: Bytes) -> Result<Self> {
        if size.0 == 0 {
            return Err(ExternalError::Range { offset: size, len: size, size }.into());
        }
        let file = Arc::new(SharedFile::open(descriptor, size)?);
        let mapped =
            file.coherent_view().and_then(|_| device.backend().map_host(file.clone()).ok());
        let in_place = mapped.map(|memory| Buffer::over(device, Allocation::new(memory)));
        Ok(Self { device: device.clone(), file, in_place })
    }

    /// Imports a new memfd of `size` zero bytes, sealed at that size. Pass it on through [`AsFd`].
    ///
    /// # Errors
    /// [`Error::External`](crate::Error::External) if `size` is zero, or the system cannot make the
    /// memfd.
    pub fn create(device: &Device, size: Bytes) -> Result<Self> {
        Self::import(device, sealed_memfd(size)?, size)
    }

    /// The size of the import.
    pub fn size(&self) -> Bytes {
        self.file.size()
    }

    /// Maps `len` elements from `offset` on. The buffer starts out with the file's bytes.
    /// For an image, pass it to [`Image::over`](crate::image::Image::over).
    ///
    /// It is zero-copy if the device reaches host memory, the file is a writable memfd that is
    /// sealed against shrinking, and `offset` is a multiple of 16, as transfers need. Otherwise it
    /// is staged in the device's pool.
    ///
    /// # Errors
    /// [`Error::External`](crate::Error::External) if the range is empty or passes the imported
    /// size, or the file has shrunk. [`Error::Pool`](crate::Error::Pool) if there is no room to
    /// stage it.
    pub fn map<T: Element>(&self, offset: Bytes, len: usize) -> Result<ExternalBuffer<T>> {
        let (bytes, size) = (len.saturating_mul(size_of::<T>()), self.size());
        if bytes == 0 || offset.0.checked_add(bytes as u64).is_none_or(|end| end > size.0) {
            return Err(ExternalError::Range { offset, len: Bytes(bytes as u64), size }.into());
        }
        let start = offset.0 as usize;
        if let Some(all) = &self.in_place
            && offset.0.is_multiple_of(self.device.backend().capabilities().alignment)
        {
            let buffer = all.slice(start..start + bytes)?.cast()?;
            return Ok(ExternalBuffer { buffer, staged_from: None });
        }
        let buffer = self.device.pool().alloc(len)?;
        let all = buffer.writing().wholly();
        all.claim(&mut Vec::new());
        self.file.load(start, all.view())?;
        Ok(ExternalBuffer { buffer, staged_from: Some((self.file.clone(), start)) })
    }
}

impl Backing for SharedFile {
    fn view(&self) -> View<'_> {
        self.coherent_view().unwrap_or_else(|| View::from_mut(&mut []))
    }
}

impl AsFd for ExternalMemory {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

/// A range of [`ExternalMemory`].
///
/// [`Queue::acquire`](crate::Queue::acquire) brings the peer's writes to the device, and
/// [`Queue::publish`](crate::Queue::publish) the device's to the peer. Code that calls both works
/// alike whether the buffer is zero-copy or staged.
#[derive(Debug)]
pub struct ExternalBuffer<T: Element> {
    buffer: Buffer<T>,
    /// The file and the offset in it, unless the buffer is that memory itself.
    pub(super) staged_from: Option<(Arc<SharedFile>, usize)>,
}

impl<T: Element> ExternalBuffer<T> {
    /// The memory as the device sees it. For a transfer, which takes a buffer of its own, use
    /// [`slice(..)`](Buffer::slice).
    pub fn buffer(&self) -> &Buffer<T> {
        &self.buffer
    }

    /// Whether the device works on the file's own pages, and not on a copy in its pool.
    pub fn is_zero_copy(&self) -> bool {
        self.staged_from.is_none()
    }
}
