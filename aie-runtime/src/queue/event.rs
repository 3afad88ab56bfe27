//! The user's handles on submitted operations.

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, Weak};
use std::time::Duration;

use aie_hal::aql::{Signal, SignalHandle, Status};

use crate::device::Device;
use crate::error::Result;
use crate::sched::Completion;

/// The completion of an operation, to wait for or to order others after.
///
/// Dropping it does not stop the operation.
#[derive(Clone)]
pub struct Event {
    pub(crate) completion: Arc<Completion>,
    pub(crate) device: Device,
    /// Identifies the list of events that its operation was submitted after.
    pub(super) came_after: Weak<[Arc<Completion>]>,
}

impl Event {
    /// Waits for the operation. After a timeout it is still under way, and may be waited for again.
    ///
    /// # Errors
    /// [`Error::Failed`](crate::Error::Failed) if it failed, and [`Error::Timeout`](crate::Error::Timeout)
    /// at the deadline, or as soon as it is certain that it can never complete.
    #[inline]
    pub fn wait(&self, timeout: Duration) -> Result<()> {
        self.device.scheduler().wait(&self.completion, timeout)
    }

    /// As [`wait`](Self::wait), on any executor.
    ///
    /// # Errors
    /// As [`wait`](Self::wait).
    pub async fn wait_async(&self, timeout: Duration) -> Result<()> {
        self.device.scheduler().wait_async(&self.completion, timeout).await
    }

    /// Lets the operation advance without blocking, and returns its result if it is over.
    pub fn poll(&self) -> Option<Result<()>> {
        self.completion.result().or_else(|| {
            self.device.scheduler().poll();
            self.completion.result().or_else(|| self.device.check_health().err().map(Err))
        })
    }

    /// Stops the operation, which fails as [`Status::CANCELLED`] unless it was over already.
    ///
    /// What depends on it fails too. For a job, that is those behind it on its ports and those that
    /// would receive its data. On the vendor's firmware and on an NPU, stopping a job that has
    /// started resets its columns, which ends the design's other jobs as well.
    ///
    /// # Errors
    /// If the device did not confirm it. The operation's memory then stays allocated.
    pub fn cancel(&self) -> Result<()> {
        self.device.scheduler().cancel(&self.completion)
    }

    /// Its signal, for a barrier packet of your own. Keep the event until that has completed.
    /// On an NPU, which takes no packets, it is null.
    pub fn signal(&self) -> SignalHandle {
        self.completion.signal.handle()
    }

    /// The firmware's ticks at the operation's start and end, if it is over and its queue was
    /// given [`SetTiming`](aie_hal::aql::command::SetTiming) before it. Of several packets, the
    /// last to start gives the start.
    pub fn ticks(&self) -> Option<Range<u64>> {
        self.poll().and_then(|_| self.completion.signal.ticks())
    }
}

impl fmt::Debug for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let outcome = self.completion.outcome().map(|it| it.map_err(|why| why.describe()));
        f.debug_tuple("Event").field(&self.completion.name).field(&outcome).finish()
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
        let Event { completion, device, .. } = &self.event;
        if completion.outcome().is_none() {
            device.scheduler().complete(completion, status.into_result().map_err(Into::into));
        }
    }
}

impl Drop for Trigger {
    fn drop(&mut self) {
        self.finish(Status::CANCELLED);
    }
}
