//! NPUs. They have no AQL queues: a driver loads a design, and a job is an instruction stream.

mod session;

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use aie_hal::aql::command::Channel;
use aie_hal::bus::{Bus, BusError, ReadBus};
use aie_hal::tile::{ChannelId, Description, TileKind};
use aie_hal::txn::Transaction;
use aie_hal::wait::While;
use aie_hal::{Col, RegAddr};
use aie_program::Instructions;
use aie_program::internal::{Config, Mark};
pub(crate) use session::Recent;
use session::Session;

use super::transaction::check_fit;
use super::{
    Backend, Capabilities, ChannelReport, Context, Firmware, Info, JobSpec, Loader, Model, Name,
    Report, Role, Step, Stopped, TileWrite, TransferSpec, Work,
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

    /// The work that runs a stream. Stopping that work is left to [`unload`](Self::unload).
    fn job(&self, submission: Submission) -> Result<Box<dyn Work>>;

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

/// A stream that is ready to run, and its buffers.
pub(crate) struct Submission {
    /// Those of its design.
    pub(crate) columns: Range<u8>,
    pub(crate) stream: Instructions,
    pub(crate) buffers: Vec<Use>,
    /// The register that the stream waits at for ever if its design has lost its state.
    pub(crate) mark: Option<RegAddr>,
    /// Whether a kernel of its design can stop at a failed check.
    pub(crate) is_fallible: bool,
}

/// Why a stream stops at its [`mark`](Submission::mark).
pub(crate) fn state_lost() -> &'static str {
    "the driver has loaded the design again, as it does after 5 idle seconds, after sleep and to \
     share the NPU, and the state that earlier jobs left is gone"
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
    sessions: Mutex<HashMap<u8, Session>>,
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
        let is_marked = session.is_marked.clone();
        let mut job = |mark, buffers| {
            let (columns, stream) =
                (design.columns.clone(), session.prepare(design, mark, stream)?);
            let mark = (mark == Mark::Await).then(|| design.mark_address()).flatten();
            let is_fallible = session.is_fallible;
            self.driver.job(Submission { columns, stream, buffers, mark, is_fallible })
        };
        // Which job is the first to start is not known yet, since earlier ones may be cancelled.
        let as_first = match has_state && !is_marked.load(Relaxed) {
            true => Some((is_marked, job(Mark::Set, buffers.clone())?)),
            false => None,
        };
        let job = job(if has_state { Mark::Await } else { Mark::Ignore }, buffers)?;
        Ok(Box::new(Launch { job, as_first, columns: design.columns.clone() }))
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
        let lacking = || Error::Unsupported("an NPU runs transfers only through a design".into());
        let design = job.design.ok_or_else(lacking)?;
        let transfer = |TransferSpec { channel, pattern, .. }: &TransferSpec| {
            (channel.col, ChannelId::new(channel.direction, channel.index), pattern.clone())
        };
        let transfers = job.transfers.iter().map(transfer).collect();
        let buffers = job.transfers.iter().map(|transfer| transfer.memory.clone()).collect();
        self.with_session(design, |session| {
            let stream = session.stream_for(design, transfers)?;
            self.run(design, session, &stream, buffers, session.has_state)
        })
    }

    fn launch(
        self: Arc<Self>,
        design: &Arc<Config>,
        stream: &Instructions,
        buffers: Vec<Use>,
    ) -> Result<Box<dyn Work>> {
        self.with_session(design, |session| {
            self.run(design, session, stream, buffers, session.has_state)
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
            let stream = session.write(design, std::slice::from_ref(&write), Vec::new())?;
            let is_parameter = design.is_parameter(&write);
            match is_parameter {
                true => session.set_parameter(write),
                false => session.has_state = true,
            }
            self.run(design, session, &stream, Vec::new(), !is_parameter)
        })
    }
}

/// A driver's job, which can be stopped only together with its design.
struct Launch {
    job: Box<dyn Work>,
    /// Whether its design is marked, and what runs in place of `job` if not.
    as_first: Option<(Arc<AtomicBool>, Box<dyn Work>)>,
    columns: Range<u8>,
}

impl Work for Launch {
    fn step(&mut self, context: &Context<'_>) -> Result<Step> {
        if let Some((is_marked, first)) = self.as_first.take()
            && !is_marked.swap(true, Relaxed)
        {
            self.job = first;
        }
        self.job.step(context)
    }

    fn stop(&mut self, context: &Context<'_>) -> Result<Stopped> {
        context.backend.reset(self.columns.clone(), context.limit)?;
        Ok(Stopped { reset: vec![self.columns.clone()], ..Stopped::default() })
    }

    /// An instruction stream may use any channel of its design.
    fn report(&self, context: &Context<'_>) -> Report {
        let chip = context.backend.info().chip;
        let shims = chip.shim_dma_columns().filter(|col| self.columns.contains(&col.0));
        let channels = shims.flat_map(|col| {
            ChannelId::all(chip.channels(TileKind::ShimNoc)).map(move |id| {
                let channel = Channel::shim(col, id.direction, id.index);
                ChannelReport { channel, owed: None, is_split: false }
            })
        });
        Report { channels: channels.collect(), ..self.job.report(context) }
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
