//! Following streams forward through the switches that an image sets up.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use aie_hal::tile::layout::SwitchLayout;
use aie_hal::tile::{Bundle, ChannelId, Description, PacketRule, Port, SlaveMode, Source};
use aie_hal::{Direction, TileId};

use super::config::{Action, Config};

/// The words from a switch's first master register to its last rule.
const SWITCH_WORDS: usize = 0x100;

/// A port of one tile's switch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct End {
    pub(crate) tile: TileId,
    pub(crate) port: Port,
}

impl End {
    /// The DMA channel at this port, if it is one that moves data in `direction`.
    pub(crate) fn channel(self, direction: Direction) -> Option<ChannelId> {
        match self.port.bundle {
            Bundle::Dma => Some(ChannelId::new(direction, self.port.index)),
            Bundle::South if self.tile.row.0 == 0 => {
                let mut channels = (0..2).map(|index| ChannelId::new(direction, index));
                channels.find(|channel| channel.shim_port() == Some(self.port))
            }
            _ => None,
        }
    }
}

impl fmt::Display for End {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.tile, self.port)
    }
}

/// Where the data from one source goes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Walk {
    /// The master ports by which it leaves the switches.
    pub(crate) sinks: BTreeSet<End>,
    /// The slave ports that take it no further.
    pub(crate) dead_ends: BTreeSet<End>,
    /// Each step from one tile to the next.
    pub(crate) hops: BTreeSet<(TileId, TileId)>,
    /// Whether it meets a port that routes packets.
    pub(crate) is_packets: bool,
}

/// The switch registers of every tile that has any set.
pub(crate) struct Switches {
    chip: &'static Description,
    tiles: BTreeMap<TileId, Switch>,
}

struct Switch {
    layout: &'static SwitchLayout,
    words: Box<[u32; SWITCH_WORDS]>,
}

impl Switch {
    fn register(&self, offset: u32) -> u32 {
        self.words[(offset - self.layout.base) as usize / 4 % SWITCH_WORDS]
    }

    fn mode(&self, slave: u8) -> Option<SlaveMode> {
        SwitchLayout::decode_slave(self.register(self.layout.slave(slave)))
    }

    /// The master ports that send what enters `slave`, and whether that port routes packets.
    fn exits(&self, slave: Port, packet: u8) -> (Vec<Port>, bool) {
        let Some(number) = self.layout.slaves.number(slave) else { return (Vec::new(), false) };
        let mode = self.mode(number);
        let mut rules = (0..SwitchLayout::RULES_PER_PORT)
            .filter_map(|slot| PacketRule::decode(self.register(self.layout.rule(number, slot))));
        let rule = rules.find(|rule| rule.matches(packet));
        let sends = |&master: &u8| match (
            mode,
            self.layout.decode_master(self.register(self.layout.master(master))),
        ) {
            (Some(SlaveMode::Circuit), Some(Source::Circuit(from))) => from == slave,
            (Some(SlaveMode::Packets), Some(Source::Packets(listens))) => {
                rule.is_some_and(|rule| {
                    rule.arbiter == listens.arbiter && listens.select_mask >> rule.select & 1 != 0
                })
            }
            _ => false,
        };
        let masters = (0..self.layout.masters.total()).filter(sends);
        (
            masters.filter_map(|master| self.layout.masters.port(master)).collect(),
            mode == Some(SlaveMode::Packets),
        )
    }
}

impl Switches {
    pub(crate) fn of(config: &Config) -> Self {
        let mut tiles: BTreeMap<TileId, Switch> = BTreeMap::new();
        for step in &config.steps {
            let Some(layout) = config.chip.tile_layout(step.tile).map(|tile| tile.switch) else {
                continue;
            };
            let first = step.offset.wrapping_sub(layout.base) as usize / 4;
            if first >= SWITCH_WORDS {
                continue;
            }
            let switch = tiles
                .entry(step.tile)
                .or_insert_with(|| Switch { layout, words: Box::new([0; _]) });
            match &step.action {
                Action::Write(range) => {
                    let values = config.data(range).as_chunks().0;
                    switch.words[first..]
                        .iter_mut()
                        .zip(values)
                        .for_each(|(word, &value)| *word = u32::from_le_bytes(value));
                }
                Action::Modify { mask, value } => {
                    switch.words[first] = switch.words[first] & !mask | value
                }
                Action::Poll { .. } | Action::Request => {}
            }
        }
        Self { chip: config.chip, tiles }
    }

    /// The slave ports that are on and at which data enters the switches.
    pub(super) fn sources(&self) -> impl Iterator<Item = End> {
        self.tiles.iter().flat_map(move |(&tile, switch)| {
            let on =
                (0..switch.layout.slaves.total()).filter(|&slave| switch.mode(slave).is_some());
            let ends = on.filter_map(move |slave| {
                Some(End { tile, port: switch.layout.slaves.port(slave)? })
            });
            ends.filter(|&end| self.across(end).is_none())
        })
    }

    /// The port at the other end of a wire between switches.
    fn across(&self, end: End) -> Option<End> {
        if end.port.bundle == Bundle::Fifo {
            return Some(end);
        }
        let (side, port) = end.port.across()?;
        Some(End { tile: self.chip.neighbour(end.tile, side)?, port })
    }

    /// Follows what enters at `source`. Ports that route packets take it to have id `packet`.
    pub(crate) fn walk(&self, source: End, packet: u8) -> Walk {
        let (mut walk, mut seen, mut pending) =
            (Walk::default(), BTreeSet::from([source]), vec![source]);
        while let Some(slave @ End { tile, port }) = pending.pop() {
            let (exits, is_packets) =
                self.tiles.get(&tile).map(|switch| switch.exits(port, packet)).unwrap_or_default();
            walk.is_packets |= is_packets;
            if exits.is_empty() {
                walk.dead_ends.insert(slave);
            }
            for master in exits.into_iter().map(|port| End { tile, port }) {
                match self.across(master) {
                    Some(next) if seen.insert(next) => {
                        walk.hops.insert((tile, next.tile));
                        pending.push(next);
                    }
                    Some(_) => {}
                    None => drop(walk.sinks.insert(master)),
                }
            }
        }
        walk
    }
}
