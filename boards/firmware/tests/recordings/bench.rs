//! A board with the same logging stand-ins for hardware that the recordings were made with.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::task::Poll;

use aie_firmware::{Board, CopyEngine, Event, PlDma};
use aie_hal::aql::Status;
use aie_hal::bus::{Bus, BusError, ReadBus};
use aie_hal::mem::View;
use aie_hal::{DeviceAddr, Direction, RegAddr};
use serde_json::Value;

use crate::effects::{Access, COLUMN, Effects};
use crate::{by_address, number};

pub(crate) struct Bench<'a> {
    bram: View<'a>,
    dram: View<'a>,
    setup: &'a Value,
    ticks: Cell<u64>,
    pub(crate) hellos: RefCell<Vec<u32>>,
    hardware: RefCell<Hardware>,
}

#[derive(Default)]
struct Hardware {
    writes: Vec<Access>,
    reads: Vec<Access>,
    copies: Vec<[u64; 3]>,
    registers: HashMap<u64, u32>,
    locks_taken: HashSet<u64>,
    /// By column and hardware channel.
    channels: HashMap<(u64, u64), Channel>,
}

#[derive(Default)]
struct Channel {
    /// The descriptors that are running or queued.
    held: Vec<u32>,
    status_reads: u64,
}

impl<'a> Bench<'a> {
    pub(crate) fn new(bram: View<'a>, dram: View<'a>, setup: &'a Value) -> Self {
        let registers = by_address(&setup["aie_registers"]).map(|(at, v)| (at, number(v) as u32));
        let hardware =
            RefCell::new(Hardware { registers: registers.collect(), ..Hardware::default() });
        Self { bram, dram, setup, ticks: Cell::new(0), hellos: RefCell::default(), hardware }
    }

    pub(crate) fn forget_accesses(&self) {
        let mut hardware = self.hardware.borrow_mut();
        hardware.writes.clear();
        hardware.reads.clear();
    }

    pub(crate) fn effects(&self) -> Effects {
        let hardware = self.hardware.borrow();
        Effects::of(&hardware.writes, &hardware.reads, hardware.copies.clone())
    }

    fn note(&self, block: &str, offset: u64, value: u32) {
        self.hardware.borrow_mut().writes.push((block.into(), offset, value));
    }

    /// One channel's bits of a status register, placed as those of channel 0.
    fn channel_status(&self, hardware: &mut Hardware, col: u64, number: u64) -> (u32, u32) {
        let partner_started = hardware.channels.contains_key(&(col, number ^ 2));
        let Some(channel) = hardware.channels.get_mut(&(col, number)) else { return (0, 0) };
        let model = &self.setup["shim_dma"];
        match model["mode"].as_str().unwrap() {
            "drain" if !channel.held.is_empty() => {
                channel.status_reads += 1;
                if channel.status_reads.is_multiple_of(model["reads_per_bd"].as_u64().unwrap()) {
                    channel.held.remove(0);
                }
            }
            "paired" if !partner_started => {}
            _ => channel.held.clear(),
        }
        let running = u32::from(!channel.held.is_empty());
        (running, channel.held.len() as u32 - running)
    }
}

impl Bus for Bench<'_> {
    fn write(&self, address: RegAddr, value: u32) -> Result<(), BusError> {
        let address = u64::from(address.0);
        self.note("aie", address, value);
        let (mut hardware, col) = (self.hardware.borrow_mut(), address / COLUMN);
        match address % COLUMN {
            offset @ 0x1_D000..0x1_D140 => {
                let descriptor = (offset as u32 - 0x1_D000) / 0x14;
                let owner = hardware.channels.get(&(col, u64::from(descriptor / 4)));
                assert!(!owner.is_some_and(|c| c.held.contains(&descriptor)), "it is in use");
            }
            offset @ (0x1_D144 | 0x1_D14C | 0x1_D154 | 0x1_D15C) => {
                hardware
                    .channels
                    .entry((col, (offset - 0x1_D144) / 8))
                    .or_default()
                    .held
                    .push(value);
            }
            _ => {}
        }
        hardware.registers.insert(address, value);
        Ok(())
    }

    fn reader(&self) -> Option<&dyn ReadBus> {
        Some(self)
    }
}

