//! Relays: joins, splits and storage by DMA alone, in memory tiles or in any core's tile.
//!
//! A relay's output is a row of *segments*, each with its own buffers and locks. A tile takes as
//! many neighbouring segments as it can, with a channel to fill each and one that visits them in
//! turn. If that takes several tiles, their streams are the segments of the next level, until one is
//! left. Those levels hold only chunks, and the simulation counts on no room in them.

use std::cmp::Reverse;
use std::sync::Arc;

use aie_hal::tile::TileKind;
use aie_hal::{Direction, Row, TileId};

use super::allocate::Allocator;
use super::chain::{Move, Plan};
use super::check::Terminal;
use super::inventory::{Grant, Request, Ring, Shortage};
use super::node::Argument;
use super::order::Order;
use super::place::{distance, usable_columns};
use super::route::{Flow, Net};
use super::segment::{Segment, Source};
use super::{GraphError, Result};
use crate::handover::Locking;

/// The depths of a chunk's ring to try, each with the share of a memory that one chunk may take.
const CHUNKINGS: [(usize, usize); 3] = [(2, 4), (2, 16), (1, 2)];

/// What a relay does with its arguments.
#[derive(Debug)]
pub(super) enum Duty {
    /// Sends what it reads, end to end, each in its order if it has one.
    Gather(Vec<Option<Order>>),
    /// Cuts what it reads into what it writes.
    Scatter,
    /// Sends these bytes for ever.
    Emit(Arc<[u8]>),
}

impl<'a> Allocator<'a> {
    /// Gives every relay its tiles. Wide ones choose first, since they need a tile with much free.
    pub(super) fn place_relays(&mut self) -> Result<()> {
        let graph = self.graph;
        let mut relays = Vec::from_iter(self.tiles.len()..graph.kernels.len());
        relays.sort_by_key(|&relay| Reverse(graph.kernels[relay].arguments.len()));
        for relay in relays {
            let placed = match graph.kernels[relay].duty.as_deref() {
                Some(Duty::Gather(orders)) => {
                    let held = |(argument, order): (_, &'a Option<Order>)| {
                        self.held(Terminal { kernel: relay, argument }, order.as_ref())
                    };
                    let segments = orders.iter().enumerate().flat_map(held).collect();
                    self.gather(relay, segments)
                }
                Some(Duty::Emit(bytes)) => self.gather(relay, self.constants(relay, bytes)),
                _ => self.scatter(relay),
            };
            let tile = placed.map_err(|(resource, tile)| GraphError::DoesNotFit {
                resource,
                tile,
                detail: format!("no tile has room for `{}`", graph.kernels[relay].name),
            })?;
            self.sites[relay] = Some(tile);
        }
        Ok(())
    }

    /// Joins `level` into the relay's last argument, and gives the tile that sends it.
    fn gather(&mut self, relay: usize, mut level: Vec<Segment<'a>>) -> Result<TileId, Lack> {
        let last = self.graph.kernels[relay].arguments.len() - 1;
        let fifo = self.graph.kernels[relay].arguments[last].fifo().unwrap_or(0);
        loop {
            let (mut rest, mut next) = (&level[..], Vec::new());
            while let [first, others @ ..] = rest {
                if first.is_stream() && others.is_empty() {
                    next.push(first.clone());
                    break;
                }
                let descending = next.iter().chain(rest).filter(|it| self.is_from_core(it)).count();
                let (count, sent) = self.pack(relay, fifo, rest, next.is_empty(), descending)?;
                next.push(sent);
                rest = &rest[count..];
            }
            if let [Segment { source: Source::Stream(end, _), .. }] = next[..] {
                self.done.kernels[relay].ends[last].push(end);
                return Ok(end.tile);
            }
            level = next;
        }
    }

    pub(super) fn is_from_core(&self, segment: &Segment<'_>) -> bool {
        segment.origin.is_some_and(|tile| self.chip.kind(tile) == Some(TileKind::Core))
    }

