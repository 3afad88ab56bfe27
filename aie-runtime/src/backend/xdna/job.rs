//! One job: its cache flushes, its command, and how that ended.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use aie_hal::aql::Status;

use super::context::{Outcome, Stream};
use super::kernel::Kernel;
use super::{Driver, uapi};
use crate::backend::npu::{Submission, state_lost};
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
    handles: Vec<u32>,
    addresses: Vec<u64>,
    driver: Arc<Driver>,
}

impl Job {
    pub(super) fn new(driver: &Arc<Driver>, submission: Submission) -> Result<Self> {
        if submission.stream.reach()?.loads_pdi() {
            let reason = "xdna does not run streams that load PDIs, as those of a full ELF do";
            return Err(Error::Unsupported(reason.into()));
        }
        let foreign = || Error::Unsupported("an NPU reaches only buffers from its own pool".into());
        let places = submission.buffers.iter().map(|it| driver.objects.locate(it.view()));
        let (mut handles, addresses): (Vec<_>, _) =
            places.collect::<Option<_>>().ok_or_else(foreign)?;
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
                    (Status::UNSUPPORTED, "the driver did not pass it to the firmware".into())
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
        let causes = is_fallible.then_some(failed).into_iter().chain(mark.map(|_| state_lost()));
        let causes = Vec::from_iter(causes).join(", or if ");
        (!causes.is_empty()).then(|| format!("It also waits for ever if {causes}"))
    }
}

/// Writes back what the host has changed, so that the NPU reads it and no dirty line lands on a
/// result.
fn flush_changes(kernel: &(dyn Kernel + 'static), buffer: &Use) {
    let memory = buffer.view();
    let flush = |part: Range<usize>| {
        memory.slice(part.start, part.len()).into_iter().for_each(|part| kernel.flush(part));
    };
    buffer.take_unflushed().into_iter().for_each(flush);
    if buffer.writes() {
        // Its first and last lines may hold a neighbour's bytes too.
        [0, memory.len().saturating_sub(1)].into_iter().for_each(|at| flush(at..at + 1));
    }
}

impl Work for Job {
    fn step(&mut self, _: &backend::Context<'_>) -> Result<Step> {
        let Driver { contexts, heap, kernel, .. } = &*self.driver;
        let Submission { columns, stream, buffers, .. } = &self.submission;
        let mut contexts = contexts.lock();
        let context = (contexts.get_mut(&columns.start))
            .ok_or_else(|| Error::Invalid("its design is not loaded".into()))?;
        let Some((since, asked)) = &mut self.started else {
            buffers.iter().for_each(|buffer| flush_changes(&**kernel, buffer));
            let stream = self.stream.insert(context.stream(heap, stream, &self.addresses)?);
            self.started = Some((SystemTime::now(), Instant::now()));
            context.execute(stream, &self.addresses, &mut self.handles)?;
            return Ok(Step::Advanced);
        };
        let asks = asked.elapsed() > ASK_EVERY;
        if asks {
            *asked = Instant::now();
        }
        let since = *since;
        match context.outcome(asks)? {
            Outcome::Running => Ok(Step::Stalled),
            Outcome::Ended(uapi::STATE_COMPLETED) => {
                // The processor may have prefetched the old bytes of an output meanwhile.
                for output in buffers.iter().filter(|buffer| buffer.writes()) {
                    kernel.flush(output.view());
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
