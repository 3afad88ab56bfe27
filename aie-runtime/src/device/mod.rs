//! An open device.

mod addresses;
mod configure;
mod register_names;
mod registers;
#[cfg(feature = "virtual")]
pub(crate) mod simulated;
mod turns;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use aie_hal::aql::AgentDispatch;
use aie_hal::aql::command::Query;
use aie_hal::bus::Bus;
use aie_hal::tile::{Array, Description};
use aie_hal::wait::Wait;
use aie_hal::{DeviceAddr, HostAddr, TileId};
pub use registers::Registers;

use self::addresses::Addresses;
use crate::backend::{self, Backend, Connection, Counts, Info, Name, Role};
use crate::diagnosis::Snapshot;
use crate::error::{Error, Result};
use crate::sched::{Handoffs, Scheduler, Waiter};

/// A board, real or virtual. Clones share it, and any thread may use it.
///
/// It closes when the last clone, buffer, queue and event is gone, and cancels what is still
/// running then. The array keeps its configuration.
///
/// ```
/// use aie_runtime::Device;
///
/// let device = Device::open("virtual:npu1")?; // or `Device::from_env()`
/// assert_eq!(device.info().chip.columns(), 5);
/// let buffer = device.pool().copy_from(&[1u32, 2, 3])?;
/// assert_eq!(buffer.len(), 3);
/// # Ok::<(), aie_runtime::Error>(())
/// ```
///
/// Besides the errors that each call lists, any call that reaches the device can fail with
/// [`Error::Gone`] or [`Error::FirmwareStopped`], and with [`Error::Timeout`] if it gets no answer.
#[derive(Clone)]
pub struct Device(Arc<Open>);

struct Open {
    array: Array<&'static Description, Registers>,
    addresses: Addresses,
    /// Each [`Queue`](crate::Queue) from `new_queue` has a clone of the token of its hardware queue.
    queue_users: Vec<Arc<()>>,
    /// Those of the default queue.
    handoffs: Arc<Handoffs>,
    scheduler: Arc<Scheduler>,
}

impl Drop for Open {
    fn drop(&mut self) {
        self.scheduler.close(std::mem::take(&mut self.addresses));
    }
}

impl Device {
    /// The variable that [`from_env`](Self::from_env) reads.
    pub const VARIABLE: &str = Name::VARIABLE;

    /// Opens the device that `AIE_DEVICE` names, or the virtual VCK5000 if it is unset or empty.
    ///
    /// # Errors
    /// As [`open`](Self::open).
    pub fn from_env() -> Result<Self> {
        Self::connect(&Name::from_env()?, Role::Owner)
    }

    /// Opens a device by name, and proves that it answers. There is no fallback to another.
    ///
    /// | Name | Reaches |
    /// |---|---|
    /// | `virtual:vck5000` | a new virtual board in this process. `,stock` limits it to what the vendor's firmware does; `,host-window` lets it reach host memory |
    /// | `pci:DIR`, or a PCI address | a PCI function's sysfs folder, or that of `aie serve` |
    /// | `vfio:ADDRESS` | a function bound to `vfio-pci` |
    /// | `amdair` | the vendor's kernel driver |
    /// | `hsa[:LIBRARY]` | an HSA runtime library, which is loaded and run: name only one that you trust |
    /// | `virtual:vek280` | the same, with the array of a VEK280 |
    /// | `virtual:npu1`, `virtual:npu2` | a new virtual Ryzen AI NPU in this process. `,reload` loads each design again before every job |
    /// | `xdna[:N]` | a Ryzen AI NPU through Linux's `amdxdna` driver |
    ///
    /// A virtual device also takes `,seed=N`, which chooses another order for its cores and channels.
    ///
    /// If the last process to use the board did not close it, the array is reset.
    ///
    /// # Errors
    /// [`Error::DeviceName`] if the text is not a device's name, [`Error::Busy`] if another process
    /// owns the board, and [`Error::Open`] if the device is missing or does not answer. `aie
    /// doctor` says how to fix the last.
    pub fn open(name: &str) -> Result<Self> {
        Self::connect(&name.parse()?, Role::Owner)
    }

