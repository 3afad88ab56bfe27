//! What `#[kernel]` writes: a function's tree, and the facts about it that only rustc knows.

#![allow(missing_docs)]

use std::any::type_name;
use std::marker::PhantomData;

use half::bf16;

use crate::ir::{Element, Type};
use crate::{Kernel, Lane, Mask, Vector};

/// One function, with its generic parameters chosen.
#[derive(Debug)]
pub struct Definition {
    pub name: &'static str,
    pub file: &'static str,
    pub line: u32,
    /// How many variables the patterns bind.
    pub locals: usize,
    pub parameters: Vec<Parameter>,
    pub tree: &'static Expr,
    pub facts: Vec<Fact>,
}

#[derive(Debug)]
pub struct Parameter {
    pub name: &'static str,
    pub pattern: &'static Pattern,
    pub passing: Passing,
    /// Of what is referred to, unless it is passed by value.
    pub layout: Layout,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Passing {
    Input,
    Output,
    State,
    Value,
}

/// A place in [`Definition::facts`].
type FactId = usize;
type Sub = &'static Expr;

#[derive(Debug)]
pub enum Expr {
    /// An expression on another line.
    At(u32, Sub),
    Literal(Number, FactId),
    Constant(FactId),
    Local(usize),
    /// The `_` on the left of an assignment.
    Ignore,
    Binary(Operator, Sub, Sub),
    /// The fact is about the type on the left.
    Update(Operator, FactId, Sub, Sub),
    /// An operator or a method, and the type on whose width it depends.
    Size(FactId, Sub),
    /// Which function a path names.
    Origin(FactId),
    Assign(Sub, Sub),
    Reference(Sub),
    Dereference(Sub),
    Index(Sub, Sub),
    Field(Sub, u32),
    /// The ends, and whether the second is included.
    Range(Option<Sub>, Option<Sub>, bool),
    /// A tuple, or an array that lists its items.
    Tuple(&'static [Expr]),
    Repeat(Sub, FactId),
    /// The last is its value.
    Block(&'static [Expr]),
    Let(Pattern, Option<Sub>),
    If(Sub, Sub, Sub),
    /// Each arm is a pattern, a guard and a result.
    Match(Sub, &'static [(Pattern, Option<Sub>, Expr)]),
    Labelled(Sub),
    Loop(Sub),
    For {
        pattern: Pattern,
        items: Sub,
        round: Sub,
        unroll: bool,
    },
    /// Goes past so many targets to the end of the next. A function, a closure and a labelled block
    /// are one target each. A loop is two: the round, and around that the whole.
    Exit(usize, Option<Sub>),
    Closure(&'static [Pattern], Sub),
    Apply(Sub, &'static [Expr]),
    Call(FactId, &'static [Expr]),
    /// A function that the compiler knows, the type of its result, and its receiver and arguments.
    Method(&'static str, Option<FactId>, &'static [Expr]),
    /// With no condition it is a panic.
    Assert(Option<Sub>, &'static str),
    AssertEqual(bool, &'static [Expr; 2], &'static str),
}

#[derive(Clone, Copy, Debug)]
pub enum Number {
    Integer(i128),
    /// As an `f32`, and without its fraction.
    Float {
        bits: u32,
        whole: i128,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Add,
    Sub,
    Mul,
    Div,
    Rem,
    BitAnd,
    BitOr,
    BitXor,
    Shl,
    Shr,
    And,
    Or,
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
}

#[derive(Debug)]
pub enum Pattern {
    Ignore,
    /// A variable, and whether it is mutable.
    Bind(usize, bool),
    Reference(&'static Pattern),
    /// A tuple or an array.
    Parts(&'static [Pattern]),
    Any(&'static [Pattern]),
    /// The ends, and whether the second is included.
    Range(Option<FactId>, Option<FactId>, bool),
}

#[derive(Debug)]
pub enum Fact {
    Layout(Layout),
    /// The type is `usize` or `isize`, and a core holds it so.
    Size(Type),
    /// The full name of a function.
    Origin(&'static str),
    Constant(Constant),
    Helper(fn() -> Definition),
}

/// A type, as far as the compiler cares.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Layout {
    Value(Type),
    Array(Box<Layout>, usize),
    Slice(Box<Layout>),
    Tuple(Vec<Layout>),
    Reference,
}

#[derive(Debug)]
pub enum Constant {
    Value(Type, Vec<u64>),
    /// A `usize` or `isize` that a core cannot hold.
    TooWide(i128),
    /// The layout of an item, and the items.
    Array(Layout, Vec<Constant>),
    Tuple(Vec<Constant>),
    Reference(Box<Constant>),
}

/// A type that a kernel can hold.
#[diagnostic::on_unimplemented(
    message = "a kernel cannot use `{Self}`",
    label = "a core has no such type",
    note = "write `f32`, `bf16`, `bool`, `i64`, a narrower integer or a `Vector`, or an array, \
            slice or tuple of those",
    note = "for a float literal, write a suffix, as in `0.5f32`; for a function, write a closure"
)]
pub trait Data {
    fn layout() -> Layout;
    fn constant(&self) -> Constant;
}

macro_rules! numbers {
    ($($number:ty),*) => {$(
        impl Data for $number {
            fn layout() -> Layout {
                Layout::Value(Type::scalar(Self::ELEMENT))
            }

            fn constant(&self) -> Constant {
                Constant::Value(Type::scalar(Self::ELEMENT), vec![self.to_lane()])
            }
        }
    )*};
}
numbers!(i8, u8, i16, u16, i32, u32, i64, bf16, f32);

macro_rules! sizes {
    ($($size:ty => $narrow:ty),*) => {$(
        impl Data for $size {
            fn layout() -> Layout {
                <$narrow>::layout()
            }

            fn constant(&self) -> Constant {
                <$narrow>::try_from(*self).map_or(Constant::TooWide(*self as i128), |n| n.constant())
            }
        }
    )*};
}
sizes!(usize => u32, isize => i32);

impl Data for bool {
    fn layout() -> Layout {
        Layout::Value(Type::BOOL)
    }

    fn constant(&self) -> Constant {
        Constant::Value(Type::BOOL, vec![u64::from(*self)])
    }
}

impl<T: Lane, const N: usize> Data for Vector<T, N> {
    fn layout() -> Layout {
        Layout::Value(Type::vector(T::ELEMENT, N as u32))
    }

    fn constant(&self) -> Constant {
        Constant::Value(Type::vector(T::ELEMENT, N as u32), self.to_array().map(T::to_lane).into())
    }
}

impl<const N: usize> Data for Mask<N> {
    fn layout() -> Layout {
        Layout::Value(Type::vector(Element::Bool, N as u32))
    }

    fn constant(&self) -> Constant {
        Constant::Value(Type::vector(Element::Bool, N as u32), self.0.map(u64::from).into())
    }
}

impl<T: Data, const N: usize> Data for [T; N] {
    fn layout() -> Layout {
        Layout::Array(Box::new(T::layout()), N)
    }

    fn constant(&self) -> Constant {
        self.as_slice().constant()
    }
}

impl<T: Data> Data for [T] {
    fn layout() -> Layout {
        Layout::Slice(Box::new(T::layout()))
    }

    fn constant(&self) -> Constant {
        Constant::Array(T::layout(), self.iter().map(T::constant).collect())
    }
}

macro_rules! references {
    ($($reference:ty),*) => {$(
        impl<T: Data + ?Sized> Data for $reference {
            fn layout() -> Layout {
                Layout::Reference
            }

            fn constant(&self) -> Constant {
                Constant::Reference(Box::new(T::constant(self)))
            }
        }
    )*};
}
references!(&T, &mut T);

macro_rules! tuples {
    ($(($($part:ident $field:tt),*))*) => {$(
        impl<$($part: Data),*> Data for ($($part,)*) {
            fn layout() -> Layout {
                Layout::Tuple(vec![$($part::layout()),*])
            }

            fn constant(&self) -> Constant {
                Constant::Tuple(vec![$(self.$field.constant()),*])
            }
        }
    )*};
}
tuples!(() (A 0) (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5));

/// Takes on the type of an expression in the shadow.
#[derive(Debug)]
pub struct Probe<T>(PhantomData<fn(T) -> T>);

impl<T> Clone for Probe<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Probe<T> {}

impl<T> Probe<T> {
    #[allow(clippy::new_without_default)]
    pub fn new() -> Self {
        Self(PhantomData)
    }

    pub fn value(self, value: T) -> T {
        value
    }

    pub fn place(self, _: &T) {}

    pub fn items<I: Iterator<Item = T>>(self, items: I) -> I {
        items
    }

    pub fn items_mut<'a, I: Iterator<Item = &'a mut T>>(self, items: I) -> I
    where
        T: 'a,
    {
        items
    }
}

/// Lets a probe take on the type of a method's receiver, without its references.
pub trait Scalar: Sized {
    fn __through(self, _: Probe<Self>) -> Self {
        self
    }
}

impl<T: Lane> Scalar for T {}
impl Scalar for usize {}
impl Scalar for isize {}

/// What a helper is taken for if it lacks `#[kernel]`.
#[derive(Debug)]
pub enum PlainFunction {}

pub fn layout<T: Data>(_: Probe<T>) -> Fact {
    size_type::<T>().map_or_else(|| Fact::Layout(T::layout()), Fact::Size)
}

/// Tells only whether a type is `usize` or `isize`.
pub fn size<T>(_: Probe<T>) -> Fact {
    size_type::<T>().map_or(Fact::Layout(Layout::Reference), Fact::Size)
}

fn size_type<T>() -> Option<Type> {
    let name = type_name::<T>();
    let sizes = [(type_name::<usize>(), Element::U32), (type_name::<isize>(), Element::I32)];
    sizes.into_iter().find(|&(size, _)| size == name).map(|(_, element)| Type::scalar(element))
}

pub fn origin<F>(_: Probe<F>) -> Fact {
    Fact::Origin(type_name::<F>())
}

pub fn helper<K: Kernel>(_: Probe<K>) -> Fact {
    Fact::Helper(K::definition)
}

pub fn constant<T: Data + ?Sized>(value: &T) -> Fact {
    Fact::Constant(value.constant())
}

/// A value for the shadow, which never runs.
pub fn never<T>() -> T {
    unreachable!("a kernel's shadow was run")
}
