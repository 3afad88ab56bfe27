//! From a layout to a program: descriptors, routes, tables, code and names.

use std::collections::BTreeMap;

use aie_hal::tile::{self, Address};
use aie_hal::{Bytes, TileId};

use super::chain::Move;
use super::code::Body;
use super::inventory::{Chain, Contents, Ring};
use super::node::{Argument, KernelSpec};
use super::wrapper::{self, Connected};
use super::{GraphError, Layout, Result};
use crate::config::Config;
use crate::dialect::Dialect;
use crate::handover::{Locking, Span, start_chain, start_empty};
use crate::link::{Placement, lock_id, window};
use crate::recording::RecordingArray;
use crate::routes::Switches;
use crate::{Builder, Module, Port, Program, Resource, Symbol, SymbolKind, choices, printable};

impl Layout {
    /// Links the graph into a program.
    ///
    /// # Errors
    /// As [`Graph::build`](super::Graph::build), or if an external kernel has not been supplied.
    pub fn build(&self) -> Result<Program> {
        let mut builder = Program::builder(self.chip).without_imports_by_name();
        (0..self.tiles.len()).try_for_each(|kernel| self.lower_kernel(&mut builder, kernel))?;
        self.allocation.rings.iter().try_for_each(|ring| self.name_ring(&mut builder, ring))?;
        self.name_weights(&mut builder)?;
        self.start_weights(&mut builder)?;
        builder.configure(|array| {
            self.junctions.iter().try_for_each(|junction| junction.configure(array))?;
            for port in &self.allocation.ports {
                array.shim(port.col)?.link_dma(port.channel)?;
            }
            self.allocation.rings.iter().try_for_each(|ring| self.prepare(array, ring))
        })?;
        for chain in &self.allocation.chains {
            builder.configure(|array| self.start(array, chain)).map_err(|error| {
                GraphError::invalid(&chain.name, format!("no BD can move its objects: {error}"))
            })?;
            builder.name(&chain.name, chain.tile, Resource::Channel(chain.channel))?;
        }
        for port in &self.allocation.ports {
            let fifo = &self.graph.fifos[port.fifo];
            let objects = self.ends[port.fifo].rate * self.graph.frame.unwrap_or(1);
            let object = Bytes(fifo.bytes() as u64 * u64::from(objects));
            builder.port(Port {
                element: Some(fifo.element),
                object: Some(object),
                ..Port::new(&port.name, port.col, port.channel)
            })?;
        }
        let mut config = Config { dataflow: Some(self.dataflow()), ..builder.finish()? };
        self.type_states(&mut config.symbols);
        self.verify(&Switches::of(&config))?;
        Ok(Program::of_config(config))
    }

    /// Gives all slices of each FIFO's weights one symbol.
    fn name_weights(&self, builder: &mut Builder) -> Result<()> {
        let mut symbols: Vec<Symbol> = Vec::new();
        for ring in self.allocation.rings.iter().filter(|ring| ring.kind.is_none()) {
            let Contents::Bytes(all, own) = &ring.contents else { continue };
            let (tile, offset) = (ring.tile, Bytes(ring.offsets[0].into()));
            match symbols.last_mut().filter(|_| own.start != 0) {
                Some(symbol) => symbol.further.push((tile, offset, Bytes(own.start as u64))),
                None => symbols.push(Symbol {
                    name: ring.name.clone(),
                    kind: SymbolKind::Weights,
                    tile,
                    offset,
                    size: Bytes(all.len() as u64),
                    element: Some(ring.element),
                    further: Vec::new(),
                }),
            }
        }
        symbols.into_iter().try_for_each(|symbol| Ok(builder.reserve(symbol).map(drop)?))
    }

    /// Where weights wait for a lock, gives their tile's core a program that releases it and ends.
    fn start_weights(&self, builder: &mut Builder) -> Result<()> {
        let generation = self.chip.generation();
        let Dialect { narrow, request, .. } = Dialect::of(generation);
        let mut programs: BTreeMap<TileId, String> = BTreeMap::new();
        for ring in
            self.allocation.rings.iter().filter(|it| matches!(it.contents, Contents::Bytes(..)))
        {
            let lock =
                ring.first_lock.and_then(|lock| lock_id(self.chip, ring.tile, ring.tile, lock));
            let Some(lock) = lock else { continue };
            *programs.entry(ring.tile).or_default() +=
                &format!("{narrow} r2, #{lock}\n{narrow} r6, #1\nrel {request}\n");
        }
        for (tile, source) in programs {
            let source = format!("{source}stop: done\nj #stop");
            builder
                .module(tile, &Module::assemble("the start of weights", generation, &source)?)?;
        }
        Ok(())
    }

