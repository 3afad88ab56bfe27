//! Locks: a held flag and a bit on AIE1, a counter on AIE2.

use aie_hal::tile::LockKind;

use super::fabric::{Fabric, Tile, Unit};
use super::incident::{Cause, Incidents};
use super::ready::Ready;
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

impl Locks {
    /// Has `unit` woken when `lock` changes.
    #[inline(always)]
    fn wait(&mut self, lock: u8, unit: Unit) {
        let is_first = self.awaited >> lock & 1 == 0;
        self.awaited |= 1 << lock;
        if is_first || !self.waiters.contains(&(lock, unit)) {
            self.waiters.push((lock, unit));
        }
    }

    /// Wakes the units that wait for `lock`.
    #[inline(always)]
    pub(crate) fn wake(&mut self, lock: u8, ready: &mut Ready) {
        if self.awaited >> lock & 1 == 0 {
            return;
        }
        self.awaited &= !(1 << lock);
        if let [(_, unit)] = self.waiters[..] {
            self.waiters.clear();
            return ready.wake(unit);
        }
        self.wake_among_others(lock, ready);
    }

    #[inline(never)]
    fn wake_among_others(&mut self, lock: u8, ready: &mut Ready) {
        let mut n = 0;
        while let Some(&(awaited, unit)) = self.waiters.get(n) {
            if awaited == lock {
                self.waiters.swap_remove(n);
                ready.wake(unit);
            } else {
                n += 1;
            }
        }
    }
}

/// The parts of the fabric that a request touches, if it is neither timed nor traced.
pub(super) struct Requests<'a> {
    pub(super) kind: LockKind,
    pub(super) tiles: &'a mut [Tile],
    pub(super) ready: &'a mut Ready,
    pub(super) incidents: &'a mut Incidents,
}

impl Requests<'_> {
    /// Returns whether it was granted. If not, `waiter` is woken when the lock changes.
    #[inline(always)]
    pub(super) fn acquire(
        &mut self,
        (tile, lock): (usize, u8),
        wanted: Option<i8>,
        waiter: Option<Unit>,
    ) -> bool {
        let locks = &mut self.tiles[tile].state.locks;
        let state = &mut locks.states[usize::from(lock % 64)];
        let is_granted = match (self.kind, wanted) {
            (LockKind::Binary, _) if state.held => false,
            (LockKind::Binary, _) => {
                state.held = wanted.is_none_or(|wanted| wanted as u8 & 1 == state.value);
                state.held
            }
            (LockKind::Counting, None) => true,
            (LockKind::Counting, Some(wanted @ 0..)) => state.value == wanted as u8,
            (LockKind::Counting, Some(by)) if state.value < by.unsigned_abs() => false,
            (LockKind::Counting, Some(by)) => {
                state.value -= by.unsigned_abs();
                locks.wake(lock, self.ready);
                true
            }
        };
        if let (Some(unit), false) = (waiter, is_granted) {
            locks.wait(lock, unit);
        }
        is_granted
    }

    /// Returns whether the count has stayed within its range.
    #[inline(always)]
    pub(super) fn release(&mut self, (tile, lock): (usize, u8), value: Option<i8>) -> bool {
        let tile = &mut self.tiles[tile];
        let state = &mut tile.state.locks.states[usize::from(lock % 64)];
        match self.kind {
            LockKind::Binary => {
                *state = Lock { value: value.map_or(state.value, |v| v as u8 & 1), held: false };
            }
            LockKind::Counting => {
                let value = i16::from(state.value) + i16::from(value.unwrap_or(0));
                if !(0..=MAX_COUNT.into()).contains(&value) {
                    report_overflow(tile, lock, value, self.incidents);
                    return false;
                }
                state.value = value as u8;
            }
        }
        tile.state.locks.wake(lock, self.ready);
        true
    }
}

#[cold]
fn report_overflow(tile: &Tile, lock: u8, value: i16, incidents: &mut Incidents) {
    incidents.add(tile.incident(Cause::LockOverflow { lock, value }));
}

impl Fabric {
    #[inline]
    pub(crate) fn lock(&mut self, tile: usize, lock: u8) -> &mut Lock {
        &mut self.tiles[tile].state.locks.states[usize::from(lock % 64)]
    }

    /// Makes one request, and returns whether it was granted.
    #[inline(always)]
    pub(crate) fn request_lock(&mut self, tile: usize, lock: u8, op: LockOp) -> bool {
        self.request((tile, lock), op, None)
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
        self.request((tile, lock), LockOp::Acquire(value), Some(unit))
    }

    #[inline(always)]
    fn request(&mut self, place: (usize, u8), op: LockOp, waiter: Option<Unit>) -> bool {
        if self.is_observed() {
            return self.request_observed(place, op, waiter);
        }
        self.request_unobserved(place, op, waiter)
    }

    #[inline(always)]
    fn request_unobserved(&mut self, place: (usize, u8), op: LockOp, waiter: Option<Unit>) -> bool {
        let Self { lock_kind, tiles, ready, incidents, .. } = self;
        let mut requests = Requests { kind: *lock_kind, tiles, ready, incidents };
        match op {
            LockOp::Acquire(value) => requests.acquire(place, value, waiter),
            LockOp::Release(value) => requests.release(place, value),
        }
    }

    #[cold]
    fn request_observed(
        &mut self,
        (tile, lock): (usize, u8),
        op: LockOp,
        waiter: Option<Unit>,
    ) -> bool {
        let before = self.lock(tile, lock).value;
        let is_granted = self.request_unobserved((tile, lock), op, waiter);
        if is_granted {
            let value = self.lock(tile, lock).value;
            self.time_lock(tile, lock, op, [before, value]);
            let kind = match op {
                LockOp::Acquire(_) => RecordKind::LockAcquired { lock, value },
                LockOp::Release(_) => RecordKind::LockReleased { lock, value },
            };
            self.trace(tile, kind);
        }
        is_granted
    }
}
