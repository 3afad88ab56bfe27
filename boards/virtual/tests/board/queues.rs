//! Rings, signals, barriers and heaps.

use std::time::{Duration, Instant};

use aie_hal::aql::bram::{self, csr, descriptor, signal};
use aie_hal::aql::command::{
    Attribute, BuildId, Command, Features, GetInfo, Hello, Lock, SetHeap, SetTiming, TileRange,
    Translate,
};
use aie_hal::aql::{AgentDispatch, Barrier, Header, Packet, SignalHandle, Status};
use aie_hal::tile::LockAction;
use aie_hal::{Bytes, Col, DeviceAddr, Direction, HostAddr, Row, TileId};
use aie_virtual::{Activity, Turn};

use crate::host::{HEAP, Host, OK, PENDING, row};

const NULL: SignalHandle = SignalHandle::NULL;

fn good() -> Packet {
    Hello { value: 1 }.packet()
}

fn bad() -> Packet {
    Translate { address: HostAddr(8) }.packet()
}

#[test]
fn the_firmware_names_its_features_and_version() {
    let host = Host::new();
    let features = Features(host.ask(1, GetInfo { attribute: Attribute::FEATURES }));
    assert!(features.contains(Features::BASE | Features::TRANSACTION | Features::CANCEL));
    assert!(!features.contains(Features::HOST_MEMORY));
    let [major, minor, patch] = host.ask(1, BuildId).0;
    assert_eq!(format!("{major}.{minor}.{patch}"), env!("CARGO_PKG_VERSION"));
}

#[test]
fn full_rings_take_turns() {
    let host = Host::new();
    for queue in 0..bram::QUEUES {
        (0..64).for_each(|_| _ = host.publish(queue, good()));
    }
    host.board.run();
    let first = host.read_index(0);
    assert!((1..64).contains(&first));
    assert!((0..bram::QUEUES).all(|queue| host.read_index(queue) == first));
    assert_eq!(host.settle(), Activity::Idle);
    assert!((0..bram::QUEUES).all(|queue| host.read_index(queue) == 64));
}

#[test]
fn rings_of_every_size_wrap_and_follow_a_host_that_moves_the_indices() {
    let host = Host::new();
    let (bram, fields) = (host.board.bram(), bram::descriptor(3));
    for (size, first) in [(0u32, 60u64), (1, 1 << 40), (3, 7), (16, u64::MAX - 200), (64, 0)] {
        bram.store(fields + descriptor::SIZE, size).unwrap();
        bram.store(fields + descriptor::READ_INDEX, first).unwrap();
        bram.store(bram::doorbell(3), first.wrapping_sub(1)).unwrap();
        for n in 0..130 {
            let answer = host.ask(3, Translate { address: HostAddr(HEAP + n) });
            assert_eq!((answer.0, host.read_index(3)), (bram::DRAM_BASE.0 + n, first + n + 1));
        }
    }
}

#[test]
fn a_published_slot_waits_for_its_header() {
    let host = Host::new();
    let signal = host.submit(1, good().with_header(Header::INVALID));
    assert_eq!((host.settle(), host.status(signal)), (Activity::Blocked, PENDING));
    host.fill_slot(1, 0, good().with_completion(signal));
    assert_eq!((host.settle(), host.status(signal)), (Activity::Idle, OK));
}

#[test]
fn reserved_fields_mean_nothing() {
    let host = Host::new();
    let mut words = Translate { address: HostAddr(HEAP + 5) }.packet().0;
    words[0] |= 0xFFFF_FFFF_0000_E000;
    [1, 3, 4, 5, 6].into_iter().for_each(|n| words[n] = u64::MAX);
    assert_eq!(host.run(1, Packet(words)), OK);
    assert_eq!(host.last_reply(1), bram::DRAM_BASE.0 + 5);
}

