//! Where each NPU has its registers, as Linux's driver expects them.

use aie_hal::tile::Description;

/// A BAR, and an offset in it.
pub(super) type Register = (usize, usize);

pub(super) struct Chip {
    pub(super) array: &'static Description,
    pub(super) device_id: u32,
    pub(super) revision: u32,
    pub(super) bar_sizes: [usize; 6],
    /// Where SeaBIOS puts a BAR 0 of that size.
    pub(super) bar0_address: u64,
    /// The device address of BAR 2.
    pub(super) sram_address: u32,
    /// Where the rings' registers start, and that place's device address.
    pub(super) mailbox: (Register, u32),
    /// The lowest version in which the firmware takes lists with opcode 0x18.
    pub(super) protocol: [u32; 2],
    pub(super) contexts: usize,
    pub(super) smu_doorbell: Register,
    pub(super) smu_response: Register,
    pub(super) psp_doorbell: Register,
    /// It is also the status.
    pub(super) psp_command: Register,
    pub(super) psp_response: Register,
    pub(super) halted: Register,
    pub(super) alive: Register,
}

const PHOENIX: Chip = Chip {
    array: Description::NPU1,
    device_id: 0x1502,
    revision: 0,
    bar_sizes: [512 << 10, 0, 256 << 10, 0, 256 << 10, 0],
    bar0_address: 0xFEA8_0000,
    sram_address: 0x308_0000,
    mailbox: ((4, 0x1000), 0x30C_1000),
    protocol: [5, 8],
    contexts: 6,
    smu_doorbell: (0, 0x1_0094),
    smu_response: (0, 0x1_00B0),
    psp_doorbell: (0, 0x1_0090),
    psp_command: (0, 0x1_00A0),
    psp_response: (0, 0x1_00A4),
    halted: (0, 0x1_0034),
    alive: (2, 0x3_F000),
};

const STRIX: Chip = Chip {
    array: Description::NPU2,
    device_id: 0x17F0,
    revision: 0x10,
    bar_sizes: [1 << 20, 0, 512 << 10, 0, 4 << 10, 4 << 10],
    bar0_address: 0xFEA0_0000,
    sram_address: 0x360_0000,
    mailbox: ((0, 0x4_0000), 0x304_0000),
    protocol: [6, 15],
    contexts: 16,
    smu_doorbell: (5, 0),
    smu_response: (5, 0x9F4),
    psp_doorbell: (4, 0xA24),
    psp_command: (4, 0xAEC),
    psp_response: (0, 0x1_0078),
    halted: (0, 0x1_003C),
    alive: (2, 0x1_E000),
};

impl Chip {
    pub(super) fn named(name: &str) -> Option<&'static Self> {
        [&PHOENIX, &STRIX].into_iter().find(|chip| chip.array.name() == name)
    }
}

/// The contents of the BARs. A register with no behaviour holds its value.
pub(super) struct Bars(pub(super) [Vec<u8>; 6]);

impl Bars {
    pub(super) fn get(&self, (bar, offset): Register) -> u32 {
        super::number(&self.0[bar][offset..][..4]) as u32
    }

    pub(super) fn set(&mut self, (bar, offset): Register, words: &[u32]) {
        self.0[bar][offset..][..4 * words.len()].copy_from_slice(&super::to_bytes(words));
    }
}
