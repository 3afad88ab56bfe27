//! What the loops of a kernel cost.

use std::fmt;
use std::ops::Range;

use crate::machine::Arg;
use crate::object::Unit;

/// How one loop came out. Unrolling may have made several rounds of the source into one.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LoopReport {
    /// The file of its source.
    pub file: String,
    /// The line of its source.
    pub line: u32,
    /// How many rounds it has, if that is a constant.
    pub rounds: Option<u32>,
    /// The cycles from the start of one round to that of the next, counted as for
    /// [`Compiled::cycles`](crate::Compiled::cycles).
    pub cycles: u32,
    /// The fewest cycles that any schedule of its operations could take. Only a hardware loop has
    /// one: a loop with no branch, check or other loop inside.
    pub bound: Option<u32>,
    /// What sets that bound, or why there is none.
    pub limit: String,
    /// How many rounds are under way at once.
    pub overlap: u32,
}

impl fmt::Display for LoopReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { file, line, rounds, cycles, bound, limit, overlap } = self;
        let rounds = rounds.map_or(String::new(), |rounds| format!("{rounds} "));
        write!(f, "{file}:{line}: {rounds}rounds of {cycles} cycles, ")?;
        match bound {
            Some(bound) => write!(f, "{overlap} under way at once; {limit} needs {bound}"),
            None => write!(f, "one after another because of {limit}"),
        }
    }
}

/// The cycles of a call of `kernel`, and the loops that its source has.
pub(crate) fn summarise(kernel: &Unit, routines: &[Unit]) -> (u64, Vec<LoopReport>) {
    let mut loops = Vec::from_iter(kernel.schedule.bodies.iter().filter(|it| it.note.is_written));
    loops.sort_by_key(|it| it.bundles.start);
    let reports = loops.into_iter().map(|body| {
        let (file, line) = &kernel.function.lines[body.line as usize];
        let (bound, limit) = body.bound.clone().unzip();
        LoopReport {
            file: file.to_string(),
            line: *line,
            rounds: body.note.rounds,
            cycles: cycles(kernel, routines, &body.bundles).try_into().unwrap_or(u32::MAX),
            bound,
            limit: limit.unwrap_or_else(|| "a branch, a check or a loop inside".into()),
            overlap: body.overlap,
        }
    });
    (total(kernel, routines), reports.collect())
}

fn total(unit: &Unit, routines: &[Unit]) -> u64 {
    cycles(unit, routines, &(0..unit.schedule.bundles.len()))
}

/// The cycles for one pass through `bundles`, with all rounds of the loops within.
fn cycles(unit: &Unit, routines: &[Unit], bundles: &Range<usize>) -> u64 {
    let within = Vec::from_iter(unit.schedule.bodies.iter().filter(|it| {
        bundles.start <= it.bundles.start && it.bundles.end <= bundles.end && it.bundles != *bundles
    }));
    let of_bundle = |at: usize| {
        let called = unit.schedule.bundles[at].iter().filter_map(|slot| match slot.address? {
            Arg::Routine(routine) => routines.iter().find(|it| it.routine == Some(routine)),
            _ => None,
        });
        let once = 1 + called.map(|routine| total(routine, &[])).sum::<u64>();
        let around = within.iter().filter(|it| it.bundles.contains(&at));
        around.fold(once, |all, body| all.saturating_mul(body.runs().into()))
    };
    bundles.clone().map(of_bundle).fold(0, u64::saturating_add)
}
