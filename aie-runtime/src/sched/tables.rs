//! Collections for the scheduler's usual load of a few operations, which stay O(log n) under any.

use std::collections::BTreeSet;
use std::ops::Bound::{Excluded, Unbounded};
use std::ops::Range;

use aie_hal::Col;
use aie_hal::tile::ChannelId;
use rustc_hash::FxHashMap;

use crate::memory::OpId;

/// Operations in the order of their submission. The oldest is kept outside the tree.
#[derive(Default)]
pub(super) struct OpSet {
    /// `None` only if `rest` is empty too.
    first: Option<OpId>,
    rest: BTreeSet<OpId>,
}

impl OpSet {
    pub(super) fn is_empty(&self) -> bool {
        self.first.is_none()
    }

    pub(super) fn contains(&self, id: OpId) -> bool {
        self.first == Some(id) || !self.rest.is_empty() && self.rest.contains(&id)
    }

    pub(super) fn last(&self) -> Option<OpId> {
        self.first.map(|first| self.rest.last().map_or(first, |&last| last))
    }

    /// The oldest that is later than `id`.
    #[inline]
    pub(super) fn after(&self, id: OpId) -> Option<OpId> {
        match self.first? {
            first if first > id => Some(first),
            _ if self.rest.is_empty() => None,
            _ => self.rest.range((Excluded(id), Unbounded)).next().copied(),
        }
    }

    pub(super) fn iter(&self) -> impl DoubleEndedIterator<Item = OpId> {
        self.first.iter().chain(&self.rest).copied()
    }

    #[inline]
    pub(super) fn insert(&mut self, id: OpId) {
        match &mut self.first {
            None => self.first = Some(id),
            Some(first) if *first == id => {}
            Some(first) => _ = self.rest.insert(std::mem::replace(first, id.min(*first)).max(id)),
        }
    }

    #[inline]
    pub(super) fn remove(&mut self, id: OpId) {
        if self.first == Some(id) {
            self.pop_first();
        } else if !self.rest.is_empty() {
            self.rest.remove(&id);
        }
    }

    #[inline]
    pub(super) fn pop_first(&mut self) -> Option<OpId> {
        let next = if self.rest.is_empty() { None } else { self.rest.pop_first() };
        std::mem::replace(&mut self.first, next)
    }
}

/// How many of the latest operations are found without hashing.
const WINDOW: usize = 16;

/// A value for each operation. Their numbers are consecutive, so the latest lie in a ring.
pub(super) struct OpTable<T> {
    /// Each at its number modulo the length.
    latest: [Option<(OpId, T)>; WINDOW],
    /// Those whose place a later one has taken.
    older: FxHashMap<OpId, T>,
    len: usize,
}

impl<T> Default for OpTable<T> {
    fn default() -> Self {
        Self { latest: [const { None }; WINDOW], older: FxHashMap::default(), len: 0 }
    }
}

fn place(id: OpId) -> usize {
    id.0 as usize % WINDOW
}

impl<T> OpTable<T> {
    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn contains(&self, id: OpId) -> bool {
        self.get(id).is_some()
    }

    #[inline]
    pub(super) fn get(&self, id: OpId) -> Option<&T> {
        match &self.latest[place(id)] {
            Some((own, value)) if *own == id => Some(value),
            _ => self.older.get(&id),
        }
    }

    #[inline]
    pub(super) fn get_mut(&mut self, id: OpId) -> Option<&mut T> {
        match &mut self.latest[place(id)] {
            Some((own, value)) if *own == id => Some(value),
            _ => self.older.get_mut(&id),
        }
    }

    /// Adds an operation that is not there yet. The value is made in its place.
    #[inline(always)]
    pub(super) fn insert_with(&mut self, id: OpId, make: impl FnOnce() -> T) -> &mut T {
        while self.latest[place(id)].is_some() {
            self.evict(place(id));
        }
        self.len += 1;
        &mut self.latest[place(id)].get_or_insert_with(|| (id, make())).1
    }

