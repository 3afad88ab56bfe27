//! The registers that the emulated core reaches.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use aie_hal::DeviceAddr;
use aie_virtual::internal::Platform;
use anyhow::{Result, bail};

pub(crate) const ARRAY: u64 = 0x200_0000_0000;
pub(crate) const CDMA: u64 = 0xA400_0000;
pub(crate) const PL_DMA: u64 = 0x201_8000_0000;
// The platform has the blocks above and the NPI, and this file those below.
pub(crate) const DNA: u64 = 0xF125_0000;
pub(crate) const UART: u64 = 0xFF00_0000;
pub(crate) const SYSTEM_COUNTER: u64 = 0xFF14_0000;

const CDMA_STATUS: u64 = CDMA + 4;
const CDMA_IDLE: u32 = 1 << 1;
const UART_FLAGS: u64 = UART + 0x18;
const RECEIVE_EMPTY: u32 = 1 << 4;
const TRANSMIT_FULL: u32 = 1 << 5;
const UART_FIFO_BYTES: u32 = 32;
/// Ten bits at 115,200 baud.
const UART_BYTE_TIME: Duration = Duration::from_micros(87);

pub(crate) struct Peripherals {
    /// Without one, every DMA reads as idle: it is done at once.
    pub(crate) platform: Option<Platform>,
    /// Without one, the UART takes every byte at once and drops it.
    uart: Option<File>,
    /// While this file exists the UART reads as full, as under flow control.
    pub(crate) uart_brake: Option<PathBuf>,
    uart_idle_at: Instant,
    counting_since: Option<Instant>,
    pub(crate) array_writes: u64,
}

impl Peripherals {
    pub(crate) fn new(platform: Option<Platform>, uart: Option<File>) -> Self {
        Self {
            platform,
            uart,
            uart_brake: None,
            uart_idle_at: Instant::now(),
            counting_since: None,
            array_writes: 0,
        }
    }

    pub(crate) fn read(&mut self, address: u64) -> Result<u32> {
        Ok(match (address & !0xFFF, &mut self.platform) {
            (UART, _) if address == UART_FLAGS => {
                let is_held = self.uart_brake.as_ref().is_some_and(|file| file.exists());
                RECEIVE_EMPTY | if is_held || self.uart_is_full() { TRANSMIT_FULL } else { 0 }
            }
            (SYSTEM_COUNTER, _) if address == SYSTEM_COUNTER => {
                self.counting_since.is_some().into()
            }
            (DNA, _) => 0xD0A0_0000 + (address as u32 & 0xF) / 4,
            (_, None) if address == CDMA_STATUS => CDMA_IDLE,
            (UART | SYSTEM_COUNTER, _) | (_, None) => 0,
            (_, Some(platform)) => platform.read(DeviceAddr(address))?,
        })
    }

    pub(crate) fn write(&mut self, address: u64, value: u32) -> Result<()> {
        self.array_writes += u64::from(address >> 32 == ARRAY >> 32);
        match (address & !0xFFF, &mut self.platform) {
            (UART, _) if address == UART => self.send(value as u8)?,
            (SYSTEM_COUNTER, _) if address == SYSTEM_COUNTER && value & 1 != 0 => {
                self.counting_since.get_or_insert_with(Instant::now);
            }
            (UART | SYSTEM_COUNTER | DNA, _) | (_, None) => {}
            (_, Some(platform)) => platform.write(DeviceAddr(address), value)?,
        }
        Ok(())
    }

    /// The system counter, which stands still until the firmware starts it and then runs at 100 MHz.
    pub(crate) fn ticks(&self) -> u64 {
        self.counting_since.map_or(0, |start| (start.elapsed().as_nanos() / 10) as u64)
    }

    fn uart_is_full(&self) -> bool {
        self.uart_idle_at > Instant::now() + UART_BYTE_TIME * (UART_FIFO_BYTES - 1)
    }

    fn send(&mut self, byte: u8) -> Result<()> {
        if self.uart_is_full() {
            bail!("the UART was written while it was full");
        }
        if let Some(uart) = &mut self.uart {
            uart.write_all(&[byte])?;
            self.uart_idle_at = self.uart_idle_at.max(Instant::now()) + UART_BYTE_TIME;
        }
        Ok(())
    }
}
