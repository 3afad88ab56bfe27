//! Functions that ask the firmware something and change nothing.

use core::ops::BitOr;

use super::{Command, Query};
use crate::aql::{AgentDispatch, Status};
use crate::{DeviceAddr, HostAddr};

/// Writes a number to the firmware's log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Hello {
    /// The number.
    pub value: u32,
}

impl Command for Hello {
    const FUNCTION: u16 = 0x12;

    #[inline]
    fn encode(&self) -> AgentDispatch {
        AgentDispatch::new(Self::FUNCTION, [self.value.into(), 0, 0, 0])
    }

    #[inline]
    fn decode(call: &AgentDispatch) -> Result<Self, Status> {
        Ok(Self { value: call.args[0] as u32 })
    }
}

/// Stores eight u64 in the heap: controller id, regions, version, cores, and per core the bytes
/// of data memory, its banks, the bytes of program memory and of L2.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct GetCapabilities {
    /// Where they go, 8-byte aligned.
    pub target: DeviceAddr,
}

impl Command for GetCapabilities {
    const FUNCTION: u16 = 0x14;

    #[inline]
    fn encode(&self) -> AgentDispatch {
        let mut call = AgentDispatch::new(Self::FUNCTION, [0; 4]);
        call.return_value = self.target.0;
        call
    }

    #[inline]
    fn decode(call: &AgentDispatch) -> Result<Self, Status> {
        Ok(Self { target: DeviceAddr(call.return_value) })
    }
}

/// What [`GetInfo`] asks for. An unknown attribute reads as zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Attribute(pub u64);

impl Attribute {
    /// The agent's name, ended by a NUL. It may fault the vendor's firmware.
    pub const NAME: Self = Self(0);
    /// The vendor's name, ended by a NUL.
    pub const VENDOR: Self = Self(1);
    /// The command processor's number.
    pub const CONTROLLER_ID: Self = Self(2);
    /// Zero; see [`BuildId`].
    pub const FIRMWARE_VERSION: Self = Self(3);
    /// How many segments can exist at once.
    pub const REGIONS: Self = Self(4);
    /// The tiles of the current segment.
    pub const SEGMENT_TILES: Self = Self(5);
    /// Its rows.
    pub const SEGMENT_ROWS: Self = Self(6);
    /// Its columns.
    pub const SEGMENT_COLUMNS: Self = Self(7);
    /// A core tile's data memory, in bytes.
    pub const DATA_MEMORY: Self = Self(8);
    /// A core tile's program memory, in bytes.
    pub const PROGRAM_MEMORY: Self = Self(9);
    /// The data memory of the segment's columns, in bytes.
    pub const SEGMENT_MEMORY: Self = Self(10);
    /// The [`Features`] mask.
    pub const FEATURES: Self = Self(0x100);
    /// The chip's [name](crate::tile::Description::name), padded with NULs. Firmware that answers
    /// zero has an XCVC1902.
    pub const CHIP: Self = Self(0x101);
    /// The device address of the first byte of BAR 0. Firmware that answers zero has it at
    /// [`DRAM_BASE`](crate::aql::bram::DRAM_BASE).
    pub const DRAM_BASE: Self = Self(0x102);
}

/// Reads an attribute of the agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct GetInfo {
    /// The attribute.
    pub attribute: Attribute,
}

impl Command for GetInfo {
    const FUNCTION: u16 = 0x15;

    #[inline]
    fn encode(&self) -> AgentDispatch {
        AgentDispatch::new(Self::FUNCTION, [self.attribute.0, 0, 0, 0])
    }

    #[inline]
    fn decode(call: &AgentDispatch) -> Result<Self, Status> {
        Ok(Self { attribute: Attribute(call.args[0]) })
    }
}

impl Query for GetInfo {
    type Reply = u64;

    #[inline]
    fn reply(completed: &AgentDispatch) -> u64 {
        completed.return_value
    }
}

/// What a firmware offers beyond the vendor's, which reports [`NONE`](Self::NONE).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Features(pub u64);

impl Features {
    /// The vendor's firmware.
    pub const NONE: Self = Self(0);
    /// Status codes, null signals, the barrier bit, seven queues, transfers that queue up on a
    /// channel, [`SetHeap`](super::SetHeap) and [`BuildId`].
    pub const BASE: Self = Self(1);
    /// [`Transaction`](super::Transaction).
    pub const TRANSACTION: Self = Self(1 << 1);
    /// [`Cancel`](super::Cancel) and [`Progress`](super::Progress).
    pub const CANCEL: Self = Self(1 << 2);
    /// [`SetTiming`](super::SetTiming).
    pub const TIMING: Self = Self(1 << 3);
    /// Packets may name mapped host memory as well as the heap.
    pub const HOST_MEMORY: Self = Self(1 << 4);
    /// Fill and copy, from function 0x210.
    pub const FILL_COPY: Self = Self(1 << 5);
    /// Storage batches, from function 0x220.
    pub const STORAGE: Self = Self(1 << 6);
    /// [`StopChannel`](super::StopChannel) and [`ReserveChannel`](super::ReserveChannel).
    pub const STOP_CHANNEL: Self = Self(1 << 7);
    /// [`CheckGuards`](super::CheckGuards).
    pub const CHECK_GUARDS: Self = Self(1 << 8);
    /// A [`Cancel`](super::Cancel) may name the queue that carries it.
    pub const CANCEL_OWN_QUEUE: Self = Self(1 << 9);
    /// The observer's queue refuses whatever changes anything, as [`Status::READ_ONLY`].
    pub const READ_ONLY_OBSERVER: Self = Self(1 << 10);

    /// Whether every feature of `other` is offered.
    #[inline]
    pub const fn contains(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }
}

impl BitOr for Features {
    type Output = Self;

    #[inline]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// Asks for the device address of a host address in the heap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Translate {
    /// The host address.
    pub address: HostAddr,
}

impl Command for Translate {
    const FUNCTION: u16 = 0x54;

    #[inline]
    fn encode(&self) -> AgentDispatch {
        AgentDispatch::new(Self::FUNCTION, [self.address.0, 0, 0, 0])
    }

    #[inline]
    fn decode(call: &AgentDispatch) -> Result<Self, Status> {
        Ok(Self { address: HostAddr(call.args[0]) })
    }
}

impl Query for Translate {
    type Reply = DeviceAddr;

    #[inline]
    fn reply(completed: &AgentDispatch) -> DeviceAddr {
        DeviceAddr(completed.return_value)
    }
}

/// Asks which build of the firmware runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct BuildId;

impl Command for BuildId {
    const FUNCTION: u16 = 0x205;

    #[inline]
    fn encode(&self) -> AgentDispatch {
        AgentDispatch::new(Self::FUNCTION, [0; 4])
    }

    #[inline]
    fn decode(_: &AgentDispatch) -> Result<Self, Status> {
        Ok(Self)
    }
}

impl Query for BuildId {
    /// The version as major, minor and patch, and the id that the board gives its build.
    type Reply = ([u16; 3], u64);

    #[inline]
    fn reply(completed: &AgentDispatch) -> Self::Reply {
        ([32, 16, 0].map(|shift| (completed.args[0] >> shift) as u16), completed.return_value)
    }
}
