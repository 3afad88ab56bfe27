#![allow(unsafe_code)]

use aie_hal::aql::{Caller, RawQueue, Ring, Signal, Status};
use aie_hal::hsa::{AgentKind, Api, HsaError, Runtime};
use aie_hal::mem::{Buffer, Pool, PoolError};
use aie_hal::wait::NoWait;
use aie_hal::{Bytes, DeviceAddr};

#[path = "stand_in.rs"]
mod stand_in;

fn start(api: &Api) -> Runtime<'_> {
    // SAFETY: the stand-in follows the standard, on the one thread that each test uses.
    unsafe { Runtime::new(api) }.unwrap()
}

#[test]
fn translation_works_around_the_ring_and_everything_is_given_back() {
    let api = stand_in::api();
    {
        let agent = start(&api).agent(AgentKind::Aie, 0).unwrap();
        assert_eq!(agent.name(), "aie1");
        let pool = agent.global_pool().unwrap();
        let buffer = Buffer::<u8, _>::new(&pool, 200).unwrap();
        let ring = Ring::new(agent.queue().unwrap()).unwrap();
        let mut caller = Caller::new(&ring, agent.signal(0).unwrap());
        for n in 0..200 {
            let byte = buffer.slice(n..).unwrap();
            let expected = Ok(DeviceAddr((8 << 32) + n as u64));
            assert_eq!(caller.translate(byte.host_address(), NoWait), expected);
            assert_eq!(byte.device_address(&mut caller, NoWait), expected);
        }
        assert_eq!(ring.counts().packets, 201);
        assert_eq!(agent.queue().unwrap().write_index(), 201);
    }
    assert_eq!(stand_in::LIVE.get(), 0);
}

#[test]
fn the_pool_aligns_counts_and_says_when_it_is_exhausted() {
    let api = stand_in::api();
    let pool = start(&api).agent(AgentKind::Aie, 0).unwrap().global_pool().unwrap();
    let small = Buffer::<u8, _>::new(&pool, 3).unwrap();
    let page = Buffer::<u8, _>::aligned(&pool, 10, Bytes(4096)).unwrap();
    assert_eq!(page.host_address().0 % 4096, 0);
    assert_eq!((pool.stats().capacity, pool.stats().used), (Bytes(1 << 16), Bytes(128)));

    let refusal = |len, align| Buffer::<u8, _>::aligned(&pool, len, Bytes(align)).unwrap_err();
    assert_eq!(refusal(1, 3), PoolError::BadAlignment(Bytes(3)));
    for (len, align) in [(1 << 16, 64), (usize::MAX, 64), (1, 1 << 63)] {
        assert!(matches!(refusal(len, align), PoolError::OutOfMemory { .. }));
    }
    drop((small, page));
    drop(pool);
    assert_eq!(stand_in::LIVE.get(), 0);
}

#[test]
fn a_pool_that_reports_no_size_is_measured() {
    use hsa_sys::*;
    use std::ffi::c_void;

    extern "C" fn silent(_: hsa_amd_memory_pool_t, _: u32, _: *mut c_void) -> u32 {
        HSA_STATUS_SUCCESS
    }
    unsafe extern "C" fn allocate(
        _: hsa_amd_memory_pool_t,
        size: usize,
        _: u32,
        memory: *mut *mut c_void,
    ) -> u32 {
        // SAFETY: the caller gives room for the answer, and only measures with it.
        unsafe { *memory = std::ptr::without_provenance_mut(4096) };
        if size <= 8_380_416 { HSA_STATUS_SUCCESS } else { HSA_STATUS_ERROR_OUT_OF_RESOURCES }
    }
    let mut api = stand_in::api();
    api.hsa_amd_memory_pool_get_info = silent;
    api.hsa_amd_memory_pool_allocate = allocate;
    let pool = start(&api).agent(AgentKind::Aie, 0).unwrap().global_pool().unwrap();
    assert_eq!((pool.stats().capacity, pool.stats().used), (Bytes(8_380_416), Bytes(0)));
}

#[test]
fn a_signal_keeps_its_value_and_status() {
    let api = stand_in::api();
    let signal = start(&api).agent(AgentKind::Aie, 0).unwrap().signal(5).unwrap();
    signal.set_status(Status::TIMEOUT);
    assert_eq!((signal.load(), signal.status(), signal.ticks()), (5, Status::TIMEOUT, None));
    signal.arm(2);
    assert_eq!((signal.load(), signal.status()), (2, Status::OK));
}

#[test]
fn what_the_library_lacks_is_named() {
    extern "C" fn no_driver() -> u32 {
        hsa_sys::HSA_STATUS_ERROR_OUT_OF_RESOURCES
    }
    let mut api = stand_in::api();
    api.hsa_amd_signal_create_on_agent = None;
    let runtime = start(&api);
    let absent = HsaError::NoAgent { kind: AgentKind::Aie, wanted: 1, found: 1 };
    assert_eq!(runtime.agent(AgentKind::Aie, 1).unwrap_err(), absent);
    let agent = runtime.agent(AgentKind::Aie, 0).unwrap();
    assert_eq!(agent.queue().unwrap_err(), HsaError::Unsupported("hsa_amd_signal_create_on_agent"));
    assert_eq!(runtime.describe(0x1008), Some("a status"));
    drop((agent, runtime));

    api.hsa_init = no_driver;
    // SAFETY: as in `start`.
    let error = unsafe { Runtime::new(&api) }.unwrap_err();
    assert_eq!(error.to_string(), "hsa_init failed with HSA status 0x1008");
    assert_eq!(stand_in::LIVE.get(), 0);
}
