//! Letting jobs into a design, which is loaded again first if a failure calls for it.
//!
//! What holds for every start of a job has been checked by the time that it gets here. What depends
//! on the jobs before it is checked here, at each start.

use std::sync::Arc;

use aie_hal::aql::command::Channel;
use aie_hal::tile::ChannelId;
use aie_program::Instructions;
use parking_lot::MutexGuard;
use smallvec::SmallVec;

use super::designs::Restart;
use super::graph::State;
use super::ledger::Job;
use super::node::{Edge, NewNode};
use super::ports::Padding;
use super::tables::Track;
use super::{Completion, DesignId, Scheduler};
use crate::backend::{Hold, JobMemory, JobSpec, TransferSpec};
use crate::error::{Error, Result};

/// Where a job is submitted.
#[derive(Clone, Copy)]
pub(crate) struct Placement<'a> {
    pub(crate) queue: usize,
    pub(crate) after: &'a [Arc<Completion>],
}

/// A job through ports, checked against its buffers.
pub(crate) struct PortJob {
    /// The design that it is for, if the user named one.
    design: Option<DesignId>,
    pub(crate) transfers: Vec<TransferSpec>,
    /// Each input and output that visit the same bytes in the same order.
    in_place: Vec<(Channel, Channel)>,
    /// Each padding of an input, in order.
    padded: Vec<(Track, Padding)>,
    /// The bytes that it moves on each channel.
    sizes: SmallVec<[(Channel, u64); 4]>,
    pub(crate) memory: JobMemory,
}

impl PortJob {
    /// `paddings` tells which of `transfers` are zeros that fill an input's round.
    pub(crate) fn new(
        design: Option<DesignId>,
        transfers: Vec<TransferSpec>,
        in_place: Vec<(Channel, Channel)>,
        paddings: &[usize],
    ) -> Self {
        let place = |&index: &usize| {
            let channel = transfers[index].channel;
            let is_followed = transfers[index + 1..].iter().any(|it| it.channel == channel);
            (track(channel), if is_followed { Padding::Within } else { Padding::AtEnd })
        };
        let padded = paddings.iter().map(place).collect();
        let mut sizes = SmallVec::<[(Channel, u64); 4]>::new();
        for TransferSpec { channel, order, .. } in &transfers {
            match sizes.iter_mut().find(|(known, _)| known == channel) {
                Some((_, bytes)) => *bytes += order.size().0,
                None => sizes.push((*channel, order.size().0)),
            }
        }
        let uses = transfers.iter().map(|transfer| transfer.memory.clone()).collect();
        let memory = JobMemory::new(uses, transfers.len());
        Self { design, in_place, padded, sizes, memory, transfers }
    }
}

/// A job that is an instruction stream, checked against its design and its buffers.
pub(crate) struct StreamJob {
    pub(crate) design: DesignId,
    pub(crate) stream: Instructions,
    pub(crate) memory: JobMemory,
}

fn track(channel: Channel) -> Track {
    (channel.col, ChannelId::new(channel.direction, channel.index))
}

impl Scheduler {
    /// Submits a job through shim channels. One that names no design still counts for a design that
    /// has their columns, unless they have been reset: the user may have set them up anew.
    pub(crate) fn submit_job(
        self: &Arc<Self>,
        job: &PortJob,
        place: Placement<'_>,
    ) -> Result<Arc<Completion>> {
        self.with_room(|| {
            let mut state = match job.design {
                Some(id) => self.enter_fit(id, Some(&job.sizes))?,
                None => self.enter(),
            };
            let design =
                job.design.map_or_else(|| state.owner_of(&job.sizes), |id| Ok(Some(id)))?;
            let added = state.add_transfers(design, job, place);
            self.leave(state);
            added
        })
    }

