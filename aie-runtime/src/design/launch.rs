//! Jobs on an NPU that come with their own instruction stream.

use aie_hal::Bytes;
use aie_program::Instructions;
use smallvec::SmallVec;

use super::Design;
use crate::backend::JobMemory;
use crate::buffer::Argument;
use crate::error::Result;
use crate::job::Job;
use crate::sched::StreamJob;

impl Design {
    /// Starts a job on an NPU with the instruction stream that the design was compiled with.
    ///
    /// The stream must move exactly the bytes of each buffer, unless that is
    /// [`partial`](Argument::partial) or an input that it never touches. It must write the outputs
    /// and no input. Buffers may overlap only for work in place, in the same order on both sides.
    ///
    /// The job holds its buffers, and reading an output waits for it. Jobs of one design run in
    /// order. On a real NPU a design can reach all of the process's memory, like native code: run
    /// only those that you trust.
    ///
    /// # Errors
    /// [`Error::Program`](crate::Error::Program) for a buffer that does not suit the stream, or a
    /// stream that does not suit the design. [`Error::Unsupported`](crate::Error::Unsupported) on a
    /// device that is not an NPU.
    pub fn launch(&self, instructions: &Instructions, arguments: &[Argument]) -> Result<Job<()>> {
        let job = self.stream_job(instructions, arguments)?;
        let completion = self.scheduler().submit_stream(&job, self.queue.placement())?;
        Ok(Job::new(self.queue.event(completion), ()))
    }

    pub(super) fn stream_job(
        &self,
        stream: &Instructions,
        arguments: &[Argument],
    ) -> Result<StreamJob> {
        let mut uses = Argument::uses(arguments, self.device())?;
        let bindings: SmallVec<[_; 8]> = arguments.iter().map(Argument::binding).collect();
        self.config.check_launch(stream, &bindings)?;

        // A failure spoils only the bytes that the stream writes, and success mends no others.
        let partial = uses.iter_mut().enumerate().zip(&bindings).filter(|(_, it)| it.partial);
        for ((nth, access), _) in partial.filter(|((_, access), _)| access.writes()) {
            if let Some(reach) = stream.reach()?.arguments().get(nth).filter(|it| it.is_exact()) {
                let run = |it: &std::ops::Range<u64>| (Bytes(it.start), Bytes(it.end - it.start));
                let runs: Vec<_> = reach.writes().iter().map(run).collect();
                *access = access.clone().only(Bytes(0), move || runs.iter().copied().collect());
            }
        }
        let memory = JobMemory::new(uses.into(), arguments.len());
        Ok(StreamJob { design: self.id, stream: stream.clone(), memory })
    }
}
