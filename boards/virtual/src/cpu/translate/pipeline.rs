//! Issues bundles, and lines up their tasks as the cycles pass.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use aie_isa::table::Span;

use super::lower::event_bit;
use super::task::{Bypass, Lowered, Place, Scheduled, Storage, Task};
use super::{Block, Bundles, Constants, Entry, Exit, LoopRegisters, Repeat, StepDetails};
use crate::array::core_event;
use crate::cpu::file::{BRANCH, DISCARD, File, HANDOVER, SCRATCH, ZEROS};
use crate::cpu::step::{Action, PortOp, Step};
use crate::cpu::taint::RegisterSet;

/// A block ends at either limit. The second leaves room for what one more bundle, and then
/// draining the pipeline, can need.
const MAX_CYCLES: u32 = 128;
const MAX_SCRATCH_BYTES: u16 = SCRATCH.end - SCRATCH.start - 0x1800;

/// A bundle with tasks still to come.
#[derive(Clone)]
struct Flight {
    bundle: Arc<Lowered>,
    /// Cycles since it issued.
    age: u32,
}

impl PartialEq for Flight {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.bundle, &other.bundle) && self.age == other.age
    }
}

impl Eq for Flight {}

impl Hash for Flight {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (Arc::as_ptr(&self.bundle), self.age).hash(state);
    }
}

impl Flight {
    /// The bundle's temporaries that have been written and will still be read.
    fn live(&self) -> impl Iterator<Item = usize> {
        let temporaries = self.bundle.temporaries.iter().enumerate();
        temporaries
            .filter(|(_, one)| one.written.cycle < self.age && self.age <= one.last_read_cycle)
            .map(|(index, _)| index)
    }
}

/// The state of the pipeline between two blocks.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct InFlight {
    /// Oldest first.
    flights: Vec<Flight>,
    /// Which handover area holds their live temporaries, in order.
    pub(super) area: usize,
}

/// A value in flight, as one block sees it.
#[derive(Clone)]
pub(super) struct Value {
    pub(super) len: u16,
    /// Its offset in the file, if another block relies on that.
    pub(super) home: Option<u16>,
}

/// A block whose values have no offsets yet.
#[derive(Clone)]
pub(super) struct Draft {
    pub(super) tasks: Vec<Option<Task>>,
    pub(super) values: Vec<Value>,
    cycles: u32,
    busy_cycles: u32,
    issued: Vec<u16>,
    pub(super) end: u32,
    exit: Exit,
    left_in_flight: InFlight,
}

/// Hands out offsets in an area of the file.
struct Area(u16);

impl Area {
    fn take(&mut self, len: u16) -> u16 {
        let start = self.0.next_multiple_of(len.next_power_of_two().min(32));
        self.0 = start + len;
        start
    }
}

struct Pipeline {
    /// Each with the index of its first value.
    flights: Vec<(Flight, usize)>,
    tasks: Vec<Option<Task>>,
    values: Vec<Value>,
    /// What the values would need, padding included, if none were optimised away.
    scratch_bytes: u16,
    cycles: u32,
}

/// Follows the program from `entry` until the way on depends on data.
pub(super) fn issue(
    entry: &Entry,
    bundles: &mut Bundles,
    program: &[u8],
    loop_registers: LoopRegisters,
    is_single: bool,
) -> Draft {
    let mut pipeline = Pipeline::resume(&entry.in_flight);
    let (mut pc, mut busy_cycles, mut issued) = (entry.pc, 0, Vec::new());
    let exit = loop {
        let bundle = match bundles.at(pc, program) {
            Ok(bundle) => bundle,
            Err(cause) => break Exit::Fault(cause),
        };
        let (at_loop_end, is_done) = (pc == entry.loop_end, bundle.is_done);
        pc += bundle.size;
        busy_cycles += u32::from(bundle.is_busy);
        issued.push(bundle.events);
        // A core spends its waits here, and a breakpoint that is set meanwhile must not be passed.
        let acquires = bundle.events & event_bit(core_event::ACQUIRE) != 0;
        pipeline.admit(Flight { bundle, age: 0 });
        let first_task = pipeline.tasks.len();
        pipeline.tick();
        pipeline.cycles += 1;
        if is_done {
            break Exit::Done;
        }
        let mut written = pipeline.tasks[first_task..].iter().flatten().flat_map(|t| &t.outputs);
        let steers = written.any(|place| {
            place.storage == Storage::Registers
                && [BRANCH, loop_registers.end].contains(&place.span.start)
        });
        let full = pipeline.cycles == MAX_CYCLES || pipeline.scratch_bytes > MAX_SCRATCH_BYTES;
        if at_loop_end || steers || full || acquires || is_single {
            break Exit::Next { at_loop_end };
        }
    };
    // What was issued before the end still finishes.
    while !matches!(exit, Exit::Next { .. }) && !pipeline.flights.is_empty() {
        pipeline.tick();
    }
    let left_in_flight = pipeline.hand_over(1 - entry.in_flight.area);
    let Pipeline { tasks, values, cycles, .. } = pipeline;
    Draft { tasks, values, cycles, busy_cycles, issued, end: pc, exit, left_in_flight }
}

