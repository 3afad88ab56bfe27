//! A pool over one mapped stretch of board memory.

#![allow(unsafe_code)]

use super::allocator::{Allocator, GRANULE, Refusal};
use super::{Block, Pool, PoolError, PoolStats, Table, Translation, View};
use crate::Bytes;
use crate::lock::Lock;

/// Hands out pieces of a [`View`] in constant time, and merges them again when they are freed.
///
/// Sizes round up to 64 bytes. The records lie in the pool object, in a
/// [`FixedTable`](super::FixedTable) or a growing one, so a stray DMA cannot corrupt them and
/// allocating makes no access to the board.
#[derive(Debug)]
pub struct MappedPool<'m, T: Table> {
    memory: View<'m>,
    state: Lock<(Allocator<T::Records>, PoolStats)>,
    translation: Translation,
}

impl<'m, T: Table> MappedPool<'m, T> {
    /// A pool of all the whole 64-byte lines in `memory`.
    pub fn new(memory: View<'m>) -> Self {
        let start = memory.address().0.next_multiple_of(GRANULE);
        let end = memory.address().0 + memory.len() as u64;
        let len = end.saturating_sub(start) / GRANULE * GRANULE;
        let state = Lock::new((Allocator::new(start, len), PoolStats::new(Bytes(len))));
        Self { memory, state, translation: Translation::default() }
    }
}

// SAFETY: blocks are disjoint pieces of `memory`, which outlives the pool.
unsafe impl<T: Table> Pool for MappedPool<'_, T> {
    fn allocate(&self, len: Bytes, align: Bytes) -> Result<Block, PoolError> {
        if len.0 == 0 {
            return Err(PoolError::ZeroSize);
        }
        if !align.0.is_power_of_two() {
            return Err(PoolError::BadAlignment(align));
        }
        let (allocator, stats) = &mut *self.state.lock();
        let rounded = len.0.checked_next_multiple_of(GRANULE).ok_or(Refusal::NoRange);
        let found = rounded.and_then(|rounded| {
            let (record, start) = allocator.allocate(rounded, align.0.max(GRANULE))?;
            let offset = (start - self.memory.address().0) as usize;
            let memory = self.memory.slice(offset, len.0 as usize).map_err(|_| Refusal::NoRange)?;
            stats.add(Bytes(rounded));
            Ok(Block::new(memory, record.into()))
        });
        stats.largest_free = Bytes(allocator.largest());
        found.map_err(|refusal| match refusal {
            Refusal::NoRange => PoolError::OutOfMemory { requested: len, stats: *stats },
            Refusal::NoRecord => PoolError::TableFull { allocations: stats.allocations },
        })
    }

    unsafe fn free(&self, block: Block) {
        let (allocator, stats) = &mut *self.state.lock();
        allocator.free(block.tag() as u32);
        stats.remove(Bytes(block.size().0.next_multiple_of(GRANULE)));
        stats.largest_free = Bytes(allocator.largest());
    }

    fn stats(&self) -> PoolStats {
        self.state.lock().1
    }

    fn translation(&self) -> Option<&Translation> {
        Some(&self.translation)
    }
}
