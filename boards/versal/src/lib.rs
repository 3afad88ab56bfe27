//! A Versal's Cortex-A72 as a home for the command processor: start-up, MMU, log and drivers.
//!
//! A board is its address `Map`. An image is a binary for `aarch64-unknown-none-softfloat`, linked
//! with `-Tversal.x --build-id=fast`:
//!
//! ```text
//! #![no_std]
//! #![no_main]
//!
//! use aie_versal::{Description, Map, block};
//!
//! enum Vck190 {}
//!
//! impl Map for Vck190 {
//!     const NAME: &str = "vck190";
//!     const CHIP: &Description = Description::XCVC1902;
//!     const NPI: usize = 0xF70A_0000;
//!     const QUEUES: usize = 0x1000_0000;
//!     const DRAM: core::ops::Range<usize> = block(0x2000_0000, 1 << 30);
//! }
//!
//! aie_versal::entry!(Vck190, |board| board.serve());
//! ```
//!
//! `Versal::serve` serves a host. With `Versal::run` the image is its own. The manual's
//! `firmware.md` is the guide. On other targets the crate is empty.
//!
//! # Memory
//!
//! | Range | Mapped as |
//! |---|---|
//! | the image, from 0x20_0000 | cached; code read-only, all else not executable; an unmapped page below the 256 KiB stack |
//! | the 8 GiB of DRAM behind BAR 0 | normal, uncached, since neither PCIe nor the DMAs snoop the caches |
//! | BRAM, array, CDMA, PL DMA, NPI, UART, system counter, DNA | Device-nGnRnE |
//! | everything else | not at all |
//!
//! The image runs on core 0 at EL3, with no interrupts and no allocator. Start-up invalidates both
//! data caches, since a debugger's reset may leave lines of the last image in them.

#![no_std]
#![cfg(target_os = "none")]
#![warn(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod axi;
mod board;
mod cdma;
mod copy;
mod hardware;
mod log;
mod map;
mod mmu;
mod pl_dma;
mod start;
mod stop;
mod timer;

pub use aie_hal::tile::Description;
pub use board::{Local, Versal};
#[doc(hidden)]
pub use map::Layout;
pub use map::{Map, block};
pub use timer::Timer;

/// Makes the image start on the board of this [`Map`], with this `fn(Versal<MAP>) -> !`.
#[macro_export]
macro_rules! entry {
    ($map:ty, $main:expr) => {
        #[unsafe(no_mangle)]
        static AIE_VERSAL_LAYOUT: $crate::Layout = $crate::Layout::of::<$map>();

        #[unsafe(no_mangle)]
        fn aie_versal_main(board: $crate::Versal<$map>) -> ! {
            let main: fn($crate::Versal<$map>) -> ! = $main;
            main(board)
        }
    };
}
