//! The order in which a descriptor visits memory. Everything here counts words.

/// One of the nested loops of an AIE2 descriptor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Loop {
    pub(crate) step: u64,
    /// Steps over memory; [`Loop::ENDLESS`] in the outermost loop.
    pub(crate) count: u64,
    /// Steps of zeros around those.
    pub(crate) before: u64,
    pub(crate) after: u64,
}

impl Loop {
    /// More steps than any descriptor has words.
    pub(crate) const ENDLESS: u64 = 1 << 32;
    const UNUSED: Self = Self { step: 0, count: Self::ENDLESS, before: 0, after: 0 };

    fn extent(&self) -> u64 {
        self.before + self.count + self.after
    }

    fn is_padded(&self) -> bool {
        self.before + self.after != 0
    }

    /// What step `n` adds to the address, or `None` in the padding.
    #[inline]
    fn offset(&self, n: u64) -> Option<u64> {
        let n = n.wrapping_sub(self.before);
        (n < self.count).then(|| n * self.step)
    }
}

/// One of the two counters of an AIE1 descriptor: it adds `offset` after every `period` words, and
/// starts again after `wrap` of those steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Counter {
    pub(crate) offset: u32,
    pub(crate) wrap: u32,
    pub(crate) period: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Pattern {
    #[default]
    Linear,
    Xy([Counter; 2]),
    Nested([Loop; 4]),
}

impl Pattern {
    pub(crate) fn xy(x: Counter, y: Counter) -> Self {
        let rows_abut = y.period == x.wrap && y.offset == x.wrap && x.wrap * y.wrap >= 0x2000;
        if x.offset == 1 && x.period == 1 && rows_abut { Self::Linear } else { Self::Xy([x, y]) }
    }

    /// At most four loops, innermost first. Those outside an endless one never step.
    pub(crate) fn nested(given: impl Iterator<Item = Loop>) -> Self {
        let mut loops = [Loop::UNUSED; 4];
        let mut used = 0;
        for next in given.take(loops.len()) {
            match loops[..used].last_mut() {
                Some(inner) if inner.count >= Loop::ENDLESS => break,
                Some(inner) if inner.count == 1 && !inner.is_padded() => *inner = next,
                Some(inner)
                    if next.step == inner.step * inner.count
                        && !inner.is_padded()
                        && !next.is_padded() =>
                {
                    inner.count = (inner.count * next.count).min(Loop::ENDLESS);
                }
                _ => {
                    loops[used] = next;
                    used += 1;
                }
            }
        }
        let linear = loops[0] == Loop { step: 1, ..Loop::UNUSED };
        if linear { Self::Linear } else { Self::Nested(loops) }
    }

    #[inline]
    pub(crate) fn is_padded(&self) -> bool {
        matches!(self, Self::Nested(loops) if loops.iter().any(Loop::is_padded))
    }

    /// Calls `visit(offset, len)` for the contiguous runs that make up words `from..from + count`
    /// of the transfer. A run of padding has no offset.
    #[inline]
    pub(crate) fn runs(&self, from: u32, count: u32, mut visit: impl FnMut(Option<u64>, usize)) {
        match self {
            Self::Linear => visit(Some(from.into()), count as usize),
            Self::Xy([x, y]) => {
                let (mut at, end) = (from, from + count);
                while at < end {
                    let offset = |c: &Counter| u64::from(at / c.period % c.wrap * c.offset);
                    let len = if x.offset == 1 && x.period == 1 {
                        (x.wrap - at % x.wrap).min(y.period - at % y.period).min(end - at)
                    } else {
                        1
                    };
                    visit(Some(offset(x) + offset(y)), len as usize);
                    at += len;
                }
            }
            Self::Nested(loops) if self.is_padded() => {
                padded_runs(loops, from, count, visit);
            }
            Self::Nested(loops) => plain_runs(loops, from, count, visit),
        }
    }

    /// Fills `burst` with the transfer's words from `from` on. `read` gets each run and its offset
    /// in bytes.
    #[inline(never)]
    pub(crate) fn gather(&self, from: u32, mut burst: &mut [u8], read: impl Fn(usize, &mut [u8])) {
        self.runs(from, (burst.len() / 4) as u32, |offset, len| {
            let run;
            (run, burst) = std::mem::take(&mut burst).split_at_mut(4 * len);
            match offset {
                Some(offset) => read(4 * offset as usize, run),
                None => run.fill(0),
            }
        });
    }

    /// The reverse of [`gather`](Self::gather).
    #[inline(never)]
    pub(crate) fn scatter(&self, from: u32, mut burst: &[u8], mut write: impl FnMut(usize, &[u8])) {
        self.runs(from, (burst.len() / 4) as u32, |offset, len| {
            let run;
            (run, burst) = burst.split_at(4 * len);
            if let Some(offset) = offset {
                write(4 * offset as usize, run);
            }
        });
    }

