//! The methods of arrays and slices.

use super::item::{Item, Memory, Place, UNIT};
use super::sequence::Source;
use super::{Flow, Lowering};
use crate::ir::{Binary, Comparison, Value};
use crate::syntax::Layout;

/// The methods that work on their receiver where it is.
pub(super) fn borrows_receiver(name: &str) -> bool {
    matches!(
        name.trim_end_matches("_mut"),
        "as_flattened"
            | "as_mut_slice"
            | "as_slice"
            | "chunks"
            | "chunks_exact"
            | "reverse"
            | "copy_from_slice"
            | "fill"
            | "is_empty"
            | "iter"
            | "len"
            | "load"
            | "split_at"
            | "store"
            | "swap"
            | "vectors"
            | "windows"
    )
}

impl Lowering {
    pub(super) fn slice_method(
        &mut self,
        name: &str,
        place: Place,
        arguments: Vec<Item>,
        lanes: u32,
    ) -> Flow<Item> {
        // This is `mem::swap`.
        if let ("swap", [Item::Reference(b)]) = (name, &arguments[..])
            && let Item::Reference(a) = self.read(&place)?
        {
            return self.swap(&a, b);
        }
        let place = self.resolve(place)?;
        if !self.is_array(&place) {
            return self.unknown_method(name);
        }
        let (len, zero) = (self.len(&place)?, self.emit.index(0));
        match (name.trim_end_matches("_mut"), &arguments[..]) {
            ("len", []) => Ok(Item::Value(len)),
            ("is_empty", []) => Ok(Item::Value(self.emit.compare(Comparison::Eq, len, zero))),
            ("as_slice" | "as_mut_slice", []) => Ok(Item::Reference(place)),
            ("iter", []) => Ok(Item::sequence(len, Source::Items(place))),
            ("as_flattened", []) => self.flattened(&place, len).map(Item::Reference),
            ("vectors", []) => {
                let rest = self.emit.with(Binary::Rem, len, lanes.into());
                let is_whole = self.emit.compare(Comparison::Eq, rest, zero);
                self.check(is_whole, |this| {
                    format!("{} is not a whole number of {lanes} lanes", this.name(&place, len))
                })?;
                let count = self.emit.with(Binary::Div, len, lanes.into());
                let vectors = Item::sequence(count, Source::Vectors(place, lanes));
                if name == "vectors" {
                    self.sequence_method("copied", vectors, &[], None)
                } else {
                    Ok(vectors)
                }
            }
            (kind @ ("chunks" | "chunks_exact" | "windows"), [size]) => {
                let size = self.value(size.clone())?;
                let is_positive = self.emit.compare(Comparison::Ne, size, zero);
                self.check(is_positive, |_| format!("the size for `{name}` is 0"))?;
                let (count, step) = if kind == "windows" {
                    let ends = self.emit.with(Binary::Add, len, 1);
                    let ends = self.emit.binary(Binary::Max, ends, size);
                    (self.emit.binary(Binary::Sub, ends, size), self.emit.index(1))
                } else if kind == "chunks" {
                    (self.divide_up(len, size)?, size)
                } else {
                    (self.emit.binary(Binary::Div, len, size), size)
                };
                let rest = self.emit.binary(Binary::Rem, len, size);
                let is_ragged = kind == "chunks" && self.emit.integer(rest) != Some(0);
                Ok(Item::sequence(count, Source::Windows { place, size, step, is_ragged }))
            }
            ("split_at", [middle]) => {
                let middle = self.value(middle.clone())?;
                let halves =
                    [self.subslice(&place, zero, middle)?, self.subslice(&place, middle, len)?];
                Ok(Item::Parts(halves.map(Item::Reference).into()))
            }
            ("load", [start]) => {
                let vector = self.checked_lanes(&place, start.clone(), lanes)?;
                self.read(&vector)
            }
            ("store", [start, vector]) => {
                let vector = self.value(vector.clone())?;
                let to = self.checked_lanes(&place, start.clone(), self.emit.ty(vector).lanes)?;
                self.write(&to, Item::Value(vector)).map(|()| UNIT)
            }
            ("fill", [item]) => self.fill(&place, item).map(|()| UNIT),
            ("copy_from_slice", [Item::Reference(from)]) => {
                let from = self.resolve(from.clone())?;
                let other = self.len(&from)?;
                let is_same = self.emit.compare(Comparison::Eq, len, other);
                self.check(is_same, |this| {
                    format!(
                        "{} cannot be copied to {}",
                        this.name(&from, other),
                        this.name(&place, len)
                    )
                })?;
                self.copy(&place, &from).map(|()| UNIT)
            }
            ("reverse", []) => {
                let (pairs, last) =
                    (self.emit.with(Binary::Div, len, 2), self.emit.with(Binary::Sub, len, 1));
                self.repeat(Some(pairs), false, &mut |this, index| {
                    let mirrored = this.emit.binary(Binary::Sub, last, index);
                    let (a, b) = (this.item_at(&place, index), this.item_at(&place, mirrored));
                    this.swap(&a, &b)
                })
            }
            ("swap", [a, b]) => {
                let (a, b) = (self.value(a.clone())?, self.value(b.clone())?);
                let (a, b) = (self.checked_item(&place, a)?, self.checked_item(&place, b)?);
                self.swap(&a, &b)
            }
            _ => self.unknown_method(name),
        }
    }

