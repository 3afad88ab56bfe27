//! The segments of a [relay](super::relay), and the rings and chains with which one tile sends some.

use std::ops::Range;
use std::sync::Arc;

use aie_hal::tile::{Description, Descriptor, TileKind};
use aie_hal::{Bytes, Direction, TileId};

use super::allocate::Allocator;
use super::chain::{Intake, Move, Plan};
use super::check::Terminal;
use super::inventory::{Contents, Request, Ring};
use super::movement::common_multiple;
use super::order::Order;
use crate::handover::Locking;
use crate::routes::End;

/// More moves than any tile has descriptors for.
const MAX_MOVES: usize = 64;

/// How many of a block's `repeats` its locks can count, so that descriptors need not.
pub(super) fn counted_repeats(chip: &Description, depth: usize, repeats: usize) -> usize {
    let most = if depth == 1 { Locking::of(chip).most_readings() } else { 1 };
    (1..=most).rev().find(|&count| repeats.is_multiple_of(count)).unwrap_or(1)
}

/// A run of a relay's output.
#[derive(Clone)]
pub(super) struct Segment<'a> {
    pub(super) source: Source<'a>,
    /// What it adds to one pass over all segments.
    pub(super) bytes: usize,
    /// Where its data comes from, or in a split where it goes, if that is known.
    pub(super) origin: Option<TileId>,
    pub(super) is_from_core: bool,
}

#[derive(Clone)]
pub(super) enum Source<'a> {
    /// Whole objects of an argument, or a slice of each.
    Held {
        argument: usize,
        ring: Ring,
        intake: Intake,
        order: Option<&'a Order>,
    },
    Constant(Ring),
    /// What a lower level sends, and the number of that stream.
    Stream(End, usize),
}

impl Segment<'_> {
    pub(super) fn is_stream(&self) -> bool {
        matches!(self.source, Source::Stream(..))
    }
}

impl<'a> Allocator<'a> {
    fn largest_memory(&self) -> usize {
        [TileKind::Core, TileKind::Memory]
            .map(|it| self.chip.data_memory(it).0)
            .into_iter()
            .max()
            .unwrap_or(0) as usize
    }

    /// Ranges that cover `bytes`, each of which one tile can hold.
    fn slices(&self, bytes: usize) -> impl Iterator<Item = Range<usize>> + use<> {
        let memory = self.largest_memory();
        let step = if bytes <= memory / 16 * 15 { bytes.max(1) } else { memory / 4 * 3 };
        // What is past one slice for each tile cannot fit, and need not be listed.
        let most = usize::from(self.chip.columns()) * usize::from(self.chip.rows());
        (0..bytes).step_by(step).take(most).map(move |start| start..bytes.min(start + step))
    }

    /// The segments for one argument of a relay.
    pub(super) fn held(&self, reader: Terminal, order: Option<&'a Order>) -> Vec<Segment<'a>> {
        let (ring, intake) = self.receiver(reader);
        let ring = Ring { kind: None, ..ring };
        let writer = self.graph.argument(reader).fifo().and_then(|fifo| self.ends[fifo].writer);
        let origin = writer.and_then(|writer| self.sites[writer.kernel]);
        let is_from_core = self.is_core(origin);
        let (argument, bytes) = (reader.argument, order.map_or(ring.bytes, Order::size));
        if order.is_some_and(|order| !order.is_linear()) {
            let source = Source::Held { argument, ring, intake, order };
            return vec![Segment { source, bytes, origin, is_from_core }];
        }
        let object = intake.skipped_before + intake.bytes + intake.skipped_after;
        let slice = |range: Range<usize>| {
            // A slice of nothing but padding still takes a word, which keeps it in step.
            let data = intake.offset..intake.offset + intake.bytes;
            let (first, end) = (range.start.max(data.start), range.end.min(data.end));
            let (offset, bytes, skipped_before) = match first < end {
                true => {
                    (first - range.start, end - first, intake.skipped_before + first - data.start)
                }
                false => (range.len(), 4, 0),
            };
            let skipped_after = object - skipped_before - bytes;
            let intake = Intake { skipped_before, offset, bytes, skipped_after };
            let ring = Ring { bytes: range.len().max(offset + bytes), ..ring.clone() };
            let source = Source::Held { argument, ring, intake, order };
            Segment { source, bytes: range.len(), origin, is_from_core }
        };
        self.slices(bytes).map(slice).collect()
    }

    /// The segments of a split: whole objects of each FIFO that it writes.
    pub(super) fn outlets(&self, relay: usize) -> Vec<Segment<'a>> {
        let fifos = self.graph.kernels[relay].arguments.iter().filter_map(|it| it.fifo());
        let whole = fifos.clone().next().unwrap_or(0);
        let depth = self.ends[whole].depth(Terminal { kernel: relay, argument: 0 });
        let outlet = |(argument, fifo): (usize, usize)| {
            let (ring, readers) = (self.ring(fifo, depth), &self.ends[fifo].readers);
            let origin = readers.get(readers.len() / 2).and_then(|it| self.sites[it.kernel]);
            let (bytes, ring) = (ring.bytes, Ring { kind: None, ..ring });
            let source = Source::Held { argument, ring, intake: Intake::all(bytes), order: None };
            Segment { source, bytes, origin, is_from_core: false }
        };
        fifos.enumerate().skip(1).map(outlet).collect()
    }

