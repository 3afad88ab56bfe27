//! `amdair`: one queue and 8 MiB of memory from AMD's kernel driver.
//!
//! Registers are reached by packets on that queue. The driver's `address` and `value` files, which
//! are shared, unlocked and silent about time-outs, are never used.

#![allow(unsafe_code)]

mod driver;

use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use aie_hal::HostAddr;
use aie_hal::aql::command::{Command, Translate};
use aie_hal::aql::{MappedQueue, Ring, SignalHandle, bram};
use aie_hal::mem::{GrowingTable, MappedPool, View};
use aie_hal::wait::{Wait, While};
use memmap2::MmapRaw;

use self::driver::{CHUNK_BYTES, Driver};
use super::aql::{Connection, Link};
use super::{Name, Role, pci};
use crate::error::{Error, Result};

pub(crate) const NODE: &str = "/dev/amdair";
/// The sysfs folder of the driver's one card.
pub(crate) const FUNCTION: &str = "/sys/class/amdair/amdair/device";

/// The only queue whose doorbell the firmware looks for where the driver puts it.
const QUEUE: u32 = 1;
/// The end of the chunk is kept for finding it.
const PROBE_SIGNAL: usize = CHUNK_BYTES - bram::signal::SIZE;
const PROBE_TIMEOUT: Duration = Duration::from_secs(3);
/// The descriptor's id field, which nobody else uses. It holds [`OPEN`] until we close the device,
/// and then the offset of our chunk. A later process that gets another chunk follows a crash.
const MARK: usize = 32;
const OPEN: u64 = u64::from_le_bytes(*b"aie:open");

/// Fields drop in order: the chunk is unmapped before it is freed.
struct Amdair {
    chunk: MmapRaw,
    pages: [MmapRaw; 3],
    driver: Driver,
    /// What [`MARK`] held when we came, and what we leave there.
    mark_found: u64,
    chunk_offset: u64,
    _claim: pci::Claim,
}

impl Link for Amdair {
    fn follows_crash(&self) -> bool {
        self.mark_found != self.chunk_offset
    }
}

impl Drop for Amdair {
    fn drop(&mut self) {
        // SAFETY: the view does not outlive the mapping.
        let _ = unsafe { pci::bar_view(&self.pages[0]) }.store(MARK, self.chunk_offset);
    }
}

pub(super) fn no_observer(name: &Name) -> Error {
    Error::Unsupported(format!("{name} has no queue for an observer; look through pci:ADDRESS"))
}

pub(super) fn connect(name: &Name, role: Role) -> Result<Connection> {
    if role == Role::Observer {
        return Err(no_observer(name));
    }
    if !Path::new(FUNCTION).exists() {
        return Err(name.setup_refusal("the driver is not loaded, or has found no card"));
    }
    let claim = pci::claim(name, FUNCTION.as_ref())?;
    let mut driver = Driver::open(NODE).map_err(failure(name, NODE))?;
    let version = driver.version().map_err(failure(name, "asking for the driver's version"))?;
    if version.major != 1 {
        let (major, minor) = (version.major, version.minor);
        return Err(name.refusal(format!("the driver has version {major}.{minor}, not 1")));
    }
    check_queue(name, &driver)?;
    let chunk = driver.map_chunk().map_err(failure(name, "mapping 8 MiB of its memory"))?;
    let pages = driver.map_queue().map_err(failure(name, "mapping its queue"))?;

    let mut link =
        Amdair { chunk, pages, driver, mark_found: OPEN, chunk_offset: OPEN, _claim: claim };
    // SAFETY: the connection keeps `link`, and so the mappings, for as long as the views.
    let [heap, descriptor, ring, doorbell] =
        [&link.chunk, &link.pages[0], &link.pages[1], &link.pages[2]]
            .map(|mapping| unsafe { pci::bar_view(mapping) });
    // It carries on from the indices that it finds, which outlive queues and processes.
    let queue = MappedQueue::from_pages(descriptor, ring, doorbell, heap)
        .ok_or_else(|| name.refusal("the driver's mappings are misaligned"))?;
    link.mark_found = descriptor.load(MARK)?;
    descriptor.store(MARK, OPEN)?;
    link.chunk_offset = place_heap(name, &mut link.driver, queue, heap)?;
    Ok(Connection {
        queues: vec![(QUEUE as u8, Box::new(queue))],
        pool: Box::new(MappedPool::<GrowingTable>::new(heap.slice(0, PROBE_SIGNAL)?)),
        control: None,
        link: Box::new(link),
    })
}

fn failure(name: &Name, action: &str) -> impl FnOnce(io::Error) -> Error {
    move |cause| name.setup_refusal(format!("{action}: {cause}"))
}

/// The driver reports success for any queue, and even when it has none left.
fn check_queue(name: &Name, driver: &Driver) -> Result<()> {
    if (driver.queue.id, driver.queue.doorbell) == (QUEUE, 0) {
        return Ok(());
    }
    Err(Error::Busy { device: name.to_string(), holder: None })
}

/// Tells the firmware where our chunk lies, and returns its offset in DRAM.
///
/// The firmware takes a heap to start at the first chunk, but the driver never frees the chunk of
/// a process that crashed, and hands out the next one without saying so. So the heap is moved down
/// chunk by chunk until a packet counts down our own signal. A miss lands in the last bytes of a
/// lower chunk, whose owner is dead or has no working queue, since we hold the only one.
fn place_heap(
    name: &Name,
    driver: &mut Driver,
    queue: MappedQueue<'_>,
    heap: View<'_>,
) -> Result<u64> {
    let ring = Ring::new(queue)?;
    let start = heap.address().0;
    let signal = SignalHandle(start + PROBE_SIGNAL as u64);
    let probe = Translate { address: HostAddr(start) }.packet().with_completion(signal);
    let silent = || name.refusal(format!("its firmware did not answer within {PROBE_TIMEOUT:?}"));

    heap.slice(PROBE_SIGNAL, bram::signal::SIZE)?.fill(0);
    heap.store(PROBE_SIGNAL + bram::signal::VALUE, 1i64)?;
    for below in (0..bram::DRAM_SIZE.0.min(start)).step_by(CHUNK_BYTES) {
        driver.set_heap(start - below).map_err(failure(name, "making a queue"))?;
        check_queue(name, driver)?;
        let asked = Instant::now();
        let mut deadline = While(|| {
            let in_time = asked.elapsed() <= PROBE_TIMEOUT;
            std::thread::sleep(Duration::from_micros(50));
            in_time
        });
        let mut slot = ring.reserve(1, &mut deadline).map_err(|_| silent())?;
        slot.push(probe)?;
        let reply = slot.publish_for_replies();
        while !reply.retired()? {
            deadline.pause().map_err(|_| silent())?;
        }
        if heap.load(PROBE_SIGNAL + bram::signal::VALUE) == Ok(0i64) {
            return Ok(below);
        }
    }
    Err(name.refusal("its firmware does not reach the memory that the driver gave us"))
}
