//! Checks of shared memory and semaphores. The peer is this thread, through the descriptors.

use std::fs::File;
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use aie_hal::Bytes;
use aie_hal::aql::Status;
use aie_hal::aql::command::Features;

use super::{Check, expect, expect_all, noise_bytes, status_of};
use crate::external::{ExternalMemory, Semaphore};
use crate::{Device, Error, Result};

pub(super) const CHECKS: &[Check] = &[
    Check::new("external.binary", |device| frames(device, Semaphore::binary)),
    Check::new("external.timeline", |device| frames(device, Semaphore::timeline)),
    Check::new("external.zero_copy", zero_copy),
    Check::new("external.silent_peer", silent_peer),
    Check::new("external.shrunk", shrunk),
];

const FRAME: usize = 4096;

fn file_of(memory: &ExternalMemory) -> Result<File> {
    memory.as_fd().try_clone_to_owned().map(File::from).map_err(Error::io("duplicate a descriptor"))
}

fn second_frame(file: &File) -> Result<Vec<u8>> {
    let mut frame = vec![0; FRAME];
    file.read_exact_at(&mut frame, FRAME as u64).map_err(Error::io("read shared memory"))?;
    Ok(frame)
}

/// Everything is queued first. After that, this thread touches only the descriptors.
fn frames<E>(device: &Device, semaphore: fn() -> Result<Semaphore, E>) -> Result<String>
where
    Error: From<E>,
{
    let memory = ExternalMemory::create(device, Bytes(2 * FRAME as u64))?;
    let input = memory.map::<u8>(Bytes(0), FRAME)?;
    let output = memory.map::<u8>(Bytes(FRAME as u64), FRAME)?;
    let (queue, ready, done) = (device.queue(), semaphore()?, semaphore()?);
    for frame in 1..=3 {
        queue.after([&queue.wait_semaphore(&ready, frame, device.timeout())?])?.acquire(&input)?;
        queue.copy(input.buffer(), output.buffer())?;
        queue.after([&queue.publish(&output)?])?.signal_semaphore(&done, frame)?;
    }
    let file = file_of(&memory)?;
    for frame in 1..=3 {
        let data = noise_bytes(frame, FRAME);
        file.write_all_at(&data, 0).map_err(Error::io("write shared memory"))?;
        ready.signal(frame.into())?;
        done.wait(frame.into(), device.timeout())?;
        expect_all(&format!("frame {frame}"), &second_frame(&file)?, &data)?;
    }
    Ok(format!("3 frames, {}", if input.is_zero_copy() { "zero-copy" } else { "staged" }))
}

fn zero_copy(device: &Device) -> Result<String> {
    if !device.info().has_own_memory {
        return Err(Error::Unsupported(
            "on an NPU, shared memory is staged through the pool".into(),
        ));
    }
    // A served board's window is onto the memory of its server.
    if !device.info().features.contains(Features::HOST_MEMORY)
        || !device.backend().capabilities().is_driven
    {
        return Err(Error::Unsupported("the device cannot reach this process's memory".into()));
    }
    let memory = ExternalMemory::create(device, Bytes(2 * FRAME as u64))?;
    let frame = memory.map::<u8>(Bytes(FRAME as u64), FRAME)?;
    expect("whether the buffer is zero-copy", frame.is_zero_copy(), true)?;
    device.queue().fill(frame.buffer(), 0x5A)?.wait(device.timeout())?;
    expect_all("the file", &second_frame(&file_of(&memory)?)?, &[0x5A; FRAME])?;
    Ok("a fill reached the file with nothing published".into())
}

fn silent_peer(device: &Device) -> Result<String> {
    let (queue, buffer) = (device.queue(), device.pool().zeroed::<u8>(64)?);
    let signalled = queue.wait_semaphore(&Semaphore::binary()?, 0, Duration::from_millis(20))?;
    let fill = queue.after([&signalled])?.fill(&buffer, 1)?;
    expect("the wait's status", status_of(&signalled, device)?, Status::TIMEOUT)?;
    expect("whether the fill behind it ran", status_of(&fill, device)? == Status::OK, false)?;
    Ok("the wait and the work behind it failed at the deadline".into())
}

fn shrunk(device: &Device) -> Result<String> {
    let refusal = || Error::io("set up a temporary file");
    let file = tempfile::tempfile().map_err(refusal())?;
    file.set_len(FRAME as u64).map_err(refusal())?;
    let descriptor = file.try_clone().map_err(refusal())?.into();
    let frame = ExternalMemory::import(device, descriptor, Bytes(FRAME as u64))?
        .map::<u8>(Bytes(0), FRAME)?;
    file.set_len(1).map_err(refusal())?;
    expect(
        "the status of publish",
        status_of(&device.queue().publish(&frame)?, device)?,
        Status::BAD_LENGTH,
    )?;
    expect(
        "the status of acquire",
        status_of(&device.queue().acquire(&frame)?, device)?,
        Status::BAD_LENGTH,
    )?;
    Ok("a file that shrank gave errors, and no signal".into())
}
