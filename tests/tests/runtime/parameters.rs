//! Writes by name take effect between the jobs that they were made between.

use aie_runtime::graph::{Code, Graph};
use aie_runtime::hal::tile::ChannelId;
use aie_runtime::{Device, Program, TileId};
use aie_tests::{Loaded, on_every_board, on_every_device};

use crate::{LONG, SHORT, assert_mentions};

const SCALE: &str = "lda r8, [p2], #4\nmov lc, r0\n.loop\nlda r9, [p0], #4\nmul r9, r9, r8\nst r9, [p1], #4\n.endloop";

fn scale(graph: &mut Graph) {
    let (x, y, gain) =
        (graph.input::<i32>("x", 64), graph.fifo("y", 64), graph.parameter("gain", &[1]));
    graph.kernel("scale", &Code::assembly(SCALE)).reads(x).writes::<i32>(y).takes(gain);
    graph.output("y", y);
}

#[test]
fn pipelined_jobs_each_get_the_value_that_was_set_before_them() {
    on_every_device(|device| {
        let graph = Loaded::new(device, scale);
        let jobs = [2, 3, 4].map(|gain| {
            graph.set("gain", gain);
            graph.start([graph.input("x", 5, 1024), graph.output("y", 1024)])
        });
        graph.set("gain", 9);
        assert_eq!(graph.design.global::<i32>("gain").unwrap().get().unwrap(), 9);
        assert_eq!(jobs.map(|job| Loaded::values(job).unwrap()), [[10], [15], [20]]);
    });
}

#[test]
fn data_that_is_still_in_the_design_keeps_the_value_that_it_was_sent_with() {
    on_every_board(|device| {
        let graph = Loaded::new(device, scale);
        let first = graph.start([graph.input("x", 5, 1024)]);
        graph.set("gain", 2);
        // Its output is the first job's, without which the write could never be made.
        let second = graph.start([graph.input("x", 5, 1024), graph.output("y", 1024)]);
        let last = graph.start([graph.output("y", 2048)]);
        graph.set("gain", 3);
        graph.run([graph.input("x", 5, 1024)]).unwrap();
        assert_eq!(
            [first, second, last].map(|job| Loaded::values(job).unwrap()),
            [&[5][..], &[5], &[10, 15]]
        );
    });
}

#[test]
fn the_next_input_moves_while_the_last_output_has_not() {
    let device = Device::open("virtual:vck5000").unwrap();
    let graph = Loaded::new(&device, scale);
    let port = graph.design.port("y").unwrap();
    let stall = |is_on| {
        let (shim, channel) = (TileId::shim(port.col), ChannelId::s2mm(port.index));
        device.virtual_board().unwrap().stall(shim, channel, is_on).unwrap();
    };
    stall(true);
    let first = graph.start([graph.input("x", 5, 64), graph.output("y", 64)]);
    graph.set("gain", 2);
    graph.run([graph.input("x", 5, 64)]).unwrap();
    assert!(first.event().poll().is_none());
    stall(false);
    assert_eq!(
        (Loaded::values(first).unwrap(), graph.run([graph.output("y", 64)]).unwrap()),
        (vec![5], vec![10])
    );
}

#[test]
fn a_source_follows_the_parameters_of_the_job_that_receives_it() {
    on_every_device(|device| {
        let graph = Loaded::new(device, |graph| {
            let (y, value) = (graph.fifo::<i32>("y", 16), graph.parameter("value", &[1]));
            let code =
                Code::assembly("lda r8, [p1], #4\nmov lc, r0\n.loop\nst r8, [p0], #4\n.endloop");
            graph.kernel("source", &code).writes(y).takes(value);
            graph.output("y", y);
        });
        for value in 5..8 {
            graph.set("value", value);
            assert_eq!(graph.run([graph.output("y", 16)]).unwrap(), [value]);
        }
        let jobs = [8, 9].map(|value| {
            graph.set("value", value);
            graph.start([graph.output("y", 160)])
        });
        assert_eq!(jobs.map(|job| Loaded::values(job).unwrap()), [[8], [9]]);
    });
}

