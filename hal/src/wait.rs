//! How long to keep polling. Every wait in the HAL takes a [`Wait`], so none is endless.

use core::time::Duration;

use embedded_hal::delay::DelayNs;

/// The time allowed for a wait has run out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[error("the deadline passed")]
pub struct Expired;

/// What happens between two polls, and when polling ends.
///
/// [`Deadline`] serves firmware. A host with a clock and a scheduler can implement its own.
///
/// Functions take one by value; lend it with `&mut` to share a budget. Trait methods take
/// `&mut dyn Wait`, so that their traits can be objects.
pub trait Wait {
    /// Lets time pass after a poll that failed.
    ///
    /// # Errors
    /// [`Expired`] if no further poll should be made.
    fn pause(&mut self) -> Result<(), Expired>;
}

impl<W: Wait + ?Sized> Wait for &mut W {
    #[inline]
    fn pause(&mut self) -> Result<(), Expired> {
        (**self).pause()
    }
}

/// Polls once and gives up.
#[derive(Clone, Copy, Debug, Default)]
pub struct NoWait;

impl Wait for NoWait {
    #[inline]
    fn pause(&mut self) -> Result<(), Expired> {
        Err(Expired)
    }
}

/// Runs a closure between polls, for as long as it returns `true`. It suits a device that moves
/// only while somebody runs it, such as a command processor in a test.
#[derive(Clone, Copy)]
pub struct While<F>(pub F);

impl<F: FnMut() -> bool> Wait for While<F> {
    #[inline]
    fn pause(&mut self) -> Result<(), Expired> {
        if (self.0)() { Ok(()) } else { Err(Expired) }
    }
}

impl<F> core::fmt::Debug for While<F> {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.debug_tuple("While").finish_non_exhaustive()
    }
}

/// A time budget spent in pauses that double from 1 µs to about 1 ms.
///
/// Only the pauses count, so a wait lasts at least its timeout. Several waits may share one budget.
#[derive(Debug)]
pub struct Deadline<D> {
    delay: D,
    left_ns: u64,
    pause_ns: u32,
}

impl<D: DelayNs> Deadline<D> {
    const FIRST_PAUSE_NS: u32 = 1_000;
    const MAX_PAUSE_NS: u32 = 1_024_000;

    /// A budget of `timeout`, spent through `delay`.
    ///
    /// `delay` is your board's implementation of `embedded-hal`'s [`DelayNs`]. A host program uses the
    /// runtime's `Device::deadline` instead.
    ///
    /// ```
    /// use core::time::Duration;
    ///
    /// use aie_hal::wait::{Deadline, Wait};
    ///
    /// struct Sleep;
    ///
    /// impl embedded_hal::delay::DelayNs for Sleep {
    ///     fn delay_ns(&mut self, ns: u32) {
    ///         std::thread::sleep(Duration::from_nanos(ns.into()));
    ///     }
    /// }
    ///
    /// // Pass `&mut deadline` to each call that waits, as in `core.wait_done(&mut deadline)`.
    /// let mut deadline = Deadline::new(Sleep, Duration::from_micros(3));
    /// assert!(deadline.pause().is_ok());
    /// while deadline.pause().is_ok() {}
    /// ```
    pub fn new(delay: D, timeout: Duration) -> Self {
        let left_ns = u64::try_from(timeout.as_nanos()).unwrap_or(u64::MAX);
        Self { delay, left_ns, pause_ns: Self::FIRST_PAUSE_NS }
    }
}

impl<D: DelayNs> Wait for Deadline<D> {
    fn pause(&mut self) -> Result<(), Expired> {
        if self.left_ns == 0 {
            return Err(Expired);
        }
        let pause = self.pause_ns.min(u32::try_from(self.left_ns).unwrap_or(u32::MAX));
        self.delay.delay_ns(pause);
        self.left_ns -= u64::from(pause);
        self.pause_ns = (self.pause_ns * 2).min(Self::MAX_PAUSE_NS);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Tally(u64);

    impl DelayNs for Tally {
        fn delay_ns(&mut self, ns: u32) {
            self.0 += u64::from(ns);
        }
    }

    #[test]
    fn pauses_add_up_to_the_timeout() {
        for timeout_ns in [0, 1, 999, 1_000, 7_654_321, 10_000_000_000] {
            let mut tally = Tally(0);
            let mut deadline = Deadline::new(&mut tally, Duration::from_nanos(timeout_ns));
            while deadline.pause().is_ok() {}
            assert_eq!(tally.0, timeout_ns);
        }
    }
}
