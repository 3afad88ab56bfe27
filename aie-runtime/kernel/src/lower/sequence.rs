//! Iterators. Each knows its length, and can give any of its items.

use std::rc::Rc;

use super::item::{Item, Place, UNIT};
use super::size::Need;
use super::{Flow, Lowering};
use crate::ir::{Binary, Comparison, Element, Value};
use crate::syntax::Layout;

/// The methods that need to know where in an iterator an item stands.
const POSITIONAL: [&str; 7] = ["enumerate", "zip", "take", "skip", "step_by", "least", "greatest"];
/// A `map` of a longer array is a loop.
const MOST_MAPPED_IN_LINE: u32 = 16;

#[derive(Debug, PartialEq)]
pub(super) struct Sequence {
    pub(super) count: Value,
    source: Source,
}

#[derive(Debug, PartialEq)]
pub(super) enum Source {
    /// From `start`, and how each number compares with the end.
    Numbers {
        start: Value,
        end: (Comparison, Value),
    },
    /// From a number on, with no end. Its count is the greatest.
    Endless(Value),
    /// References to the items of a resolved place, to its vectors, or to slices of it.
    Items(Place),
    Vectors(Place, u32),
    Windows {
        place: Place,
        size: Value,
        step: Value,
        /// Whether the last may be shorter.
        is_ragged: bool,
    },
    Copied(Rc<Sequence>),
    Enumerated(Rc<Sequence>),
    Reversed(Rc<Sequence>),
    Zipped(Rc<Sequence>, Rc<Sequence>),
    Sampled {
        all: Rc<Sequence>,
        start: Value,
        step: Value,
        is_endless: bool,
    },
    Mapped(Rc<Sequence>, Item),
    /// Its count is that of all items, and taking one that is left out ends the round.
    Filtered(Rc<Sequence>, Item),
}

impl Sequence {
    fn has_gaps(&self) -> bool {
        match &self.source {
            Source::Copied(all) | Source::Reversed(all) | Source::Mapped(all, _) => all.has_gaps(),
            source => matches!(source, Source::Filtered(..)),
        }
    }

    fn is_endless(&self) -> bool {
        match &self.source {
            Source::Zipped(a, b) => a.is_endless() && b.is_endless(),
            Source::Sampled { is_endless, .. } => *is_endless,
            Source::Enumerated(all) | Source::Mapped(all, _) => all.is_endless(),
            source => matches!(source, Source::Endless(_)),
        }
    }

    fn has_closure(&self) -> bool {
        match &self.source {
            Source::Mapped(..) | Source::Filtered(..) => true,
            Source::Zipped(a, b) => a.has_closure() || b.has_closure(),
            Source::Copied(all)
            | Source::Enumerated(all)
            | Source::Reversed(all)
            | Source::Sampled { all, .. } => all.has_closure(),
            _ => false,
        }
    }
}

impl Item {
    pub(super) fn sequence(count: Value, source: Source) -> Self {
        Self::Sequence(Rc::new(Sequence { count, source }))
    }
}

impl Lowering {
    /// `into_iter`.
    pub(super) fn sequence(&mut self, item: Item) -> Flow<Rc<Sequence>> {
        let (count, source) = match item {
            Item::Sequence(sequence) => return Ok(sequence),
            Item::Range { start: Some(start), end, inclusive } => {
                let ty = self.emit.ty(start);
                if ty.element == Element::I64 {
                    return self
                        .fail("a loop counts in 32 bits; write a range of `i32` or `usize`");
                }
                let Some(end) = end else {
                    let count = self.emit.index(u32::MAX);
                    return Ok(Rc::new(Sequence { count, source: Source::Endless(start) }));
                };
                let comparison = if inclusive { Comparison::Le } else { Comparison::Lt };
                (
                    self.count(start, end, inclusive)?,
                    Source::Numbers { start, end: (comparison, end) },
                )
            }
            Item::Reference(place) => {
                let place = self.resolve(place)?;
                (self.len(&place)?, Source::Items(place))
            }
            Item::Parts(_) | Item::Array(_) => {
                let array = Item::Reference(self.temporary(item));
                let references = self.sequence(array)?;
                (references.count, Source::Copied(references))
            }
            _ => return self.fail("a kernel iterates only over ranges, arrays and slices"),
        };
        Ok(Rc::new(Sequence { count, source }))
    }

