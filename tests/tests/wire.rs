//! A host written from the vendor's protocol alone, against `aie serve` in another process.
//!
//! It uses raw offsets and none of our crates, so it fails if they drift from the protocol together.

#![cfg(unix)]
#![allow(unsafe_code)]

use std::fs::File;
use std::sync::atomic::{Ordering, fence};
use std::time::{Duration, Instant};

use aie_tests::{Server, words};
use memmap2::MmapRaw;

const WORDS: usize = 512;
const BYTES: u64 = 4 * WORDS as u64;
const SIGNAL: usize = 0x1000;
const INPUT: usize = 0x1_0000;
const OUTPUT: usize = 0x2_0000;
const SHIM: u64 = 2 << 23;
const TILE: u64 = SHIM | 1 << 18;
const ENABLE: u32 = 1 << 31;
/// What vendor hosts leave in the fields that they do not use.
const JUNK: u64 = 0xDEAD_BEEF_DEAD_BEEF;

struct Bar(MmapRaw);

impl Bar {
    fn open(server: &Server, name: &str) -> Self {
        let file = File::options().read(true).write(true).open(server.dir().join(name)).unwrap();
        Self(MmapRaw::map_raw(&file).unwrap())
    }

    fn place<T>(&self, offset: usize) -> *mut T {
        assert!(offset + size_of::<T>() <= self.0.len() && offset.is_multiple_of(size_of::<T>()));
        fence(Ordering::SeqCst);
        self.0.as_mut_ptr().wrapping_add(offset).cast()
    }

    fn get<T: Into<u64>>(&self, offset: usize) -> T {
        // SAFETY: the place is mapped and aligned, and `T` is an integer.
        unsafe { self.place::<T>(offset).read_volatile() }
    }

    fn set<T: Into<u64>>(&self, offset: usize, value: T) {
        // SAFETY: the place is mapped and aligned.
        unsafe { self.place::<T>(offset).write_volatile(value) }
    }
}

fn until(what: &str, mut is_true: impl FnMut() -> bool) {
    let started = Instant::now();
    while !is_true() {
        assert!(started.elapsed() < Duration::from_secs(30), "timed out waiting for {what}");
        std::thread::sleep(Duration::from_micros(100));
    }
}

struct Host {
    dram: Bar,
    bram: Bar,
    server: Server,
}

impl Host {
    fn open(board: &'static str) -> Self {
        let server = Server::start(board);
        let (dram, bram) = (Bar::open(&server, "resource0"), Bar::open(&server, "resource2"));
        assert_eq!((dram.0.len(), bram.0.len()), (8 << 30, 1 << 20));
        assert_eq!([0, 4, 8].map(|at| bram.get::<u32>(at)), [1, 7, 64]);
        let host = Self { dram, bram, server };
        host.bram.set(0x38, host.address(0));
        host.bram.set(0x2000 + 24, 64u32);
        host
    }

    fn address(&self, offset: usize) -> u64 {
        self.dram.0.as_ptr() as u64 + offset as u64
    }

    /// Writes a packet header first, as the vendor's hosts do, and returns its slot.
    fn submit(&self, queue: usize, function: u64, args: [u64; 4], completion: u64) -> usize {
        let descriptor = 0x1000 + 0x1000 * queue;
        let index: u64 = self.bram.get(descriptor + 56);
        until("a free slot", || index - self.bram.get::<u64>(descriptor + 128) < 64);
        self.bram.set(descriptor + 56, index + 1);
        let slot = 0x8000 + 0x1000 * queue + 64 * (index % 64) as usize;
        let [a, b, c, d] = args;
        let packet = [JUNK << 32 | function << 16 | 4, JUNK, a, b, c, d, JUNK, completion];
        packet.into_iter().enumerate().for_each(|(n, word)| self.bram.set(slot + 8 * n, word));
        self.bram.set(0x1_6000 + 0x1000 * queue, index);
        slot
    }

    /// Runs packets on queue 1 under one signal, and returns the last one's reply.
    fn run(&self, packets: &[(u64, [u64; 4])]) -> u64 {
        self.dram.set(SIGNAL + 8, packets.len() as u64);
        let signal = self.address(SIGNAL);
        let slots: Vec<_> = packets.iter().map(|p| self.submit(1, p.0, p.1, signal)).collect();
        until("the signal", || self.dram.get::<u64>(SIGNAL + 8) == 0);
        assert!(slots.iter().all(|&slot| self.bram.get::<u32>(slot) == 1));
        self.bram.get(slots[slots.len() - 1] + 8)
    }

    fn register(&self, function: u64, address: u64, value: u32) -> u64 {
        let slot =
            self.submit(0, function, [address, JUNK << 32 | u64::from(value), JUNK, JUNK], 1);
        until("a register packet", || self.bram.get::<u64>(slot + 56) == 0);
        self.bram.get(slot + 32)
    }

