//! The thread that takes turns while nobody waits.
//!
//! For a device in this process it holds back until the host has left that alone for a while. The
//! device then moves only in the host's own calls for as long as those follow each other, and so
//! the same program meets the same states every time.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::Scheduler;
use crate::backend::Motion;
use crate::error::{Error, Result};
use crate::sync::{Backoff, Limit, Mutex};

/// How long the host must have left a device in this process alone.
const QUIET_IF_DRIVEN: Duration = Duration::from_millis(50);
/// How long the thread leaves any other device to a host that is at work.
const QUIET: Duration = Duration::from_millis(1);
/// How much longer it does so if nothing waits for a turn, so that a host which takes its own turns
/// is not interrupted a thousand times a second.
const QUIET_IF_UNNEEDED: Duration = Duration::from_millis(50);
/// The most that the thread waits for an answer. It holds the scheduler's lock meanwhile.
const TIMEOUT: Duration = Duration::from_secs(3);

/// How many of these threads the process has.
static THREADS: AtomicUsize = AtomicUsize::new(0);

/// Whether it is certain that no other thread could submit anything.
pub(super) fn is_only_thread() -> bool {
    let ours = THREADS.load(SeqCst);
    let all = std::fs::read_dir("/proc/self/task").map(Iterator::count);
    all.is_ok_and(|all| all == ours + 1) && THREADS.load(SeqCst) == ours
}

#[derive(Default)]
pub(super) struct Progress {
    thread: Mutex<Option<JoinHandle<()>>>,
    /// Whether the thread is awake or napping, and so will look again by itself.
    is_looking: AtomicBool,
    /// Whether any work waits for a turn.
    is_pressing: AtomicBool,
    /// Whether it is not to hold back.
    is_urgent: AtomicBool,
    is_closing: AtomicBool,
}

impl Progress {
    pub(super) fn start(&self, scheduler: &Arc<Scheduler>) -> Result<()> {
        let mut thread = self.thread.lock();
        if thread.is_none() && !self.is_closing.load(SeqCst) {
            let (scheduler, builder) = (scheduler.clone(), thread::Builder::new());
            let started = builder.name("aie-progress".into()).spawn(move || {
                THREADS.fetch_add(1, SeqCst);
                run(&scheduler);
                THREADS.fetch_sub(1, SeqCst);
            });
            *thread = Some(started.map_err(Error::io("start a thread"))?);
        }
        Ok(())
    }

    /// Whether any work may be waiting for a turn.
    pub(super) fn is_pressing(&self) -> bool {
        self.is_pressing.load(Relaxed)
    }

    /// Says that there is work.
    #[inline]
    pub(super) fn wake(&self, scheduler: &Arc<Scheduler>, is_pressing: bool, is_urgent: bool) {
        if is_urgent {
            self.is_urgent.store(true, SeqCst);
        }
        let is_news = is_pressing && !self.is_pressing.swap(true, SeqCst);
        if !self.is_looking.swap(true, SeqCst) || is_news || is_urgent {
            self.unpark(scheduler);
        }
    }

    #[cold]
    fn unpark(&self, scheduler: &Arc<Scheduler>) {
        if let Err(error) = self.start(scheduler) {
            self.is_looking.store(false, SeqCst);
            tracing::warn!(%error, "work advances only while a thread waits");
        }
        self.thread.lock().iter().for_each(|thread| thread.thread().unpark());
    }

    /// Ends the thread, whose every call has a deadline.
    pub(super) fn stop(&self) {
        self.is_closing.store(true, SeqCst);
        let thread = self.thread.lock().take();
        // A waker that the thread wakes may drop the last handle on the device.
        if let Some(thread) = thread.filter(|it| it.thread().id() != thread::current().id()) {
            thread.thread().unpark();
            let _ = thread.join();
        }
    }
}

fn run(scheduler: &Scheduler) {
    let Progress { is_looking, is_pressing, is_urgent, is_closing, .. } = &scheduler.progress;
    let is_driven = scheduler.backend.capabilities().is_driven;
    let quiet = if is_driven { QUIET_IF_DRIVEN } else { QUIET };
    let (mut seen, mut backoff) = (None, Backoff::default());
    while !is_closing.load(SeqCst) {
        let (activity, urgent) = (scheduler.activity.load(Relaxed), is_urgent.load(SeqCst));
        let host_is_active = seen.replace(activity) != Some(activity);
        if host_is_active {
            backoff = Backoff::default();
        }
        if scheduler.waiters.load(Relaxed) > 0 || host_is_active && !urgent {
            let is_over = || is_closing.load(SeqCst) || !urgent && is_urgent.load(SeqCst);
            nap(if urgent { QUIET } else { quiet }, is_over);
            if !is_driven && !urgent {
                nap(QUIET_IF_UNNEEDED, || is_over() || is_pressing.load(SeqCst));
            }
            if is_driven || scheduler.waiters.load(Relaxed) > 0 {
                continue;
            }
        }
        let state = scheduler.state.lock();
        // Under the lock, so that whoever adds work next finds these as they are.
        is_urgent.store(state.is_urgent(), SeqCst);
        is_pressing.store(state.is_pressing(), SeqCst);
        is_looking.store(state.is_busy(), SeqCst);
        let is_busy = state.is_busy();
        drop(state);
        if !is_busy {
            // A nap may have used up the wake-up.
            while !is_looking.load(SeqCst) && !is_closing.load(SeqCst) {
                thread::park();
            }
            continue;
        }
        match scheduler.turn(Limit::of(scheduler.timeout().min(TIMEOUT)), true) {
            Some(turn) if turn.motion == Motion::Moved => backoff = Backoff::default(),
            Some(turn) if turn.motion == Motion::Still && !urgent => thread::park_timeout(quiet),
            _ => backoff.park(),
        }
    }
}

/// Sleeps for `time`, unless woken with `is_over` true.
fn nap(time: Duration, is_over: impl Fn() -> bool) {
    let started = std::time::Instant::now();
    while let Some(left) = time.checked_sub(started.elapsed()).filter(|_| !is_over()) {
        thread::park_timeout(left);
    }
}
