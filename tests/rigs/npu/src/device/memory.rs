//! The guest's memory, by physical address and as one of its processes sees it.

#![allow(unsafe_code)]

use std::cell::RefCell;
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fs::File;
use std::ops::Range;
use std::path::Path;
use std::ptr::NonNull;

use aie_hal::DeviceAddr;
use aie_hal::mem::View;
use aie_virtual::internal::SystemMemory;
use anyhow::Result;
use memmap2::{MmapOptions, MmapRaw};
use rustix::mm::{MapFlags, ProtFlags, mmap};

/// The bits of a table entry that point onwards.
pub(super) const ADDRESS_BITS: u64 = 0x000F_FFFF_FFFF_F000;
const PAGE: u64 = 4096;
/// Linux allows a process some 65,000 mappings, and each scattered page takes one.
const MAX_JOINED_PAGES: u64 = 30_000;

/// The file behind the guest's memory. A physical address is an offset in it.
pub(super) struct Ram {
    file: File,
    mapping: MmapRaw,
}

impl Ram {
    pub(super) fn open(path: &Path) -> Result<Self> {
        let file = File::options().read(true).write(true).open(path)?;
        Ok(Self { mapping: MmapRaw::map_raw(&file)?, file })
    }

    pub(super) fn view(&self, address: u64, len: usize) -> Option<View<'_>> {
        let start = NonNull::new(self.mapping.as_mut_ptr())?;
        // SAFETY: the mapping outlives the view, and hands out no references.
        unsafe { View::ram(start, self.mapping.len()) }.slice(address as usize, len).ok()
    }

    pub(super) fn load(&self, address: u64) -> Option<u64> {
        self.view(address, 8)?.load(0).ok()
    }
}

/// A process's memory. It remembers translations, so it must not outlive one request.
pub(super) struct AddressSpace<'a> {
    ram: &'a Ram,
    page_table: u64,
    /// Ranges of pages, each mapped here side by side as the process has them.
    joined: RefCell<HashMap<Range<u64>, MmapRaw>>,
}

impl<'a> AddressSpace<'a> {
    pub(super) fn new(ram: &'a Ram, page_table: u64) -> Self {
        Self { ram, page_table, joined: RefCell::default() }
    }

    /// Up to `len` bytes, as far as pages are present.
    pub(super) fn read(&self, address: u64, len: usize) -> Vec<u8> {
        let mut bytes = Vec::new();
        while bytes.len() < len {
            let (done, at) = (bytes.len(), address.wrapping_add(bytes.len() as u64));
            let piece = (len - done).min((PAGE - at % PAGE) as usize);
            let Some(view) = self.view(DeviceAddr(at), piece) else { break };
            bytes.resize(done + piece, 0);
            view.read(0, &mut bytes[done..]).expect("the lengths agree");
        }
        bytes
    }

    pub(super) fn trim(&mut self) {
        let joined = self.joined.get_mut();
        if joined.keys().map(|pages| pages.end - pages.start).sum::<u64>() > MAX_JOINED_PAGES {
            joined.clear();
        }
    }

    /// Walks the four levels of x86-64's page tables.
    fn translate(&self, address: u64) -> Option<u64> {
        const PRESENT_TO_USER: u64 = 0b101;
        const IS_LARGE: u64 = 1 << 7;
        let mut table = Some(self.page_table).filter(|_| address >> 47 == 0)?;
        for shift in [39, 30, 21, 12] {
            let entry = self.ram.load(table + 8 * (address >> shift & 511))?;
            if entry & PRESENT_TO_USER != PRESENT_TO_USER {
                break;
            }
            table = entry & ADDRESS_BITS;
            if shift == 12 || entry & IS_LARGE != 0 {
                let within = (1 << shift) - 1;
                return Some(table & !within | address & within);
            }
        }
        None
    }

    fn join(&self, pages: Range<u64>) -> Option<MmapRaw> {
        let frames: Vec<_> =
            pages.map(|page| self.translate(page * PAGE)).collect::<Option<_>>()?;
        let joined = MmapOptions::new().len(frames.len() * PAGE as usize).map_anon().ok()?;
        let joined = MmapRaw::from(joined);
        let mut place = joined.as_mut_ptr();
        for run in frames.chunk_by(|a, b| a + PAGE == *b) {
            let len = run.len() * PAGE as usize;
            self.ram.view(run[0], len)?;
            let access = ProtFlags::READ | ProtFlags::WRITE;
            let flags = MapFlags::SHARED | MapFlags::FIXED;
            // SAFETY: it replaces only pages of `joined`, which nothing uses yet.
            unsafe { mmap(place.cast(), len, access, flags, &self.ram.file, run[0]) }.ok()?;
            place = place.wrapping_add(len);
        }
        Some(joined)
    }
}

impl SystemMemory for AddressSpace<'_> {
    fn view(&self, DeviceAddr(address): DeviceAddr, len: usize) -> Option<View<'_>> {
        let pages = address / PAGE..address.checked_add(len as u64)?.div_ceil(PAGE);
        if pages.end - pages.start <= 1 {
            return self.ram.view(self.translate(address)?, len);
        }
        let start = match self.joined.borrow_mut().entry(pages.clone()) {
            Entry::Occupied(known) => known.get().as_mut_ptr(),
            Entry::Vacant(new) => new.insert(self.join(pages)?).as_mut_ptr(),
        };
        let start = NonNull::new(start.wrapping_add((address % PAGE) as usize))?;
        // SAFETY: the mapping holds those bytes, and only `trim` unmaps it, which needs `&mut self`.
        Some(unsafe { View::ram(start, len) })
    }
}
