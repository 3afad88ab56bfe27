//! The open device node. The program's descriptor is a sparse file in memory, so the kernel maps
//! buffers by itself, and `dup`, `fork` and `close` need no help.

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use rustix::fs::{FallocateFlags, MemfdFlags};
use rustix::process::Resource;

use super::seccomp::{Answer, Listener, Request};
use super::task::{Mapping, Task, mappings};
use super::{Supervisor, closing};
use crate::{Driver, Process, lock};

/// Only offsets: a page costs memory once it is touched.
const FILE_BYTES: u64 = 1 << 60;
/// How much of closed buffers gathers before their memory is given back.
const RECLAIM_BYTES: u64 = 256 << 20;
/// Makes the kernel run a signal's handler, and then restart the call or end it with EINTR.
const ERESTARTSYS: i32 = 512;

#[derive(Default)]
pub(super) struct Nodes(Mutex<Vec<Arc<Node>>>);

pub(super) struct Node {
    file: crate::File,
    opener: Arc<Opener>,
    /// Our own description of the program's file.
    memory: File,
    identity: (u64, u64),
    /// The offsets of buffers whose mapping the kernel was left to place.
    unplaced: Mutex<Vec<u64>>,
}

struct Opener {
    task: Task,
    id: u32,
    /// The offsets of closed buffers that still take memory, and how many bytes of them are new.
    closed: Mutex<(Vec<Range<u64>>, u64)>,
}

/// The thread that makes an ioctl.
struct Caller<'a> {
    task: Task,
    listener: &'a Listener,
    request: &'a Request,
    saw_signal: AtomicBool,
}

/// Locks the file's last byte for as long as this description of it is open or mapped anywhere.
#[expect(unsafe_code)]
fn try_lock(file: &File) -> bool {
    let (l_type, l_start) = (libc::F_WRLCK as i16, i64::MAX - 1);
    let range = libc::flock { l_type, l_whence: 0, l_start, l_len: 1, l_pid: 0 };
    // SAFETY: the call only reads the structure.
    unsafe { libc::fcntl(file.as_raw_fd(), libc::F_OFD_SETLK, &range) == 0 }
}

impl Nodes {
    pub(super) fn open(&self, driver: &Driver, task: Task) -> io::Result<OwnedFd> {
        let memory = File::from(rustix::fs::memfd_create("accel0", MemfdFlags::CLOEXEC)?);
        if rustix::process::getrlimit(Resource::Fsize).current.is_some_and(|it| it < FILE_BYTES) {
            driver.options().say(
                "the device cannot be opened under a limit on the size of files (ulimit -f)".into(),
            );
            return Err(rustix::io::Errno::FBIG.into());
        }
        memory.set_len(FILE_BYTES)?;
        let theirs = File::options()
            .read(true)
            .write(true)
            .open(format!("/proc/self/fd/{}", memory.as_raw_fd()))?;
        if !try_lock(&theirs) {
            return Err(io::Error::last_os_error());
        }
        let identity = memory.metadata().map(|it| (it.dev(), it.ino()))?;
        let opener = Arc::new(Opener { id: task.process_id(), task, closed: Mutex::default() });
        let (file, unplaced) = (driver.open(opener.clone()), Mutex::default());
        lock(&self.0).push(Arc::new(Node { file, opener, memory, identity, unplaced }));
        Ok(theirs.into())
    }

    /// Frees the contexts of the files that the program has closed.
    pub(super) fn drop_closed(&self) {
        lock(&self.0).retain(|node| !try_lock(&node.memory));
    }

    /// Tells the driver of each of its descriptors that `request` is about to close.
    pub(super) fn flush_closed_by(&self, request: &Request) {
        if lock(&self.0).is_empty() {
            return;
        }
        for node in
            closing::descriptors(request).into_iter().flat_map(|it| self.behind(request.thread, it))
        {
            node.file.flush(Task::open(request.thread).map_or(0, |task| task.process_id()));
        }
    }

    pub(super) fn behind(&self, thread: u32, descriptor: i32) -> Option<Arc<Node>> {
        let found = fs::metadata(format!("/proc/{thread}/fd/{descriptor}")).ok()?;
        lock(&self.0).iter().find(|node| node.identity == (found.dev(), found.ino())).cloned()
    }
}

impl Supervisor {
    pub(super) fn node_call(&self, node: &Node, request: &Request) {
        let answer = Task::open(request.thread).and_then(|task| match request.number {
            libc::SYS_mmap => self.map(node, &task, request),
            _ => self.ioctl(node, task, request).map(Some),
        });
        if let Some(answer) = answer.unwrap_or_else(|cause| Some(cause.into())) {
            self.listener.answer(request, answer);
        }
        node.reclaim();
    }