    #[inline(never)]
    fn evict(&mut self, place: usize) {
        self.older.extend(self.latest[place].take());
    }

    #[inline]
    pub(super) fn remove(&mut self, id: OpId) {
        let slot = &mut self.latest[place(id)];
        if slot.as_ref().is_some_and(|(own, _)| *own == id) {
            *slot = None;
        } else if self.older.remove(&id).is_none() {
            return;
        }
        self.len -= 1;
    }

    /// In no order.
    pub(super) fn iter(&self) -> impl Iterator<Item = (OpId, &T)> {
        let latest = self.latest.iter().flatten().map(|(id, value)| (*id, value));
        latest.chain(self.older.iter().map(|(id, value)| (*id, value)))
    }
}

/// A shim's channel.
pub(super) type Track = (Col, ChannelId);

/// A value for some tracks, by column. A shim has only a few channels.
#[derive(Default)]
pub(super) struct TrackMap<T>(Vec<Vec<(ChannelId, T)>>);

impl<T: Default> TrackMap<T> {
    pub(super) fn get(&self, (col, channel): Track) -> Option<&T> {
        let shim = self.0.get(usize::from(col.0))?;
        shim.iter().find(|(own, _)| *own == channel).map(|(_, value)| value)
    }

    pub(super) fn get_mut(&mut self, (col, channel): Track) -> Option<&mut T> {
        let shim = self.0.get_mut(usize::from(col.0))?;
        shim.iter_mut().find(|(own, _)| *own == channel).map(|(_, value)| value)
    }

    pub(super) fn get_or_default(&mut self, (col, channel): Track) -> &mut T {
        let col = usize::from(col.0);
        if col >= self.0.len() {
            self.0.resize_with(col + 1, Vec::new);
        }
        let shim = &mut self.0[col];
        match shim.iter().position(|(own, _)| *own == channel) {
            Some(known) => &mut shim[known].1,
            None => &mut shim.push_mut((channel, T::default())).1,
        }
    }

    /// The values in `columns`.
    pub(super) fn within(&self, columns: &Range<u8>) -> impl Iterator<Item = &T> {
        let shims = self.0.iter().take(columns.end.into()).skip(columns.start.into());
        shims.flatten().map(|(_, value)| value)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), cases: 64, ..Config::default() })]

        #[test]
        fn they_hold_what_a_tree_holds(
            steps in prop::collection::vec((1..3 * WINDOW as u64, 0..4), 1..80),
        ) {
            let (mut set, mut table) = (OpSet::default(), OpTable::default());
            let mut tree = BTreeMap::new();
            for (value, (id, action)) in steps.into_iter().enumerate() {
                let id = OpId(id);
                match action {
                    0 => {
                        set.remove(id);
                        table.remove(id);
                        tree.remove(&id);
                    }
                    1 => {
                        let first = tree.pop_first().map(|(id, _)| id);
                        prop_assert_eq!(set.pop_first(), first);
                        first.into_iter().for_each(|id| table.remove(id));
                    }
                    _ => {
                        set.insert(id);
                        match table.get_mut(id) {
                            Some(known) => *known = value,
                            None => _ = table.insert_with(id, || value),
                        }
                        tree.insert(id, value);
                    }
                }
                prop_assert!(set.iter().eq(tree.keys().copied()));
                prop_assert_eq!(set.last(), tree.keys().copied().next_back());
                prop_assert_eq!(set.after(id), tree.keys().copied().find(|&it| it > id));
                prop_assert_eq!(set.contains(id), tree.contains_key(&id));
                prop_assert_eq!((table.len(), table.get(id)), (tree.len(), tree.get(&id)));
                prop_assert_eq!(&BTreeMap::from_iter(table.iter().map(|(id, &it)| (id, it))), &tree);
            }
        }
    }
}
