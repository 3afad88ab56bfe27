//! Joins, splits and staging by the DMA of memory tiles, with no core.
//!
//! A relay has one FIFO on one side and its parts on the other. Each part has two buffers, a pair
//! of locks and a channel of its own. One more channel visits all the parts in turn.

use aie_hal::tile::{ChannelId, Description, Port, TileKind};
use aie_hal::{Bytes, Col, Direction, Row, TileId};

use super::check::Ends;
use super::node::{Argument, KernelSpec};
use super::place::usable_columns;
use super::{Graph, GraphError, Result};
use crate::handover::{Locking, Span, start_chain, start_empty};
use crate::routes::End;
use crate::{Builder, Resource};

pub(super) const DEPTH: u8 = 2;
const LOCKS: u8 = 2;

#[derive(Debug)]
pub(super) struct Relay {
    pub(super) tile: TileId,
    parts: Vec<Part>,
    /// For each argument, its channel and the first of its descriptors.
    channels: Vec<(ChannelId, u8)>,
}

#[derive(Debug)]
struct Part {
    /// Which argument carries this part alone.
    argument: usize,
    offset: u64,
    size: u64,
    first_lock: u8,
}

/// What has been given out in one memory tile.
#[derive(Clone, Copy, Default)]
struct Taken {
    memory: u64,
    locks: u8,
    channels: [u8; 2],
    /// Even channels reach one half of the descriptors, and odd channels the other.
    descriptors: [u8; 2],
}

/// A relay for each kernel that has no core, in the memory tile nearest to its peers that has room.
pub(super) fn place_relays(
    graph: &Graph,
    chip: &Description,
    ends: &[Ends],
    cores: &[TileId],
) -> Result<Vec<Relay>> {
    let (mut relays, mut taken) = (Vec::new(), vec![Taken::default(); chip.columns().into()]);
    let mut tiles = cores.to_vec();
    for (kernel, spec) in graph.kernels.iter().enumerate().skip(cores.len()) {
        let peers: Vec<TileId> =
            graph.peers(ends, kernel).filter_map(|peer| tiles.get(peer).copied()).collect();
        let mut choices: Vec<TileId> =
            usable_columns(chip).map(|col| TileId::new(Col(col), Row(1))).collect();
        // A memory tile's switch joins only channels of the same number to each other.
        choices.retain(|tile| !peers.contains(tile));
        choices.sort_by_key(|tile| {
            let wires = peers.iter().map(|peer| u32::from(peer.col.0.abs_diff(tile.col.0)));
            (wires.sum::<u32>(), taken[usize::from(tile.col.0)].channels)
        });
        let mut shortage = ("memory tiles", None);
        let relay = choices.into_iter().find_map(|tile| {
            let mut trial = taken[usize::from(tile.col.0)];
            let relay = trial.take(graph, chip, spec, tile);
            let relay = relay.map_err(|resource| shortage = (resource, Some(tile))).ok()?;
            taken[usize::from(tile.col.0)] = trial;
            Some(relay)
        });
        let relay = relay.ok_or_else(|| GraphError::DoesNotFit {
            resource: shortage.0,
            tile: shortage.1,
            detail: format!("no memory tile has room for `{}`", spec.name),
        })?;
        tiles.push(relay.tile);
        relays.push(relay);
    }
    Ok(relays)
}

fn direction(argument: &Argument) -> Direction {
    if matches!(argument, Argument::Write { .. }) { Direction::Mm2s } else { Direction::S2mm }
}

impl Taken {
    /// Makes the relay of `spec`, or names what there is too little of.
    fn take(
        &mut self,
        graph: &Graph,
        chip: &Description,
        spec: &KernelSpec,
        tile: TileId,
    ) -> Result<Relay, &'static str> {
        let (kind, last) = (TileKind::Memory, spec.arguments.len() - 1);
        let is_split = last > 1 && direction(&spec.arguments[1]) == Direction::Mm2s;
        let (own, mut channels) = (if is_split { 1..last + 1 } else { 0..last }, Vec::new());
        for (index, argument) in spec.arguments.iter().enumerate() {
            let count = &mut self.channels[direction(argument) as usize];
            if *count == chip.channels(kind) {
                return Err("DMA channels");
            }
            let channel = ChannelId::new(direction(argument), *count);
            *count += 1;
            let (half, bank) = (chip.descriptors(kind) / 2, channel.index % 2);
            let used = &mut self.descriptors[usize::from(bank)];
            channels.push((channel, bank * half + *used));
            *used += DEPTH * if own.contains(&index) { 1 } else { own.len() as u8 };
            if *used > half {
                return Err("descriptors");
            }
        }
        let mut parts = Vec::new();
        for argument in own {
            let size = graph.fifos[fifo(spec.arguments[argument])].bytes() as u64;
            parts.push(Part { argument, offset: self.memory, size, first_lock: self.locks });
            self.memory = self.memory.saturating_add(size.saturating_mul(DEPTH.into()));
            // Each part has a channel, and those run out long before the locks do.
            self.locks += LOCKS;
        }
        if self.memory > chip.data_memory(kind).0 {
            return Err("data memory");
        }
        Ok(Relay { tile, parts, channels })
    }
}

fn fifo(argument: Argument) -> usize {
    match argument {
        Argument::Read { view, .. } => view.fifo,
        Argument::Write { fifo: index, .. } | Argument::Parameter(index) => index,
    }
}

impl Relay {
    /// Where the stream of `argument` begins or ends.
    pub(super) fn end(&self, argument: usize) -> End {
        End { tile: self.tile, port: Port::dma(self.channels[argument].0.index) }
    }

    pub(super) fn lower(
        &self,
        builder: &mut Builder,
        graph: &Graph,
        spec: &KernelSpec,
    ) -> Result<()> {
        let name = |argument: usize| &graph.fifos[fifo(spec.arguments[argument])].name;
        for part in &self.parts {
            builder.configure(|array| start_empty(array, self.tile, part.first_lock, DEPTH))?;
            for lock in 0..LOCKS {
                let name = Locking::Counting.lock_name(name(part.argument), lock);
                builder.name(&name, self.tile, Resource::Lock(part.first_lock + lock))?;
            }
        }
        for (argument, &dma) in self.channels.iter().enumerate() {
            let spans = self.spans(graph, spec, argument);
            builder.configure(|array| start_chain(array, self.tile, dma, &spans))?;
            builder.name(name(argument), self.tile, Resource::Channel(dma.0))?;
        }
        Ok(())
    }

    /// One round of the channel of `argument`.
    fn spans(&self, graph: &Graph, spec: &KernelSpec, argument: usize) -> Vec<Span> {
        let whole = |part: &Part, buffer: u8| Span {
            offset: Bytes(part.offset + u64::from(buffer) * part.size),
            size: Bytes(part.size),
            first_lock: part.first_lock,
            buffer,
            packet: None,
        };
        if let Some(part) = self.parts.iter().find(|part| part.argument == argument) {
            return (0..DEPTH).map(|buffer| whole(part, buffer)).collect();
        }
        // A join may want only a run of each object that arrives.
        let wanted = |part: &Part, buffer: u8| match spec.arguments[part.argument] {
            Argument::Read { view, .. } => {
                let (span, size) = (whole(part, buffer), graph.fifos[view.fifo].element.size());
                let offset = Bytes(span.offset.0 + (view.start * size) as u64);
                Span { offset, size: Bytes((view.len * size) as u64), ..span }
            }
            _ => whole(part, buffer),
        };
        let round = |buffer| self.parts.iter().map(move |part| wanted(part, buffer));
        (0..DEPTH).flat_map(round).collect()
    }
}
