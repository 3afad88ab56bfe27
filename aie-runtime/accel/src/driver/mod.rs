//! The driver: open files, their buffers and contexts, and the jobs of each context.
//!
//! One lock guards all of it, and one condition variable announces every change. Each context has a
//! thread and a model of the array to itself, and that thread holds the lock only between turns of
//! the model. Contexts that share a column run at the same time, but each finds its design loaded
//! afresh after the other has run.

mod array;
mod command;
mod context;
mod dma;
mod info;
mod object;
mod syncobj;
mod uapi;
mod worker;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{fmt, io};

use rustix::io::Errno;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use self::context::Context;
use self::object::Objects;
use self::syncobj::Timeline;
use crate::{Linux, Options, Process, lock};

/// After so long without a job or a query, Linux 7 powers the NPU down.
const IDLE: Duration = Duration::from_secs(5);

/// How often a blocked call looks for a signal.
const SIGNAL_POLL: Duration = Duration::from_millis(25);

/// A model of the `amdxdna` driver on one NPU. Clones are the same driver.
#[derive(Clone)]
pub struct Driver(Arc<Shared>);

struct Shared {
    options: Options,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    files: BTreeMap<u64, Client>,
    contexts: BTreeMap<u32, Context>,
    last_file: u64,
    last_context: u32,
    /// The context whose design each column holds.
    loaded: BTreeMap<u8, u32>,
    /// The contexts that have a job running.
    running: BTreeSet<u32>,
    /// When a job or a query last needed the NPU.
    last_use: Option<Instant>,
    injected: Option<Injected>,
}

/// What belongs to one open file, beside its contexts.
struct Client {
    /// The opener, whose address space the NPU shares.
    process: Arc<dyn Process>,
    objects: Objects,
    syncobjs: BTreeMap<u32, Arc<Timeline>>,
}

/// A failure for tests to ask for.
#[derive(Clone, Copy, Debug)]
pub enum Injected {
    /// The job does not run, and its packet gets this state.
    State(u32),
    /// The job lasts until its context is destroyed.
    Hang,
}

/// The open device node. Dropping it ends its jobs and frees all that it owns.
pub struct File {
    driver: Driver,
    id: u64,
}

/// Why a call failed. One that a correct program may meet has no text.
struct Refusal(Errno, Option<String>);

type Result<T = (), E = Refusal> = std::result::Result<T, E>;

impl From<Errno> for Refusal {
    fn from(errno: Errno) -> Self {
        Self(errno, None)
    }
}

impl From<io::Error> for Refusal {
    fn from(_: io::Error) -> Self {
        refusal(Errno::FAULT, "a pointer in it leads to no memory")
    }
}

fn refusal(errno: Errno, why: impl fmt::Display) -> Refusal {
    Refusal(errno, Some(why.to_string()))
}

/// Refuses a call with EINVAL unless `condition` holds.
fn require(condition: bool, otherwise: impl fmt::Display) -> Result {
    if condition { Ok(()) } else { Err(refusal(Errno::INVAL, otherwise)) }
}

/// The lowest handle that is free. The kernel reuses them too.
fn free_handle<T>(table: &BTreeMap<u32, T>) -> u32 {
    let gap = (1..).zip(table.keys()).find(|(expected, found)| expected != *found);
    gap.map_or(table.len() as u32 + 1, |(handle, _)| handle)
}

impl Driver {
    /// A driver with no open file.
    pub fn new(options: Options) -> Self {
        Self(Arc::new(Shared { options, state: Mutex::default(), changed: Condvar::new() }))
    }

    /// Opens the device node on behalf of `process`.
    pub fn open(&self, process: Arc<dyn Process>) -> File {
        let mut state = self.state();
        state.last_file += 1;
        let (id, objects, syncobjs) = (state.last_file, Objects::default(), BTreeMap::new());
        state.files.insert(id, Client { process, objects, syncobjs });
        File { driver: self.clone(), id }
    }

