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
use super::variables::has_data;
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
        let (is_supported, takes_external) = match chip.generation() {
            Generation::Aie1 => (true, true),
            Generation::Aie2 | Generation::Aie2p => (chip.is_npu(), false),
        };
        if !takes_external {
            if !is_supported {
                let cause = "graphs are built only for AIE1 arrays and the NPUs";
                return Err(GraphError::invalid(chip.name(), cause));
            }
            let is_external = |kernel: &&KernelSpec| matches!(*kernel.code.0, Body::External(_));
            if let Some(kernel) = graph.kernels.iter().find(is_external) {
                let cause =
                    format!("on {chip} a kernel is assembly or Rust; it cannot be external");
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

/// Each kernel's code and pacing. A body is assembled once for each shape of loop that it is given.
fn assemble(
    graph: &Graph,
    ends: &[Ends],
    chip: &Description,
) -> Result<(Vec<Option<Module>>, Vec<Pacing>)> {
    let mut made = HashMap::new();
    let assemble = |(kernel, runs_ahead): (&KernelSpec, bool)| {
        let pacing = Pacing::of(kernel, false, runs_ahead);
        let Body::Assembly(body) = &*kernel.code.0 else { return Ok((None, pacing)) };
        let mut module = |pacing| -> Result<Module> {
            let shape = Shape::of(graph, ends, kernel, pacing);
            let module = match made.entry((Arc::as_ptr(&kernel.code.0), shape)) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => {
                    let module = wrapper::assemble(chip, &kernel.name, body, &new.key().1)?;
                    new.insert(module)
                }
            };
            Ok(module.clone())
        };
        // Only assembling tells whether the body has variables.
        let pacing = Pacing::of(kernel, has_data(&module(pacing)?), runs_ahead);
        Ok((Some(module(pacing)?), pacing))
    };
    graph.kernels.iter().zip(graph.runs_ahead(ends)).map(assemble).collect()
}
