//! File reads and writes that the device submits itself, ordered with its other work.
//!
//! A [`Storage`] joins some files with a payload buffer. A batch of [`Request`]s moves bytes
//! between them, for one packet however long it is. `docs/data.md` is the guide.
//!
//! ```
//! use std::io::Write;
//! use std::time::Duration;
//!
//! use aie_runtime::Device;
//! use aie_runtime::storage::{Request, Storage};
//!
//! let mut file = tempfile::tempfile()?;
//! file.write_all(b"hello, array")?;
//!
//! let device = Device::open("virtual:vck5000,host-window")?;
//! let storage = Storage::open(&device, [file], 4096)?;
//! let batch = storage.submit(&device.queue(), &[Request::read(0, 7, 0, 100)])?;
//! let results = batch.wait(Duration::from_secs(10))?;
//! assert_eq!(results[0].as_ref().ok(), Some(&5)); // The file ended.
//! assert_eq!(storage.payload().slice(..5)?.to_vec()?, b"array");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Modes
//!
//! [`Storage::open`] takes direct mode where it can. [`Storage::mode`] says which is in use, and
//! [`Storage::why_relay`] what ruled out direct mode. [`StorageOptions`] can insist on one.
//!
//! | | Direct | Relay |
//! |---|---|---|
//! | Needs | a device that reaches host memory, Linux 6.0 with io_uring, and a locked-memory limit that covers the payload | any Unix host |
//! | Ring | the kernel's, which a kernel thread polls | the same layout in board memory, polled by a host thread |
//! | Payload | host memory | board memory |
//! | System calls | none for a request | one `pread` or `pwrite` for each MiB of a request; a write also looks up the file size limit |
//!
//! The VCK5000 platform cannot reach host memory, so direct mode has run only on the virtual board,
//! against a real kernel. The relay reads straight into the payload where that is ordinary memory.
//! Reads into a card's BAR, and all writes, pass through a buffer on the host.
//!
//! The kernel's poller sleeps after `poller_idle` without work, and a device cannot wake it. A host
//! thread therefore looks at the ring every few milliseconds while batches are pending. The poller
//! needs a core to itself to reach its full rate.
//!
//! Both modes allow only reads and writes between the registered files and the payload. Any other
//! entry completes with `EACCES`, `EBADF` or `EFAULT`.
//!
//! # Results
//!
//! - A short read gives its count, and leaves the rest of its range as it was. At the end of the
//!   file the count is 0.
//! - A batch that fails also fails those of the same `Storage` that already wait behind it.
//! - A write past `ulimit -f` gives `EFBIG`, and no signal.
//! - With `O_DIRECT`, align file and payload offsets to 4 KiB.
//!
//! # Dropping and cancelling
//!
//! A batch keeps the files, the ring and the payload alive, so the [`Storage`] and the [`Batch`] may
//! be dropped or forgotten at any time. A wait that times out leaves the batch running.
//!
//! `batch.event().cancel()` stops further submissions, asks the kernel to cancel those in flight,
//! and returns once they have left the ring. They may have moved any part of their bytes. If one is
//! still stuck after the device's timeout, its memory is leaked, and that `Storage` refuses further
//! batches as busy.

mod attendant;
mod batch;
#[cfg(target_os = "linux")]
mod direct;
mod failed_reads;
mod flush;
mod overlap;
mod relay;
mod session;
#[cfg(all(test, target_os = "linux", feature = "virtual"))]
mod tests;
#[cfg(target_os = "linux")]
mod uring;

use std::collections::VecDeque;
use std::fmt;
use std::fs::File;
use std::io::Seek;
use std::sync::Arc;
use std::time::Duration;

pub use aie_hal::storage::Request;
use rustix::fs::OFlags;

pub use self::batch::Batch;
use self::session::{Server, Session};
use crate::sched::{Completion, Operation};
use crate::sync::Mutex;
use crate::{Buffer, Device, Error, Event, Queue, Result};

