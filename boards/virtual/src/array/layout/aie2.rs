//! The second generation, AIE-ML, and AIE2P, whose DMA, locks and switches are the same.

use super::PortGroup::{Control, Core, Dma, East, Fifo, North, South, Trace, West};
use super::{
    Addressing, ControlBits, Device, DmaLayout, Field, Format, Generation, IterationFields,
    LockFields, LockLayout, Pages, PortList, Protection, Role, SwitchLayout, TileLayout,
};

/// The chip of the VEK280. Its column clocks are off after a reset.
pub(crate) static XCVE2802: Device = Device {
    columns: 38,
    rows: &{
        let mut rows = [&CORE_TILE; 10];
        (rows[0], rows[1]) = (&MEMORY_TILE, &MEMORY_TILE);
        rows
    },
    dma_columns: &[2, 3, 6, 7, 14, 15, 22, 23, 30, 31, 34, 35],
    dma_shim: &TileLayout { defaults: SHIM_DEFAULTS, ..DMA_SHIM },
    plain_shim: &TileLayout { defaults: SHIM_DEFAULTS, ..SHIM },
    protection: Protection::ByColumn,
    ..NPU
};

/// The first Ryzen AI NPU, with its five physical columns.
pub(crate) static NPU1: Device = NPU;

/// The second Ryzen AI NPU.
pub(crate) static NPU2: Device = Device {
    generation: Generation::Aie2p,
    columns: 8,
    rows: &[&MEMORY_TILE, &AIE2P_CORE_TILE, &AIE2P_CORE_TILE, &AIE2P_CORE_TILE, &AIE2P_CORE_TILE],
    dma_columns: &[0, 1, 2, 3, 4, 5, 6, 7],
    pad_values: Some(0xA_06E0),
    ..NPU
};

const NPU: Device = Device {
    generation: Generation::Aie2,
    mirrors_even_rows: false,
    wants_aligned_shim_buffers: false,
    core_streams: 1,
    cascade_bytes: 64,
    columns: 5,
    col_shift: 25,
    row_shift: 20,
    rows: &[&MEMORY_TILE, &CORE_TILE, &CORE_TILE, &CORE_TILE, &CORE_TILE],
    dma_columns: &[1, 2, 3, 4],
    dma_shim: &DMA_SHIM,
    plain_shim: &SHIM,
    column_clock: COLUMN_CLOCK,
    column_reset: 0xF_FF28,
    protection: Protection::Hidden,
    pl_dma_column: None,
    pad_values: None,
};

const COLUMN_CLOCK: u32 = 0xF_FF20;
const NONE: Field = Field::NONE;

const TILE_BITS: ControlBits = ControlBits {
    enable: 0,
    reset: 2,
    pause: 0,
    finish_on_last: 1 << 16,
    out_of_order: 1 << 3,
    unmodelled: &[(1 << 17, "finish-on-TLAST with counts")],
};

/// The last word of a core tile's or a shim's descriptor.
const fn counting_locks(word: u8) -> LockFields {
    LockFields::Counting {
        use_acquire: Field(word, 12, 1),
        acquire: [Field(word, 0, 4), Field(word, 5, 7)],
        release: [Field(word, 13, 4), Field(word, 18, 7)],
    }
}

static CORE_TILE: TileLayout = CORE;
static AIE2P_CORE_TILE: TileLayout = TileLayout {
    defaults: &[
        (0x3_0E50, 0xF_FFFF),
        (0x3_0E70, 0x1800),
        (0x3_0E80, 0x2AA),
        (0x3_FF38, 7),
        (0x6_0000, 0x37),
    ],
    ..CORE
};

