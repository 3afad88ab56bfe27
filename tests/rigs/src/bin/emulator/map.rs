//! The boards that the emulator can be. These facts are kept apart from the images' own maps.

use aie_hal::DeviceAddr;
use aie_virtual::internal::Platform;

use crate::peripherals::{ARRAY, CDMA, DNA, PL_DMA, SYSTEM_COUNTER, UART};

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum Board {
    /// AMD's ROCm AIR platform.
    Vck5000,
    /// That platform as it was before July 2024, with no PL DMA.
    Vck5000WithoutPlDma,
    /// Nothing in the programmable logic.
    Vek280,
    /// The board of `tests/port`.
    Port,
}

pub(crate) struct Map {
    pub(crate) platform: fn() -> Platform,
    /// The bytes from address 0 on that only the firmware sees.
    pub(crate) low_ddr: usize,
    pub(crate) bram: DeviceAddr,
    pub(crate) dram: (DeviceAddr, usize),
    npi: u64,
    uart: u64,
    cdma: Option<u64>,
    has_pl_dma: bool,
}

impl Map {
    pub(crate) const VCK5000: Self = Self {
        platform: Platform::vck5000,
        low_ddr: 2 << 30,
        bram: DeviceAddr(0x201_0000_0000),
        dram: (DeviceAddr(0x8_0000_0000), 8 << 30),
        npi: 0xF70A_0000,
        uart: UART,
        cdma: Some(CDMA),
        has_pl_dma: true,
    };

    const VEK280: Self = Self {
        platform: Platform::vek280,
        low_ddr: 256 << 20,
        bram: DeviceAddr(0x1000_0000),
        dram: (DeviceAddr(0x2000_0000), 3 << 29),
        npi: 0xF6D1_0000,
        uart: UART,
        cdma: None,
        has_pl_dma: false,
    };

    pub(crate) fn of(board: Board) -> Self {
        match board {
            Board::Vck5000 => Self::VCK5000,
            Board::Vck5000WithoutPlDma => Self { has_pl_dma: false, ..Self::VCK5000 },
            Board::Vek280 => Self::VEK280,
            Board::Port => Self {
                bram: DeviceAddr(0xA800_0000),
                dram: (DeviceAddr(0x500_0000_0000), 1 << 30),
                uart: 0xFF01_0000,
                cdma: Some(0xB001_0000),
                ..Self::VEK280
            },
        }
    }

    /// Each block of registers: its address, that by which the peripherals know it, and its size.
    pub(crate) fn blocks(&self) -> impl Iterator<Item = (u64, u64, u64)> {
        let fixed = [DNA, SYSTEM_COUNTER, self.npi].map(|address| (address, address));
        let pages = (fixed.into_iter().chain([(self.uart, UART)]))
            .chain(self.cdma.map(|address| (address, CDMA)))
            .chain(self.has_pl_dma.then_some((PL_DMA, PL_DMA)));
        pages.map(|(address, name)| (address, name, 0x1000)).chain([(ARRAY, ARRAY, 1 << 32)])
    }
}
