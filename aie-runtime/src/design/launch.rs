//! Jobs on an NPU, each of which is an instruction stream and its buffers.

use std::ops::Range;

use aie_hal::aql::command::Channel;
use aie_hal::tile::ChannelId;
use aie_hal::{Col, Direction};

use super::{Design, columns};
use crate::backend::npu::Npu;
use crate::device::Shared;
use crate::job::{Admission, Plan};
use crate::memory::Use;
use crate::queue::{HostWork, Operation, Step, Work};
use crate::{Argument, Error, Event, Job, Queue, Result};
use aie_program::Instructions;
use aie_program::internal::Switches;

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
    pub fn launch(&self, instructions: &Instructions, arguments: &[Argument]) -> Result<Job<()>> {
        let buffers = Argument::uses(arguments, self.device())?;
        self.npu()?;
        let bindings: Vec<_> = arguments.iter().map(Argument::binding).collect();
        self.config.check_launch(instructions, &bindings)?;
        Ok(Job::new(self.start_stream(&self.queue, instructions, buffers)?, ()))
    }

    /// Runs transfers through ports by writing a stream for them.
    pub(super) fn launch_transfers(&self, queue: &Queue, plans: &[Plan]) -> Result<Event> {
        let transfer = |plan: &Plan| {
            let channel = ChannelId::new(plan.channel.direction, plan.channel.index);
            (plan.channel.col, channel, plan.pattern.clone())
        };
        let switches = self.switches.get_or_init(|| Switches::of(&self.config));
        let instructions =
            self.config.instructions(switches, &[], plans.iter().map(transfer).collect())?;
        let buffers = plans.iter().map(Plan::access);
        self.start_stream(queue, &instructions, buffers.collect())
    }

    fn npu(&self) -> Result<&dyn Npu> {
        let lacking =
            || format!("{} runs no instruction streams; its designs have ports", self.config.chip);
        self.device().shared.heap.link.npu().ok_or_else(|| Error::Unsupported(lacking()))
    }

    fn start_stream(
        &self,
        queue: &Queue,
        stream: &Instructions,
        buffers: Vec<Use>,
    ) -> Result<Event> {
        let (device, own) = (&self.device().shared, columns(&self.config));
        let first = Col(self.config.columns.start);
        self.when_loaded(|| {
            let job = self.npu()?.job(first, stream, buffers.clone())?;
            let work = Box::new(Launch { job, columns: self.config.columns.clone(), begun: false });
            // One channel stands for the design, whose jobs all take turns.
            let stand_in = Channel::shim(first, Direction::S2mm, 0);
            let _turn = device.jobs.take_turn([stand_in].into_iter());
            let earlier = device.jobs.unfinished().into_iter().rfind(|it| it.columns & own != 0);
            queue.enqueue(Operation {
                uses: buffers.clone(),
                after: earlier.map(|entry| entry.job).into_iter().collect(),
                job: Some(Admission {
                    legs: Vec::new(),
                    columns: own,
                    ahead: Vec::new(),
                    design: own,
                }),
                ..Operation::new("the job", Work::Host(work))
            })
        })
    }
}

/// A backend's job, which can be stopped only together with its design.
struct Launch {
    job: Box<dyn HostWork>,
    columns: Range<u8>,
    begun: bool,
}

impl HostWork for Launch {
    fn step(&mut self, device: &Shared) -> Result<Step> {
        self.begun = true;
        self.job.step(device)
    }

    fn stop(&mut self, device: &Shared) -> Result<()> {
        if self.begun {
            device.reset_columns(Col(self.columns.start), self.columns.len() as u8)?;
        }
        Ok(())
    }
}
