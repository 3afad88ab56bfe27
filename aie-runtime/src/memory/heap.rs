//! The backend's pool, which every allocation holds on to.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use aie_hal::Bytes;
use aie_hal::mem::{Block, Element, Pool, PoolError, PoolStats, Translation, View};

use crate::sync::Mutex;

pub(crate) type AnyPool = Box<dyn Pool + Send + Sync>;

/// Pool memory that no user sees, such as a stream on its way to the firmware.
pub(crate) type Scratch<T> = aie_hal::mem::Buffer<T, Arc<Heap>>;

pub(crate) struct Heap {
    pool: AnyPool,
    /// The addresses that may hold an earlier owner's bytes.
    stale: Mutex<Range<u64>>,
    /// Keeps the pool's memory mapped, and so is dropped after it.
    _mapping: Box<dyn Send + Sync>,
}

impl Heap {
    /// With `starts_zeroed`, only memory that this process has freed needs clearing.
    pub(crate) fn new(
        pool: AnyPool,
        starts_zeroed: bool,
        mapping: Box<dyn Send + Sync>,
    ) -> Arc<Self> {
        let stale = Mutex::new(if starts_zeroed { 0..0 } else { 0..u64::MAX });
        Arc::new(Self { pool, stale, _mapping: mapping })
    }

    /// The offsets in a new `block` that may hold an earlier owner's bytes.
    pub(super) fn stale_part(&self, block: View<'_>) -> Range<usize> {
        let (start, stale) = (block.address().0, self.stale.lock().clone());
        let offset = |address: u64| address.saturating_sub(start).min(block.len() as u64) as usize;
        offset(stale.start)..offset(stale.end)
    }

    pub(crate) fn scratch<T: Element>(
        self: &Arc<Self>,
        len: usize,
        align: Bytes,
    ) -> Result<Scratch<T>, PoolError> {
        Scratch::aligned(self.clone(), len, align)
    }
}

#[expect(unsafe_code)]
// SAFETY: every call goes to one pool, whose mapping is kept until after that pool is dropped.
unsafe impl Pool for Heap {
    fn allocate(&self, len: Bytes, align: Bytes) -> Result<Block, PoolError> {
        self.pool.allocate(len, align)
    }

    unsafe fn free(&self, block: Block) {
        let (start, mut stale) = (block.address().0, self.stale.lock());
        let first = if stale.is_empty() { start } else { stale.start.min(start) };
        *stale = first..stale.end.max(start + block.size().0);
        // SAFETY: the caller's promise holds for the pool behind this one.
        unsafe { self.pool.free(block) }
    }

    fn stats(&self) -> PoolStats {
        self.pool.stats()
    }

    fn sync_for_device(&self, memory: View<'_>) {
        self.pool.sync_for_device(memory);
    }

    fn sync_for_cpu(&self, memory: View<'_>) {
        self.pool.sync_for_cpu(memory);
    }

    fn translation(&self) -> Option<&Translation> {
        self.pool.translation()
    }
}

impl fmt::Debug for Heap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.pool.stats().fmt(f)
    }
}
