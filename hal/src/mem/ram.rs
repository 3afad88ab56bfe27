//! Accesses to RAM that other threads may make at the same time.
//!
//! A plain or volatile access that races is undefined behaviour, and so are atomic ones of
//! different widths. So the accesses are made in assembly, where each stands for relaxed atomic
//! accesses to its single bytes. Targets that have no such code here take turns under a lock.
//!
//! Every function needs its ranges to be valid, and a [`Word`]'s place to be aligned.

#![allow(unsafe_code)]
// `Word` is public in name only, which seals `Scalar`.
#![allow(unreachable_pub)]

use core::ptr::NonNull;

pub(super) use target::{copy, fill};

pub trait Word: Copy {
    #[doc(hidden)]
    unsafe fn load(place: NonNull<Self>) -> Self;
    #[doc(hidden)]
    unsafe fn store(place: NonNull<Self>, value: Self);
}

#[cfg(all(
    any(target_arch = "x86_64", target_arch = "aarch64"),
    target_pointer_width = "64",
    not(any(windows, target_os = "cygwin", target_os = "uefi", miri))
))]
mod target {
    use core::arch::asm;
    use core::ffi::{c_int, c_void};

    use super::{NonNull, Word};

    macro_rules! words {
        ($($int:ty: $load:literal, $store:literal;)*) => {$(
            impl Word for $int {
                #[inline]
                unsafe fn load(place: NonNull<Self>) -> Self {
                    let value: u64;
                    // SAFETY: it loads the caller's place and nothing else.
                    unsafe {
                        asm!($load, lateout(reg) value, in(reg) place.as_ptr(),
                            options(nostack, preserves_flags));
                    }
                    value as Self
                }

                #[inline]
                unsafe fn store(place: NonNull<Self>, value: Self) {
                    // SAFETY: it stores to the caller's place and nothing else.
                    unsafe {
                        asm!($store, in(reg) value as u64, in(reg) place.as_ptr(),
                            options(nostack, preserves_flags));
                    }
                }
            }
        )*};
    }

    #[cfg(target_arch = "x86_64")]
    words! {
        u8: "movzx {0:e}, byte ptr [{1}]", "mov byte ptr [{1}], {0:l}";
        u16: "movzx {0:e}, word ptr [{1}]", "mov word ptr [{1}], {0:x}";
        u32: "mov {0:e}, dword ptr [{1}]", "mov dword ptr [{1}], {0:e}";
        u64: "mov {0}, qword ptr [{1}]", "mov qword ptr [{1}], {0}";
        i64: "mov {0}, qword ptr [{1}]", "mov qword ptr [{1}], {0}";
    }

    #[cfg(target_arch = "aarch64")]
    words! {
        u8: "ldrb {0:w}, [{1}]", "strb {0:w}, [{1}]";
        u16: "ldrh {0:w}, [{1}]", "strh {0:w}, [{1}]";
        u32: "ldr {0:w}, [{1}]", "str {0:w}, [{1}]";
        u64: "ldr {0}, [{1}]", "str {0}, [{1}]";
        i64: "ldr {0}, [{1}]", "str {0}, [{1}]";
    }

    // `core` needs these two on every target.
    unsafe extern "C" {
        fn memmove(target: *mut c_void, source: *const c_void, len: usize) -> *mut c_void;
        fn memset(target: *mut c_void, byte: c_int, len: usize) -> *mut c_void;
    }

    /// Calls one of them from assembly. They are the fastest code there is for the job, and called
    /// like this they are only loads and stores, of which the compiler assumes nothing.
    macro_rules! call {
        ($function:ident($target:expr, $second:expr, $len:expr)) => {{
            #[cfg(target_arch = "x86_64")]
            asm!("call {}", in(reg) $function as *const (),
                in("rdi") $target, in("rsi") $second, in("rdx") $len, clobber_abi("C"));
            #[cfg(target_arch = "aarch64")]
            asm!("blr {}", in(reg) $function as *const (),
                in("x0") $target, in("x1") $second, in("x2") $len, clobber_abi("C"));
        }};
    }

    #[inline]
    pub(in crate::mem) unsafe fn copy(target: *mut u8, source: *const u8, len: usize) {
        // The pointer of an empty slice may dangle, and C does not allow that.
        if len != 0 {
            // SAFETY: the call follows the C convention, and reaches only the caller's ranges.
            unsafe { call!(memmove(target, source, len)) }
        }
    }

    #[inline]
    pub(in crate::mem) unsafe fn fill(target: *mut u8, byte: u8, len: usize) {
        if len != 0 {
            // SAFETY: as for `copy`.
            unsafe { call!(memset(target, u64::from(byte), len)) }
        }
    }
}

#[cfg(not(all(
    any(target_arch = "x86_64", target_arch = "aarch64"),
    target_pointer_width = "64",
    not(any(windows, target_os = "cygwin", target_os = "uefi", miri))
)))]
mod target {
    use super::{NonNull, Word};
    use crate::lock::Lock;

    static TURN: Lock<()> = Lock::new(());

    macro_rules! words {
        ($($int:ty),*) => {$(
            impl Word for $int {
                unsafe fn load(place: NonNull<Self>) -> Self {
                    let _turn = TURN.lock();
                    // SAFETY: the caller vouches for the place, and other threads are locked out.
                    unsafe { place.read_volatile() }
                }

                unsafe fn store(place: NonNull<Self>, value: Self) {
                    let _turn = TURN.lock();
                    // SAFETY: as for `load`.
                    unsafe { place.write_volatile(value) }
                }
            }
        )*};
    }

    words!(u8, u16, u32, u64, i64);

    pub(in crate::mem) unsafe fn copy(target: *mut u8, source: *const u8, len: usize) {
        let _turn = TURN.lock();
        // SAFETY: the caller vouches for the ranges, and other threads are locked out.
        unsafe { target.copy_from(source, len) }
    }

    pub(in crate::mem) unsafe fn fill(target: *mut u8, byte: u8, len: usize) {
        let _turn = TURN.lock();
        // SAFETY: as for `copy`.
        unsafe { target.write_bytes(byte, len) }
    }
}