    fn count(&mut self, start: Value, end: Value, inclusive: bool) -> Flow<Value> {
        let has_some = self.emit.compare(Comparison::Le, start, end);
        let wide =
            if self.emit.ty(start).element.is_signed() { Element::I32 } else { Element::U32 };
        let (start, end) = (self.convert(start, wide)?, self.convert(end, wide)?);
        let end = self.emit.binary(Binary::Max, end, start);
        let distance = self.emit.binary(Binary::Sub, end, start);
        let distance = self.convert(distance, Element::U32)?;
        if !inclusive {
            return Ok(distance);
        }
        let fits = self.emit.compare_with(Comparison::Lt, distance, u32::MAX.into());
        let reason = "a loop counts in 32 bits, which this range exceeds; write `..` for `..=`";
        self.check(fits, |_| reason.into())?;
        let last = self.convert(has_some, Element::U32)?;
        Ok(self.emit.binary(Binary::Add, distance, last))
    }

    /// The item at `index`, which is below the count.
    pub(super) fn nth(&mut self, sequence: &Sequence, index: Value) -> Flow<Item> {
        if !sequence.is_endless() {
            self.emit.assume_order(Comparison::Lt, index, sequence.count);
        }
        Ok(match &sequence.source {
            &Source::Numbers { start, end: (comparison, end) } => {
                let step = self.convert(index, self.emit.ty(start).element)?;
                let number = self.emit.binary(Binary::Add, start, step);
                self.emit.assume_order(comparison, number, end);
                self.emit.assume_order(Comparison::Le, start, number);
                Item::Value(number)
            }
            &Source::Endless(start) => {
                let ty = self.emit.ty(start);
                Item::Value(if ty.element.bits() < 32 {
                    let step = self.convert(index, ty.element)?;
                    self.emit.binary(Binary::Add, start, step)
                } else {
                    let step = self.size_from(index, ty, Need::All)?;
                    self.exact(Binary::Add, start, step)?
                })
            }
            Source::Items(place) => Item::Reference(self.item_at(place, index)),
            Source::Vectors(place, lanes) => {
                let start = self.emit.with(Binary::Mul, index, (*lanes).into());
                Item::Reference(self.lanes_at(place, start, *lanes))
            }
            Source::Windows { place, size, step, is_ragged } => {
                let start = self.emit.binary(Binary::Mul, index, *step);
                let mut size = *size;
                if *is_ragged {
                    let len = self.len(place)?;
                    let rest = self.emit.binary(Binary::Sub, len, start);
                    size = self.emit.binary(Binary::Min, rest, size);
                }
                Item::Reference(self.window(place, start, size))
            }
            Source::Copied(references) => match self.nth(references, index)? {
                Item::Reference(place) => self.read(&place)?,
                other => other,
            },
            Source::Enumerated(all) => Item::Parts(vec![Item::Value(index), self.nth(all, index)?]),
            Source::Zipped(a, b) => Item::Parts(vec![self.nth(a, index)?, self.nth(b, index)?]),
            Source::Reversed(all) => {
                let last = self.emit.with(Binary::Sub, all.count, 1);
                let index = self.emit.binary(Binary::Sub, last, index);
                self.nth(all, index)?
            }
            Source::Sampled { all, start, step, .. } if all.is_endless() => {
                let distance = self.exact(Binary::Mul, index, *step)?;
                let index = self.exact(Binary::Add, *start, distance)?;
                self.nth(all, index)?
            }
            Source::Sampled { all, start, step, .. } => {
                let distance = self.emit.binary(Binary::Mul, index, *step);
                let index = self.emit.binary(Binary::Add, *start, distance);
                self.nth(all, index)?
            }
            Source::Filtered(all, closure) => {
                let item = self.nth(all, index)?;
                let reference = Item::Reference(self.temporary(item.clone()));
                let is_kept =
                    self.apply(closure.clone(), vec![reference]).and_then(|it| self.value(it))?;
                self.branch(is_kept, &mut |this, is_kept| {
                    if is_kept { Ok(UNIT) } else { this.exit(0, UNIT) }
                })?;
                item
            }
            Source::Mapped(all, closure) => {
                let item = self.nth(all, index)?;
                self.apply(closure.clone(), vec![item])?
            }
        })
    }

