//! Working out what an image does: its tiles, routes and descriptor chains.

use std::collections::BTreeMap;
use std::ops::Range;

use aie_hal::elf::Space;
use aie_hal::tile::{Address, ChannelId, Descriptor, TileKind};
use aie_hal::{Bytes, Direction, TileId};

use crate::config::Config;
use crate::registers::{Configured, Registers};
use crate::routes::{End, Switches, Walk};
use crate::{Port, Resource, SymbolKind};

const PACKET_IDS: u8 = 32;
/// How many hops and sinks are followed in all. Switches that send every packet everywhere would
/// otherwise take minutes.
const MAX_FOLLOWED: usize = 1 << 18;

pub(super) struct Survey<'a> {
    pub(super) config: &'a Config,
    pub(super) tiles: BTreeMap<TileId, TileUse>,
    pub(super) routes: Vec<Route>,
    /// Whether there were too many routes to follow them all.
    pub(super) has_more_routes: bool,
    pub(super) chains: Vec<Chain>,
}

/// The bytes of one tile's memories that are in use.
#[derive(Default)]
pub(super) struct TileUse {
    pub(super) program: u64,
    /// What has a first value, a name or a descriptor.
    pub(super) data: u64,
    pub(super) runs_code: bool,
}

pub(super) struct Route {
    pub(super) source: End,
    /// The packet ids that go this way. A circuit has none.
    pub(super) packets: Vec<u8>,
    pub(super) walk: Walk,
}

/// The descriptors that one task runs. The last may lead back to an earlier one.
pub(super) struct Chain {
    pub(super) tile: TileId,
    pub(super) channel: ChannelId,
    pub(super) descriptors: Vec<(u8, Descriptor)>,
}

impl<'a> Survey<'a> {
    pub(super) fn of(config: &'a Config) -> Self {
        let array = Registers::of(config);
        let chains = all_chains(&array);
        let (routes, has_more_routes) = routes(config, &chains);
        Self { config, tiles: tiles(config, &array, &chains), routes, has_more_routes, chains }
    }

    /// One end of a route, in the user's words where there are any.
    pub(super) fn describe(&self, end: End, direction: Direction) -> String {
        let Some(channel) = end.channel(direction) else { return end.to_string() };
        let port = self
            .config
            .ports
            .iter()
            .find(|port| (TileId::shim(port.col), port.channel) == (end.tile, channel));
        match port
            .map(|port| port.name())
            .or_else(|| self.config.label(end.tile, Resource::Channel(channel)))
        {
            Some(name) => format!("{} {channel} `{name}`", end.tile),
            None if end.tile.row.0 == 0 => end.to_string(),
            None => format!("{} {channel}", end.tile),
        }
    }

    /// What the tile does, as the map shows it.
    pub(super) fn letter(&self, tile: TileId) -> char {
        let usage = self.tiles.get(&tile);
        let on_route = |route: &Route| {
            route.source.tile == tile || route.walk.hops.iter().any(|&(_, to)| to == tile)
        };
        if usage.is_some_and(|usage| usage.runs_code) {
            'C'
        } else if usage.is_some_and(|usage| usage.data != 0) {
            'M'
        } else if self.config.ports.iter().any(|port| TileId::shim(port.col) == tile) {
            'D'
        } else if self.routes.iter().any(on_route) {
            '+'
        } else {
            '.'
        }
    }
}

impl Config {
    /// The input ports that feed a ring of buffers of one size, each handed on only when it is full.
    pub fn receive_sizes(&self) -> Vec<(&Port, Bytes)> {
        let chains = all_chains(&Registers::of(self));
        let (routes, _) = routes(self, &chains);
        let ring = |sink: &End| {
            let channel = sink.channel(Direction::S2mm)?;
            let mut tasks =
                chains.iter().filter(|it| (it.tile, it.channel) == (sink.tile, channel));
            let descriptors = &tasks.next()?.descriptors;
            let size = descriptors.first()?.1.length;
            let is_alike = |(_, it): &(u8, Descriptor)| {
                it.length == size && it.release.is_some() && it.next.is_some()
            };
            (size.0 != 0 && descriptors.iter().all(is_alike)).then_some(size)
        };
        let size = |port: &Port| {
            let source = End { tile: TileId::shim(port.col), port: port.channel.shim_port()? };
            let route = routes.iter().find(|it| it.source == source && it.packets.is_empty())?;
            route.walk.sinks.iter().filter_map(ring).min()
        };
        let inputs = self.ports.iter().filter(|port| port.is_input());
        inputs.filter_map(|port| Some((port, size(port)?))).collect()
    }
}

fn all_chains(array: &Configured<'_>) -> Vec<Chain> {
    array.bus().tiles().flat_map(|tile| chains(array, tile)).collect()
}

