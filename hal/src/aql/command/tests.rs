use core::fmt::Debug;

use super::*;
use crate::aql::{Dimension, NdShape};
use crate::tile::LockAction;
use crate::{Bytes, Col, DeviceAddr, Direction, HostAddr, RegAddr, Row, TileId};

#[track_caller]
fn is<C: Command + PartialEq + Debug>(command: C, function: u16, args: [u64; 4]) {
    let call = command.encode();
    assert_eq!((call.function, call.args), (function, args));
    assert_eq!(C::decode(&call), Ok(command));
}

fn refusal<C: Command>(args: [u64; 4]) -> Option<Status> {
    C::decode(&AgentDispatch::new(C::FUNCTION, args)).err()
}

const TILES: TileRange = TileRange { first: TileId::new(Col(7), Row(2)), cols: 2, rows: 3 };

#[test]
fn operands_match_packets_that_the_vendors_firmware_ran() {
    is(InitializeSegment { tiles: TILES }, 0x11, [0x1_0207_0302_0000, 0, 0, 0]);
    let tiles = TileRange::single(TILES.first);
    let release = Lock { tiles, lock: 3, action: LockAction::Release, value: true };
    is(release, 0x20, [0x3_0107_0102_0000, 3, 1, 1]);
    let outer = [0x100, 0x400, 0x2000].map(|stride| Dimension { count: 2, stride });
    let send = NdMemcpy {
        channel: Channel::shim(Col(6), Direction::Mm2s, 1),
        buffer: HostAddr(0x7f00_0001_0000),
        shape: NdShape { row_bytes: 64, outer },
    };
    let args = [0x1040_0006_0102_0000, send.buffer.0, 0x0100_0002_0000_0040, 0x2000_0002_0400_0002];
    is(send, 0x103, args);
    is(Airbin { table: HostAddr(0x7f00), column: Col(10) }, 0x53, [0x7f00, 10, 0, 0]);
    is(WriteRegister { address: RegAddr(0x104_0000), value: 5 }, 0x52, [0x104_0000, 5, 0, 0]);
    is(ReadRegister { address: RegAddr(0x104_0000) }, 0x51, [0x104_0000, 0, 0, 0]);
    is(GetInfo { attribute: Attribute::SEGMENT_ROWS }, 0x15, [6, 0, 0, 0]);
    is(GetCapabilities { target: DeviceAddr(0x8_0001_0000) }, 0x14, [0; 4]);
    is(Hello { value: 9 }, 0x12, [9, 0, 0, 0]);
    is(InitializeDevice, 0x10, [0; 4]);
}

#[test]
fn the_other_functions_keep_their_numbers_and_layouts() {
    let (a, b) = (DeviceAddr(0xA0), DeviceAddr(0xB0));
    let source = ConfigureSource::Block { target: a, source: b, bytes: 64 };
    is(Configure { source, tiles: TILES }, 0x31, [0xA0, 0xB0, 64, 0x0207_0302]);
    let source = ConfigureSource::Chain { head: a, tail: b };
    is(Configure { source, tiles: TILES }, 0x31, [0xB0, 0xA0, 0xFFFF_FFFF, 0x0207_0302]);
    is(Transaction { stream: HostAddr(1), length: Bytes(2), column: Col(3) }, 0x200, [1, 2, 3, 0]);
    is(Cancel { queue: 1, first: 2, last: 3 }, 0x201, [1, 2, 3, 0]);
    is(SetHeap { base: a, size: Bytes(2) }, 0x202, [0xA0, 2, 0, 0]);
    is(SetTiming { on: true }, 0x203, [1, 0, 0, 0]);
    is(Progress { channel: Channel::pl(Direction::Mm2s) }, 0x204, [1 << 60 | 1 << 16, 0, 0, 0]);
    is(BuildId, 0x205, [0; 4]);
    let channel = Channel::shim(Col(6), Direction::S2mm, 1);
    is(StopChannel { channel }, 0x206, [0x6_0102_0000, 0, 0, 0]);
    is(ReserveChannel { channel, reserved: true }, 0x207, [0x6_0102_0000, 1, 0, 0]);
    is(CheckGuards { table: HostAddr(8), count: 3 }, 0x208, [8, 3, 0, 0]);
    let guard = Guard { address: RegAddr(1), value: 2 };
    assert_eq!((guard.to_bits(), Guard::from_bits(2 << 32 | 1)), (2 << 32 | 1, guard));
}

#[test]
fn operands_too_wide_for_their_field_are_refused_and_not_cut() {
    assert_eq!(refusal::<WriteRegister>([1 << 32, 0, 0, 0]), Some(Status::BAD_ADDRESS));
    assert_eq!(refusal::<Airbin>([0, 0x102, 0, 0]), Some(Status::BAD_TILE));
    assert_eq!(refusal::<Transaction>([0, 0, 0x102, 0]), Some(Status::BAD_TILE));
    assert_eq!(refusal::<Lock>([0, 0x100, 0, 0]), Some(Status::BAD_TILE));
    assert_eq!(refusal::<CheckGuards>([0, 1 << 32, 0, 0]), Some(Status::BAD_LENGTH));
    assert_eq!(refusal::<Cancel>([0x101, 0, 0, 0]), Some(Status::BAD_ARGUMENT));
    assert_eq!(refusal::<NdMemcpy>([2 << 60 | 2 << 16, 0, 0, 0]), Some(Status::BAD_ARGUMENT));

    let (target, source) = (DeviceAddr(0), DeviceAddr(0));
    let source = ConfigureSource::Block { target, source, bytes: 0x100_0000 };
    assert_eq!(Configure { source, tiles: TILES }.encode().args[2], 0);
}
