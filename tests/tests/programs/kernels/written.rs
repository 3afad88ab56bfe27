//! Kernels that the library lacks, as the manual would have a user write them.

use aie_runtime::kernel::Vector;

use super::*;

/// Runs two firings on the host and on each device.
#[track_caller]
fn twice<K: Kernel, T: Typed, U: Typed + Lane + Into<f64>>(
    x: &[T],
    len: usize,
    bound: f64,
    mut native: impl FnMut(&[T], &mut [U]),
) {
    let mut y = vec![U::default(); 2 * len];
    x.chunks(x.len() / 2).zip(y.chunks_mut(len)).for_each(|(x, y)| native(x, y));
    agree(&pipe::<K, T, U>([x.len() / 2, len]), x, &y, bound);
}

const fn weights<const ROWS: usize, const COLUMNS: usize>() -> [[i8; COLUMNS]; ROWS] {
    let (mut all, mut n) = ([[0; COLUMNS]; ROWS], 0);
    while n < ROWS * COLUMNS {
        all[n / COLUMNS][n % COLUMNS] = (n * n * 37 / 3) as i8;
        n += 1;
    }
    all
}

#[kernel]
fn dense<const IN: usize, const OUT: usize>(x: &[i8], weights: &[[i8; IN]; OUT]) -> [i32; OUT] {
    std::array::from_fn(|n| {
        let products = x.vectors::<32>().zip(weights[n].vectors::<32>());
        products.fold(Vector::<i32, 32>::zero(), |sum, (x, w)| sum.mac(x, w)).reduce_sum()
    })
}

/// Two layers in `i8`. It gives the best class and its score.
#[kernel]
fn classify(image: &[i8], result: &mut [i32]) {
    const HIDDEN: [[i8; 64]; 32] = weights();
    const OUTPUT: [[i8; 32]; 10] = weights();
    let requantise =
        |sum: i32| ((i64::from(sum) * 1_518_500_250 + (1 << 39)) >> 40).clamp(0, 127) as i8;
    let scores = dense(&dense(image, &HIDDEN).map(requantise), &OUTPUT);
    let mut best = 0;
    for (class, &score) in scores.iter().enumerate() {
        if score > scores[best] {
            best = class;
        }
    }
    result.copy_from_slice(&[best as i32, *scores.iter().max().unwrap()]);
}

#[test]
fn a_small_network() {
    twice::<classify, _, _>(&random(128, 1), 2, 0.0, classify);
}

/// Spreads the grey levels evenly, by the histogram of all pixels so far.
#[kernel]
fn equalise(pixels: &[u8], even: &mut [u8], #[state] histogram: &mut [u32; 256]) {
    for &pixel in pixels {
        histogram[pixel as usize] += 1;
    }
    let total: u32 = histogram.iter().sum();
    let (mut levels, mut below) = ([0u8; 256], 0);
    for (level, count) in levels.iter_mut().zip(histogram) {
        below += *count;
        *level = (below * 255 / total) as u8;
    }
    for (pixel, even) in pixels.iter().zip(even) {
        *even = levels[*pixel as usize];
    }
}

#[test]
fn histogram_equalisation() {
    let mut histogram = [0; 256];
    twice::<equalise, _, _>(&random(200, 2), 100, 0.0, |x, y| equalise(x, y, &mut histogram));
}

#[kernel]
fn sorted(a: Vector<u8, 32>, b: Vector<u8, 32>, c: Vector<u8, 32>) -> [Vector<u8, 32>; 3] {
    let (low, high) = (a.min(b), a.max(b));
    [low.min(c), c.clamp(low, high), high.max(c)]
}

/// The median of each 3 x 3 square of four rows of 66 pixels, then the greatest of each 2 x 2.
#[kernel]
fn median_and_pool(rows: &[[u8; 66]], pooled: &mut [u8]) {
    let median = |top: usize, left: usize| {
        let [a, b, c] = [0, 1, 2].map(|x| {
            let pixels = |y: usize| rows[top + y].load(left + x);
            sorted(pixels(0), pixels(1), pixels(2))
        });
        sorted(a[0].max(b[0]).max(c[0]), sorted(a[1], b[1], c[1])[1], a[2].min(b[2]).min(c[2]))[1]
    };
    let mut tall = [0; 64];
    for left in (0..64).step_by(32) {
        let mut most = Vector::zero();
        for top in 0..2 {
            most = most.max(median(top, left));
        }
        tall.store(left, most);
    }
    let (even, odd) = tall.load::<32>(0).deinterleave(tall.load(32));
    pooled.store(0, even.max(odd));
}

#[test]
fn a_median_filter_with_pooling() {
    twice::<median_and_pool, _, _>(&random(8 * 66, 3), 32, 0.0, |x, y| {
        median_and_pool(x.as_chunks().0, y)
    });
}

/// A low-pass filter, and then a soft limiter that follows its level.
#[kernel]
fn biquad(x: &[i16], y: &mut [f32], #[state] delays: &mut [f32; 2]) {
    const B: [f32; 3] = [0.0675, 0.1349, 0.0675];
    const A: [f32; 2] = [-1.143, 0.4128];
    for (&x, y) in x.iter().zip(y.iter_mut()) {
        let x = x as f32 / 32768.0;
        *y = B[0] * x + delays[0];
        *delays = [B[1] * x - A[0] * *y + delays[1], B[2] * x - A[1] * *y];
    }
    let level = (y.iter().map(|y| y * y).sum::<f32>() / y.len() as f32).sqrt();
    for y in y.iter_mut() {
        *y = (*y / level).tanh();
    }
}

#[test]
fn a_recursive_filter_in_floats() {
    let mut delays = [0.0; 2];
    twice::<biquad, _, _>(&random(32, 4), 16, 1e-5, |x, y| biquad(x, y, &mut delays));
}

/// A transform of 16 complex numbers, which halves at each stage.
#[kernel]
fn fourier(x: &[[i16; 2]], y: &mut [[i16; 2]]) {
    const COSINES: [i32; 12] =
        [16384, 15137, 11585, 6270, 0, -6270, -11585, -15137, -16384, -15137, -11585, -6270];
    for (i, &x) in x.iter().enumerate() {
        y[(i as u8).reverse_bits() as usize >> 4] = x;
    }
    let mut half = 1;
    while half < y.len() {
        for group in y.chunks_exact_mut(2 * half) {
            let (low, high) = group.split_at_mut(half);
            for (k, (a, b)) in low.iter_mut().zip(high).enumerate() {
                let (cos, sin) = (COSINES[k * 8 / half], COSINES[k * 8 / half + 4]);
                let ([ar, ai], [br, bi]) = (a.map(i32::from), b.map(i32::from));
                let (re, im) = ((br * cos - bi * sin) >> 14, (br * sin + bi * cos) >> 14);
                *a = [((ar + re) >> 1) as i16, ((ai + im) >> 1) as i16];
                *b = [((ar - re) >> 1) as i16, ((ai - im) >> 1) as i16];
            }
        }
        half *= 2;
    }
}

#[test]
fn a_fourier_transform() {
    twice::<fourier, _, _>(&random(64, 5), 32, 0.0, |x, y| {
        fourier(x.as_chunks().0, y.as_chunks_mut().0)
    });
}