    pub(super) fn sequence_method(
        &mut self,
        name: &str,
        receiver: Item,
        arguments: &[Item],
        result: Option<&Layout>,
    ) -> Flow<Item> {
        let all = match (receiver, name, arguments) {
            (array @ (Item::Parts(_) | Item::Array(_)), "map", [closure]) => {
                return self.map_array(array, closure);
            }
            (Item::Reference(place), "map", [closure]) => {
                let place = self.resolve(place)?;
                return match self.read(&place)? {
                    array @ (Item::Parts(_) | Item::Array(_)) => self.map_array(array, closure),
                    _ => self.unknown_method(name),
                };
            }
            (receiver, "into_iter", _) => self.sequence(receiver)?,
            (receiver, ..) => self.iterator(name, receiver)?,
        };
        if matches!(name, "skip" | "step_by" | "rev") {
            self.ensure_no_effects(name, &all)?;
        }
        let (count, zero, one) = (all.count, self.emit.index(0), self.emit.index(1));
        let is_endless = all.is_endless();
        let counts = |all: &Sequence| all.has_gaps() && POSITIONAL.contains(&name);
        if counts(&all) || matches!(arguments, [Item::Sequence(other)] if counts(other)) {
            return self.fail("a kernel cannot do this after `filter`; write a `for` loop");
        }
        Ok(match (name, arguments) {
            ("filter", [closure]) => Item::sequence(count, Source::Filtered(all, closure.clone())),
            ("into_iter", []) => Item::Sequence(all),
            ("copied" | "cloned", []) => Item::sequence(count, Source::Copied(all)),
            ("enumerate", []) => Item::sequence(count, Source::Enumerated(all)),
            ("rev", []) => Item::sequence(count, Source::Reversed(all)),
            ("map", [closure]) => Item::sequence(count, Source::Mapped(all, closure.clone())),
            ("zip", [other]) => {
                let other = self.sequence(other.clone())?;
                let count = self.emit.binary(Binary::Min, count, other.count);
                if count != all.count {
                    self.ensure_no_effects(name, &all)?;
                }
                Item::sequence(count, Source::Zipped(all, other))
            }
            ("take", &[Item::Value(most)]) => {
                let count = self.emit.binary(Binary::Min, count, most);
                Item::sequence(
                    count,
                    Source::Sampled { all, start: zero, step: one, is_endless: false },
                )
            }
            ("skip", &[Item::Value(start)]) => {
                let count = if is_endless { count } else { self.count(start, count, false)? };
                Item::sequence(count, Source::Sampled { all, start, step: one, is_endless })
            }
            ("step_by", &[Item::Value(step)]) => {
                let fewer = self.divide_up(count, step)?;
                let count = if is_endless { count } else { fewer };
                Item::sequence(count, Source::Sampled { all, start: zero, step, is_endless })
            }
            _ => self.consume(name, &all, arguments, result)?,
        })
    }

    /// Rust runs closures on items that the method `name` passes over, and [`Self::nth`] does not.
    fn ensure_no_effects(&mut self, name: &str, all: &Sequence) -> Flow<()> {
        if !all.has_closure() {
            return Ok(());
        }
        let scope = self.open();
        let (_, effects) = self.watch(|this| {
            this.enclose(|this| {
                this.repeat(Some(all.count), false, &mut |this, i| this.nth(all, i).map(|_| UNIT))
            })
        })?;
        self.close(scope);
        if effects.is_empty() {
            return Ok(());
        }
        self.fail(format!(
            "a kernel cannot `{name}` after a closure that changes something; write a `for` loop"
        ))
    }

    fn map_array(&mut self, array: Item, closure: &Item) -> Flow<Item> {
        let all = self.sequence(array)?;
        let len = self.required(all.count, "the length")?;
        let mapped = |this: &mut Self, index| {
            this.nth(&all, index).and_then(|item| this.apply(closure.clone(), vec![item]))
        };
        // The first result shows whether they belong in memory, where a loop can write them.
        let mut parts = Vec::new();
        for index in 0..len {
            let index = self.emit.index(index);
            parts.push(mapped(self, index)?);
            if let (true, [first]) = (len > MOST_MAPPED_IN_LINE, &parts[..])
                && let Some(layout) = self.layout_of(first)
                && let Some(memory) = self.room_for(&Layout::Array(layout.into(), len as usize))?
            {
                let to = Place::Memory(self.memory_at(&memory, index));
                self.write(&to, first.clone())?;
                let rest = self.emit.index(len - 1);
                self.repeat(Some(rest), false, &mut |this, round| {
                    let index = this.emit.with(Binary::Add, round, 1);
                    let to = Place::Memory(this.memory_at(&memory, index));
                    mapped(this, index).and_then(|item| this.write(&to, item)).map(|()| UNIT)
                })?;
                return Ok(Item::Array(memory));
            }
        }
        Ok(Item::Parts(parts))
    }
}
