//! The state of the array apart from its cores' engines.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::ops::Range;

use aie_hal::tile::{ChannelId, LockKind};
use aie_hal::{Col, Direction, Row, TileId};
use rustc_hash::FxHashMap;

use super::channel::Channel;
use super::descriptor::DescriptorTable;
use super::engine::CascadeWord;
use super::events::Events;
use super::incident::{Cause, Incident, Incidents};
use super::layout::{Device, PROGRAM_SIZE, Role, TileLayout};
use super::lock::Locks;
use super::memory::{ARENA_BYTES, Arena};
use super::order::Order;
use super::ready::Ready;
use super::route::{Origin, Route, Switch};
use super::stream::{Inlet, Leg, Reader};
use super::timing::Timing;
use super::trace::{RecordKind, Tracer};
use super::undefined::UndefinedWord;
use super::written::{FLAG_BYTES, TaintedLine};
use crate::monitor::{WatchedKernel, WatchedStack};

/// Something that can make progress, by its index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Unit {
    Channel(u16),
    Core(u16),
    /// A packet-switched port or a control port, by the inlet that it reads.
    Inlet(u16),
}

pub(crate) struct Tile {
    pub(crate) id: TileId,
    pub(crate) layout: &'static TileLayout,
    /// Where its data memory starts in the arena. The memories of a row are adjacent.
    pub(crate) memory: usize,
    pub(crate) program: usize,
    /// The tiles whose memory and locks its core reaches: south, west, north, east.
    pub(crate) sides: [Option<usize>; 4],
    /// Its DMA channels, S2MM first.
    pub(crate) channels: Range<usize>,
    /// The inlets and routes of its core's streams, once they are used.
    pub(crate) core_inlets: [Option<u16>; 2],
    pub(crate) core_routes: [Option<u16>; 2],
    /// Its column's clock is off.
    pub(crate) gated: bool,
    /// Its core's stack and kernel, if a loader has told of them. They outlast resets.
    pub(crate) stack: Option<WatchedStack>,
    pub(crate) kernel: Option<WatchedKernel>,
    /// The first column of the design that it was last loaded with. Broadcasts stay within one.
    pub(crate) partition: u8,
    pub(crate) state: TileState,
}

/// What a reset clears.
#[derive(Default)]
pub(crate) struct TileState {
    pub(crate) locks: Locks,
    pub(crate) descriptors: DescriptorTable,
    pub(crate) switch: Switch,
    /// Words that wait at the core's cascade input, and the core that waits to add one.
    pub(crate) cascade: VecDeque<CascadeWord>,
    pub(crate) cascade_writer: Option<Unit>,
    /// Registers that only hold their value.
    pub(crate) registers: BTreeMap<u32, u32>,
}

impl Tile {
    pub(crate) fn incident(&self, cause: Cause) -> Incident {
        let kernel = self.kernel.as_ref().filter(|_| cause.is_of_core()).map(|it| it.name.clone());
        Incident { tile: Some(self.id), kernel, cause, count: 1 }
    }

    /// The value of a register that has no state of its own.
    pub(crate) fn register(&self, offset: u32) -> u32 {
        let default = || self.layout.defaults.iter().find(|(at, _)| *at == offset).map(|d| d.1);
        self.state.registers.get(&offset).copied().or_else(default).unwrap_or(0)
    }
}

