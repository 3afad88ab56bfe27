//! The driver's view of a program.

use std::io;
use std::ops::Range;

use zerocopy::{FromBytes, Immutable, IntoBytes};

/// The address space of a program that uses the [`Driver`](crate::Driver).
pub trait Process: Send + Sync {
    /// Its id, which `xrt-smi` shows.
    fn id(&self) -> u32;

    /// Reads as the kernel does, through the processor's caches.
    fn read(&self, address: u64, bytes: &mut [u8]) -> io::Result<()>;

    /// Writes as the kernel does.
    fn write(&self, address: u64, bytes: &[u8]) -> io::Result<()>;

    /// Reads as the NPU does, which sees no cache.
    fn dma_read(&self, address: u64, bytes: &mut [u8]) -> io::Result<()> {
        self.read(address, bytes)
    }

    /// Writes as the NPU does.
    fn dma_write(&self, address: u64, bytes: &[u8]) -> io::Result<()> {
        self.write(address, bytes)
    }

    /// Flushes the cache lines of `addresses`, for SYNC_BO.
    fn flush(&self, _addresses: Range<u64>) {}

    /// Whether a call that is blocked should end with EINTR.
    fn is_interrupted(&self) -> bool {
        false
    }

    /// Learns that a buffer is closed, so that these offsets of the file are never handed out again.
    fn closed(&self, _offsets: Range<u64>) {}
}

impl dyn Process + '_ {
    pub(crate) fn get<T: FromBytes + IntoBytes>(&self, address: u64) -> io::Result<T> {
        let mut value = T::new_zeroed();
        self.read(address, value.as_mut_bytes()).map(|()| value)
    }

    pub(crate) fn get_many<T>(&self, address: u64, count: usize) -> io::Result<Vec<T>>
    where
        T: FromBytes + IntoBytes + Clone,
    {
        let mut values = vec![T::new_zeroed(); count];
        self.read(address, values.as_mut_bytes()).map(|()| values)
    }

    pub(crate) fn put(&self, address: u64, value: &(impl IntoBytes + Immutable)) -> io::Result<()> {
        self.write(address, value.as_bytes())
    }
}
