//! Programs that are loaded on a device.

mod cores;
mod globals;
mod launch;
mod load;

use std::any::TypeId;
use std::collections::BTreeMap;
use std::fmt;
use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use aie_hal::Col;
use aie_hal::tile::ChannelId;

pub use self::globals::Global;
use crate::job::{Columns, Plan, column_bits};
use crate::sync::lock;
use crate::{Device, Error, Event, Job, JobError, Queue, Result, ShimPort, Status, Transfers};
use aie_program::internal::Config;
use aie_program::internal::Switches;
use aie_program::{Port, Program};

/// A loaded program. It owns its columns; dropping it cancels its jobs and resets them.
///
/// A failed job leaves data behind in the tiles, so the next one first loads the program again.
/// That resets only these columns. Variables get their first values, or what the host last wrote.
#[must_use = "dropping a design unloads it"]
pub struct Design {
    pub(crate) queue: Queue,
    pub(crate) config: Arc<Config>,
    /// Held while loading again. `false` once the design is unloaded.
    loaded: Mutex<bool>,
    written: Mutex<globals::Written>,
    /// How many rounds jobs have asked of each port since loading.
    rounds: Mutex<BTreeMap<String, u64>>,
    /// For writing an NPU's instruction streams.
    switches: OnceLock<Switches>,
}

impl Device {
    /// Resets the columns that `program` needs, writes it into them and starts its cores.
    ///
    /// Everything is checked before the first write. [`Program::at_column`] moves a program, and
    /// designs in different columns run side by side.
    pub fn load(&self, program: &Program) -> Result<Design> {
        let config = Arc::new(program.place(self.info().chip)?);
        let loader = load::Loader::prepare(&self.shared, &config)?;
        {
            let mut designs = lock(&self.shared.designs);
            let is_taken = |col: &u8| designs.iter().any(|other| other.columns.contains(col));
            if let Some(taken) = config.columns.clone().find(is_taken) {
                return Err(Error::ColumnsInUse { wanted: span(&config), taken: Col(taken) });
            }
            designs.push(config.clone());
        }
        let design = Design {
            queue: self.new_queue(),
            config: config.clone(),
            loaded: true.into(),
            written: Mutex::default(),
            rounds: Mutex::default(),
            switches: OnceLock::new(),
        };
        self.shared.publish_names();
        loader.run()?;
        Ok(design)
    }
}

fn span(config: &Config) -> RangeInclusive<Col> {
    Col(config.columns.start)..=Col(config.columns.end - 1)
}

fn columns(config: &Config) -> Columns {
    column_bits(Col(config.columns.start), config.columns.len() as u8)
}

impl Design {
    /// The device that it is loaded on.
    pub fn device(&self) -> &Device {
        &self.queue.device
    }

    /// The columns that it owns.
    pub fn columns(&self) -> RangeInclusive<Col> {
        span(&self.config)
    }

    /// Where data enters and leaves it, in the columns that it was loaded at.
    pub fn ports(&self) -> &[Port] {
        &self.config.ports
    }

    /// The port called `name`, for [`Buffer::to`](crate::Buffer::to) and
    /// [`Buffer::from`](crate::Buffer::from).
    pub fn port(&self, name: &str) -> Result<ShimPort> {
        Ok(self.config.port(name, None)?.into())
    }

    /// The queue that carries its jobs.
    pub fn queue(&self) -> &Queue {
        &self.queue
    }

    /// Starts `transfers` as [`Queue::submit`] does, once it has checked them against the ports.
    ///
    /// On an NPU a design's jobs run one after the other, so each needs its inputs and its outputs.
    pub fn submit<X: Transfers>(
        &self,
        transfers: X,
    ) -> Result<Job<X::Buffers>, JobError<X::Buffers>> {
        self.submit_on(&self.queue, transfers)
    }

    /// As [`submit`](Self::submit), on another queue, such as one from [`Queue::after`].
    pub fn submit_on<X: Transfers>(
        &self,
        queue: &Queue,
        transfers: X,
    ) -> Result<Job<X::Buffers>, JobError<X::Buffers>> {
        queue.submit_with(transfers, |plans| {
            self.device().check_owns(&queue.device, "queue")?;
            plans.iter().try_for_each(|plan| self.check(plan))?;
            if self.device().shared.is_npu() {
                return self.launch_transfers(queue, plans);
            }
            let job = self.when_loaded(|| queue.start(plans, columns(&self.config)))?;
            self.open_gates(plans).map(|()| job)
        })
    }

