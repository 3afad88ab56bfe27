use std::cell::{Cell, RefCell};

use aie_hal::bus::{Bus, BusError, ReadBus};
use aie_hal::mem::View;
use aie_hal::tile::Description;
use aie_hal::txn::{
    ErrorKind, Op, Payload, Recorder, Step, Target, TokenSync, Transaction, Version,
};
use aie_hal::wait::NoWait;
use aie_hal::{Bytes, Col, Direction, RegAddr, Row, TileId};
use proptest::prelude::*;

type SliceOp<'a> = Op<&'a [u8]>;

pub(crate) fn encode(version: Version, target: Target, ops: &[SliceOp]) -> Vec<u8> {
    let mut room = vec![0xEE; 1 << 14];
    let recorder = Recorder::new(&mut room[..], version, target);
    ops.iter().for_each(|&op| recorder.push(op).unwrap());
    recorder.finish().unwrap().to_vec()
}

/// Logs writes, and answers every read with `level`.
#[derive(Default)]
struct Log {
    writes: RefCell<Vec<(u32, u32)>>,
    reads: Cell<usize>,
    level: Cell<u32>,
}

impl Bus for Log {
    fn write(&self, address: RegAddr, value: u32) -> Result<(), BusError> {
        self.writes.borrow_mut().push((address.0, value));
        Ok(())
    }

    fn reader(&self) -> Option<&dyn ReadBus> {
        Some(self)
    }
}

impl ReadBus for Log {
    fn read(&self, _: RegAddr) -> Result<u32, BusError> {
        self.reads.set(self.reads.get() + 1);
        Ok(self.level.get())
    }
}

const fn write(address: u32, value: u32) -> SliceOp<'static> {
    Op::Write { address: RegAddr(address), value }
}

fn any_op() -> impl Strategy<Value = SliceOp<'static>> {
    const DATA: &[u8] = b"the data of block writes and custom operations";
    any::<(u8, u32, u32, u32, u64)>().prop_map(|(kind, at, mask, value, wide)| {
        let (address, [a, b, c, d]) = (RegAddr(at), value.to_le_bytes());
        let data = |len| Payload::new(&DATA[..len]);
        match kind % 10 {
            0 => Op::Write { address, value },
            1 => Op::BlockWrite { address, data: data(usize::from(a % 11) * 4) },
            2 => Op::MaskedWrite { address, mask, value },
            3 => Op::Poll { address, mask, value, busy: wide % 2 == 0 },
            4 => Op::NoOp,
            5 => Op::Preempt { level: a % 4 },
            6 => Op::LoadPdi { id: mask as u16, size: value, address: wide },
            7 => Op::Sync(TokenSync {
                tile: TileId::new(Col(a), Row(b)),
                columns: c,
                rows: d,
                direction: if wide % 2 == 0 { Direction::S2mm } else { Direction::Mm2s },
                channel: mask as u8,
            }),
            8 => Op::Patch { address, argument: value, offset: Bytes(wide) },
            _ => Op::Custom { opcode: a.max(130), data: data(usize::from(b % 40)) },
        }
    })
}

fn any_version() -> impl Strategy<Value = Version> {
    prop_oneof![Just(Version::Original), Just(Version::Compact)]
}

proptest! {
    #[test]
    fn what_is_encoded_decodes_and_no_prefix_of_it_does(
        version in any_version(),
        ops in prop::collection::vec(any_op(), 0..8),
    ) {
        let bytes = encode(version, Target::NPU2, &ops);
        let decoded: Result<Vec<_>, _> = Transaction::parse(&bytes[..]).unwrap().ops().collect();
        prop_assert_eq!(decoded, Ok(ops));
        for len in 0..bytes.len() {
            prop_assert!(Transaction::parse(&bytes[..len]).is_err());
        }
    }

    #[test]
    fn a_stream_changed_after_validation_stays_inside_its_partition(
        version in any_version(),
        damage in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..4),
    ) {
        let block = Op::BlockWrite { address: RegAddr(0x3_FFF0), data: Payload::new(&[7; 16][..]) };
        let ops = [write(0x80_0000, 1), block, Op::NoOp, write(4, 2)];
        let mut bytes = encode(version, Target::XCVC1902.with_columns(2), &ops);
        let view = View::from_mut(&mut bytes);
        let transaction = Transaction::parse(view).unwrap();
        for (at, byte) in damage {
            view.store(at.index(view.len()), byte).unwrap();
        }
        let (bus, mut cursor) = (Log::default(), transaction.start());
        while let Ok(Step::Ran) = transaction.step(&mut cursor, &bus, Col(6), NoWait) {}
        for &(address, _) in bus.writes.borrow().iter() {
            prop_assert!((6..8).contains(&(address >> 23)) && address % 4 == 0);
        }
    }
}

