//! Turning a user's graph into the one that is laid out on a chip.
//!
//! What only moves data becomes a *relay*: a kernel with no core, whose work DMA channels do. A
//! change of layout that no descriptors can make takes a core instead. Splits and the host's
//! broadcasts can get relays too. Relays come after all other kernels.

use std::sync::Arc;

use aie_hal::tile::{Description, TileKind};

use super::check::Terminal;
use super::code::Body;
use super::movement::{Movement, common_multiple};
use super::node::{Argument, KernelSpec};
use super::order::Order;
use super::relay::Duty;
use super::segment::counted_repeats;
use super::{Code, FifoSpec, Graph, Transport, View, saturated};

/// The descriptors that a relay may want for sending, and still find a tile that others use too.
const SENDING_DESCRIPTORS: usize = 14;

/// What a kernel sees of a FIFO, and as which argument.
type Read = (View, Terminal);

/// Those among sorted `reads` that see the same part.
fn parts(reads: &[Read]) -> impl Iterator<Item = &[Read]> {
    reads.chunk_by(|a, b| a.0 == b.0)
}

fn has_memory_tiles(chip: &'static Description) -> bool {
    chip.data_memory(TileKind::Memory).0 != 0
}

/// Where relays go first.
pub(super) fn storage(chip: &'static Description) -> TileKind {
    if has_memory_tiles(chip) { TileKind::Memory } else { TileKind::Core }
}

/// Two buffers of `bytes` if a tile of `kind` can hold them beside a little else, or else one.
fn depth_for(chip: &'static Description, kind: TileKind, bytes: usize) -> u8 {
    if bytes <= chip.data_memory(kind).0 as usize / 32 * 15 { 2 } else { 1 }
}

/// How many blocks a relay can hold and still send in `order`, if its descriptors suffice at all.
fn relay_depth(chip: &'static Description, order: &Order, block: usize) -> Option<u8> {
    let kind = storage(chip);
    let pieces = match order.is_linear() {
        true => 1,
        false if block > chip.data_memory(kind).0 as usize => return None,
        false => order.descriptors(chip, kind)?.len(),
    };
    let copies = |depth| order.repeats / counted_repeats(chip, depth, order.repeats);
    let suffices = |&depth: &u8| {
        copies(depth.into()).saturating_mul(pieces * usize::from(depth)) <= SENDING_DESCRIPTORS
    };
    (1..=depth_for(chip, kind, block)).rev().find(suffices)
}

impl Graph {
    /// The same kernels and FIFOs, but for what only moves data.
    pub(super) fn copy(&self) -> Self {
        Self {
            id: self.id,
            fifos: self.fifos.clone(),
            kernels: self.kernels.clone(),
            parameters: self.parameters.clone(),
            outputs: self.outputs.clone(),
            movements: Vec::new(),
            fusions: self.fusions.clone(),
            frame: self.frame,
            mistake: self.mistake.clone(),
        }
    }

    /// The same graph, with relays or kernels for all that only moves data.
    pub(super) fn expanded(&self, chip: &'static Description) -> Self {
        let mut graph = self.copy();
        if self.mistake.is_some() {
            return graph;
        }
        let mut absorbable = self.absorbable(chip);
        for &(fifo, ref movement) in &self.movements {
            match movement {
                Movement::Join(parts) => graph.add_join(chip, fifo, parts, &mut absorbable),
                Movement::Rearrange(..) if absorbable[fifo].is_some() => {
                    graph.fifos[fifo].is_absorbed = true;
                }
                Movement::Rearrange(view, order) => graph.add_rearranging(chip, *view, order, fifo),
                Movement::Weights(bytes) => {
                    if self.parameters.iter().any(|it| it.name == self.fifos[fifo].name) {
                        graph.refuse_fifo(fifo, "weights and a parameter have this name".into());
                    }
                    let period = saturated(bytes.len() / graph.fifos[fifo].bytes());
                    let duty = Duty::Emit(bytes.clone());
                    graph.add_relay("store", fifo, vec![Argument::write(fifo)], duty).period =
                        period;
                }
            }
        }
        graph.kernels.sort_by_key(|kernel| kernel.code.is_relay());
        graph.settle_sizes();
        graph
    }

