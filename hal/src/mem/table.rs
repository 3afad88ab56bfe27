//! Where a pool keeps its records, since they may not lie in the memory that they describe.

// `Record` and `Records` are public in name only, which seals `Table`.
#![allow(unreachable_pub)]

/// One stretch of a pool, free or in use. Links are indices into the table.
#[derive(Clone, Copy, Debug)]
pub struct Record {
    pub(super) start: u64,
    pub(super) len: u64,
    pub(super) free: bool,
    /// The neighbours in memory.
    pub(super) below: u32,
    pub(super) above: u32,
    /// The neighbours in a free list, or in the list of spare records.
    pub(super) previous: u32,
    pub(super) next: u32,
}

pub trait Records: Default + core::ops::DerefMut<Target = [Record]> {
    /// Appends a record, unless the table is full.
    fn append(&mut self, record: Record) -> Option<()>;
}

/// Storage for a [`MappedPool`](super::MappedPool)'s records: one per allocation and one per gap.
pub trait Table {
    #[doc(hidden)]
    type Records: Records + core::fmt::Debug;
}

/// Room for `N` records of 40 bytes. `2 * n + 1` always suffice for `n` allocations.
#[derive(Debug)]
pub struct FixedTable<const N: usize>;

impl<const N: usize> Table for FixedTable<N> {
    type Records = heapless::Vec<Record, N>;
}

impl<const N: usize> Records for heapless::Vec<Record, N> {
    fn append(&mut self, record: Record) -> Option<()> {
        self.push(record).ok()
    }
}

/// Records on the host's own heap, as many as are needed.
#[cfg(any(test, feature = "std"))]
#[derive(Debug)]
pub struct GrowingTable;

#[cfg(any(test, feature = "std"))]
impl Table for GrowingTable {
    type Records = std::vec::Vec<Record>;
}

#[cfg(any(test, feature = "std"))]
impl Records for std::vec::Vec<Record> {
    fn append(&mut self, record: Record) -> Option<()> {
        self.try_reserve(1).ok().map(|()| self.push(record))
    }
}
