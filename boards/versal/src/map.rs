//! Where a board's design has put things.

#![allow(unsafe_code)]

use core::ops::Range;
use core::ptr::NonNull;

use aie_hal::aql::bram;
use aie_hal::mem::View;
use aie_hal::tile::Description;

pub(crate) const PAGE: usize = 0x1000;
pub(crate) const ADDRESS_BITS: u32 = 44;

// What every Versal has in the same place.
/// Where `versal.x` puts the image.
const IMAGE: Range<usize> = block(0x20_0000, 2 << 20);
/// The page of the chip's serial number, which starts [`DNA_OFFSET`] into it.
pub(crate) const DNA: usize = 0xF125_0000;
pub(crate) const DNA_OFFSET: usize = 0x20;
pub(crate) const SYSTEM_COUNTER: usize = 0xFF14_0000;
pub(crate) const ARRAY: Range<usize> = block(0x200_0000_0000, 1 << 32);

/// The `len` addresses from `start` on.
pub const fn block(start: usize, len: usize) -> Range<usize> {
    start..start + len
}

/// A board's address map. The processor and the DMA engines must see the same one.
///
/// Every block is whole pages of 4 KiB. An image whose blocks are not, or overlap each other or the
/// first 4 MiB, which hold the image, does not compile.
pub trait Map {
    /// What the image calls itself in its log.
    const NAME: &'static str;
    /// The chip.
    const CHIP: &'static Description;
    /// The array's block on the NoC programming interface, which depends on the chip.
    const NPI: usize;
    /// 128 KiB for the queues: BRAM that a host sees, or any memory if there is no host.
    const QUEUES: usize;
    /// The memory that packets may name. It is not cached.
    const DRAM: Range<usize>;
    /// An AXI CDMA with 64-bit addresses. Without one the processor loads designs and copies.
    const CDMA: Option<usize> = None;
    /// An AXI DMA in direct register mode, between memory and the array's streams. It may be
    /// absent: the first packet that needs it finds out.
    const PL_DMA: Option<usize> = None;
    /// The bytes of that engine's memory bus, from 4 to 64, to which addresses must be aligned.
    const PL_DMA_WIDTH: u32 = 8;
    /// The bits of that engine's length registers, from 8 to 26.
    const PL_DMA_LENGTH_BITS: u32 = 14;
    /// The PL011 that takes the log. The boot loader must have set it up.
    const UART: usize = 0xFF00_0000;
    /// The rate of the system counter, 1 MHz or more.
    const TICKS_PER_SECOND: u32 = 100_000_000;
}

/// A checked [`Map`], for the code that cannot be generic: start-up, the log and fault reports.
#[derive(Debug)]
pub struct Layout {
    pub(crate) name: &'static str,
    pub(crate) queues: usize,
    pub(crate) uart: usize,
    pub(crate) ticks_per_second: u32,
    pub(crate) dram: Range<usize>,
    /// An absent block is empty.
    pub(crate) registers: [Range<usize>; 8],
}

impl Layout {
    /// Evaluated by [`entry!`](crate::entry), while compiling.
    pub const fn of<M: Map>() -> Self {
        const fn page(start: Option<usize>) -> Range<usize> {
            if let Some(start) = start { block(start, PAGE) } else { 0..0 }
        }
        let registers = [
            ARRAY,
            block(M::QUEUES, bram::SIZE),
            page(M::CDMA),
            page(M::PL_DMA),
            page(Some(M::NPI)),
            page(Some(M::UART)),
            page(Some(DNA)),
            page(Some(SYSTEM_COUNTER)),
        ];
        assert!(!M::CHIP.is_npu(), "the map's chip is no Versal");
        assert!(M::DRAM.start < M::DRAM.end, "the map's DRAM is empty");
        assert!(M::TICKS_PER_SECOND >= 1_000_000, "the map's system counter is below 1 MHz");
        assert!(matches!(M::PL_DMA_WIDTH, 4 | 8 | 16 | 32 | 64), "no PL DMA has that width");
        assert!(matches!(M::PL_DMA_LENGTH_BITS, 8..=26), "no PL DMA has such length registers");
        check(&M::DRAM, &registers);
        let mut rest: &[_] = &registers;
        while let [first, others @ ..] = rest {
            check(first, others);
            rest = others;
        }
        let (name, ticks_per_second) = (M::NAME, M::TICKS_PER_SECOND);
        Self { name, queues: M::QUEUES, uart: M::UART, ticks_per_second, dram: M::DRAM, registers }
    }
}

const fn check(block: &Range<usize>, mut others: &[Range<usize>]) {
    assert!(
        (block.start | block.end).is_multiple_of(PAGE),
        "a block of the map is not whole pages"
    );
    assert!(block.end <= 1 << ADDRESS_BITS, "a block of the map lies beyond 44 address bits");
    assert!(block.start == block.end || block.start >= IMAGE.end, "the map uses the first 4 MiB");
    while let [other, rest @ ..] = others {
        assert!(block.end <= other.start || other.end <= block.start, "blocks of the map overlap");
        others = rest;
    }
}

unsafe extern "Rust" {
    /// Defined by [`entry!`](crate::entry).
    #[link_name = "AIE_VERSAL_LAYOUT"]
    pub(crate) safe static LAYOUT: Layout;
}

/// # Safety
/// `block` is one of the image's map, or the start of one.
#[inline(always)]
pub(crate) unsafe fn view(block: Range<usize>) -> View<'static> {
    // SAFETY: such a block is not at zero and stays mapped, and lies outside every Rust allocation.
    unsafe { View::device(NonNull::new_unchecked(block.start as *mut u8), block.len()) }
}
