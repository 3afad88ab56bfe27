//! Survives a disk that has no room for a page of a mapped, sparse file.
//!
//! The kernel's only way to say so is SIGBUS. For a guarded mapping, the handler puts a private
//! page in its place and raises a flag, from which the board and its clients make an error.

#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::{io, mem, ptr};

use aie_hal::mem::View;

use super::mailbox::{Mailbox, Word};

const MAX_GUARDS: usize = 256;

struct Slot {
    /// Null while the slot is free.
    flag: AtomicPtr<AtomicU64>,
    start: AtomicUsize,
    /// Set last, and cleared first.
    len: AtomicUsize,
}

static SLOTS: [Slot; MAX_GUARDS] = [const {
    Slot {
        flag: AtomicPtr::new(ptr::null_mut()),
        start: AtomicUsize::new(0),
        len: AtomicUsize::new(0),
    }
}; _];
/// The handler before ours, and the size of a page.
static BEFORE: OnceLock<(libc::sigaction, usize)> = OnceLock::new();

/// Guards a mapping until it is dropped.
pub(super) struct DiskGuard {
    slot: &'static Slot,
    _flag_owner: Arc<Mailbox>,
}

impl DiskGuard {
    /// # Safety
    /// `memory` is a whole mapping, which outlives the guard.
    pub(super) unsafe fn new(memory: View<'_>, mailbox: &Arc<Mailbox>) -> io::Result<Self> {
        BEFORE.get_or_init(install);
        let flag = mailbox.pointer(Word::DiskFull).cast();
        let claim = |slot: &&Slot| {
            slot.flag.compare_exchange(ptr::null_mut(), flag, SeqCst, SeqCst).is_ok()
        };
        let slot = SLOTS.iter().find(claim);
        let slot = slot.ok_or_else(|| io::Error::other("too many served boards in one process"))?;
        slot.start.store(memory.address().0 as usize, SeqCst);
        slot.len.store(memory.len(), SeqCst);
        Ok(Self { slot, _flag_owner: mailbox.clone() })
    }
}

impl Drop for DiskGuard {
    fn drop(&mut self) {
        self.slot.len.store(0, SeqCst);
        self.slot.flag.store(ptr::null_mut(), SeqCst);
    }
}

fn install() -> (libc::sigaction, usize) {
    // SAFETY: all zeros is a valid `sigaction`, and the handler has the signature of `SA_SIGINFO`.
    unsafe {
        let (mut ours, mut before): (libc::sigaction, libc::sigaction) = mem::zeroed();
        ours.sa_sigaction = on_bus_error as *const () as usize;
        ours.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        libc::sigaction(libc::SIGBUS, &ours, &mut before);
        (before, libc::sysconf(libc::_SC_PAGESIZE) as usize)
    }
}

extern "C" fn on_bus_error(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    let Some((before, page)) = BEFORE.get() else { return };
    // SAFETY: the kernel passes a valid `info`.
    let address = unsafe { (*info).si_addr() } as usize;
    let holds =
        |slot: &&Slot| slot.len.load(SeqCst) > address.wrapping_sub(slot.start.load(SeqCst));
    if let Some(slot) = SLOTS.iter().find(holds) {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
        let (start, access) = (address & !(page - 1), libc::PROT_READ | libc::PROT_WRITE);
        // SAFETY: the mapping is in use, so its guard lives, and keeps the flag. The page lies in
        // that mapping, whose views expect their bytes to change.
        unsafe {
            (*slot.flag.load(SeqCst)).store(1, SeqCst);
            if libc::mmap(start as *mut c_void, *page, access, flags, -1, 0) != libc::MAP_FAILED {
                return;
            }
        }
    }
    // SAFETY: the flags of the earlier handler give its signature.
    unsafe {
        match before.sa_sigaction {
            libc::SIG_DFL | libc::SIG_IGN => {
                libc::sigaction(signal, before, ptr::null_mut());
                libc::raise(signal);
            }
            handler if before.sa_flags & libc::SA_SIGINFO != 0 => {
                type Handler = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);
                mem::transmute::<usize, Handler>(handler)(signal, info, context);
            }
            handler => mem::transmute::<usize, extern "C" fn(c_int)>(handler)(signal),
        }
    }
}
