//! Giving each FIFO its buffers, locks, descriptors and channels.

use std::collections::BTreeMap;
use std::ops::Range;

use aie_hal::tile::{ChannelId, Description, Generation, TileKind};
use aie_hal::{Col, Direction, TileId};

use super::check::{Ends, Terminal};
use super::multiplex::Multiplex;
use super::node::Argument;
use super::pacing::Pacing;
use super::place::reach;
use super::relay::{Relay, place_relays};
use super::route::{Flow, Net};
use super::{Graph, GraphError, Result};
use crate::dataflow::Pace;
use crate::handover::Locking;
use crate::routes::End;
use crate::{ElementType, SymbolKind};

/// Accesses to different banks do not stall each other.
const BANKS: usize = 4;
/// A writer that sends by DMA fills one object while the other leaves.
pub(super) const SENDING_DEPTH: usize = 2;

/// What the widest vector load needs.
fn alignment(chip: &Description) -> usize {
    match chip.generation() {
        Generation::Aie1 | Generation::Aie2 => 32,
        Generation::Aie2p => 64,
    }
}

/// Equal buffers in one tile, used in turn.
#[derive(Debug)]
pub(super) struct Ring {
    pub(super) name: String,
    pub(super) kind: SymbolKind,
    pub(super) element: ElementType,
    pub(super) bytes: usize,
    pub(super) tile: TileId,
    pub(super) offsets: Vec<u32>,
    /// How far past an aligned offset each buffer starts, so that its reader's part is aligned.
    skew: usize,
    /// The first of a FIFO's locks.
    pub(super) first_lock: Option<u8>,
    /// The chain that fills or empties it.
    chain: Option<usize>,
}

/// A channel that goes round the buffers of one ring, or of a multiplex's rings in turn.
#[derive(Debug)]
pub(super) struct Chain {
    pub(super) tile: TileId,
    pub(super) channel: ChannelId,
    pub(super) first_slot: u8,
    pub(super) rings: Range<usize>,
}

/// What a ring needs, before it has a tile.
struct Need {
    name: String,
    kind: SymbolKind,
    element: ElementType,
    bytes: usize,
    skew: usize,
    depth: usize,
    has_locks: bool,
    direction: Option<Direction>,
}

impl Need {
    fn plain(name: String, kind: SymbolKind, element: ElementType, bytes: usize) -> Self {
        Self { name, kind, element, bytes, skew: 0, depth: 1, has_locks: false, direction: None }
    }

