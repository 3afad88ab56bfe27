//! A core's time is the bundles that it issues, and its stalls.

use super::banks::halves;
use super::figures::LOCK_REQUEST_DELAY;
use crate::array::engine::{Ports, Stall};
use crate::array::events::core_event;
use crate::array::fabric::Fabric;

/// In the order of their events.
#[derive(Clone, Copy)]
pub(crate) enum StallCause {
    Memory,
    Stream,
    Cascade,
    Lock,
}

impl StallCause {
    pub(super) const NAMES: [&str; 4] = ["memory", "stream", "cascade", "lock"];

    fn event(self) -> u8 {
        core_event::MEMORY_STALL + self as u8
    }
}

#[derive(Default)]
pub(crate) struct CoreClock {
    /// When its block began, plus the stalls since.
    pub(crate) time: u64,
    /// The bundles of that block before the operation in progress.
    pub(crate) offset: u64,
    pub(super) bundles: u64,
    pub(super) stalls: [u64; 4],
    pub(super) waits_for: Option<StallCause>,
    /// The kernel that it last started. A profile may be taken after that is unloaded.
    pub(super) kernel: Option<String>,
}

impl CoreClock {
    #[inline]
    pub(crate) fn now(&self) -> u64 {
        self.time + self.offset
    }

    /// Its stalls, with the one that it is in counted up to `end`.
    pub(super) fn stalls_until(&self, end: u64) -> [u64; 4] {
        let mut stalls = self.stalls;
        if let Some(cause) = self.waits_for {
            stalls[cause as usize] += end.saturating_sub(self.now());
        }
        stalls
    }
}

impl Fabric {
    /// Books `bundles` that the core of `tile` has issued.
    #[inline]
    pub(crate) fn time_bundles(&mut self, tile: usize, bundles: u32) {
        let Some(timing) = &mut self.timing else { return };
        let clock = &mut timing.cores[tile];
        (clock.time, clock.offset) = (clock.time + u64::from(bundles), 0);
        clock.bundles += u64::from(bundles);
        timing.latest = timing.latest.max(clock.time);
    }

    /// A core that is enabled or resumed does not start before that.
    pub(crate) fn time_core_start(&mut self, tile: usize) {
        if let Some(timing) = &mut self.timing {
            let clock = &mut timing.cores[tile];
            clock.time += timing.at.saturating_sub(clock.now());
            if let Some(kernel) = &self.tiles[tile].kernel {
                clock.kernel = Some(kernel.name.clone());
            }
        }
    }

    /// Makes what follows happen at the cycle of the core of `tile`.
    #[inline]
    pub(crate) fn time_core_action(&mut self, tile: usize) {
        if let Some(timing) = &mut self.timing {
            timing.at = timing.cores[tile].now();
        }
    }

    fn stall_core(&mut self, tile: usize, cause: StallCause, cycles: std::ops::Range<u64>) {
        let Some(timing) = &mut self.timing else { return };
        let (clock, len) = (&mut timing.cores[tile], cycles.end.saturating_sub(cycles.start));
        clock.time += len;
        clock.stalls[cause as usize] += len;
        self.raise_core_event(tile, cause.event(), cycles);
    }

    pub(crate) fn time_core_get(&mut self, inlet: u16) {
        let Some(timing) = &mut self.timing else { return };
        let (at, figures, depth) =
            (timing.at, timing.figures, self.inlets[usize::from(inlet)].depth);
        timing.at = timing.link(inlet).take(at, 1, depth, figures).1;
    }

    /// Times a word on the cascade into `tile`, which holds `depth` of them.
    pub(crate) fn time_cascade(&mut self, tile: usize, depth: usize, is_put: bool) {
        let Some(timing) = &mut self.timing else { return };
        let link = timing.cascades.entry(tile).or_default();
        if is_put {
            timing.at = timing.at.max(link.room().0);
            link.send(timing.at, 1, 1, timing.figures);
        } else {
            timing.at = link.take(timing.at, 1, depth as u32, timing.figures).1;
        }
    }
}

impl Ports<'_> {
    /// Performs `act`, and books the time that it makes the core wait.
    #[inline(always)]
    pub(crate) fn timed<T>(
        &mut self,
        cause: StallCause,
        act: impl FnOnce(&mut Fabric) -> Result<T, Stall>,
    ) -> Result<T, Stall> {
        let asked = self.fabric.timing.as_mut().map(|timing| {
            let delay = if matches!(cause, StallCause::Lock) { LOCK_REQUEST_DELAY } else { 0 };
            timing.at = timing.cores[self.tile].now() + delay;
            timing.at
        });
        let outcome = act(self.fabric);
        if let Some(asked) = asked {
            self.book_wait(cause, asked, outcome.is_ok());
        }
        outcome
    }

    #[inline(never)]
    fn book_wait(&mut self, cause: StallCause, asked: u64, is_over: bool) {
        let Some(timing) = &mut self.fabric.timing else { return };
        // A lock request stalls for one cycle even if it need not wait.
        let until = timing.at + u64::from(matches!(cause, StallCause::Lock));
        timing.cores[self.tile].waits_for = (!is_over).then_some(cause);
        self.fabric.hold_core_event(self.tile, cause.event(), (!is_over).then_some(asked));
        if is_over {
            self.fabric.stall_core(self.tile, cause, asked..until);
        }
    }

    /// The core's clock, while cycles are counted.
    #[inline]
    pub(crate) fn clock(&mut self) -> Option<&mut CoreClock> {
        self.fabric.timing.as_mut().map(|timing| &mut timing.cores[self.tile])
    }

    /// Books a load or a store with its bank.
    #[inline]
    pub(crate) fn time_access(&mut self, address: u32, bytes: u32) {
        let Some((home, offset)) = self.fabric.resolve(self.tile, address) else { return };
        let Some(timing) = &mut self.fabric.timing else { return };
        let size = self.fabric.tiles[home].layout.memory as u32;
        let now = timing.cores[self.tile].now();
        let halves = halves(offset, bytes, size, timing.figures.bank_width);
        let wait = timing.banks[home].book_core(now, halves);
        if wait > 0 {
            self.fabric.stall_core(self.tile, StallCause::Memory, now..now + wait);
        }
    }
}
