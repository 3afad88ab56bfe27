//! Stream-switch registers, and the circuits that they make.

use aie_hal::Direction;

use super::fabric::{Fabric, Unit};
use super::layout::{PortGroup, Role, SHIM_DEMUX, SHIM_MUX, SwitchPort};
use super::stream::{Fifo, Reader};

const ENABLE: u32 = 1 << 31;
const PACKET_MODE: u32 = 1 << 30;

/// Words that one switch holds on a route, and that its optional FIFO adds.
pub(super) const SWITCH_DEPTH: u32 = 8;
const FIFO_DEPTH: u32 = 16;

/// The values of a shim's mux and demux fields.
const TO_PL: u32 = 0;
const TO_DMA: u32 = 1;

/// The registers of one switch.
#[derive(Default)]
pub(crate) struct Switch {
    /// Empty until one is written.
    words: Vec<u32>,
    /// Bit n: arbiter n is in the middle of a packet.
    pub(crate) busy_arbiters: u8,
    /// The inlets of ports whose packet waits for an arbiter, longest first.
    pub(crate) waiting: Vec<u16>,
}

/// How a port is set up.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    Off,
    Circuit,
    Packet,
}

impl Mode {
    pub(crate) fn of(register: u32) -> Self {
        match (register & ENABLE, register & PACKET_MODE) {
            (0, _) => Self::Off,
            (_, 0) => Self::Circuit,
            _ => Self::Packet,
        }
    }
}

impl Switch {
    pub(crate) const WORDS: usize = 0x100;

    pub(crate) fn read(&self, word: usize) -> u32 {
        self.words.get(word).copied().unwrap_or(0)
    }

    /// Returns whether the word changed.
    pub(crate) fn write(&mut self, word: usize, value: u32) -> bool {
        let changes = self.read(word) != value;
        if changes {
            self.words.resize(Self::WORDS, 0);
            self.words[word] = value;
        }
        changes
    }

    pub(crate) fn master(&self, master: usize) -> u32 {
        self.read(master)
    }

    fn slave(&self, slave: usize) -> u32 {
        self.read(0x40 + slave)
    }

    pub(crate) fn rules(&self, slave: usize) -> impl Iterator<Item = u32> {
        (0..4).map(move |slot| self.read(0x80 + 4 * slave + slot))
    }
}

/// Where a route starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Origin {
    Channel(usize),
    Core {
        tile: usize,
        stream: u8,
    },
    Control {
        tile: usize,
    },
    Trace {
        tile: usize,
        port: u8,
    },
    /// A master port in packet mode.
    Master {
        tile: usize,
        port: SwitchPort,
    },
}

/// Why a route takes no data.
pub(crate) enum End {
    /// Some branch stops at a port that is off, or at the edge of the array.
    Open,
    NotModelled(usize, String),
}

/// The tree of circuits from one origin.
pub(crate) struct Route {
    origin: Origin,
    pub(crate) stale: bool,
    pub(crate) inlets: Vec<u16>,
    pub(crate) dead_end: Option<End>,
}

/// Where a word goes next.
enum Hop {
    Slave(usize, SwitchPort),
    Reader(usize, Reader),
}

impl Fabric {
    /// The route from `origin`. It is compiled when it is first used.
    pub(crate) fn route(&mut self, origin: Origin) -> u16 {
        *self.route_ids.entry(origin).or_insert_with(|| {
            self.routes.push(Route { origin, stale: true, inlets: Vec::new(), dead_end: None });
            (self.routes.len() - 1) as u16
        })
    }

    /// Forgets all compiled routes, and wakes the channels and ports that may now have one.
    pub(crate) fn rewire(&mut self) {
        self.rewired = false;
        self.routes.iter_mut().for_each(|route| route.stale = true);
        for index in 0..self.channels.len() {
            self.channels[index].peer = None;
            if self.channels[index].is_enabled() && self.channels[index].has_work() {
                self.wake(Unit::Channel(index as u16));
            }
        }
        for id in 0..self.inlets.len() as u16 {
            self.renew_grant(id);
            let inlet = &self.inlets[usize::from(id)];
            if !inlet.fifo.is_empty() || matches!(inlet.reader, Reader::Control { .. }) {
                self.wake_reader(id);
            }
        }
    }

    #[cold]
    pub(crate) fn compile(&mut self, id: usize) {
        let ends = self.walk(self.routes[id].origin);
        let route = &mut self.routes[id];
        route.stale = false;
        (route.inlets, route.dead_end) = match ends {
            Ok(inlets) => (inlets, None),
            Err(end) => (Vec::new(), Some(end)),
        };
    }

    /// Every master names one slave and every slave has one feeder, so the walk cannot loop.
    fn walk(&mut self, origin: Origin) -> Result<Vec<u16>, End> {
        let mut inlets = Vec::new();
        let mut open = vec![(self.first_hop(origin)?, 0)];
        while let Some((hop, depth)) = open.pop() {
            match hop {
                Hop::Reader(tile, reader) => {
                    let id = self.inlet(tile, reader);
                    self.inlets[usize::from(id)].depth = depth.clamp(SWITCH_DEPTH, Fifo::MAX_DEPTH);
                    inlets.push(id);
                }
                Hop::Slave(tile, port) => {
                    let depth =
                        depth + if port.0 == PortGroup::Fifo { FIFO_DEPTH } else { SWITCH_DEPTH };
                    open.extend(self.cross(tile, port)?.into_iter().map(|hop| (hop, depth)));
                }
            }
        }
        Ok(inlets)
    }

