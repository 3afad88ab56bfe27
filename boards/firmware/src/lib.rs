//! The command processor of an AI Engine board.

#![no_std]
#![forbid(unsafe_code)]
#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

mod board;
mod call;

pub use board::{Board, Event, Slice};
pub use call::Call;
