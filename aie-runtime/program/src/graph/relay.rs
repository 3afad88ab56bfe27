//! Relays: joins, splits and storage by DMA alone, in memory tiles or in any core's tile.
//!
//! A relay's output is a row of *segments*, each with its own buffers and locks. A tile takes as
//! many neighbouring segments as it can, with a channel to fill each and one that visits them in
//! turn. If that takes several tiles, their streams are the segments of the next level, until one is
//! left. Those levels hold only chunks, and the simulation counts on no room in them.
//!
//! A split is the same tree with every channel turned round.

use std::cmp::Reverse;
use std::sync::Arc;

use aie_hal::tile::TileKind;
use aie_hal::{Row, TileId};

use super::allocate::Allocator;
use super::check::Terminal;
use super::expand::storage;
use super::inventory::{Grant, Shortage};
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
                _ => self.gather(relay, self.outlets(relay)),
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

    pub(super) fn is_split(&self, relay: usize) -> bool {
        matches!(self.graph.kernels[relay].duty.as_deref(), Some(Duty::Scatter))
    }

    /// Joins `level` into the relay's whole FIFO, and gives the tile at which that is whole.
    fn gather(&mut self, relay: usize, mut level: Vec<Segment<'a>>) -> Result<TileId, Lack> {
        let arguments = &self.graph.kernels[relay].arguments;
        let whole = if self.is_split(relay) { 0 } else { arguments.len() - 1 };
        let fifo = arguments[whole].fifo().unwrap_or(0);
        loop {
            let (mut rest, mut next) = (&level[..], Vec::new());
            let from_cores = |all: &[Segment<'_>]| all.iter().filter(|it| it.is_from_core).count();
            let mut descending = from_cores(rest);
            while let [first, others @ ..] = rest {
                if first.is_stream() && others.is_empty() {
                    next.push(first.clone());
                    break;
                }
                let (count, sent) = self.pack(relay, fifo, rest, next.is_empty(), descending)?;
                descending =
                    descending - from_cores(&rest[..count]) + usize::from(sent.is_from_core);
                next.push(sent);
                rest = &rest[count..];
            }
            if let [Segment { source: Source::Stream(end, _), .. }] = next[..] {
                self.done.kernels[relay].ends[whole].push(end);
                return Ok(end.tile);
            }
            level = next;
        }
    }

    pub(super) fn is_core(&self, tile: Option<TileId>) -> bool {
        tile.is_some_and(|tile| self.chip.kind(tile) == Some(TileKind::Core))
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
        let stores = self.tiles_of(TileKind::Memory).iter();
        let wires: usize = stores.map(|&it| self.inventory.room_from_above(it)).sum();
        // Streams that are too many to come down must first be joined among the cores.
        let kinds = match descending > wires && segments.len() > 1 {
            true => [TileKind::Core, TileKind::Memory],
            false => [TileKind::Memory, TileKind::Core],
        };
        let least = 1 + usize::from(segments[0].is_stream());
        // A split also works with no relay, which is better than one that crowds out kernels.
        let is_split = self.is_split(relay);
        let suits = |&kind: &TileKind| kind == storage(chip) || !is_split && kind == TileKind::Core;
        for kind in kinds.into_iter().filter(suits) {
            for count in (least..=segments.len().min(chip.channels(kind).into())).rev() {
                let (group, is_last) = (&segments[..count], is_first && count == segments.len());
                let stream = if is_last { fifo } else { self.next_stream };
                let origins = group.iter().filter_map(|segment| segment.origin);
                let origins = origins.filter(|_| !(is_split && is_last));
                let mut homes = self.homes(relay, kind, origins.collect());
                if self.needs_starting(group) {
                    homes.retain(|home| !self.tiles.contains(home));
                }
                // A single chunk halves the rate, which no split is worth.
                let chunkings = CHUNKINGS.iter().filter(|(depth, _)| *depth > 1 || !is_split);
                for chunking in chunkings.take(if group[0].is_stream() { usize::MAX } else { 1 }) {
                    let Some(request) = self.request(relay, group, (fifo, stream), kind, *chunking)
                    else {
                        continue;
                    };
                    match self.inventory.take_any(&request, homes.iter().copied()) {
                        Ok(grant) => {
                            return Ok((count, self.wire(relay, group, grant, stream)));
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

    fn tiles_of(&self, kind: TileKind) -> &[TileId] {
        let (chip, columns) = (self.chip, usable_columns(self.chip));
        let suits = |&it: &TileId| chip.kind(it) == Some(kind) && columns.contains(&it.col.0);
        self.hosts[usize::from(kind == TileKind::Memory)]
            .get_or_init(|| chip.tiles().filter(suits).collect())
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
        let mut homes = self.tiles_of(kind).to_vec();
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
        group: &[Segment<'a>],
        grant: Grant,
        stream: usize,
    ) -> Segment<'a> {
        let (mut chain, is_split) = (grant.chain, self.is_split(relay));
        // Its inner streams go by the name of a FIFO that it writes, which no multiplex can take.
        let last = self.graph.kernels[relay].arguments.last();
        let fifo = last.and_then(|it| it.fifo()).unwrap_or(0);
        for segment in group.iter().filter(|it| !matches!(it.source, Source::Constant(_))) {
            let end = self.inventory.chains[chain].end();
            chain += 1;
            match segment.source {
                Source::Held { argument, .. } => self.done.kernels[relay].ends[argument].push(end),
                Source::Stream(other, _) => {
                    let [source, sink] = if is_split { [end, other] } else { [other, end] };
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
        let (source, origin) = (Source::Stream(end, stream), Some(end.tile));
        Segment { source, bytes, origin, is_from_core: !is_split && self.is_core(origin) }
    }
}

/// What ran out, and in which tile.
type Lack = (Shortage, Option<TileId>);
