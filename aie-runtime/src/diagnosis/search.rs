//! Following who waits for whom, to the dead ends and cycles.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use aie_hal::TileId;
use aie_hal::tile::{self, ChannelId};

use super::names::key;
use super::{Diagnosis, Probe, Remedy, Snapshot};
use crate::error::Result;
use aie_program::Resource;
use aie_program::internal::Switch;

/// A live search reads no more tiles this long after the deadline of its wait, once it has read a
/// few. That bounds how late the wait's error is.
const OVERTIME: Duration = Duration::from_millis(700);
const MIN_TILES: usize = 16;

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
    pub(super) snapshot: Cow<'s, Snapshot>,
    /// Where to read the tiles that the snapshot lacks, until that fails.
    device: Result<Option<&'s Probe<'s>>>,
    pub(super) diagnosis: Diagnosis,
    /// The words that the host knows a shim's channel to owe, where the device knows less.
    pub(super) owed: HashMap<Party, u64>,
    /// Findings that follow the line of the party in hand.
    pub(super) remarks: Vec<(TileId, String)>,
    consulted: BTreeSet<TileId>,
    switches: HashMap<TileId, Rc<Switch>>,
    longest_cycle: Vec<Party>,
    /// How many findings there were when time ran out. A tile that was not read would pass for a
    /// dead end in later ones.
    cut_at: Option<usize>,
}

/// Whether a search that has read `tiles` is more than `overtime` past its deadline.
fn is_out_of_time(probe: &Probe<'_>, tiles: usize, overtime: Duration) -> bool {
    let late = probe.limit.deadline.and_then(|end| Instant::now().checked_duration_since(end));
    // A standstill in this process is quick to read, and must give the same answer every time.
    let is_repeatable = probe.is_still && probe.backend.capabilities().is_driven;
    !is_repeatable && tiles >= MIN_TILES && late.is_some_and(|late| late > overtime)
}

impl<'s> Search<'s> {
    fn new(snapshot: Cow<'s, Snapshot>, device: Option<&'s Probe<'s>>) -> Self {
        let (diagnosis, owed, remarks, consulted, switches, longest_cycle) = Default::default();
        Self {
            snapshot,
            device: Ok(device),
            diagnosis,
            owed,
            remarks,
            consulted,
            switches,
            longest_cycle,
            cut_at: None,
        }
    }

    pub(super) fn saved(snapshot: &'s Snapshot) -> Self {
        Self::new(Cow::Borrowed(snapshot), None)
    }

    /// A search that reads only the tiles that it comes to, since each costs hundreds of packets.
    pub(super) fn live(device: &'s Probe<'s>) -> Self {
        Self::new(Cow::Owned(Snapshot::empty(device)), Some(device))
    }

    /// Looks again at the tiles that a live search has read, and reports a read that failed.
    pub(super) fn watch(&mut self) -> Result<()> {
        let device = std::mem::replace(&mut self.device, Ok(None))?;
        let Some(device) = device else { return Ok(()) };
        self.snapshot.to_mut().watch(device, |read| is_out_of_time(device, read, 2 * OVERTIME))
    }

    /// Follows the waits of `roots` depth first.
    pub(super) fn follow_waits(&mut self, roots: Vec<Party>) {
        let mut seen = HashSet::new();
        // The path to the party in hand, each with those that it waits for and are yet to visit.
        let mut path: Vec<(Party, std::vec::IntoIter<Party>)> = Vec::new();
        let mut roots = roots.into_iter();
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
                    if cycle.clone().count() >= self.longest_cycle.len() {
                        self.longest_cycle = cycle.collect();
                    }
                }
            }
        }
    }

    pub(super) fn conclude(mut self) -> Diagnosis {
        // A core does not show which lock it wants, so neighbours can seem to wait for each other
        // when both wait for something else. A cycle counts only if there is no other explanation.
        if self.diagnosis.causes().next().is_none()
            && !self.diagnosis.progressing
            && self.cut_at.is_none()
        {
            self.blame_cycle();
        }
        if let Some(sound) = self.cut_at {
            self.diagnosis.findings.truncate(sound);
            self.diagnosis.note(
                None,
                "the diagnosis ran out of time before it had followed every wait".into(),
            );
            self.diagnosis.may_need(Remedy::Unknown);
        }
        if self.snapshot.moving {
            self.diagnosis.findings.retain(|finding| !finding.is_cause);
            self.diagnosis.progressing = true;
        }
        let matters = |(tile, _): &&(Option<TileId>, String)| {
            tile.is_none_or(|tile| self.consulted.contains(&tile))
        };
        for (tile, text) in self.snapshot.overflows.iter().filter(matters) {
            self.diagnosis.blame(*tile, text.clone());
        }
        for (tile, text) in self.snapshot.incidents.iter().filter(matters) {
            self.diagnosis.note(*tile, format!("the virtual board recorded: {text}"));
        }
        self.diagnosis
    }

    pub(super) fn tile(&mut self, tile: TileId) -> Option<Arc<tile::Snapshot>> {
        if self.consulted.insert(tile)
            && let Ok(Some(device)) = self.device
        {
            if is_out_of_time(device, self.snapshot.tiles.len(), OVERTIME) {
                self.cut_at.get_or_insert(self.diagnosis.findings.len());
            } else if let Err(error) = self.snapshot.to_mut().capture(device, tile) {
                self.device = Err(error);
            }
        }
        self.snapshot.tiles.get(&tile).cloned()
    }

    pub(super) fn switch(&mut self, tile: TileId) -> Option<Rc<Switch>> {
        let state = self.tile(tile)?;
        Some(
            self.switches.entry(tile).or_insert_with(|| Switch::of_snapshot(&state).into()).clone(),
        )
    }

    pub(super) fn name(&self, party: Party) -> String {
        let (tile, resource) = party.parts();
        self.snapshot.names.describe(tile, resource)
    }

    fn blame_cycle(&mut self) {
        let cycle = &self.longest_cycle;
        let Some(first) = cycle.first() else { return };
        let names: Vec<String> = cycle.iter().chain([first]).map(|&it| self.name(it)).collect();
        let tile = Some(first.parts().0);
        self.diagnosis.blame(tile, format!("a cycle of waits: {}", names.join(" -> ")));
    }

    /// Records what `party` is doing, and returns whom it waits for.
    fn visit(&mut self, party: Party) -> Vec<Party> {
        let (tile, resource) = party.parts();
        let Some(state) = self.tile(tile).and_then(|snapshot| match party {
            Party::Core(_) => self.core(&snapshot),
            Party::Channel(_, id) => Some(self.channel(&snapshot, snapshot.channel(id)?)),
        }) else {
            return Vec::new();
        };
        let mut name = self.name(party);
        let owed = self.owed.get(&party).or(self.snapshot.owed.get(&key(tile, resource)));
        if let Some(words) = owed.filter(|_| tile.row.0 == 0) {
            name += &format!(" still owes {words} words and");
        }
        match state {
            State::Waits(text, others) => {
                self.diagnosis.note(Some(tile), format!("{name} {text}"));
                for (tile, text) in self.remarks.drain(..) {
                    self.diagnosis.note(Some(tile), text);
                }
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
