//! The unit of execution: one action on values at known offsets.

use super::file::File;
use super::guess::Guess;
use super::host::vectorised;
use super::memory::DataMemory;
use crate::array::Cause;
use crate::array::engine::Stop;

pub(super) const MAX_INPUTS: usize = 8;
pub(super) const MAX_OUTPUTS: usize = 3;

/// Outputs may share storage with inputs, so an action reads all it needs before it writes.
#[derive(Clone, Copy)]
pub(super) struct Step {
    pub(super) action: Action,
    pub(super) shortcut: Shortcut,
    pub(super) inputs: [u16; MAX_INPUTS],
    pub(super) outputs: [u16; MAX_OUTPUTS],
    /// The address of the bundle that it is a part of.
    pub(super) pc: u16,
    /// Whatever else the action needs to know.
    pub(super) parameter: u32,
}

impl Step {
    pub(super) fn can_stop(&self) -> bool {
        self.action.can_stop()
    }
}

pub(super) type Compute = fn(&mut File, &Step);
pub(super) type Checked = fn(&mut File, &Step) -> Result<(), Unknown>;
/// It also gets the memories of the whole array. With `false` it has done nothing, and leaves the
/// step to [`undefined`](super::undefined).
pub(super) type MemoryAccess = fn(&mut DataMemory, &mut [u8], &mut File, &Step) -> bool;

#[derive(Clone, Copy)]
pub(super) enum Action {
    Compute(Compute),
    /// A computation that some operand values give no known meaning.
    Checked(Checked),
    Memory(MemoryAccess),
    Port(PortOp),
}

impl Action {
    /// Whether the core may wait here, with its registers in view of the host.
    pub(super) fn can_stop(self) -> bool {
        matches!(self, Self::Port(port) if !matches!(port, PortOp::Guess(_)))
    }
}

/// An action as the inner loop tries it. With only three kinds, choosing takes no table.
#[derive(Clone, Copy)]
pub(super) enum Shortcut {
    Compute(Compute),
    Checked(Checked),
    Memory(MemoryAccess),
}

impl From<Action> for Shortcut {
    fn from(action: Action) -> Self {
        match action {
            Action::Compute(compute) => Self::Compute(compute),
            Action::Checked(compute) => Self::Checked(compute),
            Action::Memory(access) => Self::Memory(access),
            Action::Port(_) => Self::Memory(|_, _, _, _| false),
        }
    }
}

/// A dealing with the rest of the array. Most can stop the core.
#[derive(Clone, Copy)]
pub(super) enum PortOp {
    /// From the lock, the value and whether to do it at all.
    Acquire {
        with_value: bool,
    },
    Release {
        with_value: bool,
    },
    /// Lets the rest of the array run.
    Yield,
    /// From the stream's number, to the word and the status: success, then the last-word flag.
    Get {
        blocking: bool,
    },
    /// From the stream's number, the word and the last-word flag, to success.
    Put {
        blocking: bool,
    },
    /// From whether the cascade is enabled, to its word.
    GetCascade,
    /// From whether the cascade is enabled, and the word.
    PutCascade,
    /// From an address in the window onto the tile's registers, to the register's value.
    ReadRegister,
    /// From such an address and a value.
    WriteRegister,
    /// From the packet's id and type.
    PacketHeader,
    Event(u8),
    /// To the number of bundles issued. The parameter counts those of the block.
    Counter,
    Guess(Guess),
}

/// An operand value whose effect no source describes.
pub(super) struct Unknown {
    /// Thin, so that an action's result fits in registers.
    pub(super) what: &'static &'static str,
    pub(super) value: u64,
}

impl Unknown {
    #[cold]
    pub(super) fn at(self, pc: u16) -> Stop {
        let Self { what, value } = self;
        Stop::Fault(Cause::NotModelled(format!("{what} {value:#x}, in the bundle at {pc:#x},")))
    }
}

/// The action that copies `len` bytes.
pub(super) fn copy(len: u16) -> Action {
    #[inline(always)]
    fn exactly<const N: usize>(file: &mut File, step: &Step) {
        file.output(step, 0, file.input::<[u8; N]>(step, 0));
    }
    Action::Compute(match len {
        1 => exactly::<1>,
        2 => exactly::<2>,
        4 => exactly::<4>,
        8 => exactly::<8>,
        16 => exactly::<16>,
        32 => vectorised!(infallible exactly::<32>),
        48 => exactly::<48>,
        64 => vectorised!(infallible exactly::<64>),
        96 => exactly::<96>,
        128 => vectorised!(infallible exactly::<128>),
        _ => {
            debug_assert_eq!(len, 256, "no value has this length");
            vectorised!(infallible exactly::<256>)
        }
    })
}

/// A [`Compute`] from 32-bit inputs to one 32-bit output.
macro_rules! scalar {
    (|$($input:ident),*| $result:expr) => {
        |file: &mut $crate::cpu::file::File, step: &$crate::cpu::step::Step| {
            let [$($input),*] = file.words(step);
            file.output::<u32>(step, 0, $result);
        }
    };
}
pub(super) use scalar;
