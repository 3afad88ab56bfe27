//! Jobs: transfers between buffers and the array that start together and complete together.

mod overlap;
mod transfer;

use std::fmt;
use std::pin::Pin;
use std::time::Duration;

use aie_hal::{Bytes, Direction};
pub(crate) use transfer::Plan;
pub use transfer::{ShimPort, Transfer, Transfers};

use crate::error::{Error, Result};
use crate::queue::{Event, Queue};
use crate::sched::{DesignId, PortJob};

/// Transfers under way. It holds their buffers, `B`, until they are over.
///
/// Dropping or forgetting it does not stop them, and their memory stays allocated until they end.
///
/// ```
/// use aie_runtime::{Bytes, Col, Device, Program};
///
/// let device = Device::open("virtual:npu1")?;
/// let design = device.load(&Program::pass_through(Col(2), 1, Bytes(16))?)?;
/// let (pool, into, out_of) = (device.pool(), design.port("in")?, design.port("out")?);
///
/// // Both jobs are submitted before the first is waited for.
/// let first = design.submit([pool.copy_from(&[1u32; 4])?.to(into), pool.alloc(4)?.from(out_of)])?;
/// let short = design.submit([pool.copy_from(&[2u32; 4])?.to(into), pool.alloc(8)?.from(out_of)])?;
/// let [_, output] = first.wait(device.timeout())?;
/// assert_eq!(output.to_vec()?, [1; 4]);
///
/// // The second has too little input, and its error says who waits for whom.
/// let failure = short.wait(std::time::Duration::from_millis(100)).unwrap_err();
/// assert!(failure.error().diagnosis().is_some());
/// # Ok::<(), aie_runtime::Error>(())
/// ```
#[must_use = "only `wait` says whether the job succeeded"]
pub struct Job<B> {
    event: Event,
    buffers: B,
}

impl<B> Job<B> {
    pub(crate) fn new(event: Event, buffers: B) -> Self {
        Self { event, buffers }
    }

    /// The job's completion: to order other work after it, or to wait without cancelling.
    pub fn event(&self) -> &Event {
        &self.event
    }

    /// Waits for every transfer, and gives the buffers back.
    ///
    /// A job that is not over by the deadline is diagnosed and then [cancelled](Event::cancel).
    ///
    /// # Errors
    /// [`Error::Timeout`] with a diagnosis, or [`Error::Failed`] with the cause.
    /// [`JobError::into_buffers`] gives the buffers back, unless the device did not confirm the
    /// cancel.
    pub fn wait(self, timeout: Duration) -> Result<B, JobError<B>> {
        let result = self.event.wait(timeout);
        self.finish(result)
    }

    /// As [`wait`](Self::wait), on any executor. Awaiting the job itself does this with
    /// [`Device::timeout`](crate::Device::timeout).
    ///
    /// # Errors
    /// As [`wait`](Self::wait).
    pub async fn wait_async(self, timeout: Duration) -> Result<B, JobError<B>> {
        let result = self.event.wait_async(timeout).await;
        self.finish(result)
    }

    fn finish(self, result: Result<()>) -> Result<B, JobError<B>> {
        match result {
            Ok(()) => Ok(self.buffers),
            Err(error) => {
                let stopped = self.event.cancel();
                // It may have finished just too late for the wait, and changed the design's state.
                if self.event.completion.has_succeeded() {
                    return Ok(self.buffers);
                }
                let buffers = stopped.ok().map(|()| self.buffers);
                Err(JobError { error: Box::new(error), buffers })
            }
        }
    }

    /// Stops the transfers, and gives the buffers back.
    ///
    /// # Errors
    /// As [`Event::cancel`]. The buffers are then not given back, since the device may still use
    /// them.
    pub fn cancel(self) -> Result<B> {
        self.event.cancel().map(|()| self.buffers)
    }
}

impl<B: Send + 'static> IntoFuture for Job<B> {
    type Output = Result<B, JobError<B>>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        let timeout = self.event.device.timeout();
        Box::pin(self.wait_async(timeout))
    }
}

