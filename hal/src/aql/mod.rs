//! AQL: the packets, queues and signals through which a host gives work to a command processor.
//!
//! A [`Ring`] shares one [`RawQueue`] between producers, [`command`] builds the packets, and a
//! [`Signal`] counts their completions. [`Caller`] joins the three for one packet at a time; the
//! [`mem`](crate::mem) module shows it in use. [`protocol`] describes the bytes on the wire.

pub mod bram;
mod caller;
pub mod command;
mod packet;
#[doc = include_str!("protocol.md")]
pub mod protocol {}
mod queue;
mod ring;
mod shape;
mod signal;
mod status;
mod translate;

pub use caller::{CallError, Caller};
pub use packet::{
    AgentDispatch, Barrier, Decoded, FenceScope, Header, KernelDispatch, Packet, PacketType,
    SignalHandle,
};
pub use queue::{MappedQueue, QueueError, RawQueue};
pub use ring::{Replies, Reservation, Ring, RingCounts};
pub use shape::{Dimension, NdShape};
pub use signal::{Condition, PoolSignal, Signal};
pub use status::{Status, Turn};
