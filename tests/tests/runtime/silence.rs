//! A board that stops answering, and calls that it would never answer.

use std::time::{Duration, Instant};

use aie_runtime::hal::aql::command::{Channel, Command, Fill, FillPattern, NdMemcpy, SetHeap};
use aie_runtime::hal::aql::{NdShape, Status};
use aie_runtime::hal::{Direction, HostAddr};
use aie_runtime::{Bytes, Col, Device, Error};
use aie_tests::{ServingThread, words};

use crate::{LONG, Loop, OBJECT, SHORT, assert_mentions, on_both_firmwares};

#[test]
fn a_frozen_board_costs_a_wait_its_own_deadline_and_not_the_devices() {
    for board in ["", "stock"] {
        let mut server = ServingThread::start(board);
        let device = Device::open(&server.name()).unwrap();
        let tiles = Loop::new(&device, 2, 1);
        let job = tiles.start(&words(1, OBJECT), 2 * OBJECT);
        device.set_timeout(LONG / 2);
        server.freeze();
        let started = Instant::now();
        let failure = job.wait(SHORT).unwrap_err();
        assert!(matches!(failure.error(), Error::Timeout { .. }), "{board}: {failure}");
        assert!(failure.into_buffers().is_none(), "{board}");
        drop((tiles, device));
        assert!(started.elapsed() < LONG / 2, "{board}");
        server.thaw();
        Loop::new(&Device::open(&server.name()).unwrap(), 2, 1).assert_works(2);
    }
}

#[test]
fn a_late_answer_is_not_taken_for_that_of_the_next_call() {
    let mut server = ServingThread::start("");
    let device = Device::open(&server.name()).unwrap();
    let buffer = device.pool().alloc::<u8>(1).unwrap();
    let expected = buffer.device_address().unwrap();
    device.set_timeout(SHORT);
    server.freeze();
    assert!(matches!(device.translate(HostAddr(0x40)), Err(Error::Timeout { .. })));
    device.set_timeout(Duration::from_secs(5));
    std::thread::scope(|scope| {
        let asked = scope.spawn(|| device.translate(buffer.host_address()));
        std::thread::sleep(SHORT);
        server.thaw();
        assert_eq!(asked.join().unwrap().unwrap(), expected);
    });
}

/// It would hold up the queue that carries every cancel, this process's and the next one's.
#[test]
fn a_transfer_is_refused_as_a_call() {
    on_both_firmwares(|device| {
        device.set_timeout(Duration::from_secs(5));
        let buffer = device.pool().alloc::<u8>(64).unwrap();
        let channel = Channel::shim(Col(2), Direction::S2mm, 0);
        let starved =
            NdMemcpy { channel, buffer: buffer.host_address(), shape: NdShape::linear(64) };
        assert_mentions(device.call(&starved).unwrap_err(), &["queue"]);
        Loop::new(device, 2, 1).assert_works(3);
    });
}

/// The vendor's firmware completes what it does not know, and translates any address at all.
#[test]
fn what_the_vendors_firmware_would_pass_off_as_done_is_refused() {
    let device = Device::open("virtual:vck5000,stock").unwrap();
    let buffer = device.pool().zeroed::<u8>(64).unwrap();
    let fill =
        Fill { target: buffer.host_address(), len: Bytes(64), pattern: FillPattern::from(1u64) };
    assert!(matches!(device.call(&fill), Err(Error::Unsupported(_))));
    assert!(matches!(device.queue().dispatch(&[fill.packet()], &[]), Err(Error::Unsupported(_))));
    for address in [0x40, buffer.host_address().0 + (8 << 30)] {
        let refusal = device.translate(HostAddr(address));
        assert!(matches!(refusal, Err(Error::Failed { status: Status::BAD_ADDRESS, .. })));
    }
    assert_eq!(device.virtual_board().unwrap().incidents(), []);
}

/// No signal would be found again, and no reset puts a heap back.
#[test]
fn the_heap_cannot_be_moved_from_under_the_pool() {
    let device = Device::open("virtual:vck5000").unwrap();
    let base = device.pool().alloc::<u8>(64).unwrap().device_address().unwrap();
    let moved = SetHeap { base, size: Bytes(4096) };
    assert!(matches!(device.call(&moved), Err(Error::Invalid(_))));
    assert!(matches!(device.queue().dispatch(&[moved.packet()], &[]), Err(Error::Invalid(_))));
    Loop::new(&device, 2, 1).assert_works(4);
}
