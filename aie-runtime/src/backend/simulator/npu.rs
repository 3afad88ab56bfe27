//! `virtual:npu1` and `virtual:npu2`: the model of a Ryzen AI NPU, in this process.

#![allow(unsafe_code)]

use std::collections::btree_map::{BTreeMap, Entry};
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
use crate::backend::{Buffers, Firmware, Model, Name, Step};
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
    runs: Mutex<Runs>,
    /// Each design's PDI by its first column, if that is loaded again before every job.
    pdis: Option<Mutex<BTreeMap<u8, Vec<u8>>>>,
}

/// Each design's job in progress, by its first column.
#[derive(Default)]
struct Runs {
    jobs: BTreeMap<u8, NpuJob>,
    /// Their buffers. Any job's turn moves the data of all.
    lent: BTreeMap<u8, Buffers>,
}

impl Runs {
    fn end(&mut self, columns: &Range<u8>) {
        self.jobs.retain(|first, _| !columns.contains(first));
        self.lent.retain(|first, _| !columns.contains(first));
    }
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
        Arc::new(State { model, runs: Mutex::default(), pdis: reloads.then(Mutex::default) });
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
        self.state.runs.lock().end(&columns);
        self.state.model().reset(columns);
        Ok(())
    }

    fn job(&self, submission: Submission) -> Result<Box<dyn Command>> {
        let checked = Mutex::new(Some(start(&self.state.model(), &submission)?));
        Ok(Box::new(Job { state: self.state.clone(), checked, submission }))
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

/// Checks a stream, and gives it at its beginning.
fn start(model: &Npu, submission: &Submission) -> Result<NpuJob> {
    let addresses: Vec<_> = submission.buffers.iter().map(|it| it.addresses().start).collect();
    let (stream, addresses) = submission.stream.bind(&addresses)?;
    Ok(model.start(stream, submission.columns.clone(), addresses)?)
}

struct Job {
    state: Arc<State>,
    /// For its first run.
    checked: Mutex<Option<NpuJob>>,
    submission: Submission,
}

impl Job {
    fn take_turn(&self, Runs { jobs, lent }: &mut Runs) -> Result<Step> {
        let Submission { columns, stream, buffers, mark, .. } = &self.submission;
        let mut model = self.state.model();
        let job = match jobs.entry(columns.start) {
            Entry::Occupied(job) => job.into_mut(),
            Entry::Vacant(place) => {
                let job = self
                    .checked
                    .lock()
                    .take()
                    .map_or_else(|| start(&model, &self.submission), Ok)?;
                lent.insert(columns.start, buffers.clone());
                let pdis = self.state.pdis.as_ref().map(|pdis| pdis.lock());
                if let Some(pdi) = pdis.as_ref().and_then(|pdis| pdis.get(&columns.start)) {
                    model.reload(pdi, columns.clone())?;
                }
                place.insert(job)
            }
        };
        let views: Vec<_> = lent.values().flat_map(|it| it.iter().map(Use::view)).collect();
        match model.resume(job, &HostViews(&views))? {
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

impl Command for Job {
    fn step(&self) -> Result<Step> {
        let mut runs = self.state.runs.lock();
        let step = self.take_turn(&mut runs);
        if !matches!(step, Ok(Step::Advanced | Step::Stalled)) {
            runs.end(&self.submission.columns);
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
