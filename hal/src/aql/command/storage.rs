//! The function that runs file requests. It needs [`Features::STORAGE`](super::Features).

use super::Command;
use crate::HostAddr;
use crate::aql::{AgentDispatch, Status};

/// Feeds requests through an io_uring and collects their outcomes; see [`crate::storage`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct StorageBatch {
    /// A [`RingLayout`](crate::storage::RingLayout), 8-byte aligned.
    pub ring: HostAddr,
    /// The [`Request`](crate::storage::Request)s, 8-byte aligned.
    pub requests: HostAddr,
    /// Room for an [`Outcome`](crate::storage::Outcome) for each, 4-byte aligned.
    pub outcomes: HostAddr,
    /// How many there are.
    pub count: u32,
    /// Whether the packet fails, as [`Status::IO_FAILED`], unless every request moves all its bytes.
    pub exact: bool,
}

impl Command for StorageBatch {
    const FUNCTION: u16 = 0x220;

    #[inline]
    fn encode(&self) -> AgentDispatch {
        let last = u64::from(self.count) | u64::from(self.exact) << 32;
        AgentDispatch::new(Self::FUNCTION, [self.ring.0, self.requests.0, self.outcomes.0, last])
    }

    #[inline]
    fn decode(call: &AgentDispatch) -> Result<Self, Status> {
        let [ring, requests, outcomes, last] = call.args;
        let [ring, requests, outcomes] = [ring, requests, outcomes].map(HostAddr);
        Ok(Self { ring, requests, outcomes, count: last as u32, exact: last >> 32 & 1 != 0 })
    }
}