    /// One more than the highest offset that a transfer of `words` touches.
    pub(crate) fn span(&self, words: u32) -> u64 {
        match self {
            _ if words == 0 => 0,
            Self::Nested(loops) if !self.is_padded() => {
                // The highest offset is that of the last word, or of the last one before some loop
                // took its final step.
                let last = steps(loops, words - 1);
                let mut highest = dot(loops, last);
                for level in (0..loops.len()).filter(|&level| last[level] > 0) {
                    let mut earlier = last;
                    earlier[level] -= 1;
                    (0..level).for_each(|inner| earlier[inner] = loops[inner].count - 1);
                    highest = highest.max(dot(loops, earlier));
                }
                highest + 1
            }
            _ => {
                let mut span = 0;
                self.runs(0, words, |offset, len| {
                    span = span.max(offset.map_or(0, |offset| offset + len as u64));
                });
                span
            }
        }
    }
}

/// The step that each loop has reached at word `position`.
fn steps(loops: &[Loop; 4], position: u32) -> [u64; 4] {
    let mut rest = u64::from(position);
    loops.map(|level| {
        let step = rest % level.extent();
        rest /= level.extent();
        step
    })
}

fn dot(loops: &[Loop; 4], steps: [u64; 4]) -> u64 {
    loops.iter().zip(steps).map(|(level, n)| level.step * n).sum()
}

#[inline]
fn plain_runs(loops: &[Loop; 4], from: u32, count: u32, mut visit: impl FnMut(Option<u64>, usize)) {
    let mut at = steps(loops, from);
    let mut row = dot(loops, [0, at[1], at[2], at[3]]);
    let mut left = u64::from(count);
    while left > 0 {
        let len = left.min(loops[0].count - at[0]);
        if loops[0].step == 1 {
            visit(Some(row + at[0]), len as usize);
        } else {
            (at[0]..at[0] + len).for_each(|n| visit(Some(row + n * loops[0].step), 1));
        }
        left -= len;
        at[0] = 0;
        for (level, n) in loops.iter().zip(&mut at).skip(1) {
            *n += 1;
            row += level.step;
            if *n < level.count {
                break;
            }
            row -= *n * level.step;
            *n = 0;
        }
    }
}

fn padded_runs(
    loops: &[Loop; 4],
    from: u32,
    count: u32,
    mut visit: impl FnMut(Option<u64>, usize),
) {
    let (mut position, end) = (from, from + count);
    let inner = &loops[0];
    while position < end {
        let at = steps(loops, position);
        let offset: Option<u64> = loops.iter().zip(at).map(|(level, n)| level.offset(n)).sum();
        let edges = [inner.before, inner.before + inner.count, inner.extent()];
        let edge = edges.into_iter().find(|&edge| edge > at[0]).unwrap_or(at[0] + 1);
        let len = if offset.is_some() && inner.step != 1 { 1 } else { edge - at[0] };
        let len = len.min(u64::from(end - position)) as u32;
        visit(offset, len as usize);
        position += len;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn expand(pattern: &Pattern, from: u32, count: u32) -> Vec<Option<u64>> {
        let mut offsets = Vec::new();
        pattern.runs(from, count, |offset, len| {
            offsets.extend((0..len as u64).map(|n| offset.map(|offset| offset + n)));
        });
        offsets
    }

    fn check(pattern: Pattern, expected: &[Option<u64>], cut: u32) {
        let words = expected.len() as u32;
        let cut = cut.min(words);
        assert_eq!(
            [expand(&pattern, 0, cut), expand(&pattern, cut, words - cut)].concat(),
            expected
        );
        assert_eq!(pattern.span(words), expected.iter().flatten().max().map_or(0, |top| top + 1));
    }

    proptest! {
        #[test]
        fn nested_loops_match_plain_loops(
            inner in prop::collection::vec((1..9u64, 1..5u64, 0..3u64, 0..3u64), 0..4),
            outer_step in 1..40u64,
            padded: bool,
            words in 1..200usize,
            cut in 0..200u32,
        ) {
            let mut loops: Vec<_> = inner.iter().map(|&(step, count, before, after)| {
                let pad = u64::from(padded);
                Loop { step, count, before: before * pad, after: after * pad }
            }).collect();
            let mut expected = vec![Some(0)];
            for level in &loops {
                let zeros = |steps: u64| vec![None; steps as usize * expected.len()];
                let body = (0..level.count)
                    .flat_map(|n| expected.iter().map(move |at| at.map(|at| at + n * level.step)));
                expected = [zeros(level.before), body.collect(), zeros(level.after)].concat();
            }
            let expected: Vec<_> = (0..)
                .flat_map(|n| expected.iter().map(move |at| at.map(|at| at + n * outer_step)))
                .take(words)
                .collect();
            loops.push(Loop { step: outer_step, ..Loop::UNUSED });
            check(Pattern::nested(loops.into_iter()), &expected, cut);
        }

        #[test]
        fn xy_counters_match_counting(
            counters in [(0..4u32, 1..6u32, 1..4u32), (0..20, 1..6, 1..7)],
            cut in 0..100u32,
        ) {
            let [x, y] = counters.map(|(offset, wrap, period)| Counter { offset, wrap, period });
            let series = |c: Counter| {
                (0..c.wrap).flat_map(move |n| (0..c.period).map(move |_| n * c.offset)).cycle()
            };
            let expected: Vec<_> =
                series(x).zip(series(y)).map(|(x, y)| Some(u64::from(x + y))).take(100).collect();
            check(Pattern::xy(x, y), &expected, cut);
        }
    }
}
