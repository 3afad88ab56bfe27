//! Chooses registers again for the values that live within one round of a scheduled loop.
//!
//! A value holds its register only from the cycle in which it lands to its last read, and those
//! cycles repeat with the loop. So this colours arcs of a circle.

use std::collections::BTreeMap;

use aie_isa::table::Register;

use super::modulo::Placement;
use super::op::Op;
use crate::machine::{Function, Reg};
use crate::target::{Class, HALF_BYTES, Target, UNITS};

/// In how many places the circle is cut, at most.
const CUTS: usize = 6;

/// For each unit of a value's register, the first and the last cycle in which it holds the value.
type Arcs = Vec<Option<[i32; 2]>>;

fn arcs(
    ops: &[Op],
    placements: &[Placement],
    is_free: impl Fn(Reg) -> bool,
) -> BTreeMap<Reg, Arcs> {
    let mut values: BTreeMap<Reg, Arcs> = BTreeMap::new();
    // Writes come first, since a read of a part that nothing writes holds nothing.
    for is_write in [true, false] {
        for (op, Placement { time, .. }) in ops.iter().zip(placements) {
            for operand in &op.uses {
                let Some(part) = operand.part.filter(|part| is_free(part.reg)) else { continue };
                let [first, last] = match (is_write, operand.write, operand.read) {
                    (true, Some(stage), _) => {
                        [time + stage - i32::from(operand.is_bypassed), time + stage]
                    }
                    (false, _, Some(stage)) => [i32::MAX, time + stage - 1],
                    _ => continue,
                };
                let start =
                    (part.start / if part.bytes < HALF_BYTES { 4 } else { HALF_BYTES }) as usize;
                let (arcs, end) =
                    (values.entry(part.reg).or_default(), start + operand.units.len());
                arcs.resize(end.max(arcs.len()), None);
                for arc in arcs[start..end].iter_mut().filter(|arc| is_write || arc.is_some()) {
                    *arc =
                        Some(arc.map_or([first, last], |it| [it[0].min(first), it[1].max(last)]));
                }
            }
        }
    }
    values
}

/// From where in a round, and for how many cycles.
#[derive(Clone, Copy)]
struct Stay {
    start: i32,
    cycles: i32,
}

struct Value {
    reg: Reg,
    registers: Vec<&'static Register>,
    /// By unit of its register, and over all of those.
    stays: Vec<Option<Stay>>,
    whole: Stay,
}

/// A register for each value for which `is_free` holds, from the units that are not `is_taken`.
pub(super) fn colour(
    function: &Function,
    (ops, placements, interval): (&[Op], &[Placement], i32),
    is_taken: &[bool; UNITS],
    is_free: impl Fn(Reg) -> bool,
) -> Option<BTreeMap<Reg, &'static Register>> {
    let target = function.target;
    let stay = |[first, last]: [i32; 2]| Stay {
        start: first.rem_euclid(interval),
        cycles: (last - first + 1).min(interval),
    };
    // Each register file is a problem of its own.
    let mut files: [Vec<Value>; 3] = Default::default();
    for (reg, arcs) in arcs(ops, placements, is_free) {
        let class = function.class(reg);
        let whole =
            arcs.iter().flatten().copied().reduce(|a, b| [a[0].min(b[0]), a[1].max(b[1])])?;
        let registers = target.registers(class).iter().copied();
        let registers =
            registers.filter(|it| !is_taken[target.units(it)].contains(&true)).collect();
        let file = match class {
            Class::Vector => 0,
            Class::Sums | Class::FloatSums => 1,
            _ => 2,
        };
        files[file].push(Value {
            reg,
            registers,
            stays: arcs.into_iter().map(|it| it.map(stay)).collect(),
            whole: stay(whole),
        });
    }
    let mut homes = BTreeMap::new();
    for values in files.iter_mut().filter(|values| !values.is_empty()) {
        // Cutting the circle in another place gives another chance.
        let cuts = (0..interval).step_by((interval as usize).div_ceil(CUTS));
        let mut cuts = cuts.take(if has_room(target, values, interval) { CUTS } else { 0 });
        homes.extend(cuts.find_map(|cut| colour_from(target, values, interval, cut))?);
    }
    Some(homes)
}

/// Whether no cycle has more values than there are units for.
fn has_room(target: &Target, values: &[Value], interval: i32) -> bool {
    let (mut loads, mut is_usable) = (vec![0; interval as usize], [false; UNITS]);
    for value in values {
        value.registers.iter().for_each(|it| is_usable[target.units(it)].fill(true));
        for Stay { start, cycles } in value.stays.iter().flatten() {
            (*start..start + cycles).for_each(|it| loads[(it % interval) as usize] += 1);
        }
    }
    loads.into_iter().max() <= Some(is_usable.into_iter().filter(|&it| it).count())
}

/// Takes the values in the order of their starts after `cut`, but first those that cross it.
fn colour_from(
    target: &Target,
    values: &mut [Value],
    interval: i32,
    cut: i32,
) -> Option<Vec<(Reg, &'static Register)>> {
    let after =
        |time: i32, other: i32| if time < other { time - other + interval } else { time - other };
    values.sort_by_key(|value| {
        let start = after(value.whole.start, cut);
        (value.registers.len(), start + value.whole.cycles <= interval, start, value.reg)
    });
    let mut tenants: Vec<Vec<Stay>> = vec![Vec::new(); UNITS];
    let home = |value: &Value| {
        let places = |it: &Register| {
            target.units(it).zip(&value.stays).filter_map(|(unit, stay)| Some((unit, (*stay)?)))
        };
        // The least gap before it leaves the longest gaps for others. There is none if it does not fit.
        let gap = |register: &Register| {
            let mut least = interval;
            for (unit, ours) in places(register) {
                for theirs in &tenants[unit] {
                    let gap = after(ours.start, theirs.start) - theirs.cycles;
                    if gap < 0 || after(theirs.start, ours.start) < ours.cycles {
                        return None;
                    }
                    least = least.min(gap);
                }
            }
            Some(least)
        };
        let fitting = value.registers.iter().filter_map(|&it| Some((gap(it)?, it)));
        let (_, home) = fitting.min_by_key(|(gap, _)| *gap)?;
        places(home).for_each(|(unit, stay)| tenants[unit].push(stay));
        Some((value.reg, home))
    };
    values.iter().map(home).collect()
}