    /// Items `start..end` of a resolved place.
    pub(super) fn subslice(&mut self, place: &Place, start: Value, end: Value) -> Flow<Place> {
        let (whole, len) = (self.len(place)?, self.emit.binary(Binary::Sub, end, start));
        // If `start` is past `end`, the length wraps to more than `end`.
        let ordered = match self.emit.integer(len) {
            Some(_) => (len, end),
            None => (start, end),
        };
        for (low, high) in [(end, whole), ordered] {
            let inside = self.emit.compare(Comparison::Le, low, high);
            self.check(inside, |this| {
                let ends = this.emit.integer(start).zip(this.emit.integer(end));
                let range = ends.map_or("a range".into(), |(start, end)| format!("{start}..{end}"));
                format!("{range} does not lie within {}", this.name(place, whole))
            })?;
        }
        Ok(self.window(place, start, len))
    }

    fn checked_lanes(&mut self, place: &Place, start: Item, lanes: u32) -> Flow<Place> {
        let (start, len, size) = (self.value(start)?, self.len(place)?, self.emit.index(lanes));
        let message = |this: &Self| {
            let start =
                this.emit.integer(start).map_or(String::new(), |at| format!(" from {at} on"));
            format!("{lanes} lanes{start} do not lie within {}", this.name(place, len))
        };
        let fits = self.emit.compare(Comparison::Le, size, len);
        self.check(fits, message)?;
        let last = self.emit.binary(Binary::Sub, len, size);
        let inside = self.emit.compare(Comparison::Le, start, last);
        self.check(inside, message)?;
        Ok(self.lanes_at(place, start, lanes))
    }

    /// The vector at `start` of a resolved place, which is in range.
    pub(super) fn lanes_at(&mut self, place: &Place, start: Value, lanes: u32) -> Place {
        match self.item_at(place, start) {
            Place::Memory(first @ Memory { layout: Layout::Value(ty), .. }) => {
                Place::Memory(Memory { layout: Layout::Value(ty.with_lanes(lanes)), ..first })
            }
            _ => Place::Lanes { array: Box::new(place.clone()), start, lanes },
        }
    }

    fn flattened(&mut self, place: &Place, len: Value) -> Flow<Place> {
        let Some((first @ Memory { layout: Layout::Array(..), .. }, _)) = self.extent(place)?
        else {
            return self
                .fail("a kernel cannot flatten an array that is this small; write `x[i][j]`");
        };
        let row = Place::Memory(first);
        let (start, each) = (self.emit.index(0), self.len(&row)?);
        let len = self.emit.binary(Binary::Mul, len, each);
        Ok(Place::Slice { array: Box::new(row), start, len })
    }

    fn swap(&mut self, a: &Place, b: &Place) -> Flow<Item> {
        let (first, second) = (self.read(a)?, self.read(b)?);
        self.write(a, second)?;
        self.write(b, first).map(|()| UNIT)
    }
}
