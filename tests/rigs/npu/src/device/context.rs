//! A hardware context: its designs and its jobs, on a virtual NPU of its own.
//!
//! As on silicon, a job that cannot finish gets no reply. Only this program's standard error says
//! why a job failed or hangs.

use std::collections::VecDeque;
use std::ops::Range;

use aie_virtual::internal::{Npu, NpuJob, NpuTurn};
use anyhow::{Context as _, Result, bail, ensure};

use super::mailbox::{Channel, Request};
use super::memory::AddressSpace;
use super::{to_words, wide};

const RUN: u32 = 0xC;
const CONFIGURE: u32 = 0x11;
const RUN_LIST: u32 = 0x12;
const RUN_TYPED_LIST: u32 = 0x18;

const OK: u32 = 0;
const BAD_INSTRUCTION: u32 = 0x300_0002;
/// The device address of the heap's first byte.
const HEAP_BASE: u64 = 0x400_0000;
/// In an entry of a typed list: the kinds for a plain job and a full ELF's, and the words before
/// its unit.
const START_CU: u32 = 1;
const START_ELF: u32 = 4;
const TYPED_PREFIX: usize = 11;
/// A job's first argument, when its second is a transaction stream.
const TRANSACTION: u32 = 3;

struct Job {
    /// A full ELF's has none.
    unit: Option<usize>,
    /// The stream's address in the heap, and its bytes.
    stream: (u64, usize),
    buffers: Vec<u64>,
}

impl Job {
    fn on_unit(unit: u32, arguments: &[u32]) -> Result<Self> {
        let &[TRANSACTION, 0, low, high, words, ref buffers @ ..] = arguments else {
            bail!("a job's arguments are {arguments:x?}")
        };
        let buffers = buffers.as_chunks().0.iter().map(|&[a, b]| wide(a, b)).collect();
        Ok(Self {
            unit: Some(unit as usize),
            stream: (wide(low, high), 4 * words as usize),
            buffers,
        })
    }
}

/// A request whose jobs are under way.
struct Running<'a> {
    memory: AddressSpace<'a>,
    jobs: Vec<Job>,
    finished: usize,
    current: Option<NpuJob>,
}

enum Outcome {
    Moved,
    Finished,
    Stuck,
}

pub(super) struct Context<'a> {
    pub(super) channel: Channel,
    pub(super) pasid: u16,
    /// The process's address of the heap.
    pub(super) heap: Option<u64>,
    columns: Range<u8>,
    npu: Npu,
    /// The heap address of each compute unit's PDI, and which of them is loaded.
    designs: Vec<u64>,
    loaded: Option<usize>,
    requests: VecDeque<Request>,
    running: Option<Running<'a>>,
    is_stuck: bool,
    /// Whether the oldest job needs a compute unit, and none has been configured.
    awaits_design: bool,
}

impl<'a> Context<'a> {
    pub(super) fn new(channel: Channel, columns: Range<u8>, pasid: u16) -> Result<Self> {
        Ok(Self {
            channel,
            pasid,
            heap: None,
            columns,
            npu: Npu::of(channel.chip.array).context("that NPU has no model")?,
            designs: Vec::new(),
            loaded: None,
            requests: VecDeque::new(),
            running: None,
            is_stuck: false,
            awaits_design: false,
        })
    }

    /// After its watchdog, Linux 7.3 may send a job before it has configured the new context. What
    /// real firmware does then is not known; here the job waits.
    pub(super) fn accept(&mut self, request: Request) {
        if request.opcode == CONFIGURE && self.designs.is_empty() {
            self.requests.push_front(request);
        } else {
            self.requests.push_back(request);
        }
    }

    pub(super) fn has_work(&self) -> bool {
        let is_ready = |it: &Request| it.opcode == CONFIGURE || !self.awaits_design;
        !self.is_stuck && self.heap.is_some() && self.requests.front().is_some_and(is_ready)
    }

    /// Gives the oldest request a turn, and returns it with its reply once it has ended. `memory`
    /// is `None` if the process has gone.
    pub(super) fn advance(
        &mut self,
        memory: Option<AddressSpace<'a>>,
    ) -> Result<Option<(Request, Vec<u32>)>> {
        let request = self.requests.front().context("there is no request")?;
        if let (CONFIGURE, [count, units @ ..]) = (request.opcode, &request.words[..]) {
            let address = |unit: &u32| u64::from(unit & 0x1_FFFF) << 15;
            self.designs = units.iter().take(*count as usize).map(address).collect();
            (self.loaded, self.awaits_design) = (None, false);
            return Ok(self.requests.pop_front().zip(Some(vec![OK])));
        }
        let mut running = match (self.running.take(), memory) {
            (Some(running), Some(_)) => running,
            (None, Some(memory)) => {
                Running { jobs: self.jobs(request, &memory)?, memory, finished: 0, current: None }
            }
            (_, None) => {
                self.is_stuck = true;
                return Ok(None);
            }
        };
        if self.designs.is_empty() && running.jobs.iter().any(|job| job.unit.is_some()) {
            self.awaits_design = true;
            return Ok(None);
        }
        let is_list = request.opcode != RUN;
        let status = match self.turn(&mut running) {
            Ok(Outcome::Finished) => OK,
            Ok(outcome) => {
                self.is_stuck = matches!(outcome, Outcome::Stuck);
                self.running = Some(running);
                return Ok(None);
            }
            Err(error) => {
                eprintln!("the NPU fails a job: {error:#}");
                BAD_INSTRUCTION
            }
        };
        let failed = if status == OK { 0 } else { running.finished as u32 };
        let reply = if is_list { vec![status, failed, status] } else { vec![status] };
        Ok(self.requests.pop_front().zip(Some(reply)))
    }

