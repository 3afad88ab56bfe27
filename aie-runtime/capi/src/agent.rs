//! The system and its one agent.

use std::ffi::c_void;
use std::sync::LazyLock;
use std::time::Instant;

use aie_runtime::hal::aql::bram::SLOTS;
use hsa_sys::*;

use crate::boundary::{Out, Outcome, call, require, visit};

const AGENT: hsa_agent_t = hsa_agent_t { handle: u64::from_le_bytes(*b"aie:agnt") };
const MACHINE_MODEL_LARGE: u32 = 1;
const PROFILE_BASE: u32 = 0;

pub(crate) fn check(agent: hsa_agent_t) -> Outcome {
    require(agent == AGENT, HSA_STATUS_ERROR_INVALID_AGENT)
}

fn padded(text: &str) -> [u8; 64] {
    std::array::from_fn(|n| text.as_bytes().get(n).copied().unwrap_or(0))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hsa_system_get_info(
    attribute: hsa_system_info_t,
    value: *mut c_void,
) -> hsa_status_t {
    static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);
    call(|_| {
        // SAFETY: the crate's condition.
        let value = unsafe { Out::new(value) }?;
        match attribute {
            HSA_SYSTEM_INFO_VERSION_MAJOR | HSA_SYSTEM_INFO_VERSION_MINOR => value.set_as(1u16),
            HSA_SYSTEM_INFO_TIMESTAMP => value.set_as(EPOCH.elapsed().as_nanos() as u64),
            HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY => value.set_as(1_000_000_000u64),
            HSA_SYSTEM_INFO_SIGNAL_MAX_WAIT => value.set_as(u64::MAX),
            HSA_SYSTEM_INFO_ENDIANNESS => value.set_as(0u32),
            HSA_SYSTEM_INFO_MACHINE_MODEL => value.set_as(MACHINE_MODEL_LARGE),
            HSA_SYSTEM_INFO_EXTENSIONS => value.set_as([0u8; 128]),
            _ => Err(HSA_STATUS_ERROR_INVALID_ARGUMENT),
        }
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hsa_iterate_agents(
    visitor: Visitor<hsa_agent_t>,
    data: *mut c_void,
) -> hsa_status_t {
    // SAFETY: the crate's condition.
    call(|_| unsafe { visit(visitor, AGENT, data) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hsa_agent_get_info(
    agent: hsa_agent_t,
    attribute: hsa_agent_info_t,
    value: *mut c_void,
) -> hsa_status_t {
    call(|runtime| {
        check(agent)?;
        // SAFETY: the crate's condition.
        let value = unsafe { Out::new(value) }?;
        match attribute {
            HSA_AGENT_INFO_NAME => value.set_as(padded("aie1")),
            HSA_AGENT_INFO_VENDOR_NAME => value.set_as(padded("AMD")),
            HSA_AMD_AGENT_INFO_PRODUCT_NAME => value.set_as(padded("Versal VCK5000")),
            HSA_AGENT_INFO_DEVICE => value.set_as(HSA_DEVICE_TYPE_AIE),
            HSA_AGENT_INFO_FEATURE => value.set_as(HSA_AGENT_FEATURE_AGENT_DISPATCH),
            HSA_AGENT_INFO_MACHINE_MODEL => value.set_as(MACHINE_MODEL_LARGE),
            HSA_AGENT_INFO_PROFILE => value.set_as(PROFILE_BASE),
            HSA_AGENT_INFO_QUEUES_MAX => value.set_as(runtime.device.queues() as u32),
            HSA_AGENT_INFO_QUEUE_MIN_SIZE | HSA_AGENT_INFO_QUEUE_MAX_SIZE => value.set_as(SLOTS),
            HSA_AGENT_INFO_QUEUE_TYPE => value.set_as(HSA_QUEUE_TYPE_SINGLE),
            HSA_AGENT_INFO_VERSION_MAJOR | HSA_AGENT_INFO_VERSION_MINOR => value.set_as(1u16),
            HSA_AGENT_INFO_NODE
            | HSA_AMD_AGENT_INFO_BDFID
            | HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT => value.set_as(0u32),
            _ => Err(HSA_STATUS_ERROR_INVALID_ARGUMENT),
        }
    })
}
