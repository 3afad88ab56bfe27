//! The least that a host needs: rings, signals and a bump allocator.

use std::cell::Cell;

use aie_hal::aql::bram::{self, csr, descriptor, signal};
use aie_hal::aql::command::{
    AirbinEntry, Channel, Command, NdMemcpy, Query, ReadRegister, Transaction, WriteRegister,
};
use aie_hal::aql::{Decoded, NdShape, Packet, SignalHandle, Status};
use aie_hal::tile::Description;
use aie_hal::txn::{Recorder, Target, Version};
use aie_hal::{Bytes, Col, Direction, HostAddr, RegAddr, Row, TileId};
use aie_virtual::{Activity, Board, BoardOptions};

pub(crate) const HEAP: u64 = 0x7F00_0000_0000;
pub(crate) const PENDING: Option<Status> = None;
pub(crate) const OK: Option<Status> = Some(Status::OK);

pub(crate) struct Host {
    pub(crate) board: Board,
    used: Cell<u64>,
}

pub(crate) fn register(col: u8, row: u8, offset: u32) -> RegAddr {
    Description::XCVC1902.address(TileId::new(Col(col), Row(row)), offset).unwrap()
}

pub(crate) fn pattern(len: usize) -> Vec<u8> {
    (0..len as u32).map(|n| (n.wrapping_mul(0x9E37_79B9) >> 24) as u8 | 1).collect()
}

/// A transfer of one row through channel `index` of the shim in column 2.
pub(crate) fn row(direction: Direction, index: u8, buffer: HostAddr, bytes: u32) -> NdMemcpy {
    let channel = Channel::shim(Col(2), direction, index);
    NdMemcpy { channel, buffer, shape: NdShape::linear(bytes) }
}

impl Host {
    pub(crate) fn new() -> Self {
        Self::with("")
    }

    pub(crate) fn with(options: &str) -> Self {
        let board = Board::new(options.parse::<BoardOptions>().unwrap()).unwrap();
        for queue in 1..bram::QUEUES {
            board.bram().store(csr::heap(queue), HEAP).unwrap();
            board.bram().store(bram::descriptor(queue) + descriptor::SIZE, 64u32).unwrap();
        }
        Self { board, used: Cell::new(0) }
    }

    pub(crate) fn allocate(&self, len: usize) -> HostAddr {
        HostAddr(HEAP + self.used.replace(self.used.get() + len.next_multiple_of(64) as u64))
    }

    pub(crate) fn upload(&self, data: &[u8]) -> HostAddr {
        let address = self.allocate(data.len());
        self.board.dram().write((address.0 - HEAP) as usize, data).unwrap();
        address
    }

    pub(crate) fn download(&self, address: HostAddr, len: usize) -> Vec<u8> {
        let mut data = vec![0; len];
        self.board.dram().read((address.0 - HEAP) as usize, &mut data).unwrap();
        data
    }

    pub(crate) fn signal(&self, value: i64) -> SignalHandle {
        let handle = SignalHandle(self.allocate(signal::SIZE).0);
        self.set(handle, value);
        handle
    }

    pub(crate) fn set(&self, handle: SignalHandle, value: i64) {
        self.board.dram().store((handle.0 - HEAP) as usize + signal::VALUE, value).unwrap();
    }

    pub(crate) fn field(&self, handle: SignalHandle, offset: usize) -> u64 {
        self.board.dram().load((handle.0 - HEAP) as usize + offset).unwrap()
    }

    /// The signal's status, once its value is zero.
    pub(crate) fn status(&self, handle: SignalHandle) -> Option<Status> {
        let status = self.board.dram().load((handle.0 - HEAP) as usize + signal::STATUS).unwrap();
        (self.field(handle, signal::VALUE) == 0).then_some(Status(status))
    }

    pub(crate) fn published(&self, queue: usize) -> u64 {
        self.board.bram().load::<u64>(bram::doorbell(queue)).unwrap().wrapping_add(1)
    }

    pub(crate) fn read_index(&self, queue: usize) -> u64 {
        self.board.bram().load(bram::descriptor(queue) + descriptor::READ_INDEX).unwrap()
    }

    /// Takes the queue's first failure and its packet's index.
    pub(crate) fn failure(&self, queue: usize) -> Option<(Status, u64)> {
        let (bram, fields) = (self.board.bram(), bram::descriptor(queue));
        let status =
            Status(bram.load(fields + descriptor::FAILURE).unwrap()).into_result().err()?;
        bram.store(fields + descriptor::FAILURE, 0u32).unwrap();
        Some((status, bram.load(fields + descriptor::FAILURE_INDEX).unwrap()))
    }

    fn slot_offset(&self, queue: usize, index: u64) -> usize {
        let size: u32 = self.board.bram().load(bram::descriptor(queue) + descriptor::SIZE).unwrap();
        bram::ring(queue) + (index % u64::from(if size == 0 { 64 } else { size })) as usize * 64
    }

