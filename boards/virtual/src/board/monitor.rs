//! The [`Monitor`] of a board, in its own process and in others.

use std::fs::{File, TryLockError};
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use aie_firmware::Activity;
use aie_hal::Col;
use serde::{Deserialize, Serialize};

use super::folder::{BRAM_FILE, LOCK_FILE, MONITOR_FILE};
use super::mailbox::{Mailbox, Word};
use super::{Board, BoardError, Fault, Inner};
use crate::Incident;
use crate::monitor::{Monitor, Watch};

/// How long a client waits for a server that is alive.
const TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    Watch(Range<u8>, Watch),
    Faults(Range<u8>),
    Incidents,
    TakeOver,
    Release,
    Inject(Fault),
}

/// How long the packets that an owner has left get to complete. Its cores may never rest.
const LAST_WORK: Duration = Duration::from_millis(200);

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Reply {
    incidents: Vec<Incident>,
    follows_crash: bool,
}

/// What a served board knows of the client that owns it.
#[derive(Default)]
pub(super) struct Session {
    pub(super) is_open: bool,
    /// Whether it is known to have crashed, so that any faults are newer and meant for the next.
    has_crashed: bool,
    /// Where it has loaded designs.
    columns: Vec<Range<u8>>,
}

impl Board {
    pub(super) fn perform(&self, inner: &mut Inner, request: Request) -> io::Result<Reply> {
        let mut reply = Reply::default();
        match request {
            Request::Watch(columns, watch) => {
                inner.platform().watch(columns.clone(), &watch);
                if !inner.session.columns.contains(&columns) {
                    inner.session.columns.push(columns);
                }
            }
            Request::Faults(columns) => reply.incidents = inner.platform().faults(columns),
            Request::Incidents => reply.incidents = inner.incidents(),
            Request::TakeOver => {
                reply.follows_crash = inner.session.is_open;
                if reply.follows_crash {
                    inner.session.columns.push(0..u8::MAX);
                }
                self.end_session(inner)?;
                inner.take_incidents();
                inner.session.is_open = true;
            }
            Request::Release => self.end_session(inner)?,
            Request::Inject(fault) => {
                if inner.session.is_open && !inner.session.has_crashed && !self.has_owner() {
                    self.clear_faults(inner);
                    inner.session.has_crashed = true;
                }
                self.inject_into(inner, fault).map_err(io::Error::other)?;
            }
        }
        Ok(reply)
    }

    /// An owner holds a lock on BAR 2.
    fn has_owner(&self) -> bool {
        let bar = self.bars.folder().and_then(|folder| File::open(folder.join(BRAM_FILE)).ok());
        bar.as_ref().is_none_or(is_locked)
    }

    fn end_session(&self, inner: &mut Inner) -> io::Result<()> {
        // Those from before any owner came are meant for the next one.
        if inner.session.is_open && !inner.session.has_crashed {
            self.clear_faults(inner);
        }
        // The vendor's firmware would wait for ever on a transfer whose columns were cleared under it.
        if inner.session.is_open && self.options.stock {
            let start = Instant::now();
            while self.take_turn(inner, false) == Activity::Progress && start.elapsed() < LAST_WORK
            {
            }
        }
        for col in std::mem::take(&mut inner.session).columns.into_iter().flatten() {
            inner.platform().array.clear_column(Col(col));
        }
        self.bars.wipe_dram()
    }
}

impl Monitor for Board {
    fn watch(&self, columns: Range<u8>, watch: &Watch) -> io::Result<()> {
        self.lock().platform().watch(columns, watch);
        Ok(())
    }

    fn faults(&self, columns: Range<u8>) -> io::Result<Vec<Incident>> {
        if !self.mailbox.has_faults(columns.clone()) {
            return Ok(Vec::new());
        }
        Ok(self.lock().platform().faults(columns))
    }

    fn incidents(&self) -> io::Result<Vec<Incident>> {
        Ok(self.lock().incidents())
    }
}

/// The [`Monitor`] of a board that another process, or another thread, serves.
pub struct ServedMonitor {
    #[cfg(unix)]
    guard: Option<super::disk::DiskGuard>,
    mailbox: Arc<Mailbox>,
    /// The server's lock file. The mutex makes this process's threads take turns.
    server: Mutex<File>,
    folder: PathBuf,
}

