//! Semaphores that another process holds too.

#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::io::IoSliceMut;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use aie_hal::Bytes;
use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};
use rustix::io::{Errno, ReadWriteFlags};
use rustix::thread::futex;

use super::ExternalError;
use super::file::{SharedFile, sealed_memfd};
use crate::sync::Mutex;

/// The longest sleep between two looks, since a timeline's other holders need not wake anyone.
const NAP: Duration = Duration::from_millis(1);

/// A semaphore behind a file descriptor. Clones are the same semaphore.
///
/// A *binary* semaphore is an eventfd. A signal sets it, a wait takes it, and both ignore their
/// value. A *timeline* is a `u64` that only rises, at the start of a memfd that is sealed against
/// shrinking. A signal raises it to a value, and a wait lasts until it has reached one.
#[derive(Clone, Debug)]
pub struct Semaphore(Arc<Kind>);

// No panic leaves its line half changed.
impl std::panic::UnwindSafe for Semaphore {}
impl std::panic::RefUnwindSafe for Semaphore {}

#[derive(Debug)]
enum Kind {
    Binary(OwnedFd, Line),
    Timeline(SharedFile),
}

/// This process's waits on a binary semaphore, oldest first. Each signal ends the oldest.
type Line = Mutex<VecDeque<Weak<()>>>;

/// A wait's place in the line, given up on drop.
pub(super) type Place = Arc<()>;

impl Semaphore {
    /// A new binary semaphore, not set. Pass it on through [`AsFd`].
    ///
    /// # Errors
    /// If the system cannot make the descriptor.
    pub fn binary() -> Result<Self, ExternalError> {
        let descriptor = eventfd(0, EventfdFlags::CLOEXEC).map_err(ExternalError::io("create"))?;
        Ok(Self(Arc::new(Kind::Binary(descriptor, Line::default()))))
    }

    /// A new timeline at zero. Pass it on through [`AsFd`].
    ///
    /// # Errors
    /// If the system cannot make the descriptor.
    pub fn timeline() -> Result<Self, ExternalError> {
        Self::import_timeline(sealed_memfd(Bytes(8))?)
    }

    /// Imports an eventfd.
    ///
    /// # Errors
    /// [`ExternalError::WrongKind`] for any other descriptor.
    pub fn import_binary(descriptor: OwnedFd) -> Result<Self, ExternalError> {
        let link = std::fs::read_link(format!("/proc/self/fd/{}", descriptor.as_raw_fd()));
        if link.map_err(ExternalError::io("examine"))?.as_os_str() != "anon_inode:[eventfd]" {
            return Err(ExternalError::WrongKind { expected: "an eventfd" });
        }
        Ok(Self(Arc::new(Kind::Binary(descriptor, Line::default()))))
    }

    /// Imports a writable memfd of 8 bytes or more that carries `F_SEAL_SHRINK`.
    ///
    /// # Errors
    /// [`ExternalError::WrongKind`] for any other descriptor.
    pub fn import_timeline(descriptor: OwnedFd) -> Result<Self, ExternalError> {
        let file = SharedFile::open(descriptor, Bytes(8))?;
        counter(&file)?;
        Ok(Self(Arc::new(Kind::Timeline(file))))
    }

    /// Signals from the calling thread.
    ///
    /// # Errors
    /// If the system refuses the write.
    pub fn signal(&self, value: u64) -> Result<(), ExternalError> {
        match &*self.0 {
            // A write to an eventfd that is full would block, and a full one is set already.
            Kind::Binary(event, _) if !ready(event, PollFlags::OUT, Duration::ZERO)? => Ok(()),
            Kind::Binary(event, _) => rustix::io::write(event, &1u64.to_ne_bytes()).map(drop),
            Kind::Timeline(file) => {
                let counter = counter(file)?;
                counter.fetch_max(value, Ordering::AcqRel);
                futex::wake(low_half(counter), futex::Flags::empty(), i32::MAX as u32).map(drop)
            }
        }
        .map_err(ExternalError::io("signal"))
    }

    /// Waits on the calling thread.
    ///
    /// # Errors
    /// [`ExternalError::Timeout`], which is how a peer that has died shows.
    pub fn wait(&self, value: u64, timeout: Duration) -> Result<(), ExternalError> {
        let (start, place) = (Instant::now(), self.join_line());
        loop {
            let nap = timeout.saturating_sub(start.elapsed()).min(NAP);
            if self.look(&place, value, nap)? {
                return Ok(());
            }
            if nap.is_zero() {
                return Err(self.timed_out(value, timeout));
            }
        }
    }

    pub(super) fn join_line(&self) -> Place {
        let place = Place::default();
        if let Kind::Binary(_, line) = &*self.0 {
            line.lock().push_back(Arc::downgrade(&place));
        }
        place
    }

    /// Whether the wait at `place` is over, after sleeping for at most `nap`.
    pub(super) fn look(
        &self,
        place: &Place,
        value: u64,
        nap: Duration,
    ) -> Result<bool, ExternalError> {
        match &*self.0 {
            Kind::Binary(event, line) if is_first(line, place) => take(event, nap),
            Kind::Binary(..) => {
                std::thread::sleep(nap);
                Ok(false)
            }
            Kind::Timeline(file) => Ok(watch(counter(file)?, value, nap) >= value),
        }
    }

    pub(super) fn timed_out(&self, value: u64, waited: Duration) -> ExternalError {
        let reached = match &*self.0 {
            Kind::Binary(..) => None,
            Kind::Timeline(file) => counter(file).ok().map(|at| at.load(Ordering::Acquire)),
        };
        ExternalError::Timeout { waited, timeline: reached.map(|reached| (reached, value)) }
    }
}

impl AsFd for Semaphore {
    fn as_fd(&self) -> BorrowedFd<'_> {
        match &*self.0 {
            Kind::Binary(event, _) => event.as_fd(),
            Kind::Timeline(file) => file.as_fd(),
        }
    }
}

fn is_first(line: &Line, place: &Place) -> bool {
    let mut line = line.lock();
    while line.pop_front_if(|first| first.strong_count() == 0).is_some() {}
    line.front().is_some_and(|first| first.as_ptr() == Arc::as_ptr(place))
}

fn timespec(nap: Duration) -> Timespec {
    Timespec { tv_sec: 0, tv_nsec: nap.subsec_nanos().into() }
}

fn ready(event: &OwnedFd, to: PollFlags, nap: Duration) -> Result<bool, ExternalError> {
    let mut watched = [PollFd::new(event, to)];
    rustix::io::retry_on_intr(|| poll(&mut watched, Some(&timespec(nap))))
        .map_err(ExternalError::io("poll"))?;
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
        Err(error) => Err(ExternalError::io("read")(error)),
    }
}

/// The timeline's value, after up to `nap` of sleep if it is below `wanted`.
fn watch(counter: &AtomicU64, wanted: u64, nap: Duration) -> u64 {
    let seen = counter.load(Ordering::Acquire);
    if seen < wanted && !nap.is_zero() {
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
