//! A hardware context, which holds one design, and the commands that run on it.

#![allow(unsafe_code)]

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use aie_hal::txn::TRANSLATED_BUFFERS;
use aie_program::Instructions;
use aie_program::internal::Config;
use rustix::io::Errno;
use smallvec::SmallVec;
use zerocopy::IntoBytes;

use super::kernel::Kernel;
use super::memory::Object;
use super::uapi::{
    self, ConfigureContext, CreateContext, DestroyContext, DestroySyncobj, Execute, Qos, STATE_NEW,
    TimelineWait, Units,
};
use crate::backend::npu::Recent;
use crate::error::{Error, Result};

/// What ROCr asks for, and we do unless the design says.
const OPERATIONS_PER_CYCLE: u32 = 0x800;
/// The firmware's function for the streams of 2023. We send those as transactions, which it lacks.
const LEGACY_FUNCTION: u8 = 1;
/// A command's words before its buffers.
const HEAD_WORDS: usize = 7;
const PACKET_WORDS: usize = HEAD_WORDS + 2 * TRANSLATED_BUFFERS;
/// XRT's kind of command, in the header's top bits. The opcode beside it, START_CU, is zero.
const FOR_COMPUTE_UNIT: u32 = 3 << 28;
/// The opcode of a full ELF's stream, which holds all its addresses and needs no compute unit.
const START_ELF: u32 = 22 << 23;
/// The first argument: the instructions are a transaction stream.
const TRANSACTION: u32 = 3;

fn pointer<T: ?Sized>(value: &T) -> u64 {
    std::ptr::from_ref(value).expose_provenance() as u64
}

pub(super) struct Context {
    kernel: Arc<dyn Kernel>,
    /// `None` once it is destroyed.
    handle: Option<u32>,
    syncobj: u32,
    /// The firmware loads it again whenever the context gets its columns back.
    pdi: Option<Object>,
    /// What its streams load. None moves, since the firmware skips an address that it has just loaded.
    stream_pdis: Vec<(Arc<[u8]>, Object)>,
    /// The commands that have not been seen to end: each one's point on `syncobj`, and its packet.
    running: VecDeque<(u64, Object)>,
    spare_packets: Vec<Object>,
    streams: Recent<StreamKey, Arc<Stream>>,
}

/// The buffer objects that a command uses.
pub(super) type Handles = SmallVec<[u32; 8]>;

/// A stream's bytes, and the addresses that are written into it.
type StreamKey = (Arc<[u8]>, Vec<u64>);

/// A stream in the heap.
pub(super) struct Stream {
    object: Object,
    /// How many buffers its command passes, unless it runs as a full ELF's.
    buffers: Option<usize>,
}

impl Stream {
    pub(super) fn runs_as_elf(&self) -> bool {
        self.buffers.is_none()
    }

    /// The command that runs it on buffers at `addresses`.
    fn packet(&self, addresses: &[u64]) -> [u32; PACKET_WORDS] {
        let split = |value: u64| [value as u32, (value >> 32) as u32];
        let (start, bytes) = (split(self.object.address), self.object.view().len() as u32);
        let mut packet = [0; PACKET_WORDS];
        let (opcode, len) = match self.buffers {
            Some(count) => {
                let head = [TRANSACTION, 0, start[0], start[1], bytes / 4];
                packet[2..HEAD_WORDS].copy_from_slice(&head);
                let slots = packet[HEAD_WORDS..].as_chunks_mut().0[..count].iter_mut();
                slots.zip(addresses).for_each(|(slot, &address)| *slot = split(address));
                (0, HEAD_WORDS + 2 * count)
            }
            // The zeros say that it has no streams to save and restore with, and no properties.
            None => {
                let body = [start[0], start[1], 0, 0, 0, 0, bytes, 0, 0, 0, TRANSACTION, 0];
                packet[2..][..body.len()].copy_from_slice(&body);
                (START_ELF, 2 + body.len())
            }
        };
        // The second word chooses the first compute unit.
        (packet[0], packet[1]) =
            (FOR_COMPUTE_UNIT | opcode | (len as u32 - 1) << 12 | STATE_NEW, 1);
        packet
    }
}

