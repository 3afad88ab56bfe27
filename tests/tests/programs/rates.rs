//! Kernels that hold or accumulate objects, so that FIFOs run at different rates.

use aie_runtime::Program;
use aie_runtime::graph::{Code, Fifo, Graph};
use aie_runtime::hal::tile::Description;
use aie_tests::COPY;

use crate::{assert_says, board, hang, run};

const CHIP: &Description = Description::XCVC1902;

/// Adds the first elements of its first two arguments, into its last.
fn sum(into: usize) -> Code {
    Code::assembly(&format!("lda r8, [p0]\nlda r9, [p1]\nadd r8, r8, r9\nst r8, [p{into}]"))
}

/// Adds to each sample the total of its group of `group`, which is held for `held` samples.
fn offset_by_total(group: usize, held: usize) -> (Graph, Fifo<i32>) {
    let mut graph = Graph::new();
    let (x, total, y) =
        (graph.input("x", 1), graph.fifo::<i32>("total", 1), graph.fifo::<i32>("y", 1));
    graph.kernel("adder", &sum(1)).reads(x).accumulates(total, group);
    graph.kernel("offset", &sum(2)).reads(x).reads_held(total, held).writes(y);
    graph.output("y", y);
    (graph, x)
}

#[test]
fn a_reader_gets_the_depth_to_wait_for_a_total() {
    let built = offset_by_total(5, 5).0.build(CHIP).unwrap();
    let design = board().load(&Program::from_bytes(built.to_airbin().unwrap()).unwrap()).unwrap();
    let x = [1, 2, 3, 4, 5, 0, 0, 0, 0, -1];
    let y = [16, 17, 18, 19, 20, -1, -1, -1, -1, -2];
    assert_eq!(run(&design, &x, 10).unwrap(), y);
    assert_says(run(&design, &x[..7], 10).unwrap_err(), &["`x`", "multiples of 20 bytes"]);
    assert_says(hang(&design, &x[..5], 10), &["cause: `x`"]);
    design.rearm().unwrap();
    assert_eq!(run(&design, &x, 10).unwrap(), y);
}

#[test]
fn rates_that_disagree_and_depths_that_fall_short_are_refused() {
    assert_says(
        offset_by_total(4, 6).0.build(CHIP).unwrap_err(),
        &[
            "`offset`: it moves objects of `x` and `total` at 6 to 1, and the rest of the graph at 4 to 1",
        ],
    );
    assert_says(offset_by_total(4, 0).0.build(CHIP).unwrap_err(), &["`total` for 0 firings"]);
    assert_says(
        offset_by_total(usize::MAX, 1).0.build(CHIP).unwrap_err(),
        &["more than 1048575 firings"],
    );
    assert_says(offset_by_total(1000, 1000).0.build(CHIP).unwrap_err(), &["`offset` holds 255"]);

    let (mut graph, x) = offset_by_total(4, 4);
    graph.set_depth(x, 3);
    assert_says(
        graph.build(CHIP).unwrap_err(),
        &["`x`: `offset` holds 3 of its objects, and more pile up while it waits for `total`"],
    );
    graph.set_depth(x, 4);
    let design = board().load(&graph.build(CHIP).unwrap()).unwrap();
    assert_eq!(run(&design, &[1; 8], 8).unwrap(), [5; 8]);
}

#[test]
fn a_frame_is_counted_in_rounds() {
    let pairs = Code::rust(|firing| {
        let values = (0..3).map(|n| Ok(firing.read::<i32>(n)?[0]));
        firing.write(2, &[values.sum::<Result<i32, aie_runtime::virtual_board::KernelError>>()?])
    });
    let in_assembly =
        "lda r8, [p0]\nlda r9, [p1]\nlda r10, [p2]\nadd r8, r8, r9\nadd r8, r8, r10\nst r8, [p2]";
    for code in [pairs, Code::assembly(in_assembly)] {
        let mut graph = Graph::new();
        let (x, y) = (graph.input::<i32>("x", 1), graph.fifo::<i32>("y", 1));
        graph.kernel("pairs", &code).reads_window(x, 2).accumulates(y, 3);
        graph.output("y", y);
        graph.set_frame(2);
        let design = board().load(&graph.build(CHIP).unwrap()).unwrap();
        assert_eq!(run(&design, &[1; 12], 4).unwrap(), [5, 6, 5, 6]);
        assert_says(run(&design, &[1; 3], 2).unwrap_err(), &["multiples of 24 bytes", "frame"]);
    }
}

#[test]
fn a_join_gets_the_depth_to_wait_for_a_slow_part() {
    let mut graph = Graph::new();
    let x = graph.input::<i32>("x", 1);
    let [total, slow] = ["total", "slow"].map(|name| graph.fifo::<i32>(name, 1));
    graph.kernel("adder", &sum(1)).reads(x).accumulates(total, 4);
    graph.kernel("repeater", &Code::assembly(COPY)).reads_held(total, 4).writes(slow);
    let y = graph.join("y", &[x, slow]);
    graph.output("y", y);
    for device in crate::generations() {
        let design = device.load(&graph.build(device.info().chip).unwrap()).unwrap();
        assert_eq!(run(&design, &[1, 2, 3, 4], 8).unwrap(), [1, 10, 2, 10, 3, 10, 4, 10]);
    }
}
