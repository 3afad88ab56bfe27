//! Signals that an HSA runtime owns.

use core::ops::Range;
use core::ptr::NonNull;

use hsa_sys as sys;

use super::runtime::call_optional;
use super::{Agent, AgentKind, HsaError, Runtime};
use crate::aql::bram::signal as field;
use crate::aql::{Signal, SignalHandle, Status};
use crate::mem::{View, fence};

/// A signal that its agent can reach, destroyed on drop.
#[derive(Debug)]
pub struct HsaSignal<'a> {
    pub(super) runtime: Runtime<'a>,
    pub(super) handle: sys::hsa_signal_t,
    /// The `amd_signal_t`, for the fields that HSA has no call for.
    memory: View<'a>,
}

impl<'a> Agent<'a> {
    /// Makes a signal that holds `value`.
    ///
    /// A board cannot reach ordinary signals, which lie in host memory, so an AIE agent needs a
    /// runtime with `hsa_amd_signal_create_on_agent`.
    ///
    /// # Errors
    /// If the runtime lacks that function, or with the status of the call that failed.
    pub fn signal(&self, value: i64) -> Result<HsaSignal<'a>, HsaError> {
        let runtime = self.runtime.share()?;
        let (api, none) = (runtime.api, core::ptr::null());
        let mut handle = sys::hsa_signal_t::default();
        // SAFETY: no consumers are listed, and the other pointers are to live values.
        unsafe {
            match self.kind {
                AgentKind::Aie => call_optional!(
                    api,
                    hsa_amd_signal_create_on_agent(value, 0, none, &self.handle, 0, &mut handle)
                ),
                AgentKind::Cpu => {
                    call_optional!(api, hsa_signal_create(value, 0, none, &mut handle))
                }
            }?;
        }
        let start = NonNull::new(core::ptr::with_exposed_provenance_mut(handle.handle as usize))
            .filter(|start| start.addr().get().is_multiple_of(field::SIZE))
            .ok_or(HsaError::BadReply("creating a signal"))?;
        // SAFETY: the handle is the address of an `amd_signal_t`, which lives until `drop`.
        // It may lie in a BAR too, since only single fields are accessed.
        let memory = unsafe { View::ram(start, field::SIZE) };
        let signal = HsaSignal { runtime, handle, memory };
        signal.set_status(Status::OK);
        Ok(signal)
    }
}

// The fields are aligned and within the view, so no access to it fails.
impl Signal for HsaSignal<'_> {
    fn handle(&self) -> SignalHandle {
        SignalHandle(self.handle.handle)
    }

    fn load(&self) -> i64 {
        // SAFETY: the signal is live.
        let value = unsafe { (self.runtime.api.hsa_signal_load_scacquire)(self.handle) };
        fence();
        value
    }

    fn store(&self, value: i64) {
        fence();
        // SAFETY: the signal is live.
        unsafe { (self.runtime.api.hsa_signal_store_screlease)(self.handle, value) }
    }

    fn status(&self) -> Status {
        Status(self.memory.load(field::STATUS).unwrap_or_default())
    }

    fn set_status(&self, status: Status) {
        let _ = self.memory.store(field::STATUS, status.0);
    }

    fn ticks(&self) -> Option<Range<u64>> {
        let [start, end] = [field::START, field::END].map(|field| self.memory.load(field).ok());
        Some(start?..end?).filter(|ticks| ticks.end != 0)
    }
}

impl Drop for HsaSignal<'_> {
    fn drop(&mut self) {
        // SAFETY: the signal is live, and is not used again.
        unsafe { (self.runtime.api.hsa_signal_destroy)(self.handle) };
    }
}
