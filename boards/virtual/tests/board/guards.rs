//! Checking words of tile memory at the end of a job.

use aie_hal::aql::command::{Cancel, CheckGuards, Command, Guard, Hello};
use aie_hal::aql::{Packet, SignalHandle, Status};
use aie_hal::{Direction, HostAddr};
use aie_virtual::Activity;

use crate::host::{Host, OK, PENDING, register, row};

/// More guards than one turn checks, set in the array.
fn guards(host: &Host) -> Vec<Guard> {
    let guard = |n: u32| Guard { address: register(3, 1 + n as u8 % 8, 0x7FFC - 4 * n), value: !n };
    let guards: Vec<_> = (0..100).map(guard).collect();
    guards.iter().for_each(|guard| host.write(guard.address, guard.value));
    guards
}

fn check(host: &Host, guards: &[Guard]) -> Packet {
    let bytes: Vec<_> = guards.iter().flat_map(|guard| guard.to_bits().to_le_bytes()).collect();
    CheckGuards { table: host.upload(&bytes), count: guards.len() as u32 }.packet()
}

/// A job of a receive that waits for data, and `checks`.
fn job(host: &Host, checks: &[Packet]) -> SignalHandle {
    let signal = host.signal(1 + checks.len() as i64);
    let receive = row(Direction::S2mm, 0, host.allocate(64), 64).packet();
    for packet in [&[receive], checks].concat() {
        host.publish(1, packet.with_completion(signal));
    }
    signal
}

fn send(host: &Host) {
    assert_eq!(host.run(2, row(Direction::Mm2s, 0, host.allocate(64), 64).packet()), OK);
}

#[test]
fn the_words_count_as_they_are_when_the_rest_of_the_job_has_completed() {
    let host = Host::new();
    host.loop_back();
    let guards = guards(&host);
    let Guard { address, value } = guards[99];
    for (before, after, status) in [(0, value, OK), (value, 0, Some(Status::STACK_OVERFLOW))] {
        host.write(address, before);
        let signal = job(&host, &[check(&host, &guards)]);
        assert_eq!((host.settle(), host.status(signal)), (Activity::Blocked, PENDING));
        host.write(address, after);
        send(&host);
        assert_eq!((host.status(signal), host.settle()), (status, Activity::Idle));
    }
    assert_eq!(host.last_reply(1), 99);
}

#[test]
fn waiting_checks_hold_up_neither_later_packets_nor_each_other() {
    let host = Host::new();
    host.loop_back();
    let check = check(&host, &guards(&host));
    let jobs = [job(&host, &[check, check]), job(&host, &[check])];
    assert_eq!(host.run(1, Hello { value: 0 }.packet()), OK);
    assert_eq!(host.run(1, check), OK);
    assert_eq!(jobs.map(|job| host.status(job)), [PENDING; 2]);
    send(&host);
    assert_eq!(jobs.map(|job| host.status(job)), [OK, PENDING]);
    send(&host);
    assert_eq!((host.status(jobs[1]), host.read_index(1)), (OK, 7));
}

#[test]
fn a_cancel_ends_a_waiting_check() {
    let host = Host::new();
    host.loop_back();
    let check = check(&host, &guards(&host));
    let jobs = [job(&host, &[check]), job(&host, &[check])];
    host.settle();
    assert_eq!(host.run(0, Cancel { queue: 1, first: 2, last: 3 }.packet()), OK);
    assert_eq!(jobs.map(|job| host.status(job)), [PENDING, Some(Status::CANCELLED)]);
    send(&host);
    assert_eq!((host.status(jobs[0]), host.settle()), (OK, Activity::Idle));
}

#[test]
fn a_bad_table_or_entry_is_refused() {
    let host = Host::new();
    let table = host.allocate(64);
    let packet = |table, count| CheckGuards { table, count }.packet();
    let entry = |address| check(&host, &[Guard { address, value: 0 }]);
    for (packet, status) in [
        (packet(table, 0), Status::BAD_LENGTH),
        (packet(table, u32::MAX), Status::BAD_ADDRESS),
        (packet(HostAddr(table.0 + 4), 1), Status::MISALIGNED),
        (entry(register(3, 1, 2)), Status::MISALIGNED),
        (entry(register(3, 1, 0x1_E060)), Status::BAD_ADDRESS),
        (entry(register(2, 0, 0)), Status::BAD_ADDRESS),
        (entry(aie_hal::RegAddr(50 << 23)), Status::BAD_TILE),
    ] {
        assert_eq!(host.run(1, packet), Some(status));
    }
}
