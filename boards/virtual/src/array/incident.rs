//! What silicon would swallow, or the model cannot do, kept for the diagnosis.

use std::fmt;
use std::ops::Range;

use aie_hal::tile::{ChannelId, Port};
use aie_hal::{DeviceAddr, TileId};
use serde::{Deserialize, Serialize};

use crate::remote::{self, Phrase};

/// A misuse of the hardware, or a use of something that is not modelled.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Incident {
    /// Where it happened; `None` for the blocks outside the array.
    #[serde(with = "remote::optional_tile")]
    pub tile: Option<TileId>,
    /// The kernel that caused it, where the design names one.
    pub kernel: Option<String>,
    /// What happened.
    pub cause: Cause,
    /// How often it happened.
    pub count: u32,
}

impl From<std::io::Error> for Incident {
    fn from(error: std::io::Error) -> Self {
        Self { tile: None, kernel: None, cause: Cause::Unreachable(error.to_string()), count: 1 }
    }
}

impl Incident {
    fn is_in(&self, columns: &Range<u8>) -> bool {
        self.tile.is_some_and(|tile| columns.contains(&tile.col.0))
    }
}

impl fmt::Display for Incident {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(tile) = self.tile {
            write!(f, "tile {tile}: ")?;
        }
        if let Some(kernel) = &self.kernel {
            write!(f, "kernel `{kernel}`: ")?;
        }
        self.cause.fmt(f)?;
        if self.count > 1 {
            write!(f, " ({} times)", self.count)?;
        }
        Ok(())
    }
}

impl std::error::Error for Incident {}

