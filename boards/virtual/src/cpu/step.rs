//! The unit of execution: one action on values at known offsets.

use super::chain::{Routine, routine};
use super::file::File;
use super::guess::Guess;
use super::host::vectorised;
use crate::array::Cause;
use crate::array::engine::Stop;

pub(super) const MAX_INPUTS: usize = 8;
pub(super) const MAX_OUTPUTS: usize = 3;

/// Outputs may share storage with inputs, so an action reads all it needs before it writes.
#[derive(Clone, Copy)]
pub(super) struct Step {
    /// What the step before it calls.
    pub(super) routine: Routine,
    pub(super) action: Action,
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

#[derive(Clone, Copy)]
pub(super) enum Action {
    /// It is refused if an operand's value has no known meaning, and the file then says which.
    Compute(Routine),
    /// A load or a store. If it is refused, it is left to [`undefined`](super::undefined).
    Memory(Routine),
    Port(PortOp),
}

impl Action {
    /// Whether the core may wait here, with its registers in view of the host.
    pub(super) fn can_stop(self) -> bool {
        matches!(self, Self::Port(port) if !matches!(port, PortOp::Guess(_)))
    }

    /// What performs it within a chain.
    pub(super) fn routine(self) -> Routine {
        match self {
            Self::Compute(routine) | Self::Memory(routine) => routine,
            Self::Port(PortOp::Guess(_)) => Routine::new(|file, at, memories| {
                let action = at.step().action;
                let is_known =
                    matches!(action, Self::Port(PortOp::Guess(it)) if file.has_guessed(it));
                at.go_on(is_known, file, memories)
            }),
            Self::Port(_) => Routine::STOP,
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
#[derive(Clone, Copy)]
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

/// What copies `len` bytes.
pub(super) fn copy(len: u16) -> Routine {
    #[inline(always)]
    fn exactly<const N: usize>(file: &mut File, step: &Step) {
        file.output(step, 0, file.input::<[u8; N]>(step, 0));
    }
    match len {
        1 => routine!(exactly::<1>),
        2 => routine!(exactly::<2>),
        4 => routine!(exactly::<4>),
        8 => routine!(exactly::<8>),
        16 => routine!(exactly::<16>),
        32 => vectorised!(exactly::<32>),
        48 => routine!(exactly::<48>),
        64 => vectorised!(exactly::<64>),
        96 => routine!(exactly::<96>),
        128 => vectorised!(exactly::<128>),
        _ => {
            debug_assert_eq!(len, 256, "no value has this length");
            vectorised!(exactly::<256>)
        }
    }
}

/// A [`Routine`] from 32-bit inputs to one 32-bit output.
macro_rules! scalar {
    (|$($input:ident),*| $result:expr) => {
        $crate::cpu::chain::routine!(|file, step| {
            let [$($input),*] = file.words(step);
            file.output::<u32>(step, 0, $result);
        })
    };
}
pub(super) use scalar;