#[test]
fn a_barrier_holds_up_its_own_queue_alone() {
    let host = Host::new();
    let gates = [host.signal(1), host.signal(1)];
    let dependencies = [NULL, gates[0], NULL, gates[1], NULL];
    let all = host.submit(0, Barrier::all(dependencies).into());
    let behind = host.submit(0, good());
    let any = host.submit(2, Barrier::any(dependencies).into());
    assert_eq!(host.run(3, Barrier::any([NULL; 5]).into()), OK);
    assert_eq!(host.settle(), Activity::Blocked);
    assert_eq!([all, behind, any].map(|s| host.status(s)), [PENDING; 3]);

    host.set(gates[1], 0);
    host.settle();
    assert_eq!([all, behind, any].map(|s| host.status(s)), [PENDING, PENDING, OK]);
    // A dependency that was once seen at zero stays met.
    host.set(gates[1], 1);
    host.set(gates[0], 0);
    assert_eq!(host.settle(), Activity::Idle);
    assert_eq!([all, behind].map(|s| host.status(s)), [OK; 2]);
}

#[test]
fn a_failure_spreads_along_its_chain_and_through_barriers() {
    let host = Host::new();
    let packets = [good(), bad().with_barrier(), good().with_barrier(), good().with_barrier()];
    let chain = packets.map(|packet| host.submit(1, packet));
    let fresh = [good(), good().with_barrier()].map(|packet| host.submit(1, packet));
    let dependencies = [chain[0], chain[1], chain[2], NULL, NULL];
    let barrier = host.submit(2, Barrier::all(dependencies).into());
    let behind = host.submit(2, good().with_barrier());
    host.settle();

    let (failed, aborted) = (Some(Status::BAD_ADDRESS), Some(Status::ABORTED));
    assert_eq!(chain.map(|s| host.status(s)), [OK, failed, aborted, aborted]);
    assert_eq!(fresh.map(|s| host.status(s)), [OK; 2]);
    assert_eq!([barrier, behind].map(|s| host.status(s)), [failed, aborted]);
    assert_eq!(host.failure(1), Some((Status::BAD_ADDRESS, 1)));
    assert_eq!(host.run(3, Barrier::any([NULL, chain[1], NULL, NULL, NULL]).into()), failed);
}

#[test]
fn a_shared_signal_keeps_the_first_failure() {
    let host = Host::new();
    let signal = host.signal(3);
    for packet in [bad(), AgentDispatch::new(0x77, [0; 4]).into(), good()] {
        host.publish(1, packet.with_completion(signal));
    }
    host.settle();
    assert_eq!(host.status(signal), Some(Status::BAD_ADDRESS));
}

#[test]
fn packets_overtake_a_transfer_but_retire_in_order() {
    let host = Host::new();
    host.loop_back();
    let buffer = host.allocate(64);
    let receive = host.submit(1, row(Direction::S2mm, 0, buffer, 64).packet());
    let quick: Vec<_> = (0..62).map(|_| host.submit(1, good())).collect();
    let chained = host.submit(1, good().with_barrier());
    assert_eq!((host.settle(), host.read_index(1)), (Activity::Blocked, 0));
    assert!(quick.iter().all(|&signal| host.status(signal) == OK));
    assert_eq!([receive, chained].map(|s| host.status(s)), [PENDING; 2]);

    assert_eq!(host.run(2, row(Direction::Mm2s, 0, buffer, 64).packet()), OK);
    assert_eq!([receive, chained].map(|s| host.status(s)), [OK; 2]);
    assert_eq!(host.read_index(1), 64);
}

