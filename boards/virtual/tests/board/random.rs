//! Seeded noise as packets, tables and streams.

use aie_hal::aql::command::{
    Airbin, Cancel, Command, InitializeDevice, InitializeSegment, SetHeap, TileRange,
};
use aie_hal::aql::{Packet, bram};
use aie_hal::bus::Bus;
use aie_hal::txn::Version;
use aie_hal::wait::NoWait;
use aie_hal::{Bytes, Col, DeviceAddr, Row, TileId};
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use crate::host::{HEAP, Host, OK, pattern, record, register};

/// The heap of the queues under test, with guard bytes on both sides.
const ARENA: u64 = 0x10_0000;
const ARENA_BYTES: u64 = 0x4000;
const GUARD: usize = 0x2000;
const FUNCTIONS: [u64; 27] = [
    0x11, 0x210, 0x211, 0x212, 0x220, 0x12, 0x14, 0x15, 0x20, 0x31, 0x40, 0x51, 0x53, 0x54, 0x103,
    0x103, 0x103, 0x103, 0x200, 0x201, 0x203, 0x204, 0x205, 0x206, 0x207, 0x208, 0x8000,
];

struct Noise(TestRng);

impl Noise {
    fn new(seed: u8) -> Self {
        Self(TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]))
    }

    fn below(&mut self, limit: u64) -> u64 {
        self.0.next_u64() % limit
    }

    /// Near the arena: mostly inside, sometimes just past either end.
    fn offset(&mut self) -> u64 {
        self.below(ARENA_BYTES + 512).wrapping_sub(256) & !(self.below(8).min(1) * 63)
    }

    fn operand(&mut self) -> u64 {
        match self.below(7) {
            0 => self.below(8),
            1 => self.below(ARENA_BYTES) & !3,
            2 => HEAP.wrapping_add(self.offset()),
            3 => (bram::DRAM_BASE.0 + ARENA).wrapping_add(self.offset()),
            4 => self.0.next_u64() & 0x0003_0307_0303_0303,
            5 => u64::MAX - self.below(64),
            _ => self.0.next_u64(),
        }
    }

    fn packet(&mut self) -> Packet {
        let mut words = [(); 8].map(|()| self.operand());
        let function = FUNCTIONS[self.below(FUNCTIONS.len() as u64) as usize];
        let kind = if self.below(8) == 0 { self.below(8) } else { 4 };
        words[0] = kind | self.below(6).min(1).abs_diff(1) << 8 | function << 16;
        if function == 0x103 && self.below(4) > 0 {
            let mut loop_ = || (1 + self.below(3)) | self.below(64) << 20;
            let (inner, middle, outer) = (loop_(), loop_(), loop_());
            words[2] = self.below(2) << 60 | 2 << 32 | self.below(2) << 24 | 2 << 16;
            words[3] = HEAP.wrapping_add(self.offset());
            (words[4], words[5]) = ((4 * self.below(200)) | inner << 32, middle | outer << 32);
        }
        if self.below(4) > 0 {
            words[7] = HEAP.wrapping_add(self.offset());
        }
        Packet(words)
    }

    fn corrupt(&mut self, bytes: &mut [u8]) {
        for _ in 0..=self.below(3) {
            let at = self.below(bytes.len() as u64) as usize;
            bytes[at] ^= 1 << self.below(8);
        }
    }
}

fn run_a_while(host: &Host) {
    (0..50).for_each(|_| _ = host.board.run());
}

/// Ends whatever `queues` hold, and checks that every packet was retired.
fn drain(host: &Host, queues: std::ops::Range<u8>) {
    for queue in queues.clone() {
        host.publish(0, Cancel::all(queue).packet());
    }
    for _ in 0..10 {
        run_a_while(host);
    }
    assert_eq!((host.read_index(0), host.failure(0)), (host.published(0), None));
    for queue in queues.map(usize::from) {
        assert_eq!(host.read_index(queue), host.published(queue));
    }
}

fn works_after_a_reset(host: &Host) {
    let tiles = TileRange { first: TileId::new(Col(0), Row(1)), cols: 50, rows: 8 };
    host.submit(0, InitializeDevice.packet());
    assert_eq!(host.run(0, InitializeSegment { tiles }.packet()), OK);
    host.loop_back();
    host.echoes(0, 0);
    host.echoes(0, 1);
}

#[test]
fn random_packets_stay_inside_their_heap() {
    for seed in 0..std::env::var("AIE_SEEDS").map_or(8, |seeds| seeds.parse().unwrap()) {
        let (host, mut noise) = (Host::new(), Noise::new(seed));
        host.loop_back();
        let around = pattern(GUARD + ARENA_BYTES as usize + GUARD);
        host.board.dram().write(ARENA as usize - GUARD, &around).unwrap();
        let (base, size) = (DeviceAddr(bram::DRAM_BASE.0 + ARENA), Bytes(ARENA_BYTES));
        (2..6).for_each(|queue| _ = host.publish(queue, SetHeap { base, size }.packet()));
        host.settle();

        for _ in 0..25 {
            for _ in 0..40 {
                let mut packet = noise.packet();
                // Queue 0 is the one that cleans up.
                if packet.0[0] >> 16 == u64::from(Cancel::FUNCTION) && packet.0[2] == 0 {
                    packet.0[2] = 5;
                }
                host.publish(2 + noise.below(4) as usize, packet);
            }
            run_a_while(&host);
            drain(&host, 2..6);
        }

        let mut after = vec![0; around.len()];
        host.board.dram().read(ARENA as usize - GUARD, &mut after).unwrap();
        let (inside, rest) = (GUARD..around.len() - GUARD, around.len() - GUARD..);
        assert!(after[..GUARD] == around[..GUARD] && after[rest.clone()] == around[rest], "{seed}");
        assert!(after[inside.clone()] != around[inside]);
        works_after_a_reset(&host);
    }
}

#[test]
fn corrupt_streams_and_tables_end_with_a_status() {
    let (host, mut noise) = (Host::new(), Noise::new(0));
    let streams = [Version::Original, Version::Compact].map(|version| {
        record(version, |bus| {
            bus.write(register(2, 0, 0x3_F00C), 1 << 31).unwrap();
            bus.write_block(register(2, 1, 0x1_D000), &[5; 7]).unwrap();
            bus.write_masked(register(3, 2, 0x1_DE00), 1, 1).unwrap();
            bus.poll(register(3, 2, 0), 0, 0, &mut NoWait).unwrap();
        })
    });
    let table = host.table(&[(register(2, 0, 0x1_F000), &[0; 8]), (register(3, 1, 0), &[1; 64])]);
    let table = host.download(table, 48 + 72);

    let (mut passed, mut refused) = (0, 0);
    for round in 0..600 {
        let mut bytes = streams.get(round % 3).unwrap_or(&table).clone();
        let packet = if round % 3 < 2 {
            noise.corrupt(&mut bytes);
            host.transaction(&bytes, noise.below(4) as u8)
        } else {
            noise.corrupt(&mut bytes[..48]);
            Airbin { table: host.upload(&bytes), column: Col(2) }.packet()
        };
        let signal = host.submit(1, packet);
        run_a_while(&host);
        if host.status(signal).is_none() {
            drain(&host, 1..2);
        }
        *(if host.status(signal) == OK { &mut passed } else { &mut refused }) += 1;
    }
    assert!(passed > 50 && refused > 50, "{passed} passed and {refused} were refused");
    works_after_a_reset(&host);
}
