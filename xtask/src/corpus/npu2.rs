//! The jobs and known answers of the second NPU's designs.

use std::path::Path;
use std::time::Duration;

use aie_runtime::program::bf16;
use aie_runtime::{Col, Device, Program, ShimPort};
use anyhow::{Result, ensure};

use super::Tally;
use super::job::{Buffer, Design, Job};
use super::samples::{compare, noted, product, random};

pub(super) const DESIGNS: &[Design] = &[
    Design::new("npu2_add_blockwrite", |_| {
        let x = random(64, |word| word as i32);
        let sums = x.iter().zip([1, 2, 3, 4, 42, 6, 7, 8].iter().cycle());
        let sums = sums.map(|(x, addend)| x.wrapping_add(*addend));
        Job::exact("x plus a table", vec![Buffer::input(&x), Buffer::unused()], sums)
    })
    .running_once(),
    Design::new("npu2_add_two", |_| add_in_place("x + 2", 4, |_| 2)),
    Design::new("npu2_reconfigure", |_| {
        let addend = |at: usize| [2, 3, 0, 5].get(at / 4).copied().unwrap_or(0);
        add_in_place("the sums of two images in turn", 512, addend).map(Job::partial)
    }),
    Design::new("npu2_passthrough", |_| {
        let x = random(16_384, |word| word as u8);
        Job::exact("a copy", vec![Buffer::input(&x)], x.clone())
    }),
    Design::new("npu2_sub_f32", |_| combine("a - b exactly", |a, b| a - b)),
    Design::new("npu2_mul_f32", |_| {
        combine("the product of a and b as bf16", |a, b| floor_to_bfloat(a) * floor_to_bfloat(b))
    }),
    Design::new("npu2_reciprocal", |_| {
        let x = floats(65_536);
        let buffers = vec![Buffer::input(&x), Buffer::output::<f32>(x.len())];
        Ok(Job::new("1 / x to a part in a million", buffers, move |output: &[f32]| {
            compare(output, |at| {
                let is_close = (output[at] * x[at] - 1.0).abs() <= 1e-6;
                (!is_close).then(|| x[at].recip())
            })
        }))
    }),
    Design::new("npu2_gemm_i8_32core", |_| {
        let [a, b] = [128, 1024].map(|side| random(side * 2048, |word| word as i8));
        let inputs = vec![Buffer::input(&a), Buffer::input(&b)];
        Job::exact("the exact product", inputs, product(&a, &b, 2048))
    }),
    Design::new("npu2_flash_attention", attend).running_once(),
];

fn add_in_place(answer: &'static str, len: usize, addend: fn(usize) -> i32) -> Result<Job> {
    let x = random(len, |word| word as i32);
    Ok(Job::new(answer, vec![Buffer::in_place(&x)], move |output| {
        compare(output, |at| Some(x[at].wrapping_add(addend(at))))
    }))
}

/// Either sign, and magnitudes from 2 to 512.
fn floats(len: usize) -> Vec<f32> {
    random(len, |word| f32::from_bits(word & 0x83FF_FFFF | 0x4000_0000))
}

fn floor_to_bfloat(value: f32) -> f32 {
    let carry = if value < 0.0 { 0xFFFF } else { 0 };
    f32::from_bits((value.to_bits() + carry) & !0xFFFF)
}

fn combine(answer: &'static str, operation: fn(f32, f32) -> f32) -> Result<Job> {
    let [a, b] = [(); 2].map(|()| floats(32_768));
    let expected = a.iter().zip(&b).map(|(&a, &b)| operation(a, b));
    Job::exact(answer, vec![Buffer::input(&a), Buffer::input(&b)], expected)
}

