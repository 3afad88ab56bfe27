//! Filters of signals and images.

use std::array;

use super::LANES;
use crate::{Vector, Vectors, kernel};

/// A filter of 2, 4, 8, 16 or 32 taps, over objects of a multiple of 32 samples.
///
/// The last tap weighs the newest sample. `previous` is the object before `x`, as
/// `reads_window(x, 2)` gives it. Sums are exact, and are then shifted, rounded and saturated.
#[kernel]
pub fn fir<const TAPS: usize>(
    previous: &[i16],
    x: &[i16],
    taps: &[i16; TAPS],
    y: &mut [i16],
    shift: u32,
) {
    assert_eq!(x.len(), y.len(), "the input and the output differ in length");
    assert!(TAPS <= LANES, "a filter has at most 32 taps");
    let taps = taps.load::<TAPS>(0);
    let mut before = previous.load::<LANES>(previous.len() - LANES);
    for (x, y) in x.vectors().zip(y.vectors_mut()) {
        let first = LANES + 1 - TAPS;
        let samples = before.slide(x, first).concat::<{ 2 * LANES }>(x.slide(x, first));
        *y = Vector::<i64, LANES>::zero().mac_sliding(samples, taps).shift_round_saturate(shift);
        before = x;
    }
}

/// One row of a 3 x 3 filter, from three rows of a multiple of 32 bytes, as `reads_window(rows, 3)`
/// gives them. Zeros lie to their left and right. Sums are shifted, rounded and saturated.
#[kernel]
pub fn filter_3x3(
    above: &[u8],
    row: &[u8],
    below: &[u8],
    weights: &[[i8; 3]; 3],
    y: &mut [u8],
    shift: u32,
) {
    filter_row([above, row, below], taps(weights), 1, y, shift, false);
}

/// A 2-D convolution of an image whose rows have `width` bytes, a multiple of 32.
///
/// The weights have an odd number of columns, up to 7, and are not mirrored. Zeros lie to the left
/// and right of the image. `y` has `ROWS - 1` rows fewer than it.
#[kernel]
pub fn convolve<const ROWS: usize, const COLUMNS: usize>(
    image: &[u8],
    weights: &[[i8; COLUMNS]; ROWS],
    y: &mut [u8],
    width: usize,
    shift: u32,
) {
    convolve_image(image, weights, y, width, shift, false);
}

/// As [`convolve`], in a third of the code. It suits first-generation cores, where vectors become
/// scalar instructions.
#[kernel]
pub fn convolve_compactly<const ROWS: usize, const COLUMNS: usize>(
    image: &[u8],
    weights: &[[i8; COLUMNS]; ROWS],
    y: &mut [u8],
    width: usize,
    shift: u32,
) {
    convolve_image(image, weights, y, width, shift, true);
}

#[kernel]
fn convolve_image<const ROWS: usize, const COLUMNS: usize>(
    image: &[u8],
    weights: &[[i8; COLUMNS]; ROWS],
    y: &mut [u8],
    width: usize,
    shift: u32,
    is_compact: bool,
) {
    assert!(COLUMNS % 2 == 1 && COLUMNS < 8, "the weights have 1, 3, 5 or 7 columns");
    assert_eq!(y.len() % width, 0, "the output is not whole rows");
    assert_eq!(
        image.len(),
        y.len() + (ROWS - 1) * width,
        "the image does not have the rows that the output needs"
    );
    let taps = taps(weights);
    for (top, y) in y.chunks_exact_mut(width).enumerate() {
        let rows = array::from_fn(|i| &image[(top + i) * width..][..width]);
        filter_row(rows, taps, COLUMNS / 2, y, shift, is_compact);
    }
}

/// Each row of weights, filled up to the multiplier's eight taps.
#[kernel]
fn taps<const ROWS: usize, const COLUMNS: usize>(
    weights: &[[i8; COLUMNS]; ROWS],
) -> [Vector<i8, 8>; ROWS] {
    array::from_fn(|i| Vector::from_fn(|j| if j < COLUMNS { weights[i][j] } else { 0 }))
}

#[kernel]
fn filter_row<const ROWS: usize>(
    rows: [&[u8]; ROWS],
    taps: [Vector<i8, 8>; ROWS],
    radius: usize,
    y: &mut [u8],
    shift: u32,
    is_compact: bool,
) {
    let width = y.len();
    assert_eq!(width % LANES, 0, "a row must be a multiple of 32 bytes");
    let mut filter = |at: usize, has_left: bool, has_right: bool| {
        let mut sums = Vector::<i32, LANES>::zero();
        #[unroll]
        for (row, taps) in rows.into_iter().zip(taps) {
            assert_eq!(row.len(), width, "the rows differ in length");
            let left = if has_left { row.load::<LANES>(at - LANES) } else { Vector::zero() };
            let right = if has_right { row.load::<LANES>(at + LANES) } else { Vector::zero() };
            let near = left.concat::<{ 2 * LANES }>(row.load(at));
            sums = sums.mac_sliding(near.slide(right.concat(right), LANES - radius), taps);
        }
        y.store(at, sums.shift_round_saturate(shift));
    };
    if is_compact {
        for at in (0..width).step_by(LANES) {
            filter(at, at > 0, at + LANES < width);
        }
        return;
    }
    filter(0, false, width > LANES);
    if width > LANES {
        for at in (LANES..width - LANES).step_by(LANES) {
            filter(at, true, true);
        }
        filter(width - LANES, true, false);
    }
}
