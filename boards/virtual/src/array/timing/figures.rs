//! What things cost. `docs/fidelity.md` gives the source of each figure.

use aie_hal::tile::Generation;

pub(super) struct Figures {
    /// What a DMA channel and a stream move.
    pub(super) words_per_cycle: u32,
    /// Through a switch to the next one, and through the last.
    pub(super) hop: u64,
    pub(super) last_hop: u64,
    /// The bytes of each of a bank's two halves.
    pub(super) bank_width: u32,
    /// From a lock becoming free to the first word of the channel that waited for it.
    pub(super) lock_to_word: u64,
    /// From the end of a channel's last word to its release.
    pub(super) word_to_lock: u64,
    /// From a task's push to the first word read from host memory.
    pub(super) read_latency: u64,
    /// From the last word written to host memory to the end of its task.
    pub(super) write_latency: u64,
}

const AIE2: Figures = Figures {
    words_per_cycle: 1,
    hop: 4,
    last_hop: 3,
    bank_width: 16,
    lock_to_word: 9,
    word_to_lock: 8,
    read_latency: 747,
    write_latency: 171,
};
const AIE1: Figures = Figures { hop: 2, last_hop: 2, read_latency: 329, write_latency: 0, ..AIE2 };
const AIE2P: Figures = Figures { words_per_cycle: 2, bank_width: 32, ..AIE2 };

/// From the issue of a core's lock request to the lock.
pub(super) const LOCK_REQUEST_DELAY: u64 = 3;
/// The words that a receiving channel takes before it has its lock.
pub(super) const CHANNEL_BUFFER: u32 = 16;
/// From one descriptor's last word to the next one's first.
pub(super) const DESCRIPTOR_GAP: u64 = 1;

impl Figures {
    pub(super) fn of(generation: Generation) -> &'static Self {
        match generation {
            Generation::Aie1 => &AIE1,
            Generation::Aie2 => &AIE2,
            Generation::Aie2p => &AIE2P,
        }
    }

    pub(super) fn cycles_for(&self, words: u32) -> u64 {
        words.div_ceil(self.words_per_cycle).into()
    }
}

/// What an NPU's firmware does for an instruction stream.
#[derive(Clone, Copy)]
pub(crate) enum StreamOperation {
    Write,
    MaskedWrite,
    /// Of this many words.
    BlockWrite(u32),
    /// It has to wait for a register.
    Poll,
    End,
}

impl StreamOperation {
    /// What it costs when it starts at cycle `now`. A write costs 100.5 on average.
    pub(super) fn cycles(self, now: u64) -> u64 {
        match self {
            Self::Write => 100 + (now / 100 + 1) % 2,
            Self::MaskedWrite => 210,
            // A straight line through the two sizes that were measured: 1 word, and 8.
            Self::BlockWrite(words) => 86 + (117 * u64::from(words)) / 8,
            Self::Poll | Self::End => 0,
        }
    }
}
