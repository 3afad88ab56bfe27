//! Typed memory on the device.

mod argument;
mod map;
mod pool;

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Bound, Range, RangeBounds};
use std::sync::Arc;

use aie_hal::mem::{AccessError, Element, Pool as _, View};
use aie_hal::{DeviceAddr, HostAddr};
use zerocopy::IntoBytes;

pub use self::argument::Argument;
pub use self::pool::Pool;
use crate::device::Device;
use crate::error::{Error, Result};
use crate::memory::{Allocation, Use};

/// Elements in a device's memory.
///
/// The memory is freed once the buffer, its [slices](Self::slice) and every operation on them are
/// done with it. Operations on the same bytes run in the order that they were submitted, and
/// [`read`](Self::read) and [`write`](Self::write) wait for them. What a failed operation was
/// writing cannot be read until it has been written again.
///
/// ```
/// let device = aie_runtime::Device::open("virtual:npu1")?;
/// let buffer = device.pool().copy_from(&[1u16, 2, 3, 4])?;
/// buffer.slice(2..)?.write(0, &[30, 40])?; // A slice shares the memory.
/// assert_eq!(buffer.to_vec()?, [1, 2, 30, 40]);
/// # Ok::<(), aie_runtime::Error>(())
/// ```
pub struct Buffer<T> {
    allocation: Arc<Allocation>,
    /// Always within the allocation, not empty, and whole elements long.
    bytes: Range<usize>,
    device: Device,
    element: PhantomData<fn() -> T>,
}

impl<T: Element> Buffer<T> {
    /// A buffer of all of `allocation`.
    pub(crate) fn over(device: &Device, allocation: Arc<Allocation>) -> Self {
        let bytes = 0..allocation.backing().view().len() / size_of::<T>() * size_of::<T>();
        Self { allocation, bytes, device: device.clone(), element: PhantomData }
    }

    /// The device whose memory this is.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The number of elements, which is never zero.
    #[expect(clippy::len_without_is_empty)]
    pub fn len(&self) -> usize {
        self.bytes.len() / size_of::<T>()
    }

    /// The elements in `range`, as a buffer that shares this one's memory.
    ///
    /// # Errors
    /// [`Error::Invalid`] if the range is empty, and [`Error::Access`] if it passes the buffer's
    /// end.
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<Self> {
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&last) => last.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => self.len(),
        };
        if end <= start {
            return Err(Error::Invalid(format!("the range {start}..{end} of a buffer is empty")));
        }
        Ok(Self { bytes: self.span(start, end - start)?, ..self.share() })
    }

    /// The same memory as elements of another type.
    ///
    /// # Errors
    /// [`Error::Invalid`] if the bytes are not a whole number of `U`.
    pub fn cast<U: Element>(&self) -> Result<Buffer<U>> {
        let (bytes, size) = (self.bytes.len(), size_of::<U>());
        if !bytes.is_multiple_of(size) {
            let element = std::any::type_name::<U>();
            return Err(Error::Invalid(format!(
                "{bytes} bytes are not a whole number of {element}"
            )));
        }
        Ok(self.share())
    }

    /// Copies elements out, from `offset` on.
    ///
    /// # Errors
    /// [`Error::Access`] if the elements pass the buffer's end. [`Error::Incomplete`] if an
    /// operation failed while writing them, and [`Error::Timeout`] if one is still writing them
    /// after the device's timeout.
    pub fn read(&self, offset: usize, target: &mut [T]) -> Result<()> {
        let access = self.access(self.span(offset, target.len())?, false);
        self.device.scheduler().settle(&access)?;
        let memory = access.view();
        self.device.backend().heap().sync_for_cpu(memory);
        memory.read(0, target.as_mut_bytes())?;
        // A link that has dropped reads as all ones, which must not pass for data.
        self.device.check_health()
    }

    /// Copies all elements out.
    ///
    /// # Errors
    /// As [`read`](Self::read), or [`Error::Io`] if the host has too little memory.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        let mut data = Vec::new();
        data.try_reserve_exact(self.len()).map_err(Error::io("copy a buffer to the host"))?;
        data.resize(self.len(), T::new_zeroed());
        self.read(0, &mut data)?;
        Ok(data)
    }

    /// Copies elements in, from `offset` on. Operations submitted later see them.
    ///
    /// # Errors
    /// [`Error::Access`] if the elements pass the buffer's end, and [`Error::Timeout`] if an
    /// earlier operation still uses them after the device's timeout.
    pub fn write(&self, offset: usize, source: &[T]) -> Result<()> {
        let access = self.access(self.span(offset, source.len())?, true).wholly();
        self.device.scheduler().settle(&access)?;
        Ok(access.view().write(0, source.as_bytes())?)
    }

    /// The address of the first element as packets carry it.
    pub fn host_address(&self) -> HostAddr {
        self.device.expose(&self.allocation);
        self.view().address()
    }

    /// Where DMA engines find the first element.
    ///
    /// The first call on a device submits a TRANSLATE packet, and later ones reuse its answer.
    /// [`Device::translate`] always asks.
    ///
    /// # Errors
    /// As [`Device::translate`].
    pub fn device_address(&self) -> Result<DeviceAddr> {
        let (address, ask) = (self.host_address(), |address| self.device.translate(address));
        match self.device.backend().heap().translation() {
            Some(known) if self.allocation.backing().is_pooled() => known.resolve(address, ask),
            _ => ask(address),
        }
    }

    /// The bytes, with no regard for operations that may be using them, or for what they held before.
    pub(crate) fn view(&self) -> View<'_> {
        let whole = self.allocation.backing().view();
        whole.slice(self.bytes.start, self.bytes.len()).unwrap_or(whole)
    }

    /// Declares that an operation reads the whole buffer.
    pub(crate) fn reading(&self) -> Use {
        self.access(self.bytes.clone(), false)
    }

    /// Declares that an operation writes the whole buffer.
    pub(crate) fn writing(&self) -> Use {
        self.access(self.bytes.clone(), true)
    }

    /// Declares that an operation reads or writes up to `len` bytes from the buffer's start.
    pub(crate) fn first_bytes(&self, len: usize, writes: bool) -> Use {
        self.access(self.bytes.start..self.bytes.start + len.min(self.bytes.len()), writes)
    }

    fn access(&self, span: Range<usize>, writes: bool) -> Use {
        Use::new(self.allocation.clone(), span, writes)
    }

    fn share<U>(&self) -> Buffer<U> {
        let (allocation, device) = (self.allocation.clone(), self.device.clone());
        Buffer { allocation, bytes: self.bytes.clone(), device, element: PhantomData }
    }

    /// Where `count` elements from `offset` on lie in the allocation.
    fn span(&self, offset: usize, count: usize) -> Result<Range<usize>, AccessError> {
        let [offset, len] = [offset, count].map(|n| n.saturating_mul(size_of::<T>()));
        self.view().slice(offset, len)?;
        Ok(self.bytes.start + offset..self.bytes.start + offset + len)
    }
}

impl<T: Element> fmt::Debug for Buffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{}; {}] at {}", std::any::type_name::<T>(), self.len(), self.view().address())
    }
}
