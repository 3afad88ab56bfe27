//! An open device.

mod cancel;
mod configure;
mod control;
mod info;
mod open;
mod patience;
pub mod raw;
mod registers;
mod shared;
mod wait;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use aie_hal::aql::AgentDispatch;
use aie_hal::aql::command::{InitializeDevice, Query};
use aie_hal::bus::Bus;
use aie_hal::tile::{Array, Description};
use aie_hal::wait::Wait;
use aie_hal::{DeviceAddr, HostAddr, TileId};
pub(crate) use configure::Staged;
pub use info::{Counts, Firmware, Info};
pub(crate) use registers::Pipeline;
pub use registers::Registers;
pub(crate) use shared::Shared;
#[cfg(target_os = "linux")]
pub(crate) use wait::Motion;

use crate::backend::{Connection, Name, Role};
use crate::job::Columns;
use crate::sync::lock;
use crate::{Error, Pool, Queue, Result};

/// A board, real or virtual. Clones share it, and any thread may use it.
///
/// It closes when the last clone, buffer, queue and event is gone, and cancels what is still
/// running then. The array keeps its configuration.
#[derive(Clone)]
pub struct Device {
    pub(crate) shared: Arc<Shared>,
}

impl Device {
    /// The variable that [`from_env`](Self::from_env) reads.
    pub const VARIABLE: &str = "AIE_DEVICE";

    /// Opens the device that `AIE_DEVICE` names, or the virtual VCK5000 if it is unset or empty.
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
    /// | `virtual:npu1` | a new virtual Ryzen AI NPU in this process |
    /// | `xdna[:N]` | a Ryzen AI NPU through Linux's `amdxdna` driver |
    ///
    /// If the last process to use the board did not close it, the array is reset.
    pub fn open(name: &str) -> Result<Self> {
        Self::connect(&name.parse()?, Role::Owner)
    }

    /// Opens the device for a `#[test]`: the one that `AIE_DEVICE` names, freshly reset.
    ///
    /// On a real board tests take turns, across threads and processes: this waits up to ten
    /// minutes for the board to be free. On the virtual board each test gets one of its own.
    pub fn for_test() -> Result<Self> {
        let (started, patience) = (Instant::now(), Duration::from_secs(600));
        loop {
            match Self::from_env() {
                Err(Error::Busy { .. }) if started.elapsed() < patience => {
                    std::thread::sleep(Duration::from_millis(10));
                }
                device => return device.and_then(|device| device.reset().map(|()| device)),
            }
        }
    }

    /// Opens a device only to look at it, even while another process uses it. Registers can be
    /// read; there is no pool. It needs our firmware, and a backend that maps all of BAR 2.
    pub fn observe(name: &str) -> Result<Self> {
        Self::connect(&name.parse()?, Role::Observer)
    }

    /// The names of the devices that this machine seems to have, the virtual ones last.
    /// None is opened.
    pub fn list() -> Vec<String> {
        crate::backend::discover().iter().map(Name::to_string).collect()
    }

    /// Takes over a virtual board that the caller has made, with packet functions of its own, say.
    #[cfg(feature = "virtual")]
    pub fn from_board(board: aie_virtual::Board) -> Result<Self> {
        let aie_virtual::BoardOptions { stock, host_window, .. } = board.options();
        let name = Name::Virtual { stock, host_window };
        let connection = crate::backend::emulated::connect(&name, board, Role::Owner)?;
        Self::over(&name, connection, Role::Owner)
    }

    pub(crate) fn connect(name: &Name, role: Role) -> Result<Self> {
        Self::over(name, Connection::open(name, role)?, role)
    }

    pub(crate) fn over(name: &Name, connection: Connection, role: Role) -> Result<Self> {
        let mut shared = Shared::open(name, connection, role)?;
        let shared = Arc::new_cyclic(|itself| {
            shared.array = Array::new(shared.info.chip, Registers(itself.clone()));
            shared
        });
        Ok(Self { shared })
    }

    /// The board, if it is a virtual one in this process: for its incidents, and to inject faults.
    #[cfg(feature = "virtual")]
    pub fn virtual_board(&self) -> Option<&aie_virtual::Board> {
        self.shared.heap.link.board().map(Arc::as_ref)
    }

    /// What a virtual device in this process has noticed so far: misuse, faults, and the guesses that
    /// its results rest on. Other devices have none.
    #[cfg(feature = "virtual")]
    pub fn incidents(&self) -> Vec<aie_virtual::Incident> {
        self.shared.incidents()
    }

    /// What the device is and what it can do.
    pub fn info(&self) -> &Info {
        &self.shared.info
    }

