//! `virtual:npu1`: the model of a first Ryzen AI NPU, in this process.

#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use aie_hal::Col;
use aie_hal::mem::{GrowingTable, MappedPool, View};
use aie_hal::tile::Description;
use aie_hal::wait::While;
use aie_virtual::internal::{NpuError, NpuJob, NpuTurn};
use memmap2::{MmapOptions, MmapRaw};

use super::Npu;
use crate::backend::{Connection, Link, Name};
use crate::device::Shared;
use crate::memory::Use;
use crate::queue::{HostWork, Step};
use crate::sync::lock;
use crate::{Error, Firmware, Result};
use aie_program::Instructions;
use aie_program::internal::Config;

/// Address space only: pages count once they are touched.
const POOL_BYTES: u64 = 8 << 30;

struct Emulated {
    state: Arc<State>,
    _memory: MmapRaw,
}

#[derive(Default)]
struct State {
    model: Mutex<aie_virtual::internal::Npu>,
    /// The buffers of each design's job in progress. Any job's turn moves the data of all.
    lent: Mutex<BTreeMap<Col, Vec<Use>>>,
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
        model.forget_incidents(config.columns.clone());
        for (tile, kernel) in &config.kernels {
            let attached = model.platform().attach(*tile, kernel.clone());
            attached.map_err(|error| Error::Invalid(error.to_string()))?;
        }
        // No pauses, since the model runs between polls.
        let start = Instant::now();
        Ok(config.write_to(&*model, &mut While(|| start.elapsed() < timeout))?)
    }

    fn unload(&self, columns: Range<u8>) -> Result<()> {
        lock(&self.state.lent).retain(|first, _| !columns.contains(&first.0));
        lock(&self.state.model).reset(columns);
        Ok(())
    }

    fn job(
        &self,
        first: Col,
        stream: &Instructions,
        buffers: Vec<Use>,
    ) -> Result<Box<dyn HostWork>> {
        let job = lock(&self.state.model).start(stream.shared(), first)?;
        Ok(Box::new(Job { state: self.state.clone(), first, job, buffers }))
    }

    fn model(&self) -> Option<&Mutex<aie_virtual::internal::Npu>> {
        Some(&self.state.model)
    }
}

fn views(buffers: &[Use]) -> Vec<View<'_>> {
    buffers.iter().map(Use::view).collect()
}

struct Job {
    state: Arc<State>,
    first: Col,
    job: NpuJob,
    buffers: Vec<Use>,
}

impl HostWork for Job {
    fn step(&mut self, _: &Shared) -> Result<Step> {
        let mut lent = lock(&self.state.lent);
        lent.entry(self.first).or_insert_with(|| self.buffers.clone());
        let all: Vec<_> = lent.iter().map(|(&first, buffers)| (first, views(buffers))).collect();
        let all: Vec<_> = all.iter().map(|(first, views)| (*first, &views[..])).collect();
        let turn = lock(&self.state.model).resume(&mut self.job, &all);
        if !matches!(turn, Ok(NpuTurn::Moved(_) | NpuTurn::Stuck(_))) {
            lent.remove(&self.first);
        }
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
