//! Copies within DRAM. It is Normal memory, which takes loads at any address; but the compiler makes
//! only aligned ones for this target, and never pairs volatile accesses.

#![allow(unsafe_code)]

use core::arch::asm;

use aie_hal::mem::{AccessError, View};

/// Moves `$size` bytes at a time, for as long as that many are `$left`. `$copy` must load a whole
/// piece before it stores any of it.
macro_rules! sweep {
    ($size:literal, $target:ident, $source:ident, $left:ident, $($copy:literal),+) => {
        if $left >= $size {
            let bytes = $left & usize::wrapping_neg($size);
            $left -= bytes;
            // From the end that leaves the source's other bytes intact.
            let (first, step) = match $target > $source {
                true => ($left + bytes - $size, -$size),
                false => (0, $size as isize),
            };
            asm!(
                "2:",
                $($copy,)+
                "add {from}, {from}, {step}",
                "add {to}, {to}, {step}",
                "subs {bytes}, {bytes}, {size}",
                "b.ne 2b",
                from = inout(reg) $source + first => _,
                to = inout(reg) $target + first => _,
                step = in(reg) step,
                bytes = inout(reg) bytes => _,
                size = const $size,
                out("x8") _, out("x9") _, out("x10") _, out("x11") _,
                out("x12") _, out("x13") _, out("x14") _, out("x15") _,
                options(nostack),
            );
            if $target <= $source {
                ($target, $source) = ($target + bytes, $source + bytes);
            }
        }
    };
}

/// As `memmove`.
///
/// # Safety
/// Both views are mapped as Normal memory.
#[inline(never)]
#[expect(unused_assignments)]
pub(crate) unsafe fn move_bytes(target: View<'_>, source: View<'_>) -> Result<(), AccessError> {
    let mut left = target.len();
    source.slice(0, left).and(target.slice(0, source.len()))?;
    let (mut to, mut from) = (target.address().0 as usize, source.address().0 as usize);
    // SAFETY: each sweep stays within the `left` bytes of both views, and Normal memory allows
    // unaligned accesses.
    unsafe {
        sweep!(
            64,
            to,
            from,
            left,
            "ldp x8, x9, [{from}]",
            "ldp x10, x11, [{from}, 16]",
            "ldp x12, x13, [{from}, 32]",
            "ldp x14, x15, [{from}, 48]",
            "stp x8, x9, [{to}]",
            "stp x10, x11, [{to}, 16]",
            "stp x12, x13, [{to}, 32]",
            "stp x14, x15, [{to}, 48]"
        );
        sweep!(8, to, from, left, "ldr x8, [{from}]", "str x8, [{to}]");
        sweep!(1, to, from, left, "ldrb w8, [{from}]", "strb w8, [{to}]");
    }
    Ok(())
}
