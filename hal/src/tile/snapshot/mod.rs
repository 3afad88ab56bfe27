//! A tile's state, captured without disturbing it and decoded later.

mod capture;
mod print;

use capture::{Replay, runs};

use super::error::Check;
use super::layout::{SwitchLayout, TileLayout};
use super::{
    Array, ChannelId, ChannelStatus, Chip, CoreStatus, Description, Descriptor, Error, Field,
    LockState, PacketRule, Port, ShimLink, Side, SlaveMode, Source, Tile, TileKind,
};
use crate::bus::ReadBus;
use crate::{Direction, TileId, Words};

/// The registers of one tile: core, locks, channels, descriptors and routes.
///
/// It keeps the raw [`words`](Self::words), which can be saved, and decodes on demand. It prints as
/// one line for each thing in use. A tile that is running may change between two of the reads.
#[derive(Clone)]
pub struct Snapshot {
    chip: &'static Description,
    tile: TileId,
    kind: TileKind,
    layout: &'static TileLayout,
    words: [u32; Self::MAX_WORDS],
    len: usize,
}

/// A core in a [`Snapshot`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct CoreSnapshot {
    /// What it was doing.
    pub status: CoreStatus,
    /// Where its program was.
    pub program_counter: u32,
}

/// A DMA channel in a [`Snapshot`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct ChannelSnapshot {
    /// Which channel.
    pub id: ChannelId,
    /// What it was doing.
    pub status: ChannelStatus,
    /// Its enable bit on AIE1. Later channels have none, and always count as enabled.
    pub enabled: bool,
    /// Whether it was paused or held in reset.
    pub halted: bool,
    /// S2MM from AIE2 on: how much of its current descriptor it had received.
    pub received: Option<Words>,
}

type ReplayedTile<'a> = Tile<'a, &'static Description, Replay<'a>>;

impl<C: Chip, B: ReadBus> Tile<'_, C, B> {
    /// Captures the tile's state. No register that is read has a side effect.
    pub fn snapshot(self) -> Result<Snapshot, Error> {
        let mut snapshot = Snapshot::blank(self.description(), self.id())?;
        let mut first = 0;
        for run in runs(self.description(), self.kind(), self.layout()) {
            let words = snapshot.words[first..].chunks_mut(run.words);
            run.offsets().zip(words).try_for_each(|(at, words)| self.read_block(at, words))?;
            first += run.total_words();
        }
        Ok(snapshot)
    }
}

impl Snapshot {
    /// The most words that a snapshot of any tile has.
    pub const MAX_WORDS: usize = 597;

    /// The snapshot whose [`words`](Self::words) were `words`.
    pub fn from_words(
        chip: &'static Description,
        tile: TileId,
        words: &[u32],
    ) -> Result<Self, Error> {
        let mut snapshot = Self::blank(chip, tile)?;
        let len = snapshot.len;
        Check(tile).range(Field::SnapshotWords, words.len() as u64, len as u32, len as u64)?;
        snapshot.words[..len].copy_from_slice(words);
        Ok(snapshot)
    }

    fn blank(chip: &'static Description, tile: TileId) -> Result<Self, Error> {
        chip.check_tile(tile)?;
        let kind = chip.kind_within(tile);
        let layout = Check(tile).has(Field::Module, chip.layout().tile(kind))?;
        let len = runs(chip, kind, layout).map(|run| run.total_words()).sum();
        Ok(Self { chip, tile, kind, layout, words: [0; _], len })
    }

    /// The registers as they were read.
    pub fn words(&self) -> &[u32] {
        &self.words[..self.len]
    }

