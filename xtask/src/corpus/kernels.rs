//! Functions from Peano and Chess give their known answers as the kernels of graphs.

use std::path::Path;
use std::time::Duration;

use aie_hal::tile::Generation;
use aie_runtime::Device;
use aie_runtime::graph::{Code, Fifo, Graph, Node, Signature};
use aie_runtime::program::{Library, Typed, bf16};
use anyhow::Result;

use super::Tally;
use super::aie1::{ROW, diffuse};
use super::samples::{compare, compare_within, noted, product, random, whole};

const TIMEOUT: Duration = Duration::from_secs(300);
const N: usize = 1024;
/// Each kernel fires this often, unless it accumulates.
const FIRINGS: usize = 3;

/// A function, and where it runs.
struct Case {
    library: Library,
    symbol: &'static str,
    device: Device,
}

type Check = fn(&Case) -> Result<()>;

const NPU1: &str = "virtual:npu1";
const NPU2: &str = "virtual:npu2";
const CASES: &[(&[&str], &str, &str, Check)] = &[
    (&["link_scale/kernel.o"], "vector_scalar_mul_int16_vector", NPU1, scale::<i16>),
    (&["link_scale/kernel.o"], "vector_scalar_mul_int16_scalar", NPU1, scale::<i16>),
    (&["link_scale/kernel.o"], "vector_scalar_mul_int32_vector", NPU1, scale::<i32>),
    (&["link_scale/kernel.o"], "vector_scalar_mul_int32_scalar", NPU1, scale::<i32>),
    (&["link_reduce_add/kernel.o"], "reduce_add_vector", NPU1, reduce),
    (&["link_reduce_add/kernel.o"], "reduce_add_scalar", NPU1, reduce),
    (&["link_exp/kernel.o", "link_exp/tables.o"], "exp_bf16_1024", NPU1, exponentials),
    (&["link_exp/kernels.a"], "exp_bf16_1024", NPU1, exponentials),
    (&["object_exp_sections/kernel.o"], "getExpBf16", NPU1, exponentials_in_a_register),
    (&["object_add_bf16/kernel.o"], "add_kernel", NPU1, add_floats),
    (&["object_scale_bf16/kernel.o"], "baseline_scale", NPU1, scale_floats),
    (&["object_mean_bf16/kernel.o"], "mean", NPU1, mean),
    (&["object_sum_i32/kernel.o"], "sum_64_i32", NPU1, add_integers),
    (&["file_archive/file.o"], "zero_scalar_i32", NPU1, clear),
    (&["object_aie2p_add/kernel.o"], "aie_add", NPU2, count_bits),
    (&["object_aie2p_add/kernel.o"], "aie_add_wahbm", NPU2, expand_bitmap),
    (&["object_aie2p_matmul/kernel.o"], "matmul_bf16_bf16", NPU2, |it| multiply(it, [4, 8, 8])),
    (&["object_aie2p_matmul/kernel.o"], "matmul_scalar_bf16_bf16", NPU2, |it| {
        multiply(it, [32; 3])
    }),
    (&["object_aie1_hdiff/kernel.o"], "vec_hdiff", "virtual:vck5000", diffusion),
];

pub(super) fn check(corpus: &Path, tally: &mut Tally) {
    for &(files, symbol, device, check) in CASES.iter().filter(|it| corpus.join(it.0[0]).exists()) {
        tally.check(&format!("link `{symbol}` of {} into a graph", files[0]), || {
            let add = |all: Library, file| Library::open(corpus.join(file)).map(|it| all.and(it));
            let library = files.iter().try_fold(Library::default(), add)?;
            let case = Case { library, symbol, device: Device::open(device)? };
            check(&case)?;
            noted(format!("its answer on {device}"), &case.device.incidents())
        });
    }
}

