//! The VCK5000 designs run from their own machine code, and give their known answers.

use std::path::Path;
use std::time::Duration;

use aie_runtime::{Col, Device, Pattern, Program, ShimPort};
use anyhow::Result;

use super::Tally;
use super::job::{Buffer, Design, Job};
use super::samples::{compare, noted, random};
use crate::firmware;
use crate::rig::Board;

const TIMEOUT: Duration = Duration::from_secs(120);
/// Of the matrices that are added.
const SIDE: usize = 192;
/// The words in a row of the stencil's grid.
pub(super) const ROW: usize = 256;

/// The jobs of `aie run`.
pub(super) const DESIGNS: &[Design] = &[
    Design::new("aie1_addone", |_| {
        let x = random(16, |word| word);
        Job::exact("x + 1", vec![Buffer::input(&x)], x.iter().map(|x| x.wrapping_add(1)))
    }),
    Design::new("aie1_matadd", |_| {
        let [a, b] = [(); 2].map(|()| random(SIDE * SIDE, |word| word));
        let sums = a.iter().zip(&b).map(|(a, b)| a.wrapping_add(*b));
        Job::exact("a + b", vec![Buffer::input(&a), Buffer::input(&b)], sums)
    }),
    Design::new("aie1_sparta", |_| {
        let grid = random(9 * ROW, |word| word as i32 >> 20);
        let buffers = vec![Buffer::input(&grid), Buffer::output::<i32>(8 * ROW)];
        Ok(Job::new("the stencil on one grid", buffers, move |output| check_grid(&grid, output)))
    }),
];

type Check = fn(&Device, &Program) -> Result<String>;

/// What only the library can ask for: other columns, access patterns, and the firmware rig.
const CHECKS: [(&str, Check); 3] = [
    ("aie1_addone/design.airbin", add_one),
    ("aie1_matadd/design.airbin", add_matrices),
    ("aie1_sparta/design.elf", stencil),
];

pub(super) fn check(corpus: &Path, tally: &mut Tally) {
    for (file, check) in CHECKS.into_iter().filter(|(file, _)| corpus.join(file).exists()) {
        let run = |device: &str| {
            let device = Device::open(device)?;
            device.set_timeout(TIMEOUT);
            let detail = check(&device, &Program::open(corpus.join(file))?)?;
            noted(detail, &device.incidents())
        };
        tally.check(&format!("run {file} on the virtual board"), || run("virtual:vck5000"));
        tally.check(&format!("run {file} on the firmware rig"), || {
            run(&Board::emulated(&firmware::build()?)?.device())
        });
    }
}

fn add_one(device: &Device, program: &Program) -> Result<String> {
    let columns = [2, 7, 46].map(Col);
    for col in columns {
        let (design, port) = (device.load(&program.at_column(col))?, ShimPort::new(col, 0));
        let x = random(16, |word| word);
        let (input, output) = (device.pool().copy_from(&x)?, device.pool().zeroed(x.len())?);
        let [_, output] = design.submit([input.to(port), output.from(port)])?.wait(TIMEOUT)?;
        compare(&output.to_vec()?, |at| Some(x[at].wrapping_add(1)))?;
    }
    Ok(format!("x + 1 in {} columns", columns.len()))
}

/// The program ends after two images. The second goes in 32 x 32 blocks, as the vendor sends it.
fn add_matrices(device: &Device, program: &Program) -> Result<String> {
    let (pool, design) = (device.pool(), device.load(&program.at_column(Col(7)))?);
    let [first, second] = [0, 1].map(|channel| ShimPort::new(Col(7), channel));
    let rows = Pattern::of::<u32>(&[SIDE * SIDE], &[1])?;
    let blocks = Pattern::of::<u32>(&[6, 6, 32, 32], &[32 * SIDE, 32, SIDE, 1])?;
    for pattern in [rows, blocks] {
        let [a, b] = [(); 2].map(|()| random(SIDE * SIDE, |word| word));
        let transfers = [
            pool.zeroed(a.len())?.from(first),
            pool.copy_from(&a)?.to(first),
            pool.copy_from(&b)?.to(second),
        ];
        let job = design.submit(transfers.map(|one| one.with_pattern(pattern.clone())))?;
        compare(&job.wait(TIMEOUT)?[0].to_vec()?, |at| Some(a[at].wrapping_add(b[at])))?;
    }
    Ok(format!("a + b on two pairs of {SIDE} x {SIDE}"))
}

/// Four blocks of twelve cores, each on a grid of its own.
fn stencil(device: &Device, program: &Program) -> Result<String> {
    let (pool, design) = (device.pool(), device.load(&program.at_column(Col(2)))?);
    // Small values take both ways through the limiter without wrapping; large ones wrap.
    let grids = [4, 12, 20, 32].map(|bits| random(9 * ROW, |word| word as i32 >> (32 - bits)));
    let mut transfers = Vec::new();
    // The second column's outputs are crossed.
    for (grid, (col, into, out_of)) in
        grids.iter().zip([(2, 0, 0), (2, 1, 1), (3, 0, 1), (3, 1, 0)])
    {
        transfers.push(pool.zeroed(8 * ROW)?.from(ShimPort::new(Col(col), out_of)));
        transfers.push(pool.copy_from(grid)?.to(ShimPort::new(Col(col), into)));
    }
    let buffers = design.submit(transfers)?.wait(TIMEOUT)?;
    for (grid, output) in grids.iter().zip(buffers.iter().step_by(2)) {
        check_grid(grid, &output.to_vec()?)?;
    }
    Ok("the stencil on four grids, with 48 cores".into())
}

fn check_grid(grid: &[i32], output: &[i32]) -> Result<()> {
    // The design reads two words before it has their lock.
    compare(output, |at| (at / 2 != 511).then(|| diffuse(grid, at)))
}

/// Output word `at`. The limiter takes its flux from the first lane of each group of eight.
pub(super) fn diffuse(grid: &[i32], at: usize) -> i32 {
    use std::num::Wrapping;
    let (row, column, stride) = (at / ROW, at % ROW, ROW as isize);
    let here = (ROW * (2 + row % 4 + row / 4) + column + 2) as isize;
    let group = here - column as isize % 8;
    let v = |index: isize| Wrapping(grid.get(index as usize).copied().unwrap_or(0));
    let laplacian = |u| Wrapping(4) * v(u) - v(u - 1) - v(u + 1) - v(u - stride) - v(u + stride);
    let flux = |from: isize, to: isize| {
        let limiter =
            (laplacian(group + to) - laplacian(group + from)) * (v(here + to) - v(here + from));
        if limiter.0 > 0 { Wrapping(0) } else { laplacian(here + to) - laplacian(here + from) }
    };
    (v(here) - Wrapping(7) * (flux(0, 1) - flux(-1, 0) + flux(0, stride) - flux(-stride, 0))).0
}
