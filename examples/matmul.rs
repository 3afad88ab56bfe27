//! Multiplies two matrices on a grid of 4 x 4 cores. Each row of cores shares a broadcast of rows
//! of A, and each column a broadcast of columns of B.
//!
//! `cargo run --release --example matmul [A.npy B.npy [PRODUCT.npy]]`, with `i32` matrices of any
//! size up to an inner dimension of 1,900. `AIE_DEVICE` chooses the board.

use std::path::PathBuf;
use std::time::Duration;

use aie_examples::Matrix;
use aie_runtime::Device;
use aie_runtime::graph::{Code, Graph};
use anyhow::{Result, bail, ensure};

const GRID: usize = 4;

/// One block of the product, from `block` rows of A and as many columns of B, each `inner` long.
const KERNEL: &str = "
        .extern block, inner
        mov.u20 r10, #block
row:    mov p4, p1
        mov.u20 r11, #block
column: mov p3, p0
        mov.s12 r8, #0
        mov.u20 r9, #inner
        mov lc, r9
        .loop
        lda r4, [p3], #4; ldb r5, [p4], #4
        mul r4, r4, r5
        add r8, r8, r4
        .endloop
        st r8, [p2], #4
        add r11, r11, #-1
        bnez r11, #column
        mov p0, p3
        add r10, r10, #-1
        bnez r10, #row
";

fn graph(block: usize, inner: usize) -> Graph {
    let mut graph = Graph::new();
    let a: Vec<_> =
        (0..GRID).map(|n| graph.input::<i32>(&format!("a{n}"), block * inner)).collect();
    let b: Vec<_> =
        (0..GRID).map(|n| graph.input::<i32>(&format!("b{n}"), block * inner)).collect();
    let blocks: Vec<_> =
        (0..GRID * GRID).map(|n| graph.fifo::<i32>(&format!("block{n}"), block * block)).collect();
    graph.grid("multiply", [GRID, GRID], &Code::assembly(KERNEL), |kernel, row, column| {
        let kernel = kernel.reads(a[row]).reads(b[column]).writes(blocks[GRID * row + column]);
        kernel.constant("block", block as i32).constant("inner", inner as i32);
    });
    for (row, blocks) in blocks.chunks(GRID).enumerate() {
        let joined = graph.join(&format!("c{row}"), blocks);
        graph.output(&format!("c{row}"), joined);
    }
    graph
}

fn multiply(device: &Device, a: &Matrix, b: &Matrix) -> Result<Matrix> {
    // The largest block whose double buffers leave a core some memory.
    let inner = a.columns;
    let block = [8, 4, 2].into_iter().find(|block| 16 * block * inner < 30_000).unwrap_or(1);
    let design = device.load(&graph(block, inner).build(device.info().chip)?)?;
    println!(
        "graph   {} cores in columns {:?}",
        design.cores()?.len(),
        design.columns().start().0..=design.columns().end().0
    );

    // One firing makes a square of this side, and one job a whole row of squares.
    let side = GRID * block;
    let (bands, squares) = (a.rows.div_ceil(side), b.columns.div_ceil(side));
    let mut results = Vec::new();
    for band in 0..bands {
        let mut transfers = Vec::new();
        for n in 0..GRID {
            let first = |square: usize| square * side + n * block;
            let rows =
                Matrix::from_fn(squares * block, inner, |at, k| a.at(first(band) + at % block, k));
            let columns = Matrix::from_fn(squares * block, inner, |at, k| {
                b.at(k, first(at / block) + at % block)
            });
            transfers.push((
                device.pool().copy_from(&rows.values)?.to(design.port(&format!("a{n}"))?),
                device.pool().copy_from(&columns.values)?.to(design.port(&format!("b{n}"))?),
                device
                    .pool()
                    .alloc::<i32>(squares * side * block)?
                    .from(design.port(&format!("c{n}"))?),
            ));
        }
        for (_, _, blocks) in design.submit(transfers)?.wait(Duration::from_secs(600))? {
            results.push(blocks.to_vec()?);
        }
    }
    Ok(Matrix::from_fn(a.rows, b.columns, |row, column| {
        results[row / block][(column / block * block + row % block) * block + column % block]
    }))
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
    let expected = Matrix::from_fn(a.rows, b.columns, |row, column| {
        (0..a.columns)
            .fold(0i32, |sum, k| sum.wrapping_add(a.at(row, k).wrapping_mul(b.at(k, column))))
    });
    ensure!(product == expected, "the product is wrong");
    if let Some(path) = paths.get(2) {
        product.save(path)?;
    }
    println!("ok      {} x {} times {} x {} is exact", a.rows, a.columns, b.rows, b.columns);
    Ok(())
}
