//! Running small graphs of 32-bit integers.

use aie_runtime::graph::Graph;
use aie_runtime::{Buffer, Design, Device, Job, Result, Transfer};

use crate::LONG;

/// A kernel for any generation that copies its first argument to its second.
pub const COPY: &str = "mov lc, r0\n.loop\nlda r4, [p0], #4\nst r4, [p1], #4\n.endloop";

/// A graph on a device.
#[derive(Debug)]
pub struct Loaded {
    /// Its design.
    pub design: Design,
}

impl Loaded {
    /// Loads the graph that `build` makes.
    pub fn new(device: &Device, build: impl FnOnce(&mut Graph)) -> Self {
        let mut graph = Graph::new();
        build(&mut graph);
        Self { design: device.load(&graph.build(device.info().chip).unwrap()).unwrap() }
    }

    /// A transfer of `len` times `value` to `port`.
    pub fn input(&self, port: &str, value: i32, len: usize) -> Transfer<i32> {
        let buffer = self.design.device().pool().copy_from(&vec![value; len]).unwrap();
        buffer.to(self.design.port(port).unwrap())
    }

    /// A transfer of `len` elements from `port`.
    pub fn output(&self, port: &str, len: usize) -> Transfer<i32> {
        self.design.device().pool().alloc(len).unwrap().from(self.design.port(port).unwrap())
    }

    /// Submits a job that must be accepted.
    pub fn start(&self, transfers: impl Into<Vec<Transfer<i32>>>) -> Job<Vec<Buffer<i32>>> {
        self.design.submit(transfers.into()).unwrap()
    }

    /// Runs a job, and returns what [`values`](Self::values) does.
    pub fn run(&self, transfers: impl Into<Vec<Transfer<i32>>>) -> Result<Vec<i32>> {
        Self::values(self.design.submit(transfers.into())?)
    }

    /// Waits for `job`, and returns the values in its last buffer with repeats left out.
    pub fn values(job: Job<Vec<Buffer<i32>>>) -> Result<Vec<i32>> {
        let mut values = job.wait(LONG)?.last().unwrap().to_vec()?;
        values.dedup();
        Ok(values)
    }

    /// Sets a parameter.
    pub fn set(&self, name: &str, value: i32) {
        self.design.global::<i32>(name).unwrap().set(value).unwrap();
    }
}