/// What an [`Incident`] is about.
///
/// A fault fails the jobs of the design in whose columns it happens. A note does not. A board keeps the
/// first 128 distinct faults and as many notes, until another design is loaded in those columns.
///
/// | Cause | Kind | What the model does next |
/// |---|---|---|
/// | `QueueOverflow` | fault | drops the task and sets the channel's overflow bit |
/// | `InvalidDescriptor`, `DmaOutOfRange`, `LockOutOfRange` | fault | halts the channel until it is reset, before the descriptor moves a word |
/// | `LockOverflow` | fault | leaves the lock as it was |
/// | `UnroutedPacket` | fault | leaves the packet at the port until a rule and an output exist |
/// | `BadControlPacket` | fault | skips to the end of the packet |
/// | `TransferRefused` | fault | stops the CDMA or PL DMA, with its error bit set |
/// | `NotModelled` | fault | stops the channel, stream or core that met the feature |
/// | `KernelFailed`, `CoreFault` | fault | halts the core, with its error-halt bit set |
/// | `StackOverflow` | fault | goes on, into whatever follows the stack. It is found from the stack pointer, for each stack with a guard |
/// | `StrayAccess` | fault | makes the store if there is memory there, and goes on |
/// | `Misaligned` | fault | rounds the address down, and goes on |
/// | `UndefinedValue`, `UnwrittenRead` | fault | goes on |
/// | `QueuedDescriptorRewritten` | fault | gives the task the new words |
/// | `ProtectedWrite` | fault | drops the write |
/// | `BusError` | fault | fails the access. On a card, the command processor would stop |
/// | `WriteWithClockOff` | fault | takes the write, as silicon would not |
/// | `LiveDescriptorRewritten` | note | the transfer in progress keeps the old words |
/// | `ClockOff` (a read), `Guess` | note | goes on |
///
/// A route that ends at a port that is off is no incident, since it may be completed later. Its
/// sender waits.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Cause {
    /// A task was pushed onto a full queue, and dropped.
    #[error("{channel} dropped descriptor {descriptor}: its queue already held four tasks")]
    QueueOverflow {
        /// The channel that owns the queue.
        #[serde(with = "remote::DmaChannel")]
        channel: ChannelId,
        /// The first descriptor of the lost task.
        descriptor: u8,
    },
    /// A channel came to a descriptor that is not marked valid, or that it cannot reach.
    #[error("{channel} stopped at descriptor {descriptor}, which is not valid for it")]
    InvalidDescriptor {
        /// The channel.
        #[serde(with = "remote::DmaChannel")]
        channel: ChannelId,
        /// The descriptor.
        descriptor: u8,
    },
    /// A descriptor changed before a channel had read it for a task, which so does something else.
    #[error("descriptor {descriptor} was rewritten while a task of {channel} had yet to read it")]
    #[non_exhaustive]
    QueuedDescriptorRewritten {
        /// The channel.
        #[serde(with = "remote::DmaChannel")]
        channel: ChannelId,
        /// The descriptor.
        descriptor: u8,
    },
    /// A descriptor changed while a channel worked from its own copy of it.
    #[error("descriptor {descriptor} was rewritten while {channel} was using it")]
    LiveDescriptorRewritten {
        /// The channel.
        #[serde(with = "remote::DmaChannel")]
        channel: ChannelId,
        /// The descriptor.
        descriptor: u8,
    },
    /// A transfer reached for an address with no memory behind it.
    #[error(
        "{channel} stopped at a transfer from address {address:#x} on, and finds no memory for some of it"
    )]
    DmaOutOfRange {
        /// The channel.
        #[serde(with = "remote::DmaChannel")]
        channel: ChannelId,
        /// Its start, in bytes: a device address on a shim, else as the descriptor counts it.
        address: u64,
    },
    /// A descriptor names a lock of a neighbour that does not exist.
    #[error("{channel} stopped at lock {lock}, which it cannot reach")]
    LockOutOfRange {
        /// The channel.
        #[serde(with = "remote::DmaChannel")]
        channel: ChannelId,
        /// The lock, as the descriptor numbers it.
        lock: u8,
    },
    /// A release would have taken a counting lock out of its range, and was ignored.
    #[error("lock {lock} cannot take the value {value}")]
    LockOverflow {
        /// The lock.
        lock: u8,
        /// What it would have held.
        value: i16,
    },
    /// A packet waits at a switch port that has no rule, or no output, for it.
    #[error("packet {id} has no route from switch input {port}")]
    UnroutedPacket {
        /// The input.
        #[serde(with = "remote::switch_port")]
        port: Port,
        /// The packet's id.
        id: u8,
    },
    /// A control packet was dropped.
    #[error("a control packet was dropped: {0}")]
    BadControlPacket(#[serde(deserialize_with = "remote::phrase")] Phrase),
    /// A register was read while the column's clock was off.
    #[error("read while its column's clock was off")]
    ClockOff,
    /// A register was written while the column's clock was off, which silicon would not take.
    #[error("written while its column's clock was off")]
    WriteWithClockOff,
    /// The CDMA or the PL DMA refused a transfer.
    #[error("the {engine} refused address {address}: {why}")]
    #[non_exhaustive]
    TransferRefused {
        /// `CDMA` or `PL DMA`.
        #[serde(deserialize_with = "remote::phrase")]
        engine: Phrase,
        /// The address at fault.
        #[serde(with = "remote::Address")]
        address: DeviceAddr,
        /// What is wrong with it.
        #[serde(deserialize_with = "remote::phrase")]
        why: Phrase,
    },
    /// Data or code needs a feature that the model lacks. The unit that met it has stopped.
    #[error("{0} is not modelled")]
    NotModelled(String),
    /// A host did something that goes wrong on the vendor's firmware.
    #[error("the vendor's firmware {0}")]
    BrokenHostRule(String),
    /// A Rust kernel returned an error or panicked.
    #[error("the kernel failed: {0}")]
    KernelFailed(String),
    /// A core stopped at something it cannot execute.
    #[error("the core stopped: {0}")]
    CoreFault(String),
    /// A core stored outside its memories, or where its kernel may not write, and went on.
    #[error("the instruction at {pc:#x} stored to {address:#x}, {place}")]
    #[non_exhaustive]
    StrayAccess {
        /// The program address of the instruction.
        pc: u32,
        /// The data address.
        address: u32,
        /// Where that is, by the nearest argument if there is one.
        place: String,
    },
    /// A core loaded from outside its memories or its kernel's regions, or what nothing has
    /// written, and the value made a difference. A load whose value is dropped is no incident.
    #[error("the instruction at {pc:#x} loaded {address:#x}, {place}, and the value {effect}")]
    #[non_exhaustive]
    UndefinedValue {
        /// The program address of the load.
        pc: u32,
        /// The data address.
        address: u32,
        /// Where that is, by the nearest argument if there is one.
        place: String,
        /// What became of the value.
        effect: String,
    },
    /// A core's address was no multiple of the size of its access. It was rounded down.
    #[error(
        "the instruction at {pc:#x} accessed {address:#x}, {place}, which is not aligned to {bytes} bytes"
    )]
    #[non_exhaustive]
    Misaligned {
        /// The program address of the instruction.
        pc: u32,
        /// The data address.
        address: u32,
        /// The alignment that it needs.
        bytes: u32,
        /// Where that is, by the nearest argument if there is one.
        place: String,
    },
    /// A channel or a Rust kernel read tile memory that nothing has written since the design was
    /// loaded. For a channel it counts once the words leave the array, or a core uses them.
    #[error("{reader} read offset {offset:#x} of tile {memory}, which nothing has written")]
    UnwrittenRead {
        /// The channel and its descriptor, or the kernel.
        reader: String,
        /// The tile whose memory it is.
        #[serde(with = "remote::Tile")]
        memory: TileId,
        /// The first such byte.
        offset: u32,
    },
    /// A core moved its stack pointer past the end of its stack, and went on.
    #[error(
        "`{stack}` overflowed: the instruction at {pc:#x} made it {needed} bytes, and it has {size}"
    )]
    #[non_exhaustive]
    StackOverflow {
        /// The stack's name.
        stack: String,
        /// The program address of the instruction.
        pc: u32,
        /// The bytes in use.
        needed: u32,
        /// The bytes reserved.
        size: u32,
    },
    /// The model of a board in another process could not be asked.
    #[error("{0}")]
    Unreachable(String),
    /// A result rests on behaviour that no source documents.
    #[error("the model relied on a guess: {0}")]
    Guess(String),
    /// A hardware loop is set up too late for a real core, as release 0.1.0 assembled short ones.
    /// The model runs it all the same.
    #[error("a real core could not run this loop, so build the design again: {0}")]
    ShortLoop(String),
    /// A protected register was written while the NPI had it closed, and kept its value.
    #[error("register {offset:#x} ignored a write: it is protected, and the NPI has not opened it")]
    #[non_exhaustive]
    ProtectedWrite {
        /// The register.
        offset: u32,
    },
    /// An offset with no register was accessed while the shims passed bus errors on. On a card,
    /// that stops the command processor.
    #[error("offset {offset:#x} has no register, and answered with a bus error")]
    #[non_exhaustive]
    BusError {
        /// The offset.
        offset: u32,
    },
}

