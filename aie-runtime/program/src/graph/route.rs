//! Routing nets by negotiation.
//!
//! Every net first takes its shortest way, whoever else is on it. Links with too many nets then
//! get dearer, round by round, until those that have another way take it. No route turns back,
//! so only the number of wires between tiles matters until the wires are numbered.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::ops::RangeInclusive;

use aie_hal::tile::{Compass, Description, Port, Side, TileKind};
use aie_hal::{Col, Row, TileId};

use super::GraphError;
use super::place::distance;
use super::switching::{Exit, Junction};
use crate::routes::End;

const ROUNDS: u32 = 48;

/// What one channel sends: one FIFO, or the FIFOs of a multiplex as packets, numbered in this order.
#[derive(Debug)]
pub(super) struct Net {
    pub(super) source: End,
    pub(super) flows: Vec<Flow>,
}

#[derive(Debug)]
pub(super) struct Flow {
    pub(super) fifo: usize,
    pub(super) sinks: Vec<End>,
}

impl Net {
    pub(super) fn sinks(&self) -> impl Iterator<Item = End> {
        self.flows.iter().flat_map(|flow| flow.sinks.iter().copied())
    }
}

/// Why nets have no routes.
#[derive(Debug)]
pub(super) struct Congestion {
    /// The nets that are on a link with too few wires.
    pub(super) crowded: Vec<usize>,
    /// The worst such link, its wires, and the nets on it.
    link: (TileId, Compass),
    wires: u8,
    rivals: Vec<usize>,
}

impl Congestion {
    pub(super) fn explain<'a>(&self, nets: &[Net], name: impl Fn(usize) -> &'a str) -> GraphError {
        let flows = self.rivals.iter().flat_map(|&net| &nets[net].flows);
        let names: Vec<String> = flows.map(|flow| format!("`{}`", name(flow.fifo))).collect();
        let (wires, (tile, side)) = (self.wires, self.link);
        GraphError::DoesNotFit {
            resource: "stream ports",
            tile: Some(tile),
            detail: format!("it has {wires} to the {side}, wanted by {}", names.join(", ")),
        }
    }
}

/// The wires from a tile to its neighbour on one side.
#[derive(Clone, Copy)]
struct Link {
    to: usize,
    wires: u8,
    nets: u32,
    /// How much it has been fought over.
    history: u32,
}

/// Link `4 * tile + side` leaves `tile`.
struct Router {
    tiles: Vec<TileId>,
    links: Vec<Link>,
    /// The price of each net too many on a link.
    pressure: u32,
}

/// For each tile, the cheapest way to it so far. A search leaves every cost at the maximum again.
struct Search {
    cost: Vec<u64>,
    via: Vec<usize>,
    /// The tiles whose cost it has set.
    reached: Vec<usize>,
}

/// The routes of all `nets`, within `columns`; or else none.
pub(super) fn route(
    chip: &Description,
    nets: &[Net],
    columns: RangeInclusive<u8>,
) -> Result<Vec<Junction>, Congestion> {
    let mut router = Router::new(chip, columns);
    let mut trees: Vec<Vec<usize>> = vec![Vec::new(); nets.len()];
    let tiles = router.tiles.len();
    let mut search =
        Search { cost: vec![u64::MAX; tiles], via: vec![0; tiles], reached: Vec::new() };
    for round in 0..ROUNDS {
        for (net, tree) in nets.iter().zip(&mut trees) {
            if round == 0 || tree.iter().any(|&link| router.links[link].excess() != 0) {
                tree.iter().for_each(|&link| router.links[link].nets -= 1);
                *tree = router.grow(net, &mut search);
                tree.iter().for_each(|&link| router.links[link].nets += 1);
            }
        }
        if router.links.iter().all(|link| link.excess() == 0) {
            return Ok(router.junctions(chip, nets, &trees));
        }
        router.links.iter_mut().for_each(|link| link.history += link.excess());
        router.pressure += 1 + router.pressure / 4;
    }

    let worst =
        (0..router.links.len()).max_by_key(|&link| router.links[link].excess()).unwrap_or(0);
    let nets_on = |is_it: &dyn Fn(usize) -> bool| {
        (0..nets.len()).filter(|&net| trees[net].iter().any(|&link| is_it(link))).collect()
    };
    Err(Congestion {
        crowded: nets_on(&|link| router.links[link].excess() != 0),
        link: (router.tiles[worst / 4], Compass::ALL[worst % 4]),
        wires: router.links[worst].wires,
        rivals: nets_on(&|link| link == worst),
    })
}

