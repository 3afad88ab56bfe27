//! Graphs on the virtual NPU.

use aie_runtime::graph::{Code, Graph, GraphError};
use aie_runtime::hal::tile::Description;
use aie_runtime::{Bytes, Device, Pattern, Program};
use aie_tests::{COPY, aie, succeed};

use crate::{LONG, assert_says, hang, run, tile};

const CHIP: &Description = Description::NPU1;

/// No graph here has state, so none may notice that the driver loads it again.
fn npu() -> Device {
    Device::open("virtual:npu1,reload").unwrap()
}

/// Multiplies its first argument by its third, into its second.
fn scale() -> Code {
    Code::assembly(
        "lda r8, [p2, #0]\nmov lc, r0\n.loop\nlda r9, [p0], #4\nmul r9, r9, r8\nst r9, [p1], #4\n.endloop",
    )
}

/// Cuts `x` into `parts` of `len`, multiplies part n by n + 2, and joins them into `y`.
fn fan(parts: usize, len: usize) -> Graph {
    let (mut graph, code) = (Graph::new(), scale());
    let x = graph.input::<i32>("x", parts * len);
    let mut scaled = Vec::new();
    for (n, part) in graph.split(x, parts).into_iter().enumerate() {
        let gain = graph.parameter(&format!("gain{n}"), &[n as i32 + 2]);
        scaled.push(graph.fifo::<i32>(&format!("scaled{n}"), len));
        graph.kernel(&format!("scale{n}"), &code).reads(part).writes(scaled[n]).takes(gain);
    }
    let y = graph.join("y", &scaled);
    graph.output("y", y);
    graph
}

/// `objects` for [`fan`], and what it makes of them.
fn samples(parts: usize, len: usize, objects: usize) -> (Vec<i32>, Vec<i32>) {
    let x: Vec<i32> = (-7..).take(objects * parts * len).collect();
    let y = x.iter().enumerate().map(|(n, x)| x * (n / len % parts + 2) as i32).collect();
    (x, y)
}

#[test]
fn memory_tiles_split_and_join_what_no_core_could_hold() {
    // Each whole object is 80,000 bytes, and a core's tile has 65,536.
    let (graph, (x, y)) = (fan(5, 4000), samples(5, 4000, 3));
    let layout = graph.lay_out(CHIP).unwrap();
    for relay in ["stage x", "join y"] {
        assert_eq!(layout.tile(relay).unwrap().row.0, 1);
    }
    let program = layout.build().unwrap();
    assert_eq!(program.images()[0].code().len(), 5);
    assert!(program.images()[0].symbols().iter().all(|it| it.offset.0.is_multiple_of(32)));
    let design = npu().load(&program).unwrap();
    assert!(run(&design, &x, y.len()).unwrap() == y);
}

#[test]
fn a_fan_of_any_width_works() {
    let device = npu();
    for parts in 1..=16 {
        let (program, (x, y)) = (fan(parts, 3).build(CHIP), samples(parts, 3, 5));
        let design = device.load(&program.unwrap_or_else(|error| panic!("{parts}: {error}")));
        assert_eq!(run(&design.unwrap(), &x, y.len()).unwrap(), y, "{parts} parts");
    }
}