    /// Lets the kernels that would run ahead of the jobs fire for `plans`.
    fn open_gates(&self, plans: &[Plan]) -> Result<()> {
        let Some(dataflow) = &self.config.dataflow else { return Ok(()) };
        if dataflow.kernels().all(|it| it.pace.as_ref().is_none_or(|pace| pace.gate.is_none())) {
            return Ok(());
        }
        let mut rounds = lock(&self.rounds);
        for plan in plans {
            let place =
                (plan.channel.col, ChannelId::new(plan.channel.direction, plan.channel.index));
            for port in self.ports().iter().filter(|port| (port.col(), port.channel()) == place) {
                *rounds.entry(port.name().into()).or_default() +=
                    port.object_size().map_or(0, |round| plan.pattern.size().0 / round.0);
            }
        }
        self.device().configure(|array| {
            for component in &dataflow.components {
                let own = rounds.iter().filter(|(port, _)| component.has_port(port));
                let wanted = own.map(|(_, &rounds)| rounds).max().unwrap_or(0);
                for pace in component.kernels.iter().filter_map(|kernel| kernel.pace.as_ref()) {
                    if let Some(gate) = &pace.gate {
                        let limit = wanted.wrapping_mul(pace.firings_per_round) as u32;
                        gate.open(array, limit, aie_hal::wait::NoWait)?;
                    }
                }
            }
            Ok(())
        })
    }

    /// Cancels its jobs and loads the program afresh.
    pub fn reload(&self) -> Result<()> {
        let _loading = lock(&self.loaded);
        lock(&self.rounds).clear();
        *lock(&self.written) = globals::Written::default();
        load::Loader::prepare(&self.device().shared, &self.config)?.run()
    }

    /// As dropping it, but tells if the columns could not be reset, or a
    /// [stack has overflowed](Self::check_stacks).
    pub fn unload(self) -> Result<()> {
        let stacks = self.check_stacks();
        self.release()?;
        stacks.or_else(
            |error| if matches!(error, Error::Unsupported(_)) { Ok(()) } else { Err(error) },
        )
    }

    /// Has `start` submit a job once the design is fit for one. Another thread's cancel or reset
    /// may get in between, and the job is then refused as cancelled.
    fn when_loaded(&self, start: impl Fn() -> Result<Event>) -> Result<Event> {
        let began = Instant::now();
        loop {
            self.recover()?;
            match start() {
                Err(Error::Failed { status: Status::CANCELLED, .. })
                    if began.elapsed() < self.device().timeout() => {}
                started => return started,
            }
        }
    }

    /// Loads the program again if a failure or a reset has touched its columns.
    pub(crate) fn recover(&self) -> Result<()> {
        let (device, _loading) = (&self.device().shared, lock(&self.loaded));
        if device.jobs.is_spoiled(columns(&self.config)) {
            lock(&self.rounds).clear();
            load::Loader::prepare(device, &lock(&self.written).onto(&self.config))?.run()?;
        }
        Ok(())
    }

    fn check(&self, plan: &Plan) -> Result<()> {
        let place = (plan.channel.col, ChannelId::new(plan.channel.direction, plan.channel.index));
        let Some(port) = self.ports().iter().find(|port| (port.col(), port.channel()) == place)
        else {
            let ports: Vec<_> = self.ports().iter().map(Port::to_string).collect();
            let (col, channel) = place;
            return Err(Error::Invalid(format!(
                "the design has no route for {channel} of column {col}; its ports are: {}",
                if ports.is_empty() { "none".into() } else { ports.join(", ") }
            )));
        };
        let (element, name) = plan.element;
        let fault = match (port.element(), port.object_size()) {
            // Bytes stand for any type.
            (Some(wanted), _) if ![wanted.type_id(), TypeId::of::<u8>()].contains(&element) => {
                format!("it carries {wanted}, not {name}")
            }
            (_, Some(object)) if !plan.pattern.size().0.is_multiple_of(object.0) => format!(
                "it takes multiples of {object} (an object, or a graph's round or frame), and {} leave {} over",
                plan.pattern.size(),
                plan.pattern.size().0 % object.0
            ),
            _ => return Ok(()),
        };
        Err(Error::Invalid(format!("the transfer does not fit port {port}: {fault}")))
    }

    fn release(&self) -> Result<()> {
        if !std::mem::take(&mut *lock(&self.loaded)) {
            return Ok(());
        }
        let device = &self.device().shared;
        let cleared = device
            .check_health()
            .and_then(|()| device.cleaning_up(|| load::clear(device, &self.config)));
        lock(&device.designs).retain(|config| !Arc::ptr_eq(config, &self.config));
        device.publish_names();
        cleared
    }
}

impl Drop for Design {
    fn drop(&mut self) {
        // Whoever loads these columns next resets them again.
        let _ = self.release();
    }
}

impl fmt::Debug for Design {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "design in columns {:?} of {:?}", self.config.columns, self.device())
    }
}

impl From<&Port> for ShimPort {
    fn from(port: &Port) -> Self {
        Self::new(port.col(), port.channel().index)
    }
}
