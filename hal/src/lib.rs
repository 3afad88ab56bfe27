//! A hardware abstraction layer for AMD AI Engine arrays.

#![no_std]
#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

#[cfg(any(test, feature = "std"))]
extern crate std;

pub mod bus;
pub mod mem;
mod units;
pub mod wait;

pub use units::{Bytes, Col, DeviceAddr, Direction, HostAddr, RegAddr, Row, TileId, Words};
