//! Loading designs, letting jobs into them, and recovering after a failure.

use std::sync::Arc;

use aie_hal::aql::command::Channel;
use aie_hal::tile::ChannelId;
use aie_hal::{Bytes, Col, TileId};
use aie_program::Instructions;
use aie_program::internal::Config;
use parking_lot::MutexGuard;

use super::graph::{Edge, Operation, State};
use super::ledger::{Job, LoadedDesign};
use super::ports::Track;
use super::{Completion, DesignId, Patch, Scheduler};
use crate::backend::{self, Hold, JobSpec, Loader, TransferSpec};
use crate::diagnosis;
use crate::error::{Error, Result};
use crate::memory::Use;
use crate::sync::Limit;

/// How a design starts afresh.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Restart {
    /// With every variable at its first value.
    Reload,
    /// With what the host has written by name.
    Recover,
    /// With data memory as it is.
    Rearm,
}

/// A job through ports, checked against its buffers.
pub(crate) struct JobRequest<'a> {
    /// The design that it was submitted to, if the user named one.
    pub(crate) design: Option<DesignId>,
    pub(crate) queue: usize,
    pub(crate) after: &'a [Arc<Completion>],
    pub(crate) transfers: &'a [TransferSpec],
    /// Each input and output that visit the same bytes in the same order.
    pub(crate) in_place: &'a [(Channel, Channel)],
}

fn track(channel: Channel) -> Track {
    (channel.col, ChannelId::new(channel.direction, channel.index))
}

impl Scheduler {
    /// Claims the columns of `config`, and loads it.
    pub(crate) fn load(self: &Arc<Self>, config: &Arc<Config>) -> Result<DesignId> {
        let backend = &self.backend;
        if !backend.capabilities().is_writable {
            return Err(Error::read_only());
        }
        if let Some(tile) = config.rust_cores().first()
            && !backend.model().is_some_and(|model| model.runs_functions())
        {
            return Err(Error::Unsupported(format!(
                "tile {tile} runs a Rust function on the host, which needs a virtual board in this process; real cores need machine code, as from `Code::kernel`"
            )));
        }
        let loader = self.with_room(|| backend.clone().prepare_load(config))?;
        let mut state = self.enter();
        if let Some(taken) =
            config.columns.clone().find(|&it| state.ledger.owner_of(Col(it)).is_some())
        {
            let wanted = Col(config.columns.start)..=Col(config.columns.end - 1);
            return Err(Error::ColumnsInUse { wanted, taken: Col(taken) });
        }
        let id = state.ledger.add_design(config.clone());
        state.publish_names();
        let loaded = state.write_design(id, loader, Restart::Reload);
        self.leave(state);
        // Whoever loads these columns next resets them again.
        loaded.map(|()| id).inspect_err(|_| drop(self.unload(id)))
    }

    /// Cancels a design's work, resets its columns and gives them up.
    pub(crate) fn unload(self: &Arc<Self>, id: DesignId) -> Result<()> {
        let mut state = self.enter();
        state.limit = state.limit.for_cleanup();
        let Ok(config) = state.design(id).map(|design| design.config.clone()) else {
            return Ok(());
        };
        let cleared = self.backend.check_health().and_then(|()| state.clear(id, &config));
        state.ledger.designs.remove(&id);
        state.publish_names();
        self.leave(state);
        cleared
    }

    /// Waits for a design's jobs, and gives it with what the host has written as first values, unless
    /// loading that would not bring it back as it is.
    pub(crate) fn drain(self: &Arc<Self>, id: DesignId) -> Result<Config> {
        loop {
            let state = self.enter();
            let design = state.design(id)?;
            let Some(job) = design.jobs.iter().rev().find_map(|job| state.nodes.get(job)) else {
                let Some(lost) = design.ports.at_stake() else {
                    return Ok(design.writes.with_written(&design.config));
                };
                return Err(Error::Invalid(format!(
                    "another design cannot take the place of this one, which would lose {lost}; call `Design::reload` first to discard that"
                )));
            };
            let job = job.completion.clone();
            drop(state);
            self.wait_until_over(&job, self.timeout())?;
        }
    }

