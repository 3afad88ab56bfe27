//! Measures 4 KiB random reads from a cached file, and prints how many it makes each second.
//!
//! ```text
//! cargo run --release --example random_reads direct|relay|pread ROUNDS
//! ```
//!
//! A round is 16,384 reads: 16 batches that each fill the payload, or as many `pread` calls.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

use aie_runtime::Device;
use aie_runtime::storage::{Batch, Mode, Request, Storage, StorageOptions};
use anyhow::{Result, bail, ensure};

const BLOCK: usize = 4096;
const FILE_BLOCKS: u64 = 8192;
const READS: usize = 16_384;
/// Small enough for the usual limit of 8 MiB on locked memory.
const PAYLOAD_BLOCKS: usize = 1024;

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [method, rounds] = &arguments[..] else {
        bail!("usage: random_reads direct|relay|pread ROUNDS")
    };
    let rounds: u32 = rounds.parse()?;
    let elapsed = match method.as_str() {
        "direct" => with_storage(Mode::Direct, rounds)?,
        "relay" => with_storage(Mode::Relay, rounds)?,
        "pread" => with_pread(rounds)?,
        other => bail!("`{other}` is not direct, relay or pread"),
    };
    println!("{:.0}", READS as f64 * f64::from(rounds) / elapsed.as_secs_f64());
    Ok(())
}

/// A file whose every block is full of its own number.
fn numbered_file() -> Result<File> {
    let mut file = BufWriter::with_capacity(1 << 20, tempfile::tempfile()?);
    for block in 0..FILE_BLOCKS {
        file.write_all(&block.to_le_bytes().repeat(BLOCK / 8))?;
    }
    Ok(file.into_inner()?)
}

/// For each read, the block of the file and the block of the payload.
fn reads() -> impl Iterator<Item = (u64, usize)> {
    let scatter =
        |n: usize| ((n as u64 + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32) % FILE_BLOCKS;
    (0..READS).map(move |n| (scatter(n), n % PAYLOAD_BLOCKS))
}

/// Each block must hold the last one that was aimed at it.
fn verify(payload: &[u8]) -> Result<()> {
    for (block, slot) in reads().skip(READS - PAYLOAD_BLOCKS) {
        ensure!(payload[slot * BLOCK..][..8] == block.to_le_bytes(), "slot {slot} is wrong");
    }
    Ok(())
}

fn with_pread(rounds: u32) -> Result<Duration> {
    let (file, mut payload) = (numbered_file()?, vec![1; PAYLOAD_BLOCKS * BLOCK]);
    let started = Instant::now();
    for (block, slot) in (0..rounds).flat_map(|_| reads()) {
        file.read_exact_at(&mut payload[slot * BLOCK..][..BLOCK], block * BLOCK as u64)?;
    }
    let elapsed = started.elapsed();
    verify(&payload).map(|()| elapsed)
}

fn with_storage(mode: Mode, rounds: u32) -> Result<Duration> {
    let device = Device::open("virtual:vck5000,host-window")?;
    let mut options = StorageOptions::default();
    options.mode = Some(mode);
    let storage = Storage::open_with(&device, [numbered_file()?], PAYLOAD_BLOCKS * BLOCK, options)?;
    let request =
        |(block, slot)| Request::read(0, block * BLOCK as u64, (slot * BLOCK) as u64, BLOCK as u32);
    let finish = |batches: Vec<Batch>| {
        batches.iter().try_for_each(|batch| batch.wait(device.timeout()).map(drop))
    };

    let (started, mut running) = (Instant::now(), Vec::new());
    for _ in 0..rounds {
        // Queue the next round before waiting, so that the ring does not stand idle between them.
        let requests: Vec<_> = reads().map(request).collect();
        let batches = requests.chunks(PAYLOAD_BLOCKS);
        let next = batches.map(|batch| storage.submit_exact(&device.queue(), batch));
        finish(std::mem::replace(&mut running, next.collect::<Result<_, _>>()?))?;
    }
    finish(running)?;
    let elapsed = started.elapsed();
    verify(&storage.payload().to_vec()?).map(|()| elapsed)
}