    pub(crate) fn slot(&self, queue: usize, index: u64) -> Packet {
        let start = self.slot_offset(queue, index);
        Packet(std::array::from_fn(|n| self.board.bram().load(start + 8 * n).unwrap()))
    }

    pub(crate) fn fill_slot(&self, queue: usize, index: u64, packet: Packet) {
        let bytes: Vec<u8> = packet.0.iter().flat_map(|word| word.to_le_bytes()).collect();
        self.board.bram().write(self.slot_offset(queue, index), &bytes).unwrap();
    }

    /// Publishes a packet as it is, and returns its index.
    pub(crate) fn publish(&self, queue: usize, packet: Packet) -> u64 {
        let index = self.published(queue);
        self.fill_slot(queue, index, packet);
        self.board.bram().store(bram::doorbell(queue), index).unwrap();
        index
    }

    /// Publishes a packet with a signal of its own.
    pub(crate) fn submit(&self, queue: usize, packet: Packet) -> SignalHandle {
        let signal = self.signal(1);
        self.publish(queue, packet.with_completion(signal));
        signal
    }

    /// Runs the board until it makes no progress.
    pub(crate) fn settle(&self) -> Activity {
        let mut turns = (0..1_000_000).map(|_| self.board.run());
        turns.find(|&activity| activity != Activity::Progress).expect("the board never rests")
    }

    pub(crate) fn run(&self, queue: usize, packet: Packet) -> Option<Status> {
        let signal = self.submit(queue, packet);
        self.settle();
        self.status(signal)
    }

    /// The return field of the queue's latest packet.
    pub(crate) fn last_reply(&self, queue: usize) -> u64 {
        self.slot(queue, self.published(queue) - 1).0[1]
    }

    pub(crate) fn ask<Q: Query>(&self, queue: usize, query: Q) -> Q::Reply {
        assert_eq!(self.run(queue, query.packet()), OK);
        let slot = self.slot(queue, self.published(queue) - 1);
        let Decoded::AgentDispatch(call) = slot.with_header(query.encode().header).decode() else {
            unreachable!()
        };
        Q::reply(&call)
    }

    fn register_packet(&self, packet: Packet) -> u32 {
        let index = self.publish(0, packet);
        self.settle();
        let Packet([_, status, _, _, value, _, _, count]) = self.slot(0, index);
        assert_eq!((status, count), (0, 0));
        value as u32
    }

    pub(crate) fn write(&self, address: RegAddr, value: u32) {
        self.register_packet(WriteRegister { address, value }.packet());
    }

    pub(crate) fn read(&self, address: RegAddr) -> u32 {
        self.register_packet(ReadRegister { address }.packet())
    }

    /// Joins each MM2S channel of the shim in column 2 to the S2MM channel of the same number.
    pub(crate) fn loop_back(&self) {
        const ENABLE: u32 = 1 << 31;
        self.write(register(2, 0, 0x1_F000), 1 << 10 | 1 << 14);
        self.write(register(2, 0, 0x1_F004), 1 << 4 | 1 << 6);
        for (slave, master) in [(3, 2), (7, 3)] {
            self.write(register(2, 0, 0x3_F10C + 4 * slave), ENABLE);
            self.write(register(2, 0, 0x3_F00C + 4 * master), ENABLE | (3 + slave));
        }
    }

    /// Checks that data gets through a looped-back pair of channels.
    #[track_caller]
    pub(crate) fn echoes(&self, queue: usize, index: u8) {
        let data = pattern(1024);
        let (input, output) = (self.upload(&data), self.allocate(1024));
        let send = self.submit(queue, row(Direction::Mm2s, index, input, 1024).packet());
        assert_eq!(self.run(queue, row(Direction::S2mm, index, output, 1024).packet()), OK);
        assert_eq!(self.status(send), OK);
        assert_eq!(self.download(output, 1024), data);
    }

    /// An AIRBIN table with its payloads.
    pub(crate) fn table(&self, sections: &[(RegAddr, &[u8])]) -> HostAddr {
        let mut offset = (sections.len() + 1) * AirbinEntry::BYTES;
        let mut bytes = Vec::new();
        for (address, data) in sections {
            let (size, address) = (data.len() as u32, address.0.into());
            bytes.extend(AirbinEntry { offset: offset as u32, size, address }.to_bytes());
            offset += data.len();
        }
        bytes.extend(AirbinEntry::default().to_bytes());
        bytes.extend(sections.iter().flat_map(|section| section.1));
        self.upload(&bytes)
    }

    pub(crate) fn transaction(&self, stream: &[u8], column: u8) -> Packet {
        let length = Bytes(stream.len() as u64);
        Transaction { stream: self.upload(stream), length, column: Col(column) }.packet()
    }
}

pub(crate) fn record(version: Version, work: impl FnOnce(&Recorder<&mut [u8]>)) -> Vec<u8> {
    let mut buffer = vec![0; 1 << 18];
    let recorder = Recorder::new(&mut buffer[..], version, Target::XCVC1902);
    work(&recorder);
    let size = recorder.header().size as usize;
    recorder.finish().unwrap()[..size].to_vec()
}
