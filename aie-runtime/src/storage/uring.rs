//! A kernel io_uring that somebody else writes: polled, and restricted to fixed reads and writes.
//!
//! The `io-uring` crate keeps a ring's memory to itself, so this makes the system calls directly.

#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::ptr::NonNull;
use std::sync::Arc;
use std::time::Duration;

use aie_hal::mem::{View, fence};
use aie_hal::storage::{RingLayout, Submission};
use memmap2::{MmapOptions, MmapRaw};
use rustix::io_uring::{
    IORING_OFF_SQ_RING, IORING_OFF_SQES, IoringAsyncCancelFlags, IoringEnterFlags,
    IoringFeatureFlags, IoringOp, IoringRegisterOp, IoringRestrictionOp, IoringSetupFlags,
    IoringSqFlags, IoringSqeFlags, Timespec, io_uring_enter, io_uring_params, io_uring_register,
    io_uring_restriction, io_uring_setup, io_uring_sync_cancel_reg, iovec,
    register_or_sqe_op_or_sqe_flags_union as Subject,
};

use crate::{Error, Result};

/// Host memory that the kernel and the device also reach.
pub(super) struct Mapping(MmapRaw);

impl Mapping {
    /// `len` zero bytes.
    pub(super) fn anonymous(len: usize) -> io::Result<Arc<Self>> {
        Ok(Arc::new(Self(MmapOptions::new().len(len).map_anon()?.into())))
    }

    fn of(ring: &OwnedFd, offset: u64, len: usize) -> Result<Arc<Self>> {
        let mapping = MmapOptions::new().offset(offset).len(len).populate().map_raw(ring);
        Ok(Arc::new(Self(mapping.map_err(Error::io("map the io_uring"))?)))
    }

    pub(super) fn view(&self) -> View<'_> {
        let start = NonNull::new(self.0.as_mut_ptr()).unwrap_or(NonNull::dangling());
        // SAFETY: a mapping is never at null. It is readable and writable, lives as long as `self`
        // and is never lent as a reference.
        unsafe { View::ram(start, self.0.len()) }
    }
}

pub(super) struct KernelRing {
    descriptor: OwnedFd,
    pub(super) layout: RingLayout,
    /// Where `rings` has the submission ring's head, tail and flags.
    head: u32,
    tail: u32,
    flags: u32,
    /// The tickets, the flags and the completions.
    pub(super) rings: Arc<Mapping>,
    pub(super) submissions: Arc<Mapping>,
    pub(super) payload: Arc<Mapping>,
}

impl KernelRing {
    pub(super) fn new(
        files: &[File],
        payload: Arc<Mapping>,
        entries: u32,
        idle: Duration,
    ) -> Result<Self> {
        let mut params = io_uring_params::default();
        params.flags = IoringSetupFlags::SQPOLL | IoringSetupFlags::R_DISABLED;
        // Zero would mean a second.
        params.sq_thread_idle = idle.as_millis().clamp(1, i32::MAX as u128) as u32;
        // SAFETY: no flag makes the kernel take a descriptor or an address from `params`.
        let descriptor = unsafe { io_uring_setup(entries, &mut params) }
            .map_err(Error::io("set up a polled io_uring"))?;
        if !params.features.contains(IoringFeatureFlags::SINGLE_MMAP) {
            return Err(Error::Unsupported("this kernel's io_uring is too old".into()));
        }

        let (entries, array) = (params.sq_entries as usize, params.sq_off.array as usize);
        let completions = params.cq_entries as usize * RingLayout::COMPLETION_BYTES;
        let len = (array + 4 * entries).max(params.cq_off.cqes as usize + completions);
        let rings = Mapping::of(&descriptor, IORING_OFF_SQ_RING, len)?;
        let submissions =
            Mapping::of(&descriptor, IORING_OFF_SQES, entries * size_of::<Submission>())?;
        // The kernel finds entries through this table. The device needs none if it changes nothing.
        (0..entries).try_for_each(|n| rings.view().store(array + 4 * n, n as u32))?;

        let io_uring_params { sq_off, cq_off, sq_entries, cq_entries, .. } = params;
        let at = |offset: u32| rings.view().address().0 + u64::from(offset);
        let layout = RingLayout {
            owner: 0,
            submissions: submissions.view().address().0,
            submission_tail: at(sq_off.tail),
            completions: at(cq_off.cqes),
            completion_head: at(cq_off.head),
            completion_tail: at(cq_off.tail),
            payload: payload.view().address().0,
            payload_size: payload.view().len() as u64,
            submission_entries: sq_entries,
            completion_entries: cq_entries,
        };
        let (head, tail, flags) = (sq_off.head, sq_off.tail, sq_off.flags);
        let ring = Self { descriptor, layout, head, tail, flags, rings, submissions, payload };
        ring.enable(files)?;
        Ok(ring)
    }

