//! AQL: the packets, queues and signals through which a host gives work to a command processor.

pub mod bram;
pub mod command;
mod packet;
mod shape;
mod status;

pub use packet::{
    AgentDispatch, Barrier, Decoded, FenceScope, Header, KernelDispatch, Packet, PacketType,
    SignalHandle,
};
pub use shape::{Dimension, NdShape};
pub use status::Status;
