//! What a DMA channel does, descriptor by descriptor.

use aie_hal::tile::{Axis, Description, Descriptor, Dimension, TileKind};
use aie_hal::{Bytes, Direction, TileId};

/// One descriptor of a chain.
#[derive(Clone, Copy, Debug)]
pub(super) struct Move {
    /// The ring and which of its buffers. Without one, the address is an offset in the tile.
    pub(super) buffer: Option<(usize, u8)>,
    /// With its address counted from the start of the buffer, and no locks.
    pub(super) descriptor: Descriptor,
    /// What it takes from the ring's locks before it starts, and gives to them at its end.
    pub(super) takes: u8,
    pub(super) gives: u8,
}

impl Move {
    /// `bytes` from `offset` on in a buffer, which it has to itself meanwhile.
    pub(super) fn linear(ring: usize, buffer: usize, offset: usize, bytes: usize) -> Self {
        let descriptor = Descriptor::local(Bytes(offset as u64), Bytes(bytes as u64));
        Self { buffer: Some((ring, buffer as u8)), descriptor, takes: 1, gives: 1 }
    }
}

/// Which bytes of each object on a stream a ring keeps, and where in its buffers.
#[derive(Clone, Copy, Debug)]
pub(super) struct Intake {
    pub(super) skipped_before: usize,
    pub(super) offset: usize,
    pub(super) bytes: usize,
    pub(super) skipped_after: usize,
}

impl Intake {
    pub(super) fn all(bytes: usize) -> Self {
        Self { skipped_before: 0, offset: 0, bytes, skipped_after: 0 }
    }
}

/// A chain that has no tile yet.
pub(super) struct Plan {
    pub(super) name: String,
    pub(super) direction: Direction,
    /// The FIFOs that it carries. A stream within a relay has a number past theirs.
    pub(super) streams: Vec<usize>,
    pub(super) is_from_core: bool,
    moves: Vec<Move>,
    /// The bytes to drop before the first move, and after each.
    skipped: (usize, usize),
    /// Whether its first move takes a lock, the first time only.
    is_held: bool,
}

impl Plan {
    pub(super) fn new(name: &str, direction: Direction, stream: usize, moves: Vec<Move>) -> Self {
        let (name, streams) = (name.into(), vec![stream]);
        Self {
            name,
            direction,
            streams,
            is_from_core: false,
            moves,
            skipped: (0, 0),
            is_held: false,
        }
    }

    /// Fills the `depth` buffers of `ring` in turn, each of which its locks count `weight` times.
    pub(super) fn receiving(
        name: &str,
        stream: usize,
        (ring, depth, weight): (usize, usize, u8),
        Intake { skipped_before, offset, bytes, skipped_after }: Intake,
    ) -> Self {
        let fill =
            |n| Move { takes: weight, gives: weight, ..Move::linear(ring, n, offset, bytes) };
        let plain = Self::new(name, Direction::S2mm, stream, (0..depth).map(fill).collect());
        Self { skipped: (skipped_before, skipped_before + skipped_after), ..plain }
    }

    /// Makes a chain with no locks wait at its start until the ring of its first move is full.
    pub(super) fn hold(&mut self) {
        self.moves.extend(self.moves.first().copied());
        self.moves.iter_mut().take(1).for_each(|first| first.takes = 1);
        self.is_held = true;
    }

    /// Makes it send what it would have received, and the reverse.
    pub(super) fn turn_round(&mut self) {
        self.direction = match self.direction {
            Direction::S2mm => Direction::Mm2s,
            Direction::Mm2s => Direction::S2mm,
        };
    }

    pub(super) fn skips(&self) -> bool {
        self.skipped.1 != 0
    }

    /// Its moves, for rings from `first_ring` on, and how many are made only once; unless there are
    /// more than `most`.
    pub(super) fn moves(
        &self,
        first_ring: usize,
        skipping: &Skipping,
        most: usize,
    ) -> Option<(Vec<Move>, usize)> {
        let (first, between) = (skipping.moves(self.skipped.0), skipping.moves(self.skipped.1));
        let prologue = first.len();
        if prologue + self.moves.len() * (1 + between.len()) > most {
            return None;
        }
        let placed = |&one: &Move| {
            let buffer = one.buffer.map(|(ring, buffer)| (first_ring + ring, buffer));
            [Move { buffer, ..one }].into_iter().chain(between.clone())
        };
        Some((
            first.chain(self.moves.iter().flat_map(placed)).collect(),
            prologue + usize::from(self.is_held),
        ))
    }
}

/// How a tile's channels drop data: with loops that write it over and over to a few words.
pub(super) struct Skipping {
    offset: usize,
    /// The most that one descriptor drops.
    longest: usize,
    /// Whether a descriptor can stay at one address.
    can_stay: bool,
}

impl Skipping {
    /// The steps of each of two loops, where a stride cannot be zero.
    const WRAP: usize = 32;

    /// For the words from `offset` on in `tile`.
    pub(super) fn of(chip: &Description, tile: TileId, offset: usize) -> Self {
        let size = chip.data_memory(chip.kind(tile).unwrap_or(TileKind::Core)).0 as usize;
        let dma = chip.tile_layout(tile).and_then(|layout| layout.dma);
        let can_stay = dma.is_some_and(|dma| dma.descriptor.axes.is_some());
        let field = dma.map_or(0, |dma| dma.descriptor.length.max() + dma.descriptor.length_bias);
        // A descriptor's length must fit after its address, however it loops.
        let longest = size.saturating_sub(offset).min(4 * field as usize).max(4);
        Self { offset, longest, can_stay }
    }

    /// The memory that it writes to.
    pub(super) fn bytes(&self) -> usize {
        if self.can_stay { 4 } else { 8 * Self::WRAP + self.longest / Self::WRAP.pow(2) }
    }

    fn moves(&self, bytes: usize) -> impl ExactSizeIterator<Item = Move> + Clone {
        (0..bytes).step_by(self.longest).map(move |done| {
            let length = Bytes(self.longest.min(bytes - done) as u64);
            let mut descriptor = Descriptor::local(Bytes(self.offset as u64), length);
            if self.can_stay {
                descriptor.axes = Some([Axis { offset: 0, wrap: 1, increment: 1 }; 2]);
            } else {
                let wraps = [Self::WRAP as u32, Self::WRAP as u32, 0];
                descriptor =
                    descriptor.with_dimensions(wraps.map(|wrap| Dimension { stride: 1, wrap }));
            }
            Move { buffer: None, descriptor, takes: 0, gives: 0 }
        })
    }
}
