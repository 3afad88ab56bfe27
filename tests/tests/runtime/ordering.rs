//! Jobs that share a port, across queues and across failures.

use std::time::Duration;

use aie_runtime::hal::aql::Status;
use aie_runtime::hal::tile::ChannelId;
use aie_runtime::{Col, Device, Error, TileId};
use aie_tests::words;

use crate::{LONG, Loop, OBJECT, SHORT, on_both_firmwares};

fn stall_output(device: &Device, col: u8, stalled: bool) {
    let board = device.virtual_board().unwrap();
    board.stall(TileId::shim(Col(col)), ChannelId::s2mm(0), stalled).unwrap();
}

#[test]
fn jobs_on_one_port_keep_their_order_across_queues() {
    on_both_firmwares(|device| {
        let (tiles, pool, data) = (Loop::new(device, 2, 2), device.pool(), words(1, 2 * OBJECT));
        let gate = device.queue().trigger().unwrap();
        let queues = [device.new_queue().after([gate.event()]).unwrap(), device.queue()];
        for (queue, half) in queues.iter().zip(data.chunks(OBJECT)) {
            drop(queue.submit(pool.copy_from(half).unwrap().to(tiles.into)).unwrap());
        }
        let job = tiles.design.submit(pool.zeroed::<u32>(data.len()).unwrap().from(tiles.out_of));
        let job = job.unwrap();
        assert!(job.event().wait(SHORT).is_err());
        gate.fire();
        assert!(job.wait(LONG).unwrap().to_vec().unwrap() == data);
    });
}

/// What the first job sent is still in the tiles, and would come out as the second's result.
#[test]
fn a_job_behind_a_cancelled_one_fails_and_does_not_take_its_data() {
    on_both_firmwares(|device| {
        let tiles = Loop::new(device, 2, 2);
        stall_output(device, 2, true);
        let [first, second] = [2, 3].map(|seed| tiles.start(&words(seed, OBJECT), OBJECT));
        first.wait(SHORT).unwrap_err();
        stall_output(device, 2, false);
        assert!(matches!(second.wait(LONG).unwrap_err().error(), Error::Failed { .. }));
        tiles.assert_works(4);
    });
}

/// Nobody cancels the first job: its input is never written.
#[test]
fn a_job_behind_one_that_fails_by_itself_fails_too_and_so_does_what_reads_its_result() {
    on_both_firmwares(|device| {
        let (tiles, pool, gate) =
            (Loop::new(device, 2, 2), device.pool(), device.queue().trigger());
        let (gate, [input, output, copy]) =
            (gate.unwrap(), [(); 3].map(|()| pool.zeroed::<u32>(OBJECT).unwrap()));
        device.queue().after([gate.event()]).unwrap().fill(&input, 1).unwrap();
        drop(tiles.design.submit([input.to(tiles.into), output.from(tiles.out_of)]).unwrap());
        let (second, result) =
            (tiles.start(&words(2, OBJECT), OBJECT), pool.zeroed(OBJECT).unwrap());
        let input = pool.zeroed(OBJECT).unwrap().to(tiles.into);
        drop(tiles.design.submit([input, result.slice(..).unwrap().from(tiles.out_of)]).unwrap());
        device.new_queue().copy(&result, &copy).unwrap();

        gate.fail(Status::TIMEOUT);
        assert!(matches!(copy.to_vec(), Err(Error::Incomplete { .. })));
        assert!(matches!(second.wait(LONG).unwrap_err().error(), Error::Failed { .. }));
        tiles.assert_works(3);
    });
}

#[test]
fn cancelling_a_job_in_the_middle_does_not_let_the_last_overtake_the_first() {
    on_both_firmwares(|device| {
        let (tiles, gate) = (Loop::new(device, 2, 2), device.queue().trigger().unwrap());
        let held = tiles.design.queue().after([gate.event()]).unwrap();
        let receive = || device.pool().zeroed::<u32>(OBJECT).unwrap().from(tiles.out_of);
        let [_first, middle, last] = [&held, tiles.design.queue(), tiles.design.queue()]
            .map(|queue| queue.submit(receive()).unwrap());
        let input = device.pool().copy_from(&words(5, OBJECT)).unwrap();
        device.queue().submit(input.to(tiles.into)).unwrap().wait(LONG).unwrap();
        middle.cancel().unwrap();
        assert!(matches!(last.wait(LONG).unwrap_err().error(), Error::Failed { .. }));
    });
}

#[test]
fn a_cancel_spares_the_rest_of_its_queue() {
    on_both_firmwares(|device| {
        let (tiles, queue, data) = (Loop::new(device, 2, 2), device.queue(), words(6, OBJECT));
        stall_output(device, 2, true);
        let [input, output] = [device.pool().copy_from(&data), device.pool().zeroed(OBJECT)];
        let transfers = [input.unwrap().to(tiles.into), output.unwrap().from(tiles.out_of)];
        let earlier = tiles.design.submit_on(&queue, transfers).unwrap();
        let gate = queue.trigger().unwrap();
        let [before, middle, behind] = [(); 3].map(|()| queue.join([gate.event()]).unwrap());
        middle.wait(SHORT).unwrap_err();
        middle.cancel().unwrap();
        assert_eq!(middle.poll().unwrap().unwrap_err().status(), Some(Status::CANCELLED));
        stall_output(device, 2, false);
        gate.fire();
        [before, behind].iter().for_each(|spared| spared.wait(LONG).unwrap());
        assert!(earlier.wait(LONG).unwrap()[1].to_vec().unwrap() == data);
    });
}

