//! Cores that execute machine code.
//!
//! A core's pipeline is exposed: every operand is read, and every result lands, a fixed number of
//! cycles after its bundle issues. None of that depends on data, so [`translate`] settles it once
//! for each stretch of straight-line code, and leaves a [chain] of [steps](step) to run in order.

mod aie1;
mod aie2;
mod aie2p;
mod chain;
mod common;
mod debug;
mod file;
mod guess;
mod host;
mod machine;
mod memory;
mod model;
mod observed;
mod ports;
mod rounding;
mod scalar_float;
mod step;
mod taint;
#[cfg(test)]
mod tests;
mod translate;
mod undefined;

use aie_isa::Generation;
use aie_isa::check::short_loops;

use self::debug::RegisterMap;
pub use self::debug::{disassemble_bundle, register_words};
use self::file::{BRANCH, NOT_TAKEN};
pub use self::guess::Guess;
use self::machine::Machine;
use self::translate::{Blocks, Exit, NamedRegisters};
use crate::array::Cause;
use crate::array::engine::{Engine, Ports, Stop};

/// Executes the program memory of one core.
pub(crate) struct Interpreter {
    machine: Machine,
    blocks: Blocks,
    register_map: &'static RegisterMap,
    loop_registers: NamedRegisters,
    position: Position,
    /// Whether the program's loops are still to be checked.
    unchecked: bool,
    isa: Generation,
}

#[derive(Clone, Copy)]
enum Position {
    /// At this address, with nothing in flight.
    Start(u32),
    /// Before a step of a block.
    At { block: usize, step: usize },
}

impl Interpreter {
    /// A core fresh out of reset.
    pub(crate) fn new(isa: Generation) -> Self {
        let register_map = RegisterMap::of(isa);
        let mut machine = Machine::new();
        register_map.reset(&mut machine.file);
        Self {
            machine,
            blocks: Blocks::new(isa),
            register_map,
            loop_registers: NamedRegisters::of(isa),
            position: Position::Start(0),
            unchecked: true,
            isa,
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
        let is_observed = ports.fabric.timing.is_some() || ports.fabric.is_debugged;
        let (step, stop) = loop {
            if *budget == 0 {
                break (first_step, Stop::Yielded);
            }
            let block = blocks.get(current);
            let outcome = match is_observed {
                true => machine.run_observed(block, first_step, loop_registers, ports),
                false => machine.run(block, first_step, loop_registers, ports),
            };
            if let Err((step, stop)) = outcome {
                *budget -= 1;
                break (step, stop);
            }
            machine.count(block, budget);
            let pc = match &block.exit {
                Exit::Done => break (block.steps().len(), Stop::Done),
                Exit::Fault(cause) => break (block.steps().len(), Stop::Fault(cause.clone())),
                Exit::Next { at_loop_end } => machine.next_pc(block, *at_loop_end, loop_registers),
            };
            let (previous, is_idle) = (current, block.is_idle);
            let rounds = machine.rounds_after(block, pc, loop_registers).filter(|_| !is_observed);
            current = blocks.follow(current, (pc, rounds), &mut machine.file, ports);
            first_step = 0;
            if is_idle && blocks.repeats(previous, current) {
                break (0, Stop::Idle);
            }
        };
        self.position = Position::At { block: current, step };
        stop
    }

    /// Looks once, and only where there is cause, since that takes as long as a short job.
    fn report_short_loops(&mut self, ports: &mut Ports<'_>) {
        if self.unchecked && self.blocks.has_suspect_loop {
            self.unchecked = false;
            if let Some(first) = short_loops(self.isa, ports.program()).first() {
                ports.report(Cause::ShortLoop(format!("at {:#x}, {}", first.address, first.text)));
            }
        }
    }

    /// The address of the bundle that the core is at, or waits in.
    fn pc(&self) -> u32 {
        match self.position {
            Position::Start(pc) => pc,
            Position::At { block, step } => self.blocks.get(block).pc_at(step),
        }
    }
}

impl Engine for Interpreter {
    fn run(&mut self, ports: &mut Ports<'_>, budget: &mut u32) -> Stop {
        if let Position::Start(_) = self.position {
            self.machine.file.memory.attach(ports);
            self.register_map.identify(&mut self.machine.file, ports.tile());
        }
        let stop = self.execute(ports, budget);
        self.machine.file.memory.report(ports);
        self.report_short_loops(ports);
        for &(guess, pc) in self.machine.file.take_guesses() {
            ports.report(guess.cause(format_args!("first at {pc:#x}")));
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
            self.machine.reply = None;
            return true;
        }
        self.register_map.words(offset).for_each(|word| self.machine.undefined.taint.clear(word));
        self.register_map.write(&mut self.machine.file, offset, value)
    }

    fn accessed(&mut self, value: u32) {
        // A write to its own program counter has already taken the core out of the access.
        self.machine.reply = matches!(self.position, Position::At { .. }).then_some(value);
    }

    fn busy_bundles(&self) -> u64 {
        self.machine.busy_cycles
    }

    fn set_single_steps(&mut self, is_on: bool) {
        self.blocks.set_single(is_on);
    }

    fn next_bundle(&self) -> Option<u32> {
        match self.position {
            Position::Start(pc) => Some(pc),
            Position::At { block, step: 0 } => Some(self.blocks.get(block).start()),
            Position::At { .. } => None,
        }
    }

    fn program_changed(&mut self) {
        self.blocks.invalidate();
        self.unchecked = true;
    }
}
