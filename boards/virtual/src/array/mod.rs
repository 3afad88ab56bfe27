//! The tile array at register level.
//!
//! [`registers`] decodes accesses, which change state and wake the units that may now move: DMA
//! channels, packet ports and cores. [`Array::run`] gives those their turns. A unit that cannot go
//! on leaves its name with the lock or inlet it waits for, and costs nothing until that changes.

mod burst;
mod cascade;
mod channel;
mod control;
mod core;
mod debug;
mod descriptor;
mod dma;
pub(crate) mod engine;
mod events;
mod fabric;
mod incident;
pub(crate) mod layout;
mod lock;
mod memory;
mod order;
mod packet;
mod pattern;
mod peer;
mod pl;
mod protection;
mod ready;
mod registers;
mod route;
mod stream;
mod timing;
mod trace;
mod undefined;
mod watch;
pub(crate) mod written;

use std::collections::HashMap;

use aie_hal::{Col, TileId};

use self::control::Handler;
use self::core::CoreUnit;
pub(crate) use self::events::core_event;
pub use self::events::{HardwareTrace, TraceError, TraceUnit};
pub(crate) use self::fabric::Fabric;
use self::fabric::Unit;
pub use self::incident::{Cause, Incident};
pub(crate) use self::incident::{Incidents, Summary};
use self::layout::{Device, PROGRAM_SIZE, Role};
#[cfg(test)]
pub(crate) use self::memory::Arena;
pub use self::memory::SystemMemory;
pub(crate) use self::memory::{ARENA_BYTES, Memories, load_words, store_words};
pub(crate) use self::order::Order;
pub(crate) use self::pl::PlProgress;
pub(crate) use self::stream::Beat;
use self::stream::Reader;
pub(crate) use self::timing::StreamOperation;
pub use self::timing::{ChannelProfile, CoreProfile, Profile};
pub(crate) use self::trace::Tracer;
pub use self::trace::{RecordKind, Trace, TraceRecord};
pub(crate) use self::watch::Allowed;

/// The work of one [`Array::run`]. A word moved and a bundle executed each count one.
const RUN_WORK: u64 = 1 << 17;
/// The least that [`Array::hurry`] makes of it.
const MIN_RUN_WORK: u64 = 1 << 7;
/// What a turn counts on top of that.
const TURN_WORK: u64 = 16;

pub(crate) struct Array {
    pub(crate) fabric: Fabric,
    /// By tile; those of tiles without a core stay in reset.
    cores: Vec<CoreUnit>,
    handlers: HashMap<usize, Handler>,
    /// The work that the next run may do. It doubles with each, up to [`RUN_WORK`].
    slice: u64,
    /// What the last turn did beyond its slice. Later runs make up for it, so that short slices
    /// need not cut turns short.
    overrun: u64,
    /// The columns whose protected registers the NPI has opened.
    pub(crate) unprotected: std::ops::Range<u8>,
}

impl Array {
    pub(crate) fn new(device: &'static Device) -> Self {
        let fabric = Fabric::new(device);
        let cores = fabric.tiles.iter().map(|_| CoreUnit::new()).collect();
        let handlers = HashMap::new();
        let mut array =
            Self { fabric, cores, handlers, slice: RUN_WORK, overrun: 0, unprotected: 0..0 };
        (0..device.columns.into()).for_each(|shim| array.follow_column_clock(shim));
        array.fabric.rewired = false;
        array
    }

    /// Gives ready units their turns, up to a bound. Returns whether there were any.
    pub(crate) fn run(&mut self, system: &dyn SystemMemory) -> bool {
        let has_moved = self.run_slice(system);
        let Some(horizon) = self.fabric.time_run(has_moved) else { return has_moved };
        self.fabric.play_events(horizon, !has_moved);
        self.fabric.send_traces() || has_moved
    }

    fn run_slice(&mut self, system: &dyn SystemMemory) -> bool {
        let (start, slice) = (self.fabric.now, self.slice);
        self.slice = RUN_WORK.min(2 * slice);
        if self.overrun >= slice {
            self.overrun -= slice;
            return true;
        }
        let until = start + slice - self.overrun;
        loop {
            self.take_turns(until, system);
            self.fabric.fill_up(system);
            if !self.fabric.has_ready() && !self.fabric.send_traces() {
                (self.slice, self.overrun) = (RUN_WORK, 0);
                return self.fabric.now != start;
            }
            if self.fabric.now >= until {
                self.overrun = (self.fabric.now - until).clamp(1, RUN_WORK / 8);
                return true;
            }
        }
    }