impl Case {
    /// Sends `x` through `graph`, from its port `x`, and gives `len` elements from its port `y`.
    fn run<X: Typed, Y: Typed>(&self, graph: &Graph, x: &[X], len: usize) -> Result<Vec<Y>> {
        let design = self.device.load(&graph.build(self.device.info().chip)?)?;
        let pool = self.device.pool();
        let input = pool.copy_from(x)?.to(design.port("x")?);
        let output = pool.zeroed(len)?.from(design.port("y")?);
        let (_, output) = design.submit((input, output))?.wait(TIMEOUT)?;
        Ok(output.to_vec()?)
    }

    fn kernel<'g>(&self, graph: &'g mut Graph, signature: Signature) -> Node<'g> {
        graph.kernel("k", &Code::function(&self.library, self.symbol, signature))
    }

    /// The same, through the function `shim` that `source` defines.
    fn through(&self, source: &str) -> Result<Self> {
        let source = format!(".global shim\n.extern {}\nshim:\n{source}", self.symbol);
        let library =
            self.library.clone().and(Library::assemble("shim", Generation::Aie2, &source)?);
        Ok(Self { library, symbol: "shim", device: self.device.clone() })
    }
}

/// A graph whose kernel `connect` gives the ports `x` and `y`, with objects of these lengths.
fn graph<X: Typed, Y: Typed>(
    [x, y]: [usize; 2],
    connect: impl FnOnce(&mut Graph, Fifo<X>, Fifo<Y>),
) -> Graph {
    let mut graph = Graph::new();
    let (x, y) = (graph.input("x", x), graph.fifo("y", y));
    connect(&mut graph, x, y);
    graph.output("y", y);
    graph
}

fn floats(values: &[i32]) -> Vec<bf16> {
    values.iter().map(|&value| bf16::from_f32(value as f32)).collect()
}

fn scale<T: Typed + TryFrom<i32> + Into<i32> + Default>(case: &Case) -> Result<()> {
    let graph = graph::<T, T>([N, N], |graph, x, y| {
        let factor = graph.parameter::<i32>("factor", &[-7]);
        let signature =
            Signature::new().input::<T>(N).output::<T>(N).input::<i32>(1).value(N as i32);
        case.kernel(graph, signature).reads(x).writes(y).takes(factor);
    });
    let x: Vec<T> = whole(FIRINGS * N, -4000..=4000);
    let y = Vec::from_iter(case.run::<T, T>(&graph, &x, x.len())?.into_iter().map(Into::into));
    compare::<i32>(&y, |at| Some(x[at].into() * -7))
}

fn reduce(case: &Case) -> Result<()> {
    let graph = graph::<i32, i32>([N, 1], |graph, x, y| {
        let signature = Signature::new().input::<i32>(N).output::<i32>(1).value(N as i32);
        case.kernel(graph, signature).reads(x).writes(y);
    });
    let x: Vec<i32> = whole(FIRINGS * N, -1_000_000..=1_000_000);
    compare::<i32>(&case.run(&graph, &x, FIRINGS)?, |at| Some(x[at * N..][..N].iter().sum()))
}

fn exponentials(case: &Case) -> Result<()> {
    exponentials_of(case, N)
}

fn exponentials_in_a_register(case: &Case) -> Result<()> {
    let shim = "paddb [sp], #32\nst lr, [sp, #-4]\nst p1, [sp, #-8]\nvlda wl0, [p0]\njl #getExpBf16\n\
        lda p1, [sp, #-8]\nlda lr, [sp, #-4]\nvst.conv.bf16.fp32 bml0, [p1]\npaddb [sp], #-32\nret lr";
    exponentials_of(&case.through(shim)?, 16)
}

/// Its tables hold bf16 values at steps of 1/256, and it rounds their product down.
fn exponentials_of(case: &Case, len: usize) -> Result<()> {
    let graph = graph::<bf16, bf16>([len, len], |graph, x, y| {
        case.kernel(graph, Signature::new().input::<bf16>(len).output::<bf16>(len))
            .reads(x)
            .writes(y);
    });
    let x = random(FIRINGS * len, |word| bf16::from_f32((word % 4096) as f32 / 256.0 - 8.0));
    let y: Vec<bf16> = case.run(&graph, &x, x.len())?;
    let ratios = Vec::from_iter(x.iter().zip(y).map(|(x, y)| y.to_f32() / x.to_f32().exp()));
    compare_within(&ratios, &vec![1.0; x.len()], 0.025)
}

