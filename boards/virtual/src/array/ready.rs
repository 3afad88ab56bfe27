//! The queue of units that can move.

use std::collections::VecDeque;

use super::fabric::Unit;

#[derive(Default)]
pub(crate) struct Ready {
    pub(super) queue: VecDeque<Unit>,
    /// For each kind of unit, those that have been woken and have not had their turn yet.
    woken: [Vec<bool>; 3],
}

impl Ready {
    /// Makes room for `unit`, and for all of its kind before it.
    pub(super) fn add(&mut self, unit: Unit) {
        let (kind, index) = place(unit);
        self.woken[kind].resize(index + 1, false);
    }

    #[inline(always)]
    pub(super) fn wake(&mut self, unit: Unit) {
        let (kind, index) = place(unit);
        if !std::mem::replace(&mut self.woken[kind][index], true) {
            self.queue.push_back(unit);
        }
    }

    #[inline(always)]
    pub(super) fn start_turn(&mut self, unit: Unit) {
        let (kind, index) = place(unit);
        self.woken[kind][index] = false;
    }

    pub(super) fn is_woken(&self, unit: Unit) -> bool {
        let (kind, index) = place(unit);
        self.woken[kind][index]
    }
}

#[inline(always)]
fn place(unit: Unit) -> (usize, usize) {
    match unit {
        Unit::Channel(index) => (0, index.into()),
        Unit::Core(index) => (1, index.into()),
        Unit::Inlet(index) => (2, index.into()),
    }
}
