//! Runs the steps of a block.

use std::slice;

use aie_isa::Generation;

use super::file::{BRANCH, File, NOT_TAKEN};
use super::guess::Guess;
use super::memory::DataMemory;
use super::ports;
use super::step::{Action, Step};
use super::translate::{Block, LoopRegisters};
use crate::array::engine::{Ports, Stop};

/// What steps act on.
pub(super) struct Machine {
    pub(super) isa: Generation,
    pub(super) file: File,
    pub(super) memory: DataMemory,
    /// The answer to the register access that the core waits in.
    pub(super) reply: Option<u32>,
    /// Bundles issued before the current block.
    pub(super) cycles: u64,
    /// Those of them that were not no-ops.
    pub(super) busy_cycles: u64,
}

impl Machine {
    pub(super) fn new(isa: Generation) -> Self {
        Self {
            isa,
            file: File::new(),
            memory: DataMemory::new(isa),
            reply: None,
            cycles: 0,
            busy_cycles: 0,
        }
    }

    /// Runs `steps` from `first` on. A stop comes with the step to resume at.
    #[inline]
    pub(super) fn run(
        &mut self,
        steps: &[Step],
        first: usize,
        ports: &mut Ports<'_>,
    ) -> Result<(), (usize, Stop)> {
        let mut rest = steps[first..].iter();
        while let Some(step) = self.run_plain(&mut rest, ports.memory()) {
            let outcome = match step.action {
                Action::Checked(compute) => {
                    compute(&mut self.file, step).map_err(|why| why.at(step.pc))
                }
                Action::Port(port) => ports::perform(port, self, ports, step),
                Action::Compute(_) | Action::Memory(_) => Ok(()),
            };
            if let Err(stop) = outcome {
                let must_retry = !matches!(stop, Stop::Yielded | Stop::Disabled);
                return Err((steps.len() - rest.len() - usize::from(must_retry), stop));
            }
        }
        Ok(())
    }

    /// Runs the steps that cannot stop the core, and gives the first other one.
    #[inline(always)]
    fn run_plain<'a>(
        &mut self,
        steps: &mut slice::Iter<'a, Step>,
        array: &mut [u8],
    ) -> Option<&'a Step> {
        for step in steps {
            match step.action {
                Action::Compute(compute) => compute(&mut self.file, step),
                Action::Memory(access) => access(&mut self.memory, array, &mut self.file, step),
                _ => return Some(step),
            }
        }
        None
    }

    /// Runs all but the last round of a hardware loop whose body is `block`, as far as the budget goes.
    #[inline(never)]
    pub(super) fn repeat(
        &mut self,
        block: &Block,
        registers: &LoopRegisters,
        array: &mut [u8],
        budget: &mut u32,
    ) {
        let count: u32 = self.file.get(registers.count);
        let rounds = count.saturating_sub(1).min(budget.div_ceil(block.cycles));
        for left in (count - rounds..count).rev() {
            self.run_plain(&mut block.steps.iter(), array);
            self.file.set(registers.count, left);
        }
        self.count(block, rounds, budget);
    }

    /// Books `rounds` runs of `block`.
    #[inline]
    pub(super) fn count(&mut self, block: &Block, rounds: u32, budget: &mut u32) {
        *budget = budget.saturating_sub(rounds * block.cycles);
        self.cycles += u64::from(rounds * block.cycles);
        self.busy_cycles += u64::from(rounds * block.busy_cycles);
    }

    /// Where the program goes on after `block`.
    #[inline]
    pub(super) fn next_pc(
        &mut self,
        block: &Block,
        at_loop_end: bool,
        registers: &LoopRegisters,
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
