//! The library, natively against plain Rust, and its IR against that.

use aie_kernel::ir::interpret;
use aie_kernel::library::*;
use aie_kernel::{Kernel, Lane, bf16};
use zerocopy::IntoBytes;

use crate::{checks, floats, random};

/// Calls a kernel on its inputs and a copy of `$y`, checks that its IR agrees and needs no checks,
/// and gives the output.
macro_rules! run {
    ($kernel:ident$(<$($generic:tt),*>)?($($x:expr),*; $y:expr $(; $($name:ident = $value:expr),*)?)) => {{
        let mut y = $y.clone();
        $kernel$(::<$($generic),*>)?($(&$x,)* &mut y $($(, $value)*)?);
        let memory = vec![$($x.as_bytes().to_vec(),)* $y.as_bytes().to_vec()];
        let constants = [$($((stringify!($name), $value as i64)),*)?];
        assert_eq!(lowered::<$kernel$(<$($generic),*>)?>(memory, &constants), y.as_bytes());
        y
    }};
}

fn lowered<K: Kernel>(mut memory: Vec<Vec<u8>>, constants: &[(&str, i64)]) -> Vec<u8> {
    let parameters = K::definition().parameters;
    let lengths = memory
        .iter()
        .zip(parameters)
        .map(|(bytes, p)| bytes.len() / p.element().unwrap().bytes() as usize);
    let function =
        K::function(&lengths.collect::<Vec<_>>(), constants).unwrap_or_else(|e| panic!("{e}"));
    assert_eq!(checks(&function), 0, "{function}");
    interpret(&function, &mut memory).unwrap();
    memory.pop().unwrap()
}

fn wide(x: &[bf16]) -> Vec<f64> {
    x.iter().map(|x| x.to_f64()).collect()
}

#[test]
fn elementwise_kernels_and_reductions_take_any_length() {
    for len in [1, 31, 64, 100] {
        let (a, b, y) = (random::<i16>(len, 1), random::<i16>(len, 2), vec![0i16; len]);
        let each =
            |f: fn(i16, i16) -> i16| a.iter().zip(&b).map(|(&a, &b)| f(a, b)).collect::<Vec<_>>();
        assert_eq!(run!(add<i16>(a, b; y)), each(i16::wrapping_add));
        assert_eq!(run!(subtract<i16>(a, b; y)), each(i16::wrapping_sub));
        assert_eq!(run!(multiply<i16>(a, b; y)), each(i16::wrapping_mul));
        assert_eq!(run!(minimum<i16>(a, b; y)), each(i16::min));
        assert_eq!(run!(maximum<i16>(a, b; y)), each(i16::max));
        assert_eq!(run!(scale<i16>(a, 3i16; y)), each(|a, _| a.wrapping_mul(3)));
        assert_eq!(run!(relu<i16>(a; y)), each(|a, _| a.max(0)));
        assert_eq!(run!(sum<i16, i32>(a; 0i32)), a.iter().map(|&a| i32::from(a)).sum::<i32>());
        assert_eq!(Some(&run!(least<i16>(a; 0i16))), a.iter().min());
        assert_eq!(Some(&run!(greatest<i16>(a; 0i16))), a.iter().max());
        let products = a.iter().zip(&b).map(|(&a, &b)| i32::from(a) * i32::from(b));
        assert_eq!(run!(dot<i16, i32>(a, b; 0i32)), products.fold(0, i32::wrapping_add));

        let x = run!(convert<i16, i32>(a; vec![0i32; len]));
        for (multiplier, shift) in [(3, 9u32), (0x5432_1000, 38)] {
            let scaled =
                |&x: &i32| (i64::from(x) * i64::from(multiplier) + (1 << (shift - 1))) >> shift;
            let expected: Vec<_> =
                x.iter().map(|x| (scaled(x) - 5).clamp(-128, 127) as i8).collect();
            assert_eq!(
                run!(requantise<i8>(x, multiplier; vec![0i8; len]; shift = shift, zero_point = -5)),
                expected
            );
        }
    }
}

fn product<T: Lane + Into<f64>>(a: &[T], b: &[T], inner: usize) -> Vec<f64> {
    let columns = b.len() / inner;
    let element = |n: usize| {
        (0..inner)
            .map(|k: usize| a[n / columns * inner + k].into() * b[k * columns + n % columns].into())
            .sum()
    };
    (0..a.len() / inner * columns).map(element).collect()
}

