//! Jobs: transfers between buffers and the array that start together and complete together.

mod ledger;
mod shim;
mod transfer;

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use aie_hal::HostAddr;
use aie_hal::aql::command::{Command, NdMemcpy};
use aie_hal::pattern::Packets;
pub(crate) use ledger::{Admission, Columns, Entry, Jobs, Leg, column_bits};
use shim::{Stream, Streams};
pub(crate) use transfer::Plan;
pub use transfer::{ShimPort, Transfer, Transfers};

use crate::queue::{Completion, Operation, Work};
use crate::{Error, Event, Queue, Result};

/// The most packets that the firmware gets for one job. The rest of a ring is for its barriers.
const MOST_PACKETS: u64 = 48;

/// Transfers under way. It holds their buffers, `B`, until they are over.
///
/// Dropping or forgetting it does not stop them, and their memory stays allocated until they end.
#[must_use = "only `wait` says whether the job succeeded"]
pub struct Job<B> {
    event: Event,
    buffers: B,
}

impl<B> Job<B> {
    pub(crate) fn new(event: Event, buffers: B) -> Self {
        Self { event, buffers }
    }

    /// The job's completion: to order other work after it, or to wait without cancelling.
    pub fn event(&self) -> &Event {
        &self.event
    }

    /// Waits for every transfer, and gives the buffers back.
    ///
    /// A job that is not over by the deadline is diagnosed and then [cancelled](Event::cancel).
    /// Jobs that were already behind it on its ports fail with it. Where the host drives the
    /// transfers, as on the vendor's firmware, cancelling resets the ports' columns.
    pub fn wait(self, timeout: Duration) -> Result<B, JobError<B>> {
        let result = self.event.wait(timeout);
        self.finish(result)
    }

    /// As [`wait`](Self::wait), on any executor. Awaiting the job itself does this with
    /// [`Device::timeout`](crate::Device::timeout).
    pub async fn wait_async(self, timeout: Duration) -> Result<B, JobError<B>> {
        let result = self.event.wait_async(timeout).await;
        self.finish(result)
    }

    fn finish(self, result: Result<()>) -> Result<B, JobError<B>> {
        match result {
            Ok(()) => Ok(self.buffers),
            Err(error) => {
                let buffers = self.event.cancel().ok().map(|()| self.buffers);
                Err(JobError { error: Box::new(error), buffers })
            }
        }
    }

    /// Stops the transfers, and gives the buffers back.
    pub fn cancel(self) -> Result<B> {
        self.event.cancel().map(|()| self.buffers)
    }
}

impl<B: Send + 'static> IntoFuture for Job<B> {
    type Output = Result<B, JobError<B>>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        let timeout = self.event.device.timeout();
        Box::pin(self.wait_async(timeout))
    }
}

impl<B> fmt::Debug for Job<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Job").field(&self.event).finish()
    }
}

/// Why a job was refused or failed, with its buffers.
pub struct JobError<B> {
    error: Box<Error>,
    buffers: Option<B>,
}

impl<B> JobError<B> {
    /// The cause.
    pub fn error(&self) -> &Error {
        &self.error
    }

    /// The buffers, unless the device could not be proven to have stopped using them. What the job
    /// was to write cannot be read until it has been written again.
    pub fn into_buffers(self) -> Option<B> {
        self.buffers
    }
}

impl<B> From<JobError<B>> for Error {
    fn from(failure: JobError<B>) -> Self {
        *failure.error
    }
}

impl<B> fmt::Display for JobError<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

impl<B> fmt::Debug for JobError<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

impl<B> std::error::Error for JobError<B> {}

impl Queue {
    /// Starts `transfers` under one doorbell, through routes that the caller has set up.
    ///
    /// Transfers on different ports overlap, and those on one port follow each other, also from
    /// job to job. All are checked before any starts.
    pub fn submit<X: Transfers>(
        &self,
        transfers: X,
    ) -> Result<Job<X::Buffers>, JobError<X::Buffers>> {
        self.submit_with(transfers, |plans| self.start(plans, 0))
    }

