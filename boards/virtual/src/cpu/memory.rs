//! Loads and stores, through the core's four windows.
//!
//! The steps here do only what is plainly right. They refuse anything else, and leave it to
//! [`undefined`](super::undefined).

use super::file::File;
use super::step::{MemoryAccess, Step};
use crate::array::engine::Ports;
use crate::array::written::{self, LINE, UNWRITTEN, WRITTEN};
use crate::array::{Allowed, Cause};
use crate::monitor::WatchedStack;

/// Addresses have 20 bits.
pub(super) const ADDRESS_MASK: u32 = 0xF_FFFF;

/// The size of the smallest window.
const PAGE_BYTES: usize = 0x8000;
const UNMAPPED: u32 = 1 << 30;
/// No window lies past this many lines.
const LINES: usize = 0x8_0000 / LINE;

/// What a load or a store does. It is the parameter of its step.
#[derive(Clone, Copy)]
pub(super) struct Access {
    pub(super) bytes: usize,
    pub(super) is_store: bool,
}

impl Access {
    /// In the parameter: the address comes from the stack pointer.
    pub(super) const ON_STACK: u32 = 1 << 31;

    /// What `step` does, if it is a load or a store.
    pub(super) fn of(step: &Step) -> Option<Self> {
        let is_access = matches!(step.action, super::step::Action::Memory(_)) && step.parameter > 0;
        let (bytes, is_store) =
            ((step.parameter & !Self::ON_STACK) as usize >> 1, step.parameter & 1 == 1);
        is_access.then_some(Self { bytes, is_store })
    }
}

/// Where a kernel with regions may load and store.
struct Limits {
    /// For loads and for stores, a bit for each word of a line that lies wholly in a region.
    words: [[u8; 2]; LINES],
    /// Each region, and whether it is writable.
    regions: Vec<(std::ops::Range<u32>, bool)>,
}

impl Limits {
    fn new(allowed: Vec<Allowed<'_>>) -> Box<Self> {
        let regions: Vec<_> = allowed.into_iter().map(|it| (it.addresses, it.writable)).collect();
        let mut limits = Box::new(Self { words: [[0; 2]; LINES], regions });
        let Self { words, regions } = &mut *limits;
        for (addresses, writable) in regions {
            for word in addresses.start.div_ceil(4) as usize..addresses.end as usize / 4 {
                let [loads, stores] = &mut words[word / 8 % LINES];
                *loads |= 1 << (word % 8);
                *stores |= u8::from(*writable) << (word % 8);
            }
        }
        limits
    }
}

pub(super) struct DataMemory {
    /// Where each page of the address space lies in the array's memory.
    pages: [u32; (ADDRESS_MASK as usize + 1) / PAGE_BYTES],
    limits: Option<Box<Limits>>,
    /// The stack's name and addresses, until it has been reported to overflow.
    stack: Option<WatchedStack>,
    overflow: Option<Cause>,
}

impl DataMemory {
    pub(super) fn new() -> Self {
        Self { pages: [UNMAPPED; _], limits: None, stack: None, overflow: None }
    }

    pub(super) fn attach(&mut self, ports: &Ports<'_>) {
        let (fabric, tile) = (&*ports.fabric, &ports.fabric.tiles[ports.tile]);
        // The four windows follow each other from four times their size.
        let windows = self.pages.chunks_mut(tile.layout.memory / PAGE_BYTES).skip(4);
        for (pages, start) in windows.zip(ports.windows()) {
            for (index, page) in pages.iter_mut().enumerate() {
                *page = start.map_or(UNMAPPED, |start| (start + index * PAGE_BYTES) as u32);
            }
        }
        self.limits = fabric.allowed(ports.tile).map(Limits::new);
        self.stack = tile.stack.clone().and_then(|stack| {
            let bytes = fabric.addresses(ports.tile, stack.tile, &stack.bytes)?;
            Some(WatchedStack { bytes, ..stack })
        });
    }

    /// Hands over what it has noticed.
    #[inline]
    pub(super) fn report(&mut self, ports: &mut Ports<'_>) {
        if let Some(overflow) = self.overflow.take() {
            ports.report(overflow);
        }
    }

    /// Where `address` lies in the array's memory, or a place far beyond its end.
    #[inline(always)]
    fn locate(&self, address: u32) -> usize {
        let address = (address & ADDRESS_MASK) as usize;
        self.pages[address / PAGE_BYTES] as usize + address % PAGE_BYTES
    }