#[test]
fn replay_repeats_recorded_calls_in_another_column() {
    let calls = |bus: &dyn Bus, base: u32| {
        bus.write(RegAddr(base + 0x4_0000), 1).unwrap();
        bus.write_block(RegAddr(base + 0x84_0100), &(0..150).collect::<Vec<_>>()).unwrap();
        bus.write_masked(RegAddr(base + 8), 0, 1).unwrap();
        bus.poll(RegAddr(base + 12), 0xF0, 0x30, &mut NoWait).unwrap();
    };
    for version in [Version::Original, Version::Compact] {
        let [direct, replayed] = [(); 2].map(|()| Log { level: 0x34.into(), ..Log::default() });
        calls(&direct, 10 << 23);

        let mut room = [0; 1024];
        let recorder = Recorder::new(&mut room[..], version, Target::XCVC1902.with_columns(2));
        calls(&recorder, 0);
        let stream = Transaction::parse(&*recorder.finish().unwrap()).unwrap();
        stream.replay(&replayed, Col(10), NoWait).unwrap();
        assert_eq!((replayed.writes, replayed.reads), (direct.writes, direct.reads));
    }
}

#[test]
fn a_blocked_poll_reads_once_per_step_and_resumes() {
    let poll = Op::Poll { address: RegAddr(8), mask: 1, value: 1, busy: false };
    let bytes = encode(Version::Compact, Target::NPU1, &[poll, write(4, 9)]);
    let (stream, bus) = (Transaction::parse(&bytes[..]).unwrap(), Log::default());
    let mut cursor = stream.start();
    let mut step = || stream.step(&mut cursor, &bus, Col(0), NoWait).unwrap();

    assert_eq!([step(), step()], [Step::Blocked(RegAddr(8)); 2]);
    let timeout = stream.replay(&Log::default(), Col(0), NoWait).unwrap_err();
    assert_eq!((timeout.offset, timeout.kind), (16, ErrorKind::Bus(BusError::Timeout(RegAddr(8)))));
    bus.level.set(1);
    assert_eq!([step(), step(), step()], [Step::Ran, Step::Ran, Step::Finished]);
    assert_eq!((bus.reads.get(), bus.writes.take()), (3, vec![(4, 9)]));
}

#[test]
fn a_stream_that_cannot_run_writes_nothing() {
    let stray = |address| (write(address, 0), ErrorKind::BadAddress(RegAddr(address)));
    let across = Op::BlockWrite { address: RegAddr(0xF_FFFC), data: Payload::new(&[0; 8][..]) };
    let patch = Op::Patch { address: RegAddr(4), argument: 0, offset: Bytes(0) };
    for (op, kind) in [
        stray(2),
        stray(4 << 25),
        stray(6 << 20),
        (across, ErrorKind::BadAddress(RegAddr(0xF_FFFC))),
        (patch, ErrorKind::NotReplayable(129)),
    ] {
        let (bytes, bus) =
            (encode(Version::Compact, Target::NPU1, &[write(0, 1), op]), Log::default());
        let stream = Transaction::parse(&bytes[..]).unwrap();
        let error = stream.replay(&bus, Col(0), NoWait).unwrap_err();
        assert_eq!((error.offset, error.kind), (28, kind));
        assert_eq!(bus.writes.take(), []);
    }
    assert_eq!(Target::NPU1.relocate(RegAddr(1 << 25), 1, Col(127)), None);
}