    pub(crate) fn restart(self: &Arc<Self>, id: DesignId, how: Restart) -> Result<()> {
        self.with_room(|| {
            let mut state = self.enter();
            let restarted = state.restart(id, how);
            self.leave(state);
            restarted
        })
    }

    /// Cancels every operation and resets the whole array.
    pub(crate) fn reset(self: &Arc<Self>) -> Result<()> {
        let mut state = self.enter();
        let cancelled = state.cancel_all();
        state.ledger.note_reset(&(0..u8::MAX));
        let reset = cancelled.and_then(|()| self.backend.reset_all(state.limit));
        self.leave(state);
        reset
    }

    /// The loaded designs, and whether each is still in its tiles.
    pub(crate) fn designs(&self) -> Vec<(Arc<Config>, bool)> {
        self.state.lock().designs()
    }

    /// Fails the work of each design in which a kernel has stopped at a failed check.
    pub(super) fn fail_stopped_designs(&self, limit: Limit) {
        let is_at_work =
            |it: &LoadedDesign| !it.jobs.is_empty() && !it.is_abandoned && !it.was_reset;
        let state = self.state.lock();
        let designs = state.ledger.designs.iter().filter(|(_, design)| is_at_work(design));
        let designs = Vec::from_iter(designs.map(|(&id, design)| (id, design.config.clone())));
        drop(state);
        for (id, design) in designs.iter().filter(|(_, it)| it.can_fail()) {
            let found =
                backend::check_guards(&*self.backend, design, design.guarded_stacks(), limit);
            if let Err(failed @ Error::KernelFailed { .. }) = found {
                self.state.lock().fail_design(Some(*id), failed.into());
            }
        }
    }

    /// Whether a design's columns have been reset since it was loaded.
    pub(crate) fn was_reset(&self, id: DesignId) -> bool {
        self.state.lock().design(id).is_ok_and(|design| design.was_reset)
    }

    /// Submits a job through shim channels. One that names no design still counts for a design that
    /// has their columns, unless they have been reset: the user may have set them up anew.
    pub(crate) fn submit_job(self: &Arc<Self>, job: &JobRequest<'_>) -> Result<Arc<Completion>> {
        let mut sizes: Vec<(Channel, u64)> = Vec::new();
        for TransferSpec { channel, pattern, .. } in job.transfers {
            match sizes.iter_mut().find(|(known, _)| known == channel) {
                Some((_, bytes)) => *bytes += pattern.size().0,
                None => sizes.push((*channel, pattern.size().0)),
            }
        }
        self.with_room(|| {
            let mut state = match job.design {
                Some(id) => self.enter_fit(id, Some(&sizes))?,
                None => self.enter(),
            };
            let design = job.design.map_or_else(|| state.owner_of(&sizes), |id| Ok(Some(id)))?;
            let added = state.add_transfers(design, job, &sizes);
            self.leave(state);
            added
        })
    }

    /// Submits a job that is an instruction stream, which has been checked against `buffers`.
    pub(crate) fn submit_stream(
        self: &Arc<Self>,
        id: DesignId,
        stream: &Instructions,
        buffers: Vec<Use>,
        uses: Vec<Use>,
    ) -> Result<Arc<Completion>> {
        let completion = self.completion("the job")?;
        let mut state = self.enter_fit(id, None)?;
        let design = state.design(id)?;
        let work = self.backend.clone().launch(&design.config, stream, buffers)?;
        let write = design.writes.last_unpaced.into_iter();
        let edges = write.flat_map(|it| [(it, Edge::Success), (it, Edge::Order)]);
        let edges = edges.chain(design.jobs.last().map(|&job| (job, Edge::Start))).collect();
        let (tracks, shares) = Default::default();
        let job = Job { design: Some(id), tracks, shares, is_self_contained: true };
        let operation = Operation { uses, ..Operation::new("the job", Some(work)) };
        let next = state.next_id();
        state.ledger.enter(next, &job);
        state.add_job(completion.clone(), operation, edges, Some(job));
        self.leave(state);
        Ok(completion)
    }

    /// Writes `bytes` to each of `places`, after the design's jobs so far and before all later ones.
    pub(crate) fn write(
        self: &Arc<Self>,
        id: DesignId,
        name: &str,
        places: &[(TileId, Bytes)],
        bytes: &[u8],
    ) -> Result<()> {
        let writes = self.with_room(|| {
            let mut state = self.enter();
            // A job that is over need not be waited for.
            state.collect_published();
            let added = state.add_writes(id, name, places, bytes.into());
            self.leave(state);
            added
        })?;
        writes.iter().filter_map(|write| write.result()).collect()
    }