impl Link {
    fn excess(self) -> u32 {
        self.nets.saturating_sub(self.wires.into())
    }
}

impl Router {
    fn new(chip: &Description, columns: RangeInclusive<u8>) -> Self {
        let column = |col| (0..chip.rows()).map(move |row| TileId::new(Col(col), Row(row)));
        let mut router = Self {
            tiles: columns.clone().flat_map(column).collect(),
            links: Vec::new(),
            pressure: 2,
        };
        let link = |tile: TileId, side: Compass| {
            let neighbour =
                chip.neighbour(tile, side).filter(|neighbour| columns.contains(&neighbour.col.0));
            let wires = neighbour
                .and(chip.kind(tile))
                .map_or(0, |kind| chip.ports(kind, Side::Master, side.into()));
            Link {
                to: neighbour.map_or(0, |neighbour| router.index(neighbour)),
                wires,
                nets: 0,
                history: 0,
            }
        };
        router.links = router
            .tiles
            .iter()
            .flat_map(|&tile| Compass::ALL.map(|side| link(tile, side)))
            .collect();
        router
    }

    fn index(&self, tile: TileId) -> usize {
        let rows = self.tiles.last().map_or(0, |last| usize::from(last.row.0) + 1);
        usize::from(tile.col.0 - self.tiles[0].col.0) * rows + usize::from(tile.row.0)
    }

    fn price(&self, link: Link) -> u64 {
        let excess = Link { nets: link.nets + 1, ..link }.excess();
        u64::from(1 + link.history) * (1 + u64::from(excess) * u64::from(self.pressure))
    }

    /// The cheapest links that join each sink in turn to what the net already has. Each comes
    /// after the link that leads to it.
    fn grow(&self, net: &Net, search: &mut Search) -> Vec<usize> {
        let (mut tree, Search { cost, via, reached }) = (Vec::<usize>::new(), search);
        let source = self.index(net.source.tile);
        cost[source] = 0;
        for sink in net.sinks() {
            let goal = self.index(sink.tile);
            if cost[goal] == 0 {
                continue;
            }
            // Of two equal estimates the one nearer the goal goes first.
            let entry = |tile: usize, cost: u64| {
                let left = u64::from(distance(self.tiles[tile], sink.tile));
                Reverse((cost + left, left, tile))
            };
            let starts = tree.iter().map(|&link| self.links[link].to).chain([source]);
            let mut open = BinaryHeap::from_iter(starts.map(|tile| entry(tile, 0)));
            while let Some(Reverse((_, _, tile))) =
                open.pop().filter(|Reverse((.., tile))| *tile != goal)
            {
                for index in (4 * tile..4 * tile + 4).filter(|&index| self.links[index].wires != 0)
                {
                    let (link, through) =
                        (self.links[index], cost[tile] + self.price(self.links[index]));
                    if through < cost[link.to] {
                        (cost[link.to], via[link.to]) = (through, index);
                        open.push(entry(link.to, through));
                        reached.push(link.to);
                    }
                }
            }
            let (branch, mut tile) = (tree.len(), goal);
            while cost[tile] != 0 {
                tree.push(via[tile]);
                tile = via[tile] / 4;
            }
            tree[branch..].reverse();
            reached.drain(..).for_each(|tile| cost[tile] = u64::MAX);
            tree[branch..].iter().for_each(|&link| cost[self.links[link].to] = 0);
        }
        cost[source] = u64::MAX;
        tree.iter().for_each(|&link| cost[self.links[link].to] = u64::MAX);
        tree
    }

