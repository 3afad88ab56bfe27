//! Placing, allocating and routing, again and again until the graph fits.

use std::ops::RangeInclusive;

use aie_hal::TileId;
use aie_hal::tile::{Description, TileKind};

use super::allocate::{Allocation, Overhead, SENDING_DEPTH, allocate};
use super::check::{Ends, Terminal};
use super::code::Body;
use super::multiplex::{Congested, Multiplex};
use super::pacing::Pacing;
use super::place::{Spacing, span, usable_columns};
use super::route::{Congestion, route};
use super::switching::{Junction, assign_arbiters};
use super::variables::module_for;
use super::{Graph, GraphError, Result, wrapper};
use crate::Module;

#[derive(Clone, Copy)]
pub(super) struct Fitter<'a> {
    pub(super) graph: &'a Graph,
    pub(super) chip: &'static Description,
    pub(super) ends: &'a [Ends],
    pub(super) modules: &'a [Vec<Module>],
    pub(super) pacings: &'a [Pacing],
}

/// A placement, and how far it has come.
struct Attempt {
    tiles: Vec<TileId>,
    allocation: Allocation,
    routes: Result<Vec<Junction>, Congestion>,
}

impl Fitter<'_> {
    /// Tries circuits alone at every spacing, before packets at any.
    pub(super) fn fit(&self) -> Result<(Vec<TileId>, Allocation, Vec<Junction>)> {
        let (mut crowded, mut failure) = (Vec::new(), None);
        for spacing in Spacing::choices(self.graph, self.chip) {
            let claims = |kernel, tile| self.claims(kernel, tile);
            let tiles = match self.graph.place(self.chip, self.ends, spacing, claims) {
                Ok(tiles) => tiles,
                // Too few cores at this spacing is not why a denser one failed.
                Err(error) => {
                    failure.get_or_insert(error);
                    continue;
                }
            };
            // If all kernels are pinned, the spacing changes nothing.
            if crowded.last().is_some_and(|last: &Attempt| last.tiles == tiles) {
                continue;
            }
            match self.attempt(tiles, &[]) {
                Ok(Attempt { tiles, allocation, routes: Ok(junctions) }) => {
                    return Ok((tiles, allocation, junctions));
                }
                Ok(attempt) => crowded.push(attempt),
                Err(error) => failure = Some(error),
            }
        }
        for attempt in crowded {
            match self.share_wires(attempt) {
                Ok(fitted) => return Ok(fitted),
                Err(error) => failure = Some(error),
            }
        }
        Err(failure.unwrap_or_else(|| GraphError::invalid("graph", "it cannot be placed")))
    }

    /// Multiplexes more and more FIFOs, until they have routes or none is left to multiplex.
    fn share_wires(
        &self,
        mut attempt: Attempt,
    ) -> Result<(Vec<TileId>, Allocation, Vec<Junction>)> {
        let (Self { graph, chip, ends, .. }, mut multiplexes, mut pairs) = (*self, Vec::new(), 2);
        loop {
            let Attempt { tiles, allocation, routes } = attempt;
            let congestion = match routes {
                Ok(mut junctions) => {
                    assign_arbiters(&mut junctions)?;
                    return Ok((tiles, allocation, junctions));
                }
                Err(congestion) => congestion,
            };
            let congested = Congested { graph, chip, ends, tiles: &tiles, nets: &allocation.nets };
            let refusal = || congestion.explain(&allocation.nets, |fifo| &graph.fifos[fifo].name);
            if !congested.merge(&congestion.crowded, pairs, &mut multiplexes) {
                return Err(refusal());
            }
            // If the multiplexes find no memory, it is still wires that the graph lacks.
            attempt = self.attempt(tiles, &multiplexes).map_err(|_| refusal())?;
            pairs = pairs.saturating_mul(2).min(ends.len());
        }
    }

    fn attempt(&self, tiles: Vec<TileId>, multiplexes: &[Multiplex]) -> Result<Attempt> {
        let overheads: Vec<Overhead> =
            tiles.iter().enumerate().map(|(kernel, &tile)| self.overhead(kernel, tile)).collect();
        let allocation =
            allocate(self.graph, self.chip, self.ends, &tiles, &overheads, multiplexes)?;

        // A design owns every column that it touches, so routes stay within them if they can.
        let (first, last) = columns(&tiles, &allocation).into_inner();
        let (west, east) = usable_columns(self.chip).into_inner();
        let wider = first.saturating_sub(2).max(west)..=(last + 2).min(east);
        let routes = route(self.chip, &allocation.nets, first..=last).or_else(|congestion| {
            if wider == (first..=last) {
                Err(congestion)
            } else {
                route(self.chip, &allocation.nets, wider)
            }
        });
        Ok(Attempt { tiles, allocation, routes })
    }

    /// The other tiles whose memory `kernel` fills if it runs on `tile`, or why it cannot run there.
    fn claims(&self, kernel: usize, tile: TileId) -> Result<Vec<TileId>, &'static str> {
        let variables = self.variables(kernel, tile);
        let variables =
            variables.ok_or("its variables have addresses outside its own tile's memory")?;
        let arguments = self.graph.mates(kernel).flat_map(|it| &self.graph.kernels[it].arguments);
        let parameters = arguments.filter(|it| it.fifo().is_none());
        let largest = parameters.map(|argument| self.graph.bytes(argument)).max().unwrap_or(0);
        if largest <= self.chip.data_memory(TileKind::Core).0 as usize {
            return Ok(Vec::new());
        }
        let homes = span(self.chip, tile, largest, variables != 0);
        let homes = homes.ok_or("its parameter is too large for the memories within reach")?;
        Ok(homes.into_iter().filter(|&home| home != tile).collect())
    }

    /// How far the variables of the kernel's core reach into the memory of `tile`, if they lie there.
    fn variables(&self, kernel: usize, tile: TileId) -> Option<usize> {
        self.graph.mates(kernel).try_fold(0, |most, mate| match &self.modules[mate][..] {
            [] => Some(most),
            modules => module_for(self.chip, modules, tile).map(|(_, end)| end.max(most)),
        })
    }

    fn overhead(&self, kernel: usize, tile: TileId) -> Overhead {
        let (spec, pacing) = (&self.graph.kernels[kernel], self.pacings[kernel]);
        match *spec.code.0 {
            Body::Assembly(_) | Body::Function(_) => {}
            Body::External(bytes) => {
                return Overhead { variables: bytes as usize, ..Overhead::default() };
            }
            _ => return Overhead { pacing, ..Overhead::default() },
        }
        let depth = |argument: usize| {
            let depth = |fifo: usize| self.ends[fifo].depth(Terminal { kernel, argument });
            spec.arguments[argument].fifo().map_or(1, |fifo| depth(fifo).max(SENDING_DEPTH))
        };
        let reaching_back = spec.arguments.iter().filter(|argument| argument.sees_zeros());
        let zeros = reaching_back.map(|argument| self.graph.bytes(argument)).max().unwrap_or(0);
        Overhead {
            variables: self.variables(kernel, tile).unwrap_or(0),
            table: wrapper::table_bytes(&spec.arguments, depth),
            zeros,
            pacing,
        }
    }
}

fn columns(tiles: &[TileId], allocation: &Allocation) -> RangeInclusive<u8> {
    let used =
        tiles.iter().chain(allocation.rings.iter().map(|ring| &ring.tile)).map(|tile| tile.col.0);
    let used = used.chain(allocation.ports.iter().map(|port| port.col.0));
    used.clone().min().unwrap_or(0)..=used.max().unwrap_or(0)
}
