//! The model of the driver, behind [`Kernel`], on a machine whose NPU does not snoop.
//!
//! What the processor sees of a mapping is its cache. The NPU has a copy of its own, and a line
//! passes between the two only when it has been flushed and a fence has followed.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::io;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::{Arc, Mutex, MutexGuard};

use aie_accel::{Chip, Driver, File, Linux, Options, Process};
use aie_hal::mem::View;
use memmap2::{MmapMut, MmapRaw};
use rustix::io::Errno;
use zerocopy::{FromBytes, IntoBytes};

use super::kernel::{CACHE_LINE, Kernel, lines};
use super::uapi::{ArrayError, GetArray, Request};

pub(super) struct Model {
    pub(super) driver: Driver,
    pub(super) machine: Arc<Machine>,
    file: File,
}

#[derive(Default)]
pub(super) struct Machine(Mutex<State>);

#[derive(Default)]
pub(super) struct State {
    mappings: BTreeMap<u64, Mapping>,
    /// Lines that wait for a fence.
    flushing: Vec<u64>,
    pub(super) lines_flushed: Vec<u64>,
    /// The number of each ioctl so far.
    pub(super) calls: Vec<u32>,
    /// Errors for the next calls of each number.
    pub(super) errors: HashMap<u32, VecDeque<Errno>>,
    /// What the driver says when asked for the array's latest error.
    pub(super) array_error: Option<ArrayError>,
}

struct Mapping {
    _pages: MmapRaw,
    /// The NPU's copy.
    dram: Vec<u8>,
    /// Each line as the cache fetched it. One that differs from this is dirty.
    clean: Vec<u8>,
}

impl Model {
    pub(super) fn new(chip: Chip, linux: Linux) -> Arc<Self> {
        let mut options = Options::new(chip);
        options.linux = linux;
        options.report =
            Arc::new(|report: aie_accel::Report<'_>| eprintln!("driver: {}", report.text));
        let (driver, machine) = (Driver::new(options), Arc::<Machine>::default());
        Arc::new(Self { file: driver.open(machine.clone()), driver, machine })
    }

    /// Opens the same driver again.
    pub(super) fn another_file(&self) -> Arc<Self> {
        let (driver, machine) = (self.driver.clone(), self.machine.clone());
        Arc::new(Self { file: driver.open(machine.clone()), driver, machine })
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.machine.0.lock().unwrap()
    }
}

/// This process's memory, at a pointer from a request or in a mapping.
fn at(address: u64, len: usize) -> io::Result<View<'static>> {
    let start = NonNull::new(std::ptr::with_exposed_provenance_mut(address as usize));
    // SAFETY: callers of `ioctl` vouch for their pointers, and a buffer is closed as it is unmapped.
    Ok(unsafe { View::ram(start.ok_or(Errno::FAULT)?, len) })
}

impl State {
    fn find(&mut self, address: u64, len: usize) -> io::Result<(&mut Mapping, Range<usize>)> {
        let (start, mapping) =
            self.mappings.range_mut(..=address).next_back().ok_or(Errno::FAULT)?;
        let range = (address - start) as usize..(address - start) as usize + len;
        if range.end > mapping.dram.len() { Err(Errno::FAULT.into()) } else { Ok((mapping, range)) }
    }

    fn flush(&mut self, line: u64) {
        let (view, mut cached) = (at(line, CACHE_LINE).unwrap(), [0; CACHE_LINE]);
        let (Mapping { dram, clean, .. }, range) = self.find(line, CACHE_LINE).unwrap();
        view.read(0, &mut cached).unwrap();
        if cached != clean[range.clone()] {
            dram[range.clone()].copy_from_slice(&cached);
        } else if cached != dram[range.clone()] {
            view.write(0, &dram[range.clone()]).unwrap();
        }
        clean[range.clone()].copy_from_slice(&dram[range]);
        self.lines_flushed.push(line);
    }
}

impl Process for Machine {
    fn id(&self) -> u32 {
        std::process::id()
    }

    fn read(&self, address: u64, bytes: &mut [u8]) -> io::Result<()> {
        at(address, bytes.len())?.read(0, bytes).map_err(io::Error::other)
    }

    fn write(&self, address: u64, bytes: &[u8]) -> io::Result<()> {
        at(address, bytes.len())?.write(0, bytes).map_err(io::Error::other)
    }

    fn dma_read(&self, address: u64, bytes: &mut [u8]) -> io::Result<()> {
        let mut state = self.0.lock().unwrap();
        state.find(address, bytes.len()).map(|(it, range)| bytes.copy_from_slice(&it.dram[range]))
    }

    fn dma_write(&self, address: u64, bytes: &[u8]) -> io::Result<()> {
        let mut state = self.0.lock().unwrap();
        state.find(address, bytes.len()).map(|(it, range)| it.dram[range].copy_from_slice(bytes))
    }

    fn flush(&self, addresses: Range<u64>) {
        let (mut state, first) =
            (self.0.lock().unwrap(), addresses.start & !(CACHE_LINE as u64 - 1));
        (first..addresses.end).step_by(CACHE_LINE).for_each(|line| state.flush(line));
    }
}

impl Kernel for Model {
    unsafe fn ioctl(&self, number: u32, argument: &mut [u8]) -> io::Result<()> {
        assert_eq!(argument.len() as u32, number >> 16 & 0x3FFF);
        let mut state = self.state();
        state.calls.push(number);
        if let Some(errno) = state.errors.get_mut(&number).and_then(VecDeque::pop_front) {
            return Err(errno.into());
        }
        if let Some(error) = state.array_error.filter(|_| number == GetArray::NUMBER) {
            let request = GetArray::read_from_bytes(argument).unwrap();
            return self.machine.write(request.buffer, error.as_bytes());
        }
        drop(state);
        self.file.ioctl(&*self.machine, number, argument.as_mut_ptr().expose_provenance() as u64)
    }

    fn map(&self, offset: u64, len: usize, align: usize) -> io::Result<NonNull<u8>> {
        self.file.check_mapping(offset, len as u64)?;
        let pages = MmapRaw::from(MmapMut::map_anon(len + align)?);
        let start = pages.as_mut_ptr().map_addr(|address| address.next_multiple_of(align));
        let address = start.expose_provenance() as u64;
        let mapping = Mapping { _pages: pages, dram: vec![0; len], clean: vec![0; len] };
        self.state().mappings.insert(address, mapping);
        self.file.mapped(offset, address);
        Ok(NonNull::new(start).unwrap())
    }

    unsafe fn unmap(&self, start: NonNull<u8>, len: usize) {
        let mapping = self.state().mappings.remove(&(start.addr().get() as u64));
        assert_eq!(mapping.map(|it| it.dram.len()), Some(len), "not a whole mapping");
    }

    fn flush_lines(&self, memory: View<'_>) {
        self.state().flushing.extend(lines(memory).map(|line| line as u64));
    }

    fn fence(&self) {
        let mut state = self.state();
        std::mem::take(&mut state.flushing).into_iter().for_each(|line| state.flush(line));
    }
}
