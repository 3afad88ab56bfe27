//! What each tile has left, and the rings and chains that have been made from the rest.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use aie_hal::tile::{ChannelId, Description, Generation, Port, Side, TileKind, WireBundle};
use aie_hal::{Direction, TileId};

use super::chain::{Move, Plan, Skipping};
use crate::handover::Locking;
use crate::routes::End;
use crate::{ElementType, SymbolKind};

/// What the widest vector load needs.
pub(super) fn alignment(chip: &Description) -> usize {
    match chip.generation() {
        Generation::Aie1 | Generation::Aie2 => 32,
        Generation::Aie2p => 64,
    }
}

/// Equal buffers in one tile, used in turn.
#[derive(Clone, Debug)]
pub(super) struct Ring {
    pub(super) name: String,
    /// `None` for a relay's, which no core sees.
    pub(super) kind: Option<SymbolKind>,
    pub(super) element: ElementType,
    pub(super) bytes: usize,
    /// Where in each buffer its reader's argument starts.
    pub(super) start: usize,
    /// What each buffer holds once the design is loaded.
    pub(super) contents: Contents,
    /// What its locks count for each buffer, or 0 if it has none.
    pub(super) weight: u8,
    pub(super) tile: TileId,
    /// The tiles in which a parameter goes on, when one memory is too small for it.
    pub(super) further: Vec<TileId>,
    pub(super) offsets: Vec<u32>,
    pub(super) first_lock: Option<u8>,
}

#[derive(Clone, Debug)]
pub(super) enum Contents {
    Unset,
    Zeros,
    Bytes(Arc<[u8]>, Range<usize>),
}

impl Ring {
    /// One that has no place yet.
    pub(super) fn new(name: String, element: ElementType, bytes: usize, depth: usize) -> Self {
        Self {
            name,
            kind: Some(SymbolKind::Buffer),
            element,
            bytes,
            start: 0,
            contents: Contents::Unset,
            weight: 0,
            tile: TileId::shim(aie_hal::Col(0)),
            further: Vec::new(),
            offsets: vec![0; depth],
            first_lock: None,
        }
    }

    /// The room that each buffer takes.
    pub(super) fn pitch(&self, chip: &Description) -> usize {
        self.bytes.checked_next_multiple_of(alignment(chip)).unwrap_or(usize::MAX)
    }

    /// The tile and offset of each piece of the buffer at `offset`, and which of its bytes lie there.
    pub(super) fn pieces(
        &self,
        chip: &Description,
        offset: u32,
    ) -> impl Iterator<Item = (TileId, u32, Range<usize>)> {
        let size = match self.further.is_empty() {
            true => self.bytes,
            false => chip.data_memory(TileKind::Core).0 as usize,
        };
        let tiles = [self.tile].into_iter().chain(self.further.iter().copied()).enumerate();
        tiles.map(move |(n, tile)| (tile, offset, n * size..self.bytes.min((n + 1) * size)))
    }
}

/// A channel that makes its moves for ever.
#[derive(Debug)]
pub(super) struct Chain {
    pub(super) name: String,
    pub(super) tile: TileId,
    pub(super) channel: ChannelId,
    pub(super) first_slot: u8,
    pub(super) moves: Vec<Move>,
    /// How many of them are made only once, at the start.
    pub(super) prologue: usize,
}

impl Chain {
    pub(super) fn end(&self) -> End {
        End { tile: self.tile, port: Port::dma(self.channel.index) }
    }
}

/// Rings and channels that must share a tile. The moves count rings from the first of these.
#[derive(Default)]
pub(super) struct Request {
    pub(super) rings: Vec<Ring>,
    pub(super) plans: Vec<Plan>,
}

/// The numbers of a request's first ring and first chain.
#[derive(Clone, Copy)]
pub(super) struct Grant {
    pub(super) ring: usize,
    pub(super) chain: usize,
}

/// What has been given out in one tile.
#[derive(Clone, Default)]
pub(super) struct Taken {
    /// The bytes at the start of its memory that have a fixed place.
    pub(super) fixed: usize,
    pub(super) rings: Vec<usize>,
    memory: usize,
    /// Where its channels drop what their readers do not want.
    scratch: Option<usize>,
    locks: usize,
    /// In a memory tile, even channels reach one half of them and odd channels the other.
    descriptors: [usize; 2],
    /// Each with the streams that it carries.
    channels: Vec<(ChannelId, Vec<usize>)>,
    /// The streams that come down into a memory tile.
    from_above: usize,
}

/// The first thing that a tile has too little of.
pub(super) type Shortage = &'static str;

pub(super) struct Inventory<'a> {
    chip: &'a Description,
    pub(super) taken: BTreeMap<TileId, Taken>,
    pub(super) rings: Vec<Ring>,
    pub(super) chains: Vec<Chain>,
}

impl<'a> Inventory<'a> {
    pub(super) fn new(chip: &'a Description) -> Self {
        Self { chip, taken: BTreeMap::new(), rings: Vec::new(), chains: Vec::new() }
    }

    /// Sets aside the first `bytes` of a core tile's memory, if nothing has a place there yet.
    pub(super) fn fix(&mut self, tile: TileId, bytes: usize) -> bool {
        let (taken, size) =
            (self.taken.entry(tile).or_default(), self.chip.data_memory(TileKind::Core));
        let bytes = bytes.checked_next_multiple_of(alignment(self.chip)).unwrap_or(usize::MAX);
        let fits = taken.fixed == 0 && taken.memory.saturating_add(bytes) <= size.0 as usize;
        if fits {
            (taken.fixed, taken.memory) = (bytes, taken.memory + bytes);
        }
        fits
    }

