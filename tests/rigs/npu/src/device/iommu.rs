//! An Intel VT-d unit in a spare page of BAR 0.
//!
//! QEMU's own lacks coherent page walks, without which newer drivers bind no process. This one
//! translates nothing and caches nothing: it only shows where the guest keeps its tables.

use anyhow::{Context, Result};

use super::chip::{Bars, Chip, Register};
use super::memory::{ADDRESS_BITS, Ram};
use super::wide;

const PAGE: usize = 0x6_0000;
const VERSION: Register = (0, PAGE);
const CAPABILITIES: Register = (0, PAGE + 0x08);
const COMMAND: Register = (0, PAGE + 0x18);
const STATUS: Register = (0, PAGE + 0x1C);
const ROOT_TABLE: Register = (0, PAGE + 0x20);
const FAULTS: Register = (0, PAGE + 0x34);
const QUEUE_HEAD: Register = (0, PAGE + 0x80);
const QUEUE_TAIL: Register = (0, PAGE + 0x88);
const QUEUE: Register = (0, PAGE + 0x90);

/// The function's place on bus 0, which QEMU's command line must match.
const SLOT: u8 = 4;

/// The body of the DMAR table: 48 address bits, one unit for the one function, and ATS.
pub(super) fn acpi_table(chip: &Chip) -> Vec<u8> {
    let registers = (chip.bar0_address + PAGE as u64).to_le_bytes();
    let unit = [[0, 0, 24, 0, 0, 0, 0, 0], registers, [1, 8, 0, 0, 0, 0, SLOT, 0]];
    [&[47][..], &[0; 11], unit.as_flattened(), &[2, 0, 8, 0, 1, 0, 0, 0]].concat()
}

pub(super) fn reset(bars: &mut Bars) {
    bars.set(VERSION, &[0x10]);
    // Scalable mode, first-stage tables, PASID, page requests and coherent walks.
    bars.set(CAPABILITIES, &[0x222F_0606, 0x81D2_008C, 0x2000_0F47, 0x1_8D7A]);
}

pub(super) fn holds((bar, offset): Register) -> bool {
    bar == 0 && offset & !0xFFF == PAGE
}

/// Acts on a store that has been made.
pub(super) fn written(bars: &mut Bars, register: Register, ram: &Ram) -> Result<()> {
    const ROOT_IS_SET: u32 = 1 << 30;
    const IS_FLUSHING: u32 = 1 << 27;
    match register {
        COMMAND => {
            let status = bars.get(COMMAND) & !IS_FLUSHING | bars.get(STATUS) & ROOT_IS_SET;
            bars.set(STATUS, &[status]);
        }
        FAULTS => bars.set(FAULTS, &[0]),
        QUEUE_TAIL => run_invalidations(bars, ram)?,
        _ => {}
    }
    Ok(())
}

/// With nothing cached, only the waits among them need anything done.
fn run_invalidations(bars: &mut Bars, ram: &Ram) -> Result<()> {
    const WAIT_WITH_STATUS: u64 = 0x25;
    let queue = get_wide(bars, QUEUE);
    let (entry, size) = (if queue & 1 << 11 != 0 { 32 } else { 16 }, 4096 << (queue & 7));
    let (head, tail) = (bars.get(QUEUE_HEAD), bars.get(QUEUE_TAIL));
    for offset in (0..(tail + size - head) % size).step_by(entry) {
        let at = (queue & ADDRESS_BITS) + u64::from((head + offset) % size);
        let first = ram.load(at).context("the invalidation queue is not in memory")?;
        if first & 0x2F == WAIT_WITH_STATUS {
            let status = ram.load(at + 8).and_then(|address| ram.view(address, 4));
            status.context("a wait's status is not in memory")?.store(0, (first >> 32) as u32)?;
        }
    }
    bars.set(QUEUE_HEAD, &[tail]);
    Ok(())
}

/// The top page table of the process that is bound to `pasid`.
pub(super) fn page_table(bars: &Bars, ram: &Ram, pasid: u16) -> Option<u64> {
    let follow = |at: u64| ram.load(at).filter(|entry| entry & 1 != 0).map(|it| it & ADDRESS_BITS);
    let contexts = follow(get_wide(bars, ROOT_TABLE) & ADDRESS_BITS)?;
    let directory = follow(contexts + 32 * 8 * u64::from(SLOT))?;
    let entry = follow(directory + 8 * u64::from(pasid >> 6))? + 64 * u64::from(pasid & 63);
    follow(entry)?;
    Some(ram.load(entry + 16)? & ADDRESS_BITS)
}

fn get_wide(bars: &Bars, (bar, offset): Register) -> u64 {
    wide(bars.get((bar, offset)), bars.get((bar, offset + 4)))
}
