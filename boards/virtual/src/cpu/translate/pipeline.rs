//! Issues bundles, and lines up their tasks as the cycles pass.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use aie_isa::table::Span;

use super::lower::event_bit;
use super::shared::{Bundles, Constants};
use super::task::{Bypass, Kind, Lowered, Place, Scheduled, Storage, Task};
use super::{Block, Entry, Exit, Extent, NamedRegisters, StepDetails};
use crate::array::core_event;
use crate::cpu::chain::Chain;
use crate::cpu::file::{BRANCH, DISCARD, HANDOVER, SCRATCH, ZEROS};
use crate::cpu::step::{Action, PortOp, Step, scalar};
use crate::cpu::taint::RegisterSet;

/// A block ends at either limit. The second leaves room for what one more bundle, and then
/// draining the pipeline, can need.
const MAX_CYCLES: u32 = 128;
const MAX_SCRATCH_BYTES: u16 = SCRATCH.end - SCRATCH.start - 0x1800;

/// A short loop is unrolled as far as this many steps, and the limits above.
const UNROLLED_STEPS: usize = 256;

/// A bundle with tasks still to come.
#[derive(Clone)]
struct Flight {
    bundle: Arc<Lowered>,
    pc: u16,
    /// Cycles since it issued.
    age: u32,
    /// The index of the first of them.
    next: usize,
}

impl PartialEq for Flight {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.bundle, &other.bundle) && (self.pc, self.age) == (other.pc, other.age)
    }
}

impl Eq for Flight {}

impl Hash for Flight {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (Arc::as_ptr(&self.bundle), self.pc, self.age).hash(state);
    }
}

impl Flight {
    /// Its tasks of this cycle.
    fn due(&self) -> impl Iterator<Item = &Scheduled> {
        self.bundle.tasks[self.next..].iter().take_while(|task| task.due.cycle == self.age)
    }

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
    end: u32,
    /// The address after the last bundle that it was made from.
    pub(super) reach: u32,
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
    registers: NamedRegisters,
) -> Draft {
    let mut pipeline = Pipeline::resume(&entry.in_flight);
    let (mut pc, mut reach, mut busy_cycles, mut issued) = (entry.pc, entry.pc, 0, Vec::new());
    // The rounds that have ended within the block, and whether another may.
    let (mut rounds, mut can_unroll) = (0, true);
    let exit = loop {
        let bundle = match bundles.at(pc, program) {
            Ok(bundle) => bundle,
            Err(cause) => break Exit::Fault(cause),
        };
        let (at_loop_end, is_done, size) = (pc == entry.loop_end, bundle.is_done, bundle.size);
        busy_cycles += u32::from(bundle.is_busy);
        issued.push(bundle.events);
        // A core spends its waits here, and a breakpoint that is set meanwhile must not be passed.
        let acquires = bundle.events & event_bit(core_event::ACQUIRE) != 0;
        if !bundle.tasks.is_empty() {
            pipeline.admit(Flight { bundle, pc: pc as u16, age: 0, next: 0 });
        }
        pc += size;
        reach = reach.max(pc);
        let first_task = pipeline.tasks.len();
        pipeline.tick();
        pipeline.cycles += 1;
        if is_done {
            break Exit::Done;
        }
        let new = || pipeline.tasks[first_task..].iter().flatten();
        let steers = new().flat_map(|task| &task.outputs).any(|place| {
            place.storage == Storage::Registers
                && [BRANCH, registers.end].contains(&place.span.start)
        });
        can_unroll &= rounds + 1 < entry.extent.0 && !new().any(|task| sees_loop(task, registers));
        let full = pipeline.cycles == MAX_CYCLES || pipeline.scratch_bytes > MAX_SCRATCH_BYTES;
        if steers || full || acquires || entry.extent == Extent::ONE_BUNDLE {
            break Exit::Next { at_loop_end };
        }
        if at_loop_end {
            let next_round = u32::from(pipeline.scratch_bytes) / (rounds + 1) * (rounds + 2);
            if !can_unroll || next_round > MAX_SCRATCH_BYTES.into() {
                break Exit::Next { at_loop_end };
            }
            (pc, rounds) = (entry.pc, rounds + 1);
        }
    };
    // What was issued before the end still finishes.
    while !matches!(exit, Exit::Next { .. }) && !pipeline.flights.is_empty() {
        pipeline.tick();
    }
    let left_in_flight = pipeline.hand_over(1 - entry.in_flight.area);
    let Pipeline { mut tasks, values, cycles, .. } = pipeline;
    if rounds > 0 {
        tasks.insert(0, Some(count_down(rounds, registers, entry.pc as u16)));
    }
    Draft { tasks, values, cycles, busy_cycles, issued, end: pc, reach, exit, left_in_flight }
}

/// Whether `task`, or the host while the core waits there, could tell which round it is, or change the next.
fn sees_loop(task: &Task, NamedRegisters { start, count, .. }: NamedRegisters) -> bool {
    let [start, count] = [start, count].map(|start| Place::register(Span { start, len: 4 }));
    task.action.can_stop() || task.reads(count) || task.writes(count) || task.writes(start)
}