    /// Checks `transfers`, and has `start` set them going.
    pub(crate) fn submit_with<X: Transfers>(
        &self,
        transfers: X,
        start: impl FnOnce(&[Plan]) -> Result<Event>,
    ) -> Result<Job<X::Buffers>, JobError<X::Buffers>> {
        let mut plans = Vec::new();
        let buffers = transfers.take_apart(&mut plans);
        let started = plans.into_iter().collect::<Result<Vec<_>>>().and_then(|plans| {
            plans
                .iter()
                .try_for_each(|plan| self.device.check_owns(plan.memory.device(), "buffer"))?;
            start(&plans)
        });
        match started {
            Ok(event) => Ok(Job { event, buffers }),
            Err(error) => Err(JobError { error: Box::new(error), buffers: Some(buffers) }),
        }
    }

    /// Whether, on a lane that others use too, a job would have to wait in the ring or for room in
    /// it. Either would tie it to their progress.
    fn would_crowd(&self, plans: &[Plan], packets: u64) -> Result<bool> {
        let (device, lane) = (&self.device.shared, self.device.shared.lane(self.lane)?);
        let waits = |plan: &Plan| {
            !plan.access().predecessors().is_empty()
                || device.jobs.latest_on(plan.channel).is_some_and(|(job, _)| !self.carries(&job))
        };
        let is_full = || {
            let taken = lane.ring.in_flight()?;
            Result::<_>::Ok(taken.end - taken.start + packets > lane.ring.capacity() as u64)
        };
        Ok(lane.is_shared() && (self.is_held() || plans.iter().any(waits) || is_full()?))
    }

    fn carries(&self, job: &Completion) -> bool {
        job.place.get().is_some_and(|place| place.lane == self.lane)
    }

    /// Starts a job, for the design in the columns `design` if there are any.
    pub(crate) fn start(&self, plans: &[Plan], design: Columns) -> Result<Event> {
        let device = &self.device.shared;
        if device.is_npu() {
            return Err(Error::Unsupported("an NPU runs transfers only through a design".into()));
        }
        let shapes =
            plans.iter().map(|plan| plan.pattern.packets()).collect::<Result<Vec<_>, _>>()?;
        let packets = shapes.iter().map(Packets::remaining).fold(0, u64::saturating_add);
        let (mut legs, mut streams) = (Vec::<Leg>::new(), Vec::new());
        let (mut after, mut ahead) = (Vec::new(), Vec::new());

        let _turn = device.jobs.take_turn(plans.iter().map(|plan| plan.channel));
        device.jobs.tidy();
        let by_host =
            !device.can_cancel() || packets > MOST_PACKETS || self.would_crowd(plans, packets)?;
        for plan in plans {
            let earlier = device.jobs.latest_on(plan.channel);
            let mut leg = Leg {
                channel: plan.channel,
                is_split: plan.pattern.runs().nth(1).is_some(),
                owed: None,
            };
            if by_host {
                let own = legs.iter().rfind(|own| own.channel == plan.channel);
                let mut stream = Stream::new(plan, device)?;
                stream.predecessor =
                    own.or(earlier.as_ref().map(|(_, leg)| leg)).and_then(|leg| leg.owed.clone());
                leg.owed = Some(stream.owed.clone());
                streams.push(stream);
            }
            // The host keeps its own transfers in order, and so does each of the firmware's queues.
            let is_in_line = |(job, leg): &(Arc<Completion>, Leg)| match by_host {
                true => leg.owed.is_some(),
                false => self.carries(job),
            };
            let list =
                if earlier.as_ref().is_some_and(is_in_line) { &mut ahead } else { &mut after };
            list.extend(earlier.map(|(job, _)| job));
            legs.push(leg);
        }
        let work = match by_host {
            true => Work::Host(Box::new(Streams(streams))),
            false => {
                Work::Overlapped(plans.iter().zip(shapes).flat_map(nd_memcpy_packets).collect())
            }
        };
        let columns = legs.iter().fold(0, |columns, leg| columns | column_bits(leg.channel.col, 1));
        self.enqueue(Operation {
            uses: plans.iter().map(Plan::access).collect(),
            after,
            job: Some(Admission { legs, columns, ahead, design }),
            ..Operation::new("the job", work)
        })
    }
}

fn nd_memcpy_packets(
    (plan, shapes): (&Plan, Packets),
) -> impl Iterator<Item = aie_hal::aql::Packet> + use<> {
    let (channel, HostAddr(base)) = (plan.channel, plan.memory.host_address());
    let packet = move |(start, shape): (aie_hal::Bytes, _)| {
        NdMemcpy { channel, buffer: HostAddr(base + start.0), shape }.packet()
    };
    shapes.map(packet)
}
