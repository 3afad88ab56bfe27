//! A channel's status register, decoded.

use core::fmt;

use super::ChannelId;
use crate::tile::layout::DmaLayout;

/// What a DMA channel is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct ChannelStatus {
    /// It has begun a task and not finished it.
    pub running: bool,
    /// The tasks that wait in its queue.
    pub queued: u8,
    /// The slot that it runs, or ran last.
    pub descriptor: u8,
    /// What it waits for. AIE1 reports only locks.
    pub stall: Option<ChannelStall>,
    /// A push found the queue full and was dropped.
    pub overflowed: bool,
    /// The error that it met.
    pub fault: Option<ChannelFault>,
}

/// What a channel waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum ChannelStall {
    /// The lock that its descriptor acquires.
    Acquire,
    /// The lock that its descriptor releases.
    Release,
    /// Data from the stream (S2MM), or room in it (MM2S).
    Stream,
    /// Room for a task-complete token or a word count.
    Token,
}

display_as!(ChannelStall {
    Acquire => "a lock to acquire",
    Release => "a lock to release",
    Stream => "the stream",
    Token => "room for a token",
});

/// An error that a channel met.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum ChannelFault {
    /// It came to a descriptor that is not valid.
    InvalidDescriptor,
    /// It came to a descriptor that it cannot reach.
    UnreachableDescriptor,
    /// Its descriptor names a lock that it cannot reach.
    UnreachableLock,
    /// Its descriptor names memory that it cannot reach.
    UnreachableMemory,
    /// A finish-on-TLAST transfer overran its buffer or its task.
    FinishOnTlast,
    /// Nothing answers at the external address.
    AxiDecode,
    /// The external memory refused the access.
    AxiSlave,
}

display_as!(ChannelFault {
    InvalidDescriptor => "descriptor not valid",
    UnreachableDescriptor => "descriptor out of reach",
    UnreachableLock => "lock out of reach",
    UnreachableMemory => "memory out of reach",
    FinishOnTlast => "finish-on-TLAST overrun",
    AxiDecode => "AXI decode error",
    AxiSlave => "AXI slave error",
});

impl ChannelStatus {
    /// Whether the channel has no task, running or queued.
    #[inline]
    pub const fn is_idle(&self) -> bool {
        !self.running && self.queued == 0 && self.stall.is_none()
    }

    /// How many more tasks the queue takes.
    #[inline]
    pub const fn room(&self) -> u8 {
        DmaLayout::QUEUE_DEPTH.saturating_sub(self.queued)
    }

    #[inline(always)]
    pub(super) fn decode(dma: &DmaLayout, channel: ChannelId, register: u32) -> Self {
        let bits = &dma.status;
        let get = |field| dma.status_field(channel, field).get(register);
        let set = |field| get(field) != 0;
        Self {
            running: set(bits.running),
            queued: get(bits.queued) as u8,
            descriptor: get(bits.descriptor) as u8,
            stall: (set(bits.acquire_stall).then_some(ChannelStall::Acquire))
                .or(set(bits.release_stall).then_some(ChannelStall::Release))
                .or(set(bits.stream_stall).then_some(ChannelStall::Stream))
                .or(set(bits.token_stall).then_some(ChannelStall::Token)),
            overflowed: set(bits.overflow),
            fault: (set(bits.descriptor_invalid).then_some(ChannelFault::InvalidDescriptor))
                .or(set(bits.descriptor_unavailable).then_some(ChannelFault::UnreachableDescriptor))
                .or(set(bits.lock_unavailable).then_some(ChannelFault::UnreachableLock))
                .or(set(bits.memory_unavailable).then_some(ChannelFault::UnreachableMemory))
                .or(set(bits.finish_on_tlast).then_some(ChannelFault::FinishOnTlast))
                .or(set(bits.axi_decode).then_some(ChannelFault::AxiDecode))
                .or(set(bits.axi_slave).then_some(ChannelFault::AxiSlave)),
        }
    }
}

impl fmt::Display for ChannelStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.stall, self.running) {
            (Some(stall), _) => write!(f, "at descriptor {}, waiting for {stall}", self.descriptor),
            (None, true) => write!(f, "running descriptor {}", self.descriptor),
            (None, false) => f.write_str("idle"),
        }?;
        if self.queued != 0 {
            write!(f, ", {} queued", self.queued)?;
        }
        if self.overflowed {
            f.write_str(", dropped a task")?;
        }
        self.fault.map_or(Ok(()), |fault| write!(f, ", failed: {fault}"))
    }
}
