//! `virtual:npu1` and `virtual:npu2`: the model of a Ryzen AI NPU, in this process.

#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::{Arc, MutexGuard, PoisonError};

use aie_hal::RegAddr;
use aie_hal::aql::Status;
use aie_hal::bus::{Bus, BusError, ReadBus};
use aie_hal::mem::{GrowingTable, MappedPool, View};
use aie_hal::tile::Description;
use aie_program::internal::Config;
use aie_virtual::internal::{Awaited, HostViews, Npu, NpuError, NpuJob, NpuTurn};
use memmap2::{MmapOptions, MmapRaw};

use super::Simulator;
use crate::backend::npu::{Command, Connection, Driver, Submission};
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

struct State {
    model: Arc<std::sync::Mutex<Npu>>,
    /// The buffers of each design's job in progress. Any job's turn moves the data of all.
    lent: Mutex<BTreeMap<u8, Vec<Use>>>,
    /// Each design's PDI by its first column, if that is loaded again before every job.
    pdis: Option<Mutex<BTreeMap<u8, Vec<u8>>>>,
}

impl State {
    fn model(&self) -> MutexGuard<'_, Npu> {
        self.model.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(super) fn connect(name: &Name) -> Result<Connection> {
    let unknown = || name.refusal("there is no model of it");
    let Name::VirtualNpu { chip, reloads } = *name else { return Err(unknown()) };
    let model = Arc::new(Npu::of(chip).ok_or_else(unknown)?.into());
    let len = POOL_BYTES.try_into().unwrap_or(1 << 30);
    let memory = MmapOptions::new().len(len).no_reserve_swap().map_anon();
    let memory = MmapRaw::from(
        memory.map_err(|cause| name.refusal(format!("mapping its memory: {cause}")))?,
    );
    // Buffers are large and used whole, and a fault for each small page costs more than a copy.
    #[cfg(target_os = "linux")]
    let _ = memory.advise(memmap2::Advice::HugePage);
    let start =
        NonNull::new(memory.as_mut_ptr()).ok_or_else(|| name.refusal("it is mapped at 0"))?;
    // SAFETY: the driver keeps the mapping for as long as the pool.
    let pool = Box::new(MappedPool::<GrowingTable>::new(unsafe { View::ram(start, len) }));
    let state =
        Arc::new(State { model, lent: Mutex::default(), pdis: reloads.then(Mutex::default) });
    let simulator = Simulator::Npu(state.model.clone());
    Ok(Connection { pool, driver: Box::new(VirtualNpu { state, simulator, _memory: memory }) })
}

impl Driver for VirtualNpu {
    fn chip(&self) -> &'static Description {
        self.state.model().chip()
    }

    fn firmware(&self) -> Firmware {
        Firmware::Npu { version: None }
    }

    fn load(&self, config: &Config, _: Limit) -> Result<()> {
        let pdi = config.steps_as_pdi()?;
        self.state.model().load_pdi(&pdi, config.columns.clone())?;
        if let Some(pdis) = &self.state.pdis {
            pdis.lock().insert(config.columns.start, pdi);
        }
        Ok(())
    }

    fn unload(&self, columns: Range<u8>) -> Result<()> {
        self.state.lent.lock().retain(|first, _| !columns.contains(first));
        self.state.model().reset(columns);
        Ok(())
    }

    fn job(&self, submission: Submission) -> Result<Box<dyn Command>> {
        let addresses: Vec<_> = submission.buffers.iter().map(|it| it.addresses().start).collect();
        let (stream, addresses) = submission.stream.bind(&addresses)?;
        let job = self.state.model().start(stream, submission.columns.clone(), addresses)?;
        Ok(Box::new(Job { state: self.state.clone(), job, submission, has_started: false }))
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
    job: NpuJob,
    submission: Submission,
    has_started: bool,
}

impl Job {
    fn take_turn(&mut self) -> Result<Step> {
        let Submission { columns, stream, buffers, mark, .. } = &self.submission;
        let (mut lent, mut model) = (self.state.lent.lock(), self.state.model());
        if !std::mem::replace(&mut self.has_started, true) {
            lent.insert(columns.start, buffers.clone());
            let pdis = self.state.pdis.as_ref().map(|pdis| pdis.lock());
            if let Some(pdi) = pdis.as_ref().and_then(|pdis| pdis.get(&columns.start)) {
                model.reload(pdi, columns.clone())?;
            }
        }
        let views: Vec<_> = lent.values().flatten().map(Use::view).collect();
        match model.resume(&mut self.job, &HostViews(&views))? {
            NpuTurn::Moved(Some(Awaited::Register(at))) | NpuTurn::Stuck(Awaited::Register(at))
                if let Some((register, cause)) = *mark
                    && at == register =>
            {
                Err(Error::failed_with("the job", Status::ABORTED, cause))
            }
            NpuTurn::Moved(_) => Ok(Step::Advanced),
            // A unit that met something which the model lacks has stopped, and the rest waits for it.
            NpuTurn::Stuck(_) => {
                let mut faults = model.platform().faults(columns.clone()).into_iter();
                match faults.find(|it| matches!(it.cause, aie_virtual::Cause::NotModelled(_))) {
                    Some(fault) => Err(Error::Incident(Box::new(fault))),
                    None => Ok(Step::Stalled),
                }
            }
            NpuTurn::Finished => Ok(Step::Done),
            NpuTurn::LoadPdi { id, .. } => {
                let lacking =
                    || Error::Invalid(format!("the stream loads PDI {id}, which its file lacks"));
                model.load_pdi(stream.pdi(id).ok_or_else(lacking)?, columns.clone())?;
                Ok(Step::Advanced)
            }
        }
    }
}

impl Command for Job {}

impl Work for Job {
    fn step(&mut self, _: &Context<'_>) -> Result<Step> {
        let step = self.take_turn();
        if !matches!(step, Ok(Step::Advanced | Step::Stalled)) {
            self.state.lent.lock().remove(&self.submission.columns.start);
        }
        step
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
