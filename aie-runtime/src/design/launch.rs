//! Jobs on an NPU that come with their own instruction stream.

use aie_hal::Bytes;
use aie_program::Instructions;
use smallvec::SmallVec;

use super::Design;
use crate::buffer::Argument;
use crate::error::Result;
use crate::job::Job;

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
        let mut buffers = Argument::uses(arguments, self.device())?;
        let bindings: SmallVec<[_; 8]> = arguments.iter().map(Argument::binding).collect();
        self.config.check_launch(instructions, &bindings)?;

        // A failure spoils only the bytes that the stream writes, and success mends no others.
        let mut uses = buffers.clone();
        for nth in (0..bindings.len()).filter(|&nth| bindings[nth].partial && buffers[nth].writes())
        {
            let reach = instructions.reach()?.arguments().get(nth).filter(|it| it.is_exact());
            if let Some(reach) = reach {
                let run = |it: &std::ops::Range<u64>| (Bytes(it.start), Bytes(it.end - it.start));
                let runs: Vec<_> = reach.writes().iter().map(run).collect();
                uses[nth] =
                    uses[nth].clone().only(Bytes(0), move || runs.iter().copied().collect());
            }
        }
        buffers.truncate(arguments.len());
        let completion = self.scheduler().submit_stream(self.id, instructions, buffers, uses)?;
        Ok(Job::new(self.queue.event(completion), ()))
    }
}