    /// The chip that the tile is part of.
    pub fn description(&self) -> &'static Description {
        self.chip
    }

    /// The tile's position.
    pub fn tile(&self) -> TileId {
        self.tile
    }

    /// What the tile is.
    pub fn kind(&self) -> TileKind {
        self.kind
    }

    /// The tile's core, if it has one.
    pub fn core(&self) -> Option<CoreSnapshot> {
        self.replay(|tile| {
            let core = tile.core()?;
            Ok(CoreSnapshot { status: core.status()?, program_counter: core.program_counter()? })
        })
    }

    /// Lock `index`, if the tile has it.
    pub fn lock(&self, index: u8) -> Option<LockState> {
        self.replay(|tile| tile.lock(index)?.state())
    }

    /// Every lock, with its index.
    pub fn locks(&self) -> impl Iterator<Item = (u8, LockState)> + '_ {
        (0..=u8::MAX).map_while(|index| Some((index, self.lock(index)?)))
    }

    /// Channel `id`, if the tile has it.
    pub fn channel(&self, id: ChannelId) -> Option<ChannelSnapshot> {
        let dma = self.layout.dma?;
        let bits = &dma.channel;
        self.replay(|tile| {
            let status = tile.channel(id)?.status()?;
            let control = tile.read(dma.control_offset(id))?;
            let counts = dma.write_count.filter(|_| id.direction == Direction::S2mm);
            let received = counts.map(|first| tile.read(first + 4 * u32::from(id.index)));
            let halts = [bits.reset, bits.pause_memory, bits.pause_stream];
            Ok(ChannelSnapshot {
                id,
                status,
                enabled: !bits.enable.exists() || bits.enable.is_set(control),
                halted: halts.iter().any(|halt| halt.is_set(control)),
                received: received.transpose()?.map(|words| Words(words.into())),
            })
        })
    }

    /// Every channel.
    pub fn channels(&self) -> impl Iterator<Item = ChannelSnapshot> + '_ {
        ChannelId::all(self.chip.channels(self.kind)).filter_map(|id| self.channel(id))
    }

    /// The descriptor in slot `index`, valid or not, if the tile has that slot.
    pub fn descriptor(&self, index: u8) -> Option<Descriptor> {
        self.replay(|tile| tile.slot(index)?.read())
    }

    /// Every valid descriptor, with its slot.
    pub fn descriptors(&self) -> impl Iterator<Item = (u8, Descriptor)> + '_ {
        let all = (0..=u8::MAX).map_while(|index| Some((index, self.descriptor(index)?)));
        all.filter(|(_, descriptor)| descriptor.valid)
    }

    /// What feeds `master`, if that port exists and is on.
    pub fn source(&self, master: Port) -> Option<Source> {
        self.replay(|tile| tile.switch().source(master)).flatten()
    }

    /// Every master port that is on, with what feeds it.
    pub fn routes(&self) -> impl Iterator<Item = (Port, Source)> + '_ {
        self.layout.switch.masters.iter().filter_map(|master| Some((master, self.source(master)?)))
    }

    /// How `slave` treats its data, if that port exists and is on.
    pub fn slave_mode(&self, slave: Port) -> Option<SlaveMode> {
        self.replay(|tile| tile.switch().slave_mode(slave)).flatten()
    }

    /// Every packet rule with its slave port, each port's in the order that it tries them.
    pub fn rules(&self) -> impl Iterator<Item = (Port, PacketRule)> + '_ {
        self.layout.switch.slaves.iter().flat_map(move |slave| {
            (0..SwitchLayout::RULES_PER_PORT).filter_map(move |slot| {
                Some((slave, self.replay(|tile| tile.switch().rule(slave, slot))??))
            })
        })
    }

    /// What south port `port` is linked to, if the tile is a shim that has it.
    pub fn link(&self, side: Side, port: u8) -> Option<ShimLink> {
        self.replay(|tile| tile.shim()?.link(side, port))
    }

    /// Runs a driver on the captured words. It fails only for a part that the tile lacks.
    fn replay<T>(&self, read: impl FnOnce(ReplayedTile<'_>) -> Result<T, Error>) -> Option<T> {
        Array::new(self.chip, Replay(self)).tile(self.tile).and_then(read).ok()
    }
}

impl PartialEq for Snapshot {
    fn eq(&self, other: &Self) -> bool {
        (self.chip, self.tile, self.words()) == (other.chip, other.tile, other.words())
    }
}

impl Eq for Snapshot {}
