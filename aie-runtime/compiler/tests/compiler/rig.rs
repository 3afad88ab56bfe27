//! One core of the model, which calls a function on buffers in its memory.

use aie_hal::mem::View;
use aie_hal::{DeviceAddr, RegAddr};
use aie_isa::object::{Origin, SectionKind};
use aie_isa::{Generation, Object, assemble};
use aie_virtual::Cause;
use aie_virtual::internal::{Platform, SystemMemory};

const CONTROL: u32 = 0x3_2000;
const STATUS: u32 = 0x3_2004;
const DONE: u32 = 1 << 20;
const PROGRAM: u32 = 0x2_0000;
const COLUMN: u32 = 2;
const ROW: u32 = 3;
/// Where the function goes, after the code that calls it.
const CODE: u32 = 0x300;
/// In the core's memory: a word for how the call ended, the stack, and then the function's data.
const STACK: u32 = 0x40;
const DATA: u32 = 0x1800;

struct NoMemory;

impl SystemMemory for NoMemory {
    fn view(&self, _: DeviceAddr, _: usize) -> Option<View<'_>> {
        None
    }
}

/// What a call came to.
#[derive(Debug)]
pub(crate) struct Outcome {
    pub(crate) has_failed: bool,
    /// Misuse that the model saw, and guesses that it had to make.
    pub(crate) incidents: Vec<Cause>,
}

pub(crate) struct Rig {
    generation: Generation,
    platform: Platform,
}

impl Rig {
    pub(crate) fn new(generation: Generation) -> Self {
        let platform = match generation {
            Generation::Aie1 => Platform::vck5000(),
            Generation::Aie2 => Platform::npu1(),
            Generation::Aie2p => Platform::npu2(),
        };
        Self { generation, platform }
    }

    fn address(&self, offset: u32) -> RegAddr {
        let row_shift = if self.generation == Generation::Aie1 { 18 } else { 20 };
        RegAddr(COLUMN << (row_shift + 5) | ROW << row_shift | offset)
    }

    fn write(&mut self, offset: u32, bytes: &[u8]) {
        let word = |bytes: &[u8]| bytes.iter().rfold(0, |word, &byte| word << 8 | u32::from(byte));
        let words: Vec<u32> = bytes.chunks(4).map(word).collect();
        self.platform.array_write_block(self.address(offset), &words).unwrap();
    }

    fn read(&mut self, offset: u32, len: usize) -> Vec<u8> {
        let mut words = vec![0; len.div_ceil(4)];
        self.platform.array_read_block(self.address(offset), &mut words).unwrap();
        words.iter().flat_map(|word| word.to_le_bytes()).take(len).collect()
    }

    /// The code that calls the function. It notes a return in the first word of memory.
    fn caller(&self, base: u32, pointers: &[u32]) -> Object {
        let (set, call) =
            if self.generation == Generation::Aie1 { ("mov.u20", "jal") } else { ("movxm", "jl") };
        let mut text = format!("{set} sp, #{}\n", base + STACK + 64);
        for (number, pointer) in pointers.iter().enumerate().rev() {
            text += &format!("{set} p{}, #{}\n", number.min(6), base + pointer);
            if number >= 6 {
                text += &format!("st p6, [sp, #-{}]\n", 4 * (number - 5));
            }
        }
        // A function must give these back.
        text += &format!("{set} p7, #{base}\n{set} r10, #1\n");
        let kept = if self.generation == Generation::Aie2 { "r17" } else { "r10" };
        text += &format!(
            "{set} {kept}, #1\n{call} #{CODE}\nst {kept}, [p7]\ndone\n.global failure\nfailure: done\n"
        );
        assemble(self.generation, &text).unwrap()
    }

    /// Calls the only function of `object`. `memory` has the bytes of each argument, and then those
    /// of the variables called `variables`.
    pub(crate) fn call(
        &mut self,
        object: &Object,
        variables: &[&str],
        memory: &mut [Vec<u8>],
    ) -> Outcome {
        let space = self.generation.data_space();
        let size = (space.end - space.start) / 4;
        let (base, mut next) = (space.end - size, DATA);
        let mut take = |bytes: u32| {
            let end = (next + bytes).next_multiple_of(64);
            std::mem::replace(&mut next, end)
        };
        let sections = object.sections().iter();
        let starts: Vec<u32> = sections
            .map(|it| if it.kind == SectionKind::Code { CODE } else { base + take(it.size) })
            .collect();
        let mut places: Vec<u32> = memory[..memory.len() - variables.len()]
            .iter()
            .map(|it| take(it.len() as u32))
            .collect();
        assert!(take(0) <= size, "the data does not fit");
        let caller = self.caller(base, &places);
        let address = |symbol: &aie_isa::object::Symbol| match symbol.origin {
            Origin::Section(index) => starts[index] + symbol.address,
            _ => caller.address_of("failure").unwrap(),
        };
        places.extend(variables.iter().map(|&name| {
            address(object.symbols().iter().find(|it| it.name == name).unwrap()) - base
        }));
        self.write(CONTROL, &[2]);
        self.write(0, &[0; 4]);
        self.write(PROGRAM, caller.code());
        for (section, start) in object.sections().iter().zip(&starts) {
            let mut bytes = section.bytes.clone();
            bytes.resize(section.size as usize, 0);
            for it in &section.relocations {
                let value = i64::from(address(&object.symbols()[it.symbol])) + i64::from(it.addend);
                it.kind.apply(self.generation, &mut bytes[it.offset as usize..], value).unwrap();
            }
            self.write(
                if section.kind == SectionKind::Code { PROGRAM + start } else { start - base },
                &bytes,
            );
        }
        places.iter().zip(&*memory).for_each(|(&place, bytes)| self.write(place, bytes));
        self.write(CONTROL, &[1]);
        assert!((0..200).any(|_| !self.platform.run(&NoMemory)), "the core does not stop");
        let incidents: Vec<Cause> =
            self.platform.take_incidents().into_iter().map(|it| it.cause).collect();
        assert_ne!(
            self.platform.array_read(self.address(STATUS)).unwrap() & DONE,
            0,
            "{incidents:?}"
        );
        places
            .iter()
            .zip(memory)
            .for_each(|(&place, bytes)| *bytes = self.read(place, bytes.len()));
        Outcome { has_failed: self.read(0, 4) != [1, 0, 0, 0], incidents }
    }
}
