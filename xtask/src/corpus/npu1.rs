//! The jobs and known answers of the first NPU's designs.

use std::path::Path;

use aie_runtime::program::bf16;
use anyhow::{Result, ensure};

use super::amd_gemm;
use super::job::{Buffer, Design, Job};
use super::samples::{compare, compare_within, product, random, whole};
use super::video::{self, EDGE_LIMIT, EDGE_TAPS, EDGE_WEIGHTS, HEIGHT, Pixel, WIDTH};

const LINE_BYTES: i32 = 4 * WIDTH as i32;

pub(super) const DESIGNS: &[Design] = &[
    Design::new("rocr_add_one", |_| add_one(1024, None)),
    Design::new("mliraie_add_one_64", |_| add_one(64, Some(Buffer::unused()))).running_once(),
    Design::new("bf16_add", add_bfloats),
    Design::new("gemm_i16_256", |_| multiply(256)),
    Design::new("gemm_i16_512_16core", |_| multiply(512)),
    Design::new("gemm_i16_unwritten_reads", |_| {
        let [a, b] = [(); 2].map(|()| whole::<i16>(256 * 256, -8..=7));
        let expected = product(&a, &b, 256).into_iter().map(|sum| sum as i16);
        Job::exact("the exact product", vec![Buffer::input(&a), Buffer::input(&b)], expected)
    }),
    Design::new("gemm_i8_traced", multiply_with_trace),
    Design::new("conv_cascade", convolve),
    Design::new("fir_f32", weigh),
    Design::new("no_outer_loop", |_| {
        let x = [random(16, |word| word as i32), whole(1, 0..=15)].concat();
        let chosen = x[x[16] as usize];
        Job::exact("the chosen element", vec![Buffer::input(&x), Buffer::unused()], [chosen; 16])
    })
    .running_once(),
    Design::new("amd_gemm_i8", amd_gemm::bytes),
    Design::new("amd_gemm_bf16_i4", amd_gemm::quantised),
    Design::new("amd_gemm_bf16_out_of_order", amd_gemm::ones),
    Design::new("riallto_passthrough", |_| {
        filter(&[LINE_BYTES], |frame| frame.as_flattened().to_vec())
    }),
    Design::new("riallto_threshold_vec", |_| {
        filter(&[LINE_BYTES, 40, 128, 200], |frame| video::threshold(frame, [40, 128, 200, 0]))
    }),
    Design::new("riallto_color_detect_720p", |_| {
        filter(&[190, 150, 100, 30], |frame| video::detect_colours(frame, [[190, 150], [100, 30]]))
    }),
    Design::new("riallto_edge_detect_720p", |_| {
        let parameters = [&EDGE_WEIGHTS[..], &[0, EDGE_LIMIT], &EDGE_TAPS].concat();
        filter(&parameters, |frame| video::detect_edges(frame, EDGE_TAPS, EDGE_LIMIT, EDGE_WEIGHTS))
    }),
    Design::new("riallto_denoise_data_parallel_720p", |_| {
        let parameters = [4000, 12000, 0, 255, 2, 255].repeat(4);
        filter(&parameters, |frame| video::denoise(frame, [4000, 12000]))
    }),
];

/// Sends a frame through a Riallto design.
fn filter(parameters: &[i32], filter: impl Fn(&[Pixel]) -> Vec<u8>) -> Result<Job> {
    let frame = random(WIDTH * HEIGHT, u32::to_le_bytes);
    let inputs = vec![Buffer::input(frame.as_flattened())];
    Ok(Job::exact("a whole 720p frame", inputs, filter(&frame))?.with_parameters(parameters))
}

fn add_one(len: usize, between: Option<Buffer>) -> Result<Job> {
    let x = random(len, |word| word);
    let inputs = [Buffer::input(&x)].into_iter().chain(between).collect();
    Job::exact("x + 1", inputs, x.iter().map(|x| x.wrapping_add(1)))
}

