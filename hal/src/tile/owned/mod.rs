//! Ownership of columns, descriptors, locks and channels, and transfers that own their buffers.

mod pool;
mod resources;
mod transfer;

pub use pool::{Holders, Owned, TilePool};
pub use resources::{Partition, Resources};
pub use transfer::{DmaBuffer, Refused, Transfers};
