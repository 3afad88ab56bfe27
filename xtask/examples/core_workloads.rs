//! What the benchmarks of the cores measure, in a release build.
//!
//! `sum DESIGN` adds two matrices on a virtual core, and prints how many bundles did work.
//! `gemm FOLDER` runs the corpus's product of bytes on 32 AIE2P cores, and prints how many they issued.
//! `product` multiplies two matrices of 512 x 512 on the host, with the vectors that the model uses.

use std::hint::black_box;
use std::path::Path;
use std::time::Duration;

use aie_runtime::program::Instructions;
use aie_runtime::{Argument, Buffer, Col, Design, Device, Program, Row, ShimPort, TileId};
use anyhow::{Context, Result, bail, ensure};

const COLUMN: Col = Col(7);
const WORDS: u32 = 192 * 192;

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        ["sum", design] => sum(&Program::open(design)?.at_column(COLUMN), Row(2)),
        ["gemm", folder] => gemm(Path::new(folder)),
        ["product"] => product(),
        _ => bail!("usage: core_workloads sum DESIGN | gemm FOLDER | product"),
    }
}

fn sum(program: &Program, core: Row) -> Result<()> {
    let device = Device::open("virtual:vck5000")?;
    let (pool, design) = (device.pool(), device.load(program)?);
    let board = device.virtual_board().context("the board is not virtual")?;
    let bundles =
        || board.with_platform(|platform| platform.busy_bundles(TileId::new(COLUMN, core)));
    let [a, b] = [0x9E37_79B9, 0x85EB_CA6B]
        .map(|odd| Vec::from_iter((0..WORDS).map(|n| n.wrapping_mul(odd))));
    let before = bundles()?;
    let sums = measured(&design, pool.copy_from(&a)?, pool.copy_from(&b)?, pool.zeroed(a.len())?)?;
    let expected = a.iter().zip(&b).map(|(a, b)| a.wrapping_add(*b));
    ensure!(expected.eq(sums.to_vec()?), "the sums are wrong");
    println!("{}", bundles()? - before);
    Ok(())
}

#[inline(never)]
fn measured(
    design: &Design,
    a: Buffer<u32>,
    b: Buffer<u32>,
    sums: Buffer<u32>,
) -> Result<Buffer<u32>> {
    let [first, second] = [0, 1].map(|channel| ShimPort::new(COLUMN, channel));
    let job = design.submit([sums.from(first), a.to(first), b.to(second)])?;
    let [sums, ..] = job.wait(Duration::from_secs(120))?;
    Ok(sums)
}

fn gemm(folder: &Path) -> Result<()> {
    const ROWS: usize = 128;
    const INNER: usize = 2048;
    const COLUMNS: usize = 1024;
    let device = Device::open("virtual:npu2")?;
    let design = device.load(&Program::open(folder.join("design.xclbin"))?)?;
    let stream = Instructions::open(folder.join("insts.txt"))?;
    let noise =
        |len| Vec::from_iter((0..len as u32).map(|n| (n.wrapping_mul(0x9E37_79B9) >> 24) as i8));
    let (a, b, pool) = (noise(ROWS * INNER), noise(INNER * COLUMNS), device.pool());
    let (inputs, output) =
        ([pool.copy_from(&a)?, pool.copy_from(&b)?], pool.zeroed::<i32>(ROWS * COLUMNS)?);
    let arguments = || [inputs[0].as_input(), inputs[1].as_input(), output.as_output()];
    measured_launch(&design, &stream, &arguments())?;
    for (at, sum) in output.to_vec()?.into_iter().enumerate().step_by(61) {
        let term =
            |k| i32::from(a[at / COLUMNS * INNER + k]) * i32::from(b[k * COLUMNS + at % COLUMNS]);
        ensure!(sum == (0..INNER).map(term).sum::<i32>(), "element {at} of the product is wrong");
    }
    device.start_profile()?;
    design.launch(&stream, &arguments())?.wait(Duration::from_secs(600))?;
    println!("{}", device.stop_profile()?.cores.iter().map(|core| core.bundles).sum::<u64>());
    Ok(())
}

#[inline(never)]
fn measured_launch(design: &Design, stream: &Instructions, arguments: &[Argument]) -> Result<()> {
    design.launch(stream, arguments)?.wait(Duration::from_secs(600))?;
    Ok(())
}

const SIDE: usize = 512;

fn product() -> Result<()> {
    let (factors, mut sums) = (black_box(vec![3; SIDE * SIDE]), vec![0; SIDE * SIDE]);
    measured_product(&factors, &factors, &mut sums);
    ensure!(sums.iter().all(|&sum| sum == 9 * SIDE as i32), "the product is wrong");
    Ok(())
}

#[inline(never)]
fn measured_product(a: &[i16], b: &[i16], sums: &mut [i32]) {
    #[cfg(target_arch = "x86_64")]
    #[expect(unsafe_code, reason = "the only way to call code for an optional CPU feature")]
    if is_x86_feature_detected!("avx2") {
        // SAFETY: AVX2 has just been detected.
        return unsafe { multiply_with_avx2(a, b, sums) };
    }
    multiply(a, b, sums);
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
fn multiply_with_avx2(a: &[i16], b: &[i16], sums: &mut [i32]) {
    multiply(a, b, sums);
}

#[inline(always)]
fn multiply(a: &[i16], b: &[i16], sums: &mut [i32]) {
    for (row, factors) in sums.chunks_mut(SIDE).zip(a.chunks(SIDE)) {
        for (&factor, other) in factors.iter().zip(b.chunks(SIDE)) {
            for (sum, &value) in row.iter_mut().zip(other) {
                *sum += i32::from(factor) * i32::from(value);
            }
        }
    }
}
