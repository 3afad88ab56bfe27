//! One module's timer, counters and trace unit.

use std::ops::Range;

use super::encode::Encoder;
use super::layout::*;
use crate::array::fabric::Tile;
use crate::array::packet;

/// What a module's registers ask for.
#[derive(Default)]
pub(super) struct Settings {
    timer_reset: u8,
    /// Each counter's start, stop and reset event.
    counters: Vec<[u8; 3]>,
    trace_start: u8,
    trace_stop: u8,
    pub(super) slots: [u8; 8],
    header: u32,
    /// A bit for each of those events.
    wanted: [u64; 4],
}

impl Settings {
    pub(super) fn read(tile: &Tile, layout: &ModuleLayout) -> Self {
        let event = |offset: u32, index: u32| {
            (tile.register(offset + index / 4 * 4) >> (index % 4 * 8)) as u8 & layout.mask
        };
        let counter = |n: u32| {
            let [start, stop] = [0, 1].map(|which| event(layout.counters, 2 * n + which));
            [start, stop, event(layout.counters + COUNTER_RESETS, n)]
        };
        let packet = tile.register(layout.base + TRACE_PACKET);
        let mut settings = Self {
            timer_reset: event(layout.base + TIMER_CONTROL, 1),
            counters: (0..layout.counter_count as u32).map(counter).collect(),
            trace_start: event(layout.base + TRACE_CONTROL, 2),
            trace_stop: event(layout.base + TRACE_CONTROL, 3),
            slots: std::array::from_fn(|slot| event(layout.base + TRACE_EVENTS, slot as u32)),
            header: packet::header(tile.id, packet as u8, (packet >> 12) as u8),
            wanted: [0; 4],
        };
        let controls = [settings.timer_reset, settings.trace_start, settings.trace_stop];
        let all = controls.iter().chain(&settings.slots).chain(settings.counters.as_flattened());
        for &event in all.filter(|&&event| event != 0) {
            settings.wanted[usize::from(event / 64)] |= 1 << (event % 64);
        }
        settings
    }

    /// Whether it has to see events before anybody reads it. A counter of all cycles does not:
    /// vendors' designs have one to pace memory scrubbing.
    pub(super) fn needs_events(&self) -> bool {
        self.trace_start != 0 || self.counters.iter().any(|[start, ..]| *start > TRUE)
    }

    pub(super) fn counted_events(&self) -> &[u8] {
        self.counters.as_flattened()
    }

    #[inline]
    pub(super) fn wants(&self, event: u8) -> bool {
        self.wanted[usize::from(event / 64)] >> (event % 64) & 1 == 1
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Counter {
    pub(super) value: u32,
    is_running: bool,
}

/// Units run out of step, so events wait here until none that are earlier can come.
#[derive(Default)]
pub(super) struct Module {
    pub(super) settings: Settings,
    pub(super) pending: Vec<(u8, Range<u64>)>,
    /// Stalls that have begun, and whose end is not known yet.
    pub(super) held: Vec<(u8, u64)>,
    /// Everything below stands as at this cycle.
    pub(super) settled: u64,
    /// The cycle at which the timer was zero.
    pub(super) timer_origin: u64,
    pub(super) counters: [Counter; 4],
    pub(super) is_tracing: bool,
    pub(super) encoder: Encoder,
}

impl Module {
    /// Plays the events up to cycle `until`.
    pub(super) fn settle(&mut self, until: u64) {
        if until <= self.settled {
            return;
        }
        let held = self.held.iter().map(|&(event, since)| (event, since..until));
        let all = self.pending.iter().cloned().chain(held).chain([(TRUE, 0..until)]);
        let mut edges = Vec::new();
        for (event, cycles) in all {
            let (start, end) = (cycles.start.max(self.settled), cycles.end.min(until));
            if start < end {
                edges.extend([(start, event, 1), (end, event, -1)]);
            }
        }
        self.pending.retain(|(_, cycles)| cycles.end > until);
        edges.sort_unstable();
        let mut active = [0i32; 256];
        for (cycle, event, change) in edges {
            if cycle > self.settled {
                self.pass(self.settled..cycle, |event| {
                    event != 0 && active[usize::from(event)] > 0
                });
                self.settled = cycle;
            }
            active[usize::from(event)] += change;
        }
    }

    /// Plays `cycles` in which the same events are active.
    fn pass(&mut self, cycles: Range<u64>, is_active: impl Fn(u8) -> bool) {
        let settings = &self.settings;
        if is_active(settings.timer_reset) {
            self.timer_origin = cycles.end - 1;
        }
        for (counter, &[start, stop, reset]) in self.counters.iter_mut().zip(&settings.counters) {
            // With one event for both, it counts the cycles in which that is active.
            counter.is_running =
                is_active(start) || counter.is_running && start != stop && !is_active(stop);
            if is_active(reset) {
                counter.value = 0;
            } else if counter.is_running {
                counter.value = counter.value.wrapping_add((cycles.end - cycles.start) as u32);
            }
        }
        if is_active(settings.trace_stop) {
            if std::mem::take(&mut self.is_tracing) {
                self.encoder.stop();
            }
        } else if is_active(settings.trace_start) && !std::mem::replace(&mut self.is_tracing, true)
        {
            let timer = cycles.start.saturating_sub(self.timer_origin);
            self.encoder.start(settings.header, cycles.start, timer);
        }
        if self.is_tracing {
            let slots =
                settings.slots.iter().rev().fold(0, |all, &it| all << 1 | u8::from(is_active(it)));
            self.encoder.record(slots, cycles);
        }
    }
}
