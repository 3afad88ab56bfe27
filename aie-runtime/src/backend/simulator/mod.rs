//! The virtual devices, and all that the runtime knows of `aie-virtual`.

mod board;
mod npu;
mod trace;

use std::any::Any;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use aie_hal::TileId;
use aie_hal::tile::{ChannelId, Description};
use aie_program::internal::{Config, KernelInfo};
use aie_virtual::internal::{
    Monitor, Npu, Platform, ServedMonitor, Watch, WatchedKernel, WatchedRegion, WatchedStack,
};
use aie_virtual::{Activity, Board, BoardError, BoardOptions, Fault, Incident};
pub(crate) use board::open_board;

use super::model::no_host_window;
use super::{Backend, Connection, Model, Motion, Name, Role, Timeline};
use crate::error::{Error, Result};
use crate::memory::Backing;

pub(super) fn names() -> impl Iterator<Item = Name> {
    let npus = [Description::NPU1, Description::NPU2];
    let npus = npus.map(|chip| Name::VirtualNpu { chip, reloads: false });
    let cards = Name::CARDS.map(|card| Name::Virtual { card, stock: false, host_window: false });
    cards.into_iter().chain(npus)
}

pub(super) fn connect(name: &Name, role: Role) -> Result<Connection> {
    let Name::Virtual { card, stock, host_window } = *name else {
        return npu::connect(name).map(Connection::Npu);
    };
    let refusal = |cause: BoardError| name.refusal(cause.to_string());
    let mut options: BoardOptions = card.parse().map_err(refusal)?;
    (options.stock, options.host_window) = (stock, host_window);
    let board = Board::new(options).map_err(refusal)?;
    board::connect(name, board, role).map(Connection::Aql)
}

/// The model behind a board that is served in `folder`, if one is, and whether its last owner
/// crashed. An owner gets the board with nothing of earlier clients in it.
///
/// # Safety
/// `dram` is the whole mapping of BAR 0, which outlives the model.
#[cfg(unix)]
#[allow(unsafe_code)]
pub(super) unsafe fn served(
    folder: &Path,
    dram: aie_hal::mem::View<'_>,
    role: Role,
) -> std::io::Result<Option<(Box<dyn Model>, bool)>> {
    let Some(mut monitor) = ServedMonitor::connect(folder)? else { return Ok(None) };
    // SAFETY: the caller's promise.
    unsafe { monitor.guard(dram)? };
    let follows_crash = role == Role::Owner && monitor.take_over()?;
    Ok(Some((Box::new(Simulator::Served(monitor)), follows_crash)))
}

/// Lends the array's model to `visit`, for work that takes one in this process.
pub(crate) fn with_platform_of<T>(
    backend: &dyn Backend,
    visit: impl FnOnce(&mut Platform) -> T,
) -> Option<T> {
    simulator_of(backend)?.with_platform(visit)
}

fn simulator_of(backend: &dyn Backend) -> Option<&Simulator> {
    (backend.model()? as &dyn Any).downcast_ref()
}

pub(crate) fn board_of(backend: &dyn Backend) -> Option<&Board> {
    match simulator_of(backend)? {
        Simulator::Board(board) => Some(board),
        Simulator::Npu(_) | Simulator::Served(_) => None,
    }
}

pub(crate) fn inject(backend: &dyn Backend, fault: Fault) -> Result<()> {
    match simulator_of(backend) {
        Some(Simulator::Board(board)) => {
            board.inject(fault).map_err(|it| Error::Invalid(it.to_string()))
        }
        Some(Simulator::Served(monitor)) => {
            monitor.inject(fault).map_err(Error::io("inject the fault"))
        }
        Some(Simulator::Npu(_)) | None => {
            Err(Error::Unsupported("only a virtual card takes injected faults".into()))
        }
    }
}

pub(crate) fn incidents_of(backend: &dyn Backend) -> Vec<Incident> {
    simulator_of(backend).map(Simulator::incidents).unwrap_or_default()
}

enum Simulator {
    Board(Arc<Board>),
    Npu(Arc<Mutex<Npu>>),
    Served(ServedMonitor),
}

impl Simulator {
    fn monitor(&self) -> &dyn Monitor {
        match self {
            Self::Board(board) => &**board,
            Self::Npu(npu) => &**npu,
            Self::Served(monitor) => monitor,
        }
    }

    /// Lends the array's model to `visit`, if it is in this process.
    fn with_platform<T>(&self, visit: impl FnOnce(&mut Platform) -> T) -> Option<T> {
        match self {
            Self::Board(board) => Some(board.with_platform(visit)),
            Self::Npu(npu) => {
                Some(visit(npu.lock().unwrap_or_else(PoisonError::into_inner).platform()))
            }
            Self::Served(_) => None,
        }
    }