#[test]
fn a_write_outlasts_the_withdrawn_job_before_it_and_a_rearming() {
    on_every_board(|device| {
        let graph = Loaded::new(device, scale);
        let job = || vec![graph.input("x", 5, 64), graph.output("y", 64)];
        let trigger = device.queue().trigger().unwrap();
        let held = device.queue().after([trigger.event()]).unwrap();
        let withdrawn = graph.design.submit_on(&held, job()).unwrap();
        graph.set("gain", 2);
        withdrawn.cancel().unwrap();
        assert_eq!(graph.run(job()).unwrap(), [10]);

        let cancelled = graph.design.submit_on(&held, job()).unwrap();
        graph.set("gain", 3);
        graph.design.rearm().unwrap();
        cancelled.wait(LONG).unwrap_err();
        assert_eq!(graph.run(job()).unwrap(), [15]);
    });
}

/// The amplifier that 0.1.0 saved does not count its firings.
#[test]
fn a_design_that_cannot_tell_how_far_it_has_got_takes_writes_between_whole_jobs() {
    let file = include_str!("../../data/saved/0.1.0/amplifier.airbin.hex");
    let program = Program::from_bytes(aie_tests::from_hex(file)).unwrap();
    on_every_board(|device| {
        let graph = Loaded { design: device.load(&program).unwrap() };
        let jobs = [2, 3].map(|gain| {
            graph.set("gain", gain);
            graph.start([graph.input("samples", 5, 1024), graph.output("scaled", 1024)])
        });
        assert_eq!(jobs.map(|job| Loaded::values(job).unwrap()), [[10], [15]]);

        let sender = graph.start([graph.input("samples", 5, 1024)]);
        sender.event().wait(SHORT).unwrap_err();
        let refusal = graph.design.global::<i32>("gain").unwrap().set(4).unwrap_err();
        assert_mentions(refusal, &["`gain`", "receives that data"]);
        let receiver = graph.start([graph.output("scaled", 1024)]);
        graph.set("gain", 4);
        assert_eq!(Loaded::values(receiver).unwrap(), [15]);
        assert_eq!(
            graph.run([graph.input("samples", 5, 1024), graph.output("scaled", 1024)]).unwrap(),
            [20]
        );
    });
}

#[test]
fn a_write_waits_for_every_earlier_job_though_the_latest_is_withdrawn() {
    let file = include_str!("../../data/saved/0.1.0/amplifier.airbin.hex");
    let program = Program::from_bytes(aie_tests::from_hex(file)).unwrap();
    on_every_board(|device| {
        let graph = Loaded { design: device.load(&program).unwrap() };
        let frame = || vec![graph.input("samples", 5, 1024), graph.output("scaled", 1024)];
        let trigger = device.queue().trigger().unwrap();
        graph.set("gain", 2);
        let held = device.queue().after([trigger.event()]).unwrap();
        let (first, second) = (graph.design.submit_on(&held, frame()), graph.start(frame()));
        graph.set("gain", 3);
        second.cancel().unwrap();
        trigger.fire();
        assert_eq!(Loaded::values(first.unwrap()).unwrap(), [10]);
        assert_eq!(graph.run(frame()).unwrap(), [15]);
    });
}

#[test]
fn a_write_after_a_failure_outlasts_a_rearming() {
    on_every_board(|device| {
        let graph = Loaded::new(device, scale);
        graph.set("gain", 2);
        graph.start([graph.input("x", 5, 64), graph.output("y", 128)]).wait(SHORT).unwrap_err();
        graph.set("gain", 3);
        graph.design.rearm().unwrap();
        assert_eq!(graph.run([graph.input("x", 5, 64), graph.output("y", 64)]).unwrap(), [15]);
    });
}