#[test]
fn every_core_of_the_second_npu_takes_a_kernel() {
    let (device, mut graph) = (Device::open("virtual:npu2,reload").unwrap(), Graph::new());
    // Each stage moves a part of its input that a 64-byte load needs aligned.
    let code = Code::assembly(
        "vlda x0, [p0, #0]\nvst x0, [p1, #0]\npadda [p1], #64\nvst x0, [p1, #0]
         lda r8, [p0, #0]\nadd r8, r8, #1\nst r8, [p1, #0]",
    );
    let mut fifo = graph.input::<i32>("x", 48);
    let mut part = graph.split(fifo, 2)[1];
    for stage in 0..32 {
        fifo = graph.fifo(&format!("after{stage}"), 32);
        graph.kernel(&format!("k{stage}"), &code).reads(part).writes(fifo);
        part = graph.split(fifo, 2)[1];
    }
    graph.output("y", fifo);
    let program = graph.build(Description::NPU2).unwrap();
    assert_eq!(program.images()[0].code().len(), 32);
    assert_says(program.inspect().to_svg().unwrap(), &["k31"]);
    let y = run(&device.load(&program).unwrap(), &Vec::from_iter(0..48), 32).unwrap();
    let expected = [55].into_iter().chain(25..40).chain([56]).chain(25..40);
    assert_eq!(y, Vec::from_iter(expected));
}

#[test]
fn a_starved_graph_is_diagnosed_and_keeps_its_parameters() {
    let (design, (x, mut y)) =
        (npu().load(&fan(2, 3).build(CHIP).unwrap()).unwrap(), samples(2, 3, 1));
    design.global::<i32>("gain0").unwrap().write(0, &[0]).unwrap();
    y[..3].fill(0);
    assert_says(
        hang(&design, &x, 12),
        &["`scaled0.full`", "to hold 1 or more", "`scale0`", "cause: `x`"],
    );
    assert_eq!(run(&design, &x, 6).unwrap(), y);
}

#[test]
fn a_saved_graph_runs_in_a_fresh_process() {
    let (folder, program) = (tempfile::tempdir().unwrap(), fan(4, 8).build(CHIP).unwrap());
    let bytes = |words: Vec<i32>| words.into_iter().flat_map(i32::to_le_bytes).collect::<Vec<_>>();
    let (x, y) = samples(4, 8, 7);
    let all = Pattern::contiguous(Bytes(4 * x.len() as u64)).unwrap();
    let stream = program.instructions(CHIP, &[("x", all.clone()), ("y", all)]).unwrap();
    let write = |name: &str, content: &[u8]| std::fs::write(folder.path().join(name), content);
    write("fan.pdi", &program.to_pdi(CHIP).unwrap()).unwrap();
    write("fan.bin", stream.as_bytes()).unwrap();
    write("x", &bytes(x)).unwrap();
    let line = "run fan.pdi --insts fan.bin --in x --out y:i32[224]";
    succeed(aie().current_dir(folder.path()).args(line.split(' ')));
    assert_eq!(std::fs::read(folder.path().join("y")).unwrap(), bytes(y));
}

#[test]
fn one_saved_file_keeps_its_names_and_needs_no_stream() {
    let folder = tempfile::tempdir().unwrap();
    let (x, mut y) = samples(2, 3, 4);
    y.chunks_mut(6).zip(x.chunks(6)).for_each(|(y, x)| y[..3].copy_from_slice(&x[..3]));
    let bytes = |words: &[i32]| Vec::from_iter(words.iter().flat_map(|it| it.to_le_bytes()));
    std::fs::write(folder.path().join("x.bin"), bytes(&x)).unwrap();
    for name in ["virtual:npu1,reload", "virtual:npu2"] {
        let (device, path) = (Device::open(name).unwrap(), folder.path().join("fan"));
        fan(2, 3).build(device.info().chip).unwrap().save(&path).unwrap();
        let saved = Program::open(&path).unwrap();
        assert_eq!(saved.images()[0].generation(), Some(device.info().chip.generation()));
        let design = device.load(&saved).unwrap();
        design.global::<i32>("gain0").unwrap().set(1).unwrap();
        assert_eq!(run(&design, &x, y.len()).unwrap(), y);
        assert_says(design.global::<f32>("gain0").unwrap_err(), &["holds i32"]);

        let line = "run fan --set gain0=1 --in x.bin --out y.bin:i32[24]@y";
        succeed(aie().current_dir(folder.path()).args(line.split(' ')));
        assert_eq!(std::fs::read(folder.path().join("y.bin")).unwrap(), bytes(&y));
    }
}

#[test]
fn a_saved_graph_notices_that_its_state_is_gone() {
    let mut graph = Graph::new();
    let (x, y) = (graph.input::<i32>("x", 1), graph.fifo::<i32>("y", 1));
    graph.kernel("delay", &Code::assembly(COPY)).reads_delayed(x, 1).writes(y);
    graph.output("y", y);
    let saved = Program::from_bytes(graph.build(CHIP).unwrap().to_bytes().unwrap()).unwrap();
    let design = npu().load(&saved).unwrap();
    assert_eq!(run(&design, &[1, 2], 2).unwrap(), [0, 1]);
    assert_says(hang(&design, &[3, 4], 2), &["loaded the design again"]);
}

#[test]
fn a_stream_waits_for_its_tasks_in_the_order_of_the_graph() {
    // All of `first` must arrive before the second object of `later` can, and before any output.
    const LEN: usize = 64;
    const OBJECTS: usize = 24;
    let (mut graph, copy) = (Graph::new(), Code::assembly(COPY));
    let [first, later] = ["first", "later"].map(|name| graph.input::<i32>(name, LEN));
    let [last, y] = ["last", "y"].map(|name| graph.fifo::<i32>(name, LEN));
    graph.kernel("keep", &copy).reads(first).accumulates(last, OBJECTS);
    graph.kernel("pass", &copy).reads(later).writes(y).reads_held(last, OBJECTS);
    graph.output("y", y);
    for name in ["virtual:npu1", "virtual:npu2,seed=3"] {
        let device = Device::open(name).unwrap();
        let file = graph.build(device.info().chip).unwrap().to_bytes().unwrap();
        let design = device.load(&Program::from_bytes(file).unwrap()).unwrap();
        // Two rounds, in an order that takes a task for each object.
        let order =
            Pattern::of::<i32>(&[6, 2, 2, 2, 2, 2, 2, 8], &[512, 8, 16, 32, 64, 128, 256, 1]);
        let (order, data) = (order.unwrap(), Vec::from_iter(0..(2 * OBJECTS * LEN) as i32));
        let (pool, port) = (device.pool(), |name| design.port(name).unwrap());
        let transfers = [
            pool.alloc(data.len()).unwrap().from(port("y")),
            pool.copy_from(&data).unwrap().to(port("later")),
            pool.copy_from(&data).unwrap().to(port("first")),
        ];
        let job = design.submit(transfers.map(|it| it.with_pattern(order.clone()))).unwrap();
        assert!(job.wait(LONG).unwrap()[0].to_vec().unwrap() == data);
    }
}

#[test]
fn it_does_so_when_an_earlier_job_has_taken_an_output_ahead() {
    let mut graph = Graph::new();
    let (x, y) = (graph.input::<i32>("x", 1024), graph.fifo::<i32>("y", 1024));
    graph.kernel("delay", &Code::assembly(COPY)).reads_delayed(x, 1).writes(y);
    graph.output("y", y);
    let device = Device::open("virtual:npu1").unwrap();
    let design = device.load(&graph.build(CHIP).unwrap()).unwrap();
    assert_eq!(run(&design, &[1; 1024], 2048).unwrap()[1023..1025], [0, 1]);

    // The one object of each port takes 16 tasks.
    let order =
        Pattern::of::<i32>(&[2, 2, 2, 2, 2, 2, 2, 8], &[8, 16, 32, 64, 128, 256, 512, 1]).unwrap();
    let (data, port) = (Vec::from_iter(0..1024), |name| design.port(name).unwrap());
    let (x, y) = (device.pool().copy_from(&data).unwrap(), device.pool().alloc(1024).unwrap());
    let transfers = [y.from(port("y")), x.to(port("x"))].map(|it| it.with_pattern(order.clone()));
    assert!(design.submit(transfers).unwrap().wait(LONG).unwrap()[0].to_vec().unwrap() == data);
}

#[test]
fn what_an_npu_cannot_do_is_refused_by_name() {
    let single = |code: &Code, col: u8| {
        let mut graph = Graph::new();
        let (x, y) = (graph.input::<i32>("x", 4), graph.fifo::<i32>("y", 4));
        graph.kernel("k", code).reads(x).writes(y).at(tile(col, 2));
        graph.output("y", y);
        graph.build(CHIP).unwrap_err()
    };
    assert_says(single(&Code::external(Bytes(1024)), 1), &["`k`", "cannot be external"]);
    assert_says(single(&Code::assembly("nop"), 0), &["`k`", "column 0", "no shim DMA"]);
    assert_says(single(&Code::assembly("mov.s12 r0, #1"), 1), &["mov.s12"]);
    assert_says(fan(200, 1).build(CHIP).unwrap_err(), &["out of cores"]);

    let mut graph = Graph::new();
    let parts = ["a", "b"].map(|name| graph.input::<i32>(name, 400_000));
    let y = graph.join("y", &parts);
    graph.output("y", y);
    let error = graph.build(CHIP).unwrap_err();
    assert!(matches!(error, GraphError::DoesNotFit { resource: "data memory", .. }));
    assert_says(error, &["no tile has room for `join y`"]);
}
