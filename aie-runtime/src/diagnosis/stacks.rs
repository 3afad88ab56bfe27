//! The guard word at the end of a core's stack. The linker sets it wherever it knows that end.

use crate::device::Shared;
use crate::{Design, Error, Result};
use aie_program::Symbol;
use aie_program::internal::GUARD_WORD;

impl Shared {
    /// Fails if the guard of `stack` is gone.
    pub(super) fn check_guard(&self, stack: &Symbol) -> Result<()> {
        // What a failure has reset is about to be loaded again, and may hold anything.
        if self.jobs.is_spoiled(crate::job::column_bits(stack.tile.col, 1)) {
            return Ok(());
        }
        let (mut word, last) = ([0; 4], aie_hal::Bytes(stack.offset.0 + stack.size.0 - 4));
        self.array().tile(stack.tile)?.data_memory()?.read(last, &mut word)?;
        if word == GUARD_WORD {
            return Ok(());
        }
        Err(Error::StackOverflow { stack: stack.name.clone(), tile: stack.tile, size: stack.size })
    }
}

impl Design {
    /// Reads the guard word at the end of each stack whose size the program states.
    ///
    /// [`unload`](Self::unload) and [`wait_until_done`](Self::wait_until_done) do this too, and so
    /// does the diagnosis of a late job. A job that completes does not, since each read is a round
    /// trip to the device.
    ///
    /// # Errors
    /// [`Error::StackOverflow`], until the design is loaded again. [`Error::Unsupported`] if there
    /// are guards and the device does not show its tiles' memories.
    pub fn check_stacks(&self) -> Result<()> {
        let device = &self.device().shared;
        match self.config.guarded_stacks().try_for_each(|stack| device.check_guard(stack)) {
            Err(error) if super::is_out_of_sight(&error) => {
                Err(Error::Unsupported("the driver does not show the stacks' guard words".into()))
            }
            outcome => outcome,
        }
    }
}
