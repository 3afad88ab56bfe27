//! Blurs a PNG file on an AI Engine core.
//!
//! `cargo run --release --example blur [IN.png OUT.png [edge|border|repeat|mirror]]`.
//! `AIE_DEVICE` chooses the board, which must have AIE1 cores.
//!
//! The command processor cuts the image into tiles with a halo of one texel, and a sampler's
//! address mode supplies what lies beyond the edges. So the kernel has no special case at all.

mod picture;

use std::path::PathBuf;
use std::time::Duration;

use aie_runtime::hal::tile::{ChannelId, Descriptor};
use aie_runtime::hal::wait::NoWait;
use aie_runtime::image::{AddressMode, Format, Layout, Sampler, Shape, Tiling};
use aie_runtime::program::{Module, Port};
use aie_runtime::{Bytes, Col, Device, Program, Row, TileId};
use anyhow::{Context, Result, bail, ensure};
use picture::Picture;

const CORE: TileId = TileId::new(Col(6), Row(1));
/// The side of a tile in texels, without its halo.
const SIDE: u32 = 32;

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
    println!(
        "ok  {width} x {height} {colour:?} at {} bits, blurred by the core of {CORE}",
        depth as u8
    );
    Ok(())
}

fn noise(width: u32, height: u32, depth: png::BitDepth) -> Picture {
    let texels = aie_examples::random_bytes((width * height) as usize * depth as usize / 2);
    Picture { width, height, colour: png::ColorType::Rgba, depth, texels }
}

fn blur(device: &Device, picture: &Picture, mode: AddressMode) -> Result<Picture> {
    let shape = Shape::D2 { width: picture.width, height: picture.height };
    let layout = Layout::pitched(picture.format(), shape)?;
    let (pool, all) = (device.pool(), layout.region());
    let (source, target) = (pool.image(layout)?, pool.image(layout)?);
    source.write(all, &picture.texels)?;

    let plain = Tiling::new(&layout, all, [SIDE; 2])?;
    let with_halo = plain.with_halo([1, 1], Sampler::new().address(mode))?;
    let design = device.load(&program(device, layout.format(), [with_halo, plain])?)?;
    let input = design.queue().tiles_to(&source, &with_halo, design.port("tiles")?)?;
    let output = pool.alloc::<u8>(plain.stream_size().0.try_into()?)?.from(design.port("blurred")?);
    let patience = Duration::from_secs(30 + plain.tiles());
    let (_, tiles) = design.submit((input, output))?.wait(patience)?;
    design.queue().scatter_tiles(&tiles, &plain, &target)?.wait(patience)?;

    let texels = target.read(all)?;
    ensure!(texels == on_the_host(picture, mode), "the core's result differs from plain Rust's");
    Ok(Picture { texels, ..picture.clone() })
}

/// A core with a buffer and a lock for each direction, and the DMA channels that serve them.
fn program(device: &Device, format: Format, [input, output]: [Tiling; 2]) -> Result<Program> {
    let (texel, bits) = (format.texel_size() as u32, 8 * format.channel.size() as u32);
    let (mask, round): (u32, u32) =
        if bits == 8 { (0x00FF_00FF, 0x0008_0008) } else { (0xFFFF, 8) };
    let constants = [
        ("TEXEL", texel),
        ("BITS", bits),
        ("WORDS", SIDE * texel / 4),
        ("ROWS", SIDE),
        ("PITCH", (SIDE + 2) * texel),
        ("MASK_LOW", mask & 0xF_FFFF),
        ("MASK_HIGH", mask >> 20),
        ("ROUND", round),
    ];
    let constants = constants.map(|(name, value)| format!(".equ {name}, {value}\n")).concat();
    let chip = aie_examples::aie1_chip(device)?;
    let kernel =
        Module::assemble("blur", chip.generation(), &(constants + include_str!("kernel.s")))?;

    let mut builder = Program::builder(chip);
    builder.module(CORE, &kernel)?;
    // Side 0 fills a buffer that is empty (0), and side 1 drains one that is full (1).
    let sides = [("input", input, ChannelId::s2mm(0)), ("output", output, ChannelId::mm2s(0))];
    for (side, (name, tiling, channel)) in (0..).zip(sides) {
        let (at, size) = (Bytes(u64::from(side) * 0x4000), tiling.tile_size());
        let descriptor = Descriptor::local(at, size).acquiring(side, side as i8);
        let descriptor = descriptor.releasing(side, 1 - side as i8).then(side);
        builder.buffer::<u8>(name, CORE, at, size.0 as usize)?.configure(|array| {
            let tile = array.tile(CORE)?;
            tile.slot(side)?.write(&descriptor)?;
            tile.channel(channel)?.push(side, NoWait)?;
            tile.channel(channel)?.set_control(true)
        })?;
    }
    builder.configure(|array| aie_examples::connect_to_shim(array, CORE.col))?;
    builder.port(Port::input("tiles", CORE.col, 0))?.port(Port::output("blurred", CORE.col, 0))?;
    Ok(builder.build()?)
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
