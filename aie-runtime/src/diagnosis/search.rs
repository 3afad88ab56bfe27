//! Following who waits for whom, to the dead ends and cycles.

use std::collections::{BTreeSet, HashSet};

use aie_hal::TileId;
use aie_hal::tile::{self, ChannelId};

use super::names::key;
use super::{Diagnosis, Snapshot};
use crate::program::Resource;

/// Something that can wait, and be waited for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Party {
    Core(TileId),
    Channel(TileId, ChannelId),
}

impl Party {
    pub(super) fn parts(self) -> (TileId, Resource) {
        match self {
            Self::Core(tile) => (tile, Resource::Tile),
            Self::Channel(tile, channel) => (tile, Resource::Channel(channel)),
        }
    }
}

/// What a party is doing, to follow its name.
pub(super) enum State {
    /// It waits, and one of these others would have to act.
    Waits(String, Vec<Party>),
    /// It will never act again.
    Halted(String),
    Computes(String),
}

pub(super) struct Search<'s> {
    pub(super) snapshot: &'s Snapshot,
    pub(super) diagnosis: Diagnosis,
    /// The tiles that the search needed, whether or not the snapshot has them.
    consulted: BTreeSet<TileId>,
}

impl<'s> Search<'s> {
    pub(super) fn new(snapshot: &'s Snapshot) -> Self {
        Self { snapshot, diagnosis: Diagnosis::default(), consulted: BTreeSet::new() }
    }

    /// Follows the waits of `roots` depth first. Also returns the tiles that it looked at.
    pub(super) fn run(
        mut self,
        roots: impl Iterator<Item = Party>,
    ) -> (Diagnosis, BTreeSet<TileId>) {
        let (mut seen, mut cycles) = (HashSet::new(), Vec::new());
        // The path to the party in hand, each with those that it waits for and are yet to visit.
        let mut path: Vec<(Party, std::vec::IntoIter<Party>)> = Vec::new();
        let mut roots = roots.collect::<Vec<_>>().into_iter();
        loop {
            let next = path.last_mut().map_or(&mut roots, |(_, others)| others).next();
            match next {
                None if path.pop().is_none() => break,
                None => {}
                Some(party) if seen.insert(party) => {
                    path.push((party, self.visit(party).into_iter()))
                }
                Some(party) => {
                    let cycle =
                        path.iter().map(|&(member, _)| member).skip_while(|&it| it != party);
                    cycles.push(cycle.collect::<Vec<_>>());
                }
            }
        }
        // A core does not show which lock it wants, so neighbours can seem to wait for each other
        // when both wait for something else. A cycle counts only if there is no other explanation.
        if self.diagnosis.causes().next().is_none() && !self.diagnosis.progressing {
            let longest = cycles.into_iter().filter(|cycle| !cycle.is_empty()).max_by_key(Vec::len);
            longest.into_iter().for_each(|cycle| self.blame_cycle(&cycle));
        }
        if self.snapshot.moving {
            self.diagnosis.findings.retain(|finding| !finding.is_cause);
            self.diagnosis.progressing = true;
        }
        for (tile, text) in &self.snapshot.incidents {
            if tile.is_none_or(|tile| self.consulted.contains(&tile)) {
                self.diagnosis.note(*tile, format!("the virtual board recorded: {text}"));
            }
        }
        (self.diagnosis, self.consulted)
    }

    pub(super) fn tile(&mut self, tile: TileId) -> Option<&'s tile::Snapshot> {
        self.consulted.insert(tile);
        self.snapshot.tile(tile)
    }

    pub(super) fn name(&self, party: Party) -> String {
        let (tile, resource) = party.parts();
        self.snapshot.names.describe(tile, resource)
    }

    fn blame_cycle(&mut self, cycle: &[Party]) {
        let names: Vec<String> =
            cycle.iter().chain(cycle.first()).map(|&it| self.name(it)).collect();
        let tile = cycle.first().map(|party| party.parts().0);
        self.diagnosis.blame(tile, format!("a cycle of waits: {}", names.join(" -> ")));
    }

    /// Records what `party` is doing, and returns whom it waits for.
    fn visit(&mut self, party: Party) -> Vec<Party> {
        let (tile, resource) = party.parts();
        let Some(state) = self.tile(tile).and_then(|snapshot| match party {
            Party::Core(_) => self.core(snapshot),
            Party::Channel(_, id) => Some(self.channel(snapshot, snapshot.channel(id)?)),
        }) else {
            return Vec::new();
        };
        let mut name = self.name(party);
        if let Some(words) =
            self.snapshot.owed.get(&key(tile, resource)).filter(|_| tile.row.0 == 0)
        {
            name += &format!(" still owes {words} words and");
        }
        match state {
            State::Waits(text, others) => {
                self.diagnosis.note(Some(tile), format!("{name} {text}"));
                return others;
            }
            State::Halted(text) => self.diagnosis.blame(Some(tile), format!("{name} {text}")),
            State::Computes(text) => {
                self.diagnosis.progressing = true;
                self.diagnosis.note(Some(tile), format!("{name} {text}"));
            }
        }
        Vec::new()
    }
}
