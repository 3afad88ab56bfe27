//! A hardware context, which holds one design, and the commands that run on it.

#![allow(unsafe_code)]

use std::sync::Arc;
use std::time::Duration;

use aie_hal::txn::TRANSLATED_BUFFERS;
use aie_program::Instructions;
use aie_program::internal::Config;
use rustix::io::Errno;
use rustix::time::{ClockId, clock_gettime};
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
/// The first argument: the instructions are a transaction stream.
const TRANSACTION: u64 = 3;

fn pointer<T: ?Sized>(value: &T) -> u64 {
    std::ptr::from_ref(value).expose_provenance() as u64
}

pub(super) struct Context {
    kernel: Arc<dyn Kernel>,
    /// `None` once it is destroyed.
    handle: Option<u32>,
    syncobj: u32,
    /// The firmware loads it again whenever the context gets its columns back.
    pdi: Object,
    /// A design's jobs run one at a time, so they share it.
    packet: Object,
    /// The point on `syncobj` of the command that has not been seen to end.
    running: Option<u64>,
    streams: Recent<StreamKey, Arc<Stream>>,
}

/// A stream's bytes, and the addresses that are written into it.
type StreamKey = (Arc<[u8]>, Vec<u64>);

/// A stream in the heap, and how many buffers its command passes.
pub(super) struct Stream {
    object: Object,
    buffers: usize,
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
    let now = clock_gettime(ClockId::Monotonic);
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
    pub(super) fn new(kernel: &Arc<dyn Kernel>, pdi: Object, design: &Config) -> Result<Self> {
        let (chip, columns) = (design.chip, design.columns.len());
        let packet = Object::mapped(kernel, uapi::COMMAND, 4 * PACKET_WORDS, 0)?;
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
        let (kernel, streams) = (kernel.clone(), Recent::default());
        let context =
            Self { kernel, handle: Some(handle), syncobj, pdi, packet, running: None, streams };
        let function = design.partition.map(|it| it.function).filter(|&it| it != LEGACY_FUNCTION);
        let (pdi, function) = (context.pdi.handle(), function.unwrap_or(0));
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
        let (source, inside) =
            (stream.shared(), addresses.get(TRANSLATED_BUFFERS..).unwrap_or(&[]));
        match self.streams.find(|(known, theirs)| Arc::ptr_eq(known, &source) && theirs == inside) {
            Some(known) => Ok(known),
            None => {
                let (bytes, passed) = stream.bind(addresses)?;
                let object = Object::in_heap(heap, &bytes).or_else(|_| {
                    self.streams.clear();
                    Object::in_heap(heap, &bytes)
                })?;
                let stream = Arc::new(Stream { object, buffers: passed.len() });
                Ok(self.streams.insert((source, inside.to_vec()), stream))
            }
        }
    }

    /// Starts `stream` on flushed buffers at `addresses`, which lie in the objects of `handles`.
    pub(super) fn execute(
        &mut self,
        stream: &Stream,
        addresses: &[u64],
        handles: &mut Vec<u32>,
    ) -> Result<()> {
        let Stream { object, buffers } = stream;
        let split = |value: u64| [value as u32, (value >> 32) as u32];
        let len = HEAD_WORDS + 2 * buffers;
        let head = [FOR_COMPUTE_UNIT | (len as u32 - 1) << 12 | STATE_NEW, 1].into_iter();
        let words = (head.chain(split(TRANSACTION)).chain(split(object.address)))
            .chain([object.view().len() as u32 / 4])
            .chain(addresses.iter().copied().flat_map(split));
        let mut packet = [0; PACKET_WORDS];
        packet[..len].iter_mut().zip(words).for_each(|(place, word)| *place = word);
        self.packet.view().write(0, packet.as_bytes())?;

        handles.push(object.handle());
        let request = Execute {
            context: self.handle.unwrap_or_default(),
            command: self.packet.handle().into(),
            command_count: 1,
            args: pointer(&handles[..]),
            arg_count: handles.len() as u32,
            ..Default::default()
        };
        // SAFETY: `handles` outlives the call, and is as long as the request says.
        let Execute { sequence, .. } = unsafe { self.kernel.call("submit the job", request) }?;
        self.running = Some(sequence);
        Ok(())
    }

    /// The syncobj and the point to wait for, while a command runs.
    pub(super) fn awaited(&self) -> Option<(u32, u64)> {
        self.running.map(|point| (self.syncobj, point))
    }

    /// What the latest command's packet shows. With `asks` the driver is asked too.
    pub(super) fn outcome(&mut self, asks: bool) -> Result<Outcome> {
        let is_over = match self.running.filter(|_| asks) {
            Some(point) => wait(&*self.kernel, &[self.syncobj], &[point], Duration::ZERO)?,
            None => false,
        };
        let state = self.packet.view().load::<u32>(0)? & 0xF;
        // States below that of success are those of a command on its way.
        if state < uapi::STATE_COMPLETED && !is_over {
            return Ok(Outcome::Running);
        }
        self.running = None;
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
