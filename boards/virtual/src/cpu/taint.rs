//! Which bytes of a core's file depend on an undefined value.

use aie_isa::table::Span;

use super::file::{DISCARD, HANDOVER, SCRATCH};
use crate::array::written::Source;

/// A set of registers, with a bit for each of their words.
#[derive(Clone, Copy, Default)]
pub(super) struct RegisterSet([u64; (DISCARD as usize).div_ceil(4 * 64)]);

impl RegisterSet {
    /// Adds what of `span` lies in registers.
    pub(super) fn insert(&mut self, span: Span) {
        for word in usize::from(span.start / 4)..usize::from(span.end().min(DISCARD).div_ceil(4)) {
            self.0[word / 64] |= 1 << (word % 64);
        }
    }

    #[inline]
    fn meets(&self, other: &Self) -> bool {
        self.0.iter().zip(&other.0).fold(0, |any, (ours, theirs)| any | ours & theirs) != 0
    }
}

/// Some bytes of the file, and how each would differ if a load had given something else.
struct Run {
    start: u16,
    difference: Vec<u8>,
    source: Source,
}

impl Run {
    /// The indices of its bytes that lie in `span`.
    fn within(&self, span: Span) -> std::ops::Range<usize> {
        let index = |at: usize| at.saturating_sub(self.start.into()).min(self.difference.len());
        index(span.start.into())..index(usize::from(span.start) + usize::from(span.len))
    }
}

#[derive(Default)]
pub(super) struct Taint {
    /// No byte differs in two of them, and each has a byte that differs.
    runs: Vec<Run>,
    /// What they covered at the end of the last block.
    registers: RegisterSet,
    /// A block is in progress, or has handed over an undefined value.
    is_in_flight: bool,
}

impl Taint {
    /// Whether a block that uses `registers` has to run with care.
    #[inline]
    pub(super) fn affects(&self, registers: &RegisterSet) -> bool {
        !self.runs.is_empty() && (self.is_in_flight || self.registers.meets(registers))
    }

    /// Where the value in `span` comes from, if it is undefined.
    pub(super) fn source(&self, span: Span) -> Option<Source> {
        let differs = |run: &&Run| run.difference[run.within(span)].iter().any(|&byte| byte != 0);
        self.runs.iter().find(differs).map(|run| run.source)
    }

    /// Turns `bytes`, which stand for the file from `start` on, into their other value.
    pub(super) fn apply(&self, start: u16, bytes: &mut [u8]) {
        for run in &self.runs {
            for index in run.within(Span { start, len: bytes.len() as u16 }) {
                bytes[usize::from(run.start) + index - usize::from(start)] ^= run.difference[index];
            }
        }
    }

    /// Makes `span` defined.
    pub(super) fn clear(&mut self, span: Span) {
        self.runs.retain_mut(|run| {
            let within = run.within(span);
            run.difference[within.clone()].fill(0);
            within.is_empty() || run.difference.iter().any(|&byte| byte != 0)
        });
    }

    /// Gives the bytes from `start` on these differences, all zero for a defined value.
    pub(super) fn set(&mut self, start: u16, difference: &[u8], source: Source) {
        self.clear(Span { start, len: difference.len() as u16 });
        if difference.iter().any(|&byte| byte != 0) {
            self.runs.push(Run { start, difference: difference.into(), source });
            self.is_in_flight = true;
        }
    }

    /// Drops what only a finished block could use. It has filled handover `area`.
    pub(super) fn end_block(&mut self, area: usize) {
        let handed_over = HANDOVER[area]..HANDOVER.get(area + 1).copied().unwrap_or(SCRATCH.start);
        self.runs.retain(|run| run.start < DISCARD || handed_over.contains(&run.start));
        self.is_in_flight = self.runs.iter().any(|run| run.start >= DISCARD);
        self.registers = RegisterSet::default();
        for run in &self.runs {
            for (start, _) in (run.start..).zip(&run.difference).filter(|(_, byte)| **byte != 0) {
                self.registers.insert(Span { start, len: 1 });
            }
        }
    }
}