impl ServedMonitor {
    /// The monitor of the board that is served in `folder`, or `None` if none is.
    pub fn connect(folder: impl AsRef<Path>) -> io::Result<Option<Self>> {
        let folder = folder.as_ref();
        let open = || {
            let server = File::open(folder.join(LOCK_FILE))?;
            if !is_locked(&server) {
                return Ok(None);
            }
            let file = File::options().read(true).write(true).open(folder.join(MONITOR_FILE))?;
            Ok(Some(Self {
                #[cfg(unix)]
                guard: None,
                mailbox: Arc::new(Mailbox::open(file)?),
                server: Mutex::new(server),
                folder: folder.into(),
            }))
        };
        match open() {
            Err::<_, io::Error>(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            monitor => monitor.map_err(|error| in_folder(folder, &error)),
        }
    }

    /// Makes a page of `dram` that the disk refuses an error of [`check_disk`](Self::check_disk),
    /// in place of SIGBUS.
    ///
    /// # Safety
    /// `dram` is a whole mapping, which outlives the monitor.
    #[cfg(unix)]
    #[allow(unsafe_code)]
    pub unsafe fn guard(&mut self, dram: aie_hal::mem::View<'_>) -> io::Result<()> {
        // SAFETY: the caller's promise.
        self.guard = Some(unsafe { super::disk::DiskGuard::new(dram, &self.mailbox)? });
        Ok(())
    }

    /// Fails once the disk has refused the server or a client. It is one load.
    #[inline]
    pub fn check_disk(&self) -> io::Result<()> {
        if !self.mailbox.is_disk_full() {
            return Ok(());
        }
        Err(io::Error::new(ErrorKind::StorageFull, BoardError::DiskFull(self.folder.clone())))
    }

    /// Starts as the board's owner, with DRAM all zeros and no incidents. Call it before touching
    /// DRAM. Returns whether the last owner left with no [`release`](Self::release): the array has
    /// then been cleared, but that owner's packets have yet to be cancelled.
    pub fn take_over(&self) -> io::Result<bool> {
        Ok(self.ask(&Request::TakeOver)?.follows_crash)
    }

    /// Ends as the owner, once nothing is in flight. It zeroes DRAM, and every column that has held
    /// a design. What was written by hand to other columns stays.
    pub fn release(&self) -> io::Result<()> {
        self.ask(&Request::Release).map(drop)
    }

    /// Injects `fault`, whoever owns the board.
    pub fn inject(&self, fault: Fault) -> io::Result<()> {
        self.ask(&Request::Inject(fault)).map(drop)
    }

    fn ask(&self, request: &Request) -> io::Result<Reply> {
        let server = self.server.lock().unwrap_or_else(PoisonError::into_inner);
        let start = Instant::now();
        let reply = self.mailbox.ask(request, |is_over| {
            while !is_over() {
                if !is_locked(&server) || self.mailbox.is_disk_full() {
                    return Err(io::Error::new(ErrorKind::BrokenPipe, "its server has ended"));
                }
                if start.elapsed() > TIMEOUT {
                    return Err(io::Error::new(ErrorKind::TimedOut, "its server does not answer"));
                }
                thread::sleep((start.elapsed() / 8).min(Duration::from_millis(2)));
            }
            Ok(())
        });
        self.check_disk()?;
        reply.map_err(|error| in_folder(&self.folder, &error))
    }
}

fn in_folder(folder: &Path, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("the board served in {}: {error}", folder.display()))
}

fn is_locked(file: &File) -> bool {
    let locked = matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
    let _ = file.unlock();
    locked
}

impl Monitor for ServedMonitor {
    fn watch(&self, columns: Range<u8>, watch: &Watch) -> io::Result<()> {
        self.ask(&Request::Watch(columns, watch.clone())).map(drop)
    }

    fn faults(&self, columns: Range<u8>) -> io::Result<Vec<Incident>> {
        self.check_disk()?;
        if !self.mailbox.has_faults(columns.clone()) {
            return Ok(Vec::new());
        }
        Ok(self.ask(&Request::Faults(columns))?.incidents)
    }

    fn incidents(&self) -> io::Result<Vec<Incident>> {
        if self.mailbox.get(Word::Incidents) | self.mailbox.get(Word::HostRules) == 0 {
            return Ok(Vec::new());
        }
        Ok(self.ask(&Request::Incidents)?.incidents)
    }
}

impl fmt::Debug for ServedMonitor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServedMonitor").field("folder", &self.folder).finish_non_exhaustive()
    }
}
