//! `virtual:npu1`: the model of a first Ryzen AI NPU, in this process.

#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use aie_hal::Col;
use aie_hal::mem::{GrowingTable, MappedPool, View};
use aie_hal::tile::Description;
use aie_virtual::internal::{HostViews, NpuError, NpuJob, NpuTurn};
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
    /// The column after each design.
    widths: Mutex<BTreeMap<Col, u8>>,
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

    fn load(&self, config: &Config, _: Duration) -> Result<()> {
        let mut model = lock(&self.state.model);
        model.forget_incidents(config.columns.clone());
        for (tile, kernel) in &config.kernels {
            let attached = model.platform().attach(*tile, kernel.clone());
            attached.map_err(|error| Error::Invalid(error.to_string()))?;
        }
        lock(&self.state.widths).insert(Col(config.columns.start), config.columns.end);
        Ok(model.load_pdi(&config.steps_as_pdi()?, config.columns.clone())?)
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
        let addresses: Vec<_> = buffers.iter().map(|it| it.view().address().0).collect();
        let (bytes, addresses) = stream.bind(&addresses)?;
        let end = lock(&self.state.widths).get(&first).copied().unwrap_or(first.0);
        let job = lock(&self.state.model).start(bytes, first.0..end, addresses)?;
        Ok(Box::new(Job { state: self.state.clone(), first, job, buffers }))
    }

    fn model(&self) -> Option<&Mutex<aie_virtual::internal::Npu>> {
        Some(&self.state.model)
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
        let mut lent = lock(&self.state.lent);
        lent.entry(self.first).or_insert_with(|| self.buffers.clone());
        let all: Vec<_> = lent.values().flatten().map(Use::view).collect();
        let turn = lock(&self.state.model).resume(&mut self.job, &HostViews(&all));
        if !matches!(turn, Ok(NpuTurn::Moved(_) | NpuTurn::Stuck(_))) {
            lent.remove(&self.first);
        }
        Ok(match turn? {
            NpuTurn::Moved(_) => Step::Advanced,
            NpuTurn::Stuck(_) => Step::Stalled,
            NpuTurn::Finished => Step::Done,
            NpuTurn::LoadPdi { id, .. } => {
                return Err(Error::Invalid(format!(
                    "the stream loads PDI {id}, which its file lacks"
                )));
            }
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
