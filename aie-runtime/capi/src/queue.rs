//! Queues. The ring is the board's own, so callers write packets and read replies in place.

use std::ffi::c_void;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use aie_runtime::hal::aql::{Header, RawQueue};
use hsa_sys::*;

use crate::boundary::{Out, Outcome, call, complain, lock, require, value};
use crate::runtime::Runtime;
use crate::signal::SignalRef;
use crate::{agent, status};

/// How long packets that cannot be cancelled get to end by themselves.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(3);

pub(crate) struct Queue {
    /// Its number among the device's queues.
    nth: usize,
    /// The address of the `hsa_queue_t`. That is never freed, so no later queue has the handle.
    handle: usize,
    doorbell: u64,
    /// In host memory, since a BAR takes no atomic operation.
    write_index: AtomicU64,
    /// How many packets lie under the doorbell.
    published: Mutex<u64>,
    on_error: QueueErrorCallback,
    /// The address that `on_error` gets.
    data: usize,
}

impl Queue {
    fn raw<'r>(&self, runtime: &'r Runtime) -> Outcome<&'r (dyn RawQueue + Send + Sync)> {
        runtime.device.queue(self.nth).ok_or(HSA_STATUS_ERROR_INVALID_QUEUE)
    }

    /// The index of the last packet that was published, or -1.
    pub(crate) fn doorbell(&self) -> i64 {
        lock(&self.published).wrapping_sub(1) as i64
    }

    /// Publishes the packets up to `last`. The doorbell never falls.
    pub(crate) fn ring(&self, runtime: &Runtime, last: i64) -> Outcome {
        let mut published = lock(&self.published);
        if let Ok(last) = u64::try_from(last)
            && last >= *published
        {
            *published = last + 1;
            self.raw(runtime)?.ring_doorbell(last);
            runtime.device.wake();
        }
        Ok(())
    }

    /// Ends what was published, so that the ring can be used again.
    pub(crate) fn drain(&self, runtime: &Runtime) -> Outcome {
        let (raw, published) = (self.raw(runtime)?, *lock(&self.published));
        if raw.read_index() >= published {
            return Ok(());
        }
        if runtime.device.cancel(self.nth).is_ok() {
            // The caller may have rung for more than a ring can hold.
            raw.ring_doorbell(raw.read_index().wrapping_sub(1));
            return Ok(());
        }
        let started = Instant::now();
        while raw.read_index() < published {
            if started.elapsed() > DRAIN_TIMEOUT || runtime.device.device().check_health().is_err()
            {
                complain("a queue was given up with packets that the firmware has not finished");
                return Err(HSA_STATUS_ERROR_RESOURCE_FREE);
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        Ok(())
    }

    fn report(&self, status: hsa_status_t) {
        if let Some(callback) = self.on_error {
            let queue = std::ptr::with_exposed_provenance_mut(self.handle);
            // SAFETY: the caller gave this callback and its data for this queue.
            unsafe { callback(status, queue, std::ptr::with_exposed_provenance_mut(self.data)) };
        }
    }
}

impl Runtime {
    fn queue(&self, handle: *const hsa_queue_t) -> Outcome<Arc<Queue>> {
        let queues = lock(&self.queues);
        let queue = queues.iter().flatten().find(|queue| queue.handle == handle.addr());
        queue.cloned().ok_or(HSA_STATUS_ERROR_INVALID_QUEUE)
    }

    /// Calls the error callbacks of the queues that have had a failure since the last time, or of
    /// all if the board `is_gone`. No lock is held meanwhile.
    pub(crate) fn report_failures(&self, is_gone: bool) {
        let has_callback = |queue: &&Arc<Queue>| queue.on_error.is_some();
        let queues: Vec<_> =
            lock(&self.queues).iter().flatten().filter(has_callback).cloned().collect();
        for queue in queues {
            if is_gone {
                queue.report(HSA_STATUS_ERROR_FATAL);
            } else if let Some(failure) = self.device.take_failure(queue.nth) {
                queue.report(status::of_packet(failure));
            }
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn hsa_queue_create(
    agent: hsa_agent_t,
    size: u32,
    kind: hsa_queue_type_t,
    on_error: QueueErrorCallback,
    data: *mut c_void,
    _private_segment_size: u32,
    _group_segment_size: u32,
    queue: *mut *mut hsa_queue_t,
) -> hsa_status_t {
    call(|runtime| {
        // SAFETY: the crate's condition.
        let result = unsafe { Out::new(queue) }?;
        agent::check(agent)?;
        require(size.is_power_of_two(), HSA_STATUS_ERROR_INVALID_ARGUMENT)?;
        let is_offered = matches!(kind, HSA_QUEUE_TYPE_SINGLE | HSA_QUEUE_TYPE_MULTI);
        require(is_offered, HSA_STATUS_ERROR_INVALID_QUEUE_CREATION)?;

        let mut queues = lock(&runtime.queues);
        let is_free = |nth: usize| {
            let raw = runtime.device.queue(nth)?;
            let is_empty = queues[nth].is_none() && raw.write_index() <= raw.read_index();
            Some((nth, raw, raw.memory()?)).filter(|_| is_empty)
        };
        let (nth, raw, ring) =
            (0..queues.len()).find_map(is_free).ok_or(HSA_STATUS_ERROR_OUT_OF_RESOURCES)?;
        require(size <= raw.slots(), HSA_STATUS_ERROR_INVALID_ARGUMENT)?;
        (0..raw.slots()).for_each(|slot| raw.write_header(slot.into(), Header::INVALID));
        runtime.device.take_failure(nth);

        let bell = amd_signal_t { kind: AMD_SIGNAL_KIND_DOORBELL, ..Default::default() };
        let doorbell = Box::into_raw(Box::new(bell)).expose_provenance() as u64;
        let public = Box::into_raw(Box::new(hsa_queue_t {
            r#type: kind,
            features: HSA_QUEUE_FEATURE_AGENT_DISPATCH,
            base_address: std::ptr::with_exposed_provenance_mut(ring.address().0 as usize),
            doorbell_signal: hsa_signal_t { handle: doorbell },
            size: raw.slots(),
            reserved1: 0,
            id: doorbell,
        }));
        let first = raw.read_index();
        let queue = Arc::new(Queue {
            nth,
            handle: public.expose_provenance(),
            doorbell,
            write_index: first.into(),
            published: first.into(),
            on_error,
            data: data.expose_provenance(),
        });
        lock(&runtime.signals).insert(doorbell, SignalRef::Doorbell(queue.clone()));
        queues[nth] = Some(queue);
        result.set(public)
    })
}

#[unsafe(no_mangle)]
extern "C" fn hsa_queue_destroy(handle: *mut hsa_queue_t) -> hsa_status_t {
    call(|runtime| {
        require(!handle.is_null(), HSA_STATUS_ERROR_INVALID_ARGUMENT)?;
        let queue = runtime.queue(handle)?;
        lock(&runtime.signals).remove(&queue.doorbell).ok_or(HSA_STATUS_ERROR_INVALID_QUEUE)?;
        let drained = queue.drain(runtime);
        lock(&runtime.queues)[queue.nth] = None;
        drained
    })
}

/// Exports one body under the name of each memory order. All are sequentially consistent.
macro_rules! index_functions {
    ($([$($name:ident),*] $signature:tt -> $result:ty = $body:expr;)*) => {
        $($(index_functions!(@one $name $signature -> $result = $body);)*)*
    };
    (@one $name:ident ($($argument:ident),*) -> $result:ty = $body:expr) => {
        #[unsafe(no_mangle)]
        extern "C" fn $name(queue: *const hsa_queue_t, $($argument: u64),*) -> $result {
            value(|runtime| $body(runtime, &*runtime.queue(queue)?, $($argument),*))
        }
    };
}

index_functions! {
    [hsa_queue_load_read_index_relaxed, hsa_queue_load_read_index_scacquire]
    () -> u64 = |runtime, queue: &Queue| Ok(queue.raw(runtime)?.read_index());

    [hsa_queue_load_write_index_relaxed, hsa_queue_load_write_index_scacquire]
    () -> u64 = |_, queue: &Queue| Ok(queue.write_index.load(SeqCst));

    [hsa_queue_store_write_index_relaxed, hsa_queue_store_write_index_screlease]
    (index) -> () = |_, queue: &Queue, index| {
        queue.write_index.store(index, SeqCst);
        Ok(())
    };

    [
        hsa_queue_add_write_index_relaxed, hsa_queue_add_write_index_scacquire,
        hsa_queue_add_write_index_screlease, hsa_queue_add_write_index_scacq_screl
    ]
    (count) -> u64 = |_, queue: &Queue, count| Ok(queue.write_index.fetch_add(count, SeqCst));

    [
        hsa_queue_cas_write_index_relaxed, hsa_queue_cas_write_index_scacquire,
        hsa_queue_cas_write_index_screlease, hsa_queue_cas_write_index_scacq_screl
    ]
    (expected, index) -> u64 = |_, queue: &Queue, expected, index| {
        Ok(queue.write_index.compare_exchange(expected, index, SeqCst, SeqCst).unwrap_or_else(|old| old))
    };
}
