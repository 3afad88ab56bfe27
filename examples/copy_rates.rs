//! Measures how fast a device fills and copies, beside the host doing the same in its own memory.
//!
//! Each line is a name, the device's GB/s, the host's GB/s and the packets for one operation. On a
//! virtual board the figures describe this machine, and no hardware.

use std::hint::black_box;
use std::time::{Duration, Instant};

use aie_runtime::image::{Layout, Region, Shape};
use aie_runtime::{Device, Event};
use anyhow::{Result, ensure};

const SIZE: usize = 64 << 20;
const SIDE: u32 = 4096;
const ROUNDS: u32 = 15;

fn main() -> Result<()> {
    let device = Device::from_env()?;
    let (queue, pool) = (device.queue(), device.pool());
    let data: Vec<u8> = (0..SIZE).map(|n| (n % 251) as u8).collect();
    let mut host = vec![0; SIZE];

    let (source, target) = (pool.copy_from(&data)?, pool.alloc::<u8>(SIZE)?);
    race("fill", &device, || queue.fill(&target, 0x5A), || black_box(&mut host).fill(0x5A))?;
    ensure!(target.to_vec()? == host, "the fill went wrong");
    let mut memcpy = || black_box(&mut host).copy_from_slice(&data);
    race("copy", &device, || queue.copy(&source, &target), &mut memcpy)?;
    ensure!(target.to_vec()? == data, "the copy went wrong");
    drop((source, target));

    // The images are wider than the region, so that no two rows can be copied as one.
    let shape = Shape::D2 { width: SIDE + 32, height: SIDE };
    let layout = Layout::pitched("rgba:unorm8".parse()?, shape)?;
    let (source, target) = (pool.image(layout)?, pool.image(layout)?);
    let [from, to] = [3, 21].map(|x| Region::rectangle([x, 0], [SIDE, SIDE]));
    source.write(from, &data)?;
    race("region", &device, || queue.copy_region(&source, from, &target, to.origin), &mut memcpy)?;
    ensure!(target.read(to)? == data, "the region copy went wrong");
    Ok(())
}

/// Runs the two in turn, and prints the best round of each.
fn race(
    name: &str,
    device: &Device,
    on_device: impl Fn() -> aie_runtime::Result<Event>,
    mut on_host: impl FnMut(),
) -> Result<()> {
    let (mut best, before) = ([Duration::MAX; 2], device.counts().packets);
    for _ in 0..ROUNDS {
        let start = Instant::now();
        on_device()?.wait(device.timeout())?;
        let middle = Instant::now();
        on_host();
        best = [best[0].min(middle - start), best[1].min(middle.elapsed())];
    }
    let [ours, theirs] = best.map(|time| SIZE as f64 / time.as_secs_f64() / 1e9);
    let packets = (device.counts().packets - before) as f64 / f64::from(ROUNDS);
    println!("{name} {ours:.2} {theirs:.2} {packets}");
    Ok(())
}
