//! The multiplier, and the way back from its accumulators.

use super::{Operand, Vector};
use crate::ir::{Rounding, Shape, lane};
use crate::{Accumulates, Factor, Integer, Lane};

impl<T: Factor, const N: usize> Vector<T, N> {
    /// The exact products, in an accumulator.
    pub fn widening_mul(self, other: impl Operand<T, N>) -> Vector<T::Product, N> {
        Vector::zero().mac(self, other)
    }
}

/// An accumulator is a vector of `i32`, `i64` or `f32`.
impl<T: Lane, const N: usize> Vector<T, N> {
    /// Adds `a[i] * b[i]` to each lane.
    pub fn mac<A: Lane, B: Lane>(self, a: Vector<A, N>, b: impl Operand<B, N>) -> Self
    where
        T: Accumulates<A> + Accumulates<B>,
    {
        self.products(Shape::Lanes, &a.0, &b.into_vector().0, false)
    }

    /// Subtracts `a[i] * b[i]` from each lane.
    pub fn msc<A: Lane, B: Lane>(self, a: Vector<A, N>, b: impl Operand<B, N>) -> Self
    where
        T: Accumulates<A> + Accumulates<B>,
    {
        self.products(Shape::Lanes, &a.0, &b.into_vector().0, true)
    }

    /// Adds the product of two tiles: `a` is m x k, `b` is k x n, and this is m x n, all row-major.
    /// The three lengths give the shape. With 32, 32 and 16 lanes, it is 4 x 8 times 8 x 4.
    pub fn mac_matrix<A: Lane, B: Lane, const MK: usize, const KN: usize>(
        self,
        a: Vector<A, MK>,
        b: Vector<B, KN>,
    ) -> Self
    where
        T: Accumulates<A> + Accumulates<B>,
    {
        let shape = const {
            Shape::matrix(MK as u32, KN as u32, N as u32)
                .expect("no matrix product has these sizes")
        };
        self.products(shape, &a.0, &b.0, false)
    }

    /// Adds `samples[i + j] * taps[j]` to each lane `i`, for every `j`: a filter.
    pub fn mac_sliding<A: Lane, B: Lane, const SAMPLES: usize, const TAPS: usize>(
        self,
        samples: Vector<A, SAMPLES>,
        taps: Vector<B, TAPS>,
    ) -> Self
    where
        T: Accumulates<A> + Accumulates<B>,
    {
        const { assert!(N + TAPS - 1 <= SAMPLES, "the last lane needs more samples") };
        self.products(Shape::Sliding { taps: TAPS as u32 }, &samples.0, &taps.0, false)
    }

    fn products<A: Lane, B: Lane>(self, shape: Shape, a: &[A], b: &[B], subtract: bool) -> Self {
        Self::from_fn(|i| {
            let terms = shape.terms(i).map(|(x, y)| (a[x].to_lane(), b[y].to_lane()));
            let types = [T::ELEMENT, A::ELEMENT, B::ELEMENT];
            T::from_lane(lane::sum_of_products(types, self.bits(i), terms, subtract))
        })
    }
}

/// Each of these shifts right by less than 32, and saturates to an integer of up to 32 bits.
impl<T: Integer, const N: usize> Vector<T, N> {
    /// Rounds to nearest, with halves going up.
    #[track_caller]
    pub fn shift_round_saturate<U: Integer>(self, shift: u32) -> Vector<U, N> {
        self.narrow(shift, Rounding::HalfUp)
    }

    /// Rounds to nearest, with halves going to the even side.
    #[track_caller]
    pub fn shift_round_even_saturate<U: Integer>(self, shift: u32) -> Vector<U, N> {
        self.narrow(shift, Rounding::HalfEven)
    }

    /// Rounds down, as `>>` does.
    #[track_caller]
    pub fn shift_saturate<U: Integer>(self, shift: u32) -> Vector<U, N> {
        self.narrow(shift, Rounding::Down)
    }

    #[track_caller]
    fn narrow<U: Integer>(self, shift: u32, rounding: Rounding) -> Vector<U, N> {
        assert!(shift < 32, "the shift must be less than 32");
        let narrow = |i| lane::narrow(T::ELEMENT, U::ELEMENT, self.bits(i), shift, rounding);
        Vector::from_fn(|i| U::from_lane(narrow(i)))
    }
}