    fn first_hop(&self, origin: Origin) -> Result<Hop, End> {
        match origin {
            Origin::Master { tile, port } => self.leave(tile, port),
            Origin::Core { tile, stream } => {
                Ok(Hop::Slave(tile, SwitchPort(PortGroup::Core, stream)))
            }
            Origin::Control { tile } => Ok(Hop::Slave(tile, SwitchPort(PortGroup::Control, 0))),
            Origin::Trace { tile, port } => {
                Ok(Hop::Slave(tile, SwitchPort(PortGroup::Trace, port)))
            }
            Origin::Channel(index) => {
                let channel = &self.channels[index];
                let port = match (channel.layout, channel.role) {
                    (None, _) => SwitchPort(PortGroup::South, 0),
                    (_, Role::Shim) => {
                        let (south, field) = if channel.id.index == 0 { (3, 10) } else { (7, 14) };
                        if self.tiles[channel.tile].register(SHIM_MUX) >> field & 3 != TO_DMA {
                            return Err(End::Open);
                        }
                        SwitchPort(PortGroup::South, south)
                    }
                    _ => SwitchPort(PortGroup::Dma, channel.id.index),
                };
                Ok(Hop::Slave(channel.tile, port))
            }
        }
    }

    /// Where the words that enter a switch at `port` go.
    fn cross(&self, index: usize, port: SwitchPort) -> Result<Vec<Hop>, End> {
        let tile = &self.tiles[index];
        let (switch, layout) = (&tile.state.switch, &tile.layout.switch);
        let slave = layout.slaves.number(port).filter(|_| !tile.gated).ok_or(End::Open)?;
        let hops: Vec<_> = match Mode::of(switch.slave(slave)) {
            Mode::Off => Vec::new(),
            Mode::Packet => vec![Hop::Reader(index, Reader::Switch { tile: index, slave })],
            Mode::Circuit => {
                let takes_it = |(master, _): &(usize, SwitchPort)| {
                    let register = switch.master(*master);
                    Mode::of(register) == Mode::Circuit && register as usize & 0x1F == slave
                };
                let masters = layout.masters.iter().enumerate().filter(takes_it);
                masters.map(|(_, port)| self.leave(index, port)).collect::<Result<_, _>>()?
            }
        };
        if hops.is_empty() { Err(End::Open) } else { Ok(hops) }
    }

    /// What is wired to a master port.
    fn leave(&self, tile: usize, SwitchPort(bundle, n): SwitchPort) -> Result<Hop, End> {
        let beside = |east, north, facing| {
            Ok(Hop::Slave(
                self.neighbour(tile, east, north).ok_or(End::Open)?,
                SwitchPort(facing, n),
            ))
        };
        match bundle {
            PortGroup::Core => Ok(Hop::Reader(tile, Reader::Core { tile, stream: n })),
            PortGroup::Dma => Ok(self.to_channel(tile, n)),
            PortGroup::Control => Ok(Hop::Reader(tile, Reader::Control { tile })),
            PortGroup::Fifo => Ok(Hop::Slave(tile, SwitchPort(PortGroup::Fifo, n))),
            PortGroup::South if self.tiles[tile].layout.role == Role::Shim => {
                self.leave_array(tile, n)
            }
            PortGroup::South => beside(0, -1, PortGroup::North),
            PortGroup::West => beside(-1, 0, PortGroup::East),
            PortGroup::North => beside(0, 1, PortGroup::South),
            PortGroup::East => beside(1, 0, PortGroup::West),
            PortGroup::Trace => Err(End::Open),
        }
    }

    fn to_channel(&self, tile: usize, s2mm: u8) -> Hop {
        Hop::Reader(tile, Reader::Channel(self.tiles[tile].channels.start + usize::from(s2mm)))
    }

    fn leave_array(&self, tile: usize, south: u8) -> Result<Hop, End> {
        let shim = &self.tiles[tile];
        let has_demux = shim.layout.dma.is_some() && south >= 2;
        let sink = if has_demux { shim.register(SHIM_DEMUX) >> (2 * south) & 3 } else { TO_PL };
        let unmodelled = |what| {
            Err(End::NotModelled(tile, format!("the stream from south port {south} to {what}")))
        };
        match (sink, south) {
            (TO_DMA, 2 | 3) => Ok(self.to_channel(tile, south - 2)),
            (TO_PL, 0) if self.device.pl_dma_column == Some(shim.id.col.0) => {
                Ok(Hop::Reader(tile, Reader::Channel(self.pl_channel(Direction::S2mm))))
            }
            (TO_PL, 2 | 3) if has_demux => {
                unmodelled("the programmable logic (the demux does not select the DMA)")
            }
            (TO_PL, _) => unmodelled("the programmable logic"),
            _ => unmodelled("the network on chip"),
        }
    }
}
