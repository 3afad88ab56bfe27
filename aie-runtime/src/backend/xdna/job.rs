//! One job: its cache flushes, its command, and how that ended.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant, SystemTime};

use aie_hal::aql::Status;
use aie_hal::mem::View;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::context::{Context, Handles, Outcome, Stream};
use super::kernel::{CACHE_LINE, lines};
use super::{Driver, uapi};
use crate::backend::npu::{Command, Submission};
use crate::backend::{self, Report, Step, Work};
use crate::error::{Error, Result};
use crate::memory::Use;

/// A command's packet shows its end, unless the driver never sent it. This often the driver is asked.
const ASK_EVERY: Duration = Duration::from_millis(20);
/// The most buffer objects that one command can name, beside its stream.
const MAX_OBJECTS: usize = 4094;

pub(super) struct Job {
    /// When it was submitted, and when the driver was last asked about it.
    started: Option<(SystemTime, Instant)>,
    stream: Option<Arc<Stream>>,
    submission: Submission,
    handles: Handles,
    addresses: SmallVec<[u64; 8]>,
    driver: Arc<Driver>,
}

impl Job {
    pub(super) fn new(driver: &Arc<Driver>, submission: Submission) -> Result<Self> {
        let foreign = || Error::Unsupported("an NPU reaches only buffers from its own pool".into());
        let (mut handles, mut addresses) = (Handles::new(), SmallVec::new());
        for buffer in &submission.buffers {
            let (handle, address) = driver.objects.locate(buffer.view()).ok_or_else(foreign)?;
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
        Ok(Self { started: None, stream: None, submission, handles, addresses, driver })
    }

    fn failure(&self, state: u32, since: SystemTime) -> Error {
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
                None if state == uapi::STATE_NEW
                    && since.elapsed().is_ok_and(|it| it.as_secs() < 2) =>
                {
                    let need = match self.stream.as_ref().is_some_and(|it| it.runs_as_elf()) {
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

    fn suspicion(&self) -> Option<String> {
        let Submission { mark, is_fallible, .. } = self.submission;
        let failed = "a kernel has stopped at a failed check, whose message a virtual NPU shows";
        let causes = is_fallible.then_some(failed).into_iter().chain(mark.map(|(_, lost)| lost));
        let causes = Vec::from_iter(causes).join(", or if ");
        (!causes.is_empty()).then(|| format!("It also waits for ever if {causes}"))
    }
}

impl Driver {
    fn flush(&self, memory: View<'_>) {
        self.flushed.fetch_add((lines(memory).len() * CACHE_LINE) as u64, Relaxed);
        self.kernel.flush(memory);
    }

    /// Writes back what the host has changed, so that the NPU reads it and no dirty line lands on
    /// a result.
    fn flush_changes(&self, buffer: &Use) {
        let memory = buffer.view();
        let flush = |part: Range<usize>| {
            memory.slice(part.start, part.len()).into_iter().for_each(|part| self.flush(part));
        };
        buffer.take_unflushed().into_iter().for_each(flush);
        if buffer.writes() {
            // Its first and last lines may hold a neighbour's bytes too.
            let Range { start, end } = buffer.addresses();
            for (edge, at) in [(start, 0), (end, memory.len().saturating_sub(1))] {
                if !edge.is_multiple_of(CACHE_LINE as u64) {
                    flush(at..at + 1);
                }
            }
        }
    }
}

impl Submission {
    fn context<'c>(&self, contexts: &'c mut FxHashMap<u8, Context>) -> Result<&'c mut Context> {
        let unloaded = || Error::Invalid("its design is not loaded".into());
        contexts.get_mut(&self.columns.start).ok_or_else(unloaded)
    }
}

impl Command for Job {
    fn submit(&mut self) -> Result<()> {
        let Self { driver, submission, addresses, .. } = self;
        let mut contexts = driver.contexts.lock();
        let context = submission.context(&mut contexts)?;
        submission.buffers.iter().for_each(|buffer| driver.flush_changes(buffer));
        let stream = context.stream(&driver.heap, &submission.stream, addresses)?;
        self.started = Some((SystemTime::now(), Instant::now()));
        context.execute(self.stream.insert(stream), addresses, &mut self.handles)
    }
}

impl Work for Job {
    fn step(&mut self, _: &backend::Context<'_>) -> Result<Step> {
        let Some((since, asked)) = &mut self.started else { return Ok(Step::Blocked) };
        let (since, mut contexts) = (*since, self.driver.contexts.lock());
        let context = self.submission.context(&mut contexts)?;
        let mut outcome = context.outcome(false)?;
        if matches!(outcome, Outcome::Running) && asked.elapsed() > ASK_EVERY {
            (*asked, outcome) = (Instant::now(), context.outcome(true)?);
        }
        drop(contexts);
        match outcome {
            Outcome::Running => Ok(Step::Stalled),
            Outcome::Ended(uapi::STATE_COMPLETED) => {
                // The processor may have prefetched the old bytes of an output meanwhile.
                for output in self.submission.buffers.iter().filter(|buffer| buffer.writes()) {
                    self.driver.flush(output.view());
                    output.take_unflushed();
                }
                Ok(Step::Done)
            }
            Outcome::Ended(state) => Err(self.failure(state, since)),
        }
    }

    fn report(&self, _: &backend::Context<'_>) -> Report {
        Report { trouble: self.started.and(self.suspicion()), ..Report::default() }
    }
}
