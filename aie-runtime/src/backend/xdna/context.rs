//! A hardware context, which holds one design, and the commands that run on it.

#![allow(unsafe_code)]

use std::sync::Arc;

use aie_hal::aql::Status;
use zerocopy::IntoBytes;

use super::kernel::Kernel;
use super::memory::Object;
use super::uapi::{
    self, ConfigureContext, CreateContext, DestroyContext, DestroySyncobj, Execute, Qos,
    TimelineWait, Units,
};
use crate::{Error, Result};

/// What ROCr asks for.
const OPERATIONS_PER_CYCLE: u32 = 0x800;
const STATE_NEW: u32 = 1;
const STATE_COMPLETED: u32 = 4;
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
}

impl Context {
    pub(super) fn new(kernel: &Arc<dyn Kernel>, pdi: Object, tiles: u32) -> Result<Self> {
        let qos = Qos { first_column: uapi::ANY_COLUMN, ..Qos::default() };
        let request = CreateContext {
            qos: pointer(&qos),
            max_opc: OPERATIONS_PER_CYCLE,
            num_tiles: tiles,
            ..Default::default()
        };
        // SAFETY: `qos` outlives the call.
        let CreateContext { handle, syncobj, .. } =
            unsafe { kernel.call("reserve columns", request) }?;
        let context = Self { kernel: kernel.clone(), handle: Some(handle), syncobj, pdi };
        let units = Units { count: 1, pdi: context.pdi.handle(), ..Units::default() };
        let request = ConfigureContext {
            handle,
            value: pointer(&units),
            size: size_of::<Units>() as u32,
            ..Default::default()
        };
        // SAFETY: `units` outlives the call, and is as long as the request says.
        unsafe { kernel.call("load the design", request) }?;
        Ok(context)
    }

    /// Starts `stream` on `buffers`, each a handle and an address, all of them flushed.
    pub(super) fn execute(&self, stream: Object, buffers: &[(u32, u64)]) -> Result<Command> {
        let split = |value: u64| [value as u32, (value >> 32) as u32];
        let mut words = vec![0, 1];
        words.extend([TRANSACTION, stream.address].into_iter().flat_map(split));
        words.push(stream.view().len() as u32 / 4);
        words.extend(buffers.iter().flat_map(|&(_, address)| split(address)));
        words[0] = FOR_COMPUTE_UNIT | (words.len() as u32 - 1) << 12 | STATE_NEW;
        let packet = Object::mapped(&self.kernel, uapi::COMMAND, size_of_val(&words[..]), 0)?;
        packet.view().write(0, words.as_bytes())?;

        let mut handles: Vec<u32> =
            buffers.iter().map(|&(handle, _)| handle).chain([stream.handle()]).collect();
        handles.sort_unstable();
        handles.dedup();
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
        Ok(Command { sequence, packet, _stream: stream })
    }

    /// Whether `command` is over, without blocking. An end other than success is an error.
    pub(super) fn poll(&self, command: &Command) -> Result<bool> {
        // The timeout is a moment on the monotonic clock, and zero is long past.
        let request = TimelineWait {
            handles: pointer(&self.syncobj),
            points: pointer(&command.sequence),
            count: 1,
            flags: uapi::WAIT_FOR_SUBMIT,
            ..Default::default()
        };
        // SAFETY: both values outlive the call.
        match unsafe { self.kernel.call("wait for the job", request) } {
            Err(Error::Io { cause, .. })
                if cause.raw_os_error() == Some(rustix::io::Errno::TIME.raw_os_error()) =>
            {
                return Ok(false);
            }
            waited => waited?,
        };
        let (status, detail): (_, String) = match command.packet.view().load::<u32>(0)? & 0xF {
            STATE_COMPLETED => return Ok(true),
            5 => (Status::DEVICE_FAULT, "the NPU's firmware reported an error".into()),
            6 => (Status::ABORTED, "the driver aborted it".into()),
            8 => (
                Status::TIMEOUT,
                "the driver's watchdog ended it, which it also does to a job that is only slow"
                    .into(),
            ),
            STATE_NEW => (Status::UNSUPPORTED, "it never reached the NPU's firmware".into()),
            state => (Status::DEVICE_FAULT, format!("it ended in state {state}")),
        };
        Err(Error::failed_with("the job", status, detail))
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

/// A submitted command, and the objects that the driver reads while it runs.
pub(super) struct Command {
    sequence: u64,
    packet: Object,
    _stream: Object,
}
