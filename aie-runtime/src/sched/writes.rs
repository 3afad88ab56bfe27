//! Writes by name, in order with a design's jobs.
//!
//! A kernel of a graph counts its firings. A write to its parameter or variable waits until the
//! count shows that all earlier jobs have passed it, and holds back later transfers to the inputs
//! that it reads. Everything else goes on. A kernel that would fire with no input has a gate
//! instead, which each job opens for its own rounds once the writes before it are done.
//!
//! Any other write waits for the earlier jobs as a whole, and holds back all later inputs.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use aie_hal::{Bytes, TileId};
use aie_program::internal::{Config, Gate, KernelInfo, Pace};

use super::DesignId;
use super::graph::State;
use super::node::{Edge, Operation};
use super::ports::{Ports, Share};
use crate::backend::{self, Context, TileWrite, Work};
use crate::error::{Error, Result};
use crate::memory::OpId;

/// Bytes, and their place in a tile's data memory.
pub(crate) type Patch = ((TileId, Bytes), Arc<[u8]>);

/// A kernel that counts its firings.
struct Paced {
    pace: Pace,
    part: usize,
    /// The inputs that it waits for, and how many firings it can get ahead of each.
    inputs: Vec<(usize, u64)>,
    last_write: Option<OpId>,
    /// The openings of its gate since that write.
    openings: Vec<OpId>,
    /// How many firings its gate has been opened for.
    allowed: Arc<AtomicU64>,
}

impl Paced {
    /// How many times it fires for jobs that take the ports of its part as far as `reached`.
    fn firings(&self, ports: &Ports, reached: &HashMap<usize, u64>) -> u64 {
        let firings = |port: usize| {
            let rounds = reached.get(&port).map_or(0, |end| end / ports.all[port].round);
            rounds.saturating_mul(self.pace.firings_per_round)
        };
        let wanted = reached.keys().map(|&port| firings(port)).max().unwrap_or(0);
        self.inputs
            .iter()
            .map(|&(port, lead)| firings(port).saturating_add(lead))
            .fold(wanted, u64::min)
    }
}

/// A write that has not been made yet.
struct Pending {
    place: (TileId, Bytes),
    bytes: Arc<[u8]>,
    /// Its kernel, how far the ports had got, and the firings that this makes.
    mark: Option<(usize, HashMap<usize, u64>, Arc<AtomicU64>)>,
}

#[derive(Default)]
pub(super) struct Writes {
    kernels: Vec<Paced>,
    /// The memory of each kernel's parameters and variables, by tile and first byte, with its end.
    owners: BTreeMap<(TileId, u64), (u64, usize)>,
    /// The kernels with gates, by part.
    gated: HashMap<usize, Vec<usize>>,
    pending: BTreeMap<OpId, Pending>,
    /// The writes that failed, or came while the design was unfit, and all since. Each has the
    /// number of its operation or of the next.
    pub(super) missed: Vec<(OpId, Patch)>,
    /// For each port, the latest write of each kernel, or of none, that holds it back.
    holds: HashMap<usize, HashMap<Option<usize>, OpId>>,
    /// The latest write that belongs to no such kernel.
    pub(super) last_unpaced: Option<OpId>,
    /// Every byte that the host has written, by tile and offset.
    written: BTreeMap<TileId, Vec<Option<u8>>>,
}

impl Writes {
    pub(super) fn of(config: &Config, ports: &Ports) -> Self {
        let mut writes = Self::default();
        let components = config.dataflow.iter().flat_map(|dataflow| &dataflow.components);
        for (part, component) in components.enumerate() {
            for KernelInfo { pace, regions, .. } in &component.kernels {
                let Some(pace) = pace.clone() else { continue };
                let index = writes.kernels.len();
                for region in regions.iter().flatten() {
                    let (start, end) = (region.bytes.start.into(), region.bytes.end.into());
                    writes.owners.insert((region.tile, start), (end, index));
                }
                writes.gated.entry(part).or_default().extend(pace.gate.as_ref().map(|_| index));
                let inputs =
                    pace.inputs.iter().filter_map(|it| Some((ports.named(&it.port)?, it.lead)));
                let (inputs, (last_write, openings, allowed)) =
                    (inputs.collect(), Default::default());
                writes.kernels.push(Paced { pace, part, inputs, last_write, openings, allowed });
            }
        }
        writes
    }

