//! The methods that run an iterator to its end.

use super::item::{Item, UNIT};
use super::sequence::Sequence;
use super::{Flow, Lowering};
use crate::ir::{Binary, Comparison, Element, lane};
use crate::syntax::Layout;

impl Lowering {
    pub(super) fn consume(
        &mut self,
        name: &str,
        all: &Sequence,
        arguments: &[Item],
        result: Option<&Layout>,
    ) -> Flow<Item> {
        match (name, arguments, result) {
            ("for_each", [closure], _) => {
                self.fold(all, 0, UNIT, |this, _, item| this.apply(closure.clone(), vec![item]))
            }
            ("fold", [start, closure], _) => {
                self.fold(all, 0, start.clone(), |this, total, item| {
                    this.apply(closure.clone(), vec![total, item])
                })
            }
            ("sum" | "product", [], Some(&Layout::Value(ty))) => {
                let (op, start) = if name == "sum" { (Binary::Add, 0) } else { (Binary::Mul, 1) };
                let start = self.emit.constant(
                    ty,
                    vec![lane::convert(Element::U8, ty.element, start); ty.lanes as usize],
                );
                self.fold(all, 0, Item::Value(start), |this, total, item| {
                    this.combine(op, total, item)
                })
            }
            ("count", [], _) => {
                let [zero, one] = [0, 1].map(|n| Item::Value(self.emit.index(n)));
                self.fold(all, 0, zero, |this, total, _| {
                    this.combine(Binary::Add, total, one.clone())
                })
            }
            // These are `min().unwrap()` and `max().unwrap()`.
            ("least" | "greatest", [], _) => {
                let (op, zero) =
                    (if name == "least" { Binary::Min } else { Binary::Max }, self.emit.index(0));
                let has_items = self.emit.compare(Comparison::Lt, zero, all.count);
                self.check(has_items, |_| format!("an empty iterator has no {name} item"))?;
                let first = self.nth(all, zero).and_then(|first| self.value(first))?;
                self.fold(all, 1, Item::Value(first), |this, total, item| {
                    this.combine(op, total, item)
                })
            }
            ("any" | "all", [closure], _) => {
                let sought = name == "any";
                let [found, otherwise] =
                    [sought, !sought].map(|it| Item::Value(self.emit.boolean(it)));
                let answer = self.temporary(otherwise);
                self.repeat(Some(all.count), false, &mut |this, index| {
                    let item = this.nth(all, index)?;
                    let holds =
                        this.apply(closure.clone(), vec![item]).and_then(|it| this.value(it))?;
                    this.branch(holds, &mut |this, holds| match holds == sought {
                        true => {
                            this.write(&answer, found.clone()).and_then(|()| this.exit(1, UNIT))
                        }
                        false => Ok(UNIT),
                    })
                })?;
                self.read(&answer)
            }
            _ => self.unknown_method(name),
        }
    }

    fn combine(&mut self, op: Binary, a: Item, b: Item) -> Flow<Item> {
        let (a, b) = (self.value(a)?, self.value(b)?);
        self.arithmetic(op, a, b).map(Item::Value)
    }

    /// Folds the items from `first` on.
    pub(super) fn fold(
        &mut self,
        all: &Sequence,
        first: i128,
        start: Item,
        mut step: impl FnMut(&mut Self, Item, Item) -> Flow<Item>,
    ) -> Flow<Item> {
        let (start, count) = (self.writable(start)?, self.emit.with(Binary::Sub, all.count, first));
        let total = self.temporary(start);
        self.repeat(Some(count), false, &mut |this, index| {
            let index = this.emit.with(Binary::Add, index, first);
            let (item, so_far) = (this.nth(all, index)?, this.read(&total)?);
            step(this, so_far, item).and_then(|next| this.write(&total, next)).map(|()| UNIT)
        })?;
        self.read(&total)
    }
}
