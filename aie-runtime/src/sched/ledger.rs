//! Which jobs use which channels and designs, and what the failure of one means for the others.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use aie_hal::aql::command::Channel;
use aie_hal::{Col, Direction};
use aie_program::internal::Config;
use rustc_hash::FxHashMap;

use super::fail::Victim;
use super::ports::{Ports, Share};
use super::tables::{OpSet, Track, TrackMap};
use super::writes::Writes;
use crate::failure::Failure;
use crate::memory::OpId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct DesignId(u64);

/// What the ledger knows of a job.
pub(super) struct Job {
    pub(super) design: Option<DesignId>,
    /// None if it is an instruction stream.
    pub(super) tracks: Vec<Track>,
    /// What it moves through those of its channels that are ports of the design.
    pub(super) shares: Vec<Share>,
    /// Whether it needs no later job, and leaves nothing for one.
    pub(super) is_self_contained: bool,
}

impl Job {
    fn goes(&self, direction: Direction) -> bool {
        self.tracks.iter().any(|(_, channel)| channel.direction == direction)
    }

    pub(super) fn sends(&self) -> bool {
        self.goes(Direction::Mm2s)
    }

    pub(super) fn receives(&self) -> bool {
        self.goes(Direction::S2mm)
    }

    /// Whether what it sends could come out in `receiver`.
    pub(super) fn may_feed(&self, receiver: &Self) -> bool {
        let shares_port = || self.tracks.iter().any(|track| receiver.tracks.contains(track));
        self.sends() && (self.design.is_some() || shares_port())
    }
}

/// A job's place in line on a channel.
pub(super) struct Entry {
    /// Its port's position after it.
    pub(super) end: u64,
    pub(super) is_two_way: bool,
}

pub(super) struct LoadedDesign {
    pub(super) id: DesignId,
    pub(super) config: Arc<Config>,
    pub(super) ports: Ports,
    pub(super) writes: Writes,
    /// Its jobs that are not over.
    pub(super) jobs: OpSet,
    /// Those that have started and are not stopping.
    running: OpSet,
    /// Whether all its work has been told to stop, and it is to be loaded again.
    pub(super) is_abandoned: bool,
    /// Whether any of its columns has been reset since it was loaded.
    pub(super) was_reset: bool,
    pub(super) last_job_only_sends: bool,
}

impl LoadedDesign {
    pub(super) fn is_broken(&self) -> bool {
        self.ports.parts.iter().any(|part| part.broken.is_some())
    }

    fn overlaps(&self, columns: &Range<u8>) -> bool {
        self.config.columns.start < columns.end && columns.start < self.config.columns.end
    }

    fn operations(&self) -> impl Iterator<Item = OpId> {
        self.jobs.iter().chain(self.writes.operations())
    }
}

/// In the order of loading. Each has columns of its own, so there are few.
#[derive(Default)]
pub(super) struct Designs(Vec<LoadedDesign>);

impl Designs {
    pub(super) fn get(&self, id: DesignId) -> Option<&LoadedDesign> {
        self.0.iter().find(|design| design.id == id)
    }

    pub(super) fn get_mut(&mut self, id: DesignId) -> Option<&mut LoadedDesign> {
        self.0.iter_mut().find(|design| design.id == id)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &LoadedDesign> {
        self.0.iter()
    }

    pub(super) fn remove(&mut self, id: DesignId) {
        self.0.retain(|design| design.id != id);
    }
}

#[derive(Default)]
pub(super) struct Ledger {
    /// The jobs on each channel that are neither over nor stopping.
    pub(super) channels: TrackMap<BTreeMap<OpId, Entry>>,
    pub(super) designs: Designs,
    /// The design of each write by name that is not over.
    pub(super) writes: FxHashMap<OpId, DesignId>,
    /// The designs whose pending writes may still wait for jobs that have been withdrawn.
    withdrawn: BTreeSet<DesignId>,
    last_design: u64,
}

impl Ledger {
    pub(super) fn add_design(&mut self, config: Arc<Config>) -> DesignId {
        self.last_design += 1;
        let (id, ports) = (DesignId(self.last_design), Ports::of(&config));
        let (writes, jobs, running) =
            (Writes::of(&config, &ports), OpSet::default(), OpSet::default());
        let design = LoadedDesign {
            id,
            config,
            ports,
            writes,
            jobs,
            running,
            is_abandoned: false,
            was_reset: false,
            last_job_only_sends: false,
        };
        self.designs.0.push(design);
        id
    }

    pub(super) fn columns(&self, design: DesignId) -> Option<Range<u8>> {
        Some(self.designs.get(design)?.config.columns.clone())
    }