    /// For each FIFO that is only a join's part in another layout, its source and that layout. The
    /// join's own descriptors can then make it.
    fn absorbable(&self, chip: &'static Description) -> Vec<Option<(View, Order)>> {
        let (mut joins, mut others) = (vec![0; self.fifos.len()], vec![0; self.fifos.len()]);
        let arguments = self.kernels.iter().flat_map(|kernel| &kernel.arguments);
        arguments.filter_map(|argument| argument.fifo()).for_each(|fifo| others[fifo] += 1);
        for (_, movement) in &self.movements {
            match movement {
                Movement::Join(parts) => parts.iter().for_each(|&part| match self.is_whole(part) {
                    true => joins[part.fifo] += 1,
                    false => others[part.fifo] += 1,
                }),
                Movement::Rearrange(view, _) => others[view.fifo] += 1,
                Movement::Weights(_) => {}
            }
        }
        let mut found = vec![None; self.fifos.len()];
        for &(fifo, ref movement) in &self.movements {
            let spec = &self.fifos[fifo];
            if let Movement::Rearrange(view, order) = movement
                && (joins[fifo], others[fifo], spec.has_port(), spec.depth) == (1, 0, false, None)
                && spec.transport == Transport::Memory
                && (order.repeats, order.size()) == (1, spec.bytes())
                && order.extent() <= view.len.saturating_mul(spec.element.size())
                && order.descriptors(chip, storage(chip)).is_some_and(|all| all.len() == 1)
            {
                found[fifo] = Some((*view, order.clone()));
            }
        }
        found
    }

    fn add_join(
        &mut self,
        chip: &'static Description,
        joined: usize,
        parts: &[View],
        absorbable: &mut [Option<(View, Order)>],
    ) {
        let source = |&part: &View| match absorbable.get_mut(part.fifo).and_then(Option::take) {
            Some((view, order)) => (Argument::read(view), Some(order)),
            None => (Argument::read(part), None),
        };
        let (mut arguments, orders): (Vec<_>, Vec<_>) = parts.iter().map(source).unzip();
        let largest = arguments.iter().map(|argument| self.bytes(argument)).max().unwrap_or(0);
        arguments.push(Argument::write(joined));
        let relay = self.add_relay("join", joined, arguments, Duty::Gather(orders));
        relay.depth = Some(depth_for(chip, storage(chip), largest));
    }

    fn add_rearranging(
        &mut self,
        chip: &'static Description,
        mut view: View,
        order: &Order,
        to: usize,
    ) {
        let (size, len) = (self.fifos[to].element.size(), self.fifos[to].len);
        let batch = (order.extent() / size).div_ceil(view.len.max(1));
        // A channel fills a block with one descriptor, so it cannot also pick from each object.
        if batch > 1 && !self.is_whole(view) {
            let picked = self.derive(to, "source", view.len, None);
            self.add_join(chip, picked.fifo, &[view], &mut []);
            view = picked;
        }
        let block = view.len.saturating_mul(batch).saturating_mul(size);
        let read = |firings| Argument::held(view, firings, batch);
        if let Some(depth) =
            relay_depth(chip, order, block).filter(|_| order.size().is_multiple_of(4))
        {
            let arguments = vec![read(order.sent() / size / len), Argument::write(to)];
            let duty = Duty::Gather(vec![Some(order.clone())]);
            self.add_relay("store", to, arguments, duty).depth = Some(depth);
            return;
        }

        let (gathered, core) = (order.size() / size, TileKind::Core);
        let Some(code) = order.code(chip) else {
            let cause = format!(
                "the DMA of {chip} cannot run its loops, and a core's {} cannot hold the {} bytes that they cover",
                chip.data_memory(core),
                order.size().max(block)
            );
            return self.refuse_fifo(to, cause);
        };
        let made = match gathered == len && depth_for(chip, core, order.size()) == 2 {
            true => to,
            false => {
                let depth = Some(depth_for(chip, core, order.size()));
                self.derive(to, "block", gathered, depth).fifo
            }
        };
        let name = format!("rearrange {}", self.fifos[to].name);
        self.kernels.push(KernelSpec {
            arguments: vec![read(order.repeats), Argument::write(made)],
            depth: Some(depth_for(chip, core, block)),
            ..KernelSpec::new(&name, &code)
        });
        if made != to {
            match Order::new(size, &[common_multiple(gathered, len)], &[1]) {
                Ok(linear) if linear.size().is_multiple_of(4) => {
                    self.add_rearranging(chip, self.whole(made), &linear, to);
                }
                _ => self.refuse_fifo(to, "its objects are not whole 32-bit words".into()),
            }
        }
    }

