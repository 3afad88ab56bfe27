//! Multiplies two matrices on a grid of 4 x 4 cores. Each row of cores shares a broadcast of rows
//! of A, and each column a broadcast of columns of B.
//!
//! `cargo run --release --example matmul [A.npy B.npy [PRODUCT.npy]]`, with `i32` matrices of any
//! size up to an inner dimension of 1,900, or 1,000 on an NPU. `AIE_DEVICE` chooses the device.

use std::path::PathBuf;
use std::time::Duration;

use aie_examples::Matrix;
use aie_runtime::Device;
use aie_runtime::graph::{Code, Graph};
use aie_runtime::hal::tile::Generation;
use anyhow::{Result, bail, ensure};

const GRID: usize = 4;

/// One block of the product, from `block` rows of A and as many columns of B, each `inner` long.
const AIE1_KERNEL: &str = "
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

/// A 4 x 4 block of the product on the vector unit, from `steps` 4 x 4 squares of A and of B. The
/// multiplier takes 16-bit numbers, so each product is put together from those of the halves.
const AIE2_KERNEL: &str = "
        .extern steps
        movx r8, #0
        movx r9, #2                     // the shuffles that pick low halves
        movx r10, #3                    // and high halves
        movx r11, #0x3A                 // 4 x 4 times 4 x 4, unsigned, into 64 bits
        movxm r12, #0x43A               // the same, with the first term moved up 16 bits
        movxm lc, #steps
        vclr cm0
        vclr cm1
        .loop
        vlda wl0, [p0], #32; vldb wl1, [p1], #32
        vlda wh0, [p0], #32; vldb wh1, [p1], #32
        vshuffle x2, x0, x0, r9
        vshuffle x3, x0, x0, r10
        vshuffle x4, x1, x1, r9
        vshuffle x5, x1, x1, r10
        vmac cm1, cm1, x3, x4, r11
        vmac cm0, cm0, x2, x4, r11
        vmac cm1, cm1, x2, x5, r11
        .endloop
        vadd cm0, cm1, cm0, r12
        mov s0, r8
        movx crsat, r8                  // keep the low 32 bits
        vst.srs.s32.s64 bml0, s0, [p2], #32
        vst.srs.s32.s64 bmh0, s0, [p2], #32
";

/// The AIE1 kernel as AIE2P spells it.
const AIE2P_KERNEL: &str = "
        .extern block, inner
        movxm r10, #block
row:    mov p4, p1
        movxm r11, #block
column: mov p3, p0
        movx r8, #0
        movxm lc, #inner
        .loop
        lda r4, [p3], #4
        lda r5, [p4], #4
        mul r4, r4, r5
        add r8, r8, r4
        .endloop
        st r8, [p2], #4
        add r11, r11, #-1
        jnz r11, #column
        mov p0, p3
        add r10, r10, #-1
        jnz r10, #row
";

/// What one generation's kernel wants.
struct Plan {
    kernel: &'static str,
    constants: Vec<(&'static str, usize)>,
    block: usize,
    /// The inner dimension, with any padding.
    inner: usize,
    /// How many elements of a row of A, and of a column of B, come before those of the next.
    runs: [usize; 2],
}

impl Plan {
    fn new(generation: Generation, inner: usize) -> Self {
        let scalar = |kernel| {
            // The largest block whose double buffers leave a core some memory.
            let block =
                [8, 4, 2].into_iter().find(|block| 16 * block * inner < 30_000).unwrap_or(1);
            let constants = vec![("block", block), ("inner", inner)];
            Self { kernel, constants, block, inner, runs: [inner; 2] }
        };
        match generation {
            Generation::Aie1 => scalar(AIE1_KERNEL),
            Generation::Aie2p => scalar(AIE2P_KERNEL),
            Generation::Aie2 => {
                let inner = inner.next_multiple_of(4);
                let constants = vec![("steps", inner / 4)];
                Self { kernel: AIE2_KERNEL, constants, block: 4, inner, runs: [4, 1] }
            }
        }
    }

    /// `count` objects, whose elements `element` gives by object, line and place in the line.
    fn objects(
        &self,
        count: usize,
        run: usize,
        element: impl Fn(usize, usize, usize) -> i32,
    ) -> Vec<i32> {
        let Self { block, inner, .. } = *self;
        let at = |object, n| element(object, n / run % block, n / run / block * run + n % run);
        Matrix::from_fn(count, block * inner, at).values
    }
}

fn graph(&Plan { kernel, ref constants, block, inner, .. }: &Plan) -> Graph {
    let mut graph = Graph::new();
    let a: Vec<_> =
        (0..GRID).map(|n| graph.input::<i32>(&format!("a{n}"), block * inner)).collect();
    let b: Vec<_> =
        (0..GRID).map(|n| graph.input::<i32>(&format!("b{n}"), block * inner)).collect();
    let blocks: Vec<_> =
        (0..GRID * GRID).map(|n| graph.fifo::<i32>(&format!("block{n}"), block * block)).collect();
    graph.grid("multiply", [GRID, GRID], &Code::assembly(kernel), |kernel, row, column| {
        let kernel = kernel.reads(a[row]).reads(b[column]).writes(blocks[GRID * row + column]);
        constants.iter().fold(kernel, |kernel, &(name, value)| kernel.constant(name, value as i32));
    });
    for (row, blocks) in blocks.chunks(GRID).enumerate() {
        let joined = graph.join(&format!("c{row}"), blocks);
        graph.output(&format!("c{row}"), joined);
    }
    graph
}

fn multiply(device: &Device, a: &Matrix, b: &Matrix) -> Result<Matrix> {
    let chip = device.info().chip;
    let plan @ Plan { block, runs, .. } = Plan::new(chip.generation(), a.columns);
    let program = graph(&plan).build(chip)?;
    let design = device.load(&program)?;
    println!(
        "graph   {} cores in columns {:?}",
        program.image_for(chip)?.code().len(),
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
            let rows = plan.objects(squares, runs[0], |_, row, k| a.at(first(band) + row, k));
            let columns =
                plan.objects(squares, runs[1], |square, column, k| b.at(k, first(square) + column));
            transfers.push((
                device.pool().copy_from(&rows)?.to(design.port(&format!("a{n}"))?),
                device.pool().copy_from(&columns)?.to(design.port(&format!("b{n}"))?),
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
        for (rows, inner, columns) in [(1, 1, 1), (17, 9, 100), (2, 1000, 3)] {
            let (a, b) = (wide(rows, inner), wide(inner, columns));
            assert_eq!(multiply(&device, &a, &b).unwrap(), on_host(&a, &b), "{name}");
        }
    }
}
