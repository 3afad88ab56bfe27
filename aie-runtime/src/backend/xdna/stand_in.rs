//! A stand-in for the `amdxdna` driver. It holds callers to the driver's documented rules, reads
//! their requests by byte offset and not through our structures, and runs jobs on the virtual NPU.
//!
//! Its NPU does not snoop: it has a copy of each object of its own, and a line passes between the
//! copies only when it has been flushed and a fence has followed.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::io;
use std::ptr::NonNull;
use std::sync::Mutex;

use aie_hal::Col;
use aie_hal::mem::View;
use aie_hal::tile::Description;
use aie_hal::wait::NoWait;
use aie_virtual::internal::{NpuTurn, SystemMemory};
use memmap2::{MmapMut, MmapRaw};
use rustix::io::Errno;

use super::kernel::Kernel;
use crate::Program;

const HEAP_ADDRESS: u64 = 0x400_0000;
const HEAP_UNIT: u64 = 64 << 20;

struct Object {
    kind: u64,
    /// The NPU's copy, and each line as the host's cache last had it. None for a piece of the heap.
    device: Vec<u8>,
    clean: Vec<u8>,
    len: usize,
    host: Option<(MmapRaw, usize)>,
    heap_offset: u64,
}

struct Context {
    npu: aie_virtual::internal::Npu,
    columns: u64,
    is_configured: bool,
    /// Each command's handle, its buffers' handles, and how often it has been polled.
    commands: Vec<(u32, Vec<u32>, u32)>,
}

#[derive(Default)]
pub(super) struct State {
    objects: BTreeMap<u32, Object>,
    contexts: HashMap<u32, Context>,
    syncobjs: Vec<u32>,
    last_handle: u32,
    flushes: Vec<usize>,
    /// The number of each call so far.
    pub(super) calls: Vec<u32>,
    /// Errors for the next calls of each number.
    pub(super) errors: HashMap<u32, VecDeque<Errno>>,
    /// The state in which the next command ends without running. Zero makes it never end.
    pub(super) verdict: Option<u32>,
    pub(super) lines_flushed: Vec<usize>,
}

#[derive(Default)]
pub(super) struct StandIn(pub(super) Mutex<State>);

fn get(bytes: &[u8], offset: usize, width: usize) -> u64 {
    bytes[offset..offset + width].iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

fn put(bytes: &mut [u8], offset: usize, width: usize, value: u64) {
    bytes[offset..offset + width].copy_from_slice(&value.to_le_bytes()[..width]);
}

/// The caller's memory at a pointer from a request, or a mapping of ours.
fn at(address: u64, len: usize) -> View<'static> {
    let start = NonNull::new(std::ptr::with_exposed_provenance_mut(address as usize));
    // SAFETY: callers of `ioctl` vouch for their pointers, and mappings outlive their use here.
    unsafe { View::ram(start.expect("a null pointer gives EFAULT"), len) }
}

fn read(address: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    at(address, len).read(0, &mut bytes).unwrap();
    bytes
}

fn require(condition: bool, errno: Errno) -> Result<(), Errno> {
    condition.then_some(()).ok_or(errno)
}

impl Object {
    fn host_address(&self) -> Option<u64> {
        self.host.as_ref().map(|&(_, address)| address as u64)
    }
}

impl State {
    pub(super) fn open_handles(&self) -> usize {
        self.objects.len() + self.contexts.len() + self.syncobjs.len()
    }

    /// The NPU's copy of an object.
    pub(super) fn on_device(&mut self, handle: u32) -> &mut [u8] {
        &mut self.objects.get_mut(&handle).unwrap().device
    }

    fn heap(&self) -> Option<&Object> {
        self.objects.values().find(|object| object.kind == 2 && object.host.is_some())
    }

    fn next_handle(&mut self) -> u32 {
        self.last_handle += 1;
        self.last_handle
    }

