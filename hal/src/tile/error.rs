//! What the tile drivers refuse, and why.

use core::fmt;

use super::{ChannelFault, ChannelId, Holders, Port, ShimLink, Side};
use crate::bus::BusError;
use crate::{Bytes, DeviceAddr, TileId};

/// Why a tile operation failed. When a value is refused, no register has been touched.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Error {
    /// The tile lies outside the array.
    #[error("there is no tile {tile}: the array's {exceeded} is {count}")]
    NoSuchTile {
        /// The tile asked for.
        tile: TileId,
        /// [`Field::Columns`] or [`Field::Rows`].
        exceeded: Field,
        /// How many of those the array has.
        count: u8,
    },
    /// This kind of tile, in this generation, lacks the feature.
    #[error("tile {tile} has no {feature}")]
    Unsupported {
        /// The tile addressed.
        tile: TileId,
        /// What it lacks.
        feature: Field,
    },
    /// A value does not fit its field, or an index is past the last of its kind.
    #[error("tile {tile}: {field} is {value}, outside {min}..={max}")]
    OutOfRange {
        /// The tile addressed.
        tile: TileId,
        /// What the value was for.
        field: Field,
        /// The value refused.
        value: u64,
        /// The lowest legal value.
        min: u32,
        /// The highest legal value.
        max: u64,
    },
    /// An address or a size is not a multiple of what the hardware counts in.
    #[error("tile {tile}: {field} is {value:#x}, not a multiple of {alignment}")]
    Misaligned {
        /// The tile addressed.
        tile: TileId,
        /// What the value was for.
        field: Field,
        /// The value refused.
        value: u64,
        /// What it must be a multiple of.
        alignment: u32,
    },
    /// A lock cannot take this value.
    #[error("tile {tile}: lock value is {value}, outside {min}..={max}")]
    LockValue {
        /// The tile addressed.
        tile: TileId,
        /// The value refused.
        value: i8,
        /// The lowest legal value.
        min: i8,
        /// The highest legal value.
        max: i8,
    },
    /// An AIE1 descriptor has room for only one lock's number.
    #[error("tile {tile}: an AIE1 descriptor cannot acquire lock {acquire} and release {release}")]
    TwoLocks {
        /// The tile addressed.
        tile: TileId,
        /// The lock to acquire.
        acquire: u8,
        /// The lock to release.
        release: u8,
    },
    /// Padding needs to know where its dimension, and each one inside it, ends.
    #[error("tile {tile}: padding needs a wrap on dimension {dimension}")]
    PaddingWithoutWrap {
        /// The tile addressed.
        tile: TileId,
        /// The dimension without a wrap; 0 is the innermost.
        dimension: u8,
    },
    /// The channel cannot run this descriptor.
    #[error("tile {tile}: {channel} reaches descriptors {first}..={last}, not {descriptor}")]
    Unreachable {
        /// The tile addressed.
        tile: TileId,
        /// The channel.
        channel: ChannelId,
        /// The descriptor refused.
        descriptor: u8,
        /// The first that the channel reaches.
        first: u8,
        /// The last that it reaches.
        last: u8,
    },
    /// The task queue stayed full. The task was not pushed.
    #[error("tile {tile}: the task queue of {channel} is full")]
    QueueFull {
        /// The tile addressed.
        tile: TileId,
        /// The channel.
        channel: ChannelId,
    },
    /// The switch has no such port.
    #[error("tile {tile} has no {side} port {port}; that bundle has {count}")]
    NoSuchPort {
        /// The tile addressed.
        tile: TileId,
        /// The side of the switch.
        side: Side,
        /// The port refused.
        port: Port,
        /// How many ports its bundle has.
        count: u8,
    },
    /// The switch has no wire between these ports.
    #[error("tile {tile} cannot join slave {slave} to master {master}")]
    CannotJoin {
        /// The tile addressed.
        tile: TileId,
        /// The port that data would enter by.
        slave: Port,
        /// The port that it would leave by.
        master: Port,
    },
    /// A shim's south port cannot be linked this way.
    #[error("tile {tile}: {side} port south {port} cannot be linked to the {link}")]
    CannotLink {
        /// The tile addressed.
        tile: TileId,
        /// The side of the switch.
        side: Side,
        /// The south port's index.
        port: u8,
        /// The link refused.
        link: ShimLink,
    },
    /// A packet rule wants a bit that its mask hides.
    #[error("tile {tile}: packet id {id} has bits outside mask {mask}, so the rule never matches")]
    DeadRule {
        /// The tile addressed.
        tile: TileId,
        /// The rule's id.
        id: u8,
        /// The rule's mask.
        mask: u8,
    },
    /// Reading this register would change the tile's state.
    #[error("tile {tile}: reading offset {offset:#x} has a side effect")]
    ReadHasEffect {
        /// The tile addressed.
        tile: TileId,
        /// The register's offset.
        offset: u32,
    },
    /// Someone else has this token.
    #[error("tile {tile}: {resource} is already taken")]
    Taken {
        /// The tile addressed; for a column, its shim.
        tile: TileId,
        /// What was asked for.
        resource: Resource,
    },
    /// No run of free columns is long enough.
    #[error("no {count} free columns lie side by side among the array's {columns}")]
    NoFreeColumns {
        /// How many were asked for.
        count: u8,
        /// The array's width.
        columns: u8,
    },
    /// Every lock of the tile is taken.
    #[error("tile {tile}: all {size} locks are taken")]
    NoFreeLock {
        /// The tile addressed.
        tile: TileId,
        /// How many it has.
        size: u8,
    },
    /// Every slot that the channel reaches is taken.
    #[error(
        "tile {tile}: all {size} descriptors that {channel} reaches, from {first} on, are taken: \
         {holders}"
    )]
    NoFreeSlot {
        /// The tile addressed.
        tile: TileId,
        /// The channel that needs one.
        channel: ChannelId,
        /// The first slot that it reaches.
        first: u8,
        /// How many it reaches.
        size: u8,
        /// The channels that they were taken for.
        holders: Holders,
    },
    /// A transfer was given a slot of another tile or another array.
    #[error("tile {tile}: the descriptor slot is not its own, but from the pool of tile {owner}")]
    ForeignSlot {
        /// The channel's tile.
        tile: TileId,
        /// The slot's tile.
        owner: TileId,
    },
    /// A transfer's descriptor leaves its buffer.
    #[error("tile {tile}: the descriptor spans {len} from {start}, which leaves its buffer")]
    OutsideBuffer {
        /// The tile addressed.
        tile: TileId,
        /// The descriptor's address.
        start: DeviceAddr,
        /// How far it reaches from there.
        len: Bytes,
    },
    /// The channel reports an error.
    #[error("tile {tile}: {channel} failed: {fault}")]
    ChannelFailed {
        /// The tile addressed.
        tile: TileId,
        /// The channel.
        channel: ChannelId,
        /// What it reports.
        fault: ChannelFault,
    },
    /// The channel's transfers must be aborted before it is used again.
    #[error("tile {tile}: {channel} is out of use until its transfers are aborted")]
    Aborting {
        /// The tile addressed.
        tile: TileId,
        /// The channel.
        channel: ChannelId,
    },
    /// A transaction waits for a task-complete token that none of its tasks issues.
    #[error("tile {tile}: {channel} is awaited more often than its tasks issue tokens")]
    NoToken {
        /// The tile awaited.
        tile: TileId,
        /// The channel awaited.
        channel: ChannelId,
    },
    /// A wait ended first.
    #[error("tile {tile}: timed out waiting for {awaited}")]
    Timeout {
        /// The tile addressed.
        tile: TileId,
        /// What did not happen.
        awaited: Awaited,
    },
    /// The bus failed. Part of the operation may have happened.
    #[error("tile {tile}: {cause}")]
    Bus {
        /// The tile addressed.
        tile: TileId,
        /// What the bus said.
        cause: BusError,
    },
}

