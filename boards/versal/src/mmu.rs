//! An identity map that gives each block its memory type. Everything else faults.

#![allow(unsafe_code)]

use core::arch::asm;
use core::ops::Range;

use aarch64_cpu::registers::{Readable, SCTLR_EL3};

use crate::map::{ADDRESS_BITS, LAYOUT};

/// The memory types, by index: Device-nGnRnE, Normal uncached, Normal write-back.
const MEMORY_TYPES: u64 = u64::from_le_bytes([0x00, 0x44, 0xFF, 0, 0, 0, 0, 0]);

// Descriptor bits. At EL3, AP[1] is always set.
const VALID: u64 = 1;
const TABLE_OR_PAGE: u64 = 1 << 1;
const ACCESSIBLE: u64 = 1 << 10 | 1 << 6;
const READ_ONLY: u64 = 1 << 7;
const NO_EXECUTE: u64 = 1 << 54;
const CACHED: u64 = 2 << 2 | 0b11 << 8;

const CODE: u64 = CACHED | READ_ONLY;
const CONSTANTS: u64 = CACHED | READ_ONLY | NO_EXECUTE;
const VARIABLES: u64 = CACHED | NO_EXECUTE;
/// Neither PCIe nor the DMA engines snoop this core's caches, so what they share is uncached. The
/// core may still reorder and merge such accesses: `aie_hal::mem::fence` orders them.
const SHARED: u64 = 1 << 2 | 0b10 << 8 | NO_EXECUTE;
/// Strictly ordered, and a store is complete only when its target has it.
const REGISTERS: u64 = NO_EXECUTE;

/// Reserved ones, 44 physical bits, and 4 KiB pages in cached, shareable tables.
const TRANSLATION: u64 = 1 << 31 | 1 << 23 | 0b100 << 16 | 0x3500 | (64 - ADDRESS_BITS as u64);

const MMU_ON: u64 = 1;
/// Reserved ones, and both caches and the check of the stack's alignment on.
const CONTROL: u64 = 0x30C5_0830 | 1 << 12 | 1 << 3 | 1 << 2;

/// Enough for any map: the root, and at three levels one table for each end of DRAM and of the
/// queues, for the image, and for each of six single pages. The array needs one.
const TABLES: usize = 1 + 3 * (2 + 2 + 1 + 6) + 1;

#[repr(C, align(4096))]
struct Table([u64; 512]);

/// Translation tables. The first is the root.
struct Tables {
    pool: [Table; TABLES],
    last: usize,
}

impl Tables {
    /// Maps `range`, which is whole pages, with the largest blocks that fit.
    #[inline(never)]
    fn map(&mut self, range: Range<usize>, attributes: u64) {
        let mut address = range.start;
        while address < range.end {
            let (mut table, mut shift) = (0, 39);
            // The root holds no blocks.
            while shift > 12
                && (shift == 39
                    || !address.is_multiple_of(1 << shift)
                    || range.end - address < 1 << shift)
            {
                table = self.child(table, address >> shift & 511);
                shift -= 9;
            }
            let kind = if shift == 12 { VALID | TABLE_OR_PAGE } else { VALID };
            self.pool[table].0[address >> shift & 511] =
                address as u64 | kind | ACCESSIBLE | attributes;
            address += 1 << shift;
        }
    }

    /// The table that entry `index` of `table` points to, which is made if there is none.
    fn child(&mut self, table: usize, index: usize) -> usize {
        let pool = self.pool.as_ptr().expose_provenance();
        let entry = &mut self.pool[table].0[index];
        if *entry == 0 {
            self.last += 1;
            *entry = (pool + self.last * size_of::<Table>()) as u64 | VALID | TABLE_OR_PAGE;
        }
        (*entry as usize - pool) / size_of::<Table>()
    }
}

/// The addresses between two symbols of the linker script.
macro_rules! between {
    ($start:ident, $end:ident) => {{
        unsafe extern "C" {
            static $start: u8;
            static $end: u8;
        }
        (&raw const $start).addr()..(&raw const $end).addr()
    }};
}

/// Switches the MMU and the caches on.
///
/// # Safety
/// Call it once, at EL3, with the MMU off.
pub(crate) unsafe fn enable() {
    static mut POOL: Tables = Tables { pool: [const { Table([0; 512]) }; TABLES], last: 0 };
    let tables = &raw mut POOL;
    // SAFETY: the caller comes here only once.
    let tables = unsafe { &mut *tables };

    tables.map(between!(__text, __rodata), CODE);
    tables.map(between!(__rodata, __data), CONSTANTS);
    tables.map(between!(__data, __bss_end), VARIABLES);
    tables.map(between!(__stack, __stack_end), VARIABLES);
    tables.map(LAYOUT.dram.clone(), SHARED);
    for block in &LAYOUT.registers {
        tables.map(block.clone(), REGISTERS);
    }

    // SAFETY: the tables map this code and its stack to the addresses they have now.
    unsafe {
        asm!(
            "msr mair_el3, {types}",
            "msr tcr_el3, {translation}",
            "msr ttbr0_el3, {root}",
            "dsb sy",
            "tlbi alle3",
            "ic iallu",
            "dsb sy",
            "isb",
            "msr sctlr_el3, {control}",
            "isb",
            types = in(reg) MEMORY_TYPES,
            translation = in(reg) TRANSLATION,
            root = in(reg) tables.pool.as_ptr(),
            control = in(reg) CONTROL | MMU_ON,
            options(nostack),
        );
    }
}

/// Whether the MMU is on, as the core itself reports it.
pub(crate) fn is_on() -> bool {
    SCTLR_EL3.get() & MMU_ON != 0
}
