//! A hardware context, which holds one design, and the commands that run on it.

#![allow(unsafe_code)]

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Weak};
use std::time::Duration;

use aie_hal::mem::AccessError;
use aie_hal::txn::TRANSLATED_BUFFERS;
use aie_program::Instructions;
use aie_program::internal::Config;
use rustix::io::Errno;
use smallvec::SmallVec;
use zerocopy::IntoBytes;

use super::awake::KeepAwake;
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
/// A command's packet shows its end, unless the driver never sent it. This often the driver is asked.
const ASK_EVERY: Duration = Duration::from_millis(20);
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

/// A reading of the monotonic clock in nanoseconds, as the driver's timeouts are.
#[derive(Clone, Copy)]
pub(super) struct Moment(i64);

impl Moment {
    fn now() -> Self {
        let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: `now` outlives the call. Unlike rustix's, this one works under Valgrind.
        unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut now) };
        Self(now.tv_sec * 1_000_000_000 + now.tv_nsec)
    }

    pub(super) fn elapsed(self) -> Duration {
        Duration::from_nanos((Self::now().0 - self.0) as u64)
    }
}

/// A command that has not been seen to end.
struct Running {
    /// On the context's syncobj.
    point: u64,
    packet: Box<Object>,
    _stream: Arc<Stream>,
    submitted: Moment,
    /// When the driver was last asked about it.
    asked: Moment,
}

impl Running {
    /// What its packet shows. States below that of success are those of a command on its way.
    fn state(&self) -> Result<u32, AccessError> {
        self.packet.view().load::<u32>(0).map(|header| header & 0xF)
    }
}

pub(super) struct Context {
    /// The first that we gave the design. The driver chooses the real ones.
    pub(super) column: u8,
    kernel: Arc<dyn Kernel>,
    /// `None` once it is destroyed.
    handle: Option<u32>,
    syncobj: u32,
    /// The firmware loads it again whenever the context gets its columns back.
    pdi: Option<Object>,
    /// What its streams load. None moves, since the firmware skips an address that it has just loaded.
    stream_pdis: Vec<(Arc<[u8]>, Object)>,
    running: VecDeque<Running>,
    #[expect(clippy::vec_box, reason = "each job moves one out and back")]
    spare_packets: Vec<Box<Object>>,
    streams: Recent<StreamKey, Arc<Stream>>,
    awake: Option<KeepAwake>,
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

/// A stream and its buffers, as one context takes them.
pub(super) struct Placed {
    /// A job that is not running keeps no room in the heap.
    pub(super) stream: Weak<Stream>,
    pub(super) runs_as_elf: bool,
    packet: [u32; PACKET_WORDS],
    handles: Handles,
    /// How many of the context's `stream_pdis` are among them.
    pdis: usize,
}

pub(super) enum Outcome {
    Running,
    /// With this state in its packet. It was submitted then.
    Ended(u32, Moment),
}

/// Waits until any of `points` on `syncobjs` is reached, and says whether one was in time.
pub(super) fn wait(
    kernel: &(dyn Kernel + 'static),
    syncobjs: &[u32],
    points: &[u64],
    time: Duration,
) -> Result<bool> {
    let request = TimelineWait {
        handles: pointer(syncobjs),
        points: pointer(points),
        timeout_ns: Moment::now().0 + time.as_nanos() as i64,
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
            column: design.columns.start,
            kernel,
            handle: own,
            syncobj,
            pdi,
            stream_pdis,
            running,
            spare_packets,
            streams,
            awake: None,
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

    /// Keeps the driver from powering the NPU down for as long as the context lasts.
    pub(super) fn keep_awake(&mut self) -> Result<()> {
        if self.awake.is_none() {
            self.awake = Some(KeepAwake::start(self.kernel.clone())?);
        }
        Ok(())
    }

    /// Readies `stream` for buffers at `addresses`, which lie in the objects of `handles`.
    #[inline(never)]
    pub(super) fn place(
        &mut self,
        heap: &Arc<Object>,
        stream: &Instructions,
        addresses: &[u64],
        handles: &[u32],
    ) -> Result<(Placed, Arc<Stream>)> {
        let (stream, mut handles) =
            (self.stream(heap, stream, addresses)?, Handles::from_slice(handles));
        handles.push(stream.object.handle());
        let (packet, runs_as_elf) = (stream.packet(addresses), stream.buffers.is_none());
        Ok((
            Placed { stream: Arc::downgrade(&stream), runs_as_elf, packet, handles, pdis: 0 },
            stream,
        ))
    }

    /// `stream` for buffers at `addresses`. It is copied to `heap` unless a recent job had it too.
    fn stream(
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

    /// Queues a command whose buffers have been flushed.
    #[inline]
    pub(super) fn execute(&mut self, placed: &mut Placed, stream: Arc<Stream>) -> Result<()> {
        let packet = self.spare_packets.pop().map_or_else(|| self.new_packet(), Ok)?;
        packet.view().write(0, placed.packet.as_bytes())?;
        while let Some((_, pdi)) = self.stream_pdis.get(placed.pdis) {
            placed.handles.push(pdi.handle());
            placed.pdis += 1;
        }
        let (handles, now) = (&placed.handles[..], Moment::now());
        let request = Execute {
            context: self.handle.unwrap_or_default(),
            command: packet.handle().into(),
            command_count: 1,
            args: pointer(handles),
            arg_count: handles.len() as u32,
            ..Default::default()
        };
        // SAFETY: `handles` outlives the call, and is as long as the request says.
        let Execute { sequence, .. } = unsafe { self.kernel.call("submit the job", request) }?;
        self.running.push_back(Running {
            point: sequence,
            packet,
            _stream: stream,
            submitted: now,
            asked: now,
        });
        Ok(())
    }

    #[cold]
    fn new_packet(&self) -> Result<Box<Object>> {
        Object::mapped(&self.kernel, uapi::COMMAND, 4 * PACKET_WORDS, 0).map(Box::new)
    }

    /// The syncobj and the point to wait for, while a command runs.
    pub(super) fn awaited(&self) -> Option<(u32, u64)> {
        self.running.front().map(|oldest| (self.syncobj, oldest.point))
    }

    /// Whether the oldest command's packet shows that it has ended.
    pub(super) fn has_news(&self) -> bool {
        let has_ended = |it: &Running| it.state().is_ok_and(|state| state >= uapi::STATE_COMPLETED);
        self.running.front().is_some_and(has_ended)
    }

    /// What has become of the oldest command.
    #[inline]
    pub(super) fn outcome(&mut self) -> Result<Outcome> {
        let Some(oldest) = self.running.front_mut() else {
            return Ok(Outcome::Ended(uapi::STATE_ABORTED, Moment::now()));
        };
        let (mut state, submitted) = (oldest.state()?, oldest.submitted);
        if state < uapi::STATE_COMPLETED {
            let now = Moment::now();
            if now.0 - oldest.asked.0 <= ASK_EVERY.as_nanos() as i64 {
                return Ok(Outcome::Running);
            }
            oldest.asked = now;
            let is_over = wait(&*self.kernel, &[self.syncobj], &[oldest.point], Duration::ZERO)?;
            state = oldest.state()?;
            if state < uapi::STATE_COMPLETED && !is_over {
                return Ok(Outcome::Running);
            }
        }
        if let Some(ended) = self.running.pop_front() {
            self.spare_packets.push(ended.packet);
        }
        Ok(Outcome::Ended(state, submitted))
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
