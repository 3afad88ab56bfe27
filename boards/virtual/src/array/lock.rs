//! Locks: a held flag and a bit on AIE1, a counter on AIE2.

use aie_hal::tile::LockKind;

use super::fabric::{Fabric, Unit};
use super::incident::Cause;
use super::trace::RecordKind;

/// The highest value of a counting lock.
pub(crate) const MAX_COUNT: u8 = 63;

#[derive(Clone, Copy, Default)]
pub(crate) struct Lock {
    pub(crate) value: u8,
    pub(crate) held: bool,
}

/// A request, with its value if it has one.
#[derive(Clone, Copy, Debug)]
pub(crate) enum LockOp {
    Acquire(Option<i8>),
    Release(Option<i8>),
}

/// A tile's locks, and who waits for them.
pub(crate) struct Locks {
    pub(crate) states: [Lock; 64],
    /// Bit n: `waiters` has an entry for lock n.
    awaited: u64,
    pub(crate) waiters: Vec<(u8, Unit)>,
}

impl Default for Locks {
    fn default() -> Self {
        Self { states: [Lock::default(); 64], awaited: 0, waiters: Vec::new() }
    }
}

impl Fabric {
    #[inline]
    pub(crate) fn lock(&mut self, tile: usize, lock: u8) -> &mut Lock {
        &mut self.tiles[tile].state.locks.states[usize::from(lock % 64)]
    }

    /// Makes one request, and returns whether it was granted.
    #[inline(always)]
    pub(crate) fn request_lock(&mut self, tile: usize, lock: u8, op: LockOp) -> bool {
        let kind = self.lock_kind;
        let state = self.lock(tile, lock);
        let before = state.value;
        let moved = |value: u8, by: Option<i8>| i16::from(value) + i16::from(by.unwrap_or(0));
        match (kind, op) {
            (LockKind::Binary, LockOp::Acquire(wanted)) => {
                if state.held || wanted.is_some_and(|wanted| wanted as u8 & 1 != state.value) {
                    return false;
                }
                state.held = true;
            }
            (LockKind::Binary, LockOp::Release(value)) => {
                *state = Lock { value: value.map_or(state.value, |v| v as u8 & 1), held: false };
            }
            (LockKind::Counting, LockOp::Acquire(Some(wanted @ 0..))) => {
                if state.value != wanted as u8 {
                    return false;
                }
            }
            (LockKind::Counting, LockOp::Acquire(by)) => match moved(state.value, by) {
                ..0 => return false,
                value => state.value = value as u8,
            },
            (LockKind::Counting, LockOp::Release(by)) => {
                let value = moved(state.value, by);
                if !(0..=MAX_COUNT.into()).contains(&value) {
                    self.report_overflow(tile, lock, value);
                    return false;
                }
                state.value = value as u8;
            }
        }
        if self.is_observed() {
            self.observe_lock(tile, lock, op, before);
        }
        let has_changed = match op {
            LockOp::Acquire(by) => matches!(kind, LockKind::Counting) && by < Some(0),
            LockOp::Release(_) => true,
        };
        if has_changed {
            self.wake_lock_waiters(tile, lock);
        }
        true
    }

    #[cold]
    fn observe_lock(&mut self, tile: usize, lock: u8, op: LockOp, before: u8) {
        let value = self.lock(tile, lock).value;
        self.time_lock(tile, lock, op, [before, value]);
        let kind = match op {
            LockOp::Acquire(_) => RecordKind::LockAcquired { lock, value },
            LockOp::Release(_) => RecordKind::LockReleased { lock, value },
        };
        self.trace(tile, kind);
    }

    #[cold]
    fn report_overflow(&mut self, tile: usize, lock: u8, value: i16) {
        self.report(tile, Cause::LockOverflow { lock, value });
    }

    /// Acquires a lock, or else has `unit` woken when it changes.
    #[inline(always)]
    pub(crate) fn acquire_or_wait(
        &mut self,
        tile: usize,
        lock: u8,
        value: Option<i8>,
        unit: Unit,
    ) -> bool {
        let granted = self.request_lock(tile, lock, LockOp::Acquire(value));
        if !granted {
            let locks = &mut self.tiles[tile].state.locks;
            if locks.awaited >> lock & 1 == 0 || !locks.waiters.contains(&(lock, unit)) {
                locks.waiters.push((lock, unit));
            }
            locks.awaited |= 1 << lock;
        }
        granted
    }

    #[inline(always)]
    pub(crate) fn wake_lock_waiters(&mut self, tile: usize, lock: u8) {
        let locks = &mut self.tiles[tile].state.locks;
        if locks.awaited >> lock & 1 == 0 {
            return;
        }
        locks.awaited &= !(1 << lock);
        if let [(_, unit)] = locks.waiters[..] {
            locks.waiters.clear();
            return self.wake(unit);
        }
        self.wake_among_waiters(tile, lock);
    }

    #[inline(never)]
    fn wake_among_waiters(&mut self, tile: usize, lock: u8) {
        let mut n = 0;
        while let Some(&(awaited, unit)) = self.tiles[tile].state.locks.waiters.get(n) {
            if awaited == lock {
                self.tiles[tile].state.locks.waiters.swap_remove(n);
                self.wake(unit);
            } else {
                n += 1;
            }
        }
    }
}
