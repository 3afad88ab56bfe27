//! The first generation.

use super::PortGroup::{Control, Core, Dma, East, Fifo, North, South, Trace, West};
use super::{
    Addressing, ControlBits, Device, DmaLayout, Field, Format, Generation, IterationFields,
    LockFields, LockLayout, Pages, PortList, Protection, Role, SHIM_RESET_ENABLE, SwitchLayout,
    TileLayout,
};

/// The chip of the VCK5000.
pub(crate) static XCVC1902: Device = Device {
    generation: Generation::Aie1,
    mirrors_even_rows: true,
    wants_aligned_shim_buffers: true,
    core_streams: 2,
    cascade_bytes: 48,
    columns: 50,
    col_shift: 23,
    row_shift: 18,
    rows: &[&CORE_TILE; 8],
    dma_columns: &[2, 3, 6, 7, 10, 11, 18, 19, 26, 27, 34, 35, 42, 43, 46, 47],
    dma_shim: &DMA_SHIM,
    plain_shim: &PLAIN_SHIM,
    column_clock: CLOCK_CONTROL,
    column_reset: 0x3_6048,
    protection: Protection::Global,
    pl_dma_column: Some(24),
    pad_values: None,
};

const CLOCK_CONTROL: u32 = 0x3_6040;

const NO_ITERATION: IterationFields =
    IterationFields { step: Field::NONE, wrap: Field::NONE, current: Field::NONE };

static CORE_TILE: TileLayout = TileLayout {
    role: Role::Core,
    memory: 0x8000,
    pages: Pages::of(&[
        (0x00, 0x07),
        (0x11, 0x11),
        (0x14, 0x14),
        (0x1D, 0x1E),
        (0x20, 0x23),
        (0x30, 0x32),
        (0x34, 0x34),
        (0x36, 0x36),
        (0x3F, 0x3F),
    ]),
    zero_data: None,
    zero_program: None,
    locks: Some(LockLayout { count: 16, requests: 0x1_E000, values: 0x1_EF00 }),
    dma: Some(DmaLayout {
        channels: 2,
        controls: 0x1_DE00,
        status: [0x1_DF00, 0x1_DF10],
        write_counts: None,
        bits: ControlBits {
            enable: 1,
            reset: 2,
            pause: 0,
            finish_on_last: 0,
            out_of_order: 0,
            unmodelled: &[],
        },
        descriptors: 0x1_D000,
        descriptor_count: 16,
        descriptor_words: 8,
        format: Format {
            valid: Field(6, 31, 1),
            address: Field(0, 0, 13),
            address_high: Field::NONE,
            length: Field(6, 0, 13),
            length_bias: 1,
            use_next: Field(6, 17, 1),
            next: Field(6, 13, 4),
            use_packet: Field(6, 27, 1),
            packet_id: Field(4, 0, 5),
            packet_type: Field(4, 12, 3),
            out_of_order_id: Field::NONE,
            suppress_last: Field::NONE,
            locks: LockFields::Binary {
                id: Field(0, 22, 4),
                acquire: Field(0, 16, 3),
                release: Field(0, 19, 3),
            },
            addressing: Addressing::Xy([
                [Field(2, 0, 13), Field(2, 16, 8), Field(2, 24, 8)],
                [Field(3, 0, 13), Field(3, 16, 8), Field(3, 24, 8)],
            ]),
            iteration: NO_ITERATION,
            unmodelled: &[
                (Field(6, 30, 1), "A/B buffer mode"),
                (Field(6, 28, 2), "FIFO mode"),
                (Field(6, 26, 1), "interleaving"),
            ],
        },
    }),
    switch: SwitchLayout {
        base: 0x3_F000,
        slaves: PortList(&[
            (Core, 2),
            (Dma, 2),
            (Control, 1),
            (Fifo, 2),
            (South, 6),
            (West, 4),
            (North, 4),
            (East, 4),
            (Trace, 2),
        ]),
        masters: PortList(&[
            (Core, 2),
            (Dma, 2),
            (Control, 1),
            (Fifo, 2),
            (South, 4),
            (West, 4),
            (North, 6),
            (East, 4),
        ]),
    },
    defaults: &[(0x3_0510, 0xF_FFFF), (CLOCK_CONTROL, 3)],
};

const SHIM: TileLayout = TileLayout {
    role: Role::Shim,
    memory: 0,
    pages: Pages::of(&[(0x14, 0x15), (0x1D, 0x1F), (0x31, 0x31), (0x33, 0x36), (0x3F, 0x3F)]),
    zero_data: None,
    zero_program: None,
    locks: None,
    dma: None,
    switch: SwitchLayout {
        base: 0x3_F000,
        slaves: PortList(&[
            (Control, 1),
            (Fifo, 2),
            (South, 8),
            (West, 4),
            (North, 4),
            (East, 4),
            (Trace, 1),
        ]),
        masters: PortList(&[(Control, 1), (Fifo, 2), (South, 6), (West, 4), (North, 6), (East, 4)]),
    },
    defaults: &[(0x3_3000, 0xDB), (0x3_3004, 0x6DB), (CLOCK_CONTROL, 3), (SHIM_RESET_ENABLE, 1)],
};

static PLAIN_SHIM: TileLayout = SHIM;

static DMA_SHIM: TileLayout = TileLayout {
    locks: Some(LockLayout { count: 16, requests: 0x1_4000, values: 0x1_4F00 }),
    dma: Some(DmaLayout {
        channels: 2,
        controls: 0x1_D140,
        status: [0x1_D160, 0x1_D164],
        write_counts: None,
        bits: ControlBits {
            enable: 1,
            reset: 0,
            pause: 6,
            finish_on_last: 0,
            out_of_order: 0,
            unmodelled: &[],
        },
        descriptors: 0x1_D000,
        descriptor_count: 16,
        descriptor_words: 5,
        format: Format {
            valid: Field(2, 0, 1),
            address: Field(0, 2, 30),
            address_high: Field(2, 16, 16),
            length: Field(1, 0, 32),
            length_bias: 0,
            use_next: Field(2, 15, 1),
            next: Field(2, 11, 4),
            use_packet: Field(4, 31, 1),
            packet_id: Field(4, 0, 5),
            packet_type: Field(4, 12, 3),
            out_of_order_id: Field::NONE,
            suppress_last: Field::NONE,
            locks: LockFields::Binary {
                id: Field(2, 7, 4),
                acquire: Field(2, 1, 3),
                release: Field(2, 4, 3),
            },
            addressing: Addressing::Linear,
            iteration: NO_ITERATION,
            unmodelled: &[],
        },
    }),
    ..SHIM
};