/// What a wait was for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Awaited {
    /// The core's program to end.
    CoreDone,
    /// The core to be disabled.
    CoreDisabled,
    /// A request to this lock to be granted.
    Lock(u8),
    /// This channel to finish its tasks.
    ChannelIdle(ChannelId),
    /// The oldest transfer of this channel to finish.
    Transfer(ChannelId),
    /// A memory to finish clearing itself.
    MemoryCleared,
}

impl fmt::Display for Awaited {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::CoreDone => f.write_str("the core to finish"),
            Self::CoreDisabled => f.write_str("the core to be disabled"),
            Self::Lock(lock) => write!(f, "lock {lock}"),
            Self::ChannelIdle(channel) => write!(f, "{channel} to finish"),
            Self::Transfer(channel) => write!(f, "a transfer on {channel}"),
            Self::MemoryCleared => f.write_str("its memory to be cleared"),
        }
    }
}

/// Something that is handed out as a token.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Resource {
    /// A whole column.
    Column,
    /// A tile's pool.
    Pool,
    /// This descriptor slot.
    Slot(u8),
    /// This lock.
    Lock(u8),
    /// This channel.
    Channel(ChannelId),
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Column => f.write_str("its column"),
            Self::Pool => f.write_str("its pool"),
            Self::Slot(index) => write!(f, "descriptor {index}"),
            Self::Lock(index) => write!(f, "lock {index}"),
            Self::Channel(channel) => channel.fmt(f),
        }
    }
}

