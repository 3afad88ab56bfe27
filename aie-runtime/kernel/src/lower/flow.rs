//! Slots, branches and early exits.

use std::collections::BTreeMap;

use super::facts::Facts;
use super::item::{Item, Slot};
use super::{Flow, Interrupt, Lowering};
use crate::ir::{Binary, Block, Merged, Op, Statement, Value};

/// A branch of at most so many operations becomes a `Select`, which keeps a loop's body straight.
const MOST_SPECULATED: usize = 12;

/// The end of a function, a loop, a round or a labelled block.
#[derive(Clone, Copy)]
pub(super) struct Target {
    /// A `Bool`: whether the path has gone to this end, or past it.
    pub(super) left: Slot,
    pub(super) result: Slot,
}

/// A block that runs only if no exit was taken. It lasts to the end of its region.
pub(super) struct Guard {
    running: Value,
    scope: Scope,
}

/// The state at the start of a block.
pub(super) struct Scope {
    outer: Block,
    facts: usize,
    journal: usize,
    slots: usize,
}

/// What a block did.
#[derive(Default)]
pub(super) struct Arm {
    pub(super) block: Block,
    /// The last items of the older slots that it wrote.
    pub(super) changes: BTreeMap<Slot, Item>,
}

impl Lowering {
    pub(super) fn slot(&mut self, item: Item) -> Slot {
        self.slots.push(item);
        self.slots.len() - 1
    }

    pub(super) fn set(&mut self, slot: Slot, item: Item) {
        let before = std::mem::replace(&mut self.slots[slot], item);
        self.journal.push((slot, before));
    }

    /// Rust lets a variable be read only where it is set, so no path reaches one that is not.
    pub(super) fn get(&self, slot: Slot) -> Flow<Item> {
        Some(self.slots[slot].clone()).filter(|item| *item != Item::Unset).ok_or(Interrupt::Exit)
    }

    pub(super) fn open(&mut self) -> Scope {
        let outer = self.emit.builder.replace_block(Block::new());
        Scope {
            outer,
            facts: self.emit.mark(),
            journal: self.journal.len(),
            slots: self.slots.len(),
        }
    }

    /// Goes back to the state at the start of the block.
    pub(super) fn close(&mut self, scope: Scope) -> Arm {
        let mut changes = BTreeMap::new();
        for (slot, before) in self.journal.drain(scope.journal..).rev() {
            if slot < scope.slots {
                let after = std::mem::replace(&mut self.slots[slot], before);
                changes.entry(slot).or_insert(after);
            }
        }
        self.emit.forget(scope.facts);
        Arm { block: self.emit.builder.replace_block(scope.outer), changes }
    }

    /// Runs `body` up to its end or an exit, and puts its result in `result`.
    fn region(&mut self, result: Slot, body: impl FnOnce(&mut Self) -> Flow<Item>) -> Flow<()> {
        let guards = self.guards.len();
        match body(self) {
            Ok(item) => self.set(result, item),
            Err(Interrupt::Exit) => {}
            Err(other) => return Err(other),
        }
        for Guard { running, scope } in self.guards.split_off(guards).into_iter().rev() {
            let arm = self.close(scope);
            self.join(running, arm, Arm::default())?;
        }
        Ok(())
    }

    /// Runs `body` as a target of exits.
    pub(super) fn enclose(&mut self, body: impl FnOnce(&mut Self) -> Flow<Item>) -> Flow<Slot> {
        let no = self.emit.boolean(false);
        let target = Target { left: self.slot(Item::Value(no)), result: self.slot(Item::Unset) };
        self.targets.push(target);
        let outcome = self.region(target.result, body);
        self.targets.pop();
        outcome.map(|()| target.result)
    }

    /// The same, and goes on with its result unless an exit went further.
    pub(super) fn target(&mut self, body: impl FnOnce(&mut Self) -> Flow<Item>) -> Flow<Item> {
        let result = self.enclose(body)?;
        self.resume()?;
        self.get(result)
    }

    pub(super) fn exit<T>(&mut self, passed: usize, result: Item) -> Flow<T> {
        let yes = self.emit.boolean(true);
        let left = self.targets[self.targets.len().saturating_sub(passed + 1)..].to_vec();
        left.iter().for_each(|target| self.set(target.left, Item::Value(yes)));
        self.set(left[0].result, result);
        Err(Interrupt::Exit)
    }

