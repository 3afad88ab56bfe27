//! Noise as packets, streams, register writes and core programs, each followed by a reset.
//!
//! The board's own tests aim noise at each of these alone. Here it goes through the runtime, which
//! must then get the board back.

use aie_hal::aql::Packet;
use aie_hal::aql::command::{Command, Transaction};
use aie_hal::bus::Bus;
use aie_hal::tile::Description;
use aie_hal::txn::{Recorder, Target, Version};
use aie_hal::{Bytes, Col, RegAddr, Row, TileId};
use aie_isa::Generation;
use aie_runtime::{Buffer, Device, Error};
use aie_tests::Loop;

use crate::{Random, size};

const ARENA: usize = 1 << 20;
/// Lengths and offsets stay below this, unless they are absurd.
const NEAR: usize = ARENA / 64;
const COLUMNS: [u8; 2] = [2, 3];

struct Vandal<'a> {
    device: &'a Device,
    arena: &'a Buffer<u8>,
    /// Memory of this process that the board was never given.
    private: &'a [u8],
    random: Random,
}

impl Vandal<'_> {
    fn tile(&mut self, first_row: usize) -> TileId {
        TileId::new(Col(self.random.pick(&COLUMNS)), Row((first_row + self.random.below(3)) as u8))
    }

    fn operand(&mut self) -> u64 {
        let offset = self.random.below(NEAR) as u64 & self.random.pick(&[!63, !63, !3, !0]);
        let choices = [
            offset % 8,
            offset,
            self.arena.host_address().0 + offset,
            self.arena.host_address().0 + offset,
            self.arena.device_address().unwrap().0 + offset,
            self.private.as_ptr() as u64 + offset,
            self.random.word() & 0x1003_0303_0303_0303 | 1 << 48,
            u64::MAX - offset,
            self.random.word(),
        ];
        self.random.pick(&choices)
    }

    /// The runtime refuses some packets, and that is as good as the firmware's refusal.
    fn dispatch(&mut self, packet: Packet) {
        match self.device.new_queue().dispatch(&[packet], &[]) {
            Ok(event) => drop(event.poll()),
            Err(refusal) => assert!(matches!(refusal, Error::Invalid(_)), "{refusal}"),
        }
    }

    fn packets(&mut self) {
        for _ in 0..50 {
            let mut words = [(); 8].map(|()| self.operand());
            let group = self.random.pick(&[0x10, 0x20, 0x30, 0x50, 0x100, 0x200, 0x210, 0x220]);
            let function = group + self.random.below(6) as u64;
            let any = self.random.word();
            words[0] = self.random.pick(&[4, 4, 4, 0x104, 3, 5, any]) | function << 16;
            self.dispatch(Packet(words));
        }
    }

    /// Mostly in the blocks that hold the DMA, the locks, the core and the switch.
    fn write(&mut self) -> (RegAddr, u32) {
        let blocks = [
            (0, 1 << 16),
            (0x1_D000, 128),
            (0x1_D140, 8),
            (0x1_DE00, 8),
            (0x1_E000, 512),
            (0x1_F000, 2),
            (0x3_2000, 8),
            (0x3_6040, 4),
            (0x3_F000, 28),
            (0x3_F100, 28),
            (0x3_F200, 104),
        ];
        let ((start, words), tile) = (self.random.pick(&blocks), self.tile(0));
        let address =
            Description::XCVC1902.address(tile, start + 4 * self.random.below(words) as u32);
        let [a, b, c] = [(); 3].map(|()| self.random.word() as u32);
        (address.unwrap(), self.random.pick(&[0, 1, a, a % 16, a & b & c, (a % 16) | (1 << 31)]))
    }

    fn registers(&mut self) {
        for _ in 0..150 {
            let (address, value) = self.write();
            self.device.registers().write(address, value).unwrap();
        }
    }

    fn streams(&mut self) {
        for nth in 0..8 {
            let version = self.random.pick(&[Version::Original, Version::Compact]);
            let recorder = Recorder::new(Vec::new(), version, Target::XCVC1902);
            for _ in 0..20 {
                let (address, value) = self.write();
                recorder.write(address, value).unwrap();
                recorder.write_masked(address, self.random.word() as u32, !value).unwrap();
            }
            let mut stream = recorder.finish().unwrap();
            let (at, len) = (self.random.below(stream.len()), self.random.pick(&[0, 1, 4, 400]));
            stream
                .iter_mut()
                .skip(at)
                .zip(self.random.bytes(len))
                .for_each(|(byte, new)| *byte = new);
            let place = self.arena.slice(nth * NEAR..).unwrap();
            place.write(0, &stream).unwrap();
            let (stream, length) = (place.host_address(), Bytes(stream.len() as u64));
            self.dispatch(Transaction { stream, length, column: Col(0) }.packet());
        }
    }

    /// Bundles that decode, or the core would stop at the first.
    fn programs(&mut self) {
        for _ in 0..3 {
            let mut code = Vec::new();
            while code.len() < 256 {
                let bytes = self.random.bytes(16);
                let len =
                    aie_isa::decode(Generation::Aie1, &bytes).map_or(0, |bundle| bundle.size());
                code.extend(&bytes[..len]);
            }
            code.extend(self.random.bytes(64));
            let tile = self.tile(1);
            let loaded = self.device.configure(|array| {
                array.tile(tile)?.core()?.stop()?;
                array.tile(tile)?.program_memory()?.write(Bytes(0), &code[..320])?;
                Ok(array.tile(tile)?.core()?.start()?)
            });
            loaded.unwrap();
        }
    }
}

fn survives(name: &str, rounds: u64, abuse: impl Fn(&mut Vandal<'_>)) {
    let (device, private) = (Device::open(name).unwrap(), vec![0x5A; ARENA]);
    let (board, arena) = (device.virtual_board().unwrap(), device.pool().zeroed(ARENA).unwrap());
    let idle = device.pool().stats().used;
    for round in 0..rounds {
        // Shown if the round fails.
        println!("{name}, round {round}");
        let tiles = COLUMNS.map(|col| Loop::new(&device, col, 2));
        abuse(&mut Vandal {
            device: &device,
            arena: &arena,
            private: &private,
            random: Random::new(round),
        });
        (0..8).for_each(|_| _ = board.run());

        device.reset().unwrap();
        board.take_incidents();
        tiles.iter().for_each(|tiles| tiles.assert_works(round));
        assert_eq!(board.take_incidents(), []);
        assert_eq!(device.pool().stats().used, idle);
    }
    assert!(private.iter().all(|&byte| byte == 0x5A));
}

#[test]
fn packets() {
    survives("virtual:vck5000,host-window", size(10, 3000), |vandal| vandal.packets());
}

#[test]
fn transaction_streams() {
    survives("virtual:vck5000", size(5, 2000), |vandal| vandal.streams());
}

#[test]
fn register_writes() {
    for name in ["virtual:vck5000", "virtual:vck5000,stock"] {
        survives(name, size(5, 1500), |vandal| vandal.registers());
    }
}

#[test]
fn core_programs() {
    survives("virtual:vck5000", size(4, 1000), |vandal| vandal.programs());
}

#[test]
fn all_of_them_at_once() {
    survives("virtual:vck5000", size(2, 1000), |vandal| {
        vandal.programs();
        vandal.registers();
        vandal.streams();
        vandal.packets();
    });
}
