//! The types that a vector can hold, and their families.

use std::fmt::Debug;

use half::bf16;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::ir::{Element, lane};
use crate::syntax::Data;

mod sealed {
    pub trait Sealed {}
}

/// What a [`Vector`](crate::Vector) can hold: an integer of up to 32 bits, [`bf16`] or `f32`.
///
/// `i64` lanes are the wide accumulator. They cannot be multiplied or compared.
#[diagnostic::on_unimplemented(
    message = "a vector cannot hold `{Self}`",
    note = "write `i8`, `u8`, `i16`, `u16`, `i32`, `u32`, `bf16` or `f32`"
)]
pub trait Lane:
    sealed::Sealed
    + Copy
    + Debug
    + Default
    + PartialOrd
    + Data
    + FromBytes
    + IntoBytes
    + Immutable
    + KnownLayout
    + 'static
{
    #[doc(hidden)]
    const ELEMENT: Element;

    #[doc(hidden)]
    fn to_lane(self) -> u64;

    #[doc(hidden)]
    fn from_lane(bits: u64) -> Self;
}

/// A lane that is an integer.
pub trait Integer: Lane {}

/// A lane that is [`bf16`] or `f32`.
pub trait Float: Lane {}

/// A lane that the multiplier takes.
#[diagnostic::on_unimplemented(
    message = "the multiplier does not take `{Self}`",
    note = "write `*`, or `cast` to an integer of up to 32 bits or to `bf16`"
)]
pub trait Factor: Lane {
    /// The narrowest accumulator that holds any product of two.
    type Product: Accumulates<Self>;
}

/// A lane that sums products of `T`: `i32` for integers of up to 16 bits, `i64` for those of up
/// to 32, and `f32` for [`bf16`].
#[diagnostic::on_unimplemented(
    message = "an accumulator of `{Self}` does not take products of `{T}`",
    note = "write `i32` lanes for integers of up to 16 bits, `i64` for 32 bits, and `f32` for `bf16`"
)]
pub trait Accumulates<T>: Lane {}

macro_rules! lanes {
    ($($family:ident $ty:ident = $element:ident, |$value:ident| $to:expr, |$bits:ident| $from:expr;)*) => {$(
        impl sealed::Sealed for $ty {}

        impl $family for $ty {}

        impl Lane for $ty {
            const ELEMENT: Element = Element::$element;

            #[inline]
            fn to_lane(self) -> u64 {
                let $value = self;
                lane::from_integer(Self::ELEMENT, $to.into())
            }

            #[inline]
            fn from_lane($bits: u64) -> Self {
                $from
            }
        }
    )*};
}

lanes! {
    Integer i8 = I8, |n| n, |bits| bits as i8;
    Integer u8 = U8, |n| n, |bits| bits as u8;
    Integer i16 = I16, |n| n, |bits| bits as i16;
    Integer u16 = U16, |n| n, |bits| bits as u16;
    Integer i32 = I32, |n| n, |bits| bits as i32;
    Integer u32 = U32, |n| n, |bits| bits as u32;
    Integer i64 = I64, |n| n, |bits| bits as i64;
    Float bf16 = Bf16, |x| x.to_bits(), |bits| bf16::from_bits(bits as u16);
    Float f32 = F32, |x| x.to_bits(), |bits| f32::from_bits(bits as u32);
}

macro_rules! factors {
    ($($ty:ident => $product:ident, in $($sum:ident)*;)*) => {$(
        impl Factor for $ty {
            type Product = $product;
        }

        $(impl Accumulates<$ty> for $sum {})*
    )*};
}

factors! {
    i8 => i32, in i32 i64;
    u8 => i32, in i32 i64;
    i16 => i32, in i32 i64;
    u16 => i64, in i32 i64;
    i32 => i64, in i64;
    u32 => i64, in i64;
    bf16 => f32, in f32;
}
