//! A graph that has been placed and routed.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use aie_hal::TileId;
use aie_hal::tile::{Description, Generation};

use super::allocate::Allocation;
use super::check::Ends;
use super::code::Body;
use super::expand::has_memory_tiles;
use super::fit::Fitter;
use super::multiplex::Multiplex;
use super::node::KernelSpec;
use super::pacing::Pacing;
use super::route::Net;
use super::switching::Junction;
use super::variables::{has_data, module_for};
use super::wrapper::{self, Shape};
use super::{Graph, GraphError, Result};
use crate::Module;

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
        let plain = graph.expanded(chip);
        let ends = plain.check()?;
        // The graph works without staging too, and may then fit where it does not with it.
        if has_memory_tiles(chip)
            && let mut staged = graph.expanded(chip)
            && staged.stage(chip)
            && let Ok(layout) = staged.check().and_then(|ends| Self::fit(staged, ends, chip))
        {
            return Ok(layout);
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
    pub fn tile(&self, kernel: &str) -> Result<TileId> {
        let index = self.find(kernel)?;
        Ok(match index.checked_sub(self.tiles.len()) {
            Some(relay) => self.allocation.relays[relay].tile,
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
    chip: &Description,
) -> Result<(Vec<Vec<Module>>, Vec<Pacing>)> {
    let mut made: HashMap<_, Vec<Module>> = HashMap::new();
    let assemble = |(kernel, runs_ahead): (&KernelSpec, bool)| {
        let (body, name) = (&*kernel.code.0, &kernel.name);
        let call = match body {
            Body::Function(it) => Some(it.signature.bind(graph, kernel, &it.symbol)?),
            _ => None,
        };
        let mut modules = |pacing| -> Result<Vec<Module>> {
            let shape = Shape::of(graph, ends, kernel, pacing);
            let new = match made.entry((Arc::as_ptr(&kernel.code.0), shape, call.clone())) {
                Entry::Occupied(known) => return Ok(known.get().clone()),
                Entry::Vacant(new) => new,
            };
            let (_, shape, call) = new.key();
            let modules = match (body, call) {
                (Body::Assembly(body), _) => vec![wrapper::assemble(chip, name, body, shape)?],
                (Body::Function(function), Some(call)) => function.link(chip, name, shape, call)?,
                _ => Vec::new(),
            };
            Ok(new.insert(modules).clone())
        };
        // Only assembling tells whether the body has variables.
        let has_data = modules(Pacing::of(kernel, false, runs_ahead))?.iter().any(has_data);
        let pacing = Pacing::of(kernel, has_data, runs_ahead);
        Ok((modules(pacing)?, pacing))
    };
    graph.kernels.iter().zip(graph.runs_ahead(ends)).map(assemble).collect()
}
