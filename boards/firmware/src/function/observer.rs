//! What the observer's queue may do: only what changes nothing.

use aie_hal::aql::command::{BuildId, Command, GetInfo, Hello, Progress, ReadRegister, Translate};
use aie_hal::aql::{Packet, Status};

use crate::Board;

/// Refuses every function that is not known to be harmless.
#[inline(always)]
pub(crate) fn permit<B: Board>(_: &B, packet: Packet) -> Result<(), Status> {
    let Some(function) = super::of(packet) else { return Ok(()) };
    let harmless = match function {
        ReadRegister::FUNCTION => {
            !B::CHIP.read_has_effect(super::operands::<ReadRegister>(packet)?.address)
        }
        BuildId::FUNCTION
        | GetInfo::FUNCTION
        | Hello::FUNCTION
        | Progress::FUNCTION
        | Translate::FUNCTION => true,
        _ => false,
    };
    if harmless { Ok(()) } else { Err(Status::READ_ONLY) }
}
