//! Checks of region copies, sampling, mip levels and tile streams.

use aie_hal::{Bytes, Col};

use super::{Check, expect, expect_all, noise_bytes};
use crate::image::{AddressMode, Filter, Image, Layout, Region, Sampler, Shape, Texel, Tiling};
use crate::{Device, Program, Result};

pub(super) const CHECKS: &[Check] = &[
    Check::new("image.regions", regions),
    Check::new("image.sampling", sampling),
    Check::new("image.tiles", tiles),
];

/// Host to device, device to device and device to host, each side with pitches of its own.
fn regions(device: &Device) -> Result<String> {
    const ROW: usize = 211;
    const SLICE: usize = 1500;
    let (format, shape) = ("rg:u16".parse()?, Shape::D3 { width: 50, height: 7, depth: 3 });
    let loose = Layout::with_pitch(format, shape, Bytes(ROW as u64), Some(Bytes(SLICE as u64)))?;
    let (data, mut expected) = (noise_bytes(1, 3 * SLICE), noise_bytes(2, 3 * SLICE));
    let source = Image::on_host(device, loose, data.clone())?;
    let first = device.pool().image(Layout::pitched(format, shape)?)?;
    let second = device.pool().image(Layout::packed(format, shape)?)?;
    let target = Image::on_host(device, loose, expected.clone())?;

    let (queue, at) = (device.queue(), |origin| Region::new(origin, [41, 5, 2]));
    queue.copy_region(&source, at([9, 1, 1]), &first, [2, 2, 0])?;
    queue.copy_region(&first, at([2, 2, 0]), &second, [5, 0, 1])?;
    queue.copy_region(&second, at([5, 0, 1]), &target, [1, 2, 0])?;
    for (y, z) in (0..5).flat_map(|y| [(y, 0), (y, 1)]) {
        let (from, to) = ((z + 1) * SLICE + (y + 1) * ROW + 9 * 4, z * SLICE + (y + 2) * ROW + 4);
        expected[to..][..41 * 4].copy_from_slice(&data[from..][..41 * 4]);
    }
    expect_all("the host's image", &target.to_vec()?, &expected)?;
    Ok("a 3-D region through three pitches".into())
}

fn sampling(device: &Device) -> Result<String> {
    let layout = Layout::pitched("r:f16".parse()?, Shape::D2 { width: 2, height: 2 })?;
    let image = device.pool().image(layout.with_levels(2)?)?;
    for (position, value) in
        [([0, 0, 0], 1.0), ([1, 0, 0], 3.0), ([0, 1, 0], 8.0), ([1, 1, 0], 4.0)]
    {
        image.texels()?.write(position, Texel::Float([value; 4]))?;
    }
    device.queue().build_levels(&image)?;
    let smooth = Sampler::new().filter(Filter::Linear).mip_filter(Filter::Linear);
    for (mode, level, red) in [
        (AddressMode::ClampToEdge, 0.0, 1.0),
        (AddressMode::Border, 0.0, 0.5),
        (AddressMode::Repeat, 0.0, 2.0),
        (AddressMode::Mirror, 0.5, 2.5),
        (AddressMode::Mirror, 1.0, 4.0),
    ] {
        let seen =
            image.texels()?.sampled(smooth.address(mode))?.sample_level([0.0, 0.5, 0.0], level)?;
        let what = format!("the left edge with {mode:?} at level {level}");
        expect(what, seen, Texel::Float([red, 0.0, 0.0, 1.0]))?;
    }
    Ok("4 address modes over 2 mip levels".into())
}

/// Streams tiles through a shim, and compares each texel with what the sampler reads.
fn tiles(device: &Device) -> Result<String> {
    let (format, pool) = ("r:u32".parse()?, device.pool());
    let layout = Layout::pitched(format, Shape::D2 { width: 13, height: 7 })?;
    let data = noise_bytes(3, layout.size().0 as usize);
    let image = Image::over(&pool.copy_from(&data)?, layout)?;
    let reference = Image::on_host(device, layout, data)?;
    let design = device.load(&Program::pass_through(Col(6), 0, Bytes(4))?)?;
    for &mode in AddressMode::ALL {
        let sampler = Sampler::new().address(mode);
        let tiling = Tiling::new(&layout, layout.region(), [8, 4])?.with_halo([2, 1], sampler)?;
        let into = design.queue().tiles_to(&image, &tiling, design.port("in")?)?;
        let out = pool.alloc::<u32>(4 * 6 * 12)?.from(design.port("out")?);
        let (_, stream) = design.submit((into, out))?.wait(device.timeout())?;

        let sampled = reference.texels()?.sampled(sampler)?;
        for (n, texel) in stream.to_vec()?.into_iter().enumerate() {
            let (tile, row, column) = (n / 72, n % 72 / 12, n % 12);
            let (x, y) = ((tile % 2 * 8 + column) as f32 - 2.0, (tile / 2 * 4 + row) as f32 - 1.0);
            let what = format_args!("texel ({x}, {y}) of tile {tile} with {mode:?}");
            expect(what, Texel::Uint([texel, 0, 0, 1]), sampled.sample([x + 0.5, y + 0.5, 0.0])?)?;
        }
        let restored = pool.image(layout)?;
        design.queue().scatter_tiles(&stream, &tiling, &restored)?;
        let all = layout.region();
        expect_all("the restored image", &restored.read(all)?, &reference.read(all)?)?;
    }
    Ok("4 tiles with halos, in 4 address modes".into())
}
