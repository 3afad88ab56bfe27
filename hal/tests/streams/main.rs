//! Transactions, access patterns and storage batches, through the public API.

mod control;
#[cfg(feature = "hsa")]
mod hsa;
mod pattern;
mod pattern_tasks;
mod storage;
mod txn;
mod txn_samples;
