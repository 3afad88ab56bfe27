//! Moving lanes about.

use super::Vector;
use crate::Lane;
use crate::ir::lane;

/// On a core, each `usize` here must be known when the graph is built.
impl<T: Lane, const N: usize> Vector<T, N> {
    /// These lanes and then those of `next`. `M` is twice `N`.
    pub fn concat<const M: usize>(self, next: Self) -> Vector<T, M> {
        const { assert!(M == 2 * N, "`concat` gives twice as many lanes") };
        Vector::from_fn(|i| self.joined(&next, i))
    }

    /// The `M` lanes from `start` on.
    #[track_caller]
    pub fn part<const M: usize>(self, start: usize) -> Vector<T, M> {
        let lanes = &self.0[start..][..M];
        Vector::from_fn(|i| lanes[i])
    }

    /// Drops the first `by` lanes, at most `N`, and fills up from the start of `next`.
    #[track_caller]
    pub fn slide(self, next: Self, by: usize) -> Self {
        assert!(by <= N, "{N} lanes cannot slide by {by}");
        Self::from_fn(|i| self.joined(&next, by + i))
    }

    /// A lane of each in turn: the first `N` of those, and the rest.
    pub fn interleave(self, other: Self) -> (Self, Self) {
        self.transposed_pair(other, 2, N)
    }

    /// The even lanes of both, and the odd ones.
    pub fn deinterleave(self, next: Self) -> (Self, Self) {
        self.transposed_pair(next, N, 2)
    }

    /// The transpose of a row-major matrix. Its items are one lane each, or runs of several if
    /// `rows * columns` is less than `N`.
    #[track_caller]
    pub fn transpose(self, rows: usize, columns: usize) -> Self {
        assert!(
            N.is_multiple_of(rows * columns),
            "{N} lanes are not a matrix of {rows} x {columns}"
        );
        Self::from_fn(|i| self[lane::transposed(i, rows, columns, N / (rows * columns))])
    }

    /// The lanes in the opposite order.
    pub fn reversed(self) -> Self {
        Self::from_fn(|i| self[N - 1 - i])
    }

    /// The lanes that `lanes` names. A core moves them one at a time, so the others here are faster.
    pub fn swizzle<const M: usize>(self, lanes: [usize; M]) -> Vector<T, M> {
        Vector::from_fn(|i| self[lanes[i]])
    }

    fn joined(&self, next: &Self, lane: usize) -> T {
        if lane < N { self[lane] } else { next[lane - N] }
    }

    fn transposed_pair(self, next: Self, rows: usize, columns: usize) -> (Self, Self) {
        let half = |start| {
            Self::from_fn(|i| self.joined(&next, lane::transposed(start + i, rows, columns, 1)))
        };
        (half(0), half(N))
    }
}
