//! Events, and the timers, performance counters and trace units that they drive.
//!
//! They need cycles, so the first use of one starts the [timing](super::timing).

mod decode;
mod encode;
mod layout;
mod module;

use std::collections::BTreeMap;
use std::ops::Range;

use aie_hal::Direction;

pub use self::decode::{HardwareTrace, TraceError, TraceUnit};
use self::layout::*;
pub(crate) use self::layout::{DmaEvent, core_event};
use self::module::{Module, Settings};
use super::fabric::{Fabric, Unit};
use super::incident::Cause;
use super::layout::{PortGroup, Role, SwitchPort};
use super::lock::LockOp;
use super::route::Origin;
use super::stream::Beat;
use crate::cpu::Guess;

/// From a switch's first register to the two that select ports for events.
const PORT_SELECTORS: u32 = 0xF00;
/// What a broadcast takes from one tile to the next.
const BROADCAST_HOP: u64 = 2;
/// What the host's read of a timer or a counter takes, so that a loop of them sees time pass.
const READ_CYCLES: u64 = 100;
/// A module plays its events once it has so many.
const MAX_PENDING: usize = 1 << 14;

/// A tile, and one of its modules.
type Key = (usize, usize);

#[derive(Default)]
pub(crate) struct Events {
    /// Those that are in use.
    modules: BTreeMap<Key, Module>,
    /// The host has raised an event since they were last played.
    has_news: bool,
}

impl Events {
    #[inline]
    pub(crate) fn is_unused(&self) -> bool {
        self.modules.is_empty()
    }

    pub(super) fn reset(&mut self, tile: usize) {
        self.modules.retain(|key, _| key.0 != tile);
    }

    /// Whether the core module of `tile` is in use.
    #[inline]
    pub(crate) fn watches_core(&self, tile: usize) -> bool {
        self.modules.contains_key(&(tile, 0))
    }
}

