//! Following streams through the switches, as an image sets them up or a snapshot found them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::Deref;

use aie_hal::tile::layout::SwitchLayout;
use aie_hal::tile::{
    self, ChannelId, Description, PacketRule, Port, Side, SlaveMode, Source, WireBundle,
};
use aie_hal::{Direction, TileId};

use super::config::{Action, Config};

/// The words from a switch's first master register to its last rule.
const SWITCH_WORDS: usize = 0x100;

/// A port of one tile's switch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct End {
    pub tile: TileId,
    pub port: Port,
}

impl End {
    /// The DMA channel at this port, if it is one that moves data in `direction`.
    pub fn channel(self, direction: Direction) -> Option<ChannelId> {
        match self.port.bundle {
            WireBundle::Dma => Some(ChannelId::new(direction, self.port.index)),
            WireBundle::South if self.tile.row.0 == 0 => {
                let mut channels = (0..2).map(|index| ChannelId::new(direction, index));
                channels.find(|channel| channel.shim_port() == Some(self.port))
            }
            _ => None,
        }
    }

    /// The port at the other end of its wire, if that leads to a switch.
    pub fn across(self, chip: &Description) -> Option<Self> {
        if self.port.bundle == WireBundle::Fifo {
            return Some(self);
        }
        let (side, port) = self.port.across()?;
        Some(Self { tile: chip.neighbour(self.tile, side)?, port })
    }
}

impl fmt::Display for End {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.tile, self.port)
    }
}

/// Where the data from one source goes. Against the stream, masters and slaves change places.
#[derive(Clone, Debug, Default)]
pub struct Walk {
    /// The master ports by which it leaves the switches.
    pub sinks: BTreeSet<End>,
    /// The slave ports that take it no further.
    pub dead_ends: BTreeSet<End>,
    /// Each step from one tile to the next.
    pub hops: BTreeSet<(TileId, TileId)>,
    /// The slave ports on its way that route packets. Each passes them on in order.
    pub packet_ports: BTreeSet<End>,
    /// The arbiters that each of its packets holds to its end.
    pub arbiters: BTreeSet<(TileId, u8)>,
    /// The master ports on its way that take the header off.
    pub header_drops: BTreeSet<End>,
}

impl Walk {
    /// Follows a stream from `start`: with its flow from a slave port, against it from a master.
    /// Ports that route packets take it to have id `packet`, or any.
    pub fn new<S: Deref<Target = Switch>>(
        chip: &Description,
        (side, start): (Side, End),
        packet: Option<u8>,
        mut switch_of: impl FnMut(TileId) -> Option<S>,
    ) -> Self {
        let ids = packet.map_or(ANY, |id| 1 << (id % 32));
        let (mut walk, mut seen) = (Self::default(), BTreeMap::from([(start, ids)]));
        let (mut pending, mut passed) = (vec![(start, ids)], BTreeSet::new());
        while let Some((near @ End { tile, port }, ids)) = pending.pop() {
            let Some(switch) = switch_of(tile) else { continue };
            if side == Side::Slave && switch.slaves.contains(&(port, SlaveMode::Packets)) {
                walk.packet_ports.insert(near);
            }
            for join in switch.joins.iter().filter(|join| join.ids & ids != 0) {
                let far = match side {
                    Side::Slave if join.slave == port => End { tile, port: join.master },
                    Side::Master if join.master == port => End { tile, port: join.slave },
                    _ => continue,
                };
                passed.insert(near);
                walk.arbiters.extend(join.arbiter.map(|arbiter| (tile, arbiter)));
                walk.header_drops
                    .extend(join.drops_header.then_some(End { tile, port: join.master }));
                let Some(next) = far.across(chip) else {
                    walk.sinks.insert(far);
                    continue;
                };
                let known = seen.entry(next).or_default();
                let fresh = ids & join.ids & !*known;
                if fresh != 0 {
                    *known |= fresh;
                    walk.hops.insert((tile, next.tile));
                    pending.push((next, fresh));
                }
            }
        }
        walk.dead_ends = seen.into_keys().filter(|end| !passed.contains(end)).collect();
        walk
    }
}

/// Every packet id, as a bit each.
const ANY: u32 = u32::MAX;

/// A way through a switch.
struct Join {
    slave: Port,
    master: Port,
    /// The packet ids that take it.
    ids: u32,
    /// `None` for a circuit.
    arbiter: Option<u8>,
    drops_header: bool,
}

/// What one tile's switch does.
#[expect(missing_debug_implementations, reason = "internal")]
pub struct Switch {
    /// The slave ports that are on.
    slaves: Vec<(Port, SlaveMode)>,
    joins: Vec<Join>,
}

