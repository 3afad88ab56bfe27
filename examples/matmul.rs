//! Multiplies two matrices on a grid of 4 x 4 cores. Each row of cores shares a broadcast of rows
//! of A, and each column a broadcast of columns of B.
//!
//! `cargo run --release --example matmul [A.npy B.npy [PRODUCT.npy]]`, with `i32` matrices of any
//! size. `AIE_DEVICE` chooses the device.

use std::path::PathBuf;
use std::time::Duration;

use aie_examples::Matrix;
use aie_runtime::Device;
use aie_runtime::graph::{Code, Graph};
use aie_runtime::kernel::{Vector, kernel};
use anyhow::{Result, bail, ensure};

const GRID: usize = 4;

/// The side of the block of the product that a core makes.
const BLOCK: usize = 8;
/// How much of the inner dimension one firing takes.
const DEPTH: usize = 32;

/// A row of a block of B or of the product.
type Row = Vector<i32, BLOCK>;

#[kernel]
fn add_product(a: &[[i32; DEPTH]; BLOCK], b: &[Row; DEPTH], c: &mut [Row; BLOCK]) {
    for (a, c) in a.iter().zip(c) {
        *c = a.iter().zip(b).fold(*c, |sum, (&a, &b)| sum + a * b);
    }
}

/// Each block of the product leaves its core after `steps` firings.
fn graph(steps: usize) -> Graph {
    let mut graph = Graph::new();
    let [a, b] = ["a", "b"].map(|name| {
        Vec::from_iter((0..GRID).map(|n| graph.input::<i32>(&format!("{name}{n}"), BLOCK * DEPTH)))
    });
    let blocks: Vec<_> =
        (0..GRID * GRID).map(|n| graph.fifo::<i32>(&format!("block{n}"), BLOCK * BLOCK)).collect();
    graph.grid("multiply", [GRID, GRID], &Code::kernel::<add_product>(), |kernel, row, column| {
        kernel.reads(a[row]).reads(b[column]).accumulates(blocks[GRID * row + column], steps);
    });
    for (row, blocks) in blocks.chunks(GRID).enumerate() {
        let joined = graph.join(&format!("c{row}"), blocks);
        graph.output(&format!("c{row}"), joined);
    }
    graph
}

fn multiply(device: &Device, a: &Matrix, b: &Matrix) -> Result<Matrix> {
    let (chip, steps) = (device.info().chip, a.columns.div_ceil(DEPTH).max(1));
    let program = graph(steps).build(chip)?;
    let design = device.load(&program)?;
    println!(
        "graph   {} cores in columns {:?}",
        program.image_for(chip)?.code().len(),
        design.columns().start().0..=design.columns().end().0
    );

    // The cores together make a square of this side, and one job a whole row of squares.
    let side = GRID * BLOCK;
    let (bands, squares) = (a.rows.div_ceil(side), b.columns.div_ceil(side));
    let (pool, mut results) = (device.pool(), Vec::new());
    for band in 0..bands {
        let mut transfers = Vec::new();
        for n in 0..GRID {
            let first = |square: usize| square * side + n * BLOCK;
            // One object to a row. Beyond a matrix's edges lie zeros.
            let of_a = Matrix::from_fn(squares * steps, BLOCK * DEPTH, |object, i| {
                a.at(first(band) + i / DEPTH, object % steps * DEPTH + i % DEPTH)
            });
            let of_b = Matrix::from_fn(squares * steps, BLOCK * DEPTH, |object, i| {
                b.at(object % steps * DEPTH + i / BLOCK, first(object / steps) + i % BLOCK)
            });
            transfers.push((
                pool.copy_from(&of_a.values)?.to(design.port(&format!("a{n}"))?),
                pool.copy_from(&of_b.values)?.to(design.port(&format!("b{n}"))?),
                pool.alloc::<i32>(squares * side * BLOCK)?.from(design.port(&format!("c{n}"))?),
            ));
        }
        for (_, _, blocks) in design.submit(transfers)?.wait(Duration::from_secs(600))? {
            results.push(blocks.to_vec()?);
        }
    }
    Ok(Matrix::from_fn(a.rows, b.columns, |row, column| {
        results[row / BLOCK][(column / BLOCK * BLOCK + row % BLOCK) * BLOCK + column % BLOCK]
    }))
}

fn on_host(a: &Matrix, b: &Matrix) -> Matrix {
    Matrix::from_fn(a.rows, b.columns, |row, column| {
        (0..a.columns)
            .fold(0i32, |sum, k| sum.wrapping_add(a.at(row, k).wrapping_mul(b.at(k, column))))
    })
}

fn main() -> Result<()> {
    let paths: Vec<PathBuf> = std::env::args_os().skip(1).map(Into::into).collect();
    let (a, b) = match &paths[..] {
        [] => (Matrix::random(50, 37), Matrix::random(37, 45)),
        [a, b] | [a, b, _] => (Matrix::open(a)?, Matrix::open(b)?),
        _ => bail!("usage: matmul [A.npy B.npy [PRODUCT.npy]]"),
    };
    ensure!(a.columns == b.rows, "A has {} columns, and B has {} rows", a.columns, b.rows);

    let product = multiply(&Device::from_env()?, &a, &b)?;
    ensure!(product == on_host(&a, &b), "the product is wrong");
    if let Some(path) = paths.get(2) {
        product.save(path)?;
    }
    println!("ok      {} x {} times {} x {} is exact", a.rows, a.columns, b.rows, b.columns);
    Ok(())
}

#[test]
fn products_that_wrap_are_exact_on_every_generation() {
    let wide = |rows, columns| {
        let small = Matrix::random(rows, columns);
        Matrix::from_fn(rows, columns, |row, column| {
            small.at(row, column).wrapping_mul(0x3779_B1F5)
        })
    };
    for name in ["virtual:vck5000", "virtual:vek280", "virtual:npu1", "virtual:npu2"] {
        let device = Device::open(name).unwrap();
        for (rows, inner, columns) in [(1, 1, 1), (17, 9, 100), (2, 100, 3)] {
            let (a, b) = (wide(rows, inner), wide(inner, columns));
            assert_eq!(multiply(&device, &a, &b).unwrap(), on_host(&a, &b), "{name}");
        }
    }
}