impl<B> fmt::Debug for Job<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Job").field(&self.event).finish()
    }
}

/// Why a job was refused or failed, with its buffers.
pub struct JobError<B> {
    error: Box<Error>,
    buffers: Option<B>,
}

impl<B> JobError<B> {
    fn refusal(error: Error, buffers: B) -> Self {
        Self { error: Box::new(error), buffers: Some(buffers) }
    }

    /// The cause.
    pub fn error(&self) -> &Error {
        &self.error
    }

    /// The buffers, unless the device could not be proven to have stopped using them. What the job
    /// was to write cannot be read until it has been written again.
    pub fn into_buffers(self) -> Option<B> {
        self.buffers
    }
}

impl<B> From<JobError<B>> for Error {
    fn from(failure: JobError<B>) -> Self {
        *failure.error
    }
}

impl<B> fmt::Display for JobError<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

impl<B> fmt::Debug for JobError<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

impl<B> std::error::Error for JobError<B> {}

impl Queue {
    /// Starts `transfers` under one doorbell, through routes that the caller has set up.
    ///
    /// Transfers on different ports overlap, and those on one port follow each other, also from
    /// job to job. All are checked before any starts. The job may write bytes that it reads only if
    /// it visits them in the same order.
    ///
    /// # Errors
    /// [`Error::Invalid`] if a transfer is misaligned, leaves its buffer, names a port that does
    /// not exist, or overlaps another in a way that could change the result. Nothing has started
    /// then.
    pub fn submit<X: Transfers>(
        &self,
        transfers: X,
    ) -> Result<Job<X::Buffers>, JobError<X::Buffers>> {
        self.submit_checked(None, transfers, |plan| match plan.is_padded {
            true => {
                Err(Error::Invalid("only `Design::submit` knows how far to pad a transfer".into()))
            }
            false => Ok(Bytes(0)),
        })
    }

    /// As [`submit`](Self::submit), for `design`, once each transfer has passed `check` too.
    /// That tells how much padding must follow it.
    pub(crate) fn submit_checked<X: Transfers>(
        &self,
        design: Option<DesignId>,
        transfers: X,
        check: impl Fn(&Plan) -> Result<Bytes>,
    ) -> Result<Job<X::Buffers>, JobError<X::Buffers>> {
        let (job, buffers) = self.check_job(design, transfers, check)?;
        match self.device.scheduler().submit_job(&job, self.placement()) {
            Ok(completion) => Ok(Job { event: self.event(completion), buffers }),
            Err(error) => Err(JobError::refusal(error, buffers)),
        }
    }

    /// Makes the checks of [`submit_checked`](Self::submit_checked) that no other job bears on.
    pub(crate) fn check_job<X: Transfers>(
        &self,
        design: Option<DesignId>,
        transfers: X,
        check: impl Fn(&Plan) -> Result<Bytes>,
    ) -> Result<(PortJob, X::Buffers), JobError<X::Buffers>> {
        let (mut specs, mut checked) = (Vec::with_capacity(4), Ok(()));
        let mut padded = Vec::new();
        let mut add = |plan: Result<Plan>| {
            let plan = plan?;
            self.device.check_owns(&plan.device, "buffer")?;
            let padding = check(&plan)?;
            let padding = (padding.0 != 0).then(|| plan.padding(padding)).transpose()?;
            specs.push(plan.transfer);
            if let Some(padding) = padding {
                if padding.channel.direction == Direction::Mm2s {
                    padded.push(specs.len());
                }
                specs.push(padding);
            }
            Ok(())
        };
        let buffers = transfers.take_apart(&mut |plan| {
            if checked.is_ok() {
                checked = add(plan);
            }
        });
        let checked = checked.and_then(|()| self.device.check_writable());
        match checked.and_then(|()| overlap::check(&specs)) {
            Ok(in_place) => Ok((PortJob::new(design, specs, in_place, &padded), buffers)),
            Err(error) => Err(JobError::refusal(error, buffers)),
        }
    }
}
