//! Loads and stores, through the core's four windows.

use aie_isa::Isa;

use super::file::File;
use super::guess::Guess;
use super::step::{MemoryAccess, Step};
use crate::array::Cause;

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
    /// The bundles that have made a stray access.
    strayed: Vec<u16>,
    unreported: Vec<Cause>,
}

impl DataMemory {
    pub(super) fn new(isa: Isa) -> Self {
        let pages_per_window = if isa == Isa::Aie1 { 1 } else { 2 };
        Self { pages_per_window, pages: [UNMAPPED; _], strayed: Vec::new(), unreported: Vec::new() }
    }

    pub(super) fn attach(&mut self, windows: [Option<usize>; 4]) {
        for (pages, start) in self.pages.chunks_mut(self.pages_per_window).skip(4).zip(windows) {
            for (index, page) in pages.iter_mut().enumerate() {
                *page = start.map_or(UNMAPPED, |start| start + index * PAGE_BYTES);
            }
        }
    }

    pub(super) fn take_strays(&mut self) -> Vec<Cause> {
        std::mem::take(&mut self.unreported)
    }

    /// The `N` bytes at `address`, if it is aligned and mapped.
    #[inline(always)]
    fn find<'a, const N: usize>(
        &self,
        array: &'a mut [u8],
        address: u32,
    ) -> Option<&'a mut [u8; N]> {
        let address = (address & ADDRESS_MASK) as usize;
        let start = self.pages[address / PAGE_BYTES] + address % PAGE_BYTES;
        array.get_mut(start..start + N)?.first_chunk_mut().filter(|_| address.is_multiple_of(N))
    }

    /// Deals with an address that [`find`](Self::find) refused.
    #[cold]
    fn find_awkward<'a, const N: usize>(
        &mut self,
        array: &'a mut [u8],
        file: &mut File,
        step: &Step,
        address: u32,
    ) -> Option<&'a mut [u8; N]> {
        let aligned = address - address % N as u32;
        if self.find::<N>(array, aligned).is_some() {
            file.guess(Guess::Unaligned, step.pc);
            return self.find(array, aligned);
        }
        if let Err(position) = self.strayed.binary_search(&step.pc) {
            self.strayed.insert(position, step.pc);
            self.unreported
                .push(Cause::StrayAccess { pc: step.pc.into(), address: address & ADDRESS_MASK });
        }
        None
    }
}

/// The sum of the first two inputs.
#[inline(always)]
fn address(file: &File, step: &Step) -> u32 {
    let [base, offset] = file.words(step);
    base.wrapping_add(offset)
}

fn load<const N: usize>(memory: &mut DataMemory, array: &mut [u8], file: &mut File, step: &Step) {
    let address = address(file, step);
    match memory.find::<N>(array, address) {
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
    let found = memory.find_awkward::<N>(array, file, step, address(file, step));
    file.output(step, 0, found.map_or([0; N], |bytes| *bytes));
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
    if let Some(bytes) = memory.find_awkward::<N>(array, file, step, address(file, step)) {
        *bytes = file.input(step, 2);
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
