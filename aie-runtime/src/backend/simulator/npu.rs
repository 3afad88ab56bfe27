//! `virtual:npu1`: the model of a first Ryzen AI NPU, in this process.

#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::{Arc, MutexGuard, PoisonError};

use aie_hal::bus::{Bus, BusError, ReadBus};
use aie_hal::mem::{GrowingTable, MappedPool, View};
use aie_hal::tile::Description;
use aie_hal::{Col, RegAddr};
use aie_program::Instructions;
use aie_program::internal::Config;
use aie_virtual::internal::{HostViews, Npu, NpuError, NpuJob, NpuTurn};
use memmap2::{MmapOptions, MmapRaw};

use super::Simulator;
use crate::backend::npu::{Connection, Driver};
use crate::backend::{Context, Firmware, Model, Name, Step, Work};
use crate::error::{Error, Result};
use crate::memory::Use;
use crate::sync::{Limit, Mutex};

/// Address space only: pages count once they are touched.
const POOL_BYTES: u64 = 8 << 30;

struct VirtualNpu {
    state: Arc<State>,
    simulator: Simulator,
    _memory: MmapRaw,
}

#[derive(Default)]
struct State {
    model: Arc<std::sync::Mutex<Npu>>,
    /// The buffers of each design's job in progress. Any job's turn moves the data of all.
    lent: Mutex<BTreeMap<Col, Vec<Use>>>,
}

impl State {
    fn model(&self) -> MutexGuard<'_, Npu> {
        self.model.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(super) fn connect(name: &Name) -> Result<Connection> {
    let len = POOL_BYTES.try_into().unwrap_or(1 << 30);
    let memory = MmapOptions::new().len(len).no_reserve_swap().map_anon();
    let memory = MmapRaw::from(
        memory.map_err(|cause| name.refusal(format!("mapping its memory: {cause}")))?,
    );
    let start =
        NonNull::new(memory.as_mut_ptr()).ok_or_else(|| name.refusal("it is mapped at 0"))?;
    // SAFETY: the driver keeps the mapping for as long as the pool.
    let pool = Box::new(MappedPool::<GrowingTable>::new(unsafe { View::ram(start, len) }));
    let state = Arc::<State>::default();
    let simulator = Simulator::Npu(state.model.clone());
    Ok(Connection { pool, driver: Box::new(VirtualNpu { state, simulator, _memory: memory }) })
}

impl Driver for VirtualNpu {
    fn chip(&self) -> &'static Description {
        Description::NPU1
    }

    fn firmware(&self) -> Firmware {
        Firmware::Npu { version: None }
    }

    fn load(&self, config: &Config, _: Limit) -> Result<()> {
        let mut model = self.state.model();
        model.forget_incidents(config.columns.clone());
        for (tile, kernel) in &config.kernels {
            let attached = model.platform().attach(*tile, kernel.clone());
            attached.map_err(|error| Error::Invalid(error.to_string()))?;
        }
        Ok(model.load_pdi(&config.steps_as_pdi()?, config.columns.clone())?)
    }

    fn unload(&self, columns: Range<u8>) -> Result<()> {
        self.state.lent.lock().retain(|first, _| !columns.contains(&first.0));
        self.state.model().reset(columns);
        Ok(())
    }

    fn job(
        &self,
        columns: Range<u8>,
        stream: &Instructions,
        buffers: Vec<Use>,
    ) -> Result<Box<dyn Work>> {
        let addresses: Vec<_> = buffers.iter().map(|it| it.view().address().0).collect();
        let (bytes, addresses) = stream.bind(&addresses)?;
        let first = Col(columns.start);
        let job = self.state.model().start(bytes, columns, addresses)?;
        Ok(Box::new(Job { state: self.state.clone(), first, job, buffers }))
    }

    fn registers(&self) -> Box<dyn ReadBus + '_> {
        Box::new(&*self.state)
    }

    fn model(&self) -> Option<&dyn Model> {
        Some(&self.simulator)
    }
}

impl Bus for State {
    fn write(&self, address: RegAddr, value: u32) -> Result<(), BusError> {
        self.model().write(address, value)
    }

    fn write_block(&self, address: RegAddr, values: &[u32]) -> Result<(), BusError> {
        self.model().write_block(address, values)
    }

    fn reader(&self) -> Option<&dyn ReadBus> {
        Some(self)
    }
}

impl ReadBus for State {
    fn read(&self, address: RegAddr) -> Result<u32, BusError> {
        self.model().read(address)
    }

    fn read_block(&self, address: RegAddr, values: &mut [u32]) -> Result<(), BusError> {
        self.model().read_block(address, values)
    }
}

struct Job {
    state: Arc<State>,
    first: Col,
    job: NpuJob,
    buffers: Vec<Use>,
}

impl Work for Job {
    fn step(&mut self, _: &Context<'_>) -> Result<Step> {
        let mut lent = self.state.lent.lock();
        lent.entry(self.first).or_insert_with(|| self.buffers.clone());
        let all: Vec<_> = lent.values().flatten().map(Use::view).collect();
        let turn = self.state.model().resume(&mut self.job, &HostViews(&all));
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
