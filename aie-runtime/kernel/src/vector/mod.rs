//! Vectors, as the host runs them. All arithmetic is that of the IR's lanes.

mod mask;
mod memory;
mod operators;
mod product;
mod shuffle;

use std::ops::{Index, IndexMut};

use half::bf16;
pub use mask::Mask;
pub use memory::Vectors;
pub use operators::Operand;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::ir::{Binary, Element, Type, Unary, lane};
use crate::{Float, Integer, Lane, math};

/// `N` lanes of `T`, where `N` is a power of two up to 128.
///
/// A register holds 64 bytes, and a longer vector takes several. Operators work lane by lane, and
/// take a scalar for either side. Integers wrap, and a shift takes one `u32` for all lanes.
#[derive(Clone, Copy, Debug, PartialEq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(transparent)]
pub struct Vector<T, const N: usize>([T; N]);

impl<T: Lane, const N: usize> Vector<T, N> {
    /// The lanes in order.
    pub const fn from_array(lanes: [T; N]) -> Self {
        const {
            assert!(
                N.is_power_of_two() && N <= Type::MAX_LANES as usize,
                "a vector has 2, 4, 8, 16, 32, 64 or 128 lanes"
            )
        };
        Self(lanes)
    }

    /// `value` in every lane.
    pub const fn splat(value: T) -> Self {
        Self::from_array([value; N])
    }

    /// Zero in every lane.
    pub fn zero() -> Self {
        Self::splat(T::default())
    }

    /// Each lane from its number.
    pub fn from_fn(lane: impl FnMut(usize) -> T) -> Self {
        Self::from_array(std::array::from_fn(lane))
    }

    /// The lanes in order.
    pub const fn to_array(self) -> [T; N] {
        self.0
    }

    /// Each lane `as` another type. A float rounds to the nearest [`bf16`].
    pub fn cast<U: Lane>(self) -> Vector<U, N> {
        Vector::from_fn(|i| U::from_lane(lane::convert(T::ELEMENT, U::ELEMENT, self.bits(i))))
    }

    /// The same little-endian bytes, as other lanes.
    pub fn bitcast<U: Lane, const M: usize>(self) -> Vector<U, M> {
        const { assert!(size_of::<[T; N]>() == size_of::<[U; M]>(), "a bitcast keeps the size") };
        let bytes = lane::to_bytes(T::ELEMENT, &self.0.map(T::to_lane));
        let lanes = lane::from_bytes(U::ELEMENT, &bytes);
        Vector::from_fn(|i| U::from_lane(lanes[i]))
    }

    /// The lesser in each lane.
    pub fn min(self, other: impl Operand<T, N>) -> Self {
        self.binary(Binary::Min, other.into_vector())
    }

    /// The greater in each lane.
    pub fn max(self, other: impl Operand<T, N>) -> Self {
        self.binary(Binary::Max, other.into_vector())
    }

    /// At least `least`, and then at most `greatest`.
    pub fn clamp(self, least: impl Operand<T, N>, greatest: impl Operand<T, N>) -> Self {
        self.max(least).min(greatest)
    }

    /// The magnitudes. The least integer stays as it is.
    pub fn abs(self) -> Self {
        self.unary(Unary::Abs)
    }

    /// The sum of the lanes, in their own type. The upper half is added to the lower until one is left.
    pub fn reduce_sum(self) -> T {
        self.reduce(Binary::Add)
    }

    /// The least lane.
    pub fn reduce_min(self) -> T {
        self.reduce(Binary::Min)
    }

    /// The greatest lane.
    pub fn reduce_max(self) -> T {
        self.reduce(Binary::Max)
    }

    fn reduce(self, op: Binary) -> T {
        let mut lanes = self.0.map(T::to_lane);
        for half in (0..N.ilog2()).rev().map(|power| 1 << power) {
            for i in 0..half {
                lanes[i] = lane::binary(op, T::ELEMENT, lanes[i], lanes[half + i]);
            }
        }
        T::from_lane(lanes[0])
    }

    fn bits(&self, i: usize) -> u64 {
        self.0[i].to_lane()
    }

    fn unary(self, op: Unary) -> Self {
        Self::from_fn(|i| T::from_lane(lane::unary(op, T::ELEMENT, self.bits(i))))
    }

    fn binary(self, op: Binary, other: Self) -> Self {
        Self::from_fn(|i| T::from_lane(lane::binary(op, T::ELEMENT, self.bits(i), other.bits(i))))
    }
}

impl<T: Integer, const N: usize> Vector<T, N> {
    /// The sums, kept within the type's range.
    pub fn saturating_add(self, other: impl Operand<T, N>) -> Self {
        self.saturating(other.into_vector(), |a, b| a + b)
    }

    /// The differences, kept within the type's range.
    pub fn saturating_sub(self, other: impl Operand<T, N>) -> Self {
        self.saturating(other.into_vector(), |a, b| a - b)
    }

    fn saturating(self, other: Self, exact: impl Fn(i128, i128) -> i128) -> Self {
        Self::from_fn(|i| {
            let [a, b] = [self, other].map(|vector| lane::integer(T::ELEMENT, vector.bits(i)));
            T::from_lane(lane::saturate(T::ELEMENT, exact(a, b)))
        })
    }
}

macro_rules! functions {
    ($($(#[$doc:meta])* $name:ident = $narrow:ident, $wide:ident;)*) => {
        /// A subnormal number counts as zero here.
        impl<T: Float, const N: usize> Vector<T, N> {$(
            $(#[$doc])*
            pub fn $name(self) -> Self {
                match T::ELEMENT {
                    Element::Bf16 => math::$narrow(self.cast::<bf16>()).cast(),
                    _ => math::$wide(self.cast::<f32>()).cast(),
                }
            }
        )*}
    };
}

functions! {
    /// `e` to the power of each lane. It is 0 below -87.
    exp = exp_bf16, exp;
    /// One over each lane.
    recip = recip_bf16, recip;
    /// One over the square root of each lane.
    rsqrt = rsqrt_bf16, rsqrt;
    /// The square root of each lane.
    sqrt = sqrt_bf16, sqrt;
    /// The natural logarithm of each lane.
    ln = ln_bf16, ln;
    /// The hyperbolic tangent of each lane.
    tanh = tanh_bf16, tanh;
}

impl<T: Lane, const N: usize> Default for Vector<T, N> {
    fn default() -> Self {
        Self::zero()
    }
}

impl<T, const N: usize> Index<usize> for Vector<T, N> {
    type Output = T;

    #[track_caller]
    fn index(&self, lane: usize) -> &T {
        &self.0[lane]
    }
}

impl<T, const N: usize> IndexMut<usize> for Vector<T, N> {
    #[track_caller]
    fn index_mut(&mut self, lane: usize) -> &mut T {
        &mut self.0[lane]
    }
}
