//! Decides what becomes of a counted loop: unrolled in whole or in part, joined with the loop
//! within it, or left as it is.
//!
//! Only an innermost loop can be pipelined, and each start of one costs the length of its pipeline.
//! So the aim is a few long innermost loops, with enough work in a round to fill the slots.

use aie_kernel::ir::{self, Carried, Location, Op, Statement};

use super::control::{Home, Rounds};
use super::emitter::Counters;
use super::vector::Val;
use super::word::Word;
use super::{Goal, Lowering, MOST_STATEMENTS};
use crate::machine::{Inst, Kind};
use crate::target::Class;

/// Sizes in operations. A round up to this is short beside the start of a loop.
const SHORT_ROUND: u32 = 48;
/// What a loop within another may grow to, and any other.
const UNROLLED_INNER: u32 = 320;
const UNROLLED_OUTER: u32 = 16;
/// A round is doubled until it is larger than this.
const TINY_ROUND: u32 = 4;
/// A loop whose count is not known gets a second, pipelined form for counts from this up.
const MANY_ROUNDS: u32 = 12;

pub(super) struct For<'a> {
    pub(super) count: ir::Value,
    pub(super) index: ir::Value,
    pub(super) carried: &'a [Carried],
    pub(super) body: &'a [(Statement, Location)],
}

/// What lowering a loop's body once has shown.
#[derive(Clone)]
pub(super) struct Trial {
    /// Its operations, unless it has a branch or a loop.
    size: Option<u32>,
    /// Where a round leaves the variables.
    homes: Vec<Home>,
}