pub(crate) struct Fabric {
    pub(crate) device: &'static Device,
    pub(crate) lock_kind: LockKind,
    /// Row by row, from the shim up.
    pub(crate) tiles: Vec<Tile>,
    pub(crate) memory: Arena,
    /// By their number. An entry counts only while its line has the flag for it.
    pub(crate) tainted: FxHashMap<usize, TaintedLine>,
    /// The tiles' channels, then those of the PL DMA.
    pub(crate) channels: Vec<Channel>,
    pub(crate) inlets: Vec<Inlet>,
    pub(crate) inlet_ids: HashMap<Reader, u16>,
    pub(crate) routes: Vec<Route>,
    pub(crate) route_ids: HashMap<Origin, u16>,
    /// A register that routes depend on has changed.
    pub(crate) rewired: bool,
    /// Where the burst being planned will go.
    pub(crate) legs: Vec<Leg>,
    /// Its undefined words, and whether there have ever been any.
    pub(crate) undefined_burst: Vec<UndefinedWord>,
    pub(crate) has_sent_undefined: bool,
    /// Channels that could add to the inlet of a channel which is not ready, but wait to see if it
    /// becomes so: that saves a copy. They are told to fill up when nothing else moves.
    pub(crate) holding_back: Vec<u16>,
    pub(crate) filling_up: bool,
    /// Room for a sender to gather a burst in, and for a receiver to scatter it from.
    pub(crate) gathered: Vec<u8>,
    pub(crate) scattered: Vec<u8>,
    pub(crate) ready: Ready,
    /// Set if turns are to come in a random order.
    pub(crate) order: Option<Order>,
    /// Set while cycles are counted.
    pub(crate) timing: Option<Box<Timing>>,
    pub(crate) events: Events,
    /// A breakpoint or a watchpoint has been set at some time.
    pub(crate) is_debugged: bool,
    /// What watchpoints have just raised: each a tile and a broadcast channel.
    pub(crate) broadcasts: Vec<(usize, u8)>,
    /// The work done so far.
    pub(crate) now: u64,
    pub(crate) incidents: Incidents,
    pub(crate) tracer: Option<Box<Tracer>>,
}

impl Fabric {
    /// A fabric with no tiles.
    pub(crate) fn empty(device: &'static Device) -> Self {
        Self {
            device,
            lock_kind: device.generation.lock_kind(),
            tiles: Vec::new(),
            memory: Arena::default(),
            tainted: FxHashMap::default(),
            channels: Vec::new(),
            inlets: Vec::new(),
            inlet_ids: HashMap::new(),
            routes: Vec::new(),
            route_ids: HashMap::new(),
            rewired: false,
            legs: Vec::new(),
            undefined_burst: Vec::new(),
            has_sent_undefined: false,
            holding_back: Vec::new(),
            filling_up: false,
            gathered: Vec::new(),
            scattered: Vec::new(),
            ready: Ready::default(),
            order: None,
            timing: None,
            events: Events::default(),
            is_debugged: false,
            broadcasts: Vec::new(),
            now: 0,
            incidents: Incidents::default(),
            tracer: None,
        }
    }

    pub(crate) fn new(device: &'static Device) -> Self {
        let mut fabric = Self::empty(device);
        let count = usize::from(device.columns) * (device.rows.len() + 1);
        fabric.tiles.reserve(count);
        fabric.channels.reserve(4 * count);
        let mut size = FLAG_BYTES;
        for row in 0..=device.rows.len() {
            for col in 0..device.columns {
                let layout = match row {
                    0 if device.dma_columns.contains(&col) => device.dma_shim,
                    0 => device.plain_shim,
                    _ => device.rows[row - 1],
                };
                fabric.add_tile(TileId::new(Col(col), Row(row as u8)), layout, size);
                size += layout.memory;
            }
        }
        for tile in 0..count {
            if fabric.tiles[tile].layout.role == Role::Core {
                fabric.tiles[tile].sides = fabric.core_sides(tile);
                fabric.tiles[tile].program = size;
                size += PROGRAM_SIZE;
            }
        }
        if let Some(col) = device.pl_dma_column {
            let channels = [Direction::S2mm, Direction::Mm2s].map(|d| Channel::pl(col.into(), d));
            fabric.channels.extend(channels);
        }
        fabric.ready.add(Unit::Core(count as u16 - 1));
        fabric.ready.add(Unit::Channel(fabric.channels.len() as u16 - 1));
        debug_assert!(size <= ARENA_BYTES);
        fabric.memory = Arena::new();
        fabric
    }

