//! The VCK5000's Cortex-A72 as a home for the command processor: start-up, MMU, log and drivers.
//!
//! This crate's binary is the standard image. One with packet functions of your own is a binary
//! for `aarch64-unknown-none-softfloat`, linked with `-Tvck5000.x --build-id=fast`:
//!
//! ```text
//! #![no_std]
//! #![no_main]
//!
//! use aie_firmware::{Call, Status, Turn};
//!
//! aie_vck5000::entry!(|board| board.serve_with(add));
//!
//! fn add(call: &mut Call<'_>) -> Result<Turn, Status> {
//!     call.reply = call.args[0].checked_add(call.args[1]).ok_or(Status::BAD_ARGUMENT)?;
//!     Ok(Turn::Done)
//! }
//! ```
//!
//! `examples/checksum.rs` is such an image, with a test on the virtual board, and the manual's
//! `firmware.md` is the guide. On other targets the crate is empty.

#![no_std]
#![cfg(target_os = "none")]
#![warn(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod axi;
mod board;
mod cdma;
mod log;
mod map;
mod mmu;
mod npi;
mod pl_dma;
mod start;
mod stop;
mod timer;

pub use board::Vck5000;
pub use timer::Timer;

/// Makes the image start with this `fn(Vck5000) -> !`.
#[macro_export]
macro_rules! entry {
    ($main:expr) => {
        #[unsafe(no_mangle)]
        fn aie_vck5000_main(board: $crate::Vck5000) -> ! {
            let main: fn($crate::Vck5000) -> ! = $main;
            main(board)
        }
    };
}
