//! Register offsets and fields, as data: one constant per generation and tile kind.
//!
//! The drivers encode from these tables and the array model decodes from them. They are not part
//! of the stable API. Offsets count bytes from the start of a tile. Everything is `const`, so that
//! code for one chip folds its tables away.

mod aie1;
mod aie2;
mod dma;
mod module;

pub use aie1::AIE1;
pub use aie2::{AIE2, AIE2P};
pub use dma::{
    AxiBits, AxisBits, BufferBBits, ChannelBits, DescriptorLayout, DimensionBits, DmaLayout,
    InterleaveBits, IterationBits, LockBits, PacketBits, PaddingBits, StatusBits,
};
pub use module::ModuleLayout;

use super::{Generation, LockAction, LockKind, Port, Side, TileKind, WireBundle};

/// A field of a register, or of a group of registers. Width 0 means that the hardware lacks it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bits {
    /// Which register of the group holds the field.
    pub word: u8,
    pub lsb: u8,
    pub width: u8,
}

/// A field in word `word` of a group of registers.
const fn at(word: u8, lsb: u8, width: u8) -> Bits {
    Bits { word, lsb, width }
}

/// A field of a single register.
const fn bits(lsb: u8, width: u8) -> Bits {
    at(0, lsb, width)
}

impl Bits {
    pub const ABSENT: Self = bits(0, 0);

    #[inline]
    pub const fn exists(self) -> bool {
        self.width != 0
    }

    /// The largest value that fits.
    #[inline]
    pub const fn max(self) -> u32 {
        ((1u64 << self.width) - 1) as u32
    }

    #[inline]
    pub const fn mask(self) -> u32 {
        self.max() << self.lsb
    }

    /// `value`, which must fit, moved to the field's place.
    #[inline]
    pub const fn place(self, value: u32) -> u32 {
        value << self.lsb
    }

    /// The field's mask if `on`, else 0.
    #[inline]
    pub const fn flag(self, on: bool) -> u32 {
        if on { self.mask() } else { 0 }
    }

    #[inline]
    pub const fn get(self, register: u32) -> u32 {
        register >> self.lsb & self.max()
    }

    #[inline]
    pub const fn is_set(self, register: u32) -> bool {
        register & self.mask() != 0
    }

    /// The field's value in a group of registers.
    #[inline]
    pub fn read(self, words: &[u32]) -> u32 {
        words.get(usize::from(self.word)).map_or(0, |&word| self.get(word))
    }

    /// The `n`th of several such fields that lie side by side.
    #[inline]
    pub const fn nth(self, n: u8) -> Self {
        Self { lsb: self.lsb + n * self.width, ..self }
    }
}

/// One generation of the hardware.
#[derive(Clone, Copy, Debug)]
pub struct Architecture {
    pub generation: Generation,
    pub elf_flags: u32,
    pub lock_kind: LockKind,
    pub full_crossbar: bool,
    pub channels_need_enable: bool,
    /// Whether the memory of a core in an even row lies to its west, and not to its east.
    pub mirrors_even_rows: bool,
    /// Whether a core reports its end with an event, and not with a status bit.
    pub ends_by_event: bool,
    /// Whether the register that opens the protected registers also takes a range of columns.
    pub protects_by_column: bool,
    pub col_shift: u8,
    pub row_shift: u8,
    pub core_tile: &'static TileLayout,
    pub memory_tile: Option<&'static TileLayout>,
    pub shim_noc: &'static TileLayout,
    pub shim_pl: &'static TileLayout,
    pub core: CoreLayout,
    pub shim: ShimLayout,
    /// By `ModuleKind`.
    pub modules: [ModuleLayout; 4],
}

impl Architecture {
    #[inline]
    pub const fn tile(&self, kind: TileKind) -> Option<&'static TileLayout> {
        match kind {
            TileKind::Core => Some(self.core_tile),
            TileKind::Memory => self.memory_tile,
            TileKind::ShimNoc => Some(self.shim_noc),
            TileKind::ShimPl => Some(self.shim_pl),
        }
    }
}

/// One kind of tile in one generation.
#[derive(Clone, Copy, Debug)]
pub struct TileLayout {
    /// The size in bytes of the data memory, which lies at offset 0.
    pub data_memory: u32,
    pub locks: Option<&'static LockLayout>,
    pub dma: Option<&'static DmaLayout>,
    pub switch: &'static SwitchLayout,
    /// Bit n cuts the tile off from its neighbour at `Compass` n.
    pub isolation: u32,
    /// Bit 0 clears the data memory, and reads 1 until that is done.
    pub zeroise: Option<u32>,
}

/// The processor of a core tile.
#[derive(Clone, Copy, Debug)]
pub struct CoreLayout {
    pub program_memory_size: u32,
    pub program_counter: u32,
    pub stack_pointer: u32,
    pub link_register: u32,
    /// Where a core's own addresses show its south neighbour; west, north and east follow.
    pub window_base: u32,
    /// As [`TileLayout::zeroise`], for the program memory.
    pub zeroise: Option<u32>,
}

