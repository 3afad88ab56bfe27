//! Drivers for the tiles of an array, for every generation, over any [`Bus`](crate::bus::Bus).
//!
//! An [`Array`] hands out a [`Tile`], and that hands out a driver for each of its parts: [`Core`],
//! [`Memory`], [`Lock`], descriptor [`Slot`], [`Channel`] and [`Switch`]. Every value is checked
//! before a register is touched, and an [`Error`] names the tile, field, value and limit.
//!
//! These handles claim nothing. Where several users share an array, [`Resources`] hands the same
//! parts out as tokens, and [`Transfers`] holds each buffer for as long as a shim moves it.
//!
//! ```
//! use aie_hal::bus::Bus;
//! use aie_hal::tile::{Array, ChannelId, Descriptor, Error, Port, Xcvc1902};
//! use aie_hal::wait::NoWait;
//! use aie_hal::{Bytes, Col, Row, TileId};
//!
//! /// Receives a kilobyte from the south each time lock 0 says that the buffer is empty.
//! fn receive(array: &Array<Xcvc1902, impl Bus>) -> Result<(), Error> {
//!     let tile = array.tile(TileId::new(Col(6), Row(1)))?;
//!     let buffer = Descriptor::local(Bytes(0x1000), Bytes(1024));
//!     tile.slot(0)?.write(&buffer.acquiring(0, 0).releasing(0, 1).then(0))?;
//!     tile.switch().connect(Port::south(0), Port::dma(0))?;
//!     let channel = tile.channel(ChannelId::s2mm(0))?;
//!     channel.push(0, NoWait)?;
//!     channel.enable()
//! }
//! ```
//!
//! # Errors
//!
//! Every call here fails in the same ways, and only the last two can leave a register changed:
//!
//! | [`Error`] | When |
//! |---|---|
//! | [`NoSuchTile`](Error::NoSuchTile), [`Unsupported`](Error::Unsupported) | the tile does not exist, or lacks the part or the feature |
//! | [`OutOfRange`](Error::OutOfRange), [`Misaligned`](Error::Misaligned) | a value, an index or an address does not fit its field |
//! | [`Taken`](Error::Taken), [`NoFreeSlot`](Error::NoFreeSlot) and their kin | a pool has handed that resource out already |
//! | [`Timeout`](Error::Timeout) | the call's [`Wait`](crate::wait::Wait) ended first |
//! | [`Bus`](Error::Bus) | the bus failed, as when a recorder is full |

#[macro_use]
mod macros;

mod array;
mod chip;
mod dma;
mod error;
mod events;
mod generation;
#[doc(hidden)]
pub mod layout;
mod lock;
mod memory;
mod npi;
mod owned;
mod partition;
mod port;
mod processor;
mod reset;
mod shim;
mod snapshot;
mod switch;

pub use array::{Array, Tile};
pub use chip::{Chip, Compass, Description, Npu1, Npu2, TileKind, Xcvc1902, Xcve2802};
pub use dma::{
    Address, Axi, Axis, BufferB, Channel, ChannelConfig, ChannelFault, ChannelId, ChannelStall,
    ChannelStatus, Descriptor, Dimension, FinishOnTlast, Interleave, Iteration, LockUse,
    PacketHeader, Padding, Slot, Task, Ticket,
};
pub use error::{Awaited, Error, Field, Resource};
pub use events::{
    BroadcastSwitch, Combo, ComboLogic, Counter, Event, Module, ModuleKind, TraceMode,
};
pub use generation::{Generation, LockKind};
pub use lock::{Lock, LockAction, LockState};
pub use memory::Memory;
pub use npi::Npi;
pub use owned::{DmaBuffer, Holders, Owned, Partition, Refused, Resources, TilePool, Transfers};
pub use partition::InitOptions;
pub use port::{Port, Side, WireBundle};
pub use processor::{Core, CoreStall, CoreStatus};
pub use shim::{Shim, ShimLink, ShimRoutes};
pub use snapshot::{ChannelSnapshot, CoreSnapshot, Snapshot};
pub use switch::{PacketMaster, PacketRule, SlaveMode, Source, Switch};
