//! Semaphores that another process holds too.

#![allow(unsafe_code)]

use std::io::IoSliceMut;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use aie_hal::Bytes;
use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};
use rustix::io::{Errno, ReadWriteFlags};
use rustix::thread::futex;

use super::ExternalError;
use super::file::{SharedFile, sealed_memfd};

/// The longest sleep between two looks, since a timeline's other holders need not wake anyone.
const NAP: Duration = Duration::from_millis(1);

/// A semaphore behind a file descriptor. Clones are the same semaphore.
///
/// A *binary* semaphore is an eventfd. A signal sets it, a wait takes it, and both ignore their
/// value. A *timeline* is a `u64` that only rises, at the start of a memfd that is sealed against
/// shrinking. A signal raises it to a value, and a wait lasts until it has reached one.
#[derive(Clone, Debug)]
pub struct Semaphore(Arc<Kind>);

#[derive(Debug)]
enum Kind {
    Binary(OwnedFd),
    Timeline(SharedFile),
}

impl Semaphore {
    /// A new binary semaphore, not set. Pass it on through [`AsFd`].
    pub fn binary() -> Result<Self, ExternalError> {
        let descriptor = eventfd(0, EventfdFlags::CLOEXEC).map_err(ExternalError::os("create"))?;
        Ok(Self(Arc::new(Kind::Binary(descriptor))))
    }

    /// A new timeline at zero. Pass it on through [`AsFd`].
    pub fn timeline() -> Result<Self, ExternalError> {
        Self::import_timeline(sealed_memfd(Bytes(8))?)
    }

    /// Imports an eventfd.
    pub fn import_binary(descriptor: OwnedFd) -> Result<Self, ExternalError> {
        let link = std::fs::read_link(format!("/proc/self/fd/{}", descriptor.as_raw_fd()));
        if link.map_err(ExternalError::os("examine"))?.as_os_str() != "anon_inode:[eventfd]" {
            return Err(ExternalError::WrongKind { expected: "an eventfd" });
        }
        Ok(Self(Arc::new(Kind::Binary(descriptor))))
    }

    /// Imports a writable memfd of 8 bytes or more that carries `F_SEAL_SHRINK`.
    pub fn import_timeline(descriptor: OwnedFd) -> Result<Self, ExternalError> {
        let file = SharedFile::open(descriptor, Bytes(8))?;
        counter(&file)?;
        Ok(Self(Arc::new(Kind::Timeline(file))))
    }

    /// Signals from the calling thread.
    pub fn signal(&self, value: u64) -> Result<(), ExternalError> {
        match &*self.0 {
            // A write to an eventfd that is full would block, and a full one is set already.
            Kind::Binary(event) if !ready(event, PollFlags::OUT, Duration::ZERO)? => Ok(()),
            Kind::Binary(event) => rustix::io::write(event, &1u64.to_ne_bytes()).map(drop),
            Kind::Timeline(file) => {
                let counter = counter(file)?;
                counter.fetch_max(value, Ordering::AcqRel);
                futex::wake(low_half(counter), futex::Flags::empty(), i32::MAX as u32).map(drop)
            }
        }
        .map_err(ExternalError::os("signal"))
    }

    /// Waits on the calling thread.
    ///
    /// # Errors
    /// [`ExternalError::TimedOut`], which is how a peer that has died shows.
    pub fn wait(&self, value: u64, timeout: Duration) -> Result<(), ExternalError> {
        self.wait_while(value, timeout, || true)
    }

    /// As [`wait`](Self::wait), but it gives up early once `wanted` is false.
    pub(super) fn wait_while(
        &self,
        value: u64,
        timeout: Duration,
        wanted: impl Fn() -> bool,
    ) -> Result<(), ExternalError> {
        let start = Instant::now();
        loop {
            let nap = timeout.saturating_sub(start.elapsed()).min(NAP);
            let reached = match &*self.0 {
                Kind::Binary(event) if take(event, nap)? => return Ok(()),
                Kind::Binary(_) => None,
                Kind::Timeline(file) => match watch(counter(file)?, value, nap) {
                    reached if reached >= value => return Ok(()),
                    reached => Some((reached, value)),
                },
            };
            if nap.is_zero() || !wanted() {
                return Err(ExternalError::TimedOut { after: timeout, timeline: reached });
            }
        }
    }
}

impl AsFd for Semaphore {
    fn as_fd(&self) -> BorrowedFd<'_> {
        match &*self.0 {
            Kind::Binary(event) => event.as_fd(),
            Kind::Timeline(file) => file.as_fd(),
        }
    }
}

fn timespec(nap: Duration) -> Timespec {
    Timespec { tv_sec: 0, tv_nsec: nap.subsec_nanos().into() }
}

fn ready(event: &OwnedFd, to: PollFlags, nap: Duration) -> Result<bool, ExternalError> {
    let mut watched = [PollFd::new(event, to)];
    rustix::io::retry_on_intr(|| poll(&mut watched, Some(&timespec(nap))))
        .map_err(ExternalError::os("poll"))?;
    Ok(watched[0].revents().contains(to))
}

/// Takes an eventfd's count, if it has one within `nap`.
fn take(event: &OwnedFd, nap: Duration) -> Result<bool, ExternalError> {
    if !ready(event, PollFlags::IN, nap)? {
        return Ok(false);
    }
    // Another holder may be quicker, and `O_NONBLOCK` would change the descriptor for all of them.
    let count = &mut [0; 8];
    match rustix::io::preadv2(event, &mut [IoSliceMut::new(count)], !0, ReadWriteFlags::NOWAIT) {
        Ok(_) => Ok(true),
        Err(Errno::AGAIN) => Ok(false),
        Err(error) => Err(ExternalError::os("read")(error)),
    }
}

/// The timeline's value, after up to `nap` of sleep if it is below `wanted`.
fn watch(counter: &AtomicU64, wanted: u64, nap: Duration) -> u64 {
    let seen = counter.load(Ordering::Acquire);
    if seen < wanted {
        // Whatever ends the sleep, the next step is to look again.
        let nap = timespec(nap);
        let _ = futex::wait(low_half(counter), futex::Flags::empty(), seen as u32, Some(&nap));
    }
    counter.load(Ordering::Acquire)
}

fn counter(file: &SharedFile) -> Result<&AtomicU64, ExternalError> {
    let expected = "a writable memfd that is sealed against shrinking";
    let view = file.coherent_view().ok_or(ExternalError::WrongKind { expected })?;
    let address = std::ptr::with_exposed_provenance_mut(view.address().0 as usize);
    // SAFETY: these are the first 8 bytes of a page that stays mapped and backed as long as `file`,
    // and a semaphore reaches them only through this atomic.
    Ok(unsafe { AtomicU64::from_ptr(address) })
}

/// The word that futex calls name.
fn low_half(counter: &AtomicU64) -> &AtomicU32 {
    let low = usize::from(cfg!(target_endian = "big"));
    // SAFETY: the word lies within the counter. Only the kernel reads through this reference, so
    // the program makes no accesses of mixed size.
    unsafe { AtomicU32::from_ptr(counter.as_ptr().cast::<u32>().add(low)) }
}
