//! A virtual AI Engine board: the real command-processor firmware on a register-level model of the
//! array, whose cores run machine code.
//!
//! `aie-runtime` opens one as `virtual:vck5000` or `virtual:vek280`, and re-exports this crate as
//! `virtual_board`.
//!
//! | To | Use |
//! |---|---|
//! | be a host yourself, or serve other processes | [`Board`], [`XaieSocket`] |
//! | inject faults | [`Board::stall`], [`Board::drop_completions`], [`Board::kill_link`] |
//! | see misuse that silicon would swallow | [`Board::incidents`], [`Cause`] |
//! | decode an array's trace packets | [`HardwareTrace`] |
//! | prototype a core's program in Rust | [`Kernel`], [`Core`] |
//! | run packet functions of your own | [`Board::set_user_function`] |
//!
//! None of it was compared with a board. `docs/fidelity.md` says what each behaviour rests on,
//! and how well a [`Profile`] matches public measurements.

#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

mod array;
mod board;
mod cpu;
mod kernel;
mod monitor;
mod npu;
mod platform;
mod remote;

pub use aie_firmware::{Activity, Call, Turn};
pub use array::{
    Cause, ChannelProfile, CoreProfile, HardwareTrace, Incident, Profile, TraceError, TraceUnit,
};
pub use board::{Board, BoardError, BoardOptions, Card, Fault, XaieSocket};
use internal::{Platform, SystemMemory};
pub use kernel::{Core, CoreError, Kernel, KernelError};

/// The model itself, for the other crates of this project. Any release may change it.
#[doc(hidden)]
pub mod internal {
    pub use crate::array::{RecordKind, SystemMemory, Trace, TraceRecord};
    pub use crate::board::{HostMemory, ServedMonitor};
    pub use crate::cpu::{Guess, disassemble_bundle, register_words};
    pub use crate::monitor::{Monitor, Watch, WatchedKernel, WatchedRegion, WatchedStack};
    pub use crate::npu::{Awaited, HostViews, Npu, NpuError, NpuJob, NpuTurn};
    pub use crate::platform::{Platform, PlatformError};
}
