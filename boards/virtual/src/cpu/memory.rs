//! Loads and stores, through the core's four windows.

use aie_isa::Generation;

use super::file::File;
use super::guess::Guess;
use super::step::{MemoryAccess, Step};
use crate::array::engine::Ports;
use crate::array::{Cause, written};
use crate::monitor::WatchedStack;

/// Addresses have 20 bits.
pub(super) const ADDRESS_MASK: u32 = 0xF_FFFF;

/// The size of the smallest window.
const PAGE_BYTES: usize = 0x8000;
const UNMAPPED: usize = usize::MAX / 2;

pub(super) struct DataMemory {
    /// The four windows follow each other from four times their size.
    pages_per_window: usize,
    /// Where each page of the address space lies in the array's memory.
    pages: [usize; (ADDRESS_MASK as usize + 1) / PAGE_BYTES],
    /// The stack's name and addresses, until it has been reported to overflow.
    stack: Option<WatchedStack>,
    /// The bundles that have been reported.
    reported: Vec<u16>,
    unreported: Vec<Cause>,
    /// Each with the bundle, and the place in the array's memory.
    unwritten: Vec<(u16, usize)>,
}

impl DataMemory {
    pub(super) fn new(isa: Generation) -> Self {
        let pages_per_window = match isa {
            Generation::Aie1 => 1,
            Generation::Aie2 | Generation::Aie2p => 2,
        };
        let (stack, reported, unreported, unwritten) = Default::default();
        Self { pages_per_window, pages: [UNMAPPED; _], stack, reported, unreported, unwritten }
    }

    pub(super) fn attach(&mut self, ports: &Ports<'_>) {
        let windows = ports.windows();
        for (pages, start) in self.pages.chunks_mut(self.pages_per_window).skip(4).zip(windows) {
            for (index, page) in pages.iter_mut().enumerate() {
                *page = start.map_or(UNMAPPED, |start| start + index * PAGE_BYTES);
            }
        }
        let tile = &ports.fabric.tiles[ports.tile];
        let own = self.pages.iter().position(|&page| page == tile.memory).unwrap_or(0) * PAGE_BYTES;
        self.stack = tile.stack.clone().map(|stack| WatchedStack {
            bytes: stack.bytes.start + own as u32..stack.bytes.end + own as u32,
            ..stack
        });
    }

    /// Hands over what it has noticed.
    #[inline]
    pub(super) fn report(&mut self, ports: &mut Ports<'_>) {
        if self.unreported.len() + self.unwritten.len() == 0 {
            return;
        }
        self.unreported.drain(..).for_each(|cause| ports.report(cause));
        for (pc, at) in self.unwritten.drain(..) {
            ports.fabric.report_unwritten(ports.tile, format!("the instruction at {pc:#x}"), at);
        }
    }

    /// Where `address` lies in the array's memory, or a place far beyond its end.
    #[inline(always)]
    fn place(&self, address: u32) -> usize {
        let address = (address & ADDRESS_MASK) as usize;
        self.pages[address / PAGE_BYTES] + address % PAGE_BYTES
    }

    /// The `N` bytes at `address`, if it is aligned and mapped, and written already.
    #[inline(always)]
    fn find<'a, const N: usize>(
        &self,
        array: &'a mut [u8],
        address: u32,
    ) -> Option<&'a mut [u8; N]> {
        let start = self.place(address);
        if *written::flag(array, start)? == 0 || !address.is_multiple_of(N as u32) {
            return None;
        }
        array.get_mut(start..start + N)?.first_chunk_mut()
    }

    /// Deals with an address that [`find`](Self::find) refused, and gives its place if it has one.
    #[cold]
    fn place_awkward(&mut self, file: &mut File, step: &Step, len: usize) -> Option<usize> {
        let address = address(file, step);
        let start = self.place(address - address % len as u32);
        if start >= UNMAPPED {
            if self.is_news(step) {
                let (pc, address) = (step.pc.into(), address & ADDRESS_MASK);
                self.unreported.push(Cause::StrayAccess { pc, address });
            }
            return None;
        }
        if !address.is_multiple_of(len as u32) {
            file.guess(Guess::Unaligned, step.pc);
        }
        Some(start)
    }

    /// Whether nothing has been reported about this bundle yet.
    fn is_news(&mut self, step: &Step) -> bool {
        let position = self.reported.binary_search(&step.pc).err();
        position.inspect(|&position| self.reported.insert(position, step.pc)).is_some()
    }
}

/// The sum of the first two inputs.
#[inline(always)]
fn address(file: &File, step: &Step) -> u32 {
    let [base, offset] = file.words(step);
    base.wrapping_add(offset)
}

fn load<const N: usize>(memory: &mut DataMemory, array: &mut [u8], file: &mut File, step: &Step) {
    match memory.find::<N>(array, address(file, step)) {
        Some(bytes) => file.output(step, 0, *bytes),
        None => load_awkward::<N>(memory, array, file, step),
    }
}

#[cold]
#[inline(never)]
fn load_awkward<const N: usize>(
    memory: &mut DataMemory,
    array: &mut [u8],
    file: &mut File,
    step: &Step,
) {
    let mut bytes = [0; N];
    if let Some(start) = memory.place_awkward(file, step, N) {
        bytes.copy_from_slice(&array[start..start + N]);
        if written::first_gap(array, start..start + N).is_some() && memory.is_news(step) {
            memory.unwritten.push((step.pc, start));
        }
    }
    file.output(step, 0, bytes);
}

fn store<const N: usize>(memory: &mut DataMemory, array: &mut [u8], file: &mut File, step: &Step) {
    match memory.find::<N>(array, address(file, step)) {
        Some(bytes) => *bytes = file.input(step, 2),
        None => store_awkward::<N>(memory, array, file, step),
    }
}

#[cold]
#[inline(never)]
fn store_awkward<const N: usize>(
    memory: &mut DataMemory,
    array: &mut [u8],
    file: &mut File,
    step: &Step,
) {
    if let Some(start) = memory.place_awkward(file, step, N) {
        array[start..start + N].copy_from_slice(&file.input::<[u8; N]>(step, 2));
        written::mark(array, start..start + N);
    }
}

/// Checks a new value of the stack pointer. Stacks grow upward.
pub(super) fn check_stack(memory: &mut DataMemory, _: &mut [u8], file: &mut File, step: &Step) {
    let pointer = file.input::<u32>(step, 0) & ADDRESS_MASK;
    if let Some(WatchedStack { name, bytes: room, .. }) =
        memory.stack.take_if(|stack| pointer > stack.bytes.end)
    {
        let (pc, needed, size) = (step.pc.into(), pointer - room.start, room.end - room.start);
        memory.unreported.push(Cause::StackOverflow { stack: name, pc, needed, size });
    }
}

/// The load and the store of `bytes` bytes. A store takes its data as the third input.
pub(super) fn accesses(bytes: u16) -> (MemoryAccess, MemoryAccess) {
    match bytes {
        1 => (load::<1>, store::<1>),
        2 => (load::<2>, store::<2>),
        4 => (load::<4>, store::<4>),
        8 => (load::<8>, store::<8>),
        16 => (load::<16>, store::<16>),
        _ => (load::<32>, store::<32>),
    }
}