impl Fabric {
    fn module_layouts(&self, tile: usize) -> &'static [ModuleLayout] {
        modules(self.device.generation, self.tiles[tile].layout.role)
    }

    /// The module that has a timer, counter or trace register at `offset`.
    fn module_at(&self, tile: usize, offset: u32) -> Option<(Key, &'static ModuleLayout)> {
        let has_it =
            |(_, it): &(usize, &ModuleLayout)| [it.base, it.counters].contains(&(offset & !0xFF));
        self.module_layouts(tile).iter().enumerate().find(has_it).map(|(n, it)| ((tile, n), it))
    }

    /// Whether `offset`, which lies among a core's registers, belongs to its counters.
    pub(super) fn is_counter(&self, tile: usize, offset: u32) -> bool {
        self.module_at(tile, offset).is_some()
    }

    /// A module as it stands now, which is in use from here on.
    fn settled_module(&mut self, key: Key) -> &mut Module {
        let at = self.start_timing().at;
        let (tile, layout) = (&self.tiles[key.0], &self.module_layouts(key.0)[key.1]);
        let new =
            || Module { settings: Settings::read(tile, layout), settled: at, ..Module::default() };
        let module = self.events.modules.entry(key).or_insert_with(new);
        module.settle(at);
        module
    }

    /// The value of a timer, a counter or a trace unit's status.
    pub(super) fn read_event_register(&mut self, tile: usize, offset: u32) -> Option<u32> {
        let (key, layout) = self.module_at(tile, offset)?;
        let counter = offset.wrapping_sub(layout.counters + COUNTER_VALUES) as usize / 4;
        let register = offset.wrapping_sub(layout.base);
        if register == TRACE_STATUS {
            return Some(u32::from(self.events.modules.get(&key)?.is_tracing) << 8);
        }
        if counter >= layout.counter_count && ![TIMER_LOW, TIMER_HIGH].contains(&register) {
            return None;
        }
        let module = self.settled_module(key);
        let timer = module.settled.saturating_sub(module.timer_origin);
        let value = match register {
            TIMER_LOW => timer as u32,
            TIMER_HIGH => (timer >> 32) as u32,
            _ => module.counters[counter].value,
        };
        let timing = self.start_timing();
        if timing.at == timing.host {
            timing.host += READ_CYCLES;
        }
        Some(value)
    }

    /// Follows a store that has been made, if it is to an event register.
    pub(super) fn write_event_register(&mut self, tile: usize, offset: u32, value: u32) {
        let Some((key, layout)) = self.module_at(tile, offset) else { return };
        let register = offset.wrapping_sub(layout.base);
        if let (GENERATE, Some(timing)) = (register, &self.timing) {
            self.events.has_news = true;
            return self.raise(key, value as u8 & layout.mask, timing.at..timing.at + 1);
        }
        let settings = Settings::read(&self.tiles[tile], layout);
        let counter = offset.wrapping_sub(layout.counters + COUNTER_VALUES) as usize / 4;
        let sets_counter = counter < layout.counter_count;
        let starts_use = settings.needs_events() || sets_counter && value != 0;
        if !starts_use && !self.events.modules.contains_key(&key) {
            return;
        }
        if register == TRACE_CONTROL
            && value & 3 != 0
            && key.1 == 0
            && self.tiles[tile].layout.role == Role::Core
        {
            self.report(tile, Cause::NotModelled("a trace of program counters or branches".into()));
        }
        let events = settings.slots.iter().chain(settings.counted_events());
        if let Some(event) = events.copied().find(|&event| !layout.models(event)) {
            self.report(tile, Guess::OtherEvents.cause(format_args!("such as number {event}")));
        }
        let module = self.settled_module(key);
        module.settings = settings;
        if sets_counter {
            module.counters[counter].value = value;
        } else if register == TIMER_CONTROL && value >> 31 == 1 {
            module.timer_origin = module.settled;
        }
    }

    fn raise(&mut self, key: Key, event: u8, cycles: Range<u64>) {
        if self.events.is_unused() || cycles.is_empty() || event == 0 {
            return;
        }
        if let Some(module) =
            self.events.modules.get_mut(&key).filter(|it| it.settings.wants(event))
        {
            module.pending.push((event, cycles.clone()));
        }
        let (source, layout) = (&self.tiles[key.0], &self.module_layouts(key.0)[key.1]);
        let selectors = layout.base + BROADCASTS..layout.base + BROADCASTS + 64;
        let channels = source.state.registers.range(selectors.clone());
        for (offset, _) in channels.filter(|(_, selected)| **selected == u32::from(event)) {
            for (&(tile, index), module) in &mut self.events.modules {
                let (target, generation) = (&self.tiles[tile], self.device.generation);
                let first = modules(generation, target.layout.role)[index].broadcast_0;
                let event = first + (offset - selectors.start) as u8 / 4;
                if target.partition == source.partition && module.settings.wants(event) {
                    let hops = source.id.col.0.abs_diff(target.id.col.0)
                        + source.id.row.0.abs_diff(target.id.row.0);
                    let delay = BROADCAST_HOP * u64::from(hops);
                    module.pending.push((event, cycles.start + delay..cycles.end + delay));
                }
            }
        }
    }

    /// Marks the start of a stall, or with `None` its end.
    fn hold(&mut self, key: Key, event: u8, since: Option<u64>) {
        if let Some(module) = self.events.modules.get_mut(&key) {
            module.held.retain(|held| held.0 != event);
            module.held.extend(since.map(|since| (event, since)));
        }
    }

    #[inline]
    pub(crate) fn raise_core_event(&mut self, tile: usize, event: u8, cycles: Range<u64>) {
        if !self.events.is_unused() {
            self.raise((tile, 0), event, cycles);
        }
    }

    pub(super) fn hold_core_event(&mut self, tile: usize, event: u8, since: Option<u64>) {
        self.hold((tile, 0), event, since);
    }

    /// The module of a channel, and its numbers for one of the channel's events.
    fn dma_events(&self, index: usize, event: DmaEvent) -> impl Iterator<Item = (Key, u8)> + use<> {
        let (tile, id) = (self.channels[index].tile, self.channels[index].id);
        let layouts = self.module_layouts(tile);
        let (key, layout) = ((tile, layouts.len() - 1), &layouts[layouts.len() - 1]);
        let selected = layout.dma_selector.map_or(0x0100_0100, |at| self.tiles[tile].register(at));
        let first = layout.dma[event as usize];
        let places = if id.direction == Direction::S2mm { 0..2 } else { 2..4 };
        let is_selected =
            move |place: &u8| first != 0 && (selected >> (8 * place)) as u8 & 7 == id.index;
        places.filter(is_selected).map(move |place| (key, first + place))
    }

    pub(super) fn raise_dma_event(&mut self, index: usize, event: DmaEvent, cycles: Range<u64>) {
        if !self.events.is_unused() {
            self.dma_events(index, event).for_each(|(key, it)| self.raise(key, it, cycles.clone()));
        }
    }

    pub(super) fn hold_dma_event(&mut self, index: usize, event: DmaEvent, since: Option<u64>) {
        if !self.events.is_unused() {
            self.dma_events(index, event).for_each(|(key, it)| self.hold(key, it, since));
        }
    }

    /// Raises the events that watch the switch port of a channel, which moves words in `cycles`.
    pub(super) fn raise_port_event(&mut self, index: usize, cycles: Range<u64>) {
        let (tile, id) = (self.channels[index].tile, self.channels[index].id);
        if !self.events.modules.contains_key(&(tile, 0)) {
            return;
        }
        let (layout, is_master) = (self.tiles[tile].layout, id.direction == Direction::S2mm);
        let port = match (layout.role, is_master) {
            (Role::Shim, true) => SwitchPort(PortGroup::South, 2 + id.index),
            (Role::Shim, false) => SwitchPort(PortGroup::South, 3 + 4 * id.index),
            _ => SwitchPort(PortGroup::Dma, id.index),
        };
        let ports = if is_master { &layout.switch.masters } else { &layout.switch.slaves };
        let (Some(number), Some(first)) =
            (ports.number(port), self.module_layouts(tile)[0].port_running)
        else {
            return;
        };
        for slot in 0..8 {
            let selectors =
                self.tiles[tile].register(layout.switch.base + PORT_SELECTORS + slot / 4 * 4);
            if selectors >> (slot % 4 * 8) & 0x3F == u32::from(is_master) << 5 | number as u32 {
                self.raise((tile, 0), first + 4 * slot as u8, cycles.clone());
            }
        }
    }

    pub(super) fn raise_lock_event(&mut self, tile: usize, lock: u8, op: LockOp) {
        let Some(timing) = self.timing.as_ref().filter(|_| !self.events.is_unused()) else {
            return;
        };
        let (layouts, cycles) = (self.module_layouts(tile), timing.at..timing.at + 1);
        let key = (tile, layouts.len() - 1);
        match layouts[key.1].locks {
            LockEvents::None => {}
            LockEvents::Each(first) => {
                self.raise(
                    key,
                    first + 2 * (lock % 16) + u8::from(matches!(op, LockOp::Release(_))),
                    cycles,
                );
            }
            LockEvents::Selected { first, count, selectors } => {
                let kind = match op {
                    LockOp::Acquire(Some(0..)) => 0,
                    LockOp::Acquire(_) => 1,
                    LockOp::Release(_) => 2,
                };
                for slot in 0..count {
                    if self.tiles[tile].register(selectors + 4 * u32::from(slot)) >> 16 & 63
                        == u32::from(lock)
                    {
                        self.raise(key, first + 4 * slot + kind, cycles.clone());
                    }
                }
            }
        }
    }

    /// Plays the events before `horizon` where that is due. `is_quiet` says that nothing moved.
    pub(super) fn play_events(&mut self, mut horizon: u64, is_quiet: bool) {
        let has_news = !self.has_ready() && std::mem::take(&mut self.events.has_news);
        if has_news {
            // A broadcast from the host may still be on its way.
            let hops = u64::from(self.device.columns) + self.device.rows.len() as u64;
            horizon += BROADCAST_HOP * hops + 1;
            self.start_timing().host = horizon;
        }
        let is_due = is_quiet || has_news;
        let modules = self.events.modules.values_mut();
        modules
            .filter(|it| is_due || it.pending.len() > MAX_PENDING)
            .for_each(|it| it.settle(horizon));
    }

    /// Sends what the trace units' routes take. Returns whether that was anything.
    pub(super) fn send_traces(&mut self) -> bool {
        if self.events.is_unused() {
            return false;
        }
        let (mut modules, mut has_sent) = (std::mem::take(&mut self.events.modules), false);
        for (&(tile, port), module) in
            modules.iter_mut().filter(|(_, it)| !it.encoder.words.is_empty())
        {
            let route = self.route(Origin::Trace { tile, port: port as u8 });
            while let Some(&word) = module.encoder.words.front() {
                // They would have left as they were made, so they hold nothing up now.
                self.start_timing().at = 0;
                let last = module.encoder.words.len() % 8 == 1;
                if !self.send(route, Beat { word, last }, Unit::Core(tile as u16)) {
                    break;
                }
                module.encoder.words.pop_front();
                self.now += 1;
                has_sent = true;
            }
        }
        self.events.modules = modules;
        has_sent
    }
}
