//! Buffer objects, and the pool that is made of them.

#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::ptr::NonNull;
use std::sync::Arc;

use aie_hal::Bytes;
use aie_hal::mem::{Block, GrowingTable, MappedPool, Pool, PoolError, PoolStats, View};

use super::kernel::Kernel;
use super::uapi::{self, BoInfo, CreateBo, GemClose};
use crate::sync::Mutex;
use crate::{Error, Result};

const PAGE: usize = 4096;
/// The smallest heap, which is also the largest that the first NPU takes. It is aligned to its size.
const HEAP_BYTES: usize = 64 << 20;
/// Signals and other small allocations share one object of this size.
const ARENA_BYTES: usize = 1 << 20;
/// Marks a block that has an object to itself.
const OWN_OBJECT: u64 = u64::MAX;

/// A handle, closed on drop.
struct Handle {
    kernel: Arc<dyn Kernel>,
    number: u32,
}

impl Handle {
    fn create(kernel: &Arc<dyn Kernel>, kind: u32, len: usize, action: &str) -> Result<Self> {
        // SAFETY: a zero `vaddr` is no pointer.
        let created = unsafe {
            kernel.call(action, CreateBo { size: len as u64, kind, ..Default::default() })
        }?;
        Ok(Self { kernel: kernel.clone(), number: created.handle })
    }

    fn info(&self) -> Result<BoInfo> {
        // SAFETY: the request holds no pointer.
        unsafe {
            self.kernel
                .call("locate a buffer", BoInfo { handle: self.number, ..Default::default() })
        }
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        // SAFETY: the request holds no pointer.
        let _ = unsafe { self.kernel.try_call(GemClose { handle: self.number, pad: 0 }) };
    }
}

/// A buffer object that both the host and the NPU reach.
pub(super) struct Object {
    memory: View<'static>,
    /// Where the NPU finds it.
    pub(super) address: u64,
    // Closed before the heap that it lies in.
    handle: Handle,
    heap: Option<Arc<Object>>,
}

impl Object {
    /// An object with a mapping of its own.
    pub(super) fn mapped(
        kernel: &Arc<dyn Kernel>,
        kind: u32,
        len: usize,
        align: usize,
    ) -> Result<Self> {
        let len = len.next_multiple_of(PAGE);
        let handle = Handle::create(kernel, kind, len, "allocate a buffer")?;
        let start = kernel.map(handle.info()?.map_offset, len, align.max(PAGE));
        // SAFETY: the mapping lasts until the object is dropped, and `view` lends it no longer.
        let memory = unsafe { View::ram(start.map_err(Error::io("map a buffer"))?, len) };
        let mut object = Self { memory, address: 0, handle, heap: None };
        // Where the NPU shares our address space, the answer depends on the mapping. Drivers
        // from before March 2026 give none, and always share it.
        object.address = match object.handle.info()?.xdna_addr {
            uapi::NO_ADDRESS => memory.address().0,
            address => address,
        };
        Ok(object)
    }

    pub(super) fn heap(kernel: &Arc<dyn Kernel>) -> Result<Arc<Self>> {
        Self::mapped(kernel, uapi::HEAP, HEAP_BYTES, HEAP_BYTES).map(Arc::new)
    }

    /// A flushed copy of `bytes` in `heap`, where the firmware reads designs and streams.
    pub(super) fn in_heap(heap: &Arc<Self>, bytes: &[u8]) -> Result<Self> {
        let action =
            format!("find {} bytes in the NPU's heap of {} MiB", bytes.len(), HEAP_BYTES >> 20);
        let handle = Handle::create(&heap.handle.kernel, uapi::IN_HEAP, bytes.len(), &action)?;
        let address = handle.info()?.xdna_addr;
        let memory = heap.memory.slice(address.wrapping_sub(heap.address) as usize, bytes.len())?;
        memory.write(0, bytes)?;
        handle.kernel.flush(memory);
        Ok(Self { memory, address, handle, heap: Some(heap.clone()) })
    }

    pub(super) fn handle(&self) -> u32 {
        self.handle.number
    }

