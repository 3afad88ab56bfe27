//! Finds the fastest way to overlap the rounds of a hardware loop.

use std::collections::BTreeMap;
use std::ops::Range;

use aie_isa::table::Register;

use super::graph::{Graph, memory_edges};
use super::modulo::{Modulo, Placement, Priority};
use super::op::{Op, Resolver, SLOTS};
use super::rename::colour;
use crate::CompileError;
use crate::machine::allocate::Allocation;
use crate::machine::{Function, Kind, Reg};
use crate::target::{Class, UNITS};

/// No compiled code has a loop of one bundle.
const LEAST_INTERVAL: i32 = 2;
/// How many intervals are tried with new registers, before the old ones are kept.
const TRIES: usize = 14;

pub(super) struct Pipeline {
    /// Each has one choice left.
    pub(super) ops: Vec<Op>,
    pub(super) times: Vec<i32>,
    pub(super) interval: i32,
    /// The least interval that could be hoped for, and why.
    pub(super) bound: (i32, String),
}

impl Pipeline {
    /// How many rounds are under way at once.
    pub(super) fn stages(&self) -> i32 {
        self.times.iter().max().map_or(1, |last| last / self.interval + 1)
    }
}

struct Candidate {
    interval: i32,
    placements: Vec<Placement>,
    homes: BTreeMap<Reg, &'static Register>,
    cycles: i64,
}

struct Search<'a> {
    function: &'a Function,
    allocation: &'a Allocation,
    ops: Vec<Op>,
    /// The times of the body, as lifetimes count them.
    body: Range<usize>,
    least_rounds: i32,
    /// How many rounds may be under way at once.
    most_stages: i32,
    best: Option<Candidate>,
}

/// Orders the choices of each operation from the least wanted slot, and gives the busiest resource
/// and its cycles.
fn balance(ops: &mut [Op]) -> (usize, i32) {
    let mut loads = [0; 64];
    let mut order: Vec<usize> = (0..ops.len()).collect();
    order.sort_by_key(|&at| ops[at].choices.len());
    let mut fixed = loads;
    for at in order {
        let choices = &mut ops[at].choices;
        choices.sort_by_key(|it| fixed[it.operation.row.slot()]);
        let choice = choices.iter().min_by_key(|it| loads[it.operation.row.slot()]);
        for hold in choice.iter().flat_map(|it| it.holds.iter()) {
            let bits =
                std::iter::successors(Some(hold.exclusive), |it| Some(it & it.checked_sub(1)?));
            bits.take_while(|&it| it != 0).for_each(|it| loads[it.trailing_zeros() as usize] += 1);
        }
        if choices.len() == 1 {
            fixed = loads;
        }
    }
    let busiest = loads.into_iter().enumerate();
    busiest.max_by_key(|&(bit, load)| (load, SLOTS >> bit & 1)).unwrap_or_default()
}

/// Schedules the loop whose `Repeat` and `EndRepeat` are at the ends of `positions`.
pub(super) fn pipeline(
    function: &Function,
    allocation: &Allocation,
    resolver: &mut Resolver<'_>,
    positions: Range<usize>,
    least_rounds: u32,
) -> Result<Pipeline, CompileError> {
    let body = 2 * positions.start + 2..2 * positions.end;
    let least_rounds = least_rounds.min(1 << 20) as i32;
    let mut search = Search {
        function,
        allocation,
        ops: Vec::new(),
        body,
        least_rounds,
        most_stages: 1,
        best: None,
    };
    for inst in &function.code[positions.start + 1..positions.end] {
        let is_idle = inst.kind == Kind::Copy
            && super::is_idle_copy(inst, function, allocation)
            && !inst.parts().any(|(part, _)| search.is_local(part.reg));
        for inst in resolver.expand(inst).into_iter().filter(|_| !is_idle) {
            search.ops.push(resolver.resolve(inst, &allocation.homes)?);
        }
    }
    let (resource, load) = balance(&mut search.ops);
    let mut bound = match load < LEAST_INTERVAL {
        true => (LEAST_INTERVAL, "the shortest loop".into()),
        false => (load, resolver.name(resource)),
    };
    let (memory, most_stages) = memory_edges(&search.ops);
    search.most_stages = most_stages.min(least_rounds);
    let renamings: [fn(Class) -> bool; 3] = [|_| true, |class| class != Class::Vector, |_| false];
    for (index, is_renamed) in renamings.into_iter().enumerate() {
        let is_free = |reg| search.is_local(reg) && is_renamed(function.class(reg));
        let free: Vec<bool> =
            (0..function.classes.len() as u32).map(|it| is_free(Reg(it))).collect();
        let graph = Graph::new(&search.ops, &memory, |reg| free[reg.index()]);
        let least = graph.least_interval(bound.0);
        if index == 0 && least > bound.0 {
            bound = (least, "a chain of results".into());
        }
        search.improve(&graph, &free, least, index + 1 == renamings.len());
    }
    let Search { mut ops, best, .. } = search;
    let best = best.ok_or_else(|| CompileError::internal("a loop has no schedule".into()))?;
    let mut homes = allocation.homes.clone();
    best.homes.iter().for_each(|(reg, &home)| homes[reg.index()] = Some(home));
    for (op, placement) in ops.iter_mut().zip(&best.placements) {
        let row = op.choices[placement.choice].operation.row;
        *op = resolver.resolve(op.inst.clone(), &homes)?;
        op.choices.retain(|choice| std::ptr::eq(choice.operation.row, row));
        if op.choices.is_empty() {
            return Err(CompileError::internal(format!("`{}` lacks a register", row.text)));
        }
    }
    let times = best.placements.iter().map(|it| it.time).collect();
    Ok(Pipeline { ops, times, interval: best.interval, bound })
}

