//! Calls to the model of the `amdxdna` driver. The input is the program's memory, and also the calls:
//! each is a byte that chooses it, seven spare bytes, and 56 bytes of argument.

#![no_main]

use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use aie_accel::{Chip, Driver, Linux, Options, Process};

const CALLS: [u32; 15] =
    [0, 9, 0x40, 0x41, 0x42, 0x43, 0x44, 0x45, 0x46, 0x47, 0x4A, 0xBF, 0xC0, 0xCA, 0xCD];

/// Calls that lead up to a first job, which a fuzzer would take long to find: a mapped heap, a buffer
/// in it, a command buffer, a context and its compute unit. Handles count from 1.
const OPENING: [[u64; 8]; 7] = [
    [5, 0, 0, 64 << 20, 2, 0, 0, 0],
    [15, 1 << 32, 64 << 20, 0, 0, 0, 0, 0],
    [5, 0, 0, 4096, 3, 0, 0, 0],
    [5, 0, 0, 4096, 4, 0, 0, 0],
    [2, 0, 0, 0x1_8000, 0, 4 << 32 | 2048, 0, 0],
    [4, 1, 5 * 64 + 48, 16, 0, 0, 1, 2],
    [8, 0, 0, 1, 3, 0, 1, 0],
];

/// Addresses wrap round, so that most pointers lead somewhere.
struct Memory(Mutex<Vec<u8>>);

impl Memory {
    fn with(&self, address: u64, len: usize, act: impl FnOnce(&mut [u8])) -> io::Result<()> {
        let mut all = self.0.lock().unwrap();
        let start = address as u16 as usize;
        all.get_mut(start..start + len).map(act).ok_or(io::ErrorKind::Other.into())
    }
}

impl Process for Memory {
    fn id(&self) -> u32 {
        1
    }

    fn read(&self, address: u64, bytes: &mut [u8]) -> io::Result<()> {
        self.with(address, bytes.len(), |found| bytes.copy_from_slice(found))
    }

    fn write(&self, address: u64, bytes: &[u8]) -> io::Result<()> {
        self.with(address, bytes.len(), |found| found.copy_from_slice(bytes))
    }

    fn is_interrupted(&self) -> bool {
        true
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let variant = input.get(1).copied().unwrap_or_default();
    let mut options = Options::new(if variant & 1 == 0 { Chip::Npu1 } else { Chip::Npu2 });
    options.linux = if variant & 2 == 0 { Linux::V7 } else { Linux::V6_18 };
    options.watchdog = Duration::from_millis(10);
    let opening = OPENING[..usize::from(variant >> 2 & 7)].as_flattened().iter();
    let input =
        Vec::from_iter(opening.flat_map(|word| word.to_le_bytes()).chain(input.iter().copied()));
    let mut bytes = input.clone();
    bytes.resize(128 << 10, 0);
    let memory = Arc::new(Memory(bytes.into()));
    let file = Driver::new(options).open(memory.clone());
    for (n, call) in input.as_chunks::<64>().0.iter().take(64).enumerate() {
        let word = |at: usize| u64::from_le_bytes(*call[at..].first_chunk().unwrap());
        match CALLS.get(usize::from(call[0] % 16)) {
            Some(code) => drop(file.ioctl(&*memory, 0xC038_6400 | code, 64 * n as u64 + 8)),
            None => file.mapped(word(8), word(16)),
        }
    }
});