    pub(super) fn view(&self) -> View<'_> {
        self.memory
    }
}

impl Drop for Object {
    fn drop(&mut self) {
        let start =
            NonNull::new(std::ptr::with_exposed_provenance_mut(self.memory.address().0 as usize));
        if let (None, Some(start)) = (&self.heap, start) {
            // SAFETY: this is the object's own mapping, and every view of it has ended.
            unsafe { self.handle.kernel.unmap(start, self.memory.len()) };
        }
    }
}

/// Host memory that the NPU can reach.
pub(super) struct Objects {
    kernel: Arc<dyn Kernel>,
    arena: MappedPool<'static, GrowingTable>,
    /// By host address, the arena's own object included.
    live: Mutex<(BTreeMap<u64, Arc<Object>>, PoolStats)>,
}

impl Objects {
    pub(super) fn new(kernel: &Arc<dyn Kernel>) -> Result<Self> {
        let arena = Arc::new(Object::mapped(kernel, uapi::SHARED, ARENA_BYTES, PAGE)?);
        let system = rustix::system::sysinfo();
        let stats = PoolStats::new(Bytes(system.totalram.saturating_mul(system.mem_unit.into())));
        let live = Mutex::new(([(arena.memory.address().0, arena.clone())].into(), stats));
        Ok(Self { kernel: kernel.clone(), arena: MappedPool::new(arena.memory), live })
    }

    /// The handle of the object that holds `memory`, and where the NPU finds its first byte.
    pub(super) fn locate(&self, memory: View<'_>) -> Option<(u32, u64)> {
        let (live, address) = (self.live.lock(), memory.address().0);
        let (start, object) = live.0.range(..=address).next_back()?;
        object.memory.slice((address - start) as usize, memory.len()).ok()?;
        Some((object.handle(), object.address + (address - start)))
    }
}

/// The pool's handle on [`Objects`], which jobs share.
pub(super) struct SharedObjects(pub(super) Arc<Objects>);

// SAFETY: each block is an object of its own or a piece of the arena, and `live` keeps both mapped.
unsafe impl Pool for SharedObjects {
    fn allocate(&self, len: Bytes, align: Bytes) -> Result<Block, PoolError> {
        let Objects { kernel, arena, live } = &*self.0;
        let (requested, stats) = (len, self.stats());
        if len > stats.free() {
            return Err(PoolError::OutOfMemory { requested, stats });
        }
        let small =
            Some(len).filter(|len| len.0 <= PAGE as u64).map(|len| arena.allocate(len, align));
        let block = match small {
            Some(Err(PoolError::OutOfMemory { .. })) | None if align.0.is_power_of_two() => {
                let object = Object::mapped(kernel, uapi::SHARED, len.0 as usize, align.0 as usize);
                let object = object.map_err(|error| match error {
                    Error::Io { cause, .. } if cause.kind() != std::io::ErrorKind::OutOfMemory => {
                        PoolError::Provider(cause.raw_os_error().unwrap_or_default() as u32)
                    }
                    _ => PoolError::OutOfMemory { requested, stats },
                })?;
                let block = Block::new(
                    object.memory.slice(0, len.0 as usize).unwrap_or(object.memory),
                    OWN_OBJECT,
                );
                live.lock().0.insert(block.address().0, Arc::new(object));
                block
            }
            small => small.unwrap_or(Err(PoolError::BadAlignment(align)))?,
        };
        live.lock().1.add(len);
        Ok(block)
    }

    unsafe fn free(&self, block: Block) {
        let (objects, stats) = &mut *self.0.live.lock();
        stats.remove(block.size());
        match block.tag() {
            OWN_OBJECT => drop(objects.remove(&block.address().0)),
            // SAFETY: every other block came from the arena.
            _ => unsafe { self.0.arena.free(block) },
        }
    }

    fn stats(&self) -> PoolStats {
        self.0.live.lock().1
    }

    // Jobs flush their buffers before and after they run, so the host's own accesses need nothing.
    fn sync_for_device(&self, _: View<'_>) {}

    fn sync_for_cpu(&self, _: View<'_>) {}
}
