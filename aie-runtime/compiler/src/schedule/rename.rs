//! Chooses registers again for the values that live within one round of a scheduled loop.
//!
//! A value holds its register only from the cycle in which it lands to its last read, and those
//! cycles repeat with the loop. So this colours arcs of a circle.

use std::collections::BTreeMap;

use aie_isa::table::Register;

use super::modulo::Placement;
use super::op::Op;
use crate::machine::{Function, Reg};
use crate::target::{HALF_BYTES, UNITS};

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

/// A register for each value for which `is_free` holds, from the units that are not `is_taken`.
pub(super) fn colour(
    function: &Function,
    (ops, placements, interval): (&[Op], &[Placement], i32),
    is_taken: &[bool; UNITS],
    is_free: impl Fn(Reg) -> bool,
) -> Option<BTreeMap<Reg, &'static Register>> {
    let target = function.target;
    let mut values: Vec<(Reg, Arcs)> = arcs(ops, placements, is_free).into_iter().collect();
    let span = |arcs: &Arcs| {
        arcs.iter()
            .flatten()
            .fold([i32::MAX, i32::MIN], |all, it| [all[0].min(it[0]), all[1].max(it[1])])
    };
    let cycles = |[first, last]: [i32; 2]| {
        (first..=last.min(first + interval - 1)).map(move |it| it.rem_euclid(interval) as usize)
    };
    // Cutting the circle in another place gives another chance.
    (0..interval).step_by((interval as usize).div_ceil(4)).find_map(|cut| {
        values.sort_by_cached_key(|(reg, arcs)| {
            let [first, last] = span(arcs);
            let start = (first - cut).rem_euclid(interval);
            let crosses_cut = start + last.saturating_sub(first) >= interval;
            (target.registers(function.class(*reg)).len(), !crosses_cut, start)
        });
        let mut is_busy = vec![false; UNITS * interval as usize];
        let homes = values.iter().map(|(reg, arcs)| {
            let places = |register: &Register| {
                let units = target.units(register).zip(arcs);
                units.filter_map(|(unit, arc)| Some((unit * interval as usize, (*arc)?)))
            };
            let fits = |register: &&Register| {
                !is_taken[target.units(register)].contains(&true)
                    && places(register).all(|(row, arc)| cycles(arc).all(|it| !is_busy[row + it]))
            };
            // The least gap before it leaves the longest gaps for others.
            let gap = |register: &&Register| {
                let gaps = places(register).map(|(row, [first, _])| {
                    let before = (1..interval).map(|back| (first - back).rem_euclid(interval));
                    before.take_while(|&it| !is_busy[row + it as usize]).count()
                });
                gaps.min()
            };
            let home = target
                .registers(function.class(*reg))
                .iter()
                .copied()
                .filter(fits)
                .min_by_key(gap)?;
            places(home).for_each(|(row, arc)| cycles(arc).for_each(|it| is_busy[row + it] = true));
            Some((*reg, home))
        });
        homes.collect()
    })
}
