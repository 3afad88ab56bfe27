//! Seeded abuse of the whole stack: brief here, and at full size under `cargo xtask soak`.

mod crowd;
mod limits;
mod mixes;
mod noise;
mod outages;

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

/// `full` if `AIE_SOAK` is set, and otherwise `quick`.
fn size<T>(quick: T, full: T) -> T {
    if std::env::var_os("AIE_SOAK").is_some() { full } else { quick }
}

struct Random(TestRng);

impl Random {
    /// One of the streams of the seed in `AIE_SEED`, which is 0 if unset.
    fn new(stream: u64) -> Self {
        let seed: u64 = std::env::var("AIE_SEED").map_or(0, |seed| seed.parse().unwrap());
        let key = [seed, stream, 0, 0].map(u64::to_le_bytes);
        Self(TestRng::from_seed(RngAlgorithm::ChaCha, key.as_flattened()))
    }

    fn word(&mut self) -> u64 {
        self.0.next_u64()
    }

    fn below(&mut self, limit: usize) -> usize {
        (self.word() % limit as u64) as usize
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    fn bytes(&mut self, len: usize) -> Vec<u8> {
        let mut bytes = vec![0; len];
        self.0.fill_bytes(&mut bytes);
        bytes
    }
}
