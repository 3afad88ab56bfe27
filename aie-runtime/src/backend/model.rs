//! What a virtual device offers beyond a real one.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use aie_hal::TileId;
use aie_hal::tile::ChannelId;
use aie_program::internal::Config;

use crate::error::{Error, Result};
use crate::memory::Backing;

/// What a turn of the device achieved.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Motion {
    /// Something moved.
    Moved,
    /// Nothing that the host can see, but the device runs by itself or has a timer going.
    Unknown,
    /// Nothing, and nothing will until the host acts.
    Still,
}

/// What the array's cores, locks and channels did.
#[derive(Debug, Default)]
pub(crate) struct Timeline {
    /// The name of each track, and its spans.
    pub(crate) tracks: Vec<(String, Vec<Span>)>,
    /// How many events did not fit.
    pub(crate) overrun: u64,
    /// Whether times are cycles, and not the work of the model.
    pub(crate) has_cycles: bool,
}

#[derive(Debug)]
pub(crate) struct Span {
    pub(crate) name: String,
    pub(crate) time: Range<u64>,
}

/// A simulator, in this process or in one that serves a board.
pub(crate) trait Model: Any + Send + Sync {
    fn run(&self) -> Motion;

    /// Whether its cores can run Rust functions.
    fn runs_functions(&self) -> bool;

    /// Forgets what happened in the columns of `design`, and has its cores watched for faults and
    /// given their Rust functions. With `keeps_data`, memory that was written still counts as such.
    fn attach(&self, design: &Config, keeps_data: bool) -> Result<()>;

    /// Takes the Rust functions of `design` from their cores.
    fn detach(&self, design: &Config) -> Result<()>;

    /// Fails with the first fault in `columns` that makes a result wrong.
    fn check(&self, columns: Range<u8>) -> Result<()>;

    /// Each incident, with the tile that it is about.
    fn describe_incidents(&self) -> Vec<(Option<TileId>, String)>;

    /// The words that a channel has yet to move.
    fn words_owed(&self, tile: TileId, channel: ChannelId) -> Option<u64>;

    /// Lets `seed` choose the order in which the array's units run.
    fn set_seed(&self, seed: u64);

    /// Fails once the disk under a served board has refused a page.
    fn check_disk(&self) -> Result<()>;

    /// Has a served board clear all that this owner has left there.
    fn release(&self);

    fn start_trace(&self, limit: usize);

    fn stop_trace(&self) -> Option<Timeline>;

    fn map_host(&self, memory: Arc<dyn Backing>) -> Result<Box<dyn Backing>>;
}

pub(super) fn no_host_window() -> Error {
    Error::Unsupported("the device does not reach host memory".into())
}