    pub(crate) fn submit_stream(
        self: &Arc<Self>,
        request: &StreamJob,
        Placement { queue, after }: Placement<'_>,
    ) -> Result<Arc<Completion>> {
        let StreamJob { design: id, ref stream, ref memory } = *request;
        let mut state = self.enter_fit(id, None)?;
        let (completion, design) = (state.job_completion()?, state.design(id)?);
        let work = self.backend.launch(&design.config, stream, memory)?;
        let mut edges = Vec::new();
        if let Some(write) = design.writes.last_unpaced.filter(|&it| state.nodes.contains(it)) {
            edges.extend([(write, Edge::Success), (write, Edge::Order)]);
        }
        if let Some(job) = design.jobs.last() {
            edges.push((job, Edge::Start));
        }
        let (tracks, shares) = Default::default();
        let job = Job { design: Some(id), tracks, shares, is_self_contained: true };
        let (next, uses) = (state.next_id(), memory.uses().clone());
        state.ledger.enter(next, &job);
        let (work, job) = (Some(work), Some(job));
        let new = NewNode { completion: completion.clone(), queue, work, uses, job };
        state.add_node(new, edges, after, |_| {});
        self.leave(state);
        Ok(completion)
    }

    /// Locks the state once the design is fit for a job through `channels`, or
    /// through any. If a failure has left it unfit it is loaded again, provided that nothing is lost.
    #[inline(always)]
    fn enter_fit(
        &self,
        id: DesignId,
        channels: Option<&[(Channel, u64)]>,
    ) -> Result<MutexGuard<'_, State>> {
        let state = self.enter();
        if state.design(id)?.is_broken() { self.recover(state, id, channels) } else { Ok(state) }
    }

    #[cold]
    fn recover<'s>(
        &'s self,
        mut state: MutexGuard<'s, State>,
        id: DesignId,
        channels: Option<&[(Channel, u64)]>,
    ) -> Result<MutexGuard<'s, State>> {
        loop {
            let design = state.design(id)?;
            let ports = &design.ports;
            let is_used = |part: usize| {
                let part_of = |channel| ports.at(track(channel)).map(|port| ports.all[port].part);
                channels.is_none_or(|all| {
                    all.iter().any(|it| part_of(it.0).is_none_or(|it| it == part))
                })
            };
            let parts = ports.parts.iter().enumerate();
            let mut broken = parts.filter_map(|(part, it)| Some((part, it.broken.as_ref()?)));
            let Some((_, cause)) = broken.find(|&(part, _)| is_used(part)) else {
                return Ok(state);
            };
            if let Some(lost) = ports.at_stake() {
                let cause = Box::new(cause.report("an earlier job"));
                return Err(Error::StateLost { lost, cause });
            }
            // The jobs that the failure has spared finish first.
            let spared = design.jobs.iter().filter_map(|job| state.nodes.get(job));
            let spared = spared.rev().find(|node| !node.is_stopping());
            match spared.map(|node| node.completion.clone()) {
                Some(job) => {
                    drop(state);
                    self.wait_until_over(&job, self.timeout())?;
                    state = self.enter();
                }
                None => {
                    let restarted = state.restart(id, Restart::Recover);
                    state.start_ready();
                    restarted?;
                }
            }
        }
    }
}

impl State {
    /// The design that is still in its tiles and has the columns of `channels`, if there is one.
    fn owner_of(&self, channels: &[(Channel, u64)]) -> Result<Option<DesignId>> {
        let is_there = |id: &DesignId| self.design(*id).is_ok_and(|design| !design.was_reset);
        let mut owners = channels.iter().map(|it| self.ledger.owner_of(it.0.col).filter(is_there));
        let first = owners.next().flatten();
        if !owners.all(|other| other == first) {
            let reason = "a job's ports must all belong to one design, or to none";
            return Err(Error::Invalid(reason.into()));
        }
        let Some(design) = first.and_then(|id| self.design(id).ok()) else { return Ok(None) };
        let mut ports = channels.iter().filter_map(|it| design.ports.at(track(it.0)));
        match ports.find_map(|it| design.ports.parts[design.ports.all[it].part].broken.as_ref()) {
            Some(cause) => Err(Error::Invalid(format!(
                "a failure has left the design at these ports to be loaded again ({}), which only \
                 `Design::submit` or `Design::reload` does",
                cause.describe()
            ))),
            None => Ok(first),
        }
    }

