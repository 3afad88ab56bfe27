//! The command processor of an AI Engine board: it takes AQL packets from seven queues in shared
//! memory, and drives the array and the DMA engines.
//!
//! Nothing blocks and nothing allocates. To port it, implement the six required methods of
//! [`Board`], and call [`Processor::step`] for ever:
//!
//! ```
//! use aie_firmware::{Board, BootError, Processor};
//!
//! fn serve(board: &impl Board) -> Result<core::convert::Infallible, BootError> {
//!     let mut processor = Processor::new();
//!     processor.boot(board)?;
//!     loop {
//!         processor.step(board);
//!     }
//! }
//! ```
//!
//! A packet function of your own gets a [`Call`]. The same function serves in
//! [`Board::user_function`], in the VCK5000's image (`aie-vck5000`) and on the virtual board
//! (`aie-virtual`):
//!
//! ```
//! use aie_firmware::{Call, Status, Turn};
//! use aie_hal::{Bytes, Col, Row, TileId};
//!
//! /// Replies with a word of a tile's memory. The operands are column, row and offset.
//! fn peek(call: &mut Call<'_>) -> Result<Turn, Status> {
//!     let [col, row, offset, _] = call.args;
//!     let tile = TileId::new(Col(col.try_into()?), Row(row.try_into()?));
//!     call.reply = call.array().tile(tile)?.data_memory()?.read_word(Bytes(offset))?.into();
//!     Ok(Turn::Done)
//! }
//! ```
//!
//! The manual's `firmware.md` is the guide, and [`aie_hal::aql::protocol`] describes what hosts
//! see.

#![no_std]
#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

mod array;
mod board;
mod boot;
mod call;
mod copier;
mod engine;
mod function;
mod guards;
mod heap;
mod processor;
mod queue;
mod shared;
mod task;
mod timer;
mod transfer;

pub use aie_hal::aql::{Status, Turn};
pub use board::{Board, Event};
pub use boot::BootError;
pub use call::Call;
pub use engine::{CopyEngine, PlDma};
pub use processor::{Activity, Processor};