    /// Gives a ring's buffers and locks their first values.
    fn prepare(&self, array: &RecordingArray, ring: &Ring) -> Result<(), tile::Error> {
        for (tile, offset, bytes) in ring.offsets.iter().flat_map(|&at| ring.pieces(self.chip, at))
        {
            let (memory, offset) = (array.tile(tile)?.data_memory()?, Bytes(offset.into()));
            match &ring.contents {
                Contents::Unset => {}
                Contents::Zeros => memory.fill(offset, Bytes(bytes.len() as u64), 0)?,
                Contents::Bytes(all, own) => memory.write(offset, &all[own.clone()][bytes])?,
            }
        }
        let empty = ring.offsets.len() as u8 * ring.weight;
        ring.first_lock.map_or(Ok(()), |first| start_empty(array, ring.tile, first, empty))
    }

    fn start(&self, array: &RecordingArray, chain: &Chain) -> Result<(), tile::Error> {
        let span = |&Move { buffer, mut descriptor, takes, gives }: &Move| {
            let (ring, buffer) = buffer.map(|(ring, n)| (&self.allocation.rings[ring], n)).unzip();
            let buffer = buffer.unwrap_or(0);
            let start = ring.map_or(0, |ring| ring.offsets[usize::from(buffer)]);
            descriptor.address = Address::Local(Bytes(descriptor.address.raw() + u64::from(start)));
            let first_lock = ring.and_then(|ring| ring.first_lock).unwrap_or(0);
            Span { descriptor, first_lock, buffer, takes, gives }
        };
        let (spans, dma) =
            (Vec::from_iter(chain.moves.iter().map(span)), (chain.channel, chain.first_slot));
        start_chain(array, chain.tile, dma, &spans, chain.prologue as u8)
    }

    /// Gives the diagnosis and `aie inspect` the user's words for a ring's buffers and locks.
    fn name_ring(&self, builder: &mut Builder, ring: &Ring) -> Result<()> {
        let (tile, size, element) = (ring.tile, Bytes(ring.bytes as u64), Some(ring.element));
        for ((n, &offset), kind) in (0..).zip(&ring.offsets).zip(ring.kind.into_iter().cycle()) {
            let name = match ring.first_lock {
                Some(_) => format!("{}[{n}]", ring.name),
                None => ring.name.clone(),
            };
            let further = ring.pieces(self.chip, offset).skip(1);
            let further = further
                .map(|(tile, _, bytes)| (tile, Bytes(0), Bytes(bytes.start as u64)))
                .collect();
            let offset = Bytes(offset.into());
            builder.reserve(Symbol { name, kind, tile, offset, size, element, further })?;
        }
        let locking = Locking::of(self.chip);
        if let Some((first, locks)) = ring.first_lock.zip(locking.locks(ring.offsets.len())) {
            for n in 0..locks as u8 {
                builder.name(&locking.lock_name(&ring.name, n), tile, Resource::Lock(first + n))?;
            }
        }
        Ok(())
    }

    /// Walks each FIFO forward through the registers as they will be loaded.
    fn verify(&self, switches: &Switches) -> Result<()> {
        for net in &self.allocation.nets {
            for (id, flow) in (0..).zip(&net.flows) {
                let walk = switches.walk(net.source, id);
                if !walk.dead_ends.is_empty() || walk.sinks != flow.sinks.iter().copied().collect()
                {
                    return Err(GraphError::invalid(
                        &self.graph.fifos[flow.fifo].name,
                        "its route misses a reader, which is a fault in the router",
                    ));
                }
            }
        }
        Ok(())
    }

    /// The address at which the core of `tile` sees `offset` in the tile of `ring`, which the
    /// allocator chose within its reach.
    fn address(&self, tile: TileId, ring: &Ring, offset: u32) -> u32 {
        window(self.chip, tile, ring.tile).unwrap_or(0) + offset
    }

    /// Each argument of `kernel` with its ring, and the offset of its part in each buffer.
    pub(super) fn arguments(&self, kernel: usize) -> impl Iterator<Item = (Argument, &Ring, u32)> {
        let rings = self.allocation.kernels[kernel]
            .arguments
            .iter()
            .map(|&ring| &self.allocation.rings[ring]);
        self.graph.kernels[kernel].arguments.iter().zip(rings).map(|(&argument, ring)| {
            (
                argument,
                ring,
                if matches!(argument, Argument::Read { .. }) { ring.start as u32 } else { 0 },
            )
        })
    }