impl CoreLayout {
    pub const PROGRAM_MEMORY: u32 = 0x2_0000;
    pub const CONTROL: u32 = 0x3_2000;
    pub const STATUS: u32 = 0x3_2004;
    pub const ENABLE_EVENTS: u32 = 0x3_2008;
    pub const DEBUG_CONTROL: u32 = 0x3_2010;
    /// From AIE2 on.
    pub const CASCADE_CONTROL: u32 = 0x3_6060;

    // In CASCADE_CONTROL.
    pub const CASCADE_FROM_WEST: Bits = bits(0, 1);
    pub const CASCADE_TO_EAST: Bits = bits(1, 1);

    // In both CONTROL and STATUS.
    pub const ENABLE: Bits = bits(0, 1);
    pub const RESET: Bits = bits(1, 1);

    // In STATUS. The first two have a bit for each `Compass` point, the next two for each port.
    pub const MEMORY_STALL: Bits = bits(2, 4);
    pub const LOCK_STALL: Bits = bits(6, 4);
    pub const STREAM_IN_STALL: Bits = bits(10, 2);
    pub const STREAM_OUT_STALL: Bits = bits(12, 2);
    pub const CASCADE_IN_STALL: Bits = bits(14, 1);
    pub const CASCADE_OUT_STALL: Bits = bits(15, 1);
    pub const DEBUG_HALTED: Bits = bits(16, 1);
    pub const ECC_STALL: Bits = bits(17, 2);
    pub const ERROR_HALTED: Bits = bits(19, 1);
    pub const DONE: Bits = bits(20, 1);
    pub const BUS_STALL: Bits = bits(21, 1);

    // In ENABLE_EVENTS. Writing 1 clears an "occurred" bit.
    pub const ENABLE_OCCURRED: Bits = bits(7, 1);
    pub const DISABLE_EVENT: Bits = bits(8, 7);
    pub const DISABLE_OCCURRED: Bits = bits(15, 1);
    /// The number of instruction event 2, with which an AIE1 program ends.
    pub const DONE_EVENT: u32 = 0x44;

    // In DEBUG_CONTROL.
    pub const DEBUG_HALT: Bits = bits(0, 1);
}

/// What a shim controls besides its own DMA, locks and switch.
#[derive(Clone, Copy, Debug)]
pub struct ShimLayout {
    pub column_clock: u32,
    pub column_reset: u32,
    /// AIE1: whether the NPI's shim reset reaches this shim.
    pub reset_enable: Option<u32>,
    /// Later generations: the first of two registers that gate the shim's own clocks.
    pub module_clocks: Option<u32>,
}

impl ShimLayout {
    pub const ERROR_INTERRUPT: u32 = 0x1_5010;
    pub const AXI_CONFIG: u32 = 0x1_e020;
    /// In AXI_CONFIG: block slave errors and decode errors.
    pub const BLOCK_AXI_ERRORS: u32 = 0b1100;
    pub const MUX: u32 = 0x1_f000;
    pub const DEMUX: u32 = 0x1_f004;
    /// The south slave ports that MUX feeds, and their fields.
    pub const MUX_PORTS: [(u8, Bits); 4] =
        [(2, bits(8, 2)), (3, bits(10, 2)), (6, bits(12, 2)), (7, bits(14, 2))];
    /// The south master ports that DEMUX drains, and their fields.
    pub const DEMUX_PORTS: [(u8, Bits); 4] =
        [(2, bits(4, 2)), (3, bits(6, 2)), (4, bits(8, 2)), (5, bits(10, 2))];
    /// The south port of each DMA channel, by direction and then by channel.
    pub const DMA_PORTS: [[u8; 2]; 2] = [[2, 3], [3, 7]];
}

/// The locks of a tile. A request is a read whose address says what is asked.
#[derive(Clone, Copy, Debug)]
pub struct LockLayout {
    pub count: u8,
    pub requests: u32,
    /// The distance between the request addresses of two locks.
    pub stride: u32,
    /// AIE1: one register with a held bit and a value bit for each lock. Later generations: the
    /// value of lock 0, with the others [`Self::VALUE_STRIDE`] apart.
    pub state: u32,
}

impl LockLayout {
    pub const VALUE_STRIDE: u32 = 0x10;
    pub const VALUE: Bits = bits(0, 6);
    pub const HELD: Bits = bits(0, 1);
    pub const BINARY_VALUE: Bits = bits(1, 1);

    /// The offset that makes a request. `value` must be legal for the generation.
    #[inline]
    pub const fn request(
        &self,
        generation: Generation,
        lock: u8,
        action: LockAction,
        value: Option<i8>,
    ) -> u32 {
        let operand = match (generation.lock_kind(), value) {
            (_, None) => 0,
            (LockKind::Binary, Some(value)) => 0x20 + 0x10 * value as u32,
            (LockKind::Counting, Some(value)) => (value as u32 & 0x7f) << 2,
        };
        let half = self.stride / 2;
        let acquire = if matches!(action, LockAction::Acquire) { half } else { 0 };
        self.requests + lock as u32 * 2 * half + acquire + operand
    }

