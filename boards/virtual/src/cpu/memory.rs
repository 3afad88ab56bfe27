//! Loads and stores, through the core's four windows.
//!
//! The steps here do only what is plainly right. They refuse anything else, and leave it to
//! [`undefined`](super::undefined).

use std::ops::Range;

use super::chain::{Routine, routine};
use super::file::File;
use super::host::vectorised;
use super::step::{Action, Step};
use crate::array::engine::Ports;
use crate::array::written::{FLAG_BYTES, LINE, UNWRITTEN, WRITTEN};
use crate::array::{ARENA_BYTES, Allowed, Cause, Memories};
use crate::monitor::WatchedStack;

/// Addresses have 20 bits.
pub(super) const ADDRESS_MASK: u32 = 0xF_FFFF;

/// The size of the smallest window.
const PAGE_BYTES: usize = 0x8000;
const PAGES: usize = (ADDRESS_MASK as usize + 1) / PAGE_BYTES;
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
        let is_access = matches!(step.action, Action::Memory(_));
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
    regions: Vec<(Range<u32>, bool)>,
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
    /// For each page of the address space, the bits in which its place in the arena differs. One
    /// that is not mapped lies at 0, among the flags, where nothing counts as written.
    pages: [u32; PAGES],
    limits: Option<Box<Limits>>,
    /// The stack's name and addresses, until it has been reported to overflow.
    stack: Option<WatchedStack>,
    overflow: Option<Cause>,
}

impl DataMemory {
    pub(super) fn new() -> Self {
        let pages = std::array::from_fn(|page| (page * PAGE_BYTES) as u32);
        Self { pages, limits: None, stack: None, overflow: None }
    }

    pub(super) fn attach(&mut self, ports: &Ports<'_>) {
        let (fabric, tile) = (&*ports.fabric, &ports.fabric.tiles[ports.tile]);
        // The four windows follow each other from four times their size.
        let window = tile.layout.memory / PAGE_BYTES;
        for (first, start) in (4 * window..).step_by(window).zip(ports.windows()) {
            for page in 0..window {
                let place = start.map_or(0, |start| start + page * PAGE_BYTES);
                debug_assert!(place.is_multiple_of(PAGE_BYTES));
                self.pages[first + page] = (place ^ ((first + page) * PAGE_BYTES)) as u32;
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

    /// Where `address` lies in the array's memory, or a place among the flags.
    #[inline(always)]
    fn locate(&self, address: u32) -> usize {
        let address = address & ADDRESS_MASK;
        (self.pages[address as usize / PAGE_BYTES] ^ address) as usize % ARENA_BYTES
    }

    /// Where `address` lies in the array's memory, if the core reaches it.
    pub(super) fn place(&self, address: u32) -> Option<usize> {
        Some(self.locate(address)).filter(|&place| place >= FLAG_BYTES)
    }

    /// Whether the core reaches the byte at `address`, and its kernel may use it so.
    pub(super) fn allows(&self, address: u32, is_store: bool) -> bool {
        let within = |limits: &Limits| {
            let mut regions = limits.regions.iter();
            regions.any(|(bytes, writable)| bytes.contains(&address) && (*writable || !is_store))
        };
        self.place(address).is_some() && self.limits.as_deref().is_none_or(within)
    }

    /// The first of `addresses` that is not [allowed](Self::allows). They lie in one page.
    pub(super) fn first_stray(&self, mut addresses: Range<u32>, is_store: bool) -> Option<u32> {
        let holds_all = |(bytes, writable): &(Range<u32>, bool)| {
            bytes.start <= addresses.start && addresses.end <= bytes.end && (*writable || !is_store)
        };
        let is_within = self.limits.as_ref().is_none_or(|it| it.regions.iter().any(holds_all));
        if is_within && self.place(addresses.start).is_some() {
            return None;
        }
        addresses.find(|&address| !self.allows(address, is_store))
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
fn has_flag<const N: usize>(memories: &Memories, start: usize, flag: u8) -> bool {
    memories[start / LINE..][..N.div_ceil(LINE)] == [flag; 2][..N.div_ceil(LINE)]
}

/// The sum of the first two inputs.
#[inline(always)]
pub(super) fn address(file: &File, step: &Step) -> u32 {
    let [base, offset] = file.words(step);
    base.wrapping_add(offset)
}

#[inline(always)]
fn load<const N: usize>(file: &mut File, step: &Step, memories: &mut Memories) -> bool {
    let Some(start) = file.memory.find::<N>(address(file, step), false) else { return false };
    let is_written = has_flag::<N>(memories, start, WRITTEN);
    if is_written {
        file.bytes_mut(step.outputs[0], N).copy_from_slice(&memories[start..start + N]);
    }
    is_written
}

#[inline(always)]
fn store<const N: usize>(file: &mut File, step: &Step, memories: &mut Memories) -> bool {
    let Some(start) = file.memory.find::<N>(address(file, step), true) else { return false };
    if !has_flag::<N>(memories, start, WRITTEN) {
        std::hint::cold_path();
        if start < FLAG_BYTES || !has_flag::<N>(memories, start, UNWRITTEN) {
            return false;
        }
        memories[start / LINE..][..N.div_ceil(LINE)].fill(WRITTEN);
    }
    memories[start..start + N].copy_from_slice(file.bytes(step.inputs[2], N));
    true
}

/// Checks a new value of the stack pointer. Stacks grow upward.
pub(super) fn check_stack(file: &mut File, step: &Step) {
    let pointer = file.input::<u32>(step, 0) & ADDRESS_MASK;
    let memory = &mut file.memory;
    if let Some(stack) = memory.stack.take_if(|stack| pointer > stack.bytes.end) {
        let (needed, size) = (pointer.saturating_sub(stack.bytes.start), stack.bytes.len() as u32);
        memory.overflow =
            Some(Cause::StackOverflow { stack: stack.name, pc: step.pc.into(), needed, size });
    }
}

/// The routine and the parameter of a load or a store. A store takes its data as the third input.
pub(super) fn access(bytes: u16, is_store: bool) -> (Routine, u32) {
    macro_rules! of {
        ($version:ident, $bytes:literal) => {
            match is_store {
                true => ($version!(access store::<$bytes>), $bytes << 1 | 1),
                false => ($version!(access load::<$bytes>), $bytes << 1),
            }
        };
    }
    match bytes {
        1 => of!(routine, 1),
        2 => of!(routine, 2),
        4 => of!(routine, 4),
        8 => of!(routine, 8),
        16 => of!(routine, 16),
        64 => of!(vectorised, 64),
        _ => of!(vectorised, 32),
    }
}
