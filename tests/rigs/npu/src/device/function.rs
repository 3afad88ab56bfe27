//! The PCI function: configuration space, BARs, and the two processors that start the firmware.

use anyhow::{Context, Result, bail, ensure};

use super::chip::{Bars, Chip, Register};
use super::firmware::Firmware;
use super::iommu;
use super::memory::Ram;

pub(super) const VECTORS: usize = 32;
/// VFIO's number for configuration space.
const CONFIG: usize = 7;
const CONFIG_BYTES: usize = 4096;

const SMU_OK: u32 = 1;
const PSP_READY: u32 = 1 << 31;
const PSP_VALIDATE: u32 = 1;
const PSP_START: u32 = 2;
const PSP_RELEASE: u32 = 3;

/// The offset, value and writable bits of each register that both chips share. Linux gives a
/// process's PASID only to an express function with ATS, PRI and PASID.
const CONFIG_REGISTERS: [(usize, u32, u32); 18] = [
    (0x04, 0x0010_0000, 0x0406),
    (0x34, 0x40, 0),
    // MSI-X, with its table and pending bits in BAR 0.
    (0x40, 0x11 | 0x50 << 8 | (VECTORS as u32 - 1) << 16, 0xC000_0000),
    (0x44, 0x7_0000, 0),
    (0x48, 0x7_1000, 0),
    // PCI Express 2, an integrated endpoint, with end-to-end prefixes.
    (0x50, 0x0092_0010, 0),
    (0x58, 0, 0x7FFF),
    (0x74, 0x70_0000, 0),
    (0x78, 0, 0xFFFF),
    // ATS.
    (0x100, 0x1101_000F, 0),
    (0x104, 0x20, 0x801F_0000),
    // PRI.
    (0x110, 0x1201_0013, 0),
    (0x114, 0x8100_0000, 1),
    (0x118, 32, 0),
    (0x11C, 0, u32::MAX),
    // PASID, of 16 bits.
    (0x120, 0x0001_001B, 0),
    (0x124, 16 << 8, 0x7_0000),
    (0x2C, 0x1022, 0),
];

pub(super) struct Function<'a> {
    chip: &'static Chip,
    ram: &'a Ram,
    config: Vec<u8>,
    writable: Vec<u8>,
    bars: Bars,
    /// `None` until the PSP starts it, and once the PSP has released it.
    firmware: Option<Firmware<'a>>,
}

impl<'a> Function<'a> {
    pub(super) fn new(chip: &'static Chip, ram: &'a Ram) -> Self {
        let (mut config, mut writable) = (vec![0; CONFIG_BYTES], vec![0; CONFIG_BYTES]);
        let identity = [(0, chip.device_id << 16 | 0x1022, 0), (8, 0x1180_0000 | chip.revision, 0)];
        let bars = (0x10..).step_by(4).zip(chip.bar_sizes);
        let bars = bars.map(|(offset, size)| (offset, 0, (size as u32).wrapping_neg()));
        for (offset, value, mask) in identity.into_iter().chain(bars).chain(CONFIG_REGISTERS) {
            config[offset..][..4].copy_from_slice(&value.to_le_bytes());
            writable[offset..][..4].copy_from_slice(&mask.to_le_bytes());
        }
        let mut bars = Bars(chip.bar_sizes.map(|size| vec![0; size]));
        bars.set(chip.psp_command, &[PSP_READY]);
        iommu::reset(&mut bars);
        Self { chip, ram, config, writable, bars, firmware: None }
    }

    /// A region as VFIO numbers them; empty if there is none.
    pub(super) fn region(&self, index: usize) -> &[u8] {
        if index == CONFIG { &self.config } else { self.bars.0.get(index).map_or(&[], |bar| bar) }
    }

    pub(super) fn write(&mut self, register: Register, data: &[u8]) -> Result<()> {
        let (region, offset) = register;
        ensure!(offset + data.len() <= self.region(region).len(), "a write outside its region");
        if region == CONFIG {
            let places = self.config.iter_mut().zip(&self.writable).skip(offset);
            places.zip(data).for_each(|((old, mask), new)| *old = *old & !mask | new & mask);
            return Ok(());
        }
        let bar = self.bars.0.get_mut(region).context("a write to no BAR")?;
        bar[offset..][..data.len()].copy_from_slice(data);

        let is_rung = |doorbell| register == doorbell && self.bars.get(doorbell) == 1;
        if is_rung(self.chip.smu_doorbell) {
            // The result shares a register with the argument, so each clock is granted as asked.
            self.bars.set(self.chip.smu_response, &[SMU_OK]);
        } else if is_rung(self.chip.psp_doorbell) {
            self.serve_psp()?;
        } else if iommu::holds(register) {
            iommu::written(&mut self.bars, register, self.ram)?;
        } else if let Some(firmware) = &mut self.firmware {
            firmware.written(&mut self.bars, register)?;
        }
        Ok(())
    }

    fn serve_psp(&mut self) -> Result<()> {
        match self.bars.get(self.chip.psp_command) {
            PSP_VALIDATE => {}
            PSP_START => self.firmware = Some(Firmware::start(self.chip, self.ram, &mut self.bars)),
            PSP_RELEASE => self.firmware = None,
            other => bail!("the driver sent the PSP command {other}"),
        }
        self.bars.set(self.chip.psp_response, &[0]);
        self.bars.set(self.chip.psp_command, &[PSP_READY]);
        Ok(())
    }

    /// Gives each job a turn, and says whether any has more to do.
    pub(super) fn advance(&mut self) -> Result<bool> {
        self.firmware.as_mut().map_or(Ok(false), |firmware| firmware.advance(&mut self.bars))
    }

    /// The vectors that are to be raised.
    pub(super) fn take_interrupts(&mut self) -> impl Iterator<Item = usize> {
        self.firmware.iter_mut().flat_map(|firmware| firmware.interrupts.drain(..))
    }
}
