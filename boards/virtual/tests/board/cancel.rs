//! Ending packets that cannot finish.

use aie_hal::aql::command::{
    Cancel, Channel, Command, Hello, InitializeDevice, InitializeSegment, NdMemcpy, ReadRegister,
    TileRange,
};
use aie_hal::aql::{AgentDispatch, Barrier, Header, NdShape, Packet, Status, Turn, bram};
use aie_hal::{Col, Direction, Row, TileId};
use aie_virtual::Activity;

use crate::host::{Host, OK, PENDING, pattern, register, row};

const CANCELLED: Option<Status> = Some(Status::CANCELLED);

fn cancel(queue: u8, last: u64) -> Packet {
    Cancel { queue, first: 0, last }.packet()
}

#[test]
fn a_half_done_receive_stops_for_good_and_the_next_job_works() {
    let host = Host::new();
    host.loop_back();
    let (input, output) = (host.upload(&pattern(256)), host.allocate(1024));
    let receive = host.submit(1, row(Direction::S2mm, 0, output, 1024).packet());
    assert_eq!(host.run(1, row(Direction::Mm2s, 0, input, 256).packet()), OK);
    assert_eq!(host.run(0, cancel(1, 0)), OK);
    assert_eq!((host.status(receive), host.read_index(1)), (CANCELLED, 2));

    host.echoes(1, 0);
    assert_eq!(host.download(output, 1024), [pattern(256), vec![0; 768]].concat());
    assert_eq!(host.settle(), Activity::Idle);
}

#[test]
fn a_stuck_send_leaves_no_words_for_the_next_job() {
    let host = Host::new();
    host.loop_back();
    let input = host.upload(&[0xEE; 1 << 16]);
    let send = host.submit(1, row(Direction::Mm2s, 1, input, 1 << 16).packet());
    assert_eq!((host.settle(), host.status(send)), (Activity::Blocked, PENDING));
    assert_eq!(host.run(5, cancel(1, u64::MAX)), OK);
    assert_eq!(host.status(send), CANCELLED);
    host.echoes(1, 1);
}

#[test]
fn packets_of_every_kind_end_up_to_the_index_and_no_further() {
    let host = Host::new();
    let never = host.signal(1);
    let buffer = host.allocate(64);
    let pl = NdMemcpy { channel: Channel::pl(Direction::S2mm), buffer, shape: NdShape::linear(64) };
    let doomed = [
        row(Direction::S2mm, 0, buffer, 64).packet(),
        row(Direction::S2mm, 0, buffer, 64).packet(),
        pl.packet(),
        Barrier::all([never; 5]).into(),
        Hello { value: 0 }.packet().with_barrier(),
    ]
    .map(|packet| host.submit(1, packet));
    let last = host.publish(1, ReadRegister { address: register(2, 1, 0) }.packet());
    let spared = host.submit(1, Hello { value: 0 }.packet());
    host.settle();

    assert_eq!(host.run(2, cancel(1, last)), OK);
    assert_eq!(doomed.map(|signal| host.status(signal)), [CANCELLED; 5]);
    let Packet([_, status, .., count]) = host.slot(1, last);
    assert_eq!((Status(status as u32), count), (Status::CANCELLED, 0));
    assert_eq!((host.status(spared), host.settle()), (OK, Activity::Idle));

    assert_eq!(host.run(2, cancel(1, u64::MAX)), OK);
    assert_eq!(host.run(1, Hello { value: 0 }.packet()), OK);
}

#[test]
fn a_range_ends_at_once_though_it_lies_behind_packets_that_are_spared() {
    let host = Host::new();
    host.loop_back();
    let (gate, output, data) = (host.signal(1), host.allocate(64), pattern(64));
    let hello = Hello { value: 0 }.packet();
    let signals = [
        row(Direction::S2mm, 0, output, 64).packet(),
        row(Direction::S2mm, 1, host.allocate(64), 64).packet(),
        Barrier::all([gate; 5]).into(),
        hello.with_barrier(),
        row(Direction::S2mm, 1, host.allocate(64), 64).packet(),
        hello.with_barrier(),
        hello.with_barrier(),
        hello,
    ]
    .map(|packet| host.submit(1, packet));
    host.settle();
    for (first, last) in [(4, 5), (1, 1), (5, 4), (8, u64::MAX)] {
        assert_eq!(host.run(0, Cancel { queue: 1, first, last }.packet()), OK);
    }
    let statuses = || signals.map(|signal| host.status(signal));
    let waiting = [PENDING, CANCELLED, PENDING, PENDING, CANCELLED, CANCELLED, PENDING, PENDING];
    assert_eq!((statuses(), host.read_index(1)), (waiting, 0));

    assert_eq!(host.run(0, Cancel { queue: 1, first: 2, last: 2 }.packet()), OK);
    assert_eq!(host.run(2, row(Direction::Mm2s, 0, host.upload(&data), 64).packet()), OK);
    assert_eq!((host.settle(), host.download(output, 64)), (Activity::Idle, data));
    let aborted = Some(Status::ABORTED);
    assert_eq!(statuses(), [OK, CANCELLED, CANCELLED, aborted, CANCELLED, CANCELLED, aborted, OK]);
    (0..70).for_each(|_| assert_eq!(host.run(1, hello), OK));
}

