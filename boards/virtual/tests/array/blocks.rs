//! The address map, and the blocks outside the array.

use aie_hal::bus::BusError;
use aie_hal::tile::{InitOptions, Npi, Port};
use aie_hal::wait::NoWait;
use aie_hal::{Col, DeviceAddr, RegAddr};
use aie_virtual::Cause;
use aie_virtual::internal::{Platform, PlatformError};

use crate::rig::{DRAM, MM2S, OUTPUT, Rig, at, data};

const CDMA: u64 = 0xA400_0000;
const NPI: u64 = 0xF70A_0000;
const ARRAY: u64 = 0x200_0000_0000;
const PL_DMA: u64 = 0x201_8000_0000;
const TILE_7_2: u64 = ARRAY | 7 << 23 | 2 << 18;

fn write(rig: &Rig, base: u64, registers: &[(u64, u32)]) {
    for &(offset, value) in registers {
        rig.platform().write(DeviceAddr(base + offset), value).unwrap();
    }
}

fn write_pair(rig: &Rig, register: u64, value: u64) {
    write(rig, register, &[(0, value as u32), (4, (value >> 32) as u32)]);
}

fn read(rig: &Rig, address: u64) -> u32 {
    rig.platform().read(DeviceAddr(address)).unwrap()
}

#[test]
fn addresses_outside_every_block_are_refused() {
    let mut platform = Platform::vck5000();
    for address in
        [0, CDMA + 2, ARRAY + 1, ARRAY + (50 << 23), ARRAY + (9 << 18), u64::MAX].map(DeviceAddr)
    {
        assert_eq!(platform.read(address), Err(PlatformError::NoRegister(address)));
        assert_eq!(platform.write(address, 1), Err(PlatformError::NoRegister(address)));
    }
    let last_word = RegAddr(49 << 23 | 8 << 18 | 0x3_FFFC);
    let past_it = BusError::BadAddress(RegAddr(last_word.0 + 4));
    assert_eq!(platform.array_write_block(last_word, &[1, 2]), Err(past_it));
}

#[test]
fn a_block_runs_on_from_memory_into_registers() {
    let (mut platform, words, mut back) =
        (crate::rig::vck5000_without_bus_errors(), data(1, 8), [0; 8]);
    for start in [0x7FF0, 0x1_FFF0, 0x2_3FF0].map(|offset| RegAddr(1 << 18 | offset)) {
        platform.array_write_block(start, &words).unwrap();
        platform.array_read_block(start, &mut back).unwrap();
        assert_eq!(back[..], words);
        assert_eq!(platform.array_read(RegAddr(start.0 + 16)), Ok(words[4]));
    }
    assert_eq!(platform.array_read(RegAddr(1 << 23 | 1 << 18)), Ok(0));
}

fn copy(rig: &Rig, source: u64, destination: u64, bytes: u32) -> u32 {
    write_pair(rig, CDMA + 0x18, source);
    write_pair(rig, CDMA + 0x20, destination);
    write(rig, CDMA, &[(0x28, bytes)]);
    assert_eq!(read(rig, CDMA + 4) & 2, 0, "busy until the model runs");
    rig.settle();
    read(rig, CDMA + 4) & 0x772
}

#[test]
fn the_cdma_copies_into_and_out_of_the_array() {
    let (rig, words) = (Rig::vck5000(), data(2, 0x2000));
    rig.write_dram(0, &words);
    assert_eq!(copy(&rig, DRAM, TILE_7_2, 0x8000), 2);
    assert_eq!(copy(&rig, TILE_7_2, DRAM + OUTPUT as u64, 0x8000), 2);
    assert_eq!(rig.read_memory(at(7, 2), 0, 0x2000), words);
    assert_eq!(rig.received(0x2000), words);
}

#[test]
fn the_cdma_refuses_bad_addresses_until_it_is_reset() {
    let rig = Rig::vck5000();
    for (source, destination, status, fault) in
        [(DRAM + 2, DRAM + 64, 0x12, DRAM + 2), (DRAM, 64, 0x42, 64)]
    {
        assert_eq!(copy(&rig, source, destination, 16), status);
        let cause = rig.platform().take_incidents().remove(0).cause;
        assert!(matches!(cause, Cause::TransferRefused { address, .. } if address.0 == fault));
        write(&rig, CDMA, &[(0, 4)]);
        assert_eq!(copy(&rig, DRAM, DRAM + 64, 15), 2);
    }
}

