//! Queued operations on shared memory and semaphores.

use std::time::{Duration, Instant};

use aie_hal::mem::{Element, Pool as _, fence};

use super::semaphore::Place;
use super::{ExternalBuffer, Semaphore};
use crate::backend::{Context, Step, Work};
use crate::memory::Use;
use crate::sched::{Handoff, Operation};
use crate::sync::Mutex;
use crate::{Error, Event, Queue, Result};

impl Queue {
    /// An event that completes when `semaphore` is signalled, or for a timeline, reaches `value`.
    ///
    /// Order work behind it with [`after`](Self::after). If `timeout` passes first, it fails as
    /// [`Status::TIMEOUT`](aie_hal::aql::Status::TIMEOUT), and that work with it. The time counts
    /// from when the events that this queue itself waits for are over.
    ///
    /// # Errors
    /// [`Error::Pool`] if there is no room for its signal. Later failures come from the event.
    pub fn wait_semaphore(
        &self,
        semaphore: &Semaphore,
        value: u64,
        timeout: Duration,
    ) -> Result<Event> {
        let wait = SemaphoreWait { semaphore: semaphore.clone(), value, timeout, begun: None };
        self.lead(&self.handoffs.inward, external_operation("the semaphore wait", None, wait))
    }

    /// Signals `semaphore` once the events given to [`after`](Self::after) have all succeeded, and
    /// never if one fails. If there are none, it follows this queue's earlier publishes.
    ///
    /// # Errors
    /// [`Error::Pool`] if there is no room for its signal. Later failures come from the event.
    pub fn signal_semaphore(&self, semaphore: &Semaphore, value: u64) -> Result<Event> {
        let semaphore = semaphore.clone();
        let signal = move |_: &Context<'_>| semaphore.signal(value).map_err(Error::from);
        self.follow(
            &self.handoffs.outward,
            external_operation("the semaphore signal", None, signal),
        )
    }

    /// Makes what a peer has written to the file visible to later operations on `external`.
    ///
    /// Unless it has an [`after`](Self::after), it follows this queue's earlier semaphore waits.
    ///
    /// # Errors
    /// [`Error::Invalid`] for a buffer of another device. A file that has shrunk fails the event.
    pub fn acquire<T: Element>(&self, external: &ExternalBuffer<T>) -> Result<Event> {
        self.device.check_owns(external.buffer().device(), "buffer")?;
        let (target, source) = (external.buffer().writing(), external.staged_from.clone());
        let acquire = external_operation(
            "acquiring shared memory",
            Some(target.clone()),
            move |_: &Context<'_>| {
                fence();
                let Some((file, offset)) = &source else { return Ok(()) };
                file.load(*offset, target.view()).map_err(Error::from)
            },
        );
        self.follow(&self.handoffs.inward, acquire)
    }

    /// Makes what earlier operations wrote to `external` visible to whoever else holds the file.
    ///
    /// # Errors
    /// [`Error::Invalid`] for a buffer of another device. A file that has shrunk fails the event.
    pub fn publish<T: Element>(&self, external: &ExternalBuffer<T>) -> Result<Event> {
        self.device.check_owns(external.buffer().device(), "buffer")?;
        let (source, target) = (external.buffer().reading(), external.staged_from.clone());
        let publish = external_operation(
            "publishing shared memory",
            Some(source.clone()),
            move |Context { backend, .. }: &Context<'_>| {
                backend.heap().sync_for_cpu(source.view());
                let Some((file, offset)) = &target else { return Ok(()) };
                file.store(*offset, source.view()).map_err(Error::from)?;
                backend.check_health()
            },
        );
        self.lead(&self.handoffs.outward, publish)
    }

    fn lead(&self, handoff: &Mutex<Handoff>, operation: Operation) -> Result<Event> {
        self.enqueue(operation).inspect(|event| handoff.lock().lead(event.completion.clone()))
    }

    fn follow(&self, handoff: &Mutex<Handoff>, operation: Operation) -> Result<Event> {
        if !self.after.is_empty() {
            return self.enqueue(operation);
        }
        let mut handoff = handoff.lock();
        let event = self.enqueue(Operation { after: handoff.pending(), ..operation })?;
        handoff.follow(event.completion.clone());
        Ok(event)
    }
}

fn external_operation(
    name: &'static str,
    memory: Option<Use>,
    work: impl Work + 'static,
) -> Operation {
    let operation = Operation::new(name, Some(Box::new(work)));
    Operation { uses: Vec::from_iter(memory), is_external: true, ..operation }
}

struct SemaphoreWait {
    semaphore: Semaphore,
    value: u64,
    timeout: Duration,
    begun: Option<(Instant, Place)>,
}

impl Work for SemaphoreWait {
    fn step(&mut self, _: &Context<'_>) -> Result<Step> {
        let (start, place) =
            self.begun.get_or_insert_with(|| (Instant::now(), self.semaphore.join_line()));
        let overdue = start.elapsed() >= self.timeout;
        match self.semaphore.look(place, self.value, Duration::ZERO) {
            Ok(true) => Ok(Step::Done),
            Ok(false) if overdue => Err(self.semaphore.timed_out(self.value, self.timeout)),
            Ok(false) => Ok(Step::Stalled),
            Err(error) => Err(error),
        }
        .map_err(Error::from)
    }
}