#[test]
fn a_cancelled_packet_does_not_abort_the_chain_ahead_of_it() {
    let host = Host::new();
    host.loop_back();
    let (receive, hello) = (row(Direction::S2mm, 0, host.allocate(64), 64), Hello { value: 0 });
    let signals = [receive.packet(), hello.packet().with_barrier(), hello.packet()]
        .map(|packet| host.submit(1, packet));
    assert_eq!(host.run(0, Cancel { queue: 1, first: 2, last: 2 }.packet()), OK);
    assert_eq!(host.run(2, row(Direction::Mm2s, 0, host.allocate(64), 64).packet()), OK);
    host.settle();
    assert_eq!(signals.map(|signal| host.status(signal)), [OK, OK, CANCELLED]);
}

#[test]
fn the_reset_of_the_pl_dma_spares_a_transfer_that_starts_after_it() {
    let host = Host::new();
    // Joins the two PL streams.
    host.write(register(24, 0, 0x3_F10C), 1 << 31);
    host.write(register(24, 0, 0x3_F00C), 1 << 31 | 3);
    let pl = |direction, bytes: u32| {
        let (buffer, shape) = (host.allocate(bytes as usize), NdShape::linear(bytes));
        NdMemcpy { channel: Channel::pl(direction), buffer, shape }.packet()
    };
    let cancelled = host.submit(1, pl(Direction::S2mm, 64));
    let next = host.submit(3, pl(Direction::S2mm, 64));
    host.settle();
    // The send starts and the cancel resets the engine under it, before any data can move.
    let halted = host.submit(4, pl(Direction::Mm2s, 64));
    assert_eq!(host.run(5, cancel(1, u64::MAX)), OK);
    assert_eq!(
        (host.status(cancelled), host.status(halted)),
        (CANCELLED, Some(Status::DEVICE_FAULT))
    );
    assert_eq!(host.run(4, pl(Direction::Mm2s, 64)), OK);
    assert_eq!(host.status(next), OK);
}

#[test]
fn slots_that_a_crashed_host_never_filled_are_retired_and_touch_no_signal() {
    let host = Host::new();
    let stale = host.submit(1, Hello { value: 0 }.packet().with_header(Header::INVALID));
    host.board.bram().store(bram::doorbell(1), 1u64 << 60).unwrap();
    assert_eq!(host.run(0, cancel(1, u64::MAX)), OK);
    assert_eq!((host.status(stale), host.read_index(1)), (PENDING, 64));
    host.board.bram().store(bram::doorbell(1), 63u64).unwrap();
    assert_eq!(host.run(1, Hello { value: 0 }.packet()), OK);
}

#[test]
fn a_transfer_on_another_channel_of_the_shim_survives() {
    let host = Host::new();
    host.loop_back();
    let data = pattern(512);
    let (output, halves) =
        (host.allocate(512), [&data[..256], &data[256..]].map(|h| host.upload(h)));
    let healthy = host.submit(2, row(Direction::S2mm, 1, output, 512).packet());
    host.run(2, row(Direction::Mm2s, 1, halves[0], 256).packet());

    let stuck = host.submit(1, row(Direction::S2mm, 0, host.allocate(64), 64).packet());
    host.settle();
    assert_eq!(host.run(0, cancel(1, 0)), OK);
    assert_eq!([stuck, healthy].map(|s| host.status(s)), [CANCELLED, PENDING]);

    assert_eq!(host.run(2, row(Direction::Mm2s, 1, halves[1], 256).packet()), OK);
    assert_eq!((host.status(healthy), host.download(output, 512)), (OK, data));
    host.echoes(1, 0);
}