    /// Does what system sleep does: every context's next job finds its design loaded afresh.
    pub fn suspend(&self) {
        self.state().loaded.clear();
    }

    /// Makes the next job fail.
    pub fn inject(&self, failure: Injected) {
        self.state().injected = Some(failure);
    }

    /// How many buffers, contexts and synchronisation objects are open.
    pub fn open_handles(&self) -> usize {
        let state = self.state();
        let of_files = state.files.values().map(|it| it.objects.len() + it.syncobjs.len());
        state.contexts.len() + of_files.sum::<usize>()
    }

    pub(crate) fn options(&self) -> &Options {
        &self.0.options
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.0.state)
    }

    /// Blocks until `is_ready`, and returns the state as that saw it.
    fn wait_until(
        &self,
        caller: &dyn Process,
        deadline: Option<Instant>,
        mut is_ready: impl FnMut(&State) -> bool,
    ) -> Result<MutexGuard<'_, State>, Errno> {
        let mut state = self.state();
        loop {
            let left = deadline.map_or(Duration::MAX, |it| it.duration_since(Instant::now()));
            let pause = left.min(SIGNAL_POLL);
            let waited = self.0.changed.wait_timeout_while(state, pause, |it| !is_ready(it));
            let (guard, outcome) = waited.unwrap_or_else(PoisonError::into_inner);
            match outcome.timed_out() {
                false => return Ok(guard),
                true if left <= SIGNAL_POLL => return Err(Errno::TIME),
                true if caller.is_interrupted() => return Err(Errno::INTR),
                true => state = guard,
            }
        }
    }
}

impl State {
    /// Notes a use of the NPU, whose designs are gone if it was powered down meanwhile.
    fn wake(&mut self, linux: Linux) {
        self.running.retain(|context| self.contexts.contains_key(context));
        let was_idle = self.last_use.replace(Instant::now()).is_some_and(|it| it.elapsed() >= IDLE);
        if was_idle && self.running.is_empty() && matches!(linux, Linux::V7) {
            self.loaded.clear();
        }
    }

    fn client(&mut self, file: u64) -> Result<&mut Client> {
        Ok(self.files.get_mut(&file).ok_or(Errno::BADF)?)
    }
}

/// One ioctl in progress.
struct Call<'a> {
    driver: &'a Driver,
    file: u64,
    caller: &'a dyn Process,
    number: u32,
    argument: u64,
}

