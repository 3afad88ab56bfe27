//! Rust kernels in graphs, against the same functions on the host.

mod library;
mod written;

use aie_runtime::graph::{Code, Graph};
use aie_runtime::hal::tile::Description;
use aie_runtime::kernel::{Kernel, Lane, Vectors, bf16, kernel};
use aie_runtime::program::Typed;
use aie_runtime::{Design, Device, Program};

use crate::{LONG, assert_says, run};

const DEVICES: [&str; 3] = ["virtual:vck5000", "virtual:npu1", "virtual:npu2"];

/// Seeded bits.
fn random<T: Lane>(len: usize, seed: u64) -> Vec<T> {
    let next = |state: &u64| Some(state.wrapping_mul(0x5851_F42D_4C95_7F2D).wrapping_add(77));
    let states = std::iter::successors(Some(seed), next).skip(3);
    states.map(|state| T::from_lane(state >> 32)).take(len).collect()
}

/// Seeded floats within `limit` of zero.
fn floats(len: usize, limit: f32, seed: u64) -> Vec<bf16> {
    let scaled = |n: i16| bf16::from_f32(f32::from(n) / 32768.0 * limit);
    random(len, seed).into_iter().map(scaled).collect()
}

/// A kernel between ports `x` and `y`, with objects of these lengths.
fn pipe<K: Kernel, T: Typed, U: Typed>([input, output]: [usize; 2]) -> Graph {
    let mut graph = Graph::new();
    let (x, y) = (graph.input::<T>("x", input), graph.fifo::<U>("y", output));
    graph.kernel("k", &Code::kernel::<K>()).reads(x).writes(y);
    graph.output("y", y);
    graph
}

fn load(device: &Device, graph: &Graph) -> Design {
    device.load(&graph.build(device.info().chip).unwrap()).unwrap()
}

/// Checks each device's port `y` against `expected`. Floats may be off by `bound` of the largest.
#[track_caller]
fn agree<T: Typed, U: Typed + Lane + Into<f64>>(
    graph: &Graph,
    x: &[T],
    expected: &[U],
    bound: f64,
) {
    let largest = expected.iter().map(|&y| y.into().abs()).fold(0.0, f64::max);
    assert!(largest > 0.0);
    for name in DEVICES {
        let device = Device::open(name).unwrap();
        let program =
            graph.build(device.info().chip).unwrap_or_else(|error| panic!("{name}: {error}"));
        let (design, pool) = (device.load(&program).unwrap(), device.pool());
        let input = pool.copy_from(x).unwrap().to(design.port("x").unwrap());
        let output = pool.zeroed::<U>(expected.len()).unwrap().from(design.port("y").unwrap());
        let (_, found) = design.submit((input, output)).unwrap().wait(LONG).unwrap();
        for (n, (found, &expected)) in found.to_vec().unwrap().into_iter().zip(expected).enumerate()
        {
            let is_near = (found.into() - expected.into()).abs() <= bound * largest;
            assert!(is_near, "{name}: element {n} is {found:?}, not {expected:?}");
        }
    }
}

const LINE: u32 = line!();
#[kernel]
fn look_up(x: &i32, y: &mut i32) {
    *y = [5, 6, 7, 8][*x as usize];
}

#[test]
fn a_failed_check_fails_the_job_with_its_line() {
    for name in DEVICES.into_iter().chain(["virtual:vck5000,stock"]) {
        let device = Device::open(name).unwrap();
        let program = pipe::<look_up, i32, i32>([1, 1]).build(device.info().chip).unwrap();
        let design =
            device.load(&Program::from_bytes(program.to_bytes().unwrap()).unwrap()).unwrap();
        assert_eq!(run(&design, &[3, 1], 2).unwrap(), [8, 6]);
        let line =
            format!("{}:{}: index is out of range for an array, of length 4", file!(), LINE + 3);
        assert_says(run(&design, &[2, 70, 1], 3).unwrap_err(), &["failed", "kernel `k`", &line]);
        assert_eq!(run(&design, &[0, 2], 2).unwrap(), [5, 7]);
    }
}

#[kernel]
fn shifted(x: &[i32], y: &mut [i32], #[state] firings: &mut u32, by: i32) {
    *firings += 1;
    for (x, y) in x.vectors::<8>().zip(y.vectors_mut()) {
        *y = x + by;
    }
}

fn chain(len: usize, constant: &str) -> Graph {
    let (mut graph, code) = (Graph::new(), Code::kernel::<shifted>());
    let (x, between, y) =
        (graph.input::<i32>("x", len), graph.fifo("between", len), graph.fifo::<i32>("y", len));
    graph.kernel("first", &code).reads(x).writes::<i32>(between).constant(constant, 10);
    graph.kernel("second", &code).reads(between).writes(y).constant("by", -3);
    graph.output("y", y);
    graph
}

#[test]
fn each_node_has_its_own_constants_and_state() {
    for name in DEVICES {
        let design = load(&Device::open(name).unwrap(), &chain(8, "by"));
        assert_eq!(run(&design, &[1; 24], 24).unwrap(), [8; 24]);
        assert_eq!(design.global::<u32>("second.firings").unwrap().get().unwrap(), 3);
    }
}