impl Cause {
    /// Whether it stops a unit or makes a result wrong. Working designs cause some of the others.
    pub const fn is_fault(&self) -> bool {
        !matches!(
            self,
            Self::LiveDescriptorRewritten { .. }
                | Self::ClockOff
                | Self::Guess(_)
                | Self::ShortLoop(_)
        )
    }

    /// Whether it comes from the code of its tile's core.
    pub(super) const fn is_of_core(&self) -> bool {
        matches!(
            self,
            Self::KernelFailed(_)
                | Self::CoreFault(_)
                | Self::StrayAccess { .. }
                | Self::UndefinedValue { .. }
                | Self::Misaligned { .. }
                | Self::StackOverflow { .. }
        )
    }
}

/// A bit for each column that has a fault, and the top bit if there is any incident at all.
#[derive(Clone, Copy, Default)]
pub(crate) struct Summary(pub(crate) u64);

impl Summary {
    const ANY: u8 = 63;

    fn with(self, incident: &Incident) -> Self {
        let col = incident.tile.filter(|_| incident.cause.is_fault()).map(|tile| tile.col.0);
        Self(self.0 | 1 << Self::ANY | col.map_or(0, |col| 1 << col))
    }

    #[inline]
    pub(crate) fn has_faults(self, columns: Range<u8>) -> bool {
        let below = |col: u8| (1u64 << col.min(Self::ANY)) - 1;
        self.0 & below(columns.end) & !below(columns.start) != 0
    }
}

/// The first distinct incidents. Faults and the rest have a limit each, so that harmless ones
/// cannot crowd out the one that matters. A column's first fault is always kept.
#[derive(Default)]
pub(crate) struct Incidents {
    list: Vec<Incident>,
    summary: Summary,
    /// Is told of a new summary at once, and so before whatever the incident goes on to affect.
    pub(crate) publish: Option<Box<dyn Fn(Summary) + Send>>,
}

impl Incidents {
    const LIMIT: usize = 128;

    #[cold]
    pub(crate) fn record(&mut self, tile: Option<TileId>, cause: Cause) {
        self.add(Incident { tile, kernel: None, cause, count: 1 });
    }

    #[cold]
    pub(crate) fn add(&mut self, incident: Incident) {
        let Incident { tile, cause, .. } = &incident;
        if let Some(known) = self.list.iter_mut().find(|i| i.tile == *tile && i.cause == *cause) {
            known.count = known.count.saturating_add(1);
            return;
        }
        let alike = self.list.iter().filter(|i| i.cause.is_fault() == cause.is_fault()).count();
        if alike < Self::LIMIT || self.summary.with(&incident).0 != self.summary.0 {
            self.list.push(incident);
            self.summarise();
        }
    }

    fn summarise(&mut self) {
        self.summary = self.list.iter().fold(Summary::default(), Summary::with);
        if let Some(publish) = &self.publish {
            publish(self.summary);
        }
    }

    pub(crate) fn faults(&self, columns: Range<u8>) -> Vec<Incident> {
        if !self.summary.has_faults(columns.clone()) {
            return Vec::new();
        }
        let faults = self.list.iter().filter(|i| i.cause.is_fault() && i.is_in(&columns));
        faults.cloned().collect()
    }

    pub(crate) fn forget(&mut self, columns: Range<u8>) {
        self.list.retain(|incident| !incident.is_in(&columns));
        self.summarise();
    }

    pub(crate) fn as_slice(&self) -> &[Incident] {
        &self.list
    }

    pub(crate) fn take(&mut self) -> Vec<Incident> {
        let list = std::mem::take(&mut self.list);
        self.summarise();
        list
    }
}
