//! The bytes that transfers visit in one buffer, and their order.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use aie_hal::Col;
use aie_hal::tile::Descriptor;

const WORD: u64 = 4;
/// These bound the time and memory that one stream can take.
const MAX_BLOCKS: u64 = 1 << 20;
const MAX_RUNS: u64 = 1 << 24;

/// A shim's column, and the index of a channel there.
pub(super) type Channel = (Col, u8);

/// The words that three nested loops visit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Block {
    offset: u64,
    /// The stride in bytes and the count of each loop, innermost first.
    loops: [(u64, u64); 3],
}

impl Block {
    /// A descriptor's length may end within a row, so it takes up to three blocks.
    fn of(descriptor: &Descriptor, offset: u64) -> impl Iterator<Item = Self> {
        let words = descriptor.length.0 / WORD;
        let [(s0, n0), (s1, n1), (s2, _)] = [0, 1, 2].map(|n| {
            let (stride, wrap) = descriptor.dimensions[n].map_or((1, 0), |it| (it.stride, it.wrap));
            (WORD * u64::from(stride), if wrap == 0 { words.max(1) } else { wrap.into() })
        });
        let (planes, rows, rest) = (words / n0 / n1, words / n0 % n1, words % n0);
        let after_planes = offset + planes * s2;
        [
            Self { offset, loops: [(s0, n0), (s1, n1), (s2, planes)] },
            Self { offset: after_planes, loops: [(s0, n0), (s1, rows), (s2, 1)] },
            Self { offset: after_planes + rows * s1, loops: [(s0, rest), (s1, 1), (s2, 1)] },
        ]
        .into_iter()
        .filter(|block| block.words() != 0)
    }

    fn words(&self) -> u64 {
        self.loops.iter().map(|&(_, count)| count).product()
    }

    fn end(&self) -> u64 {
        let last: u64 = self.loops.iter().map(|&(stride, count)| stride * (count - 1)).sum();
        self.offset + last + WORD
    }

    /// The length of each run of consecutive bytes, and the loops over those runs.
    fn split(&self) -> (u64, [(u64, u64); 3]) {
        let (mut len, mut loops) = (WORD, self.loops);
        for (stride, count) in &mut loops {
            if *count != 1 && *stride != len {
                break;
            }
            len *= std::mem::replace(count, 1);
        }
        (len, loops)
    }

    fn runs(&self) -> impl Iterator<Item = Range<u64>> + use<> {
        let (offset, (len, [(s0, n0), (s1, n1), (s2, n2)])) = (self.offset, self.split());
        (0..n0 * n1 * n2).map(move |n| {
            let start = offset + n % n0 * s0 + n / n0 % n1 * s1 + n / n0 / n1 * s2;
            start..start + len
        })
    }
}

/// What the analysis of one stream has used so far.
#[derive(Default)]
pub(super) struct Budget {
    blocks: u64,
    runs: u64,
}

/// The reads of a buffer, or its writes.
#[derive(Debug, Default)]
pub(super) struct Footprint {
    channels: BTreeMap<Channel, Vec<Block>>,
    bounds: Option<Range<u64>>,
    ranges: Vec<Range<u64>>,
    /// Repeats included.
    bytes_moved: u64,
    over_budget: bool,
}

impl Footprint {
    /// Adds one run of `descriptor`, which starts at `offset`.
    pub(super) fn add(
        &mut self,
        channel: Channel,
        descriptor: &Descriptor,
        offset: u64,
        budget: &mut Budget,
    ) {
        for block in Block::of(descriptor, offset) {
            let old = self.bounds.clone().unwrap_or(block.offset..0);
            self.bounds = Some(old.start.min(block.offset)..old.end.max(block.end()));
            self.bytes_moved = self.bytes_moved.saturating_add(WORD * block.words());
            budget.blocks += 1;
            self.over_budget |= budget.blocks > MAX_BLOCKS;
            if !self.over_budget {
                self.channels.entry(channel).or_default().push(block);
            }
        }
    }

    /// Computes the ranges, once everything has been added.
    pub(super) fn finish(&mut self, budget: &mut Budget) {
        // With its loops sorted a block visits the same words, and a transposition is one run.
        let sorted = |block: &Block| {
            let mut block = *block;
            block.loops.sort_unstable();
            block
        };
        let blocks: HashSet<Block> = self.channels.values().flatten().map(sorted).collect();
        let runs = blocks.iter().map(|block| WORD * block.words() / block.split().0).sum::<u64>();
        self.over_budget |= budget.runs + runs > MAX_RUNS;
        if self.over_budget {
            self.ranges.extend(self.bounds.clone());
        } else {
            budget.runs += runs;
            self.ranges = union(blocks.iter().flat_map(Block::runs).collect());
        }
    }

    pub(super) fn ranges(&self) -> &[Range<u64>] {
        &self.ranges
    }

    pub(super) fn end(&self) -> u64 {
        self.bounds.as_ref().map_or(0, |bounds| bounds.end)
    }

    pub(super) fn is_exact(&self) -> bool {
        !self.over_budget
    }

    /// Whether both visit the same addresses once each, channel for channel in the same order,
    /// when their buffers are at `own` and `theirs`.
    pub(super) fn has_order_of(&self, own: u64, other: &Self, theirs: u64) -> bool {
        let visits_once = |it: &Self| it.is_exact() && it.bytes_moved == size(&it.ranges);
        visits_once(self)
            && visits_once(other)
            && self.channels.len() == other.channels.len()
            && self.channels.values().all(|ours| {
                other.channels.values().any(|it| sequence(ours, own).eq(sequence(it, theirs)))
            })
    }
}

fn sequence(blocks: &[Block], base: u64) -> impl Iterator<Item = Range<u64>> {
    let mut runs = blocks.iter().flat_map(Block::runs).peekable();
    std::iter::from_fn(move || {
        let mut run = runs.next()?;
        while let Some(next) = runs.next_if(|next| next.start == run.end) {
            run.end = next.end;
        }
        Some(base + run.start..base + run.end)
    })
}

/// The same bytes as sorted ranges that do not touch.
pub(super) fn union(mut ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.dedup_by(|next, kept| {
        let touches = next.start <= kept.end;
        if touches {
            kept.end = kept.end.max(next.end);
        }
        touches
    });
    ranges.shrink_to_fit();
    ranges
}

pub(super) fn size(ranges: &[Range<u64>]) -> u64 {
    ranges.iter().map(|range| range.end - range.start).sum()
}

/// Whether two sorted lists share an address, when they count from `a_base` and `b_base`.
pub(super) fn intersect(a: &[Range<u64>], a_base: u64, b: &[Range<u64>], b_base: u64) -> bool {
    a.iter().any(|a| {
        let next = b.partition_point(|b| b_base + b.end <= a_base + a.start);
        b.get(next).is_some_and(|b| b_base + b.start < a_base + a.end)
    })
}
