//! Choosing FIFOs to share wires, as packets, when there are too few for a circuit each.
//!
//! Packets from different senders would meet in no set order, and one whose reader is full could
//! hold the wire against the very data that this reader awaits. So a multiplex has one sender: its
//! FIFOs are written to one tile's memory, and one channel sends an object of each in turn. That
//! order is known, and is simulated like the rest of the graph.

use std::cmp::Reverse;

use aie_hal::TileId;
use aie_hal::tile::Description;

use super::check::Ends;
use super::place::{distance, reach};
use super::route::Net;
use super::{Graph, Transport};

/// A switch port has four rules, and an arbiter four outputs to select among.
const MAX_FIFOS: usize = 4;

/// FIFOs in the order in which they take turns.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Multiplex(pub(super) Vec<usize>);

impl Multiplex {
    /// The tiles whose memory all of its writers reach. There are none unless all are cores.
    pub(super) fn homes(&self, chip: &Description, ends: &[Ends], tiles: &[TileId]) -> Vec<TileId> {
        let writer = |&fifo: &usize| tiles.get(ends[fifo].writer?.kernel).copied();
        let writers: Vec<TileId> =
            self.0.iter().map(writer).collect::<Option<_>>().unwrap_or_default();
        let is_common = |home: &TileId| {
            writers.iter().all(|&writer| reach(chip, writer).any(|tile| tile == *home))
        };
        writers.iter().take(1).flat_map(|&first| reach(chip, first)).filter(is_common).collect()
    }
}

/// A placed graph whose nets could not be routed.
pub(super) struct Congested<'a> {
    pub(super) graph: &'a Graph,
    pub(super) chip: &'a Description,
    pub(super) ends: &'a [Ends],
    pub(super) tiles: &'a [TileId],
    pub(super) nets: &'a [Net],
}

impl Congested<'_> {
    /// Merges up to `pairs` of the `crowded` nets with a neighbour each. Says whether there was any.
    pub(super) fn merge(
        &self,
        crowded: &[usize],
        pairs: usize,
        multiplexes: &mut Vec<Multiplex>,
    ) -> bool {
        let others = |a| (0..self.nets.len()).filter(move |&b| b != a).map(move |b| (a, b));
        let mut choices: Vec<_> = (crowded.iter().copied().flat_map(others))
            .filter_map(|(a, b)| Some((self.merged(a, b)?, self.wires_saved(a, b), [a, b])))
            .filter(|&(_, saved, _)| saved > 0)
            .collect();
        // A late stage makes an early one wait for its turn, which undoes the pipeline between them.
        let spread = |Multiplex(fifos): &Multiplex| {
            self.ends[fifos[fifos.len() - 1]].stage - self.ends[fifos[0]].stage
        };
        choices.sort_by_key(|(multiplex, saved, _)| (spread(multiplex), Reverse(*saved)));

        let mut used = Vec::new();
        for (multiplex, _, nets) in choices {
            if used.len() == 2 * pairs || nets.iter().any(|net| used.contains(net)) {
                continue;
            }
            let mut trial = multiplexes.clone();
            trial.retain(|Multiplex(fifos)| !multiplex.0.contains(&fifos[0]));
            trial.push(multiplex);
            if self.is_live(&trial) {
                *multiplexes = trial;
                used.extend(nets);
            }
        }
        !used.is_empty()
    }

    /// The FIFOs of two nets, if they can share a sender. Those of different components never do, so
    /// that neither can stall the other.
    fn merged(&self, a: usize, b: usize) -> Option<Multiplex> {
        let flows = self.nets[a].flows.iter().chain(&self.nets[b].flows);
        let mut fifos: Vec<usize> = flows.map(|flow| flow.fifo).collect();
        fifos.sort_by_key(|&fifo| (self.ends[fifo].stage, fifo));
        let pace = |&fifo: &usize| (self.ends[fifo].component, self.ends[fifo].rate);
        let can_join = |it: &usize| {
            pace(it) == pace(&fifos[0]) && self.graph.fifos[*it].transport == Transport::Memory
        };
        let suits = fifos.len() <= MAX_FIFOS && fifos.iter().all(can_join);
        Some(Multiplex(fifos))
            .filter(|it| suits && !it.homes(self.chip, self.ends, self.tiles).is_empty())
    }

    /// Twice the longest way that a reader of one net and a reader of the other have in common.
    fn wires_saved(&self, a: usize, b: usize) -> u32 {
        let (a, b) = (&self.nets[a], &self.nets[b]);
        let common = |x: TileId, y: TileId| {
            distance(a.source.tile, x) + distance(a.source.tile, y) - distance(x, y)
        };
        let pairs = a.sinks().flat_map(|x| b.sinks().map(move |y| common(x.tile, y.tile)));
        pairs.max().unwrap_or(0)
    }

    /// Whether a round still ends, with the buffers that the graph has.
    fn is_live(&self, multiplexes: &[Multiplex]) -> bool {
        let mut ends = self.ends.to_vec();
        self.graph.simulate_round(&mut ends, multiplexes).is_ok()
            && ends.iter().zip(self.ends).all(|(after, before)| after.depths == before.depths)
    }
}
