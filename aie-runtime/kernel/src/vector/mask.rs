//! Comparisons, and choices by their results.

use std::ops;

use super::{Operand, Vector};
use crate::Lane;
use crate::ir::{Comparison, lane};

/// A `bool` for each of `N` lanes, from a comparison such as [`Vector::simd_lt`]. It has `&`, `|`,
/// `^` and `!`.
#[derive(Clone, Copy, Debug)]
pub struct Mask<const N: usize>(pub(crate) [bool; N]);

impl<const N: usize> Mask<N> {
    /// `then` in the lanes that are true, and `otherwise` in the rest.
    pub fn select<T: Lane>(
        self,
        then: impl Operand<T, N>,
        otherwise: impl Operand<T, N>,
    ) -> Vector<T, N> {
        let (then, otherwise) = (then.into_vector(), otherwise.into_vector());
        Vector::from_fn(|i| if self.0[i] { then[i] } else { otherwise[i] })
    }

    /// Whether some lane is true.
    pub fn any(self) -> bool {
        self.0.contains(&true)
    }

    /// Whether every lane is true.
    pub fn all(self) -> bool {
        !self.0.contains(&false)
    }
}

macro_rules! comparisons {
    ($($name:ident $sign:literal = $comparison:ident($left:literal, $right:literal);)*) => {
        impl<T: Lane, const N: usize> Vector<T, N> {$(
            #[doc = concat!("`", $sign, "` in each lane.")]
            pub fn $name(self, other: impl Operand<T, N>) -> Mask<N> {
                let sides = [self, other.into_vector()];
                Mask(std::array::from_fn(|i| {
                    let (a, b) = (sides[$left].bits(i), sides[$right].bits(i));
                    lane::compare(Comparison::$comparison, T::ELEMENT, a, b)
                }))
            }
        )*}
    };
}

comparisons! {
    simd_eq "==" = Eq(0, 1);
    simd_ne "!=" = Ne(0, 1);
    simd_lt "<" = Lt(0, 1);
    simd_le "<=" = Le(0, 1);
    simd_gt ">" = Lt(1, 0);
    simd_ge ">=" = Le(1, 0);
}

macro_rules! logic {
    ($($trait:ident $method:ident, $assign:ident $update:ident;)*) => {$(
        impl<const N: usize> ops::$trait for Mask<N> {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                Self(std::array::from_fn(|i| ops::$trait::$method(self.0[i], other.0[i])))
            }
        }

        impl<const N: usize> ops::$assign for Mask<N> {
            fn $update(&mut self, other: Self) {
                *self = ops::$trait::$method(*self, other);
            }
        }
    )*};
}

logic! {
    BitAnd bitand, BitAndAssign bitand_assign;
    BitOr bitor, BitOrAssign bitor_assign;
    BitXor bitxor, BitXorAssign bitxor_assign;
}

impl<const N: usize> ops::Not for Mask<N> {
    type Output = Self;

    fn not(self) -> Self {
        Self(self.0.map(|lane| !lane))
    }
}
