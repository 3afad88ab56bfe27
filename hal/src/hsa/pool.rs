//! Memory from `hsa_amd_memory_pool_allocate`.

use core::ptr::NonNull;

use hsa_sys as sys;

use super::runtime::{attribute, call, for_each};
use super::{Agent, AgentKind, HsaError, Runtime};
use crate::Bytes;
use crate::aql::bram;
use crate::lock::Lock;
use crate::mem::{Block, Pool, PoolError, PoolStats, Translation, View};

/// What [`Pool`] promises every block.
const LEAST_ALIGNMENT: usize = 64;

/// An agent's global memory pool. Its statistics count only what was allocated through it.
#[derive(Debug)]
pub struct HsaPool<'a> {
    runtime: Runtime<'a>,
    handle: sys::hsa_amd_memory_pool_t,
    stats: Lock<PoolStats>,
    /// A board's pool is one uncached mapping, so one answer holds throughout. The host's is not.
    board: Option<Translation>,
}

impl<'a> Agent<'a> {
    /// The agent's first global pool that allows allocation, or else its first global pool.
    ///
    /// # Errors
    /// If the agent has no global pool, or with the status of the call that failed.
    pub fn global_pool(&self) -> Result<HsaPool<'a>, HsaError> {
        let api = self.runtime.api;
        let number = |pool, which| {
            // SAFETY: only numbers are asked for, and `attribute` supplies room for any.
            attribute(|value| unsafe {
                call!(api, hsa_amd_memory_pool_get_info(pool, which, value))
            })
        };
        let (mut global, mut open) = (None, None);
        for_each(
            // SAFETY: `for_each` supplies a callback and its data.
            |visit, data| unsafe {
                call!(api, hsa_amd_agent_iterate_memory_pools(self.handle, visit, data))
            },
            |pool| {
                let segment = number(pool, sys::HSA_AMD_MEMORY_POOL_INFO_SEGMENT);
                if segment == Ok(sys::HSA_AMD_SEGMENT_GLOBAL.into()) {
                    global.get_or_insert(pool);
                    if number(pool, sys::HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_ALLOWED) == Ok(1) {
                        open.get_or_insert(pool);
                    }
                }
            },
        )?;
        let handle = open.or(global).ok_or(HsaError::NoGlobalMemory)?;
        let capacity = Bytes(number(handle, sys::HSA_AMD_MEMORY_POOL_INFO_SIZE)?);
        let pool = HsaPool {
            runtime: self.runtime.share()?,
            handle,
            stats: Lock::new(PoolStats::new(capacity)),
            board: (self.kind == AgentKind::Aie).then(Translation::default),
        };
        // AMD's runtime for the VCK5000 reports success for the size, but stores none.
        if capacity.0 == 0 {
            let measured = pool.largest_allocation();
            *pool.stats.lock() = PoolStats::new(measured);
        }
        Ok(pool)
    }
}

/// What an allocation of `len` takes. Whole lines keep the library's next answer aligned.
fn footprint(len: Bytes) -> Bytes {
    Bytes(len.0.checked_next_multiple_of(LEAST_ALIGNMENT as u64).unwrap_or(u64::MAX))
}

impl HsaPool<'_> {
    /// Finds by trial the most that one allocation can get.
    fn largest_allocation(&self) -> Bytes {
        // That runtime grants a first allocation of any size, so a small one is held meanwhile.
        let Ok(first) = self.obtain(Bytes(1), 0) else { return Bytes(0) };
        let fits = |len: u64| {
            // SAFETY: it was just obtained, and is not used.
            self.obtain(Bytes(len), 0).map(|it| unsafe { self.give_back(it.as_ptr()) }).is_ok()
        };
        let steps = (LEAST_ALIGNMENT.ilog2()..bram::DRAM_SIZE.0.ilog2()).rev().map(|bit| 1 << bit);
        let largest = steps.fold(0, |len, step| if fits(len + step) { len + step } else { len });
        // SAFETY: as above.
        unsafe { self.give_back(first.as_ptr()) };
        Bytes(largest)
    }

    /// Allocates `requested` and `slack` more bytes.
    fn obtain(&self, requested: Bytes, slack: usize) -> Result<NonNull<u8>, PoolError> {
        let exhausted = || PoolError::OutOfMemory { requested, stats: self.stats() };
        let size =
            usize::try_from(footprint(requested).0).ok().and_then(|len| len.checked_add(slack));
        // A library may round the size up without a check.
        let size = size.filter(|&size| isize::try_from(size).is_ok()).ok_or_else(exhausted)?;
        let mut memory = core::ptr::null_mut();
        // SAFETY: the pool is live, and `memory` has room for the answer.
        match unsafe {
            (self.runtime.api.hsa_amd_memory_pool_allocate)(self.handle, size, 0, &mut memory)
        } {
            sys::HSA_STATUS_SUCCESS => NonNull::new(memory.cast()).ok_or_else(exhausted),
            sys::HSA_STATUS_ERROR_OUT_OF_RESOURCES | sys::HSA_STATUS_ERROR_INVALID_ALLOCATION => {
                Err(exhausted())
            }
            status => Err(PoolError::Provider(status)),
        }
    }

    /// # Safety
    /// `memory` must come from `obtain`, and not be used again.
    unsafe fn give_back(&self, memory: *mut u8) {
        // SAFETY: the caller's promise.
        unsafe { (self.runtime.api.hsa_amd_memory_pool_free)(memory.cast()) };
    }
}

// SAFETY: each block lies in an allocation of its own, which lasts until it is freed or the runtime
// stops, and the pool keeps the runtime running.
unsafe impl Pool for HsaPool<'_> {
    fn allocate(&self, len: Bytes, align: Bytes) -> Result<Block, PoolError> {
        if len.0 == 0 {
            return Err(PoolError::ZeroSize);
        }
        let wanted = usize::try_from(align.0).ok().filter(|align| align.is_power_of_two());
        let align = wanted.ok_or(PoolError::BadAlignment(align))?.max(LEAST_ALIGNMENT);
        let padding = |memory: NonNull<u8>| memory.addr().get().wrapping_neg() % align;

        // The call takes no alignment, but usually gives whole pages.
        let mut memory = self.obtain(len, 0)?;
        if padding(memory) != 0 {
            // SAFETY: it was just obtained, and is replaced.
            unsafe { self.give_back(memory.as_ptr()) };
            memory = self.obtain(len, align - 1)?;
        }
        // SAFETY: the padding and `len` bytes lie within the allocation, which is ours alone.
        let view = unsafe {
            let (start, len) = (memory.add(padding(memory)), len.0 as usize);
            if self.board.is_some() { View::device(start, len) } else { View::ram(start, len) }
        };
        self.stats.lock().add(footprint(len));
        Ok(Block::new(view, memory.as_ptr().expose_provenance() as u64))
    }

    unsafe fn free(&self, block: Block) {
        self.stats.lock().remove(footprint(block.size()));
        // SAFETY: the block is ours, so its tag is what `obtain` returned.
        unsafe { self.give_back(core::ptr::with_exposed_provenance_mut(block.tag() as usize)) };
    }

    fn stats(&self) -> PoolStats {
        *self.stats.lock()
    }

    fn translation(&self) -> Option<&Translation> {
        self.board.as_ref()
    }
}