    fn serve(&mut self, number: u32, request: &mut [u8]) -> Result<(), Errno> {
        assert_eq!(request.len() as u32, number >> 16 & 0x3FFF);
        let copy = request.to_vec();
        let (word, quad) = (|offset| get(&copy, offset, 4), |offset| get(&copy, offset, 8));
        match number {
            0xC010_6447 => {
                let answer: &[u16] = match word(0) {
                    1 => &[
                        0, 0, 5, 6, 1, 0, 1, 0, 4, 2, 2, 16, 4, 0, 0, 0, 1, 1, 6, 64, 6, 0, 0, 0,
                        1, 0, 2, 16, 4, 0, 0, 0,
                    ],
                    8 => &[1, 0, 5, 0, 2, 0, 380, 0],
                    _ => return Err(Errno::OPNOTSUPP),
                };
                require(word(4) as usize == size_of_val(answer), Errno::INVAL)?;
                at(quad(8), size_of_val(answer))
                    .write(0, zerocopy::IntoBytes::as_bytes(answer))
                    .unwrap();
            }
            0xC020_6443 => {
                require(quad(0) == 0 && quad(8) == 0 && quad(16) > 0, Errno::INVAL)?;
                let handle = self.create(word(24), quad(16))?;
                put(request, 28, 4, handle.into());
            }
            0xC030_6444 => {
                require(quad(0) | quad(8) | word(20) == 0, Errno::INVAL)?;
                let object = self.objects.get(&(word(16) as u32)).ok_or(Errno::NOENT)?;
                let (offset, address) = match object.kind {
                    2 => (word(16) << 32, HEAP_ADDRESS),
                    3 => (u64::MAX, HEAP_ADDRESS + object.heap_offset),
                    _ => (word(16) << 32, object.host_address().unwrap_or(u64::MAX)),
                };
                put(request, 24, 8, offset);
                put(request, 40, 8, address);
            }
            0x4008_6409 => {
                let object = self.objects.remove(&(word(0) as u32)).ok_or(Errno::INVAL)?;
                let in_use =
                    !self.contexts.is_empty() || self.objects.values().any(|it| it.kind == 3);
                assert!(object.kind != 2 || !in_use, "the heap must be closed last");
            }
            0xC038_6440 => {
                require(quad(0) | quad(8) == 0, Errno::INVAL)?;
                require(self.heap().is_some(), Errno::NOENT)?;
                require(quad(16) != 0 && read(quad(16), 24).len() == 24, Errno::FAULT)?;
                let columns = word(36) / 4;
                require((1..=4).contains(&columns), Errno::INVAL)?;
                let handle = self.next_handle();
                let (npu, commands) = Default::default();
                self.contexts
                    .insert(handle, Context { npu, columns, is_configured: false, commands });
                self.syncobjs.push(handle + 1000);
                put(request, 48, 4, handle.into());
                put(request, 52, 4, u64::from(handle) + 1000);
            }
            0xC018_6442 => {
                require(word(4) == 0 && word(20) == 0, Errno::INVAL)?;
                self.configure(word(0) as u32, &read(quad(8), word(16) as usize))?;
            }
            0xC008_6441 => drop(self.contexts.remove(&(word(0) as u32)).ok_or(Errno::INVAL)?),
            0xC008_64C0 => {
                let index = self.syncobjs.iter().position(|&it| u64::from(it) == word(0));
                self.syncobjs.remove(index.ok_or(Errno::INVAL)?);
            }
            0xC038_6446 => {
                require(quad(0) | quad(8) | word(20) == 0 && word(40) == 1, Errno::INVAL)?;
                let list = read(quad(32), 4 * word(44) as usize);
                let handles: Vec<u32> = list.chunks(4).map(|it| get(it, 0, 4) as u32).collect();
                let is_new = |(n, handle)| {
                    self.objects.contains_key(handle) && !handles[..n].contains(handle)
                };
                require(
                    handles.len() <= 4095 && handles.iter().enumerate().all(is_new),
                    Errno::INVAL,
                )?;
                require(
                    self.objects.get(&(quad(24) as u32)).is_some_and(|it| it.kind == 4),
                    Errno::INVAL,
                )?;
                let context =
                    self.contexts.get_mut(&(word(16) as u32)).filter(|it| it.is_configured);
                let commands = &mut context.ok_or(Errno::INVAL)?.commands;
                assert!(
                    commands.iter().filter(|command| command.2 < 2).count() < 4,
                    "a fifth would block"
                );
                put(request, 48, 8, commands.len() as u64);
                commands.push((quad(24) as u32, handles, 0));
            }
            0xC030_64CA => {
                require(word(24) == 1 && word(28) & !1 == 2 && word(36) == 0, Errno::INVAL)?;
                let syncobj = get(&read(quad(0), 4), 0, 4) as u32;
                self.wait(syncobj.wrapping_sub(1000), get(&read(quad(8), 8), 0, 8) as usize)?;
            }
            _ => return Err(Errno::NOTTY),
        }
        Ok(())
    }