#[test]
fn products_match_the_textbook() {
    for (rows, inner, columns) in [(16, 24, 16), (8, 8, 16), (24, 16, 8)] {
        let (lens, c) = ([rows * inner, inner * columns], vec![1i32; rows * columns]);
        let [a, b] = lens.map(|len| random::<i8>(len, len as u64));
        let expected: Vec<_> = product(&a, &b, inner).iter().map(|&n| n as i32).collect();
        let (left, right) = (to_tiles(&a, inner, [8, 8]), to_tiles(&b, columns, [8, 8]));
        assert_eq!(
            from_tiles(&run!(matmul_i8<false>(left, right; c; inner = inner)), columns, [8, 8]),
            expected
        );
        let first: Vec<_> = b.iter().copied().step_by(columns).collect();
        let column: Vec<_> = expected.iter().copied().step_by(columns).collect();
        assert_eq!(run!(matrix_vector<i8, i32>(a, first; vec![0i32; rows])), column);

        let [a, b] = lens.map(|len| random::<i16>(len, len as u64));
        let expected: Vec<_> =
            product(&a, &b, inner).iter().map(|&n| (n as i64 + 1) as i32).collect();
        let (a, b) = (to_tiles(&a, inner, [4, 4]), to_tiles(&b, columns, [4, 4]));
        assert_eq!(
            from_tiles(&run!(matmul_i16<true>(a, b; c; inner = inner)), columns, [4, 4]),
            expected
        );

        let [a, b] = lens.map(|len| floats(len, 2.0, len as u64));
        let expected = product(&a, &b, inner);
        let (a, b) = (to_tiles(&a, inner, [4, 8]), to_tiles(&b, columns, [8, 4]));
        let c = run!(matmul_bf16<f32, true>(a, b; vec![0f32; c.len()]; inner = inner));
        for (c, expected) in from_tiles(&c, columns, [4, 4]).into_iter().zip(expected) {
            assert!((f64::from(c) - expected).abs() < 1e-5);
        }
    }
}

#[test]
fn filters_match_the_textbook() {
    let (signal, taps) = (random::<i16>(128, 1), <[i16; 32]>::try_from(random(32, 2)).unwrap());
    let filtered =
        |n: usize| (0..32).map(|j| i64::from(signal[n - 31 + j]) * i64::from(taps[j])).sum::<i64>();
    let expected: Vec<_> =
        (64..128).map(|n| ((filtered(n) + (1 << 15)) >> 16).clamp(-32768, 32767) as i16).collect();
    assert_eq!(
        run!(fir<32>(signal[..64], signal[64..], taps; vec![0i16; 64]; shift = 16u32)),
        expected
    );

    let weights = [[1i8, -2, 3], [4, 9, 2], [-1, 0, 1]];
    for width in [32, 64, 128] {
        let image = random::<u8>(4 * width, 3);
        let pixel = |n: usize| {
            let at = |i: usize, j: usize| {
                (n % width + j)
                    .checked_sub(1)
                    .filter(|&x| x < width)
                    .map_or(0, |x| image[(n / width + i) * width + x])
            };
            let sum: i32 = (0..9)
                .map(|t| i32::from(at(t / 3, t % 3)) * i32::from(weights[t / 3][t % 3]))
                .sum();
            ((sum + 8) >> 4).clamp(0, 255) as u8
        };
        let expected: Vec<_> = (0..2 * width).map(pixel).collect();
        assert_eq!(
            run!(convolve<3, 3>(image, weights; vec![0u8; 2 * width]; width = width, shift = 4u32)),
            expected
        );
        let rows: Vec<_> = image.chunks(width).collect();
        assert_eq!(
            run!(filter_3x3(*rows[0], *rows[1], *rows[2], weights; vec![0u8; width]; shift = 4u32)),
            expected[..width]
        );
    }
}

#[track_caller]
fn assert_near(found: &[bf16], expected: impl Iterator<Item = f64>, relative: f64, absolute: f64) {
    for (found, expected) in wide(found).into_iter().zip(expected) {
        assert!(
            (found - expected).abs() <= relative * expected.abs() + absolute,
            "{found} for {expected}"
        );
    }
}

#[test]
fn layers_are_near_their_definitions() {
    let (mut x, y) = (floats(192, 6.0, 1), vec![bf16::ZERO; 192]);
    assert_near(&run!(exp<bf16>(x; y)), wide(&x).into_iter().map(f64::exp), 0.006, 0.0);
    let activation = |x: f64| x / 2.0 * (1.0 + (0.797_884_56 * (x + 0.044_715 * x.powi(3))).tanh());
    assert_near(&run!(gelu(x; y)), wide(&x).into_iter().map(activation), 0.012, 0.001);

    let (gain, bias) = (floats(64, 2.0, 2), floats(64, 1.0, 3));
    let normal = x.chunks(64).map(wide).flat_map(|row| {
        let mean = row.iter().sum::<f64>() / 64.0;
        let deviation = (row.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / 64.0 + 0.5).sqrt();
        let scales = wide(&gain).into_iter().zip(wide(&bias));
        row.into_iter()
            .zip(scales)
            .map(move |(x, (gain, bias))| (x - mean) / deviation * gain + bias)
    });
    assert_near(&run!(layer_norm(x, gain, bias, 0.5f32; y)), normal, 0.012, 0.008);

    x[70..100].fill(bf16::NEG_INFINITY);
    let shares = x.chunks(64).map(wide).flat_map(|row| {
        let sum: f64 = row.iter().map(|x| x.exp()).sum();
        row.into_iter().map(move |x| x.exp() / sum)
    });
    assert_near(&run!(softmax(x; y; columns = 64usize)), shares, 0.015, 1e-4);
}
