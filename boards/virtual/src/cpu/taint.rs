//! Which bytes of a core's file depend on an undefined value.

use std::ops::Range;

use aie_isa::table::Span;

use super::file::{DISCARD, FILE_BYTES, HANDOVER, SCRATCH};
use crate::array::written::Source;

/// A set of registers, with a bit for each of their words.
#[derive(Clone, Copy, Default)]
pub(super) struct RegisterSet([u64; (DISCARD as usize).div_ceil(4 * 64)]);

impl RegisterSet {
    /// Adds what of `span` lies in registers.
    pub(super) fn insert(&mut self, span: Span) {
        let (mut word, end) =
            (usize::from(span.start / 4), span.end().min(DISCARD).div_ceil(4).into());
        while word < end {
            let count = usize::min(end - word, 64 - word % 64);
            self.0[word / 64] |= u64::MAX >> (64 - count) << (word % 64);
            word += count;
        }
    }

    #[inline]
    fn meets(&self, other: &Self) -> bool {
        self.0.iter().zip(&other.0).fold(0, |any, (ours, theirs)| any | ours & theirs) != 0
    }
}

#[derive(Default)]
pub(super) struct Taint {
    /// How each byte would differ if a load had given something else. Empty until one would.
    difference: Vec<u8>,
    /// Where those values come from. A byte that differs belongs to the last that covers it.
    sources: Vec<(Span, Source)>,
    /// The registers that differed at the end of the last block.
    registers: RegisterSet,
    /// A block is in progress, or has handed over an undefined value.
    is_in_flight: bool,
}

impl Taint {
    /// Whether a block that uses `registers` has to run with care.
    #[inline]
    pub(super) fn affects(&self, registers: &RegisterSet) -> bool {
        !self.sources.is_empty() && (self.is_in_flight || self.registers.meets(registers))
    }

    /// Where the value in `span` comes from, if it is undefined.
    #[inline]
    pub(super) fn source(&self, span: Span) -> Option<Source> {
        let at = usize::from(span.start) + first_set(self.difference.get(bytes(span))?)?;
        self.sources.iter().rfind(|(span, _)| bytes(*span).contains(&at)).map(|(_, source)| *source)
    }

    /// Turns `values`, which stand for the file from `start` on, into their other value.
    #[inline]
    pub(super) fn apply(&self, start: u16, values: &mut [u8]) {
        let start = usize::from(start);
        if let Some(difference) = self.difference.get(start..start + values.len()) {
            values.iter_mut().zip(difference).for_each(|(byte, change)| *byte ^= change);
        }
    }

    /// Makes `span` defined.
    pub(super) fn clear(&mut self, span: Span) {
        self.difference.get_mut(bytes(span)).unwrap_or_default().fill(0);
    }

    /// Gives the bytes from `start` on these differences, all zero for a defined value.
    pub(super) fn set(&mut self, start: u16, difference: &[u8], source: Source) {
        let span = Span { start, len: difference.len() as u16 };
        if first_set(difference).is_none() {
            return self.clear(span);
        }
        if self.difference.is_empty() {
            self.difference = vec![0; FILE_BYTES];
        }
        self.difference[bytes(span)].copy_from_slice(difference);
        self.sources.push((span, source));
        self.is_in_flight = true;
    }

    /// Drops what only a finished block could use. It has filled handover `area`.
    pub(super) fn end_block(&mut self, area: usize) {
        let handed_over = HANDOVER[area]..HANDOVER.get(area + 1).copied().unwrap_or(SCRATCH.start);
        let mut kept: Vec<(Span, Source)> = Vec::new();
        self.registers = RegisterSet::default();
        for (span, source) in self.sources.drain(..).rev() {
            let difference = &mut self.difference[bytes(span)];
            let covers =
                |(newer, _): &(Span, _)| newer.start <= span.start && span.end() <= newer.end();
            if span.start >= DISCARD && !handed_over.contains(&span.start) {
                difference.fill(0);
            } else if !kept.iter().any(covers) && first_set(difference).is_some() {
                kept.push((span, source));
                for (start, word) in (span.start..DISCARD).step_by(4).zip(difference.chunks(4)) {
                    if word.iter().any(|&byte| byte != 0) {
                        self.registers.insert(Span { start, len: word.len() as u16 });
                    }
                }
            }
        }
        self.is_in_flight = kept.iter().any(|(span, _)| span.start >= DISCARD);
        self.sources.extend(kept.into_iter().rev());
    }
}

fn bytes(span: Span) -> Range<usize> {
    usize::from(span.start)..usize::from(span.start) + usize::from(span.len)
}

/// The index of the first byte that is not zero.
#[inline]
fn first_set(bytes: &[u8]) -> Option<usize> {
    let clear = 16 * bytes.as_chunks::<16>().0.iter().take_while(|&&it| it == [0; 16]).count();
    Some(clear + bytes[clear..].iter().position(|&byte| byte != 0)?)
}