pub(super) enum Outcome {
    Running,
    /// With this state in its packet.
    Ended(u32),
}

/// Waits until any of `points` on `syncobjs` is reached, and says whether one was in time.
pub(super) fn wait(
    kernel: &(dyn Kernel + 'static),
    syncobjs: &[u32],
    points: &[u64],
    time: Duration,
) -> Result<bool> {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `now` outlives the call. Unlike rustix's, this one works under Valgrind.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut now) };
    let request = TimelineWait {
        handles: pointer(syncobjs),
        points: pointer(points),
        timeout_ns: now.tv_sec * 1_000_000_000 + now.tv_nsec + time.as_nanos() as i64,
        count: syncobjs.len().min(points.len()) as u32,
        flags: uapi::WAIT_FOR_SUBMIT,
        ..Default::default()
    };
    // SAFETY: both lists outlive the call, and are as long as the request says.
    match unsafe { kernel.call("wait for the job", request) } {
        Err(Error::Io { cause, .. }) if Errno::from_io_error(&cause) == Some(Errno::TIME) => {
            Ok(false)
        }
        waited => waited.map(|_| true),
    }
}

/// Old drivers pass the firmware's refusal on as EINVAL.
fn has_code_of_limit(cause: &std::io::Error) -> bool {
    matches!(Errno::from_io_error(cause), Some(Errno::NOSPC | Errno::INVAL))
}

impl Context {
    pub(super) fn new(
        kernel: &Arc<dyn Kernel>,
        pdi: Option<Object>,
        design: &Config,
    ) -> Result<Self> {
        let (chip, columns) = (design.chip, design.columns.len());
        let qos = Qos { first_column: uapi::ANY_COLUMN, ..Qos::default() };
        let stated = design.partition.and_then(|it| it.operations_per_cycle);
        let request = CreateContext {
            qos: pointer(&qos),
            max_opc: stated.unwrap_or(OPERATIONS_PER_CYCLE),
            num_tiles: columns as u32 * u32::from(chip.rows() - chip.first_core_row().0),
            ..Default::default()
        };
        // SAFETY: `qos` outlives the call.
        let created = unsafe { kernel.call("reserve columns", request) };
        let CreateContext { handle, syncobj, .. } = created.map_err(|error| match error {
            Error::Io { cause, .. } if has_code_of_limit(&cause) => Error::Io {
                action: format!(
                    "get a context of {columns} columns (all programs together can have 6 on the \
                     first NPU and 16 on the second; unload a design or end a program)"
                ),
                cause,
            },
            other => other,
        })?;
        let (stream_pdis, running, spare_packets, streams) = Default::default();
        let (kernel, own) = (kernel.clone(), Some(handle));
        let context = Self {
            kernel,
            handle: own,
            syncobj,
            pdi,
            stream_pdis,
            running,
            spare_packets,
            streams,
        };
        let Some(pdi) = &context.pdi else { return Ok(context) };
        let function = design.partition.map(|it| it.function).filter(|&it| it != LEGACY_FUNCTION);
        let (pdi, function) = (pdi.handle(), function.unwrap_or(0));
        let units = Units { count: 1, pdi, function, ..Units::default() };
        let request = ConfigureContext {
            handle,
            value: pointer(&units),
            size: size_of::<Units>() as u32,
            ..Default::default()
        };
        // SAFETY: `units` outlives the call, and is as long as the request says.
        unsafe { context.kernel.call("load the design", request) }?;
        Ok(context)
    }

    /// `stream` for buffers at `addresses`. It is copied to `heap` unless a recent job had it too.
    pub(super) fn stream(
        &mut self,
        heap: &Arc<Object>,
        stream: &Instructions,
        addresses: &[u64],
    ) -> Result<Arc<Stream>> {
        let as_elf = self.pdi.is_none() || stream.reach()?.loads_pdi();
        let passed = if as_elf { 0 } else { TRANSLATED_BUFFERS };
        let (source, inside) = (stream.shared(), addresses.get(passed..).unwrap_or(&[]));
        let is_same = |(known, theirs): &StreamKey| Arc::ptr_eq(known, &source) && theirs == inside;
        if let Some(known) = self.streams.find(is_same) {
            return Ok(known);
        }
        let (bytes, buffers) = match as_elf {
            true => (stream.bind_all(addresses, &self.place_pdis(heap, stream)?)?, None),
            false => stream.bind(addresses).map(|(bytes, passed)| (bytes, Some(passed.len())))?,
        };
        let stream = Arc::new(Stream { object: self.copy_to(heap, &bytes)?, buffers });
        Ok(self.streams.insert((source, inside.to_vec()), stream))
    }

    fn copy_to(&mut self, heap: &Arc<Object>, bytes: &[u8]) -> Result<Object> {
        Object::in_heap(heap, bytes).or_else(|_| {
            self.streams.clear();
            Object::in_heap(heap, bytes)
        })
    }

    /// The address in `heap` of each PDI that came with `stream`.
    fn place_pdis(
        &mut self,
        heap: &Arc<Object>,
        stream: &Instructions,
    ) -> Result<BTreeMap<u16, u64>> {
        let place = |(&id, pdi): (&u16, &Arc<[u8]>)| {
            if let Some((_, object)) = self.stream_pdis.iter().find(|(known, _)| known == pdi) {
                return Ok((id, object.address));
            }
            let object = self.copy_to(heap, pdi)?;
            Ok((id, self.stream_pdis.push_mut((pdi.clone(), object)).1.address))
        };
        stream.pdis().iter().map(place).collect()
    }

    /// Queues `stream` on flushed buffers at `addresses`, which lie in the objects of `handles`.
    pub(super) fn execute(
        &mut self,
        stream: &Stream,
        addresses: &[u64],
        handles: &mut Handles,
    ) -> Result<()> {
        let packet = match self.spare_packets.pop() {
            Some(spare) => spare,
            None => Object::mapped(&self.kernel, uapi::COMMAND, 4 * PACKET_WORDS, 0)?,
        };
        packet.view().write(0, stream.packet(addresses).as_bytes())?;
        handles.push(stream.object.handle());
        handles.extend(self.stream_pdis.iter().map(|(_, pdi)| pdi.handle()));
        let request = Execute {
            context: self.handle.unwrap_or_default(),
            command: packet.handle().into(),
            command_count: 1,
            args: pointer(&handles[..]),
            arg_count: handles.len() as u32,
            ..Default::default()
        };
        // SAFETY: `handles` outlives the call, and is as long as the request says.
        let Execute { sequence, .. } = unsafe { self.kernel.call("submit the job", request) }?;
        self.running.push_back((sequence, packet));
        Ok(())
    }

    /// The syncobj and the point to wait for, while a command runs.
    pub(super) fn awaited(&self) -> Option<(u32, u64)> {
        self.running.front().map(|&(point, _)| (self.syncobj, point))
    }

    /// What the oldest command's packet shows. With `asks` the driver is asked too.
    pub(super) fn outcome(&mut self, asks: bool) -> Result<Outcome> {
        let Some((point, packet)) = self.running.front() else {
            return Ok(Outcome::Ended(uapi::STATE_ABORTED));
        };
        let is_over = asks && wait(&*self.kernel, &[self.syncobj], &[*point], Duration::ZERO)?;
        let state = packet.view().load::<u32>(0)? & 0xF;
        // States below that of success are those of a command on its way.
        if state < uapi::STATE_COMPLETED && !is_over {
            return Ok(Outcome::Running);
        }
        self.spare_packets.extend(self.running.pop_front().map(|(_, packet)| packet));
        Ok(Outcome::Ended(state))
    }

    /// Ends the context and every command on it.
    pub(super) fn destroy(&mut self) -> Result<()> {
        if let Some(handle) = self.handle {
            // SAFETY: the request holds no pointer.
            unsafe {
                self.kernel.call("give the columns back", DestroyContext { handle, pad: 0 })
            }?;
            self.handle = None;
        }
        Ok(())
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        let _ = self.destroy();
        // SAFETY: the request holds no pointer.
        let _ = unsafe { self.kernel.try_call(DestroySyncobj { handle: self.syncobj, pad: 0 }) };
    }
}
