//! The VCK5000's Cortex-A72 as a home for the command processor: start-up, MMU, log and drivers.
//!
//! This crate's binary is the standard image. To add packet functions of your own, make a binary
//! for `aarch64-unknown-none-softfloat`, link it with `-Tvck5000.x --build-id=fast`, name its main
//! function with `entry!` and call `Vck5000::serve_with` there. On other targets the crate is
//! empty.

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