    fn enable(&self, files: &[File]) -> Result<()> {
        let files: Vec<_> = files.iter().map(File::as_raw_fd).collect();
        let payload =
            iovec { iov_base: self.payload.0.as_mut_ptr().cast(), iov_len: self.payload.0.len() };
        // With a plain read, whoever writes the ring could write anywhere in this process.
        let restrictions = [
            (IoringRestrictionOp::SqeOp, Subject { sqe_op: IoringOp::ReadFixed }),
            (IoringRestrictionOp::SqeOp, Subject { sqe_op: IoringOp::WriteFixed }),
            (
                IoringRestrictionOp::SqeFlagsRequired,
                Subject { sqe_flags: IoringSqeFlags::FIXED_FILE },
            ),
            (
                IoringRestrictionOp::RegisterOp,
                Subject { register_op: IoringRegisterOp::RegisterSyncCancel },
            ),
        ]
        .map(|(kind, subject)| {
            let mut restriction = io_uring_restriction::default();
            (restriction.opcode, restriction.register_or_sqe_op_or_sqe_flags) = (kind, subject);
            restriction
        });
        // SAFETY: each list has the type that its operation reads. The kernel takes references of
        // its own to the files and the payload's pages, which no Rust reference ever covers.
        unsafe {
            self.register(IoringRegisterOp::RegisterFiles, &files)
                .map_err(Error::io("register the files"))?;
            self.register(IoringRegisterOp::RegisterBuffers, &[payload])
                .map_err(Error::io("pin the payload, which counts against `ulimit -l`"))?;
            self.register(IoringRegisterOp::RegisterRestrictions, &restrictions)
                .map_err(Error::io("restrict the io_uring, as Linux can from 6.0 on"))?;
            self.register::<u8>(IoringRegisterOp::RegisterEnableRings, &[])
                .map_err(Error::io("enable the io_uring"))
        }
    }

    /// # Safety
    /// `T` must be what `operation` reads, and whatever that refers to must suit the operation.
    unsafe fn register<T>(&self, operation: IoringRegisterOp, list: &[T]) -> io::Result<()> {
        let first = list.first().map_or(std::ptr::null(), |_| list.as_ptr().cast());
        let count = u32::try_from(list.len()).map_err(io::Error::other)?;
        // SAFETY: `first` points to `count` elements, and the caller vouches for them.
        let call = || unsafe { io_uring_register(&self.descriptor, operation, first, count) };
        rustix::io::retry_on_intr(call)?;
        Ok(())
    }

    fn word(&self, offset: u32) -> u32 {
        self.rings.view().load(offset as usize).unwrap_or_default()
    }

    /// Whether there are entries that the kernel has not taken.
    pub(super) fn has_backlog(&self) -> bool {
        self.word(self.tail) != self.word(self.head)
    }

    /// Wakes the poller if it sleeps.
    pub(super) fn wake(&self) {
        fence();
        if self.word(self.flags) & IoringSqFlags::NEED_WAKEUP.bits() != 0 {
            // SAFETY: the call passes no memory, and the ring's entries reach only the payload.
            // If it fails, the flag stays set and it is made again.
            let _ = unsafe { io_uring_enter(&self.descriptor, 0, 0, IoringEnterFlags::SQ_WAKEUP) };
        }
    }

    /// Cancels what the kernel can of the requests that it has taken, waiting briefly for the rest.
    pub(super) fn cancel_all(&self) {
        let mut request = io_uring_sync_cancel_reg::default();
        request.flags = IoringAsyncCancelFlags::ANY;
        request.timeout = Timespec { tv_sec: 0, tv_nsec: 1_000_000 };
        // SAFETY: the operation reads one such structure. Whether it worked shows in the ring.
        let _ = unsafe { self.register(IoringRegisterOp::RegisterSyncCancel, &[request]) };
    }
}
