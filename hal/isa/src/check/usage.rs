//! Whether two operations can issue a given number of cycles apart. The assembler spaces code by
//! this, and the checker tests code with it.

use std::cell::OnceCell;
use std::ops::RangeInclusive;

use super::ports::{Hold, holds};
use super::{Level, Rule};
use crate::set::{Clearance, InstructionSet, Limits};
use crate::table::{Operation, Register, Value};
use crate::{Bundle, Generation};

/// What one operation uses, and at which stages.
#[derive(Debug)]
pub(crate) struct Usage {
    pub(crate) operation: Operation,
    generation: Generation,
    level: Level,
    /// Looked up when first needed, since a search for short loops needs none.
    holds: OnceCell<Vec<Hold>>,
    /// How many cycles later than an ordinary access it first and last reaches memory.
    memory: Option<RangeInclusive<i64>>,
    /// For a lock operation, how far a load and a store keep from it.
    guard: Option<&'static [Clearance; 2]>,
    /// The registers that the text names and that it writes, but for pointer updates.
    pub(crate) results: Vec<(&'static Register, i64)>,
}

/// Why two operations cannot issue so close together.
pub(crate) struct Conflict {
    pub(crate) rule: Rule,
    pub(crate) cause: String,
}

/// Whether the stages `later`, of an operation that issues `distance` cycles on, meet `earlier`.
fn meet(earlier: &RangeInclusive<i64>, later: &RangeInclusive<i64>, distance: i64) -> bool {
    *earlier.start() <= later.end() + distance && later.start() + distance <= *earlier.end()
}

impl Usage {
    /// One for each operation of `bundle` that is not a no-op.
    pub(crate) fn of(generation: Generation, bundle: &Bundle, level: Level) -> Vec<Self> {
        let operations = bundle.operations().iter().filter(|operation| !operation.row.is_nop());
        operations.map(|operation| Self::new(generation, operation, level)).collect()
    }

    fn new(generation: Generation, operation: &Operation, level: Level) -> Self {
        let (limits, row) = (InstructionSet::of(generation).limits(level), operation.row);
        let memory = row.memory.and_then(|access| {
            let (read, write) = (access.stages.read, access.stages.write);
            let lateness = |stage| i64::from(stage) - InstructionSet::of(generation).memory_stage;
            Some(lateness(read.or(write)?)..=lateness(write.or(read)?))
        });
        let guard = match row.family {
            "acq.cond" => &limits.conditional_acquire,
            family if family.starts_with("acq") => &limits.acquire,
            _ => &limits.release,
        };
        let results = operation.operands().filter_map(|(operand, value)| match value {
            Value::Register(register) if matches!(operand.name, "d" | "m") => {
                Some((register, operand.stages.write?.into()))
            }
            _ => None,
        });
        Self {
            operation: operation.clone(),
            generation,
            level,
            holds: OnceCell::new(),
            memory,
            guard: row.is_lock().then_some(guard),
            results: results.collect(),
        }
    }

    fn limits(&self) -> &'static Limits {
        InstructionSet::of(self.generation).limits(self.level)
    }

    fn holds(&self) -> &[Hold] {
        self.holds.get_or_init(|| holds(self.generation, &self.operation, self.level))
    }

    /// An index into a lock operation's guards.
    fn access(&self) -> usize {
        self.operation.row.memory.is_some_and(|access| access.stages.write.is_some()).into()
    }

    /// How many cycles after it an operation can still conflict with it.
    pub(crate) fn reach(&self) -> i64 {
        let holds = self.holds().iter().map(|hold| hold.stages.end() - 1);
        let results = self.results.iter().map(|(_, stage)| stage - 1);
        let Limits { acquire, release, between_locks, .. } = self.limits();
        let before = acquire[self.access()].before.max(release[self.access()].before);
        let memory = self.memory.as_ref().map(|late| before + late.end() - 1);
        let guard = self.guard.map(|[load, store]| load.after.max(store.after).max(*between_locks));
        holds.chain(results).chain(memory).chain(guard).max().unwrap_or(0)
    }

    /// What goes wrong if `later` issues `distance` cycles after this. Another operation of the
    /// same bundle is at distance 0.
    pub(crate) fn conflict(&self, later: &Self, distance: i64) -> Option<Conflict> {
        if let Some(least) = self.lock_distance(later, distance) {
            let cause = format!("they must be {least} or more cycles apart");
            return Some(Conflict { rule: Rule::LockDistance, cause });
        }
        for ours in self.holds() {
            let clashes = |theirs: &Hold| {
                ours.resource == theirs.resource
                    && !(ours.is_shared && theirs.is_shared)
                    && meet(&ours.stages, &theirs.stages, distance)
            };
            if later.holds().iter().any(clashes) {
                let cause = format!("both need `{}` in the same cycle", ours.resource);
                return Some(Conflict { rule: Rule::Port, cause });
            }
        }
        self.results.iter().find_map(|(ours, stage)| {
            let same = |theirs: &Register| {
                ours.spans.iter().any(|&span| theirs.spans.iter().any(|other| other.overlaps(span)))
            };
            let mut theirs = later.results.iter();
            theirs.any(|(theirs, other)| *stage == other + distance && same(theirs)).then(|| {
                let cause = format!("both write `{}` in the same cycle", ours.name);
                Conflict { rule: Rule::DoubleWrite, cause }
            })
        })
    }

    /// The least distance that a lock operation needs, if `distance` is too short for it.
    fn lock_distance(&self, later: &Self, distance: i64) -> Option<i64> {
        let least = match (self.guard, &self.memory, later.guard, &later.memory) {
            (Some(_), _, Some(_), _) => self.limits().between_locks,
            (Some(guard), _, _, Some(late)) => guard[later.access()].after - late.start(),
            (_, Some(late), Some(guard), _) => guard[self.access()].before + late.end(),
            _ => return None,
        };
        (distance < least).then_some(least)
    }
}

/// The first two operations of one bundle that conflict, and why.
pub(crate) fn within(usages: &[Usage]) -> Option<(&Usage, &Usage, Conflict)> {
    usages.iter().enumerate().find_map(|(index, first)| {
        usages[index + 1..].iter().find_map(|second| {
            Some((first, second, first.conflict(second, 0).or_else(|| second.conflict(first, 0))?))
        })
    })
}