/// More designs than the board has queues.
fn crowd(device: &Device) -> [Loop; 9] {
    [2, 3, 6, 7, 10, 11, 18, 19, 26].map(|col| Loop::new(device, col, 2))
}

#[test]
fn a_failure_costs_no_other_design_a_job_though_they_share_a_queue() {
    on_both_firmwares(|device| {
        let (designs, data) = (crowd(device), words(7, OBJECT));
        let (broken, neighbours) = designs.split_first().unwrap();
        let receive = |tiles: &Loop| {
            tiles.design.submit(device.pool().zeroed::<u32>(OBJECT).unwrap().from(tiles.out_of))
        };
        let earlier: Vec<_> = neighbours.iter().map(receive).collect();
        let starved = broken.start(&data, 2 * OBJECT);
        let later: Vec<_> = neighbours.iter().map(receive).collect();
        assert!(matches!(starved.wait(SHORT).unwrap_err().error(), Error::Timeout { .. }));
        broken.assert_works(8);
        for jobs in [earlier, later] {
            for (tiles, job) in neighbours.iter().zip(jobs) {
                let input = device.pool().copy_from(&data).unwrap().to(tiles.into);
                tiles.design.submit(input).unwrap().wait(LONG).unwrap();
                assert!(job.unwrap().wait(LONG).unwrap().to_vec().unwrap() == data);
            }
        }
    });
}

/// Its packets keep their slots in the ring.
#[test]
fn a_stuck_design_holds_up_no_other_though_they_share_a_queue() {
    let device = Device::open("virtual:vck5000").unwrap();
    let [stuck, _a, _b, _c, neighbour, ..] = &crowd(&device);
    assert_eq!(format!("{:?}", stuck.design.queue()), format!("{:?}", neighbour.design.queue()));
    let output = device.pool().zeroed::<u32>(OBJECT).unwrap();
    let starved = stuck.design.submit(output.slice(..).unwrap().from(stuck.out_of)).unwrap();
    let fill = stuck.design.queue().fill(&output, 1).unwrap();
    let dependent = stuck.design.submit(output.to(stuck.into)).unwrap();
    (0..40).for_each(|seed| neighbour.assert_works(seed));
    assert!([starved.event(), &fill, dependent.event()].iter().all(|it| it.poll().is_none()));
    starved.cancel().unwrap();
    stuck.assert_works(40);
}

#[test]
fn a_job_that_waits_for_room_fails_with_those_before_it_and_the_next_gets_a_fresh_design() {
    let device = Device::open("virtual:vck5000").unwrap();
    let tiles = Loop::new(&device, 2, 2);
    stall_output(&device, 2, true);
    let before = device.counts().packets;
    let mut stuck: Vec<_> = (0..33).map(|seed| tiles.start(&words(seed, OBJECT), OBJECT)).collect();
    assert_eq!(device.counts().packets - before, 64);
    stuck[0].event().wait(SHORT).unwrap_err();
    stuck.swap_remove(0).cancel().unwrap();
    stall_output(&device, 2, false);
    for job in stuck {
        assert_eq!(job.wait(LONG).unwrap_err().error().status(), Some(Status::CANCELLED));
    }
    tiles.assert_works(33);
}

#[test]
fn a_sender_that_waits_for_room_does_not_keep_the_receiver_out() {
    const OBJECTS: usize = 200;
    let device = Device::open("virtual:vck5000").unwrap();
    let (tiles, pool, data) = (Loop::new(&device, 2, 1), device.pool(), words(9, OBJECTS * OBJECT));
    let before = device.counts().packets;
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for object in data.chunks(OBJECT) {
                drop(tiles.design.submit(pool.copy_from(object).unwrap().to(tiles.into)).unwrap());
            }
        });
        // The tile takes two objects, and the ring 64 more.
        while device.counts().packets - before < 66 {
            std::thread::yield_now();
        }
        std::thread::sleep(Duration::from_millis(20));
        let output = pool.zeroed::<u32>(data.len()).unwrap().from(tiles.out_of);
        let output = device.queue().submit(output).unwrap().wait(LONG).unwrap();
        assert!(output.to_vec().unwrap() == data);
    });
}

#[test]
fn waiting_jobs_cost_no_packets_on_the_vendors_firmware() {
    let packets = |jobs| {
        let device = Device::open("virtual:vck5000,stock").unwrap();
        let tiles = Loop::new(&device, 2, 1);
        stall_output(&device, 2, true);
        let before = device.counts().packets;
        (0..jobs).for_each(|seed| drop(tiles.start(&words(seed, OBJECT), OBJECT)));
        device.counts().packets - before
    };
    let (few, many) = (packets(10), packets(100));
    assert!(many <= 10 * few, "{few} packets for 10 jobs, {many} for 100");
}

#[test]
fn a_reset_ends_an_operation_whose_completion_was_lost() {
    let device = Device::open("virtual:vck5000").unwrap();
    let buffer = device.pool().zeroed::<u8>(64).unwrap();
    device.virtual_board().unwrap().drop_completions(1);
    let fill = device.queue().fill(&buffer, 1).unwrap();
    fill.wait(SHORT).unwrap_err();
    device.reset().unwrap();
    assert!(matches!(fill.poll(), Some(Err(Error::Failed { status: Status::DEVICE_FAULT, .. }))));
    buffer.write(0, &[2; 64]).unwrap();
}
