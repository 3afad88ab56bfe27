//! Steps whose operands have no offsets yet, and when they are due.

use aie_isa::table::Span;

use crate::cpu::step::{self, Action, MAX_INPUTS, MAX_OUTPUTS};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Storage {
    /// The file itself, from offset 0.
    Registers,
    Constant(u32),
    /// A value in flight.
    Temporary(u16),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Place {
    pub(super) storage: Storage,
    pub(super) span: Span,
}

impl Place {
    pub(super) fn register(span: Span) -> Self {
        Self { storage: Storage::Registers, span }
    }

    pub(super) const fn constant(value: u32) -> Self {
        Self { storage: Storage::Constant(value), span: Span { start: 0, len: 4 } }
    }

    pub(super) fn temporary(id: usize, len: u16) -> Self {
        Self { storage: Storage::Temporary(id as u16), span: Span { start: 0, len } }
    }

    pub(super) fn as_temporary(self) -> Option<usize> {
        match self.storage {
            Storage::Temporary(id) => Some(id.into()),
            _ => None,
        }
    }

    pub(super) fn part(self, offset: u16, len: u16) -> Self {
        Self { span: Span { start: self.span.start + offset, len }, ..self }
    }

    pub(super) fn overlaps(self, other: Self) -> bool {
        self.span.overlaps(other.span) && self.storage == other.storage
    }
}

/// The order of things within a cycle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Phase {
    /// Reads at stage 0, which see the cycle before.
    EarlyRead,
    /// Results that become visible in this cycle, where early reads have to miss them.
    LateCommit,
    /// Changes to single bits of a status register.
    Flags,
    /// Reads, computations and loads.
    Compute,
    Store,
    /// Pointers step after the accesses that use them, which saves keeping the old value.
    PointerStep,
    Port,
    /// Results that become visible in the next cycle.
    Commit,
}

/// A time, counted from the cycle in which a bundle issues.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Moment {
    pub(super) cycle: u32,
    pub(super) phase: Phase,
}

impl Moment {
    pub(super) fn of_stage(stage: u32) -> Self {
        match stage {
            0 => Self { cycle: 0, phase: Phase::EarlyRead },
            _ => Self { cycle: stage - 1, phase: Phase::Compute },
        }
    }
}

/// What the optimiser knows of a task's action.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Copy,
    PointerStep,
    Other,
}

#[derive(Clone)]
pub(super) struct Task {
    pub(super) action: Action,
    pub(super) parameter: u32,
    pub(super) inputs: heapless::Vec<Place, MAX_INPUTS>,
    pub(super) outputs: heapless::Vec<Place, MAX_OUTPUTS>,
    pub(super) kind: Kind,
    /// The address of its bundle, once that has been issued.
    pub(super) pc: u16,
    /// How many bundles its block has issued before the cycle in which it is due.
    pub(super) cycle: u16,
}

impl Task {
    pub(super) fn copy(from: Place, to: Place, pc: u16) -> Self {
        let (inputs, outputs) = ([from].into(), [to].into());
        Self {
            action: Action::Compute(step::copy(to.span.len)),
            parameter: 0,
            inputs,
            outputs,
            kind: Kind::Copy,
            pc,
            cycle: 0,
        }
    }

    pub(super) fn reads(&self, place: Place) -> bool {
        self.inputs.iter().any(|input| input.overlaps(place))
    }

    pub(super) fn writes(&self, place: Place) -> bool {
        self.outputs.iter().any(|output| output.overlaps(place))
    }

    pub(super) fn places_mut(&mut self) -> impl Iterator<Item = &mut Place> {
        self.inputs.iter_mut().chain(&mut self.outputs)
    }
}

/// How a task takes part in a bypass network, which the text names.
#[derive(Clone, Copy)]
pub(super) enum Bypass {
    None,
    /// The inputs whose bits are set see results one cycle sooner.
    Reads(&'static str, u8),
    /// It commits a result that is visible from this cycle.
    Offers(&'static str, u32),
}

pub(super) struct Scheduled {
    pub(super) due: Moment,
    pub(super) task: Task,
    pub(super) bypass: Bypass,
}

/// A value that a bundle keeps between two of its tasks.
#[derive(Clone, Copy)]
pub(super) struct Temporary {
    pub(super) len: u16,
    pub(super) written: Moment,
    pub(super) last_read_cycle: u32,
}

/// What one bundle does.
#[derive(Default)]
pub(super) struct Lowered {
    pub(super) size: u32,
    /// In the order they are due.
    pub(super) tasks: Vec<Scheduled>,
    pub(super) temporaries: Vec<Temporary>,
    pub(super) is_busy: bool,
    pub(super) is_done: bool,
    /// The only thing that depends on where a bundle lies.
    pub(super) return_address: Option<u32>,
    /// Bit n: it raises the nth event of instructions.
    pub(super) events: u16,
}