    pub(super) fn operations(&self) -> impl Iterator<Item = OpId> {
        self.pending.keys().copied()
    }

    fn owner(&self, tile: TileId, offset: Bytes) -> Option<usize> {
        let (&(home, _), &(end, kernel)) = self.owners.range(..=(tile, offset.0)).next_back()?;
        (home == tile && offset.0 < end).then_some(kernel)
    }

    pub(super) fn are_pending(&self) -> bool {
        !self.pending.is_empty()
    }

    /// The writes that a transfer on `port` has to wait for.
    pub(super) fn holding(&mut self, port: usize) -> Vec<OpId> {
        let Some(holds) = self.holds.get_mut(&port) else { return Vec::new() };
        holds.retain(|_, write| self.pending.contains_key(write));
        holds.values().copied().collect()
    }

    pub(super) fn note_end(&mut self, id: OpId, succeeded: bool) {
        let write = self.pending.remove(&id).filter(|_| !succeeded || !self.missed.is_empty());
        self.missed.extend(write.map(|write| (id, (write.place, write.bytes))));
    }

    /// Lets the pending writes wait no more for jobs that have been withdrawn.
    pub(super) fn withdraw_rounds(&mut self, ports: &Ports) {
        for (kernel, reached, firings) in
            self.pending.values_mut().filter_map(|it| it.mark.as_mut())
        {
            reached.iter_mut().for_each(|(&port, end)| *end = ports.all[port].submitted.min(*end));
            firings.store(self.kernels[*kernel].firings(ports, reached), Relaxed);
        }
    }

    /// The writes that have not been made yet, oldest first.
    pub(super) fn unmade(&self) -> Vec<Patch> {
        let pending = self.pending.iter().map(|(&id, it)| (id, (it.place, it.bytes.clone())));
        let mut all: Vec<_> = self.missed.iter().cloned().chain(pending).collect();
        all.sort_by_key(|&(id, _)| id);
        all.into_iter().map(|(_, patch)| patch).collect()
    }

    /// `config` with what the host has written as first values.
    pub(super) fn with_written(&self, config: &Config) -> Config {
        let mut config = config.clone();
        for (&tile, memory) in &self.written {
            let mut offset = 0;
            for run in memory.chunk_by(|a, b| a.is_some() == b.is_some()) {
                let bytes: Vec<u8> = run.iter().flatten().copied().collect();
                config.preset(tile, Bytes(offset), &bytes);
                offset += run.len() as u64;
            }
        }
        config
    }

    /// Forgets all jobs, and with `forgets_values` what the host has written too.
    pub(super) fn restart(&mut self, forgets_values: bool) {
        for kernel in &mut self.kernels {
            (kernel.last_write, kernel.openings, kernel.allowed) = Default::default();
        }
        self.holds.clear();
        if forgets_values {
            self.written.clear();
        }
    }

    fn note_written(&mut self, tile: TileId, offset: Bytes, bytes: &[u8]) {
        let (memory, start) = (self.written.entry(tile).or_default(), offset.0 as usize);
        memory.resize(memory.len().max(start + bytes.len()), None);
        memory[start..].iter_mut().zip(bytes).for_each(|(place, &byte)| *place = Some(byte));
    }

