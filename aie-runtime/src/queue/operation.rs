//! Submitting an operation after those that it depends on.

use std::sync::Arc;

use aie_hal::aql::{Barrier, Packet, QueueError, Signal, SignalHandle};
use aie_hal::wait::{NoWait, Wait};

use super::completion::Holding;
use super::host::{HostWork, Step};
use super::{Completion, Held, Place};
use crate::Result;
use crate::device::Shared;
use crate::job::Admission;
use crate::memory::Use;
use crate::sync::lock;

/// How an operation is carried out.
pub(crate) enum Work {
    /// By the firmware. The first packet is aborted if a dependency fails.
    Packets(Vec<Packet>),
    /// By the firmware, alongside the queue's earlier packets, which no barrier bit may hold up.
    /// If a dependency fails they still run, and the operation fails.
    Overlapped(Vec<Packet>),
    /// By the host, whenever a thread waits on the device.
    Host(Box<dyn HostWork>),
}

/// Work, and what it needs.
pub(crate) struct Operation {
    /// What errors call it.
    pub(crate) name: String,
    pub(crate) work: Work,
    /// The buffers that it touches. It holds them, and runs after earlier operations on them.
    pub(crate) uses: Vec<Use>,
    /// What else must come first.
    pub(crate) after: Vec<Arc<Completion>>,
    /// What else must live until it is over. None of it may hold a `Device`.
    pub(crate) held: Vec<Held>,
    /// What the ledger is to know of it, if it is a job.
    pub(crate) job: Option<Admission>,
}

impl Operation {
    pub(crate) fn new(name: impl Into<String>, work: Work) -> Self {
        let (uses, after, held, job) = Default::default();
        Self { name: name.into(), work, uses, after, held, job }
    }

    /// What it has to wait for, or to fail with.
    fn dependencies(&self) -> Vec<Arc<Completion>> {
        let mut all = self.after.clone();
        all.extend(self.uses.iter().flat_map(Use::predecessors));
        all.retain(|operation| operation.outcome().is_none_or(Result::is_err));
        all.sort_by_key(Arc::as_ptr);
        all.dedup_by_key(|operation| Arc::as_ptr(operation));
        all
    }
}

const PER_BARRIER: usize = 5;

impl Shared {
    /// Submits `operation` on `lane`, waiting while the ring is full.
    pub(crate) fn enqueue(&self, lane: usize, operation: Operation) -> Result<Arc<Completion>> {
        if matches!(&operation.work, Work::Packets(own) | Work::Overlapped(own) if !own.is_empty())
        {
            self.lane(lane)?;
        }
        let completion = Arc::new(Completion::new(operation.name.clone(), self.signal()?));
        let mut waiter = self.waiter(self.timeout());
        loop {
            // Dependencies are found and recorded in the order that packets enter the rings.
            // Otherwise a barrier could get ahead of what it waits for.
            let order = lock(&self.submission);
            operation.job.iter().try_for_each(|job| self.jobs.check(job))?;
            let after = operation.dependencies();
            let packets = self.packets_for(lane, &operation, &after);
            let published = match &packets {
                Some(packets) => self.publish(lane, packets, &completion),
                None => Ok(()),
            };
            if let Err(full @ QueueError::Full { .. }) = published {
                drop(order);
                waiter.pause().map_err(|_| waiter.cause().unwrap_or(full.into()))?;
                continue;
            }
            published.map_err(|error| self.check_health().err().unwrap_or(error.into()))?;

            let Operation { work, uses, mut held, mut job, .. } = operation;
            let ahead = job.as_mut().map(|job| std::mem::take(&mut job.ahead)).unwrap_or_default();
            held.push(Box::new(uses.clone()));
            completion.hold(Holding { dependencies: after.clone(), ahead, _rest: held });
            uses.iter().for_each(|access| access.record(&completion));
            job.into_iter().for_each(|job| self.jobs.enter(job, completion.clone()));
            self.trace_submission(&completion, lane, packets.as_ref().map_or(0, Vec::len));
            if packets.is_some() {
                self.lanes[lane].track(completion.clone());
                return Ok(completion);
            }
            drop(order);
            let work = match work {
                Work::Host(work) => work,
                Work::Packets(packets) | Work::Overlapped(packets) => {
                    Box::new(Deferred { lane, packets, completion: completion.clone() })
                }
            };
            self.start_host_work(completion.clone(), after, work);
            return Ok(completion);
        }
    }

    /// The packets that do `operation` after `after`, unless the host has to do the waiting.
    fn packets_for(
        &self,
        lane: usize,
        Operation { work, job, .. }: &Operation,
        after: &[Arc<Completion>],
    ) -> Option<Vec<Packet>> {
        let (Work::Packets(own) | Work::Overlapped(own)) = work else { return None };
        let lane = self.lanes.get(lane)?;
        let total = after.len().div_ceil(PER_BARRIER) + own.len();
        // A waiting barrier would block the only way to cancel it, or somebody else's queue.
        let may_wait = self.can_cancel() && !lane.is_shared() && total <= lane.ring.capacity();
        // Behind a barrier that fails, a job's packets would run all the same.
        let must_not_run = job.as_ref().is_some_and(Admission::feeds_others);
        if !after.is_empty() && (!may_wait || must_not_run) {
            return None;
        }
        let mut packets: Vec<Packet> = Vec::with_capacity(total);
        for group in after.chunks(PER_BARRIER) {
            let handle =
                |n: usize| group.get(n).map_or(SignalHandle::NULL, |it| it.signal.handle());
            packets.push(Barrier::all(std::array::from_fn(handle)).into());
        }
        let barriers = packets.len();
        packets.extend(own);
        if matches!(work, Work::Packets(_)) {
            let chain = packets.iter_mut().take(barriers + 1).skip(1);
            chain.for_each(|packet| *packet = packet.with_barrier());
        }
        if packets.is_empty() {
            packets.push(Barrier::all([SignalHandle::NULL; PER_BARRIER]).into());
        }
        Some(packets)
    }

    /// Publishes `packets` under one doorbell, all counting down `completion`'s signal.
    fn publish(
        &self,
        lane: usize,
        packets: &[Packet],
        completion: &Completion,
    ) -> Result<(), QueueError> {
        let mut slots = self.lanes[lane].ring.reserve(packets.len(), NoWait)?;
        completion.signal.arm(packets.len() as u32);
        for packet in packets {
            slots.push(packet.with_completion(completion.signal.handle()))?;
        }
        let _ = completion.place.set(Place { lane, packets: slots.publish() });
        Ok(())
    }
}

/// Packets that the host holds back until their dependencies are over.
struct Deferred {
    lane: usize,
    packets: Vec<Packet>,
    completion: Arc<Completion>,
}

impl HostWork for Deferred {
    fn step(&mut self, device: &Shared) -> Result<Step> {
        if self.packets.is_empty() {
            return Ok(Step::Done);
        }
        let _order = lock(&device.submission);
        if self.completion.is_condemned() {
            return Ok(Step::Stalled);
        }
        match device.publish(self.lane, &self.packets, &self.completion) {
            Err(QueueError::Full { .. }) => return Ok(Step::Stalled),
            published => published?,
        }
        device.lanes[self.lane].track(self.completion.clone());
        Ok(Step::HandedOver)
    }
}
