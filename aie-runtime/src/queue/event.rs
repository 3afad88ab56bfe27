//! The user's handles on submitted operations.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use aie_hal::aql::{Signal, SignalHandle, Status};

use super::Completion;
use crate::{Device, Result};

/// The completion of an operation, to wait for or to order others after.
///
/// Dropping it does not stop the operation.
#[derive(Clone)]
pub struct Event {
    pub(crate) completion: Arc<Completion>,
    pub(crate) device: Device,
}

impl Event {
    /// Waits for the operation. After a timeout it is still under way, and may be waited for again.
    pub fn wait(&self, timeout: Duration) -> Result<()> {
        self.device.shared.wait_for(&self.completion, timeout)
    }

    /// Lets the operation advance without blocking, and returns its result if it is over.
    pub fn poll(&self) -> Option<Result<()>> {
        let shared = &self.device.shared;
        self.completion.result().or_else(|| {
            shared.advance();
            self.completion.result().or_else(|| shared.check_health().err().map(Err))
        })
    }

    /// Stops the operation, which fails as [`Status::CANCELLED`] unless it was over already.
    ///
    /// What depends on it fails too, and so do the jobs behind a job on its ports, which would take
    /// its data for their own. Nothing else is touched.
    ///
    /// # Errors
    /// If the device did not confirm it. The operation's memory then stays allocated.
    pub fn cancel(&self) -> Result<()> {
        self.device.shared.cancel(&self.completion)
    }

    /// Its signal, for a barrier packet of your own. Keep the event until that has completed.
    pub fn signal(&self) -> SignalHandle {
        self.completion.signal.handle()
    }

    /// The firmware's ticks at the operation's start and end, if it is over and its queue was
    /// given [`SetTiming`](aie_hal::aql::command::SetTiming) before it. Of several packets, the
    /// last to start gives the start.
    pub fn ticks(&self) -> Option<Range<u64>> {
        self.completion.poll().and_then(|_| self.completion.signal.ticks())
    }
}

impl fmt::Debug for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Event")
            .field(&self.completion.name)
            .field(&self.completion.outcome())
            .finish()
    }
}

/// An [`Event`] that the host completes. If it is dropped unfired, the event fails as cancelled.
/// Once the event has been [cancelled](Event::cancel), firing does nothing.
#[derive(Debug)]
#[must_use = "dropping a trigger fails its event"]
pub struct Trigger {
    pub(super) event: Event,
}

impl Trigger {
    /// The event that [`fire`](Self::fire) completes.
    pub fn event(&self) -> &Event {
        &self.event
    }

    /// Lets everything that waits for the event go ahead.
    pub fn fire(self) {
        self.finish(Status::OK);
    }

    /// Fails the event, and so everything that waits for it.
    pub fn fail(self, status: Status) {
        self.finish(if status == Status::OK { Status::CANCELLED } else { status });
    }

    fn finish(&self, status: Status) {
        if self.event.completion.outcome().is_none() {
            self.event.completion.complete(status.into_result().map_err(Into::into));
            self.event.device.shared.advance_host_work();
        }
    }
}

impl Drop for Trigger {
    fn drop(&mut self) {
        self.finish(Status::CANCELLED);
    }
}
