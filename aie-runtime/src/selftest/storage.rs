//! Checks of device-driven file I/O, on temporary files and in whichever mode the device has.

use std::fs::File;
use std::os::unix::fs::FileExt;

use aie_hal::{Bytes, Col};
use zerocopy::IntoBytes;

use super::{Check, expect, expect_all, noise};
use crate::storage::{Request, Storage, StorageOptions};
use crate::{Device, Error, Program, Result};

pub(super) const CHECKS: &[Check] = &[
    Check::new("storage.batch", batch),
    Check::new("storage.results", results),
    Check::new("storage.pipeline", pipeline),
];

const RING: u32 = 8;

/// A storage whose file 0 holds `data`, and its file 1, which is empty.
fn open(device: &Device, data: &[u8]) -> Result<(Storage, File)> {
    let create = || {
        let (input, output) = (tempfile::tempfile()?, tempfile::tempfile()?);
        input.write_all_at(data, 0)?;
        std::io::Result::Ok(([input, output.try_clone()?], output))
    };
    let (files, output) = create().map_err(Error::io("make a temporary file"))?;
    let options = StorageOptions { ring_entries: RING, ..StorageOptions::default() };
    Ok((Storage::open_with(device, files, 2 * data.len(), options)?, output))
}

/// Flushes, and fails the check unless `output` then holds `data`.
fn expect_written(device: &Device, storage: &Storage, output: File, data: &[u8]) -> Result<()> {
    storage.flush(&device.queue())?.wait(device.timeout())?;
    let mut written = Vec::new();
    std::io::Read::read_to_end(&mut &output, &mut written).map_err(Error::io("read the output"))?;
    expect_all("the output file", &written, data)
}

fn batch(device: &Device) -> Result<String> {
    const PIECE: u32 = 32;
    let (count, words) = (10 * RING, noise(7, (10 * RING * PIECE / 4) as usize));
    let data = words.as_bytes();
    let (storage, output) = open(device, data)?;
    let at = |n: u32| u64::from(n * PIECE);
    let reads: Vec<_> =
        (0..count).map(|n| Request::read(0, at(count - 1 - n), at(n), PIECE)).collect();
    let writes: Vec<_> =
        (0..count).map(|n| Request::write(1, at(count - 1 - n), at(n), PIECE)).collect();
    for requests in [reads, writes] {
        storage.submit_exact(&device.queue(), &requests)?.wait(device.timeout())?;
    }
    let reversed: Vec<u8> = data.rchunks(PIECE as usize).flatten().copied().collect();
    expect_all("the payload", &storage.payload().slice(..data.len())?.to_vec()?, &reversed)?;
    expect_written(device, &storage, output, data)?;
    Ok(format!(
        "{count} reads and {count} writes through a ring of {RING}, in {} mode",
        storage.mode()
    ))
}

fn results(device: &Device) -> Result<String> {
    let (storage, _) = open(device, b"abcdefgh")?;
    let requests = [Request::read(0, 5, 0, 8), Request::read(0, 8, 8, 8)];
    let results = storage.submit(&device.queue(), &requests)?.wait(device.timeout())?;
    let counts: Vec<_> = results.into_iter().map(Result::ok).collect();
    expect_all("the byte counts", &counts, &[Some(3), Some(0)])?;
    expect_all("the payload", &storage.payload().slice(..5)?.to_vec()?, b"fgh\0\0")?;
    let exact = storage.submit_exact(&device.queue(), &requests)?.wait(device.timeout());
    expect("whether an exact batch failed", matches!(exact, Err(Error::Failed { .. })), true)?;
    Ok("a short read and the end of the file are reported".into())
}

fn pipeline(device: &Device) -> Result<String> {
    let words = noise(8, 1024);
    let (data, len) = (words.as_bytes(), size_of_val(&words[..]));
    let (storage, output) = open(device, data)?;
    let design = device.load(&Program::pass_through(Col(2), 1, Bytes(1024))?)?;
    let (queue, payload) = (device.queue(), storage.payload());
    storage.submit_exact(&queue, &[Request::read(0, 0, 0, len as u32)])?;
    let job = design.submit([
        payload.slice(..len)?.to(design.port("in")?),
        payload.slice(len..)?.from(design.port("out")?),
    ])?;
    storage.submit_exact(&queue, &[Request::write(1, 0, len as u64, len as u32)])?;
    job.wait(device.timeout())?;
    expect_written(device, &storage, output, data)?;
    Ok(format!("{len} bytes from a file through a tile to a file, in {} mode", storage.mode()))
}