    /// The packets and doorbells sent so far, on all queues.
    pub fn counts(&self) -> Counts {
        let mut counts = Counts::default();
        for ring in self.shared.lanes.iter().map(|lane| lane.ring.counts()) {
            counts.packets += ring.packets;
            counts.doorbells += ring.doorbells;
        }
        counts
    }

    /// The device's memory.
    pub fn pool(&self) -> Pool<'_> {
        Pool { device: self }
    }

    /// The default queue.
    pub fn queue(&self) -> Queue {
        Queue::default_of(self)
    }

    /// A queue that other queues do not hold up.
    ///
    /// A VCK5000 has four for this and for designs. Beyond that they share, and the host takes over
    /// the waiting, and any job that finds the ring full. That is slower, and advances only while a
    /// thread waits on the device. Other operations than jobs still wait for room in the ring.
    pub fn new_queue(&self) -> Queue {
        Queue::least_used(self)
    }

    /// The deadline of calls that take none, such as a register read. It starts at 10 seconds.
    pub fn timeout(&self) -> Duration {
        self.shared.timeout()
    }

    /// Changes [`timeout`](Self::timeout) for all clones.
    pub fn set_timeout(&self, timeout: Duration) {
        self.shared.timeout_ns.store(timeout.as_nanos().try_into().unwrap_or(u64::MAX), Relaxed);
    }

    /// A deadline for the HAL's waits. It keeps the device running meanwhile.
    pub fn deadline(&self, timeout: Duration) -> impl Wait + '_ {
        self.shared.waiter(timeout).patient()
    }

    /// Submits a TRANSLATE packet for any address in the pool.
    /// [`Buffer::device_address`](crate::Buffer::device_address) remembers the answer.
    pub fn translate(&self, address: HostAddr) -> Result<DeviceAddr> {
        self.shared.translate(address)
    }

    /// Sends a [`Command`](aie_hal::aql::command::Command), or a bare packet for a function of
    /// your own firmware, ahead of all queued work. Gives the packet as the firmware left it, with
    /// its reply.
    ///
    /// The queue that carries it also carries every cancel, so a transfer is refused. That, and
    /// anything else that may never end or that names a buffer, is for [`Queue::dispatch`].
    pub fn call(&self, call: impl Into<AgentDispatch>) -> Result<AgentDispatch> {
        self.shared.ask(call.into())
    }

    /// As [`call`](Self::call), with the command's answer decoded.
    pub fn query<Q: Query>(&self, query: &Q) -> Result<Q::Reply> {
        self.shared.query(query)
    }

    /// The array's registers. Each access is a round trip; a block is pipelined.
    pub fn registers(&self) -> &Registers {
        self.array().bus()
    }

    /// The tile drivers over [`registers`](Self::registers): each call takes effect before it
    /// returns. For many writes, [`configure`](Self::configure) is far faster.
    pub fn array(&self) -> &Array<&'static Description, Registers> {
        self.shared.array()
    }

    /// Reads the word at `offset` in `tile`, unless reading it has an effect, as a lock request has.
    pub fn peek(&self, tile: TileId, offset: u32) -> Result<u32> {
        Ok(self.array().tile(tile)?.read_register(offset)?)
    }

    /// Writes the word at `offset` in `tile`, whatever it means. A shim's descriptors can aim its
    /// DMA at any buffer of the device, and the runtime will not know.
    pub fn poke(&self, tile: TileId, offset: u32, value: u32) -> Result<()> {
        let nowhere = || Error::Invalid(format!("there is no offset {offset:#x} in tile {tile}"));
        let address = self.info().chip.address(self.array().tile(tile)?.id(), offset);
        Ok(self.registers().write(address.ok_or_else(nowhere)?, value)?)
    }

    /// Cancels every operation and resets the whole array. Buffers stay. Loaded designs load
    /// themselves again with their next job.
    pub fn reset(&self) -> Result<()> {
        let _alone = lock(&self.shared.loading);
        self.shared.spoil(Columns::MAX);
        self.shared.cancel_everything()?;
        if self.shared.is_npu() {
            return self.shared.reset_columns(aie_hal::Col(0), self.info().chip.columns());
        }
        self.shared.jobs.resetting(Columns::MAX, || self.shared.call(&InitializeDevice))
    }

    /// Refuses something that belongs to the `other` device, whose addresses mean nothing here.
    pub(crate) fn check_owns(&self, other: &Self, what: &str) -> Result<()> {
        if Arc::ptr_eq(&self.shared, &other.shared) {
            return Ok(());
        }
        Err(Error::Invalid(format!("the {what} belongs to another device")))
    }
}

#[cfg(target_os = "linux")]
impl Drop for Device {
    fn drop(&mut self) {
        self.shared.courier.let_go_of(&self.shared);
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.shared.info.name)
    }
}