/// The most that Linux registers as one buffer.
const MAX_PAYLOAD: usize = 1 << 30;
/// The most entries that Linux gives a ring.
const MAX_RING: u32 = 1 << 15;

/// Who is at the other end of the ring that the device writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Mode {
    /// The kernel, which polls it. No request costs a system call. The payload is host memory.
    Direct,
    /// A host thread. The ring and the payload are board memory.
    Relay,
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Direct => "direct",
            Self::Relay => "relay",
        })
    }
}

/// Settings for [`Storage::open_with`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StorageOptions {
    /// The mode to insist on. By default it is direct where that is possible, and relay elsewhere.
    pub mode: Option<Mode>,
    /// The most requests in flight: a power of two up to 32,768. The default is 2,048.
    pub ring_entries: u32,
    /// How long the kernel's poller spins after its last request before it sleeps: by default 10 ms.
    pub poller_idle: Duration,
}

impl Default for StorageOptions {
    fn default() -> Self {
        Self { mode: None, ring_entries: 2048, poller_idle: Duration::from_millis(10) }
    }
}

/// Registered files, a payload buffer, and the ring between them.
///
/// Its batches run one after another, in the order submitted; one that fails takes with it those
/// that were waiting behind it. Each keeps the files and the payload alive for as long as it needs
/// them, so a `Storage` may be dropped at any time.
pub struct Storage {
    session: Arc<Session>,
    /// For each file, what [`overlap::check`] knows it by.
    identities: Vec<Option<usize>>,
    payload: Buffer<u8>,
    why_relay: Option<String>,
    /// Batches that may still run, oldest first.
    pending: Mutex<VecDeque<Arc<Completion>>>,
}

impl Storage {
    /// Registers `files`, which requests name by their position, and allocates `payload` bytes.
    ///
    /// # Errors
    /// [`Error::Invalid`] if there is no file, one is a pipe or open for appending, or the payload
    /// is not 1 byte to 1 GiB.
    pub fn open(
        device: &Device,
        files: impl IntoIterator<Item = File>,
        payload: usize,
    ) -> Result<Self> {
        Self::open_with(device, files, payload, StorageOptions::default())
    }

    /// As [`open`](Self::open), with other settings.
    ///
    /// # Errors
    /// [`Error::Invalid`] for no files, a file that has no offsets (a pipe, or one open for
    /// appending), or a payload that is empty or above 1 GiB. [`Error::Unsupported`] if direct mode
    /// is demanded and cannot be had.
    pub fn open_with(
        device: &Device,
        files: impl IntoIterator<Item = File>,
        payload: usize,
        options: StorageOptions,
    ) -> Result<Self> {
        let files: Vec<File> = files.into_iter().collect();
        files.iter().enumerate().try_for_each(check_file)?;
        let entries = options.ring_entries;
        if files.is_empty() {
            Err(Error::Invalid("storage needs at least one file".into()))
        } else if !(1..=MAX_PAYLOAD).contains(&payload) {
            Err(Error::Invalid(format!("a payload holds 1 byte to 1 GiB, not {payload} bytes")))
        } else if !entries.is_power_of_two() || entries > MAX_RING {
            Err(Error::Invalid(format!(
                "a storage ring's number of entries must be a power of two up to {MAX_RING}, not {entries}"
            )))
        } else {
            Self::start(device, files.into(), payload, options)
        }
    }

    fn start(
        device: &Device,
        files: Arc<[File]>,
        payload: usize,
        options: StorageOptions,
    ) -> Result<Self> {
        let direct = match options.mode {
            Some(Mode::Relay) => Err(Error::Unsupported("relay mode was asked for".into())),
            _ => start_direct(device, &files, payload, options),
        };
        let ((server, payload), why_relay) = match direct {
            Ok(direct) => (direct, None),
            Err(cause) if options.mode == Some(Mode::Direct) => {
                return Err(Error::Unsupported(format!("storage has no direct mode: {cause}")));
            }
            Err(cause) => (
                relay::start(device, files.clone(), payload, options.ring_entries)?,
                Some(cause.to_string()),
            ),
        };
        let identities = overlap::identities(&files)?;
        let session = Arc::new(Session::new(server, files, device.timeout())?);
        Ok(Self { session, identities, payload, why_relay, pending: Mutex::default() })
    }

