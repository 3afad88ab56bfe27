//! The seccomp filter, and the descriptor through which it hands system calls over.

#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use libc::{BPF_ABS, BPF_ALU, BPF_AND, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, c_long, sock_filter};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;

use super::paths::PATH_CALLS;

const X86_64: u32 = 0xC000_003E;
const RECEIVE: libc::Ioctl = 0xC050_2100u32 as _;
const SEND: libc::Ioctl = 0xC018_2101u32 as _;
const IS_VALID: libc::Ioctl = 0x4008_2102;
const ADD_DESCRIPTOR: libc::Ioctl = 0x4018_2103;
const SET_FLAGS: libc::Ioctl = 0x4008_2104;

pub(super) struct Listener(OwnedFd);

/// A system call whose thread waits for our answer.
#[derive(Clone, Copy)]
pub(super) struct Request {
    id: u64,
    pub(super) thread: u32,
    pub(super) number: c_long,
    pub(super) arguments: [u64; 6],
}

pub(super) enum Answer {
    /// The kernel carries the call out.
    Continue,
    Value(u64),
    Errno(i32),
    /// The call returns a copy of this descriptor, which is closed on `exec` if the flag says so.
    Descriptor(OwnedFd, bool),
}

impl From<io::Error> for Answer {
    fn from(error: io::Error) -> Self {
        Self::Errno(error.raw_os_error().unwrap_or(libc::EIO))
    }
}

/// Stops the path calls, DRM's ioctls, shared mappings of files, and `others`.
fn filter(others: &[c_long]) -> Vec<sock_filter> {
    let jump = |code: u32, k: u32, jt, jf| sock_filter { code: code as u16, jt, jf, k };
    let step = |code, k| jump(code, k, 0, 0);
    let load = |offset| step(BPF_LD | BPF_ABS, offset);
    let unless = |value, skip| jump(BPF_JMP | BPF_JEQ, value, 0, skip);
    let (allow, stop) =
        (step(BPF_RET, libc::SECCOMP_RET_ALLOW), step(BPF_RET, libc::SECCOMP_RET_USER_NOTIF));

    let mut program = vec![load(4), jump(BPF_JMP | BPF_JEQ, X86_64, 1, 0), allow, load(0)];
    let always = PATH_CALLS.iter().map(|call| &call.0).chain(others);
    program.extend(always.flat_map(|&number| [unless(number as u32, 1), stop]));
    let (shared, anonymous) = (libc::MAP_SHARED as u32, libc::MAP_ANONYMOUS as u32);
    for (number, argument, mask, value) in
        [(libc::SYS_ioctl, 1, 0xFF00, 0x6400), (libc::SYS_mmap, 3, shared | anonymous, shared)]
    {
        let masked = step(BPF_ALU | BPF_AND, mask);
        program.extend([
            unless(number as u32, 5),
            load(16 + 8 * argument),
            masked,
            unless(value, 1),
            stop,
            allow,
        ]);
    }
    program.push(allow);
    program
}

/// Keeps signals from this thread and those that it starts. One that interrupted the handing over of
/// a descriptor would make the program's `open` return 0.
pub(super) fn block_signals() {
    // SAFETY: any bytes are a valid set, and it outlives both calls.
    unsafe {
        let mut all = std::mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_BLOCK, &all, std::ptr::null_mut());
    }
}

impl Listener {
    /// Puts the filter on the calling thread, for good.
    pub(super) fn install(others: &[c_long]) -> io::Result<Self> {
        rustix::thread::set_no_new_privs(true)?;
        let mut steps = filter(others);
        let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
        // Without the second flag, a signal would restart a call that we have already carried out.
        let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER
            | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
            | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
        // SAFETY: the program outlives the call, and a result that is no error is a new descriptor.
        let listener = unsafe {
            match libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program) {
                -1 => return Err(io::Error::last_os_error()),
                descriptor => OwnedFd::from_raw_fd(descriptor as i32),
            }
        };
        // SAFETY: the argument is a value. From Linux 6.6 it makes each side wake the other on its
        // own processor, which is quicker.
        unsafe { libc::ioctl(listener.as_raw_fd(), SET_FLAGS, 1u64) };
        Ok(Self(listener))
    }

    /// # Safety
    /// `argument` must be the structure that `number` takes.
    unsafe fn call<T>(&self, number: libc::Ioctl, argument: &mut T) -> io::Result<()> {
        // SAFETY: the caller's promise. None of these structures holds a pointer.
        match unsafe { libc::ioctl(self.0.as_raw_fd(), number, std::ptr::from_mut(argument)) } {
            -1 => Err(io::Error::last_os_error()),
            _ => Ok(()),
        }
    }

    /// The next call, or `None` once no thread has the filter.
    pub(super) fn receive(&self) -> Option<Request> {
        loop {
            let mut ready = [PollFd::new(&self.0, PollFlags::IN)];
            match poll(&mut ready, None) {
                Ok(_) if ready[0].revents().contains(PollFlags::IN) => {}
                Err(Errno::INTR) => continue,
                _ if ready[0].revents().contains(PollFlags::ERR) => continue,
                _ => return None,
            }
            // SAFETY: the structure is plain numbers, and the kernel wants them zero.
            let mut notice: libc::seccomp_notif = unsafe { std::mem::zeroed() };
            // SAFETY: it is the right structure. The call fails if its thread has been interrupted.
            if unsafe { self.call(RECEIVE, &mut notice) }.is_ok() {
                let (id, thread, data) = (notice.id, notice.pid, notice.data);
                return Some(Request { id, thread, number: data.nr.into(), arguments: data.args });
            }
        }
    }

    /// Whether the thread is still alive, so that its id is still its own.
    pub(super) fn is_waiting(&self, request: &Request) -> bool {
        // SAFETY: the call takes an id.
        unsafe { self.call(IS_VALID, &mut { request.id }) }.is_ok()
    }

    pub(super) fn answer(&self, request: &Request, answer: Answer) {
        let mut reply = libc::seccomp_notif_resp { id: request.id, val: 0, error: 0, flags: 0 };
        match answer {
            Answer::Continue => reply.flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32,
            Answer::Value(value) => reply.val = value as i64,
            Answer::Errno(errno) => reply.error = -errno,
            Answer::Descriptor(descriptor, close_on_exec) => {
                let mut addition = libc::seccomp_notif_addfd {
                    id: request.id,
                    flags: libc::SECCOMP_ADDFD_FLAG_SEND as u32,
                    srcfd: descriptor.as_raw_fd() as u32,
                    newfd: 0,
                    newfd_flags: if close_on_exec { libc::O_CLOEXEC as u32 } else { 0 },
                };
                // SAFETY: it is the right structure.
                if let Err(cause) = unsafe { self.call(ADD_DESCRIPTOR, &mut addition) } {
                    self.answer(request, cause.into());
                }
                return;
            }
        }
        // SAFETY: it is the right structure. It fails only if the thread has been killed.
        let _ = unsafe { self.call(SEND, &mut reply) };
    }
}
