//! DMA engines: buffer descriptors, the slots that hold them, and the channels that run them.

mod channel;
mod decode;
mod descriptor;
mod encode;
mod slot;
mod status;
mod token;

pub use channel::{Channel, ChannelConfig, ChannelId, FinishOnTlast, Task};
pub use descriptor::{
    Address, Axi, Axis, BufferB, Descriptor, Dimension, Interleave, Iteration, LockUse,
    PacketHeader, Padding,
};
pub use slot::Slot;
pub use status::{ChannelFault, ChannelStall, ChannelStatus};
pub use token::Ticket;
