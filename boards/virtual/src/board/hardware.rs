//! The model, as the firmware's [`Board`].

use std::cell::{Cell, RefCell};
use std::marker::PhantomData;
use std::task::Poll;
use std::time::{Instant, SystemTime};

use aie_firmware::{Activity, Board, Call, CopyEngine, Event, PlDma, Processor, Turn};
use aie_hal::aql::command::{Channel, Engine};
use aie_hal::aql::{Status, bram};
use aie_hal::bus::{Bus, BusError, ReadBus};
use aie_hal::mem::View;
use aie_hal::tile::{ChannelId, Description};
use aie_hal::{Bytes, DeviceAddr, Direction, HostAddr, RegAddr, TileId, Words};

use super::Card;
use super::audit::Auditor;
use super::bars::Bars;
use super::window::Window;
use crate::{Platform, SystemMemory};

const CDMA: u64 = 0xA400_0000;
const PL_DMA: u64 = 0x201_8000_0000;

/// What the CDMA and each channel of the PL DMA have in common.
mod axi {
    pub(super) const CONTROL: u64 = 0x00;
    pub(super) const STATUS: u64 = 0x04;
    pub(super) const ADDRESS: u64 = 0x18;
    pub(super) const TARGET: u64 = 0x20;
    pub(super) const BYTES: u64 = 0x28;
    pub(super) const RUN: u32 = 1;
    pub(super) const RESET: u32 = 1 << 2;
    pub(super) const HALTED: u32 = 1;
    pub(super) const IDLE: u32 = 1 << 1;
    pub(super) const ERRORS: u32 = 0x770;
}

type UserFunction = dyn FnMut(&mut Call<'_>) -> Result<Turn, Status> + Send;

/// Nanoseconds of the host's time. They count from the epoch, so that no two boots share an id.
pub(super) struct Clock {
    started: Instant,
    ticks_at_start: u64,
}

impl Clock {
    pub(super) fn start() -> Self {
        let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self { started: Instant::now(), ticks_at_start: since_epoch.as_nanos() as u64 }
    }
}

/// Everything around the command processor but the BARs.
pub(super) struct Devices {
    pub(super) card: Card,
    pub(super) platform: RefCell<Platform>,
    pub(super) clock: Clock,
    pub(super) window: Option<Window>,
    /// At address 0, for as long as a [`Simulation`](super::simulation::Simulation) lasts.
    pub(super) low_memory: Option<memmap2::MmapRaw>,
    /// Present when the board plays the vendor's firmware.
    pub(super) auditor: Option<RefCell<Auditor>>,
    pub(super) user_function: Option<RefCell<Box<UserFunction>>>,
    pub(super) completions_to_drop: Cell<u32>,
}

/// What the firmware and the DMA engines can address.
#[derive(Clone, Copy)]
pub(super) struct Memory<'a> {
    pub(super) dram: View<'a>,
    pub(super) window: Option<&'a Window>,
    pub(super) low: Option<View<'a>>,
}

impl<'a> Memory<'a> {
    #[inline(always)]
    fn find(self, address: DeviceAddr, len: usize) -> Option<View<'a>> {
        let Some(offset) = address.offset_from(bram::DRAM_BASE) else {
            return self.low?.slice(address.0.try_into().ok()?, len).ok();
        };
        let offset = usize::try_from(offset.0).ok()?;
        self.dram.slice(offset, len).ok().or_else(|| self.window?.view(address, len))
    }
}

impl SystemMemory for Memory<'_> {
    fn view(&self, address: DeviceAddr, len: usize) -> Option<View<'_>> {
        self.find(address, len)
    }
}

/// What a build of the firmware knows of its card.
trait Build {
    const CARD: Card;
    const HAS_PL_DMA: bool;
}

enum Vck5000 {}
enum Vek280 {}

impl Build for Vck5000 {
    const CARD: Card = Card::Vck5000;
    const HAS_PL_DMA: bool = true;
}

