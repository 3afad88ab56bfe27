//! The open device, from the first `hsa_init` to the last `hsa_shut_down`.

use std::collections::HashMap;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};

use aie_runtime::Device;
use aie_runtime::raw::{RawDevice, RawMemory};
use hsa_sys::*;

use crate::boundary::{Outcome, complain, guarded, lock};
use crate::queue::Queue;
use crate::signal::SignalRef;

/// Names the device when `AIE_DEVICE` is taken, because it names this library.
const OWN_VARIABLE: &str = "AIE_CAPI_DEVICE";

/// The runtime, and how many `hsa_init` calls it has had.
static CURRENT: Mutex<Option<(Arc<Runtime>, u32)>> = Mutex::new(None);

pub(crate) struct Runtime {
    /// By their number on the device.
    pub(crate) queues: Mutex<Vec<Option<Arc<Queue>>>>,
    pub(crate) signals: Mutex<HashMap<u64, SignalRef>>,
    pub(crate) allocations: Mutex<HashMap<u64, RawMemory>>,
    pub(crate) loss_was_reported: AtomicBool,
    pub(crate) device: RawDevice,
}

fn device_name() -> String {
    let named = |variable| {
        let name = std::env::var_os(variable)?.to_string_lossy().into_owned();
        let is_this_library = name == "hsa" || name.starts_with("hsa:");
        (!name.is_empty() && !is_this_library).then_some(name)
    };
    named(OWN_VARIABLE).or_else(|| named(Device::VARIABLE)).unwrap_or("virtual:vck5000".into())
}

impl Runtime {
    fn open() -> Result<Self, Box<dyn std::error::Error>> {
        let device = RawDevice::open(&device_name())?;
        Ok(Self {
            queues: Mutex::new(vec![None; device.queues()]),
            signals: Mutex::default(),
            allocations: Mutex::default(),
            loss_was_reported: AtomicBool::new(false),
            device,
        })
    }

    pub(crate) fn current() -> Outcome<Arc<Self>> {
        let current = lock(&CURRENT);
        current.as_ref().map(|(runtime, _)| runtime.clone()).ok_or(HSA_STATUS_ERROR_NOT_INITIALIZED)
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        for queue in lock(&self.queues).iter().flatten() {
            let _ = queue.drain(self);
        }
        let incidents = self.device.device().incidents();
        incidents.iter().filter(|incident| incident.cause.is_fault()).for_each(complain);
    }
}

#[unsafe(no_mangle)]
extern "C" fn hsa_init() -> hsa_status_t {
    let start = || {
        let mut current = lock(&CURRENT);
        if let Some((_, users)) = &mut *current {
            *users = users.checked_add(1).ok_or(HSA_STATUS_ERROR_REFCOUNT_OVERFLOW)?;
        } else {
            let runtime = Runtime::open().map_err(complain);
            *current = Some((Arc::new(runtime.or(Err(HSA_STATUS_ERROR_OUT_OF_RESOURCES))?), 1));
        }
        Ok(())
    };
    guarded(start).err().unwrap_or(HSA_STATUS_SUCCESS)
}

#[unsafe(no_mangle)]
extern "C" fn hsa_shut_down() -> hsa_status_t {
    let stop = || {
        let mut current = lock(&CURRENT);
        let (runtime, users) = current.take().ok_or(HSA_STATUS_ERROR_NOT_INITIALIZED)?;
        *current = (users > 1).then(|| (runtime, users - 1));
        Ok(())
    };
    guarded(stop).err().unwrap_or(HSA_STATUS_SUCCESS)
}
