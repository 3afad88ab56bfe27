//! Typed pool memory that frees itself.

#![allow(unsafe_code)]

use core::fmt;
use core::marker::PhantomData;
use core::mem::ManuallyDrop;
use core::ops::{Bound, Deref, RangeBounds};

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::{AccessError, Block, Pool, PoolError, View};
use crate::{Bytes, HostAddr};

/// Plain data: no padding, and every bit pattern is a value. Integers, floats and arrays of them
/// qualify, and so does a struct that derives these `zerocopy` traits.
pub trait Element: FromBytes + IntoBytes + Immutable + Copy + 'static {}

impl<T: FromBytes + IntoBytes + Immutable + Copy + 'static> Element for T {}

/// A handle that keeps one and the same pool alive: a reference, or with `std` an `Arc`.
///
/// # Safety
/// Every call of `deref` must give the same pool.
pub unsafe trait PoolRef: Deref<Target: Pool> {}

// SAFETY: a reference never changes its target.
unsafe impl<P: Pool + ?Sized> PoolRef for &P {}
#[cfg(any(test, feature = "std"))]
// SAFETY: nor does an `Arc`.
unsafe impl<P: Pool + ?Sized> PoolRef for std::sync::Arc<P> {}

/// Elements in a [`Pool`], freed on drop.
///
/// Another processor may change them at any time, so they are copied in and out and never lent
/// as a Rust slice. Offsets and lengths count elements; those in an [`AccessError`] count bytes.
pub struct Buffer<T: Element, P: PoolRef> {
    block: ManuallyDrop<Block>,
    pool: P,
    element: PhantomData<T>,
}

impl<T: Element, P: PoolRef> Buffer<T, P> {
    /// Allocates `len` elements, 64-byte aligned. They hold whatever the memory held.
    ///
    /// # Errors
    /// If `len` is zero, or the pool has no free range that large.
    pub fn new(pool: P, len: usize) -> Result<Self, PoolError> {
        Self::aligned(pool, len, Bytes(64))
    }

    /// As [`new`](Self::new), at a multiple of `align`.
    ///
    /// # Errors
    /// As [`new`](Self::new).
    pub fn aligned(pool: P, len: usize, align: Bytes) -> Result<Self, PoolError> {
        let size = size_of::<T>();
        let bytes = (len as u64).checked_mul(size as u64);
        match bytes.ok_or(PoolError::Overflow { count: len, size })? {
            0 => Err(PoolError::ZeroSize),
            bytes => {
                let block = ManuallyDrop::new(pool.allocate(Bytes(bytes), align)?);
                Ok(Self { block, pool, element: PhantomData })
            }
        }
    }

    /// Allocates `len` elements with every byte zero.
    ///
    /// # Errors
    /// As [`new`](Self::new).
    pub fn zeroed(pool: P, len: usize) -> Result<Self, PoolError> {
        Self::new(pool, len).inspect(|buffer| buffer.view().fill(0))
    }

    /// Allocates a copy of `data`.
    ///
    /// # Errors
    /// As [`new`](Self::new).
    pub fn from_slice(pool: P, data: &[T]) -> Result<Self, PoolError> {
        // The write cannot fail: the buffer is as long as the data.
        Self::new(pool, data.len()).inspect(|buffer| _ = buffer.write(0, data))
    }

    /// The pool that the memory came from.
    pub fn pool(&self) -> &P {
        &self.pool
    }

    /// The whole buffer as a [`Slice`].
    #[inline]
    pub fn as_slice(&self) -> Slice<'_, T, P::Target> {
        Slice { memory: self.block.memory, pool: &*self.pool, element: PhantomData }
    }

    /// The elements in `range`.
    ///
    /// # Errors
    /// If the elements pass the end.
    pub fn slice(
        &self,
        range: impl RangeBounds<usize>,
    ) -> Result<Slice<'_, T, P::Target>, AccessError> {
        self.as_slice().slice(range)
    }

    /// The number of elements, which is never zero.
    #[expect(clippy::len_without_is_empty)]
    pub fn len(&self) -> usize {
        self.as_slice().len()
    }

    /// The bytes.
    #[inline]
    pub fn view(&self) -> View<'_> {
        self.block.memory
    }

    /// The address that packets carry.
    pub fn host_address(&self) -> HostAddr {
        self.block.address()
    }

    /// See [`Slice::read`].
    ///
    /// # Errors
    /// If the elements pass the end.
    pub fn read(&self, offset: usize, target: &mut [T]) -> Result<(), AccessError> {
        self.as_slice().read(offset, target)
    }

    /// See [`Slice::write`].
    ///
    /// # Errors
    /// If the elements pass the end.
    pub fn write(&self, offset: usize, source: &[T]) -> Result<(), AccessError> {
        self.as_slice().write(offset, source)
    }

    /// See [`Slice::sync_for_device`].
    pub fn sync_for_device(&self) {
        self.as_slice().sync_for_device();
    }

    /// See [`Slice::sync_for_cpu`].
    pub fn sync_for_cpu(&self) {
        self.as_slice().sync_for_cpu();
    }
}

impl<T: Element, P: PoolRef> Drop for Buffer<T, P> {
    fn drop(&mut self) {
        // SAFETY: the block came from this pool, and is not used again.
        unsafe { self.pool.free(ManuallyDrop::take(&mut self.block)) }
    }
}

impl<T: Element, P: PoolRef> fmt::Debug for Buffer<T, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_slice().fmt(f)
    }
}

