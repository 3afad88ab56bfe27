//! Fields at fixed offsets of BRAM, slots and signals.

use aie_hal::mem::{Scalar, View};

/// Access that cannot fail on a board that keeps its contract. On one whose memory is too short or
/// misaligned, loads give zero and stores are dropped.
pub(crate) trait Fields {
    fn get<T: Scalar + Default>(&self, offset: usize) -> T;
    fn set<T: Scalar>(&self, offset: usize, value: T);
}

impl Fields for View<'_> {
    #[inline(always)]
    fn get<T: Scalar + Default>(&self, offset: usize) -> T {
        self.load(offset).unwrap_or_default()
    }

    #[inline(always)]
    fn set<T: Scalar>(&self, offset: usize, value: T) {
        let _ = self.store(offset, value);
    }
}

/// Offsets in a ring slot.
pub(crate) mod slot {
    pub(crate) const RETURN: usize = 8;
    pub(crate) const COMPLETION: usize = 56;

    pub(crate) const fn arg(n: usize) -> usize {
        16 + 8 * n
    }
}