    /// Opens a device only to look at it, even while another process uses it. Registers can be
    /// read; there is no pool, and all that would change anything is refused. It needs our
    /// firmware, and a backend that maps all of BAR 2.
    ///
    /// # Errors
    /// As [`open`](Self::open), or [`Error::Unsupported`] if the backend or the firmware has no
    /// queue for an observer.
    pub fn observe(name: &str) -> Result<Self> {
        Self::connect(&name.parse()?, Role::Observer)
    }

    /// The names of the devices that this machine seems to have, the virtual ones last.
    /// None is opened.
    pub fn list() -> Vec<String> {
        backend::discover().iter().map(Name::to_string).collect()
    }

    pub(crate) fn connect(name: &Name, role: Role) -> Result<Self> {
        let backend = Connection::to(name, role)?.open(name, role)?;
        if let (Name::Seeded(_, seed), Some(model)) = (name, backend.model()) {
            model.set_seed(*seed);
        }
        Ok(Self::over(backend))
    }

    pub(crate) fn over(backend: Arc<dyn Backend>) -> Self {
        let (info, queues) = (backend.info(), backend.capabilities().queues.end);
        tracing::debug!(device = info.name, firmware = %info.firmware, "opened");
        crate::diagnosis::publish_names(&*backend, &[]);
        let (chip, scheduler) = (info.chip, Scheduler::new(backend));
        Self(Arc::new(Open {
            array: Array::new(chip, Registers(scheduler.clone())),
            addresses: Addresses::default(),
            handoffs: Arc::default(),
            queue_users: (0..queues).map(|_| Arc::default()).collect(),
            scheduler,
        }))
    }

    pub(crate) fn default_handoffs(&self) -> &Arc<Handoffs> {
        &self.0.handoffs
    }

    pub(crate) fn scheduler(&self) -> &Arc<Scheduler> {
        &self.0.scheduler
    }

    pub(crate) fn backend(&self) -> &Arc<dyn Backend> {
        self.0.scheduler.backend()
    }

    /// The hardware queue with the fewest users, leaving out the default one unless there is no
    /// other, and a token that counts as one user of it.
    pub(crate) fn least_used_queue(&self) -> (usize, Option<Arc<()>>) {
        let default = self.backend().capabilities().queues.start;
        let spare = self.0.queue_users.iter().enumerate().skip(default + 1);
        let least = spare.min_by_key(|(_, token)| Arc::strong_count(token));
        least.map_or((default, None), |(queue, token)| (queue, Some(token.clone())))
    }

    /// What the device is and what it can do.
    pub fn info(&self) -> &Info {
        self.backend().info()
    }

    /// Checks that the device is still there.
    ///
    /// # Errors
    /// [`Error::Gone`] or [`Error::FirmwareStopped`].
    pub fn check_health(&self) -> Result<()> {
        self.backend().check_health()
    }

    /// The packets and doorbells sent so far, on all queues.
    pub fn counts(&self) -> Counts {
        self.backend().counts()
    }

    /// The deadline of calls that take none, such as a register read. It starts at 10 seconds.
    pub fn timeout(&self) -> Duration {
        self.scheduler().timeout()
    }

    /// Changes [`timeout`](Self::timeout) for all clones.
    pub fn set_timeout(&self, timeout: Duration) {
        self.scheduler().set_timeout(timeout);
    }

