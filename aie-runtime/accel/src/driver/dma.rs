//! The program's buffers as the array's DMA sees them during one run of a stream.
//!
//! The NPU shares the opener's address space, which may be another process's. So the model works
//! on a copy: each chunk is fetched when a transfer first covers it, and the words that have changed
//! go back when the stream ends.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;

use aie_hal::DeviceAddr;
use aie_hal::mem::View;
use aie_virtual::internal::SystemMemory;
use memmap2::{MmapOptions, MmapRaw};

use super::Driver;
use super::object::Object;
use crate::Process;

const CHUNK: usize = 16 << 10;
const CACHE_LINE: usize = 64;

pub(super) struct HostMemory<'a> {
    driver: &'a Driver,
    file: u64,
    process: &'a dyn Process,
    /// It only grows, so that views stay valid.
    copies: RefCell<Vec<BufferCopy>>,
    chunks_fetched: Cell<usize>,
    missed: Cell<Option<(u64, usize)>>,
}

struct BufferCopy {
    object: Arc<Object>,
    addresses: Range<u64>,
    memory: MmapRaw,
    /// For each chunk, a later one before which all are fetched; or itself, if it is not.
    skip: Vec<usize>,
    /// Each fetched chunk's offset, and what it held then.
    originals: Vec<(usize, Vec<u8>)>,
}

impl<'a> HostMemory<'a> {
    pub(super) fn new(driver: &'a Driver, file: u64, process: &'a dyn Process) -> Self {
        let (copies, chunks_fetched, missed) = Default::default();
        Self { driver, file, process, copies, chunks_fetched, missed }
    }

    /// A count that rises whenever the array reaches memory that it had not before.
    pub(super) fn progress(&self) -> usize {
        self.chunks_fetched.get()
    }

    /// What was wrong with the first transfer that found no memory.
    pub(super) fn miss(&self) -> Option<String> {
        let (address, len) = self.missed.get()?;
        let mut state = self.driver.state();
        let objects = &state.client(self.file).ok()?.objects;
        Some(match objects.holding(&(address..address.saturating_add(1))) {
            Some((start, object)) => format!(
                "a transfer reaches {} bytes into the buffer at {start:#x}, whose pages hold {}",
                (address - start).saturating_add(len as u64),
                object.len
            ),
            None => format!("a transfer starts at {address:#x}, which is in no mapped buffer"),
        })
    }

    /// Call it with the driver's lock, so that no buffer is closed and no other job writes meanwhile.
    pub(super) fn write_back(&self) -> std::io::Result<()> {
        let copies = self.copies.borrow();
        let mut open = copies.iter().filter(|it| it.object.address() == Some(it.addresses.start));
        open.try_for_each(|copy| copy.write_back(self.process))
    }

    fn find(&self, address: u64, len: usize) -> Option<View<'_>> {
        let (wanted, mut copies) =
            (address..address.checked_add(len as u64)?, self.copies.borrow_mut());
        let holds =
            |it: &BufferCopy| it.addresses.start <= wanted.start && wanted.end <= it.addresses.end;
        let index = copies.iter().position(holds).unwrap_or(copies.len());
        if index == copies.len() {
            let mut state = self.driver.state();
            let (start, object) = state.client(self.file).ok()?.objects.holding(&wanted)?;
            copies.push(BufferCopy::new(start, object.clone())?);
        }
        let copy = &mut copies[index];
        let (offset, before) = ((address - copy.addresses.start) as usize, copy.originals.len());
        copy.fetch(self.process, offset..offset + len)?;
        self.chunks_fetched.update(|count| count + copy.originals.len() - before);
        #[expect(unsafe_code)]
        // SAFETY: no copy is dropped before `self`, and a mapping stays put when its owner moves.
        let whole = unsafe { copy.view() }?;
        whole.slice(offset, len).ok()
    }
}

impl SystemMemory for HostMemory<'_> {
    fn view(&self, address: DeviceAddr, len: usize) -> Option<View<'_>> {
        let view = self.find(address.0, len);
        if view.is_none() {
            self.missed.update(|first| first.or(Some((address.0, len))));
        }
        view
    }
}

#[expect(unsafe_code)]
impl BufferCopy {
    fn new(start: u64, object: Arc<Object>) -> Option<Self> {
        let len = object.len as usize;
        let memory = MmapOptions::new().len(len).no_reserve_swap().map_anon().ok()?.into();
        let (addresses, skip) = (start..start + object.len, (0..=len.div_ceil(CHUNK)).collect());
        Some(Self { object, addresses, memory, skip, originals: Vec::new() })
    }

    /// # Safety
    /// The view must not outlive `self`.
    unsafe fn view<'a>(&self) -> Option<View<'a>> {
        let start = NonNull::new(self.memory.as_mut_ptr())?;
        // SAFETY: the mapping is reached only through views, and the caller keeps it.
        Some(unsafe { View::ram(start, self.memory.len()) })
    }

    fn fetch(&mut self, process: &dyn Process, range: Range<usize>) -> Option<()> {
        // SAFETY: the view ends with this call.
        let view = unsafe { self.view() }?;
        let (first, mut chunk) = (range.start / CHUNK, range.start / CHUNK);
        while chunk * CHUNK < range.end {
            if self.skip[chunk] == chunk {
                let offset = chunk * CHUNK;
                let mut bytes = vec![0; CHUNK.min(view.len() - offset)];
                process.dma_read(self.addresses.start + offset as u64, &mut bytes).ok()?;
                view.write(offset, &bytes).ok()?;
                self.originals.push((offset, bytes));
                self.skip[chunk] += 1;
            }
            chunk = self.skip[chunk];
        }
        self.skip[first] = self.skip[first].max(chunk);
        Some(())
    }

    /// Writes only the cache lines that changed, and in those keeps the words that did not, since
    /// the program or another job may have written beside them.
    fn write_back(&self, process: &dyn Process) -> std::io::Result<()> {
        // SAFETY: the view ends with this call.
        let view = unsafe { self.view() }.ok_or(std::io::ErrorKind::NotFound)?;
        for (offset, old) in &self.originals {
            let mut new = vec![0; old.len()];
            view.read(*offset, &mut new).map_err(std::io::Error::other)?;
            let lines = old.chunks(CACHE_LINE).zip(new.chunks(CACHE_LINE));
            let changed: Vec<bool> = lines.map(|(old, new)| old != new).collect();
            let mut start = 0;
            for run in changed.chunk_by(|a, b| a == b) {
                let range = start..start + run.len() * CACHE_LINE;
                start = range.end;
                if run[0] {
                    let address = self.addresses.start + (offset + range.start) as u64;
                    let mut merged = vec![0; range.len()];
                    process.dma_read(address, &mut merged)?;
                    let words = old[range.clone()].chunks(4).zip(new[range].chunks(4));
                    let differing =
                        merged.chunks_mut(4).zip(words).filter(|(_, (old, new))| old != new);
                    differing.for_each(|(word, (_, new))| word.copy_from_slice(new));
                    process.dma_write(address, &merged)?;
                }
            }
        }
        Ok(())
    }
}
