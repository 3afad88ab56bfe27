//! The firmware joined with the model, behind the two memory windows of a PCIe board.

mod audit;
mod bars;
#[cfg(unix)]
mod disk;
mod faults;
mod folder;
mod hardware;
mod mailbox;
mod monitor;
mod serve;
mod simulation;
mod window;
mod xaie;

use std::cell::{Cell, RefCell};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{fmt, io};

use aie_firmware::{Activity, Call, Processor, Turn};
use aie_hal::aql::Status;
use aie_hal::mem::View;
use aie_hal::tile::{ChannelId, Description};
use aie_hal::{HostAddr, TileId};

use self::audit::Auditor;
use self::bars::Bars;
pub use self::faults::Fault;
use self::faults::Injected;
use self::hardware::{Clock, Devices, Memory};
use self::mailbox::{Mailbox, Word};
pub use self::monitor::ServedMonitor;
use self::monitor::Session;
pub use self::window::HostMemory;
use self::window::Window;
pub use self::xaie::XaieSocket;
use crate::{Incident, Kernel, Platform};

/// The card that a [`Board`] models. Both have the same two BARs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Card {
    /// An XCVC1902 with a CDMA and a DMA in the programmable logic, as in AMD's ROCm AIR platform.
    #[default]
    Vck5000,
    /// An XCVE2802 with a CDMA.
    Vek280,
}

impl Card {
    /// Every card.
    pub const ALL: &[Self] = &[Self::Vck5000, Self::Vek280];

    /// Its name in lower case, such as `vek280`.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Vck5000 => "vck5000",
            Self::Vek280 => "vek280",
        }
    }

    /// Its chip.
    pub const fn chip(self) -> &'static Description {
        match self {
            Self::Vck5000 => Description::XCVC1902,
            Self::Vek280 => Description::XCVE2802,
        }
    }
}

/// How a [`Board`] differs from a VCK5000 that runs our firmware. By default it does not.
///
/// It parses from names between commas, such as `stock` or `vek280,host-window`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct BoardOptions {
    /// Which card it is.
    pub card: Card,
    /// Offer only what the vendor's firmware does, and record as an [`Incident`] whatever a host
    /// does that would go wrong there.
    pub stock: bool,
    /// Reach host memory that the runtime lends it, as a real VCK5000 cannot.
    pub host_window: bool,
}

impl FromStr for BoardOptions {
    type Err = BoardError;

    fn from_str(names: &str) -> Result<Self, BoardError> {
        let mut options = Self::default();
        for name in names.split(',').filter(|name| !name.is_empty()) {
            match name {
                "stock" => options.stock = true,
                "host-window" => options.host_window = true,
                _ => {
                    let card = Card::ALL.iter().find(|card| card.name() == name);
                    options.card = *card.ok_or_else(|| BoardError::UnknownOption(name.into()))?;
                }
            }
        }
        options.checked()
    }
}

impl BoardOptions {
    fn checked(self) -> Result<Self, BoardError> {
        match self.card {
            Card::Vek280 if self.stock => Err(BoardError::NoStockFirmware(self.card)),
            Card::Vck5000 | Card::Vek280 => Ok(self),
        }
    }
}

/// Why a board could not be made, or refused a request.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum BoardError {
    /// A name is not one of the [`BoardOptions`].
    #[error("the virtual board has no option `{0}`; it has `stock` and `host-window`")]
    UnknownOption(String),
    /// The address space for the board's memory was refused.
    #[error("cannot map the virtual board's 8 GiB of sparse memory: {0}")]
    Map(io::Error),
    /// A file of a served board could not be made.
    #[error("cannot create {}: {cause}", path.display())]
    #[non_exhaustive]
    Create {
        /// The file or its directory.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// No port of the loopback interface could be opened.
    #[error("cannot listen on the loopback interface: {0}")]
    Listen(io::Error),
    /// A board already lives in the directory.
    #[error("another process is serving a board in {}", .0.display())]
    AlreadyServed(PathBuf),
    /// The disk refused a page of a served board's DRAM, so the board has stopped.
    #[error("the disk that holds {} is full or has failed; the served board has stopped", .0.display())]
    DiskFull(PathBuf),
    /// The board does not reach host memory.
    #[error("the board reaches host memory only with the option `host-window`, and not `stock`")]
    #[doc(hidden)]
    NoHostWindow,
    /// The range is empty, overlaps one that is mapped, or exceeds the window.
    #[error("cannot map host memory at {0}: it is empty, already mapped or too large")]
    #[doc(hidden)]
    BadHostRange(HostAddr),
    /// The tile does not exist or has no core.
    #[error("there is no core at {0}")]
    NoCore(TileId),
    /// The tile does not exist or lacks this channel.
    #[error("there is no channel {1} at {0}")]
    NoChannel(TileId, ChannelId),
    /// The vendor has no firmware for this card.
    #[error("the vendor has no firmware for the {}, so it has no option `stock`", .0.name())]
    NoStockFirmware(Card),
}

