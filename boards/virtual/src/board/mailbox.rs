//! The [`Monitor`] of a board, in its own process and in others.
//!
//! A served board's folder has the file `monitor`. Both sides map its first page, where the board
//! keeps a summary of its incidents, so that a client learns of a fault with one load. For anything
//! more, a client locks the file, writes a request after that page and raises `Asked`. The board
//! puts its reply in the same place, and raises `Answered` to match.

use std::fs::{File, TryLockError};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use aie_hal::mem::fence;
use memmap2::{MmapOptions, MmapRaw};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::bars::{LOCK_FILE, view};
use super::{Board, Inner};
use crate::Incident;
use crate::array::Summary;
use crate::monitor::{Monitor, Watch};

pub(super) const FILE: &str = "monitor";
const PAGE: usize = 4096;
const MAX_MESSAGE: u64 = 64 << 20;
/// How long a client waits for a server that is alive.
const TIMEOUT: Duration = Duration::from_secs(5);

/// The words of the shared page.
#[derive(Clone, Copy)]
pub(super) enum Word {
    /// The [`Summary`] of the model's incidents.
    Incidents,
    /// The same for the broken host rules.
    HostRules,
    Asked,
    Answered,
    /// The bytes of the request or the reply. Zero says that the board could not reply.
    Length,
}

pub(super) struct Mailbox {
    page: MmapRaw,
    /// Absent for a board that nobody else can reach.
    file: Option<File>,
}

#[derive(Serialize, Deserialize)]
enum Request {
    Watch(Range<u8>, Watch),
    Faults(Range<u8>),
    Incidents,
}

impl Mailbox {
    pub(super) fn private() -> io::Result<Self> {
        Ok(Self { page: MmapOptions::new().len(PAGE).map_anon()?.into(), file: None })
    }

    /// Takes an empty file. The page is written out, so that a full disk cannot refuse it later.
    pub(super) fn create(mut file: File) -> io::Result<Self> {
        file.write_all(&[0; PAGE])?;
        Self::open(file)
    }

    fn open(file: File) -> io::Result<Self> {
        if file.metadata()?.len() < PAGE as u64 {
            return Err(io::Error::new(ErrorKind::InvalidData, "it is too short"));
        }
        Ok(Self { page: MmapOptions::new().len(PAGE).map_raw(&file)?, file: Some(file) })
    }

    #[inline]
    pub(super) fn get(&self, word: Word) -> u64 {
        view(&self.page).load(8 * word as usize).unwrap_or(0)
    }

    pub(super) fn set(&self, word: Word, value: u64) {
        fence();
        let _ = view(&self.page).store(8 * word as usize, value);
        fence();
    }

    /// What keeps `word` up to date.
    pub(super) fn publisher(self: &Arc<Self>, word: Word) -> Box<dyn Fn(Summary) + Send> {
        let mailbox = self.clone();
        Box::new(move |summary| mailbox.set(word, summary.0))
    }

    #[inline]
    fn has_faults(&self, columns: Range<u8>) -> bool {
        Summary(self.get(Word::Incidents)).has_faults(columns)
    }

    fn body(&self) -> io::Result<&File> {
        let mut file = self.file.as_ref().ok_or(ErrorKind::Unsupported)?;
        file.seek(SeekFrom::Start(PAGE as u64)).map(|_| file)
    }

    fn send(&self, message: &impl Serialize) -> io::Result<()> {
        self.set(Word::Length, 0);
        let bytes = postcard::to_stdvec(message).map_err(io::Error::other)?;
        self.body()?.write_all(&bytes)?;
        self.set(Word::Length, bytes.len() as u64);
        Ok(())
    }

    fn receive<T: DeserializeOwned>(&self) -> io::Result<T> {
        fence();
        let mut bytes = Vec::new();
        self.body()?.take(self.get(Word::Length).min(MAX_MESSAGE)).read_to_end(&mut bytes)?;
        postcard::from_bytes(&bytes).map_err(io::Error::other)
    }