fn rebased(place: Place, first_value: usize) -> Place {
    match place.storage {
        Storage::Temporary(id) => {
            Place { storage: Storage::Temporary(id + first_value as u16), ..place }
        }
        _ => place,
    }
}

impl Pipeline {
    fn resume(in_flight: &InFlight) -> Self {
        let mut pipeline =
            Self { flights: vec![], tasks: vec![], values: vec![], scratch_bytes: 0, cycles: 0 };
        let mut area = Area(HANDOVER[in_flight.area]);
        for flight in &in_flight.flights {
            let first_value = pipeline.admit(flight.clone());
            for index in flight.live() {
                let value = &mut pipeline.values[first_value + index];
                value.home = Some(area.take(value.len));
            }
        }
        pipeline
    }

    fn admit(&mut self, flight: Flight) -> usize {
        let first_value = self.values.len();
        for temporary in &flight.bundle.temporaries {
            self.new_value(temporary.len);
        }
        self.flights.push((flight, first_value));
        first_value
    }

    fn new_value(&mut self, len: u16) -> Place {
        self.scratch_bytes += len + len.min(32);
        self.values.push(Value { len, home: None });
        Place::temporary(self.values.len() - 1, len)
    }

    /// Lines up the tasks of one cycle. Within a phase, older bundles go first.
    fn tick(&mut self) {
        let mut flights = std::mem::take(&mut self.flights);
        let mut due: Vec<(&Scheduled, usize)> = Vec::new();
        for (Flight { bundle, age }, first_value) in &flights {
            let tasks = bundle.tasks.iter().filter(|scheduled| scheduled.due.cycle == *age);
            due.extend(tasks.map(|scheduled| (scheduled, *first_value)));
        }
        due.sort_by_key(|(scheduled, _)| scheduled.due.phase);
        for (scheduled, first_value) in due {
            let mut task = scheduled.task.clone();
            task.places_mut().for_each(|place| *place = rebased(*place, first_value));
            if let Bypass::Reads(network, inputs) = scheduled.bypass {
                for index in (0..task.inputs.len()).filter(|index| inputs >> index & 1 == 1) {
                    task.inputs[index] =
                        self.bypass(task.inputs[index], network, &flights, task.pc);
                }
            }
            task.cycle = self.cycles as u16;
            if let Action::Port(PortOp::Counter) = task.action {
                task.parameter = self.cycles;
            }
            self.tasks.push(Some(task));
        }
        flights.retain_mut(|(flight, _)| {
            flight.age += 1;
            flight.bundle.tasks.last().is_some_and(|last| last.due.cycle >= flight.age)
        });
        self.flights = flights;
    }

    /// Where to read `register` so as to see the results that `network` has one cycle early.
    fn bypass(
        &mut self,
        register: Place,
        network: &str,
        flights: &[(Flight, usize)],
        pc: u16,
    ) -> Place {
        let mut source = register;
        for (Flight { bundle, age }, first_value) in flights {
            for Scheduled { task, bypass, .. } in &bundle.tasks {
                let &Bypass::Offers(offered_on, visible) = bypass else { continue };
                if visible != age + 1 || offered_on != network || !task.writes(register) {
                    continue;
                }
                let (result, written) =
                    (rebased(task.inputs[0], *first_value), task.outputs[0].span);
                let start = written.start.max(register.span.start);
                let len = written.end().min(register.span.end()) - start;
                let fresh = result.part(start - written.start, len);
                if len == register.span.len {
                    source = fresh;
                } else {
                    let merged = self.new_value(register.span.len);
                    let part = merged.part(start - register.span.start, len);
                    let copies = [Task::copy(source, merged, pc), Task::copy(fresh, part, pc)];
                    self.tasks.extend(copies.map(Some));
                    source = merged;
                }
            }
        }
        source
    }