    /// Shortens the next runs of an array that has work left over, so that a host which is asking
    /// one thing after another does not wait for a whole slice each time.
    pub(crate) fn hurry(&mut self) {
        if self.overrun > 0 || self.slice < RUN_WORK {
            self.slice = MIN_RUN_WORK;
        }
    }

    fn take_turns(&mut self, until: u64, system: &dyn SystemMemory) {
        loop {
            if self.fabric.rewired {
                self.fabric.rewire();
                (0..self.cores.len()).for_each(|tile| self.wake_core(tile));
                self.fabric.now += self.cores.len() as u64;
            }
            if self.fabric.now >= until {
                return;
            }
            let Some(unit) = self.fabric.next_ready() else { return };
            self.fabric.now += TURN_WORK;
            match unit {
                Unit::Channel(index) => self.fabric.step_channel(index.into(), system),
                Unit::Core(tile) => self.step_core(tile.into()),
                Unit::Inlet(id) => self.step_inlet(id, system),
            }
        }
    }

    fn step_inlet(&mut self, id: u16, system: &dyn SystemMemory) {
        let inlet = &self.fabric.inlets[usize::from(id)];
        match inlet.reader {
            _ if self.fabric.tiles[inlet.tile].gated => {}
            Reader::Switch { tile, slave } => self.fabric.step_switch(id, tile, slave, system),
            Reader::Control { tile } => self.step_control(id, tile),
            Reader::Channel(_) | Reader::Core { .. } => {}
        }
    }

    /// The index of `tile`, if it has a core.
    pub(crate) fn core_index(&self, tile: TileId) -> Option<usize> {
        self.fabric.index(tile).filter(|&index| self.fabric.tiles[index].layout.role == Role::Core)
    }

    pub(crate) fn stall_channel(&mut self, index: usize, stalled: bool) {
        self.fabric.channels[index].set_stalled(stalled);
        self.fabric.wake(Unit::Channel(index as u16));
    }

    fn reset_tile(&mut self, tile: usize) {
        self.fabric.reset_tile(tile);
        self.cores[tile].power_up();
        self.handlers.remove(&tile);
    }

    /// Returns every tile to its state after power-up, apart from its memories.
    pub(crate) fn reset(&mut self) {
        (0..self.cores.len()).for_each(|tile| self.reset_tile(tile));
        (0..self.fabric.device.columns.into()).for_each(|shim| self.follow_column_clock(shim));
    }

    /// Resets every tile of a column, apart from its memories and kernels.
    pub(crate) fn reset_column(&mut self, col: Col) {
        let Some(shim) = self.fabric.index(TileId::shim(col)) else { return };
        std::iter::once(shim)
            .chain(self.fabric.column(shim))
            .for_each(|tile| self.reset_tile(tile));
        self.follow_column_clock(shim);
    }

    /// Zeroes the data memories of a column.
    pub(crate) fn zero_column(&mut self, col: Col) {
        let Some(shim) = self.fabric.index(TileId::shim(col)) else { return };
        self.fabric.column(shim).for_each(|tile| self.zero_data(tile));
    }

    /// Resets every tile of a column, and leaves nothing of its memories or kernels.
    pub(crate) fn clear_column(&mut self, col: Col) {
        let Some(shim) = self.fabric.index(TileId::shim(col)) else { return };
        for index in std::iter::once(shim).chain(self.fabric.column(shim)) {
            self.reset_tile(index);
            self.set_kernel(index, None);
            self.zero_data(index);
            self.fabric.forget_writes(index);
            (self.fabric.tiles[index].stack, self.fabric.tiles[index].kernel) = (None, None);
            self.zero_program(index);
        }
        self.follow_column_clock(shim);
    }

    fn zero_data(&mut self, tile: usize) {
        let tile = &self.fabric.tiles[tile];
        self.fabric.memory.zero(tile.memory..tile.memory + tile.layout.memory);
    }

    fn zero_program(&mut self, index: usize) {
        let tile = &self.fabric.tiles[index];
        if tile.layout.role == Role::Core {
            self.fabric.memory.zero(tile.program..tile.program + PROGRAM_SIZE);
            self.program_changed(index);
        }
    }

    pub(crate) fn shims_are_busy(&self, columns: std::ops::Range<u8>) -> bool {
        let shims = columns.filter_map(|col| self.fabric.index(TileId::shim(Col(col))));
        let mut channels = shims.flat_map(|shim| self.fabric.tiles[shim].channels.clone());
        channels.any(|channel| self.fabric.channels[channel].has_work())
    }

    fn follow_column_clock(&mut self, shim: usize) {
        let gated = self.fabric.tiles[shim].register(self.fabric.device.column_clock) & 1 == 0;
        self.fabric.column(shim).for_each(|tile| self.fabric.tiles[tile].gated = gated);
        self.fabric.rewired = true;
    }
}
