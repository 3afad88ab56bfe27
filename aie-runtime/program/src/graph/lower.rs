//! From a layout to a program: descriptors, routes, tables, code and names.

use aie_hal::tile::{self, PacketHeader};
use aie_hal::{Bytes, TileId};

use super::allocate::{Chain, Ring};
use super::code::Body;
use super::node::{Argument, KernelSpec};
use super::wrapper::{self, Connected};
use super::{GraphError, Layout, Result};
use crate::config::Config;
use crate::handover::{Locking, Span, start_chain, start_empty};
use crate::link::{Placement, lock_id, window};
use crate::recording::RecordingArray;
use crate::routes::Switches;
use crate::{Builder, Port, Program, Resource, Symbol, choices, printable};

impl Layout {
    /// Links the graph into a program.
    pub fn build(&self) -> Result<Program> {
        let mut builder = Program::builder(self.chip).without_imports_by_name();
        (0..self.tiles.len()).try_for_each(|kernel| self.lower_kernel(&mut builder, kernel))?;
        let locking = Locking::of(self.chip);
        self.allocation.rings.iter().try_for_each(|ring| name_ring(&mut builder, ring, locking))?;
        let relayed = &self.graph.kernels[self.tiles.len()..];
        for (relay, spec) in self.allocation.relays.iter().zip(relayed) {
            relay.lower(&mut builder, &self.graph, spec)?;
        }
        builder.configure(|array| {
            self.junctions.iter().try_for_each(|junction| junction.configure(array))?;
            for port in &self.allocation.ports {
                array.shim(port.col)?.link_dma(port.channel)?;
            }
            for ring in &self.allocation.rings {
                if let Some(first_lock) = ring.first_lock {
                    start_empty(array, ring.tile, first_lock, ring.offsets.len() as u8)?;
                }
            }
            self.allocation.chains.iter().try_for_each(|chain| self.start(array, chain))
        })?;
        for chain in &self.allocation.chains {
            let rings = self.allocation.rings[chain.rings.clone()].iter();
            let names: Vec<&str> = rings.map(|ring| ring.name.as_str()).collect();
            builder.name(&names.join(" + "), chain.tile, Resource::Channel(chain.channel))?;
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
        let config = Config { dataflow: Some(self.dataflow()), ..builder.finish()? };
        self.verify(&Switches::of(&config))?;
        Ok(Program::of_config(config))
    }

    /// Starts a channel on a circle of descriptors, one for each buffer.
    fn start(&self, array: &RecordingArray, chain: &Chain) -> Result<(), tile::Error> {
        let rings = &self.allocation.rings[chain.rings.clone()];
        let pass = |buffer: u8| {
            (0..).zip(rings).map(move |(id, ring): (u8, &Ring)| Span {
                offset: Bytes(ring.offsets[usize::from(buffer)].into()),
                size: Bytes(ring.bytes as u64),
                first_lock: ring.first_lock.unwrap_or(0),
                buffer,
                packet: (rings.len() > 1).then_some(PacketHeader { id, kind: 0 }),
            })
        };
        let spans: Vec<Span> = (0..rings[0].offsets.len() as u8).flat_map(pass).collect();
        start_chain(array, chain.tile, (chain.channel, chain.first_slot), &spans)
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
            match argument {
                Argument::Read { view, .. } => {
                    (argument, ring, (view.start * ring.element.size()) as u32)
                }
                _ => (argument, ring, 0),
            }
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
        builder.name(&spec.name, tile, Resource::Tile)?;
        if let Some(lock) = own.gate {
            builder.name(&format!("{}.gate", spec.name), tile, Resource::Lock(lock))?;
        }
        builder.configure(|array| {
            let (memory, at) =
                (array.tile(tile)?.data_memory()?, |ring: &Ring| Bytes(ring.offsets[0].into()));
            if let Some(table) = table {
                memory.write_words(
                    at(table),
                    &wrapper::table(
                        address(table),
                        zeros.map_or(0, address),
                        &self.connected(kernel),
                    ),
                )?;
            }
            for ring in zeros.into_iter().chain(pace) {
                memory.fill(at(ring), Bytes(ring.bytes as u64), 0)?;
            }
            self.arguments(kernel).try_for_each(|(argument, ring, _)| match argument {
                Argument::Parameter(index) => {
                    memory.write(at(ring), &self.graph.parameters[index].bytes)
                }
                _ => Ok(()),
            })
        })?;

        match (&*spec.code.0, &self.modules[kernel]) {
            #[cfg(feature = "virtual")]
            (Body::Rust(function), _) => {
                check_constants(spec, &[])?;
                builder.kernel(&spec.name, tile, self.rust_kernel(kernel, function))?;
            }
            (body @ (Body::Assembly(_) | Body::Function(_) | Body::External(_)), Some(module)) => {
                let gate = own.gate.and_then(|lock| lock_id(self.chip, tile, tile, lock));
                let of_loop = [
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

/// Gives the diagnosis and `aie inspect` the user's words for a ring's buffers and locks.
fn name_ring(builder: &mut Builder, ring: &Ring, locking: Locking) -> Result<()> {
    let (tile, size, element) = (ring.tile, Bytes(ring.bytes as u64), Some(ring.element));
    for (n, &offset) in (0..).zip(&ring.offsets) {
        let name = match ring.first_lock {
            Some(_) => format!("{}[{n}]", ring.name),
            None => ring.name.clone(),
        };
        builder.reserve(Symbol {
            name,
            kind: ring.kind,
            tile,
            offset: Bytes(offset.into()),
            size,
            element,
        })?;
    }
    if let Some((first, locks)) = ring.first_lock.zip(locking.locks(ring.offsets.len())) {
        for n in 0..locks as u8 {
            builder.name(&locking.lock_name(&ring.name, n), tile, Resource::Lock(first + n))?;
        }
    }
    Ok(())
}
