//! Horizontal diffusion, from weather models, as a pipeline of four cores that slide down a grid
//! row by row: a Laplacian, a limited flux in each direction, and the update.
//!
//! `cargo run --release --example stencil [GRID.npy [RESULT.npy]]`, with an `i32` grid of up to 768
//! columns. The result lacks a border of two. `AIE_DEVICE` chooses the device.

use std::num::Wrapping;
use std::path::PathBuf;
use std::time::Duration;

use aie_examples::Matrix;
use aie_runtime::Device;
use aie_runtime::graph::{Code, Graph};
use aie_runtime::kernel::kernel;
use anyhow::{Result, ensure};

const COEFFICIENT: i32 = 7;

/// For all but the first and last column. Like all that follows, it wraps.
#[kernel]
fn laplace(above: &[i32], row: &[i32], below: &[i32], laplacian: &mut [i32]) {
    let last = row.len() - 1;
    (laplacian[0], laplacian[last]) = (0, 0);
    for i in 1..last {
        let neighbours = [above[i], below[i], row[i - 1], row[i + 1]];
        laplacian[i] =
            neighbours.iter().fold(row[i].wrapping_mul(4), |sum, &n| sum.wrapping_sub(n));
    }
}

/// The step in the Laplacian between two points, unless it goes the same way as the grid's.
#[kernel]
fn flux(laplacian: [i32; 2], grid: [i32; 2]) -> i32 {
    let step = laplacian[1].wrapping_sub(laplacian[0]);
    if step.wrapping_mul(grid[1].wrapping_sub(grid[0])) > 0 { 0 } else { step }
}

#[kernel]
fn flux_east(laplacian: &[i32], row: &[i32], east: &mut [i32]) {
    let last = row.len() - 1;
    for i in 0..last {
        east[i] = flux([laplacian[i], laplacian[i + 1]], [row[i], row[i + 1]]);
    }
    east[last] = 0;
}

#[kernel]
fn flux_south(
    upper: &[i32],
    lower: &[i32],
    above: &[i32],
    below: &[i32],
    _newest: &[i32],
    south: &mut [i32],
) {
    for i in 0..south.len() {
        south[i] = flux([upper[i], lower[i]], [above[i], below[i]]);
    }
}

/// From a row, its eastward flux, and the fluxes above and below it.
#[kernel]
fn update(
    row: &[i32],
    east: &[i32],
    above: &[i32],
    below: &[i32],
    coefficient: &i32,
    result: &mut [i32],
) {
    result[0] = 0;
    for i in 1..row.len() {
        let net = east[i].wrapping_sub(east[i - 1]).wrapping_add(below[i].wrapping_sub(above[i]));
        result[i] = row[i].wrapping_sub(net.wrapping_mul(*coefficient));
    }
}

/// When row k enters, row k - 1 of the Laplacian is known, and row k - 2 of the result.
fn graph(rows: usize, width: usize) -> Graph {
    let mut graph = Graph::new();
    graph.set_frame(rows);
    let grid = graph.input::<i32>("grid", width);
    let [laplacian, east, south, result] =
        ["laplacian", "east", "south", "result"].map(|name| graph.fifo::<i32>(name, width));
    let coefficient = graph.parameter("coefficient", &[1]);
    graph.kernel("laplace", &Code::kernel::<laplace>()).reads_window(grid, 3).writes(laplacian);
    let node = graph.kernel("flux east", &Code::kernel::<flux_east>());
    node.reads(laplacian).reads_delayed(grid, 1).writes(east);
    let node = graph.kernel("flux south", &Code::kernel::<flux_south>());
    node.reads_window(laplacian, 2).reads_window(grid, 3).writes(south);
    let node = graph.kernel("update", &Code::kernel::<update>()).reads_delayed(grid, 2);
    node.reads_delayed(east, 1).reads_window(south, 2).takes(coefficient).writes(result);
    graph.output("result", result);
    graph
}

/// The same in plain Rust, for one point at least two from every edge.
fn diffuse(grid: &Matrix, row: usize, column: usize) -> i32 {
    let at = |(row, column)| Wrapping(grid.at(row, column));
    let laplacian = |(r, c): (usize, usize)| {
        at((r, c)) * Wrapping(4) - at((r - 1, c)) - at((r + 1, c)) - at((r, c - 1)) - at((r, c + 1))
    };
    let flux = |from, to| {
        let step = laplacian(to) - laplacian(from);
        if (step * (at(to) - at(from))).0 > 0 { Wrapping(0) } else { step }
    };
    let here = (row, column);
    let outward = flux(here, (row, column + 1)) + flux(here, (row + 1, column));
    let inward = flux((row, column - 1), here) + flux((row - 1, column), here);
    (at(here) - Wrapping(COEFFICIENT) * (outward - inward)).0
}

/// Diffuses `grid` on `device`, and checks the result.
fn run(device: &Device, grid: &Matrix) -> Result<Matrix> {
    let Matrix { rows, columns, .. } = *grid;
    ensure!(rows > 4 && columns > 4, "the grid must be at least 5 x 5");

    let design = device.load(&graph(rows, columns).build(device.info().chip)?)?;
    design.global("coefficient")?.set(COEFFICIENT)?;
    let (input, output) =
        (device.pool().copy_from(&grid.values)?, device.pool().alloc(grid.values.len())?);
    let job =
        design.submit([input.to(design.port("grid")?), output.from(design.port("result")?)])?;
    let [_, output] = job.wait(Duration::from_secs(600))?;

    let output = Matrix { rows, columns, values: output.to_vec()? };
    let result =
        Matrix::from_fn(rows - 4, columns - 4, |row, column| output.at(row + 4, column + 2));
    let expected =
        Matrix::from_fn(rows - 4, columns - 4, |row, column| diffuse(grid, row + 2, column + 2));
    ensure!(result == expected, "the result is wrong");
    Ok(result)
}

fn main() -> Result<()> {
    let mut paths = std::env::args_os().skip(1).map(PathBuf::from);
    let grid =
        paths.next().map_or_else(|| Ok(Matrix::random(40, 64)), |path| Matrix::open(&path))?;
    let (device, result) = (Device::from_env()?, paths.next());
    let diffused = run(&device, &grid)?;
    if let Some(path) = result {
        diffused.save(&path)?;
    }
    let Matrix { rows, columns, .. } = grid;
    println!("ok      {rows} x {columns} points diffused exactly");
    Ok(())
}

#[test]
fn every_generation_gives_the_exact_result() {
    for name in ["virtual:vck5000", "virtual:npu1", "virtual:npu2"] {
        run(&Device::open(name).unwrap(), &Matrix::random(7, 21)).unwrap();
    }
}
