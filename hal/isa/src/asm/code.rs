//! Lays bundles down, with the no-ops and alignment that the pipeline needs.

use super::hazards::Hazards;
use crate::check::{ALIGNMENT, Level};
use crate::set::{InstructionSet, Limits};
use crate::table::{DELAY_SLOTS, Table, Value};
use crate::{Bundle, Generation};

/// Compiled code aligns every jump target, return address and loop end to this.
pub(super) const TARGET_ALIGNMENT: usize = ALIGNMENT as usize;

pub(super) struct Code {
    pub(super) bytes: Vec<u8>,
    hazards: Hazards,
    /// A no-op of each size, shortest first.
    nops: Vec<Bundle>,
    limits: &'static Limits,
    /// The last write of a loop register, and the last branch.
    last_loop_write: Option<Mark>,
    last_branch: Option<Mark>,
}

/// A bundle's address, and the cycle in which it issues.
#[derive(Clone, Copy)]
pub(super) struct Mark {
    pub(super) address: usize,
    cycle: i64,
}

/// Whether `bundle` writes one of the registers called `names`.
pub(super) fn writes(bundle: &Bundle, names: &[&str]) -> bool {
    bundle.operations().iter().flat_map(|operation| operation.operands()).any(|(operand, value)| {
        operand.stages.write.is_some()
            && matches!(value, Value::Register(register) if names.contains(&register.name))
    })
}

impl Code {
    pub(super) fn new(isa: Generation) -> Self {
        let mut nops: Vec<_> = (2..=TARGET_ALIGNMENT)
            .step_by(2)
            .filter_map(|bytes| Some(Bundle::pack(Table::of(isa), &[], bytes)?.0))
            .collect();
        nops.dedup_by_key(|nop| nop.size());
        let (hazards, limits) =
            (Hazards::new(isa), InstructionSet::of(isa).limits(Level::Documented));
        Self { bytes: Vec::new(), hazards, nops, limits, last_loop_write: None, last_branch: None }
    }

    /// Where the next bundle goes.
    pub(super) fn mark(&self) -> Mark {
        Mark { address: self.bytes.len(), cycle: self.hazards.now() }
    }

    /// Appends `bundle` as it is, and gives its address.
    pub(super) fn push(&mut self, bundle: &Bundle) -> usize {
        let address = self.bytes.len();
        if writes(bundle, &["lc", "ls", "le"]) {
            self.last_loop_write = Some(self.mark());
        }
        if bundle.operations().iter().any(|operation| operation.row.is_branch()) {
            self.last_branch = Some(self.mark());
        }
        self.bytes.extend(bundle.bytes());
        self.hazards.issue(bundle);
        address
    }

    /// Appends the longest no-op of at most `bytes`.
    pub(super) fn nop(&mut self, bytes: usize) {
        if let Some(nop) = self.nops.iter().rfind(|nop| nop.size() <= bytes).cloned() {
            self.push(&nop);
        }
    }

    pub(super) fn idle(&mut self, cycles: i64) {
        (0..cycles).for_each(|_| self.nop(2));
    }

    pub(super) fn align(&mut self, alignment: usize) {
        let end = self.bytes.len().next_multiple_of(alignment);
        while self.bytes.len() < end {
            self.nop(end - self.bytes.len());
        }
    }

    /// Waits for everything in flight.
    pub(super) fn settle(&mut self) {
        self.idle(self.hazards.wait_to_settle());
    }

    /// Makes the next address one that code can reach from anywhere.
    pub(super) fn prepare_target(&mut self) {
        self.settle();
        self.align(TARGET_ALIGNMENT);
    }

    /// Appends `bundle` so that it acts as if it ran alone, and gives its address.
    pub(super) fn schedule(&mut self, bundle: &Bundle) -> Result<usize, &'static str> {
        let rows = || bundle.operations().iter().map(|operation| operation.row);
        match rows().filter(|row| row.is_branch()).count() {
            0 => {
                self.idle(self.hazards.wait_for(bundle, 0));
                return Ok(self.push(bundle));
            }
            1 => {}
            _ => return Err("a bundle can hold only one branch"),
        }
        // The target assumes that nothing is in flight.
        let delay = i64::from(DELAY_SLOTS);
        self.idle(self.hazards.wait_for(bundle, self.hazards.wait_to_settle() - delay - 1));
        let address = self.push(bundle);
        if self.hazards.wait_to_settle() > delay {
            return Err("a result of this bundle comes after its branch: give it its own line");
        }
        if rows().any(|row| row.is_call()) {
            self.idle_until_aligned(DELAY_SLOTS);
        } else {
            self.idle(delay);
        }
        Ok(address)
    }

    /// How many full-size no-ops must come between the marks that `counts` and a loop that ends at `end`.
    fn shortfall(&self, end: Mark, counts: impl Fn(&Mark) -> bool) -> usize {
        let lines = |from: Mark, least: u32| {
            (from.address + least as usize).saturating_sub(end.address).div_ceil(TARGET_ALIGNMENT)
        };
        let Limits {
            loop_set_up_bytes: [bytes, ..], loop_set_up_bundles, branch_to_loop_end, ..
        } = *self.limits;
        let set_up = self.last_loop_write.filter(&counts).map_or(0, |write| {
            let cycles = write.cycle + loop_set_up_bundles - end.cycle;
            lines(write, bytes).max(cycles.try_into().unwrap_or(0))
        });
        set_up.max(
            self.last_branch.filter(&counts).map_or(0, |branch| lines(branch, branch_to_loop_end)),
        )
    }

    /// Ends the loop whose body began at `start`, and gives how far the body has moved.
    ///
    /// The end must lie well after the loop's set-up and after any branch. No-ops for that go in
    /// front of the body where they can, since there they run only once. They fill a multiple of
    /// `alignment`, which keeps the body's.
    pub(super) fn end_loop(&mut self, start: Mark, alignment: usize) -> usize {
        self.prepare_target();
        let in_body = |mark: &Mark| mark.address >= start.address;
        (0..self.shortfall(self.mark(), in_body)).for_each(|_| self.nop(TARGET_ALIGNMENT));
        // A branch can skip part of the body, so then none of it counts towards the distance.
        let end = if self.last_branch.is_some_and(|it| in_body(&it)) { start } else { self.mark() };
        let moved = (self.shortfall(end, |mark| !in_body(mark)) * TARGET_ALIGNMENT)
            .next_multiple_of(alignment);
        // Compiled code, too, ends a loop with a bundle of full size.
        self.nop(TARGET_ALIGNMENT);
        let nop = self.bytes[self.bytes.len() - TARGET_ALIGNMENT..].to_vec();
        self.bytes.splice(start.address..start.address, nop.repeat(moved / TARGET_ALIGNMENT));
        for mark in [&mut self.last_loop_write, &mut self.last_branch].into_iter().flatten() {
            mark.address += if in_body(mark) { moved } else { 0 };
        }
        moved
    }

    /// Appends exactly `count` no-ops, two or more, that end on a target's alignment.
    fn idle_until_aligned(&mut self, count: u32) {
        self.idle(i64::from(count) - 2);
        let sizes = || self.nops.iter().map(Bundle::size);
        let pair = sizes()
            .flat_map(|first| sizes().map(move |second| [first, second]))
            .filter(|[a, b]| (self.bytes.len() + a + b).is_multiple_of(TARGET_ALIGNMENT))
            .min_by_key(|[a, b]| a + b);
        pair.into_iter().flatten().for_each(|bytes| self.nop(bytes));
    }
}