macro_rules! fields {
    ($($name:ident => $text:literal,)*) => {
        /// The value or the feature that an [`Error`] is about.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[cfg_attr(feature = "defmt", derive(defmt::Format))]
        #[non_exhaustive]
        pub enum Field {
            $(#[doc = concat!("The ", $text, ".")] $name,)*
        }

        display_as!(Field { $($name => $text),* });
    };
}

fields! {
    Core => "core",
    DoneEvent => "need of a done event",
    Cascade => "choice of cascade direction",
    DataMemory => "data memory",
    Offset => "offset",
    End => "end of the range in bytes",
    Lock => "lock",
    LockValue => "settable lock value",
    LockWithoutValue => "lock request without a value",
    Dma => "DMA engine",
    Descriptor => "descriptor",
    NextDescriptor => "next descriptor",
    LocalAddress => "local buffer address",
    ExternalAddress => "external buffer address",
    LengthBytes => "length in bytes",
    LengthWords => "length in words",
    PacketId => "packet id",
    PacketKind => "packet type",
    Axi => "AXI interface",
    AxiSmid => "AXI stream id",
    AxiBurst => "AXI burst length in beats",
    AxiQos => "AXI quality of service",
    AxiCache => "AXI cache attribute",
    Dimensions => "number of dimensions",
    Stride => "stride in words",
    Wrap => "wrap",
    OutermostWrap => "wrap of the outermost dimension",
    Strides => "strided dimensions; on AIE1 use `axes`",
    Iteration => "descriptor iteration",
    IterationStride => "iteration stride in words",
    IterationWrap => "iteration wrap",
    IterationCurrent => "current iteration",
    Padding => "padding",
    PadValue => "pad value",
    Compression => "compression",
    OutOfOrder => "out-of-order mode for this channel",
    OutOfOrderId => "out-of-order id",
    SuppressTlast => "TLAST suppression",
    Axes => "X and Y addressing",
    AxisOffset => "axis offset in words",
    AxisWrap => "axis wrap",
    AxisIncrement => "axis increment",
    BufferB => "buffer B",
    FifoCounter => "FIFO counter",
    Interleave => "interleaving",
    InterleaveCount => "interleave count",
    InterleavePointer => "interleave pointer",
    Channel => "channel",
    ChannelEnable => "channel enable bit",
    ChannelReset => "channel reset bit",
    ChannelPause => "channel pause bit",
    ChannelConfig => "channel configuration",
    FinishOnTlast => "finish-on-TLAST mode for this channel",
    Repeat => "repeat count",
    Token => "task-complete token",
    Arbiter => "arbiter",
    Select => "master select",
    SelectMask => "master select mask",
    RuleSlot => "rule slot",
    RuleMask => "rule mask",
    ShimMux => "shim multiplexer",
    ShimResetEnable => "shim reset enable",
    Module => "such module",
    Event => "event",
    Counter => "performance counter",
    BroadcastChannel => "broadcast channel",
    BroadcastSwitchB => "broadcast switch B in this module",
    EventPortSlot => "port event slot",
    TraceSlot => "trace slot",
    TraceMode => "trace mode in this module",
    Columns => "number of columns",
    Rows => "number of rows",
    PartitionColumn => "column within the partition",
    ChainInTransfer => "next descriptor in an owned transfer",
    SnapshotWords => "number of snapshot words",
}

/// Checks values on behalf of one tile.
#[derive(Clone, Copy)]
pub(super) struct Check(pub(super) TileId);

impl Check {
    #[inline]
    pub(super) fn range(self, field: Field, value: u64, min: u32, max: u64) -> Result<(), Error> {
        if value < min.into() || value > max {
            core::hint::cold_path();
            return Err(Error::OutOfRange { tile: self.0, field, value, min, max });
        }
        Ok(())
    }

    /// Checks that `index` names one of `count` things; there must be at least one.
    #[inline]
    pub(super) fn index(self, field: Field, index: u8, count: u8) -> Result<(), Error> {
        self.range(field, index.into(), 0, u64::from(count) - 1)
    }

    #[inline]
    pub(super) fn aligned(self, field: Field, value: u64, alignment: u32) -> Result<(), Error> {
        if value & u64::from(alignment - 1) != 0 {
            core::hint::cold_path();
            return Err(Error::Misaligned { tile: self.0, field, value, alignment });
        }
        Ok(())
    }

    /// Checks that the `len` bytes at `start` lie within `size`.
    #[inline]
    pub(super) fn within(self, start: u64, len: u64, size: u64) -> Result<(), Error> {
        self.range(Field::End, start.saturating_add(len), 0, size)
    }

    #[inline]
    pub(super) fn has<T>(self, feature: Field, part: Option<T>) -> Result<T, Error> {
        part.ok_or_else(|| {
            core::hint::cold_path();
            Error::Unsupported { tile: self.0, feature }
        })
    }

    #[inline]
    pub(super) fn supports(self, feature: Field, present: bool) -> Result<(), Error> {
        self.has(feature, present.then_some(()))
    }
}
