//! A hardware abstraction layer for AMD AI Engine arrays.

#![no_std]
#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

#[cfg(any(test, feature = "std"))]
extern crate std;

pub mod aql;
pub mod bus;
pub mod elf;
#[cfg(feature = "hsa")]
pub mod hsa;
pub mod image;
mod lock;
pub mod mem;
pub mod pattern;
pub mod storage;
pub mod tile;
pub mod txn;
mod units;
pub mod wait;

pub use units::{Bytes, Col, DeviceAddr, Direction, HostAddr, RegAddr, Row, TileId, Words};
