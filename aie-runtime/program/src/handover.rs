//! How the writer and the reader of a ring of buffers take turns, in each generation.

use aie_hal::tile::{
    self, Address, ChannelId, Description, Descriptor, LockKind, LockUse, TileKind,
};
use aie_hal::{Bytes, Direction, TileId};

use super::recording::RecordingArray;

/// What a party waits for a buffer to be. It leaves the buffer in the other state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Awaits {
    Empty = 0,
    Full = 1,
}

/// A lock, counted from the ring's first, and the value of a request to it.
pub(crate) type Request = (u8, i8);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Locking {
    /// Each buffer has a lock that holds its state. A reset leaves them all empty.
    Binary,
    /// One lock counts the ring's empty buffers, and the next its full ones.
    Counting,
}

impl Locking {
    const MAX_COUNT: usize = 63;

    pub(crate) fn of(chip: &Description) -> Self {
        match chip.generation().lock_kind() {
            LockKind::Binary => Self::Binary,
            LockKind::Counting => Self::Counting,
        }
    }

    /// How many locks a ring of `depth` buffers takes, if locks can keep track of so many.
    pub(crate) fn locks(self, depth: usize) -> Option<usize> {
        match self {
            Self::Binary => Some(depth),
            Self::Counting => (depth <= Self::MAX_COUNT).then_some(2),
        }
    }

    /// How many readings of one buffer its locks can count.
    pub(crate) fn most_readings(self) -> usize {
        match self {
            Self::Binary => 1,
            Self::Counting => Self::MAX_COUNT,
        }
    }

    /// The name of a ring's lock number `lock`.
    pub(crate) fn lock_name(self, ring: &str, lock: u8) -> String {
        match self {
            Self::Binary => format!("{ring}[{lock}]"),
            Self::Counting => format!("{ring}.{}", if lock == 0 { "empty" } else { "full" }),
        }
    }

    pub(crate) fn acquire(self, buffer: u8, awaits: Awaits) -> Request {
        match self {
            Self::Binary => (buffer, awaits as i8),
            Self::Counting => (awaits as u8, -1),
        }
    }

    pub(crate) fn release(self, buffer: u8, awaits: Awaits) -> Request {
        match self {
            Self::Binary => (buffer, 1 - awaits as i8),
            Self::Counting => (1 - awaits as u8, 1),
        }
    }
}

/// Marks all `depth` buffers of a ring as empty.
pub(crate) fn start_empty(
    array: &RecordingArray,
    tile: TileId,
    first_lock: u8,
    depth: u8,
) -> Result<(), tile::Error> {
    match Locking::of(array.description()) {
        Locking::Binary => Ok(()),
        Locking::Counting => array.tile(tile)?.lock(first_lock)?.set_value(depth),
    }
}

/// What one descriptor moves: all or part of buffer number `buffer` of a ring.
#[derive(Clone, Copy)]
pub(crate) struct Span {
    /// With its offset in the tile's memory, and no locks.
    pub(crate) descriptor: Descriptor,
    pub(crate) first_lock: u8,
    pub(crate) buffer: u8,
    /// What it takes from the ring's locks before it starts, and gives to them at its end. That is 0
    /// within a buffer that takes several descriptors, and over 1 for one that is read many times.
    pub(crate) takes: u8,
    pub(crate) gives: u8,
}

/// Makes `channel` move the first `prologue` of `spans`, and then go round the rest for ever. It
/// uses the descriptors from `first_slot` on.
pub(crate) fn start_chain(
    array: &RecordingArray,
    tile: TileId,
    (channel, first_slot): (ChannelId, u8),
    spans: &[Span],
    prologue: u8,
) -> Result<(), tile::Error> {
    let (locking, tile) = (Locking::of(array.description()), array.tile(tile)?);
    let own = if tile.kind() == TileKind::Memory { Address::MEMORY_TILE_OWN.0 } else { 0 };
    let awaits = match channel.direction {
        Direction::S2mm => Awaits::Empty,
        Direction::Mm2s => Awaits::Full,
    };
    for (n, span) in (0..).zip(spans) {
        let first_lock = tile.lock(span.first_lock)?.dma_id();
        let request = |(lock, value): Request, count: u8| {
            let (lock, value) = (first_lock + lock, Some(value * count as i8));
            (count != 0).then_some(LockUse { lock, value })
        };
        let next = if usize::from(n) + 1 == spans.len() { prologue } else { n + 1 };
        let mut descriptor = span.descriptor.then(first_slot + next);
        descriptor.address = Address::Local(Bytes(own + descriptor.address.raw()));
        descriptor.acquire = request(locking.acquire(span.buffer, awaits), span.takes);
        descriptor.release = request(locking.release(span.buffer, awaits), span.gives);
        tile.slot(first_slot + n)?.write(&descriptor)?;
    }
    let channel = tile.channel(channel)?;
    if array.description().generation().channels_need_enable() {
        channel.set_control(true)?;
    }
    channel.push_unchecked(first_slot)
}
