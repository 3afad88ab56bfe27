//! A design on the virtual NPU.

use std::path::Path;
use std::time::{Duration, Instant};

use aie_hal::Col;
use aie_hal::mem::View;
use aie_hal::tile::Description;
use aie_hal::wait::NoWait;
use aie_runtime::program::{Instructions, Program};
use aie_runtime::virtual_board::{Incident, Npu};
use anyhow::Result;

const TIMEOUT: Duration = Duration::from_secs(300);

pub(super) struct Loaded {
    program: Program,
    npu: Npu,
    first: Col,
}

impl Loaded {
    pub(super) fn open(design: &Path) -> Result<Self> {
        let mut loaded = Self { program: Program::open(design)?, npu: Npu::new(), first: Col(0) };
        loaded.reload()?;
        Ok(loaded)
    }

    pub(super) fn reload(&mut self) -> Result<()> {
        self.npu.reset(0..Description::NPU1.columns());
        self.first = self.program.replay(Description::NPU1, &self.npu, &mut NoWait)?;
        Ok(())
    }

    pub(super) fn run(&mut self, stream: &[u8], inputs: &[&[u8]], output: &mut [u8]) -> Result<()> {
        let mut inputs: Vec<_> = inputs.iter().map(|input| input.to_vec()).collect();
        let buffers = inputs.iter_mut().map(Vec::as_mut_slice).chain([output]);
        let buffers: Vec<_> = buffers.map(View::from_mut).collect();
        let stream = Instructions::from_bytes(stream)?;
        Ok(self.npu.run(stream.as_bytes(), self.first, &buffers, Instant::now() + TIMEOUT)?)
    }

    pub(super) fn incidents(&mut self) -> Vec<Incident> {
        self.npu.platform().take_incidents()
    }
}
