//! A graph that has been placed and routed.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use aie_hal::TileId;
use aie_hal::tile::{Description, Generation};

use super::allocate::Allocation;
use super::check::Ends;
use super::code::Body;
use super::fit::Fitter;
use super::multiplex::Multiplex;
use super::node::KernelSpec;
use super::pacing::Pacing;
use super::place::is_usable_core;
use super::route::Net;
use super::switching::Junction;
use super::variables::{has_data, module_for};
use super::wrapper::{self, Shape};
use super::{Graph, GraphError, Result};
use crate::Module;
use crate::library::Offsets;

/// Where each kernel and buffer of a graph lies. The same graph always gets the same layout.
#[derive(Debug)]
pub struct Layout {
    /// As expanded for the chip.
    pub(super) graph: Graph,
    pub(super) chip: &'static Description,
    pub(super) ends: Vec<Ends>,
    /// The tile of each kernel that runs on a core.
    pub(super) tiles: Vec<TileId>,
    /// Each kernel's machine code, where it has any yet.
    pub(super) modules: Vec<Option<Module>>,
    pub(super) allocation: Allocation,
    pub(super) junctions: Vec<Junction>,
}

impl Layout {
    pub(super) fn of(graph: &Graph, chip: &'static Description) -> Result<Self> {
        let takes_external = match chip.generation() {
            Generation::Aie1 => true,
            Generation::Aie2 | Generation::Aie2p => false,
        };
        if !takes_external {
            let is_external = |kernel: &&KernelSpec| matches!(*kernel.code.0, Body::External(_));
            if let Some(kernel) = graph.kernels.iter().find(is_external) {
                let cause = format!(
                    "on {chip} a kernel cannot be external; link its function with `Code::function`"
                );
                return Err(GraphError::invalid(&kernel.name, cause));
            }
        }
        // With a kernel on every core, none may find a neighbour to borrow a channel or memory from.
        let cores = chip.tiles().filter(|&tile| is_usable_core(chip, tile)).count();
        let first = Self::on_cores(graph, chip, cores);
        let fewer = [cores * 3 / 4, cores / 2].into_iter().filter(|&it| it < graph.kernels.len());
        match first {
            Err(error @ GraphError::DoesNotFit { .. }) => fewer
                .filter_map(|cores| Self::on_cores(graph, chip, cores).ok())
                .next()
                .ok_or(error),
            first => first,
        }
    }

    /// Lays `graph` out on no more than `cores`, if fusing can make those enough.
    fn on_cores(graph: &Graph, chip: &'static Description, cores: usize) -> Result<Self> {
        let mut plain = graph.expanded(chip);
        plain.settle_transports(chip)?;
        let staged = plain.staged(chip);
        let ends = plain.fuse_for(chip, cores)?;
        // The graph works without staging too, and may then fit where it does not with it.
        for mut staged in staged {
            if let Ok(ends) = staged.fuse_for(chip, cores)
                && let Ok(layout) = Self::fit(staged, ends, chip)
            {
                return Ok(layout);
            }
        }
        Self::fit(plain, ends, chip)
    }

    fn fit(graph: Graph, mut ends: Vec<Ends>, chip: &'static Description) -> Result<Self> {
        let (modules, pacings) = assemble(&graph, &ends, chip)?;
        let (tiles, allocation, junctions) =
            Fitter { graph: &graph, chip, ends: &ends, modules: &modules, pacings: &pacings }
                .fit()?;
        let shared = allocation.nets.iter().filter(|net| net.flows.len() > 1);
        let multiplex = |net: &Net| Multiplex(net.flows.iter().map(|flow| flow.fifo).collect());
        let multiplexes = Vec::from_iter(shared.map(multiplex));
        // They take turns, which may rule out the order of the ports that was found without them.
        if !multiplexes.is_empty() {
            graph.simulate_round(&mut ends, &multiplexes)?;
        }
        let module = |(kernel, modules): (usize, &Vec<Module>)| {
            Some(module_for(chip, modules, *tiles.get(kernel)?)?.0.clone())
        };
        let modules = modules.iter().enumerate().map(module).collect();
        Ok(Self { graph, chip, ends, tiles, modules, allocation, junctions })
    }

    /// The tile of the kernel called `kernel`.
    ///
    /// # Errors
    /// [`GraphError::Invalid`] if the graph has no such kernel.
    pub fn tile(&self, kernel: &str) -> Result<TileId> {
        let index = self.find(kernel)?;
        Ok(match index.checked_sub(self.tiles.len()) {
            Some(relay) => self.allocation.relays[relay],
            None => self.tiles[index],
        })
    }

    pub(super) fn find(&self, name: &str) -> Result<usize> {
        let index = self.graph.kernels.iter().position(|kernel| kernel.name == name);
        index.ok_or_else(|| GraphError::invalid(name, "the graph has no such kernel"))
    }
}

/// Each kernel's pacing, and its code for each kind of tile that needs its own. A body is assembled
/// or linked once for each loop that it is given.
fn assemble(
    graph: &Graph,
    ends: &[Ends],
    chip: &'static Description,
) -> Result<(Vec<Vec<Module>>, Vec<Pacing>)> {
    let mut made: HashMap<_, Vec<Module>> = HashMap::new();
    let mut assemble = |kernel: &KernelSpec, runs_ahead: bool, offsets: Offsets| -> Result<_> {
        let (body, name) = (&*kernel.code.0, &kernel.name);
        let call = match body {
            Body::Function(it) => Some(it.signature.bind(graph, kernel, &it.symbol)?),
            _ => None,
        };
        let mut modules = |pacing| -> Result<Vec<Module>> {
            let shape = Shape::of(graph, ends, kernel, pacing);
            let new = match made.entry((Arc::as_ptr(&kernel.code.0), shape, call.clone(), offsets))
            {
                Entry::Occupied(known) => return Ok(known.get().clone()),
                Entry::Vacant(new) => new,
            };
            let (_, shape, call, _) = new.key();
            let modules = match (body, call) {
                (Body::Assembly(body), _) => wrapper::assemble(chip, name, body, shape, offsets)?,
                (Body::Function(function), Some(call)) => {
                    function.link(chip, name, shape, call, offsets)?
                }
                _ => Vec::new(),
            };
            Ok(new.insert(modules).clone())
        };
        // Only assembling tells whether the body has variables.
        let guess = Pacing::of(kernel, false, runs_ahead);
        let first = modules(guess)?;
        let pacing = Pacing::of(kernel, first.iter().any(has_data), runs_ahead);
        Ok((if pacing == guess { first } else { modules(pacing)? }, pacing))
    };
    let (count, runs_ahead) = (graph.kernels.len(), graph.runs_ahead(ends));
    let (mut modules, mut pacings) = (vec![Vec::new(); count], vec![Pacing::Free; count]);
    for first in (0..count).filter(|&kernel| graph.starts_core(kernel)) {
        let mut offsets = Offsets::default();
        for kernel in graph.mates(first) {
            let spec = &graph.kernels[kernel];
            (modules[kernel], pacings[kernel]) = assemble(spec, runs_ahead[kernel], offsets)?;
            offsets = modules[kernel].first().map_or(offsets, |module| offsets.after(chip, module));
            if spec.turn.is_some() && u64::from(offsets.code) > chip.program_memory().0 {
                let (name, first) = (&spec.name, &graph.kernels[first].name);
                let detail =
                    format!("`{name}` does not fit on the core that it shares with `{first}`");
                return Err(GraphError::DoesNotFit {
                    resource: "program memory",
                    tile: None,
                    detail,
                });
            }
        }
    }
    Ok((modules, pacings))
}
