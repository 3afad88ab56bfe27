//! The generations of the hardware, and what code may ask of one.

use core::ops::Range;

use super::layout::{self, Architecture};

/// A generation of the AI Engine, and of its cores' instruction set.
///
/// Ask it a question, or match on every variant. A comparison with `==` takes any newer generation
/// for one of the old ones, and the compiler cannot point that out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Generation {
    /// The first: binary locks and no memory tiles.
    Aie1,
    /// AIE-ML: counting locks, memory tiles and multi-dimensional DMA.
    Aie2,
    /// The revision of AIE2 in newer Ryzen AI processors.
    Aie2p,
}

display_as!(Generation { Aie1 => "AIE1", Aie2 => "AIE2", Aie2p => "AIE2P" });

/// What the locks of a generation hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum LockKind {
    /// A value of 0 or 1, and whether somebody has the lock.
    Binary,
    /// A count from 0 to 63, as in a semaphore.
    Counting,
}

impl Generation {
    /// Every generation, oldest first.
    pub const ALL: [Self; 3] = [Self::Aie1, Self::Aie2, Self::Aie2p];

    #[inline]
    pub(super) const fn layout(self) -> &'static Architecture {
        match self {
            Self::Aie1 => &layout::AIE1,
            Self::Aie2 => &layout::AIE2,
            Self::Aie2p => &layout::AIE2P,
        }
    }

    /// Whether its tiles run code and configurations that were built for `other`.
    #[inline]
    pub const fn runs(self, other: Self) -> bool {
        self.elf_flags() == other.elf_flags()
    }

    /// What its locks hold.
    #[inline]
    pub const fn lock_kind(self) -> LockKind {
        self.layout().lock_kind
    }

    /// Whether a stream switch can join any slave port to any master port.
    #[inline]
    pub const fn has_full_crossbar(self) -> bool {
        self.layout().full_crossbar
    }

    /// Whether a DMA channel must be enabled before it takes a task from its queue.
    #[inline]
    pub const fn channels_need_enable(self) -> bool {
        self.layout().channels_need_enable
    }

    /// The addresses at which a core sees data memory: four windows, south, west, north and east.
    pub const fn data_space(self) -> Range<u32> {
        let base = self.layout().core.window_base;
        base..base + 4 * self.layout().core_tile.data_memory
    }

    /// The `e_flags` of an ELF file that holds its code.
    #[inline]
    pub const fn elf_flags(self) -> u32 {
        self.layout().elf_flags
    }

    /// The generation whose ELF files have these `e_flags`.
    pub fn from_elf_flags(flags: u32) -> Option<Self> {
        Self::ALL.into_iter().find(|known| known.elf_flags() == flags)
    }
}
