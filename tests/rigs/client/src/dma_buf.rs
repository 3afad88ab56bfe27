//! Imports of dma-bufs from a real exporter: the DRM driver `vgem`, whose buffers are plain pages.

#![allow(unsafe_code)]

use std::fs::File;
use std::os::fd::{FromRawFd, OwnedFd};

use aie_runtime::external::ExternalMemory;
use aie_runtime::{Bytes, Device};
use anyhow::{Context, Result, ensure};
use memmap2::MmapOptions;
use rustix::fs::OFlags;
use rustix::ioctl::{Opcode, Updater, ioctl, opcode};

use crate::TIMEOUT;

const BYTES: usize = 8192;

/// `drm_mode_create_dumb`: height, width, bits per pixel, flags, handle, pitch and a 64-bit size.
type CreateDumb = [u32; 8];
/// `drm_prime_handle`: handle, flags and descriptor.
type PrimeHandle = [u32; 3];
const CREATE_DUMB: Opcode = opcode::read_write::<CreateDumb>(b'd', 0xB2);
const HANDLE_TO_FD: Opcode = opcode::read_write::<PrimeHandle>(b'd', 0x2D);

/// A new buffer. Its first export decides whether it can ever be written.
fn export(card: &File, access: OFlags) -> Result<OwnedFd> {
    let mut dumb = [1, BYTES as u32 / 4, 32, 0, 0, 0, 0, 0];
    // SAFETY: the request takes that structure.
    unsafe { ioctl(card, Updater::<CREATE_DUMB, CreateDumb>::new(&mut dumb)) }?;
    let mut prime = [dumb[4], (access | OFlags::CLOEXEC).bits(), 0];
    // SAFETY: so does this one, and it makes a descriptor that nothing else owns.
    unsafe {
        ioctl(card, Updater::<HANDLE_TO_FD, PrimeHandle>::new(&mut prime))?;
        Ok(OwnedFd::from_raw_fd(prime[2] as i32))
    }
}

pub(crate) fn check(device: &Device) -> Result<()> {
    let card = File::options().read(true).write(true).open("/dev/dri/card0");
    let (card, size) = (card.context("cannot open vgem")?, Bytes(BYTES as u64));

    let writable = export(&card, OFlags::RDWR)?;
    // SAFETY: each party waits for the other before it touches the buffer.
    let mut peer = unsafe { MmapOptions::new().len(BYTES).map_mut(&writable) }?;
    peer.iter_mut().zip(0..).for_each(|(byte, n): (_, u32)| *byte = (n % 251) as u8);
    let shared = ExternalMemory::import(device, writable, size)?.map::<u8>(Bytes(0), BYTES)?;
    ensure!(shared.buffer().to_vec()? == *peer, "the peer's bytes did not arrive");
    device.queue().fill(shared.buffer(), 7)?;
    device.queue().publish(&shared)?.wait(TIMEOUT)?;
    ensure!(*peer == [7; BYTES], "the device's bytes did not reach the peer");
    println!("{BYTES} bytes went each way through a writable dma-buf");

    let memory = ExternalMemory::import(device, export(&card, OFlags::RDONLY)?, size)?;
    let shared = memory.map::<u8>(Bytes(0), BYTES)?;
    device.queue().fill(shared.buffer(), 7)?;
    let published = device.queue().publish(&shared).and_then(|event| event.wait(TIMEOUT));
    let refusal = published.err().context("a read-only dma-buf was written")?.to_string();
    ensure!(refusal.contains("read-only"), "the refusal does not say why: {refusal}");
    device.queue().acquire(&shared)?.wait(TIMEOUT)?;
    ensure!(shared.buffer().to_vec()? == [0; BYTES], "the read-only dma-buf was not read");
    println!("a read-only dma-buf was read, and not written: {refusal}");
    Ok(())
}
