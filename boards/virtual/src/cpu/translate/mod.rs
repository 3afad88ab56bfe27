//! Turns machine code into blocks of steps, once each.
//!
//! [`lower`] splits a bundle into tasks, each due some cycles after it issues. [`pipeline`] issues
//! bundles and lines the tasks up in the order of time. [`optimise`] then removes the copies that
//! only stood for a delay, wherever nothing could tell the difference, and [`pointers`] most steps of
//! pointers. All cores of a process [share](shared) the blocks, and each [links] those that it runs.

mod links;
mod lower;
mod optimise;
mod pipeline;
mod pointers;
mod shared;
mod task;

use std::sync::LazyLock;

use aie_isa::Generation;
use aie_isa::table::Table;

pub(super) use self::links::Blocks;
pub(super) use self::lower::{Lowering, NotModelled, Operand, Width};
use self::pipeline::InFlight;
use super::chain::Chain;
use super::step::{MAX_INPUTS, MAX_OUTPUTS, Step};
use super::taint::RegisterSet;
use crate::array::Cause;

/// Where the hardware loop's registers and the stack pointer lie in the file.
#[derive(Clone, Copy)]
pub(super) struct NamedRegisters {
    pub(super) start: u16,
    pub(super) end: u16,
    pub(super) count: u16,
    stack_pointer: u16,
}

impl NamedRegisters {
    pub(super) fn of(isa: Generation) -> Self {
        static ALL: LazyLock<[NamedRegisters; 3]> = LazyLock::new(|| {
            Generation::ALL.map(|isa| {
                let at = |name| Table::of(isa).register(name).map_or(0, |it| it.spans[0].start);
                NamedRegisters {
                    start: at("ls"),
                    end: at("le"),
                    count: at("lc"),
                    stack_pointer: at("sp"),
                }
            })
        });
        match isa {
            Generation::Aie1 => ALL[0],
            Generation::Aie2 => ALL[1],
            Generation::Aie2p => ALL[2],
        }
    }
}

/// How much a block covers: at most so many rounds of the hardware loop that it starts.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Extent(pub(super) u32);

impl Extent {
    const ONE_BUNDLE: Self = Self(0);
    /// Up to the next decision on where to go.
    const STRAIGHT: Self = Self(1);
}

/// All that decides which steps come next.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Entry {
    pc: u32,
    loop_end: u32,
    extent: Extent,
    in_flight: InFlight,
}

/// What runs between two decisions on where to go.
pub(super) struct Block {
    pub(super) chain: Chain,
    /// For each step. They are seldom needed, and so lie apart.
    pub(super) details: Vec<StepDetails>,
    /// The events of each bundle that it issues.
    pub(super) issued: Vec<u16>,
    /// The registers that it reads or writes.
    pub(super) registers: RegisterSet,
    /// How many bundles it issues.
    pub(super) cycles: u32,
    /// How many of those are not no-ops.
    pub(super) busy_cycles: u32,
    /// The address after the last of them.
    pub(super) end: u32,
    pub(super) exit: Exit,
    /// If it follows itself, it leaves the core and the array just as they were.
    pub(super) is_idle: bool,
    /// If it turns out to be the whole body of a loop, the rounds that are worth running as one block.
    pub(super) unrolled: Option<Extent>,
    /// The last of its bundles to write `lc`, `ls` and `le`.
    loop_writes: [Option<u16>; 3],
    entry: Entry,
    left_in_flight: InFlight,
}

pub(super) struct StepDetails {
    /// How many bundles the block has issued before the step's cycle.
    pub(super) cycle: u16,
    /// The bytes of each operand, and zero for those that the step lacks.
    pub(super) inputs: [u16; MAX_INPUTS],
    pub(super) outputs: [u16; MAX_OUTPUTS],
}

#[derive(Clone)]
pub(super) enum Exit {
    Next { at_loop_end: bool },
    Done,
    Fault(Cause),
}

impl Block {
    #[inline(always)]
    pub(super) fn steps(&self) -> &[Step] {
        self.chain.steps()
    }

    /// The address of its first bundle.
    pub(super) fn start(&self) -> u32 {
        self.entry.pc
    }

    /// The handover area that it fills.
    pub(super) fn handover_area(&self) -> usize {
        1 - self.entry.in_flight.area
    }

    pub(super) fn pc_at(&self, step: usize) -> u32 {
        match (self.steps().get(step), &self.exit) {
            (None, Exit::Done | Exit::Fault(_)) => self.end,
            (Some(waiting), _) if step > 0 || waiting.can_stop() => waiting.pc.into(),
            _ => self.entry.pc,
        }
    }
}
