//! Loops: finding what they carry, and unrolling them.

use super::facts::Facts;
use super::flow::Arm;
use super::item::{Item, Slot, UNIT};
use super::{Flow, Interrupt, Lowering};
use crate::ir::{Binary, Carried, Comparison, Statement, Type, Value};

/// Loops are unrolled unasked into at most so many copies of a body.
const MOST_COPIES: u32 = 64;
/// [`Facts::sources`] has a bit for each depth.
const DEEPEST: usize = 32;

/// One round, given its number.
pub(super) type Round<'a> = &'a mut dyn FnMut(&mut Lowering, Value) -> Flow<Item>;

/// A value in a slot that a loop is known to change.
struct Variable {
    slot: Slot,
    /// Its place among the slot's values.
    position: usize,
    /// The low bits that have been zeros in every round so far.
    zeros: u32,
}

/// One run of a loop's body.
struct Trial {
    arm: Arm,
    index: Value,
    /// Each variable at the start of the round.
    current: Vec<Value>,
    /// The next index and whether to go on, unless the loop is a plain counted one.
    test: Option<(Value, Value)>,
}

impl Lowering {
    /// A loop of `count` rounds, or with no end but its exits.
    pub(super) fn repeat(
        &mut self,
        count: Option<Value>,
        unroll: bool,
        round: Round,
    ) -> Flow<Item> {
        let rounds = count.and_then(|count| self.emit.integer(count)).map(|n| n as u32);
        if unroll && rounds.is_none() {
            let count = count.map_or(Ok(None), |count| self.known(count))?;
            if count.is_none() {
                return self.fail("only a loop with a constant number of rounds can be unrolled");
            }
        }
        self.target(|this| {
            if !unroll && rounds.is_none_or(|rounds| rounds > 1) {
                let depth = this.loops.len();
                match this.rolled(count, false, round) {
                    Err(Interrupt::Unroll(wanted)) if wanted == depth => {}
                    outcome => return outcome,
                }
            }
            for index in 0..rounds.unwrap_or(0) {
                let index = this.emit.index(index);
                this.enclose(|this| round(this, index))?;
                this.resume()?;
            }
            Ok(UNIT)
        })
    }

    /// The value of an integer. If it varies only with short loops, those are unrolled first.
    pub(super) fn known(&self, value: Value) -> Flow<Option<i128>> {
        let sources = self.emit.facts[value.index()].sources;
        if self.emit.integer(value).is_some() || sources & Facts::DATA != 0 {
            return Ok(self.emit.integer(value));
        }
        let depths = (0..self.loops.len()).filter(|depth| sources >> depth & 1 == 1);
        let copies =
            depths.clone().try_fold(1u32, |all, depth| all.checked_mul(self.loops[depth]?));
        match depths.min() {
            Some(depth) if copies.is_some_and(|n| n <= MOST_COPIES) => {
                Err(Interrupt::Unroll(depth))
            }
            _ => Ok(None),
        }
    }

    /// The same for a number that a core's instruction must hold.
    pub(super) fn required(&self, value: Value, what: &str) -> Flow<u32> {
        let reason = || format!("{what} must be a constant, or the index of a short `for` loop");
        self.known(value)?.map_or_else(|| self.fail(reason()), |known| Ok(known as u32))
    }