/// A virtual [`Card`]: the real command processor on a model of the array.
///
/// A host reaches it only through [`dram`](Self::dram) and [`bram`](Self::bram), as it would a
/// card. Nothing moves unless somebody calls [`run`](Self::run) or [`serve`](Self::serve).
///
/// ```
/// use aie_hal::aql::bram;
/// use aie_virtual::{Activity, Board, BoardOptions};
///
/// let board = Board::new(BoardOptions::default())?;
/// assert_eq!(board.bram().load::<u32>(bram::csr::VERSION), Ok(1));
/// assert_eq!(board.run(), Activity::Idle);
/// # Ok::<(), aie_virtual::BoardError>(())
/// ```
pub struct Board {
    options: BoardOptions,
    bars: Bars,
    mailbox: Arc<Mailbox>,
    inner: Mutex<Box<Inner>>,
}

struct Inner {
    processor: Processor,
    devices: Devices,
    link_is_dead: bool,
    injected: Injected,
    session: Session,
}

impl Inner {
    fn platform(&mut self) -> &mut Platform {
        self.devices.platform.get_mut()
    }

    fn take_incidents(&mut self) -> Vec<Incident> {
        let mut incidents = self.platform().take_incidents();
        if let Some(auditor) = &mut self.devices.auditor {
            incidents.extend(auditor.get_mut().incidents.take());
        }
        incidents
    }

    fn incidents(&mut self) -> Vec<Incident> {
        let mut incidents = self.platform().incidents().to_vec();
        if let Some(auditor) = &mut self.devices.auditor {
            incidents.extend_from_slice(auditor.get_mut().incidents.as_slice());
        }
        incidents
    }
}

impl Board {
    /// A booted board in this process's own memory, of which it uses only what is touched.
    ///
    /// # Errors
    /// [`BoardError::Map`] or [`BoardError::NoStockFirmware`].
    pub fn new(options: BoardOptions) -> Result<Self, BoardError> {
        let options = options.checked()?;
        Ok(Self::boot(Bars::private()?, options))
    }

    /// A booted board that other processes can map: `resource0` and `resource2` in `dir`, as in a
    /// PCI function's sysfs folder. Files of an earlier board are unlinked, so its hosts never see
    /// this one. Only this user can open them. Dropping the board sets its version word to all
    /// ones, and removes the files.
    ///
    /// On Unix this installs a handler for SIGBUS, by which the system tells of a
    /// [full disk](Self::check_disk). It passes any other on.
    ///
    /// # Errors
    /// [`BoardError::AlreadyServed`], [`BoardError::Create`] or [`BoardError::Map`].
    pub fn create_in(dir: impl AsRef<Path>, options: BoardOptions) -> Result<Self, BoardError> {
        let options = options.checked()?;
        Ok(Self::boot(Bars::shared(dir.as_ref())?, options))
    }

    fn boot((bars, mailbox): (Bars, Arc<Mailbox>), options: BoardOptions) -> Self {
        let mut platform = match options.card {
            Card::Vck5000 => Platform::vck5000(),
            Card::Vek280 => Platform::vek280(),
        };
        platform.array.fabric.incidents.publish = Some(mailbox.publisher(Word::Incidents));
        let mut auditor = Auditor::default();
        auditor.incidents.publish = Some(mailbox.publisher(Word::HostRules));
        let devices = Devices {
            card: options.card,
            platform: RefCell::new(platform),
            clock: Clock::start(),
            window: (options.host_window && !options.stock).then(Window::default),
            auditor: options.stock.then(|| RefCell::new(auditor)),
            low_memory: None,
            user_function: None,
            completions_to_drop: Cell::new(0),
        };
        let mut inner = Box::new(Inner {
            processor: Processor::new(),
            devices,
            link_is_dead: false,
            injected: Injected::default(),
            session: Session::default(),
        });
        inner.devices.boot(&bars, &mut inner.processor);
        if options.stock {
            // The vendor's firmware leaves this word alone.
            let _ = bars.bram().store(aie_hal::aql::bram::csr::BOOT_ID, 0u64);
        }
        Self { options, bars, mailbox, inner: Mutex::new(inner) }
    }

    /// A panic in a user's function leaves the board as a firmware bug would: go on.
    fn lock(&self) -> MutexGuard<'_, Box<Inner>> {
        self.inner.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The options that it was made with.
    pub fn options(&self) -> BoardOptions {
        self.options
    }

