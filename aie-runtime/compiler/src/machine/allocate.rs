//! Gives each virtual register a real one, for the code in the order of the program.
//!
//! It takes the register that has been free the longest, which leaves the scheduler most room. The
//! scheduler may later choose again for the values that live within one round of a hardware loop.

use std::ops::Range;

use aie_isa::table::Register;

use super::spill::Spiller;
use super::{Function, Kind, Reg};
use crate::CompileError;
use crate::target::{Class, Target, UNITS};

/// Holds a register that no value may have.
const NOBODY: Reg = Reg(u32::MAX);

#[derive(Debug)]
pub(crate) struct Allocation {
    /// By virtual register.
    pub(crate) homes: Vec<Option<&'static Register>>,
    pub(crate) lifetimes: Vec<Range<usize>>,
}

/// For each unit, who holds it when, in order.
struct Tenants<'a> {
    target: &'a Target,
    units: Vec<Vec<(Range<usize>, Reg)>>,
}

impl Tenants<'_> {
    fn during(&self, register: &Register, time: &Range<usize>) -> impl Iterator<Item = Reg> {
        self.units[self.target.units(register)].iter().flat_map(move |tenants| {
            let later = &tenants[tenants.partition_point(|(it, _)| it.end <= time.start)..];
            later.iter().take_while(|(it, _)| it.start < time.end).map(|&(_, reg)| reg)
        })
    }

    /// How far `time` lies from the nearest other use of `register`.
    fn clearance(&self, register: &Register, time: &Range<usize>) -> usize {
        let gaps = self.units[self.target.units(register)].iter().flat_map(|tenants| {
            let (earlier, later) =
                tenants.split_at(tenants.partition_point(|(it, _)| it.end <= time.start));
            let before = earlier.last().map(|(it, _)| time.start - it.end);
            before.into_iter().chain(later.first().map(|(it, _)| it.start - time.end))
        });
        gaps.min().unwrap_or(usize::MAX)
    }

    fn admit(&mut self, register: &Register, time: Range<usize>, reg: Reg) {
        for tenants in &mut self.units[self.target.units(register)] {
            let at = tenants.partition_point(|(it, _)| it.start < time.start);
            tenants.insert(at, (time.clone(), reg));
        }
    }

    fn evict(&mut self, register: &Register, reg: Reg) {
        for tenants in &mut self.units[self.target.units(register)] {
            tenants.retain(|&(_, tenant)| tenant != reg);
        }
    }
}

/// So many vector registers stay `spare` in each hardware loop, for the overlap of its rounds.
pub(crate) fn allocate(function: &mut Function, spare: usize) -> Result<Allocation, CompileError> {
    let mut spiller = Spiller::default();
    loop {
        let (allocation, spilled) = attempt(function, &spiller, spare)?;
        if spilled.is_empty() {
            return Ok(allocation);
        }
        spiller.spill(function, &spilled, &allocation.lifetimes);
    }
}

/// What keeping each register out of memory is worth, for the time that it takes.
fn weights(function: &Function, lifetimes: &[Range<usize>], spiller: &Spiller) -> Vec<f32> {
    let mut frequency = vec![1f32; function.code.len()];
    for body in function.loops() {
        frequency[body].iter_mut().for_each(|it| *it = (*it * 8.0).min(1e20));
    }
    let mut weights = vec![0.0; lifetimes.len()];
    for (inst, frequency) in function.code.iter().zip(frequency) {
        inst.parts().for_each(|(part, _)| weights[part.reg.index()] += frequency);
    }
    for (index, (weight, time)) in weights.iter_mut().zip(lifetimes).enumerate() {
        let is_final = spiller.is_final(Reg(index as u32));
        *weight = if is_final { f32::INFINITY } else { *weight / time.len() as f32 };
    }
    weights
}

