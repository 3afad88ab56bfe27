//! The board as the command processor sees it, and the packet loop.

#![allow(unsafe_code)]

use core::cell::RefCell;
use core::ops::Range;
use core::ptr::NonNull;

use aie_firmware::{Board, Call, CopyEngine, Event, PlDma, Processor, Turn};
use aie_hal::aql::{Status, bram};
use aie_hal::bus::{Mmio, ReadBus};
use aie_hal::mem::View;
use volatile_register::RO;

use crate::cdma::Cdma;
use crate::npi::Npi;
use crate::pl_dma::AxiDma;
use crate::{Timer, log, map, mmu, start, timer};

type Functions<'a> = dyn FnMut(&mut Call<'_>) -> Result<Turn, Status> + 'a;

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

    /// Serves the host's queues for ever, with `functions` added to the standard ones: see
    /// [`Board::user_function`].
    pub fn serve_with(self, mut functions: impl FnMut(&mut Call<'_>) -> Result<Turn, Status>) -> ! {
        self.run(&mut functions)
    }

    fn run<'a>(self, functions: &'a mut Functions<'a>) -> ! {
        let hardware = Hardware { functions: RefCell::new(functions) };
        let mut processor = Processor::new();
        if let Err(error) = processor.boot(&hardware) {
            crate::stop::stop(format_args!("{error}"));
        }
        defmt::info!("serving {=usize} queues", bram::QUEUES);
        loop {
            processor.step(&hardware);
            log::pump();
        }
    }
}

/// Private, because its engines can be aimed at the firmware. Their only caller is the command
/// processor, which takes its addresses from [`Board::dram`] and the array.
struct Hardware<'a> {
    functions: RefCell<&'a mut Functions<'a>>,
}

#[inline]
fn view(block: Range<usize>) -> View<'static> {
    // SAFETY: a block of the map is not at zero and stays mapped, and lies outside every Rust
    // allocation.
    unsafe { View::device(NonNull::new_unchecked(block.start as *mut u8), block.len()) }
}

#[inline]
pub(crate) fn bram() -> View<'static> {
    view(map::BRAM)
}

impl Board for Hardware<'_> {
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
    fn dram(&self) -> View<'_> {
        view(map::DRAM)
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

    #[inline]
    fn copy_engine(&self) -> Option<&dyn CopyEngine> {
        Some(Cdma::get())
    }

    #[inline]
    fn pl_dma(&self) -> Option<&dyn PlDma> {
        Some(AxiDma::get())
    }

    #[inline]
    fn log(&self, event: Event) {
        match event {
            Event::Started { queue, index, header, function, .. } => {
                defmt::trace!(
                    "queue {=u8}, packet {=u64}: {} {=u16:#x}",
                    queue,
                    index,
                    header,
                    function
                );
            }
            Event::Failed { queue, index, status, .. } => log_failure(queue, index, status),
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

    fn user_function(&self, call: &mut Call<'_>) -> Result<Turn, Status> {
        self.functions.try_borrow_mut().or(Err(Status::BUSY))?(call)
    }
}

#[cold]
fn log_failure(queue: u8, index: u64, status: Status) {
    defmt::warn!("queue {=u8}, packet {=u64} failed: {}", queue, index, status);
}
