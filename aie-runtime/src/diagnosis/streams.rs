//! Following a stream through the switches of a snapshot, with or against its flow.

use std::collections::BTreeSet;

use aie_hal::Direction;
use aie_hal::tile::{self, Bundle, PacketRule, Port, ShimLink, Side, SlaveMode, Source};

use super::search::{Party, Search};
use crate::program::routes::End;

/// The parties at the far ends of a stream, and the places where it leads to none.
#[derive(Default)]
pub(super) struct Reach {
    pub(super) parties: Vec<Party>,
    pub(super) breaks: Vec<(End, String)>,
}

/// Each slave and master port that the switch joins: for packet `id`, or for any.
fn joins(tile: &tile::Snapshot, id: Option<u8>) -> Vec<(Port, Port)> {
    let mut rules: Vec<(Port, PacketRule)> = tile.rules().collect();
    rules.retain(|&(slave, rule)| {
        tile.slave_mode(slave) == Some(SlaveMode::Packets) && id.is_none_or(|id| rule.matches(id))
    });
    if id.is_some() {
        // A port takes only its first match.
        rules.dedup_by_key(|(slave, _)| *slave);
    }
    let mut joins = Vec::new();
    for (master, source) in tile.routes() {
        match source {
            Source::Circuit(slave) if tile.slave_mode(slave) == Some(SlaveMode::Circuit) => {
                joins.push((slave, master));
            }
            Source::Packets(listens) => {
                let heard = |rule: &PacketRule| {
                    rule.arbiter == listens.arbiter && listens.select_mask >> rule.select & 1 != 0
                };
                joins.extend(
                    rules.iter().filter(|(_, rule)| heard(rule)).map(|&(slave, _)| (slave, master)),
                );
            }
            _ => {}
        }
    }
    joins
}

impl Search<'_> {
    /// Where data goes from slave port `start` if `flow` is MM2S, or where it comes from to master
    /// port `start` if it is S2MM.
    pub(super) fn follow(&mut self, start: End, flow: Direction, packet: Option<u8>) -> Reach {
        let (near, far, far_flow) = match flow {
            Direction::Mm2s => (Side::Slave, Side::Master, Direction::S2mm),
            Direction::S2mm => (Side::Master, Side::Slave, Direction::Mm2s),
        };
        let mut reach = Reach::default();
        if start.channel(flow).is_some() && !self.reaches_dma(start, near) {
            reach
                .breaks
                .push((start, format!("the shim's multiplexer does not link {start} to its DMA")));
            return reach;
        }
        let (mut seen, mut pending) = (BTreeSet::from([start]), vec![start]);
        while let Some(end @ End { tile, port }) = pending.pop() {
            let Some(state) = self.tile(tile) else { continue };
            let onward: Vec<Port> = (joins(state, packet).into_iter())
                .map(
                    |(slave, master)| {
                        if near == Side::Slave { (slave, master) } else { (master, slave) }
                    },
                )
                .filter_map(|(from, to)| (from == port).then_some(to))
                .collect();
            if onward.is_empty() {
                reach.breaks.push((end, match (near, packet) {
                    (Side::Master, _) => format!("no route feeds output {port} of the switch in tile {tile}"),
                    (_, Some(id)) => format!("packet {id} has no route from input {port} of the switch in tile {tile}"),
                    (_, None) => format!("no route leaves input {port} of the switch in tile {tile}"),
                }));
            }
            for edge in onward.into_iter().map(|port| End { tile, port }) {
                let wired = edge.port.across().and_then(|(side, port)| {
                    Some(End { tile: self.snapshot.chip.neighbour(tile, side)?, port })
                });
                match (wired.or((edge.port.bundle == Bundle::Fifo).then_some(edge)), edge.channel(far_flow)) {
                    (Some(next), _) => pending.extend(seen.insert(next).then_some(next)),
                    (_, Some(channel)) if self.reaches_dma(edge, far) => reach.parties.push(Party::Channel(tile, channel)),
                    _ if edge.port.bundle == Bundle::Core => reach.parties.push(Party::Core(tile)),
                    _ => reach.breaks.push((edge, format!("the route ends at port {} of tile {tile}, where there is no DMA or core", edge.port))),
                }
            }
        }
        reach
    }

    fn reaches_dma(&mut self, end: End, side: Side) -> bool {
        end.port.bundle == Bundle::Dma
            || self
                .tile(end.tile)
                .is_none_or(|shim| shim.link(side, end.port.index) == Some(ShimLink::Dma))
    }
}
