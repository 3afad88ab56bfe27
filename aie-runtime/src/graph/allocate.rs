//! Giving each FIFO its buffers, locks, descriptors and channels.

use std::collections::BTreeMap;
use std::ops::Range;

use aie_hal::tile::{ChannelId, Description, Generation, TileKind};
use aie_hal::{Col, Direction, TileId};

use super::check::{Ends, Terminal};
use super::node::Argument;
use super::place::reach;
use super::relay::{Relay, place_relays};
use super::route::Net;
use super::{Graph, GraphError, Result};
use crate::program::handover::Locking;
use crate::program::routes::End;
use crate::program::{ElementType, SymbolKind};

/// What the widest vector load needs.
const ALIGNMENT: usize = 32;
/// Accesses to different banks do not stall each other.
const BANKS: usize = 4;
/// A writer that sends by DMA fills one object while the other leaves.
const SENDING_DEPTH: usize = 2;

/// Equal buffers in one tile, used in turn.
#[derive(Debug)]
pub(super) struct Ring {
    pub(super) name: String,
    pub(super) kind: SymbolKind,
    pub(super) element: ElementType,
    pub(super) bytes: usize,
    pub(super) tile: TileId,
    pub(super) offsets: Vec<u32>,
    /// The first of a FIFO's locks.
    pub(super) first_lock: Option<u8>,
    /// The channel that fills or empties it, and the first of its descriptors.
    pub(super) dma: Option<(ChannelId, u8)>,
}

/// What a ring needs, before it has a tile.
struct Need {
    name: String,
    kind: SymbolKind,
    element: ElementType,
    bytes: usize,
    depth: usize,
    has_locks: bool,
    direction: Option<Direction>,
}

impl Need {
    fn plain(name: String, kind: SymbolKind, element: ElementType, bytes: usize) -> Self {
        Self { name, kind, element, bytes, depth: 1, has_locks: false, direction: None }
    }

    fn memory(&self) -> usize {
        self.bytes
            .checked_next_multiple_of(ALIGNMENT)
            .unwrap_or(usize::MAX)
            .saturating_mul(self.depth)
    }
}

/// What one kernel needs in its tile besides its arguments, in bytes.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Overhead {
    /// From the start of the tile's memory, for the code's own variables.
    pub(super) variables: usize,
    pub(super) table: usize,
    pub(super) zeros: usize,
}

/// One kernel's rings.
#[derive(Clone, Debug, Default)]
pub(super) struct KernelRings {
    pub(super) arguments: Vec<usize>,
    pub(super) table: Option<usize>,
    pub(super) zeros: Option<usize>,
}

/// A shim channel of the host's.
#[derive(Debug)]
pub(super) struct HostPort {
    pub(super) name: String,
    pub(super) fifo: usize,
    pub(super) col: Col,
    pub(super) channel: ChannelId,
}

#[derive(Debug)]
pub(super) struct Allocation {
    pub(super) rings: Vec<Ring>,
    pub(super) kernels: Vec<KernelRings>,
    /// Those of the kernels that have no core, in order.
    pub(super) relays: Vec<Relay>,
    pub(super) ports: Vec<HostPort>,
    pub(super) nets: Vec<Net>,
}

/// What has been given out in one tile.
#[derive(Default)]
struct Taken {
    variables: usize,
    memory: usize,
    locks: usize,
    descriptors: usize,
    /// In each direction, a bit for each channel.
    channels: [u8; 2],
    rings: Vec<usize>,
}

struct Allocator<'a> {
    graph: &'a Graph,
    chip: &'a Description,
    tiles: &'a [TileId],
    taken: BTreeMap<TileId, Taken>,
    done: Allocation,
}

