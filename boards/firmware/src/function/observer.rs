//! What the observer's queue may do: only what changes nothing.

use aie_hal::aql::command::{BuildId, Command, GetInfo, Hello, Progress, ReadRegister, Translate};
use aie_hal::aql::{Decoded, Status};

use crate::array::CHIP;

/// Refuses every function that is not known to be harmless.
#[cold]
pub(crate) fn permit(packet: Decoded) -> Result<(), Status> {
    let Decoded::AgentDispatch(call) = packet else { return Ok(()) };
    let harmless = match call.function {
        ReadRegister::FUNCTION => !CHIP.read_has_effect(ReadRegister::decode(&call)?.address),
        BuildId::FUNCTION
        | GetInfo::FUNCTION
        | Hello::FUNCTION
        | Progress::FUNCTION
        | Translate::FUNCTION => true,
        _ => false,
    };
    if harmless { Ok(()) } else { Err(Status::READ_ONLY) }
}