/// Counts the `rounds` that end within a block all at once. Only the round after them can look.
fn count_down(rounds: u32, registers: NamedRegisters, pc: u16) -> Task {
    let count = Place::register(Span { start: registers.count, len: 4 });
    Task {
        action: Action::Compute(scalar!(|count, rounds| count.wrapping_sub(rounds))),
        inputs: [count, Place::constant(rounds)].into(),
        kind: Kind::Other,
        ..Task::copy(count, count, pc)
    }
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
        let (flights, tasks) = (Vec::with_capacity(16), Vec::with_capacity(128));
        let values = Vec::with_capacity(128);
        let mut pipeline = Self { flights, tasks, values, scratch_bytes: 0, cycles: 0 };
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
        let mut due: Vec<(&Scheduled, usize, u16)> = Vec::with_capacity(16);
        for (flight, first_value) in &flights {
            due.extend(flight.due().map(|scheduled| (scheduled, *first_value, flight.pc)));
        }
        due.sort_by_key(|(scheduled, ..)| scheduled.due.phase);
        for (scheduled, first_value, pc) in due {
            let mut task = Task { pc, ..scheduled.task.clone() };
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
            flight.next += flight.due().count();
            flight.age += 1;
            flight.next < flight.bundle.tasks.len()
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
        for (Flight { bundle, age, .. }, first_value) in flights {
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
    fn is_idle(&self) -> bool {
        let changes =
            |place: &Place| place.storage == Storage::Registers && place.span.start != BRANCH;
        let is_idle = |task: &Task| {
            matches!(task.action, Action::Compute(_)) && !task.outputs.iter().any(changes)
        };
        matches!(self.exit, Exit::Next { at_loop_end: false })
            && self.left_in_flight.flights.is_empty()
            && self.tasks.iter().flatten().all(is_idle)
    }

    fn unrolled(&self, entry: &Entry, registers: NamedRegisters) -> Option<Extent> {
        let tasks = || self.tasks.iter().flatten();
        let rounds = match (&self.exit, entry.extent) {
            (Exit::Next { at_loop_end: true }, Extent::STRAIGHT)
                if !tasks().any(|task| sees_loop(task, registers)) =>
            {
                (MAX_CYCLES / self.cycles).min((UNROLLED_STEPS / tasks().count().max(1)) as u32)
            }
            (_, Extent::STRAIGHT) => return None,
            (_, Extent(rounds)) => rounds,
        };
        // Counts tend to be multiples of a power of two.
        (rounds > 1).then(|| Extent(1 << rounds.min(16).ilog2()))
    }

    fn registers(&self, NamedRegisters { start, count, .. }: NamedRegisters) -> RegisterSet {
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
        named: NamedRegisters,
        constants: &mut Constants,
    ) -> Block {
        let (is_idle, unrolled, registers) =
            (self.is_idle(), self.unrolled(&entry, named), self.registers(named));
        let Self {
            tasks, mut values, cycles, busy_cycles, issued, end, exit, left_in_flight, ..
        } = self;
        let mut kept: Vec<&Task> = Vec::with_capacity(tasks.len());
        kept.extend(tasks.iter().flatten());
        let loop_writes = [named.count, named.start, named.end].map(|start| {
            let register = Place::register(Span { start, len: 4 });
            let mut writers = kept.iter().filter(|task| task.writes(register));
            writers.next_back().filter(|_| entry.extent.0 <= 1).map(|task| task.pc)
        });
        let mut scratch = Area(SCRATCH.start);
        let mut offset = |place: &Place| match place.storage {
            Storage::Registers => place.span.start,
            Storage::Constant(value) => constants.place(value),
            Storage::Temporary(id) => {
                let Value { len, home } = &mut values[usize::from(id)];
                *home.get_or_insert_with(|| scratch.take(*len)) + place.span.start
            }
        };
        let mut details = Vec::with_capacity(kept.len());
        let chain = Chain::new(kept.iter().map(
            |&&Task { action, pc, parameter, cycle, ref inputs, ref outputs, .. }| {
                let routine = action.routine();
                let mut step = Step {
                    routine,
                    action,
                    inputs: [ZEROS; _],
                    outputs: [DISCARD; _],
                    pc,
                    parameter,
                };
                let mut lengths = StepDetails { cycle, inputs: [0; _], outputs: [0; _] };
                for (at, place) in inputs.iter().enumerate() {
                    (step.inputs[at], lengths.inputs[at]) = (offset(place), place.span.len);
                }
                for (at, place) in outputs.iter().enumerate() {
                    (step.outputs[at], lengths.outputs[at]) = (offset(place), place.span.len);
                }
                details.push(lengths);
                step
            },
        ));
        Block {
            chain,
            details,
            issued,
            registers,
            cycles,
            busy_cycles,
            end,
            exit,
            is_idle,
            unrolled,
            loop_writes,
            entry,
            left_in_flight,
        }
    }
}
