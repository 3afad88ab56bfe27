//! How far apart the operations of a loop must be, within a round and from one round to the next.

use rustc_hash::FxHashMap as HashMap;

use super::op::{Op, Use, may_conflict};
use crate::machine::Reg;

/// The operation `to`, `rounds` later, issues at least `cycles` after `from`. That may be negative.
#[derive(Clone, Copy, Debug)]
pub(super) struct Edge {
    pub(super) from: usize,
    pub(super) to: usize,
    pub(super) cycles: i32,
    pub(super) rounds: i32,
}

impl Edge {
    /// The least distance in the schedule of one round, if rounds start every `interval` cycles.
    pub(super) fn distance(&self, interval: i32) -> i32 {
        self.cycles - interval * self.rounds
    }
}

pub(super) struct Graph {
    /// By operation.
    pub(super) inward: Vec<Vec<Edge>>,
    pub(super) outward: Vec<Vec<Edge>>,
}

/// The least distance that two uses of one register ask for.
fn distance(earlier: &Use, later: &Use) -> Option<i32> {
    let bypass = i32::from(earlier.is_bypassed && later.is_bypassed);
    let gap = |first: Option<i32>, second: Option<i32>, more| Some(first? - second? + more);
    let gaps = [
        gap(earlier.write, later.read, 1 - bypass),
        gap(earlier.write, later.write, 1),
        gap(earlier.read, later.write, bypass),
    ];
    gaps.into_iter().flatten().max()
}

/// The edges between the loads and stores among `ops`, and how many rounds they let overlap.
pub(super) fn memory_edges(ops: &[Op]) -> (Vec<Edge>, i32) {
    // Past this many rounds a conflict is assumed, which is as many as ever overlap.
    let horizon = if ops.len() > 64 { 4 } else { 24 };
    let accesses: Vec<_> =
        ops.iter().enumerate().filter_map(|(at, op)| Some((at, op.memory?))).collect();
    // A limit on the overlap can stand for those assumed conflicts, whose number is a square.
    let (mut edges, is_limited) = (Vec::new(), accesses.len() > 128);
    for &(from, (earlier, [_, last])) in &accesses {
        for &(to, (later, [first, _])) in &accesses {
            if earlier.buffer == later.buffer && (earlier.is_store || later.is_store) {
                let mut rounds = i32::from(to <= from)..horizon;
                let rounds = rounds.find(|&rounds| may_conflict(&earlier, &later, rounds));
                let rounds = rounds.or((!is_limited).then_some(horizon));
                let cycles = last - first + 1;
                edges.extend(rounds.map(|rounds| Edge { from, to, cycles, rounds }));
            }
        }
    }
    (edges, if is_limited { horizon - 1 } else { i32::MAX })
}

impl Graph {
    /// Values for which `is_free` holds count as if each had a register of its own.
    pub(super) fn new(ops: &[Op], memory: &[Edge], is_free: impl Fn(Reg) -> bool) -> Self {
        // By owner and unit.
        let mut histories: HashMap<_, Vec<(usize, &Use)>> = HashMap::default();
        for (at, op) in ops.iter().enumerate() {
            // An operation reads before it writes.
            let (writes, reads): (Vec<_>, Vec<_>) =
                op.uses.iter().partition(|it| it.write.is_some());
            for operand in reads.into_iter().chain(writes) {
                let owner = operand.part.map(|part| part.reg).filter(|&reg| is_free(reg));
                for unit in operand.units.clone() {
                    histories.entry((owner, unit)).or_default().push((at, operand));
                }
            }
        }
        let mut edges = memory.to_vec();
        for history in histories.values() {
            for write in (0..history.len()).filter(|&it| history[it].1.write.is_some()) {
                // Each write follows the reads since the last, and precedes those up to the next.
                let len = history.len();
                let mut link = |earlier: usize, later: usize| {
                    let ((from, first), (to, second)) =
                        (history[earlier % len], history[later % len]);
                    let rounds = (later / len - earlier / len) as i32;
                    let cycles = distance(first, second).filter(|_| from != to || rounds > 0);
                    edges.extend(cycles.map(|cycles| Edge { from, to, cycles, rounds }));
                };
                let is_write = |it: &usize| history[it % len].1.write.is_some();
                let next = (write + 1..).find(is_write).unwrap_or(write + len);
                for between in write + 1..next {
                    link(write, between);
                    link(between, next);
                }
                link(write, next);
            }
        }
        edges.sort_unstable_by_key(|it| (it.from, it.to, it.rounds, -it.cycles));
        edges.dedup_by_key(|it| (it.from, it.to, it.rounds));
        let (mut inward, mut outward) = (vec![Vec::new(); ops.len()], vec![Vec::new(); ops.len()]);
        for edge in edges {
            inward[edge.to].push(edge);
            outward[edge.from].push(edge);
        }
        Self { inward, outward }
    }

    /// The earliest cycle of each operation, unless a chain of results is too long for `interval`.
    pub(super) fn depths(&self, interval: i32) -> Option<Vec<i32>> {
        longest_paths(&self.inward, 0..self.inward.len(), |edge| {
            (edge.from, edge.distance(interval))
        })
    }

    /// How many cycles must follow each operation.
    pub(super) fn heights(&self, interval: i32) -> Option<Vec<i32>> {
        let order = (0..self.outward.len()).rev();
        longest_paths(&self.outward, order, |edge| (edge.to, edge.distance(interval)))
    }

    /// The least interval from `least` up that chains of results allow.
    pub(super) fn least_interval(&self, least: i32) -> i32 {
        let (mut low, mut high) = (least, least);
        while self.depths(high).is_none() {
            (low, high) = (high + 1, 2 * high);
        }
        while low < high {
            let middle = low.midpoint(high);
            if self.depths(middle).is_some() { high = middle } else { low = middle + 1 }
        }
        high
    }
}

fn longest_paths(
    edges: &[Vec<Edge>],
    order: impl Iterator<Item = usize> + Clone,
    step: impl Fn(&Edge) -> (usize, i32),
) -> Option<Vec<i32>> {
    /// Each pass follows a path through one more round. One that goes on longer is taken for a cycle.
    const PASSES: usize = 12;
    let mut lengths = vec![0; edges.len()];
    for _ in 0..PASSES {
        let mut has_grown = false;
        for at in order.clone() {
            for (other, distance) in edges[at].iter().map(&step) {
                if lengths[other] + distance > lengths[at] {
                    (lengths[at], has_grown) = (lengths[other] + distance, true);
                }
            }
        }
        if !has_grown {
            return Some(lengths);
        }
    }
    None
}
