//! Checks of shim and tile DMA.

use std::time::{Duration, Instant};

use aie_hal::tile::{ChannelId, TileKind};
use aie_hal::{Bytes, Col, TileId};

use super::{Check, expect, expect_all, noise};
use crate::{Design, Device, Error, Pattern, Program, Result, ShimPort, Status};

pub(super) const CHECKS: &[Check] = &[
    Check::new("dma.shim", every_shim_channel),
    Check::new("dma.tiles", through_tiles),
    Check::new("dma.pattern", pattern),
    Check::new("dma.cancel", cancel).hanging(),
    Check::new("dma.bandwidth", bandwidth),
];

const COLUMN: Col = Col(6);
const OBJECT: Bytes = Bytes(4096);

fn round_trip(design: &Design, data: &[u32], [into, out_of]: [ShimPort; 2]) -> Result<Duration> {
    let (device, pool) = (design.device(), design.device().pool());
    let transfers = [pool.copy_from(data)?.to(into), pool.zeroed(data.len())?.from(out_of)];
    let started = Instant::now();
    let [_, output] = design.submit(transfers)?.wait(device.timeout())?;
    let elapsed = started.elapsed();
    expect_all(&format!("what came from port {out_of}"), &output.to_vec()?, data).map(|()| elapsed)
}

fn ends(design: &Design) -> Result<[ShimPort; 2]> {
    Ok([design.port("in")?, design.port("out")?])
}

fn every_shim_channel(device: &Device) -> Result<String> {
    let chip = device.info().chip;
    let channels = chip.channels(TileKind::ShimNoc);
    for col in chip.shim_dma_columns() {
        let mut builder = Program::builder(chip);
        builder.configure(|array| {
            let (shim, switch) = (array.shim(col)?, array.tile(TileId::shim(col))?.switch());
            (0..channels).try_for_each(|n| {
                switch
                    .connect(shim.link_dma(ChannelId::mm2s(n))?, shim.link_dma(ChannelId::s2mm(n))?)
            })
        })?;
        let design = device.load(&builder.build()?)?;
        for index in 0..channels {
            round_trip(
                &design,
                &noise(u32::from(col.0 * 2 + index), 257),
                [ShimPort::new(col, index); 2],
            )?;
        }
    }
    Ok(format!("{} channels", chip.shim_dma_columns().count() * 2 * usize::from(channels)))
}

fn through_tiles(device: &Device) -> Result<String> {
    let tiles = device.info().chip.rows() - 1;
    let design = device.load(&Program::pass_through(COLUMN, tiles, OBJECT)?)?;
    for objects in [1, 5, 40] {
        round_trip(&design, &noise(objects, objects as usize * 1024), ends(&design)?)?;
    }
    Ok(format!("3 jobs through the memories and locks of {tiles} tiles"))
}

fn pattern(device: &Device) -> Result<String> {
    let design = device.load(&Program::pass_through(COLUMN, 0, OBJECT)?)?;
    let ([into, out_of], data) = (ends(&design)?, noise(3, 32 * 32));
    let blocks = Pattern::of::<u32>(&[4, 4, 8, 8], &[8, 8 * 32, 32, 1])?;
    let input = device.pool().copy_from(&data)?.to(into).with_pattern(blocks);
    let output = device.pool().zeroed::<u32>(data.len())?.from(out_of);
    let [_, output] = design.submit([input, output])?.wait(device.timeout())?;
    let source = |n: usize| data[n / 256 * 8 + n / 64 % 4 * 256 + n / 8 % 8 * 32 + n % 8];
    expect_all("the blocks", &output.to_vec()?, &(0..data.len()).map(source).collect::<Vec<_>>())?;
    Ok("a matrix read block by block, in four dimensions".into())
}

fn cancel(device: &Device) -> Result<String> {
    let design = device.load(&Program::pass_through(COLUMN, 1, OBJECT)?)?;
    let ports @ [into, out_of] = ends(&design)?;
    let input = device.pool().copy_from(&noise(4, 1024))?.to(into);
    let starved = design.submit([input, device.pool().zeroed(2048)?.from(out_of)])?;
    match starved.wait(Duration::from_millis(50)) {
        Ok(_) => return Err(Error::Invalid("a transfer with too little data completed".into())),
        Err(failure) if matches!(failure.error(), Error::Timeout { .. }) => {
            expect("whether the channel was stopped", failure.into_buffers().is_some(), true)?;
        }
        // An NPU's driver may end the job first.
        Err(failure) if failure.error().status() == Some(Status::TIMEOUT) => {}
        Err(failure) => return Err(failure.into()),
    }
    round_trip(&design, &noise(5, 2048), ports)?;
    Ok("a starved transfer is cancelled, and the next job works".into())
}

fn bandwidth(device: &Device) -> Result<String> {
    let design = device.load(&Program::pass_through(COLUMN, 1, OBJECT)?)?;
    let data = noise(6, 1 << 18);
    let seconds = round_trip(&design, &data, ends(&design)?)?.as_secs_f64();
    Ok(format!(
        "1 MiB from shim to tile to shim at {:.0} MB/s",
        size_of_val(&data[..]) as f64 / seconds / 1e6
    ))
}
