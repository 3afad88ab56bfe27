//! A Ryzen AI NPU as its users see it: columns to configure, and instruction streams to run.

mod arguments;
mod job;

use std::cell::RefCell;
use std::fmt;
use std::ops::Range;
use std::time::Instant;

use aie_hal::bus::{Bus, BusError, ReadBus};
use aie_hal::mem::View;
use aie_hal::tile::ChannelId;
use aie_hal::txn;
use aie_hal::wait::Wait;
use aie_hal::{Col, RegAddr, TileId};

use self::arguments::Buffers;
pub use self::job::{NpuJob, NpuTurn};
use crate::{Incident, Platform};

/// Why a job did not run, or did not finish.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum NpuError {
    /// The stream is damaged.
    #[error("bad instruction stream: {0}")]
    BadStream(#[from] txn::Error),
    /// The stream addresses a tile that its header or the array lacks.
    #[error(
        "byte {offset} of the stream addresses {address}, outside the array from column {first} on"
    )]
    OutsideArray {
        /// Where the operation starts in the stream.
        offset: u32,
        /// The address, as the stream has it.
        address: RegAddr,
        /// Where the stream's column 0 is.
        first: Col,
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
    /// Nothing in the array can move, and the stream still waits.
    #[error("deadlock: the stream waits for {awaited}{}", because(.fault))]
    Deadlock {
        /// What the stream waits for.
        awaited: Awaited,
        /// The first fault among the platform's incidents.
        fault: Option<Box<Incident>>,
    },
    /// The deadline passed while the array was still making progress.
    #[error("timed out, still progressing: the stream waits for {awaited}{}", because(.fault))]
    Timeout {
        /// What the stream waits for.
        awaited: Awaited,
        /// The first fault among the platform's incidents.
        fault: Option<Box<Incident>>,
    },
}

fn because(fault: &Option<Box<Incident>>) -> String {
    fault.as_ref().map(|fault| format!("; {fault}")).unwrap_or_default()
}

/// What an instruction stream waits for. Columns are the array's own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Awaited {
    /// A task-complete token from this channel.
    Token(TileId, ChannelId),
    /// A value in this register.
    Register(RegAddr),
    /// Transfers that it has started, before it reuses their descriptors or ends.
    Transfers,
}

impl fmt::Display for Awaited {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Token(tile, channel) => write!(f, "a token from {channel} of tile {tile}"),
            Self::Transfers => f.write_str("its transfers"),
            Self::Register(address) => write!(f, "a value in register {address}"),
        }
    }
}

/// A virtual first-generation Ryzen AI NPU.
///
/// To load a design, [`reset`](Self::reset) its columns and apply its register operations: an
/// `Npu` is a [`Bus`], for the HAL's tile drivers and transactions alike. Cores and channels stay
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
    platform: RefCell<Platform>,
}

impl Default for Npu {
    fn default() -> Self {
        Self::new()
    }
}

impl Npu {
    /// An NPU with nothing loaded.
    pub fn new() -> Self {
        Self { platform: RefCell::new(Platform::npu1()) }
    }

    /// The array, for kernels, incidents, traces and injected faults.
    pub fn platform(&mut self) -> &mut Platform {
        self.platform.get_mut()
    }

    /// Makes `columns` as they are when a driver hands them out: every tile reset, its memories
    /// zero and no kernel attached. Columns that do not exist are passed over.
    pub fn reset(&mut self, columns: Range<u8>) {
        columns.for_each(|col| self.platform().array.clear_column(Col(col)));
    }

    /// Drops what is on record for `columns`, so that the next design is not blamed for it.
    pub fn forget_incidents(&mut self, columns: Range<u8>) {
        self.platform().array.fabric.incidents.forget(columns);
    }

    /// Runs one instruction stream, whose column 0 is `first`, to its end. The array keeps its state
    /// for the next job; after a deadlock or a time-out, load the design again.
    ///
    /// A stream that is damaged is refused before it touches anything.
    pub fn run(
        &mut self,
        stream: &[u8],
        first: Col,
        buffers: &[View<'_>],
        deadline: Instant,
    ) -> Result<(), NpuError> {
        let mut job = self.start(stream.into(), first)?;
        loop {
            let (awaited, is_stuck) = match self.resume(&mut job, &[(first, buffers)])? {
                NpuTurn::Finished => return Ok(()),
                NpuTurn::Stuck(awaited) => (Some(awaited), true),
                NpuTurn::Moved(awaited) if Instant::now() >= deadline => (awaited, false),
                NpuTurn::Moved(_) => continue,
            };
            let fault = self
                .platform()
                .incidents()
                .iter()
                .find(|it| it.cause.is_fault())
                .cloned()
                .map(Box::new);
            let awaited = awaited.unwrap_or(Awaited::Transfers);
            return Err(match is_stuck {
                true => NpuError::Deadlock { awaited, fault },
                false => NpuError::Timeout { awaited, fault },
            });
        }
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
            if wait.pause().is_err() || !self.platform.borrow_mut().run(&Buffers::default()) {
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