    /// The kernels whose gates a job with `shares` opens, and for how many firings in all.
    pub(super) fn gates_for(&self, ports: &Ports, shares: &[Share]) -> Vec<(usize, u64)> {
        let mut gates = Vec::new();
        for part in ports.parts_of(shares) {
            let own = shares.iter().filter(|(port, _)| ports.all[*port].part == part);
            let rounds =
                own.map(|(port, span)| span.end / ports.all[*port].round).max().unwrap_or(0);
            gates.extend(self.gated.get(&part).into_iter().flatten().map(|&kernel| {
                (kernel, rounds.saturating_mul(self.kernels[kernel].pace.firings_per_round))
            }));
        }
        gates
    }
}

/// The work of letting a kernel fire until it has done so `firings` times.
fn opening(gate: Gate, allowed: Arc<AtomicU64>, firings: u64) -> Box<dyn Work> {
    Box::new(move |context: &Context<'_>| {
        if allowed.fetch_max(firings, Relaxed) >= firings {
            return Ok(());
        }
        backend::configure(context.backend, context.limit, |array| {
            Ok(gate.open(array, firings as u32, aie_hal::wait::NoWait)?)
        })
    })
}

impl State {
    /// Opens the gate of `kernel` once `job` has started, and not before: what the kernel made for
    /// a job that was then withdrawn would reach a later one.
    pub(super) fn add_opening(
        &mut self,
        design: DesignId,
        (kernel, firings): (usize, u64),
        job: OpId,
        completion: Arc<super::Completion>,
    ) {
        let id = self.next_id();
        let Some(design) = self.ledger.designs.get_mut(design) else { return };
        let Paced { pace, last_write, openings, allowed, .. } = &mut design.writes.kernels[kernel];
        let Some(gate) = pace.gate.clone() else { return };
        if openings.len() == openings.capacity() {
            openings.retain(|opening| self.nodes.contains(*opening));
        }
        openings.push(id);
        let edges = last_write.map(|write| (write, Edge::Success)).into_iter();
        let edges = edges.chain([(job, Edge::Start)]).collect();
        let work = opening(gate, allowed.clone(), firings);
        self.add(completion, Operation::new("opening a kernel's gate", Some(work)), edges);
    }

    /// Writes `bytes` to each of `places` after the jobs so far, and before all later ones.
    pub(super) fn add_writes(
        &mut self,
        id: DesignId,
        name: &str,
        places: &[(TileId, Bytes)],
        bytes: Arc<[u8]>,
    ) -> Result<Vec<Arc<super::Completion>>> {
        let splits_jobs = self.capabilities.splits_jobs;
        let design = self.design(id)?;
        let (ports, writes) = (&design.ports, &design.writes);
        let (mut planned, mut missed) = (Vec::new(), Vec::new());
        for &(tile, offset) in places {
            let kernel = writes.owner(tile, offset).filter(|_| splits_jobs);
            // A design that is to be loaded again gets the value then.
            let is_unfit = |kernel: usize| {
                ports.parts[writes.kernels[kernel].part].broken.is_some() && design.jobs.is_empty()
            };
            if design.is_abandoned || kernel.is_some_and(is_unfit) {
                missed.push((self.next_id(), ((tile, offset), bytes.clone())));
                continue;
            }
            let (mark, mut after_firings, mut edges) =
                (kernel.map(|it| writes.mark(it, ports)), None, Vec::new());
            match &mark {
                Some((kernel, _, firings)) => {
                    after_firings = Some((writes.kernels[*kernel].pace.counter, firings.clone()));
                }
                None => edges = self.whole_jobs_before(id, name)?,
            }
            let write = TileWrite { tile, offset, bytes: bytes.clone(), after_firings };
            let work = self.backend.clone().write_tile(&design.config, write)?;
            let completion = self.new_completion(format!("the write to `{name}`"))?;
            planned.push((
                Pending { place: (tile, offset), bytes: bytes.clone(), mark },
                work,
                completion,
                edges,
            ));
        }
        let writes = &mut self.design_mut(id)?.writes;
        places.iter().for_each(|&(tile, offset)| writes.note_written(tile, offset, &bytes));
        writes.missed.extend(missed);
        let mut completions = Vec::new();
        for (pending, work, completion, mut edges) in planned {
            let write = self.next_id();
            let design = self.design_mut(id)?;
            edges.extend(design.writes.enter(write, pending, &design.ports, splits_jobs));
            self.ledger.writes.insert(write, id);
            let operation = Operation::new(completion.name.clone(), Some(work));
            self.add(completion.clone(), operation, edges);
            completions.push(completion);
        }
        Ok(completions)
    }