    fn ioctl(&self, node: &Node, task: Task, request: &Request) -> io::Result<Answer> {
        node.locate_mappings();
        let caller = Caller { task, listener: &self.listener, request, saw_signal: false.into() };
        let [_, number, argument, ..] = request.arguments;
        match node.file.ioctl(&caller, number as u32, argument) {
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {
                Ok(Answer::Errno(ERESTARTSYS))
            }
            outcome => outcome.map(|()| Answer::Value(0)),
        }
    }

    /// Returns `None` if the call has been answered.
    fn map(&self, node: &Node, task: &Task, request: &Request) -> io::Result<Option<Answer>> {
        let [address, len, _, flags, _, offset] = request.arguments;
        let has = |flag: i32| flags & flag as u64 != 0;
        node.file.check_mapping(offset, len)?;
        if has(libc::MAP_LOCKED) && self.restart_unlocked(request) {
            return Ok(None);
        }
        // A child's mapping shares the buffer, but the NPU goes by the opener's addresses.
        if task.process_id() != node.opener.id {
            return Ok(Some(Answer::Continue));
        }
        if !has(libc::MAP_FIXED) {
            lock(&node.unplaced).push(offset);
            return Ok(Some(Answer::Continue));
        }
        node.file.mapped(offset, address);
        // A debugger has the thread, so the flag stays. XRT maps over fresh memory of its own, which
        // serves as the buffer just as well, except that a forked child gets a copy.
        let covers = |it: &Mapping| {
            it.is_private_data
                && it.addresses.contains(&address)
                && len <= it.addresses.end - address
        };
        let is_replaceable = has(libc::MAP_LOCKED) && mappings(task.id).iter().any(covers);
        Ok(Some(if is_replaceable { Answer::Value(address) } else { Answer::Continue }))
    }
}

impl Node {
    fn mappings_in(&self, process: u32) -> impl Iterator<Item = Mapping> {
        mappings(process).into_iter().filter(|it| it.file == self.identity)
    }

    fn locate_mappings(&self) {
        let mut unplaced = lock(&self.unplaced);
        if unplaced.is_empty() {
            return;
        }
        let known: Vec<_> = self.mappings_in(self.opener.id).collect();
        unplaced.retain(|offset| {
            let found = known.iter().find(|it| it.offsets().contains(offset));
            found
                .inspect(|it| self.file.mapped(*offset, it.addresses.start + (offset - it.offset)))
                .is_none()
        });
    }

    /// Gives back the memory of the closed buffers that no process still maps.
    fn reclaim(&self) {
        let (closed, new_bytes) = &mut *lock(&self.opener.closed);
        if *new_bytes < RECLAIM_BYTES {
            return;
        }
        *new_bytes = 0;
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        let processes = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        let in_use: Vec<_> =
            processes.flat_map(|id| self.mappings_in(id)).map(|it| it.offsets()).collect();
        let hole = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        closed.retain(|range| {
            in_use.iter().any(|used| used.start < range.end && range.start < used.end)
                || rustix::fs::fallocate(&self.memory, hole, range.start, range.end - range.start)
                    .is_err()
        });
    }
}

impl Process for Opener {
    fn id(&self) -> u32 {
        self.id
    }

    fn read(&self, address: u64, bytes: &mut [u8]) -> io::Result<()> {
        self.task.read(address, bytes)
    }

    fn write(&self, address: u64, bytes: &[u8]) -> io::Result<()> {
        self.task.write(address, bytes)
    }

    fn closed(&self, offsets: Range<u64>) {
        let (closed, new_bytes) = &mut *lock(&self.closed);
        *new_bytes += offsets.end - offsets.start;
        closed.push(offsets);
    }
}

impl Process for Caller<'_> {
    fn id(&self) -> u32 {
        self.task.process_id()
    }

    fn read(&self, address: u64, bytes: &mut [u8]) -> io::Result<()> {
        self.task.read(address, bytes)
    }

    fn write(&self, address: u64, bytes: &[u8]) -> io::Result<()> {
        self.task.write(address, bytes)
    }

    /// A signal counts when it is seen twice, since another thread may be about to take it.
    fn is_interrupted(&self) -> bool {
        let has_signal = self.task.has_signal();
        (self.saw_signal.swap(has_signal, Relaxed) && has_signal)
            || !self.listener.is_waiting(self.request)
    }
}
