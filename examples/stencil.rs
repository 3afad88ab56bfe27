//! Horizontal diffusion, from weather models, as a pipeline of four cores that slide down a grid
//! row by row: a Laplacian, a limited flux in each direction, and the update.
//!
//! `cargo run --release --example stencil [GRID.npy [RESULT.npy]]`, with an `i32` grid of up to 768
//! columns. The result lacks a border of two. `AIE_DEVICE` chooses the board. The kernels keep to
//! what AIE1 and AIE2 spell alike, so they also run on npu1.

use std::num::Wrapping;
use std::path::PathBuf;
use std::time::Duration;

use aie_examples::Matrix;
use aie_runtime::Device;
use aie_runtime::graph::{Code, Graph};
use anyhow::{Result, ensure};

const COEFFICIENT: i32 = 7;

/// From the rows above, at and below (p0 to p2), for all but the first and last column.
const LAPLACIAN: &str = "
    padda [p0], #4
    padda [p2], #4
    padda [p3], #4
    lda r8, [p1], #4        // west
    lda r9, [p1], #4        // centre
    add r0, r0, #-2
    mov lc, r0
    .loop
    lda r10, [p1], #4       // east
    lda r4, [p0], #4
    lda r5, [p2], #4
    add r6, r9, r9
    add r6, r6, r6
    sub r6, r6, r8
    sub r6, r6, r10
    sub r6, r6, r4
    sub r6, r6, r5
    st r6, [p3], #4
    mov r8, r9
    mov r9, r10
    .endloop
";

/// The step in the Laplacian from p0 to p1, unless it goes the same way as the grid's from p2 to
/// p3. It fills p5, for all but the last column.
const FLUX: &str = "
    add r0, r0, #-1
    mov lc, r0
    sub r8, r0, r0
    .loop
    lda r4, [p0], #4
    lda r5, [p1], #4
    lda r6, [p2], #4
    lda r7, [p3], #4
    sub r4, r5, r4
    sub r6, r7, r6
    mul r6, r4, r6
    lt r6, r8, r6
    add r6, r6, #-1         // all ones, unless the product is positive
    and r4, r4, r6
    st r4, [p5], #4
    .endloop
";

/// Points FLUX at each column and the next, given one Laplacian, one row and the output.
const EASTWARD: &str = "
    mov p5, p2
    mov p2, p1
    mov p3, p1
    padda [p3], #4
    mov p1, p0
    padda [p1], #4
";

/// From a row (p0), its eastward flux (p1), the fluxes above and below it (p2, p3) and the
/// coefficient (p4), for all but the first column.
const UPDATE: &str = "
    lda r9, [p4], #4
    lda r8, [p1], #4        // the flux from the west
    padda [p0], #4
    padda [p2], #4
    padda [p3], #4
    padda [p5], #4
    add r0, r0, #-1
    mov lc, r0
    .loop
    lda r4, [p0], #4
    lda r5, [p1], #4
    lda r6, [p2], #4
    lda r7, [p3], #4
    sub r10, r5, r8
    add r10, r10, r7
    sub r10, r10, r6
    mul r10, r10, r9
    sub r4, r4, r10
    st r4, [p5], #4
    mov r8, r5
    .endloop
";

/// When row k enters, row k - 1 of the Laplacian is known, and row k - 2 of the result.
fn graph(rows: usize, width: usize) -> Graph {
    let mut graph = Graph::new();
    graph.set_frame(rows);
    let grid = graph.input::<i32>("grid", width);
    let [laplacian, east, south, result] =
        ["laplacian", "east", "south", "result"].map(|name| graph.fifo::<i32>(name, width));
    let coefficient = graph.parameter("coefficient", &[1]);
    graph.kernel("laplace", &Code::assembly(LAPLACIAN)).reads_window(grid, 3).writes(laplacian);
    let eastward = Code::assembly(&[EASTWARD, FLUX].concat());
    graph.kernel("flux east", &eastward).reads(laplacian).reads_delayed(grid, 1).writes(east);
    graph
        .kernel("flux south", &Code::assembly(FLUX))
        .reads_window(laplacian, 2)
        .reads_window(grid, 3)
        .writes(south);
    let update = graph.kernel("update", &Code::assembly(UPDATE)).reads_delayed(grid, 2);
    update.reads_delayed(east, 1).reads_window(south, 2).takes(coefficient).writes(result);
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

fn main() -> Result<()> {
    let mut paths = std::env::args_os().skip(1).map(PathBuf::from);
    let grid =
        paths.next().map_or_else(|| Ok(Matrix::random(40, 64)), |path| Matrix::open(&path))?;
    let Matrix { rows, columns, .. } = grid;
    ensure!(rows > 4 && columns > 4, "the grid must be at least 5 x 5");

    let device = Device::from_env()?;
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
        Matrix::from_fn(rows - 4, columns - 4, |row, column| diffuse(&grid, row + 2, column + 2));
    ensure!(result == expected, "the result is wrong");
    if let Some(path) = paths.next() {
        result.save(&path)?;
    }
    println!(
        "ok      {rows} x {columns} points diffused exactly on {} cores",
        design.cores()?.len()
    );
    Ok(())
}
