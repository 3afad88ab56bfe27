//! The second generation (AIE-ML), and AIE2P as its differences from that.

use super::*;

pub const AIE2: Architecture = Architecture {
    generation: Generation::Aie2,
    elf_flags: 2,
    lock_kind: LockKind::Counting,
    full_crossbar: false,
    channels_need_enable: false,
    mirrors_even_rows: false,
    ends_by_event: false,
    protects_by_column: true,
    col_shift: 25,
    row_shift: 20,
    core_tile: &CORE_TILE,
    memory_tile: Some(&MEMORY_TILE),
    shim_noc: &SHIM_NOC,
    shim_pl: &SHIM_PL,
    core: CoreLayout {
        program_memory_size: 0x4000,
        program_counter: 0x3_1100,
        stack_pointer: 0x3_1120,
        link_register: 0x3_1130,
        window_base: 0x4_0000,
        zeroise: Some(0x3_6070),
    },
    shim: ShimLayout {
        column_clock: 0xf_ff20,
        column_reset: 0xf_ff28,
        reset_enable: None,
        module_clocks: Some(0xf_ff00),
    },
    modules: ModuleLayout::all(0x3_1500),
};

pub const AIE2P: Architecture = Architecture {
    generation: Generation::Aie2p,
    elf_flags: 3,
    core_tile: &TileLayout { isolation: 0x6_0020, ..CORE_TILE },
    memory_tile: Some(&TileLayout {
        dma: Some(&DmaLayout { pad_value: Some(0xa_06e0), ..MEMORY_DMA }),
        isolation: 0xf_ff20,
        ..MEMORY_TILE
    }),
    shim_noc: &TileLayout {
        dma: Some(&DmaLayout {
            descriptor: &DescriptorLayout {
                axi: Some(AxiBits { longest_burst: 32, ..AXI }),
                ..SHIM_DESCRIPTOR
            },
            ..SHIM_DMA
        }),
        isolation: 0xf_ff40,
        ..SHIM_NOC
    },
    shim_pl: &TileLayout { isolation: 0xf_ff40, ..SHIM_PL },
    core: CoreLayout {
        program_counter: 0x3_0e00,
        stack_pointer: 0x3_0e20,
        link_register: 0x3_0e30,
        ..AIE2.core
    },
    ..AIE2
};

const CORE_TILE: TileLayout = TileLayout {
    data_memory: 0x1_0000,
    locks: Some(&LockLayout { count: 16, requests: 0x4_0000, stride: 0x400, state: 0x1_f000 }),
    dma: Some(&CORE_DMA),
    switch: &SwitchLayout {
        base: 0x3_f000,
        masters: Ports::new([1, 2, 1, 1, 4, 4, 6, 4, 0]),
        slaves: Ports::new([1, 2, 1, 1, 6, 4, 4, 4, 2]),
    },
    isolation: 0x3_6030,
    zeroise: Some(0x1_6010),
};

const MEMORY_TILE: TileLayout = TileLayout {
    data_memory: 0x8_0000,
    locks: Some(&LockLayout { count: 64, requests: 0xd_0000, stride: 0x400, state: 0xc_0000 }),
    dma: Some(&MEMORY_DMA),
    switch: &SwitchLayout {
        base: 0xb_0000,
        masters: Ports::new([0, 6, 1, 0, 4, 0, 6, 0, 0]),
        slaves: Ports::new([0, 6, 1, 0, 6, 0, 4, 0, 1]),
    },
    isolation: 0x9_6030,
    zeroise: Some(0x9_6048),
};

const SHIM_PL: TileLayout = TileLayout {
    data_memory: 0,
    locks: None,
    dma: None,
    switch: &SwitchLayout {
        base: 0x3_f000,
        masters: Ports::new([0, 0, 1, 1, 6, 4, 6, 4, 0]),
        slaves: Ports::new([0, 0, 1, 1, 8, 4, 4, 4, 1]),
    },
    isolation: 0x3_6030,
    zeroise: None,
};

const SHIM_NOC: TileLayout = TileLayout {
    locks: Some(&LockLayout { count: 16, requests: 0x4_0000, stride: 0x400, state: 0x1_4000 }),
    dma: Some(&SHIM_DMA),
    ..SHIM_PL
};

const CORE_DMA: DmaLayout = DmaLayout {
    descriptors: 16,
    descriptor_base: 0x1_d000,
    descriptor_stride: 0x20,
    descriptor: &CORE_DESCRIPTOR,
    banked: false,
    channels: 2,
    channel_base: 0x1_de00,
    channel: ChannelBits {
        reset: bits(1, 1),
        out_of_order: bits(3, 1),
        compression: bits(4, 1),
        controller_id: bits(8, 8),
        finish_on_tlast: bits(16, 2),
        repeat: bits(16, 8),
        token: bits(31, 1),
        ..ChannelBits::NONE
    },
    status_base: [0x1_df00, 0x1_df10],
    shared_status: false,
    status: StatusBits {
        running: bits(19, 1),
        queued: bits(20, 3),
        descriptor: bits(24, 4),
        overflow: bits(18, 1),
        acquire_stall: bits(2, 1),
        release_stall: bits(3, 1),
        stream_stall: bits(4, 1),
        token_stall: bits(5, 1),
        lock_unavailable: Bits::ABSENT,
        memory_unavailable: Bits::ABSENT,
        descriptor_unavailable: bits(10, 1),
        descriptor_invalid: bits(11, 1),
        finish_on_tlast: bits(12, 2),
        axi_decode: Bits::ABSENT,
        axi_slave: Bits::ABSENT,
    },
    write_count: Some(0x1_df18),
    count_fifo: Some(0x1_df20),
    pad_value: None,
};

