//! The one seam between the runtime and a device.
//!
//! A [`Backend`] allocates, loads, turns a job into [`Work`] for the scheduler to step, and lists
//! its [`Capabilities`]. Code above asks those, never which backend it has. There are two
//! implementations:
//!
//! | | Differs by | Which is one of |
//! |---|---|---|
//! | [`aql`] | a `Link`, which gives the mappings | `pci`, `vfio`, `amdair`, `hsa`, a virtual board |
//! | [`npu`] | a `Driver`, which loads designs and runs streams | `xdna`, a virtual NPU |
//!
//! A backend keeps the transfers on each channel in the order in which their work was made. All
//! other order, and the record of failures, is the scheduler's.

#[cfg(target_os = "linux")]
pub(crate) mod amdair;
pub(crate) mod aql;
mod guards;
#[cfg(target_os = "linux")]
pub(crate) mod hsa;
mod info;
mod model;
mod name;
pub(crate) mod npu;
#[cfg(unix)]
pub(crate) mod pci;
#[cfg(feature = "virtual")]
pub(crate) mod simulator;
mod transaction;
#[cfg(target_os = "linux")]
pub(crate) mod vfio;
mod work;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
pub(crate) mod xdna;

use std::ops::Range;
use std::sync::Arc;

use aie_hal::aql::command::Channel;
use aie_hal::aql::{AgentDispatch, Packet};
use aie_hal::bus::ReadBus;
use aie_hal::mem::View;
use aie_hal::{Col, DeviceAddr, HostAddr};
use aie_program::Instructions;
use aie_program::internal::Config;
pub(crate) use guards::{check_guards, is_hidden};
pub use info::{Counts, Firmware, Info};
pub(crate) use model::{Model, Motion, Span, Timeline};
pub(crate) use name::Name;
pub(crate) use transaction::configure;
pub(crate) use work::{
    AnyWork, Buffers, ChannelReport, Context, Hold, JobMemory, JobSpec, Order, ReplySlot, Report,
    Step, Stopped, TileWrite, TransferSpec, Work,
};

use crate::error::{Error, Result};
use crate::memory::{Backing, Heap};
use crate::sync::Limit;

/// Who opens a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// The one process that uses its memory and its array.
    Owner,
    /// A process that only looks, through the last queue.
    Observer,
}

/// What the code above a backend may have to do differently, beside what [`Info`] tells users.
#[derive(Clone, Debug)]
pub(crate) struct Capabilities {
    /// The queues that carry the user's work. The first is the default one.
    pub(crate) queues: Range<usize>,
    /// Whether data may stay in a design between jobs, so that one job sends and another receives.
    /// If not, a design's jobs run one after the other, and each opens its kernels' gates itself.
    pub(crate) splits_jobs: bool,
    /// Whether operations have signals in the device's memory. A look at one is a round trip.
    pub(crate) has_signals: bool,
    /// Whether data memory keeps its contents when its column is reset.
    pub(crate) reset_keeps_data: bool,
    /// A transfer starts at a multiple of this many bytes.
    pub(crate) alignment: u64,
    /// Whether the device moves only when [`Backend::drive`] is called, and so always the same way.
    pub(crate) is_driven: bool,
    /// Whether memory that the device may still write stays out of other hands once it is closed.
    pub(crate) contains_memory: bool,
    /// Whether anything may be changed. An observer may not.
    pub(crate) is_writable: bool,
}

/// Writes a program into columns that have been reset. All that it needs is allocated already.
pub(crate) type Loader = Box<dyn FnOnce(Limit) -> Result<()>>;

pub(crate) trait Backend: Send + Sync {
    fn info(&self) -> &Info;

    fn capabilities(&self) -> &Capabilities;

    fn heap(&self) -> &Arc<Heap>;

    /// Fails if the device is gone, was restarted, or its firmware has stopped.
    fn check_health(&self) -> Result<()>;

    /// `error`, unless the device has died, which is the better explanation of any failure.
    fn explain(&self, error: Error) -> Error {
        self.check_health().err().unwrap_or(error)
    }

    /// The simulator behind the device, if it is a virtual one.
    fn model(&self) -> Option<&dyn Model>;

    /// Lets a device in this process run for a short while.
    fn drive(&self) -> Motion {
        self.model().map_or(Motion::Unknown, Model::run)
    }

    /// Sleeps in the driver until a job has ended, or for at most `time`. Returns `false` if it cannot.
    fn block(&self, _time: std::time::Duration) -> bool {
        false
    }

    /// The array's registers. Every access has taken effect when it returns.
    fn registers(&self, limit: Limit) -> Box<dyn ReadBus + '_>;

    /// Checks a transaction stream that starts at `column`, and carries it out.
    fn run_transaction(&self, stream: &[u8], column: Col, limit: Limit) -> Result<()>;

    fn prepare_load(self: Arc<Self>, config: &Arc<Config>) -> Result<Loader>;

    /// Stops everything in `columns` for certain, and resets them. Their jobs have been stopped.
    fn reset(&self, columns: Range<u8>, limit: Limit) -> Result<()>;

    /// Resets the whole array, after ending whatever any process has left running.
    fn reset_all(&self, limit: Limit) -> Result<()> {
        self.reset(0..self.info().chip.columns(), limit)
    }

