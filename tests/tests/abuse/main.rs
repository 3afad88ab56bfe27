//! Seeded abuse of the whole stack: brief here, and at full size under `cargo xtask soak`.
//!
//! | Module | Does | Must hold |
//! |---|---|---|
//! | `crowd` | eight threads send a million mixed packets over seven queues | none is lost, repeated or given another's reply; the pool ends as it began |
//! | `mixes` | a million random writes by name, whole and split jobs, work in place, cancels, timeouts and reloads, on both firmwares, a served board and an NPU | each job gives what a sequential reference gives, or an error; there is no error until something is made to fail |
//! | `noise` | random packets, transaction streams, register writes and core programs | no panic or hang; after a reset, designs in the same columns work |
//! | `outages` | the server is killed, frozen or replaced, the BARs turn to all ones, or the client is killed | an error, never stale data; the next client works |
//! | `limits` | oversized requests; buffers, allocations, jobs, graphs and files of ten times the size | a refusal allocates under 1 MiB; the host's allocations grow in step with the job |
//!
//! The seed fixes every choice, but not how threads and processes are scheduled.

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
