//! Checks of fill and copy, against the same operations on a plain vector.

use aie_hal::aql::command::Features;

use super::{Check, expect, expect_all, noise_bytes};
use crate::{Device, Result};

pub(super) const CHECKS: &[Check] = &[
    Check::new("fill.patterns", fill_patterns),
    Check::new("fill.large", fill_large),
    Check::new("copy.alignments", copy_alignments),
    Check::new("copy.overlap", copy_overlap),
    Check::new("copy.chain", copy_chain),
];

/// From less than a word to many blocks, with every kind of tail.
const LENGTHS: [usize; 6] = [1, 7, 131, 644, 1027, 5002];

fn fill_patterns(device: &Device) -> Result<String> {
    let mut model = noise_bytes(1, 5100);
    let (queue, buffer) = (device.queue(), device.pool().copy_from(&model)?);
    let mut fills = 0;
    for width in [1, 2, 4, 8] {
        for (at, len) in [0, 3, 62].into_iter().flat_map(|at| LENGTHS.map(|len| (at, len))) {
            fills += 1;
            let pattern = noise_bytes(fills, width);
            queue.fill_pattern(&buffer.slice(at..at + len)?, &pattern)?;
            (0..len).for_each(|n| model[at + n] = pattern[n % width]);
            let what = format!("a buffer with {len} bytes at {at} filled {width} at a time");
            expect_all(&what, &buffer.to_vec()?, &model)?;
        }
    }
    Ok(format!("{fills} fills"))
}

fn fill_large(device: &Device) -> Result<String> {
    const LEN: usize = (128 << 10) + 1;
    const PATTERN: u64 = 0x0123_4567_89AB_CDEF;
    let buffer = device.pool().zeroed::<u64>(LEN + 2)?;
    let before = device.counts().packets;
    device.queue().fill(&buffer.slice(1..=LEN)?, PATTERN)?.wait(device.timeout())?;
    let packets = device.counts().packets - before;
    let by_firmware = device.info().features.contains(Features::FILL_COPY);
    expect("the number of packets", packets, by_firmware.into())?;
    let expected = [&[0][..], &vec![PATTERN; LEN], &[0]].concat();
    expect_all("the buffer", &buffer.to_vec()?, &expected)?;
    Ok(format!("1 MiB by the {}", if by_firmware { "firmware, in 1 packet" } else { "host" }))
}

/// Makes each copy of `(from, to, len)` within one buffer.
fn copies(device: &Device, cases: impl Iterator<Item = (usize, usize, usize)>) -> Result<String> {
    let (queue, buffer) = (device.queue(), device.pool().alloc::<u8>(10_400)?);
    let mut count = 0;
    for (from, to, len) in cases {
        count += 1;
        let mut model = noise_bytes(count, buffer.len());
        buffer.write(0, &model)?;
        queue.copy(&buffer.slice(from..from + len)?, &buffer.slice(to..to + len)?)?;
        model.copy_within(from..from + len, to);
        let what = format!("a buffer with {len} bytes copied from {from} to {to}");
        expect_all(&what, &buffer.to_vec()?, &model)?;
    }
    Ok(format!("{count} copies"))
}

fn copy_alignments(device: &Device) -> Result<String> {
    let places = [(0, 5120), (1, 5121), (3, 5124), (5126, 7), (5128, 4)];
    copies(device, places.into_iter().flat_map(|(from, to)| LENGTHS.map(|len| (from, to, len))))
}

fn copy_overlap(device: &Device) -> Result<String> {
    let both_ways = |distance: usize| [(5, 5 + distance, 4099), (5 + distance, 5, 4099)];
    copies(device, [0, 1, 8, 256, 1029, 4096].into_iter().flat_map(both_ways))
}

fn copy_chain(device: &Device) -> Result<String> {
    let (pool, first, second) = (device.pool(), device.queue(), device.new_queue());
    let [a, b, c] = [pool.zeroed::<u32>(999)?, pool.zeroed(999)?, pool.zeroed(999)?];
    let start = first.trigger()?;
    first.after([start.event()])?.fill(&a, 0xFEED_F00D)?;
    second.copy(&a, &b)?;
    let last = first.copy(&b, &c)?;
    expect("whether the last copy is over before the first began", last.poll().is_some(), false)?;
    start.fire();
    expect_all("the last buffer", &c.to_vec()?, &[0xFEED_F00D; 999])?;
    Ok("a fill and two copies across two queues".into())
}