/// Part of a [`Buffer`].
pub struct Slice<'a, T, P: ?Sized> {
    memory: View<'a>,
    pub(crate) pool: &'a P,
    element: PhantomData<T>,
}

impl<'a, T: Element, P: Pool + ?Sized> Slice<'a, T, P> {
    /// The number of elements.
    pub fn len(&self) -> usize {
        self.memory.len() / size_of::<T>()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.memory.is_empty()
    }

    /// The elements in `range`.
    ///
    /// # Errors
    /// If the elements pass the end.
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<Self, AccessError> {
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&last) => last.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => self.len().max(start),
        };
        // A range that runs backwards wraps to a length that nothing holds.
        let memory = self.memory.slice(bytes::<T>(start), bytes::<T>(end.wrapping_sub(start)))?;
        Ok(Self { memory, ..*self })
    }

    /// The bytes.
    pub fn view(&self) -> View<'a> {
        self.memory
    }

    /// The address that packets carry.
    pub fn host_address(&self) -> HostAddr {
        self.memory.address()
    }

    /// Copies elements out, from `offset` on.
    ///
    /// # Errors
    /// If the elements pass the end.
    pub fn read(&self, offset: usize, target: &mut [T]) -> Result<(), AccessError> {
        self.memory.read(bytes::<T>(offset), target.as_mut_bytes())
    }

    /// Copies elements in, from `offset` on.
    ///
    /// # Errors
    /// If the elements pass the end.
    pub fn write(&self, offset: usize, source: &[T]) -> Result<(), AccessError> {
        self.memory.write(bytes::<T>(offset), source.as_bytes())
    }

    /// Makes the host's writes visible to the device. Call it before the device reads.
    pub fn sync_for_device(&self) {
        self.pool.sync_for_device(self.memory);
    }

    /// Makes the device's writes visible to the host. Call it after the device has finished.
    pub fn sync_for_cpu(&self) {
        self.pool.sync_for_cpu(self.memory);
    }
}

/// Saturates, so that an absurd count is out of bounds and does not wrap.
fn bytes<T>(elements: usize) -> usize {
    elements.saturating_mul(size_of::<T>())
}

impl<T, P: ?Sized> Clone for Slice<'_, T, P> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T, P: ?Sized> Copy for Slice<'_, T, P> {}

impl<T: Element, P: Pool + ?Sized> fmt::Debug for Slice<'_, T, P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{}; {}] at {}", core::any::type_name::<T>(), self.len(), self.host_address())
    }
}

#[cfg(test)]
mod tests {
    use std::string::ToString;

    use super::*;
    use crate::mem::{FixedTable, MappedPool};

    #[repr(align(4096))]
    struct Memory([u8; 8192]);

    #[test]
    fn buffers_copy_within_bounds_and_free_on_drop() {
        let mut memory = Memory([0xAA; 8192]);
        let pool = MappedPool::<FixedTable<8>>::new(View::from_mut(&mut memory.0));
        let first = Buffer::from_slice(&pool, &[1u16, 2, 3, 4, 5]).unwrap();
        let second = Buffer::<u32, _>::aligned(&pool, 3, Bytes(4096)).unwrap();
        let zeros = Buffer::<u8, _>::zeroed(&pool, 65).unwrap();
        assert_eq!(second.host_address().0 % 4096, 0);
        assert_eq!((pool.stats().used, pool.stats().allocations), (Bytes(256), 3));

        let middle = first.slice(1..=3).unwrap();
        middle.slice(1..).unwrap().write(0, &[30, 40]).unwrap();
        let mut seen = [0; 5];
        first.read(0, &mut seen).unwrap();
        assert_eq!(seen, [1, 2, 30, 40, 5]);
        assert_eq!(zeros.view().load::<u8>(64), Ok(0));

        assert!(middle.write(2, &[0, 0]).is_err());
        assert!(first.read(usize::MAX, &mut seen).is_err());
        assert!(first.slice(6..).is_err());
        assert!(first.slice((Bound::Included(3), Bound::Excluded(2))).is_err());

        drop((first, second, zeros));
        let stats = pool.stats();
        assert_eq!(
            (stats.used, stats.peak, stats.largest_free),
            (Bytes(0), Bytes(256), Bytes(8192))
        );
    }

    #[test]
    fn refusals_name_their_cause() {
        let mut memory = Memory([0; 8192]);
        let pool = MappedPool::<FixedTable<2>>::new(View::from_mut(&mut memory.0[1..]));
        let refusal = |len, align| Buffer::<u64, _>::aligned(&pool, len, Bytes(align)).unwrap_err();
        assert_eq!(refusal(0, 64), PoolError::ZeroSize);
        assert_eq!(refusal(1, 48), PoolError::BadAlignment(Bytes(48)));
        assert_eq!(refusal(usize::MAX, 64), PoolError::Overflow { count: usize::MAX, size: 8 });
        assert!(matches!(refusal(usize::MAX / 8, 64), PoolError::OutOfMemory { .. }));
        assert!(matches!(refusal(1, 1 << 63), PoolError::OutOfMemory { .. }));

        let _held = Buffer::<u8, _>::new(&pool, 100).unwrap();
        assert_eq!(refusal(1, 64), PoolError::TableFull { allocations: 1 });
        assert_eq!(
            refusal(1024, 64).to_string(),
            "out of device memory: 8192 bytes asked for, but the pool holds 8128 bytes with 8000 \
             bytes free, and its largest free range is 8000 bytes"
        );
    }
}