    /// BAR 0: 8 GiB of DRAM.
    pub fn dram(&self) -> View<'_> {
        self.bars.dram()
    }

    /// The decoded part of BAR 2: the queues.
    pub fn bram(&self) -> View<'_> {
        self.bars.bram()
    }

    /// Gives the firmware and the array one bounded turn each.
    ///
    /// After [`Activity::Idle`] or [`Activity::Blocked`] nothing can move until the host acts.
    /// After [`Activity::Waiting`] time may change that.
    pub fn run(&self) -> Activity {
        let mut inner = self.lock();
        if self.mailbox.is_disk_full() {
            return Activity::Idle;
        }
        let answered = self.mailbox.answer(|request| self.perform(&mut inner, request));
        self.take_turn(&mut inner, answered)
    }

    fn take_turn(&self, inner: &mut Inner, answered: bool) -> Activity {
        let Inner { processor, devices, link_is_dead, .. } = inner;
        if *link_is_dead {
            self.bram().fill(0xFF);
            return Activity::Idle;
        }
        let activity = devices.step(&self.bars, processor);
        if let Some(auditor) = &mut devices.auditor {
            auditor.get_mut().check_doorbells(self.bram());
        }
        if activity == Activity::Progress {
            devices.platform.get_mut().array.hurry();
        }
        let low = devices.low_memory.as_ref().map(bars::view);
        let memory = Memory { dram: self.dram(), window: devices.window.as_ref(), low };
        if devices.platform.get_mut().run(&memory) || answered {
            Activity::Progress
        } else {
            activity
        }
    }

    /// Whether the disk has taken all of a served board's DRAM that it or a client has touched.
    ///
    /// # Errors
    /// [`BoardError::DiskFull`]. The board then does nothing more.
    pub fn check_disk(&self) -> Result<(), BoardError> {
        let folder = self.bars.folder().filter(|_| self.mailbox.is_disk_full());
        folder.map_or(Ok(()), |folder| Err(BoardError::DiskFull(folder.into())))
    }

    /// What silicon would have swallowed, what the model cannot do, and with `stock` what would
    /// have gone wrong on the vendor's firmware. Repeats are counted, and only the first 128
    /// distinct faults and as many notes are kept.
    pub fn incidents(&self) -> Vec<Incident> {
        self.lock().incidents()
    }

    /// Hands over the [`incidents`](Self::incidents), and forgets them.
    pub fn take_incidents(&self) -> Vec<Incident> {
        self.lock().take_incidents()
    }

    /// Lends the model to `visit` while the board stands still. `visit` must not call the board.
    #[doc(hidden)]
    pub fn with_platform<T>(&self, visit: impl FnOnce(&mut Platform) -> T) -> T {
        visit(self.lock().platform())
    }

    /// Makes the core at `tile` run `kernel` in place of its program memory, from the start,
    /// whenever it is enabled. Like a program, it stays through resets.
    ///
    /// # Errors
    /// [`BoardError::NoCore`].
    pub fn attach(&self, tile: TileId, kernel: Kernel) -> Result<(), BoardError> {
        self.with_platform(|platform| platform.attach(tile, kernel))
            .or(Err(BoardError::NoCore(tile)))
    }

    /// Returns the core at `tile` to its program memory.
    ///
    /// # Errors
    /// [`BoardError::NoCore`].
    pub fn detach(&self, tile: TileId) -> Result<(), BoardError> {
        self.with_platform(|platform| platform.detach(tile)).or(Err(BoardError::NoCore(tile)))
    }

    /// Gives the firmware its functions from 0x8000 up; see
    /// [`aie_firmware::Board::user_function`]. `function` must not call the board. If it panics, so
    /// does the call that was running the board.
    pub fn set_user_function(
        &self,
        function: impl FnMut(&mut Call<'_>) -> Result<Turn, Status> + Send + 'static,
    ) {
        self.lock().devices.user_function = Some(RefCell::new(Box::new(function)));
    }

    /// Lets packets name `memory` by its own address, which is returned, until
    /// [`unmap_host`](Self::unmap_host).
    ///
    /// # Errors
    /// [`BoardError::NoHostWindow`] or [`BoardError::BadHostRange`].
    #[doc(hidden)]
    pub fn map_host(&self, memory: Arc<dyn HostMemory>) -> Result<HostAddr, BoardError> {
        self.lock().devices.window.as_mut().ok_or(BoardError::NoHostWindow)?.map(memory)
    }

    /// Forgets the host memory that starts at `address`, and says whether there was any. The board
    /// never touches it again: a transfer that still needs it stops with an incident.
    #[doc(hidden)]
    pub fn unmap_host(&self, address: HostAddr) -> bool {
        let memory = self.lock().devices.window.as_mut().and_then(|window| window.unmap(address));
        memory.is_some()
    }
}

impl fmt::Debug for Board {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Board").field("options", &self.options).finish_non_exhaustive()
    }
}
