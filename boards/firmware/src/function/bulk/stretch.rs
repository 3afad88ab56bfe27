//! One contiguous fill or copy, cut into what the copy engine can take and what the CPU must do.

use aie_hal::aql::command::FillPattern;
use aie_hal::{Bytes, DeviceAddr};

use super::cpu::CHUNK;

/// What the copy engine needs addresses and lengths to be multiples of.
const WORD: u64 = 4;
/// Below this, the CPU is done before the copy engine would be set up.
const SMALLEST_BLOCK: u64 = 128;
/// The most that one block moves, so that other queues get their turn at the engine.
const MAX_BLOCK_BYTES: u64 = 4 << 20;

/// Where a stretch's bytes come from.
#[derive(Clone, Copy, Debug)]
pub(super) enum Source {
    Pattern(FillPattern),
    Memory(DeviceAddr),
}

/// The next thing to do.
#[derive(Clone, Copy, Debug)]
pub(super) enum Step {
    /// For the copy engine: whole words, and no overlap.
    Block { target: DeviceAddr, source: DeviceAddr, len: u32 },
    /// For the CPU: at most [`CHUNK`] bytes, all read before any is written.
    Copy { target: DeviceAddr, source: DeviceAddr, len: usize },
    /// For the CPU: at most [`CHUNK`] bytes of a pattern, from `phase` bytes into it.
    Fill { target: DeviceAddr, pattern: FillPattern, phase: u64, len: usize },
}

/// A range whose two sides have been checked, so no address in it overflows.
#[derive(Clone, Copy, Debug)]
pub(super) struct Stretch {
    target: u64,
    source: Source,
    len: u64,
    done: u64,
}

impl Stretch {
    pub(super) fn new(target: DeviceAddr, source: Source, len: Bytes) -> Self {
        Self { target: target.0, source, len: len.0, done: 0 }
    }

    /// The next step, which must be finished before another is taken. No block exceeds `limit`.
    pub(super) fn next(&mut self, limit: u32) -> Option<Step> {
        let limit = MAX_BLOCK_BYTES.min(limit.into());
        (self.done < self.len).then(|| match self.source {
            Source::Pattern(pattern) => self.next_fill(pattern, limit),
            Source::Memory(source) => self.next_copy(source.0, limit),
        })
    }

    /// The CPU writes a seed, and the engine repeats what is already there, doubling it each time.
    fn next_fill(&mut self, pattern: FillPattern, limit: u64) -> Step {
        let (done, left) = (self.done, self.len - self.done);
        let target = DeviceAddr(self.target + done);
        let head = self.target.wrapping_neg() % 64;
        // Every block but the last is a multiple of 8, so the pattern keeps its phase.
        let block = done.saturating_sub(head).min(limit).min(left - left % WORD);
        if done > 0 && left >= SMALLEST_BLOCK {
            self.done += block;
            let source = DeviceAddr(self.target + head);
            return Step::Block { target, source, len: block as u32 };
        }
        let len = left.min(head + CHUNK as u64 / 2);
        self.done += len;
        Step::Fill { target, pattern, phase: done, len: len as usize }
    }

    fn next_copy(&mut self, source: u64, limit: u64) -> Step {
        let (left, distance) = (self.len - self.done, self.target.abs_diff(source));
        let backwards = self.target > source && distance < self.len;
        let to_boundary = |alignment: u64| match backwards {
            true => (self.target + left) % alignment,
            false => (self.target + self.done).wrapping_neg() % alignment,
        };
        let suits_engine = distance.is_multiple_of(WORD) && left.min(distance) >= SMALLEST_BLOCK;
        let by_engine = suits_engine && to_boundary(WORD) == 0;
        let len = if by_engine {
            (left - left % WORD).min(distance).min(limit)
        } else if suits_engine {
            to_boundary(WORD)
        } else {
            // End on a word of the target, so that later chunks need no narrow stores.
            left.min(CHUNK as u64 - to_boundary(8).wrapping_neg() % 8)
        };
        let offset = if backwards { left - len } else { self.done };
        self.done += len;
        let (target, source) = (DeviceAddr(self.target + offset), DeviceAddr(source + offset));
        match by_engine {
            true => Step::Block { target, source, len: len as u32 },
            false => Step::Copy { target, source, len: len as usize },
        }
    }
}
