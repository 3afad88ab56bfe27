//! NPUs. They have no AQL queues: a driver loads a design, and a job is an instruction stream.

mod launch;
mod session;

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use aie_hal::bus::{Bus, BusError, ReadBus};
use aie_hal::tile::{ChannelId, Description};
use aie_hal::txn::Transaction;
use aie_hal::wait::While;
use aie_hal::{Col, RegAddr};
use aie_program::Instructions;
use aie_program::internal::{Config, Mark};
use launch::Launch;
use rustc_hash::FxHashMap;
pub(crate) use session::Recent;
use session::Session;

use super::transaction::check_fit;
use super::{
    Backend, Capabilities, Counts, Firmware, Info, JobSpec, Loader, Model, Name, Role, TileWrite,
    TransferSpec, Work,
};
use crate::error::{Error, Result};
use crate::memory::{AnyPool, Heap, Use};
use crate::sync::{Limit, Mutex};

/// What differs between a real NPU and a virtual one.
pub(crate) trait Driver: Send + Sync {
    fn chip(&self) -> &'static Description;

    fn firmware(&self) -> Firmware;

    /// Sets up the columns of `config`, which are unloaded, and starts their cores.
    fn load(&self, config: &Config, limit: Limit) -> Result<()>;

    /// Stops everything in `columns`, for certain.
    fn unload(&self, columns: Range<u8>) -> Result<()>;

    /// The command that runs a stream. Stopping it is left to [`unload`](Self::unload).
    fn job(&self, submission: Submission) -> Result<Box<dyn Command>>;

    fn counts(&self) -> Counts {
        Counts::default()
    }

    /// See [`Backend::block`].
    fn block(&self, _time: Duration) -> bool {
        false
    }

    /// The tiles' registers, which a real NPU keeps from the host.
    fn registers(&self) -> Box<dyn ReadBus + '_> {
        Box::new(ReadOnly(None))
    }

    fn model(&self) -> Option<&dyn Model> {
        None
    }
}

/// A job as a driver sees it. It is stepped only while it is the oldest of its design.
pub(crate) trait Command: Work {
    /// Queues it behind the design's earlier commands.
    fn submit(&mut self) -> Result<()> {
        Ok(())
    }
}

/// A stream that is ready to run, and its buffers.
pub(crate) struct Submission {
    /// Those of its design.
    pub(crate) columns: Range<u8>,
    pub(crate) stream: Instructions,
    pub(crate) buffers: Vec<Use>,
    /// The register that the stream waits at for ever if its design has lost its state, and what
    /// to say then.
    pub(crate) mark: Option<(RegAddr, &'static str)>,
    /// Whether a kernel of its design can stop at a failed check.
    pub(crate) is_fallible: bool,
}

/// An open driver, and the pool that it keeps mapped.
pub(crate) struct Connection {
    pub(crate) pool: AnyPool,
    pub(crate) driver: Box<dyn Driver>,
}

pub(crate) struct Npu {
    info: Info,
    capabilities: Capabilities,
    /// For each loaded design, by its first column.
    sessions: Mutex<FxHashMap<u8, Session>>,
    heap: Arc<Heap>,
    driver: Arc<dyn Driver>,
}

impl Npu {
    pub(super) fn open(name: &Name, Connection { pool, driver }: Connection, role: Role) -> Self {
        let driver: Arc<dyn Driver> = driver.into();
        let is_virtual = driver.model().is_some();
        Self {
            info: Info {
                name: name.to_string(),
                chip: driver.chip(),
                firmware: driver.firmware(),
                features: aie_hal::aql::command::Features::NONE,
                queues: 0,
                serial: None,
                records_incidents: is_virtual,
                can_cancel: false,
                has_own_memory: false,
            },
            capabilities: Capabilities {
                queues: 0..1,
                splits_jobs: false,
                reset_keeps_data: false,
                alignment: 4,
                is_driven: is_virtual,
                contains_memory: is_virtual,
                is_writable: role == Role::Owner,
            },
            sessions: Mutex::default(),
            heap: Heap::new(pool, true, Box::new(driver.clone())),
            driver,
        }
    }

    fn check_writable(&self) -> Result<()> {
        if self.capabilities.is_writable { Ok(()) } else { Err(Error::read_only()) }
    }

    fn with_session<T>(&self, design: &Config, visit: impl FnOnce(&mut Session) -> T) -> T {
        let mut sessions = self.sessions.lock();
        visit(sessions.entry(design.columns.start).or_insert_with(|| Session::new(design)))
    }