    /// A lock that belongs to no ring.
    pub(super) fn lock(&mut self, tile: TileId) -> Option<u8> {
        let locks = &mut self.taken.entry(tile).or_default().locks;
        *locks += 1;
        (*locks <= self.chip.locks(TileKind::Core).into()).then_some(*locks as u8 - 1)
    }

    /// How many more streams the memory tile `tile` can take from the cores above it.
    pub(super) fn room_from_above(&self, tile: TileId) -> usize {
        let wires = self.chip.ports(TileKind::Memory, Side::Slave, WireBundle::North);
        usize::from(wires) - self.taken.get(&tile).map_or(0, |taken| taken.from_above)
    }

    /// Grants `request` in the first of `homes` that has room, or tells what the first one lacks.
    pub(super) fn take_any(
        &mut self,
        request: &Request,
        homes: impl IntoIterator<Item = TileId>,
    ) -> Result<Grant, Shortage> {
        let mut first = None;
        for tile in homes {
            match self.take(tile, request) {
                Ok(grant) => return Ok(grant),
                Err(shortage) => _ = first.get_or_insert(shortage),
            }
        }
        Err(first.unwrap_or("data memory"))
    }

    /// Grants all of `request` in `tile`, or none of it.
    pub(super) fn take(&mut self, tile: TileId, request: &Request) -> Result<Grant, Shortage> {
        let (chip, kind) = (self.chip, self.chip.kind(tile).ok_or("tiles")?);
        let grant = Grant { ring: self.rings.len(), chain: self.chains.len() };
        let mut taken = self.taken.get(&tile).cloned().unwrap_or_default();
        let skipping = Skipping::of(chip, tile, taken.scratch.unwrap_or(taken.fixed));
        if taken.scratch.is_none() && request.plans.iter().any(Plan::skips) {
            let bytes = skipping.bytes().next_multiple_of(alignment(chip));
            taken.scratch = Some(taken.fixed);
            (taken.fixed, taken.memory) = (taken.fixed + bytes, taken.memory + bytes);
        }
        let memory = |ring: &Ring| ring.pitch(chip).saturating_mul(ring.offsets.len());
        taken.memory = request.rings.iter().map(memory).fold(taken.memory, usize::saturating_add);
        if taken.memory > chip.data_memory(kind).0 as usize {
            return Err("data memory");
        }

        let mut rings = Vec::new();
        for ring in &request.rings {
            let first_lock = (ring.weight != 0).then_some(taken.locks as u8);
            if first_lock.is_some() {
                taken.locks += Locking::of(chip).locks(ring.offsets.len()).ok_or("locks")?;
            }
            if taken.locks > chip.locks(kind).into() {
                return Err("locks");
            }
            taken.rings.push(grant.ring + rings.len());
            rings.push(Ring { tile, first_lock, ..ring.clone() });
        }

        let (mut chains, banks) = (Vec::new(), if kind == TileKind::Memory { 2 } else { 1 });
        let share = usize::from(chip.descriptors(kind)) / banks;
        for plan in &request.plans {
            taken.from_above += usize::from(plan.is_from_core && kind == TileKind::Memory);
            let channel = self.channel(&taken, kind, plan, banks).ok_or("DMA channels")?;
            let bank = usize::from(channel.index) % banks;
            let used = taken.descriptors[bank];
            let (moves, prologue) =
                plan.moves(grant.ring, &skipping, share - used).ok_or("descriptors")?;
            taken.descriptors[bank] += moves.len();
            taken.channels.push((channel, plan.streams.clone()));
            let (name, first_slot) = (plan.name.clone(), (bank * share + used) as u8);
            chains.push(Chain { name, tile, channel, first_slot, moves, prologue });
        }
        if taken.from_above > chip.ports(kind, Side::Slave, WireBundle::North).into() {
            return Err("stream ports");
        }
        self.rings.extend(rings);
        self.chains.extend(chains);
        self.taken.insert(tile, taken);
        Ok(grant)
    }

    /// A free channel for `plan`. After AIE1, a stream's two ends in one tile need the same number.
    fn channel(
        &self,
        taken: &Taken,
        kind: TileKind,
        plan: &Plan,
        banks: usize,
    ) -> Option<ChannelId> {
        let (direction, must_match) = (plan.direction, !self.chip.generation().has_full_crossbar());
        let allows = |channel: ChannelId, (other, streams): &(ChannelId, Vec<usize>)| {
            let is_other_end = other.direction != direction
                && streams.iter().any(|stream| plan.streams.contains(stream));
            *other != channel && !(must_match && is_other_end && other.index != channel.index)
        };
        let all = (0..self.chip.channels(kind)).map(|index| ChannelId::new(direction, index));
        // Senders start from the far end, where a receiver's number is most likely still free.
        let is_reversed = must_match && direction == Direction::Mm2s;
        let rank = |channel: &ChannelId| {
            let index = if is_reversed { !channel.index } else { channel.index };
            (taken.descriptors[usize::from(channel.index) % banks], index)
        };
        all.filter(|&channel| taken.channels.iter().all(|it| allows(channel, it))).min_by_key(rank)
    }
}
