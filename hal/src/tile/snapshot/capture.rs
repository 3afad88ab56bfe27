//! Which registers a snapshot holds, and a bus that answers from them.

use super::Snapshot;
use crate::RegAddr;
use crate::bus::{Bus, BusError, ReadBus};
use crate::tile::layout::{CoreLayout, LockLayout, ShimLayout, SwitchLayout, TileLayout};
use crate::tile::{Description, Generation, LockKind, TileKind};

/// Blocks of registers at even distances. None of them has a side effect on being read.
#[derive(Clone, Copy)]
pub(super) struct Run {
    offset: u32,
    pub(super) words: usize,
    blocks: u32,
    stride: u32,
}

impl Run {
    fn block(offset: u32, words: u32) -> Self {
        Self { offset, words: words as usize, blocks: 1, stride: 4 * words }
    }

    /// Blocks that touch become one, to be fetched by one call.
    fn spaced(offset: u32, words: u32, blocks: u32, stride: u32) -> Self {
        match 4 * words == stride {
            true => Self::block(offset, words * blocks),
            false => Self { offset, words: words as usize, blocks, stride },
        }
    }

    pub(super) fn offsets(self) -> impl Iterator<Item = u32> {
        (0..self.blocks).map(move |block| self.offset + block * self.stride)
    }

    pub(super) fn total_words(self) -> usize {
        self.words * self.blocks as usize
    }

    /// Which of the run's words is the register at `offset`.
    fn position(self, offset: u32) -> Option<usize> {
        let distance = offset.checked_sub(self.offset)?;
        let (block, word) = (distance / self.stride, (distance % self.stride / 4) as usize);
        (block < self.blocks && word < self.words).then(|| block as usize * self.words + word)
    }
}

/// The registers of a snapshot, in the order of its words. Saved snapshots depend on that order.
pub(super) fn runs(
    chip: &Description,
    kind: TileKind,
    tile: &TileLayout,
) -> impl Iterator<Item = Run> + use<> {
    let generation = chip.generation();
    let core = (kind == TileKind::Core).then_some(&chip.layout().core);
    let (dma, switch) = (tile.dma, tile.switch);
    let channels = dma.map_or(0, |dma| u32::from(dma.channels));
    let status = |direction: usize| {
        dma.map(|dma| {
            Run::block(dma.status_base[direction], if dma.shared_status { 1 } else { channels })
        })
    };
    let slaves = u32::from(switch.slaves.total());
    [
        core.map(|_| Run::block(CoreLayout::STATUS, 2)),
        core.map(|core| Run::block(core.program_counter, 1)),
        tile.locks.map(|locks| match generation.lock_kind() {
            LockKind::Binary => Run::block(locks.state, 1),
            LockKind::Counting => {
                Run::spaced(locks.state, 1, locks.count.into(), LockLayout::VALUE_STRIDE)
            }
        }),
        dma.map(|dma| {
            // AIE1 loaders copy the gaps between descriptors too, so those are safe to touch.
            let words = match generation {
                Generation::Aie1 => dma.descriptor_stride / 4,
                Generation::Aie2 | Generation::Aie2p => dma.descriptor.words.into(),
            };
            Run::spaced(dma.descriptor_base, words, dma.descriptors.into(), dma.descriptor_stride)
        }),
        dma.map(|dma| Run::block(dma.channel_base, 4 * channels)),
        status(0),
        status(1),
        dma.and_then(|dma| dma.write_count).map(|offset| Run::block(offset, channels)),
        (kind == TileKind::ShimNoc).then(|| Run::block(ShimLayout::MUX, 2)),
        Some(Run::block(switch.master(0), switch.masters.total().into())),
        Some(Run::block(switch.slave(0), slaves)),
        Some(Run::block(switch.rule(0, 0), slaves * u32::from(SwitchLayout::RULES_PER_PORT))),
    ]
    .into_iter()
    .flatten()
}

/// Lets the drivers that decode a live tile decode a snapshot.
pub(super) struct Replay<'a>(pub(super) &'a Snapshot);

impl ReadBus for Replay<'_> {
    fn read(&self, address: RegAddr) -> Result<u32, BusError> {
        let Snapshot { chip, tile, kind, layout, .. } = *self.0;
        let offset = address.0.wrapping_sub(chip.base(tile));
        let mut first = 0;
        for run in runs(chip, kind, layout) {
            if let Some(&word) = run.position(offset).and_then(|n| self.0.words.get(first + n)) {
                return Ok(word);
            }
            first += run.total_words();
        }
        Err(BusError::BadAddress(address))
    }
}

impl Bus for Replay<'_> {
    fn write(&self, address: RegAddr, _: u32) -> Result<(), BusError> {
        Err(BusError::BadAddress(address))
    }

    fn reader(&self) -> Option<&dyn ReadBus> {
        Some(self)
    }
}
