//! What a failed job does to the design's state, and to its other jobs.

use aie_runtime::graph::{Code, Graph};
use aie_runtime::{Device, Error, Status};
use aie_tests::{COPY, Loaded, on_every_board, on_every_device};

use crate::{LONG, SHORT, assert_mentions};

fn running_total(graph: &mut Graph) {
    let add = "mov lc, r0\n.loop\nlda r4, [p0], #4\nlda r5, [p1], #4\nadd r4, r4, r5\nst r4, [p2], #4\n.endloop";
    let (x, total) = (graph.input::<i32>("x", 16), graph.fifo::<i32>("total", 16));
    graph.kernel("integrator", &Code::assembly(add)).reads(x).reads_delayed(total, 1).writes(total);
    graph.output("total", total);
}

/// Copies `a` to `a_out`, and `b` to `b_out`.
fn two_chains(graph: &mut Graph) {
    for name in ["a", "b"] {
        let (x, y) = (graph.input::<i32>(name, 16), graph.fifo::<i32>(&format!("{name}_out"), 16));
        graph.kernel(&format!("copy_{name}"), &Code::assembly(COPY)).reads(x).writes(y);
        graph.output(&format!("{name}_out"), y);
    }
}

fn add_ten(graph: &Loaded) -> aie_runtime::Result<Vec<i32>> {
    graph.run([graph.input("x", 10, 16), graph.output("total", 16)])
}

#[test]
fn a_job_that_never_started_changes_nothing() {
    on_every_device(|device| {
        let (graph, trigger) =
            (Loaded::new(device, running_total), device.queue().trigger().unwrap());
        assert_eq!(add_ten(&graph).unwrap(), [10]);
        let held = device.queue().after([trigger.event()]).unwrap();
        let job = [graph.input("x", 7, 16), graph.output("total", 16)];
        graph.design.submit_on(&held, job).unwrap().cancel().unwrap();
        assert_eq!(add_ten(&graph).unwrap(), [20]);
    });
}

#[test]
fn lost_state_fails_later_jobs_until_the_design_is_reloaded() {
    on_every_device(|device| {
        let graph = Loaded::new(device, running_total);
        let starve =
            || graph.start([graph.input("x", 1, 16), graph.output("total", 32)]).wait(SHORT);
        // There is no state yet, so only this job's own data is lost.
        starve().unwrap_err();
        assert_eq!(add_ten(&graph).unwrap(), [10]);
        for lose in [&(|| drop(starve().unwrap_err())) as &dyn Fn(), &|| device.reset().unwrap()] {
            lose();
            for _ in 0..2 {
                let refusal = add_ten(&graph).unwrap_err();
                assert!(matches!(refusal, Error::StateLost { .. }), "{refusal}");
                assert_mentions(refusal, &["`total`", "`Design::reload`"]);
            }
            graph.design.reload().unwrap();
            assert_eq!(add_ten(&graph).unwrap(), [10]);
        }
    });
}

#[test]
fn a_receiver_that_waited_in_vain_costs_no_state() {
    let graph = Loaded::new(&Device::open("virtual:vck5000").unwrap(), running_total);
    assert_eq!(add_ten(&graph).unwrap(), [10]);
    graph.start([graph.output("total", 16)]).wait(SHORT).unwrap_err();
    assert_eq!(add_ten(&graph).unwrap(), [20]);
}

#[test]
fn an_accepted_frame_is_delivered_or_its_loss_is_told() {
    on_every_board(|device| {
        let graph = Loaded::new(device, two_chains);
        graph.run([graph.input("a", 111, 16)]).unwrap();
        graph.start([graph.output("b_out", 16)]).wait(SHORT).unwrap_err();
        let first = graph
            .run([graph.input("a", 222, 16)])
            .and_then(|_| graph.run([graph.output("a_out", 16)]));
        if !device.info().can_cancel {
            return assert_mentions(first.unwrap_err(), &["data that port `a` has accepted"]);
        }
        assert_eq!(first.unwrap(), [111]);
        // The other chain needs loading again, which has to wait until this one is empty.
        let other = || graph.run([graph.input("b", 3, 16), graph.output("b_out", 16)]);
        assert_mentions(other().unwrap_err(), &["data that port `a` has accepted"]);
        assert_eq!(graph.run([graph.output("a_out", 16)]).unwrap(), [222]);
        assert_eq!(other().unwrap(), [3]);
    });
}

