//! One tile's descriptors, locks and channels, handed out as tokens.

use core::fmt;
use core::ops::Deref;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use core::sync::atomic::{AtomicU8, AtomicU16};

use crate::bus::Bus;
use crate::tile::{Channel, ChannelId, Chip, Error, Lock, Resource, Slot, Tile};

// A memory tile has the most of each.
const MAX_SLOTS: usize = 48;
const MAX_LOCKS: usize = 64;
const MAX_CHANNELS: u8 = 6;

// What a claim holds. A slot's holds `HELD` plus the position of the channel it was taken for.
const FREE: u8 = 0;
const HELD: u8 = 1;

/// The one source of a tile's slots, locks and channels. It comes from a
/// [`Partition`](super::Partition), and can be shared between threads.
#[must_use = "dropping a pool gives its tile back"]
pub struct TilePool<'a, C, B> {
    tile: Tile<'a, C, B>,
    /// The word and bit that mark this tile as having a pool.
    claim: (&'a AtomicU16, u16),
    slots: [AtomicU8; MAX_SLOTS],
    locks: [AtomicU8; MAX_LOCKS],
    channels: [AtomicU8; 2 * MAX_CHANNELS as usize],
}

/// A [`Slot`], [`Lock`] or [`Channel`] that its pool gives to nobody else until this is dropped.
#[derive(Debug)]
#[must_use = "dropping a token returns it to its pool"]
pub struct Owned<'p, T> {
    handle: T,
    claim: &'p AtomicU8,
}

impl<'p, T> Owned<'p, T> {
    fn take(claims: &'p [AtomicU8], index: u8, mark: u8, handle: T) -> Option<Self> {
        let claim = claims.get(usize::from(index))?;
        claim.compare_exchange(FREE, mark, AcqRel, Acquire).ok()?;
        Some(Self { handle, claim })
    }
}

impl<T> Deref for Owned<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.handle
    }
}

impl<T> Drop for Owned<'_, T> {
    fn drop(&mut self) {
        self.claim.store(FREE, Release);
    }
}

/// How many of a pool's slots were taken for each channel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Holders([u8; 2 * MAX_CHANNELS as usize]);

impl Holders {
    /// Each channel that holds slots, and how many.
    pub fn iter(&self) -> impl Iterator<Item = (ChannelId, u8)> + use<> {
        ChannelId::all(MAX_CHANNELS).zip(self.0).filter(|&(_, count)| count != 0)
    }
}

impl fmt::Display for Holders {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.iter().enumerate().try_for_each(|(n, (channel, count))| {
            write!(f, "{}{channel} holds {count}", if n == 0 { "" } else { ", " })
        })
    }
}

/// A channel's place in [`ChannelId::all`].
fn position(channel: ChannelId) -> u8 {
    channel.direction as u8 * MAX_CHANNELS + channel.index
}

impl<'a, C: Chip, B: Bus> TilePool<'a, C, B> {
    pub(super) fn new(tile: Tile<'a, C, B>, pools: &'a AtomicU16, bit: u16) -> Self {
        Self {
            tile,
            claim: (pools, bit),
            slots: [const { AtomicU8::new(FREE) }; _],
            locks: [const { AtomicU8::new(FREE) }; _],
            channels: [const { AtomicU8::new(FREE) }; _],
        }
    }

    /// The tile whose parts these are.
    pub fn tile(&self) -> Tile<'a, C, B> {
        self.tile
    }

    /// Takes channel `id`.
    pub fn channel(&self, id: ChannelId) -> Result<Owned<'_, Channel<'a, C, B>>, Error> {
        let channel = self.tile.channel(id)?;
        let token = Owned::take(&self.channels, position(id), HELD, channel);
        token.ok_or(self.taken(Resource::Channel(id)))
    }

    /// Takes the lowest free lock.
    pub fn lock(&self) -> Result<Owned<'_, Lock<'a, C, B>>, Error> {
        self.tile.lock(0)?;
        let size = self.tile.description().locks(self.tile.kind());
        let free = (0..size).find_map(|index| self.lock_at(index).ok());
        free.ok_or(Error::NoFreeLock { tile: self.tile.id(), size })
    }

    /// Takes lock `index`, such as one that a compiled program names.
    pub fn lock_at(&self, index: u8) -> Result<Owned<'_, Lock<'a, C, B>>, Error> {
        let token = Owned::take(&self.locks, index, HELD, self.tile.lock(index)?);
        token.ok_or(self.taken(Resource::Lock(index)))
    }

    /// Takes the lowest free slot that `channel` can run.
    pub fn slot(&self, channel: ChannelId) -> Result<Owned<'_, Slot<'a, C, B>>, Error> {
        let reach = self.tile.channel(channel)?.reach();
        reach.clone().find_map(|index| self.slot_at(channel, index).ok()).ok_or_else(|| {
            let mut holders = Holders::default();
            for claim in &self.slots[reach.start.into()..reach.end.into()] {
                if let Some(position) = claim.load(Acquire).checked_sub(HELD) {
                    holders.0[usize::from(position)] += 1;
                }
            }
            let (tile, first, size) = (self.tile.id(), reach.start, reach.end - reach.start);
            Error::NoFreeSlot { tile, channel, first, size, holders }
        })
    }

    /// Takes slot `index` for `channel`.
    pub fn slot_at(
        &self,
        channel: ChannelId,
        index: u8,
    ) -> Result<Owned<'_, Slot<'a, C, B>>, Error> {
        self.tile.channel(channel)?.check_reach(index)?;
        let token =
            Owned::take(&self.slots, index, HELD + position(channel), self.tile.slot(index)?);
        token.ok_or(self.taken(Resource::Slot(index)))
    }

    fn taken(&self, resource: Resource) -> Error {
        Error::Taken { tile: self.tile.id(), resource }
    }
}

impl<C, B> Drop for TilePool<'_, C, B> {
    fn drop(&mut self) {
        // A token that is still out was leaked. A new pool would hand it out again.
        let mut claims = self.slots.iter().chain(&self.locks).chain(&self.channels);
        if claims.all(|claim| claim.load(Acquire) == FREE) {
            self.claim.0.fetch_and(!self.claim.1, Release);
        }
    }
}

impl<C, B> fmt::Debug for TilePool<'_, C, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TilePool").field(&self.tile).finish()
    }
}
