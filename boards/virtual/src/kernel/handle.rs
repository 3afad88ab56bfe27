//! What a kernel can do.

use std::fmt;
use std::future::poll_fn;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::task::Poll;

use aie_hal::TileId;
use aie_hal::tile::LockKind;

use super::Desk;
use crate::array::engine::{Ports, Stall};
use crate::array::{Beat, load_words, store_words, written};

/// What an operation takes from the core's turn, counted in bundles.
const OPERATION_COST: u32 = 8;

/// A kernel asked for something that its core cannot do.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CoreError {
    /// A core reaches the memory and locks of only its own tile and three neighbours.
    #[error("tile {0} is not within the core's reach")]
    OutOfReach(TileId),
    /// The access ends past the end of the tile's memory.
    #[error("{len} bytes at offset {offset:#x} do not fit in the {size} bytes of tile {tile}")]
    OutOfBounds {
        /// The tile whose memory it is.
        tile: TileId,
        /// Where the access starts.
        offset: usize,
        /// How many bytes it covers.
        len: usize,
        /// How many bytes the tile has.
        size: usize,
    },
    /// A lock, lock value, stream, packet id or packet type is out of range.
    #[error("{what} {value} is outside {range:?}")]
    OutOfRange {
        /// Which of those it is.
        what: &'static str,
        /// The value given.
        value: i16,
        /// The values allowed.
        range: RangeInclusive<i16>,
    },
    /// The handle was used from outside its kernel.
    #[error("the core is not running")]
    NotRunning,
}

fn check(
    what: &'static str,
    value: impl Into<i16>,
    range: RangeInclusive<i16>,
) -> Result<(), CoreError> {
    let value = value.into();
    if range.contains(&value) { Ok(()) } else { Err(CoreError::OutOfRange { what, value, range }) }
}

/// Which of the core's four sides `tile` is on.
fn side(ports: &Ports<'_>, tile: TileId) -> Result<usize, CoreError> {
    let index = ports.fabric.index(tile).ok_or(CoreError::OutOfReach(tile))?;
    let sides = &ports.fabric.tiles[ports.tile].sides;
    sides.iter().position(|&side| side == Some(index)).ok_or(CoreError::OutOfReach(tile))
}

/// The core's own number for a lock, once the request is found legal.
fn lock_id(ports: &Ports<'_>, tile: TileId, lock: u8, value: i8) -> Result<u8, CoreError> {
    check("lock", lock, 0..=15)?;
    check(
        "lock value",
        value,
        match ports.device().generation.lock_kind() {
            LockKind::Binary => 0..=1,
            LockKind::Counting => -64..=63,
        },
    )?;
    Ok(16 * side(ports, tile)? as u8 + lock)
}

fn check_stream(ports: &Ports<'_>, stream: u8) -> Result<(), CoreError> {
    check("stream", stream, 0..=(ports.device().core_streams - 1).into())
}

/// A [`Kernel`](super::Kernel)'s hold on its core.
///
/// Memory and locks are named by the tile that holds them, which is the core's own or a neighbour
/// that a real core would reach. Offsets count bytes from the start of that tile's memory.
///
/// # Errors
/// Its methods give a [`CoreError`] for a tile, lock, stream or range of memory that a real core at
/// this place could not reach, and for a value that does not fit.
pub struct Core {
    tile: TileId,
    desk: Arc<Desk>,
}

impl Core {
    pub(super) fn new(tile: TileId, desk: Arc<Desk>) -> Self {
        Self { tile, desk }
    }

    /// Where the core is.
    pub fn tile(&self) -> TileId {
        self.tile
    }