    fn create(&mut self, kind: u64, size: u64) -> Result<u32, Errno> {
        let (len, mut heap_offset) = (size.next_multiple_of(4096), 0);
        match kind {
            1 | 4 => {}
            2 => {
                require(size.is_multiple_of(HEAP_UNIT), Errno::INVAL)?;
                require(size == HEAP_UNIT && self.heap().is_none(), Errno::NOSPC)?;
            }
            3 => {
                let pieces = self.objects.values().filter(|object| object.kind == 3);
                let end = pieces.map(|piece| piece.heap_offset + piece.len as u64).max();
                // Past 16 MiB, so that an address which loses bit 24 shows.
                heap_offset = end.unwrap_or(17 << 20).next_multiple_of(32 << 10);
                require(self.heap().is_some() && heap_offset + len <= HEAP_UNIT, Errno::AGAIN)?;
            }
            _ => return Err(Errno::INVAL),
        }
        let (handle, len) = (self.next_handle(), len as usize);
        let copy = || vec![0; if kind == 3 { 0 } else { len }];
        self.objects.insert(
            handle,
            Object { kind, device: copy(), clean: copy(), len, host: None, heap_offset },
        );
        Ok(handle)
    }

    /// What the NPU finds in the heap at `address`.
    fn in_heap(&self, address: u64, len: usize) -> Vec<u8> {
        self.heap().unwrap().device[(address - HEAP_ADDRESS) as usize..][..len].to_vec()
    }

    fn configure(&mut self, context: u32, list: &[u8]) -> Result<(), Errno> {
        require(get(list, 0, 2) == 1 && list.len() == 16 && get(list, 12, 4) == 0, Errno::INVAL)?;
        let pdi = self.objects.get(&(get(list, 8, 4) as u32)).filter(|object| object.kind == 3);
        let pdi = pdi
            .map(|it| self.in_heap(HEAP_ADDRESS + it.heap_offset, it.len))
            .ok_or(Errno::INVAL)?;
        let context =
            self.contexts.get_mut(&context).filter(|it| !it.is_configured).ok_or(Errno::INVAL)?;
        let program = Program::from_bytes(pdi).expect("a flushed PDI").at_column(Col(1));
        let config = program.place(Description::NPU1).unwrap();
        assert!(config.columns.len() as u64 <= context.columns);
        context.npu.reset(config.columns.clone());
        config.write_to(&context.npu, &mut NoWait).unwrap();
        context.is_configured = true;
        Ok(())
    }

    /// A command takes two polls, so that callers meet one that is not over.
    fn wait(&mut self, context: u32, point: usize) -> Result<(), Errno> {
        let commands = &mut self.contexts.get_mut(&context).ok_or(Errno::NOENT)?.commands;
        let (command, handles, polls) = commands.get_mut(point).ok_or(Errno::TIME)?;
        require(self.verdict != Some(0), Errno::TIME)?;
        *polls += 1;
        require(*polls >= 2, Errno::TIME)?;
        let (handles, packet) = (handles.clone(), self.objects[command].host_address().unwrap());
        let words = read(packet, 4096);
        let state = self.verdict.take().unwrap_or_else(|| self.run(context, &words, &handles));
        if state != 4 {
            at(packet + 4, 4092).fill(0xFF);
        }
        at(packet, 4).store(0, get(&words, 0, 4) as u32 & !0xF | state).unwrap();
        Ok(())
    }