    fn jobs(&self, request: &Request, memory: &AddressSpace<'_>) -> Result<Vec<Job>> {
        let (prefix, list) = match (request.opcode, &request.words[..]) {
            (RUN, [unit, arguments @ ..]) => return Ok(vec![Job::on_unit(*unit, arguments)?]),
            (RUN_LIST, list) => (0, list),
            (RUN_TYPED_LIST, [0, 0, list @ ..]) => (TYPED_PREFIX, list),
            (opcode, words) => bail!("the driver sent a context {opcode:#x} with {words:x?}"),
        };
        let &[low, high, bytes, count, ..] = list else { bail!("a short request for a list") };
        let words = to_words(&self.read_heap(memory, wide(low, high), bytes as usize)?);
        let mut rest = &words[..];
        let mut next = || {
            let Some((head, [unit, len, tail @ ..])) = rest.split_at_checked(prefix) else {
                bail!("a short list")
            };
            let (arguments, tail) = tail.split_at_checked(*len as usize).context("a short list")?;
            rest = tail;
            match (head, arguments) {
                ([] | [START_CU, ..], _) => Job::on_unit(*unit, arguments),
                (&[START_ELF, low, high, 0, 0, 0, 0, bytes, 0, 0, 0], [TRANSACTION]) => Ok(Job {
                    unit: None,
                    stream: (wide(low, high), bytes as usize),
                    buffers: Vec::new(),
                }),
                _ => bail!("a list entry {head:x?}, {arguments:x?}"),
            }
        };
        (0..count).map(|_| next()).collect()
    }

    fn turn(&mut self, running: &mut Running<'_>) -> Result<Outcome> {
        let Some(job) = running.jobs.get(running.finished) else { return Ok(Outcome::Finished) };
        let mut job =
            running.current.take().map_or_else(|| self.start(job, &running.memory), Ok)?;
        running.memory.trim();
        match self.npu.resume(&mut job, &running.memory)? {
            NpuTurn::Moved(_) => running.current = Some(job),
            NpuTurn::Finished => {
                if let Some(fault) = self.npu.platform().faults(self.columns.clone()).first() {
                    bail!("{fault}");
                }
                running.finished += 1;
            }
            NpuTurn::Stuck(awaited) => {
                eprintln!("the NPU's job hangs: its stream waits for {awaited}");
                return Ok(Outcome::Stuck);
            }
            NpuTurn::LoadPdi { address, size, .. } => {
                ensure!(running.jobs[running.finished].unit.is_none(), "a plain job loads a PDI");
                let pdi = self.read_heap(&running.memory, address, size as usize)?;
                self.npu.load_pdi(&pdi, self.columns.clone())?;
                (self.loaded, running.current) = (None, Some(job));
            }
        }
        Ok(Outcome::Moved)
    }

    fn start(&mut self, job: &Job, memory: &AddressSpace<'_>) -> Result<NpuJob> {
        if let Some(unit) = job.unit.filter(|_| self.loaded != job.unit) {
            let address = *self.designs.get(unit).context("its compute unit has no PDI")?;
            let header = self.read_heap(memory, address, Npu::PDI_HEADER)?;
            let len = Npu::pdi_len(&header).context("its PDI is damaged")?;
            self.npu.load_pdi(&self.read_heap(memory, address, len)?, self.columns.clone())?;
            self.loaded = job.unit;
        }
        let stream = self.read_heap(memory, job.stream.0, job.stream.1)?;
        Ok(self.npu.start(stream.into(), self.columns.clone(), &job.buffers)?)
    }

    fn read_heap(&self, memory: &AddressSpace<'_>, address: u64, len: usize) -> Result<Vec<u8>> {
        let offset = address.checked_sub(HEAP_BASE);
        let place = self.heap.zip(offset).and_then(|(heap, offset)| heap.checked_add(offset));
        Ok(memory.read(place.with_context(|| format!("{address:#x} is not in the heap"))?, len))
    }
}
