//! How each kind of device is reached. AQL boards differ only in where their mappings come from.

#[cfg(target_os = "linux")]
pub(crate) mod amdair;
#[cfg(feature = "virtual")]
pub(crate) mod emulated;
#[cfg(target_os = "linux")]
pub(crate) mod hsa;
mod name;
pub(crate) mod npu;
#[cfg(unix)]
pub(crate) mod pci;
#[cfg(target_os = "linux")]
pub(crate) mod vfio;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
pub(crate) mod xdna;

use aie_hal::aql::{MappedQueue, RawQueue, bram};
use aie_hal::mem::{GrowingTable, MappedPool, Pool, View};
pub(crate) use name::Name;

use crate::{Error, Result};

pub(crate) type AnyPool = Box<dyn Pool + Send + Sync>;
pub(crate) type AnyQueue = Box<dyn RawQueue + Send + Sync>;

/// Who opens a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// The one process that uses its memory and its array.
    Owner,
    /// A process that only looks, through the last queue.
    Observer,
}

/// Owns what the pool and the queues point into, and the claim on the device.
pub(crate) trait Link: Send + Sync {
    /// `false` if the other end is known to have died, whatever its memory still says.
    fn is_alive(&self) -> bool {
        true
    }

    /// Whether the last owner died with the device open, where it cannot have said so in the pool.
    fn follows_crash(&self) -> bool {
        false
    }

    /// The device, if it is an NPU. The connection then has no queues.
    fn npu(&self) -> Option<&dyn npu::Npu> {
        None
    }

    /// The board, if it runs in this process and whoever waits must drive it.
    #[cfg(feature = "virtual")]
    fn board(&self) -> Option<&std::sync::Arc<aie_virtual::Board>> {
        None
    }
}

/// An open device. The `'static` in its parts lasts as long as `link`, which is dropped last.
pub(crate) struct Connection {
    /// The queues that this process may use, by their number on the board, lowest first.
    pub(crate) queues: Vec<(u8, AnyQueue)>,
    pub(crate) pool: AnyPool,
    /// The BRAM, where the backend can see all of it.
    pub(crate) control: Option<View<'static>>,
    pub(crate) link: Box<dyn Link>,
}

/// The devices that are present, judged without opening any.
pub(crate) fn discover() -> Vec<Name> {
    let mut names = Vec::new();
    #[cfg(unix)]
    names.extend(pci::discover(|ids| ids == pci::IDS));
    #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
    names.extend(xdna::discover());
    if cfg!(feature = "virtual") {
        names.extend([Name::Virtual { stock: false, host_window: false }, Name::VirtualNpu]);
    }
    names
}

impl Connection {
    /// Opens the device called `name`.
    pub(crate) fn open(name: &Name, role: Role) -> Result<Self> {
        match name {
            #[cfg(feature = "virtual")]
            Name::Virtual { stock, host_window } => {
                let mut options = aie_virtual::BoardOptions::default();
                (options.stock, options.host_window) = (*stock, *host_window);
                let board = aie_virtual::Board::new(options);
                emulated::connect(
                    name,
                    board.map_err(|cause| name.refusal(cause.to_string()))?,
                    role,
                )
            }
            #[cfg(unix)]
            Name::Pci(folder) => pci::connect(name, folder, role),
            #[cfg(target_os = "linux")]
            Name::Vfio(address) => vfio::connect(name, address, role),
            #[cfg(target_os = "linux")]
            Name::Amdair => amdair::connect(name, role),
            #[cfg(target_os = "linux")]
            Name::Hsa(library) => hsa::connect(name, library.as_deref(), role),
            #[cfg(feature = "virtual")]
            Name::VirtualNpu => npu::emulated::connect(name),
            #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
            Name::Xdna(number) => xdna::connect(name, *number),
            #[allow(unreachable_patterns, reason = "some builds have every backend")]
            _ => Err(name.refusal("this build has no backend for it")),
        }
    }

    /// A connection through both whole BARs, which `link` keeps mapped.
    pub(crate) fn over_bars(
        name: &Name,
        [dram, control]: [View<'static>; 2],
        link: Box<dyn Link>,
        role: Role,
    ) -> Result<Self> {
        let control = control.slice(0, bram::SIZE).map_err(|_| {
            name.refusal(format!("BAR 2 has {} bytes, not {}", control.len(), bram::SIZE))
        })?;
        let word = |offset: usize| control.load::<u32>(offset);
        let layout = [word(bram::csr::QUEUES)?, word(bram::csr::SLOTS)?];
        match word(bram::csr::VERSION)? {
            1 if layout == [bram::QUEUES as u32, bram::SLOTS] => {}
            u32::MAX => return Err(name.refusal("it reads as all ones: the board is gone")),
            version => {
                return Err(name.refusal(format!(
                    "no known firmware runs on it (version {version:#x}, {} queues of {} slots)",
                    layout[0], layout[1]
                )));
            }
        }
        let observers = bram::QUEUES - 1;
        let (numbers, heap) = match role {
            Role::Owner => (0..observers, dram.len().min(bram::DRAM_SIZE.0 as usize)),
            Role::Observer => (observers..bram::QUEUES, 0),
        };
        let queues = numbers
            .map(|n| Ok((n as u8, Box::new(MappedQueue::open(control, dram, n)?) as AnyQueue)))
            .collect::<Result<_, Error>>()?;
        let pool = Box::new(MappedPool::<GrowingTable>::new(dram.slice(0, heap)?));
        Ok(Self { queues, pool, control: Some(control), link })
    }
}
