//! Packets and signals of the user's own making.

use aie_runtime::hal::aql::command::{Command, CopyBytes, Fill, SetTiming, Translate};
use aie_runtime::hal::aql::{AgentDispatch, Barrier, SignalHandle};
use aie_runtime::{Bytes, Col, Device, Error, Row, Status, TileId};

use crate::{LONG, Loop, OBJECT, SHORT, assert_mentions, on_both_firmwares};

#[test]
fn a_bare_packet_comes_back_with_its_reply() {
    on_both_firmwares(|device| {
        let buffer = device.pool().alloc::<u8>(64).unwrap();
        let call = AgentDispatch::new(Translate::FUNCTION, [buffer.host_address().0, 0, 0, 0]);
        assert_eq!(device.call(call).unwrap().return_value, buffer.device_address().unwrap().0);
    });
}

#[test]
fn dispatched_packets_hold_their_buffers_and_are_ordered_with_other_work() {
    let device = Device::open("virtual:vck5000").unwrap();
    let (pool, gate) = (device.pool(), device.queue().trigger().unwrap());
    let [source, target] = [(); 2].map(|()| pool.zeroed::<u32>(1024).unwrap());
    let (from, to, len) = (source.host_address(), target.host_address(), Bytes(4096));
    let fill = Fill { target: from, len, pattern: 7u32.into() }.packet();
    let held = device.queue().after([gate.event()]).unwrap();
    held.dispatch(&[fill], &[source.as_output()]).unwrap();
    let copy = CopyBytes { target: to, source: from, len }.packet();
    device.new_queue().dispatch(&[copy], &[source.as_input(), target.as_output()]).unwrap();

    drop(source);
    let newcomer = pool.zeroed::<u32>(1024).unwrap();
    gate.fire();
    assert_eq!(target.to_vec().unwrap(), [7; 1024]);
    assert_eq!(newcomer.to_vec().unwrap(), [0; 1024]);

    let stranger = Device::open("virtual:vck5000").unwrap();
    let refusal = stranger.queue().dispatch(&[copy], &[target.as_output()]).unwrap_err();
    assert_mentions(refusal, &["another device"]);
}

#[test]
fn a_barrier_packet_waits_for_an_events_signal() {
    let device = Device::open("virtual:vck5000").unwrap();
    let gate = device.queue().trigger().unwrap();
    let (event, mut signals) = (gate.event().clone(), [SignalHandle::NULL; 5]);
    signals[2] = event.signal();
    let barrier = device.queue().dispatch(&[Barrier::any(signals).into()], &[]).unwrap();
    assert!(matches!(barrier.wait(SHORT), Err(Error::Timeout { .. })));
    gate.fail(Status(0x8001));
    assert_eq!(barrier.wait(LONG).unwrap_err().status(), Some(Status(0x8001)));
}

#[test]
fn cancelling_a_trigger_fails_what_waits_for_it_for_good() {
    on_both_firmwares(|device| {
        let (buffer, gate) = (device.pool().zeroed::<u8>(64).unwrap(), device.queue().trigger());
        let (gate, cancelled) = (gate.unwrap(), Some(Status::CANCELLED));
        let event = gate.event().clone();
        let fill = device.queue().after([&event]).unwrap().fill(&buffer, 1).unwrap();
        event.cancel().unwrap();
        assert_eq!(event.poll().unwrap().unwrap_err().status(), cancelled);
        gate.fire();
        assert_eq!(fill.wait(LONG).unwrap_err().status(), cancelled);
    });
}

/// `unwrap`, and `?` in `main` or a test, print with `Debug`.
#[test]
fn an_error_that_is_unwrapped_shows_its_diagnosis_line_by_line() {
    let device = Device::open("virtual:vck5000").unwrap();
    let tiles = Loop::new(&device, 2, 1);
    let error = Error::from(tiles.start(&[0; OBJECT], 2 * OBJECT).wait(SHORT).unwrap_err());
    assert_mentions(format!("{error:?}"), &["the job ", "\n  cause: `in`"]);
}

#[test]
fn a_register_is_reached_by_tile_and_offset() {
    on_both_firmwares(|device| {
        let id = TileId::new(Col(7), Row(2));
        device.poke(id, 0x100, 0xFEED).unwrap();
        let memory = device.array().tile(id).unwrap().data_memory().unwrap();
        assert_eq!(
            (device.peek(id, 0x100).unwrap(), memory.read_word(Bytes(0x100))),
            (0xFEED, Ok(0xFEED))
        );
        assert_mentions(device.poke(id, 1 << 18, 0).unwrap_err(), &["0x40000", "(7, 2)"]);
        assert!(
            device.poke(id, 2, 0).is_err() && device.poke(TileId::shim(Col(50)), 0, 0).is_err()
        );
        // This would acquire lock 0.
        device.peek(id, 0x1_E060).unwrap_err();
        assert!(!device.array().tile(id).unwrap().lock(0).unwrap().state().unwrap().held);
    });
}

#[test]
fn events_have_ticks_once_their_queue_is_timed() {
    let device = Device::open("virtual:vck5000").unwrap();
    let (queue, buffer) = (device.queue(), device.pool().alloc::<u8>(1 << 16).unwrap());
    let ticks = || {
        let fill = queue.fill(&buffer, 1).unwrap();
        fill.wait(LONG).map(|()| fill.ticks()).unwrap()
    };
    assert_eq!(ticks(), None);
    queue.dispatch(&[SetTiming { on: true }.packet()], &[]).unwrap();
    let (first, second) = (ticks().unwrap(), ticks().unwrap());
    assert!(first.start <= first.end && first.end <= second.start && first.start < second.end);
}
