//! Buffer objects, and the heap from which the firmware reads designs and streams.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use rustix::io::Errno;

use super::uapi::{AddressTable, CreateObject, Handle, NOWHERE, ObjectInfo, SyncObject};
use super::{Call, Result, free_handle, refusal, require};
use crate::Linux;

const PAGE: u64 = 4096;
/// Where the firmware sees the heap.
const HEAP_ADDRESS: u64 = 0x400_0000;
const HEAP_UNIT: u64 = 64 << 20;
const PIECE_ALIGNMENT: u64 = 32 << 10;
/// DRM's offsets start here too.
const FIRST_OFFSET: u64 = 1 << 32;
/// More than any machine with an NPU has.
const LARGEST_OBJECT: u64 = 1 << 38;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Shared,
    Command,
    /// A part of the heap, at this address of the firmware's.
    Heap(u64),
    /// A buffer inside the heap.
    Piece(u64),
}

pub(super) struct Object {
    pub(super) kind: Kind,
    pub(super) len: u64,
    offset: u64,
    /// Where the opener has it, or [`NOWHERE`] before it is mapped and after it is closed.
    address: AtomicU64,
}

impl Object {
    pub(super) fn address(&self) -> Option<u64> {
        Some(self.address.load(Relaxed)).filter(|&address| address != NOWHERE)
    }
}

/// The buffers of one open file.
#[derive(Default)]
pub(super) struct Objects {
    by_handle: BTreeMap<u32, Arc<Object>>,
    heap: Vec<Arc<Object>>,
    /// By address. A piece stays taken for as long as a job or a context holds it.
    pieces: BTreeMap<u64, Weak<Object>>,
    offsets_used: u64,
}

impl Objects {
    pub(super) fn len(&self) -> usize {
        self.by_handle.len()
    }

    pub(super) fn get(&self, handle: u32) -> Result<&Arc<Object>> {
        let missing = || refusal(Errno::NOENT, format_args!("no buffer has the handle {handle}"));
        self.by_handle.get(&handle).ok_or_else(missing)
    }

    pub(super) fn at_offset(&self, offset: u64, len: u64) -> Result<&Object> {
        let fits = |it: &&Arc<Object>| it.offset == offset && len <= it.len;
        let why = format_args!("mmap failed: no buffer of {len} bytes is at offset {offset:#x}");
        Ok(self.by_handle.values().find(fits).ok_or_else(|| refusal(Errno::INVAL, why))?)
    }

    pub(super) fn set_address(&self, offset: u64, address: u64) {
        if let Ok(object) = self.at_offset(offset, 0)
            && address.checked_add(object.len).is_some()
        {
            object.address.store(address, Relaxed);
        }
    }

    /// The buffer that holds all of `addresses` in the opener, and its own address. One that was
    /// unmapped but not closed may lie under a newer one.
    pub(super) fn holding(&self, addresses: &Range<u64>) -> Option<(u64, &Arc<Object>)> {
        let mapped = self.by_handle.values().filter_map(|it| Some((it.address()?, it)));
        let holders =
            mapped.filter(|(at, it)| *at <= addresses.start && addresses.end <= at + it.len);
        holders.max_by_key(|(_, it)| it.len)
    }

    /// The opener's addresses from the firmware's `address` to the end of the piece that holds it.
    pub(super) fn in_heap(&self, address: u64) -> Option<Range<u64>> {
        let (start, piece) = self.pieces.range(..=address).next_back()?;
        let left = (start + piece.upgrade()?.len).checked_sub(address)?;
        let host = self.heap.first()?.address()? + (address - HEAP_ADDRESS);
        Some(host..host.checked_add(left)?)
    }

    pub(super) fn has_heap(&self) -> bool {
        !self.heap.is_empty()
    }

    /// How much of the heap is mapped in one stretch from its start.
    fn usable_heap(&self) -> u64 {
        let start = self.heap.first().and_then(|it| it.address());
        let follows = |len: u64, part: &Object| Some(part.address()?.checked_sub(start?)? == len);
        let add = |len, part: &Arc<Object>| match follows(len, part) {
            Some(true) => len + part.len,
            _ => len,
        };
        self.heap.iter().fold(0, add)
    }

    /// Takes the first gap in the heap that is large enough. A caller that gets EAGAIN adds to the
    /// heap and tries again.
    pub(super) fn allocate_piece(&mut self, len: u64) -> Result<Arc<Object>> {
        self.pieces.retain(|_, piece| piece.strong_count() > 0);
        let mut start = HEAP_ADDRESS;
        for (&at, piece) in &self.pieces {
            if start + len <= at {
                break;
            }
            start = (at + piece.upgrade().map_or(0, |it| it.len)).next_multiple_of(PIECE_ALIGNMENT);
        }
        if start + len > HEAP_ADDRESS + self.usable_heap() {
            return Err(Errno::AGAIN.into());
        }
        let piece = new(Kind::Piece(start), len, NOWHERE, NOWHERE);
        self.pieces.insert(start, Arc::downgrade(&piece));
        Ok(piece)
    }