#[test]
fn inconsistent_streams_are_refused_with_the_offset() {
    let good = encode(Version::Original, Target::NPU1, &[write(0, 1), Op::NoOp]);
    let too_wide = ErrorKind::Field { field: "the register address", value: 1 << 32, limit: !0 };
    for (at, byte, offset, kind) in [
        (0, 2, 0, ErrorKind::UnknownVersion(2, 1)),
        (2, 7, 2, ErrorKind::UnknownFamily(7)),
        (8, 1, 40, ErrorKind::TrailingBytes(4)),
        (8, 5, 44, ErrorKind::MissingOps(3)),
        (12, 15, 12, ErrorKind::BadSize(15)),
        (28, 1, 16, too_wide),
        (36, 0, 16, ErrorKind::BadSize(0)),
        (36, 26, 16, ErrorKind::BadSize(26)),
        (36, 32, 16, ErrorKind::Truncated { needed: 32, available: 28 }),
        (40, 2, 40, ErrorKind::UnknownOpcode(2)),
    ] {
        let mut bytes = good.clone();
        bytes[at] = byte;
        let error = Transaction::parse(&bytes[..]).unwrap_err();
        assert_eq!((error.offset, error.kind), (offset, kind));
    }
}

#[test]
fn targets_find_tiles_where_the_drivers_do() {
    for (target, chip) in [
        (Target::XCVC1902, Description::XCVC1902),
        (Target::XCVE2802, Description::XCVE2802),
        (Target::NPU1.with_columns(5), Description::NPU1),
        (Target::NPU2, Description::NPU2),
    ] {
        let shape = (chip.columns(), chip.rows(), chip.first_core_row().0 - 1);
        assert_eq!((target.columns, target.rows, target.memtile_rows), shape);
        let last = chip.tile_span().0 as u32 - 4;
        for tile in chip.tiles() {
            assert_eq!(target.locate(chip.address(tile, last).unwrap()), (tile, last));
        }
    }
}

#[test]
fn the_short_form_of_a_patch_decodes() {
    let words: [u32; 10] = [0x0603_0001, 0x104, 1, 40, 129, 24, 0x1_D004, 3, 64, 1];
    let bytes: Vec<_> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
    let patch = Op::Patch { address: RegAddr(0x1_D004), argument: 3, offset: Bytes(1 << 32 | 64) };
    assert_eq!(Transaction::parse(&bytes[..]).unwrap().ops().next(), Some(Ok(patch)));
}

#[test]
fn a_recording_with_a_gap_is_never_handed_out() {
    let mut room = [0; 44];
    let recorder = Recorder::new(&mut room[..], Version::Compact, Target::NPU1);
    recorder.write(RegAddr(0), 1).unwrap();
    assert_eq!(recorder.write_block(RegAddr(0), &[0; 2]), Err(BusError::Full));
    assert_eq!(recorder.write(RegAddr(0), 1), Err(BusError::Full));
    assert_eq!(recorder.finish().unwrap_err().offset, 28);

    for op in [
        Op::Preempt { level: 4 },
        Op::Custom { opcode: 129, data: Payload::new(&[][..]) },
        Op::BlockWrite { address: RegAddr(0), data: Payload::new(&[0; 3][..]) },
    ] {
        let recorder = Recorder::new(&mut room[..], Version::Compact, Target::NPU1);
        assert!(recorder.push(op).is_err() && recorder.finish().is_err());
    }
    assert!(Recorder::new(&mut room[..15], Version::Compact, Target::NPU1).finish().is_err());
}

#[cfg(feature = "std")]
#[test]
fn a_vector_sink_holds_the_same_bytes_as_a_slice() {
    for stale in [vec![], vec![0xEE; 100]] {
        let recorder = Recorder::new(stale, Version::Original, Target::NPU1);
        recorder.write(RegAddr(4), 2).unwrap();
        assert_eq!(recorder.finish(), Ok(encode(Version::Original, Target::NPU1, &[write(4, 2)])));
    }
}
