//! Products of matrices.

use std::array;

use super::dot;
use crate::{Accumulates, Float, Lane, Vector, Vectors, bf16, kernel};

/// A row-major matrix as the products take it: in row-major tiles of `height` by `width`, which lie
/// in row-major order. This is for the host.
///
/// # Panics
///
/// If the matrix is not a whole number of tiles.
pub fn to_tiles<T: Copy>(matrix: &[T], columns: usize, [height, width]: [usize; 2]) -> Vec<T> {
    swap_levels(matrix, columns, [height, width], [height, columns / width])
}

/// The inverse of [`to_tiles`].
pub fn from_tiles<T: Copy>(tiles: &[T], columns: usize, [height, width]: [usize; 2]) -> Vec<T> {
    swap_levels(tiles, columns, [height, width], [columns / width, height])
}

/// Within each band of tiles, transposes a matrix whose items are a tile's rows.
fn swap_levels<T: Copy>(
    all: &[T],
    columns: usize,
    [height, width]: [usize; 2],
    [outer, inner]: [usize; 2],
) -> Vec<T> {
    let is_whole = columns.is_multiple_of(width) && all.len().is_multiple_of(height * columns);
    assert!(is_whole, "the matrix is not a whole number of tiles of {height} x {width}");
    let at = |i| crate::ir::lane::transposed(i, outer, inner, width);
    all.chunks(height * columns).flat_map(|band| (0..band.len()).map(|i| band[at(i)])).collect()
}

/// `c = a * b`, or `c += a * b` with `ADD`, all in [tiles](to_tiles) of 8 x 8. `inner` is the number
/// of columns in `a`.
#[kernel]
pub fn matmul_i8<const ADD: bool>(a: &[i8], b: &[i8], c: &mut [i32], inner: usize) {
    assert!(inner.is_multiple_of(8), "`inner` must be a multiple of 8");
    matmul::<_, i32, _, 64, 64, 64, 2, 2>(a, b, c, inner / 8, ADD);
}

/// The same in tiles of 4 x 4. Sums wrap at 32 bits.
#[kernel]
pub fn matmul_i16<const ADD: bool>(a: &[i16], b: &[i16], c: &mut [i32], inner: usize) {
    assert!(inner.is_multiple_of(4), "`inner` must be a multiple of 4");
    matmul::<_, i64, _, 16, 16, 16, 2, 2>(a, b, c, inner / 4, ADD);
}

/// The same with tiles of 4 x 8 in `a`, 8 x 4 in `b` and 4 x 4 in `c`. Sums are `f32`, and are
/// rounded once if `C` is `bf16`.
#[kernel]
pub fn matmul_bf16<C: Float, const ADD: bool>(a: &[bf16], b: &[bf16], c: &mut [C], inner: usize) {
    assert!(inner.is_multiple_of(8), "`inner` must be a multiple of 8");
    matmul::<_, f32, _, 32, 32, 16, 4, 2>(a, b, c, inner / 8, ADD);
}

/// The same with tiles of 4 x 4 in `a`, and 4 x 32 in `b` and `c`. Use it on AIE2P, which multiplies
/// `bf16` only lane by lane.
#[kernel]
pub fn matmul_bf16_wide<C: Float, const ADD: bool>(
    a: &[bf16],
    b: &[bf16],
    c: &mut [C],
    inner: usize,
) {
    assert!(inner.is_multiple_of(4), "`inner` must be a multiple of 4");
    matmul::<_, f32, _, 16, 128, 128, 1, 1>(a, b, c, inner / 4, ADD);
}

/// A helper: the product for any types and tiles.
///
/// The tiles of `a`, `b` and `c` have `MK`, `KN` and `MN` elements, and a row of `a` has `steps`
/// tiles. `ROWS` by `COLUMNS` tiles of `c` are summed at once, in lanes of `A`, if `c` divides so.
#[kernel]
pub fn matmul<
    T: Lane,
    A: Accumulates<T>,
    C: Lane,
    const MK: usize,
    const KN: usize,
    const MN: usize,
    const ROWS: usize,
    const COLUMNS: usize,
>(
    a: &[T],
    b: &[T],
    c: &mut [C],
    steps: usize,
    add: bool,
) {
    let (rows, columns) = (a.len() / MK / steps, b.len() / KN / steps);
    assert_eq!(a.len(), rows * steps * MK, "`a` is not whole rows of tiles");
    assert_eq!(b.len(), steps * columns * KN, "`b` is not whole columns of tiles");
    assert_eq!(c.len(), rows * columns * MN, "`c` does not have the size of the product");
    let size = [rows, steps, columns];
    match (rows % ROWS, columns % COLUMNS) {
        (0, 0) => blocks::<T, A, C, MK, KN, MN, ROWS, COLUMNS>(a, b, c, size, add),
        (_, 0) => blocks::<T, A, C, MK, KN, MN, 1, COLUMNS>(a, b, c, size, add),
        (0, _) => blocks::<T, A, C, MK, KN, MN, ROWS, 1>(a, b, c, size, add),
        _ => blocks::<T, A, C, MK, KN, MN, 1, 1>(a, b, c, size, add),
    }
}

/// Each tile that is loaded serves a row or a column of the block.
#[kernel]
fn blocks<
    T: Lane,
    A: Accumulates<T>,
    C: Lane,
    const MK: usize,
    const KN: usize,
    const MN: usize,
    const ROWS: usize,
    const COLUMNS: usize,
>(
    a: &[T],
    b: &[T],
    c: &mut [C],
    [rows, steps, columns]: [usize; 3],
    add: bool,
) {
    for row in (0..rows).step_by(ROWS) {
        for column in (0..columns).step_by(COLUMNS) {
            let at = |i: usize, j: usize| ((row + i) * columns + column + j) * MN;
            let mut sums: [[Vector<A, MN>; COLUMNS]; ROWS] = array::from_fn(|i| {
                array::from_fn(|j| if add { c.load(at(i, j)).cast() } else { Vector::zero() })
            });
            for step in 0..steps {
                let left: [_; ROWS] =
                    array::from_fn(|i| a.load::<MK>(((row + i) * steps + step) * MK));
                let right: [_; COLUMNS] =
                    array::from_fn(|j| b.load::<KN>((step * columns + column + j) * KN));
                for i in 0..ROWS {
                    for j in 0..COLUMNS {
                        sums[i][j] = sums[i][j].mac_matrix(left[i], right[j]);
                    }
                }
            }
            for i in 0..ROWS {
                for j in 0..COLUMNS {
                    c.store(at(i, j), sums[i][j].cast());
                }
            }
        }
    }
}

/// `y = matrix * x`, for a row-major matrix of any size. `A` is as in [`dot()`].
#[kernel]
pub fn matrix_vector<T: Lane, A: Accumulates<T>>(matrix: &[T], x: &[T], y: &mut [A]) {
    assert_eq!(matrix.len(), x.len() * y.len(), "the matrix needs a row for each output");
    for (row, y) in matrix.chunks_exact(x.len()).zip(y) {
        dot(row, x, y);
    }
}
