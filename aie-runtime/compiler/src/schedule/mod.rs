//! Puts each instruction into a bundle.
//!
//! A core never waits for a result, and an operation reads and writes at fixed stages. So every
//! distance is known, and a register can be loaded again several cycles before its last use.

mod block;
mod graph;
mod modulo;
mod op;
mod pipeline;
mod rename;
mod reservations;

use std::ops::Range;

use aie_isa::table::Operation;

use self::block::Block;
pub(crate) use self::block::LoopPlace;
use self::op::Resolver;
use self::pipeline::pipeline;
use crate::CompileError;
use crate::machine::allocate::Allocation;
use crate::machine::{Arg, Function, Inst, Kind, Label, Line, LoopNote};
use crate::target::Class;

/// An operation in a bundle.
#[derive(Clone)]
pub(crate) struct Slot {
    pub(crate) operation: Operation,
    /// The address that its number stands for.
    pub(crate) address: Option<Arg>,
    pub(crate) line: Line,
}

pub(crate) type Bundle = Vec<Slot>;

/// The bundles that a loop repeats.
pub(crate) struct Body {
    pub(crate) bundles: Range<usize>,
    pub(crate) note: LoopNote,
    pub(crate) line: Line,
    /// Of a hardware loop, the least cycles of a round and the reason.
    pub(crate) bound: Option<(u32, String)>,
    /// How many rounds are under way at once. All but one of them lie outside `bundles`.
    pub(crate) overlap: u32,
}

impl Body {
    /// How often the bundles run, or once if the data decides.
    pub(crate) fn runs(&self) -> u32 {
        self.note.rounds.map_or(1, |rounds| rounds.saturating_sub(self.overlap) + 1)
    }
}

#[derive(Default)]
pub(crate) struct Schedule {
    pub(crate) bundles: Vec<Bundle>,
    /// The bundle of each label.
    pub(crate) labels: Vec<Option<usize>>,
    pub(crate) loops: Vec<LoopPlace>,
    pub(crate) branches: Vec<usize>,
    pub(crate) bodies: Vec<Body>,
    /// Whether a loop that holds many vectors from outside is far from its bound.
    pub(crate) is_crowded: bool,
}

impl Schedule {
    /// About how long the code takes, if each hardware loop starts once.
    pub(crate) fn cycles(&self) -> u64 {
        let loops = self.bodies.iter().filter(|it| it.bound.is_some()).map(|it| {
            let rounds = it.note.rounds.unwrap_or(16).saturating_sub(it.overlap);
            u64::from(rounds) * it.bundles.len() as u64
        });
        loops.sum::<u64>() + self.bundles.len() as u64
    }
}

impl Slot {
    fn new(operation: &Operation, inst: &Inst) -> Self {
        let is_address = |arg: &Arg| {
            matches!(arg, Arg::Address(..) | Arg::Label(_) | Arg::Failure(_) | Arg::Routine(_))
        };
        let address = inst.operands.iter().map(|operand| operand.arg).find(is_address);
        Self { operation: operation.clone(), address, line: inst.line }
    }
}

/// Whether `copy` goes from a register to itself.
fn is_idle_copy(copy: &Inst, function: &Function, allocation: &Allocation) -> bool {
    let place = |name| {
        let part = copy.part(name)?;
        function.target.part(allocation.homes[part.reg.index()]?, part.start, part.bytes)
    };
    place("d").is_some() && place("d") == place("a")
}

struct Scheduler<'a> {
    function: &'a Function,
    allocation: &'a Allocation,
    resolver: Resolver<'a>,
    block: Block,
    schedule: Schedule,
}

pub(crate) fn schedule(
    function: &Function,
    allocation: &Allocation,
) -> Result<Schedule, CompileError> {
    let schedule = Schedule { labels: vec![None; function.labels], ..Schedule::default() };
    let (resolver, block) = (Resolver::new(function), Block::new(function.target));
    let mut scheduler = Scheduler { function, allocation, resolver, block, schedule };
    let mut loop_start = None;
    for (at, inst) in function.code.iter().enumerate() {
        match (inst.kind, loop_start) {
            (Kind::Repeat { least, note }, _) => loop_start = Some((at, least, note)),
            (Kind::EndRepeat, Some((start, least, note))) => {
                scheduler.hardware_loop(start..at, least, note)?;
                loop_start = None;
            }
            (_, Some(_)) | (Kind::Caller | Kind::EndRepeat, _) => {}
            (Kind::Copy, _) if is_idle_copy(inst, function, allocation) => {}
            (Kind::Plain | Kind::Copy, _) => scheduler.add(inst)?,
            (Kind::Branch, _) => {
                scheduler.end_block(Some(inst))?;
                scheduler.note_loop(inst);
            }
            (Kind::Call, _) => {
                let mut call = inst.clone();
                call.operands.retain(|operand| operand.part().is_none());
                scheduler.end_block(Some(&call))?;
                // A return address is aligned, as a label is.
                scheduler.schedule.labels.push(Some(scheduler.schedule.bundles.len()));
            }
            (Kind::Label(label), _) => {
                scheduler.end_block(None)?;
                scheduler.schedule.labels[label.0] = Some(scheduler.schedule.bundles.len());
            }
        }
    }
    Ok(scheduler.schedule)
}