    pub(super) fn owner_of(&self, col: Col) -> Option<DesignId> {
        self.designs.iter().find(|it| it.config.columns.contains(&col.0)).map(|it| it.id)
    }

    /// The latest job on `track`.
    pub(super) fn latest(&self, track: Track) -> Option<OpId> {
        self.channels.get(track)?.last_key_value().map(|(&id, _)| id)
    }

    #[inline(always)]
    pub(super) fn enter(&mut self, id: OpId, job: &Job) {
        let mut design = job.design.and_then(|design| self.designs.get_mut(design));
        let (sends, receives) = (job.sends(), job.receives());
        for &track in &job.tracks {
            let port = design.as_ref().and_then(|design| design.ports.at(track));
            let end = job.shares.iter().find(|it| Some(it.0) == port).map_or(0, |it| it.1.end);
            let entry = Entry { end, is_two_way: sends && receives };
            self.channels.get_or_default(track).insert(id, entry);
        }
        if let Some(design) = &mut design {
            job.shares.iter().for_each(|(port, span)| design.ports.all[*port].submitted = span.end);
            design.jobs.insert(id);
            design.last_job_only_sends = sends && !receives;
        }
    }

    pub(super) fn note_start(&mut self, id: OpId, job: &Job) {
        if let Some(design) = job.design.and_then(|design| self.designs.get_mut(design)) {
            design.running.insert(id);
        }
    }

    pub(super) fn note_end(&mut self, id: OpId, job: Option<&Job>, succeeded: bool) {
        let Some(job) = job else {
            if let Some(design) = self.writes.remove(&id).and_then(|it| self.designs.get_mut(it)) {
                design.writes.note_end(id, succeeded);
            }
            return;
        };
        for track in &job.tracks {
            self.channels.get_mut(*track).map(|line| line.remove(&id));
        }
        let Some(design) = job.design.and_then(|it| self.designs.get_mut(it)) else { return };
        design.jobs.remove(id);
        design.running.remove(id);
        if !succeeded {
            return;
        }
        let ports = &mut design.ports;
        for (port, span) in &job.shares {
            ports.all[*port].succeeded = ports.all[*port].succeeded.max(span.end);
        }
        let may_leave_data = !ports.knows_rates && !job.is_self_contained;
        let parts = job.shares.iter().map(|(port, _)| ports.all[*port].part);
        match job.tracks.is_empty() {
            true if ports.knows_rates => ports.parts.iter_mut().for_each(|it| it.carry(false)),
            // An NPU's driver loads a design again whenever it likes, so a compiler's keeps no state.
            true => {}
            false => parts.for_each(|part| ports.parts[part].carry(may_leave_data)),
        }
    }

    /// Withdraws a job that has failed, and returns the jobs that fail with it.
    pub(super) fn note_failure(
        &mut self,
        id: OpId,
        job: &Job,
        has_started: bool,
        failure: &Failure,
    ) -> Vec<Victim> {
        // They would take its data for their own.
        let mut behind = Vec::new();
        for track in &job.tracks {
            let line = self.channels.get_mut(*track).map(|line| line.split_off(&id));
            behind.extend(line.into_iter().flatten().map(|it| it.0).filter(|&other| other != id));
        }
        let fed = self.withdraw(id, job, has_started, failure);
        let victims = |jobs: Vec<OpId>, relation| {
            let failure = (!jobs.is_empty()).then(|| failure.passed_on(relation));
            jobs.into_iter().filter_map(move |job| Some((job, failure.clone()?)))
        };
        let fed = victims(fed, "a job that shares its data");
        victims(behind, "the job before it on its port").chain(fed).collect()
    }

