//! The VCK5000's Cortex-A72 as a home for the command processor: its address map, for `aie-versal`.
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

use core::ops::Range;

use aie_hal::aql::bram;
use aie_hal::tile::Description;
#[doc(hidden)]
pub use aie_versal;
pub use aie_versal::Timer;
use aie_versal::{Map, Versal, block};

/// The address map of AMD's ROCm AIR platform design.
#[derive(Debug)]
pub enum RocmAir {}

impl Map for RocmAir {
    const NAME: &str = "aie-vck5000";
    const CHIP: &Description = Description::XCVC1902;
    const NPI: usize = 0xF70A_0000;
    const QUEUES: usize = 0x201_0000_0000;
    const DRAM: Range<usize> = block(bram::DRAM_BASE.0 as usize, bram::DRAM_SIZE.0 as usize);
    const CDMA: Option<usize> = Some(0xA400_0000);
    /// Platforms that were built before July 2024 lack it.
    const PL_DMA: Option<usize> = Some(0x201_8000_0000);
}

/// The board after start-up. There is only one.
pub type Vck5000 = Versal<RocmAir>;

/// Makes the image start with this `fn(Vck5000) -> !`.
#[macro_export]
macro_rules! entry {
    ($main:expr) => {
        $crate::aie_versal::entry!($crate::RocmAir, $main);
    };
}
