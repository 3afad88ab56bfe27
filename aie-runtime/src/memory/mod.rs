//! Board memory: the pool, typed buffers, and the record of which operations use them.

mod allocation;
mod argument;
mod buffer;
mod damage;
#[cfg(all(target_os = "linux", feature = "virtual"))]
mod exposed;
mod pool;

use std::fmt;

use aie_hal::Bytes;
use aie_hal::mem::{Block, PoolError, PoolStats, Translation, View};
pub(crate) use allocation::{Allocation, Backing, Use};
pub use argument::Argument;
pub use buffer::Buffer;
#[cfg(all(target_os = "linux", feature = "virtual"))]
pub(crate) use exposed::Exposed;
pub use pool::Pool;

use crate::backend::{AnyPool, Link};

/// The backend's pool, with the link that keeps it mapped. Every allocation holds on to it.
pub(crate) struct Heap {
    pub(crate) pool: AnyPool,
    pub(crate) link: Box<dyn Link>,
}

#[expect(unsafe_code)]
// SAFETY: every call goes to one pool, whose mapping `link` keeps until after that pool is dropped.
unsafe impl aie_hal::mem::Pool for Heap {
    fn allocate(&self, len: Bytes, align: Bytes) -> Result<Block, PoolError> {
        self.pool.allocate(len, align)
    }

    unsafe fn free(&self, block: Block) {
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

/// Pool memory that no user sees, such as a stream on its way to the firmware.
pub(crate) type Scratch<T> = aie_hal::mem::Buffer<T, std::sync::Arc<Heap>>;