fn add_floats(case: &Case) -> Result<()> {
    let graph = graph::<bf16, bf16>([2 * N, N], |graph, x, y| {
        let (halves, inputs) =
            (graph.split(x, 2), Signature::new().input::<bf16>(N).input::<bf16>(N));
        let signature = inputs.output::<bf16>(N).value(N as u32);
        case.kernel(graph, signature).reads(halves[0]).reads(halves[1]).writes(y);
    });
    let x: Vec<i32> = whole(FIRINGS * 2 * N, 1..=100);
    let sums = Vec::from_iter(x.chunks(2 * N).flat_map(|x| (0..N).map(|at| x[at] + x[N + at])));
    let sums = floats(&sums);
    compare(&case.run(&graph, &floats(&x), sums.len())?, |at| Some(sums[at]))
}

/// It loads whole vectors from two elements past its pointer, so that must not be aligned.
fn scale_floats(case: &Case) -> Result<()> {
    let case = case.through("padda [p0], #60\nj #baseline_scale")?;
    let graph = graph::<bf16, bf16>([N + 32, N], |graph, x, y| {
        let factors = graph.parameter("lmn", &floats(&[1, 2, 3, 4, 5, 6, 7, 8]));
        let buffers = Signature::new().input::<bf16>(N + 32).input::<bf16>(8).output::<bf16>(N);
        let signature = buffers.value(N as u32).value(2u32).value(1u32).value(2u32);
        case.kernel(graph, signature).reads(x).takes(factors).writes(y);
    });
    let x: Vec<i32> = whole(N + 32, 1..=40);
    let products = floats(&Vec::from_iter(x[32..].iter().map(|x| x * 6)));
    compare(&case.run(&graph, &floats(&x), N)?, |at| Some(products[at]))
}

fn mean(case: &Case) -> Result<()> {
    let graph = graph::<bf16, bf16>([N, 2], |graph, x, y| {
        let signature =
            Signature::new().input::<bf16>(N).output::<bf16>(2).value(N as u32).value(1u32);
        case.kernel(graph, signature).reads(x).accumulates(y, 1);
    });
    let x: Vec<i32> = whole(FIRINGS * N, 0..=18);
    let means = x.chunks(N).flat_map(|x| [0.0, x.iter().sum::<i32>() as f32 / 9216.0]);
    let y: Vec<bf16> = case.run(&graph, &floats(&x), 2 * FIRINGS)?;
    // It rounds down to bf16 twice, and the answers are near 1.
    compare_within(&Vec::from_iter(y.into_iter().map(bf16::to_f32)), &Vec::from_iter(means), 0.016)
}

fn add_integers(case: &Case) -> Result<()> {
    let graph = graph::<i32, i32>([64, 64], |graph, x, y| {
        let signature = Signature::new().input::<i32>(64).input::<i32>(64).output::<i32>(64);
        case.kernel(graph, signature).reads_window(x, 2).writes(y);
    });
    let x = random(FIRINGS * 64, |word| word as i32);
    let before = |at: usize| at.checked_sub(64).map_or(0, |at| x[at]);
    compare(&case.run(&graph, &x, x.len())?, |at| Some(x[at].wrapping_add(before(at))))
}

/// It jumps to `memset`. The model refuses an output that was left unwritten.
fn clear(case: &Case) -> Result<()> {
    let graph = graph::<i32, i32>([1, N], |graph, x, y| {
        case.kernel(graph, Signature::new().output::<i32>(N).input::<i32>(1)).writes(y).reads(x);
    });
    compare(&case.run(&graph, &[1, 2], 2 * N)?, |_| Some(0))
}