#[kernel]
fn total(x: &i32, y: &mut i32, #[state] total: &mut i32) {
    *total += x;
    *y = *total;
}

#[test]
fn state_may_have_the_name_of_its_function() {
    let design = load(&Device::open(DEVICES[0]).unwrap(), &pipe::<total, i32, i32>([1, 1]));
    assert_eq!(run(&design, &[3, 4], 2).unwrap(), [3, 7]);
    assert_eq!(design.global::<i32>("k.total").unwrap().get().unwrap(), 7);
}

#[test]
fn the_compilers_work_can_be_read() {
    let layout = chain(1024, "by").lay_out(Description::NPU1).unwrap();
    let compiled = layout.compiled("first").unwrap();
    assert_says(&compiled.loops()[0], &[file!(), "cycles"]);
    assert_says(compiled.listing(), &["vadd", "kernels.rs"]);
}

#[test]
fn mistakes_are_refused_in_the_users_names() {
    let refusal = |graph: Graph| graph.build(Description::NPU1).unwrap_err();
    assert_says(refusal(chain(12, "by")), &["`first`", file!(), "whole number of 8 lanes"]);
    assert_says(refusal(chain(8, "bye")), &["`first`", "takes no `bye`"]);
    assert_says(
        refusal(pipe::<look_up, i32, i32>([2, 1])),
        &["`x` takes 1 elements, and is given 2"],
    );
    assert_says(refusal(pipe::<look_up, i32, f32>([1, 1])), &["writes 1 i32", "1 f32 of `y`"]);
}

#[kernel]
fn gather(x: &[i32], y: &mut [i32], #[state] count: &mut u32) {
    y[*count as usize % y.len()] = x[0];
    *count += 1;
}

#[kernel]
fn mark(x: &[i32], seen: &mut [i32]) {
    seen[x[0] as usize] = 1;
}

#[test]
fn accumulating_needs_a_kernel_that_keeps_something() {
    let graph = |code: Code, len| {
        let mut graph = Graph::new();
        let (x, y) = (graph.input::<i32>("x", 1), graph.fifo::<i32>("y", len));
        graph.kernel("k", &code).reads(x).accumulates(y, 2);
        graph.output("y", y);
        graph
    };
    let sum = graph(Code::kernel::<aie_runtime::kernel::library::sum<i32, i32>>(), 1);
    assert_says(sum.build(Description::NPU1).unwrap_err(), &["overwrites", "`writes`"]);
    let relu = graph(Code::kernel::<aie_runtime::kernel::library::relu<i32>>(), 1);
    assert_says(relu.build(Description::NPU1).unwrap_err(), &["overwrites"]);
    agree(&graph(Code::kernel::<mark>(), 3), &[0, 2, 1, 1], &[1, 0, 1, 0, 1, 0], 0.0);

    let design = load(&crate::board(), &graph(Code::kernel::<gather>(), 2));
    assert_eq!(run(&design, &[1, 2, 3, 4], 4).unwrap(), [1, 2, 3, 4]);
    assert_eq!(design.global::<u32>("k.count").unwrap().get().unwrap(), 4);
    let misread = design.global::<f32>("k.count").and_then(|it| it.get());
    assert_says(misread.unwrap_err(), &["it holds u32, not f32"]);
}

#[kernel]
fn far_look_up(x: &[i32], y: &mut [i32], table: &[i32]) {
    y[0] = table[x[0] as usize];
    y[1] = table.load::<16>(table.len() - 16).reduce_sum();
}

#[test]
fn a_parameter_may_be_larger_than_a_tile() {
    let (mut graph, table) = (Graph::new(), Vec::from_iter(0..24_000));
    let (x, y) = (graph.input::<i32>("x", 1), graph.fifo::<i32>("y", 2));
    let values = graph.parameter("table", &table);
    graph.kernel("k", &Code::kernel::<far_look_up>()).reads(x).writes(y).takes(values);
    graph.output("y", y);
    let last = table[23_984..].iter().sum();
    agree(&graph, &[5, 16_384, 23_999], &[5, last, 16_384, last, 23_999, last], 0.0);
}

#[test]
fn outputs_are_listed_in_the_order_of_their_calls() {
    let mut graph = Graph::new();
    let (low, x) = (graph.fifo::<i32>("low", 1), graph.input::<i32>("x", 1));
    let high = graph.fifo::<i32>("high", 1);
    for (name, output) in [("a", low), ("b", high)] {
        graph.kernel(name, &Code::assembly(aie_tests::COPY)).reads(x).writes(output);
    }
    graph.output("max", high);
    graph.output("min", low);
    for chip in [Description::XCVC1902, Description::NPU1] {
        let saved = Program::from_bytes(graph.build(chip).unwrap().to_bytes().unwrap()).unwrap();
        let names = saved.images()[0].ports().iter().map(|port| port.name());
        assert_eq!(Vec::from_iter(names), ["x", "max", "min"]);
    }
}