#[test]
fn a_heap_can_move_until_the_host_names_another() {
    let host = Host::new();
    let (base, size) = (DeviceAddr(bram::DRAM_BASE.0 + (8 << 20)), Bytes(1 << 20));
    let (dram, value) = (host.board.dram(), (8 << 20) + 64 + signal::VALUE);
    dram.store(value, 1i64).unwrap();
    host.publish(1, SetHeap { base, size }.packet().with_completion(SignalHandle(HEAP + 64)));
    let translate = |queue, address| {
        host.publish(queue, Translate { address: HostAddr(address) }.packet());
        host.settle();
        host.failure(queue).map_or(Ok(host.last_reply(queue)), |(status, _)| Err(status))
    };
    assert_eq!(translate(1, HEAP + size.0 - 1), Ok(base.0 + size.0 - 1));
    assert_eq!((dram.load(value), dram.load(64 + signal::VALUE)), (Ok(0i64), Ok(0i64)));
    assert_eq!(translate(1, HEAP + size.0), Err(Status::BAD_ADDRESS));
    assert_eq!(translate(0, HEAP), Ok(base.0));
    assert_eq!(translate(2, HEAP), Ok(bram::DRAM_BASE.0));

    host.board.bram().store(csr::heap(1), 0x1000u64).unwrap();
    assert_eq!(translate(1, 0x1000), Ok(bram::DRAM_BASE.0));
    host.board.bram().store(csr::heap(1), 0u64).unwrap();
    assert_eq!(translate(1, 0x1000), Err(Status::NO_HEAP));
}

#[test]
fn ticks_are_stored_only_while_timing_is_on() {
    let host = Host::new();
    let ticks = || {
        let signal = host.submit(1, good());
        host.settle();
        [signal::START, signal::END].map(|offset| host.field(signal, offset))
    };
    assert_eq!(ticks(), [0, 0]);
    assert_eq!(host.ask(1, SetTiming { on: true }), 1_000_000_000);
    let (first, second) = (ticks(), ticks());
    assert!([1, first[0], first[1], second[0], second[1]].is_sorted());
    host.ask(1, SetTiming { on: false });
    assert_eq!(ticks(), [0, 0]);
}

#[test]
fn an_acquire_waits_for_a_release_from_another_queue_or_for_a_second() {
    let host = Host::new();
    let tiles = TileRange { first: TileId::new(Col(5), Row(3)), cols: 2, rows: 2 };
    let lock = |action, tiles| Lock { tiles, lock: 9, action, value: true }.packet();
    let acquire = host.submit(1, lock(LockAction::Acquire, tiles));
    assert_eq!((host.settle(), host.status(acquire)), (Activity::Waiting, PENDING));
    assert_eq!(host.run(2, lock(LockAction::Release, tiles)), OK);
    assert_eq!(host.status(acquire), OK);

    host.run(2, lock(LockAction::Release, TileRange { cols: 1, ..tiles }));
    let (started, acquire) = (Instant::now(), host.submit(1, lock(LockAction::Acquire, tiles)));
    while host.settle() == Activity::Waiting {
        std::thread::sleep(Duration::from_millis(20));
    }
    assert!(started.elapsed() >= Duration::from_secs(1));
    assert_eq!((host.status(acquire), host.last_reply(1)), (Some(Status::TIMEOUT), 2));
}

#[test]
fn a_users_function_runs_in_slices_beside_other_queues() {
    let host = Host::new();
    let sum = |address: HostAddr, len| AgentDispatch::new(0x8001, [address.0, len, 0, 0]).into();
    let data = host.upload(&[3; 100]);
    assert_eq!(host.run(1, sum(data, 100)), Some(Status::UNSUPPORTED));

    host.board.set_user_function(|call| {
        let bytes = call.memory(HostAddr(call.args[0]), Bytes(call.args[1]))?;
        let Ok(byte) = bytes.load::<u8>(call.state[0] as usize) else { return Ok(Turn::Done) };
        call.reply += u64::from(byte);
        call.state[0] += 1;
        Ok(Turn::Progress)
    });
    let (slow, quick) = (host.submit(1, sum(data, 100)), host.submit(2, good()));
    host.board.run();
    assert_eq!([slow, quick].map(|s| host.status(s)), [PENDING, OK]);
    host.settle();
    assert_eq!((host.status(slow), host.last_reply(1)), (OK, 300));
    assert_eq!(host.run(1, sum(data, 1 << 40)), Some(Status::BAD_ADDRESS));
}
