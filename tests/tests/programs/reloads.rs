//! What a real NPU's driver does between jobs, and what a job may have.

use aie_runtime::graph::{Code, Graph};
use aie_runtime::kernel::kernel;
use aie_runtime::{Bytes, Col, Device, Error, Pattern, Program, Row, TileId};
use aie_tests::LONG;

use crate::{assert_says, run};

const SCALE: &str = "lda r8, [p2, #0]\nmov lc, r0\n.loop\nlda r9, [p0], #4\nmul r9, r9, r8\nst r9, [p1], #4\n.endloop";
const ADD: &str = "mov lc, r0\n.loop\nlda r4, [p0], #4\nlda r5, [p1], #4\nadd r4, r4, r5\nst r4, [p2], #4\n.endloop";

fn amplifier(device: &Device) -> Program {
    let mut graph = Graph::new();
    let (x, y) = (graph.input::<i32>("x", 8), graph.fifo::<i32>("y", 8));
    let gain = graph.parameter("gain", &[0]);
    graph.kernel("scale", &Code::assembly(SCALE)).reads(x).writes(y).takes(gain);
    graph.output("y", y);
    graph.build(device.info().chip).unwrap()
}

#[test]
fn parameters_survive_a_reload_before_every_job() {
    let device = Device::open("virtual:npu1,reload").unwrap();
    let design = device.load(&amplifier(&device)).unwrap();
    for gain in [2, 3] {
        design.global::<i32>("gain").unwrap().set(gain).unwrap();
        for _ in 0..2 {
            assert_eq!(run(&design, &[5; 16], 16).unwrap(), [5 * gain; 16]);
        }
    }
    design.reload().unwrap();
    assert_eq!(run(&design, &[5; 16], 16).unwrap(), [0; 16]);
}

fn integrator() -> Graph {
    let mut graph = Graph::new();
    let (x, y) = (graph.input::<i32>("x", 8), graph.fifo::<i32>("y", 8));
    graph.kernel("total", &Code::assembly(ADD)).reads(x).reads_delayed(y, 1).writes(y);
    graph.output("y", y);
    graph
}

#[test]
fn state_carries_on_or_the_job_fails() {
    let graph = integrator();
    for (name, keeps_state) in [("virtual:npu1", true), ("virtual:npu1,reload", false)] {
        let device = Device::open(name).unwrap();
        let design = device.load(&graph.build(device.info().chip).unwrap()).unwrap();
        assert_eq!(run(&design, &[10; 8], 8).unwrap(), [10; 8]);
        let second = run(&design, &[10; 8], 8);
        if keeps_state {
            assert_eq!(second.unwrap(), [20; 8]);
            continue;
        }
        assert_says(second.unwrap_err(), &["loaded the design again", "state"]);
        assert!(matches!(run(&design, &[10; 8], 8), Err(Error::StateLost { .. })));
        design.reload().unwrap();
        assert_eq!(run(&design, &[10; 8], 8).unwrap(), [10; 8]);
    }
}

#[kernel]
fn reverse(x: &[i32; 8], y: &mut [i32; 8], #[state] copy: &mut [i32; 8]) {
    copy.copy_from_slice(x);
    copy.reverse();
    y.copy_from_slice(copy);
}

#[test]
fn variables_that_are_scratch_need_not_survive() {
    let device = Device::open("virtual:npu1,reload").unwrap();
    for is_scratch in [true, false] {
        let mut graph = Graph::new();
        let (x, y) = (graph.input::<i32>("x", 8), graph.fifo::<i32>("y", 8));
        let node = graph.kernel("reverse", &Code::kernel::<reverse>()).reads(x).writes(y);
        if is_scratch {
            node.scratch_variables();
        }
        graph.output("y", y);
        let design = device.load(&graph.build(device.info().chip).unwrap()).unwrap();
        let [first, second] = [(); 2].map(|()| run(&design, &[1, 2, 3, 4, 5, 6, 7, 8], 8).ok());
        assert_eq!(first, Some(vec![8, 7, 6, 5, 4, 3, 2, 1]));
        assert_eq!(second, first.filter(|_| is_scratch));
    }
}

