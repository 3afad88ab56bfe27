//! Blurs a PNG file on an AI Engine core.
//!
//! `cargo run --release --example blur [IN.png OUT.png [edge|border|repeat|mirror]]`.
//! `AIE_DEVICE` chooses the device.
//!
//! The runtime cuts the image into tiles with a halo of one texel, and a sampler's
//! address mode supplies what lies beyond the edges. So the kernel has no special case at all.

mod picture;

use std::path::PathBuf;
use std::time::Duration;

use aie_runtime::graph::{Code, Graph};
use aie_runtime::image::{AddressMode, Layout, Sampler, Shape, Tiling};
use aie_runtime::kernel::{Integer, Vectors, kernel};
use aie_runtime::program::Typed;
use aie_runtime::{Buffer, Device};
use anyhow::{Context, Result, bail, ensure};
use picture::Picture;

/// The width and height of a tile in texels, without its halo.
const TILE: [usize; 2] = [32, 16];
const CHANNELS: usize = 4;

/// A 3 x 3 binomial blur of one tile.
#[kernel]
fn binomial<T: Integer>(
    with_halo: &[[T; (TILE[0] + 2) * CHANNELS]],
    blurred: &mut [[T; TILE[0] * CHANNELS]],
) {
    for (rows, blurred) in with_halo.windows(3).zip(blurred) {
        for at in (0..blurred.len()).step_by(32) {
            let across = |row: &[T]| {
                let [left, middle, right] =
                    [0, 1, 2].map(|x| row.load::<32>(at + x * CHANNELS).cast::<i32>());
                left + middle + middle + right
            };
            let middle = across(&rows[1]);
            let sum = across(&rows[0]) + middle + middle + across(&rows[2]);
            blurred.store(at, sum.shift_round_saturate(4));
        }
    }
}

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args_os().skip(1).map(PathBuf::from).collect();
    let mode = match arguments.get(2).map_or(Some("edge"), |name| name.to_str()) {
        Some("edge") => AddressMode::ClampToEdge,
        Some("border") => AddressMode::Border,
        Some("repeat") => AddressMode::Repeat,
        Some("mirror") => AddressMode::Mirror,
        _ => bail!("the address mode is one of edge, border, repeat and mirror"),
    };
    let device = Device::from_env()?;
    let blurred = match &arguments[..] {
        [] => blur(&device, &noise(150, 100, png::BitDepth::Eight), mode)?,
        [input, output] | [input, output, _] => {
            let (picture, info) =
                Picture::open(input).with_context(|| format!("cannot read {input:?}"))?;
            let blurred = blur(&device, &picture, mode)?;
            blurred.save(output, info).with_context(|| format!("cannot write {output:?}"))?;
            blurred
        }
        _ => bail!("usage: blur [IN.png OUT.png [edge|border|repeat|mirror]]"),
    };
    let Picture { width, height, colour, depth, .. } = blurred;
    println!("ok  {width} x {height} {colour:?} at {} bits, blurred by a core", depth as u8);
    Ok(())
}

fn noise(width: u32, height: u32, depth: png::BitDepth) -> Picture {
    let texels = aie_examples::random_bytes((width * height) as usize * depth as usize / 2);
    Picture { width, height, colour: png::ColorType::Rgba, depth, texels }
}

fn blur(device: &Device, picture: &Picture, mode: AddressMode) -> Result<Picture> {
    let texels = match picture.depth {
        png::BitDepth::Sixteen => on_a_core::<u16>(device, picture, mode)?,
        _ => on_a_core::<u8>(device, picture, mode)?,
    };
    ensure!(texels == on_the_host(picture, mode), "the core's result differs from plain Rust's");
    Ok(Picture { texels, ..picture.clone() })
}

fn on_a_core<T: Integer + Typed>(
    device: &Device,
    picture: &Picture,
    mode: AddressMode,
) -> Result<Vec<u8>> {
    let shape = Shape::D2 { width: picture.width, height: picture.height };
    let layout = Layout::pitched(picture.format(), shape)?;
    let (pool, all) = (device.pool(), layout.region());
    let (source, target) = (pool.image(layout)?, pool.image(layout)?);
    source.write(all, &picture.texels)?;
    let plain = Tiling::new(&layout, all, TILE.map(|side| side as u32))?;
    let with_halo = plain.with_halo([1, 1], Sampler::new().address(mode))?;

    let mut graph = Graph::new();
    let [before, after] =
        [with_halo, plain].map(|tiling| tiling.tile_size().0 as usize / size_of::<T>());
    let (tiles, blurred) = (graph.input::<T>("tiles", before), graph.fifo::<T>("blurred", after));
    graph.kernel("blur", &Code::kernel::<binomial<T>>()).reads(tiles).writes(blurred);
    graph.output("blurred", blurred);
    let design = device.load(&graph.build(device.info().chip)?)?;

    let input = design.queue().tiles_to(&source, &with_halo, design.port("tiles")?)?;
    let output: Buffer<T> = pool.alloc(after * usize::try_from(plain.tiles())?)?;
    let deadline = Duration::from_secs(30 + plain.tiles());
    let (_, tiles) =
        design.submit((input, output.from(design.port("blurred")?)))?.wait(deadline)?;
    design.queue().scatter_tiles(&tiles, &plain, &target)?.wait(deadline)?;
    Ok(target.read(all)?)
}

/// The same blur, with none of the runtime's help.
fn on_the_host(picture: &Picture, mode: AddressMode) -> Vec<u8> {
    let (width, height) = (i64::from(picture.width), i64::from(picture.height));
    let size = picture.format().channel.size();
    // One texel out, a mirror shows the edge itself.
    let inside = |at: i64, end: i64| match mode {
        AddressMode::Border => Some(at).filter(|at| (0..end).contains(at)),
        AddressMode::Repeat => Some(at.rem_euclid(end)),
        _ => Some(at.clamp(0, end - 1)),
    };
    let value = |x, y, channel| {
        let at = ((inside(y, height)? * width + inside(x, width)?) * 4 + channel) as usize * size;
        Some(picture.texels[at..at + size].iter().rfold(0, |sum, &byte| sum << 8 | u32::from(byte)))
    };
    let weights = [(-1, 1), (0, 2), (1, 1)];
    let blurred = (0..width * height * 4).map(|n| {
        let (x, y, channel) = (n / 4 % width, n / 4 / width, n % 4);
        let taps = weights.iter().flat_map(|&(dy, a)| weights.map(|(dx, b)| (dx, dy, a * b)));
        let sum: u32 =
            taps.map(|(dx, dy, weight)| weight * value(x + dx, y + dy, channel).unwrap_or(0)).sum();
        (sum + 8) / 16
    });
    blurred.flat_map(|value| value.to_le_bytes().into_iter().take(size)).collect()
}

#[cfg(test)]
mod tests;
