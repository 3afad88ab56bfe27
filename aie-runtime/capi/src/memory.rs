//! The agent's one pool.

use std::ffi::c_void;

use aie_runtime::Bytes;
use hsa_sys::*;

use crate::agent;
use crate::boundary::{Out, call, lock, require, visit};

const POOL: hsa_amd_memory_pool_t =
    hsa_amd_memory_pool_t { handle: u64::from_le_bytes(*b"aie:pool") };
/// As in the vendor's library, whose callers may rely on it.
const ALIGNMENT: usize = 4096;

#[unsafe(no_mangle)]
unsafe extern "C" fn hsa_amd_agent_iterate_memory_pools(
    agent: hsa_agent_t,
    visitor: Visitor<hsa_amd_memory_pool_t>,
    data: *mut c_void,
) -> hsa_status_t {
    // SAFETY: the crate's condition.
    call(|_| agent::check(agent).and_then(|()| unsafe { visit(visitor, POOL, data) }))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hsa_amd_memory_pool_get_info(
    pool: hsa_amd_memory_pool_t,
    attribute: hsa_amd_memory_pool_info_t,
    value: *mut c_void,
) -> hsa_status_t {
    call(|runtime| {
        require(pool == POOL, HSA_STATUS_ERROR_INVALID_MEMORY_POOL)?;
        // SAFETY: the crate's condition.
        let value = unsafe { Out::new(value) }?;
        match attribute {
            HSA_AMD_MEMORY_POOL_INFO_SEGMENT => value.set_as(HSA_AMD_SEGMENT_GLOBAL),
            HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS => {
                value.set_as(HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED)
            }
            HSA_AMD_MEMORY_POOL_INFO_SIZE | HSA_AMD_MEMORY_POOL_INFO_ALLOC_MAX_SIZE => {
                value.set_as(runtime.device.pool_stats().capacity.0 as usize)
            }
            HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_ALLOWED
            | HSA_AMD_MEMORY_POOL_INFO_ACCESSIBLE_BY_ALL => value.set_as(true),
            HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_GRANULE
            | HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_REC_GRANULE
            | HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_ALIGNMENT => value.set_as(ALIGNMENT),
            _ => Err(HSA_STATUS_ERROR_INVALID_ARGUMENT),
        }
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hsa_amd_memory_pool_allocate(
    pool: hsa_amd_memory_pool_t,
    size: usize,
    _flags: u32,
    memory: *mut *mut c_void,
) -> hsa_status_t {
    call(|runtime| {
        // The vendor's example looks at the pointer and not at the status.
        // SAFETY: the crate's condition.
        let [before, after] = unsafe { [Out::new(memory)?, Out::new(memory)?] };
        before.set(std::ptr::null_mut())?;
        require(pool == POOL, HSA_STATUS_ERROR_INVALID_MEMORY_POOL)?;
        require(size != 0, HSA_STATUS_ERROR_INVALID_ARGUMENT)?;
        let fits = size as u64 <= runtime.device.pool_stats().capacity.0;
        require(fits, HSA_STATUS_ERROR_INVALID_ALLOCATION)?;

        let block = runtime.device.allocate(size, Bytes(ALIGNMENT as u64));
        let block = block.or(Err(HSA_STATUS_ERROR_OUT_OF_RESOURCES))?;
        let address = block.view().address().0;
        lock(&runtime.allocations).insert(address, block);
        after.set(std::ptr::with_exposed_provenance_mut(address as usize))
    })
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_memory_pool_free(memory: *mut c_void) -> hsa_status_t {
    call(|runtime| {
        let freed = lock(&runtime.allocations).remove(&(memory.addr() as u64));
        require(freed.is_some() || memory.is_null(), HSA_STATUS_ERROR_INVALID_ALLOCATION)
    })
}
