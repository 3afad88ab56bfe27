//! Reading the guard words at the ends of cores' stacks.

use aie_hal::Bytes;
use aie_hal::bus::BusError;
use aie_hal::tile::{self, Array};
use aie_program::Symbol;
use aie_program::internal::GUARD_WORD;

use super::Backend;
use crate::error::{Error, Result};
use crate::sync::Limit;

/// The offset of the guard word of `stack`.
pub(super) fn guard_offset(stack: &Symbol) -> Bytes {
    Bytes(stack.offset.0 + stack.size.0 - 4)
}

/// Fails at the first of `stacks` whose guard is gone.
pub(crate) fn check_guards<'s>(
    backend: &dyn Backend,
    stacks: impl IntoIterator<Item = &'s Symbol>,
    limit: Limit,
) -> Result<()> {
    let registers = backend.registers(limit);
    let array = Array::new(backend.info().chip, &*registers);
    for stack in stacks {
        let mut word = [0; 4];
        array.tile(stack.tile)?.data_memory()?.read(guard_offset(stack), &mut word)?;
        if word != GUARD_WORD {
            let (tile, size) = (stack.tile, stack.size);
            return Err(Error::StackOverflow { stack: stack.name.clone(), tile, size });
        }
    }
    Ok(())
}

/// Whether `error` says that the device keeps its registers from the host.
pub(crate) fn is_hidden(error: &Error) -> bool {
    matches!(error, Error::Tile(tile::Error::Bus { cause: BusError::NoAccess, .. }))
}
