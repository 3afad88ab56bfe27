//! Each bad packet gets its own status, touches nothing, and leaves the queue usable.

use aie_hal::aql::command::*;
use aie_hal::aql::{
    AgentDispatch, Barrier, Dimension, KernelDispatch, NdShape, Packet, SignalHandle, Status, bram,
};
use aie_hal::bus::Bus;
use aie_hal::tile::LockAction;
use aie_hal::txn::{Op, Version};
use aie_hal::{Bytes, Col, DeviceAddr, Direction, HostAddr, RegAddr, Row, TileId};

use crate::host::{HEAP, Host, record, register, row};

const END: u64 = HEAP + bram::DRAM_SIZE.0;

/// A host with routes, and a marked word, that a reset or a stray write would disturb.
struct Witness(Host);

impl Witness {
    fn new() -> Self {
        let host = Host::new();
        host.loop_back();
        host.write(register(2, 1, 0), 0x600D);
        Self(host)
    }

    #[track_caller]
    fn refuses(&self, packet: Packet, status: Status) -> u64 {
        let Self(host) = self;
        assert_eq!(host.run(1, packet), Some(status));
        let reply = host.last_reply(1);
        assert_eq!(host.failure(1), Some((status, host.published(1) - 1)));
        assert_eq!(host.read(register(2, 1, 0)), 0x600D);
        host.echoes(1, 0);
        assert_eq!(host.board.incidents(), []);
        reply
    }
}

fn range(col: u8, row: u8, cols: u8, rows: u8) -> TileRange {
    TileRange { first: TileId::new(Col(col), Row(row)), cols, rows }
}

#[test]
fn transfers() {
    let witness = Witness::new();
    let send = |address, bytes| row(Direction::Mm2s, 0, HostAddr(address), bytes);
    for (col, index) in [(0, 0), (4, 0), (50, 0), (255, 0), (2, 2), (47, 255)] {
        let channel = Channel::shim(Col(col), Direction::Mm2s, index);
        witness.refuses(NdMemcpy { channel, ..send(HEAP, 64) }.packet(), Status::BAD_TILE);
        witness.refuses(Progress { channel }.packet(), Status::BAD_TILE);
    }
    for address in [0, HEAP - 16, END - 48, END, u64::MAX - 15] {
        witness.refuses(send(address, 64).packet(), Status::BAD_ADDRESS);
    }
    for bytes in [0, 1, 7, 66] {
        witness.refuses(send(HEAP, bytes).packet(), Status::BAD_LENGTH);
    }
    witness.refuses(send(HEAP + 2, 64).packet(), Status::MISALIGNED);
    for n in 0..3 {
        let with = |address, count, stride| {
            let mut shape = NdShape::linear(64);
            shape.outer[n] = Dimension { count, stride };
            NdMemcpy { shape, ..send(address, 0) }.packet()
        };
        witness.refuses(with(HEAP, 0, 64), Status::BAD_LENGTH);
        witness.refuses(with(HEAP, 2, 66), Status::MISALIGNED);
        witness.refuses(with(END - 128, 3, 64), Status::BAD_ADDRESS);
    }
}

#[test]
fn functions_and_types() {
    let witness = Witness::new();
    for function in [0, 0x13, 0x40, 0x41, 0x102, 0x1FF, 0x7FFF, 0x8000, 0xFFFF] {
        witness.refuses(AgentDispatch::new(function, [0; 4]).into(), Status::UNSUPPORTED);
    }
    for packet in [KernelDispatch::default().into(), Packet([0; 8]), Packet([0x77; 8])] {
        witness.refuses(packet, Status::UNSUPPORTED);
    }
}

