//! NPUs. They have no AQL queues: a driver loads a design, and a job is an instruction stream.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use aie_hal::aql::command::Channel;
use aie_hal::bus::{Bus, BusError, ReadBus};
use aie_hal::tile::{ChannelId, Description, TileKind};
use aie_hal::txn::Transaction;
use aie_hal::wait::While;
use aie_hal::{Col, RegAddr};
use aie_program::Instructions;
use aie_program::internal::{Config, Switches};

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

    /// The work that runs `stream` for the design that starts at `first`. Stopping that work is
    /// left to [`unload`](Self::unload).
    fn job(
        &self,
        columns: Range<u8>,
        stream: &Instructions,
        buffers: Vec<Use>,
    ) -> Result<Box<dyn Work>>;

    /// The tiles' registers, which a real NPU keeps from the host.
    fn registers(&self) -> Box<dyn ReadBus + '_> {
        Box::new(ReadOnly(None))
    }

    fn model(&self) -> Option<&dyn Model> {
        None
    }
}

/// An open driver, and the pool that it keeps mapped.
pub(crate) struct Connection {
    pub(crate) pool: AnyPool,
    pub(crate) driver: Box<dyn Driver>,
}

pub(crate) struct Npu {
    info: Info,
    capabilities: Capabilities,
    /// The routes of each loaded design by its first column, once a stream has needed them.
    switches: Mutex<HashMap<u8, Arc<Switches>>>,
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
            switches: Mutex::default(),
            heap: Heap::new(pool, true, Box::new(driver.clone())),
            driver,
        }
    }

    fn check_writable(&self) -> Result<()> {
        if self.capabilities.is_writable { Ok(()) } else { Err(Error::read_only()) }
    }

    fn switches(&self, design: &Config) -> Arc<Switches> {
        let mut all = self.switches.lock();
        all.entry(design.columns.start).or_insert_with(|| Switches::of(design).into()).clone()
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
        let config = config.clone();
        Ok(Box::new(move |limit| {
            self.switches.lock().remove(&config.columns.start);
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
        let stream = design.instructions(&self.switches(design), &[], transfers)?;
        let buffers = job.transfers.iter().map(|transfer| transfer.memory.clone()).collect();
        self.launch(design, &stream, buffers)
    }

    fn launch(
        self: Arc<Self>,
        design: &Arc<Config>,
        stream: &Instructions,
        buffers: Vec<Use>,
    ) -> Result<Box<dyn Work>> {
        let job = self.driver.job(design.columns.clone(), stream, buffers)?;
        Ok(Box::new(Launch { job, columns: design.columns.clone() }))
    }

    fn write_tile(
        self: Arc<Self>,
        design: &Arc<Config>,
        write: TileWrite,
    ) -> Result<Box<dyn Work>> {
        let TileWrite { tile, offset, bytes, .. } = write;
        let write = aie_program::internal::TileWrite { tile, offset, bytes: bytes.to_vec() };
        let stream = design.instructions(&self.switches(design), &[write], Vec::new())?;
        self.launch(design, &stream, Vec::new())
    }
}

/// A driver's job, which can be stopped only together with its design.
struct Launch {
    job: Box<dyn Work>,
    columns: Range<u8>,
}

impl Work for Launch {
    fn step(&mut self, context: &Context<'_>) -> Result<Step> {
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
        Report { channels: channels.collect(), ..Report::default() }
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
