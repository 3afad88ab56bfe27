//! Giving each FIFO its buffers, locks, descriptors and channels.

use std::cell::OnceCell;

use aie_hal::tile::{ChannelId, Description, PacketHeader, Port, TileKind};
use aie_hal::{Col, Direction, TileId};

use super::banks::lay_out;
use super::chain::{Intake, Move, Plan};
use super::check::{Ends, Terminal};
use super::inventory::{Chain, Contents, Grant, Inventory, Request, Ring, Shortage, alignment};
use super::multiplex::Multiplex;
use super::node::Argument;
use super::pacing::Pacing;
use super::place::{reach, span};
use super::route::{Flow, Net};
use super::{Graph, GraphError, Result, Transport, View};
use crate::dataflow::Pace;
use crate::routes::End;
use crate::{ElementType, SymbolKind};

/// A writer that sends by DMA fills one object while the other leaves.
pub(super) const SENDING_DEPTH: usize = 2;

/// What one kernel needs in its tile besides its arguments, in bytes.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Overhead {
    /// From the start of the tile's memory, for the variables of all code on that core.
    pub(super) variables: usize,
    pub(super) table: usize,
    pub(super) zeros: usize,
    pub(super) pacing: Pacing,
}

/// One kernel's rings. A relay has only `ends`.
#[derive(Clone, Debug, Default)]
pub(super) struct KernelRings {
    pub(super) arguments: Vec<usize>,
    /// Where the stream of each argument begins or ends.
    pub(super) ends: Vec<Vec<End>>,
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

#[derive(Debug, Default)]
pub(super) struct Allocation {
    pub(super) rings: Vec<Ring>,
    pub(super) chains: Vec<Chain>,
    pub(super) kernels: Vec<KernelRings>,
    /// For each relay in order, the tile that sends its output.
    pub(super) relays: Vec<TileId>,
    pub(super) ports: Vec<HostPort>,
    pub(super) nets: Vec<Net>,
}

pub(super) struct Allocator<'a> {
    pub(super) graph: &'a Graph,
    pub(super) chip: &'static Description,
    pub(super) ends: &'a [Ends],
    /// The tile of each kernel that runs on a core.
    pub(super) tiles: &'a [TileId],
    /// The same, and then that of each relay that has been placed.
    pub(super) sites: Vec<Option<TileId>>,
    pub(super) inventory: Inventory<'a>,
    /// The tiles of cores and the memory tiles that a relay may use.
    pub(super) hosts: [OnceCell<Vec<TileId>>; 2],
    /// For each column, how many shim channels are in use in each direction.
    ports_taken: Vec<[u8; 2]>,
    /// The number for the next stream within a relay.
    pub(super) next_stream: usize,
    pub(super) done: Allocation,
}

