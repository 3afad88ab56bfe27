//! The VEK280's Cortex-A72 as a home for the command processor: its address map, for `aie-versal`.
//!
//! The board has no host. This crate's binary is an application that shares the core with the
//! command processor, and a pattern for your own; the manual's `firmware.md` is the guide. On
//! other targets the crate is empty.

#![no_std]
#![cfg(target_os = "none")]

use core::ops::Range;

use aie_versal::{Description, Map, block};

/// An address map that needs nothing in the programmable logic: the queues and the pool lie in the
/// first 2 GiB of DDR, which the design's NoC must join to the shims.
#[derive(Debug)]
pub enum Vek280 {}

impl Map for Vek280 {
    const NAME: &str = "aie-vek280";
    const CHIP: &Description = Description::XCVE2802;
    const NPI: usize = 0xF6D1_0000;
    const QUEUES: usize = 0x1000_0000;
    const DRAM: Range<usize> = block(0x2000_0000, 1 << 30);
}
