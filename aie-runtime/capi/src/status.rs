//! Status codes.

use std::ffi::c_char;

use aie_runtime::hal::aql::Status;
use hsa_sys::*;

use crate::boundary::Out;

/// What a queue's error callback is told about a packet that failed.
pub(crate) fn of_packet(status: Status) -> hsa_status_t {
    match status {
        Status::UNSUPPORTED | Status::MALFORMED => HSA_STATUS_ERROR_INVALID_PACKET_FORMAT,
        Status::BAD_SIGNAL => HSA_STATUS_ERROR_INVALID_SIGNAL,
        Status::BAD_ARGUMENT
        | Status::BAD_ADDRESS
        | Status::MISALIGNED
        | Status::BAD_LENGTH
        | Status::BAD_TILE => HSA_STATUS_ERROR_INVALID_ARGUMENT,
        _ => HSA_STATUS_ERROR_EXCEPTION,
    }
}

/// It works before `hsa_init` too, so that a failure of that can be described.
#[unsafe(no_mangle)]
unsafe extern "C" fn hsa_status_string(
    status: hsa_status_t,
    text: *mut *const c_char,
) -> hsa_status_t {
    macro_rules! describe {
        ($($name:ident $meaning:literal)*) => {
            match status {
                $($name => concat!(stringify!($name), ": ", $meaning, "\0"),)*
                _ => return HSA_STATUS_ERROR_INVALID_ARGUMENT,
            }
        };
    }
    let words = describe! {
        HSA_STATUS_SUCCESS "no error"
        HSA_STATUS_INFO_BREAK "a callback ended the iteration"
        HSA_STATUS_ERROR "an error of no special kind"
        HSA_STATUS_ERROR_INVALID_ARGUMENT "an argument or an operand is null or out of range"
        HSA_STATUS_ERROR_INVALID_QUEUE_CREATION "the agent has no queues of this type"
        HSA_STATUS_ERROR_INVALID_ALLOCATION "the size exceeds the pool, or the pointer is not from it"
        HSA_STATUS_ERROR_INVALID_AGENT "there is no such agent"
        HSA_STATUS_ERROR_INVALID_REGION "there is no such region"
        HSA_STATUS_ERROR_INVALID_MEMORY_POOL "there is no such pool"
        HSA_STATUS_ERROR_INVALID_SIGNAL "there is no such signal"
        HSA_STATUS_ERROR_INVALID_QUEUE "there is no such queue"
        HSA_STATUS_ERROR_OUT_OF_RESOURCES "the device did not open, or has no memory or queue left"
        HSA_STATUS_ERROR_INVALID_PACKET_FORMAT "the firmware cannot make sense of a packet"
        HSA_STATUS_ERROR_RESOURCE_FREE "the firmware has not finished with the queue"
        HSA_STATUS_ERROR_NOT_INITIALIZED "hsa_init has not been called"
        HSA_STATUS_ERROR_REFCOUNT_OVERFLOW "hsa_init was called too often"
        HSA_STATUS_ERROR_INCOMPATIBLE_ARGUMENTS "the arguments do not go together"
        HSA_STATUS_ERROR_INVALID_INDEX "an index is out of range"
        HSA_STATUS_ERROR_INVALID_FILE "a file cannot be read"
        HSA_STATUS_ERROR_EXCEPTION "an operation failed while it ran"
        HSA_STATUS_ERROR_INVALID_RUNTIME_STATE "the runtime cannot do that now"
        HSA_STATUS_ERROR_FATAL "the board is gone, or its firmware has stopped"
    };
    // SAFETY: the crate's condition.
    let result = unsafe { Out::new(text) };
    result.and_then(|text| text.set(words.as_ptr().cast())).err().unwrap_or(HSA_STATUS_SUCCESS)
}
