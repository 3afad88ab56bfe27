//! A shared library that stands in for AMD's experimental `libhsa-runtime64`, on any backend of
//! `aie-runtime`. Its interface is that of the headers in `include/hsa`; see `docs/migrating.md`.
//!
//! Handles are looked up, never dereferenced. Other pointers must be null or valid for the type
//! that the header gives them: every `unsafe` function here has that one condition.
//!
//! The installed library has ROCr's SONAME, `libhsa-runtime64.so.1`, and its symbol version,
//! `ROCR_1`. CMake's `find_package(hsa-runtime64)` gives the target `hsa-runtime64::hsa-runtime64`.
//!
//! | Subject | Behaviour |
//! |---|---|
//! | Device | `AIE_CAPI_DEVICE`, else `AIE_DEVICE`, else the virtual board. An `hsa` device is passed over, since it may be this library: `aie selftest --device hsa:libaie_capi.so` works. If opening fails, the reason goes to standard error |
//! | Queues | five on our firmware and one on the vendor's, of 64 slots. The ring is the board's own, and takes the packets of the wire protocol, `aie_hal::aql::protocol`. Indices carry on from the last user. Destroying a queue cancels what it still holds |
//! | Signals | all lie in board memory, those of `hsa_signal_create` too. Updates are atomic among the host's threads, but not against the firmware |
//! | Failed packets | `hsa_aie_signal_status` (in `hsa_ext_aie.h`) gives the status code. The queue's error callback is called from the next signal wait |
//! | Bad handles | give a status. Functions that return none do nothing and return 0. The handle of a destroyed signal may come to name a new one |
//! | A board that dies | ends every wait, whatever the signal's value, and calls the error callbacks with `HSA_STATUS_ERROR_FATAL` |
//! | The virtual board | runs on the runtime's thread. Its faults go to standard error at the last `hsa_shut_down` |

#![allow(unsafe_code)]
#![warn(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod agent;
mod boundary;
mod memory;
mod queue;
mod runtime;
mod signal;
mod status;