    /// The work of a job through ports.
    fn transfers(self: Arc<Self>, job: JobSpec<'_>) -> Result<AnyWork>;

    /// The work of a job that is an instruction stream. `memory` has been checked against it.
    fn launch(
        &self,
        design: &Arc<Config>,
        _stream: &Instructions,
        _memory: &JobMemory,
    ) -> Result<AnyWork> {
        let chip = design.chip;
        Err(Error::Unsupported(format!(
            "{chip} runs no instruction streams; its designs have ports"
        )))
    }

    /// The work of a write to a design's data memory.
    fn write_tile(self: Arc<Self>, design: &Arc<Config>, write: TileWrite)
    -> Result<Box<dyn Work>>;

    /// The work of running `packets` on `queue`. Before it is done, `reply` gets the first one's.
    fn packets(
        self: Arc<Self>,
        _queue: usize,
        _packets: Vec<Packet>,
        _reply: Option<ReplySlot>,
    ) -> Result<Box<dyn Work>> {
        Err(no_packets())
    }

    /// Sends one packet ahead of all queued work, and returns it as the firmware left it.
    fn call(&self, _call: AgentDispatch, _limit: Limit) -> Result<AgentDispatch> {
        Err(no_packets())
    }

    /// Asks where DMA engines find `address`.
    fn translate(&self, _address: HostAddr, _limit: Limit) -> Result<DeviceAddr> {
        Err(no_packets())
    }

    /// Keeps the data that waits at `ports` safe until their columns are reset, whatever it takes to
    /// stop other channels there. Those may then be unusable until that reset.
    fn protect(&self, _ports: &[Channel], _limit: Limit) -> Result<()> {
        Ok(())
    }

    /// The addresses that packets can name, if the backend takes packets.
    fn packet_window(&self) -> Option<Range<u64>> {
        None
    }

    /// The words that the firmware has yet to move on a shim's channel, if it can tell.
    fn words_owed(&self, _channel: Channel, _limit: Limit) -> Option<u64> {
        None
    }

    /// Device memory that no firmware uses, and that an observer can read too.
    fn spare_memory(&self) -> Option<View<'_>> {
        None
    }

    /// Lets the device reach `memory` in place for as long as the result lives.
    fn map_host(&self, memory: Arc<dyn Backing>) -> Result<Box<dyn Backing>> {
        let model = self.model().ok_or_else(model::no_host_window)?;
        model.map_host(memory)
    }

    fn counts(&self) -> Counts {
        Counts::default()
    }

    /// Says that this process has stopped all its work, so the next need not reset the device.
    fn mark_clean(&self) {}

    /// Before closing, waits for calls that went unanswered, if they could outlive the device.
    fn finish_calls(&self, _: Limit) -> Result<()> {
        Ok(())
    }
}

fn no_packets() -> Error {
    Error::Unsupported("an NPU has no AQL queues and takes no packets".into())
}

/// The devices that are present, judged without opening any.
pub(crate) fn discover() -> Vec<Name> {
    let mut names = Vec::new();
    #[cfg(unix)]
    names.extend(pci::discover(|ids| ids == pci::IDS));
    #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
    names.extend(xdna::discover());
    #[cfg(feature = "virtual")]
    names.extend(simulator::names());
    names
}

/// See `simulator::served`, whose promise this needs. A build with no simulator finds no model.
#[cfg(unix)]
#[allow(unsafe_code)]
unsafe fn served_model(
    _folder: &std::path::Path,
    _dram: aie_hal::mem::View<'_>,
    _role: Role,
) -> std::io::Result<Option<(Box<dyn Model>, bool)>> {
    cfg_select! {
        // SAFETY: the caller's promise.
        feature = "virtual" => { unsafe { simulator::served(_folder, _dram, _role) } }
        _ => { Ok(None) }
    }
}

/// A device whose driver or mappings are open, before its first packet.
pub(crate) enum Connection {
    Aql(aql::Connection),
    Npu(npu::Connection),
}

impl Connection {
    pub(crate) fn to(name: &Name, role: Role) -> Result<Self> {
        match name {
            Name::Seeded(name, _) => Self::to(name, role),
            #[cfg(feature = "virtual")]
            Name::Virtual { .. } | Name::VirtualNpu { .. } => simulator::connect(name, role),
            #[cfg(unix)]
            Name::Pci(folder) => pci::connect(name, folder, role).map(Self::Aql),
            #[cfg(target_os = "linux")]
            Name::Vfio(address) => vfio::connect(name, address, role).map(Self::Aql),
            #[cfg(target_os = "linux")]
            Name::Amdair => amdair::connect(name, role).map(Self::Aql),
            #[cfg(target_os = "linux")]
            Name::Hsa(library) => hsa::connect(name, library.as_deref(), role).map(Self::Aql),
            #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
            Name::Xdna(number) => xdna::connect(name, *number).map(Self::Npu),
            #[allow(unreachable_patterns, reason = "some builds have every backend")]
            _ => Err(name.refusal("this build has no backend for it")),
        }
    }

    /// Proves that the device answers, and takes it over.
    pub(crate) fn open(self, name: &Name, role: Role) -> Result<Arc<dyn Backend>> {
        Ok(match self {
            Self::Aql(connection) => Arc::new(aql::Aql::open(name, connection, role)?),
            Self::Npu(connection) => Arc::new(npu::Npu::open(name, connection, role)),
        })
    }

    /// As [`open`](Self::open), with the user's queues left to the caller.
    pub(crate) fn open_raw(self, name: &Name) -> Result<(Arc<dyn Backend>, aql::LentQueues)> {
        let Self::Aql(connection) = self else { return Err(no_packets()) };
        let mut backend = aql::Aql::open(name, connection, Role::Owner)?;
        let queues = backend.lend_queues();
        Ok((Arc::new(backend), queues))
    }
}