pub(super) fn allocate(
    graph: &Graph,
    chip: &'static Description,
    ends: &[Ends],
    tiles: &[TileId],
    overheads: &[Overhead],
    multiplexes: &[Multiplex],
) -> Result<Allocation> {
    let kernels = graph.kernels.iter().map(|kernel| KernelRings {
        arguments: vec![0; kernel.arguments.len()],
        ends: vec![Vec::new(); kernel.arguments.len()],
        ..KernelRings::default()
    });
    let mut allocator = Allocator {
        graph,
        chip,
        ends,
        tiles,
        sites: (0..graph.kernels.len()).map(|kernel| tiles.get(kernel).copied()).collect(),
        inventory: Inventory::new(chip),
        hosts: Default::default(),
        ports_taken: vec![[0; 2]; chip.columns().into()],
        next_stream: ends.len(),
        done: Allocation { kernels: kernels.collect(), ..Allocation::default() },
    };
    allocator.own_memory(overheads)?;

    let carried = (0..ends.len()).filter(|&fifo| !graph.fifos[fifo].is_absorbed);
    let (carried, direct): (Vec<_>, Vec<_>) =
        carried.partition(|&fifo| graph.fifos[fifo].transport == Transport::Memory);
    direct.into_iter().try_for_each(|fifo| allocator.connect_cores(fifo))?;
    let streamed: Vec<usize> = carried.into_iter().filter(|&fifo| !allocator.share(fifo)).collect();
    multiplexes.iter().try_for_each(|multiplex| allocator.send_together(multiplex))?;
    let is_multiplexed =
        |fifo: &usize| multiplexes.iter().any(|multiplex| multiplex.0.contains(fifo));

    // Every kernel has the pick of its own tile before any borrows from a neighbour's.
    let mut borrowers = Vec::new();
    for &fifo in &streamed {
        let writer = ends[fifo].writer.iter().filter(|_| !is_multiplexed(&fifo));
        for &terminal in writer.chain(&ends[fifo].readers).filter(|it| it.kernel < tiles.len()) {
            let request = allocator.streaming(fifo, terminal);
            match allocator.inventory.take(tiles[terminal.kernel], &request) {
                Ok(grant) => allocator.give(terminal, grant),
                Err(_) => borrowers.push((terminal, request)),
            }
        }
    }
    borrowers
        .into_iter()
        .try_for_each(|(terminal, request)| allocator.borrow(terminal, &request))?;
    allocator.place_relays()?;
    streamed
        .iter()
        .filter(|fifo| !is_multiplexed(fifo))
        .try_for_each(|&fifo| allocator.connect(&[fifo]))?;
    multiplexes.iter().try_for_each(|multiplex| allocator.connect(&multiplex.0))?;

    allocator.done.ports.sort_by_cached_key(|port| {
        (graph.outputs.iter().position(|name| *name == port.name), port.fifo)
    });

    let Allocator { inventory: Inventory { taken, mut rings, chains, .. }, sites, done, .. } =
        allocator;
    for (&tile, taken) in &taken {
        let size = chip.kind(tile).map_or(0, |kind| chip.data_memory(kind).0);
        lay_out(chip, &mut rings, taken, size as usize);
    }
    let relays = sites[tiles.len()..].iter().flatten().copied().collect();
    Ok(Allocation { rings, chains, relays, ..done })
}

fn alone(ring: Ring) -> Request {
    Request { rings: vec![ring], plans: Vec::new() }
}

