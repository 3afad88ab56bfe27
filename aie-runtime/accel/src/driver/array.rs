//! A context's columns of the virtual NPU, and what its firmware does there.

use std::collections::HashSet;
use std::fmt::Display;
use std::ops::Range;

use aie_hal::tile::Description;
use aie_program::{Instructions, Program};
use aie_virtual::Cause;
use aie_virtual::internal::{Npu, NpuError, NpuJob, NpuTurn, SystemMemory};

use super::command::Launch;
use super::worker::Host;

/// Not zero in a PDI that the vendor's packager has transformed, which the model's loader cannot read.
const TRANSFORM_WORDS: Range<usize> = 0x140..0x14C;

/// Why a stream did not run to a good end.
pub(super) enum Failure {
    /// Its context is gone.
    Destroyed,
    /// The firmware would report an error, or the results are wrong.
    Error(String),
    /// It would never end.
    Hang(String),
}

impl From<NpuError> for Failure {
    fn from(error: NpuError) -> Self {
        Self::Error(error.to_string())
    }
}

pub(super) struct Array {
    chip: &'static Description,
    npu: Npu,
    columns: Range<u8>,
    doubts_told: HashSet<String>,
}

impl Array {
    pub(super) fn new(chip: &'static Description, columns: Range<u8>) -> Option<Self> {
        Some(Self { chip, npu: Npu::of(chip)?, columns, doubts_told: HashSet::new() })
    }

    pub(super) fn model(&mut self) -> &mut Npu {
        &mut self.npu
    }

    pub(super) fn reset(&mut self) {
        self.npu.reset(self.columns.clone());
        self.npu.platform().take_incidents();
    }

    /// Loads the PDI at `address` of the heap.
    pub(super) fn load(&mut self, host: &Host, address: u64) -> Result<(), Failure> {
        let refuse =
            |error: &dyn Display| Failure::Error(format!("its PDI does not load: {error}"));
        let mut pdi = host.read_heap(address, u64::MAX)?;
        if pdi.get(TRANSFORM_WORDS).is_some_and(|words| words != [0; 12]) {
            let plain = Program::from_bytes(pdi).and_then(|it| it.place(self.chip)?.steps_as_pdi());
            pdi = plain.map_err(|error| refuse(&error))?;
        }
        self.npu.load_pdi(&pdi, self.columns.clone()).map_err(|error| refuse(&error))
    }

    pub(super) fn start(&mut self, host: &Host, launch: &Launch) -> Result<NpuJob, Failure> {
        let mut stream = host.read_heap(launch.stream.0, launch.stream.1)?;
        if launch.is_legacy {
            let converted = Instructions::from_bytes(stream);
            stream =
                converted.map_err(|error| Failure::Error(error.to_string()))?.as_bytes().into();
        }
        Ok(self.npu.start(stream.into(), self.columns.clone(), &launch.buffers)?)
    }

    /// Gives the job a turn. Returns whether it has ended.
    pub(super) fn resume(
        &mut self,
        host: &Host,
        job: &mut NpuJob,
        memory: &dyn SystemMemory,
    ) -> Result<bool, Failure> {
        match self.npu.resume(job, memory)? {
            NpuTurn::Moved(_) => Ok(false),
            NpuTurn::Stuck(awaited) => {
                Err(Failure::Hang(format!("its stream waits for {awaited}")))
            }
            NpuTurn::LoadPdi { address, .. } => {
                self.check_faults()?;
                self.load(host, address).map(|()| false)
            }
            NpuTurn::Finished => self.check_faults().map(|()| true),
        }
    }

    /// Silicon would swallow most of these, and give wrong results.
    fn check_faults(&mut self) -> Result<(), Failure> {
        let faults = self.npu.platform().faults(self.columns.clone());
        faults.first().map_or(Ok(()), |fault| Err(Failure::Error(fault.to_string())))
    }

    /// What puts the results in doubt and has not been told yet: each guess of the model's, and the
    /// first read of unwritten memory.
    pub(super) fn new_doubts(&mut self) -> Vec<String> {
        let doubts = self.npu.platform().incidents().iter().filter(|incident| {
            let kind = match &incident.cause {
                Cause::Guess(guess) => guess.split(" (").next().unwrap_or_default(),
                Cause::UnwrittenRead { .. } => "",
                _ => return false,
            };
            !self.doubts_told.contains(kind) && self.doubts_told.insert(kind.into())
        });
        doubts.map(ToString::to_string).collect()
    }
}
