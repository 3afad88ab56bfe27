//! Binding and matching.

use super::item::Item;
use super::{Flow, Lowering};
use crate::ir::{Binary, Comparison, Value, lane};
use crate::syntax::{Constant, Expr, Fact, Pattern};

impl Lowering {
    /// Binds the pattern's variables, and gives the condition that it matches.
    pub(super) fn bind(&mut self, pattern: &Pattern, item: Item) -> Flow<Value> {
        let mut matches = self.emit.boolean(!matches!(pattern, Pattern::Any(_)));
        match (pattern, item) {
            (Pattern::Ignore, _) => {}
            (&Pattern::Bind(local, mutable), item) => {
                let item = if mutable { self.writable(item)? } else { item };
                self.frames[self.frame].locals[local] = self.slot(item);
            }
            (Pattern::Reference(inner), Item::Reference(place)) => {
                return self.read(&place).and_then(|item| self.bind(inner, item));
            }
            // `max().unwrap()` gives a number where Rust gives a reference.
            (Pattern::Reference(inner), item) => return self.bind(inner, item),
            (Pattern::Parts(patterns), item) => {
                for (pattern, part) in patterns.iter().zip(self.destructure(item, patterns.len())?)
                {
                    let part = self.bind(pattern, part)?;
                    matches = self.emit.binary(Binary::And, matches, part);
                }
            }
            (Pattern::Any(cases), item) => {
                for case in *cases {
                    let case = self.bind(case, item.clone())?;
                    matches = self.emit.binary(Binary::Or, matches, case);
                }
            }
            (&Pattern::Range(start, end, inclusive), item) => {
                let value = self.value(item)?;
                let (low, high) = (self.bound(start, value)?, self.bound(end, value)?);
                let last = if inclusive { Comparison::Le } else { Comparison::Lt };
                let tests = match (low, high) {
                    (Some(only), _) if low == high => [Some((Comparison::Eq, value, only)), None],
                    _ => [
                        low.map(|low| (Comparison::Le, low, value)),
                        high.map(|h| (last, value, h)),
                    ],
                };
                for (comparison, a, b) in tests.into_iter().flatten() {
                    let test = self.comparison(comparison, a, b)?;
                    matches = self.emit.binary(Binary::And, matches, test);
                }
            }
        }
        Ok(matches)
    }

    /// The parts of a tuple or an array, or references to them if `item` is a reference.
    pub(super) fn destructure(&mut self, item: Item, count: usize) -> Flow<Vec<Item>> {
        if let Item::Parts(parts) = item {
            return Ok(parts);
        }
        let all = self.sequence(item)?;
        if self.emit.integer(all.count) != Some(count as i128) {
            return self.fail("a kernel does not match a slice by its length; write `if` on `len`");
        }
        let part = |index| {
            let index = self.emit.index(index);
            self.nth(&all, index)
        };
        (0..count).map(part).collect()
    }

    /// A number in a pattern, with the type of `like`.
    fn bound(&mut self, fact: Option<usize>, like: Value) -> Flow<Option<Value>> {
        let (ty, definition) = (self.emit.ty(like), self.frames[self.frame].definition.clone());
        match fact.map(|fact| &definition.facts[fact]) {
            None => Ok(None),
            Some(Fact::Constant(Constant::Value(from, bits))) if ty.is_scalar() => {
                let bits = lane::convert(from.element, ty.element, bits[0]);
                Ok(Some(self.emit.constant(ty, vec![bits])))
            }
            _ => self.fail("a kernel matches only integers and `bool`; write `if`"),
        }
    }

    pub(super) fn choose_arm(
        &mut self,
        item: &Item,
        arms: &'static [(Pattern, Option<&'static Expr>, Expr)],
    ) -> Flow<Item> {
        let Some(((pattern, guard, result), rest)) = arms.split_first() else {
            return Err(super::Interrupt::Exit);
        };
        let mut matches = self.bind(pattern, item.clone())?;
        // rustc has proved that some arm matches.
        if rest.is_empty() {
            return self.evaluate(result);
        }
        if let Some(guard) = guard {
            matches = self.short_circuit(matches, true, guard)?;
        }
        self.branch(matches, &mut |this, is_match| {
            if is_match { this.evaluate(result) } else { this.choose_arm(item, rest) }
        })
    }
}
