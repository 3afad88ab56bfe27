//! One flat array that holds the registers, the values in flight and the constants.

use std::ops::Range;

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::guess::Guess;
use super::memory::DataMemory;
use super::step::{Step, Unknown};

const _: () = assert!(cfg!(target_endian = "little"), "lanes are read in the host's byte order");

/// No value is longer.
pub(super) const LONGEST_VALUE: usize = 256;

// The registers come first, where the instruction tables put them.
/// Where a branch leaves its target when its delay slots have passed.
pub(super) const BRANCH: u16 = 0x0DC0;
/// Zeros, for an operand that a form lacks.
pub(super) const ZEROS: u16 = 0x0E00;
/// Takes the results that a form lacks.
pub(super) const DISCARD: u16 = 0x0F00;
/// Values in flight between two blocks. A block reads one area and fills the other.
pub(super) const HANDOVER: [u16; 2] = [0x1000, 0x3000];
/// Values in flight within a block.
pub(super) const SCRATCH: Range<u16> = 0x5000..0xB000;
/// The constants run from here to the end.
pub(super) const CONSTANTS: u16 = SCRATCH.end;

/// A value at any 16-bit offset lies inside, so no access needs a check.
pub(super) const FILE_BYTES: usize = (1 << 16) + LONGEST_VALUE;

/// In [`BRANCH`]: no address is this large.
pub(super) const NOT_TAKEN: u32 = u32::MAX;

/// All of a core that its steps act on.
#[repr(C, align(64))]
pub(super) struct File {
    bytes: [u8; FILE_BYTES],
    pub(super) memory: DataMemory,
    /// Why the last computation that was refused has no result.
    pub(super) refusal: Unknown,
    guessed: u64,
    /// Not a `Vec`: a routine that might call the allocator would have to save its registers.
    unreported: [(Guess, u16); u64::BITS as usize],
    unreported_len: usize,
}

impl File {
    pub(super) fn new() -> Box<Self> {
        let mut file = Box::new(Self {
            bytes: [0; _],
            memory: DataMemory::new(),
            refusal: Unknown { what: &"", value: 0 },
            guessed: 0,
            unreported: [(Guess::Counter, 0); _],
            unreported_len: 0,
        });
        file.set(BRANCH, NOT_TAKEN);
        file
    }

    #[inline(always)]
    pub(super) fn get<T: FromBytes>(&self, at: u16) -> T {
        const { assert!(size_of::<T>() <= LONGEST_VALUE) };
        T::read_from_bytes(self.bytes(at, size_of::<T>())).unwrap_or_else(|_| T::new_zeroed())
    }

    #[inline(always)]
    pub(super) fn set<T: IntoBytes + Immutable>(&mut self, at: u16, value: T) {
        self.bytes_mut(at, size_of::<T>()).copy_from_slice(value.as_bytes());
    }

    #[inline(always)]
    pub(super) fn bytes(&self, at: u16, len: usize) -> &[u8] {
        &self.bytes[usize::from(at)..usize::from(at) + len]
    }

    #[inline(always)]
    pub(super) fn bytes_mut(&mut self, at: u16, len: usize) -> &mut [u8] {
        &mut self.bytes[usize::from(at)..usize::from(at) + len]
    }

    #[inline(always)]
    pub(super) fn input<T: FromBytes>(&self, step: &Step, index: usize) -> T {
        self.get(step.inputs[index])
    }

    /// The first `N` inputs, as 32-bit words.
    #[inline(always)]
    pub(super) fn words<const N: usize>(&self, step: &Step) -> [u32; N] {
        std::array::from_fn(|index| self.input(step, index))
    }

    #[inline(always)]
    pub(super) fn output<T: IntoBytes + Immutable>(&mut self, step: &Step, index: usize, value: T) {
        self.set(step.outputs[index], value);
    }

    /// Notes that the bundle at `pc` relies on `guess`. Each guess is reported once.
    #[inline]
    pub(super) fn guess(&mut self, guess: Guess, pc: u16) {
        if !self.has_guessed(guess) {
            std::hint::cold_path();
            self.guessed |= 1 << guess as u32;
            self.unreported[self.unreported_len % u64::BITS as usize] = (guess, pc);
            self.unreported_len += 1;
        }
    }

    #[inline(always)]
    pub(super) fn has_guessed(&self, guess: Guess) -> bool {
        self.guessed >> guess as u32 & 1 == 1
    }

    pub(super) fn take_guesses(&mut self) -> &[(Guess, u16)] {
        &self.unreported[..std::mem::take(&mut self.unreported_len)]
    }
}