impl Scheduler<'_> {
    fn add(&mut self, inst: &Inst) -> Result<(), CompileError> {
        for inst in self.resolver.expand(inst) {
            let mut op = self.resolver.resolve(inst, &self.allocation.homes)?;
            // The first slots are those of loads, with which a loop starts.
            op.choices.sort_by_key(|choice| {
                let row = choice.operation.row;
                (row.memory.is_none() && row.slot() < 3, row.slot())
            });
            self.block.add(&op, 0);
        }
        Ok(())
    }

    fn end_block(&mut self, branch: Option<&Inst>) -> Result<(), CompileError> {
        let branch = branch.map(|it| self.resolver.resolve(it.clone(), &self.allocation.homes));
        let branch = branch.transpose()?;
        let block = std::mem::replace(&mut self.block, Block::new(self.function.target));
        self.schedule.bundles.extend(block.finish(branch.as_ref()));
        if branch.is_some() {
            self.schedule
                .branches
                .push(self.schedule.bundles.len() - 1 - aie_isa::table::DELAY_SLOTS as usize);
        }
        Ok(())
    }

    /// Records the loop that `branch` has just ended, if it goes back.
    fn note_loop(&mut self, branch: &Inst) {
        if let Some(Arg::Label(top)) = branch.operand("t").map(|it| it.arg)
            && let Some(&(note, line)) = self.function.loop_notes.get(&top)
            && let Some(first) = self.schedule.labels[top.0]
        {
            let bundles = first..self.schedule.bundles.len();
            self.schedule.bodies.push(Body { bundles, note, line, bound: None, overlap: 1 });
        }
    }

    fn hardware_loop(
        &mut self,
        positions: Range<usize>,
        least: u32,
        note: LoopNote,
    ) -> Result<(), CompileError> {
        let (function, repeat) = (self.function, &self.function.code[positions.start]);
        let is_held = |(time, class): &(&Range<usize>, &Class)| {
            **class == Class::Vector
                && time.start < 2 * positions.start
                && time.end > 2 * positions.end
        };
        let held = self.allocation.lifetimes.iter().zip(&function.classes).filter(is_held).count();
        let pipeline = pipeline(function, self.allocation, &mut self.resolver, positions, least)?;
        self.schedule.is_crowded |= held > 4 && 4 * pipeline.interval > 5 * pipeline.bound.0;
        // The rounds that are under way at the start and at the end make up this many.
        let outside = pipeline.stages() - 1;
        let runs = least.min(i32::MAX as u32) as i32 - outside;
        let description = function.target.description;
        let set = |families, register, value: Arg| {
            Inst::new(families).writes("d", Arg::Named(register)).reads("a", value).at(repeat.line)
        };
        let count = match repeat.part("n") {
            Some(count) => {
                for done in (0..outside).step_by(32) {
                    let less = Arg::Number(-(outside - done).min(32));
                    self.add(
                        &Inst::new("add").writes("d", count).reads("a", count).reads("b", less),
                    )?;
                }
                set(description.moves, "lc", count.into())
            }
            None => set(description.constants, "lc", Arg::Number(runs)),
        };
        let labels = self.schedule.labels.len();
        let [first, last] = [("ls", labels), ("le", labels + 1)].map(|(register, label)| {
            set(description.constants, register, Arg::Label(Label(label)))
        });
        let set_up =
            [count, first, last].map(|it| self.resolver.resolve(it, &self.allocation.homes));
        let set_up = set_up.into_iter().collect::<Result<Vec<_>, _>>()?;
        let place = self.block.add_loop(&pipeline, &set_up);
        let [set_up, first, last] =
            [place.set_up, place.first, place.last].map(|it| it + self.schedule.bundles.len());
        self.schedule.labels.extend([Some(first), Some(last)]);
        self.schedule.loops.push(LoopPlace { set_up, first, last });
        let (overlap, (bound, limit)) = (pipeline.stages() as u32, pipeline.bound);
        let (bundles, bound) = (first..last + 1, Some((bound as u32, limit)));
        self.schedule.bodies.push(Body { bundles, note, line: repeat.line, bound, overlap });
        Ok(())
    }
}
