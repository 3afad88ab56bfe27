//! Many register writes as one packet.

use aie_hal::Col;
use aie_hal::tile::{Array, Description};
use aie_hal::txn::Recorder;

use super::Device;
use crate::error::Result;

impl Device {
    /// Records the tile calls that `build` makes, and then carries them out: as one packet, or on
    /// the vendor's firmware as pipelined register packets. If `build` fails, nothing is written.
    ///
    /// Nothing can be read meanwhile. A call that waits is recorded as a poll, so give it
    /// [`NoWait`](aie_hal::wait::NoWait).
    ///
    /// # Errors
    /// The error of `build`. [`Error::Failed`](crate::Error::Failed) if the firmware refuses an
    /// access or a poll times out.
    pub fn configure<T>(
        &self,
        build: impl FnOnce(&Array<&'static Description, Recorder<Vec<u8>>>) -> Result<T>,
    ) -> Result<T> {
        let limit = self.scheduler().begin_call();
        crate::backend::configure(&**self.backend(), limit, build)
    }

    /// Carries out a saved transaction stream, with its first column at `column`. All of it is
    /// checked before the first write.
    ///
    /// # Errors
    /// [`Error::Transaction`](crate::Error::Transaction) if the stream is damaged. It also fails if
    /// the stream does not fit the array at that column, or a poll times out.
    pub fn run_transaction(&self, stream: &[u8], column: Col) -> Result<()> {
        let scheduler = self.scheduler();
        scheduler
            .with_room(|| self.backend().run_transaction(stream, column, scheduler.begin_call()))
    }
}