    fn memory(&self, chip: &Description) -> usize {
        self.bytes
            .saturating_add(self.skew)
            .checked_next_multiple_of(alignment(chip))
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
    pub(super) pacing: Pacing,
}

/// One kernel's rings.
#[derive(Clone, Debug, Default)]
pub(super) struct KernelRings {
    pub(super) arguments: Vec<usize>,
    pub(super) table: Option<usize>,
    pub(super) zeros: Option<usize>,
    /// Its firing counter, and the words of its gate.
    pub(super) pace: Option<usize>,
    /// The lock of its gate, in its own tile.
    pub(super) gate: Option<u8>,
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
    pub(super) chains: Vec<Chain>,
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
    ends: &'a [Ends],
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
    multiplexes: &[Multiplex],
) -> Result<Allocation> {
    let kernels = graph.kernels.iter().map(|kernel| KernelRings {
        arguments: vec![0; kernel.arguments.len()],
        ..KernelRings::default()
    });
    let done = Allocation {
        rings: Vec::new(),
        chains: Vec::new(),
        kernels: kernels.collect(),
        relays: place_relays(graph, chip, ends, tiles)?,
        ports: Vec::new(),
        nets: Vec::new(),
    };
    let mut allocator = Allocator { graph, chip, ends, tiles, taken: BTreeMap::new(), done };
    overheads
        .iter()
        .enumerate()
        .try_for_each(|(kernel, &overhead)| allocator.own_memory(kernel, overhead))?;

    let streamed: Vec<usize> = (0..ends.len()).filter(|&fifo| !allocator.share(fifo)).collect();
    multiplexes.iter().try_for_each(|multiplex| allocator.send_together(multiplex))?;
    let is_multiplexed =
        |fifo: &usize| multiplexes.iter().any(|multiplex| multiplex.0.contains(fifo));

    // Every kernel has the pick of its own tile before any borrows from a neighbour's.
    let mut borrowers = Vec::new();
    for &fifo in &streamed {
        let writer = ends[fifo].writer.iter().filter(|_| !is_multiplexed(&fifo));
        for &terminal in writer.chain(&ends[fifo].readers).filter(|it| it.kernel < tiles.len()) {
            let need = [allocator.streamed_need(fifo, terminal)];
            match allocator.take_any(&need, [tiles[terminal.kernel]].into_iter()) {
                Some(ring) => allocator.give(terminal, ring),
                None => borrowers.push((terminal, need)),
            }
        }
    }
    for (terminal, need) in borrowers {
        let ring = allocator.take_any(&need, reach(chip, tiles[terminal.kernel]));
        allocator.give(terminal, ring.ok_or_else(|| allocator.refusal(terminal.kernel, &need))?);
    }
    streamed
        .iter()
        .filter(|fifo| !is_multiplexed(fifo))
        .try_for_each(|&fifo| allocator.connect(&[fifo]))?;
    multiplexes.iter().try_for_each(|multiplex| allocator.connect(&multiplex.0))?;

    let Allocator { taken, mut done, .. } = allocator;
    let size = chip.data_memory(TileKind::Core).0 as usize;
    for tile in taken.values() {
        // Side by side they are known to fit.
        if !lay_out(chip, &mut done.rings, tile, size, size / BANKS) {
            lay_out(chip, &mut done.rings, tile, size, size);
        }
    }
    Ok(done)
}

/// Gives the tile's buffers their offsets, starting each in the next bank where there is room.
fn lay_out(chip: &Description, rings: &mut [Ring], tile: &Taken, size: usize, bank: usize) -> bool {
    let mut free: Vec<Range<usize>> = Vec::from_iter(Some(tile.variables..size));
    let mut wishes = (0..size).step_by(bank).cycle();
    for &ring in &tile.rings {
        let skew = rings[ring].skew;
        let bytes = (skew + rings[ring].bytes).next_multiple_of(alignment(chip));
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
            *offset = (start + skew) as u32;
        }
    }
    true
}

