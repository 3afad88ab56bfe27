//! The function table.

use core::ffi::{CStr, c_char, c_void};
use core::fmt;
use core::ptr::NonNull;

use crate::*;

/// A library lacks a function that every HSA runtime has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MissingSymbol {
    /// The function's name.
    pub name: &'static str,
}

impl fmt::Display for MissingSymbol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the library is not an HSA runtime: it has no `{}`", self.name)
    }
}

impl core::error::Error for MissingSymbol {}

/// Looks up `name`, which ends in a NUL.
///
/// # Safety
/// `F` must be the function pointer type of what `lookup` finds.
unsafe fn find<F>(lookup: &mut dyn FnMut(&CStr) -> *const c_void, name: &str) -> Option<F> {
    let address =
        NonNull::new(lookup(CStr::from_bytes_with_nul(name.as_bytes()).ok()?).cast_mut())?;
    // SAFETY: a function pointer is an address that is not null.
    Some(unsafe { core::mem::transmute_copy(&address) })
}

macro_rules! functions {
    (
        required {$($(#[$r_doc:meta])* $r:ident($($r_args:tt)*) $(-> $r_result:ty)?;)*}
        optional {$($(#[$o_doc:meta])* $o:ident($($o_args:tt)*) $(-> $o_result:ty)?;)*}
        extensions {$($(#[$e_doc:meta])* $e:ident($($e_args:tt)*) $(-> $e_result:ty)?;)*}
    ) => {
        /// The functions of one HSA runtime. Those that a small runtime may lack are options.
        #[derive(Clone, Copy, Debug)]
        #[non_exhaustive]
        pub struct Api {
            $($(#[$r_doc])* pub $r: unsafe extern "C" fn($($r_args)*) $(-> $r_result)?,)*
            $($(#[$o_doc])* pub $o: Option<unsafe extern "C" fn($($o_args)*) $(-> $o_result)?>,)*
            $($(#[$e_doc])* pub $e: Option<unsafe extern "C" fn($($e_args)*) $(-> $e_result)?>,)*
        }

        impl Api {
            /// Fills the table through `lookup`, which behaves like `dlsym`.
            ///
            /// # Safety
            /// For each name, `lookup` must return null or a function with that name's signature.
            pub unsafe fn load(
                mut lookup: impl FnMut(&CStr) -> *const c_void,
            ) -> Result<Self, MissingSymbol> {
                // SAFETY: each field's type is the signature that goes with its name.
                unsafe {
                    Ok(Self {
                        $($r: find(&mut lookup, concat!(stringify!($r), "\0"))
                            .ok_or(MissingSymbol { name: stringify!($r) })?,)*
                        $($o: find(&mut lookup, concat!(stringify!($o), "\0")),)*
                        $($e: find(&mut lookup, concat!(stringify!($e), "\0")),)*
                    })
                }
            }

            /// The table of `libhsa-runtime64`, which the program is then linked with.
            #[cfg(feature = "link")]
            pub const fn linked() -> Self {
                #[link(name = "hsa-runtime64")]
                unsafe extern "C" {
                    $(fn $r($($r_args)*) $(-> $r_result)?;)*
                    $(fn $o($($o_args)*) $(-> $o_result)?;)*
                }
                Self { $($r,)* $($o: Some($o),)* $($e: None,)* }
            }
        }
    };
}

functions! {
    required {
        /// Starts the runtime, or counts one more user of it.
        hsa_init() -> hsa_status_t;
        /// Counts one user less, and stops the runtime after the last.
        hsa_shut_down() -> hsa_status_t;
        /// Describes a status.
        hsa_status_string(status: hsa_status_t, text: *mut *const c_char) -> hsa_status_t;
        /// Visits every agent.
        hsa_iterate_agents(visit: Visitor<hsa_agent_t>, data: *mut c_void) -> hsa_status_t;
        /// Reads an attribute of an agent.
        hsa_agent_get_info(
            agent: hsa_agent_t,
            attribute: hsa_agent_info_t,
            value: *mut c_void,
        ) -> hsa_status_t;
        /// Visits an agent's pools.
        hsa_amd_agent_iterate_memory_pools(
            agent: hsa_agent_t,
            visit: Visitor<hsa_amd_memory_pool_t>,
            data: *mut c_void,
        ) -> hsa_status_t;
        /// Reads an attribute of a pool.
        hsa_amd_memory_pool_get_info(
            pool: hsa_amd_memory_pool_t,
            attribute: hsa_amd_memory_pool_info_t,
            value: *mut c_void,
        ) -> hsa_status_t;
        /// Allocates from a pool.
        hsa_amd_memory_pool_allocate(
            pool: hsa_amd_memory_pool_t,
            size: usize,
            flags: u32,
            memory: *mut *mut c_void,
        ) -> hsa_status_t;
        /// Frees pool memory.
        hsa_amd_memory_pool_free(memory: *mut c_void) -> hsa_status_t;
        /// Makes a queue that the agent serves.
        hsa_queue_create(
            agent: hsa_agent_t,
            size: u32,
            kind: hsa_queue_type_t,
            on_error: QueueErrorCallback,
            data: *mut c_void,
            private_segment_size: u32,
            group_segment_size: u32,
            queue: *mut *mut hsa_queue_t,
        ) -> hsa_status_t;
        /// Frees a queue.
        hsa_queue_destroy(queue: *mut hsa_queue_t) -> hsa_status_t;
        /// Loads the read index, with acquire order.
        hsa_queue_load_read_index_scacquire(queue: *const hsa_queue_t) -> u64;
        /// Loads the write index.
        hsa_queue_load_write_index_relaxed(queue: *const hsa_queue_t) -> u64;
        /// Stores the write index.
        hsa_queue_store_write_index_relaxed(queue: *const hsa_queue_t, value: u64);
        /// Frees a signal.
        hsa_signal_destroy(signal: hsa_signal_t) -> hsa_status_t;
        /// Loads a signal, with acquire order.
        hsa_signal_load_scacquire(signal: hsa_signal_t) -> hsa_signal_value_t;
        /// Stores a signal, with release order.
        hsa_signal_store_screlease(signal: hsa_signal_t, value: hsa_signal_value_t);
    }
    optional {
        /// Adds to the write index, and returns its old value.
        hsa_queue_add_write_index_relaxed(queue: *const hsa_queue_t, value: u64) -> u64;
        /// Reads an attribute of the system.
        hsa_system_get_info(attribute: hsa_system_info_t, value: *mut c_void) -> hsa_status_t;
        /// Visits an agent's regions.
        hsa_agent_iterate_regions(
            agent: hsa_agent_t,
            visit: Visitor<hsa_region_t>,
            data: *mut c_void,
        ) -> hsa_status_t;
        /// Reads an attribute of a region.
        hsa_region_get_info(
            region: hsa_region_t,
            attribute: hsa_region_info_t,
            value: *mut c_void,
        ) -> hsa_status_t;
        /// Makes a queue that the caller serves.
        hsa_soft_queue_create(
            region: hsa_region_t,
            size: u32,
            kind: hsa_queue_type_t,
            features: u32,
            doorbell: hsa_signal_t,
            queue: *mut *mut hsa_queue_t,
        ) -> hsa_status_t;
        /// Loads the read index.
        hsa_queue_load_read_index_relaxed(queue: *const hsa_queue_t) -> u64;
        /// Stores the read index of a soft queue, with release order.
        hsa_queue_store_read_index_screlease(queue: *const hsa_queue_t, value: u64);
        /// Loads the write index, with acquire order.
        hsa_queue_load_write_index_scacquire(queue: *const hsa_queue_t) -> u64;
        /// Stores the write index, with release order.
        hsa_queue_store_write_index_screlease(queue: *const hsa_queue_t, value: u64);
        /// Adds to the write index with both orders, and returns its old value.
        hsa_queue_add_write_index_scacq_screl(queue: *const hsa_queue_t, value: u64) -> u64;
        /// Swaps the write index if it is `expected`, and returns its old value.
        hsa_queue_cas_write_index_scacq_screl(
            queue: *const hsa_queue_t,
            expected: u64,
            value: u64,
        ) -> u64;
        /// Makes a signal in host memory.
        hsa_signal_create(
            initial: hsa_signal_value_t,
            consumer_count: u32,
            consumers: *const hsa_agent_t,
            signal: *mut hsa_signal_t,
        ) -> hsa_status_t;
        /// Loads a signal.
        hsa_signal_load_relaxed(signal: hsa_signal_t) -> hsa_signal_value_t;
        /// Stores a signal.
        hsa_signal_store_relaxed(signal: hsa_signal_t, value: hsa_signal_value_t);
        /// Adds to a signal, with release order.
        hsa_signal_add_screlease(signal: hsa_signal_t, value: hsa_signal_value_t);
        /// Subtracts from a signal, with release order.
        hsa_signal_subtract_screlease(signal: hsa_signal_t, value: hsa_signal_value_t);
        /// Waits for a condition, with acquire order. It may return early.
        hsa_signal_wait_scacquire(
            signal: hsa_signal_t,
            condition: hsa_signal_condition_t,
            compare: hsa_signal_value_t,
            timeout_hint: u64,
            state: hsa_wait_state_t,
        ) -> hsa_signal_value_t;
        /// Waits for a condition. It may return early.
        hsa_signal_wait_relaxed(
            signal: hsa_signal_t,
            condition: hsa_signal_condition_t,
            compare: hsa_signal_value_t,
            timeout_hint: u64,
            state: hsa_wait_state_t,
        ) -> hsa_signal_value_t;
    }
    extensions {
        /// Makes a signal in the memory of `owner`. Only AMD's experimental runtime for the VCK5000
        /// has it, so `Api::linked` leaves it out.
        hsa_amd_signal_create_on_agent(
            initial: hsa_signal_value_t,
            consumer_count: u32,
            consumers: *const hsa_agent_t,
            owner: *const hsa_agent_t,
            attributes: u64,
            signal: *mut hsa_signal_t,
        ) -> hsa_status_t;
    }
}
