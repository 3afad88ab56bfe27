//! A virtual AI Engine board.

#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

mod array;
mod board;
mod cpu;
mod kernel;
mod npu;
mod platform;

pub use aie_firmware::{Activity, Call, Turn};
pub use array::{Cause, Event, EventKind, Incident, SystemMemory, Trace};
pub use board::{Board, BoardError, BoardOptions, HostMemory, XaieSocket};
pub use kernel::{Core, CoreError, Kernel, KernelError};
pub use npu::{Awaited, Npu, NpuError, NpuJob, NpuTurn};
pub use platform::{Platform, PlatformError};