const MEMORY_DMA: DmaLayout = DmaLayout {
    descriptors: 48,
    descriptor_base: 0xa_0000,
    descriptor: &MEMORY_DESCRIPTOR,
    banked: true,
    channels: 6,
    channel_base: 0xa_0600,
    channel: ChannelBits { start: bits(0, 6), ..CORE_DMA.channel },
    status_base: [0xa_0660, 0xa_0680],
    status: StatusBits {
        descriptor: bits(24, 6),
        lock_unavailable: bits(8, 1),
        memory_unavailable: bits(9, 1),
        ..CORE_DMA.status
    },
    write_count: Some(0xa_06b0),
    count_fifo: Some(0xa_06c8),
    ..CORE_DMA
};

const SHIM_DMA: DmaLayout = DmaLayout {
    descriptor: &SHIM_DESCRIPTOR,
    channel_base: 0x1_d200,
    channel: ChannelBits {
        reset: Bits::ABSENT,
        compression: Bits::ABSENT,
        pause_memory: bits(1, 1),
        pause_stream: bits(2, 1),
        ..CORE_DMA.channel
    },
    status_base: [0x1_d220, 0x1_d228],
    status: StatusBits { axi_decode: bits(16, 1), axi_slave: bits(17, 1), ..CORE_DMA.status },
    write_count: Some(0x1_d230),
    count_fifo: Some(0x1_d238),
    ..CORE_DMA
};

const fn dimension(stride: Bits, wrap: Bits) -> Option<DimensionBits> {
    Some(DimensionBits { stride, wrap })
}

/// Core tiles and shims end their descriptors with the same word.
const fn ending_in(word: u8) -> DescriptorLayout {
    DescriptorLayout {
        words: word + 1,
        acquire: LockBits::counting(at(word, 0, 4), at(word, 5, 7), at(word, 12, 1)),
        release: LockBits::counting(at(word, 13, 4), at(word, 18, 7), Bits::ABSENT),
        valid: at(word, 25, 1),
        use_next: at(word, 26, 1),
        next: at(word, 27, 4),
        suppress_tlast: at(word, 31, 1),
        ..DescriptorLayout::NONE
    }
}

const CORE_DESCRIPTOR: DescriptorLayout = DescriptorLayout {
    address_space: 0x1_0000,
    address: at(0, 14, 14),
    length: at(0, 0, 14),
    packet: PacketBits { enable: at(1, 30, 1), id: at(1, 19, 5), kind: at(1, 16, 3) },
    dimensions: [
        dimension(at(2, 0, 13), at(3, 13, 8)),
        dimension(at(2, 13, 13), at(3, 21, 8)),
        dimension(at(3, 0, 13), Bits::ABSENT),
        None,
    ],
    iteration: Some(IterationBits {
        stride: at(4, 0, 13),
        wrap: at(4, 13, 6),
        current: at(4, 19, 6),
    }),
    compression: at(1, 31, 1),
    out_of_order_id: at(1, 24, 6),
    ..ending_in(5)
};

const MEMORY_DESCRIPTOR: DescriptorLayout = DescriptorLayout {
    words: 8,
    address_space: 3 * 0x8_0000,
    address: at(1, 0, 19),
    length: at(0, 0, 17),
    valid: at(7, 31, 1),
    use_next: at(1, 19, 1),
    next: at(1, 20, 6),
    locks: 3 * 64,
    acquire: LockBits::counting(at(7, 0, 8), at(7, 8, 7), at(7, 15, 1)),
    release: LockBits::counting(at(7, 16, 8), at(7, 24, 7), Bits::ABSENT),
    packet: PacketBits { enable: at(0, 31, 1), id: at(0, 23, 5), kind: at(0, 28, 3) },
    dimensions: [
        dimension(at(2, 0, 17), at(2, 17, 10)),
        dimension(at(3, 0, 17), at(3, 17, 10)),
        dimension(at(4, 0, 17), at(4, 17, 10)),
        dimension(at(5, 0, 17), Bits::ABSENT),
    ],
    iteration: Some(IterationBits {
        stride: at(6, 0, 17),
        wrap: at(6, 17, 6),
        current: at(6, 23, 6),
    }),
    padding: Some([
        PaddingBits { before: at(1, 26, 6), after: at(5, 17, 6) },
        PaddingBits { before: at(3, 27, 5), after: at(5, 23, 5) },
        PaddingBits { before: at(4, 27, 4), after: at(5, 28, 4) },
    ]),
    compression: at(4, 31, 1),
    out_of_order_id: at(0, 17, 6),
    suppress_tlast: at(2, 31, 1),
    ..DescriptorLayout::NONE
};

const AXI: AxiBits = AxiBits {
    smid: at(5, 28, 4),
    burst: at(4, 30, 2),
    longest_burst: 16,
    qos: at(5, 20, 4),
    cache: at(5, 24, 4),
    secure: at(3, 30, 1),
};

const SHIM_DESCRIPTOR: DescriptorLayout = DescriptorLayout {
    address_space: 1 << 48,
    address: at(1, 2, 30),
    address_high: at(2, 0, 16),
    length: at(0, 0, 32),
    packet: PacketBits { enable: at(2, 30, 1), id: at(2, 19, 5), kind: at(2, 16, 3) },
    axi: Some(AXI),
    dimensions: [
        dimension(at(3, 0, 20), at(3, 20, 10)),
        dimension(at(4, 0, 20), at(4, 20, 10)),
        dimension(at(5, 0, 20), Bits::ABSENT),
        None,
    ],
    iteration: Some(IterationBits {
        stride: at(6, 0, 20),
        wrap: at(6, 20, 6),
        current: at(6, 26, 6),
    }),
    out_of_order_id: at(2, 24, 6),
    ..ending_in(7)
};