    fn with_ports<T>(
        &self,
        act: impl FnOnce(&mut Ports<'_>) -> Result<T, CoreError>,
    ) -> Result<T, CoreError> {
        let fabric = &mut self.desk.turn().fabric;
        let tile = fabric.index(self.tile).ok_or(CoreError::NotRunning)?;
        act(&mut Ports { fabric, tile })
    }

    /// Tries `act` at each turn until it no longer stalls.
    async fn wait<T>(
        &self,
        mut act: impl FnMut(&mut Ports<'_>) -> Result<Result<T, Stall>, CoreError>,
    ) -> Result<T, CoreError> {
        poll_fn(|_| {
            let turn = &mut *self.desk.turn();
            let tile = turn.fabric.index(self.tile).ok_or(CoreError::NotRunning)?;
            if turn.budget == 0 {
                return Poll::Pending;
            }
            match act(&mut Ports { fabric: &mut turn.fabric, tile })? {
                Ok(value) => {
                    turn.budget = turn.budget.saturating_sub(OPERATION_COST);
                    Poll::Ready(Ok(value))
                }
                Err(stall) => {
                    turn.stall = Some(stall);
                    Poll::Pending
                }
            }
        })
        .await
    }

    /// Waits for a lock and acquires it. On AIE1 it waits until the lock is free with `value`. On
    /// AIE2 a negative `value` waits for that many and takes them; any other waits for equality.
    pub async fn acquire(&self, tile: TileId, lock: u8, value: i8) -> Result<(), CoreError> {
        self.wait(|ports| Ok(ports.acquire(lock_id(ports, tile, lock, value)?, Some(value)))).await
    }

    /// Releases a lock. On AIE1 it takes `value`; on AIE2 `value` is added to it.
    pub fn release(&self, tile: TileId, lock: u8, value: i8) -> Result<(), CoreError> {
        self.with_ports(|ports| {
            lock_id(ports, tile, lock, value).map(|id| ports.release(id, Some(value)))
        })
    }

    fn with_memory(
        &self,
        tile: TileId,
        (offset, len): (usize, usize),
        writes: bool,
        act: impl FnOnce(&mut [u8]),
    ) -> Result<(), CoreError> {
        self.with_ports(|ports| {
            let size = ports.fabric.tiles[ports.tile].layout.memory;
            let window = ports.windows()[side(ports, tile)?].ok_or(CoreError::OutOfReach(tile))?;
            if offset > size || len > size - offset {
                return Err(CoreError::OutOfBounds { tile, offset, len, size });
            }
            ports.fabric.now += len as u64 / 4;
            let bytes = window + offset..window + offset + len;
            if writes {
                written::mark(ports.memory(), bytes.clone());
            } else if let Some(at) = ports.fabric.first_undefined(bytes.clone()) {
                ports.fabric.report_kernel_read(ports.tile, at);
            }
            act(&mut ports.memory()[bytes]);
            Ok(())
        })
    }

    /// Fills `bytes` from memory.
    pub fn read(&self, tile: TileId, offset: usize, bytes: &mut [u8]) -> Result<(), CoreError> {
        self.with_memory(tile, (offset, bytes.len()), false, |memory| bytes.copy_from_slice(memory))
    }

    /// Copies `bytes` to memory.
    pub fn write(&self, tile: TileId, offset: usize, bytes: &[u8]) -> Result<(), CoreError> {
        self.with_memory(tile, (offset, bytes.len()), true, |memory| memory.copy_from_slice(bytes))
    }

    /// Fills `words` from memory.
    pub fn read_words(
        &self,
        tile: TileId,
        offset: usize,
        words: &mut [u32],
    ) -> Result<(), CoreError> {
        self.with_memory(tile, (offset, size_of_val(words)), false, |memory| {
            load_words(memory, words)
        })
    }

    /// Copies `words` to memory.
    pub fn write_words(&self, tile: TileId, offset: usize, words: &[u32]) -> Result<(), CoreError> {
        self.with_memory(tile, (offset, size_of_val(words)), true, |memory| {
            store_words(memory, words)
        })
    }

    /// Waits for a word on an input stream. The flag says whether it ends a packet.
    pub async fn get(&self, stream: u8) -> Result<(u32, bool), CoreError> {
        let beat =
            self.wait(|ports| check_stream(ports, stream).map(|()| ports.get(stream))).await?;
        Ok((beat.word, beat.last))
    }

    /// Waits for room on an output stream and sends `word`. With `last` it ends a packet.
    pub async fn put(&self, stream: u8, word: u32, last: bool) -> Result<(), CoreError> {
        self.wait(|ports| {
            check_stream(ports, stream).map(|()| ports.put(stream, Beat { word, last }))
        })
        .await
    }

    /// Starts a packet on an output stream.
    pub async fn put_header(&self, stream: u8, id: u8, kind: u8) -> Result<(), CoreError> {
        check("packet id", id, 0..=31)?;
        check("packet type", kind, 0..=7)?;
        let header = self.with_ports(|ports| Ok(ports.packet_header(id, kind)))?;
        self.put(stream, header, false).await
    }

    /// Waits for a word from the core before this one in the cascade.
    pub async fn get_cascade(&self) -> Result<[u8; 64], CoreError> {
        self.wait(|ports| Ok(ports.get_cascade())).await
    }

    /// Waits for room in the cascade and sends `word`. AIE1 carries only its first 48 bytes.
    pub async fn put_cascade(&self, mut word: [u8; 64]) -> Result<(), CoreError> {
        self.wait(|ports| {
            word[ports.device().cascade_bytes..].fill(0);
            Ok(ports.put_cascade(&word))
        })
        .await
    }

    /// Lets the rest of the array move, as a loop that polls memory must.
    pub async fn pause(&self) -> Result<(), CoreError> {
        self.desk.turn().budget = 0;
        self.wait(|_| Ok(Ok(()))).await
    }
}

impl fmt::Debug for Core {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Core").field("tile", &self.tile).finish_non_exhaustive()
    }
}
