//! The board as the command processor sees it, and the packet loop.

#![allow(unsafe_code)]

use core::ops::Range;
use core::ptr::NonNull;
use core::task::Poll;

use aie_firmware::{Board, Call, Event, Processor, Slice};
use aie_hal::aql::{Status, bram};
use aie_hal::bus::{Mmio, ReadBus};
use aie_hal::mem::View;
use aie_hal::{Bytes, DeviceAddr, Direction};
use volatile_register::RO;

use crate::cdma::Cdma;
use crate::npi::Npi;
use crate::pl_dma::PlChannel;
use crate::{Timer, log, map, mmu, start, timer};

/// An image's own packet functions: see [`Board::user_function`].
pub type Functions = fn(&mut Call<'_>) -> Result<Slice, Status>;

/// The board after start-up. There is only one.
#[derive(Debug)]
pub struct Vck5000 {
    timer: Timer,
}

impl Vck5000 {
    /// # Safety
    /// Call it once, with the MMU on.
    pub(crate) unsafe fn take() -> Self {
        let timer = Timer::start();
        defmt::info!(
            "aie-vck5000 {=str}, build {=u64:016x}, at EL{=u64}, MMU {=str}",
            env!("CARGO_PKG_VERSION"),
            start::build_id(),
            start::exception_level(),
            if mmu::is_on() { "on" } else { "off" },
        );
        Self { timer }
    }

    /// The generic timer.
    pub fn timer(&self) -> Timer {
        self.timer
    }

    /// Serves the host's queues for ever.
    pub fn serve(self) -> ! {
        self.serve_with(|_| Err(Status::UNSUPPORTED))
    }

    /// Serves the host's queues for ever, with `functions` added to the standard ones.
    pub fn serve_with(self, functions: Functions) -> ! {
        // A debugger restarts the core alone: the engines may still be at work for the last image.
        Cdma::get().reset(self.timer);
        let hardware = Hardware { timer: self.timer, functions };
        let mut processor = Processor::new();
        processor.boot(&hardware);
        defmt::info!("serving {=usize} queues", bram::QUEUES);
        loop {
            processor.step(&hardware);
            log::pump();
        }
    }
}

/// Private, because its methods can aim a DMA at the firmware. Their only caller is the command
/// processor, which takes its addresses from [`Board::memory`] and the array.
struct Hardware {
    timer: Timer,
    functions: Functions,
}

#[inline]
fn view(block: Range<usize>) -> View<'static> {
    // SAFETY: a block of the map is not at zero and stays mapped, and no reference points into it.
    unsafe { View::device(NonNull::new_unchecked(block.start as *mut u8), block.len()) }
}

#[inline]
pub(crate) fn bram() -> View<'static> {
    view(map::BRAM)
}

impl Board for Hardware {
    #[inline]
    fn array(&self) -> impl ReadBus {
        // SAFETY: the block stays mapped as device memory. The host, for which the command
        // processor writes to it, is trusted with the array's DMAs.
        unsafe { Mmio::new(NonNull::new_unchecked(map::ARRAY.start as *mut u32), map::ARRAY.len()) }
    }

    #[inline]
    fn bram(&self) -> View<'_> {
        bram()
    }

    #[inline]
    fn memory(&self, address: DeviceAddr, len: Bytes) -> Option<View<'_>> {
        let offset = address.0.wrapping_sub(bram::DRAM_BASE.0);
        view(map::DRAM).slice(offset as usize, len.0 as usize).ok()
    }

    #[inline]
    fn ticks(&self) -> u64 {
        timer::ticks()
    }

    #[inline]
    fn ticks_per_second(&self) -> u64 {
        timer::TICKS_PER_SECOND.into()
    }

    fn write_npi(&self, offset: u32, value: u32) {
        Npi::get().write(offset, value);
    }

    fn start_copy(&self, target: DeviceAddr, source: DeviceAddr, bytes: u32) {
        // SAFETY: see the type.
        unsafe { Cdma::get().start(target, source, bytes) };
    }

    fn poll_copy(&self) -> Poll<Result<(), Status>> {
        Cdma::get().poll()
    }

    fn stop_copy(&self) {
        Cdma::get().reset(self.timer);
    }

    fn start_pl(&self, direction: Direction, at: DeviceAddr, bytes: u32) -> Result<(), Status> {
        // SAFETY: see the type.
        unsafe { PlChannel::get(direction).start(at, bytes) };
        Ok(())
    }

    fn poll_pl(&self, direction: Direction) -> Poll<Result<u32, Status>> {
        PlChannel::get(direction).poll()
    }

    fn stop_pl(&self, direction: Direction) {
        PlChannel::get(direction).reset(self.timer);
    }

    #[inline]
    fn log(&self, event: Event) {
        match event {
            Event::Started { queue, index, header, function } => {
                defmt::trace!(
                    "queue {=u8}, packet {=u64}: {} {=u16:#x}",
                    queue,
                    index,
                    header,
                    function
                );
            }
            Event::Failed { queue, index, status } => log_failure(queue, index, status),
            Event::Hello(value) => defmt::info!("hello {=u32:#x}", value),
            _ => {}
        }
    }

    fn build_id(&self) -> u64 {
        start::build_id()
    }

    fn dna(&self) -> [u32; 4] {
        // SAFETY: the block is mapped, and reading it has no side effect.
        let words = unsafe { &*((map::DNA.start + map::DNA_OFFSET) as *const [RO<u32>; 4]) };
        words.each_ref().map(RO::read)
    }

    fn user_function(&self, call: &mut Call<'_>) -> Result<Slice, Status> {
        (self.functions)(call)
    }
}

#[cold]
fn log_failure(queue: u8, index: u64, status: Status) {
    defmt::warn!("queue {=u8}, packet {=u64} failed: {}", queue, index, status);
}
