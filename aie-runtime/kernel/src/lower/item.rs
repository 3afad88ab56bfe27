//! What an expression can be while a kernel is lowered.

use std::rc::Rc;

use super::sequence::Sequence;
use crate::ir::{BufferId, Value};
use crate::syntax::{Expr, Layout, Pattern};

/// A variable or a temporary, by number.
pub(super) type Slot = usize;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Item {
    /// A slot that no path to here has written.
    Unset,
    Value(Value),
    /// A tuple, or an array that is kept in registers.
    Parts(Vec<Item>),
    /// An array that is kept in memory.
    Array(Memory),
    Reference(Place),
    Range {
        start: Option<Value>,
        end: Option<Value>,
        inclusive: bool,
    },
    Sequence(Rc<Sequence>),
    Closure(Closure),
}

pub(super) const UNIT: Item = Item::Parts(Vec::new());

#[derive(Clone, Copy, Debug)]
pub(super) struct Closure {
    pub(super) parameters: &'static [Pattern],
    pub(super) body: &'static Expr,
    pub(super) frame: usize,
}

impl PartialEq for Closure {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.body, other.body) && self.frame == other.frame
    }
}

/// Something that can be read and written. Its indices are in range.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Place {
    /// A part of a slot, by the index of each level of tuple, array or vector.
    Variable(Slot, Vec<Value>),
    Memory(Memory),
    /// Some items of an array, which is not itself a slice.
    Slice {
        array: Box<Place>,
        start: Value,
        len: Value,
    },
    /// Some items of an array in registers, seen as a vector.
    Lanes {
        array: Box<Place>,
        start: Value,
        lanes: u32,
    },
}

/// A value, or nested arrays of values, in a buffer.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Memory {
    pub(super) buffer: BufferId,
    /// In the buffer's elements.
    pub(super) offset: Value,
    pub(super) layout: Layout,
}

impl Item {
    /// Visits the values that a branch or a loop can vary. All else about an item is its shape.
    pub(super) fn visit(&mut self, visit: &mut impl FnMut(&mut Value)) {
        match self {
            Self::Value(value) | Self::Array(Memory { offset: value, .. }) => visit(value),
            Self::Parts(parts) => parts.iter_mut().for_each(|part| part.visit(visit)),
            Self::Reference(place) => place.visit(visit),
            Self::Range { start, end, .. } => start.iter_mut().chain(end).for_each(visit),
            Self::Unset | Self::Sequence(_) | Self::Closure(_) => {}
        }
    }

    pub(super) fn values(&self) -> Vec<Value> {
        let mut values = Vec::new();
        self.clone().visit(&mut |value| values.push(*value));
        values
    }

    /// The same shape, with `values` in the order of [`Self::values`].
    pub(super) fn with_values(&self, values: impl IntoIterator<Item = Value>) -> Self {
        let (mut item, mut values) = (self.clone(), values.into_iter());
        item.visit(&mut |value| *value = values.next().unwrap_or(*value));
        item
    }

    pub(super) fn has_shape_of(&self, other: &Self) -> bool {
        self.with_values(other.values()) == *other
    }
}

impl Place {
    fn visit(&mut self, visit: &mut impl FnMut(&mut Value)) {
        match self {
            Self::Variable(_, path) => path.iter_mut().for_each(visit),
            Self::Memory(memory) => visit(&mut memory.offset),
            Self::Slice { array, start, len } => {
                array.visit(visit);
                [start, len].into_iter().for_each(visit);
            }
            Self::Lanes { array, start, .. } => {
                array.visit(visit);
                visit(start);
            }
        }
    }
}

impl Layout {
    /// The type and the number of the values in a value or in nested arrays of them.
    pub(super) fn flat(&self) -> Option<(crate::ir::Type, usize)> {
        match self {
            Self::Value(ty) => Some((*ty, 1)),
            Self::Array(item, len) => item.flat().map(|(ty, n)| (ty, n.saturating_mul(*len))),
            _ => None,
        }
    }

    /// How many elements of a buffer it takes.
    pub(super) fn elements(&self) -> usize {
        self.flat().map_or(0, |(ty, count)| count.saturating_mul(ty.lanes as usize))
    }
}
