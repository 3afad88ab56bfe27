// A small HSA runtime, one per thread: a CPU, then an AIE agent whose queue answers TRANSLATE as
// soon as its doorbell rings. A doctest includes this file too.

use std::cell::Cell;
use std::ffi::{c_char, c_void};

use hsa_sys::*;

#[repr(C, align(4096))]
struct Board {
    heap: [u8; 1 << 16],
    ring: [hsa_agent_dispatch_packet_t; 64],
    doorbell: amd_signal_t,
    queue: hsa_queue_t,
    written: u64,
    read: u64,
    used: usize,
}

thread_local! {
    // SAFETY: a board is plain data, which may be all zeros.
    static BOARD: *mut Board = Box::into_raw(Box::new(unsafe { std::mem::zeroed() }));
    /// Users, allocations, signals and queues that have not been given back.
    pub(crate) static LIVE: Cell<i32> = const { Cell::new(0) };
}

fn board() -> *mut Board {
    BOARD.with(|&board| board)
}

fn count(change: i32) -> hsa_status_t {
    LIVE.set(LIVE.get() + change);
    HSA_STATUS_SUCCESS
}

macro_rules! runtime {
    ($(fn $name:ident($($arguments:tt)*) $(-> $result:ty)? $body:block)*) => {
        $(#[allow(unsafe_op_in_unsafe_fn)] unsafe extern "C" fn $name($($arguments)*) $(-> $result)? $body)*

        pub(crate) fn api() -> Api {
            let symbols = [$((stringify!($name), $name as *const c_void)),*];
            let find = |name: &[u8]| symbols.iter().find(|symbol| symbol.0.as_bytes() == name);
            // SAFETY: each function has the signature that goes with its name.
            unsafe { Api::load(|name| find(name.to_bytes()).map_or(std::ptr::null(), |s| s.1)) }
                .unwrap()
        }
    };
}

runtime! {
    fn hsa_init() -> u32 { count(1) }
    fn hsa_shut_down() -> u32 { count(-1) }
    fn hsa_amd_memory_pool_free(_: *mut c_void) -> u32 { count(-1) }
    fn hsa_queue_destroy(_: *mut hsa_queue_t) -> u32 { count(-1) }
    fn hsa_signal_destroy(_: hsa_signal_t) -> u32 { count(-1) }
    fn hsa_queue_load_read_index_scacquire(_: *const hsa_queue_t) -> u64 { (*board()).read }
    fn hsa_queue_load_write_index_relaxed(_: *const hsa_queue_t) -> u64 { (*board()).written }
    fn hsa_queue_store_write_index_relaxed(_: *const hsa_queue_t, n: u64) { (*board()).written = n }

    fn hsa_status_string(_: u32, text: *mut *const c_char) -> u32 {
        *text = c"a status".as_ptr();
        HSA_STATUS_SUCCESS
    }

    fn hsa_iterate_agents(visit: Visitor<hsa_agent_t>, data: *mut c_void) -> u32 {
        visit.unwrap()(hsa_agent_t { handle: HSA_DEVICE_TYPE_CPU.into() }, data);
        visit.unwrap()(hsa_agent_t { handle: HSA_DEVICE_TYPE_AIE.into() }, data)
    }

    fn hsa_agent_get_info(agent: hsa_agent_t, attribute: u32, value: *mut c_void) -> u32 {
        match attribute {
            HSA_AGENT_INFO_NAME => *value.cast() = *b"aie1\0",
            HSA_AGENT_INFO_DEVICE => *value.cast() = agent.handle as u32,
            _ => *value.cast() = 0u32,
        }
        HSA_STATUS_SUCCESS
    }

    fn hsa_amd_agent_iterate_memory_pools(
        _: hsa_agent_t, visit: Visitor<hsa_amd_memory_pool_t>, data: *mut c_void,
    ) -> u32 {
        visit.unwrap()(hsa_amd_memory_pool_t { handle: HSA_AMD_SEGMENT_GROUP.into() }, data);
        visit.unwrap()(hsa_amd_memory_pool_t { handle: HSA_AMD_SEGMENT_GLOBAL.into() }, data)
    }

    fn hsa_amd_memory_pool_get_info(
        pool: hsa_amd_memory_pool_t, attribute: u32, value: *mut c_void,
    ) -> u32 {
        match attribute {
            HSA_AMD_MEMORY_POOL_INFO_SEGMENT => *value.cast() = pool.handle as u32,
            HSA_AMD_MEMORY_POOL_INFO_SIZE => *value.cast() = 1usize << 16,
            _ => return HSA_STATUS_ERROR_INVALID_ARGUMENT,
        }
        HSA_STATUS_SUCCESS
    }

    fn hsa_amd_memory_pool_allocate(
        pool: hsa_amd_memory_pool_t, size: usize, _: u32, memory: *mut *mut c_void,
    ) -> u32 {
        let start = (*board()).used.next_multiple_of(64);
        if pool.handle != u64::from(HSA_AMD_SEGMENT_GLOBAL) || start + size > 1 << 16 {
            return HSA_STATUS_ERROR_OUT_OF_RESOURCES;
        }
        (*board()).used = start + size;
        *memory = board().byte_add(start).cast();
        count(1)
    }

    fn hsa_queue_create(
        _: hsa_agent_t, size: u32, _: u32, _: QueueErrorCallback, _: *mut c_void, _: u32, _: u32,
        queue: *mut *mut hsa_queue_t,
    ) -> u32 {
        let base_address = (&raw mut (*board()).ring).cast();
        let doorbell_signal = hsa_signal_t { handle: &raw mut (*board()).doorbell as u64 };
        (*board()).doorbell.kind = AMD_SIGNAL_KIND_DOORBELL;
        (*board()).queue = hsa_queue_t { base_address, doorbell_signal, size, ..Default::default() };
        *queue = &raw mut (*board()).queue;
        count(1)
    }

    fn hsa_amd_signal_create_on_agent(
        value: i64, _: u32, _: *const hsa_agent_t, _: *const hsa_agent_t, _: u64,
        signal: *mut hsa_signal_t,
    ) -> u32 {
        let status = hsa_amd_memory_pool_allocate(Default::default(), 64, 0, signal.cast());
        if status == HSA_STATUS_SUCCESS {
            hsa_signal_store_screlease(*signal, value);
        }
        status
    }

    fn hsa_signal_load_scacquire(signal: hsa_signal_t) -> i64 {
        (*(signal.handle as *const amd_signal_t)).value
    }

    fn hsa_signal_store_screlease(signal: hsa_signal_t, value: i64) {
        let (signal, board) = (signal.handle as *mut amd_signal_t, board());
        (*signal).value = value;
        while (*signal).kind == AMD_SIGNAL_KIND_DOORBELL && (*board).read <= value as u64 {
            let packet = &mut (*board).ring[(*board).read as usize % 64];
            assert_eq!((packet.header & 0xFF, packet.r#type), (4, 0x54));
            packet.return_address = (packet.arg[0] - board as u64 + (8 << 32)) as *mut c_void;
            (*(packet.completion_signal.handle as *mut amd_signal_t)).value -= 1;
            (*board).read += 1;
        }
    }
}
