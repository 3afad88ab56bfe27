//! When locks become free.

use std::collections::VecDeque;

use super::Timing;
use crate::array::fabric::Fabric;
use crate::array::lock::LockOp;

#[derive(Default)]
pub(super) struct LockClock {
    /// When each unit of its count came, oldest first. Any that it lacks came earlier still.
    units: VecDeque<u64>,
    /// Its last release.
    released: u64,
}

impl Timing {
    fn lock(&mut self, tile: usize, lock: u8) -> &mut LockClock {
        let (locks, index) = (&mut self.locks[tile], usize::from(lock % 64));
        if locks.len() <= index {
            locks.resize_with(index + 1, LockClock::default);
        }
        &mut locks[index]
    }
}

impl Fabric {
    /// Times a request that was granted, and that took the lock's value from `before` to `after`.
    #[inline(never)]
    pub(crate) fn time_lock(
        &mut self,
        tile: usize,
        lock: u8,
        op: LockOp,
        [before, after]: [u8; 2],
    ) {
        let Some(timing) = &mut self.timing else { return };
        let at = timing.at;
        let clock = timing.lock(tile, lock);
        clock.units.extend((before..after).map(|_| at));
        let surplus = clock.units.len().saturating_sub(after.into());
        let taken = clock.units.drain(..surplus).max().unwrap_or(0);
        match op {
            LockOp::Release(_) => clock.released = clock.released.max(at),
            LockOp::Acquire(_) if after < before => timing.at = at.max(taken),
            LockOp::Acquire(_) => timing.at = at.max(clock.released),
        }
        self.raise_lock_event(tile, lock, op);
    }

    /// Times a store to a lock's value.
    pub(crate) fn time_lock_value(&mut self, tile: usize, lock: u8, value: u8) {
        if let Some(timing) = &mut self.timing {
            let released = timing.at;
            *timing.lock(tile, lock) =
                LockClock { units: vec![released; value.into()].into(), released };
        }
    }
}
