//! What differs between generations and tile kinds, as data.
//!
//! These tables are kept apart from the HAL's on purpose: a driver and a model that shared one
//! table would agree on its mistakes.

mod aie1;
mod aie2;

use std::fmt;

use aie_hal::tile;

pub(crate) use aie_hal::tile::Generation;
pub(crate) use aie1::XCVC1902;
pub(crate) use aie2::{NPU1, NPU2, XCVE2802};

/// The shape of one array.
pub(crate) struct Device {
    pub(crate) generation: Generation,
    /// Whether the memory of a core in an even row lies to its west, and not to its east.
    pub(crate) mirrors_even_rows: bool,
    /// Whether a source asks for shim buffers on 16 bytes, without saying what happens otherwise.
    pub(crate) wants_aligned_shim_buffers: bool,
    /// The streams of a core in each direction.
    pub(crate) core_streams: u8,
    /// The size of a word on the cascade.
    pub(crate) cascade_bytes: usize,
    pub(crate) columns: u8,
    pub(crate) col_shift: u32,
    pub(crate) row_shift: u32,
    /// The tiles above the shim, lowest first.
    pub(crate) rows: &'static [&'static TileLayout],
    pub(crate) dma_columns: &'static [u8],
    pub(crate) dma_shim: &'static TileLayout,
    pub(crate) plain_shim: &'static TileLayout,
    /// The shim registers that gate and reset the tiles above.
    pub(crate) column_clock: u32,
    pub(crate) column_reset: u32,
    /// What the NPI guards.
    pub(crate) protection: Protection,
    /// The column whose south port 0 the PL DMA is joined to.
    pub(crate) pl_dma_column: Option<u8>,
    /// The register with the word that MM2S 0 of a memory tile pads with; the others follow.
    pub(crate) pad_values: Option<u32>,
}

/// Which shim registers ignore a write unless the NPI has opened them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Protection {
    /// An NPU's own firmware holds the NPI, and has blocked bus errors.
    Hidden,
    /// [`AXI_CONFIG`], in all columns at once.
    Global,
    /// That and all clocks and resets, in a range of columns. A shim reset reaches that range.
    ByColumn,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Shim,
    Memory,
    Core,
}

pub(crate) struct TileLayout {
    pub(crate) role: Role,
    /// Bytes of data memory.
    pub(crate) memory: usize,
    /// The registers whose lowest bit zeroes the data and the program memory, and then clears.
    pub(crate) zero_data: Option<u32>,
    pub(crate) zero_program: Option<u32>,
    pub(crate) locks: Option<LockLayout>,
    pub(crate) dma: Option<DmaLayout>,
    pub(crate) switch: SwitchLayout,
    /// The 4 KiB pages that hold any memory or register.
    pub(crate) pages: Pages,
    /// Registers without behaviour that do not reset to zero.
    pub(crate) defaults: &'static [(u32, u32)],
}

pub(crate) const PROGRAM_MEMORY: u32 = 0x2_0000;
pub(crate) const PROGRAM_SIZE: usize = 0x4000;
pub(crate) const AXI_CONFIG: u32 = 0x1_E020;
pub(crate) const SHIM_MUX: u32 = 0x1_F000;
pub(crate) const SHIM_DEMUX: u32 = 0x1_F004;
pub(crate) const SHIM_RESET_ENABLE: u32 = 0x3_604C;
pub(crate) const CASCADE_CONTROL: u32 = 0x3_6060;

/// A bit for each page of a tile.
pub(crate) struct Pages([u64; 4]);

impl Pages {
    /// From the first and last page of each run.
    const fn of(mut runs: &[(u8, u8)]) -> Self {
        let mut bits = [0; 4];
        while let [(first, last), rest @ ..] = runs {
            let mut page = *first as usize;
            while page <= *last as usize {
                bits[page / 64] |= 1 << (page % 64);
                page += 1;
            }
            runs = rest;
        }
        Self(bits)
    }

    #[inline]
    pub(crate) fn hold(&self, offset: u32) -> bool {
        self.0[offset as usize >> 18 & 3] >> (offset >> 12 & 63) & 1 != 0
    }
}

pub(crate) struct LockLayout {
    pub(crate) count: u8,
    /// The window in which a read is a request.
    pub(crate) requests: u32,
    /// AIE1: one register with two bits per lock. AIE2: a register per lock.
    pub(crate) values: u32,
}

pub(crate) struct DmaLayout {
    /// Channels in each direction.
    pub(crate) channels: u8,
    /// Pairs of a control and a queue register, S2MM first.
    pub(crate) controls: u32,
    /// The first status register of each direction.
    pub(crate) status: [u32; 2],
    /// AIE2: the first register that counts the words an S2MM channel has written.
    pub(crate) write_counts: Option<u32>,
    pub(crate) bits: ControlBits,
    pub(crate) descriptors: u32,
    pub(crate) descriptor_count: u8,
    /// Words from one descriptor to the next.
    pub(crate) descriptor_words: u8,
    pub(crate) format: Format,
}

/// Which of `count` items of `size` bytes at `base` holds `offset`, and where in it.
pub(crate) fn item(offset: u32, base: u32, count: usize, size: usize) -> Option<(usize, usize)> {
    let offset = offset.checked_sub(base)? as usize;
    (offset < count * size).then(|| (offset / size, offset % size))
}