    /// Goes on along the paths that have not left the innermost target.
    pub(super) fn resume(&mut self) -> Flow<()> {
        let Some(&Target { left, .. }) = self.targets.last() else { return Ok(()) };
        let has_left = self.value(self.get(left)?)?;
        match self.emit.truth(has_left) {
            Some(true) => return Err(Interrupt::Exit),
            Some(false) => {}
            None => {
                let (running, no) = (self.emit.not(has_left), self.emit.boolean(false));
                let scope = self.open();
                self.guards.push(Guard { running, scope });
                self.emit.assume(running, true);
                self.set(left, Item::Value(no));
            }
        }
        Ok(())
    }

    /// `arm` is called with true and with false, unless the condition is known.
    pub(super) fn branch(
        &mut self,
        condition: Value,
        arm: &mut dyn FnMut(&mut Self, bool) -> Flow<Item>,
    ) -> Flow<Item> {
        if let Some(truth) = self.emit.truth(condition) {
            return arm(self, truth);
        }
        let result = self.slot(Item::Unset);
        let mut run = |truth| {
            let scope = self.open();
            self.emit.assume(condition, truth);
            self.region(result, |this| arm(this, truth))?;
            Ok(self.close(scope))
        };
        let (then, otherwise) = (run(true)?, run(false)?);
        self.join(condition, then, otherwise)?;
        self.resume()?;
        self.get(result)
    }

    fn join(&mut self, condition: Value, then: Arm, otherwise: Arm) -> Flow<()> {
        let statements = || then.block.iter().chain(&otherwise.block);
        let is_speculated = statements().count() <= MOST_SPECULATED
            && statements().all(|(statement, _)| self.is_harmless(statement));
        let (mut first, mut second) = (then.block, otherwise.block);
        if is_speculated {
            let mut block = self.emit.builder.replace_block(Block::new());
            block.extend(first.drain(..).chain(second.drain(..)));
            self.emit.builder.replace_block(block);
        }
        let mut slots: Vec<_> = then.changes.keys().chain(otherwise.changes.keys()).collect();
        slots.sort_unstable();
        slots.dedup();
        let mut merged = Vec::new();
        for &slot in slots {
            let [a, b] = [&then.changes, &otherwise.changes]
                .map(|changes| changes.get(&slot).unwrap_or(&self.slots[slot]).clone());
            let (a, b) = self.reconcile(a, b)?;
            let values: Vec<_> = (a.values().into_iter().zip(b.values()))
                .map(|(then, otherwise)| {
                    let is_constant = |value| self.emit.lanes(value).is_some();
                    if is_speculated
                        || then == otherwise
                        || is_constant(then) && is_constant(otherwise)
                    {
                        return self.emit.select(condition, then, otherwise);
                    }
                    let [a, b, by] =
                        [then, otherwise, condition].map(|v| self.emit.facts[v.index()]);
                    let facts =
                        Facts { sources: a.sources | b.sources | by.sources, ..a.either(b) };
                    let result = self.emit.declare(self.emit.ty(then), facts);
                    merged.push(Merged { then, otherwise, result });
                    result
                })
                .collect();
            self.set(slot, a.with_values(values));
        }
        if !is_speculated {
            let statement = Statement::If { condition, then: first, otherwise: second, merged };
            self.emit.builder.statement(statement);
        }
        Ok(())
    }

    /// Whether it can run where the source would not have run it.
    fn is_harmless(&self, statement: &Statement) -> bool {
        let Statement::Let(_, op) = statement else { return false };
        match *op {
            Op::Load(_) | Op::Binary(Binary::Div | Binary::Rem, ..) => false,
            Op::Binary(Binary::Shl | Binary::Shr, _, bounded)
            | Op::Extract { lane: bounded, .. }
            | Op::Insert { lane: bounded, .. }
            | Op::Narrow { shift: bounded, .. } => self.emit.lanes(bounded).is_some(),
            _ => true,
        }
    }

    /// Two items of one shape, for what a slot holds on two paths.
    pub(super) fn reconcile(&mut self, a: Item, b: Item) -> Flow<(Item, Item)> {
        match (&a, &b) {
            (Item::Unset, _) => Ok((self.zeros_like(&b), b)),
            (_, Item::Unset) => Ok((a.clone(), self.zeros_like(&a))),
            _ if a.has_shape_of(&b) => Ok((a, b)),
            _ => self.fail(
                "which array, variable, iterator or closure is meant here depends on the data; \
                 write the work in each branch, or choose an index into one array",
            ),
        }
    }

    fn zeros_like(&mut self, item: &Item) -> Item {
        let mut zeros = item.clone();
        zeros.visit(&mut |value| *value = self.emit.splat(self.emit.ty(*value), 0));
        zeros
    }
}