    /// Takes a job's rounds out of its design, and returns the other jobs that share them.
    fn withdraw(&mut self, id: OpId, job: &Job, has_started: bool, failure: &Failure) -> Vec<OpId> {
        let Some(design) = job.design.and_then(|it| self.designs.get_mut(it)) else {
            return Vec::new();
        };
        design.running.remove(id);
        // A receiver that waits on an empty design has nothing to lose, nor have those behind it.
        let is_behind = |other: OpId| {
            other > id && !job.sends() && job.tracks.len() == 1 && {
                self.channels.within(&(0..u8::MAX)).all(|line| !line.contains_key(&other))
            }
        };
        let is_harmless = || {
            let is_receiver = !job.sends() && job.shares.len() == job.tracks.len();
            is_receiver
                && job.receives()
                && design.ports.is_drained()
                && design.running.iter().all(is_behind)
        };
        let moved_data = has_started && !is_harmless();

        let (ports, mut victims) = (&mut design.ports, Vec::new());
        let is_opaque = job.shares.len() < job.tracks.len() || job.tracks.is_empty();
        let parts =
            if is_opaque { (0..ports.parts.len()).collect() } else { ports.parts_of(&job.shares) };
        for part in parts {
            let is_hit = |port: usize| ports.all[port].part == part;
            let lost = job.shares.iter().filter(|(port, _)| is_hit(*port));
            let is_in_part = lost.clone().next().is_some();
            let lost = lost.filter(|(port, _)| moved_data || ports.all[*port].is_input());
            let first_round = lost.map(|(port, span)| span.start / ports.all[*port].round).min();
            let hit =
                ports.in_part(part).filter(|it| !it.is_input() || moved_data && ports.knows_rates);
            for port in hit {
                let Some(line) = self.channels.get_mut(port.track) else { continue };
                let first = match first_round {
                    Some(round) if ports.knows_rates => {
                        let later =
                            line.iter().rev().take_while(|it| it.1.end > round * port.round);
                        later.last()
                    }
                    // Two jobs that each send and receive, on other ports, have nothing in common.
                    Some(_) if job.sends() => {
                        line.iter().find(|it| !it.1.is_two_way || !job.receives() && *it.0 > id)
                    }
                    _ => None,
                };
                if let Some(first) = first.map(|(&first, _)| first) {
                    victims.extend(line.split_off(&first).into_keys());
                }
            }
            let part = &mut ports.parts[part];
            if moved_data {
                part.broken.get_or_insert_with(|| failure.clone());
            } else if is_in_part && !job.is_self_contained {
                part.missing.push(failure.clone());
            }
        }
        for (port, span) in &job.shares {
            let port = &mut ports.all[*port];
            port.submitted = port.submitted.min(span.start).max(port.succeeded);
        }
        design.last_job_only_sends |= job.receives() && !job.sends();
        self.withdrawn.extend(job.design);
        victims
    }

    /// Lets pending writes wait no more for the jobs that have been withdrawn.
    pub(super) fn withdraw_rounds(&mut self) {
        while let Some(id) = self.withdrawn.pop_first() {
            self.designs
                .get_mut(id)
                .into_iter()
                .for_each(|it| it.writes.withdraw_rounds(&it.ports));
        }
    }

    /// If `id` is a write by name that has failed, later jobs would run with the old value.
    pub(super) fn note_failed_write(&mut self, id: OpId, failure: &Failure) -> Vec<Victim> {
        let design = self.writes.get(&id).and_then(|design| self.designs.get(*design));
        match design.filter(|design| !design.is_abandoned) {
            Some(design) => self.break_columns(&design.config.columns.clone(), failure),
            None => Vec::new(),
        }
    }

    /// Marks the designs in `columns` as unfit for jobs, and returns all their work and any other
    /// job there.
    pub(super) fn break_columns(&mut self, columns: &Range<u8>, failure: &Failure) -> Vec<Victim> {
        let mut victims = BTreeSet::new();
        for design in &mut self.designs.0 {
            if design.overlaps(columns) {
                for part in &mut design.ports.parts {
                    part.broken.get_or_insert_with(|| failure.clone());
                }
                if !std::mem::replace(&mut design.is_abandoned, true) {
                    victims.extend(design.operations());
                }
            }
        }
        victims.extend(self.channels.within(columns).flat_map(BTreeMap::keys));
        victims.into_iter().map(|id| (id, failure.clone())).collect()
    }

    pub(super) fn note_reset(&mut self, columns: &Range<u8>) {
        self.designs.0.iter_mut().for_each(|design| design.was_reset |= design.overlaps(columns));
    }

    /// All work of `design`, whether or not it is stopping already.
    pub(super) fn operations_of(&self, design: DesignId) -> Vec<OpId> {
        self.designs.get(design).into_iter().flat_map(LoadedDesign::operations).collect()
    }

    /// The ports whose waiting data could be lost in stopping `job`: those on the same shims.
    pub(super) fn endangered_ports(&self, job: &Job) -> Vec<Channel> {
        let design = job.design.and_then(|design| self.designs.get(design));
        let design = design.filter(|design| design.is_broken() && !design.is_abandoned);
        let tracks = design.into_iter().flat_map(|it| &it.ports.all).map(|port| port.track);
        let near = tracks.filter(|(col, _)| job.tracks.iter().any(|own| own.0 == *col));
        near.map(|(col, id)| Channel::shim(col, id.direction, id.index)).collect()
    }
}
