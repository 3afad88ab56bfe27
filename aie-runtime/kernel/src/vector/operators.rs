//! Rust's operators on vectors.

use std::ops;

use half::bf16;

use super::Vector;
use crate::ir::{Binary, Unary, lane};
use crate::{Integer, Lane};

/// A [`Vector`], or a scalar that stands for the same value in every lane.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is neither `{T}` nor a vector of {N} of them",
    note = "write `.cast()` to convert a vector, `as` for a scalar, or `*` to read a reference"
)]
pub trait Operand<T, const N: usize>: Copy {
    #[doc(hidden)]
    fn into_vector(self) -> Vector<T, N>;
}

impl<T: Lane, const N: usize> Operand<T, N> for Vector<T, N> {
    fn into_vector(self) -> Self {
        self
    }
}

macro_rules! scalars {
    ($($ty:ty),*) => {$(
        impl<const N: usize> Operand<$ty, N> for $ty {
            fn into_vector(self) -> Vector<$ty, N> {
                Vector::splat(self)
            }
        }

        scalars!($ty: Add add, Sub sub, Mul mul);
    )*};
    ($ty:ty: $($trait:ident $method:ident),*) => {$(
        impl<const N: usize> ops::$trait<Vector<$ty, N>> for $ty {
            type Output = Vector<$ty, N>;

            fn $method(self, other: Vector<$ty, N>) -> Vector<$ty, N> {
                Vector::splat(self).binary(Binary::$trait, other)
            }
        }
    )*};
}
scalars!(i8, u8, i16, u16, i32, u32, i64, bf16, f32);

macro_rules! operators {
    ($($family:ident: $op:ident = $trait:ident $method:ident, $assign:ident $update:ident;)*) => {$(
        impl<T: $family, const N: usize, R: Operand<T, N>> ops::$trait<R> for Vector<T, N> {
            type Output = Self;

            fn $method(self, other: R) -> Self {
                self.binary(Binary::$op, other.into_vector())
            }
        }

        impl<T: $family, const N: usize, R: Operand<T, N>> ops::$assign<R> for Vector<T, N> {
            fn $update(&mut self, other: R) {
                *self = ops::$trait::$method(*self, other);
            }
        }
    )*};
}

operators! {
    Lane: Add = Add add, AddAssign add_assign;
    Lane: Sub = Sub sub, SubAssign sub_assign;
    Lane: Mul = Mul mul, MulAssign mul_assign;
    Integer: And = BitAnd bitand, BitAndAssign bitand_assign;
    Integer: Or = BitOr bitor, BitOrAssign bitor_assign;
    Integer: Xor = BitXor bitxor, BitXorAssign bitxor_assign;
}

macro_rules! shifts {
    ($($trait:ident $method:ident, $assign:ident $update:ident;)*) => {$(
        impl<T: Integer, const N: usize> ops::$trait<u32> for Vector<T, N> {
            type Output = Self;

            fn $method(self, count: u32) -> Self {
                let count = count.rem_euclid(T::ELEMENT.bits()).into();
                let shifted = |i| lane::binary(Binary::$trait, T::ELEMENT, self.bits(i), count);
                Self::from_fn(|i| T::from_lane(shifted(i)))
            }
        }

        impl<T: Integer, const N: usize> ops::$assign<u32> for Vector<T, N> {
            fn $update(&mut self, count: u32) {
                *self = ops::$trait::$method(*self, count);
            }
        }
    )*};
}

shifts! {
    Shl shl, ShlAssign shl_assign;
    Shr shr, ShrAssign shr_assign;
}

impl<T: Lane, const N: usize> ops::Neg for Vector<T, N> {
    type Output = Self;

    fn neg(self) -> Self {
        self.unary(Unary::Neg)
    }
}

impl<T: Integer, const N: usize> ops::Not for Vector<T, N> {
    type Output = Self;

    fn not(self) -> Self {
        self.unary(Unary::Not)
    }
}
