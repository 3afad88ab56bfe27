//! The board as the command processor sees it.

#![allow(unsafe_code)]

use core::cell::{OnceCell, RefCell};
use core::marker::PhantomData;
use core::ptr::NonNull;

use aie_firmware::{Board, Call, CopyEngine, Event, PlDma, Turn};
use aie_hal::DeviceAddr;
use aie_hal::aql::{Status, bram};
use aie_hal::bus::{Mmio, ReadBus};
use aie_hal::mem::{AccessError, View};
use aie_hal::tile::Description;
use volatile_register::RO;

use crate::cdma::Cdma;
use crate::map::{self, PAGE, block};
use crate::pl_dma::AxiDma;
use crate::{Map, Versal, copy, start, timer};

type Functions<'a> = dyn FnMut(&mut Call<'_>) -> Result<Turn, Status> + 'a;

/// Private, because its engines can be aimed at the firmware. Their only caller is the command
/// processor, which takes its addresses from [`Board::dram`] and the array.
pub(crate) struct Hardware<'a, M> {
    functions: RefCell<&'a mut Functions<'a>>,
    /// Set when a packet first needs it.
    pl_dma: OnceCell<Option<AxiDma>>,
    map: PhantomData<M>,
}

impl<'a, M: Map> Hardware<'a, M> {
    /// A [`Versal`] proves that `M` is the image's map, which start-up has checked and mapped.
    pub(crate) fn new(_: &Versal<M>, functions: &'a mut Functions<'a>) -> Self {
        Self { functions: RefCell::new(functions), pl_dma: OnceCell::new(), map: PhantomData }
    }
}

impl<M: Map> Board for Hardware<'_, M> {
    const CHIP: &'static Description = M::CHIP;
    const DRAM_BASE: DeviceAddr = DeviceAddr(M::DRAM.start as u64);

    #[inline]
    fn array(&self) -> impl ReadBus {
        // SAFETY: the block stays mapped as device memory. The host, for which the command
        // processor writes to it, is trusted with the array's DMAs.
        unsafe { Mmio::new(NonNull::new_unchecked(map::ARRAY.start as *mut u32), map::ARRAY.len()) }
    }

    #[inline]
    fn bram(&self) -> View<'_> {
        // SAFETY: it is in the map.
        unsafe { map::view(block(M::QUEUES, bram::SIZE)) }
    }

    #[inline]
    fn dram(&self) -> View<'_> {
        // SAFETY: it is in the map.
        unsafe { map::view(M::DRAM) }
    }

    #[inline]
    fn ticks(&self) -> u64 {
        timer::ticks()
    }

    #[inline]
    fn ticks_per_second(&self) -> u64 {
        M::TICKS_PER_SECOND.into()
    }

    fn write_npi(&self, offset: u32, value: u32) {
        // SAFETY: it is in the map, and its registers affect only the array.
        let _ = unsafe { map::view(block(M::NPI, PAGE)) }.store(offset as usize, value);
    }

    #[inline]
    fn copy_engine(&self) -> Option<&dyn CopyEngine> {
        // SAFETY: it is in the map, and is only accessed through volatile cells.
        M::CDMA.map(|address| unsafe { &*(address as *const Cdma) } as _)
    }

    #[inline(never)]
    fn pl_dma(&self) -> Option<&dyn PlDma> {
        // SAFETY: it is in the map.
        let find = || unsafe { AxiDma::find(M::PL_DMA?, M::PL_DMA_WIDTH, M::PL_DMA_LENGTH_BITS) };
        self.pl_dma.get_or_init(find).as_ref().map(|dma| dma as _)
    }

    #[inline]
    fn move_bytes(&self, target: View<'_>, source: View<'_>) -> Result<(), AccessError> {
        // SAFETY: the command processor passes only views of DRAM.
        unsafe { copy::move_bytes(target, source) }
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
            event => defmt::debug!("{}", event),
        }
    }

    fn build_id(&self) -> u64 {
        start::build_id()
    }

    fn dna(&self) -> [u32; 4] {
        // SAFETY: the block is mapped, and reading it has no side effect.
        let words = unsafe { &*((map::DNA + map::DNA_OFFSET) as *const [RO<u32>; 4]) };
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