impl Allocator<'_> {
    /// Gives `terminal` the ring of `grant`, and the chain if there is one.
    fn give(&mut self, terminal: Terminal, grant: Grant) {
        let own = &mut self.done.kernels[terminal.kernel];
        own.arguments[terminal.argument] = grant.ring;
        own.ends[terminal.argument].extend(self.inventory.chains.get(grant.chain).map(Chain::end));
    }

    fn refusal(&self, kernel: usize, ring: &Ring, resource: Shortage) -> GraphError {
        let (tile, name) = (self.tiles[kernel], &self.graph.kernels[kernel].name);
        let (depth, Ring { bytes, name: what, .. }) = (ring.offsets.len(), ring);
        GraphError::DoesNotFit {
            resource,
            tile: Some(tile),
            detail: format!(
                "kernel `{name}` needs {depth} x {bytes} bytes for `{what}`, and no tile that it reaches has room"
            ),
        }
    }

    /// Grants `request` in the tile of `kernel`.
    fn take_at_home(&mut self, kernel: usize, ring: Ring) -> Result<usize> {
        let request = alone(ring);
        let grant = self.inventory.take(self.tiles[kernel], &request);
        Ok(grant.map_err(|shortage| self.refusal(kernel, &request.rings[0], shortage))?.ring)
    }

    /// Grants `request` in any tile that the kernel of `terminal` reaches.
    fn borrow(&mut self, terminal: Terminal, request: &Request) -> Result<()> {
        let homes = reach(self.chip, self.tiles[terminal.kernel]);
        let grant = self.inventory.take_any(request, homes.clone()).or_else(|shortage| {
            let whole = self.receiving_whole(terminal).ok_or(shortage)?;
            self.inventory.take_any(&whole, homes).map_err(|_| shortage)
        });
        let grant = grant.map_err(|it| self.refusal(terminal.kernel, &request.rings[0], it))?;
        self.give(terminal, grant);
        Ok(())
    }

    /// What no FIFO may crowd out: each kernel's variables, table, zeros, gate and parameters.
    fn own_memory(&mut self, overheads: &[Overhead]) -> Result<()> {
        let graph = self.graph;
        for (kernel, &Overhead { variables, table, zeros, pacing }) in overheads.iter().enumerate()
        {
            let (tile, spec) = (self.tiles[kernel], &graph.kernels[kernel]);
            let plain = |what, bytes, contents| {
                let name = format!("{}.__{what}", spec.name);
                Ring { contents, ..Ring::new(name, ElementType::U32, bytes, 1) }
            };
            if variables != 0 && graph.starts_core(kernel) && !self.inventory.fix(tile, variables) {
                let ring = plain("variables", variables, Contents::Unset);
                return Err(self.refusal(kernel, &ring, "data memory"));
            }
            let pace = if pacing == Pacing::Free { 0 } else { Pace::BYTES as usize };
            let [table, zeros, pace] = [
                plain("table", table, Contents::Unset),
                plain("zeros", zeros, Contents::Zeros),
                plain("firings", pace, Contents::Zeros),
            ]
            .map(|ring| (ring.bytes != 0).then(|| self.take_at_home(kernel, ring)).transpose());
            let lacks_lock = || GraphError::DoesNotFit {
                resource: "locks",
                tile: Some(tile),
                detail: format!("kernel `{}` needs a lock to hold it back between jobs", spec.name),
            };
            let gate =
                (pacing == Pacing::Gated).then(|| self.inventory.lock(tile).ok_or_else(lacks_lock));
            let own = &mut self.done.kernels[kernel];
            (own.table, own.zeros, own.pace, own.gate) = (table?, zeros?, pace?, gate.transpose()?);
        }

        let mut borrowers = Vec::new();
        for (kernel, spec) in graph.kernels[..self.tiles.len()].iter().enumerate() {
            for (argument, kind) in spec.arguments.iter().enumerate() {
                let Argument::Parameter(index) = *kind else { continue };
                let (parameter, terminal) =
                    (&graph.parameters[index], Terminal { kernel, argument });
                let bytes = parameter.bytes.len();
                let ring = Ring {
                    kind: Some(SymbolKind::Parameter),
                    contents: Contents::Bytes(parameter.bytes.clone(), 0..bytes),
                    ..Ring::new(parameter.name.clone(), parameter.element, bytes, 1)
                };
                if bytes > self.chip.data_memory(TileKind::Core).0 as usize {
                    self.spread(terminal, ring, overheads[kernel].variables != 0)?;
                    continue;
                }
                let request = alone(ring);
                match self.inventory.take(self.tiles[kernel], &request) {
                    Ok(grant) => self.give(terminal, grant),
                    Err(_) => borrowers.push((terminal, request)),
                }
            }
        }
        borrowers.into_iter().try_for_each(|(terminal, request)| self.borrow(terminal, &request))
    }

    /// Lays a parameter across memories that the kernel's core sees one after the other.
    fn spread(&mut self, terminal: Terminal, ring: Ring, has_variables: bool) -> Result<()> {
        let homes = span(self.chip, self.tiles[terminal.kernel], ring.bytes, has_variables);
        let refusal = self.refusal(terminal.kernel, &ring, "data memory");
        let Some([tile, further @ ..]) = homes.as_deref() else { return Err(refusal) };
        let ring = Ring { tile: *tile, further: further.to_vec(), ..ring };
        if !ring.pieces(self.chip, 0).all(|(tile, _, bytes)| self.inventory.fix(tile, bytes.len()))
        {
            return Err(refusal);
        }
        self.done.kernels[terminal.kernel].arguments[terminal.argument] =
            self.inventory.rings.len();
        self.inventory.rings.push(ring);
        Ok(())
    }

    /// `depth` whole objects of `fifo`.
    pub(super) fn ring(&self, fifo: usize, depth: usize) -> Ring {
        let spec = &self.graph.fifos[fifo];
        Ring { weight: 1, ..Ring::new(spec.name.clone(), spec.element, spec.bytes(), depth) }
    }

    /// What `reader` sees of its FIFO, the size of an element, and how many objects make a buffer.
    fn view(&self, reader: Terminal) -> Option<(View, usize, usize)> {
        let Argument::Read { view, batch, .. } = self.graph.argument(reader) else { return None };
        Some((view, self.graph.fifos[view.fifo].element.size(), batch as usize))
    }

    /// The ring that holds just what `reader` sees, and how it gets that from the stream.
    pub(super) fn receiver(&self, reader: Terminal) -> (Ring, Intake) {
        let (view, size, batch) = self.view(reader).unwrap_or((View::whole(0, 0), 1, 1));
        let whole = self.ring(view.fifo, self.ends[view.fifo].depth(reader));
        let intake = Intake {
            skipped_before: view.start * size,
            offset: view.before * size,
            bytes: view.taken * size * batch,
            skipped_after: whole.bytes - (view.start + view.taken) * size,
        };
        let contents = if view.is_padded() { Contents::Zeros } else { Contents::Unset };
        (Ring { bytes: view.len * size * batch, contents, ..whole }, intake)
    }

    fn receiving(fifo: usize, ring: Ring, intake: Intake) -> Request {
        let plan = Plan::receiving(&ring.name, fifo, (0, ring.offsets.len(), 1), intake);
        Request { rings: vec![ring], plans: vec![plan] }
    }

    /// For a reader of a part whose ring is too deep to have descriptors for dropping the rest.
    fn receiving_whole(&self, reader: Terminal) -> Option<Request> {
        let (view, size, _) = self.view(reader).filter(|it| !it.0.is_padded() && it.2 == 1)?;
        let whole = self.ring(view.fifo, self.ends[view.fifo].depth(reader));
        let offset = (view.start * size).wrapping_neg() % alignment(self.chip);
        let intake = Intake { offset, ..Intake::all(whole.bytes) };
        let ring = Ring { bytes: offset + whole.bytes, start: offset + view.start * size, ..whole };
        Some(Self::receiving(view.fifo, ring, intake))
    }

    /// The ring and channel of a kernel at one end of a stream.
    fn streaming(&self, fifo: usize, terminal: Terminal) -> Request {
        if self.ends[fifo].writer != Some(terminal) {
            let (ring, intake) = self.receiver(terminal);
            return Self::receiving(fifo, ring, intake);
        }
        let depth = self.graph.fifos[fifo].depth.map_or(usize::MAX, usize::from);
        self.sending(&[fifo], depth.min(SENDING_DEPTH))
    }

    /// Equally deep rings, and one channel that sends an object of each in turn.
    fn sending(&self, fifos: &[usize], depth: usize) -> Request {
        let rings = Vec::from_iter(fifos.iter().map(|&fifo| self.ring(fifo, depth)));
        let send = |n: usize| {
            let id = n % rings.len();
            let mut one = Move::linear(id, n / rings.len(), 0, rings[id].bytes);
            one.descriptor.packet =
                (rings.len() > 1).then_some(PacketHeader { id: id as u8, kind: 0 });
            one
        };
        let name = Vec::from_iter(rings.iter().map(|ring| ring.name.as_str())).join(" + ");
        let moves = (0..depth * rings.len()).map(send).collect();
        let mut plan = Plan::new(&name, Direction::Mm2s, fifos[0], moves);
        plan.streams = fifos.into();
        Request { rings, plans: vec![plan] }
    }

    /// Puts a FIFO between two kernels in a memory that both reach, if there is one with room.
    fn share(&mut self, fifo: usize) -> bool {
        let ends = &self.ends[fifo];
        let (Some(writer), &[reader], []) =
            (ends.writer, &ends.readers[..], &self.graph.fifos[fifo].to_host[..])
        else {
            return false;
        };
        let Some((view, size, 1)) = self.view(reader) else { return false };
        // One buffer cannot be aligned both for its writer and for a part that is not.
        let is_aligned = (view.start * size).is_multiple_of(alignment(self.chip));
        if writer.kernel.max(reader.kernel) >= self.tiles.len() || !is_aligned || view.is_padded() {
            return false;
        }
        let writers = reach(self.chip, self.tiles[writer.kernel]);
        let homes = reach(self.chip, self.tiles[reader.kernel])
            .filter(|home| writers.clone().any(|other| other == *home));
        let ring = Ring { start: view.start * size, ..self.ring(fifo, ends.depth(reader)) };
        let Ok(grant) = self.inventory.take_any(&alone(ring), homes) else { return false };
        self.give(writer, grant);
        self.give(reader, grant);
        true
    }

    /// Gives each end of a direct stream or cascade its one buffer, which needs no lock.
    fn connect_cores(&mut self, fifo: usize) -> Result<()> {
        let (ends, request) = (&self.ends[fifo], alone(Ring { weight: 0, ..self.ring(fifo, 1) }));
        for &terminal in ends.writer.iter().chain(&ends.readers) {
            let grant =
                self.inventory.take_any(&request, reach(self.chip, self.tiles[terminal.kernel]));
            let grant = grant.map_err(|it| self.refusal(terminal.kernel, &request.rings[0], it))?;
            self.give(terminal, grant);
            let port = End { tile: self.tiles[terminal.kernel], port: Port::core(0) };
            self.done.kernels[terminal.kernel].ends[terminal.argument].push(port);
        }
        match self.graph.fifos[fifo].transport {
            Transport::Stream => self.connect(&[fifo]),
            _ => Ok(()),
        }
    }

    /// Gives the writers of a multiplex their rings and their one channel.
    fn send_together(&mut self, multiplex: &Multiplex) -> Result<()> {
        let request = self.sending(&multiplex.0, SENDING_DEPTH);
        let writers: Vec<Terminal> =
            multiplex.0.iter().filter_map(|&it| self.ends[it].writer).collect();
        let homes = multiplex.homes(self.chip, self.ends, self.tiles);
        let grant = self.inventory.take_any(&request, homes);
        let grant = grant.map_err(|it| self.refusal(writers[0].kernel, &request.rings[0], it))?;
        for (ring, writer) in (grant.ring..).zip(writers) {
            self.give(writer, Grant { ring, ..grant });
        }
        Ok(())
    }

    fn stream_ends(&self, terminal: Terminal) -> impl Iterator<Item = End> {
        self.done.kernels[terminal.kernel].ends[terminal.argument].iter().copied()
    }

    /// Finds the host's ports for FIFOs that have one sender, and notes the net that they need.
    fn connect(&mut self, fifos: &[usize]) -> Result<()> {
        let (graph, ends, first) = (self.graph, self.ends, fifos[0]);
        let sinks = |&fifo: &usize| {
            let sinks = ends[fifo].readers.iter().flat_map(|&reader| self.stream_ends(reader));
            Flow { fifo, sinks: sinks.collect() }
        };
        let mut flows = Vec::from_iter(fifos.iter().map(sinks));
        let sender = ends[first].writer.and_then(|writer| self.stream_ends(writer).next());
        let source = match sender {
            Some(source) => source,
            None => {
                let middle = flows[0].sinks.get(flows[0].sinks.len() / 2);
                let near = middle.map_or(Col(0), |sink| sink.tile.col);
                self.host_port(&graph.fifos[first].name, first, Direction::Mm2s, near)?
            }
        };
        for Flow { fifo, sinks } in &mut flows {
            for name in &graph.fifos[*fifo].to_host {
                sinks.push(self.host_port(name, *fifo, Direction::S2mm, source.tile.col)?);
            }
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
            let index = self.ports_taken[usize::from(col.0)][direction as usize];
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
        self.ports_taken[usize::from(col.0)][direction as usize] += 1;
        self.done.ports.push(HostPort { name: name.into(), fifo, col, channel });
        Ok(End { tile: TileId::shim(col), port })
    }
}