impl Allocator<'_> {
    /// The first thing that `tile` has too little of for `needs`, which share any channel.
    fn shortage(&self, tile: TileId, needs: &[Need]) -> Option<&'static str> {
        let (chip, kind) = (self.chip, TileKind::Core);
        let nothing = Taken::default();
        let taken = self.taken.get(&tile).unwrap_or(&nothing);
        let total = |taken, of: &dyn Fn(&Need) -> usize| {
            needs.iter().map(of).fold(taken, usize::saturating_add)
        };
        match needs[0].direction {
            _ if total(taken.memory, &|need| need.memory(chip))
                > chip.data_memory(kind).0 as usize =>
            {
                Some("data memory")
            }
            _ if total(taken.locks, &|need| self.locks(need)) > chip.locks(kind).into() => {
                Some("locks")
            }
            Some(_) if self.channel(taken, needs).is_none() => Some("DMA channels"),
            Some(_)
                if total(taken.descriptors, &|need| need.depth) > chip.descriptors(kind).into() =>
            {
                Some("descriptors")
            }
            _ => None,
        }
    }

    fn locks(&self, need: &Need) -> usize {
        match need.has_locks {
            true => Locking::of(self.chip).locks(need.depth).unwrap_or(usize::MAX),
            false => 0,
        }
    }

    /// A free channel for `needs`. After AIE1, a FIFO's two ends in one tile need the same number.
    fn channel(&self, taken: &Taken, needs: &[Need]) -> Option<ChannelId> {
        let (direction, must_match) =
            (needs[0].direction?, !self.chip.generation().has_full_crossbar());
        let rings = taken.rings.iter().map(|&ring| &self.done.rings[ring]);
        let other_ends = rings
            .filter(|ring| must_match && needs.iter().any(|need| need.name == ring.name))
            .filter_map(|ring| Some(self.done.chains[ring.chain?].channel))
            .filter(|other| other.direction != direction);
        let mut free = (0..self.chip.channels(TileKind::Core)).filter(|&index| {
            taken.channels[direction as usize] & 1 << index == 0
                && other_ends.clone().all(|other| other.index == index)
        });
        // Senders start from the far end, where a receiver's number is most likely still free.
        let index =
            if must_match && direction == Direction::Mm2s { free.next_back() } else { free.next() };
        index.map(|index| ChannelId::new(direction, index))
    }

    /// Makes a ring for each of `needs` in the first of `homes` that has room for all, and gives the
    /// number of the first ring.
    fn take_any(
        &mut self,
        needs: &[Need],
        mut homes: impl Iterator<Item = TileId>,
    ) -> Option<usize> {
        let tile = homes.find(|&tile| self.shortage(tile, needs).is_none())?;
        let mut taken = self.taken.remove(&tile).unwrap_or_default();
        let advance = |count: &mut usize, by: usize| std::mem::replace(count, *count + by) as u8;
        let first = self.done.rings.len();
        let chain = self.channel(&taken, needs).map(|channel| {
            taken.channels[channel.direction as usize] |= 1 << channel.index;
            let first_slot =
                advance(&mut taken.descriptors, needs.iter().map(|need| need.depth).sum());
            self.done.chains.push(Chain {
                tile,
                channel,
                first_slot,
                rings: first..first + needs.len(),
            });
            self.done.chains.len() - 1
        });
        for need @ &Need { kind, element, bytes, skew, depth, has_locks, .. } in needs {
            taken.memory += need.memory(self.chip);
            taken.rings.push(self.done.rings.len());
            let first_lock = has_locks.then(|| advance(&mut taken.locks, self.locks(need)));
            let (name, offsets) = (need.name.clone(), vec![0; depth]);
            self.done.rings.push(Ring {
                name,
                kind,
                element,
                bytes,
                tile,
                offsets,
                skew,
                first_lock,
                chain,
            });
        }
        self.taken.insert(tile, taken);
        Some(first)
    }

    fn give(&mut self, terminal: Terminal, ring: usize) {
        self.done.kernels[terminal.kernel].arguments[terminal.argument] = ring;
    }

    fn refusal(&self, kernel: usize, needs: &[Need]) -> GraphError {
        let (tile, name) = (self.tiles[kernel], &self.graph.kernels[kernel].name);
        GraphError::DoesNotFit {
            resource: self.shortage(tile, needs).unwrap_or("data memory"),
            tile: Some(tile),
            detail: format!(
                "kernel `{name}` needs {} x {} bytes for `{}`, and no tile that it reaches has room",
                needs[0].depth, needs[0].bytes, needs[0].name
            ),
        }
    }

    /// What no other kernel's needs may crowd out: variables, table, zeros, gate and parameters.
    fn own_memory(&mut self, kernel: usize, overhead: Overhead) -> Result<()> {
        let (graph, tile) = (self.graph, self.tiles[kernel]);
        let spec = &graph.kernels[kernel];
        let plain = |what, bytes| {
            Need::plain(
                format!("{}.__{what}", spec.name),
                SymbolKind::Buffer,
                ElementType::U32,
                bytes,
            )
        };
        if overhead.variables != 0 {
            let need = [plain("variables", overhead.variables)];
            if self.shortage(tile, &need).is_some() {
                return Err(self.refusal(kernel, &need));
            }
            let variables = need[0].memory(self.chip);
            self.taken.insert(tile, Taken { variables, memory: variables, ..Taken::default() });
        }
        // A kernel is the first to take anything in its own tile.
        let gate = (overhead.pacing == Pacing::Gated).then(|| {
            self.taken.entry(tile).or_default().locks = 1;
            0
        });
        let mut take = |need| {
            let need = [need];
            self.take_any(&need, [tile].into_iter()).ok_or_else(|| self.refusal(kernel, &need))
        };
        let table =
            (overhead.table != 0).then(|| take(plain("table", overhead.table))).transpose()?;
        let zeros =
            (overhead.zeros != 0).then(|| take(plain("zeros", overhead.zeros))).transpose()?;
        let pace = (overhead.pacing != Pacing::Free)
            .then(|| take(plain("firings", Pace::BYTES as usize)))
            .transpose()?;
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
        self.done.kernels[kernel] = KernelRings { arguments, table, zeros, pace, gate };
        Ok(())
    }

    fn fifo_need(&self, fifo: usize, depth: usize, direction: Option<Direction>) -> Need {
        let spec = &self.graph.fifos[fifo];
        let plain = Need::plain(spec.name.clone(), SymbolKind::Buffer, spec.element, spec.bytes());
        Need { depth, has_locks: true, direction, ..plain }
    }

    fn streamed_need(&self, fifo: usize, terminal: Terminal) -> Need {
        if self.ends[fifo].writer != Some(terminal) {
            let need = self.fifo_need(fifo, self.ends[fifo].depth(terminal), Some(Direction::S2mm));
            return Need { skew: self.skew(terminal), ..need };
        }
        let depth = self.graph.fifos[fifo].depth.map_or(usize::MAX, usize::from);
        self.fifo_need(fifo, depth.min(SENDING_DEPTH), Some(Direction::Mm2s))
    }

    /// How far past an aligned offset an object must start for the part of `reader` to be aligned.
    fn skew(&self, reader: Terminal) -> usize {
        let Argument::Read { view, .. } = self.graph.argument(reader) else { return 0 };
        let start = view.start.wrapping_mul(self.graph.fifos[view.fifo].element.size());
        start.wrapping_neg() % alignment(self.chip)
    }

    /// Puts a FIFO between two kernels in a memory that both reach, if there is one with room.
    fn share(&mut self, fifo: usize) -> bool {
        let ends = &self.ends[fifo];
        let (Some(writer), &[reader], []) =
            (ends.writer, &ends.readers[..], &self.graph.fifos[fifo].to_host[..])
        else {
            return false;
        };
        // One buffer cannot be aligned both for its writer and for a part that is not.
        if writer.kernel.max(reader.kernel) >= self.tiles.len() || self.skew(reader) != 0 {
            return false;
        }
        let writers = reach(self.chip, self.tiles[writer.kernel]);
        let homes = reach(self.chip, self.tiles[reader.kernel])
            .filter(|home| writers.clone().any(|other| other == *home));
        let need = [self.fifo_need(fifo, ends.depth(reader), None)];
        let Some(ring) = self.take_any(&need, homes) else { return false };
        self.give(writer, ring);
        self.give(reader, ring);
        true
    }

    /// Gives the writers of a multiplex their rings, all equally deep, and one channel.
    fn send_together(&mut self, multiplex: &Multiplex) -> Result<()> {
        let need = |&fifo: &usize| self.fifo_need(fifo, SENDING_DEPTH, Some(Direction::Mm2s));
        let needs: Vec<Need> = multiplex.0.iter().map(need).collect();
        let writers: Vec<Terminal> =
            multiplex.0.iter().filter_map(|&it| self.ends[it].writer).collect();
        let homes = multiplex.homes(self.chip, self.ends, self.tiles).into_iter();
        let first =
            self.take_any(&needs, homes).ok_or_else(|| self.refusal(writers[0].kernel, &needs))?;
        (first..).zip(writers).for_each(|(ring, writer)| self.give(writer, ring));
        Ok(())
    }

    /// Where the stream of `terminal` begins or ends.
    fn end(&self, terminal: Terminal) -> End {
        if let Some(relay) = terminal.kernel.checked_sub(self.tiles.len()) {
            return self.done.relays[relay].end(terminal.argument);
        }
        let ring =
            &self.done.rings[self.done.kernels[terminal.kernel].arguments[terminal.argument]];
        let channel = ring.chain.map_or(0, |chain| self.done.chains[chain].channel.index);
        End { tile: ring.tile, port: aie_hal::tile::Port::dma(channel) }
    }

    /// Finds the host's ports for FIFOs that have one sender, and notes the net that they need.
    fn connect(&mut self, fifos: &[usize]) -> Result<()> {
        let (graph, ends, first) = (self.graph, self.ends, fifos[0]);
        let source = match &ends[first] {
            Ends { writer: Some(writer), .. } => self.end(*writer),
            Ends { readers, .. } => {
                let middle = readers.get(readers.len() / 2).map(|&reader| self.end(reader));
                let near = middle.map_or(Col(0), |sink| sink.tile.col);
                self.host_port(&graph.fifos[first].name, first, Direction::Mm2s, near)?
            }
        };
        let mut flows = Vec::new();
        for &fifo in fifos {
            let mut sinks: Vec<End> = ends[fifo].readers.iter().map(|&it| self.end(it)).collect();
            for name in &graph.fifos[fifo].to_host {
                sinks.push(self.host_port(name, fifo, Direction::S2mm, source.tile.col)?);
            }
            flows.push(Flow { fifo, sinks });
        }
        self.done.nets.push(Net { source, flows });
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
