//! Runs the steps of a block.

use super::file::{BRANCH, File, NOT_TAKEN};
use super::guess::Guess;
use super::ports;
use super::step::{Action, Step};
use super::translate::{Block, Extent, NamedRegisters};
use super::undefined::Undefined;
use crate::array::engine::{Ports, Stop};

/// A core that has run for less would spend more on unrolling a loop than that saves.
pub(super) const WARM_UP_CYCLES: u64 = 20_000;

/// What steps act on.
pub(super) struct Machine {
    pub(super) file: Box<File>,
    pub(super) undefined: Undefined,
    /// The answer to the register access that the core waits in.
    pub(super) reply: Option<u32>,
    /// How many bundles of the current block have raised their events.
    pub(super) announced: usize,
    /// Bundles issued before the current block.
    pub(super) cycles: u64,
    /// Those of them that were not no-ops.
    pub(super) busy_cycles: u64,
}

impl Machine {
    pub(super) fn new() -> Self {
        Self {
            file: File::new(),
            undefined: Undefined::default(),
            reply: None,
            announced: 0,
            cycles: 0,
            busy_cycles: 0,
        }
    }

    /// Runs the steps of `block` from `first` on. A stop comes with the step to resume at.
    #[inline]
    pub(super) fn run(
        &mut self,
        block: &Block,
        mut first: usize,
        registers: &NamedRegisters,
        ports: &mut Ports<'_>,
    ) -> Result<(), (usize, Stop)> {
        if self.undefined.taint.affects(&block.registers) {
            return self.run_with_care(block, first, registers, ports);
        }
        while let Some(index) = block.chain.run(first, &mut self.file, ports.memory()) {
            let step = &block.steps()[index];
            if let Action::Memory(_) = step.action {
                return self.run_with_care(block, index, registers, ports);
            }
            self.perform(step, ports).map_err(|stop| stop.resumed_from(index))?;
            first = index + 1;
        }
        Ok(())
    }

    /// Performs any step but a load or a store.
    #[inline(always)]
    pub(super) fn perform(&mut self, step: &Step, ports: &mut Ports<'_>) -> Result<(), Stop> {
        match step.action {
            Action::Port(port) => ports::perform(port, self, ports, step),
            _ if step.run_alone(&mut self.file, ports.memory()) => Ok(()),
            _ => Err(self.file.refusal.at(step.pc)),
        }
    }

    /// Books a run of `block`.
    #[inline]
    pub(super) fn count(&mut self, block: &Block, budget: &mut u32) {
        *budget = budget.saturating_sub(block.cycles);
        self.cycles += u64::from(block.cycles);
        self.busy_cycles += u64::from(block.busy_cycles);
    }

    /// The rounds to run as one block, if `block` is a loop's body and that many are left.
    #[inline]
    pub(super) fn rounds_after(
        &self,
        block: &Block,
        pc: u32,
        registers: &NamedRegisters,
    ) -> Option<Extent> {
        block.unrolled.filter(|rounds| {
            [block.start(), self.file.get(registers.start)] == [pc; 2]
                && self.file.get::<u32>(registers.count) >= rounds.0
                && self.cycles > WARM_UP_CYCLES
        })
    }

    /// Where the program goes on after `block`.
    #[inline]
    pub(super) fn next_pc(
        &mut self,
        block: &Block,
        at_loop_end: bool,
        registers: &NamedRegisters,
    ) -> u32 {
        let mut pc = block.end;
        if at_loop_end {
            let count: u32 = self.file.get(registers.count);
            self.file.set(registers.count, count.saturating_sub(1));
            match count {
                0 => self.file.guess(Guess::EmptyLoop, self.file.get::<u32>(registers.end) as u16),
                1 => {}
                _ => pc = self.file.get(registers.start),
            }
        }
        let target: u32 = self.file.get(BRANCH);
        self.file.set(BRANCH, NOT_TAKEN);
        if target == NOT_TAKEN { pc } else { target }
    }
}