#[test]
fn the_cdma_walks_a_chain_to_its_tail_and_resumes_from_there() {
    let (rig, words) = (Rig::vck5000(), data(3, 12));
    let descriptor = |n: u64| DRAM + 0x1000 + 64 * (n % 3);
    rig.write_dram(0, &words);
    for n in 0..3 {
        let fields = [descriptor(n + 1), DRAM + 16 * n, TILE_7_2 + 16 * n, 16];
        rig.write_dram(
            (descriptor(n) - DRAM) as usize,
            fields.map(|f| [f as u32, (f >> 32) as u32]).as_flattened(),
        );
    }
    write(&rig, CDMA, &[(0, 8)]);
    write_pair(&rig, CDMA + 8, descriptor(0));
    for (tail, copied, status) in [(1, 8, 2), (2, 12, 2), (0, 12, 0x102)] {
        write_pair(&rig, CDMA + 0x10, descriptor(tail));
        rig.settle();
        assert_eq!(rig.read_memory(at(7, 2), 0, copied + 1), [&words[..copied], &[0]].concat());
        assert_eq!(read(&rig, CDMA + 4) & 0x772, status);
    }
    assert_eq!(rig.read_dram(0x1000 + 28, 1), [1 << 31]);
}

#[test]
fn the_pl_dma_streams_through_column_24_until_the_packet_ends() {
    let (rig, words) = (Rig::vck5000(), data(4, 5000));
    rig.connect(at(24, 0), Port::south(0), Port::north(0));
    rig.connect(at(24, 1), Port::south(0), Port::south(1));
    rig.connect(at(24, 0), Port::north(1), Port::south(0));
    rig.write_dram(0, &words);
    assert_eq!(read(&rig, PL_DMA + 4), 1, "halted");
    for (channel, address, bytes) in
        [(PL_DMA, DRAM, 20_000), (PL_DMA + 0x30, DRAM + OUTPUT as u64, 30_000)]
    {
        write(&rig, channel, &[(0, 1)]);
        write_pair(&rig, channel + 0x18, address);
        write(&rig, channel, &[(0x28, bytes)]);
        assert_eq!(read(&rig, channel + 4), 0, "busy");
    }
    assert_eq!(rig.received(5000), words);
    assert_eq!(
        [0x04, 0x34, 0x58].map(|offset| read(&rig, PL_DMA + offset)),
        [0x1002, 0x1002, 20_000]
    );
}

/// The vendor firmware's sequence.
fn pulse_reset(rig: &Rig, key: u32, line: u32) {
    let writes =
        [(0xC, key), (0, line), (4, line | 0x3_81B1), (0, line), (4, 0x3_81B1), (0xC, 0x1234_1234)];
    write(rig, NPI, &writes);
}

#[test]
fn the_npi_resets_enabled_shims_or_the_whole_array() {
    const KEY: u32 = 0xF9E8_D7C6;
    let rig = Rig::vck5000();
    for (col, enabled) in [(2, true), (3, false)] {
        rig.array.shim(Col(col)).unwrap().set_reset_enabled(enabled).unwrap();
        rig.send(col, &[1]);
    }
    rig.ping_pong(at(2, 1), 8);
    let idle = || [at(2, 0), at(3, 0), at(2, 1)].map(|tile| rig.status(tile, MM2S).is_idle());
    pulse_reset(&rig, 0, 1 << 26);
    assert_eq!(idle(), [false; 3], "the NPI was locked");
    pulse_reset(&rig, KEY, 1 << 27);
    assert_eq!(idle(), [true, false, false]);
    pulse_reset(&rig, KEY, 1 << 26);
    assert_eq!(idle(), [true; 3]);
}

/// The NPI of a platform that has one; an NPU's is its firmware's business.
struct PlatformNpi<'a>(&'a Rig);

impl Npi for PlatformNpi<'_> {
    fn write_npi(&self, offset: u32, value: u32) {
        _ = self.0.platform().write(DeviceAddr(NPI + u64::from(offset)), value);
    }

    fn read_npi(&self, offset: u32) -> u32 {
        self.0.platform().read(DeviceAddr(NPI + u64::from(offset))).unwrap_or(0)
    }
}

#[test]
fn the_hals_start_up_sequence_leaves_a_clean_working_array() {
    for rig in [Rig::vck5000(), Rig::npu1()] {
        for row in [1, 2] {
            rig.poke(at(2, row), 0x7FFC, 1);
        }
        rig.poke(at(2, 2), 0x2_3FFC, 1);
        let mut options = InitOptions::default();
        options.zero_memory = true;
        rig.array.initialize(PlatformNpi(&rig), options, NoWait).unwrap();
        let left = [(1, 0x7FFC), (2, 0x7FFC), (2, 0x2_3FFC)]
            .map(|(row, offset)| rig.peek(at(2, row), offset));
        assert_eq!(left, [0; 3]);

        rig.route_up(at(2, 2), Port::south(0));
        rig.route_down(at(2, 1), Port::north(0));
        rig.send(2, &[4, 5]);
        rig.expect(2, 2);
        assert_eq!((rig.received(2), rig.causes()), (vec![4, 5], vec![]));
    }
}
