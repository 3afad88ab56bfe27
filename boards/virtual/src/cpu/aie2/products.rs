//! The shapes in which the multiplier combines lanes, as loops that a compiler can vectorise.

use super::convert::LaneValue;

/// A lane of an accumulator. It wraps.
pub(in crate::cpu) trait Sum: LaneValue + Default + From<i32> {
    fn plus(self, other: Self) -> Self;
    fn minus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
}

macro_rules! sum {
    ($($lane:ty),*) => {$(
        impl Sum for $lane {
            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                self.wrapping_add(other)
            }

            #[inline(always)]
            fn minus(self, other: Self) -> Self {
                self.wrapping_sub(other)
            }

            #[inline(always)]
            fn times(self, other: Self) -> Self {
                self.wrapping_mul(other)
            }
        }
    )*};
}

sum!(i32, i64);

#[inline(always)]
pub(in crate::cpu) fn extend<T: LaneValue, const N: usize>(
    lanes: [T; N],
    signed: bool,
) -> [i32; N] {
    let mut extended = [0; N];
    for index in 0..N {
        extended[index] = lanes[index].widen(signed) as i32;
    }
    extended
}

/// The product of row-major matrices, where `b` has `DEPTH` rows of `COLUMNS`.
#[inline(always)]
pub(in crate::cpu) fn matrix<S: Sum, const N: usize, const DEPTH: usize, const COLUMNS: usize>(
    a: &[impl Into<S> + Copy],
    b: &[i32],
) -> [S; N] {
    let mut sums = [S::default(); N];
    for row in 0..N / COLUMNS {
        for k in 0..DEPTH {
            let factor: S = a[row * DEPTH + k].into();
            for column in 0..COLUMNS {
                let sum = &mut sums[row * COLUMNS + column];
                *sum = sum.plus(factor.times(b[k * COLUMNS + column].into()));
            }
        }
    }
    sums
}

/// Four products of 4x4 matrices, whose lanes are interleaved.
#[inline(always)]
pub(in crate::cpu) fn channel_matrices(a: &[i32], b: &[i32]) -> [i32; 64] {
    std::array::from_fn(|lane| {
        let (row, column, channel) = (lane / 16, lane / 4 % 4, lane % 4);
        (0..4).map(|k| a[16 * row + 4 * k + channel] * b[16 * k + 4 * column + channel]).sum()
    })
}

/// Each lane sums `TERMS` products of like lanes, `N` apart.
#[inline(always)]
pub(in crate::cpu) fn elementwise<S: Sum, const N: usize, const TERMS: usize>(
    a: &[i32],
    b: &[i32],
) -> [S; N] {
    let mut sums = [S::default(); N];
    for term in 0..TERMS {
        for (lane, sum) in sums.iter_mut().enumerate() {
            *sum = sum.plus(S::from(a[term * N + lane]).times(b[term * N + lane].into()));
        }
    }
    sums
}

/// Slides `TAPS` weights of `b` along `a`, in each of `CHANNELS` interleaved channels.
#[inline(always)]
pub(in crate::cpu) fn convolve<S: Sum, const N: usize, const CHANNELS: usize, const TAPS: usize>(
    a: &[i32],
    b: &[i32],
) -> [S; N] {
    let mut sums = [S::default(); N];
    for tap in 0..TAPS {
        for (lane, sum) in sums.iter_mut().enumerate() {
            let weight = b[tap * CHANNELS + lane % CHANNELS];
            *sum = sum.plus(S::from(a[tap * CHANNELS + lane]).times(weight.into()));
        }
    }
    sums
}

/// Eight complex lanes, each the sum of `TERMS` products. Each partial product of each term has a
/// bit in `negated`.
pub(in crate::cpu) fn complex<const TERMS: usize>(a: &[i64], b: &[i32], negated: u8) -> [i64; 16] {
    std::array::from_fn(|lane| {
        let imaginary = lane % 2;
        let partial = |term: usize, part_of_a: usize| {
            let pair = term * 16 + lane - imaginary;
            let product = a[pair + part_of_a] * i64::from(b[pair + (part_of_a ^ imaginary)]);
            let bit = 4 * imaginary + 2 * term + part_of_a;
            if negated >> bit & 1 == 1 { -product } else { product }
        };
        (0..TERMS).map(|term| partial(term, 0) + partial(term, 1)).sum()
    })
}
