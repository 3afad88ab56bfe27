//! From reset to Rust, and from an exception to its report.

#![allow(unsafe_code)]

use core::arch::global_asm;

use aarch64_cpu::registers::{CurrentEL, Readable};

// The boot loader and the debugger both start core 0 at EL3, with the MMU and caches off.
global_asm!(
    ".section .text.vectors, \"ax\"",
    ".balign 2048",
    // No exception is expected and none returns, so each may take the whole stack afresh. That
    // is what lets a stack overflow be reported.
    "vectors:",
    ".rept 4",
    ".irp kind, 0, 1, 2, 3",
    "    .balign 128",
    "    mov x0, \\kind",
    "    b 3f",
    ".endr",
    ".endr",
    "3:  ldr x1, =__stack_end",
    "    mov sp, x1",
    "    b {fault}",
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
    fault = sym crate::stop::fault,
    reset = sym reset,
);

const SCR_RES1: u64 = 0b11 << 4;
const SCR_EXTERNAL_ABORTS: u64 = 1 << 3;

unsafe extern "Rust" {
    /// Defined by [`entry!`](crate::entry).
    safe fn aie_vck5000_main(board: crate::Vck5000) -> !;
}

extern "C" fn reset() -> ! {
    // SAFETY: this runs once, at EL3, before anything else.
    let board = unsafe {
        crate::mmu::enable();
        crate::Vck5000::take()
    };
    aie_vck5000_main(board)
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

pub(crate) fn exception_level() -> u64 {
    CurrentEL.read(CurrentEL::EL)
}
