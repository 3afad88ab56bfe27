//! What the cross-crate tests share: the built programs, a served board and outside data.

mod graphs;
mod jobs;
mod programs;
mod scaled;
mod server;
mod serving_thread;

use std::path::{Path, PathBuf};

pub use graphs::{COPY, Loaded};
pub use jobs::{
    LONG, Loop, OBJECT, SHORT, assert_mentions, on_both_firmwares, on_every_board, on_every_device,
};
pub use programs::{aie, example, succeed};
pub use scaled::{Prepare, SCALED_JOBS};
pub use server::Server;
pub use serving_thread::ServingThread;

/// A file of the reference data that lies beside the workspace, in `../shared`.
///
/// Without it the test says that it is skipped; in CI that is a failure.
pub fn shared(path: &str) -> Option<PathBuf> {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared").join(path);
    assert!(file.exists() || std::env::var_os("CI").is_none(), "CI needs {}", file.display());
    present(Some(file), &format!("../shared/{path} is absent"))
}

/// A file of the folder of compiled designs that `AIE_CORPUS` names. Without it the test says that
/// it is skipped.
pub fn corpus(path: &str) -> Option<PathBuf> {
    let file = std::env::var_os("AIE_CORPUS").map(|folder| Path::new(&folder).join(path));
    present(file, &format!("AIE_CORPUS names no folder with {path}"))
}

fn present(file: Option<PathBuf>, reason: &str) -> Option<PathBuf> {
    let file = file.filter(|file| file.exists());
    if file.is_none() {
        // Not `eprintln!`, which the harness hides for a test that passes.
        let line =
            format!("skipped {}: {reason}\n", std::thread::current().name().unwrap_or("a test"));
        std::io::Write::write_all(&mut std::io::stderr(), line.as_bytes()).expect("stderr is open");
    }
    file
}

/// The bytes that hexadecimal `text` spells, whatever lies between its digits.
pub fn from_hex(text: &str) -> Vec<u8> {
    let digits: Vec<u32> = text.chars().filter_map(|digit| digit.to_digit(16)).collect();
    digits.chunks(2).map(|pair| (pair[0] << 4 | pair[1]) as u8).collect()
}

/// `len` words that look random and depend on `seed`.
pub fn words(seed: u64, len: usize) -> Vec<u32> {
    use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
    let hasher = BuildHasherDefault::<DefaultHasher>::new();
    (0..len).map(|n| hasher.hash_one((seed, n)) as u32).collect()
}

/// Compiles and runs the code in the manual.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../data/saved/0.1.0/manual.md")]
    struct Released;
    #[doc = include_str!("../../README.md")]
    struct Readme;
    #[doc = include_str!("../../docs/cores.md")]
    struct Cores;
    #[doc = include_str!("../../docs/data.md")]
    struct Data;
    #[doc = include_str!("../../docs/debugging.md")]
    struct Debugging;
    #[doc = include_str!("../../docs/graphs.md")]
    struct Graphs;
    #[doc = include_str!("../../docs/kernels.md")]
    struct Kernels;
    #[doc = include_str!("../../docs/migrating.md")]
    struct Migrating;
    #[doc = include_str!("../../docs/programs.md")]
    struct Programs;
    #[doc = include_str!("../../docs/runtime.md")]
    struct Runtime;
    #[doc = include_str!("../../docs/testing.md")]
    struct Testing;
    #[doc = include_str!("../../docs/tile-hal.md")]
    struct TileHal;
    #[doc = include_str!("../../docs/tutorials.md")]
    struct Tutorials;
}
