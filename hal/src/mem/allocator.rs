//! A two-level segregated-fit allocator of address ranges. It never touches the memory itself.
//!
//! Free ranges sit in lists by size class, and two levels of bitmaps find a list that fits, so
//! allocating and freeing take constant time.

use super::table::{Record, Records};

/// Every range starts and ends on a multiple of this: a cache line, and the size of a signal.
pub(super) const GRANULE: u64 = 64;
/// Each power of two is split into `1 << STEP_BITS` classes.
const STEP_BITS: u32 = 3;
const STEPS: usize = 1 << STEP_BITS;
const LEVELS: usize = (u64::BITS - GRANULE.ilog2() - STEP_BITS + 1) as usize;
const NONE: u32 = u32::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Refusal {
    NoRange,
    NoRecord,
}

#[derive(Debug)]
pub(super) struct Allocator<R> {
    records: R,
    spare: u32,
    levels: u64,
    steps: [u8; LEVELS],
    heads: [[u32; STEPS]; LEVELS],
}

/// The class that holds free ranges of `len` bytes. Classes are numbered in order of size.
fn class_of(len: u64) -> usize {
    let granules = len / GRANULE;
    let shift = granules.max(1).ilog2().saturating_sub(STEP_BITS);
    shift as usize * STEPS + (granules >> shift) as usize
}

impl<R: Records> Allocator<R> {
    /// Manages `len` bytes from `start`; both are multiples of [`GRANULE`].
    pub(super) fn new(start: u64, len: u64) -> Self {
        let mut allocator = Self {
            records: R::default(),
            spare: NONE,
            levels: 0,
            steps: [0; LEVELS],
            heads: [[NONE; STEPS]; LEVELS],
        };
        if len > 0
            && let Some(whole) = allocator.take_record()
        {
            *allocator.at(whole) = Record { start, len, ..BLANK };
            allocator.link(whole);
        }
        allocator
    }

    /// Returns the record and start of `len` bytes, a non-zero multiple of [`GRANULE`], aligned to
    /// `align`, a power of two no smaller than that.
    pub(super) fn allocate(&mut self, len: u64, align: u64) -> Result<(u32, u64), Refusal> {
        let (found, start) = self.find(len, align).ok_or(Refusal::NoRange)?;
        let range = *self.at(found);
        let cuts =
            [start + len, start].map(|at| (at, at > range.start && at < range.start + range.len));
        let mut fresh = [NONE; 2];
        for n in (0..2).filter(|&n| cuts[n].1) {
            let Some(record) = self.take_record() else {
                fresh.into_iter().filter(|&r| r != NONE).for_each(|r| self.give_record(r));
                return Err(Refusal::NoRecord);
            };
            fresh[n] = record;
        }
        self.unlink(found);
        let [tail, body] = fresh;
        if tail != NONE {
            self.split(found, start + len, tail);
            self.link(tail);
        }
        if body == NONE {
            return Ok((found, start));
        }
        self.split(found, start, body);
        self.link(found);
        Ok((body, start))
    }

    /// Frees what [`allocate`](Self::allocate) returned, and merges it with free neighbours.
    pub(super) fn free(&mut self, mut record: u32) {
        let Record { below, above, .. } = *self.at(record);
        if above != NONE && self.at(above).free {
            self.unlink(above);
            self.absorb(record, above);
        }
        if below != NONE && self.at(below).free {
            self.unlink(below);
            self.absorb(below, record);
            record = below;
        }
        self.link(record);
    }

    /// The largest request of granule alignment that is sure to succeed.
    pub(super) fn largest(&self) -> u64 {
        self.levels.checked_ilog2().map_or(0, |level| {
            let level = level as usize;
            self.records[self.heads[level][self.steps[level].ilog2() as usize] as usize].len
        })
    }

    fn find(&self, len: u64, align: u64) -> Option<(u32, u64)> {
        let fitting = |class: usize| {
            let record = self.first_from(class)?;
            let range = &self.records[record as usize];
            let start = range.start.checked_next_multiple_of(align)?;
            (start.checked_add(len)? <= range.start + range.len).then_some((record, start))
        };
        // A range of the request's own class may fit, and taking it keeps large ranges whole.
        // Every range of a class above the padded request's does.
        fitting(class_of(len)).or_else(|| {
            let padded = class_of(len.checked_add(align - GRANULE)?);
            fitting(padded).or_else(|| fitting(padded + 1))
        })
    }

    /// The head of the first list, from `class` up, that is not empty.
    fn first_from(&self, class: usize) -> Option<u32> {
        let mut level = class / STEPS;
        let mut steps = self.steps.get(level)? & (u8::MAX << (class % STEPS));
        if steps == 0 {
            level = (self.levels & (u64::MAX << (level + 1))).trailing_zeros() as usize;
            steps = *self.steps.get(level)?;
        }
        Some(self.heads[level][steps.trailing_zeros() as usize])
    }

    fn at(&mut self, record: u32) -> &mut Record {
        &mut self.records[record as usize]
    }