fn chains(array: &Configured<'_>, id: TileId) -> Vec<Chain> {
    let (Ok(tile), Some(dma)) =
        (array.tile(id), array.description().tile_layout(id).and_then(|tile| tile.dma))
    else {
        return Vec::new();
    };
    let slots: Vec<_> = (0..dma.descriptors)
        .map(|slot| tile.slot(slot).and_then(|slot| slot.read()).ok())
        .collect();
    let mut chains = Vec::new();
    for channel in ChannelId::all(dma.channels) {
        let enable = dma.channel.enable;
        if enable.exists() && !enable.is_set(array.bus().word(id, dma.control_offset(channel))) {
            continue;
        }
        // No queue holds more than this, whatever the file pushes.
        for task in array.bus().history(id, dma.queue_offset(channel)).take(8) {
            let mut descriptors: Vec<(u8, Descriptor)> = Vec::new();
            let mut next = Some(dma.channel.start.get(task) as u8);
            while let Some(slot) =
                next.filter(|slot| descriptors.iter().all(|(seen, _)| seen != slot))
                && let Some(&Some(descriptor)) = slots.get(usize::from(slot))
            {
                descriptors.push((slot, descriptor));
                next = descriptor.next;
            }
            chains.push(Chain { tile: id, channel, descriptors });
        }
    }
    chains
}

/// The routes, and whether any source was left out.
fn routes(config: &Config, chains: &[Chain]) -> (Vec<Route>, bool) {
    let switches = Switches::of(config);
    let (mut routes, mut followed) = (Vec::<Route>::new(), 0);
    for source in switches.sources() {
        if followed > MAX_FOLLOWED {
            return (routes, true);
        }
        let mut follow = |packet| {
            let walk = switches.walk(source, packet);
            followed += walk.hops.len() + walk.sinks.len();
            walk
        };
        let walk = follow(0);
        if walk.packet_ports.is_empty() {
            routes.push(Route { source, packets: Vec::new(), walk });
            continue;
        }
        let own = chains.iter().filter(|chain| {
            chain.tile == source.tile && Some(chain.channel) == source.channel(Direction::Mm2s)
        });
        let sent: Vec<u8> = own
            .flat_map(|chain| &chain.descriptors)
            .filter_map(|(_, one)| Some(one.packet?.id))
            .collect();
        let first = routes.len();
        for id in (0..PACKET_IDS).filter(|id| sent.is_empty() || sent.contains(id)) {
            let walk = follow(id);
            let goes_alike = |Route { walk: known, .. }: &&mut Route| {
                (&known.sinks, &known.dead_ends, &known.hops)
                    == (&walk.sinks, &walk.dead_ends, &walk.hops)
            };
            match routes[first..].iter_mut().find(goes_alike) {
                Some(route) => route.packets.push(id),
                None if sent.is_empty() && walk.sinks.is_empty() => {}
                None => routes.push(Route { source, packets: vec![id], walk }),
            }
        }
    }
    (routes, false)
}

fn tiles(config: &Config, array: &Configured<'_>, chains: &[Chain]) -> BTreeMap<TileId, TileUse> {
    let chip = config.chip;
    let mut ranges: BTreeMap<TileId, Vec<Range<u64>>> = BTreeMap::new();
    let mut tiles: BTreeMap<TileId, TileUse> = BTreeMap::new();
    for tile in array.bus().tiles() {
        let code = config.contents(tile, Space::Program, array.bus().steps(tile).iter().copied());
        tiles.insert(
            tile,
            TileUse { program: code.len() as u64, data: 0, runs_code: !code.is_empty() },
        );
        let data = config.contents(tile, Space::Data, array.bus().steps(tile).iter().copied());
        let set = (0..)
            .step_by(4)
            .zip(data.chunks(4))
            .filter(|(_, word)| word.iter().any(|&byte| byte != 0));
        ranges.entry(tile).or_default().extend(set.map(|(at, _)| at..at + 4));
    }
    for symbol in &config.symbols {
        match symbol.kind {
            SymbolKind::Kernel => tiles.entry(symbol.tile).or_default().runs_code = true,
            _ => ranges
                .entry(symbol.tile)
                .or_default()
                .push(symbol.offset.0..symbol.offset.0 + symbol.size.0),
        }
    }
    for chain in chains {
        for (_, descriptor) in chain.descriptors.iter().filter(|(_, descriptor)| descriptor.valid) {
            let Address::Local(first) = descriptor.address else { continue };
            let starts = [Some(first), descriptor.buffer_b.map(|second| second.address)];
            for (home, offset) in starts
                .into_iter()
                .flatten()
                .filter_map(|start| chip.dma_address(chain.tile, start.0 as u32))
            {
                ranges
                    .entry(home)
                    .or_default()
                    .push(offset.into()..u64::from(offset) + descriptor.length.0);
            }
        }
    }
    for (tile, ranges) in ranges {
        tiles.entry(tile).or_default().data =
            covered(ranges, chip.data_memory(chip.kind(tile).unwrap_or(TileKind::ShimPl)).0);
    }
    tiles
}

/// How many of the first `size` bytes lie in any of `ranges`.
fn covered(mut ranges: Vec<Range<u64>>, size: u64) -> u64 {
    ranges.sort_by_key(|range| range.start);
    let (mut total, mut reached) = (0, 0);
    for range in ranges {
        let end = range.end.min(size);
        total += end.saturating_sub(range.start.max(reached));
        reached = reached.max(end);
    }
    total
}
