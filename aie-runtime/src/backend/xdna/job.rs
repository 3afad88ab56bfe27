//! One job: its cache flushes, its command, and how that ended.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use aie_hal::aql::Status;
use aie_hal::mem::View;
use smallvec::SmallVec;

use super::context::{Context, Handles, Moment, Outcome, Placed};
use super::kernel::{CACHE_LINE, lines};
use super::{Driver, uapi};
use crate::backend::Step;
use crate::backend::npu::{Command, Submission};
use crate::error::{Error, Result};
use crate::memory::Use;
use crate::sync::Mutex;

/// The most buffer objects that one command can name, beside its stream.
const MAX_OBJECTS: usize = 4094;

pub(super) struct Job {
    /// Where its latest run found its stream.
    placed: Mutex<Option<Placed>>,
    submission: Submission,
    handles: Handles,
    addresses: SmallVec<[u64; 8]>,
    /// Whether an output starts or ends within a cache line.
    shares_lines: bool,
    driver: Arc<Driver>,
}

impl Job {
    pub(super) fn new(driver: &Arc<Driver>, submission: Submission) -> Result<Self> {
        let foreign = || Error::Unsupported("an NPU reaches only buffers from its own pool".into());
        let (mut handles, mut addresses) = (Handles::new(), SmallVec::new());
        let mut shares_lines = false;
        for buffer in submission.buffers.iter() {
            let memory = buffer.view();
            shares_lines |= buffer.writes() && shared_lines(memory).next().is_some();
            let (handle, address) = driver.objects.locate(memory).ok_or_else(foreign)?;
            handles.push(handle);
            addresses.push(address);
        }
        handles.sort_unstable();
        handles.dedup();
        if handles.len() > MAX_OBJECTS {
            return Err(Error::Unsupported(format!(
                "the driver takes {MAX_OBJECTS} separate buffers in a job, not {}; use slices of fewer",
                handles.len()
            )));
        }
        let driver = driver.clone();
        Ok(Self { placed: Mutex::new(None), submission, handles, addresses, shares_lines, driver })
    }

    #[cold]
    fn failure(&self, state: u32, since: Moment) -> Error {
        let (status, detail) = match state {
            uapi::STATE_ERROR => {
                (Status::DEVICE_FAULT, "the NPU's firmware reported an error".into())
            }
            uapi::STATE_ABORTED => (Status::ABORTED, "the driver aborted it".into()),
            uapi::STATE_TIMEOUT | uapi::STATE_NEW => match self.driver.array_error(since) {
                Some(tile) => (
                    Status::DEVICE_FAULT,
                    format!("tile {tile} of the NPU raised an error, which `dmesg` names"),
                ),
                None if state == uapi::STATE_NEW && since.elapsed().as_secs() < 2 => {
                    let need = match self.placed.lock().as_ref().is_some_and(|it| it.runs_as_elf) {
                        true => "; a stream that loads PDIs needs the second NPU, and Linux 7",
                        false => "",
                    };
                    (
                        Status::UNSUPPORTED,
                        format!("the driver did not pass it to the firmware{need}"),
                    )
                }
                None => {
                    let cause = "the driver's watchdog ended it, as it does any job that is stuck \
                                 or takes over 2 s (60 s on older kernels), whatever its timeout";
                    let other = self.suspicion().map(|it| format!(". {it}")).unwrap_or_default();
                    (Status::TIMEOUT, format!("{cause}{other}"))
                }
            },
            _ => (Status::DEVICE_FAULT, format!("it ended in state {state}")),
        };
        Error::failed_with("the job", status, detail)
    }

    fn context<'c>(&self, contexts: &'c mut [Context]) -> Result<&'c mut Context> {
        let unloaded = || Error::Invalid("its design is not loaded".into());
        contexts
            .iter_mut()
            .find(|it| it.column == self.submission.columns.start)
            .ok_or_else(unloaded)
    }

    fn outputs(&self) -> impl Iterator<Item = View<'_>> {
        self.submission.buffers.iter().filter(|buffer| buffer.writes()).map(Use::view)
    }

    /// Writes back what the host has changed, so that the NPU reads it and no dirty line lands on
    /// a result.
    fn flush_changes(&self) {
        let flush = |memory: View<'_>| self.driver.flush(memory);
        self.submission.buffers.iter().for_each(|buffer| buffer.flush_changes(&flush));
        if self.shares_lines {
            self.outputs().flat_map(shared_lines).for_each(flush);
        }
    }
}

/// The first and the last byte of `memory`, if their cache lines may hold a neighbour's bytes too.
fn shared_lines(memory: View<'_>) -> impl Iterator<Item = View<'_>> {
    let (start, len) = (memory.address().0 as usize, memory.len());
    let edges = [(start, 0), (start + len, len.saturating_sub(1))].into_iter();
    let shared = edges.filter(|(edge, _)| !edge.is_multiple_of(CACHE_LINE));
    shared.filter_map(move |(_, at)| memory.slice(at, 1).ok())
}

impl Driver {
    fn flush(&self, memory: View<'_>) {
        self.flushed.fetch_add((lines(memory).len() * CACHE_LINE) as u64, Relaxed);
        self.kernel.flush(memory);
    }
}

impl Command for Job {
    fn submit(&self) -> Result<Step> {
        let Self { driver, submission, addresses, handles, .. } = self;
        let (mut contexts, mut placed) = (driver.contexts.lock(), self.placed.lock());
        let context = self.context(&mut contexts)?;
        self.flush_changes();
        if let Some(placed) = &mut *placed
            && let Some(stream) = placed.stream.upgrade()
        {
            context.execute(placed, stream)?;
        } else {
            if submission.has_state {
                context.keep_awake()?;
            }
            let (new, stream) =
                context.place(&driver.heap, &submission.stream, addresses, handles)?;
            context.execute(placed.insert(new), stream)?;
        }
        Ok(Step::Published(0))
    }

    fn step(&self) -> Result<Step> {
        let outcome = self.context(&mut self.driver.contexts.lock())?.outcome()?;
        match outcome {
            Outcome::Running => Ok(Step::Stalled),
            Outcome::Ended(uapi::STATE_COMPLETED, _) => {
                // The processor may have prefetched the old bytes of an output meanwhile.
                self.outputs().for_each(|output| self.driver.flush(output));
                Ok(Step::Done)
            }
            Outcome::Ended(state, since) => Err(self.failure(state, since)),
        }
    }

    fn suspicion(&self) -> Option<String> {
        let Submission { mark, is_fallible, .. } = self.submission;
        let failed = "a kernel has stopped at a failed check, whose message a virtual NPU shows";
        let causes = is_fallible.then_some(failed).into_iter().chain(mark.map(|(_, lost)| lost));
        let causes = Vec::from_iter(causes).join(", or if ");
        (!causes.is_empty()).then(|| format!("It also waits for ever if {causes}"))
    }
}