impl Switch {
    /// `rules` are in the order that each port tries them.
    fn new(
        slaves: Vec<(Port, SlaveMode)>,
        rules: impl Iterator<Item = (Port, PacketRule)>,
        masters: impl Iterator<Item = (Port, Source)>,
    ) -> Self {
        let mut first_matches: Vec<(Port, PacketRule, u32)> = Vec::new();
        for (slave, rule) in rules.filter(|it| slaves.contains(&(it.0, SlaveMode::Packets))) {
            let matched = (0..32).filter(|&id| rule.matches(id)).fold(0, |ids, id| ids | 1 << id);
            let earlier = first_matches.iter().filter(|it| it.0 == slave);
            first_matches.push((slave, rule, earlier.fold(matched, |ids, it| ids & !it.2)));
        }
        let mut joins = Vec::new();
        for (master, source) in masters {
            match source {
                Source::Circuit(slave) if slaves.contains(&(slave, SlaveMode::Circuit)) => {
                    joins.push(Join { slave, master, ids: ANY, arbiter: None, drops_header: false })
                }
                Source::Packets(listens) => {
                    let heard = first_matches.iter().filter(|(_, rule, _)| {
                        rule.arbiter == listens.arbiter
                            && listens.select_mask >> rule.select & 1 != 0
                    });
                    let (arbiter, drops_header) = (Some(listens.arbiter), listens.drop_header);
                    joins.extend(heard.map(|&(slave, _, ids)| Join {
                        slave,
                        master,
                        ids,
                        arbiter,
                        drops_header,
                    }));
                }
                _ => {}
            }
        }
        Self { slaves, joins }
    }

    pub fn of_snapshot(tile: &tile::Snapshot) -> Self {
        let layout = tile.description().tile_layout(tile.tile());
        let slaves = layout.into_iter().flat_map(|layout| layout.switch.slaves.iter());
        let slaves = slaves.filter_map(|slave| Some((slave, tile.slave_mode(slave)?)));
        Self::new(slaves.collect(), tile.rules(), tile.routes())
    }

    fn of_registers(layout: &SwitchLayout, words: &[u32; SWITCH_WORDS]) -> Self {
        let register = |offset: u32| words[(offset - layout.base) as usize / 4 % SWITCH_WORDS];
        let mode = |number| SwitchLayout::decode_slave(register(layout.slave(number)));
        let on = || (0..layout.slaves.total()).filter_map(|number| Some((number, mode(number)?)));
        let slaves = on().filter_map(|(number, mode)| Some((layout.slaves.port(number)?, mode)));
        let rules = on().flat_map(|(number, _)| {
            (0..SwitchLayout::RULES_PER_PORT).filter_map(move |slot| {
                let rule = PacketRule::decode(register(layout.rule(number, slot)))?;
                Some((layout.slaves.port(number)?, rule))
            })
        });
        let masters = (0..layout.masters.total()).filter_map(|number| {
            let source = layout.decode_master(register(layout.master(number)))?;
            Some((layout.masters.port(number)?, source))
        });
        Self::new(slaves.collect(), rules, masters)
    }

    /// The slave ports that send packets through `arbiter`.
    pub fn users(&self, arbiter: u8) -> impl Iterator<Item = Port> {
        self.joins.iter().filter(move |join| join.arbiter == Some(arbiter)).map(|join| join.slave)
    }
}

/// The switch of every tile in which an image sets any port.
#[expect(missing_debug_implementations, reason = "internal")]
pub struct Switches {
    chip: &'static Description,
    tiles: BTreeMap<TileId, Switch>,
}

impl Switches {
    pub fn of(config: &Config) -> Self {
        let mut tiles = BTreeMap::new();
        for step in &config.steps {
            let Some(layout) = config.chip.tile_layout(step.tile).map(|tile| tile.switch) else {
                continue;
            };
            let first = step.offset.wrapping_sub(layout.base) as usize / 4;
            if first >= SWITCH_WORDS {
                continue;
            }
            let (_, words) =
                tiles.entry(step.tile).or_insert_with(|| (layout, Box::new([0; SWITCH_WORDS])));
            match &step.action {
                Action::Write(range) => {
                    let values = config.data(range).as_chunks().0;
                    words[first..]
                        .iter_mut()
                        .zip(values)
                        .for_each(|(word, &value)| *word = u32::from_le_bytes(value));
                }
                Action::Modify { mask, value } => words[first] = words[first] & !mask | value,
                Action::Poll { .. } | Action::Request => {}
            }
        }
        let tiles = tiles
            .into_iter()
            .map(|(tile, (layout, words))| (tile, Switch::of_registers(layout, &words)));
        Self { chip: config.chip, tiles: tiles.collect() }
    }

    /// The slave ports that are on and at which data enters the switches.
    pub(super) fn sources(&self) -> impl Iterator<Item = End> {
        let on = self.tiles.iter().flat_map(|(&tile, switch)| {
            switch.slaves.iter().map(move |&(port, _)| End { tile, port })
        });
        on.filter(|end| end.across(self.chip).is_none())
    }

    /// Follows what enters at `source`. Ports that route packets take it to have id `packet`.
    pub fn walk(&self, source: End, packet: u8) -> Walk {
        Walk::new(self.chip, (Side::Slave, source), Some(packet), |tile| self.tiles.get(&tile))
    }
}
