//! Functions that manage queues.

use super::{Command, Query};
use crate::aql::{AgentDispatch, Status};
use crate::{Bytes, DeviceAddr};

/// Ends a range of a queue's packets, and leaves the rest alone.
///
/// Those that have not completed do so as [`Status::CANCELLED`], and their DMA channels are
/// stopped first. The cancel completes after all of them, even if they wait behind a packet that it
/// spares; only their slots, and the completion of register packets, then wait for that one.
///
/// With [`Features::CANCEL_OWN_QUEUE`](super::Features) it may name its own queue. It then covers
/// only packets before it, and takes effect even while one of them holds the queue up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Cancel {
    /// The queue.
    pub queue: u8,
    /// The index of the first packet to end.
    pub first: u64,
    /// The index of the last. Packets that are not yet published are spared.
    pub last: u64,
}

impl Cancel {
    /// Ends all that `queue` holds now.
    pub const fn all(queue: u8) -> Self {
        Self { queue, first: 0, last: u64::MAX }
    }
}

impl Command for Cancel {
    const FUNCTION: u16 = 0x201;

    #[inline]
    fn encode(&self) -> AgentDispatch {
        AgentDispatch::new(Self::FUNCTION, [self.queue.into(), self.first, self.last, 0])
    }

    #[inline]
    fn decode(call: &AgentDispatch) -> Result<Self, Status> {
        let queue = u8::try_from(call.args[0]).map_err(|_| Status::BAD_ARGUMENT)?;
        Ok(Self { queue, first: call.args[1], last: call.args[2] })
    }
}

/// Says which device memory the queue's heap address stands for.
///
/// It holds until the host writes another heap address into BRAM. The packet's own completion
/// signal lies in the new heap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct SetHeap {
    /// The device address of the heap's first byte, 64-byte aligned.
    pub base: DeviceAddr,
    /// The heap's size.
    pub size: Bytes,
}

impl Command for SetHeap {
    const FUNCTION: u16 = 0x202;

    #[inline]
    fn encode(&self) -> AgentDispatch {
        AgentDispatch::new(Self::FUNCTION, [self.base.0, self.size.0, 0, 0])
    }

    #[inline]
    fn decode(call: &AgentDispatch) -> Result<Self, Status> {
        Ok(Self { base: DeviceAddr(call.args[0]), size: Bytes(call.args[1]) })
    }
}

/// Makes the queue's later packets store their start and end ticks in their signals, or stops it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct SetTiming {
    /// Whether they do.
    pub on: bool,
}

impl Command for SetTiming {
    const FUNCTION: u16 = 0x203;

    #[inline]
    fn encode(&self) -> AgentDispatch {
        AgentDispatch::new(Self::FUNCTION, [self.on.into(), 0, 0, 0])
    }

    #[inline]
    fn decode(call: &AgentDispatch) -> Result<Self, Status> {
        Ok(Self { on: call.args[0] & 1 != 0 })
    }
}

impl Query for SetTiming {
    /// Ticks per second.
    type Reply = u64;

    #[inline]
    fn reply(completed: &AgentDispatch) -> u64 {
        completed.return_value
    }
}