    /// Puts the live values where the next block looks for them.
    fn hand_over(&mut self, area: usize) -> InFlight {
        let mut free = Area(HANDOVER[area]);
        let flights = std::mem::take(&mut self.flights);
        for (flight, first_value) in &flights {
            for mut id in flight.live().map(|index| first_value + index) {
                let len = self.values[id].len;
                if self.values[id].home.is_some() {
                    let moved = self.new_value(len);
                    self.tasks.push(Some(Task::copy(Place::temporary(id, len), moved, 0)));
                    id = self.values.len() - 1;
                }
                self.values[id].home = Some(free.take(len));
            }
        }
        // With nothing to hand over, either area will do, and one choice makes fewer blocks.
        let area = if free.0 == HANDOVER[area] { 0 } else { area };
        InFlight { flights: flights.into_iter().map(|(flight, _)| flight).collect(), area }
    }
}

impl Draft {
    fn repeat(&self, LoopRegisters { start, end, count }: LoopRegisters) -> Repeat {
        let actions = || self.tasks.iter().flatten().map(|task| task.action);
        let outputs = self.tasks.iter().flatten().flat_map(|task| &task.outputs);
        let mut written = outputs.filter(|p| p.storage == Storage::Registers).map(|p| p.span.start);
        match self.exit {
            Exit::Next { at_loop_end: false }
                if self.left_in_flight.flights.is_empty()
                    && actions().all(|action| matches!(action, Action::Compute(_)))
                    && written.clone().all(|register| register == BRANCH) =>
            {
                Repeat::ForEver
            }
            Exit::Next { at_loop_end: true }
                if actions().all(|action| !matches!(action, Action::Port(_)))
                    && written.all(|register| ![BRANCH, start, end, count].contains(&register)) =>
            {
                Repeat::Counted
            }
            _ => Repeat::Anyhow,
        }
    }

    fn registers(&self, LoopRegisters { start, count, .. }: LoopRegisters) -> RegisterSet {
        let mut set = RegisterSet::default();
        let places = self.tasks.iter().flatten().flat_map(|t| t.inputs.iter().chain(&t.outputs));
        places.filter(|p| p.storage == Storage::Registers).for_each(|p| set.insert(p.span));
        if matches!(self.exit, Exit::Next { at_loop_end: true }) {
            [start, count].into_iter().for_each(|start| set.insert(Span { start, len: 4 }));
        }
        set
    }

    /// Gives every value and constant an offset.
    pub(super) fn finish(
        self,
        entry: Entry,
        loop_registers: LoopRegisters,
        constants: &mut Constants,
        file: &mut File,
    ) -> Block {
        let (repeat, registers) = (self.repeat(loop_registers), self.registers(loop_registers));
        let Self { tasks, mut values, cycles, busy_cycles, issued, end, exit, left_in_flight } =
            self;
        let mut scratch = Area(SCRATCH.start);
        let mut offset = |place: &Place| match place.storage {
            Storage::Registers => place.span.start,
            Storage::Constant(value) => constants.place(value, file),
            Storage::Temporary(id) => {
                let Value { len, home } = &mut values[usize::from(id)];
                *home.get_or_insert_with(|| scratch.take(*len)) + place.span.start
            }
        };
        let steps = tasks.iter().flatten().map(|task| Step {
            action: task.action,
            inputs: std::array::from_fn(|at| task.inputs.get(at).map_or(ZEROS, &mut offset)),
            outputs: std::array::from_fn(|at| task.outputs.get(at).map_or(DISCARD, &mut offset)),
            pc: task.pc,
            parameter: task.parameter,
        });
        let (steps, successors) = (steps.collect(), Vec::new());
        let details = tasks.iter().flatten().map(|task| StepDetails {
            cycle: task.cycle,
            inputs: std::array::from_fn(|at| task.inputs.get(at).map_or(0, |it| it.span.len)),
            outputs: std::array::from_fn(|at| task.outputs.get(at).map_or(0, |it| it.span.len)),
        });
        Block {
            steps,
            details: details.collect(),
            issued,
            registers,
            cycles,
            busy_cycles,
            end,
            exit,
            repeat,
            entry,
            left_in_flight,
            successors,
        }
    }
}