    /// A server that has ended must not pass for one with nothing to tell.
    fn incidents(&self) -> Vec<Incident> {
        self.monitor().incidents().unwrap_or_else(|cause| vec![cause.into()])
    }
}

fn watch_for(design: &Config, keeps_data: bool) -> Watch {
    let stacks = design.guarded_stacks().map(|stack| WatchedStack {
        tile: stack.tile,
        name: stack.name.clone(),
        bytes: stack.offset.0 as u32..(stack.offset.0 + stack.size.0) as u32,
    });
    let kernel = |KernelInfo { name, tile, regions, .. }: &KernelInfo| {
        let regions = regions.clone().map(|regions| {
            let watched = regions.into_iter().map(|region| WatchedRegion {
                name: region.name,
                tile: region.tile,
                bytes: region.bytes,
                writable: region.writable,
            });
            watched.collect()
        });
        WatchedKernel { tile: *tile, name: name.clone(), regions }
    };
    let mut kernels: Vec<_> =
        design.dataflow.iter().flat_map(|it| it.kernels()).map(kernel).collect();
    // The model sees a core as one, so kernels that share it may use each other's memory.
    kernels.sort_by_key(|kernel| kernel.tile);
    kernels.dedup_by(|next, core| {
        let shares = next.tile == core.tile;
        if shares {
            core.name = format!("{} + {}", core.name, next.name);
            core.regions =
                core.regions.take().zip(next.regions.take()).map(|(a, b)| [a, b].concat());
            // The first region with an address decides, and one kernel writes what another reads.
            core.regions.iter_mut().for_each(|all| all.sort_by_key(|region| !region.writable));
        }
        shares
    });
    Watch { stacks: stacks.collect(), kernels, keeps_data }
}

fn unreachable_model() -> impl FnOnce(std::io::Error) -> Error {
    Error::io("ask the virtual board about its cores")
}

impl Model for Simulator {
    fn run(&self) -> Motion {
        match self {
            Self::Board(board) => match board.run() {
                Activity::Progress => Motion::Moved,
                Activity::Idle | Activity::Blocked => Motion::Still,
                _ => Motion::Unknown,
            },
            // It moves only in the steps of its jobs.
            Self::Npu(_) => Motion::Still,
            Self::Served(_) => Motion::Unknown,
        }
    }

    fn runs_functions(&self) -> bool {
        !matches!(self, Self::Served(_))
    }

    fn attach(&self, design: &Config, keeps_data: bool) -> Result<()> {
        let watch = watch_for(design, keeps_data);
        self.monitor().watch(design.columns.clone(), &watch).map_err(unreachable_model())?;
        design.kernels.iter().try_for_each(|(tile, kernel)| {
            let attached = self.with_platform(|model| model.attach(*tile, kernel.clone()));
            attached.unwrap_or(Ok(())).map_err(|error| Error::Invalid(error.to_string()))
        })
    }

    fn detach(&self, design: &Config) -> Result<()> {
        design.kernels.iter().try_for_each(|(tile, _)| {
            let detached = self.with_platform(|model| model.detach(*tile));
            detached.unwrap_or(Ok(())).map_err(|error| Error::Invalid(error.to_string()))
        })
    }

    fn check(&self, columns: Range<u8>) -> Result<()> {
        let faults = self.monitor().faults(columns).map_err(unreachable_model())?;
        faults.into_iter().next().map_or(Ok(()), |fault| Err(Error::Incident(Box::new(fault))))
    }

    fn describe_incidents(&self) -> Vec<(Option<TileId>, String)> {
        self.incidents().iter().map(|incident| (incident.tile, incident.to_string())).collect()
    }

    fn words_owed(&self, tile: TileId, channel: ChannelId) -> Option<u64> {
        self.with_platform(|model| model.words_owed(tile, channel))?.ok().map(|words| words.0)
    }

    fn set_seed(&self, seed: u64) {
        self.with_platform(|model| model.set_seed(seed));
    }

    fn check_disk(&self) -> Result<()> {
        let Self::Served(monitor) = self else { return Ok(()) };
        monitor.check_disk().map_err(Error::io("use the board's memory"))
    }

    fn release(&self) {
        if let Self::Served(monitor) = self
            && let Err(error) = monitor.release()
        {
            tracing::warn!(%error, "the served board keeps this client's data until the next opens it");
        }
    }

    fn start_trace(&self, limit: usize) {
        self.with_platform(|model| model.start_trace(limit));
    }

    fn stop_trace(&self) -> Option<Timeline> {
        self.with_platform(Platform::stop_trace).as_ref().map(trace::timeline)
    }

    fn map_host(&self, memory: Arc<dyn Backing>) -> Result<Box<dyn Backing>> {
        match self {
            Self::Board(board) => board::map_host(board, memory),
            Self::Npu(_) | Self::Served(_) => Err(no_host_window()),
        }
    }
}
