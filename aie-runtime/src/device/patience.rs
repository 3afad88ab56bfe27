//! How long a control call waits, so that a board that has stopped answering does not cost the
//! device's whole timeout again for every call that a wait or a clean-up makes.

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::Shared;

/// How long a call may go on past the deadline of the wait that makes it.
const GRACE: Duration = Duration::from_secs(1);
/// The same, if the call before it was not answered.
const LAST_CHANCE: Duration = Duration::from_millis(200);

thread_local! {
    /// The deadline of the wait that this thread is in. The calls come through the tile drivers,
    /// whose bus carries none.
    static DEADLINE: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// Runs `work`, whose control calls end soon after `deadline`.
pub(super) fn until<T>(deadline: Option<Instant>, work: impl FnOnce() -> T) -> T {
    let outer = DEADLINE.get();
    DEADLINE.set(deadline.into_iter().chain(outer).min());
    let result = work();
    DEADLINE.set(outer);
    result
}

impl Shared {
    /// The timeout of a control call that starts now.
    pub(super) fn patience(&self) -> Duration {
        // A board in this process runs when it is waited for, so it can be slow but not frozen.
        #[cfg(feature = "virtual")]
        if self.heap.link.board().is_some() {
            return self.timeout();
        }
        let grace = if self.is_silent.load(Relaxed) { LAST_CHANCE } else { GRACE };
        let left =
            |end: Instant| end.saturating_duration_since(Instant::now()).saturating_add(grace);
        DEADLINE.get().map_or(Duration::MAX, left).min(self.timeout())
    }

    /// Runs `work`, which gives up soon if the board has already left a call unanswered.
    pub(crate) fn cleaning_up<T>(&self, work: impl FnOnce() -> T) -> T {
        until(self.is_silent.load(Relaxed).then(Instant::now), work)
    }
}
