//! Locks, deadlines and pauses.

use std::time::{Duration, Instant};

/// A lock for short sections. It is not poisoned: the runtime's updates leave their state whole.
pub(crate) type Mutex<T> = parking_lot::Mutex<T>;

/// How long a call that needs an answer from the device may take.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limit {
    /// The most for one round trip.
    pub(crate) timeout: Duration,
    /// The deadline of the wait that makes the call, which it may overrun only a little.
    pub(crate) deadline: Option<Instant>,
    /// Whether to give up soon on a device that has already left a call unanswered.
    pub(crate) is_cleanup: bool,
}

impl Limit {
    pub(crate) const fn of(timeout: Duration) -> Self {
        Self { timeout, deadline: None, is_cleanup: false }
    }

    pub(crate) const fn until(self, deadline: Option<Instant>) -> Self {
        Self { deadline, ..self }
    }

    pub(crate) const fn for_cleanup(self) -> Self {
        Self { is_cleanup: true, ..self }
    }
}

/// Paces a polling loop: eager while things move, and then with longer and longer sleeps.
#[derive(Debug)]
pub struct Backoff {
    last_motion: Instant,
}

impl Default for Backoff {
    fn default() -> Self {
        Self::since(Instant::now())
    }
}

impl Backoff {
    /// A real board answers within microseconds, so the first polls do not sleep.
    const EAGER: Duration = Duration::from_micros(200);
    const MIN_SLEEP: Duration = Duration::from_micros(20);
    const MAX_SLEEP: Duration = Duration::from_micros(500);

    pub(crate) fn since(last_motion: Instant) -> Self {
        Self { last_motion }
    }

    /// Whether the loop still polls without sleeping.
    pub fn is_eager(&self) -> bool {
        self.is_eager_at(Instant::now())
    }

    pub(crate) fn is_eager_at(&self, now: Instant) -> bool {
        now < self.last_motion + Self::EAGER
    }

    /// Pauses after a poll that found nothing new.
    pub fn pause(&self) {
        if self.is_eager() { std::thread::yield_now() } else { self.sleep(1) }
    }

    /// As [`pause`](Self::pause), when another thread needs the processor more than a spin does.
    /// The more operations it has `queued`, the longer it stays busy without us.
    pub(crate) fn sleep(&self, queued: usize) {
        let shortest = Self::MIN_SLEEP.saturating_mul(queued.try_into().unwrap_or(u32::MAX));
        std::thread::sleep((self.last_motion.elapsed() / 8).max(shortest).min(Self::MAX_SLEEP));
    }

    /// As [`sleep`](Self::sleep), for a thread that nobody waits on and that others can wake.
    pub(crate) fn park(&self) {
        let range = (Self::MIN_SLEEP, 2 * Self::MAX_SLEEP);
        std::thread::park_timeout((self.last_motion.elapsed() / 8).clamp(range.0, range.1));
    }
}
