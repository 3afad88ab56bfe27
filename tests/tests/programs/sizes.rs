//! Jobs of any length, and designs that take turns.

use aie_runtime::graph::{Code, Graph};
use aie_runtime::{Design, Error};
use aie_tests::COPY;

use crate::graphs::pipeline;
use crate::{LONG, assert_says, generations, run};

#[test]
fn a_padded_job_has_any_length() {
    // Each result is the sum of its place in two objects, so that the zeros show.
    let add = "mov lc, r0\n.loop\nlda r8, [p0], #4\nlda r9, [p1]\nadd r8, r8, r9\nst r8, [p1], #4\n.endloop";
    let mut graph = Graph::new();
    let (x, y) = (graph.input::<i32>("x", 8), graph.fifo::<i32>("y", 8));
    graph.kernel("add", &Code::assembly(add)).reads(x).accumulates(y, 2);
    graph.output("y", y);
    for device in generations() {
        let design = device.load(&graph.build(device.info().chip).unwrap()).unwrap();
        let (pool, port) = (device.pool(), |name| design.port(name).unwrap());
        for len in [1, 11, 16, 37, 3] {
            let x = Vec::from_iter(1..=len as i32);
            let at = |n: usize| x.get(n).unwrap_or(&0);
            let places = (0..len).filter(|n| n % 16 < 8);
            let y = Vec::from_iter(places.map(|n| at(n) + at(n + 8)));
            let input = pool.copy_from(&x).unwrap().to(port("x")).padded();
            let output = pool.alloc(y.len()).unwrap().from(port("y")).padded();
            let [_, output] = design.submit([input, output]).unwrap().wait(LONG).unwrap();
            assert_eq!(output.to_vec().unwrap(), y);
        }
        assert_says(run(&design, &[1; 11], 8).unwrap_err(), &["`Transfer::padded`"]);
    }
}

#[test]
fn designs_take_turns_and_their_buffers_stay_on_the_device() {
    for device in generations() {
        let build = |stages| pipeline(stages, 4).build(device.info().chip).unwrap();
        let (mut design, mut other) = (device.load(&build(1)).unwrap(), build(3));
        design.global("gain").unwrap().set(5).unwrap();
        let (mut data, mut jobs) = (device.pool().copy_from(&[1; 64]).unwrap(), Vec::new());
        for _ in 0..4 {
            let (next, port) =
                (device.pool().alloc(64).unwrap(), |name| design.port(name).unwrap());
            let whole = next.slice(..).unwrap();
            jobs.push(design.submit([data.to(port("x")), whole.from(port("y"))]).unwrap());
            (data, other) = (next, design.replace(&other).unwrap());
        }
        jobs.into_iter().for_each(|job| drop(job.wait(LONG).unwrap()));
        assert_eq!(data.to_vec().unwrap(), [5 * 8 * 5 * 8; 64]);
    }
}

#[test]
fn a_design_stays_if_it_cannot_be_replaced() {
    let mut graph = Graph::new();
    let (x, y) = (graph.input::<i32>("x", 1), graph.fifo::<i32>("y", 1));
    graph.kernel("delay", &Code::assembly(COPY)).reads_delayed(x, 1).writes(y);
    graph.output("y", y);
    for device in generations() {
        let (chip, next) = (device.info().chip, |it: &Design, x| run(it, &[x], 1).unwrap()[0]);
        let wide = pipeline(16, 1).build(chip).unwrap();
        let mut design = device.load(&graph.build(chip).unwrap()).unwrap();
        let beside = aie_runtime::Col(design.columns().end().0 + 1);
        let _neighbour = device.load(&graph.build(chip).unwrap().at_column(beside)).unwrap();
        assert!(matches!(design.replace(&wide), Err(Error::ColumnsInUse { .. })));
        assert_eq!(next(&design, 7), 0);
        assert_says(design.replace(&wide).unwrap_err(), &["would lose the delay on `x`"]);
        assert_eq!(next(&design, 8), 7);
    }
}

#[test]
fn no_job_follows_padding_into_a_window() {
    let mut graph = Graph::new();
    let (x, y) = (graph.input::<i32>("x", 4), graph.fifo::<i32>("y", 4));
    graph.kernel("late", &Code::assembly(COPY)).reads_delayed(x, 1).writes(y);
    graph.output("y", y);
    for device in generations() {
        let design = device.load(&graph.build(device.info().chip).unwrap()).unwrap();
        let (pool, port) = (device.pool(), |name| design.port(name).unwrap());
        let padded = |len| -> aie_runtime::Result<Vec<i32>> {
            let input = pool.copy_from(&vec![7; len])?.to(port("x")).padded();
            let output = pool.alloc(len)?.from(port("y")).padded();
            design.submit([input, output])?.wait(LONG)?[1].to_vec()
        };
        assert_eq!(padded(4).unwrap(), [0; 4]);
        assert_eq!(padded(6).unwrap(), [7; 6]);
        assert_says(padded(4).unwrap_err(), &["padded at port `x`", "the delay on `x`"]);
        design.reload().unwrap();
        let part = |len| pool.copy_from(&vec![7; len]).unwrap().to(port("x")).padded();
        let both = [part(6), part(4), pool.alloc(12).unwrap().from(port("y"))];
        assert_says(design.submit(both).unwrap_err(), &["padded at port `x`"]);
        assert_says(device.queue().submit(part(6)).unwrap_err(), &["`Design::submit`"]);
        assert_eq!(padded(6).unwrap(), [0, 0, 0, 0, 7, 7]);
    }
}

#[test]
fn an_object_that_is_too_long_for_a_bd_is_refused_by_name() {
    let mut graph = Graph::new();
    let (x, y) = (graph.input::<i32>("x", 1 << 14), graph.fifo::<i32>("y", 1));
    graph.set_depth(x, 1);
    graph.kernel("k", &Code::assembly("")).reads(x).writes(y);
    graph.output("y", y);
    let error = graph.build(aie_runtime::hal::tile::Description::NPU1).unwrap_err();
    assert_says(error, &["`x`", "no BD", "16384"]);
}