pub(super) fn allocate(
    graph: &Graph,
    chip: &Description,
    ends: &[Ends],
    tiles: &[TileId],
    overheads: &[Overhead],
) -> Result<Allocation> {
    let kernels = graph.kernels.iter().map(|kernel| KernelRings {
        arguments: vec![0; kernel.arguments.len()],
        ..KernelRings::default()
    });
    let done = Allocation {
        rings: Vec::new(),
        kernels: kernels.collect(),
        relays: place_relays(graph, chip, ends, tiles)?,
        ports: Vec::new(),
        nets: Vec::new(),
    };
    let mut allocator = Allocator { graph, chip, tiles, taken: BTreeMap::new(), done };
    overheads
        .iter()
        .enumerate()
        .try_for_each(|(kernel, &overhead)| allocator.own_memory(kernel, overhead))?;

    // Every kernel has the pick of its own tile before any borrows from a neighbour's.
    let streamed: Vec<usize> =
        (0..ends.len()).filter(|&fifo| !allocator.share(fifo, &ends[fifo])).collect();
    let mut borrowers = Vec::new();
    for &fifo in &streamed {
        let terminals = ends[fifo].writer.iter().chain(&ends[fifo].readers);
        for &terminal in terminals.filter(|terminal| terminal.kernel < tiles.len()) {
            let need = allocator.streamed_need(fifo, terminal);
            match allocator.take_any(need, [tiles[terminal.kernel]].into_iter()) {
                Ok(ring) => {
                    allocator.done.kernels[terminal.kernel].arguments[terminal.argument] = ring
                }
                Err(need) => borrowers.push((terminal, need)),
            }
        }
    }
    for (terminal, need) in borrowers {
        allocator.done.kernels[terminal.kernel].arguments[terminal.argument] =
            allocator.take_near(terminal.kernel, need)?;
    }
    streamed.into_iter().try_for_each(|fifo| allocator.connect(fifo, &ends[fifo]))?;

    let Allocator { taken, mut done, .. } = allocator;
    let size = chip.data_memory(TileKind::Core).0 as usize;
    for tile in taken.values() {
        // Side by side they are known to fit.
        if !lay_out(&mut done.rings, tile, size, size / BANKS) {
            lay_out(&mut done.rings, tile, size, size);
        }
    }
    Ok(done)
}

/// Gives the tile's buffers their offsets, starting each in the next bank where there is room.
fn lay_out(rings: &mut [Ring], tile: &Taken, size: usize, bank: usize) -> bool {
    let mut free: Vec<Range<usize>> = Vec::from_iter(Some(tile.variables..size));
    let mut wishes = (0..size).step_by(bank).cycle();
    for &ring in &tile.rings {
        let bytes = rings[ring].bytes.next_multiple_of(ALIGNMENT);
        for (offset, wish) in rings[ring].offsets.iter_mut().zip(&mut wishes) {
            let from = |least: usize| {
                free.iter()
                    .enumerate()
                    .map(move |(gap, range)| (gap, range.start.max(least), range.end))
            };
            let Some((gap, start, end)) =
                from(wish).chain(from(0)).find(|&(_, start, end)| start + bytes <= end)
            else {
                return false;
            };
            free[gap].end = start;
            free.insert(gap + 1, start + bytes..end);
            *offset = start as u32;
        }
    }
    true
}