    fn allocate(&mut self, kind: Kind, len: u64) -> Arc<Object> {
        self.offsets_used += len;
        new(kind, len, FIRST_OFFSET + self.offsets_used - len, NOWHERE)
    }
}

fn new(kind: Kind, len: u64, offset: u64, address: u64) -> Arc<Object> {
    Arc::new(Object { kind, len, offset, address: address.into() })
}

impl Call<'_> {
    pub(super) fn create_object(&self, request: &mut CreateObject) -> Result {
        require(request.flags == 0, "its flags must be zero")?;
        if request.size > LARGEST_OBJECT {
            return Err(Errno::NOMEM.into());
        }
        let len = request.size.next_multiple_of(PAGE);
        require(len > 0 || request.table != 0, "its size is zero")?;
        let mut state = self.driver.state();
        let objects = &mut state.client(self.file)?.objects;
        let object = match (request.kind, request.table) {
            (1, 0) => objects.allocate(Kind::Shared, len),
            (1, table) => self.adopt(table)?,
            (2, 0) => self.grow_heap(objects, len)?,
            (3, 0) => objects.allocate_piece(len)?,
            (4, 0) => objects.allocate(Kind::Command, len),
            (kind, _) => return require(false, format_args!("it makes no buffer of type {kind}")),
        };
        request.handle = free_handle(&objects.by_handle);
        objects.by_handle.insert(request.handle, object);
        Ok(())
    }

    /// A buffer in memory that the program already has.
    fn adopt(&self, table: u64) -> Result<Arc<Object>> {
        let AddressTable { entries, address, len, .. } = self.caller.get(table)?;
        if entries != 1 {
            let why = "a buffer made of a dma-buf or of several ranges is not modelled";
            return Err(refusal(Errno::OPNOTSUPP, why));
        }
        let is_whole = (address | len).is_multiple_of(PAGE) && (1..=LARGEST_OBJECT).contains(&len);
        require(is_whole, "the program's own memory must be whole pages")?;
        self.caller.get::<u8>(address)?;
        self.caller.get::<u8>(address.checked_add(len).ok_or(Errno::FAULT)? - 1)?;
        Ok(new(Kind::Shared, len, NOWHERE, address))
    }

    fn grow_heap(&self, objects: &mut Objects, len: u64) -> Result<Arc<Object>> {
        let (options, size) =
            (self.driver.options(), objects.heap.iter().map(|it| it.len).sum::<u64>());
        require(len.is_multiple_of(HEAP_UNIT), "a heap is a multiple of 64 MiB")?;
        let limit = options.identity().heap;
        if size + len > limit {
            let errno = match options.linux {
                Linux::V6_18 if size > 0 => Errno::BUSY,
                Linux::V6_18 | Linux::V7 => Errno::NOSPC,
            };
            return Err(refusal(errno, format_args!("the heap is at most {} MiB", limit >> 20)));
        }
        let part = objects.allocate(Kind::Heap(HEAP_ADDRESS + size), len);
        objects.heap.push(part.clone());
        Ok(part)
    }

    pub(super) fn object_info(&self, request: &mut ObjectInfo) -> Result {
        require(request.extension == [0; 2] && request.pad == 0, "its spare fields must be zero")?;
        let mut state = self.driver.state();
        let objects = &state.client(self.file)?.objects;
        let object = objects.get(request.handle)?;
        let host = match object.kind {
            Kind::Piece(address) => objects.in_heap(address).map(|host| host.start),
            _ => object.address(),
        };
        (request.offset, request.host) = (object.offset, host.unwrap_or(NOWHERE));
        request.device = match (object.kind, self.driver.options().linux) {
            (Kind::Heap(address) | Kind::Piece(address), _) => address,
            (_, Linux::V6_18) => NOWHERE,
            (_, Linux::V7) => request.host,
        };
        Ok(())
    }

    pub(super) fn sync_object(&self, request: &mut SyncObject) -> Result {
        let mut state = self.driver.state();
        let client = state.client(self.file)?;
        let object = client.objects.get(request.handle)?;
        let end = request.offset.checked_add(request.size).filter(|&end| end <= object.len);
        let end = end.ok_or_else(|| refusal(Errno::INVAL, "the range passes the buffer's end"))?;
        let start = match object.kind {
            Kind::Piece(address) => client.objects.in_heap(address).map(|host| host.start),
            _ => object.address(),
        };
        start.into_iter().for_each(|at| client.process.flush(at + request.offset..at + end));
        require(request.direction == 0, "only a debug buffer can be synced from the device")
    }

    pub(super) fn close_object(&self, request: &mut Handle) -> Result {
        let mut state = self.driver.state();
        let client = state.client(self.file)?;
        let Some(object) = client.objects.by_handle.remove(&request.handle) else {
            return require(false, format_args!("no buffer has the handle {}", request.handle));
        };
        // The program may now reuse the addresses, so no job must write to them.
        object.address.store(NOWHERE, Relaxed);
        if object.offset != NOWHERE {
            client.process.closed(object.offset..object.offset + object.len);
        }
        Ok(())
    }
}