impl Search<'_> {
    fn is_local(&self, reg: Reg) -> bool {
        let time = &self.allocation.lifetimes[reg.index()];
        self.body.start <= time.start && time.end <= self.body.end
    }

    /// The units that values which are not `free` hold, or that the function has not saved.
    fn taken(&self, free: &[bool]) -> [bool; UNITS] {
        let (target, Allocation { homes, lifetimes }) = (self.function.target, self.allocation);
        let mut is_taken = [false; UNITS];
        target.kept.iter().for_each(|it| is_taken[target.units(it)].fill(true));
        homes.iter().flatten().for_each(|it| is_taken[target.units(it)].fill(false));
        for ((home, time), is_free) in homes.iter().zip(lifetimes).zip(free) {
            if let (Some(home), false) = (home, is_free)
                && time.start < self.body.end
                && time.end > self.body.start
            {
                is_taken[target.units(home)].fill(true);
            }
        }
        is_taken
    }

    /// Whether delaying `op` frees more of the registers than it keeps.
    fn is_better_late(op: &Op, free: &[bool]) -> bool {
        let parts = op.inst.parts().filter(|(part, _)| free[part.reg.index()]);
        let change = parts.map(|(part, it)| {
            part.bytes as i32 * (i32::from(it.is_written) - i32::from(it.is_read))
        });
        change.sum::<i32>() >= 0 && op.inst.access.is_none_or(|access| !access.is_store)
    }

    /// Tries intervals from `least` up, for as long as they could beat the best so far.
    fn improve(&mut self, graph: &Graph, free: &[bool], least: i32, is_last_resort: bool) {
        let (is_taken, rounds) = (self.taken(free), i64::from(self.least_rounds.max(2)));
        let mut interval = least;
        for tried in 0.. {
            let is_beaten = self.best.as_ref().is_some_and(|best| {
                interval >= best.interval || i64::from(interval) * rounds >= best.cycles
            });
            if is_beaten || tried >= TRIES && !(is_last_resort && self.best.is_none()) {
                return;
            }
            let mut next = interval + 1 + interval * (tried as i32 / 3) / 24;
            for priority in [Priority::Height, Priority::Program] {
                let Some(mut modulo) =
                    Modulo::schedule(self.function.target, &self.ops, graph, interval, priority)
                else {
                    continue;
                };
                modulo.delay(|op| Self::is_better_late(op, free));
                let placements = modulo.placements();
                let length = placements.iter().map(|it| it.time + 1).max().unwrap_or(0);
                if i64::from(length) > i64::from(interval) * i64::from(self.most_stages) {
                    next = next.max(length / self.most_stages * 7 / 8);
                    continue;
                }
                let cycles = i64::from(interval) * (rounds - 1) + i64::from(length);
                if self.best.as_ref().is_some_and(|best| best.cycles <= cycles) {
                    continue;
                }
                let schedule = (&self.ops[..], &placements[..], interval);
                if let Some(homes) =
                    colour(self.function, schedule, &is_taken, |reg| free[reg.index()])
                {
                    self.best = Some(Candidate { interval, placements, homes, cycles });
                }
            }
            interval = next;
        }
    }
}
