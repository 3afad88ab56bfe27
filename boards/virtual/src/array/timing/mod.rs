//! Cycles, as a mode of the same model.
//!
//! Units move in bursts as they always do, but each keeps a clock of its own, and whatever passes
//! between two of them carries the cycle at which it does: a word, room on a stream, a lock's
//! release. A unit that takes such a thing moves its clock on to that cycle, and books the
//! difference as a stall. The unit with the earliest clock has the next turn.
//!
//! [`Timing::at`] is the cycle of the operation in progress. Whoever starts one sets it, and the
//! lock or stream raises it to when the operation can happen.

mod banks;
mod channel;
mod core;
mod figures;
mod link;
mod lock;
mod profile;

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

use self::banks::Banks;
use self::channel::ChannelClock;
pub(crate) use self::core::{CoreClock, StallCause};
use self::figures::Figures;
pub(crate) use self::figures::StreamOperation;
use self::link::Link;
use self::lock::LockClock;
pub use self::profile::{ChannelProfile, CoreProfile, Profile};
use super::fabric::{Fabric, Unit};

/// Bundles that a core executes before the next unit's turn.
pub(crate) const TURN: u32 = 2048;

pub(crate) struct Timing {
    figures: &'static Figures,
    pub(crate) at: u64,
    /// The cycle of register accesses from outside.
    pub(crate) host: u64,
    /// An instruction stream moves `host` on. Otherwise that follows the array.
    is_paced: bool,
    /// The latest cycle that any unit has reached.
    latest: u64,
    /// When the profile began, and when its last job or shim transfer ended.
    start: u64,
    end: u64,
    /// By tile.
    pub(crate) cores: Vec<CoreClock>,
    banks: Vec<Banks>,
    locks: Vec<Vec<LockClock>>,
    channels: Vec<ChannelClock>,
    /// By inlet.
    links: Vec<Link>,
    /// By the tile that they lead to.
    cascades: HashMap<usize, Link>,
    /// The units that can move, earliest first, and among those in the order that they were woken.
    ready: BinaryHeap<Reverse<(u64, u64, Unit)>>,
    woken: u64,
}

impl Timing {
    fn new(fabric: &Fabric) -> Self {
        let tiles = || fabric.tiles.iter();
        Self {
            figures: Figures::of(fabric.device.generation),
            at: 0,
            host: 0,
            is_paced: false,
            latest: 0,
            start: 0,
            end: 0,
            cores: tiles().map(|_| CoreClock::default()).collect(),
            banks: tiles().map(|_| Banks::default()).collect(),
            locks: tiles().map(|_| Vec::new()).collect(),
            channels: fabric.channels.iter().map(|_| ChannelClock::default()).collect(),
            links: Vec::new(),
            cascades: HashMap::new(),
            ready: BinaryHeap::new(),
            woken: 0,
        }
    }

    fn link(&mut self, inlet: u16) -> &mut Link {
        if self.links.len() <= inlet.into() {
            self.links.resize_with(usize::from(inlet) + 1, Link::default);
        }
        &mut self.links[usize::from(inlet)]
    }

    fn clock_of(&mut self, unit: Unit) -> u64 {
        match unit {
            Unit::Core(tile) => self.cores[usize::from(tile)].now(),
            Unit::Channel(index) => self.channels[usize::from(index)].time,
            Unit::Inlet(id) => self.link(id).next_arrival(),
        }
    }

    /// Where a profile would end.
    fn last_cycle(&self) -> u64 {
        if self.end > self.start { self.end } else { self.latest }
    }

    /// How far the whole array has come.
    fn present(&self) -> u64 {
        self.ready.peek().map_or(self.latest, |Reverse((time, ..))| *time)
    }
}

impl Fabric {
    /// Counts cycles from now on, if it does not already.
    pub(crate) fn start_timing(&mut self) -> &mut Timing {
        let timing = self.timing.take().unwrap_or_else(|| Box::new(Timing::new(self)));
        self.timing.insert(timing)
    }

    /// Stops counting cycles, unless a trace unit, a timer or a counter needs them.
    pub(crate) fn stop_timing(&mut self) {
        if let Some(mut timing) = self.timing.take_if(|_| self.events.is_unused()) {
            self.ready
                .queue
                .extend(std::iter::from_fn(|| timing.ready.pop()).map(|Reverse((.., unit))| unit));
        }
    }

    pub(crate) fn has_ready(&self) -> bool {
        !self.ready.queue.is_empty() || self.timing.as_ref().is_some_and(|it| !it.ready.is_empty())
    }

    #[inline(never)]
    pub(super) fn earliest_ready(&mut self) -> Option<Unit> {
        let timing = self.timing.as_mut()?;
        for unit in self.ready.queue.drain(..) {
            timing.woken += 1;
            let time = timing.clock_of(unit);
            timing.ready.push(Reverse((time, timing.woken, unit)));
        }
        timing.ready.pop().map(|Reverse((.., unit))| unit)
    }

    /// Makes what follows happen at the cycle of the host.
    #[inline]
    pub(crate) fn time_host_access(&mut self) {
        if let Some(timing) = &mut self.timing {
            timing.at = timing.host;
        }
    }

    /// Ends a run of the array. Gives the cycle before which nothing more can happen.
    pub(super) fn time_run(&mut self, has_moved: bool) -> Option<u64> {
        let timing = self.timing.as_mut()?;
        if !timing.is_paced || !has_moved {
            timing.host = timing.host.max(timing.present());
        }
        Some(if self.ready.queue.is_empty() && timing.ready.is_empty() {
            timing.host
        } else {
            timing.host.min(timing.present())
        })
    }

    /// Books an operation of an instruction stream.
    pub(crate) fn time_operation(&mut self, operation: StreamOperation) {
        let Some(timing) = &mut self.timing else { return };
        timing.is_paced = !matches!(operation, StreamOperation::End);
        match operation {
            StreamOperation::Poll => timing.host = timing.host.max(timing.present()),
            StreamOperation::End => timing.end = timing.end.max(timing.host),
            _ => timing.host += operation.cycles(timing.host),
        }
    }

    /// Forgets what was on its way in a tile that is being reset.
    pub(super) fn time_reset(&mut self, tile: usize) {
        let Some(timing) = &mut self.timing else { return };
        timing.locks[tile].clear();
        timing.cascades.remove(&tile);
        timing.cores[tile].stalls = timing.cores[tile].stalls_until(timing.last_cycle());
        timing.cores[tile].waits_for = None;
        self.tiles[tile].channels.clone().for_each(|index| timing.channels[index].reset());
        let links = timing.links.iter_mut().zip(&self.inlets);
        links.filter(|(_, inlet)| inlet.tile == tile).for_each(|(link, _)| *link = Link::default());
    }
}