    /// Gives a tile to as many of the first `segments` as one can take. Returns that number, and the
    /// stream that they become. `descending` streams of this level come from cores' tiles.
    fn pack(
        &mut self,
        relay: usize,
        fifo: usize,
        segments: &[Segment<'a>],
        is_first: bool,
        descending: usize,
    ) -> Result<(usize, Segment<'a>), Lack> {
        let (chip, mut lack) = (self.chip, None);
        let wires: usize =
            self.tiles_of(TileKind::Memory).map(|it| self.inventory.room_from_above(it)).sum();
        // Streams that are too many to come down must first be joined among the cores.
        let kinds = match descending > wires && segments.len() > 1 {
            true => [TileKind::Core, TileKind::Memory],
            false => [TileKind::Memory, TileKind::Core],
        };
        let least = 1 + usize::from(segments[0].is_stream());
        for kind in kinds.into_iter().filter(|&kind| chip.data_memory(kind).0 != 0) {
            for count in (least..=segments.len().min(chip.channels(kind).into())).rev() {
                let (group, is_last) = (&segments[..count], is_first && count == segments.len());
                let stream = if is_last { fifo } else { self.next_stream };
                let origins = group.iter().filter_map(|segment| segment.origin);
                let mut homes = self.homes(relay, kind, origins.collect());
                if self.needs_starting(group) {
                    homes.retain(|home| !self.tiles.contains(home));
                }
                for chunking in &CHUNKINGS[..if group[0].is_stream() { CHUNKINGS.len() } else { 1 }]
                {
                    let Some(request) = self.request(relay, group, (fifo, stream), kind, *chunking)
                    else {
                        continue;
                    };
                    match self.inventory.take_any(&request, homes.iter().copied()) {
                        Ok(grant) => {
                            return Ok((count, self.wire(relay, fifo, group, grant, stream)));
                        }
                        Err(shortage) if lack.is_none() || kind == kinds[0] => {
                            lack = Some((shortage, homes.first().copied()));
                        }
                        Err(_) => {}
                    }
                }
            }
        }
        Err(lack.unwrap_or(("descriptors", None)))
    }

    /// Whether `group` is constants that must wait for their tile's core. Binary locks are freed
    /// at the very end of loading, which would lose whatever had been sent by then.
    pub(super) fn needs_starting(&self, group: &[Segment<'_>]) -> bool {
        matches!(group[0].source, Source::Constant(_)) && Locking::of(self.chip) == Locking::Binary
    }

    fn tiles_of(&self, kind: TileKind) -> impl Iterator<Item = TileId> + use<'a> {
        let (chip, columns) = (self.chip, usable_columns(self.chip));
        chip.tiles().filter(move |&it| chip.kind(it) == Some(kind) && columns.contains(&it.col.0))
    }

    /// The tiles of `kind`, the nearest to `origins` first, or else to the relay's other peers.
    fn homes(&self, relay: usize, kind: TileKind, mut origins: Vec<TileId>) -> Vec<TileId> {
        if origins.is_empty() {
            origins.extend(self.graph.peers(self.ends, relay).filter_map(|peer| self.sites[peer]));
        }
        if origins.is_empty() {
            let first = self.sites.iter().flatten().next().map(|tile| tile.col);
            let col = first.or(self.chip.shim_dma_columns().next());
            origins.extend(col.map(|col| TileId::new(col, Row(0))));
        }
        let mut homes = Vec::from_iter(self.tiles_of(kind));
        homes.sort_by_cached_key(|&home| {
            let wires: u32 = origins.iter().map(|&origin| distance(origin, home)).sum();
            (wires, self.inventory.taken.get(&home).map_or(0, |taken| taken.rings.len()))
        });
        homes
    }

    /// Notes where the streams of `group` end, and gives the segment that the group has become.
    fn wire(
        &mut self,
        relay: usize,
        fifo: usize,
        group: &[Segment<'a>],
        grant: Grant,
        stream: usize,
    ) -> Segment<'a> {
        let mut chain = grant.chain;
        for segment in group.iter().filter(|it| !matches!(it.source, Source::Constant(_))) {
            let sink = self.inventory.chains[chain].end();
            chain += 1;
            match segment.source {
                Source::Held { argument, .. } => self.done.kernels[relay].ends[argument].push(sink),
                Source::Stream(source, _) => {
                    self.done
                        .nets
                        .push(Net { source, flows: vec![Flow { fifo, sinks: vec![sink] }] });
                }
                Source::Constant(_) => {}
            }
        }
        self.next_stream += 1;
        let (end, bytes) =
            (self.inventory.chains[chain].end(), group.iter().map(|it| it.bytes).sum());
        Segment { source: Source::Stream(end, stream), bytes, origin: Some(end.tile) }
    }

    /// A memory tile with a ring and a channel for each part, and one channel that fills them in turn.
    fn scatter(&mut self, relay: usize) -> Result<TileId, Lack> {
        let (graph, reader) = (self.graph, Terminal { kernel: relay, argument: 0 });
        let fifos = Vec::from_iter(
            graph.kernels[relay].arguments.iter().filter_map(|it| Argument::fifo(*it)),
        );
        let (whole, parts) = (fifos[0], &fifos[1..]);
        let depth = self.ends[whole].depth(reader);
        let visit = |part: usize, n| Move::linear(part, n, 0, graph.fifos[parts[part]].bytes());
        let fills = (0..depth).flat_map(|n| (0..parts.len()).map(move |part| visit(part, n)));
        let mut inflow =
            Plan::new(&graph.fifos[whole].name, Direction::S2mm, whole, fills.collect());
        inflow.is_from_core =
            self.ends[whole].writer.is_some_and(|it| it.kernel < self.tiles.len());
        let mut request = Request { rings: Vec::new(), plans: vec![inflow] };
        for (part, &fifo) in parts.iter().enumerate() {
            let moves = (0..depth).map(|n| visit(part, n)).collect();
            request.rings.push(Ring { kind: None, ..self.ring(fifo, depth) });
            request.plans.push(Plan::new(&graph.fifos[fifo].name, Direction::Mm2s, fifo, moves));
        }
        let homes = self.homes(relay, TileKind::Memory, Vec::new());
        let grant =
            self.inventory.take_any(&request, homes).map_err(|shortage| (shortage, None))?;
        let chains = &self.inventory.chains[grant.chain..];
        self.done.kernels[relay].ends = chains.iter().map(|chain| vec![chain.end()]).collect();
        Ok(chains[0].tile)
    }
}

/// What ran out, and in which tile.
type Lack = (Shortage, Option<TileId>);