    /// Numbers the wires.
    fn junctions(&self, chip: &Description, nets: &[Net], trees: &[Vec<usize>]) -> Vec<Junction> {
        let (mut used, mut junctions) = (vec![0u32; self.links.len()], Vec::new());
        // Where the current net's junction in each tile is.
        let mut at = vec![0; self.tiles.len()];
        // Takes the lowest number that is free on all of `links`.
        let mut next = |links: &[usize]| {
            let index = links.iter().fold(0, |all, &link| all | used[link]).trailing_ones();
            links.iter().for_each(|&link| used[link] |= 1 << index);
            index as u8
        };
        // A stream keeps its number through memory tiles. Such runs choose first, in the order in
        // which they start along their way, since then none finds all numbers taken.
        let (mut fixed, mut runs) = (BTreeMap::new(), Vec::<(usize, Vec<usize>)>::new());
        for (number, tree) in trees.iter().enumerate() {
            let is_memory = |tile: usize| chip.kind(self.tiles[tile]) == Some(TileKind::Memory);
            for &out in tree.iter().filter(|&&link| is_memory(link / 4)) {
                if let Some(&into) = tree.iter().find(|&&link| self.links[link].to == out / 4) {
                    let mut own = runs.iter_mut().rev().take_while(|(net, _)| *net == number);
                    match own.find(|(_, run)| run.contains(&into)) {
                        Some((_, run)) => run.push(out),
                        None => runs.push((number, vec![into, out])),
                    }
                }
            }
        }
        runs.sort_by_key(|(_, run)| {
            let (from, to) = (run[0] / 4, self.links[run[0]].to);
            if to > from { from } else { !from }
        });
        for (number, run) in runs {
            let index = next(&run);
            fixed.extend(run.into_iter().map(|link| ((number, link), index)));
        }
        for (number, (net, tree)) in nets.iter().zip(trees).enumerate() {
            let (first, has_headers) = (junctions.len(), net.flows.len() > 1);
            let mut enter = |tile: usize, slave: Port| {
                at[tile] = junctions.len();
                let (tile, exits) = (self.tiles[tile], Vec::new());
                junctions.push(Junction { tile, slave, exits, has_headers, arbiter: None });
            };
            enter(self.index(net.source.tile), net.source.port);
            let mut masters = Vec::with_capacity(tree.len());
            for &link in tree {
                let index = fixed.get(&(number, link)).copied().unwrap_or_else(|| next(&[link]));
                let master = Port { bundle: Compass::ALL[link % 4].into(), index };
                enter(self.links[link].to, master.across().map_or(master, |(_, slave)| slave));
                masters.push(master);
            }
            for (id, flow) in net.flows.iter().enumerate() {
                for sink in &flow.sinks {
                    let exit = Exit { master: sink.port, flows: 1 << id, is_last: true };
                    junctions[at[self.index(sink.tile)]].exits.push(exit);
                }
            }
            // From the leaves back, since a link carries whatever is wanted beyond it.
            for (n, (&link, master)) in tree.iter().zip(masters).enumerate().rev() {
                let flows = junctions[first + 1 + n].flows();
                junctions[at[link / 4]].exits.push(Exit { master, flows, is_last: false });
            }
        }
        junctions
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `count` nets from the upper half of column 2 to its lower half.
    fn southward(count: u8) -> Vec<Net> {
        let end = |row, index| End { tile: TileId::new(Col(2), Row(row)), port: Port::dma(index) };
        let flow = |n: u8| Flow { fifo: n.into(), sinks: vec![end(1 + n / 2, n % 2)] };
        (0..count).map(|n| Net { source: end(8 - n / 2, n % 2), flows: vec![flow(n)] }).collect()
    }

    #[test]
    fn nets_give_way_to_each_other() {
        // All eight would rather stay in column 2, which has four wires to the south.
        let junctions = route(Description::XCVC1902, &southward(8), 2..=3).unwrap();
        let masters =
            junctions.iter().flat_map(|it| it.exits.iter().map(|exit| (it.tile, exit.master)));
        let distinct: std::collections::BTreeSet<_> = masters.clone().collect();
        assert_eq!(distinct.len(), masters.count());
        assert!(distinct.iter().all(|(_, master)| master.index < 4));
    }

    #[test]
    fn too_many_nets_give_the_congested_ports_and_no_routes() {
        let (nets, names) = (southward(5), ["a", "b", "c", "d", "e"]);
        let congestion = route(Description::XCVC1902, &nets, 2..=2).unwrap_err();
        let error = congestion.explain(&nets, |fifo| names[fifo]).to_string();
        assert!(
            error.contains("stream ports at tile (2, ")
                && error.contains("4 to the south, wanted by `a`, `b`, `c`, `d`, `e`"),
            "{error}"
        );
    }
}
