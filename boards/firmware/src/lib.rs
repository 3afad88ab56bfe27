//! The command processor of an AI Engine board: it takes AQL packets from seven queues in shared
//! memory, and drives the array and the DMA engines.
//!
//! Implement [`Board`], then call [`Processor::step`] for ever:
//!
//! ```no_run
//! use aie_firmware::{Board, Processor};
//!
//! fn serve(board: &impl Board) -> ! {
//!     let mut processor = Processor::new();
//!     processor.boot(board);
//!     loop {
//!         processor.step(board);
//!     }
//! }
//! ```
//!
//! Nothing blocks and nothing allocates. `docs/wire-protocol.md` describes what hosts see.

#![no_std]
#![forbid(unsafe_code)]
#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

mod array;
mod board;
mod boot;
mod call;
mod copier;
mod express;
mod function;
mod heap;
mod processor;
mod queue;
mod shared;
mod task;
mod timer;
mod transfer;

pub use board::{Board, Event, Slice};
pub use call::Call;
pub use processor::{Activity, Processor};