    /// Answers the request that waits, if one does.
    #[inline]
    pub(super) fn answer(&self, board: &mut Inner) -> bool {
        let asked = self.get(Word::Asked);
        if asked == self.get(Word::Answered) {
            return false;
        }
        let reply = self.receive().map(|request| match request {
            Request::Watch(columns, watch) => {
                board.platform().watch(columns, &watch);
                Vec::new()
            }
            Request::Faults(columns) => board.platform().faults(columns),
            Request::Incidents => board.incidents(),
        });
        // A reply that cannot be written leaves the length zero.
        let _ = self.send(&reply.map_err(|error| error.to_string()));
        self.set(Word::Answered, asked);
        true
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
    mailbox: Mailbox,
    /// The server's lock file. The mutex makes this process's threads take turns.
    server: Mutex<File>,
    folder: PathBuf,
}

impl ServedMonitor {
    /// The monitor of the board that is served in `folder`, or `None` if none is.
    pub fn connect(folder: impl AsRef<Path>) -> io::Result<Option<Self>> {
        let folder = folder.as_ref().to_path_buf();
        let open = || {
            let server = File::open(folder.join(LOCK_FILE))?;
            if !is_locked(&server) {
                return Ok(None);
            }
            let file = File::options().read(true).write(true).open(folder.join(FILE))?;
            Ok(Some((Mailbox::open(file)?, Mutex::new(server))))
        };
        match open() {
            Ok(parts) => Ok(parts.map(|(mailbox, server)| Self { mailbox, server, folder })),
            Err::<_, io::Error>(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(in_folder(&folder, &error)),
        }
    }

    fn ask(&self, request: &Request) -> io::Result<Vec<Incident>> {
        let server = self.server.lock().unwrap_or_else(PoisonError::into_inner);
        let (mailbox, start) = (&self.mailbox, Instant::now());
        let file = mailbox.file.as_ref().ok_or(ErrorKind::Unsupported)?;
        let wait = |is_over: &dyn Fn() -> bool| {
            while !is_over() {
                if !is_locked(&server) {
                    return Err(io::Error::new(ErrorKind::BrokenPipe, "its server has ended"));
                }
                match start.elapsed() {
                    spent if spent > TIMEOUT => {
                        let why = "its server does not answer";
                        return Err(io::Error::new(ErrorKind::TimedOut, why));
                    }
                    spent => thread::sleep((spent / 8).min(Duration::from_millis(2))),
                }
            }
            Ok(())
        };
        let is_answered = || mailbox.get(Word::Asked) == mailbox.get(Word::Answered);
        let exchange = || {
            wait(&|| file.try_lock().is_ok())?;
            // An earlier client may have left in the middle of a request.
            wait(&is_answered)?;
            mailbox.send(request)?;
            mailbox.set(Word::Asked, mailbox.get(Word::Answered).wrapping_add(1));
            wait(&is_answered)?;
            if mailbox.get(Word::Length) == 0 {
                let why = "its server cannot write a reply: the disk may be full";
                return Err(io::Error::new(ErrorKind::StorageFull, why));
            }
            mailbox.receive::<Result<_, String>>()?.map_err(io::Error::other)
        };
        let reply = exchange();
        let _ = file.unlock();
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
        if !self.mailbox.has_faults(columns.clone()) {
            return Ok(Vec::new());
        }
        self.ask(&Request::Faults(columns))
    }

    fn incidents(&self) -> io::Result<Vec<Incident>> {
        if self.mailbox.get(Word::Incidents) | self.mailbox.get(Word::HostRules) == 0 {
            return Ok(Vec::new());
        }
        self.ask(&Request::Incidents)
    }
}

impl std::fmt::Debug for ServedMonitor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ServedMonitor").field("folder", &self.folder).finish_non_exhaustive()
    }
}