    /// A deadline for the HAL's waits. It keeps the device running meanwhile.
    pub fn deadline(&self, timeout: Duration) -> impl Wait + '_ {
        Waiter::new(self.scheduler(), timeout)
    }

    /// Submits a TRANSLATE packet for any address in the pool.
    /// [`Buffer::device_address`](crate::Buffer::device_address) remembers the answer.
    ///
    /// # Errors
    /// [`Error::Failed`] for an address outside the pool, and [`Error::Unsupported`] on an NPU.
    pub fn translate(&self, address: HostAddr) -> Result<DeviceAddr> {
        self.backend().translate(address, self.scheduler().begin_call())
    }

    /// Sends a [`Command`](aie_hal::aql::command::Command), or a bare packet for a function of
    /// your own firmware, ahead of all queued work. Gives the packet as the firmware left it, with
    /// its reply. A function of your own that has not ended by the [timeout](Self::timeout) is
    /// cancelled.
    ///
    /// The queue that carries it also carries every cancel, so a transfer is refused. That, and
    /// anything else that takes long, is for [`Queue::dispatch`](crate::Queue::dispatch).
    ///
    /// # Errors
    /// [`Error::Failed`], with the packet's status, or [`Error::Timeout`]. [`Error::Invalid`] for a
    /// transfer, or a packet that names freed memory. [`Error::Unsupported`] on an NPU, and for one
    /// of our functions on AMD's firmware.
    pub fn call(&self, call: impl Into<AgentDispatch>) -> Result<AgentDispatch> {
        let call = call.into();
        let named = self.memory_named_by(&call)?;
        self.backend().call(call, self.scheduler().begin_call()).inspect_err(|error| {
            // The firmware may yet get to a call that it has not answered.
            if matches!(error, Error::Timeout { .. }) {
                self.0.addresses.retain(named);
            }
        })
    }

    /// As [`call`](Self::call), with the command's answer decoded.
    ///
    /// # Errors
    /// As [`call`](Self::call).
    pub fn query<Q: Query>(&self, query: &Q) -> Result<Q::Reply> {
        self.call(query).map(|slot| Q::reply(&slot))
    }

    /// The array's registers. Each access is a round trip; a block is pipelined.
    pub fn registers(&self) -> &Registers {
        self.array().bus()
    }

    /// The tile drivers over [`registers`](Self::registers): each call takes effect before it
    /// returns. For many writes, [`configure`](Self::configure) is far faster.
    pub fn array(&self) -> &Array<&'static Description, Registers> {
        &self.0.array
    }

    /// Reads the word at `offset` in `tile`, unless reading it has an effect, as a lock request has.
    ///
    /// # Errors
    /// [`Error::Tile`] if there is no such tile or word, if reading it would have an effect, or if
    /// the host cannot reach the tiles.
    pub fn peek(&self, tile: TileId, offset: u32) -> Result<u32> {
        self.array()
            .tile(tile)?
            .read_register(offset)
            .map_err(|it| self.backend().explain(it.into()))
    }

    /// Writes the word at `offset` in `tile`, whatever it means. A shim's descriptors can aim its
    /// DMA at any buffer of the device, and the runtime will not know.
    ///
    /// # Errors
    /// If there is no such tile or word, if this is an observer, or if the host cannot reach the
    /// tiles.
    pub fn poke(&self, tile: TileId, offset: u32, value: u32) -> Result<()> {
        self.check_writable()?;
        let nowhere = || Error::Invalid(format!("there is no offset {offset:#x} in tile {tile}"));
        let address = self.info().chip.address(self.array().tile(tile)?.id(), offset);
        self.registers()
            .write(address.ok_or_else(nowhere)?, value)
            .map_err(|error| self.backend().explain(error.into()))
    }

    /// Reads the state of every tile, and looks twice at the busy ones to see whether they move.
    ///
    /// # Errors
    /// If the host cannot reach the tiles, as on `xdna`.
    pub fn snapshot(&self) -> Result<Snapshot> {
        let snapshot = self.scheduler().probe(self.scheduler().begin_call(), Snapshot::of_array);
        snapshot.map_err(|error| self.backend().explain(error))
    }

    /// Cancels every operation and resets the whole array. Buffers stay. A loaded design loads
    /// itself again with its next job, unless it has [lost something](Error::StateLost).
    ///
    /// # Errors
    /// [`Error::Unsupported`] for an observer, or the device's error if it does not confirm the
    /// reset.
    pub fn reset(&self) -> Result<()> {
        self.check_writable()?;
        self.scheduler().reset().map_err(|error| self.backend().explain(error))
    }

    pub(crate) fn check_writable(&self) -> Result<()> {
        if self.backend().capabilities().is_writable { Ok(()) } else { Err(Error::read_only()) }
    }

    /// Refuses something that belongs to the `other` device, whose addresses mean nothing here.
    #[inline]
    pub(crate) fn check_owns(&self, other: &Self, what: &str) -> Result<()> {
        if Arc::ptr_eq(&self.0, &other.0) { Ok(()) } else { Err(foreign(what)) }
    }
}

#[cold]
fn foreign(what: &str) -> Error {
    Error::Invalid(format!("the {what} belongs to another device"))
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.info().name)
    }
}
