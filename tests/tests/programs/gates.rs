//! Kernels that would fire ahead of the jobs, and their firing counters.

use aie_runtime::graph::{Code, Graph};
use aie_runtime::hal::tile::Description;
use aie_runtime::{Design, Device, Pattern, Program};

use crate::{LONG, board, run};

/// Copies a word from its first argument to its second, in any generation's assembly or in Rust.
fn copiers() -> [Code; 2] {
    let rust = Code::rust(|firing| firing.write(1, &firing.read::<i32>(0)?));
    [Code::assembly("lda r8, [p0], #4\nst r8, [p1], #4"), rust]
}

/// Each object of `y` is `level`.
fn source(code: &Code) -> Graph {
    let mut graph = Graph::new();
    let (y, level) = (graph.fifo::<i32>("y", 1), graph.parameter("level", &[2]));
    graph.kernel("source", code).takes(level).writes(y);
    graph.output("y", y);
    graph
}

fn receive(design: &Design, len: usize) -> Vec<i32> {
    let y = design.device().pool().zeroed::<i32>(len).unwrap().from(design.port("y").unwrap());
    design.submit(y).unwrap().wait(LONG).unwrap().to_vec().unwrap()
}

fn firings(design: &Design) -> u32 {
    design.global::<u32>("source.__firings").unwrap().get().unwrap()
}

#[test]
fn a_source_follows_the_parameters_of_the_job_that_receives() {
    for name in [
        "virtual:vck5000",
        "virtual:vck5000,stock",
        "virtual:vek280",
        "virtual:npu1",
        "virtual:npu2",
        "virtual:npu1,reload",
        "virtual:npu2,reload",
    ] {
        for code in copiers() {
            let device = Device::open(name).unwrap();
            let design = device.load(&source(&code).build(device.info().chip).unwrap()).unwrap();
            for (level, len) in [(5, 1), (6, 7), (7, 2)] {
                design.global("level").unwrap().set(level).unwrap();
                assert_eq!(receive(&design, len), vec![level; len], "{name}, {code:?}");
            }
            // An NPU's streams count each job's firings from zero.
            assert_eq!(firings(&design), if name.contains("npu") { 0 } else { 10 });
            design.reload().unwrap();
            assert_eq!(receive(&design, 3), [2; 3]);
        }
    }
}

#[test]
fn a_saved_source_is_gated_wherever_it_is_loaded_and_rearmed() {
    let file = source(&copiers()[0]).build(Description::XCVC1902).unwrap().to_airbin().unwrap();
    let program = Program::from_bytes(file).unwrap().at_column(aie_runtime::Col(10));
    let design = board().load(&program).unwrap();
    for level in [5, 6] {
        design.global("level").unwrap().set(level).unwrap();
        assert_eq!((receive(&design, 4), firings(&design)), (vec![level; 4], 4));
        design.rearm().unwrap();
    }
}

#[test]
fn no_frame_begins_with_the_parameters_of_the_job_before() {
    for delay in [0, 1] {
        let mut graph = Graph::new();
        let [between, y] = ["between", "y"].map(|name| graph.fifo::<i32>(name, 1));
        let (x, gain) = (graph.input::<i32>("x", 1), graph.parameter("gain", &[2]));
        let [copy, _] = copiers();
        graph.kernel("copy", &copy).reads_delayed(x, delay).writes(between);
        graph.kernel("show", &copy).takes(gain).writes(y).reads(between);
        graph.output("y", y);
        graph.set_frame(2);
        let design = board().load(&graph.build(Description::XCVC1902).unwrap()).unwrap();
        for gain in [5, 6] {
            design.global("gain").unwrap().set(gain).unwrap();
            assert_eq!(run(&design, &[0; 2], 2).unwrap(), [gain; 2]);
        }
    }
}

#[test]
fn a_saved_stream_opens_the_gate_at_every_replay() {
    let (device, chip) = (Device::open("virtual:npu1").unwrap(), Description::NPU1);
    // The output of a job does not wait for that job's firings of the source.
    let (mut graph, [copy, _]) = (Graph::new(), copiers());
    let [count, y] = ["count", "y"].map(|name| graph.fifo::<i32>(name, 1));
    let counter = "movxm p1, #n\nlda r8, [p1, #0]\nadd r8, r8, #1\nst r8, [p1, #0]\nst r8, [p0, #0]
        .bss\nn: .zero 4";
    graph.kernel("source", &Code::assembly(counter)).writes(count);
    graph.kernel("copy", &copy).reads_delayed(count, 3).writes(y);
    graph.output("y", y);
    let program = graph.build(chip).unwrap();
    let stream =
        program.instructions(chip, &[("y", Pattern::of::<i32>(&[1], &[1]).unwrap())]).unwrap();
    let design = device.load(&Program::from_bytes(program.to_pdi(chip).unwrap()).unwrap()).unwrap();
    let y = device.pool().zeroed::<i32>(1).unwrap();
    for job in 0..12 {
        design.launch(&stream, &[y.as_output()]).unwrap().wait(LONG).unwrap();
        assert_eq!(y.to_vec().unwrap(), [(job - 2).max(0)]);
    }
}

#[test]
fn every_part_of_a_split_is_aligned_for_vectors() {
    let device = Device::open("virtual:npu1").unwrap();
    let code = Code::assembly("vlda wl0, [p0], #32\nvst wl0, [p1], #32");
    // A memory tile cuts four parts. Eight go whole to each reader, as do those of a kernel.
    for (parts, used) in [(4, 0..4), (8, 0..8), (3, 1..2)] {
        let mut graph = Graph::new();
        let mut x = graph.input::<i32>("x", 12 * parts);
        if used.len() == 1 {
            let copied = graph.fifo::<i32>("copied", 12 * parts);
            let copy = Code::rust(|firing| firing.write(1, &firing.read::<i32>(0)?));
            graph.kernel("copy", &copy).reads(x).writes(copied);
            x = copied;
        }
        let (split, mut heads) = (graph.split(x, parts), Vec::new());
        for n in used.clone() {
            let head = graph.fifo::<i32>(&format!("head{n}"), 8);
            graph.kernel(&format!("k{n}"), &code).reads(split[n]).writes(head);
            heads.push(head);
        }
        let y = graph.join("y", &heads);
        graph.output("y", y);
        let design = device.load(&graph.build(device.info().chip).unwrap()).unwrap();
        let data = Vec::from_iter(0..12 * parts as i32);
        let expected = Vec::from_iter(used.flat_map(|n| data[12 * n..][..8].to_vec()));
        assert_eq!(run(&design, &data, expected.len()).unwrap(), expected, "{parts} parts");
    }
}