    /// Whether a read of `offset` may make a request.
    #[inline]
    pub const fn is_request(&self, offset: u32) -> bool {
        offset.wrapping_sub(self.requests) < self.count as u32 * self.stride
    }

    /// The lock, action and value that a read of `offset` asks for.
    pub const fn decode(
        &self,
        generation: Generation,
        offset: u32,
    ) -> Option<(u8, LockAction, Option<i8>)> {
        if !self.is_request(offset) {
            return None;
        }
        let (offset, half) = (offset - self.requests, self.stride / 2);
        let action = if offset & half == 0 { LockAction::Release } else { LockAction::Acquire };
        let value = match (generation.lock_kind(), offset % half) {
            (LockKind::Binary, 0) => None,
            (LockKind::Binary, 0x20) => Some(0),
            (LockKind::Binary, 0x30) => Some(1),
            (LockKind::Binary, _) => return None,
            (LockKind::Counting, operand) => Some(signed7(operand >> 2)),
        };
        Some(((offset / self.stride) as u8, action, value))
    }
}

/// The low seven bits of `raw` as a two's complement number.
#[inline]
pub const fn signed7(raw: u32) -> i8 {
    (raw << 1) as i8 >> 1
}

/// The ports on one side of a switch. They are numbered bundle by bundle.
#[derive(Clone, Copy, Debug)]
pub struct Ports {
    /// The number of each bundle's first port, and last the total.
    first: [u8; 10],
}

impl Ports {
    /// `counts` is in the order of [`WireBundle`].
    const fn new(counts: [u8; 9]) -> Self {
        let mut first = [0; 10];
        let mut bundle = 0;
        while bundle < counts.len() {
            first[bundle + 1] = first[bundle] + counts[bundle];
            bundle += 1;
        }
        Self { first }
    }

    #[inline]
    pub const fn total(&self) -> u8 {
        self.first[9]
    }

    #[inline]
    pub const fn count(&self, bundle: WireBundle) -> u8 {
        self.first[bundle as usize + 1] - self.first[bundle as usize]
    }

    #[inline]
    pub const fn number(&self, port: Port) -> Option<u8> {
        if port.index < self.count(port.bundle) {
            Some(self.first[port.bundle as usize] + port.index)
        } else {
            None
        }
    }

    pub fn port(&self, number: u8) -> Option<Port> {
        let bundle = WireBundle::ALL.into_iter().find(|&b| number < self.first[b as usize + 1])?;
        Some(Port { bundle, index: number - self.first[bundle as usize] })
    }

    /// Every port, in the order of their numbers.
    pub fn iter(&self) -> impl Iterator<Item = Port> + '_ {
        (0..self.total()).filter_map(|number| self.port(number))
    }
}

/// A stream switch.
#[derive(Clone, Copy, Debug)]
pub struct SwitchLayout {
    /// The register of master port 0.
    pub base: u32,
    pub masters: Ports,
    pub slaves: Ports,
}

impl SwitchLayout {
    pub const SLAVES: u32 = 0x100;
    pub const RULES: u32 = 0x200;
    pub const EVENT_PORTS: u32 = 0xf00;
    pub const RULES_PER_PORT: u8 = 4;
    pub const ARBITERS: u8 = 6;

    // In both master and slave registers.
    pub const ENABLE: Bits = bits(31, 1);
    pub const PACKET: Bits = bits(30, 1);

    // In a master register: the slave's number for a circuit, the others for packets.
    pub const SOURCE: Bits = bits(0, 7);
    pub const ARBITER: Bits = bits(0, 3);
    pub const SELECT_MASK: Bits = bits(3, 4);
    pub const DROP_HEADER: Bits = bits(7, 1);

    // In a rule register, with ARBITER.
    pub const RULE_SELECT: Bits = bits(4, 2);
    pub const RULE_ENABLE: Bits = bits(8, 1);
    pub const RULE_MASK: Bits = bits(16, 5);
    pub const RULE_ID: Bits = bits(24, 5);

    #[inline]
    pub const fn ports(&self, side: Side) -> &Ports {
        match side {
            Side::Slave => &self.slaves,
            Side::Master => &self.masters,
        }
    }

    #[inline]
    pub const fn master(&self, number: u8) -> u32 {
        self.base + 4 * number as u32
    }

    #[inline]
    pub const fn slave(&self, number: u8) -> u32 {
        self.base + Self::SLAVES + 4 * number as u32
    }

    #[inline]
    pub const fn rule(&self, slave: u8, slot: u8) -> u32 {
        self.base + Self::RULES + 16 * slave as u32 + 4 * slot as u32
    }
}
