//! A pattern as buffer descriptors and repeat counts.

use super::fit::{LEVELS, Level, Pieces, WORD};
use super::loops::{Axis, turns};
use super::{Pattern, PatternError};
use crate::tile::layout::{Bits, DmaLayout};
use crate::tile::{self, Address, Chip, Descriptor, Dimension, Iteration, Task, TileKind};
use crate::{Bytes, DeviceAddr};

/// The loops within one run of a descriptor come first, then its iteration, then the repeat.
const ITERATION: usize = 4;
const REPEAT: usize = 5;

/// A loop that takes no stride at all.
const ABSENT: Level = Level::new(1, 1, 0);

/// One descriptor of a [`Pattern`], and how often to run it before the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Piece {
    /// The address, length and loops. Locks, packet header and chaining are left to the caller.
    pub descriptor: Descriptor,
    /// How many times to run it. On AIE1 it is always 1.
    pub runs: u16,
}

impl Piece {
    /// The task that runs this piece, once its descriptor is in `slot`.
    pub const fn task(&self, slot: u8) -> Task {
        if self.runs == 1 { Task::new(slot) } else { Task::new(slot).repeat(self.runs) }
    }
}

/// The pieces of a [`Pattern`], in order.
#[derive(Clone, Debug)]
pub struct Tasks {
    pieces: Pieces,
    external: bool,
    /// Whether the loops are the X and Y counters of an AIE1 core tile.
    counters: bool,
}

impl Pattern {
    /// The descriptors that run this pattern, over a buffer at `base`, in a tile of `kind`.
    ///
    /// # Errors
    /// Every contiguous run must be whole words within the DMA's reach, and start at a multiple of
    /// 4 bytes, or of 16 in an AIE1 shim.
    pub fn tasks(
        &self,
        chip: impl Chip,
        kind: TileKind,
        base: Address,
    ) -> Result<Tasks, PatternError> {
        let dma = chip.description().dma(kind).ok_or(PatternError::NoDma(kind))?;
        let placed = self.clone().offset_by(Bytes(base.raw()))?;
        let limit = Bytes(dma.descriptor.address_space);
        if placed.extent() > limit {
            return Err(PatternError::OutOfReach { end: placed.extent(), limit });
        }
        let fit = |levels: [Level; LEVELS]| {
            Pieces::new(&placed, &levels, dma.descriptor.alignment.into())
        };
        // The driver wants a descriptor's length to fit after its address, however it loops.
        let room = if self.revisits() { limit.0 - placed.extent().0 + self.run } else { limit.0 };
        let (linear, nested) = (fit(linear_levels(dma))?, fit(nested_levels(dma, room / WORD))?);
        let nest = cost(&nested) < cost(&linear);
        Ok(Tasks {
            pieces: if nest { nested } else { linear },
            external: matches!(base, Address::External(_)),
            counters: nest && dma.descriptor.axes.is_some(),
        })
    }
}

/// How many pieces there are, and how often the first runs.
fn cost(pieces: &Pieces) -> (u64, Option<u64>) {
    (pieces.remaining(), pieces.clone().next().map(|(_, loops)| turns(&loops[ITERATION..])))
}

/// The most that a field holds when it stores one less than the value.
fn minus_one(field: Bits) -> u64 {
    u64::from(field.max()) + 1
}

/// The loops of a descriptor that covers consecutive words.
fn linear_levels(dma: &DmaLayout) -> [Level; LEVELS] {
    let (layout, runs) = (dma.descriptor, minus_one(dma.channel.repeat));
    let mut levels = [ABSENT; LEVELS];
    levels[0] = Level::run(u64::from(layout.length.max()) + u64::from(layout.length_bias));
    if let Some(bits) = layout.iteration {
        levels[ITERATION] = Level::new(minus_one(bits.wrap), WORD, WORD * minus_one(bits.stride));
        levels[REPEAT] = Level::new(runs, 0, 0).sharing(runs);
    }
    levels
}

/// The loops of a descriptor that uses its address generator, and moves up to `max_words`.
fn nested_levels(dma: &DmaLayout, max_words: u64) -> [Level; LEVELS] {
    let mut levels = linear_levels(dma);
    let words = levels[0].max_count.min(max_words);
    for (level, bits) in levels.iter_mut().zip(dma.descriptor.dimensions.iter().flatten()) {
        let most = if bits.wrap.exists() { bits.wrap.max().into() } else { words };
        *level = Level::new(most, WORD, WORD * minus_one(bits.stride)).sharing(words);
    }
    if let Some(counters) = dma.descriptor.axes {
        for (level, bits) in levels.iter_mut().zip(counters) {
            let furthest = WORD * u64::from(bits.offset.max());
            *level = Level::new(minus_one(bits.wrap), 0, furthest).sharing(words);
        }
        // Both counters wrap, so a longer descriptor walks the same addresses again.
        levels[2] = Level::new(words, 0, 0).sharing(words);
    }
    levels
}

impl Tasks {
    /// How many pieces are still to come. A pattern that fits badly can need very many.
    pub fn remaining(&self) -> u64 {
        self.pieces.remaining()
    }
}

// The levels hold the fields' limits, so the casts below lose nothing.
impl Iterator for Tasks {
    type Item = Piece;

    fn next(&mut self) -> Option<Piece> {
        let (address, loops) = self.pieces.next()?;
        let (inner, iteration) = (&loops[..ITERATION], loops[ITERATION]);
        let length = Bytes(WORD * turns(inner));
        let mut descriptor = if self.external {
            Descriptor::external(DeviceAddr(address.0), length)
        } else {
            Descriptor::local(address, length)
        };
        if self.counters {
            descriptor.axes = Some([counter(loops[0], 1), counter(loops[1], loops[0].count)]);
        } else {
            descriptor.dimensions = dimensions(inner);
        }
        descriptor.iteration = (iteration.count > 1).then_some(Iteration {
            stride: (iteration.stride / WORD) as u32,
            wrap: iteration.count as u8,
            current: 0,
        });
        Some(Piece { descriptor, runs: turns(&loops[ITERATION..]) as u16 })
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.pieces.size_hint()
    }
}

fn counter(axis: Axis, increment: u64) -> tile::Axis {
    let offset = (axis.stride / WORD) as u16;
    tile::Axis { offset, wrap: axis.count as u16, increment: increment as u16 }
}

/// The outermost loop in use never wraps: the descriptor's length ends it.
fn dimensions(loops: &[Axis]) -> [Option<Dimension>; 4] {
    let mut used = loops.iter().filter(|axis| axis.count > 1).peekable();
    let dimensions: [_; 4] = core::array::from_fn(|_| {
        let axis = used.next()?;
        let wrap = used.peek().map_or(0, |_| axis.count as u32);
        Some(Dimension { stride: (axis.stride / WORD) as u32, wrap })
    });
    match dimensions {
        [Some(Dimension { stride: 1, wrap: 0 }), ..] => [None; 4],
        _ => dimensions,
    }
}