impl Build for Vek280 {
    const CARD: Card = Card::Vek280;
    const HAS_PL_DMA: bool = false;
}

impl Devices {
    /// Boots the card's build of the firmware.
    pub(super) fn boot(&self, bars: &Bars, processor: &mut Processor) {
        let booted = match self.card {
            Card::Vck5000 => processor.boot(&Hardware::<Vck5000>::new(bars, self)),
            Card::Vek280 => processor.boot(&Hardware::<Vek280>::new(bars, self)),
        };
        debug_assert_eq!(booted, Ok(()), "the BARs are whole mappings of the full size");
    }

    /// Gives that firmware a turn.
    pub(super) fn step(&self, bars: &Bars, processor: &mut Processor) -> Activity {
        match self.card {
            Card::Vck5000 => processor.step(&Hardware::<Vck5000>::new(bars, self)),
            Card::Vek280 => processor.step(&Hardware::<Vek280>::new(bars, self)),
        }
    }
}

struct Hardware<'a, B> {
    bars: &'a Bars,
    devices: &'a Devices,
    build: PhantomData<B>,
}

impl<'a, B> Hardware<'a, B> {
    fn new(bars: &'a Bars, devices: &'a Devices) -> Self {
        Self { bars, devices, build: PhantomData }
    }

    /// The blocks' addresses are constants, which the model decodes.
    fn write(&self, address: u64, value: u32) {
        let _ = self.devices.platform.borrow_mut().write(DeviceAddr(address), value);
    }

    fn write_address(&self, register: u64, address: DeviceAddr) {
        self.write(register, address.0 as u32);
        self.write(register + 4, (address.0 >> 32) as u32);
    }

    fn outcome(&self, engine: u64, failures: u32) -> Poll<Result<(), Status>> {
        match self.devices.platform.borrow_mut().read(DeviceAddr(engine + axi::STATUS)) {
            Ok(status) if status & (failures | axi::IDLE) == 0 => Poll::Pending,
            Ok(status) if status & failures == 0 => Poll::Ready(Ok(())),
            _ => Poll::Ready(Err(Status::DEVICE_FAULT)),
        }
    }
}

const fn pl_channel(direction: Direction) -> u64 {
    match direction {
        Direction::Mm2s => PL_DMA,
        Direction::S2mm => PL_DMA + 0x30,
    }
}

impl<B> CopyEngine for Hardware<'_, B> {
    /// A model's copy takes the host's time, during which no other queue is served.
    fn limit(&self) -> u32 {
        4 << 20
    }

    fn start(&self, target: DeviceAddr, source: DeviceAddr, bytes: u32) {
        self.write_address(CDMA + axi::ADDRESS, source);
        self.write_address(CDMA + axi::TARGET, target);
        self.write(CDMA + axi::BYTES, bytes);
    }

    fn poll(&self) -> Poll<Result<(), Status>> {
        // The engine works while the CPU polls, so a short block needs no turn of the whole board.
        let memory =
            Memory { dram: self.bars.dram(), window: self.devices.window.as_ref(), low: None };
        self.devices.platform.borrow_mut().run_cdma(&memory);
        self.outcome(CDMA, axi::ERRORS)
    }

    fn stop(&self) {
        self.write(CDMA + axi::CONTROL, axi::RESET);
    }
}

impl<B> PlDma for Hardware<'_, B> {
    fn alignment(&self) -> u32 {
        8
    }

    fn start(&self, direction: Direction, at: DeviceAddr, bytes: u32) {
        let channel = pl_channel(direction);
        self.write(channel + axi::CONTROL, axi::RUN);
        self.write_address(channel + axi::ADDRESS, at);
        self.write(channel + axi::BYTES, bytes);
    }

    fn poll(&self, direction: Direction) -> Poll<Result<u32, Status>> {
        let channel = pl_channel(direction);
        self.outcome(channel, axi::ERRORS | axi::HALTED).map(|end| {
            let moved = self.devices.platform.borrow_mut().read(DeviceAddr(channel + axi::BYTES));
            end.and(moved.or(Err(Status::DEVICE_FAULT)))
        })
    }

    /// The reset halts both channels. One that is halted already must not end the other's work.
    fn stop(&self, direction: Direction) {
        let channel = pl_channel(direction);
        let status = self.devices.platform.borrow_mut().read(DeviceAddr(channel + axi::STATUS));
        if !status.is_ok_and(|status| status & (axi::ERRORS | axi::HALTED) == axi::HALTED) {
            self.write(channel + axi::CONTROL, axi::RESET);
        }
    }
}

