//! Taking MAP_LOCKED out of a call to `mmap`.
//!
//! XRT locks its 64 MiB heap, which is past an ordinary user's limit, and a model needs nothing
//! locked. Seccomp cannot change a call's arguments, so we trace the thread for a moment.

#![allow(unsafe_code)]

use super::Supervisor;
use super::seccomp::{Answer, Request};
use crate::lock;

/// Makes the kernel restart the call, whether or not a signal's handler runs first.
const ERESTARTNOINTR: i32 = 513;

impl Supervisor {
    /// Answers `request` so that its thread makes the call again without the flag. Returns false,
    /// with no answer given, if the thread cannot be traced.
    pub(super) fn restart_unlocked(&self, request: &Request) -> bool {
        let (thread, none) =
            (request.thread as libc::pid_t, std::ptr::null_mut::<libc::user_regs_struct>());
        // SAFETY: only the calls on registers use the pointer, and they get one to that structure.
        let trace = |action, registers: *mut libc::user_regs_struct| unsafe {
            libc::ptrace(action, thread, none, registers) == 0
        };
        let _alone = lock(&self.waiting);
        if !self.listener.is_waiting(request) || !trace(libc::PTRACE_SEIZE, none) {
            return false;
        }
        // The thread stops on its way out of the kernel, before the restart. If it is killed
        // instead, these calls fail, and the reaper gets its status.
        trace(libc::PTRACE_INTERRUPT, none);
        self.listener.answer(request, Answer::Errno(ERESTARTNOINTR));
        let events = libc::WSTOPPED | libc::WEXITED | libc::WNOWAIT | libc::__WALL;
        // SAFETY: both structures are plain numbers, and outlive the call.
        let mut registers: libc::user_regs_struct = unsafe {
            libc::waitid(libc::P_PID, request.thread, &mut std::mem::zeroed(), events);
            std::mem::zeroed()
        };
        if trace(libc::PTRACE_GETREGS, &raw mut registers) {
            registers.r10 &= !(libc::MAP_LOCKED as u64);
            trace(libc::PTRACE_SETREGS, &raw mut registers);
        }
        trace(libc::PTRACE_DETACH, none);
        true
    }
}