const CORE: TileLayout = TileLayout {
    role: Role::Core,
    memory: 0x1_0000,
    pages: Pages::of(&[
        (0x00, 0x0F),
        (0x11, 0x12),
        (0x14, 0x14),
        (0x16, 0x16),
        (0x1D, 0x1D),
        (0x1F, 0x24),
        (0x30, 0x32),
        (0x34, 0x34),
        (0x36, 0x36),
        (0x3F, 0x43),
        (0x60, 0x60),
    ]),
    zero_data: Some(0x1_6010),
    zero_program: Some(0x3_6070),
    locks: Some(LockLayout { count: 16, requests: 0x4_0000, values: 0x1_F000 }),
    dma: Some(DmaLayout {
        channels: 2,
        controls: 0x1_DE00,
        status: [0x1_DF00, 0x1_DF10],
        write_counts: Some(0x1_DF18),
        bits: TILE_BITS,
        descriptors: 0x1_D000,
        descriptor_count: 16,
        descriptor_words: 8,
        format: Format {
            valid: Field(5, 25, 1),
            address: Field(0, 14, 14),
            address_high: NONE,
            length: Field(0, 0, 14),
            length_bias: 0,
            use_next: Field(5, 26, 1),
            next: Field(5, 27, 4),
            use_packet: Field(1, 30, 1),
            packet_id: Field(1, 19, 5),
            packet_type: Field(1, 16, 3),
            out_of_order_id: Field(1, 24, 6),
            suppress_last: Field(5, 31, 1),
            locks: counting_locks(5),
            addressing: Addressing::Nested(&[
                [Field(2, 0, 13), Field(3, 13, 8), NONE, NONE],
                [Field(2, 13, 13), Field(3, 21, 8), NONE, NONE],
                [Field(3, 0, 13), NONE, NONE, NONE],
            ]),
            iteration: IterationFields {
                step: Field(4, 0, 13),
                wrap: Field(4, 13, 6),
                current: Field(4, 19, 6),
            },
            unmodelled: &[(Field(1, 31, 1), "compression")],
        },
    }),
    switch: SwitchLayout {
        base: 0x3_F000,
        slaves: PortList(&[
            (Core, 1),
            (Dma, 2),
            (Control, 1),
            (Fifo, 1),
            (South, 6),
            (West, 4),
            (North, 4),
            (East, 4),
            (Trace, 2),
        ]),
        masters: PortList(&[
            (Core, 1),
            (Dma, 2),
            (Control, 1),
            (Fifo, 1),
            (South, 4),
            (West, 4),
            (North, 6),
            (East, 4),
        ]),
    },
    defaults: &[(0x3_1150, 0xF_FFFF), (0x3_1170, 0x1800), (0x3_FF38, 7), (0x6_0000, 0x37)],
};

static MEMORY_TILE: TileLayout = TileLayout {
    role: Role::Memory,
    memory: 0x8_0000,
    pages: Pages::of(&[
        (0x00, 0x7F),
        (0x91, 0x92),
        (0x94, 0x94),
        (0x96, 0x96),
        (0xA0, 0xA0),
        (0xB0, 0xB0),
        (0xC0, 0xC0),
        (0xD0, 0xDF),
        (0xFF, 0xFF),
    ]),
    zero_data: Some(0x9_6048),
    zero_program: None,
    locks: Some(LockLayout { count: 64, requests: 0xD_0000, values: 0xC_0000 }),
    dma: Some(DmaLayout {
        channels: 6,
        controls: 0xA_0600,
        status: [0xA_0660, 0xA_0680],
        write_counts: Some(0xA_06B0),
        bits: TILE_BITS,
        descriptors: 0xA_0000,
        descriptor_count: 48,
        descriptor_words: 8,
        format: Format {
            valid: Field(7, 31, 1),
            address: Field(1, 0, 19),
            address_high: NONE,
            length: Field(0, 0, 17),
            length_bias: 0,
            use_next: Field(1, 19, 1),
            next: Field(1, 20, 6),
            use_packet: Field(0, 31, 1),
            packet_id: Field(0, 23, 5),
            packet_type: Field(0, 28, 3),
            out_of_order_id: Field(0, 17, 6),
            suppress_last: Field(2, 31, 1),
            locks: LockFields::Counting {
                use_acquire: Field(7, 15, 1),
                acquire: [Field(7, 0, 8), Field(7, 8, 7)],
                release: [Field(7, 16, 8), Field(7, 24, 7)],
            },
            addressing: Addressing::Nested(&[
                [Field(2, 0, 17), Field(2, 17, 10), Field(1, 26, 6), Field(5, 17, 6)],
                [Field(3, 0, 17), Field(3, 17, 10), Field(3, 27, 5), Field(5, 23, 5)],
                [Field(4, 0, 17), Field(4, 17, 10), Field(4, 27, 4), Field(5, 28, 4)],
                [Field(5, 0, 17), NONE, NONE, NONE],
            ]),
            iteration: IterationFields {
                step: Field(6, 0, 17),
                wrap: Field(6, 17, 6),
                current: Field(6, 23, 6),
            },
            unmodelled: &[(Field(4, 31, 1), "compression")],
        },
    }),
    switch: SwitchLayout {
        base: 0xB_0000,
        slaves: PortList(&[(Dma, 6), (Control, 1), (South, 6), (North, 4), (Trace, 1)]),
        masters: PortList(&[(Dma, 6), (Control, 1), (South, 4), (North, 6)]),
    },
    defaults: &[(0x9_6048, 2), (0xB_0F38, 7), (0xF_FF00, 0x33)],
};

