//! Who holds which slots, ports and banks in each cycle.

use super::op::{Hold, SLOTS};
use crate::target::Target;

#[derive(Clone, Default)]
struct Cycle {
    exclusive: u64,
    shared: u64,
    holders: Vec<(usize, Hold)>,
}

#[derive(Clone)]
pub(super) struct Reservations {
    target: &'static Target,
    cycles: Vec<Cycle>,
    /// After how many cycles everything repeats, in a loop.
    period: Option<i32>,
}

impl Reservations {
    pub(super) fn new(target: &'static Target, period: Option<i32>) -> Self {
        Self { target, cycles: Vec::new(), period }
    }

    fn index(&self, time: i32) -> usize {
        self.period.map_or(time, |period| time.rem_euclid(period)) as usize
    }

    pub(super) fn fits(&self, holds: &[Hold], time: i32) -> bool {
        holds.iter().all(|hold| {
            self.cycles.get(self.index(time + hold.delay)).is_none_or(|cycle| {
                let taken = Hold { delay: 0, exclusive: cycle.exclusive, shared: cycle.shared };
                !hold.clashes(&taken) && self.can_bundle(cycle.exclusive | hold.exclusive)
            })
        })
    }

    fn can_bundle(&self, resources: u64) -> bool {
        self.target.can_bundle((resources & SLOTS) as u32)
    }

    /// Those who must go for `holds` to fit at `time`.
    pub(super) fn rivals(&self, holds: &[Hold], time: i32) -> Vec<usize> {
        let mut rivals = Vec::new();
        for hold in holds {
            let mut slots = hold.exclusive;
            let cycle = self.cycles.get(self.index(time + hold.delay));
            for (holder, theirs) in cycle.iter().flat_map(|cycle| &cycle.holders) {
                if hold.clashes(theirs) || !self.can_bundle(slots | theirs.exclusive) {
                    rivals.push(*holder);
                } else {
                    slots |= theirs.exclusive;
                }
            }
        }
        rivals
    }

    pub(super) fn reserve(&mut self, holder: usize, holds: &[Hold], time: i32) {
        for hold in holds {
            let index = self.index(time + hold.delay);
            if index >= self.cycles.len() {
                self.cycles.resize(index + 1, Cycle::default());
            }
            let cycle = &mut self.cycles[index];
            cycle.exclusive |= hold.exclusive;
            cycle.shared |= hold.shared;
            cycle.holders.push((holder, *hold));
        }
    }

    pub(super) fn release(&mut self, holder: usize, holds: &[Hold], time: i32) {
        for hold in holds {
            let index = self.index(time + hold.delay);
            let cycle = &mut self.cycles[index];
            cycle.holders.retain(|(it, _)| *it != holder);
            let holds = cycle.holders.iter().map(|(_, hold)| hold);
            (cycle.exclusive, cycle.shared) =
                holds.fold((0, 0), |all, it| (all.0 | it.exclusive, all.1 | it.shared));
        }
    }
}
