//! A job that is checked once and started many times.

use std::fmt;

use aie_hal::mem::Element;
use aie_program::Instructions;

use super::Design;
use crate::buffer::{Argument, Buffer};
use crate::error::Result;
use crate::job::{Job, JobError, Transfers};
use crate::queue::Queue;
use crate::sched::{PortJob, StreamJob};

/// A job that has been checked against its design and its buffers, to be started again and again.
///
/// Each start is a job like any other. It reads the buffers and parameters as they stand then, runs
/// in order with all other users of the buffers, and fails and recovers under the same rules. It
/// keeps the buffers' memory allocated, and works until its design is dropped or replaced.
///
/// ```
/// use std::time::Duration;
///
/// use aie_runtime::{Bytes, Col, Device, Program};
///
/// let device = Device::from_env()?;
/// let design = device.load(&Program::pass_through(Col(2), 1, Bytes(16))?)?;
/// let (input, output) = (device.pool().alloc::<u32>(4)?, device.pool().alloc(4)?);
/// let transfers = [input.to(design.port("in")?), output.from(design.port("out")?)];
/// let (job, [input, output]) = design.prepare(transfers)?;
/// for frame in 0..3 {
///     input.write(0, &[frame; 4])?;
///     job.start()?.wait(Duration::from_secs(10))?;
///     assert_eq!(output.to_vec()?, [frame; 4]);
/// }
/// # Ok::<(), aie_runtime::Error>(())
/// ```
#[must_use = "a prepared job does nothing until it is started"]
pub struct PreparedJob {
    request: Request,
    queue: Queue,
}

enum Request {
    Ports(PortJob),
    Stream(StreamJob),
}

impl Design {
    /// Checks `transfers` as [`submit`](Self::submit) does, but starts nothing. The buffers come
    /// back at once, to be written and read between starts.
    ///
    /// # Errors
    /// [`Error::Invalid`](crate::Error::Invalid) for a transfer that does not suit its buffer, its
    /// port or the other transfers.
    pub fn prepare<X: Transfers>(
        &self,
        transfers: X,
    ) -> Result<(PreparedJob, X::Buffers), JobError<X::Buffers>> {
        let (job, buffers) = self.queue.check_job(Some(self.id), transfers, |it| self.check(it))?;
        Ok((PreparedJob { request: Request::Ports(job), queue: self.queue.clone() }, buffers))
    }

    /// Checks a stream and its buffers as [`launch`](Self::launch) does, but starts nothing.
    ///
    /// # Errors
    /// [`Error::Program`](crate::Error::Program) if they do not suit each other or the design.
    pub fn prepare_launch(
        &self,
        instructions: &Instructions,
        arguments: &[Argument],
    ) -> Result<PreparedJob> {
        let request = Request::Stream(self.stream_job(instructions, arguments)?);
        Ok(PreparedJob { request, queue: self.queue.clone() })
    }
}

impl PreparedJob {
    /// Starts it on its design's queue. Earlier starts need not be over.
    ///
    /// # Errors
    /// Those of [`Design::submit`] that depend on the jobs before it, and
    /// [`Error::Invalid`](crate::Error::Invalid) once the design is gone.
    #[inline]
    pub fn start(&self) -> Result<Job<()>> {
        self.start_on(&self.queue)
    }

    /// As [`start`](Self::start), on another queue, such as one from [`Queue::after`].
    ///
    /// # Errors
    /// As for that, and if the queue belongs to another device.
    pub fn start_on(&self, queue: &Queue) -> Result<Job<()>> {
        self.queue.device.check_owns(&queue.device, "queue")?;
        let (scheduler, place) = (queue.device.scheduler(), queue.placement());
        let completion = match &self.request {
            Request::Ports(job) => scheduler.submit_job(job, place),
            Request::Stream(job) => scheduler.submit_stream(job, place),
        };
        Ok(Job::new(queue.event(completion?), ()))
    }

    /// As [`Buffer::map`], for a buffer that this job shares. It cannot start meanwhile.
    ///
    /// # Errors
    /// As for that, if anything but this job shares the buffer.
    pub fn map<'a, T: Element>(&'a mut self, buffer: &'a mut Buffer<T>) -> Result<&'a mut [T]> {
        let (memory, transfers) = match &self.request {
            Request::Ports(job) => (&job.memory, &job.transfers[..]),
            Request::Stream(job) => (&job.memory, &[][..]),
        };
        let own = memory.uses().iter().chain(transfers.iter().map(|transfer| &transfer.memory));
        #[expect(unsafe_code)]
        // SAFETY: each of these is listed once, and only a start hands any to an operation. The
        // borrow of `self` allows none for as long as the result lives.
        unsafe {
            buffer.map_beside(own)
        }
    }
}

impl fmt::Debug for PreparedJob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "job prepared for {:?}", self.queue)
    }
}