impl DmaLayout {
    /// Which word of the descriptor table lies at `offset`.
    pub(crate) fn descriptor_word(&self, offset: u32) -> Option<usize> {
        let words = usize::from(self.descriptor_count) * usize::from(self.descriptor_words);
        item(offset, self.descriptors, words, 4).map(|(word, _)| word)
    }

    /// The channel with a register at `offset`, and whether that is its queue or its control.
    pub(crate) fn channel_register(&self, offset: u32) -> Option<(usize, bool)> {
        item(offset, self.controls, 2 * usize::from(self.channels), 8).map(|(n, at)| (n, at != 0))
    }
}

/// Masks in a channel's control register; zero where the tile lacks the bit.
#[derive(Clone, Copy, Default)]
pub(crate) struct ControlBits {
    pub(crate) enable: u32,
    pub(crate) reset: u32,
    pub(crate) pause: u32,
    pub(crate) finish_on_last: u32,
    pub(crate) out_of_order: u32,
    pub(crate) unmodelled: &'static [(u32, &'static str)],
}

/// Some bits of a descriptor: word, lowest bit, width.
#[derive(Clone, Copy)]
pub(crate) struct Field(u8, u8, u8);

impl Field {
    /// A field that this kind of descriptor lacks. It reads as zero.
    const NONE: Self = Self(0, 0, 0);

    fn mask(self) -> u32 {
        ((1u64 << self.2) - 1) as u32
    }

    pub(crate) fn get(self, words: &[u32]) -> u32 {
        words[usize::from(self.0)] >> self.1 & self.mask()
    }

    pub(crate) fn is_set(self, words: &[u32]) -> bool {
        self.get(words) != 0
    }

    pub(crate) fn set(self, words: &mut [u32], value: u32) {
        let word = &mut words[usize::from(self.0)];
        *word = *word & !(self.mask() << self.1) | (value & self.mask()) << self.1;
    }
}

/// Where a descriptor keeps what.
pub(crate) struct Format {
    pub(crate) valid: Field,
    /// In words.
    pub(crate) address: Field,
    /// Bits 47:32 of the byte address.
    pub(crate) address_high: Field,
    pub(crate) length: Field,
    /// What the length field leaves out.
    pub(crate) length_bias: u32,
    pub(crate) use_next: Field,
    pub(crate) next: Field,
    pub(crate) use_packet: Field,
    pub(crate) packet_id: Field,
    pub(crate) packet_type: Field,
    pub(crate) out_of_order_id: Field,
    pub(crate) suppress_last: Field,
    pub(crate) locks: LockFields,
    pub(crate) addressing: Addressing,
    pub(crate) iteration: IterationFields,
    pub(crate) unmodelled: &'static [(Field, &'static str)],
}

pub(crate) enum LockFields {
    /// Each request is three bits: use the value, the value, enable.
    Binary { id: Field, acquire: Field, release: Field },
    /// From the lowest bit: the id, then the signed value. The acquire also has an enable.
    Counting { use_acquire: Field, acquire: [Field; 2], release: [Field; 2] },
}

pub(crate) enum Addressing {
    Linear,
    /// Offset, wrap and increment of two counters that run side by side.
    Xy([[Field; 3]; 2]),
    /// Step, wrap, zeros before and zeros after of nested loops, innermost first.
    Nested(&'static [[Field; 4]]),
}

pub(crate) struct IterationFields {
    pub(crate) step: Field,
    pub(crate) wrap: Field,
    pub(crate) current: Field,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum PortGroup {
    Core,
    Dma,
    Control,
    Fifo,
    South,
    West,
    North,
    East,
    Trace,
}

/// A port of a stream switch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct SwitchPort(pub(crate) PortGroup, pub(crate) u8);

impl From<SwitchPort> for tile::Port {
    fn from(SwitchPort(bundle, index): SwitchPort) -> Self {
        let bundle = match bundle {
            PortGroup::Core => tile::WireBundle::Core,
            PortGroup::Dma => tile::WireBundle::Dma,
            PortGroup::Control => tile::WireBundle::Control,
            PortGroup::Fifo => tile::WireBundle::Fifo,
            PortGroup::South => tile::WireBundle::South,
            PortGroup::West => tile::WireBundle::West,
            PortGroup::North => tile::WireBundle::North,
            PortGroup::East => tile::WireBundle::East,
            PortGroup::Trace => tile::WireBundle::Trace,
        };
        Self { bundle, index }
    }
}

impl fmt::Display for SwitchPort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        tile::Port::from(*self).fmt(f)
    }
}

/// The ports on one side of a switch in register order, as bundles and their sizes.
pub(crate) struct PortList(&'static [(PortGroup, u8)]);

impl PortList {
    pub(crate) fn iter(&self) -> impl Iterator<Item = SwitchPort> {
        self.0
            .iter()
            .flat_map(|&(bundle, size)| (0..size).map(move |index| SwitchPort(bundle, index)))
    }

    pub(crate) fn number(&self, port: SwitchPort) -> Option<usize> {
        self.iter().position(|other| other == port)
    }
}

/// Master registers lie at `base`, slave registers 0x100 further on, and packet rules at 0x200.
pub(crate) struct SwitchLayout {
    pub(crate) base: u32,
    pub(crate) slaves: PortList,
    pub(crate) masters: PortList,
}
