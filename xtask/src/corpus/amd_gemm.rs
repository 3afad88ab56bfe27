//! AMD's own matrix products. The output comes first, settings follow `a`, and weights are tiled.

use std::path::Path;

use aie_runtime::program::bf16;
use anyhow::Result;
use zerocopy::IntoBytes;

use super::job::{Buffer, Job};
use super::samples::{compare, compare_within, product, random, whole};

#[rustfmt::skip]
const BYTE_SETTINGS: [u32; 50] = [
    0x30, 0, 0x30_0008,
    0x1000F, 0x3C_000F, 0x80, 0x30, 0x201_0D01, 0, 0x80410, 0x20_0010, 0xC0C, 0x80400, 0x200_0000, 0x200_0008, 8, 0, 0x705,
    0x2000F, 0x3C_000F, 0x80, 0x30, 0x201_0C01, 0, 0x80410, 0x20_0010, 0xC0C, 0x80400, 0x200_0000, 0x200_0008, 8, 0, 0x705,
    0x10011, 0x3C_000F, 0x80, 0x38, 0x201_0E01, 0, 0x80410, 0x20_0010, 0xC0C, 0x80400, 0x200_0000, 0x200_0008, 8, 0, 0x705,
    0, 0,
];

/// `i8[64,2048]` times `i8[2048,2048]`.
pub(super) fn bytes(_: &Path) -> Result<Job> {
    const SIDE: usize = 2048;
    let [a, weights] = [64, SIDE].map(|rows| random(rows * SIDE, |word| word as i8));
    let mut tiled = vec![0; weights.len()];
    for (at, &weight) in weights.iter().enumerate() {
        let (k, n) = (at / SIDE, at % SIDE);
        let place = [n / 512, k / 1024, n / 64, k / 512, k / 128, n / 8, k, n];
        let digits = place.into_iter().zip([4, 2, 8, 2, 4, 8, 128, 8]);
        tiled[digits.fold(0, |at, (digit, base)| at * base + digit % base)] = weight;
    }
    let expected = product(&a, &weights, SIDE);
    let buffers = vec![
        Buffer::output::<i32>(expected.len()),
        Buffer::input(&[a.as_bytes(), BYTE_SETTINGS.as_bytes()].concat()),
        Buffer::input(&tiled),
    ];
    Ok(Job::new("the exact product", buffers, move |out| compare(out, |at| Some(expected[at]))))
}

/// A row of `bf16` times 4-bit weights, which have a zero and a scale for each 32 rows.
pub(super) fn quantised(_: &Path) -> Result<Job> {
    const SIDE: usize = 4096;
    const GROUP: usize = 32;
    const STRIP: usize = 128;
    const RECORD: usize = 2368;
    let floats = |values: Vec<i8>| values.into_iter().map(bf16::from).collect::<Vec<_>>();
    let (a, bias) = (floats(whole(SIDE, -4..=4)), floats(whole(SIDE, -9..=9)));
    let [weights, zeros] = [SIDE, SIDE / GROUP].map(|rows| whole::<i8>(rows * SIDE, -8..=7));
    let scales = random(zeros.len(), |word| bf16::from_f32(1.0 / (1 << (word % 3)) as f32));

    let mut records: Vec<u8> = Vec::new();
    let nibbles = |values: &[i8]| -> Vec<u8> {
        values.chunks(2).map(|pair| pair[0] as u8 & 15 | (pair[1] as u8) << 4).collect()
    };
    for index in 0..8 * 129 * 4 {
        let first = STRIP * (index / (129 * 4) * 4 + index % 4);
        let strip = |row: usize| row * SIDE + first..row * SIDE + first + STRIP;
        match (index / 4 % 129).checked_sub(1) {
            None => records.extend(bias[strip(0)].as_bytes()),
            Some(group) => {
                records.extend(nibbles(&zeros[strip(group)]));
                records.extend(scales[strip(group)].as_bytes());
                let rows = group * GROUP..(group + 1) * GROUP;
                records.extend(rows.flat_map(|row| nibbles(&weights[strip(row)])));
            }
        }
        records.resize((index + 1) * RECORD, 0);
    }

    let mut expected: Vec<f32> = bias.iter().map(|bias| bias.to_f32()).collect();
    for (at, &weight) in weights.iter().enumerate() {
        let (k, n) = (at / SIDE, at % SIDE);
        let shared = k / GROUP * SIDE + n;
        expected[n] += a[k].to_f32() * f32::from(weight - zeros[shared]) * scales[shared].to_f32();
    }
    let mut settings = [0u32; 16];
    settings[..5].copy_from_slice(&[2, 128, 1, 32, 1]);
    let buffers = vec![
        Buffer::output::<f32>(SIDE),
        Buffer::input(&[a.as_bytes(), settings.as_bytes()].concat()),
        Buffer::input(&records),
    ];
    let check = move |output: &[f32]| compare_within(output, &expected, 1e-3);
    Ok(Job::new("the product and bias, within 1e-3", buffers, check))
}

/// The layout of other data is not known.
pub(super) fn ones(_: &Path) -> Result<Job> {
    let [a, b] = [256, 2048].map(|rows| Buffer::input(&vec![bf16::ONE; rows * 2048]));
    let buffers = vec![Buffer::output::<bf16>(256 * 2048), a, b];
    let check = |output: &[bf16]| compare(output, |_| Some(bf16::from_f32(2048.0)));
    Ok(Job::new("the product of matrices of ones", buffers, check))
}
