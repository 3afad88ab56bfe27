//! The board's address map, as AMD's ROCm AIR platform design lays it out.

use core::ops::Range;

use aie_hal::aql::bram;

const fn block(start: usize, len: usize) -> Range<usize> {
    start..start + len
}

pub(crate) const CDMA: Range<usize> = block(0xA400_0000, 0x1000);
/// The page of the chip's serial number, which starts [`DNA_OFFSET`] into it.
pub(crate) const DNA: Range<usize> = block(0xF125_0000, 0x1000);
pub(crate) const DNA_OFFSET: usize = 0x20;
pub(crate) const NPI: Range<usize> = block(0xF70A_0000, 0x1000);
pub(crate) const UART: Range<usize> = block(0xFF00_0000, 0x1000);
pub(crate) const SYSTEM_COUNTER: Range<usize> = block(0xFF14_0000, 0x1000);
/// The part of high DDR that the host sees.
pub(crate) const DRAM: Range<usize> = block(bram::DRAM_BASE.0 as usize, bram::DRAM_SIZE.0 as usize);
pub(crate) const ARRAY: Range<usize> = block(0x200_0000_0000, 1 << 32);
pub(crate) const BRAM: Range<usize> = block(0x201_0000_0000, bram::SIZE);
pub(crate) const PL_DMA: Range<usize> = block(0x201_8000_0000, 0x1000);
