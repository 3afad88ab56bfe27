//! Programs that we assemble, run on the array and watched through the tile's register map.

mod aie1;
mod aie2_multiply;
mod aie2_scalar;
mod aie2_vector;
mod aie2p;
mod aie2p_float;
mod misuse;
mod pipeline;
mod random;
mod stops;

use aie_hal::mem::View;
use aie_hal::{DeviceAddr, RegAddr};
use aie_isa::{Generation, Object, assemble_unchecked};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::chain::Routine;
use super::file::File;
use super::step::{Action, Step};
use crate::array::Arena;
use crate::{Platform, SystemMemory};

const CONTROL: u32 = 0x3_2000;
const STATUS: u32 = 0x3_2004;
const ENABLE_EVENTS: u32 = 0x3_2008;
const PROGRAM: u32 = 0x2_0000;
const DONE: u32 = 1 << 20;
const ERROR_HALT: u32 = 1 << 19;
const DISABLE_ON_EVENT_0: u32 = 33 << 8;

struct NoMemory;

impl SystemMemory for NoMemory {
    fn view(&self, _: DeviceAddr, _: usize) -> Option<View<'_>> {
        None
    }
}

/// An array, and the tile that is being looked at.
struct Rig {
    isa: Generation,
    platform: Platform,
    tile: (u32, u32),
    module: Option<Object>,
}

impl Rig {
    /// At a tile whose own memory is where the assembler puts data.
    fn empty(isa: Generation) -> Self {
        let platform = match isa {
            Generation::Aie1 => Platform::vck5000(),
            Generation::Aie2 => Platform::npu1(),
            Generation::Aie2p => Platform::npu2(),
        };
        Self { isa, platform, tile: (2, 3), module: None }
    }

    /// A core that has started, and is held just before `source` so that registers can be set.
    fn new(isa: Generation, source: &str) -> Self {
        let mut rig = Self::empty(isa);
        rig.prepare(source);
        rig
    }

    fn prepare(&mut self, source: &str) -> &mut Self {
        self.load(&format!(".raw\nevent #0\n.endraw\n{source}\n.text\ndone"));
        self.write(ENABLE_EVENTS, DISABLE_ON_EVENT_0).run()
    }

    fn at(&mut self, col: u32, row: u32) -> &mut Self {
        self.tile = (col, row);
        self
    }

    fn address(&self, offset: u32) -> RegAddr {
        let row_shift = if self.isa == Generation::Aie1 { 18 } else { 20 };
        RegAddr(self.tile.0 << (row_shift + 5) | self.tile.1 << row_shift | offset)
    }

    fn read(&mut self, offset: u32) -> u32 {
        self.platform.array_read(self.address(offset)).unwrap()
    }

    fn write(&mut self, offset: u32, value: u32) -> &mut Self {
        self.platform.array_write(self.address(offset), value).unwrap();
        self
    }

    fn read_value<T: FromBytes>(&mut self, offset: u32) -> T {
        let offsets = (offset..offset + size_of::<T>() as u32).step_by(4);
        let words: Vec<u32> = offsets.map(|offset| self.read(offset)).collect();
        T::read_from_prefix(words.as_bytes()).unwrap().0
    }

    fn write_bytes(&mut self, offset: u32, bytes: &[u8]) -> &mut Self {
        for (offset, chunk) in (offset..).step_by(4).zip(bytes.chunks(4)) {
            self.write(offset, chunk.iter().rev().fold(0, |word, &b| word << 8 | u32::from(b)));
        }
        self
    }

    /// Resets the core and loads `source`, with its data into the tile's own memory.
    fn load(&mut self, source: &str) -> &mut Self {
        let module = assemble_unchecked(self.isa, source)
            .unwrap_or_else(|error| panic!("{error}\n{source}"));
        self.write(CONTROL, 2).write_bytes(PROGRAM, module.code());
        for section in &module.sections()[1..] {
            let mut bytes = section.bytes.clone();
            bytes.resize(section.size as usize, 0);
            self.write_bytes(section.address & 0x7FFF, &bytes);
        }
        self.module = Some(module);
        self
    }

    fn label(&self, name: &str) -> u32 {
        self.module.as_ref().unwrap().address_of(name).unwrap()
    }

    fn data<T: FromBytes>(&mut self, label: &str) -> T {
        self.read_value(self.label(label) & 0x7FFF)
    }

    /// Enables the core, and runs the array until nothing moves.
    fn run(&mut self) -> &mut Self {
        self.write(CONTROL, 1);
        assert!((0..100).any(|_| !self.platform.run(&NoMemory)), "the array does not settle");
        self
    }

    /// The same, for a program that must reach its end.
    fn finish(&mut self) -> &mut Self {
        assert_ne!(self.run().read(STATUS) & DONE, 0, "{}", self.incidents());
        self
    }

    fn incidents(&self) -> String {
        self.platform.incidents().iter().map(|incident| format!("{incident}\n")).collect()
    }