/// Also gives the registers that must go to memory first.
fn attempt(
    function: &Function,
    spiller: &Spiller,
    spare: usize,
) -> Result<(Allocation, Vec<Reg>), CompileError> {
    let (target, lifetimes) = (function.target, function.register_lifetimes());
    let weights = weights(function, &lifetimes, spiller);
    let mut partners = vec![Vec::new(); lifetimes.len()];
    for copy in function.code.iter().filter(|inst| inst.kind == Kind::Copy) {
        if let Some((to, from)) = copy.part("d").zip(copy.part("a")) {
            partners[to.reg.index()].push(from.reg);
            partners[from.reg.index()].push(to.reg);
        }
    }
    let mut order: Vec<Reg> = (0..lifetimes.len() as u32).map(Reg).collect();
    order.retain(|reg| !lifetimes[reg.index()].is_empty());
    order.sort_by_cached_key(|&reg| {
        (target.registers(function.class(reg)).len(), lifetimes[reg.index()].start)
    });
    let mut tenants = Tenants { target, units: vec![Vec::new(); UNITS] };
    let mut homes: Vec<Option<&'static Register>> = vec![None; lifetimes.len()];
    // Taking such a unit costs a save and a restore.
    let mut is_dear = [false; UNITS];
    target.kept.iter().for_each(|register| is_dear[target.units(register)].fill(true));
    // A mask that waits for its use must leave registers for others, or rounds cannot overlap.
    if order.iter().any(|&reg| function.class(reg) == Class::Mask) {
        target
            .registers(Class::Mask)
            .iter()
            .take(3)
            .for_each(|it| is_dear[target.units(it)].fill(false));
    }
    // A call takes the words that a routine may change, but for that of its result.
    let is_changed = |it: &&&Register| {
        !target.kept.contains(it) && !target.registers(Class::Operand(0)).contains(it)
    };
    for (at, _) in function.code.iter().enumerate().filter(|(_, inst)| inst.kind == Kind::Call) {
        for register in target.registers(Class::Word).iter().filter(is_changed) {
            tenants.admit(register, 2 * at + 1..2 * at + 2, NOBODY);
        }
    }
    for body in function.loops().iter().filter(|it| function.code[it.end].kind == Kind::EndRepeat) {
        for register in target.registers(Class::Vector).iter().take(spare) {
            tenants.admit(register, 2 * body.start + 2..2 * body.end, NOBODY);
        }
    }
    let weight = |reg: Reg| weights.get(reg.index()).copied().unwrap_or(f32::INFINITY);
    let mut spilled = Vec::new();
    for reg in order {
        let (time, class) = (&lifetimes[reg.index()], function.class(reg));
        let candidates = || target.registers(class).iter().copied();
        let free = candidates().rev().filter(|it| tenants.during(it, time).next().is_none());
        let mut home = free.max_by_key(|&it| {
            let is_here =
                |other: &Reg| homes[other.index()].is_some_and(|home| std::ptr::eq(home, it));
            let saves_copy = partners[reg.index()].iter().any(is_here);
            (saves_copy, !is_dear[target.units(it)].contains(&true), tenants.clearance(it, time))
        });
        if home.is_none() {
            let cost = |it| tenants.during(it, time).map(weight).fold(0.0, f32::max);
            let cheapest = candidates().map(|it| (cost(it), it)).min_by(|a, b| a.0.total_cmp(&b.0));
            home = cheapest.filter(|&(cost, _)| cost < weights[reg.index()]).map(|(_, it)| it);
            let evicted: Vec<Reg> = home.iter().flat_map(|it| tenants.during(it, time)).collect();
            for other in evicted {
                if let Some(register) = homes[other.index()].take() {
                    tenants.evict(register, other);
                    spilled.push(other);
                }
            }
        }
        match home {
            Some(register) => {
                tenants.admit(register, time.clone(), reg);
                is_dear[target.units(register)].fill(false);
                homes[reg.index()] = home;
            }
            None if spiller.is_final(reg) => {
                return Err(CompileError::internal(format!("no register of {class:?} is left")));
            }
            None => spilled.push(reg),
        }
    }
    Ok((Allocation { homes, lifetimes }, spilled))
}
