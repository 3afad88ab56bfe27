//! No register access may panic or hang the model.

use aie_hal::{DeviceAddr, TileId};
use aie_virtual::Kernel;
use aie_virtual::internal::RecordKind;

use crate::rig::{DRAM, MM2S, Rig, S2MM, at};

struct Random(u64);

impl Random {
    fn below(&mut self, limit: u64) -> u32 {
        self.0 =
            self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        ((self.0 >> 32) % limit) as u32
    }

    fn word(&mut self) -> u32 {
        self.below(1 << 32)
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u64) as usize]
    }

    /// Few enough bits for the value to mean something now and then.
    fn value(&mut self) -> u32 {
        let sparse = self.word() & self.word() & self.word();
        let choices =
            [0, 1, u32::MAX, self.below(32), self.word(), sparse, sparse | 1 << 31 | 1 << 25];
        self.pick(&choices)
    }
}

/// The start and the words of each block of registers, by generation and row.
fn blocks(aie2: bool, row: u8) -> &'static [(u32, u64)] {
    match (aie2, row) {
        (false, 0) => &[(0x1D000, 90), (0x1D140, 10), (0x14000, 512), (0x1F000, 2)],
        (false, _) => &[(0x1D000, 128), (0x1DE00, 8), (0x1E000, 512), (0x32000, 8)],
        (true, 0) => &[(0x1D000, 128), (0x1D200, 16), (0x40000, 4096), (0x1F000, 2)],
        (true, 1) => &[(0xA0000, 384), (0xA0600, 48), (0xD0000, 16384), (0xC0000, 256)],
        (true, _) => &[(0x1D000, 128), (0x1DE00, 8), (0x40000, 4096), (0x32000, 8), (0x36060, 1)],
    }
}

/// Makes random accesses to a corner of the array, and returns how many transfers finished.
fn abuse(rig: &Rig, aie2: bool, seed: u64) -> usize {
    let mut random = Random(seed);
    let echo = Kernel::new(|core| async move {
        loop {
            let (word, last) = core.get(0).await?;
            core.put(0, word, last).await?;
        }
    });
    rig.platform().attach(at(2, 2), echo).unwrap();
    rig.platform().start_trace(10_000);
    match seed % 4 {
        1 | 2 => rig.platform().start_profile(),
        3 => rig.platform().set_seed(seed),
        _ => {}
    }
    let span = rig.array.description().tile_span().0;
    for step in 0..4000 {
        let tile: TileId = at(random.pick(&[2, 3]), random.below(3) as u8);
        let switch = if aie2 && tile.row.0 == 1 { 0xB0000 } else { 0x3F000 };
        let (start, words) = random.pick(blocks(aie2, tile.row.0));
        let (port, mode) = (4 * random.below(24), random.pick(&[0, 2 << 30, 2 << 30, 3 << 30]));
        match random.below(12) {
            0 => rig.poke(tile, 4 * random.below(span / 4), random.value()),
            1 => rig.poke(
                tile,
                switch + port,
                mode | random.pick(&[0x78, 0xF9, 0, 1, 2, 3, 5, 6, 7, 13, 17]),
            ),
            2 => rig.poke(tile, switch + 0x100 + port, mode),
            3 => rig.poke(tile, switch + 0x200 + 4 * port, 0x100 | random.below(2)),
            4 => drop(rig.peek(tile, start + 4 * random.below(words))),
            5 => drop((rig.owed(tile, MM2S), rig.owed(tile, S2MM))),
            6 => {
                let (words, slot) = (1 + random.below(40) as usize, random.below(16) as u8);
                let own = if aie2 && tile.row.0 == 1 { 0x8_0000 } else { 0 };
                let mut descriptor = if tile.row.0 == 0 {
                    crate::rig::external(0, words)
                } else {
                    crate::rig::local(own, words)
                };
                descriptor.next = random.pick(&[None, None, Some(slot)]);
                rig.describe(tile, slot, descriptor);
            }
            7 if !aie2 => {
                let block = random.pick(&[0xA400_0000, 0x201_8000_0000]);
                let value = [random.value(), (DRAM >> 32) as u32, 0x200];
                let address = DeviceAddr(block + 4 * u64::from(random.below(24)));
                rig.platform().write(address, random.pick(&value)).unwrap();
                rig.platform().read(address).unwrap();
            }
            8 => {
                let channel = rig.tile(tile).channel(random.pick(&[MM2S, S2MM])).unwrap();
                // Not every kind of tile has these bits.
                _ = [channel.set_reset(true), channel.set_reset(false), channel.enable()];
                channel.push_unchecked(random.below(16) as u8).unwrap();
            }
            // Timers, counters, trace units and debug registers, with events that do occur.
            9 if seed % 4 == 2 => {
                let base = random.pick(&[
                    0x1_1000, 0x1_4000, 0x1_4100, 0x3_1000, 0x3_1500, 0x3_2000, 0x3_4000, 0x9_4000,
                ]);
                let offset =
                    base % span as u32 + random.pick(&[0, 8, 0x10, 0x18, 0x20, 0xD0, 0xE0, 0xF8]);
                let events = [(); 4].map(|()| random.pick(&[0, 1, 23, 26, 75, 107, 126, 127]));
                rig.poke(tile, offset, u32::from_le_bytes(events));
                rig.peek(tile, offset);
            }
            _ => rig.poke(tile, start + 4 * random.below(words), random.value()),
        }
        if step % 100 == 0 {
            rig.run_once();
        }
    }
    assert!(rig.platform().incidents().len() <= 256);
    assert!(rig.platform().stop_profile().to_string().contains("cycles"));
    let trace = rig.platform().stop_trace();
    trace
        .events
        .iter()
        .filter(|event| matches!(event.kind, RecordKind::TransferFinished { words: 1.., .. }))
        .count()
}

#[test]
fn random_accesses_neither_panic_nor_hang() {
    let seeds = std::env::var("AIE_SEEDS").map_or(8, |seeds| seeds.parse().unwrap());
    for (new, aie2) in [(Rig::vck5000 as fn() -> Rig, false), (Rig::npu1, true)] {
        let transfers: usize = (0..seeds).map(|seed| abuse(&new(), aie2, seed)).sum();
        assert!(transfers > 0, "the accesses never made data move");
    }
}