    /// A register's offset, from AMD's register definitions.
    fn offset(&self, name: &str) -> u32 {
        let prefix = name.trim_end_matches(|c: char| c.is_ascii_digit());
        let (first, stride) = match (self.isa, prefix) {
            (Generation::Aie1, "r") => (0x0, 16),
            (Generation::Aie1, "p") => (0x100, 16),
            (Generation::Aie1, "cl") => (0x180, 32),
            (Generation::Aie1, "ch") => (0x190, 32),
            (Generation::Aie1, "pc") => (0x280, 0),
            (Generation::Aie1, "sp") => (0x2A0, 0),
            (Generation::Aie1, "m") => (0x2C0, 16),
            (Generation::Aie1, "cs") => (0x3C0, 16),
            (Generation::Aie1, "md") => (0x440, 16),
            (Generation::Aie1, "mc") => (0x460, 16),
            (Generation::Aie1, "s") => (0x480, 16),
            (Generation::Aie1, "lc") => (0x520, 0),
            (Generation::Aie1, "wr") => (0x530, 32),
            (Generation::Aie1, "wc") => (0x5B0, 32),
            (Generation::Aie1, "wd") => (0x5F0, 32),
            (Generation::Aie1, "bm") => (0x630, 96),
            (Generation::Aie2p, "dm") => (0x0, 256),
            (Generation::Aie2p, "e") => (0xD00, 16),
            (Generation::Aie2p, "pc") => (0xE00, 0),
            (Generation::Aie2p, "sp") => (0xE20, 0),
            (Generation::Aie2p, "r") => (0x1000, 16),
            (Generation::Aie2p, "m") => (0x1200, 16),
            (Generation::Aie2p, "p") => (0x1400, 16),
            (Generation::Aie2p, "s") => (0x1480, 16),
            (_, "cm") => (0x0, 128),
            (_, "x") => (0x800, 64),
            (_, "r") => (0xC00, 16),
            (_, "m") => (0xE00, 16),
            (_, "dn") => (0xE80, 16),
            (_, "dj") => (0xF00, 16),
            (_, "dc") => (0xF80, 16),
            (_, "p") => (0x1000, 16),
            (_, "s") => (0x1080, 16),
            (_, "pc") => (0x1100, 0),
            (_, "sp") => (0x1120, 0),
            (_, "lc") => (0x1160, 0),
            (_, "cr") => (0x1170, 0),
            (_, "sr") => (0x1180, 0),
            (_, "q") => (0x1200, 16),
            _ => panic!("no register {name}"),
        };
        0x3_0000 + first + stride * name[prefix.len()..].parse().unwrap_or(0)
    }

    fn get<T: FromBytes>(&mut self, register: &str) -> T {
        self.read_value(self.offset(register))
    }

    /// The values of blank-separated scalar registers.
    fn scalars(&mut self, registers: &str) -> Vec<i32> {
        registers.split(' ').map(|name| self.get(name)).collect()
    }

    fn set(&mut self, register: &str, value: impl IntoBytes + Immutable) -> &mut Self {
        self.write_bytes(self.offset(register), value.as_bytes())
    }

    /// Routes the core's output stream to its input stream.
    fn loop_stream_back(&mut self, stream: u32) -> &mut Self {
        self.write(0x3_F000 + 4 * stream, 1 << 31 | stream).write(0x3_F100 + 4 * stream, 1 << 31)
    }
}

/// Runs `routine` on inputs that lie 256 bytes apart in `file`. Gives its result.
fn perform(routine: Routine, parameter: u32, file: &mut File, arena: &mut Arena) -> [u8; 256] {
    let (inputs, outputs) = (std::array::from_fn(|index| 256 * index as u16), [2048; _]);
    let step =
        Step { routine, action: Action::Compute(routine), inputs, outputs, pc: 0, parameter };
    file.set(outputs[0], [0xEE_u8; 256]);
    assert!(step.run_alone(file, arena.whole()));
    file.get(outputs[0])
}

/// Checks rows of a program, r1 and r2 before it, and r3 after it.
fn check_scalars(isa: Generation, cases: &[(&str, i32, i32, i32)]) {
    let mut rig = Rig::empty(isa);
    for &(source, r1, r2, r3) in cases {
        rig.prepare(source).set("r1", r1).set("r2", r2).finish();
        assert_eq!(rig.get::<i32>("r3"), r3, "{source} on {r1} and {r2}");
    }
}

/// Repeatable noise.
struct Noise(u64);

impl Noise {
    fn word(&mut self) -> u32 {
        self.0 =
            self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 32) as u32
    }

    fn value<T: FromBytes>(&mut self) -> T {
        let words: Vec<u32> = (0..size_of::<T>().div_ceil(4)).map(|_| self.word()).collect();
        T::read_from_prefix(words.as_bytes()).unwrap().0
    }
}