    /// The work of `stream`. With `has_state` it needs what earlier jobs left, or leaves some.
    fn run(
        &self,
        design: &Config,
        session: &mut Session,
        stream: &Instructions,
        buffers: Vec<Use>,
        has_state: bool,
    ) -> Result<Box<dyn Work>> {
        let (line, guard) = (session.line.clone(), session.guard);
        let mut job = |mark, buffers| {
            let (columns, stream) =
                (design.columns.clone(), session.prepare(design, mark, stream)?);
            let (mark, is_fallible) = (guard.filter(|_| mark == Mark::Await), session.is_fallible);
            self.driver.job(Submission { columns, stream, buffers, mark, is_fallible })
        };
        // Which job is the first to start is not known yet, since earlier ones may be cancelled.
        let may_be_first = has_state && !line.lock().is_marked;
        let as_first = may_be_first.then(|| job(Mark::Set, buffers.clone())).transpose()?;
        let job = job(if has_state { Mark::Await } else { Mark::Ignore }, buffers)?;
        Ok(Box::new(Launch::new(&line, design.columns.clone(), job, as_first)))
    }
}

impl Backend for Npu {
    fn info(&self) -> &Info {
        &self.info
    }

    fn capabilities(&self) -> &Capabilities {
        &self.capabilities
    }

    fn heap(&self) -> &Arc<Heap> {
        &self.heap
    }

    fn check_health(&self) -> Result<()> {
        Ok(())
    }

    fn model(&self) -> Option<&dyn Model> {
        self.driver.model()
    }

    fn block(&self, time: Duration) -> bool {
        self.driver.block(time)
    }

    fn counts(&self) -> Counts {
        self.driver.counts()
    }

    fn registers(&self, _: Limit) -> Box<dyn ReadBus + '_> {
        let registers = self.driver.registers();
        if self.capabilities.is_writable { registers } else { Box::new(ReadOnly(Some(registers))) }
    }

    fn run_transaction(&self, stream: &[u8], column: Col, limit: Limit) -> Result<()> {
        self.check_writable()?;
        check_fit(stream, self.info.chip, column)?;
        let (registers, started) = (self.registers(limit), Instant::now());
        let mut wait = While(|| started.elapsed() < limit.timeout);
        Transaction::open(stream)?.replay(&*registers, column, &mut wait)?;
        Ok(())
    }

    fn prepare_load(self: Arc<Self>, config: &Arc<Config>) -> Result<Loader> {
        let config = config.marked();
        Ok(Box::new(move |limit| {
            self.sessions.lock().remove(&config.columns.start);
            self.driver.load(&config, limit)
        }))
    }

    fn reset(&self, columns: Range<u8>, _: Limit) -> Result<()> {
        self.check_writable()?;
        self.driver.unload(columns)
    }

    fn transfers(self: Arc<Self>, job: JobSpec<'_>) -> Result<Box<dyn Work>> {
        let lacking = || {
            Error::Unsupported(
                "an NPU runs transfers only through a design; use `Design::submit`".into(),
            )
        };
        let design = job.design.ok_or_else(lacking)?;
        let transfer = |TransferSpec { channel, pattern, .. }: &TransferSpec| {
            (channel.col, ChannelId::new(channel.direction, channel.index), pattern.clone())
        };
        let transfers = job.transfers.iter().map(transfer).collect();
        let buffers = job.transfers.iter().map(|transfer| transfer.memory.clone()).collect();
        self.with_session(design, |session| {
            let stream = session.stream_for(design, transfers, job.ahead)?;
            self.run(design, session, &stream, buffers, session.has_state)
        })
    }

    fn launch(
        self: Arc<Self>,
        design: &Arc<Config>,
        stream: &Instructions,
        buffers: Vec<Use>,
    ) -> Result<Box<dyn Work>> {
        // A stream that loads a design asks for a fresh start itself.
        let carries_on = !stream.reach()?.loads_pdi();
        self.with_session(design, |session| {
            self.run(design, session, stream, buffers, session.has_state && carries_on)
        })
    }

    fn write_tile(
        self: Arc<Self>,
        design: &Arc<Config>,
        write: TileWrite,
    ) -> Result<Box<dyn Work>> {
        let TileWrite { tile, offset, bytes, .. } = write;
        let write = aie_program::internal::TileWrite { tile, offset, bytes: bytes.to_vec() };
        self.with_session(design, |session| {
            let stream = session.write(design, std::slice::from_ref(&write), Vec::new(), &[])?;
            let is_parameter = design.is_parameter(&write);
            match is_parameter {
                true => session.set_parameter(write),
                false => session.has_state = true,
            }
            self.run(design, session, &stream, Vec::new(), !is_parameter)
        })
    }
}

/// Registers that the host cannot write, and perhaps not even read.
struct ReadOnly<'d>(Option<Box<dyn ReadBus + 'd>>);

impl Bus for ReadOnly<'_> {
    fn write(&self, _: RegAddr, _: u32) -> Result<(), BusError> {
        Err(BusError::NoAccess)
    }

    fn reader(&self) -> Option<&dyn ReadBus> {
        Some(self)
    }
}

impl ReadBus for ReadOnly<'_> {
    fn read(&self, address: RegAddr) -> Result<u32, BusError> {
        self.0.as_ref().ok_or(BusError::NoAccess)?.read(address)
    }
}
