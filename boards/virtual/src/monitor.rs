//! What a runtime tells a model, and asks of it, beyond its registers.

use std::io;
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use aie_hal::TileId;
use serde::{Deserialize, Serialize};

use crate::npu::Npu;
use crate::{Incident, remote};

/// A model's checks, wherever it runs. Only a board in another process gives errors.
pub trait Monitor: Send + Sync {
    /// Forgets the incidents of `columns`, and checks the design that is about to start there. Call
    /// it at each load, after the last design has stopped and before anything is written.
    fn watch(&self, columns: Range<u8>, watch: &Watch) -> io::Result<()>;

    /// The incidents in `columns` that make a job's result wrong, until the next
    /// [`watch`](Self::watch). A fault shows here before any completion that follows it. With no
    /// fault this is one load.
    fn faults(&self, columns: Range<u8>) -> io::Result<Vec<Incident>>;

    /// All incidents, oldest first.
    fn incidents(&self) -> io::Result<Vec<Incident>>;
}

/// What a design's cores may do.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Watch {
    /// At most one for each core.
    pub stacks: Vec<WatchedStack>,
    /// At most one for each core.
    pub kernels: Vec<WatchedKernel>,
    /// The same design starts again with its data. Otherwise all memory counts as unwritten.
    pub keeps_data: bool,
}

/// The stack of a core, which it may always use.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WatchedStack {
    /// The core, whose own memory holds it.
    #[serde(with = "remote::Tile")]
    pub tile: TileId,
    /// What errors call it.
    pub name: String,
    /// Offsets in that memory.
    pub bytes: Range<u32>,
}

/// The kernel of a core.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WatchedKernel {
    /// The core.
    #[serde(with = "remote::Tile")]
    pub tile: TileId,
    /// What errors call it.
    pub name: String,
    /// All the memory that it may use, beside its stack. `None` allows all that it reaches.
    pub regions: Option<Vec<WatchedRegion>>,
}

/// Memory that a kernel may use.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WatchedRegion {
    /// What errors call it, such as "argument 1 (`y`)".
    pub name: String,
    /// The tile whose data memory holds it.
    #[serde(with = "remote::Tile")]
    pub tile: TileId,
    /// Offsets in that memory.
    pub bytes: Range<u32>,
    /// Whether the kernel may store there.
    pub writable: bool,
}

impl Monitor for Mutex<Npu> {
    fn watch(&self, columns: Range<u8>, watch: &Watch) -> io::Result<()> {
        self.lock().unwrap_or_else(PoisonError::into_inner).platform().watch(columns, watch);
        Ok(())
    }

    fn faults(&self, columns: Range<u8>) -> io::Result<Vec<Incident>> {
        Ok(self.lock().unwrap_or_else(PoisonError::into_inner).platform().faults(columns))
    }

    fn incidents(&self) -> io::Result<Vec<Incident>> {
        Ok(self.lock().unwrap_or_else(PoisonError::into_inner).platform().incidents().to_vec())
    }
}
