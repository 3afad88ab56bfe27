//! The host side of an AI Engine board.

#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

mod output;
pub mod program;
