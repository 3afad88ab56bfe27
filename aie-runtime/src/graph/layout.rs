//! A graph that has been placed and routed.

use std::ops::RangeInclusive;
use std::sync::Arc;

use aie_hal::TileId;
use aie_hal::elf::Space;
use aie_hal::tile::{Description, Generation};

use super::allocate::{Allocation, Overhead, allocate};
use super::check::Ends;
use super::code::Body;
use super::expand::has_memory_tiles;
use super::node::{Argument, KernelSpec};
use super::place::{Spacing, usable_columns};
use super::route::{Connection, route};
use super::{Graph, GraphError, Result, wrapper};
use crate::program::Module;

/// Where each kernel and buffer of a graph lies. The same graph always gets the same layout.
#[derive(Debug)]
pub struct Layout {
    /// As expanded for the chip.
    pub(super) graph: Graph,
    pub(super) chip: &'static Description,
    /// The tile of each kernel that runs on a core.
    pub(super) tiles: Vec<TileId>,
    /// Each kernel's machine code, where it has any yet.
    pub(super) modules: Vec<Option<Module>>,
    pub(super) allocation: Allocation,
    pub(super) connections: Vec<Connection>,
}

impl Layout {
    pub(super) fn of(graph: &Graph, chip: &'static Description) -> Result<Self> {
        if chip.generation() != Generation::Aie1 {
            if chip != Description::NPU1 {
                let cause = "graphs are built only for AIE1 arrays and npu1";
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
            && let Ok(layout) = staged.check().and_then(|ends| Self::fit(staged, &ends, chip))
        {
            return Ok(layout);
        }
        Self::fit(plain, &ends, chip)
    }

    fn fit(graph: Graph, ends: &[Ends], chip: &'static Description) -> Result<Self> {
        let modules = assemble(&graph, chip)?;
        let mut failure = None;
        for spacing in Spacing::ALL {
            match (attempt(&graph, chip, ends, &modules, spacing), failure.take()) {
                (Ok((tiles, allocation, connections)), _) => {
                    return Ok(Self { graph, chip, tiles, modules, allocation, connections });
                }
                // Too few cores at this spacing is not why the denser one failed.
                (Err(GraphError::DoesNotFit { resource: "cores", .. }), Some(earlier)) => {
                    return Err(earlier);
                }
                (Err(error), _) => failure = Some(error),
            }
        }
        Err(failure.unwrap_or_else(|| GraphError::invalid("graph", "it cannot be placed")))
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

/// Assembles each body once for each shape of arguments that it is given.
fn assemble(graph: &Graph, chip: &Description) -> Result<Vec<Option<Module>>> {
    let mut made: Vec<(&KernelSpec, Module)> = Vec::new();
    let mut modules = Vec::new();
    for kernel in &graph.kernels {
        let Body::Assembly(body) = &*kernel.code.0 else {
            modules.push(None);
            continue;
        };
        let is_like = |other: &KernelSpec| {
            Arc::ptr_eq(&other.code.0, &kernel.code.0)
                && wrapper::shapes(&other.arguments).eq(wrapper::shapes(&kernel.arguments))
        };
        let module = match made.iter().find(|(other, _)| is_like(other)) {
            Some((_, module)) => module.clone(),
            None => {
                let module = wrapper::assemble(chip, kernel, body, graph.frame)?;
                made.push((kernel, module.clone()));
                module
            }
        };
        modules.push(Some(module));
    }
    Ok(modules)
}

fn attempt(
    graph: &Graph,
    chip: &'static Description,
    ends: &[Ends],
    modules: &[Option<Module>],
    spacing: Spacing,
) -> Result<(Vec<TileId>, Allocation, Vec<Connection>)> {
    let variables = |kernel: usize, tile| {
        modules[kernel].as_ref().map_or(Some(0), |module| variable_bytes(chip, module, tile))
    };
    let tiles =
        graph.place(chip, ends, spacing, |kernel, tile| variables(kernel, tile).is_some())?;
    let overhead = |(index, kernel): (usize, &KernelSpec)| match *kernel.code.0 {
        Body::Assembly(_) => Overhead {
            variables: variables(index, tiles[index]).unwrap_or(0),
            ..wrapper_overhead(graph, ends, kernel)
        },
        Body::Relay => Overhead::default(),
        Body::External(bytes) => Overhead { variables: bytes as usize, ..Overhead::default() },
        #[cfg(feature = "virtual")]
        Body::Rust(_) => Overhead::default(),
    };
    let overheads: Vec<Overhead> =
        graph.kernels[..tiles.len()].iter().enumerate().map(overhead).collect();
    let allocation = allocate(graph, chip, ends, &tiles, &overheads)?;

    // A design owns every column that it touches, so routes stay within them if they can.
    let (first, last) = columns(&tiles, &allocation).into_inner();
    let (west, east) = usable_columns(chip).into_inner();
    let wider = first.saturating_sub(2).max(west)..=(last + 2).min(east);
    let connections = route(chip, &allocation.nets, first..=last)
        .or_else(|_| route(chip, &allocation.nets, wider))?;
    Ok((tiles, allocation, connections))
}

fn columns(tiles: &[TileId], allocation: &Allocation) -> RangeInclusive<u8> {
    let used =
        tiles.iter().chain(allocation.rings.iter().map(|ring| &ring.tile)).map(|tile| tile.col.0);
    let used = used.chain(allocation.ports.iter().map(|port| port.col.0));
    let used = used.chain(allocation.relays.iter().map(|relay| relay.tile.col.0));
    used.clone().min().unwrap_or(0)..=used.max().unwrap_or(0)
}

/// How far the module's variables reach into the memory of `tile`, if they all lie there.
fn variable_bytes(chip: &'static Description, module: &Module, tile: TileId) -> Option<usize> {
    let data = module.0.chunks.iter().filter(|chunk| chunk.space == Space::Data);
    let mut pieces = data.flat_map(|chunk| chunk.segment().pieces(chip, tile));
    pieces.try_fold(0, |end, piece| {
        piece
            .ok()
            .filter(|piece| piece.tile == tile)
            .map(|piece| end.max((piece.offset + piece.size) as usize))
    })
}

fn wrapper_overhead(graph: &Graph, ends: &[Ends], kernel: &KernelSpec) -> Overhead {
    // A writer may come to share its reader's buffers.
    let deepest = |fifo: usize| {
        let histories = ends[fifo].readers.iter().map(|&reader| graph.argument(reader).history());
        graph.fifos[fifo].depth.map_or(histories.max().unwrap_or(0) + 2, usize::from)
    };
    let table = wrapper::table_bytes(&kernel.arguments, |argument| match *argument {
        Argument::Read { view, .. } => deepest(view.fifo),
        Argument::Write(fifo) => deepest(fifo),
        Argument::Parameter(_) => 1,
    });
    let reaching_back = kernel
        .arguments
        .iter()
        .filter(|argument| argument.history() != 0)
        .map(|argument| graph.describe(argument));
    let zeros = reaching_back
        .map(|(_, element, len)| len.saturating_mul(element.size()))
        .max()
        .unwrap_or(0);
    Overhead { variables: 0, table, zeros }
}