    /// `has_rounds` says that the count has been tested.
    fn rolled(&mut self, count: Option<Value>, has_rounds: bool, round: Round) -> Flow<Item> {
        if self.loops.len() == DEEPEST {
            return self.fail(format!("loops nest at most {DEEPEST} deep"));
        }
        let mut variables = Vec::new();
        let trial = loop {
            let trial = self.trial(count, &variables, round)?;
            if let (Some(count), Some(_), false) = (count, trial.test, has_rounds) {
                // A loop that can end early tests at its end, so it needs a test before it too.
                let zero = self.emit.index(0);
                let some = self.emit.compare(Comparison::Lt, zero, count);
                if self.emit.truth(some).is_none() {
                    return self.branch(some, &mut |this, some| {
                        if some { this.rolled(Some(count), true, round) } else { Ok(UNIT) }
                    });
                }
            }
            if !self.learn(&mut variables, &trial.arm)? {
                break trial;
            }
        };

        let mut carried = Vec::new();
        for (&Variable { slot, position, zeros }, &current) in variables.iter().zip(&trial.current)
        {
            let ty = self.emit.ty(current);
            let result = self.emit.declare(ty, Facts { zeros, ..Facts::any(ty, Facts::DATA) });
            let initial = self.replace_value(slot, position, result);
            let next = trial.arm.changes[&slot].values()[position];
            carried.push(Carried { initial, current, next, result });
        }
        let (body, index) = (trial.arm.block, trial.index);
        let statement = match (count, trial.test) {
            (_, Some((next, repeat))) => {
                let initial = self.emit.index(0);
                let result = self.emit.declare(Type::U32, Facts::any(Type::U32, Facts::DATA));
                carried.push(Carried { initial, current: index, next, result });
                Statement::Loop { carried, body, repeat }
            }
            (count, None) => Statement::For { count: count.unwrap_or(index), index, carried, body },
        };
        self.emit.builder.statement(statement);
        // An endless loop has only the results of its exits.
        if count.is_some() { Ok(UNIT) } else { Err(Interrupt::Exit) }
    }

    fn trial(&mut self, count: Option<Value>, variables: &[Variable], round: Round) -> Flow<Trial> {
        let (sources, guards, scope) = (1 << self.loops.len(), self.guards.len(), self.open());
        let index = self.emit.declare(Type::U32, Facts::any(Type::U32, sources));
        if let Some(count) = count {
            let greatest = (self.emit.facts[count.index()].greatest - 1).max(1);
            self.emit.facts[index.index()].greatest = greatest;
            self.emit.assume_order(Comparison::Lt, index, count);
        }
        let mut current = Vec::new();
        for &Variable { slot, position, zeros } in variables {
            let initial = self.slots[slot].values()[position];
            let (ty, from) = (self.emit.ty(initial), self.emit.facts[initial.index()].sources);
            current.push(self.emit.declare(ty, Facts { zeros, ..Facts::any(ty, sources | from) }));
            self.replace_value(slot, position, current[current.len() - 1]);
        }
        self.loops.push(count.and_then(|count| self.emit.integer(count)).map(|n| n as u32));
        let outcome = self.enclose(|this| round(this, index));
        self.loops.pop();
        self.guards.truncate(guards);

        let left = self.targets[self.targets.len() - 1].left;
        let test = outcome.and_then(|_| {
            let has_left = self.value(self.get(left)?)?;
            if count.is_some() && self.emit.truth(has_left) == Some(false) {
                return Ok(None);
            }
            let (next, mut repeat) =
                (self.emit.with(Binary::Add, index, 1), self.emit.not(has_left));
            if let Some(count) = count {
                let more = self.emit.compare(Comparison::Lt, next, count);
                repeat = self.emit.binary(Binary::And, repeat, more);
            }
            Ok(Some((next, repeat)))
        });
        let mut arm = self.close(scope);
        arm.changes.remove(&left);
        Ok(Trial { arm, index, current, test: test? })
    }

    /// Adds what a round changed to `variables`, and says whether any of it was news.
    fn learn(&mut self, variables: &mut Vec<Variable>, round: &Arm) -> Flow<bool> {
        let mut is_news = false;
        for (&slot, after) in &round.changes {
            let (before, after) = self.reconcile(self.slots[slot].clone(), after.clone())?;
            if self.slots[slot] == Item::Unset {
                self.set(slot, before.clone());
            }
            for (position, (a, b)) in before.values().into_iter().zip(after.values()).enumerate() {
                let zeros = self.emit.facts[a.index()].either(self.emit.facts[b.index()]).zeros;
                match variables.iter_mut().find(|v| (v.slot, v.position) == (slot, position)) {
                    Some(variable) if zeros < variable.zeros => variable.zeros = zeros,
                    None if a != b => variables.push(Variable { slot, position, zeros }),
                    _ => continue,
                }
                is_news = true;
            }
        }
        Ok(is_news)
    }

    /// Gives the value that was there.
    fn replace_value(&mut self, slot: Slot, position: usize, value: Value) -> Value {
        let mut values = self.slots[slot].values();
        let before = std::mem::replace(&mut values[position], value);
        self.set(slot, self.slots[slot].with_values(values));
        before
    }
}