impl ReadBus for Bench<'_> {
    fn read(&self, address: RegAddr) -> Result<u32, BusError> {
        let (hardware, address) = (&mut *self.hardware.borrow_mut(), u64::from(address.0));
        let value = match (address % COLUMN, address % (1 << 18)) {
            (offset @ (0x1_D160 | 0x1_D164), _) => (0..2).fold(0, |status, n| {
                let number = (offset - 0x1_D160) / 2 + n;
                let (running, queued) = self.channel_status(hardware, address / COLUMN, number);
                status | running << (2 * n) | queued << (6 + 3 * n)
            }),
            (_, 0x1_E000..0x1_E800) if address & 0x40 == 0 => 1,
            (_, 0x1_E000..0x1_E800) if self.setup["locks"] == "deny" => 0,
            (_, 0x1_E000..0x1_E800) => {
                assert!(hardware.locks_taken.insert(address), "asked again after a grant");
                1
            }
            _ => hardware.registers.get(&address).copied().unwrap_or(0),
        };
        hardware.reads.push(("aie".into(), address, value));
        Ok(value)
    }
}

impl Board for Bench<'_> {
    fn array(&self) -> impl ReadBus {
        self
    }

    fn bram(&self) -> View<'_> {
        self.bram
    }

    fn dram(&self) -> View<'_> {
        self.dram
    }

    fn ticks(&self) -> u64 {
        self.ticks.replace(self.ticks.get() + 1)
    }

    fn ticks_per_second(&self) -> u64 {
        1000
    }

    fn write_npi(&self, offset: u32, value: u32) {
        self.note("npi", offset.into(), value);
    }

    fn copy_engine(&self) -> Option<&dyn CopyEngine> {
        Some(self)
    }

    fn pl_dma(&self) -> Option<&dyn PlDma> {
        Some(self)
    }

    fn log(&self, event: Event) {
        if let Event::Hello(value) = event {
            self.hellos.borrow_mut().push(value);
        }
    }

    fn dna(&self) -> [u32; 4] {
        [0xD0A0_0000, 0xD0A0_0001, 0xD0A0_0002, 0xD0A0_0003]
    }
}

impl CopyEngine for Bench<'_> {
    fn limit(&self) -> u32 {
        (1 << 26) - 1
    }

    fn start(&self, target: DeviceAddr, source: DeviceAddr, bytes: u32) {
        let mut hardware = self.hardware.borrow_mut();
        let mut controls = hardware.registers.iter().filter(|(at, _)| *at % (1 << 18) == 0x3_2000);
        assert!(controls.all(|(_, &control)| control == 2), "a core runs during the copy");
        if self.setup["cdma_error_bits"].is_null() {
            hardware.copies.push([target.0, source.0, bytes.into()]);
        }
    }

    fn poll(&self) -> Poll<Result<(), Status>> {
        let works = self.setup["cdma_error_bits"].is_null();
        Poll::Ready(if works { Ok(()) } else { Err(Status::DEVICE_FAULT) })
    }

    fn stop(&self) {
        self.note("cdma", 0, 4);
    }
}

impl PlDma for Bench<'_> {
    fn start(&self, direction: Direction, at: DeviceAddr, bytes: u32) {
        let channel = if direction == Direction::Mm2s { 0 } else { 0x30 };
        for (register, value) in [(0x18, at.0 as u32), (0x1C, (at.0 >> 32) as u32), (0x28, bytes)] {
            self.note("pl_dma", channel + register, value);
        }
    }

    fn poll(&self, _: Direction) -> Poll<Result<u32, Status>> {
        let writes = &self.hardware.borrow().writes;
        Poll::Ready(Ok(writes.iter().rfind(|write| write.0 == "pl_dma").unwrap().2))
    }

    fn stop(&self, _: Direction) {}
}
