//! The HAL's side of a stream, as firmware meets it: checking, replaying and recording again.

#![no_main]

use std::cell::Cell;

use aie_hal::bus::{Bus, BusError, ReadBus};
use aie_hal::txn::control::ControlPacket;
use aie_hal::txn::{ErrorKind, Op, Recorder, Step, Target, Transaction, Version};
use aie_hal::wait::NoWait;
use aie_hal::{Col, RegAddr};

const FIRST: Col = Col(1);

/// A bus that no access may leave the partition of. Every register holds the last value written.
struct Partition {
    target: Target,
    last: Cell<Option<u32>>,
}

impl Partition {
    fn assert_inside(&self, address: RegAddr) {
        let (tile, offset) = self.target.locate(address);
        let inside = tile.col.0.checked_sub(FIRST.0).is_some_and(|col| col < self.target.columns);
        assert!(inside && tile.row.0 < self.target.rows && offset.is_multiple_of(4), "{address}");
    }
}

impl Bus for Partition {
    fn write(&self, address: RegAddr, value: u32) -> Result<(), BusError> {
        self.assert_inside(address);
        self.last.set(Some(value));
        Ok(())
    }

    fn reader(&self) -> Option<&dyn ReadBus> {
        Some(self)
    }
}

impl ReadBus for Partition {
    fn read(&self, address: RegAddr) -> Result<u32, BusError> {
        self.assert_inside(address);
        Ok(self.last.get().unwrap_or(0))
    }
}

fn replay(stream: &Transaction<&[u8]>) {
    let bus = Partition { target: stream.header().target, last: Cell::new(None) };
    match (stream.check(FIRST), stream.replay(&bus, FIRST, NoWait)) {
        (Ok(()), Ok(())) => {}
        (Ok(()), Err(error)) => assert!(matches!(error.kind, ErrorKind::Bus(_)), "{error}"),
        (refused, replayed) => assert_eq!((refused, bus.last.get()), (replayed, None)),
    }
    // Unchecked, as if the stream had changed after its check.
    let mut cursor = stream.start();
    while let Ok(Step::Ran | Step::Deferred(_)) = stream.step(&mut cursor, &bus, FIRST, NoWait) {}
}

fn record(ops: &[Op<&[u8]>], version: Version, target: Target) {
    let recorder = Recorder::new(Vec::new(), version, target);
    if ops.iter().all(|&op| recorder.push(op).is_ok()) {
        let bytes = recorder.finish().expect("accepted operations make a stream");
        let again = Transaction::parse(&bytes[..]).expect("a recorded stream parses");
        assert_eq!(again.ops().collect::<Result<Vec<_>, _>>().as_deref(), Ok(ops));
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let words: Vec<u32> = input.as_chunks().0.iter().map(|&it| u32::from_le_bytes(it)).collect();
    if let Ok((packet, rest)) = ControlPacket::decode(&words) {
        let again: Vec<u32> = packet.words().chain(rest.iter().copied()).collect();
        assert_eq!(ControlPacket::decode(&again), Ok((packet, rest)));
    }
    let Ok(stream) = Transaction::open(input) else { return };
    replay(&stream);
    if let Ok(ops) = stream.ops().collect::<Result<Vec<_>, _>>() {
        for version in [Version::Original, Version::Compact] {
            record(&ops, version, stream.header().target);
        }
    }
});