#[test]
fn operands() {
    let witness = Witness::new();
    for address in [0, HEAP - 1, END, u64::MAX] {
        witness.refuses(Translate { address: HostAddr(address) }.packet(), Status::BAD_ADDRESS);
    }
    let (dram, size) = (bram::DRAM_BASE.0, bram::DRAM_SIZE.0);
    let capabilities = |target| GetCapabilities { target: DeviceAddr(target) }.packet();
    for target in [0, dram - 8, dram + size - 56, 0x201_0000_0000] {
        witness.refuses(capabilities(target), Status::BAD_ADDRESS);
    }
    witness.refuses(capabilities(dram + 4), Status::MISALIGNED);

    let heap = |base, size| SetHeap { base: DeviceAddr(base), size: Bytes(size) }.packet();
    witness.refuses(heap(0, 4096), Status::BAD_ADDRESS);
    witness.refuses(heap(dram + 64, size), Status::BAD_ADDRESS);
    witness.refuses(heap(dram, u64::MAX), Status::BAD_ADDRESS);
    witness.refuses(heap(dram, 0), Status::BAD_LENGTH);
    witness.refuses(heap(dram + 8, 4096), Status::MISALIGNED);
    witness.refuses(Cancel::all(7).packet(), Status::BAD_ARGUMENT);

    let lock =
        |tiles, lock| Lock { tiles, lock, action: LockAction::Release, value: true }.packet();
    for tiles in [range(50, 1, 1, 1), range(2, 1, 49, 1), range(2, 9, 1, 1), range(2, 1, 1, 255)] {
        witness.refuses(InitializeSegment { tiles }.packet(), Status::BAD_TILE);
        witness.refuses(lock(tiles, 0), Status::BAD_TILE);
    }
    witness.refuses(InitializeSegment { tiles: range(2, 1, 0, 1) }.packet(), Status::BAD_LENGTH);
    witness.refuses(lock(range(2, 1, 1, 1), 16), Status::BAD_TILE);
    witness.refuses(lock(range(3, 0, 2, 1), 0), Status::BAD_TILE);

    let block = |target, source, bytes| {
        let (target, source) = (DeviceAddr(target), DeviceAddr(source));
        let source = ConfigureSource::Block { target, source, bytes };
        Configure { source, tiles: range(2, 1, 1, 1) }.packet()
    };
    let marked = 0x200_0000_0000 + u64::from(register(2, 1, 0).0);
    witness.refuses(block(0x1000, dram, 4), Status::BAD_ADDRESS);
    witness.refuses(block(0x201_0000_0000, dram, 4), Status::BAD_ADDRESS);
    witness.refuses(block(marked, 0x1000, 4), Status::BAD_ADDRESS);
    witness.refuses(block(marked, dram + 2, 4), Status::MISALIGNED);
    witness.refuses(block(marked, dram, 0), Status::BAD_LENGTH);
    witness.refuses(block(dram + 4, dram, 8), Status::BAD_ARGUMENT);
}

#[test]
fn registers() {
    let Witness(host) = Witness::new();
    for (address, status) in [
        (register(2, 1, 2).0, Status::MISALIGNED),
        (50 << 23, Status::BAD_TILE),
        (9 << 18, Status::BAD_TILE),
        (register(4, 0, 0x1_D000).0, Status::BAD_TILE),
    ] {
        let address = RegAddr(address);
        for packet in
            [ReadRegister { address }.packet(), WriteRegister { address, value: 1 }.packet()]
        {
            let index = host.publish(0, packet);
            host.settle();
            let Packet([_, reply, .., count]) = host.slot(0, index);
            assert_eq!((Status(reply as u32), count), (status, 0));
        }
    }
    assert_eq!(host.read(register(2, 1, 0)), 0x600D);
}

#[test]
fn signals() {
    let witness = Witness::new();
    let Witness(host) = &witness;
    for handle in [8, HEAP - 64, HEAP + 4, END - 32, u64::MAX].map(SignalHandle) {
        let index = host.publish(1, InitializeDevice.packet().with_completion(handle));
        host.settle();
        assert_eq!(
            (host.failure(1), host.read_index(1)),
            (Some((Status::BAD_SIGNAL, index)), index + 1)
        );
        witness.refuses(Barrier::any([handle; 5]).into(), Status::BAD_SIGNAL);
    }
}