impl Call<'_> {
    /// Like DRM, it takes an argument of any size, and reads what is missing as zeros.
    fn serve<T>(&self, name: &str, handler: fn(&Self, &mut T) -> Result) -> Result
    where
        T: FromBytes + IntoBytes + Immutable,
    {
        let size = size_of::<T>().min((self.number >> 16 & 0x3FFF) as usize);
        let (is_input, is_output) = (self.number & 1 << 30 != 0, self.number & 1 << 31 != 0);
        let copy_and_handle = || {
            let mut request = T::new_zeroed();
            if is_input {
                self.caller.read(self.argument, &mut request.as_mut_bytes()[..size])?;
            }
            handler(self, &mut request)?;
            if is_output {
                self.caller.write(self.argument, &request.as_bytes()[..size])?;
            }
            Ok(())
        };
        let name = |why| format!("{name} failed: {why}");
        copy_and_handle().map_err(|Refusal(errno, why)| Refusal(errno, why.map(name)))
    }

    fn dispatch(&self) -> Result {
        let lacking = |what| Err(refusal(Errno::OPNOTSUPP, format_args!("{what} is not modelled")));
        match self.number & 0xFFFF {
            0x6400 => self.serve("VERSION", Self::version),
            0x6409 => self.serve("GEM_CLOSE", Self::close_object),
            0x642D | 0x642E => lacking("sharing a buffer as a dma-buf"),
            0x6440 => self.serve("CREATE_HWCTX", Self::create_context),
            0x6441 => self.serve("DESTROY_HWCTX", Self::destroy_context),
            0x6442 => self.serve("CONFIG_HWCTX", Self::configure_context),
            0x6443 => self.serve("CREATE_BO", Self::create_object),
            0x6444 => self.serve("GET_BO_INFO", Self::object_info),
            0x6445 => self.serve("SYNC_BO", Self::sync_object),
            0x6446 => self.serve("EXEC_CMD", Self::execute),
            0x6447 => self.serve("GET_INFO", Self::info),
            // SET_STATE is for root, and WAIT_CMD for other NPUs.
            0x6448 => Err(Errno::ACCESS.into()),
            0x6449 => Err(Errno::OPNOTSUPP.into()),
            0x644A => self.serve("GET_ARRAY", Self::array_info),
            0x64BF => self.serve("SYNCOBJ_CREATE", Self::create_syncobj),
            0x64C0 => self.serve("SYNCOBJ_DESTROY", Self::destroy_syncobj),
            0x64C1 | 0x64C2 => lacking("sharing a fence between processes"),
            0x64CA => self.serve("SYNCOBJ_TIMELINE_WAIT", Self::wait),
            0x64CD => self.serve("SYNCOBJ_TIMELINE_SIGNAL", Self::signal),
            code if code >> 8 == 0x64 => Err(refusal(
                Errno::INVAL,
                format_args!("ioctl {:#010x} is not modelled", self.number),
            )),
            _ => Err(Errno::NOTTY.into()),
        }
    }
}

impl File {
    /// Carries out an ioctl whose argument lies at `argument` in `caller`. It blocks where the driver
    /// does, and other threads may call meanwhile.
    pub fn ioctl(&self, caller: &dyn Process, number: u32, argument: u64) -> io::Result<()> {
        let call = Call { driver: &self.driver, file: self.id, caller, number, argument };
        call.dispatch().map_err(|refusal| self.explain(refusal))
    }

    /// Checks a request to map `len` bytes of the file, before the caller carries it out.
    pub fn check_mapping(&self, offset: u64, len: u64) -> io::Result<()> {
        let check =
            || self.driver.state().client(self.id)?.objects.at_offset(offset, len).map(drop);
        check().map_err(|refusal| self.explain(refusal))
    }

    /// Learns that the opener has mapped the buffer at `offset` of the file to `address`.
    pub fn mapped(&self, offset: u64, address: u64) {
        if let Ok(client) = self.driver.state().client(self.id) {
            client.objects.set_address(offset, address);
        }
    }

    /// Learns that `process` closes a descriptor of the file, which need not be the last.
    pub(crate) fn flush(&self, process: u32) {
        let mut state = self.driver.state();
        let own: Vec<_> = state.contexts.extract_if(.., |_, it| it.file == self.id).collect();
        let Ok(client) = state.client(self.id) else { return };
        own.iter().for_each(|(_, context)| context.abort_jobs(&*client.process));
        let opener = client.process.id();
        if !own.is_empty() && process != opener {
            self.driver.options().say(format!(
                "process {process} closed the descriptor that it inherited, and so this driver \
                 has destroyed the contexts of process {opener}"
            ));
        }
        drop(own);
        self.driver.0.changed.notify_all();
    }

    fn explain(&self, Refusal(errno, why): Refusal) -> io::Error {
        why.into_iter().for_each(|why| self.driver.options().say(why));
        errno.into()
    }
}

impl Drop for File {
    fn drop(&mut self) {
        let mut state = self.driver.state();
        state.contexts.retain(|_, context| context.file != self.id);
        state.files.remove(&self.id);
        self.driver.0.changed.notify_all();
    }
}

impl fmt::Debug for Driver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Driver").field(self.options()).finish()
    }
}

impl fmt::Debug for File {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("File").field(&self.id).finish()
    }
}
