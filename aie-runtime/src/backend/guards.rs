//! Reading the guard words at the ends of cores' stacks.

use aie_hal::Bytes;
use aie_hal::bus::BusError;
use aie_hal::tile::{self, Array};
use aie_program::Symbol;
use aie_program::internal::{Config, GUARD_WORD, RECORD_BYTES};
use zerocopy::IntoBytes;

use super::Backend;
use crate::error::{Error, Result};
use crate::sync::Limit;

/// The offset of the guard word of `stack`.
pub(super) fn guard_offset(stack: &Symbol) -> Bytes {
    Bytes(stack.offset.0 + stack.size.0 - 4)
}

/// Fails at the first of `stacks`, which are those of `design`, whose guard is gone.
pub(crate) fn check_guards<'s>(
    backend: &dyn Backend,
    design: &Config,
    stacks: impl IntoIterator<Item = &'s Symbol>,
    limit: Limit,
) -> Result<()> {
    let registers = backend.registers(limit);
    let array = Array::new(backend.info().chip, &*registers);
    for stack in stacks {
        let (memory, mut word) = (array.tile(stack.tile)?.data_memory()?, [0; 4]);
        memory.read(guard_offset(stack), &mut word)?;
        if word == GUARD_WORD {
            continue;
        }
        let (tile, size, mut record) = (stack.tile, stack.size, [0u32; 2]);
        if let Some(start) = size.0.checked_sub(RECORD_BYTES.into()) {
            memory.read(Bytes(stack.offset.0 + start), record.as_mut_bytes())?;
        }
        return Err(match design.failure(stack, record) {
            Some((kernel, message)) => Error::KernelFailed { kernel, tile, message },
            None => Error::StackOverflow { stack: stack.name.clone(), tile, size },
        });
    }
    Ok(())
}

/// Whether `error` says that the device keeps its registers from the host.
pub(crate) fn is_hidden(error: &Error) -> bool {
    matches!(error, Error::Tile(tile::Error::Bus { cause: BusError::NoAccess, .. }))
}