#[test]
fn a_file_with_no_names_fails_after_a_reload_unless_it_is_said_to_be_stateless() {
    for name in ["virtual:npu1,reload", "virtual:npu2,reload"] {
        let (device, all) = (Device::open(name).unwrap(), Pattern::contiguous(Bytes(32)).unwrap());
        let (chip, pool) = (device.info().chip, device.pool());
        let program = integrator().build(chip).unwrap();
        let stream = program.instructions(chip, &[("x", all.clone()), ("y", all)]).unwrap();
        let add_ten = |design: &aie_runtime::Design| {
            let (x, y) = (pool.copy_from(&[10; 8])?, pool.zeroed::<i32>(8)?);
            design.launch(&stream, &[x.as_input(), y.as_output()])?.wait(LONG)?;
            y.to_vec().map(|y| y[0])
        };
        let file = Program::from_bytes(program.to_pdi(chip).unwrap()).unwrap();
        let design = device.load(&file).unwrap();
        assert_eq!(add_ten(&design).unwrap(), 10);
        assert_says(add_ten(&design).unwrap_err(), &["again", "`Program::stateless`"]);
        design.unload().unwrap();
        let design = device.load(&file.stateless()).unwrap();
        assert_eq!([(); 2].map(|()| add_ten(&design).unwrap()), [10, 10]);
        design.unload().unwrap();
        let design = device.load(&program.stateless()).unwrap();
        assert_says(add_ten(&design).and_then(|_| add_ten(&design)).unwrap_err(), &["state"]);
    }
}

#[test]
fn a_job_has_any_number_of_buffers() {
    let device = Device::open("virtual:npu1,reload").unwrap();
    let (design, pool) = (device.load(&amplifier(&device)).unwrap(), device.pool());
    design.global::<i32>("gain").unwrap().set(2).unwrap();
    let (x, y) = (design.port("x").unwrap(), design.port("y").unwrap());
    let pair = |n| [pool.copy_from(&[n; 8]).unwrap().to(x), pool.zeroed(8).unwrap().from(y)];
    let transfers: Vec<_> = (0..150).flat_map(pair).collect();
    let buffers = design.submit(transfers).unwrap().wait(LONG).unwrap();
    for (n, output) in (0..).zip(buffers.iter().skip(1).step_by(2)) {
        assert_eq!(output.to_vec().unwrap(), [2 * n; 8]);
    }
}

#[test]
fn a_stream_takes_parameters_and_its_buffers_are_mapped() {
    let device = Device::open("virtual:npu1").unwrap();
    let (program, all) = (amplifier(&device), Pattern::contiguous(Bytes(32)).unwrap());
    let surplus = [("x", Pattern::contiguous(Bytes(64)).unwrap()), ("y", all.clone())];
    let refusal = program.instructions(device.info().chip, &surplus).unwrap_err();
    assert_says(refusal, &["`x`", "64 bytes", "32"]);
    let stream =
        program.instructions(device.info().chip, &[("x", all.clone()), ("y", all)]).unwrap();
    let design = device.load(&program).unwrap();
    let gain = design.symbol("gain").unwrap();
    let tile = TileId::new(Col(gain.tile.col.0 - design.columns().start().0), gain.tile.row);
    // The second call finds the first one's write in the stream, as it would a compiler's.
    let stream = stream.with_parameter(tile, gain.offset, 9).unwrap();
    let stream = stream.with_parameter(tile, gain.offset, 4).unwrap();
    assert!(stream.with_parameter(TileId::new(Col(0), Row(0)), Bytes(0), 1).is_err());

    let [mut x, mut y] = [(); 2].map(|()| device.pool().zeroed::<i32>(8).unwrap());
    x.map().unwrap().fill(3);
    let job = design.launch(&stream, &[x.as_input(), y.as_output()]).unwrap();
    assert_eq!(y.map().unwrap(), [12; 8]);
    job.wait(LONG).unwrap();
    let _slice = x.slice(..4).unwrap();
    assert!(matches!(x.map(), Err(Error::Invalid(_))));
    let mut far = Device::open("virtual:vck5000").unwrap().pool().zeroed::<i32>(8).unwrap();
    assert!(matches!(far.map(), Err(Error::Unsupported(_))));
}