    fn add_tile(&mut self, id: TileId, layout: &'static TileLayout, memory: usize) {
        let (tile, first) = (self.tiles.len(), self.channels.len());
        if let Some(dma) = &layout.dma {
            for direction in [Direction::S2mm, Direction::Mm2s] {
                let ids = (0..dma.channels).map(|index| ChannelId::new(direction, index));
                self.channels.extend(ids.map(|id| Channel::new(tile, id, layout.role, dma)));
            }
        }
        self.tiles.push(Tile {
            id,
            layout,
            memory,
            program: 0,
            sides: [None; 4],
            channels: first..self.channels.len(),
            core_inlets: [None; 2],
            core_routes: [None; 2],
            gated: false,
            stack: None,
            kernel: None,
            partition: 0,
            state: TileState::default(),
        });
    }

    fn core_sides(&self, tile: usize) -> [Option<usize>; 4] {
        // AIE1 memories lie east of the core in odd rows, and west of it in even ones.
        let mirrored = self.device.mirrors_even_rows && self.tiles[tile].id.row.0.is_multiple_of(2);
        let west = if mirrored { 0 } else { -1 };
        [(0, -1), (west, 0), (0, 1), (west + 1, 0)].map(|(east, north)| {
            self.neighbour(tile, east, north).filter(|&n| self.tiles[n].layout.role == Role::Core)
        })
    }

    #[inline]
    pub(crate) fn index(&self, id: TileId) -> Option<usize> {
        let index =
            usize::from(id.row.0) * usize::from(self.device.columns) + usize::from(id.col.0);
        (id.col.0 < self.device.columns && index < self.tiles.len()).then_some(index)
    }

    pub(crate) fn neighbour(&self, tile: usize, east: i8, north: i8) -> Option<usize> {
        let TileId { col, row } = self.tiles[tile].id;
        let (col, row) = (col.0.checked_add_signed(east)?, row.0.checked_add_signed(north)?);
        self.index(TileId::new(Col(col), Row(row)))
    }

    /// The tiles above a shim.
    pub(crate) fn column(&self, shim: usize) -> impl Iterator<Item = usize> + use<> {
        (shim..self.tiles.len()).step_by(self.device.columns.into()).skip(1)
    }

    pub(crate) fn program(&self, tile: usize) -> &[u8] {
        &self.memory[self.tiles[tile].program..][..PROGRAM_SIZE]
    }

    /// Gives `unit` a turn. Waking one that cannot move is harmless.
    #[inline(always)]
    pub(crate) fn wake(&mut self, unit: Unit) {
        self.ready.wake(unit);
    }

    #[inline]
    pub(crate) fn next_ready(&mut self) -> Option<Unit> {
        let unit = match (&self.timing, &self.order) {
            (None, None) => self.ready.queue.pop_front(),
            (Some(_), _) => self.earliest_ready(),
            (None, Some(_)) => self.any_ready(),
        }?;
        self.ready.start_turn(unit);
        Some(unit)
    }

    /// Clears a tile's registers, locks, channels and the words that wait for it. Its memories stay.
    pub(crate) fn reset_tile(&mut self, tile: usize) {
        let waiters = std::mem::take(&mut self.tiles[tile].state).locks.waiters;
        waiters.into_iter().for_each(|(_, unit)| self.wake(unit));
        let channels = self.tiles[tile].channels.clone();
        self.channels[channels].iter_mut().for_each(Channel::power_up);
        self.inlets.iter_mut().filter(|inlet| inlet.tile == tile).for_each(Inlet::clear);
        self.time_reset(tile);
        self.events.reset(tile);
        self.rewired = true;
    }

    pub(crate) fn report(&mut self, tile: usize, cause: Cause) {
        self.incidents.add(self.tiles[tile].incident(cause));
    }

    /// Whether cycles are counted or a trace is kept.
    #[inline(always)]
    pub(crate) fn is_observed(&self) -> bool {
        self.timing.is_some() | self.tracer.is_some()
    }

    #[inline]
    pub(crate) fn trace(&mut self, tile: usize, kind: RecordKind) {
        if let Some(tracer) = &mut self.tracer {
            let time = self.timing.as_ref().map_or(self.now, |timing| timing.at);
            tracer.record(time, self.tiles[tile].id, kind);
        }
    }
}
