//! One core of the model, which calls a function on buffers in its memory.

use aie_hal::mem::View;
use aie_hal::{DeviceAddr, RegAddr};
use aie_isa::link::{FAILURE_PREFIX, Input, Script, Selection};
use aie_isa::object::SectionKind;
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

struct NoMemory;

impl SystemMemory for NoMemory {
    fn view(&self, _: DeviceAddr, _: usize) -> Option<View<'_>> {
        None
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Call<'a> {
    pub(crate) objects: &'a [Object],
    pub(crate) symbol: &'a str,
    /// An argument that is no pointer.
    pub(crate) number: Option<u32>,
    pub(crate) variables: &'a [&'a str],
    pub(crate) is_timed: bool,
}

/// What a call came to.
#[derive(Debug)]
pub(crate) struct Outcome {
    pub(crate) has_failed: bool,
    /// Misuse that the model saw, and guesses that it had to make.
    pub(crate) incidents: Vec<Cause>,
    /// Of a timed call and the code around it. The cycles include bank conflicts.
    pub(crate) bundles: u64,
    pub(crate) cycles: u64,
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
    fn caller(&self, base: u32, pointers: &[u32], number: Option<u32>) -> Object {
        let (set, call, kept) = match self.generation {
            Generation::Aie1 => ("mov.u20", "jal", "r10"),
            Generation::Aie2 => ("movxm", "jl", "r17"),
            Generation::Aie2p => ("movxm", "jl", "r10"),
        };
        let mut text = format!("{set} sp, #{}\n", base + STACK + 64);
        for (number, pointer) in pointers.iter().enumerate().rev() {
            text += &format!("{set} p{}, #{}\n", number.min(6), base + pointer);
            if number >= 6 {
                text += &format!("st p6, [sp, #-{}]\n", 4 * (number - 5));
            }
        }
        text.extend(number.map(|number| format!("{set} r0, #{number}\n")));
        // A function must give these two back.
        text += &format!("{set} p7, #{base}\n{set} {kept}, #1\n");
        text += &format!("{call} #{CODE}\nst {kept}, [p7]\ndone\nfailure: done\n");
        assemble(self.generation, &text).unwrap()
    }

    /// `memory` has the bytes of each argument, and then those of the call's variables.
    pub(crate) fn call(&mut self, call: &Call<'_>, memory: &mut [Vec<u8>]) -> Outcome {
        let space = self.generation.data_space();
        let size = (space.end - space.start) / 4;
        let base = space.end - size;
        // From the top down, and the first three in banks of their own.
        let arguments = memory[..memory.len() - call.variables.len()].iter().zip(0..);
        let mut places = Vec::new();
        for (bytes, bank) in arguments {
            let end = places.last().copied().unwrap_or(size).min(size - bank.min(2) * size / 4);
            places.push((end - bytes.len() as u32) / 64 * 64);
        }
        let caller = self.caller(base, &places, call.number);
        let inputs: Vec<_> = call.objects.iter().map(|it| Input::object("kernel", it)).collect();
        let selection = Selection::new(self.generation, &inputs, call.symbol).unwrap();
        let mut script = Script::default();
        script.data = base + STACK + 64 + selection.stack_bytes().unwrap() as u32;
        script.symbols.insert(call.symbol.into(), CODE);
        for name in selection.imports().into_keys() {
            // What else Chess's code imports are variables that hold zero.
            let failure = caller.address_of("failure").filter(|_| name.starts_with(FAILURE_PREFIX));
            script.symbols.insert(name.into(), failure.unwrap_or(base + 4));
        }
        let linked = selection.place(&script).unwrap();
        self.write(CONTROL, &[2]);
        self.write(0, &[0; 8]);
        for section in linked.sections() {
            let mut bytes = section.bytes.clone();
            bytes.resize(section.size as usize, 0);
            if section.kind == SectionKind::Code {
                self.write(PROGRAM + section.address, &bytes);
            } else {
                let start = section.address - base;
                assert!(places.iter().all(|&it| start + section.size <= it), "too much data");
                self.write(start, &bytes);
            }
        }
        self.write(PROGRAM, caller.code());
        // The link drops a variable that nothing uses.
        let variables = call.variables.iter().map(|name| Some(linked.address_of(name)? - base));
        let places: Vec<_> = places.into_iter().map(Some).chain(variables).collect();
        let used = || places.iter().enumerate().filter_map(|(at, place)| Some((at, (*place)?)));
        used().for_each(|(at, place)| self.write(place, &memory[at]));
        if call.is_timed {
            self.platform.start_profile();
        }
        self.write(CONTROL, &[1]);
        assert!((0..20_000).any(|_| !self.platform.run(&NoMemory)), "the core does not stop");
        let profile = self.platform.stop_profile();
        let incidents = self.platform.take_incidents().into_iter().map(|it| it.cause).collect();
        let status = self.platform.array_read(self.address(STATUS)).unwrap();
        assert_ne!(status & DONE, 0, "{incidents:?}");
        used().for_each(|(at, place)| memory[at] = self.read(place, memory[at].len()));
        let (bundles, cycles) = profile.cores.first().map_or((0, 0), |it| (it.bundles, it.busy()));
        Outcome { has_failed: self.read(0, 4) != [1, 0, 0, 0], incidents, bundles, cycles }
    }
}
