//! The command processor for a PCIe card with an XCVE2802.

#![no_std]
#![no_main]

use core::ops::Range;

use aie_versal::{Description, Map, block};

enum Card {}

impl Map for Card {
    const NAME: &str = "port";
    const CHIP: &Description = Description::XCVE2802;
    const NPI: usize = 0xF6D1_0000;
    const QUEUES: usize = 0xA800_0000;
    const DRAM: Range<usize> = block(0x500_0000_0000, 1 << 30);
    const CDMA: Option<usize> = Some(0xB001_0000);
    const UART: usize = 0xFF01_0000;
}

aie_versal::entry!(Card, |board| board.serve());
