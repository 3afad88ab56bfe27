//! `virtual:npu1`: the model of a first Ryzen AI NPU, in this process.

#![allow(unsafe_code)]

use std::ops::Range;
use std::ptr::NonNull;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use aie_hal::Col;
use aie_hal::mem::{GrowingTable, MappedPool, View};
use aie_hal::tile::Description;
use aie_hal::wait::{Expired, Wait};
use aie_virtual::{NpuError, NpuJob, NpuTurn};
use memmap2::{MmapOptions, MmapRaw};

use super::Npu;
use crate::backend::{Connection, Link, Name};
use crate::device::Shared;
use crate::memory::Use;
use crate::program::Instructions;
use crate::program::config::Config;
use crate::queue::{HostWork, Step};
use crate::sync::lock;
use crate::{Error, Firmware, Result};

/// Address space only: pages count once they are touched.
const POOL_BYTES: u64 = 8 << 30;

struct Emulated {
    state: Arc<State>,
    _memory: MmapRaw,
}

#[derive(Default)]
struct State {
    model: Mutex<aie_virtual::Npu>,
    /// The design whose job is moving data. The array sees one job's buffers at a time.
    mover: Mutex<Option<Col>>,
}

pub(crate) fn connect(name: &Name) -> Result<Connection> {
    let len = POOL_BYTES.try_into().unwrap_or(1 << 30);
    let memory = MmapOptions::new().len(len).no_reserve_swap().map_anon();
    let memory = MmapRaw::from(
        memory.map_err(|cause| name.refusal(format!("mapping its memory: {cause}")))?,
    );
    let start =
        NonNull::new(memory.as_mut_ptr()).ok_or_else(|| name.refusal("it is mapped at 0"))?;
    // SAFETY: the link keeps the mapping for as long as the pool.
    let pool = Box::new(MappedPool::<GrowingTable>::new(unsafe { View::ram(start, len) }));
    let link = Box::new(Emulated { state: Arc::default(), _memory: memory });
    Ok(Connection { queues: Vec::new(), pool, control: None, link })
}

impl Link for Emulated {
    fn npu(&self) -> Option<&dyn Npu> {
        Some(self)
    }
}

impl Npu for Emulated {
    fn chip(&self) -> &'static Description {
        Description::NPU1
    }

    fn firmware(&self) -> Firmware {
        Firmware::Npu { version: None }
    }

    fn load(&self, config: &Config, timeout: Duration) -> Result<()> {
        let mut model = lock(&self.state.model);
        for (tile, kernel) in &config.kernels {
            let attached = model.platform().attach(*tile, kernel.clone());
            attached.map_err(|error| Error::Invalid(error.to_string()))?;
        }
        config.write_to(&*model, &mut Until(std::time::Instant::now(), timeout))
    }

    fn unload(&self, columns: Range<u8>) -> Result<()> {
        lock(&self.state.mover).take_if(|mover| columns.contains(&mover.0));
        lock(&self.state.model).reset(columns);
        Ok(())
    }

    fn job(
        &self,
        first: Col,
        stream: &Instructions,
        buffers: Vec<Use>,
    ) -> Result<Box<dyn HostWork>> {
        let job = lock(&self.state.model).start(stream.shared(), first, &views(&buffers))?;
        Ok(Box::new(Job { state: self.state.clone(), first, job, buffers }))
    }

    fn model(&self) -> Option<&Mutex<aie_virtual::Npu>> {
        Some(&self.state.model)
    }
}

pub(crate) fn views(buffers: &[Use]) -> Vec<View<'_>> {
    buffers.iter().map(Use::view).collect()
}

/// A deadline with no pauses, since the model runs between polls.
struct Until(std::time::Instant, Duration);

impl Wait for Until {
    fn pause(&mut self) -> Result<(), Expired> {
        if self.0.elapsed() < self.1 { Ok(()) } else { Err(Expired) }
    }
}

struct Job {
    state: Arc<State>,
    first: Col,
    job: NpuJob,
    buffers: Vec<Use>,
}

impl HostWork for Job {
    fn step(&mut self, _: &Shared) -> Result<Step> {
        let mut mover = lock(&self.state.mover);
        if mover.is_some_and(|mover| mover != self.first) {
            return Ok(Step::Stalled);
        }
        let turn = lock(&self.state.model).resume(&mut self.job, &views(&self.buffers));
        *mover = matches!(turn, Ok(NpuTurn::Moved(_))).then_some(self.first);
        Ok(match turn? {
            NpuTurn::Moved(_) => Step::Advanced,
            NpuTurn::Stuck(_) => Step::Stalled,
            NpuTurn::Finished => Step::Done,
        })
    }
}

impl From<NpuError> for Error {
    fn from(error: NpuError) -> Self {
        match error {
            NpuError::BadStream(cause) => cause.into(),
            NpuError::NotModelled(_) => Self::Unsupported(error.to_string()),
            _ => Self::Invalid(error.to_string()),
        }
    }
}
