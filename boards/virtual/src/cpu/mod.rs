//! Cores that execute machine code.
//!
//! A core's pipeline is exposed: every operand is read, and every result lands, a fixed number of
//! cycles after its bundle issues. None of that depends on data, so [`translate`] settles it once
//! for each stretch of straight-line code, and leaves a plain list of [steps](step) to run in order.

mod aie1;
mod aie2;
mod common;
mod debug;
mod file;
mod guess;
mod memory;
mod ports;
mod rounding;
mod step;
#[cfg(test)]
mod tests;
mod translate;

use aie_isa::Isa;

use self::debug::RegisterMap;
use self::file::{BRANCH, File, NOT_TAKEN};
use self::guess::Guess;
use self::memory::DataMemory;
use self::step::{Action, Step};
use self::translate::{Block, Blocks, Exit, LoopRegisters};
use crate::array::Cause;
use crate::array::engine::{Engine, Ports, Stop};

/// Executes the program memory of one core.
pub(crate) struct Interpreter {
    machine: Machine,
    blocks: Blocks,
    register_map: &'static RegisterMap,
    loop_registers: LoopRegisters,
    position: Position,
}

#[derive(Clone, Copy)]
enum Position {
    /// At this address, with nothing in flight.
    Start(u32),
    /// Before a step of a block.
    At { block: usize, step: usize },
}

/// What steps act on.
struct Machine {
    file: File,
    memory: DataMemory,
    /// Bundles issued before the current block.
    cycles: u64,
}

impl Interpreter {
    /// A core fresh out of reset.
    pub(crate) fn new(isa: Isa) -> Self {
        let register_map = RegisterMap::of(isa);
        let mut file = File::new();
        register_map.reset(&mut file);
        Self {
            machine: Machine { file, memory: DataMemory::new(isa), cycles: 0 },
            blocks: Blocks::new(isa),
            register_map,
            loop_registers: LoopRegisters::of(isa),
            position: Position::Start(0),
        }
    }

    fn execute(&mut self, ports: &mut Ports<'_>, budget: &mut u32) -> Stop {
        let Self { machine, blocks, loop_registers, .. } = self;
        let (mut current, mut first_step) = match self.position {
            Position::Start(pc) => (blocks.start(pc, &mut machine.file, ports.program()), 0),
            Position::At { block, step: 0 } => {
                (blocks.refresh(block, &mut machine.file, ports.program()), 0)
            }
            Position::At { block, step } => (block, step),
        };
        let (step, stop) = loop {
            if *budget == 0 {
                break (first_step, Stop::Yielded);
            }
            let block = blocks.get(current);
            if let Err((step, stop)) = machine.run(&block.steps, first_step, ports) {
                *budget -= 1;
                break (step, stop);
            }
            *budget = budget.saturating_sub(block.cycles);
            machine.cycles += u64::from(block.cycles);
            let pc = match &block.exit {
                Exit::Done => break (block.steps.len(), Stop::Done),
                Exit::Fault(cause) => break (block.steps.len(), Stop::Fault(cause.clone())),
                Exit::Next { at_loop_end } => machine.next_pc(block, *at_loop_end, loop_registers),
            };
            let (previous, changes_nothing) = (current, block.changes_nothing);
            (current, first_step) = (blocks.follow(current, pc, &mut machine.file, ports), 0);
            if changes_nothing && blocks.repeats(previous, current) {
                break (0, Stop::Idle);
            }
        };
        self.position = Position::At { block: current, step };
        stop
    }

    /// The address of the bundle that the core is at, or waits in.
    fn pc(&self) -> u32 {
        match self.position {
            Position::Start(pc) => pc,
            Position::At { block, step } => self.blocks.get(block).pc_at(step),
        }
    }
}

impl Machine {
    /// Runs `steps` from `first` on. A stop comes with the step to resume at.
    #[inline]
    fn run(
        &mut self,
        steps: &[Step],
        first: usize,
        ports: &mut Ports<'_>,
    ) -> Result<(), (usize, Stop)> {
        let mut rest = steps[first..].iter();
        while let Some(step) = rest.next() {
            let next = || steps.len() - rest.len();
            match step.action {
                Action::Compute(compute) => compute(&mut self.file, step),
                Action::Memory(access) => access(&mut self.memory, ports, &mut self.file, step),
                Action::Checked(compute) => compute(&mut self.file, step)
                    .map_err(|unknown| (next() - 1, unknown.at(step.pc)))?,
                Action::Port(port) => match ports::perform(port, self, ports, step) {
                    Ok(()) => {}
                    Err(Stop::Disabled) => return Err((next(), Stop::Disabled)),
                    Err(stop) => return Err((next() - 1, stop)),
                },
            }
        }
        Ok(())
    }

    #[inline]
    fn next_pc(&mut self, block: &Block, at_loop_end: bool, registers: &LoopRegisters) -> u32 {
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

impl Engine for Interpreter {
    fn run(&mut self, ports: &mut Ports<'_>, budget: &mut u32) -> Stop {
        if let Position::Start(_) = self.position {
            self.machine.memory.attach(ports.windows());
            self.register_map.identify(&mut self.machine.file, ports.tile());
        }
        let stop = self.execute(ports, budget);
        for (guess, pc) in self.machine.file.take_guesses() {
            ports.report(Cause::Guess(format!("{guess} (first at {pc:#x})")));
        }
        stop
    }

    fn read_register(&self, offset: u32) -> Option<u32> {
        if offset == self.register_map.pc {
            return Some(self.pc());
        }
        self.register_map.read(&self.machine.file, offset)
    }

    fn write_register(&mut self, offset: u32, value: u32) -> bool {
        if offset == self.register_map.pc {
            self.position = Position::Start(value & memory::ADDRESS_MASK);
            self.machine.file.set(BRANCH, NOT_TAKEN);
            return true;
        }
        self.register_map.write(&mut self.machine.file, offset, value)
    }

    fn program_changed(&mut self) {
        self.blocks.invalidate();
    }
}
