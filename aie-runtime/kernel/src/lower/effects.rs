//! What an expression changes, for the places where the order of evaluation would show.

use super::item::{Item, Slot};
use super::size::Need;
use super::{Flow, Lowering};
use crate::syntax::{Expr, Operator};

/// Changes to what was there before.
pub(super) struct Effects {
    slots: Vec<Slot>,
    has_stored: bool,
}

impl Effects {
    pub(super) fn is_empty(&self) -> bool {
        self.slots.is_empty() && !self.has_stored
    }
}

impl Lowering {
    pub(super) fn watch<T>(
        &mut self,
        run: impl FnOnce(&mut Self) -> Flow<T>,
    ) -> Flow<(T, Effects)> {
        let (journal, slots, stores) = (self.journal.len(), self.slots.len(), self.stores.len());
        let buffers = self.emit.builder.function().buffers.len();
        let result = run(self)?;
        let is_exit = |slot| self.targets.iter().any(|to| to.left == slot || to.result == slot);
        let written = self.journal[journal..].iter().map(|&(slot, _)| slot);
        let slots = written.filter(|&slot| slot < slots && !is_exit(slot)).collect();
        let has_stored = self.stores[stores..].iter().any(|buffer| buffer.index() < buffers);
        Ok((result, Effects { slots, has_stored }))
    }

    /// `to += by` and its like. Which side Rust evaluates first depends on their types, and on
    /// whether those are generic, so neither may change the other.
    pub(super) fn update(
        &mut self,
        operator: Operator,
        fact: usize,
        to: &'static Expr,
        by: &'static Expr,
    ) -> Flow<()> {
        let size = self.size_type(fact);
        let is_mask = operator == Operator::BitAnd && size.is_some_and(|t| !t.element.is_signed());
        let need = if is_mask { Need::LowBits } else { Need::All };
        let (operand, right) = self.watch(|this| this.operand(by, need))?;
        let (place, left) = self.watch(|this| this.place(to))?;
        if !(self.is_same_place(to, &right) && self.is_same_number(by, &left)) {
            return self.fail(
                "one side of this assignment may change the other; write a `let` for that side first",
            );
        }
        let before = self.value(Item::Reference(place.clone()))?;
        let after = match size {
            Some(_) => self.size_operator(operator, before, operand, Need::All)?,
            None => self.operator(operator, before, operand)?,
        };
        self.write(&place, Item::Value(after))
    }

    fn is_same_place(&self, expr: &Expr, effects: &Effects) -> bool {
        match *expr {
            _ if effects.is_empty() => true,
            Expr::At(_, inner) | Expr::Field(inner, _) | Expr::Dereference(inner) => {
                self.is_same_place(inner, effects)
            }
            Expr::Index(array, index) => {
                self.is_same_place(array, effects) && self.is_same_number(index, effects)
            }
            Expr::Local(local) => {
                let slot = self.frames[self.frame].locals[local];
                matches!(self.slots[slot], Item::Value(_)) || !effects.slots.contains(&slot)
            }
            _ => false,
        }
    }

    fn is_same_number(&self, expr: &Expr, effects: &Effects) -> bool {
        match *expr {
            _ if effects.is_empty() => true,
            Expr::Literal(..) | Expr::Constant(_) => true,
            Expr::At(_, inner) | Expr::Size(_, inner) | Expr::Method("as", _, [inner]) => {
                self.is_same_number(inner, effects)
            }
            Expr::Binary(_, a, b) => [a, b].iter().all(|side| self.is_same_number(side, effects)),
            Expr::Local(local) => {
                let slot = self.frames[self.frame].locals[local];
                matches!(self.slots[slot], Item::Value(_)) && !effects.slots.contains(&slot)
            }
            _ => false,
        }
    }
}