#[test]
fn airbin_tables() {
    let witness = Witness::new();
    let Witness(host) = &witness;
    let load = |table, col| Airbin { table, column: Col(col) }.packet();
    let with = |address: u32, data: &[u8]| {
        host.table(&[(register(2, 1, 0), &[0; 4]), (RegAddr(address), data)])
    };
    for (table, col, status) in [
        (with(register(3, 1, 0).0, &[0; 4]), 49, Status::BAD_TILE),
        (with(register(0, 1, 0).0, &[0; 4]), 1, Status::BAD_TILE),
        (with(register(3, 0, 0x1_D000).0, &[0; 4]), 3, Status::BAD_TILE),
        (with(2 << 23 | 9 << 18, &[0; 4]), 2, Status::BAD_TILE),
        (with(register(2, 1, 2).0, &[0; 4]), 2, Status::MISALIGNED),
        (with(register(2, 1, 4).0, &[0; 6]), 2, Status::BAD_LENGTH),
        (with(register(2, 1, 0x3_FFFC).0, &[0; 8]), 2, Status::BAD_ADDRESS),
    ] {
        assert_eq!(witness.refuses(load(table, col), status), 1);
    }
    witness.refuses(load(host.table(&[]), 2), Status::MALFORMED);
    witness.refuses(load(HostAddr(END - 8), 2), Status::BAD_ADDRESS);

    let entry = AirbinEntry { offset: 32, size: 4, address: register(2, 1, 0).0.into() };
    let put_at_end = |entry: AirbinEntry| {
        host.board.dram().write((END - HEAP) as usize - 16, &entry.to_bytes()).unwrap();
        load(HostAddr(END - 16), 2)
    };
    witness.refuses(put_at_end(entry), Status::BAD_ADDRESS);
    witness.refuses(put_at_end(AirbinEntry { offset: 0, ..entry }), Status::BAD_ADDRESS);
    let far = AirbinEntry { offset: 0, address: 1 << 32 | entry.address, ..entry };
    assert_eq!(witness.refuses(put_at_end(far), Status::BAD_ADDRESS), 0);
}

#[test]
fn transactions() {
    let witness = Witness::new();
    let Witness(host) = &witness;
    let ending = |op: Op<&[u8]>| {
        record(Version::Compact, |bus| {
            (0..500).for_each(|_| bus.write(register(2, 1, 0), 0).unwrap());
            bus.push(op).unwrap();
        })
    };
    let last = 16 + 500 * 12;
    let write = |address| ending(Op::Write { address, value: 0 });
    let patch = Op::Patch { address: register(2, 0, 0x1_D000), argument: 0, offset: Bytes(0) };
    let mut corrupt = write(register(2, 1, 0));
    corrupt[last] = 99;
    for (stream, col, status) in [
        (write(register(49, 1, 0)), 1, Status::BAD_TILE),
        (write(register(4, 0, 0x1_D000)), 0, Status::BAD_TILE),
        (ending(patch), 0, Status::UNSUPPORTED),
        (corrupt, 0, Status::MALFORMED),
    ] {
        assert_eq!(witness.refuses(host.transaction(&stream, col), status), last as u64);
    }

    let mut stream = write(register(2, 1, 0));
    for len in [0, 15, last] {
        witness.refuses(host.transaction(&stream[..len], 0), Status::MALFORMED);
    }
    stream[2] = 3;
    witness.refuses(host.transaction(&stream, 0), Status::BAD_ARGUMENT);
    let at = |address| Transaction { stream: HostAddr(address), length: Bytes(64), column: Col(0) };
    witness.refuses(at(END - 32).packet(), Status::BAD_ADDRESS);
    witness.refuses(at(HEAP + 2).packet(), Status::MISALIGNED);
}
