//! Sharing a pattern's loops between an engine's own loops and a list of pieces.

use super::loops::{Axes, Axis, offset_of, turns};
use super::{Pattern, PatternError};
use crate::Bytes;

pub(super) const WORD: u64 = 4;

/// The most loops that any engine has: a memory tile's four, its iteration and its repeat.
pub(super) const LEVELS: usize = 6;

/// How many candidates a search for a divisor tries.
const DIVISOR_TRIES: usize = 1 << 16;

/// One hardware loop. Strides are in bytes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Level {
    pub(super) max_count: u64,
    pub(super) min_stride: u64,
    pub(super) max_stride: u64,
    pub(super) stride_unit: u64,
    /// The limit on the product of this loop's count and those inside it, from `group_start` on.
    pub(super) max_product: u64,
    /// Whether this loop opens a new such product.
    pub(super) group_start: bool,
}

impl Level {
    pub(super) const fn new(max_count: u64, min_stride: u64, max_stride: u64) -> Self {
        Self {
            max_count,
            min_stride,
            max_stride,
            stride_unit: WORD,
            max_product: u64::MAX,
            group_start: true,
        }
    }

    /// A loop over up to `max_words` consecutive words.
    pub(super) const fn run(max_words: u64) -> Self {
        Self::new(max_words, WORD, WORD)
    }

    /// The same loop, counted together with those inside it against `max_product`.
    pub(super) const fn sharing(self, max_product: u64) -> Self {
        Self { max_product, group_start: false, ..self }
    }

    fn takes(&self, stride: u64) -> bool {
        (self.min_stride..=self.max_stride).contains(&stride)
            && stride.is_multiple_of(self.stride_unit)
    }
}

/// One way to share the loops.
#[derive(Clone, Copy, Debug)]
struct Plan {
    /// What each hardware loop does.
    hardware: [Axis; LEVELS],
    /// The innermost loop, or part of one, that is left to software.
    cut: Axis,
    /// The hardware loop that runs `cut` a chunk at a time, if one does.
    chunked: Option<usize>,
    /// How many whole loops outside `cut` are also left to software.
    outside: usize,
    pieces: u64,
}

impl Plan {
    fn chunk(&self) -> u64 {
        self.chunked.map_or(1, |level| self.hardware[level].count)
    }
}

/// The search for the plan with the fewest pieces.
struct Search<'a> {
    levels: &'a [Level],
    alignment: u64,
    best: Plan,
}

impl Search<'_> {
    /// Considers leaving `axis` and `outer` to software.
    fn offer(
        &mut self,
        hardware: [Axis; LEVELS],
        chunked: Option<usize>,
        axis: Axis,
        outer: &[Axis],
    ) {
        let mut plan = Plan { hardware, cut: axis, chunked, outside: outer.len(), pieces: 0 };
        plan.pieces = axis.count.div_ceil(plan.chunk()) * turns(outer);
        let aligned = plan.chunk() >= axis.count || self.can_start_after(plan.chunk(), axis);
        if aligned && plan.pieces < self.best.pieces {
            self.best = plan;
        }
    }

    fn can_start_after(&self, steps: u64, axis: Axis) -> bool {
        steps.wrapping_mul(axis.stride).is_multiple_of(self.alignment)
    }

    /// Tries the ways to give `axis`, and then `outer`, to the hardware loops from `level` on.
    fn place(
        &mut self,
        taken: [Axis; LEVELS],
        level: usize,
        product: u64,
        axis: Axis,
        outer: &[Axis],
    ) {
        self.offer(taken, None, axis, outer);
        let Some(limits) = self.levels.get(level).filter(|_| self.best.pieces > 1) else { return };
        let product = if limits.group_start { 1 } else { product };
        let most = limits.max_count.min(limits.max_product / product);
        let with = |count| {
            let mut hardware = taken;
            hardware[level] = Axis { count, ..axis };
            hardware
        };

        if limits.takes(axis.stride) && axis.count <= most {
            let (&next, outer) = outer.split_first().unwrap_or((&Axis::ONCE, &[]));
            return self.place(with(axis.count), level + 1, product * axis.count, next, outer);
        }
        if limits.takes(axis.stride) {
            // The largest factor leaves least to do, but a smaller one may keep the stride of the
            // other factor within reach of the next loop.
            let next_stride = self.levels.get(level + 1).map_or(0, |next| next.max_stride);
            let reachable = next_stride.checked_div(axis.stride).filter(|&bound| bound < most);
            for bound in [Some(most), reachable].into_iter().flatten() {
                if let Some(factor) = self.largest_factor(axis, bound) {
                    let rest = Axis { count: axis.count / factor, stride: axis.stride * factor };
                    self.place(with(factor), level + 1, product * factor, rest, outer);
                }
            }
            if let Some(chunk) = (2..=most).rev().find(|&chunk| self.can_start_after(chunk, axis)) {
                self.offer(with(chunk), Some(level), axis, outer);
            }
        }
        self.place(taken, level + 1, product, axis, outer);
    }

    /// A large divisor of the count, from 2 to `bound`, which is below the count.
    fn largest_factor(&self, axis: Axis, bound: u64) -> Option<u64> {
        let usable =
            |&factor: &u64| axis.count.is_multiple_of(factor) && self.can_start_after(factor, axis);
        if bound <= DIVISOR_TRIES as u64 {
            return (2..=bound).rev().find(usable);
        }
        let cofactors = (axis.count.div_ceil(bound)..axis.count / 2).take(DIVISOR_TRIES);
        cofactors.map(|cofactor| axis.count / cofactor).find(usable)
    }
}