    /// The writes by name that have not been made yet, oldest first.
    pub(crate) fn unmade_writes(&self, id: DesignId) -> Result<Vec<Patch>> {
        self.state.lock().design(id).map(|design| design.writes.unmade())
    }

    /// Locks the state once the design is fit for a job through `channels`, or
    /// through any. If a failure has left it unfit it is loaded again, provided that nothing is lost.
    fn enter_fit(
        self: &Arc<Self>,
        id: DesignId,
        channels: Option<&[(Channel, u64)]>,
    ) -> Result<MutexGuard<'_, State>> {
        let mut state = self.enter();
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
    pub(super) fn design(&self, id: DesignId) -> Result<&LoadedDesign> {
        self.ledger.designs.get(&id).ok_or_else(unloaded)
    }

    pub(super) fn design_mut(&mut self, id: DesignId) -> Result<&mut LoadedDesign> {
        self.ledger.designs.get_mut(&id).ok_or_else(unloaded)
    }

    pub(super) fn designs(&self) -> Vec<(Arc<Config>, bool)> {
        self.ledger.designs.values().map(|it| (it.config.clone(), !it.was_reset)).collect()
    }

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

    fn publish_names(&self) {
        diagnosis::publish_names(&*self.backend, &self.designs());
    }

    fn restart(&mut self, id: DesignId, how: Restart) -> Result<()> {
        let LoadedDesign { config, writes, .. } = self.design(id)?;
        let config = match how {
            Restart::Reload => config.clone(),
            Restart::Recover => writes.with_written(config).into(),
            Restart::Rearm => config.keeping_data().into(),
        };
        let loader = self.backend.clone().prepare_load(&config)?;
        self.write_design(id, loader, how)
    }

    /// Stops everything in the design's columns, and resets them.
    fn clear(&mut self, id: DesignId, config: &Config) -> Result<()> {
        self.cancel_design(id)?;
        self.backend.model().map_or(Ok(()), |model| model.detach(config))?;
        self.ledger.note_reset(&config.columns);
        self.backend.reset(config.columns.clone(), self.limit)
    }

    fn write_design(&mut self, id: DesignId, loader: Loader, how: Restart) -> Result<()> {
        let LoadedDesign { config, writes, .. } = self.design(id)?;
        let (config, patches) = (config.clone(), (how == Restart::Rearm).then(|| writes.unmade()));
        tracing::debug!(columns = ?config.columns, ?how, "loading a design");
        self.clear(id, &config)?;
        let design = self.design_mut(id)?;
        design.ports.restart(how == Restart::Rearm);
        design.writes.restart(how == Restart::Reload);
        design.last_job_only_sends = false;
        self.backend
            .model()
            .map_or(Ok(()), |model| model.attach(&config, how == Restart::Rearm))?;
        if let Some(patches) = patches.filter(|patches| !patches.is_empty()) {
            backend::configure(&*self.backend, self.limit, |array| {
                patches.iter().try_for_each(|((tile, offset), bytes)| {
                    Ok(array.tile(*tile)?.data_memory()?.write(*offset, bytes)?)
                })
            })?;
        }
        loader(self.limit)?;
        let design = self.design_mut(id)?;
        (design.is_abandoned, design.was_reset) = (false, false);
        design.writes.missed.clear();
        design.ports.parts.iter_mut().for_each(|part| part.broken = None);
        Ok(())
    }

