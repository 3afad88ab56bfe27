//! An opt-in record of what cores, locks and DMA channels did.

use aie_hal::TileId;
use aie_hal::tile::ChannelId;

/// What happened while the platform was traced.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Trace {
    /// The events that fitted, oldest first.
    pub events: Vec<TraceRecord>,
    /// How many later ones did not.
    pub overrun: u64,
    /// Whether times are cycles, as they are while those are counted.
    pub has_cycles: bool,
}

/// One thing that happened in a tile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TraceRecord {
    /// Its cycle, or else the work that the model had done by then.
    pub time: u64,
    /// Where it happened.
    pub tile: TileId,
    /// What happened.
    pub kind: RecordKind,
}

/// What a [`TraceRecord`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RecordKind {
    /// The core began to execute, or went on after a wait.
    CoreRunning,
    /// The core waits for a lock.
    CoreWaitsForLock {
        /// The lock, 0 to 63 as the core numbers it.
        lock: u8,
    },
    /// The core waits for a stream or the cascade.
    CoreWaitsForStream,
    /// The core finished, failed or disabled itself.
    CoreStopped,
    /// A lock of this tile was acquired.
    LockAcquired {
        /// The lock.
        lock: u8,
        /// Its value afterwards.
        value: u8,
    },
    /// A lock of this tile was released.
    LockReleased {
        /// The lock.
        lock: u8,
        /// Its value afterwards.
        value: u8,
    },
    /// A channel has its descriptor's lock and may move data.
    TransferStarted {
        /// The channel.
        channel: ChannelId,
        /// The descriptor.
        descriptor: u8,
    },
    /// A channel moved the last word of a descriptor.
    TransferFinished {
        /// The channel.
        channel: ChannelId,
        /// The words it moved.
        words: u32,
    },
}

pub(crate) struct Tracer {
    pub(crate) trace: Trace,
    pub(crate) limit: usize,
}

impl Tracer {
    #[cold]
    pub(crate) fn record(&mut self, time: u64, tile: TileId, kind: RecordKind) {
        if self.trace.events.len() < self.limit {
            self.trace.events.push(TraceRecord { time, tile, kind });
        } else {
            self.trace.overrun += 1;
        }
    }
}