/// The design multiplies in bfp16 and rounds downward, so its answer is only close.
fn attend(_: &Path) -> Result<Job> {
    const SIDE: usize = 64;
    const KEYS: usize = 12_288;
    let uniform = |len, limit: f32| {
        random(len, |word| bf16::from_f32(word as i32 as f32 / i32::MAX as f32 * limit))
    };
    let (q, k, v) =
        (uniform(SIDE * SIDE, 0.25), uniform(SIDE * KEYS, 2.0), uniform(KEYS * SIDE, 1.0));
    let mut expected = Vec::new();
    for query in q.chunks(SIDE) {
        let score =
            |key: usize| (0..SIDE).map(|at| query[at].to_f64() * k[at * KEYS + key].to_f64()).sum();
        let weights: Vec<f64> = (0..KEYS).map(score).map(f64::exp).collect();
        let total: f64 = weights.iter().sum();
        expected.extend((0..SIDE).map(|column| {
            let terms = weights.iter().zip(v[column..].iter().step_by(SIDE));
            terms.map(|(weight, value)| weight * value.to_f64()).sum::<f64>() / total
        }));
    }
    let mask = vec![bf16::ZERO; SIDE * KEYS];
    let mut buffers = Vec::from([q, k, v, mask].map(|input| Buffer::input(&input)));
    buffers.push(Buffer::output::<bf16>(SIDE * SIDE));
    Ok(Job::new("softmax(Q K) V, closely", buffers, move |output: &[bf16]| {
        let output: Vec<f64> = output.iter().map(|value| value.to_f64()).collect();
        let worst = output.iter().zip(&expected).map(|(a, b)| (a - b).abs()).fold(0.0, f64::max);
        let correlation = correlation(&output, &expected);
        ensure!(
            correlation >= 0.998 && worst <= 0.015,
            "the correlation is {correlation:.4}, and the largest error {worst:.4}"
        );
        Ok(())
    }))
}

fn correlation(a: &[f64], b: &[f64]) -> f64 {
    let mean = |values: &[f64]| values.iter().sum::<f64>() / values.len() as f64;
    let covariance = |a: &[f64], b: &[f64]| {
        let (mean_a, mean_b) = (mean(a), mean(b));
        a.iter().zip(b).map(|(a, b)| (a - mean_a) * (b - mean_b)).sum::<f64>()
    };
    covariance(a, b) / (covariance(a, a) * covariance(b, b)).sqrt()
}

/// The design that has no stream, and so is fed at its ports.
pub(super) fn check(corpus: &Path, tally: &mut Tally) {
    let file = corpus.join("npu2_gemm_i16_512/design.xclbin");
    if file.exists() {
        tally.check("run npu2_gemm_i16_512 on virtual:npu2", || multiply_tiles(&file));
    }
}

/// Each of four columns takes tiles of `a` and `b`, and returns blocks four tiles high.
fn multiply_tiles(file: &Path) -> Result<String> {
    const SIDE: usize = 512;
    const TILE: usize = 32;
    fn tile<T: Copy>(matrix: &[T], row: usize, column: usize) -> impl Iterator<Item = T> {
        let rows = matrix[TILE * (row * SIDE + column)..].chunks(SIDE).take(TILE);
        rows.flat_map(|row| &row[..TILE]).copied()
    }
    let device = Device::open("virtual:npu2")?;
    let (design, pool) = (device.load(&Program::open(file)?)?, device.pool());
    let [a, b] = [(); 2].map(|()| random(SIDE * SIDE, |word| word as i16));
    let answer = product(&a, &b, SIDE);
    let (mut transfers, mut expected) = (Vec::new(), Vec::new());
    for c in 0..4 {
        let passes = || (0..16).map(|pass| (pass / 4 * 4, pass % 4 * 4 + c));
        let steps = || passes().flat_map(|(top, column)| (0..16).map(move |k| (top, column, k)));
        let rows: Vec<_> = steps().flat_map(|(top, _, k)| tile(&a, top + c, k)).collect();
        let columns: Vec<_> = steps().flat_map(|(_, column, k)| tile(&b, k, column)).collect();
        let blocks =
            passes().flat_map(|(top, column)| (top..top + 4).map(move |row| (row, column)));
        let sums = blocks.flat_map(|(row, column)| tile(&answer, row, column));
        expected.push(sums.flat_map(|sum| [sum as i16, (sum >> 16) as i16]).collect::<Vec<_>>());
        let [first, second] = [0, 1].map(|channel| ShimPort::new(Col(c as u8), channel));
        transfers.push(pool.zeroed::<i16>(expected[c].len())?.from(first));
        transfers.extend([pool.copy_from(&rows)?.to(first), pool.copy_from(&columns)?.to(second)]);
    }
    let buffers = design.submit(transfers)?.wait(Duration::from_secs(600))?;
    for (output, expected) in buffers.iter().step_by(3).zip(expected) {
        compare(&output.to_vec()?, |at| Some(expected[at]))?;
    }
    noted("the product, wrapping".into(), &device.incidents())
}