const SHIM: TileLayout = TileLayout {
    role: Role::Shim,
    memory: 0,
    pages: Pages::of(&[
        (0x14, 0x16),
        (0x1D, 0x1F),
        (0x31, 0x31),
        (0x33, 0x36),
        (0x3F, 0x43),
        (0xFF, 0xFF),
    ]),
    zero_data: None,
    zero_program: None,
    locks: None,
    dma: None,
    switch: SwitchLayout {
        base: 0x3_F000,
        slaves: PortList(&[
            (Control, 1),
            (Fifo, 1),
            (South, 8),
            (West, 4),
            (North, 4),
            (East, 4),
            (Trace, 1),
        ]),
        masters: PortList(&[(Control, 1), (Fifo, 1), (South, 6), (West, 4), (North, 6), (East, 4)]),
    },
    // The column clock resets to off, but the NPU's firmware turns it on before any user's code runs.
    defaults: &[
        (0x3_3000, 0xDB),
        (0x3_3004, 0x6DB),
        (0x3_FF38, 7),
        (0xF_FF00, 0x3B),
        (0xF_FF04, 1),
        (COLUMN_CLOCK, 1),
    ],
};

/// Those of an NPU, but for the column clock.
const SHIM_DEFAULTS: &[(u32, u32)] = SHIM.defaults.split_last().unwrap().1;

const DMA_SHIM: TileLayout = TileLayout {
    locks: Some(LockLayout { count: 16, requests: 0x4_0000, values: 0x1_4000 }),
    dma: Some(DmaLayout {
        channels: 2,
        controls: 0x1_D200,
        status: [0x1_D220, 0x1_D228],
        write_counts: Some(0x1_D230),
        bits: ControlBits { reset: 0, pause: 6, ..TILE_BITS },
        descriptors: 0x1_D000,
        descriptor_count: 16,
        descriptor_words: 8,
        format: Format {
            valid: Field(7, 25, 1),
            address: Field(1, 2, 30),
            address_high: Field(2, 0, 16),
            length: Field(0, 0, 32),
            length_bias: 0,
            use_next: Field(7, 26, 1),
            next: Field(7, 27, 4),
            use_packet: Field(2, 30, 1),
            packet_id: Field(2, 19, 5),
            packet_type: Field(2, 16, 3),
            out_of_order_id: Field(2, 24, 6),
            suppress_last: Field(7, 31, 1),
            locks: counting_locks(7),
            addressing: Addressing::Nested(&[
                [Field(3, 0, 20), Field(3, 20, 10), NONE, NONE],
                [Field(4, 0, 20), Field(4, 20, 10), NONE, NONE],
                [Field(5, 0, 20), NONE, NONE, NONE],
            ]),
            iteration: IterationFields {
                step: Field(6, 0, 20),
                wrap: Field(6, 20, 6),
                current: Field(6, 26, 6),
            },
            unmodelled: &[],
        },
    }),
    ..SHIM
};