impl<B: Build> Board for Hardware<'_, B> {
    const CHIP: &'static Description = B::CARD.chip();

    #[inline]
    fn array(&self) -> impl ReadBus {
        Array(&self.devices.platform)
    }

    #[inline]
    fn bram(&self) -> View<'_> {
        self.bars.bram()
    }

    #[inline]
    fn dram(&self) -> View<'_> {
        self.bars.dram()
    }

    #[inline]
    fn memory(&self, address: DeviceAddr, len: Bytes) -> Option<View<'_>> {
        let memory =
            Memory { dram: self.bars.dram(), window: self.devices.window.as_ref(), low: None };
        memory.find(address, usize::try_from(len.0).ok()?)
    }

    fn ticks(&self) -> u64 {
        let Clock { started, ticks_at_start } = self.devices.clock;
        ticks_at_start.saturating_add(started.elapsed().as_nanos() as u64)
    }

    fn ticks_per_second(&self) -> u64 {
        1_000_000_000
    }

    fn write_npi(&self, offset: u32, value: u32) {
        let npi = self.devices.platform.borrow().npi();
        self.write(npi.start + u64::from(offset), value);
    }

    fn copy_engine(&self) -> Option<&dyn CopyEngine> {
        Some(self)
    }

    fn pl_dma(&self) -> Option<&dyn PlDma> {
        B::HAS_PL_DMA.then_some(self)
    }

    fn words_left(&self, channel: Channel) -> Option<Words> {
        let (tile, dma) =
            (TileId::shim(channel.col), ChannelId::new(channel.direction, channel.index));
        let left = self.devices.platform.borrow().words_owed(tile, dma).ok();
        left.filter(|_| channel.engine == Engine::Shim)
    }

    #[inline]
    fn log(&self, event: Event) {
        if let Some(auditor) = &self.devices.auditor {
            auditor.borrow_mut().observe(self.bars, event);
        }
    }

    #[inline]
    fn reaches_host_memory(&self) -> bool {
        self.devices.window.is_some()
    }

    #[inline]
    fn host_memory(&self, address: HostAddr, len: Bytes) -> Option<DeviceAddr> {
        self.devices.window.as_ref()?.translate(address, len)
    }

    fn user_function(&self, call: &mut Call<'_>) -> Result<Turn, Status> {
        self.devices.user_function.as_ref().ok_or(Status::UNSUPPORTED)?.borrow_mut()(call)
    }

    #[inline]
    fn is_stock(&self) -> bool {
        self.devices.auditor.is_some()
    }

    #[inline]
    fn drops_completion(&self) -> bool {
        let left = &self.devices.completions_to_drop;
        left.replace(left.get().saturating_sub(1)) > 0
    }
}

struct Array<'a>(&'a RefCell<Platform>);

impl Bus for Array<'_> {
    #[inline]
    fn write(&self, address: RegAddr, value: u32) -> Result<(), BusError> {
        self.0.borrow_mut().array_write(address, value)
    }

    fn write_block(&self, address: RegAddr, values: &[u32]) -> Result<(), BusError> {
        self.0.borrow_mut().array_write_block(address, values)
    }

    #[inline]
    fn reader(&self) -> Option<&dyn ReadBus> {
        Some(self)
    }
}

impl ReadBus for Array<'_> {
    #[inline]
    fn read(&self, address: RegAddr) -> Result<u32, BusError> {
        self.0.borrow_mut().array_read(address)
    }
}
