//! The command processor's functions, as values that encode to and decode from agent-dispatch
//! packets.
//!
//! ```
//! use aie_hal::HostAddr;
//! use aie_hal::aql::command::{Command, Translate};
//!
//! let translate = Translate { address: HostAddr(0x7f00_0001_2340) };
//! let call = translate.encode();
//! assert_eq!((call.function, call.args[0]), (0x54, 0x7f00_0001_2340));
//! assert_eq!(Translate::decode(&call), Ok(translate));
//! ```
//!
//! Functions below 0x200 are the vendor's. Those from 0x200 up exist only where [`Features`] says
//! so, and those from [`FIRST_USER_FUNCTION`] up belong to users' firmware.

mod array;
mod check;
mod control;
mod info;
mod memory;
mod storage;
mod transfer;

pub use array::{
    Airbin, AirbinEntry, Configure, ConfigureSource, InitializeDevice, InitializeSegment, Lock,
    ReadRegister, TileRange, Transaction, WriteRegister, completes_in_slot,
};
pub use check::{CheckGuards, Guard};
pub use control::{Cancel, SetHeap, SetTiming};
pub use info::{Attribute, BuildId, Features, GetCapabilities, GetInfo, Hello, Translate};
pub use memory::{CopyBytes, CopyPlanned, Fill, FillPattern, Plan};
pub use storage::StorageBatch;
pub use transfer::{Channel, Engine, NdMemcpy, Owed, Progress, ReserveChannel, StopChannel};

use super::{AgentDispatch, Packet, Status};

/// The first function number that users' firmware may give a meaning.
pub const FIRST_USER_FUNCTION: u16 = 0x8000;

/// One function of the command processor, with its operands.
pub trait Command: Sized {
    /// The function's number.
    const FUNCTION: u16;

    /// The call, with no completion signal.
    fn encode(&self) -> AgentDispatch;

    /// Reads the operands of a call of [`FUNCTION`](Self::FUNCTION). Bits that the function does
    /// not define are ignored, since vendor hosts leave them uninitialised.
    ///
    /// # Errors
    /// The status with which the firmware refuses an operand that this type cannot hold.
    fn decode(call: &AgentDispatch) -> Result<Self, Status>;

    /// The call as a packet, with no completion signal.
    #[inline]
    fn packet(&self) -> Packet {
        self.encode().into()
    }
}

impl<C: Command> From<&C> for AgentDispatch {
    fn from(command: &C) -> Self {
        command.encode()
    }
}

/// A [`Command`] that leaves an answer in its ring slot.
///
/// Send one with [`Caller::query`](super::Caller::query), or with the runtime's `Device::query`. A
/// function of your own firmware answers by setting `Call::reply`, which arrives in the return field:
///
/// ```
/// use aie_hal::aql::command::{Command, FIRST_USER_FUNCTION, Query};
/// use aie_hal::aql::{AgentDispatch, Status};
///
/// struct Add(u64, u64);
///
/// impl Command for Add {
///     const FUNCTION: u16 = FIRST_USER_FUNCTION;
///
///     fn encode(&self) -> AgentDispatch {
///         AgentDispatch::new(Self::FUNCTION, [self.0, self.1, 0, 0])
///     }
///
///     fn decode(call: &AgentDispatch) -> Result<Self, Status> {
///         Ok(Self(call.args[0], call.args[1]))
///     }
/// }
///
/// impl Query for Add {
///     type Reply = u64;
///
///     fn reply(completed: &AgentDispatch) -> u64 {
///         completed.return_value
///     }
/// }
/// ```
pub trait Query: Command {
    /// The answer.
    type Reply;

    /// Reads the answer from the slot of a call that succeeded.
    fn reply(completed: &AgentDispatch) -> Self::Reply;
}

/// Byte `n` of an operand, least significant first.
#[inline]
const fn byte(operand: u64, n: u32) -> u8 {
    (operand >> (8 * n)) as u8
}

#[cfg(test)]
mod tests;
