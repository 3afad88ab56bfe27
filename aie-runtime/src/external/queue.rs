//! Queued operations on shared memory and semaphores.

use std::time::{Duration, Instant};

use aie_hal::mem::{Element, Pool as _, fence};

use super::semaphore::Place;
use super::{ExternalBuffer, ExternalError, Semaphore};
use crate::device::Shared;
use crate::memory::Use;
use crate::queue::{HostWork, Operation, Step, Work};
use crate::{Event, Queue, Result};

/// These operations advance on a thread of the runtime's, so the application's need not wait for
/// them. That thread also drives whatever they depend on.
impl Queue {
    /// An event that completes when `semaphore` is signalled, or for a timeline, reaches `value`.
    ///
    /// Order work behind it with [`after`](Self::after). If `timeout` passes first, it fails as
    /// [`Status::TIMEOUT`](aie_hal::aql::Status::TIMEOUT), and that work with it. The time counts
    /// from when the events that this queue itself waits for are over.
    pub fn wait_semaphore(
        &self,
        semaphore: &Semaphore,
        value: u64,
        timeout: Duration,
    ) -> Result<Event> {
        let wait = SemaphoreWait { semaphore: semaphore.clone(), value, timeout, begun: None };
        self.by_courier("the semaphore wait", Vec::new(), wait)
    }

    /// Signals `semaphore` once the events given to [`after`](Self::after) have all succeeded:
    /// at once if there are none, and never if one fails.
    pub fn signal_semaphore(&self, semaphore: &Semaphore, value: u64) -> Result<Event> {
        let semaphore = semaphore.clone();
        let signal = move |_: &Shared| semaphore.signal(value).map_err(ExternalError::into_failure);
        self.by_courier("the semaphore signal", Vec::new(), signal)
    }

    /// Makes what a peer has written to the file visible to later operations on `external`.
    pub fn acquire<T: Element>(&self, external: &ExternalBuffer<T>) -> Result<Event> {
        self.device.check_owns(external.buffer().device(), "buffer")?;
        let (target, source) = (external.buffer().writing(), external.staged_from.clone());
        self.by_courier("acquiring shared memory", vec![target.clone()], move |_: &Shared| {
            fence();
            let Some((file, offset)) = &source else { return Ok(()) };
            file.load(*offset, target.view()).map_err(ExternalError::into_failure)
        })
    }

    /// Makes what earlier operations wrote to `external` visible to whoever else holds the file.
    pub fn publish<T: Element>(&self, external: &ExternalBuffer<T>) -> Result<Event> {
        self.device.check_owns(external.buffer().device(), "buffer")?;
        let (source, target) = (external.buffer().reading(), external.staged_from.clone());
        self.by_courier("publishing shared memory", vec![source.clone()], move |device: &Shared| {
            device.heap.sync_for_cpu(source.view());
            let Some((file, offset)) = &target else { return Ok(()) };
            file.store(*offset, source.view()).map_err(ExternalError::into_failure)?;
            device.check_health()
        })
    }

    fn by_courier(
        &self,
        name: &str,
        uses: Vec<Use>,
        work: impl HostWork + 'static,
    ) -> Result<Event> {
        // First, so that nothing is submitted if there is no thread to be had.
        let _on_duty = self.device.shared.courier.summon(&self.device.shared)?;
        self.enqueue(Operation { uses, ..Operation::new(name, Work::Host(Box::new(work))) })
    }
}

struct SemaphoreWait {
    semaphore: Semaphore,
    value: u64,
    timeout: Duration,
    begun: Option<(Instant, Place)>,
}

impl HostWork for SemaphoreWait {
    fn step(&mut self, _: &Shared) -> Result<Step> {
        let (start, place) =
            self.begun.get_or_insert_with(|| (Instant::now(), self.semaphore.join_line()));
        let overdue = start.elapsed() >= self.timeout;
        match self.semaphore.look(place, self.value, Duration::ZERO) {
            Ok(true) => Ok(Step::Done),
            Ok(false) if overdue => Err(self.semaphore.timed_out(self.value, self.timeout)),
            Ok(false) => Ok(Step::Stalled),
            Err(error) => Err(error),
        }
        .map_err(ExternalError::into_failure)
    }
}
