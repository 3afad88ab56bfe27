//! A device's memory, and the record of which operations use which bytes of it.

mod allocation;
mod damage;
mod heap;
mod spans;

pub(crate) use allocation::{Allocation, Backing, Use};
pub(crate) use damage::FailedWrite;
pub(crate) use heap::{AnyPool, Heap, Scratch};

/// Names an operation on one device. Later ones have higher numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct OpId(pub(crate) u64);