fn add_bfloats(_: &Path) -> Result<Job> {
    // Either sign, and magnitudes from 2 to 512.
    let value = |word: u32| bf16::from_bits(word as u16 & 0x83FF | 0x4000);
    let [a, b] = [(); 2].map(|()| random(4096, value));
    let buffers = vec![Buffer::input(&a), Buffer::input(&b), Buffer::output::<bf16>(a.len())];
    Ok(Job::new("a + b to one unit in the last place", buffers, move |sums: &[bf16]| {
        for (at, sum) in sums.iter().enumerate() {
            let exact = a[at].to_f32() + b[at].to_f32();
            let last_place = f32::from_bits(exact.to_bits() & 0x7F80_0000) / 128.0;
            ensure!((sum.to_f32() - exact).abs() <= last_place, "sum {at} is {sum}, not {exact}");
        }
        Ok(())
    }))
}

fn multiply(side: usize) -> Result<Job> {
    // Eleven bits each, so that no sum outgrows its 32.
    let [a, b] = [(); 2].map(|()| random(side * side, |word| word as i16 >> 5));
    let inputs = vec![Buffer::input(&a), Buffer::input(&b)];
    Job::exact("the exact product", inputs, product(&a, &b, side))
}

/// Small whole numbers, so that every sum is exact.
pub(super) fn multiply_bfloats(side: usize) -> Result<Job> {
    let [a, b] = [(); 2].map(|()| whole::<i8>(side * side, -100..=100));
    let input =
        |values: &[i8]| Buffer::input(&Vec::from_iter(values.iter().copied().map(bf16::from)));
    let sums = product(&a, &b, side).into_iter().map(|sum| sum as f32);
    Job::exact("the exact product", vec![input(&a), input(&b)], sums)
}

/// The output ends in room for the hardware's trace.
fn multiply_with_trace(_: &Path) -> Result<Job> {
    let [a, b] = [512, 480].map(|rows| whole::<i8>(rows * 480, -8..=7));
    let expected = product(&a, &b, 480);
    let output = Buffer::output::<i16>(expected.len() + 131_072);
    let buffers = vec![Buffer::input(&a), Buffer::input(&b), output];
    Ok(Job::new("the exact product", buffers, move |output| {
        compare(output, |at| expected.get(at).map(|&sum| sum as i16))
    }))
}

/// The design's author logged its inputs, and its output channel by channel.
fn convolve(folder: &Path) -> Result<Job> {
    let log = |name: &str| -> Result<Vec<i16>> {
        let text = std::fs::read_to_string(folder.join(name))?;
        Ok(text.split(',').map(|number| number.trim().parse()).collect::<Result<_, _>>()?)
    };
    let bytes = |name| log(name).map(|log| log.iter().map(|&n| n as u8).collect::<Vec<_>>());
    let inputs = vec![Buffer::input(&bytes("input.csv")?), Buffer::input(&bytes("weights.csv")?)];
    let logged = log("output.csv")?;
    ensure!(logged.len() == 64 * 49, "the log has {} outputs", logged.len());
    let expected = (0..logged.len()).map(|at| {
        let (y, x, channel) = (at / 448, at / 8 % 7, at / 56 % 8 * 8 + at % 8);
        logged[channel * 49 + y * 7 + x] as i8
    });
    Job::exact("its author's log", inputs, expected)
}

fn weigh(_: &Path) -> Result<Job> {
    let [x, taps] = [(); 2].map(|()| random(2048, |word| word as i32 as f32 / i32::MAX as f32));
    let expected: Vec<f32> =
        (0..1024).map(|at| x[at] * taps[at] + x[1024 + at] * taps[1024 + at]).collect();
    let buffers = vec![Buffer::input(&x), Buffer::input(&taps), Buffer::output::<f32>(1024)];
    let check = move |output: &[f32]| compare_within(output, &expected, 1e-5);
    Ok(Job::new("two taps, within 1e-5", buffers, check).with_parameters(&[2048]))
}
