//! Checks of both BARs, the pool and address translation.

use aie_hal::aql::Status;
use aie_hal::aql::command::Features;
use aie_hal::{Bytes, HostAddr};

use super::{Check, expect, expect_all, needs_packets, noise};
use crate::{Device, Error, Result};

pub(super) const CHECKS: &[Check] = &[
    Check::new("memory.dram.data", dram_data),
    Check::new("memory.dram.address", dram_address),
    Check::new("memory.bram", bram_patterns),
    Check::new("memory.pool", pool),
    Check::new("translate.interior", translate_interior),
    Check::new("translate.outside", translate_outside),
];

/// Walking ones and zeros find stuck data lines; noise and its inverse find stuck cells.
fn patterns(words: usize) -> [Vec<u32>; 4] {
    let walking: Vec<u32> = (0..words).map(|n| 1 << (n % 32)).collect();
    let inverse = |words: &[u32]| words.iter().map(|word| !word).collect();
    [inverse(&walking), walking, inverse(&noise(1, words)), noise(1, words)]
}

fn dram_data(device: &Device) -> Result<String> {
    let buffer = device.pool().alloc::<u32>(1 << 14)?;
    for pattern in patterns(buffer.len()) {
        buffer.write(0, &pattern)?;
        expect_all("the buffer", &buffer.to_vec()?, &pattern)?;
    }
    let bytes = buffer.cast::<u8>()?.slice(..64)?;
    let mut expected = bytes.to_vec()?;
    for (offset, len) in [(1, 1), (6, 2), (13, 7), (31, 18)] {
        expected[offset..offset + len].fill(len as u8);
        bytes.write(offset, &expected[offset..offset + len])?;
        expect_all("a line after a narrow write", &bytes.to_vec()?, &expected)?;
    }
    Ok("4 patterns over 64 KiB, and narrow writes".into())
}

/// A broken address line makes two powers of two share a cell.
fn dram_address(device: &Device) -> Result<String> {
    if !device.info().has_own_memory {
        return Err(Error::Unsupported("an NPU's pool is the host's own memory".into()));
    }
    // An HSA runtime does not tell how much of its pool it has used itself.
    let words = device.pool().stats().largest_free.0 as usize / 4;
    let allocate = |words| device.pool().alloc::<u32>(words);
    let buffer = allocate(words).or_else(|_| allocate(words / 4 * 3))?;
    let powers = (0..=(buffer.len() - 2).ilog2()).map(|bit| 1 << bit);
    let places: Vec<usize> = powers.chain([0, buffer.len() - 1]).collect();
    let marks = noise(2, places.len());
    places.iter().zip(&marks).try_for_each(|(&place, &mark)| buffer.write(place, &[mark]))?;
    for (&place, &mark) in places.iter().zip(&marks) {
        let mut seen = [0];
        buffer.read(place, &mut seen)?;
        expect(format_args!("the word at byte {:#x}", 4 * place), seen[0], mark)?;
    }
    Ok(format!("{} places across {} MiB", places.len(), buffer.len() >> 18))
}

fn bram_patterns(device: &Device) -> Result<String> {
    needs_packets(device)?;
    let spare = device.backend().spare_memory().ok_or_else(|| {
        Error::Unsupported("this backend maps only its own queue of BAR 2".into())
    })?;
    for pattern in patterns(spare.len() / 4) {
        pattern.iter().enumerate().try_for_each(|(n, &word)| spare.store(4 * n, word))?;
        let seen =
            (0..pattern.len()).map(|n| spare.load(4 * n)).collect::<Result<Vec<u32>, _>>()?;
        expect_all("the spare pages", &seen, &pattern)?;
    }
    Ok(format!("4 patterns over {} KiB", spare.len() >> 10))
}

fn pool(device: &Device) -> Result<String> {
    let (pool, before) = (device.pool(), device.pool().stats());
    let mut buffers = Vec::new();
    for n in 0..100 {
        let (align, data) = (64 << (n % 7), noise(n, 1 + n as usize * 37));
        let buffer = pool.alloc_aligned(data.len(), Bytes(align))?;
        expect("an address modulo its alignment", buffer.host_address().0 % align, 0)?;
        buffer.write(0, &data)?;
        buffers.push((buffer, data));
    }
    buffers
        .iter()
        .try_for_each(|(buffer, data)| expect_all("a buffer", &buffer.to_vec()?, data))?;
    drop(buffers);
    let too_large = pool.alloc::<u8>(before.capacity.0 as usize + 1);
    expect(
        "whether more than the pool was refused",
        matches!(too_large, Err(Error::Pool(_))),
        true,
    )?;
    expect("the memory in use afterwards", pool.stats().used, before.used)?;
    Ok(format!("100 buffers in a pool of {} MiB", before.capacity.0 >> 20))
}

fn translate_interior(device: &Device) -> Result<String> {
    let buffer = device.pool().alloc::<u8>(1 << 20)?;
    let base = buffer.device_address()?;
    for offset in [0, 1, 63, 4096, buffer.len() - 1] {
        let part = buffer.slice(offset..)?;
        let asked = device.translate(part.host_address())?;
        expect("the answer to a packet", asked.0, base.0 + offset as u64)?;
        expect("the remembered answer", part.device_address()?, asked)?;
    }
    Ok(format!("{} is {base} on the device", buffer.host_address()))
}

fn translate_outside(device: &Device) -> Result<String> {
    needs_packets(device)?;
    if !device.info().features.contains(Features::BASE) {
        return Err(Error::Unsupported("the vendor's firmware checks no address".into()));
    }
    match device.translate(HostAddr(0x40)) {
        Err(Error::Failed { status, .. }) => expect("the status", status, Status::BAD_ADDRESS)?,
        other => return Err(Error::Invalid(format!("address 0x40 became {}", other?))),
    }
    Ok("an address outside the heap is refused".into())
}
