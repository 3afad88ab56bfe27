//! Other orders in which units can take their turns.

use super::fabric::{Fabric, Unit};

/// A seeded source of choices: SplitMix64.
pub(crate) struct Order(u64);

impl Order {
    pub(crate) fn new(seed: u64) -> Self {
        Self(seed)
    }

    fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
        ((mixed ^ mixed >> 31) % limit.max(1) as u64) as usize
    }
}

impl Fabric {
    #[inline(never)]
    pub(super) fn any_ready(&mut self) -> Option<Unit> {
        let choice = self.order.as_mut()?.below(self.ready.queue.len());
        self.ready.queue.swap_remove_back(choice)
    }

    /// The length of a turn or a burst: `most`, or with a seed any power of two up to that.
    #[inline]
    pub(super) fn share(&mut self, most: u32) -> u32 {
        self.order.as_mut().map_or(most, |order| most >> order.below(most.ilog2() as usize + 1))
    }
}