    fn link(&mut self, record: u32) {
        let class = class_of(self.at(record).len);
        let (level, step) = (class / STEPS, class % STEPS);
        let next = core::mem::replace(&mut self.heads[level][step], record);
        let range = self.at(record);
        (range.free, range.previous, range.next) = (true, NONE, next);
        if next != NONE {
            self.at(next).previous = record;
        }
        self.steps[level] |= 1 << step;
        self.levels |= 1 << level;
    }

    fn unlink(&mut self, record: u32) {
        let Record { len, previous, next, .. } = *self.at(record);
        self.at(record).free = false;
        if next != NONE {
            self.at(next).previous = previous;
        }
        if previous != NONE {
            self.at(previous).next = next;
            return;
        }
        let (level, step) = (class_of(len) / STEPS, class_of(len) % STEPS);
        self.heads[level][step] = next;
        if next == NONE {
            self.steps[level] &= !(1 << step);
            if self.steps[level] == 0 {
                self.levels &= !(1 << level);
            }
        }
    }

    /// Gives the part of `lower` from address `at` up to the unused record `upper`.
    fn split(&mut self, lower: u32, at: u64, upper: u32) {
        let Record { start, len, above, .. } = *self.at(lower);
        *self.at(upper) = Record { start: at, len: start + len - at, below: lower, above, ..BLANK };
        if above != NONE {
            self.at(above).below = upper;
        }
        let range = self.at(lower);
        (range.len, range.above) = (at - start, upper);
    }

    fn absorb(&mut self, lower: u32, upper: u32) {
        let Record { len, above, .. } = *self.at(upper);
        if above != NONE {
            self.at(above).below = lower;
        }
        let range = self.at(lower);
        (range.len, range.above) = (range.len + len, above);
        self.give_record(upper);
    }

    fn take_record(&mut self) -> Option<u32> {
        if self.spare != NONE {
            let record = self.spare;
            self.spare = self.at(record).next;
            return Some(record);
        }
        let record = u32::try_from(self.records.len()).ok().filter(|&record| record != NONE)?;
        self.records.append(BLANK).map(|()| record)
    }

    fn give_record(&mut self, record: u32) {
        self.at(record).next = self.spare;
        self.spare = record;
    }
}

const BLANK: Record =
    Record { start: 0, len: 0, free: false, below: NONE, above: NONE, previous: NONE, next: NONE };

#[cfg(test)]
mod tests {
    use std::vec::Vec;

    use proptest::prelude::*;

    use super::*;

    const START: u64 = 0x7000_0000_1040;

    #[test]
    fn classes_rise_with_size_and_fit_the_tables() {
        let sizes = (1..5000).map(|n| n * GRANULE).chain((19..64).map(|bit| 1 << bit));
        let classes: Vec<_> = sizes.chain([u64::MAX]).map(class_of).collect();
        assert!(classes.is_sorted());
        assert_eq!(classes.last(), Some(&(LEVELS * STEPS - 1)));
    }

    #[test]
    fn the_whole_range_can_be_had_whatever_its_size() {
        for len in [64, 960, 1088, (8 << 20) - 4096, (8 << 30) + 64] {
            let mut allocator = Allocator::<Vec<Record>>::new(START, len);
            assert_eq!(allocator.allocate(len + 64, 64), Err(Refusal::NoRange));
            assert_eq!(allocator.allocate(len, 64), Ok((0, START)));
            assert_eq!(allocator.largest(), 0);
        }
    }

    #[test]
    fn a_full_table_refuses_without_losing_anything() {
        let mut allocator = Allocator::<heapless::Vec<Record, 2>>::new(START, 1 << 20);
        assert_eq!(allocator.allocate(64, 4096), Err(Refusal::NoRecord));
        let (first, _) = allocator.allocate(64, 64).unwrap();
        assert_eq!(allocator.allocate(64, 64), Err(Refusal::NoRecord));
        allocator.free(first);
        assert_eq!(allocator.largest(), 1 << 20);
    }

    proptest! {
        #[test]
        fn ranges_are_aligned_disjoint_and_merge_again(
            steps in prop::collection::vec((1..3000u64, 6..14u32, any::<Option<usize>>()), 1..300),
        ) {
            const LEN: u64 = 3 << 20;
            let mut allocator = Allocator::<Vec<Record>>::new(START, LEN);
            let mut live: Vec<(u32, u64, u64)> = Vec::new();
            for (granules, align_bits, victim) in steps {
                let (len, align) = (granules * GRANULE, 1 << align_bits);
                let promised = allocator.largest();
                match allocator.allocate(len, align) {
                    Ok((record, start)) => {
                        prop_assert_eq!(start % align, 0);
                        prop_assert!(start >= START && start + len <= START + LEN);
                        prop_assert!(live.iter().all(|&(_, s, l)| start + len <= s || s + l <= start));
                        live.push((record, start, len));
                    }
                    Err(_) => prop_assert!(len + align - GRANULE > promised),
                }
                if let Some(victim) = victim.filter(|_| !live.is_empty()) {
                    allocator.free(live.swap_remove(victim % live.len()).0);
                }
            }
            live.into_iter().for_each(|(record, ..)| allocator.free(record));
            prop_assert_eq!(allocator.largest(), LEN);
        }
    }
}