    /// The mode in use.
    pub fn mode(&self) -> Mode {
        if self.why_relay.is_some() { Mode::Relay } else { Mode::Direct }
    }

    /// In relay mode, what ruled out direct mode.
    pub fn why_relay(&self) -> Option<&str> {
        self.why_relay.as_deref()
    }

    /// What requests read into and write from. It starts as zeros, and is a buffer like any other:
    /// operations on the same bytes of it, batches included, run in the order submitted.
    pub fn payload(&self) -> &Buffer<u8> {
        &self.payload
    }

    /// Submits `requests` as one packet. They run in any order.
    ///
    /// The batch succeeds whatever the operating system answers: look at each result. After a short
    /// read, the rest of its range of the payload is as it was. After a read that met an error, that
    /// range cannot be read until a later operation has it as its target.
    ///
    /// # Errors
    /// [`Error::Invalid`], with nothing sent, if a request names no registered file, no operation
    /// or bytes outside the payload, or if the order of two requests would change the result.
    pub fn submit(&self, queue: &Queue, requests: &[Request]) -> Result<Batch> {
        batch::submit(self, queue, requests, false)
    }

    /// As [`submit`](Self::submit), but the batch fails unless every request moves all its bytes.
    /// Operations that wait for it then fail too, and what it was to read cannot be read back.
    ///
    /// # Errors
    /// As [`submit`](Self::submit).
    pub fn submit_exact(&self, queue: &Queue, requests: &[Request]) -> Result<Batch> {
        batch::submit(self, queue, requests, true)
    }

    /// Makes durable what the batches submitted so far write.
    ///
    /// # Errors
    /// [`Error::Invalid`] for a queue of another device. An error of the file system fails the
    /// event.
    pub fn flush(&self, queue: &Queue) -> Result<Event> {
        let work = Box::new(flush::Flush::of(self.session.files.clone()));
        self.enqueue(queue, Operation::new("the flush", Some(work)))
    }

    /// Submits `operation` behind all earlier ones, since the ring takes one batch at a time.
    fn enqueue(&self, queue: &Queue, mut operation: Operation) -> Result<Event> {
        queue.device().check_owns(self.payload.device(), "storage")?;
        operation.is_external = true;
        // A batch that has failed already must not take this one with it.
        queue.device().scheduler().reclaim();
        let mut pending = self.pending.lock();
        while pending.pop_front_if(|oldest| oldest.outcome().is_some()).is_some() {}
        while pending.pop_back_if(|newest| newest.outcome().is_some()).is_some() {}
        operation.after.extend(pending.back().cloned());
        queue.enqueue(operation).inspect(|event| pending.push_back(event.completion.clone()))
    }
}

impl fmt::Debug for Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Storage")
            .field("mode", &self.mode())
            .field("files", &self.session.files)
            .field("payload", &self.payload)
            .finish_non_exhaustive()
    }
}

fn check_file((index, mut file): (usize, &File)) -> Result<()> {
    let flags =
        rustix::fs::fcntl_getfl(file).map_err(Error::io(format!("examine file {index}")))?;
    let fault = match file.stream_position() {
        Err(cause) => format!("cannot seek ({cause})"),
        Ok(_) if flags.contains(OFlags::APPEND) => "is open for appending".into(),
        Ok(_) => return Ok(()),
    };
    Err(Error::Invalid(format!("file {index} {fault}, so a request's offset would be ignored")))
}

/// A ring's other end, and the payload that it serves.
type Started = (Arc<dyn Server>, Buffer<u8>);

#[cfg(target_os = "linux")]
use direct::start as start_direct;

#[cfg(not(target_os = "linux"))]
fn start_direct(_: &Device, _: &[File], _: usize, _: StorageOptions) -> Result<Started> {
    Err(Error::Unsupported("it needs Linux, and a device that reaches host memory".into()))
}
