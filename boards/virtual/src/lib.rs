//! A virtual AI Engine board.

#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

mod array;
mod platform;

pub use array::{Cause, DmaChannel, Incident, SystemMemory};
pub use platform::{Platform, PlatformError};