    /// Adds a job that moves `sizes` through the ports of a design that is fit for it.
    fn add_transfers(
        &mut self,
        id: Option<DesignId>,
        PortJob { transfers, in_place, padded, sizes, memory, .. }: &PortJob,
        Placement { queue, after }: Placement<'_>,
    ) -> Result<Arc<Completion>> {
        let splits_jobs = self.capabilities.splits_jobs;
        let tracks: Vec<Track> = sizes.iter().map(|&(channel, _)| track(channel)).collect();
        let mut ahead = SmallVec::<[_; 4]>::new();
        tracks.iter().for_each(|&track| ahead.push(self.ledger.latest(track)));
        let (mut edges, mut goes_as_one) = (Vec::new(), !splits_jobs);
        let mut job = Job { design: id, tracks, shares: Vec::new(), is_self_contained: false };
        job.is_self_contained = job.sends() && job.receives();
        let mut leads = Vec::new();
        let (mut is_staggered, mut holds, mut gates) = (false, Vec::new(), Vec::new());

        if let Some(design) = id.and_then(|id| self.ledger.designs.get_mut(id)) {
            let ports = &mut design.ports;
            let share = |&(channel, bytes)| Some(ports.next(ports.at(track(channel))?, bytes));
            job.shares = Vec::with_capacity(sizes.len());
            job.shares.extend(sizes.iter().filter_map(share));
            ports.check_sizes(&job.shares, splits_jobs)?;
            for &(input, output) in in_place {
                ports.check_in_place(track(input), track(output))?;
            }
            ports.check_nothing_is_missing(&job.shares)?;
            ports.note_padding(&job.shares, padded)?;
            if ports.knows_rates {
                let mut parts = ports.parts_of(&job.shares).into_iter();
                job.is_self_contained = parts.all(|part| ports.is_level(part, &job.shares));
                is_staggered = ports.is_staggered(&job.shares);
                if is_staggered {
                    leads.extend(job.shares.iter().map(|it| ports.lead(it.0)));
                }
                goes_as_one |= job.is_self_contained && !is_staggered;
            }
            let writes: Vec<_> = match design.writes.are_pending() {
                true => job.shares.iter().map(|it| design.writes.holding(it.0)).collect(),
                false => Vec::new(),
            };
            // The firings that a write waits for may need what the job's other ports move.
            let mut free = job.shares.iter().zip(&writes).filter(|(_, writes)| writes.is_empty());
            let in_turn = ports.knows_rates && free.any(|((port, _), _)| ports.is_behind(*port));
            for ((port, _), writes) in job.shares.iter().zip(writes).filter(|it| !it.1.is_empty()) {
                if !in_turn {
                    edges.extend(writes.into_iter().map(|write| (write, Edge::Success)));
                    continue;
                }
                let nodes = writes.iter().filter_map(|&write| self.nodes.get(write));
                let writes: Vec<_> = nodes.map(|node| node.completion.clone()).collect();
                let is_held: Hold = Box::new(move || !writes.iter().all(|it| it.has_succeeded()));
                let (col, id) = ports.all[*port].track;
                holds.push((Channel::shim(col, id.direction, id.index), is_held));
            }
            match splits_jobs {
                true => gates = design.writes.gates_for(ports, &job.shares),
                // Behind a job on its own ports, it may wait in the driver.
                false => {
                    let other = design.jobs.last().filter(|&job| !ahead.contains(&Some(job)));
                    edges.extend(other.map(|job| (job, Edge::Order)));
                }
            }
        }

        // The jobs ahead on one channel may be waiting for what this one moves on another.
        if goes_as_one || !ahead.contains(&None) {
            let edge = if goes_as_one { Edge::Start } else { Edge::AnyStart };
            ahead.iter().flatten().for_each(|&job| edges.push((job, edge)));
        }
        let design = id.and_then(|id| self.design(id).ok()).map(|design| &design.config);
        let is_self_contained = job.is_self_contained;
        let spec = JobSpec {
            queue,
            design,
            transfers,
            memory,
            is_self_contained,
            is_staggered,
            ahead: leads,
            holds,
        };
        let work =
            (!transfers.is_empty()).then(|| self.backend.clone().transfers(spec)).transpose()?;
        let completion = self.job_completion()?;
        let mut openings = Vec::new();
        for gate in gates {
            openings.push((gate, self.new_completion("opening a kernel's gate")?));
        }

        self.ledger.enter(self.next_id(), &job);
        let uses = memory.uses().clone();
        let new = NewNode { completion: completion.clone(), queue, work, uses, job: Some(job) };
        let added = self.add_node(new, edges, after, |_| {});
        if let Some(id) = id.filter(|_| !openings.is_empty() && completion.outcome().is_none()) {
            openings
                .into_iter()
                .for_each(|(gate, signal)| self.add_opening(id, gate, added, signal));
        }
        Ok(completion)
    }
}
