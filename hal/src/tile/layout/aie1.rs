//! The first generation, as in the VCK5000's xcvc1902.

use super::*;

pub const AIE1: Architecture = Architecture {
    generation: Generation::Aie1,
    elf_flags: 1,
    lock_kind: LockKind::Binary,
    full_crossbar: true,
    channels_need_enable: true,
    mirrors_even_rows: true,
    ends_by_event: true,
    protects_by_column: false,
    col_shift: 23,
    row_shift: 18,
    core_tile: &TileLayout {
        data_memory: 0x8000,
        locks: Some(&LockLayout { count: 16, requests: 0x1_e000, stride: 0x80, state: 0x1_ef00 }),
        dma: Some(&CORE_DMA),
        switch: &SwitchLayout {
            base: 0x3_f000,
            masters: Ports::new([2, 2, 1, 2, 4, 4, 6, 4, 0]),
            slaves: Ports::new([2, 2, 1, 2, 6, 4, 4, 4, 2]),
        },
        ..SHIM_PL
    },
    memory_tile: None,
    shim_noc: &TileLayout {
        locks: Some(&LockLayout { count: 16, requests: 0x1_4000, stride: 0x80, state: 0x1_4f00 }),
        dma: Some(&SHIM_DMA),
        ..SHIM_PL
    },
    shim_pl: &SHIM_PL,
    core: CoreLayout {
        program_memory_size: 0x4000,
        program_counter: 0x3_0280,
        stack_pointer: 0x3_02a0,
        link_register: 0x3_02b0,
        window_base: 0x2_0000,
        zeroise: None,
    },
    shim: ShimLayout {
        column_clock: 0x3_6040,
        column_reset: 0x3_6048,
        reset_enable: Some(0x3_604c),
        module_clocks: None,
    },
    modules: ModuleLayout::all(0x3_1000),
};

const SHIM_PL: TileLayout = TileLayout {
    data_memory: 0,
    locks: None,
    dma: None,
    switch: &SwitchLayout {
        base: 0x3_f000,
        masters: Ports::new([0, 0, 1, 2, 6, 4, 6, 4, 0]),
        slaves: Ports::new([0, 0, 1, 2, 8, 4, 4, 4, 1]),
    },
    isolation: 0x3_6030,
    zeroise: None,
};

const CORE_DMA: DmaLayout = DmaLayout {
    descriptors: 16,
    descriptor_base: 0x1_d000,
    descriptor_stride: 0x20,
    descriptor: &CORE_DESCRIPTOR,
    banked: false,
    channels: 2,
    channel_base: 0x1_de00,
    channel: ChannelBits { enable: bits(0, 1), reset: bits(1, 1), ..ChannelBits::NONE },
    status_base: [0x1_df00, 0x1_df10],
    shared_status: true,
    status: StatusBits {
        running: bits(0, 2),
        queued: bits(6, 3),
        descriptor: bits(16, 4),
        overflow: bits(28, 1),
        acquire_stall: bits(4, 1),
        release_stall: Bits::ABSENT,
        stream_stall: Bits::ABSENT,
        token_stall: Bits::ABSENT,
        lock_unavailable: Bits::ABSENT,
        memory_unavailable: Bits::ABSENT,
        descriptor_unavailable: Bits::ABSENT,
        descriptor_invalid: Bits::ABSENT,
        finish_on_tlast: Bits::ABSENT,
        axi_decode: Bits::ABSENT,
        axi_slave: Bits::ABSENT,
    },
    write_count: None,
    count_fifo: None,
    pad_value: None,
};

const SHIM_DMA: DmaLayout = DmaLayout {
    descriptor_stride: 0x14,
    descriptor: &SHIM_DESCRIPTOR,
    channel_base: 0x1_d140,
    channel: ChannelBits {
        enable: bits(0, 1),
        pause_memory: bits(1, 1),
        pause_stream: bits(2, 1),
        ..ChannelBits::NONE
    },
    status_base: [0x1_d160, 0x1_d164],
    status: StatusBits { axi_decode: bits(24, 1), axi_slave: bits(26, 1), ..CORE_DMA.status },
    ..CORE_DMA
};

const CORE_DESCRIPTOR: DescriptorLayout = DescriptorLayout {
    words: 7,
    address_space: 0x8000,
    address: at(0, 0, 13),
    length: at(6, 0, 13),
    length_bias: 1,
    valid: at(6, 31, 1),
    use_next: at(6, 17, 1),
    next: at(6, 13, 4),
    acquire: LockBits::binary(at(0, 22, 4), 16),
    release: LockBits::binary(at(0, 22, 4), 19),
    packet: PacketBits { enable: at(6, 27, 1), id: at(4, 0, 5), kind: at(4, 12, 3) },
    axes: Some([
        AxisBits { offset: at(2, 0, 13), wrap: at(2, 16, 8), increment: at(2, 24, 8) },
        AxisBits { offset: at(3, 0, 13), wrap: at(3, 16, 8), increment: at(3, 24, 8) },
    ]),
    buffer_b: Some(BufferBBits {
        enable: at(6, 30, 1),
        address: at(1, 0, 13),
        acquire: LockBits::binary(at(1, 22, 4), 16),
        release: LockBits::binary(at(1, 22, 4), 19),
    }),
    fifo_mode: at(6, 28, 2),
    interleave: Some(InterleaveBits {
        enable: at(6, 26, 1),
        count: at(6, 18, 8),
        on_b: at(5, 16, 1),
        current: at(5, 0, 13),
    }),
    ..DescriptorLayout::NONE
};

const SHIM_DESCRIPTOR: DescriptorLayout = DescriptorLayout {
    words: 5,
    address_space: 1 << 48,
    alignment: 16,
    address: at(0, 2, 30),
    address_high: at(2, 16, 16),
    length: at(1, 0, 32),
    valid: at(2, 0, 1),
    use_next: at(2, 15, 1),
    next: at(2, 11, 4),
    acquire: LockBits::binary(at(2, 7, 4), 1),
    release: LockBits::binary(at(2, 7, 4), 4),
    packet: PacketBits { enable: at(4, 31, 1), id: at(4, 0, 5), kind: at(4, 12, 3) },
    axi: Some(AxiBits {
        smid: at(3, 28, 4),
        burst: at(3, 9, 2),
        longest_burst: 16,
        qos: at(3, 5, 4),
        cache: at(3, 0, 4),
        secure: at(3, 4, 1),
    }),
    ..DescriptorLayout::NONE
};
