//! What the examples share.

use std::hash::{BuildHasher, RandomState};

/// `len` bytes that differ on every run, so that no result can pass by being left over.
pub fn random_bytes(len: usize) -> Vec<u8> {
    let keys = RandomState::new();
    (0u64..).flat_map(|n| keys.hash_one(n).to_le_bytes()).take(len).collect()
}