impl Allocator<'_> {
    /// The first thing that `tile` has too little of for `need`.
    fn shortage(&self, tile: TileId, need: &Need) -> Option<&'static str> {
        let (chip, kind) = (self.chip, TileKind::Core);
        let nothing = Taken::default();
        let taken = self.taken.get(&tile).unwrap_or(&nothing);
        match need.direction {
            _ if taken.memory.saturating_add(need.memory()) > chip.data_memory(kind).0 as usize => {
                Some("data memory")
            }
            _ if need.has_locks
                && self.locks(need).is_none_or(|n| taken.locks + n > chip.locks(kind).into()) =>
            {
                Some("locks")
            }
            Some(direction) if self.channel(taken, need, direction).is_none() => {
                Some("DMA channels")
            }
            Some(_) if taken.descriptors + need.depth > chip.descriptors(kind).into() => {
                Some("descriptors")
            }
            _ => None,
        }
    }

    fn locks(&self, need: &Need) -> Option<usize> {
        Locking::of(self.chip).locks(need.depth)
    }

    /// A free channel for `need`. After AIE1, a FIFO's two ends in one tile need the same number.
    fn channel(&self, taken: &Taken, need: &Need, direction: Direction) -> Option<ChannelId> {
        let is_fussy = self.chip.generation() != Generation::Aie1;
        let rings = taken.rings.iter().map(|&ring| &self.done.rings[ring]);
        let other_ends = rings
            .filter(|ring| is_fussy && ring.name == need.name)
            .filter_map(|ring| ring.dma.filter(|(other, _)| other.direction != direction));
        let mut free = (0..self.chip.channels(TileKind::Core)).filter(|&index| {
            taken.channels[direction as usize] & 1 << index == 0
                && other_ends.clone().all(|(other, _)| other.index == index)
        });
        // Senders start from the far end, where a receiver's number is most likely still free.
        let index =
            if is_fussy && direction == Direction::Mm2s { free.next_back() } else { free.next() };
        index.map(|index| ChannelId::new(direction, index))
    }

    /// Makes a ring in the first of `homes` that has what it needs.
    fn take_any(
        &mut self,
        need: Need,
        mut homes: impl Iterator<Item = TileId>,
    ) -> Result<usize, Need> {
        let Some(tile) = homes.find(|&tile| self.shortage(tile, &need).is_none()) else {
            return Err(need);
        };
        let nothing = Taken::default();
        let channel = need.direction.and_then(|direction| {
            self.channel(self.taken.get(&tile).unwrap_or(&nothing), &need, direction)
        });
        let locks = self.locks(&need).filter(|_| need.has_locks);
        let taken = self.taken.entry(tile).or_default();
        taken.memory += need.memory();
        let Need { name, kind, element, bytes, depth, .. } = need;
        let advance = |count: &mut usize, by: usize| std::mem::replace(count, *count + by) as u8;
        let first_lock = locks.map(|locks| advance(&mut taken.locks, locks));
        let dma = channel.map(|channel| {
            taken.channels[channel.direction as usize] |= 1 << channel.index;
            (channel, advance(&mut taken.descriptors, depth))
        });
        taken.rings.push(self.done.rings.len());
        self.done.rings.push(Ring {
            name,
            kind,
            element,
            bytes,
            tile,
            offsets: vec![0; depth],
            first_lock,
            dma,
        });
        Ok(self.done.rings.len() - 1)
    }

    fn take_near(&mut self, kernel: usize, need: Need) -> Result<usize> {
        let tile = self.tiles[kernel];
        self.take_any(need, reach(self.chip, tile)).map_err(|need| self.refusal(kernel, &need))
    }

    fn refusal(&self, kernel: usize, need: &Need) -> GraphError {
        let (tile, name) = (self.tiles[kernel], &self.graph.kernels[kernel].name);
        GraphError::DoesNotFit {
            resource: self.shortage(tile, need).unwrap_or("data memory"),
            tile: Some(tile),
            detail: format!(
                "kernel `{name}` needs {} x {} bytes for `{}`, and no tile that it reaches has room",
                need.depth, need.bytes, need.name
            ),
        }
    }

    /// What no other kernel's needs may crowd out: variables, table, zeros and parameters.
    fn own_memory(&mut self, kernel: usize, overhead: Overhead) -> Result<()> {
        let (graph, tile) = (self.graph, self.tiles[kernel]);
        let spec = &graph.kernels[kernel];
        let plain = |what, bytes| {
            Need::plain(
                format!("{}.{what}", spec.name),
                SymbolKind::Buffer,
                ElementType::U32,
                bytes,
            )
        };
        if overhead.variables != 0 {
            let need = plain("variables", overhead.variables);
            if self.shortage(tile, &need).is_some() {
                return Err(self.refusal(kernel, &need));
            }
            let variables = need.memory();
            self.taken.insert(tile, Taken { variables, memory: variables, ..Taken::default() });
        }
        let mut take = |need| {
            self.take_any(need, [tile].into_iter()).map_err(|need| self.refusal(kernel, &need))
        };
        let table =
            (overhead.table != 0).then(|| take(plain("table", overhead.table))).transpose()?;
        let zeros =
            (overhead.zeros != 0).then(|| take(plain("zeros", overhead.zeros))).transpose()?;
        let mut arguments = vec![0; spec.arguments.len()];
        for (ring, argument) in arguments.iter_mut().zip(&spec.arguments) {
            if let Argument::Parameter(index) = *argument {
                let parameter = &graph.parameters[index];
                *ring = take(Need::plain(
                    parameter.name.clone(),
                    SymbolKind::Parameter,
                    parameter.element,
                    parameter.bytes.len(),
                ))?;
            }
        }
        self.done.kernels[kernel] = KernelRings { arguments, table, zeros };
        Ok(())
    }

    fn fifo_need(
        &self,
        fifo: usize,
        name: String,
        terminal: Terminal,
        direction: Option<Direction>,
    ) -> Need {
        let spec = &self.graph.fifos[fifo];
        let depth = spec.depth.map_or(self.graph.argument(terminal).history() + 2, usize::from);
        let depth =
            if direction == Some(Direction::Mm2s) { depth.min(SENDING_DEPTH) } else { depth };
        Need {
            name,
            kind: SymbolKind::Buffer,
            element: spec.element,
            bytes: spec.bytes(),
            depth,
            has_locks: true,
            direction,
        }
    }

    fn streamed_need(&self, fifo: usize, terminal: Terminal) -> Need {
        let direction = match self.graph.argument(terminal) {
            Argument::Write(_) => Direction::Mm2s,
            _ => Direction::S2mm,
        };
        self.fifo_need(fifo, self.graph.fifos[fifo].name.clone(), terminal, Some(direction))
    }

    /// Puts a FIFO between two kernels in a memory that both reach, if there is one with room.
    fn share(&mut self, fifo: usize, ends: &Ends) -> bool {
        let (Some(writer), &[reader], []) =
            (ends.writer, &ends.readers[..], &self.graph.fifos[fifo].to_host[..])
        else {
            return false;
        };
        if writer.kernel.max(reader.kernel) >= self.tiles.len() {
            return false;
        }
        let writers = reach(self.chip, self.tiles[writer.kernel]);
        let homes = reach(self.chip, self.tiles[reader.kernel])
            .filter(|home| writers.clone().any(|other| other == *home));
        let need = self.fifo_need(fifo, self.graph.fifos[fifo].name.clone(), reader, None);
        let Ok(ring) = self.take_any(need, homes) else { return false };
        for Terminal { kernel, argument } in [writer, reader] {
            self.done.kernels[kernel].arguments[argument] = ring;
        }
        true
    }

    /// Finds the host's ports for a FIFO that goes by stream, and notes the route that it needs.
    fn connect(&mut self, fifo: usize, ends: &Ends) -> Result<()> {
        let end = |terminal: &Terminal| {
            if let Some(relay) = terminal.kernel.checked_sub(self.tiles.len()) {
                return self.done.relays[relay].end(terminal.argument);
            }
            let ring =
                &self.done.rings[self.done.kernels[terminal.kernel].arguments[terminal.argument]];
            End {
                tile: ring.tile,
                port: aie_hal::tile::Port::dma(ring.dma.map_or(0, |(channel, _)| channel.index)),
            }
        };
        let (writer, mut sinks): (_, Vec<End>) =
            (ends.writer.as_ref().map(end), ends.readers.iter().map(end).collect());
        let spec = &self.graph.fifos[fifo];
        let source = match writer {
            Some(source) => source,
            None => self.host_port(
                &spec.name,
                fifo,
                Direction::Mm2s,
                sinks.get(sinks.len() / 2).map_or(Col(0), |sink| sink.tile.col),
            )?,
        };
        for name in &spec.to_host {
            sinks.push(self.host_port(name, fifo, Direction::S2mm, source.tile.col)?);
        }
        self.done.nets.push(Net { name: spec.name.clone(), source, sinks });
        Ok(())
    }

    fn host_port(
        &mut self,
        name: &str,
        fifo: usize,
        direction: Direction,
        near: Col,
    ) -> Result<End> {
        let next = |col: Col| {
            let index = self
                .taken
                .get(&TileId::shim(col))
                .map_or(0, |taken| taken.channels[direction as usize].trailing_ones() as u8);
            let channel = ChannelId::new(direction, index);
            Some((col, channel, channel.shim_port()?))
        };
        let nearest = self
            .chip
            .shim_dma_columns()
            .filter_map(next)
            .min_by_key(|(col, ..)| col.0.abs_diff(near.0));
        let (col, channel, port) = nearest.ok_or_else(|| GraphError::DoesNotFit {
            resource: "shim DMA channels",
            tile: None,
            detail: format!("every {direction} channel is taken before port `{name}` has one"),
        })?;
        self.taken.entry(TileId::shim(col)).or_default().channels[direction as usize] |=
            1 << channel.index;
        self.done.ports.push(HostPort { name: name.into(), fifo, col, channel });
        Ok(End { tile: TileId::shim(col), port })
    }
}