    /// The connections of `kernel` as its core sees them.
    pub(super) fn connected(&self, kernel: usize) -> Vec<Connected> {
        let tile = self.tiles[kernel];
        let connect = |(argument, ring, start): (Argument, &Ring, u32)| {
            let (base, first_lock) = (
                self.address(tile, ring, start),
                ring.first_lock.and_then(|lock| lock_id(self.chip, tile, ring.tile, lock)),
            );
            let lock =
                |n| Some(first_lock? + Locking::of(self.chip).acquire(n, argument.awaits()?).0);
            let buffers =
                (0..=u8::MAX).zip(&ring.offsets).map(|(n, &offset)| (base + offset, lock(n)));
            Connected {
                argument,
                len: self.graph.describe(&argument).2 as u32,
                buffers: buffers.collect(),
            }
        };
        self.arguments(kernel).map(connect).collect()
    }

    fn lower_kernel(&self, builder: &mut Builder, kernel: usize) -> Result<()> {
        let (spec, tile) = (&self.graph.kernels[kernel], self.tiles[kernel]);
        let own = &self.allocation.kernels[kernel];
        let [table, zeros, pace] = [own.table, own.zeros, own.pace]
            .map(|ring| ring.map(|ring| &self.allocation.rings[ring]));
        let address = |ring: &Ring| self.address(tile, ring, ring.offsets[0]);
        let names = self.graph.mates(kernel).map(|mate| self.graph.kernels[mate].name.as_str());
        let core = self.graph.starts_core(kernel).then(|| Vec::from_iter(names).join(" + "));
        core.iter().try_for_each(|name| builder.name(name, tile, Resource::Tile).map(drop))?;
        if let Some(reader) = self.graph.cascades_to(&self.ends, kernel).map(|it| self.tiles[it])
            && reader.col != tile.col
        {
            builder.configure(|array| {
                array.tile(tile)?.core()?.cascade_to_east()?;
                array.tile(reader)?.core()?.cascade_from_west()
            })?;
        }
        if let Some(lock) = own.gate {
            builder.name(&format!("{}.gate", spec.name), tile, Resource::Lock(lock))?;
        }
        if let Some(table) = table {
            let words =
                wrapper::table(address(table), zeros.map_or(0, address), &self.connected(kernel));
            let at = Bytes(table.offsets[0].into());
            builder.configure(|array| array.tile(tile)?.data_memory()?.write_words(at, &words))?;
        }

        match (&*spec.code.0, &self.modules[kernel]) {
            #[cfg(feature = "virtual")]
            (Body::Rust(_), _) => {
                check_constants(spec, &[])?;
                if let Some(name) = core {
                    builder.kernel(&name, tile, self.rust_kernel(kernel))?;
                }
            }
            (body @ (Body::Assembly(_) | Body::Function(_) | Body::External(_)), Some(module)) => {
                let gate = own.gate.and_then(|lock| lock_id(self.chip, tile, tile, lock));
                let after = spec.turn.map(|turn| (turn.after, turn.after == turn.first));
                let label = |name| self.modules[after?.0].as_ref()?.0.object.address_of(name);
                let is_last = after.is_some_and(|(_, is_last)| is_last);
                let of_loop = [
                    (
                        wrapper::AFTER_START,
                        label(if is_last { wrapper::TURN } else { wrapper::START }),
                    ),
                    (wrapper::AFTER_TURN, label(wrapper::TURN)),
                    (wrapper::TABLE, table.map(address)),
                    (wrapper::COUNTER, pace.map(address)),
                    (wrapper::GATE, gate.map(u32::from)),
                ];
                let mut imports = module.imports();
                imports.retain(|import| of_loop.iter().all(|(name, _)| name != import));
                if let Body::Function(function) = body {
                    imports.extend(function.signature.constants());
                }
                check_constants(spec, &imports)?;
                let of_loop = of_loop.map(|(name, value)| Some((name.into(), value?.into())));
                let bindings =
                    spec.constants.iter().cloned().chain(of_loop.into_iter().flatten()).collect();
                builder.place(Placement {
                    tile,
                    module: module.clone(),
                    prefix: format!("{}.", spec.name),
                    bindings,
                })?;
            }
            _ => {
                return Err(GraphError::invalid(
                    &spec.name,
                    "its program is external; give its ELF to `Layout::supply`",
                ));
            }
        }
        Ok(())
    }
}

/// Refuses a constant that would have no effect.
fn check_constants(kernel: &KernelSpec, imports: &[&str]) -> Result<()> {
    let is_unused = |(name, _): &&(String, i64)| !imports.contains(&name.as_str());
    let Some((name, _)) = kernel.constants.iter().find(is_unused) else { return Ok(()) };
    let cause = format!(
        "its code does not use the constant `{}`, which must be in its signature, or be an `.extern` of assembly and not an `.equ` or a label; {}",
        printable(name.as_bytes()),
        choices(imports.iter().map(|&import| import.into()))
    );
    Err(GraphError::invalid(&kernel.name, cause))
}
