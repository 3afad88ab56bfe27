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
fn a_design_whose_job_was_cancelled_along_with_another_is_loaded_again() {
    let device = Device::open("virtual:vck5000").unwrap();
    let (tiles, queue) = (Loop::new(&device, 2, 2), device.queue());
    stall_output(&device, 2, true);
    let [input, output] = [6, 7].map(|seed| device.pool().copy_from(&words(seed, OBJECT)).unwrap());
    drop(tiles.design.submit_on(&queue, [input.to(tiles.into), output.from(tiles.out_of)]));
    let gate = queue.trigger().unwrap();
    let unrelated = queue.join([gate.event()]).unwrap();
    unrelated.wait(SHORT).unwrap_err();
    unrelated.cancel().unwrap();
    stall_output(&device, 2, false);
    tiles.assert_works(8);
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