    pub(super) fn constants(&self, relay: usize, bytes: &Arc<[u8]>) -> Vec<Segment<'a>> {
        let (name, element, _) = self.graph.describe(&self.graph.kernels[relay].arguments[0]);
        let segment = |range: Range<usize>| {
            let plain = Ring::new(name.into(), element, range.len(), 1);
            let ring =
                Ring { kind: None, contents: Contents::Bytes(bytes.clone(), range), ..plain };
            let (bytes, source) = (ring.bytes, Source::Constant(ring));
            Segment { source, bytes, origin: None, is_from_core: false }
        };
        self.slices(bytes.len()).map(segment).collect()
    }

    /// What one tile of `kind` needs to send `group` as `stream`, if any could.
    pub(super) fn request(
        &self,
        relay: usize,
        group: &[Segment<'a>],
        (fifo, stream): (usize, usize),
        kind: TileKind,
        (chunks, share): (usize, usize),
    ) -> Option<Request> {
        let (chip, spec) = (self.chip, &self.graph.fifos[fifo]);
        let mut request = Request::default();
        // For each segment, its visits in a pass. Each has a buffer to itself.
        let (mut visits, mut copies): (Vec<Vec<Vec<Descriptor>>>, _) = (Vec::new(), 1);
        let linear = |bytes: usize| vec![Descriptor::local(Bytes(0), Bytes(bytes as u64))];
        for (index, segment) in group.iter().enumerate() {
            let (ring, plan) = match &segment.source {
                Source::Constant(ring) => {
                    visits.push(vec![linear(segment.bytes)]);
                    (ring.clone(), None)
                }
                &Source::Held { argument, ref ring, intake, order } => {
                    let (depth, repeats) = (ring.offsets.len(), order.map_or(1, |it| it.repeats));
                    let weight = counted_repeats(chip, depth, repeats);
                    copies = repeats / weight;
                    visits.push(vec![match order.filter(|order| !order.is_linear()) {
                        Some(order) => order.descriptors(chip, kind)?,
                        None => linear(segment.bytes),
                    }]);
                    let from = self.graph.kernels[relay].arguments[argument].fifo()?;
                    let plan =
                        Plan::receiving(&ring.name, from, (index, depth, weight as u8), intake);
                    (Ring { weight: weight as u8, ..ring.clone() }, Some(plan))
                }
                &Source::Stream(_, from) => {
                    let name = format!("{}.{}", spec.name, from - self.ends.len());
                    let longest = chip.data_memory(kind).0 as usize / share;
                    let count = segment.bytes.div_ceil(longest).next_multiple_of(chunks);
                    let size = (segment.bytes / 4).div_ceil(count) * 4;
                    let starts = (0..segment.bytes).step_by(size).take(MAX_MOVES + 1);
                    let sizes = Vec::from_iter(starts.map(|at| size.min(segment.bytes - at)));
                    let is_even = segment.bytes.is_multiple_of(size);
                    let period = common_multiple(if is_even { 1 } else { sizes.len() }, chunks);
                    let fill = |n| Move::linear(index, n % chunks, 0, sizes[n % sizes.len()]);
                    let plan =
                        Plan::new(&name, Direction::S2mm, from, (0..period).map(fill).collect());
                    visits.push(sizes.into_iter().map(linear).collect());
                    let ring = Ring::new(name, spec.element, size, chunks);
                    (Ring { kind: None, weight: 1, ..ring }, Some(plan))
                }
            };
            request.rings.push(ring);
            request.plans.extend(plan.map(|mut plan| {
                plan.is_from_core = segment.is_from_core;
                plan
            }));
        }
        let name = match stream.checked_sub(self.ends.len()) {
            Some(number) => format!("{}.{number}", spec.name),
            None => spec.name.clone(),
        };
        let moves = outflow(&request.rings, &visits, copies)?;
        let sender = request.plans.push_mut(Plan::new(&name, Direction::Mm2s, stream, moves));
        if self.needs_starting(group) {
            sender.hold();
            request.rings[0].weight = 1;
        }
        if self.is_split(relay) {
            let writer = self.ends[fifo].writer.filter(|_| stream == fifo);
            sender.is_from_core = writer.is_some_and(|it| it.kernel < self.tiles.len());
            request.plans.iter_mut().for_each(Plan::turn_round);
        }
        Some(request)
    }
}

/// The moves that send each ring's `visits` in turn, until every ring is back at its first buffer.
/// Each pass is sent `copies` times before its buffers are given back.
fn outflow(rings: &[Ring], visits: &[Vec<Vec<Descriptor>>], copies: usize) -> Option<Vec<Move>> {
    let until_back =
        |(ring, own): (&Ring, &Vec<_>)| common_multiple(ring.offsets.len(), own.len()) / own.len();
    let passes = rings.iter().zip(visits).map(until_back).fold(1, common_multiple);
    let pieces: usize = visits.iter().flatten().map(Vec::len).sum();
    if pieces.saturating_mul(passes).saturating_mul(copies) > MAX_MOVES {
        return None;
    }
    let mut moves = Vec::new();
    for (pass, copy) in (0..passes).flat_map(|pass| (0..copies).map(move |copy| (pass, copy))) {
        for (index, (ring, own)) in rings.iter().zip(visits).enumerate() {
            for (visit, descriptors) in own.iter().enumerate() {
                let buffer = Some((index, ((pass * own.len() + visit) % ring.offsets.len()) as u8));
                let count = |is_due: bool| u8::from(is_due && ring.weight != 0);
                moves.extend(descriptors.iter().enumerate().map(|(n, &descriptor)| Move {
                    buffer,
                    descriptor,
                    takes: count(copy == 0 && n == 0),
                    gives: count(copy + 1 == copies && n + 1 == descriptors.len()),
                }));
            }
        }
    }
    Some(moves)
}