    fn run(&mut self, context: u32, packet: &[u8], handles: &[u32]) -> u32 {
        let (header, word) = (get(packet, 0, 4), |n: usize| get(packet, 4 * n, 4));
        if header & 0xF != 1 || header >> 23 & 0x1F != 0 || header >> 10 & 3 != 0 || word(1) != 1 {
            return 1;
        }
        assert_eq!(get(packet, 8, 8), 3);
        let (address, count) = (get(packet, 16, 8), (header >> 12 & 0x7FF) as usize);
        let is_stream = |handle: &u32| self.objects[handle].heap_offset + HEAP_ADDRESS == address;
        assert!(handles.iter().any(is_stream), "the stream's handle is not among the arguments");
        let stream = self.in_heap(address, 4 * word(6) as usize);
        let buffer = |n: usize| {
            let address = get(packet, 28 + 8 * n, 8);
            let found = handles.iter().find_map(|handle| {
                let object = self.objects.get_mut(handle).filter(|object| object.kind == 1)?;
                let offset = address.checked_sub(object.host_address()?)? as usize;
                object
                    .device
                    .get_mut(offset..)
                    .filter(|rest| !rest.is_empty())
                    .map(|rest| (rest.as_mut_ptr(), rest.len()))
            });
            let (start, len) = found.expect("a buffer whose handle is among the arguments");
            at(start.expose_provenance() as u64, len)
        };
        let buffers: Vec<View<'_>> = (0..(count - 6) / 2).map(buffer).collect();
        let npu = &mut self.contexts.get_mut(&context).unwrap().npu;
        let addresses = (0..buffers.len()).map(|n| get(packet, 28 + 8 * n, 8)).collect::<Vec<_>>();
        let memory =
            Regions(addresses.iter().map(|&it| aie_hal::DeviceAddr(it)).zip(buffers).collect());
        let Ok(mut job) = npu.start(stream.into(), 1..5, &addresses) else { return 8 };
        loop {
            match npu.resume(&mut job, &memory) {
                Ok(NpuTurn::Finished) => return 4,
                Ok(NpuTurn::Moved(_)) => {}
                _ => return 8,
            }
        }
    }
}

struct Regions<'a>(Vec<(aie_hal::DeviceAddr, View<'a>)>);

impl SystemMemory for Regions<'_> {
    fn view(&self, address: aie_hal::DeviceAddr, len: usize) -> Option<View<'_>> {
        self.0.iter().find_map(|region| region.view(address, len))
    }
}

impl Kernel for StandIn {
    unsafe fn ioctl(&self, number: u32, argument: &mut [u8]) -> io::Result<()> {
        let mut state = self.0.lock().unwrap();
        state.calls.push(number);
        let injected = state.errors.get_mut(&number).and_then(VecDeque::pop_front);
        Ok(injected.map_or_else(|| state.serve(number, argument), Err)?)
    }

    fn map(&self, offset: u64, len: usize, align: usize) -> io::Result<NonNull<u8>> {
        let mut state = self.0.lock().unwrap();
        let object = state.objects.get_mut(&((offset >> 32) as u32)).filter(|it| it.len == len);
        let object = object.ok_or(Errno::INVAL)?;
        assert!(object.kind != 2 || align as u64 == HEAP_UNIT);
        let mapping = MmapRaw::from(MmapMut::map_anon(len + align)?);
        let start = mapping.as_mut_ptr().map_addr(|address| address.next_multiple_of(align));
        object.host = Some((mapping, start.expose_provenance()));
        Ok(NonNull::new(start).unwrap())
    }

    unsafe fn unmap(&self, start: NonNull<u8>, len: usize) {
        let mut state = self.0.lock().unwrap();
        let is_it = |it: &&mut Object| {
            (it.host_address(), it.len) == (Some(start.addr().get() as u64), len)
        };
        state.objects.values_mut().find(is_it).expect("a whole mapping").host = None;
    }

    fn flush_line(&self, line: View<'_>) {
        self.0.lock().unwrap().flushes.push(line.address().0 as usize & !63);
    }

    fn fence(&self) {
        let mut state = self.0.lock().unwrap();
        for line in std::mem::take(&mut state.flushes) {
            let holds = |object: &Object| {
                (line as u64)
                    .checked_sub(object.host_address()?)
                    .filter(|&at| at < object.len as u64)
            };
            let (object, offset) = state
                .objects
                .values_mut()
                .find_map(|it| holds(it).map(|at| (it, at as usize)))
                .unwrap();
            let (cached, range) = (read(line as u64, 64), offset..offset + 64);
            if cached != object.clean[range.clone()] {
                object.device[range.clone()].copy_from_slice(&cached);
            }
            object.clean[range.clone()].copy_from_slice(&object.device[range.clone()]);
            at(line as u64, 64).write(0, &object.device[range]).unwrap();
            state.lines_flushed.push(line);
        }
    }
}
