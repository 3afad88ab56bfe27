//! Iterative modulo scheduling, after Rau: a cycle for each operation, such that a new round can
//! start every `interval` cycles.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::graph::Graph;
use super::op::{Hold, Op};
use super::reservations::Reservations;
use crate::target::Target;

/// Which operations are placed first.
#[derive(Clone, Copy)]
pub(super) enum Priority {
    /// Those that most cycles must follow.
    Height,
    /// As the program has them, which keeps few values alive. With room enough, it cannot fail.
    Program,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Placement {
    pub(super) time: i32,
    pub(super) choice: usize,
}

pub(super) struct Modulo<'a> {
    ops: &'a [Op],
    graph: &'a Graph,
    interval: i32,
    reservations: Reservations,
    placements: Vec<Option<Placement>>,
}

/// Whether an operation gets in its own way, in another round.
fn overlaps_itself(holds: &[Hold], interval: i32) -> bool {
    holds.iter().enumerate().any(|(at, first)| {
        holds[at + 1..]
            .iter()
            .any(|it| (it.delay - first.delay) % interval == 0 && it.clashes(first))
    })
}

impl<'a> Modulo<'a> {
    pub(super) fn schedule(
        target: &'static Target,
        ops: &'a [Op],
        graph: &'a Graph,
        interval: i32,
        priority: Priority,
    ) -> Option<Self> {
        if ops.iter().flat_map(|op| &op.choices).any(|it| overlaps_itself(&it.holds, interval)) {
            return None;
        }
        let depths = graph.depths(interval)?;
        let ranks = match priority {
            Priority::Height => graph.heights(interval)?,
            Priority::Program => vec![0; ops.len()],
        };
        let reservations = Reservations::new(target, Some(interval));
        let mut this =
            Self { ops, graph, interval, reservations, placements: vec![None; ops.len()] };
        let mut waiting: BinaryHeap<_> =
            (0..ops.len()).map(|at| (ranks[at], Reverse(at))).collect();
        let mut last_times = vec![-1; ops.len()];
        for turn in 0..4 * ops.len() + 100 {
            let Some((_, Reverse(at))) = waiting.pop() else { return Some(this) };
            let earliest = this.earliest(at).max(depths[at]);
            let free = (earliest..earliest + interval).find_map(|time| this.fit(at, time));
            let placement = free.unwrap_or(Placement {
                time: earliest.max(last_times[at] + 1),
                choice: turn % ops[at].choices.len(),
            });
            let holds = &ops[at].choices[placement.choice].holds;
            let mut displaced = if free.is_none() {
                this.reservations.rivals(holds, placement.time)
            } else {
                Vec::new()
            };
            displaced.extend(graph.outward[at].iter().filter_map(|edge| {
                let time = this.placements[edge.to]?.time;
                (time < placement.time + edge.distance(interval)).then_some(edge.to)
            }));
            for other in displaced {
                if this.remove(other).is_some() {
                    waiting.push((ranks[other], Reverse(other)));
                }
            }
            this.place(at, placement);
            last_times[at] = placement.time;
        }
        None
    }

    fn earliest(&self, at: usize) -> i32 {
        let edges = self.graph.inward[at].iter();
        let times = edges
            .filter_map(|it| Some(self.placements[it.from]?.time + it.distance(self.interval)));
        times.max().unwrap_or(0)
    }

    fn latest(&self, at: usize) -> Option<i32> {
        let edges = self.graph.outward[at].iter();
        edges.filter_map(|it| Some(self.placements[it.to]?.time - it.distance(self.interval))).min()
    }

    fn fit(&self, at: usize, time: i32) -> Option<Placement> {
        let mut choices = self.ops[at].choices.iter();
        let choice = choices.position(|choice| self.reservations.fits(&choice.holds, time))?;
        Some(Placement { time, choice })
    }

    fn place(&mut self, at: usize, placement: Placement) {
        self.reservations.reserve(
            at,
            &self.ops[at].choices[placement.choice].holds,
            placement.time,
        );
        self.placements[at] = Some(placement);
    }

    fn remove(&mut self, at: usize) -> Option<Placement> {
        let placement = self.placements[at].take()?;
        self.reservations.release(
            at,
            &self.ops[at].choices[placement.choice].holds,
            placement.time,
        );
        Some(placement)
    }

    /// Moves the operations that `is_wanted` picks as near as can be to those that need them, so
    /// that their results wait less in registers.
    pub(super) fn delay(&mut self, is_wanted: impl Fn(&Op) -> bool) {
        let mut order: Vec<usize> =
            (0..self.ops.len()).filter(|&at| is_wanted(&self.ops[at])).collect();
        let end = self.placements.iter().flatten().map(|it| it.time).max().unwrap_or(0);
        for _ in 0..4 {
            order.sort_by_key(|&at| Reverse((self.placements[at].map(|it| it.time), at)));
            let mut has_moved = false;
            for &at in &order {
                let Some(old) = self.remove(at) else { continue };
                let later = old.time + 1..=self.latest(at).unwrap_or(old.time).min(end);
                let new =
                    later.rev().take(self.interval as usize).find_map(|time| self.fit(at, time));
                has_moved |= new.is_some();
                self.place(at, new.unwrap_or(old));
            }
            if !has_moved {
                break;
            }
        }
    }

    /// By operation. The first is at time 0.
    pub(super) fn placements(&self) -> Vec<Placement> {
        let all = self.placements.iter().flatten();
        let start = all.clone().map(|it| it.time).min().unwrap_or(0);
        all.map(|&it| Placement { time: it.time - start, ..it }).collect()
    }
}