    fn write(&self, address: u64, values: &[u32]) {
        for (n, &value) in values.iter().enumerate() {
            self.register(0x52, address + 4 * n as u64, value);
        }
    }

    fn read(&self, address: u64) -> u64 {
        self.register(0x51, address, 0)
    }

    /// From the shim's MM2S 0 into the memory of the tile above it, and back to its S2MM 0.
    fn program_tiles(&self) {
        self.run(&[
            (0x10, [JUNK; 4]),
            (0x11, [1 << 48 | 1 << 40 | 2 << 32 | 1 << 24, 0, JUNK, JUNK]),
        ]);
        self.write(SHIM + 0x1_F000, &[1 << 10, 1 << 4]);
        // Master register, slave register and that slave's number.
        for (master, slave, number) in [
            (SHIM + 0x3_F034, SHIM + 0x3_F118, 6),
            (TILE + 0x3_F008, TILE + 0x3_F11C, 7),
            (TILE + 0x3_F01C, TILE + 0x3_F108, 2),
            (SHIM + 0x3_F014, SHIM + 0x3_F13C, 15),
        ] {
            self.write(master, &[ENABLE | number]);
            self.write(slave, &[ENABLE]);
        }
        // Descriptor 0 fills the buffer when lock 0 holds 0, and 1 drains it when it holds 1.
        for n in [0, 1] {
            let locks = 0b101_101 << 16 | n << 17 | (1 - n) << 20;
            let control = ENABLE | 1 << 17 | n << 13 | (WORDS as u32 - 1);
            let descriptor = [locks | 0x400, 0, 0x00FF_0001, 0xFFFF_0100, 0, 0, control];
            self.write(TILE + 0x1_D000 + 0x20 * u64::from(n), &descriptor);
            self.write(TILE + 0x1_DE00 + 0x10 * u64::from(n), &[1, n]);
        }
    }

    fn fill_input(&self, seed: u64) -> Vec<u32> {
        let data = words(seed, WORDS);
        data.iter().enumerate().for_each(|(n, &word)| self.dram.set(INPUT + 4 * n, word));
        data
    }

    fn output(&self) -> Vec<u32> {
        (0..WORDS).map(|n| self.dram.get(OUTPUT + 4 * n)).collect()
    }

    fn moves_data_by_packet(&self, seed: u64) {
        let data = self.fill_input(seed);
        let (channel, once) = (2 << 32 | 2 << 16, 1 << 32 | 1);
        let send = [1 << 60 | channel, self.address(INPUT), 1 << 32 | BYTES, once];
        // Four rows, of which the middle two change places.
        let (row, output) = (BYTES / 4, self.address(OUTPUT));
        let receive = [channel, output, (2 * row) << 48 | 2 << 32 | row, 1 << 32 | row << 16 | 2];
        self.run(&[(0x103, send), (0x103, receive)]);

        let rows: Vec<_> = data.chunks(WORDS / 4).collect();
        assert_eq!(self.output(), [rows[0], rows[2], rows[1], rows[3]].concat());
        assert_eq!(self.read(TILE + 0x1000 + 4), u64::from(data[1]));
    }

    fn moves_data_by_its_own_descriptors(&self, seed: u64) {
        let data = self.fill_input(seed);
        for (offset, descriptor, channel) in [(OUTPUT, 5, 0x1_D140), (INPUT, 13, 0x1_D150)] {
            let address = self.run(&[(0x54, [self.address(offset), JUNK, JUNK, JUNK])]);
            assert_eq!(address, 0x8_0000_0000 + offset as u64);
            let fields = [address as u32, WORDS as u32, (address >> 32 << 16) as u32 | 1, 0x410, 0];
            self.write(SHIM + 0x1_D000 + 0x14 * u64::from(descriptor), &fields);
            self.write(SHIM + channel, &[1, descriptor]);
        }
        until("S2MM 0 to be idle", || self.read(SHIM + 0x1_D160) & (7 << 6 | 3) == 0);
        assert_eq!(self.output(), data);
    }
}

#[test]
fn a_vendor_host_programs_tiles_and_moves_data_both_ways() {
    for board in ["virtual:vck5000", "virtual:vck5000,stock"] {
        let mut host = Host::open(board);
        host.program_tiles();
        for seed in 0..3 {
            host.moves_data_by_packet(seed);
            host.moves_data_by_its_own_descriptors(seed + 10);
        }
        assert_eq!(host.dram.get::<u32>(SIGNAL + 28), 0);

        assert!(host.server.end("TERM").success());
        assert_eq!(host.bram.get::<u32>(0), u32::MAX);
    }
}