    /// Where `address` lies in the array's memory, if the core reaches it.
    pub(super) fn place(&self, address: u32) -> Option<usize> {
        Some(self.locate(address)).filter(|&place| place < UNMAPPED as usize)
    }

    /// Whether the core reaches the byte at `address`, and its kernel may use it so.
    pub(super) fn allows(&self, address: u32, is_store: bool) -> bool {
        let within = |limits: &Limits| {
            let mut regions = limits.regions.iter();
            regions.any(|(bytes, writable)| bytes.contains(&address) && (*writable || !is_store))
        };
        self.place(address).is_some() && self.limits.as_deref().is_none_or(within)
    }

    /// The place of the `N` bytes at `address`, if it is aligned and within the kernel's regions.
    #[inline(always)]
    fn find<const N: usize>(&self, address: u32, is_store: bool) -> Option<usize> {
        if !address.is_multiple_of(N as u32) {
            return None;
        }
        if let Some(limits) = &self.limits {
            let address = address as usize;
            for line in 0..N.div_ceil(LINE) {
                let allowed = limits.words[(address / LINE + line) % LINES][usize::from(is_store)];
                let words = (1 << N.min(LINE).div_ceil(4)) - 1;
                if u32::from(allowed) >> (address / 4 % 8) & words != words {
                    return None;
                }
            }
        }
        Some(self.locate(address))
    }
}

/// Whether every line of the `N` bytes at `start` has this flag.
#[inline(always)]
fn has_flag<const N: usize>(array: &[u8], start: usize, flag: u8) -> bool {
    (0..N.div_ceil(LINE)).all(|line| written::flag(array, start + line * LINE) == Some(flag))
}

/// The sum of the first two inputs.
#[inline(always)]
pub(super) fn address(file: &File, step: &Step) -> u32 {
    let [base, offset] = file.words(step);
    base.wrapping_add(offset)
}

fn load<const N: usize>(
    memory: &mut DataMemory,
    array: &mut [u8],
    file: &mut File,
    step: &Step,
) -> bool {
    let Some(start) = memory.find::<N>(address(file, step), false) else { return false };
    let bytes = array.get(start..start + N).and_then(<[u8]>::first_chunk::<N>);
    let Some(bytes) = bytes.filter(|_| has_flag::<N>(array, start, WRITTEN)) else { return false };
    file.output(step, 0, *bytes);
    true
}

fn store<const N: usize>(
    memory: &mut DataMemory,
    array: &mut [u8],
    file: &mut File,
    step: &Step,
) -> bool {
    let Some(start) = memory.find::<N>(address(file, step), true) else { return false };
    if !has_flag::<N>(array, start, WRITTEN) {
        return store_first::<N>(array, start, file, step);
    }
    let bytes = array.get_mut(start..start + N).and_then(<[u8]>::first_chunk_mut::<N>);
    bytes.map(|bytes| *bytes = file.input(step, 2)).is_some()
}

#[cold]
#[inline(never)]
fn store_first<const N: usize>(array: &mut [u8], start: usize, file: &File, step: &Step) -> bool {
    let is_first = start < array.len() && has_flag::<N>(array, start, UNWRITTEN);
    if is_first {
        array[start..start + N].copy_from_slice(&file.input::<[u8; N]>(step, 2));
        written::mark(array, start..start + N);
    }
    is_first
}

/// Checks a new value of the stack pointer. Stacks grow upward.
pub(super) fn check_stack(
    memory: &mut DataMemory,
    _: &mut [u8],
    file: &mut File,
    step: &Step,
) -> bool {
    let pointer = file.input::<u32>(step, 0) & ADDRESS_MASK;
    if let Some(stack) = memory.stack.take_if(|stack| pointer > stack.bytes.end) {
        let (needed, size) = (pointer.saturating_sub(stack.bytes.start), stack.bytes.len() as u32);
        memory.overflow =
            Some(Cause::StackOverflow { stack: stack.name, pc: step.pc.into(), needed, size });
    }
    true
}

/// The action and the parameter of a load or a store. A store takes its data as the third input.
pub(super) fn access(bytes: u16, is_store: bool) -> (MemoryAccess, u32) {
    fn of<const N: usize>(is_store: bool) -> (MemoryAccess, u32) {
        (if is_store { store::<N> } else { load::<N> }, (N as u32) << 1 | u32::from(is_store))
    }
    match bytes {
        1 => of::<1>(is_store),
        2 => of::<2>(is_store),
        4 => of::<4>(is_store),
        8 => of::<8>(is_store),
        16 => of::<16>(is_store),
        64 => of::<64>(is_store),
        _ => of::<32>(is_store),
    }
}
