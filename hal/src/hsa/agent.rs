//! Finding an agent.

use core::ffi::CStr;

use hsa_sys as sys;

use super::runtime::{attribute, call, for_each};
use super::{HsaError, Runtime};

/// The kind of processor that an agent is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum AgentKind {
    /// An AI Engine array and its command processor.
    Aie,
    /// The host.
    Cpu,
}

/// A processor that an HSA runtime offers.
#[derive(Debug)]
pub struct Agent<'a> {
    pub(super) runtime: Runtime<'a>,
    pub(super) handle: sys::hsa_agent_t,
    pub(super) kind: AgentKind,
    name: [u8; 64],
}

impl<'a> Runtime<'a> {
    /// Agent number `nth`, from zero, among those of `kind`.
    ///
    /// # Errors
    /// If there is no such agent, or with the status of the call that failed.
    pub fn agent(&self, kind: AgentKind, nth: usize) -> Result<Agent<'a>, HsaError> {
        let device_type = match kind {
            AgentKind::Aie => sys::HSA_DEVICE_TYPE_AIE,
            AgentKind::Cpu => sys::HSA_DEVICE_TYPE_CPU,
        };
        let (mut found, mut chosen) = (0, None);
        for_each(
            // SAFETY: `for_each` supplies a callback and its data.
            |visit, data| unsafe { call!(self.api, hsa_iterate_agents(visit, data)) },
            |agent| {
                if self.agent_number(agent, sys::HSA_AGENT_INFO_DEVICE) == Ok(device_type.into()) {
                    chosen = chosen.or((found == nth).then_some(agent));
                    found += 1;
                }
            },
        )?;
        let handle = chosen.ok_or(HsaError::NoAgent { kind, wanted: nth, found })?;
        let mut name = [0; 64];
        let target = name.as_mut_ptr().cast();
        // SAFETY: the name attribute is 64 bytes.
        unsafe { call!(self.api, hsa_agent_get_info(handle, sys::HSA_AGENT_INFO_NAME, target)) }?;
        Ok(Agent { runtime: self.share()?, handle, kind, name })
    }

    /// Reads an attribute that is a number.
    pub(super) fn agent_number(
        &self,
        agent: sys::hsa_agent_t,
        which: sys::hsa_agent_info_t,
    ) -> Result<u64, HsaError> {
        // SAFETY: `attribute` supplies room for any number.
        attribute(|value| unsafe { call!(self.api, hsa_agent_get_info(agent, which, value)) })
    }
}

impl Agent<'_> {
    /// The name that the runtime gives it, such as `aie1`.
    pub fn name(&self) -> &str {
        let name = CStr::from_bytes_until_nul(&self.name).map_or(&self.name[..], CStr::to_bytes);
        name.utf8_chunks().next().map_or("", |chunk| chunk.valid())
    }
}
