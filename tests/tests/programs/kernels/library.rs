//! The library on every generation. `aie-kernel` checks its native results against plain Rust.

use aie_runtime::kernel::library::*;

use super::*;

/// A graph whose kernel reads `x`, takes each of `parameters`, and writes `len` elements.
fn with<K: Kernel, T: Typed, P: Typed, U: Typed>(
    x: &[T],
    parameters: &[&[P]],
    y: &[U],
    constants: &[(&str, i32)],
) -> Graph {
    let mut graph = Graph::new();
    let (input, output) = (graph.input::<T>("x", x.len()), graph.fifo::<U>("y", y.len()));
    let parameters = Vec::from_iter(
        (0..).zip(parameters).map(|(n, values)| graph.parameter(&format!("p{n}"), values)),
    );
    let node = graph.kernel("k", &Code::kernel::<K>()).reads(input);
    let node = parameters.into_iter().fold(node, |node, parameter| node.takes(parameter));
    constants.iter().fold(node.writes(output), |node, &(name, value)| node.constant(name, value));
    graph.output("y", output);
    graph
}

const NONE: &[&[i32]] = &[];

#[test]
fn elementwise_kernels_and_reductions() {
    let (a, b, mut y) = (random::<i16>(70, 1), random::<i16>(70, 2), [0; 70]);
    multiply(&a, &b, &mut y);
    agree(&with::<multiply<i16>, _, _, _>(&a, &[&b], &y, &[]), &a, &y, 0.0);

    let mut total = [0];
    dot::<i16, i32>(&a, &b, &mut total[0]);
    agree(&with::<dot<i16, i32>, _, _, _>(&a, &[&b], &total, &[]), &a, &total, 0.0);

    let (x, mut y) = (random::<i32>(64, 3), [0i8; 64]);
    greatest(&x, &mut total[0]);
    agree(&with::<greatest<i32>, _, _, _>(&x, NONE, &total, &[]), &x, &total, 0.0);
    requantise(&x, &70_001, &mut y, 40, -5);
    let constants = [("shift", 40), ("zero_point", -5)];
    agree(&with::<requantise<i8>, _, _, _>(&x, &[&[70_001]], &y, &constants), &x, &y, 0.0);
}

#[test]
fn products() {
    let (inner, mut c) = ([("inner", 16)], [0; 256]);
    let (a, b) = (random::<i8>(256, 1), random::<i8>(256, 2));
    matmul_i8::<false>(&a, &b, &mut c, 16);
    agree(&with::<matmul_i8<false>, _, _, _>(&a, &[&b], &c, &inner), &a, &c, 0.0);

    let (a, b) = (random::<i16>(256, 1), random::<i16>(256, 2));
    matmul_i16::<false>(&a, &b, &mut c, 16);
    agree(&with::<matmul_i16<false>, _, _, _>(&a, &[&b], &c, &inner), &a, &c, 0.0);

    let (a, b, mut c) = (floats(64, 2.0, 1), floats(128, 2.0, 2), [0f32; 32]);
    matmul_bf16::<f32, false>(&a, &b, &mut c, 16);
    agree(&with::<matmul_bf16<f32, false>, _, _, _>(&a, &[&b], &c, &inner), &a, &c, 1e-6);

    let (b, mut c) = (floats(512, 2.0, 2), [0f32; 128]);
    matmul_bf16_wide::<f32, false>(&a, &b, &mut c, 16);
    agree(&with::<matmul_bf16_wide<f32, false>, _, _, _>(&a, &[&b], &c, &inner), &a, &c, 1e-6);
}

#[test]
fn filters() {
    let (before, x, taps, mut y) = (random(64, 1), random(64, 2), random::<i16>(32, 3), [0; 64]);
    fir::<32>(&before, &x, taps[..].try_into().unwrap(), &mut y, 17);
    agree(&with::<fir<32>, _, _, _>(&before, &[&x, &taps], &y, &[("shift", 17)]), &before, &y, 0.0);

    let (image, weights, mut y) =
        (random(4 * 96, 4), [[1, -2, 3], [4, 9, 2], [-1, 0, 1]], [0; 192]);
    convolve(&image, &weights, &mut y, 96, 4);
    let constants = [("width", 96), ("shift", 4)];
    agree(
        &with::<convolve<3, 3>, _, _, _>(&image, &[weights.as_flattened()], &y, &constants),
        &image,
        &y,
        0.0,
    );
}

#[kernel]
fn normalise(x: &[bf16], gain: &[bf16], bias: &[bf16], y: &mut [bf16]) {
    layer_norm(x, gain, bias, &1e-5, y);
}

#[test]
fn layers() {
    let (mut x, mut y, bound) = (floats(128, 6.0, 1), [bf16::ZERO; 128], 2f64.powi(-7));
    gelu(&x, &mut y);
    agree(&with::<gelu, _, _, _>(&x, NONE, &y, &[]), &x, &y, bound);

    let (gain, bias) = (floats(64, 2.0, 2), floats(64, 1.0, 3));
    normalise(&x, &gain, &bias, &mut y);
    agree(&with::<normalise, _, _, _>(&x, &[&gain, &bias], &y, &[]), &x, &y, bound);

    x[70..100].fill(bf16::NEG_INFINITY);
    softmax(&x, &mut y, 64);
    agree(&with::<softmax, _, _, _>(&x, NONE, &y, &[("columns", 64)]), &x, &y, bound);
}