fn count_bits(case: &Case) -> Result<()> {
    let graph = graph::<u32, u32>([1, 64], |graph, x, y| {
        let signature = Signature::new().scalar::<u32>().output::<u32>(64).value(32u32);
        case.kernel(graph, signature).reads(x).accumulates(y, 5);
    });
    let x = random(5, |word| word);
    let count = |at: usize| x.iter().map(|word| u64::from(*word) >> (63 - at) & 1).sum::<u64>();
    compare(&case.run(&graph, &x, 64)?, |at| Some(count(at) as u32))
}

/// Eight literal words of 31 bits each become one counter for each bit, and then the count of those.
fn expand_bitmap(case: &Case) -> Result<()> {
    let mut graph = Graph::new();
    let x = graph.input::<u32>("x", 8);
    let (counters, count) = (graph.fifo::<u32>("counters", 256), graph.fifo::<u32>("count", 1));
    let signature = Signature::new().output::<u32>(256).value(256u32).input::<u32>(8).value(8u32);
    case.kernel(&mut graph, signature.returns::<u32>())
        .accumulates(counters, 1)
        .reads(x)
        .writes(count);
    let both = graph.join("y", &[counters, count]);
    graph.output("y", both);
    let x = random(8, |word| word >> 1 | 1);
    let bit = |at: usize| x.get(at / 31).map_or(0, |word| word >> (30 - at % 31) & 1);
    compare(&case.run(&graph, &x, 257)?, |at| Some(if at == 256 { 256 } else { bit(at) }))
}

/// A product of 32 cubed, whose matrices are laid out in tiles of these sides.
fn multiply(case: &Case, [rows, inner, columns]: [usize; 3]) -> Result<()> {
    let tiled = |matrix: &[i32], height: usize, width: usize| {
        let source = |at: usize| {
            let (tile, across) = (at / (height * width), 32 / width);
            (tile / across * height + at / width % height) * 32 + tile % across * width + at % width
        };
        floats(&Vec::from_iter((0..N).map(|at| matrix[source(at)])))
    };
    let graph = graph::<bf16, bf16>([2 * N, N], |graph, x, y| {
        let (halves, inputs) =
            (graph.split(x, 2), Signature::new().input::<bf16>(N).input::<bf16>(N));
        case.kernel(graph, inputs.output::<bf16>(N))
            .reads(halves[0])
            .reads(halves[1])
            .accumulates(y, 1);
    });
    let [a, b]: [Vec<i32>; 2] = [(); 2].map(|()| whole(N, -2..=2));
    let x = [tiled(&a, rows, inner), tiled(&b, inner, columns)].concat();
    let wanted = tiled(&product(&a, &b, 32), rows, columns);
    compare(&case.run(&graph, &x, N)?, |at| Some(wanted[at]))
}

/// It reads up to two vectors past the end of a row, so each object goes on into the next row.
fn diffusion(case: &Case) -> Result<()> {
    const LEN: usize = ROW + 16;
    let graph = graph::<i32, i32>([LEN, ROW], |graph, x, y| {
        let rows = (0..5).fold(Signature::new(), |rows, _| rows.input::<i32>(LEN));
        case.kernel(graph, rows.output::<i32>(ROW)).reads_window(x, 5).writes(y);
    });
    // It skips the first vector of rows 1 and 3, which does no harm if all their vectors are alike.
    let values: Vec<i32> = whole(5 * ROW + 16, -2000..=2000);
    let value =
        |at: usize| values[if matches!(at / ROW, 1 | 3) { at / ROW * ROW + at % 8 } else { at }];
    let grid = Vec::from_iter((0..values.len()).map(value));
    let x = Vec::from_iter((0..5).flat_map(|row| grid[row * ROW..][..LEN].iter().copied()));
    let y: Vec<i32> = case.run(&graph, &x, 5 * ROW)?;
    compare(&y[4 * ROW..5 * ROW - 16], |at| Some(diffuse(&grid, at)))
}
