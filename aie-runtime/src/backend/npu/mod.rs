//! NPUs. They have no AQL queues: a driver loads a design, and a job is an instruction stream.

#[cfg(feature = "virtual")]
pub(crate) mod emulated;

use std::ops::Range;
use std::time::Duration;

use aie_hal::Col;
use aie_hal::tile::Description;

use crate::memory::Use;
use crate::queue::HostWork;
use crate::{Firmware, Result};
use aie_program::Instructions;
use aie_program::internal::Config;

pub(crate) trait Npu: Send + Sync {
    fn chip(&self) -> &'static Description;

    fn firmware(&self) -> Firmware;

    /// Sets up the columns of `config`, which are unloaded, and starts their cores.
    fn load(&self, config: &Config, timeout: Duration) -> Result<()>;

    /// Stops everything in `columns`, for certain.
    fn unload(&self, columns: Range<u8>) -> Result<()>;

    /// Checks a job for the design that starts at `first`, and returns the work that runs it.
    /// Stopping that work is left to [`unload`](Self::unload).
    fn job(
        &self,
        first: Col,
        stream: &Instructions,
        buffers: Vec<Use>,
    ) -> Result<Box<dyn HostWork>>;

    /// The model, which unlike a real NPU lets the host at its registers.
    #[cfg(feature = "virtual")]
    fn model(&self) -> Option<&std::sync::Mutex<aie_virtual::internal::Npu>> {
        None
    }
}