#[test]
fn a_cancel_spares_a_job_on_other_ports_whoever_feeds_them() {
    on_every_device(|device| {
        for transfers in [1, 49] {
            let graph = Loaded::new(device, two_chains);
            let good = graph.start([graph.input("a", 3, 1 << 14), graph.output("a_out", 1 << 14)]);
            let starved: Vec<_> = (0..transfers).map(|_| graph.output("b_out", 16)).collect();
            graph.start(starved).cancel().unwrap();
            match Loaded::values(good) {
                Ok(values) => assert_eq!(values, [3]),
                Err(error) => assert!(device.info().queues == 1, "{error}"),
            }
            assert_eq!(
                graph.run([graph.input("b", 4, 16), graph.output("b_out", 16)]).unwrap(),
                [4]
            );
        }
    });
}

#[test]
fn a_receiver_fails_with_its_sender_whichever_came_first() {
    on_every_board(|device| {
        let graph = Loaded::new(device, two_chains);
        let doomed_send = || {
            let trigger = device.queue().trigger().unwrap();
            let held = device.queue().after([trigger.event()]).unwrap();
            let sender = graph.design.submit_on(&held, graph.input("a", -1, 16)).unwrap();
            trigger.fail(Status::TIMEOUT);
            sender
        };
        let receiver = graph.start([graph.output("a_out", 16)]);
        drop(doomed_send());
        assert_mentions(receiver.wait(LONG).unwrap_err(), &["shares its data"]);

        drop(doomed_send());
        graph.run([graph.input("a", 2, 16)]).unwrap();
        assert_mentions(graph.run([graph.output("a_out", 16)]).unwrap_err(), &["shares its data"]);
        assert_eq!(graph.run([graph.output("a_out", 16)]).unwrap(), [2]);

        // Whoever has seen the failure can simply send again.
        doomed_send().wait(LONG).unwrap_err();
        graph.run([graph.input("a", 3, 16)]).unwrap();
        assert_eq!(graph.run([graph.output("a_out", 16)]).unwrap(), [3]);
    });
}

#[test]
fn a_cancelled_write_does_not_let_a_later_one_overtake_an_earlier_one() {
    on_every_device(|device| {
        let (queue, buffer) = (device.queue(), device.pool().alloc::<u32>(16).unwrap());
        let trigger = queue.trigger().unwrap();
        queue.after([trigger.event()]).unwrap().fill(&buffer, 1).unwrap();
        queue.fill(&buffer, 2).unwrap().cancel().unwrap();
        let last = queue.fill(&buffer, 3).unwrap();
        last.wait(SHORT).unwrap_err();
        trigger.fire();
        assert_eq!(buffer.to_vec().unwrap(), [3; 16]);
    });
}

#[test]
fn a_fault_in_a_core_fails_the_job_and_names_the_kernel_and_the_argument() {
    on_every_device(|device| {
        let graph = Loaded::new(device, |graph| {
            let (x, y) = (graph.input::<i32>("x", 8), graph.fifo::<i32>("y", 8));
            let code = Code::assembly(&format!("lda r8, [p0], #4\nst r8, [p0], #-4\n{COPY}"));
            graph.kernel("scribble", &code).reads(x).writes(y);
            graph.output("y", y);
        });
        let failure = graph.run([graph.input("x", 1, 8), graph.output("y", 8)]).unwrap_err();
        assert_mentions(&failure, &["`scribble`", "`x`", "0x"]);
        let Error::Failed { cause: Some(cause), .. } = failure else { panic!("{failure}") };
        assert!(matches!(*cause, Error::Incident(_)));
        assert!(
            device.info().records_incidents
                && device.incidents().iter().any(|it| it.cause.is_fault())
        );
    });
}

#[test]
fn state_that_outlasts_a_rearming_is_still_missed_after_a_failure() {
    on_every_board(|device| {
        let graph = Loaded::new(device, running_total);
        add_ten(&graph).unwrap();
        graph.design.rearm().unwrap();
        graph.start([graph.input("x", 1, 16), graph.output("total", 32)]).wait(SHORT).unwrap_err();
        assert!(matches!(add_ten(&graph), Err(Error::StateLost { .. })));
    });
}

#[test]
fn a_receiver_does_not_get_the_frame_of_one_that_failed_unseen() {
    on_every_board(|device| {
        let (graph, trigger) = (Loaded::new(device, two_chains), device.queue().trigger().unwrap());
        let held = device.queue().after([trigger.event()]).unwrap();
        let _sent = [1, 2].map(|value| graph.start([graph.input("a", value, 16)]));
        let first = graph.design.submit_on(&held, [graph.output("a_out", 16)]).unwrap();
        drop(trigger);
        assert_mentions(graph.run([graph.output("a_out", 16)]).unwrap_err(), &["shares its data"]);
        first.wait(LONG).unwrap_err();
        assert_eq!(graph.run([graph.output("a_out", 16)]).unwrap(), [1]);
    });
}
