//! Transactions, access patterns and storage batches, through the public API.

mod control;
mod pattern;
mod txn;
mod txn_samples;
