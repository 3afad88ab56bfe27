//! A Ryzen AI NPU as its users see it: columns to configure, and instruction streams to run.
//!
//! Loading a design clears its columns and applies its configuration. A job runs its instruction
//! stream with the HAL's transaction code, and the array keeps its state for the next. Jobs of
//! different designs move side by side.
//!
//! | Step | Rule |
//! |---|---|
//! | Before | the stream is first run with no data. Damage, an unknown operation, a missing tile, buffers that are too few or too short, and an input that it writes are refused with nothing touched |
//! | Patch | a shim descriptor gets the address of a buffer argument. An address that nobody patched, or that a job in other columns did, finds no memory |
//! | Writes | the array stays still, so cores see their run-time parameters before they start. It runs first only if the write would overflow a queue or change a descriptor still to be read |
//! | Wait | the array runs until the token or value is there, or the job fails with a diagnosis |
//! | End | shim transfers that nobody waited for run as far as they can |

mod host;
mod job;
mod loader;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use aie_hal::bus::{Bus, BusError, ReadBus};
use aie_hal::tile::{ChannelId, Description, Generation};
use aie_hal::txn;
use aie_hal::wait::Wait;
use aie_hal::{Col, RegAddr, TileId};

pub use self::host::HostViews;
pub use self::job::{NpuJob, NpuTurn};
use crate::Platform;

/// Why a job did not run, or did not finish.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum NpuError {
    /// The stream is damaged.
    #[error("bad instruction stream: {0}")]
    BadStream(#[from] txn::Error),
    /// The firmware's loader would not take a PDI.
    #[error("the firmware refuses the PDI: {0}")]
    BadPdi(&'static str),
    /// The stream was compiled for another chip.
    #[error("a stream for {0:?} does not run on {1}")]
    WrongChip(txn::Family, &'static str),
    /// The stream addresses a tile that its header or its context lacks.
    #[error("byte {offset} of the stream addresses {address}, outside its columns {columns:?}")]
    OutsideArray {
        /// Where the operation starts in the stream.
        offset: u32,
        /// The address, as the stream has it.
        address: RegAddr,
        /// The columns of its context.
        columns: Range<u8>,
    },
    /// The stream needs something that the model lacks.
    #[error("{0} is not modelled")]
    NotModelled(String),
    /// The stream patches a register that holds no buffer address.
    #[error("the stream patches {0}, which is not the address word of a shim descriptor")]
    BadPatch(RegAddr),
    /// The stream waits for a token from a channel that does not exist.
    #[error("the stream waits for {1} of tile {0}, which does not exist")]
    NoChannel(TileId, ChannelId),
    /// The stream names a buffer that its command did not carry.
    #[error("the stream patches in buffer {argument}, counted from 0, and its command has {given}")]
    MissingBuffer {
        /// Which buffer.
        argument: u32,
        /// How many there are.
        given: usize,
    },
}

/// What an instruction stream waits for. Columns are the array's own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Awaited {
    /// A task-complete token from this channel.
    Token(TileId, ChannelId),
    /// A value in this register.
    Register(RegAddr),
}

impl fmt::Display for Awaited {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Token(tile, channel) => write!(f, "a token from {channel} of tile {tile}"),
            Self::Register(address) => write!(f, "a value in register {address}"),
        }
    }
}

/// A virtual Ryzen AI NPU: its array, and what its firmware does with PDIs and instruction streams.
///
/// To load a design, [`reset`](Self::reset) its columns and [load its PDI](Self::load_pdi). An
/// `Npu` is also a [`Bus`], for the HAL's tile drivers and transactions alike. Cores and channels stay
/// still until a poll or a job waits for them.
///
/// ```
/// use aie_hal::tile::{Array, Npu1};
/// use aie_hal::{Col, Row, TileId};
/// use aie_virtual::internal::Npu;
///
/// let mut npu = Npu::new();
/// npu.reset(1..2);
/// let array = Array::new(Npu1, &npu);
/// let lock = array.tile(TileId::new(Col(1), Row(1)))?.lock(63)?;
/// lock.set_value(2)?;
/// assert_eq!(lock.state()?.value, 2);
/// # Ok::<(), aie_hal::tile::Error>(())
/// ```
#[derive(Debug)]
pub struct Npu {
    chip: &'static Description,
    platform: RefCell<Platform>,
    /// The id and address of the PDI that a stream loaded last, by its context's first column.
    last_pdi: BTreeMap<u8, (u16, u64)>,
}

impl Default for Npu {
    fn default() -> Self {
        Self::new()
    }
}

impl Npu {
    /// A first-generation NPU with nothing loaded.
    pub fn new() -> Self {
        Self::on(Description::NPU1, Platform::npu1())
    }

    /// An NPU with nothing loaded, if `chip` is one.
    pub fn of(chip: &'static Description) -> Option<Self> {
        match chip.generation() {
            Generation::Aie1 => None,
            Generation::Aie2 => chip.is_npu().then(Self::new),
            Generation::Aie2p => chip.is_npu().then(|| Self::on(chip, Platform::npu2())),
        }
    }

    fn on(chip: &'static Description, platform: Platform) -> Self {
        Self { chip, platform: RefCell::new(platform), last_pdi: BTreeMap::new() }
    }

    /// Which NPU it is.
    pub fn chip(&self) -> &'static Description {
        self.chip
    }

    /// The array, for kernels, incidents, traces and injected faults.
    pub fn platform(&mut self) -> &mut Platform {
        self.platform.get_mut()
    }

    /// Makes `columns` as they are when a driver hands them out: every tile reset, its memories
    /// zero and no kernel attached. Columns that do not exist are passed over.
    pub fn reset(&mut self, columns: Range<u8>) {
        self.last_pdi.retain(|first, _| !columns.contains(first));
        columns.for_each(|col| self.platform().array.clear_column(Col(col)));
    }
}

impl Bus for Npu {
    fn write(&self, address: RegAddr, value: u32) -> Result<(), BusError> {
        self.platform.borrow_mut().array_write(address, value)
    }

    fn write_block(&self, address: RegAddr, values: &[u32]) -> Result<(), BusError> {
        self.platform.borrow_mut().array_write_block(address, values)
    }

    /// Runs the array, with no host buffers, between reads. It gives up at once when nothing can
    /// move.
    fn poll(
        &self,
        address: RegAddr,
        mask: u32,
        value: u32,
        wait: &mut dyn Wait,
    ) -> Result<(), BusError> {
        while self.read(address)? & mask != value {
            if wait.pause().is_err() || !self.platform.borrow_mut().run(&HostViews::default()) {
                return Err(BusError::Timeout(address));
            }
        }
        Ok(())
    }

    fn reader(&self) -> Option<&dyn ReadBus> {
        Some(self)
    }
}

impl ReadBus for Npu {
    fn read(&self, address: RegAddr) -> Result<u32, BusError> {
        self.platform.borrow_mut().array_read(address)
    }

    fn read_block(&self, address: RegAddr, values: &mut [u32]) -> Result<(), BusError> {
        self.platform.borrow_mut().array_read_block(address, values)
    }
}