    /// Adds a job that moves `sizes` through the ports of a design that is fit for it.
    fn add_transfers(
        &mut self,
        id: Option<DesignId>,
        request: &JobRequest<'_>,
        sizes: &[(Channel, u64)],
    ) -> Result<Arc<Completion>> {
        let splits_jobs = self.backend.capabilities().splits_jobs;
        let tracks: Vec<Track> = sizes.iter().map(|&(channel, _)| track(channel)).collect();
        let ahead: Vec<_> = tracks.iter().map(|&track| self.ledger.latest(track)).collect();
        let (mut edges, mut goes_as_one) = (Vec::new(), !splits_jobs);
        let mut job = Job { design: id, tracks, shares: Vec::new(), is_self_contained: false };
        job.is_self_contained = job.sends() && job.receives();
        let mut leads = Vec::new();
        let (mut is_staggered, mut holds, mut gates) = (false, Vec::new(), Vec::new());

        if let Some(design) = id.and_then(|id| self.ledger.designs.get_mut(&id)) {
            let ports = &mut design.ports;
            let share = |&(channel, bytes)| Some(ports.next(ports.at(track(channel))?, bytes));
            job.shares = sizes.iter().filter_map(share).collect();
            ports.check_sizes(&job.shares, splits_jobs)?;
            for &(input, output) in request.in_place {
                ports.check_in_place(track(input), track(output))?;
            }
            ports.check_nothing_is_missing(&job.shares)?;
            if ports.knows_rates {
                let mut parts = ports.parts_of(&job.shares).into_iter();
                job.is_self_contained = parts.all(|part| ports.is_level(part, &job.shares));
                is_staggered = ports.is_staggered(&job.shares);
                leads.extend(job.shares.iter().filter(|_| is_staggered).map(|it| ports.lead(it.0)));
                goes_as_one |= job.is_self_contained && !is_staggered;
            }
            let writes: Vec<_> = job.shares.iter().map(|it| design.writes.holding(it.0)).collect();
            // The firings that a write waits for may need what the job's other ports move.
            let mut free = job.shares.iter().zip(&writes).filter(|(_, writes)| writes.is_empty());
            let in_turn = ports.knows_rates && free.any(|((port, _), _)| ports.is_behind(*port));
            for ((port, _), writes) in job.shares.iter().zip(writes).filter(|it| !it.1.is_empty()) {
                if !in_turn {
                    edges.extend(writes.into_iter().map(|write| (write, Edge::Success)));
                    continue;
                }
                let nodes = writes.iter().filter_map(|write| self.nodes.get(write));
                let writes: Vec<_> = nodes.map(|node| node.completion.clone()).collect();
                let is_held: Hold = Box::new(move || !writes.iter().all(|it| it.has_succeeded()));
                let (col, id) = ports.all[*port].track;
                holds.push((Channel::shim(col, id.direction, id.index), is_held));
            }
            match splits_jobs {
                true => gates = design.writes.gates_for(ports, &job.shares),
                // Behind a job on its own ports, it may wait in the driver.
                false => {
                    let other = design.jobs.last().filter(|&&job| !ahead.contains(&Some(job)));
                    edges.extend(other.map(|&job| (job, Edge::Order)));
                }
            }
        }

        // The jobs ahead on one channel may be waiting for what this one moves on another.
        if goes_as_one || !ahead.contains(&None) {
            let edge = if goes_as_one { Edge::Start } else { Edge::AnyStart };
            edges.extend(ahead.into_iter().flatten().map(|job| (job, edge)));
        }
        let JobRequest { queue, after, transfers, .. } = *request;
        let design = id.and_then(|id| self.design(id).ok()).map(|design| &design.config);
        let is_self_contained = job.is_self_contained;
        let spec = JobSpec {
            queue,
            design,
            transfers,
            is_self_contained,
            is_staggered,
            ahead: leads,
            holds,
        };
        let work =
            (!transfers.is_empty()).then(|| self.backend.clone().transfers(spec)).transpose()?;
        let completion = self.new_completion("the job")?;
        let signalled = |gate| Ok((gate, self.new_completion("opening a kernel's gate")?));
        let gates = gates.into_iter().map(signalled).collect::<Result<Vec<_>>>()?;

        let uses = transfers.iter().map(|transfer| transfer.memory.clone()).collect();
        let operation =
            Operation { queue, uses, after: after.to_vec(), ..Operation::new("the job", work) };
        self.ledger.enter(self.next_id(), &job);
        let added = self.add_job(completion.clone(), operation, edges, Some(job));
        if let Some(id) = id.filter(|_| completion.outcome().is_none()) {
            gates.into_iter().for_each(|(gate, signal)| self.add_opening(id, gate, added, signal));
        }
        Ok(completion)
    }
}

fn unloaded() -> Error {
    Error::Invalid("the design has been unloaded".into())
}