    /// What a write has to wait for when no count of firings can tell.
    fn whole_jobs_before(&self, id: DesignId, name: &str) -> Result<Vec<(OpId, Edge)>> {
        let design = self.design(id)?;
        let (ports, mut jobs) = (&design.ports, Vec::new());
        if !self.capabilities.splits_jobs {
            return Ok(design.jobs.last().map(|job| (job, Edge::Order)).into_iter().collect());
        }
        for (index, part) in ports.parts.iter().enumerate() {
            let inputs = ports.in_part(index).filter(|port| port.is_input());
            let sent = inputs.map(|port| port.rounds()).min().unwrap_or(u64::MAX);
            let received = ports.in_part(index).filter(|it| !it.is_input()).map(|it| it.rounds());
            let received = if ports.knows_rates { received.min() } else { received.max() };
            let may_hold_data =
                ports.knows_rates || part.state.is_some() && design.last_job_only_sends;
            if may_hold_data && received.is_some_and(|it| it < sent) {
                return Err(Error::Invalid(format!(
                    "`{name}` cannot be written while an earlier job's data may still be in the design; first submit the job that receives that data"
                )));
            }
            for port in ports.in_part(index) {
                // A receiver that waits for a later sender belongs with that one.
                let is_earlier = |entry: &super::ledger::Entry| {
                    port.is_input() || entry.is_two_way || entry.end / port.round <= sent
                };
                let line = self.ledger.channels.get(port.track).into_iter().flatten();
                // Any of them may yet be withdrawn. The last write waits for those before it.
                for (&job, _) in line.rev().filter(|(_, entry)| is_earlier(entry)) {
                    jobs.push(job);
                    if Some(job) < design.writes.last_unpaced {
                        break;
                    }
                }
            }
        }
        Ok(jobs.into_iter().map(|job| (job, Edge::Order)).collect())
    }
}

impl Writes {
    /// Where a write for `kernel` belongs if it comes now.
    fn mark(&self, kernel: usize, ports: &Ports) -> (usize, HashMap<usize, u64>, Arc<AtomicU64>) {
        let own = &ports.parts[self.kernels[kernel].part].ports;
        let reached = own.iter().map(|&port| (port, ports.all[port].submitted)).collect();
        let firings = self.kernels[kernel].firings(ports, &reached);
        (kernel, reached, Arc::new(firings.into()))
    }

    /// Notes the write `id`, and returns the earlier writes and openings that it comes after.
    fn enter(
        &mut self,
        id: OpId,
        write: Pending,
        ports: &Ports,
        splits_jobs: bool,
    ) -> Vec<(OpId, Edge)> {
        let kernel = write.mark.as_ref().map(|mark| mark.0);
        let (earlier, held): (Vec<OpId>, Vec<usize>) = match kernel {
            Some(kernel) => {
                let Paced { last_write, openings, inputs, .. } = &mut self.kernels[kernel];
                let earlier = last_write.replace(id).into_iter().chain(openings.drain(..));
                (earlier.collect(), inputs.iter().map(|&(port, _)| port).collect())
            }
            None => {
                let holds_all = !splits_jobs || !ports.all.iter().any(|port| port.is_input());
                let held = (0..ports.all.len()).filter(|&it| holds_all || ports.all[it].is_input());
                (self.last_unpaced.replace(id).into_iter().collect(), held.collect())
            }
        };
        for port in held {
            self.holds.entry(port).or_default().insert(kernel, id);
        }
        self.pending.insert(id, write);
        earlier.into_iter().map(|earlier| (earlier, Edge::Order)).collect()
    }
}