impl Lowering<'_> {
    fn one_round(&self, source: &For<'_>, index: Word, current: Vec<Val>) -> Vec<Val> {
        if self.statements.get() > MOST_STATEMENTS {
            return current;
        }
        self.set(source.index, Val::Scalar(index));
        self.set_all(source.carried.iter().map(|it| it.current), current);
        self.block(source.body);
        self.get_all(source.carried.iter().map(|it| it.next))
    }

    /// So many rounds in a row, from the index `first` on.
    fn rounds(&self, source: &For<'_>, first: Word, count: u32, current: Vec<Val>) -> Vec<Val> {
        (0..count)
            .fold(current, |current, it| self.one_round(source, first.plus(it as i32), current))
    }

    fn trial(&self, source: &For<'_>, initial: &[Val]) -> Trial {
        if let Some(trial) = self.trials.borrow().get(&source.index) {
            return trial.clone();
        }
        let emitter = &self.emitter;
        let mut trial =
            Trial { size: None, homes: initial.iter().map(|it| emitter.home_of(it)).collect() };
        // A second try tells the size without the moves that the first homes needed.
        for _ in 0..2 {
            let homes = std::mem::take(&mut trial.homes);
            let variables: Vec<_> = initial
                .iter()
                .zip(&homes)
                .map(|(it, &home)| emitter.variable(it.ty(), home))
                .collect();
            let body = |index, current| self.one_round(source, index, current);
            let (code, next) = emitter.round(emitter.reg(Class::Word), &variables, true, &body);
            trial.size = code.iter().all(Inst::is_straight).then(|| size(&code));
            trial.homes = next.iter().map(|it| emitter.home_of(it)).collect();
            if trial.homes == homes || trial.size.is_none() {
                break;
            }
        }
        self.trials.borrow_mut().insert(source.index, trial.clone());
        trial
    }

    pub(super) fn counted(&self, source: &For<'_>) {
        let (emitter, count) = (&self.emitter, self.get(source.count).word());
        let initial = self.get_all(source.carried.iter().map(|it| it.initial));
        let results = match count.known().map(|it| it as u32) {
            Some(count @ 0..2) => self.rounds(source, 0.into(), count, initial),
            Some(count) => self.with_known_count(source, count, initial),
            None => {
                let Trial { size, homes } = self.trial(source, &initial);
                let variables = emitter.variables(&initial, &homes);
                let body = |index, current| self.one_round(source, index, current);
                let mut few = count;
                if self.emitter.goal == Goal::Speed
                    && size.is_some_and(|size| size <= 2 * SHORT_ROUND)
                {
                    let many = emitter.select(emitter.ltu(count, MANY_ROUNDS as i32), 0, count);
                    few = emitter.sub(count, many);
                    emitter.repeat(
                        Rounds { count: many, least: MANY_ROUNDS, is_written: true },
                        &variables,
                        true,
                        &body,
                    );
                }
                emitter.repeat(few.into(), &variables, size.is_some(), &body);
                emitter.all_current(&variables)
            }
        };
        self.set_all(source.carried.iter().map(|it| it.result), results);
    }

    /// Whether a loop of `count` rounds of `size` operations is better without the loop.
    fn unrolls(&self, count: u32, size: u32, is_inner: bool) -> bool {
        let is_worthwhile = is_inner && self.emitter.goal == Goal::Speed && size <= SHORT_ROUND;
        count.saturating_mul(size.max(1))
            <= if is_worthwhile { UNROLLED_INNER } else { UNROLLED_OUTER }
    }

    fn with_known_count(&self, source: &For<'_>, count: u32, initial: Vec<Val>) -> Vec<Val> {
        let emitter = &self.emitter;
        let Trial { size, homes } = self.trial(source, &initial);
        if size.is_some_and(|size| self.unrolls(count, size, emitter.is_in_loop())) {
            return self.rounds(source, 0.into(), count, initial);
        }
        if self.join(source, count).is_some() {
            return initial;
        }
        let mut factor = 1;
        while size.is_some_and(|size| size.max(1) * factor <= TINY_ROUND) && count / factor >= 16 {
            factor *= 2;
        }
        let variables = emitter.variables(&initial, &homes);
        let body = |index, current| {
            self.rounds(source, emitter.scaled(index, factor as i32), factor, current)
        };
        emitter.repeat(
            Word::from((count / factor) as i32).into(),
            &variables,
            size.is_some(),
            &body,
        );
        let done = count - count % factor;
        self.rounds(source, (done as i32).into(), count - done, emitter.all_current(&variables))
    }

    /// Makes one loop of `outer` and the loop within it, if it does nothing else but work out indices.
    fn join(&self, outer: &For<'_>, outer_count: u32) -> Option<()> {
        let ((Statement::For { count, index, carried, body }, location), before) =
            outer.body.split_last()?
        else {
            return None;
        };
        let inner = For { count: *count, index: *index, carried, body };
        let is_arithmetic = |statement: &Statement| match statement {
            Statement::Let(_, Op::Constant(_)) => true,
            Statement::Let(value, op) => {
                self.source.type_of(*value).is_scalar() && !matches!(op, Op::Load(_))
            }
            _ => false,
        };
        let inner_count = self.get(inner.count).word().known()? as u32;
        let total = outer_count.checked_mul(inner_count).filter(|_| inner_count > 1)?;
        let size = self.trials.borrow().get(&inner.index)?.size?;
        let is_plain = outer.carried.is_empty()
            && carried.is_empty()
            && before.iter().all(|it| is_arithmetic(&it.0));
        if !is_plain || size <= SHORT_ROUND || !self.is_fixed(inner.count, outer) {
            return None;
        }
        let emitter = &self.emitter;
        self.go_to(*location);
        emitter.repeat(Word::from(total as i32).into(), &[], true, &|index, _| {
            let [slow, _] = emitter.divide(index, (inner_count as i32).into(), false);
            if let Some(counters) = emitter.counters() {
                emitter
                    .set_counters(Counters { outer: Some(emitter.in_register(slow)), ..counters });
            }
            self.set(outer.index, Val::Scalar(slow));
            self.block(before);
            let fast =
                emitter.sum(index, emitter.scaled(slow, (inner_count as i32).wrapping_neg()));
            self.one_round(&inner, fast, Vec::new())
        });
        Some(())
    }

    /// Whether `value` is the same in each round of `source`, by being a constant or from outside.
    fn is_fixed(&self, value: ir::Value, source: &For<'_>) -> bool {
        let computes = |(statement, _): &(Statement, Location)| matches!(statement, Statement::Let(it, op) if *it == value && !matches!(op, Op::Constant(_)));
        value != source.index && !source.body.iter().any(computes)
    }
}

/// How many operations of a round count, leaving out those that nothing in it needs.
fn size(code: &[Inst]) -> u32 {
    let mut needed = std::collections::HashSet::new();
    let counts = |inst: &&Inst| {
        let is_live = inst.kind == Kind::Copy
            || inst.access.is_some_and(|access| access.is_store)
            || inst.written().any(|reg| needed.contains(&reg));
        if is_live {
            needed.extend(inst.read().chain(inst.access.and_then(|access| access.root)));
        }
        is_live && inst.kind != Kind::Copy
    };
    code.iter().rev().filter(counts).count() as u32
}
