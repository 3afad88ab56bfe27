//! NPUs. They have no AQL queues: a driver loads a design, and a job is an instruction stream.

mod launch;
mod session;

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use aie_hal::bus::{Bus, BusError, ReadBus};
use aie_hal::tile::Description;
use aie_hal::txn::Transaction;
use aie_hal::wait::While;
use aie_hal::{Col, RegAddr};
use aie_program::Instructions;
use aie_program::internal::{Config, Mark};
use launch::{Commands, Line};
pub(super) use launch::{LatestCommands, Launch};
use rustc_hash::FxHashMap;
pub(crate) use session::Recent;
use session::Session;

use super::transaction::check_fit;
use super::{
    AnyWork, Backend, Buffers, Capabilities, Counts, Firmware, Info, JobMemory, JobSpec, Loader,
    Model, Name, Role, Step, TileWrite, Work,
};
use crate::error::{Error, Result};
use crate::memory::{AnyPool, Heap};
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

/// A job as a driver sees it. It may be queued any number of times, so the driver keeps the state
/// of each run with its design.
pub(crate) trait Command: Send + Sync {
    /// Queues it behind the design's earlier commands.
    fn submit(&self) -> Result<Step> {
        Ok(Step::Advanced)
    }

    /// Steps the oldest run of its design, which is one of its own.
    fn step(&self) -> Result<Step>;

    /// What may keep it from ending, where the array cannot be read.
    fn suspicion(&self) -> Option<String> {
        None
    }
}

/// A stream that is ready to run, and its buffers.
pub(crate) struct Submission {
    /// Those of its design.
    pub(crate) columns: Range<u8>,
    pub(crate) stream: Instructions,
    pub(crate) buffers: Buffers,
    /// Whether it may need what earlier jobs left in the design, or leave something itself.
    pub(crate) has_state: bool,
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
                follows_crash: false,
            },
            capabilities: Capabilities {
                queues: 0..1,
                splits_jobs: false,
                has_signals: false,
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

    /// The commands for `stream`. With `has_state` it needs what earlier jobs left, or leaves some.
    fn commands(
        &self,
        design: &Config,
        session: &mut Session,
        stream: &Instructions,
        buffers: &Buffers,
        has_state: bool,
    ) -> Result<Commands> {
        let (line, guard) = (session.line.clone(), session.guard);
        let Line { is_marked, version, .. } = *line.lock();
        let mut job = |mark| {
            let (columns, stream) =
                (design.columns.clone(), session.prepare(design, mark, stream)?);
            let (mark, is_fallible) = (guard.filter(|_| mark == Mark::Await), session.is_fallible);
            self.driver.job(Submission {
                columns,
                stream,
                buffers: buffers.clone(),
                has_state,
                mark,
                is_fallible,
            })
        };
        // Which job is the first to start is not known yet, since earlier ones may be cancelled.
        let as_first = (has_state && !is_marked).then(|| job(Mark::Set)).transpose()?;
        let usual = job(if has_state { Mark::Await } else { Mark::Ignore })?;
        Ok(Commands { usual, as_first, columns: design.columns.clone(), line, version })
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

    fn transfers(self: Arc<Self>, job: JobSpec<'_>) -> Result<AnyWork> {
        let lacking = || {
            Error::Unsupported(
                "an NPU runs transfers only through a design; use `Design::submit`".into(),
            )
        };
        let design = job.design.ok_or_else(lacking)?;
        let JobMemory { buffers, commands } = job.memory;
        // How far some ports are ahead differs from start to start, and the stream with it.
        let once = LatestCommands::default();
        let launch = (if job.ahead.is_empty() { commands } else { &once }).launch(|| {
            self.with_session(design, |session| {
                let stream = session.stream_for(design, job.transfers, job.ahead)?;
                self.commands(design, session, &stream, buffers, session.has_state)
            })
        });
        launch.map(AnyWork::Launch)
    }

    fn launch(
        &self,
        design: &Arc<Config>,
        stream: &Instructions,
        JobMemory { buffers, commands }: &JobMemory,
    ) -> Result<AnyWork> {
        let launch = commands.launch(|| {
            // A stream that loads a design asks for a fresh start itself.
            let carries_on = !stream.reach()?.loads_pdi();
            self.with_session(design, |session| {
                self.commands(design, session, stream, buffers, session.has_state && carries_on)
            })
        });
        launch.map(AnyWork::Launch)
    }

    fn write_tile(
        self: Arc<Self>,
        design: &Arc<Config>,
        write: TileWrite,
    ) -> Result<Box<dyn Work>> {
        let TileWrite { tile, offset, bytes, .. } = write;
        let write = aie_program::internal::TileWrite { tile, offset, bytes: bytes.to_vec() };
        let launch = LatestCommands::default().launch(|| {
            self.with_session(design, |session| {
                let stream =
                    session.write(design, std::slice::from_ref(&write), Vec::new(), &[])?;
                let is_parameter = design.is_parameter(&write);
                match is_parameter {
                    true => session.set_parameter(write),
                    false => session.gain_state(),
                }
                self.commands(design, session, &stream, &Buffers::default(), !is_parameter)
            })
        });
        Ok(Box::new(launch?))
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