#[test]
fn other_queues_keep_their_places_in_the_line() {
    let host = Host::new();
    host.loop_back();
    let receives = [1, 2, 1, 3, 1].map(|queue| {
        let output = host.allocate(64);
        let signal = host.submit(queue, row(Direction::S2mm, 0, output, 64).packet());
        host.settle();
        (signal, output)
    });
    assert_eq!(host.run(0, cancel(1, u64::MAX)), OK);
    let output = host.allocate(64);
    host.submit(1, row(Direction::S2mm, 0, output, 64).packet());

    let data = pattern(192);
    assert_eq!(host.run(4, row(Direction::Mm2s, 0, host.upload(&data), 192).packet()), OK);
    assert_eq!(receives.map(|r| host.status(r.0)), [CANCELLED, OK, CANCELLED, OK, CANCELLED]);
    let received = [receives[1].1, receives[3].1, output].map(|at| host.download(at, 64));
    assert_eq!(received.concat(), data);
}

#[test]
fn a_reset_never_passes_a_transfer_off_as_finished() {
    let segment = |col| {
        let tiles = TileRange::single(TileId::new(Col(col), Row(1)));
        InitializeSegment { tiles }.packet()
    };
    for reset in [segment(2), InitializeDevice.packet()] {
        let host = Host::new();
        host.loop_back();
        let stuck = host.submit(1, row(Direction::S2mm, 0, host.allocate(64), 64).packet());
        assert_eq!((host.run(2, segment(3)), host.status(stuck)), (OK, PENDING));
        host.echoes(2, 1);
        assert_eq!((host.run(2, reset), host.status(stuck)), (OK, CANCELLED));
        host.loop_back();
        host.echoes(1, 0);
    }
}

#[test]
fn a_stuck_user_function_is_cancelled_from_any_queue_its_own_included() {
    let stuck = Packet::from(AgentDispatch::new(0x8000, [0; 4]));
    let hello = Hello { value: 0 }.packet();
    for (queue, from) in [(0, 0), (1, 1), (0, 1), (5, 0)] {
        for chained in [false, true] {
            let host = Host::new();
            host.board.set_user_function(|_| Ok(Turn::Waiting));
            let signals = [stuck, hello, stuck].map(|packet| host.submit(queue, packet));
            host.settle();
            let all = Cancel::all(queue as u8).packet();
            assert_eq!(host.run(from, if chained { all.with_barrier() } else { all }), OK);
            assert_eq!(signals.map(|signal| host.status(signal)), [CANCELLED; 3]);
            assert_eq!((host.run(queue, hello), host.settle()), (OK, Activity::Idle));
        }
    }
}

#[test]
fn a_cancel_of_its_own_queue_covers_only_its_range_and_nothing_behind_it() {
    let host = Host::new();
    let (gate, hello) = (host.signal(1), Hello { value: 0 }.packet());
    let signals = [
        row(Direction::S2mm, 0, host.allocate(64), 64).packet(),
        Barrier::all([gate; 5]).into(),
        hello,
        Cancel { queue: 1, first: 2, last: u64::MAX }.packet(),
        hello,
    ]
    .map(|packet| host.submit(1, packet));
    let statuses = || signals.map(|signal| host.status(signal));
    assert_eq!(host.settle(), Activity::Blocked);
    assert_eq!(statuses(), [PENDING, PENDING, CANCELLED, PENDING, PENDING]);

    // One that cannot complete is not run.
    host.publish(1, cancel(1, 1).with_completion(aie_hal::aql::SignalHandle(4)));
    host.settle();
    assert_eq!(statuses()[1], PENDING);

    assert_eq!(host.run(1, Cancel { queue: 1, first: 1, last: 1 }.packet()), OK);
    assert_eq!(statuses(), [PENDING, CANCELLED, CANCELLED, OK, OK]);
    assert_eq!((host.run(1, cancel(1, 0)), statuses()[0]), (OK, CANCELLED));
}

#[test]
fn a_cancel_passes_a_slot_of_its_own_queue_that_was_never_filled() {
    let host = Host::new();
    host.publish(0, Hello { value: 0 }.packet().with_header(Header::INVALID));
    assert_eq!(host.settle(), Activity::Blocked);
    assert_eq!((host.run(0, Cancel::all(0).packet()), host.read_index(0)), (OK, 2));
}
