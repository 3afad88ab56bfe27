//! A virtual AI Engine board.

#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

mod array;
mod board;
mod platform;

pub use aie_firmware::{Activity, Call, Slice};
pub use array::{Cause, DmaChannel, Incident, SystemMemory};
pub use board::{Board, BoardError, BoardOptions, HostMemory};
pub use platform::{Platform, PlatformError};
