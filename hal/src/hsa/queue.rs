//! Queues that an HSA runtime owns.

use core::ptr::NonNull;

use hsa_sys as sys;

use super::runtime::{attribute, call, call_optional, for_each};
use super::{Agent, HsaError, HsaSignal};
use crate::aql::{Header, Packet, RawQueue, Signal, bram};
use crate::mem::{View, fence};

/// A single-producer queue, destroyed on drop. Give it to a [`Ring`](crate::aql::Ring).
#[derive(Debug)]
pub struct HsaQueue<'a> {
    queue: NonNull<sys::hsa_queue_t>,
    doorbell: sys::hsa_signal_t,
    slots: u32,
    ring: View<'a>,
    /// Lies in the agent's heap. A soft queue also has it as its doorbell.
    signal: HsaSignal<'a>,
}

// SAFETY: HSA queue calls may be made from any thread, and `queue` is only passed to them.
unsafe impl Send for HsaQueue<'_> {}
// SAFETY: as for `Send`.
unsafe impl Sync for HsaQueue<'_> {}

impl<'a> Agent<'a> {
    /// Makes a queue that the agent serves.
    ///
    /// # Errors
    /// With the status of the call that failed, as when the agent has no queue left.
    pub fn queue(&self) -> Result<HsaQueue<'a>, HsaError> {
        let least = self.runtime.agent_number(self.handle, sys::HSA_AGENT_INFO_QUEUE_MIN_SIZE)?;
        let slots = bram::SLOTS.max(least as u32);
        let (signal, mut queue) = (self.signal(0)?, core::ptr::null_mut());
        let (kind, data) = (sys::HSA_QUEUE_TYPE_SINGLE, core::ptr::null_mut());
        // SAFETY: the agent is live and there is no callback. On success `queue` is a new queue.
        unsafe {
            call!(
                self.runtime.api,
                hsa_queue_create(self.handle, slots, kind, None, data, 0, 0, &mut queue)
            )?;
            HsaQueue::adopt(queue, signal).ok_or(HsaError::BadReply("hsa_queue_create"))
        }
    }

    /// Makes a queue in the agent's memory that the caller serves, through
    /// [`as_raw`](HsaQueue::as_raw). Its doorbell starts at -1.
    ///
    /// # Errors
    /// With the status of the call that failed.
    pub fn soft_queue(&self) -> Result<HsaQueue<'a>, HsaError> {
        let region = self.global_region()?;
        let (doorbell, mut queue) = (self.signal(-1)?, core::ptr::null_mut());
        let (kind, features) = (sys::HSA_QUEUE_TYPE_SINGLE, sys::HSA_QUEUE_FEATURE_AGENT_DISPATCH);
        // SAFETY: the doorbell outlives the queue. On success `queue` is a new queue.
        unsafe {
            call_optional!(
                self.runtime.api,
                hsa_soft_queue_create(
                    region,
                    bram::SLOTS,
                    kind,
                    features,
                    doorbell.handle,
                    &mut queue
                )
            )?;
            HsaQueue::adopt(queue, doorbell).ok_or(HsaError::BadReply("hsa_soft_queue_create"))
        }
    }

    fn global_region(&self) -> Result<sys::hsa_region_t, HsaError> {
        let (api, mut global) = (self.runtime.api, None);
        for_each(
            // SAFETY: `for_each` supplies a callback and its data.
            |visit, data| unsafe {
                call_optional!(api, hsa_agent_iterate_regions(self.handle, visit, data))
            },
            |region| {
                // SAFETY: `attribute` supplies room for any number.
                let segment = attribute(|value| unsafe {
                    call_optional!(
                        api,
                        hsa_region_get_info(region, sys::HSA_REGION_INFO_SEGMENT, value)
                    )
                });
                if segment == Ok(sys::HSA_REGION_SEGMENT_GLOBAL.into()) {
                    global.get_or_insert(region);
                }
            },
        )?;
        global.ok_or(HsaError::NoGlobalMemory)
    }
}

impl<'a> HsaQueue<'a> {
    /// # Safety
    /// `queue` must be null, or a live queue of the signal's runtime that nobody else will destroy.
    unsafe fn adopt(queue: *mut sys::hsa_queue_t, signal: HsaSignal<'a>) -> Option<Self> {
        let queue = NonNull::new(queue)?;
        // SAFETY: the queue is live. It may lie in a BAR, hence aligned reads of single fields.
        let (base, doorbell, slots) = unsafe {
            let queue = queue.as_ptr();
            (
                (&raw const (*queue).base_address).read_volatile(),
                (&raw const (*queue).doorbell_signal).read_volatile(),
                (&raw const (*queue).size).read_volatile(),
            )
        };
        let mut this = Self { queue, doorbell, slots, ring: View::from_mut(&mut []), signal };
        let base =
            NonNull::new(base.cast()).filter(|base| base.addr().get() % Packet::BYTES == 0)?;
        // SAFETY: the ring has `slots` slots, and lives as long as the queue.
        this.ring = unsafe { View::device(base, (slots as usize).checked_mul(Packet::BYTES)?) };
        slots.is_power_of_two().then_some(this)
    }

    /// The runtime's own queue, which lives as long as `self`.
    pub fn as_raw(&self) -> NonNull<sys::hsa_queue_t> {
        self.queue
    }

    fn api(&self) -> &sys::Api {
        self.signal.runtime.api
    }

    fn slot(&self, index: u64) -> usize {
        (index % u64::from(self.slots)) as usize * Packet::BYTES
    }
}

// `adopt` checked the ring's size and alignment, so no access to it fails.
impl RawQueue for HsaQueue<'_> {
    fn slots(&self) -> u32 {
        self.slots
    }

    fn memory(&self) -> Option<View<'_>> {
        Some(self.ring)
    }

    fn write_index(&self) -> u64 {
        // SAFETY: the queue is live.
        unsafe { (self.api().hsa_queue_load_write_index_relaxed)(self.queue.as_ptr()) }
    }

    fn read_index(&self) -> u64 {
        // SAFETY: the queue is live.
        let index =
            unsafe { (self.api().hsa_queue_load_read_index_scacquire)(self.queue.as_ptr()) };
        fence();
        index
    }

    fn write_body(&self, index: u64, packet: &Packet) {
        for (n, &word) in packet.0.iter().enumerate() {
            let _ = self.ring.store(self.slot(index) + 8 * n, word);
        }
    }

    fn write_header(&self, index: u64, header: Header) {
        let _ = self.ring.store(self.slot(index), header.0);
    }

    fn read_word(&self, index: u64, word: usize) -> u64 {
        self.ring.load(self.slot(index) + 8 * (word % 8)).unwrap_or(u64::MAX)
    }

    fn ring_doorbell(&self, last: u64) {
        // A store, since an atomic add has no place on a BAR and there is only one producer.
        // SAFETY: the queue is live.
        unsafe {
            (self.api().hsa_queue_store_write_index_relaxed)(
                self.queue.as_ptr(),
                last.wrapping_add(1),
            );
        }
        fence();
        // The doorbell could overtake writes to the heap, which is another BAR. A read drains them.
        self.signal.load();
        // SAFETY: the doorbell lives as long as the queue.
        unsafe { (self.api().hsa_signal_store_screlease)(self.doorbell, last as i64) }
    }
}

impl Drop for HsaQueue<'_> {
    fn drop(&mut self) {
        // SAFETY: the queue is live, and is not used again.
        unsafe { (self.api().hsa_queue_destroy)(self.queue.as_ptr()) };
    }
}
