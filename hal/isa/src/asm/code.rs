//! Lays bundles down, with the no-ops and alignment that the pipeline needs.

use super::hazards::Hazards;
use crate::table::{DELAY_SLOTS, Table};
use crate::{Bundle, Generation};

/// Compiled code aligns every jump target, return address and loop end to this.
pub(super) const TARGET_ALIGNMENT: usize = 16;

pub(super) struct Code {
    pub(super) bytes: Vec<u8>,
    hazards: Hazards,
    /// A no-op of each size, shortest first.
    nops: Vec<Bundle>,
}

impl Code {
    pub(super) fn new(isa: Generation) -> Self {
        let mut nops: Vec<_> = (2..=TARGET_ALIGNMENT)
            .step_by(2)
            .filter_map(|bytes| Some(Bundle::pack(Table::of(isa), &[], bytes)?.0))
            .collect();
        nops.dedup_by_key(|nop| nop.size());
        Self { bytes: Vec::new(), hazards: Hazards::new(isa), nops }
    }

    pub(super) fn cycle(&self) -> i64 {
        self.hazards.now()
    }

    /// Appends `bundle` as it is, and gives its address.
    pub(super) fn push(&mut self, bundle: &Bundle) -> usize {
        let address = self.bytes.len();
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
        self.idle(self.hazards.wait_for(bundle));
        let rows = || bundle.operations().iter().map(|operation| operation.row);
        match rows().filter(|row| row.is_branch()).count() {
            0 => return Ok(self.push(bundle)),
            1 => {}
            _ => return Err("a bundle can hold only one branch"),
        }
        // The target assumes that nothing is in flight.
        let delay = i64::from(DELAY_SLOTS);
        self.idle(self.hazards.wait_to_settle() - delay - 1);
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