    /// The same graph with a relay for each FIFO that its readers split, so that each gets only its
    /// part, and for each that the host broadcasts past memory tiles. If some splits take several
    /// tiles, the graph without their relays follows.
    pub(super) fn staged(&self, chip: &'static Description) -> Vec<Self> {
        let mut reads = Vec::new();
        for (kernel, spec) in self.kernels[..self.cores()].iter().enumerate() {
            for (argument, &kind) in spec.arguments.iter().enumerate() {
                if let Argument::Read { view, .. } = kind {
                    reads.push((view, Terminal { kernel, argument }));
                }
            }
        }
        reads.sort_unstable();
        let is_worth_it = |reads: &&[Read]| {
            let FifoSpec { len, from_host, .. } = self.fifos[reads[0].0.fifo];
            let end = parts(reads).try_fold(0, |end, part| {
                (part[0].0.start == end && !part[0].0.is_padded()).then(|| end + part[0].0.len)
            });
            // An external kernel's source has the name of its FIFO.
            let is_external =
                |it: &Read| matches!(*self.kernels[it.1.kernel].code.0, Body::External(_));
            let is_broadcast = from_host && reads.len() > 1 && has_memory_tiles(chip);
            end == Some(len)
                && (parts(reads).count() > 1 || is_broadcast)
                && !reads.iter().any(is_external)
        };
        let all = Vec::from_iter(reads.chunk_by(|a, b| a.0.fifo == b.0.fifo).filter(is_worth_it));
        let fits_a_tile = |it: &&[Read]| parts(it).count() <= chip.channels(storage(chip)).into();
        let mut choices = vec![all.clone(), all.into_iter().filter(fits_a_tile).collect()];
        choices.dedup_by_key(|fifos| fifos.len());
        let with = |fifos: Vec<&[Read]>| {
            let mut graph = self.copy();
            fifos.into_iter().for_each(|reads| graph.add_stage(reads));
            graph
        };
        // Trying to route an array that is nearly full takes long, and seldom succeeds.
        let leaves_room = |graph: &Self| {
            let tiles = || usize::from(chip.columns()) * usize::from(chip.rows());
            graph.relay_tiles(chip) == 0
                || graph.cores() + graph.relay_tiles(chip) <= tiles() * 2 / 3
        };
        choices
            .into_iter()
            .filter(|fifos| !fifos.is_empty())
            .map(with)
            .filter(leaves_room)
            .collect()
    }

    /// Puts a relay between one FIFO and the `reads` of it.
    fn add_stage(&mut self, reads: &[Read]) {
        let fifo = reads[0].0.fifo;
        let mut arguments = vec![Argument::read(self.whole(fifo))];
        for (n, part) in parts(reads).enumerate() {
            let suffix =
                if part.len() == reads.len() { "staged".into() } else { format!("part{n}") };
            let staged = self.derive(fifo, &suffix, part[0].0.len, self.fifos[fifo].depth);
            arguments.push(Argument::write(staged.fifo));
            for &(_, Terminal { kernel, argument }) in part {
                if let Argument::Read { view, .. } = &mut self.kernels[kernel].arguments[argument] {
                    *view = staged;
                }
            }
        }
        self.add_relay("stage", fifo, arguments, Duty::Scatter).depth = Some(2);
    }

    /// About how many tiles of cores its splits and joins take, as trees with two branches each.
    pub(super) fn relay_tiles(&self, chip: &'static Description) -> usize {
        let relays = self.kernels[self.cores()..].iter().filter(|_| !has_memory_tiles(chip));
        relays.map(|relay| relay.arguments.len().saturating_sub(2)).sum()
    }

    /// How many of the kernels, from the first on, run on cores.
    pub(super) fn cores(&self) -> usize {
        self.kernels.partition_point(|kernel| !kernel.code.is_relay())
    }

    /// A new FIFO that is named after `parent`.
    fn derive(&mut self, parent: usize, suffix: &str, len: usize, depth: Option<u8>) -> View {
        let FifoSpec { name, element, .. } = &self.fifos[parent];
        let spec = FifoSpec { depth, ..FifoSpec::new(format!("{name}.{suffix}"), *element, len) };
        self.fifos.push(spec);
        self.whole(self.fifos.len() - 1)
    }

    fn add_relay(
        &mut self,
        verb: &str,
        fifo: usize,
        arguments: Vec<Argument>,
        duty: Duty,
    ) -> &mut KernelSpec {
        let plain = KernelSpec::new(&format!("{verb} {}", self.fifos[fifo].name), &Code::relay());
        self.kernels.push_mut(KernelSpec { arguments, duty: Some(Arc::new(duty)), ..plain })
    }
}
