//! From reset to Rust, and from an exception to its report.

#![allow(unsafe_code)]

use core::arch::global_asm;

use aarch64_cpu::registers::{CurrentEL, Readable};

use crate::map::LAYOUT;
use crate::{Timer, mmu};

// The boot loader and the debugger both start core 0 at EL3, with the MMU and caches off.
global_asm!(
    ".section .text.vectors, \"ax\"",
    ".balign 2048",
    // Only the first half of the table exists, since no lower exception level ever runs.
    "vectors:",
    ".rept 2",
    ".irp kind, 0, 1, 2, 3",
    "    .balign 128",
    "    mov x0, \\kind",
    "    b 3f",
    ".endr",
    ".endr",
    // An abort of the probe's load returns to its caller, with the 0 that is in x0.
    "3:  cbnz x0, 4f",
    "    mrs x1, elr_el3",
    "    adr x2, 5f",
    "    cmp x1, x2",
    "    b.ne 4f",
    "    msr elr_el3, x30",
    "    eret",
    // No other exception returns, so each may take the whole stack afresh. That is what lets a
    // stack overflow be reported.
    "4:  ldr x1, =__stack_end",
    "    mov sp, x1",
    "    b {fault}",
    "",
    ".global aie_versal_probe",
    "aie_versal_probe:",
    "5:  ldr w0, [x0]",
    "    mov x0, 1",
    "    ret",
    "",
    ".global _start",
    "_start:",
    "    adr x0, vectors",
    "    msr vbar_el3, x0",
    // Take bus errors here, at once, instead of leaving them pending.
    "    mov x0, {scr}",
    "    msr scr_el3, x0",
    "    msr daifclr, 4",
    // CPUECTLR_EL1.SMPEN: the A72 needs it before its caches or its MMU come on.
    "    mrs x0, s3_1_c15_c2_1",
    "    orr x0, x0, 1 << 6",
    "    msr s3_1_c15_c2_1, x0",
    "    isb",
    // A debugger resets one core, so the caches may hold lines of the last image. Before the first
    // store, drop every way and set of both levels. x0 selects the level.
    "    mov x0, 0",
    "6:  msr csselr_el1, x0",
    "    isb",
    "    mrs x1, ccsidr_el1",
    "    ubfx x2, x1, 3, 10",
    "    clz w3, w2",
    "7:  ubfx x4, x1, 13, 15",
    "    lsl x5, x2, x3",
    "    orr x5, x5, x0",
    "8:  orr x6, x5, x4, lsl {line_bits}",
    "    dc isw, x6",
    "    subs x4, x4, 1",
    "    b.hs 8b",
    "    subs x2, x2, 1",
    "    b.hs 7b",
    "    dsb sy",
    "    eor x0, x0, 2",
    "    cbnz x0, 6b",
    "    ldr x0, =__bss",
    "    ldr x1, =__bss_end",
    "2:  stp xzr, xzr, [x0], 16",
    "    cmp x0, x1",
    "    b.lo 2b",
    "    ldr x0, =__stack_end",
    "    mov sp, x0",
    "    b {reset}",
    ".ltorg",
    scr = const SCR_RES1 | SCR_EXTERNAL_ABORTS,
    line_bits = const CACHE_LINE.ilog2(),
    fault = sym crate::stop::fault,
    reset = sym reset,
);

const CACHE_LINE: usize = 64;
const SCR_RES1: u64 = 0b11 << 4;
const SCR_EXTERNAL_ABORTS: u64 = 1 << 3;

unsafe extern "Rust" {
    /// Defined by [`entry!`](crate::entry), for a [`Versal`](crate::Versal), which is transparent.
    safe fn aie_versal_main(board: Timer) -> !;
}

unsafe extern "C" {
    /// Loads the word at `address`, and says whether the bus gave one in place of an error.
    #[link_name = "aie_versal_probe"]
    pub(crate) fn answers(address: usize) -> bool;
}

extern "C" fn reset() -> ! {
    // SAFETY: this runs once, at EL3, before anything else.
    unsafe { mmu::enable() };
    let timer = Timer::start();
    defmt::info!(
        "{=str} {=str}, build {=u64:016x}, at EL{=u64}, MMU {=str}",
        LAYOUT.name,
        env!("CARGO_PKG_VERSION"),
        build_id(),
        exception_level(),
        if mmu::is_on() { "on" } else { "off" },
    );
    aie_versal_main(timer)
}

/// The hash of the image that the linker's `--build-id=fast` made, or zero without one.
pub(crate) fn build_id() -> u64 {
    /// An ELF note named "GNU", with the first eight bytes of its payload.
    #[repr(C)]
    struct Note {
        header: [u32; 4],
        id: [u8; 8],
    }
    unsafe extern "C" {
        static __build_note: Note;
        static __build_note_end: u8;
    }
    let note = &raw const __build_note;
    if (&raw const __build_note_end).addr() - note.addr() < size_of::<Note>() {
        return 0;
    }
    // SAFETY: the linker script put at least one `Note` of read-only bytes there.
    u64::from_be_bytes(unsafe { (*note).id })
}

fn exception_level() -> u64 {
    CurrentEL.read(CurrentEL::EL)
}