/// The pieces of a pattern: for each, its offset and what every hardware loop does.
#[derive(Clone, Debug)]
pub(super) struct Pieces {
    plan: Plan,
    start: u64,
    outer: Axes,
    next: u64,
}

impl Pieces {
    /// Fits `pattern` to `levels`, innermost first, on an engine that can start a piece only at a
    /// multiple of `alignment`, a power of two.
    pub(super) fn new(
        pattern: &Pattern,
        levels: &[Level],
        alignment: u64,
    ) -> Result<Self, PatternError> {
        check_alignment(pattern, alignment)?;
        let (cut, outer) = match pattern.axes.split_first() {
            Some((&first, outer)) if pattern.run == WORD => (first, outer),
            _ => (Axis { count: pattern.run / WORD, stride: WORD }, &pattern.axes[..]),
        };
        let hardware = [Axis::ONCE; LEVELS];
        // Any real plan replaces this one.
        let best = Plan { hardware, cut, chunked: None, outside: outer.len(), pieces: u64::MAX };
        let mut search = Search { levels, alignment, best };
        search.place(hardware, 0, 1, cut, outer);

        let plan = search.best;
        let outer = outer[outer.len() - plan.outside..].iter().copied().collect();
        Ok(Self { plan, start: pattern.start, outer, next: 0 })
    }

    pub(super) fn remaining(&self) -> u64 {
        self.plan.pieces - self.next
    }
}

impl Iterator for Pieces {
    type Item = (Bytes, [Axis; LEVELS]);

    fn next(&mut self) -> Option<Self::Item> {
        let Plan { mut hardware, cut, chunked, pieces, .. } = self.plan;
        if self.next == pieces {
            return None;
        }
        let chunk = self.plan.chunk();
        let chunks = cut.count.div_ceil(chunk);
        let (turn, done) = (self.next / chunks, self.next % chunks * chunk);
        self.next += 1;
        if let Some(level) = chunked {
            hardware[level].count = chunk.min(cut.count - done);
        }
        Some((Bytes(self.start + done * cut.stride + offset_of(&self.outer, turn)), hardware))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let remaining = usize::try_from(self.remaining()).ok();
        (remaining.unwrap_or(usize::MAX), remaining)
    }
}

fn check_alignment(pattern: &Pattern, alignment: u64) -> Result<(), PatternError> {
    if !pattern.run.is_multiple_of(WORD) {
        return Err(PatternError::PartialWord(Bytes(pattern.run)));
    }
    let misaligned = |value: &u64| !value.is_multiple_of(alignment);
    let alignment = Bytes(alignment);
    if misaligned(&pattern.start) {
        return Err(PatternError::Start { offset: Bytes(pattern.start), alignment });
    }
    match pattern.axes.iter().map(|axis| axis.stride).find(misaligned) {
        Some(stride) => Err(PatternError::Stride { stride: Bytes(stride), alignment }),
        None => Ok(()),
    }
}
