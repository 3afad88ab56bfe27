//! Programs that are loaded on a device.

mod cores;
mod globals;
mod launch;
mod prepared;

use std::any::TypeId;
use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;

use aie_hal::tile::ChannelId;
use aie_hal::{Bytes, Col};
use aie_program::internal::Config;
use aie_program::{Port, Program};

pub use self::globals::Global;
pub use self::prepared::PreparedJob;
use crate::backend::is_hidden;
use crate::device::Device;
use crate::error::{Error, Result};
use crate::job::{Job, JobError, Plan, ShimPort, Transfers};
use crate::queue::Queue;
use crate::sched::{DesignId, Restart, Scheduler};

/// A loaded program. It owns its columns; dropping it cancels its jobs and resets them.
///
/// A job that fails after it has started leaves data behind in the tiles. The next job then loads
/// the program again, which resets only these columns and keeps what the host wrote by name. If that
/// would lose state or accepted data, jobs fail with [`Error::StateLost`] until
/// [`reload`](Self::reload) is called.
///
/// ```
/// use aie_runtime::{Bytes, Col, Device, Program};
///
/// let device = Device::open("virtual:npu1")?;
/// let design = device.load(&Program::pass_through(Col(2), 1, Bytes(16))?)?;
/// assert_eq!(design.columns(), Col(2)..=Col(2));
///
/// let input = device.pool().copy_from(&[7u32; 4])?.to(design.port("in")?);
/// let output = device.pool().alloc::<u32>(4)?.from(design.port("out")?);
/// let [_, output] = design.submit([input, output])?.wait(device.timeout())?;
/// assert_eq!(output.to_vec()?, [7; 4]);
/// # Ok::<(), aie_runtime::Error>(())
/// ```
#[must_use = "dropping a design unloads it"]
pub struct Design {
    id: DesignId,
    queue: Queue,
    pub(crate) config: Arc<Config>,
}

impl Device {
    /// Resets the columns that `program` needs, writes it into them and starts its cores.
    ///
    /// Everything is checked before the first write. [`Program::at_column`] moves a program, and
    /// designs in different columns run side by side.
    ///
    /// # Errors
    /// [`Error::Program`] if no image of the program fits the device, and [`Error::ColumnsInUse`]
    /// if another design has one of its columns. [`Error::Unsupported`] for a kernel that runs on
    /// the host, unless the device is a virtual one in this process.
    pub fn load(&self, program: &Program) -> Result<Design> {
        let config = self.check_program(program)?;
        Ok(Design { id: self.scheduler().load(&config)?, queue: self.new_queue(), config })
    }

    /// `program` in its columns, if this device can run it.
    fn check_program(&self, program: &Program) -> Result<Arc<Config>> {
        let config = Arc::new(program.place(self.info().chip)?);
        // A model runs a loop that is too short for a real core, and records an incident.
        if !self.info().records_incidents {
            config.check_loops(self.info().chip.generation())?;
        }
        Ok(config)
    }
}

impl Design {
    /// The device that it is loaded on.
    pub fn device(&self) -> &Device {
        &self.queue.device
    }

    fn scheduler(&self) -> &Arc<Scheduler> {
        self.device().scheduler()
    }

    /// The columns that it owns.
    pub fn columns(&self) -> RangeInclusive<Col> {
        Col(self.config.columns.start)..=Col(self.config.columns.end - 1)
    }

    /// Where data enters and leaves it, in the columns that it was loaded at.
    pub fn ports(&self) -> &[Port] {
        &self.config.ports
    }

    /// The port called `name`, for [`Buffer::to`](crate::Buffer::to) and
    /// [`Buffer::from`](crate::Buffer::from).
    ///
    /// # Errors
    /// [`Error::Program`] if there is no such port. It lists those that there are.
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
    ///
    /// # Errors
    /// [`Error::Invalid`] for a transfer of the wrong type or size, and for a job that sends more
    /// than its outputs have room for. [`Error::StateLost`] after a failure that needs a reload.
    pub fn submit<X: Transfers>(
        &self,
        transfers: X,
    ) -> Result<Job<X::Buffers>, JobError<X::Buffers>> {
        self.submit_on(&self.queue, transfers)
    }

    /// As [`submit`](Self::submit), on another queue, such as one from [`Queue::after`].
    ///
    /// # Errors
    /// As [`submit`](Self::submit), or [`Error::Invalid`] for a queue of another device.
    pub fn submit_on<X: Transfers>(
        &self,
        queue: &Queue,
        transfers: X,
    ) -> Result<Job<X::Buffers>, JobError<X::Buffers>> {
        queue.submit_checked(Some(self.id), transfers, |plan| {
            self.device().check_owns(&queue.device, "queue")?;
            self.check(plan)
        })
    }

    /// Cancels its jobs and loads the program afresh, with every variable at its first value.
    ///
    /// # Errors
    /// If the device does not confirm the cancel, or fails while it loads the program.
    pub fn reload(&self) -> Result<()> {
        self.scheduler().restart(self.id, Restart::Reload)
    }

    /// Waits for its jobs, and then has `program` take its place. Buffers stay on the device, so one
    /// design's output can be the next one's input.
    ///
    /// It returns the old program, with what the host has written by name, for a later turn.
    ///
    /// # Errors
    /// [`Error::Invalid`] if the old design holds state or data, which would be lost. After any
    /// error but a failure of the device, it is still the one that is loaded.
    pub fn replace(&mut self, program: &Program) -> Result<Program> {
        let device = self.device().clone();
        let config = device.check_program(program)?;
        let old = Program::of_config(self.scheduler().drain(self.id)?);
        self.scheduler().unload(self.id)?;
        let mut load = |config: Arc<Config>| {
            (self.id, self.config) = (device.scheduler().load(&config)?, config);
            Ok(())
        };
        match load(config) {
            Ok(()) => Ok(old),
            Err(error) => load(device.check_program(&old)?).and(Err(error)),
        }
    }

    /// As dropping it, but tells if the columns could not be reset, or a
    /// [stack has overflowed](Self::check_stacks).
    ///
    /// # Errors
    /// [`Error::StackOverflow`], or the device's error if it could not reset the columns.
    pub fn unload(self) -> Result<()> {
        let stacks = self.read_guards();
        self.scheduler().unload(self.id)?;
        stacks.or_else(|error| if is_hidden(&error) { Ok(()) } else { Err(error) })
    }

    /// The padding that `plan` needs, if it suits its port.
    fn check(&self, plan: &Plan) -> Result<Bytes> {
        let place = (
            plan.transfer.channel.col,
            ChannelId::new(plan.transfer.channel.direction, plan.transfer.channel.index),
        );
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
            (_, Some(Bytes(object))) if plan.is_padded => {
                return Ok(Bytes((object - plan.transfer.order.size().0 % object) % object));
            }
            (_, Some(object)) if !plan.transfer.order.size().0.is_multiple_of(object.0) => {
                format!(
                    "it takes multiples of {object} (an object, or a graph's round or frame), and {} leave {} over; use `Transfer::padded` for other lengths",
                    plan.transfer.order.size(),
                    plan.transfer.order.size().0 % object.0
                )
            }
            _ => return Ok(Bytes(0)),
        };
        Err(Error::Invalid(format!("the transfer does not fit port {port}: {fault}")))
    }
}

impl Drop for Design {
    fn drop(&mut self) {
        // Whoever loads these columns next resets them again.
        let _ = self.scheduler().unload(self.id);
    }
}

impl fmt::Debug for Design {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "design in columns {:?} of {:?}", self.config.columns, self.device())
    }
}
