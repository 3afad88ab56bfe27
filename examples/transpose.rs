//! Transposes a matrix with DMA engines alone: no core runs.
//!
//! `cargo run --release --example transpose [IN.npy OUT.npy]`, for a matrix of `i32`, `u32` or
//! `f32`. `AIE_DEVICE` chooses the board or NPU.
//!
//! A VCK5000's shim moves rows of 16 bytes or more, so it cannot do this by itself. It cuts the matrix into
//! blocks, a tile's DMA reads each block column by column, and the shim lays it in its new place.
//! On an NPU that tile is a memory tile.

use std::path::PathBuf;
use std::time::Duration;

use aie_runtime::hal::tile::{Address, ChannelId, Descriptor, TileKind};
use aie_runtime::image::{Layout, Region, Shape};
use aie_runtime::program::{ElementType, Port, Typed};
use aie_runtime::{Bytes, Col, Device, Pattern, Program, Row, Tensor, TileId};
use anyhow::{Context, Result, bail, ensure};
use zerocopy::IntoBytes;

/// Its column has shim DMA on every chip.
const TILE: TileId = TileId::new(Col(2), Row(1));
/// The side of a block, in elements.
const SIDE: usize = 32;
const BLOCK: Bytes = Bytes((4 * SIDE * SIDE) as u64);

fn main() -> Result<()> {
    let paths: Vec<_> = std::env::args_os().skip(1).map(PathBuf::from).collect();
    let (matrix, output) = match &paths[..] {
        [] => (random_matrix(300, 170)?, None),
        [input, output] => (Tensor::open(input)?, Some(output)),
        _ => bail!("usage: transpose [IN.npy OUT.npy]"),
    };
    let device = Device::from_env()?;
    let result = match matrix.shape().element() {
        ElementType::I32 => transpose::<i32>(&device, &matrix)?,
        ElementType::U32 => transpose::<u32>(&device, &matrix)?,
        ElementType::F32 => transpose::<f32>(&device, &matrix)?,
        other => bail!("DMA engines move 32-bit words, and cannot transpose {other}"),
    };
    output.map(|path| result.save(path)).transpose()?;
    println!("ok  {} became {} in the DMA of tile {TILE}", matrix.shape(), result.shape());
    Ok(())
}

fn random_matrix(rows: usize, columns: usize) -> Result<Tensor> {
    let mut values = vec![0u32; rows * columns];
    values.as_mut_bytes().copy_from_slice(&aie_examples::random_bytes(4 * rows * columns));
    Ok(Tensor::new(&values, &[rows, columns])?)
}

fn transpose<T: Typed>(device: &Device, matrix: &Tensor) -> Result<Tensor> {
    let &[rows, columns] = matrix.shape().dimensions() else {
        bail!("{} is not a matrix", matrix.shape());
    };
    let values = matrix.to_vec::<T>()?;

    // On the device, both sides are padded to whole blocks.
    let [high, wide] = [rows, columns].map(|size| size.next_multiple_of(SIDE));
    let image = |width: usize, height: usize| -> Result<_> {
        let shape = Shape::D2 { width: width.try_into()?, height: height.try_into()? };
        Ok(device.pool().image(Layout::packed("r:u32".parse()?, shape)?)?)
    };
    let (input, output) = (image(wide, high)?, image(high, wide)?);
    input.write(Region::rectangle([0, 0], [columns as u32, rows as u32]), values.as_bytes())?;

    let blocks = [high / SIDE, wide / SIDE, SIDE, SIDE];
    let cut = Pattern::of::<T>(&blocks, &[SIDE * wide, SIDE, wide, 1])?;
    let lay = Pattern::of::<T>(&blocks, &[SIDE, SIDE * high, high, 1])?;
    let design = device.load(&block_transposer(device)?)?;
    let [source, target] = [&input, &output].map(|it| it.buffer().context("not on the device"));
    let transfers = [
        source?.slice(..)?.to(design.port("blocks")?).with_pattern(cut),
        target?.slice(..)?.from(design.port("turned")?).with_pattern(lay),
    ];
    design.submit(transfers)?.wait(Duration::from_secs(120))?;

    let mut turned = values.clone();
    let unpadded = Region::rectangle([0, 0], [rows as u32, columns as u32]);
    turned.as_mut_bytes().copy_from_slice(&output.read(unpadded)?);
    let agrees =
        |n: usize| turned[n].as_bytes() == values[n % rows * columns + n / rows].as_bytes();
    ensure!((0..values.len()).all(agrees), "the device's result differs from plain Rust's");
    Ok(Tensor::new(&turned, &[columns, rows])?)
}

/// One tile that stores each block row by row and sends it back column by column.
fn block_transposer(device: &Device) -> Result<Program> {
    let (chip, send, receive) = (device.info().chip, ChannelId::mm2s(0), ChannelId::s2mm(0));
    let kind = chip.kind(TILE).context("the array is too small")?;
    let is_npu = kind == TileKind::Memory;
    let by_columns = Pattern::of::<u32>(&[SIDE, SIDE], &[1, SIDE])?;
    let mut builder = Program::builder(chip);
    // Two buffers, so that one fills while the other drains.
    for buffer in 0..2 {
        let own = if is_npu { Address::MEMORY_TILE_OWN.0 } else { 0 };
        let at = Bytes(own + u64::from(buffer) * BLOCK.0);
        let mut pieces = by_columns.tasks(chip, kind, Address::Local(at))?;
        let drain = pieces.next().context("the pattern is empty")?.descriptor.then(3 - buffer);
        let fill = Descriptor::local(at, BLOCK).then(1 - buffer);
        builder.configure(|array| {
            let tile = array.tile(TILE)?;
            let (fill, drain) = if is_npu {
                // One lock counts the empty buffers, and another the full ones.
                let (empty, full) = (tile.lock(0)?.dma_id(), tile.lock(1)?.dma_id());
                tile.lock(0)?.set_value(buffer + 1)?;
                (
                    fill.acquiring(empty, -1).releasing(full, 1),
                    drain.acquiring(full, -1).releasing(empty, 1),
                )
            } else {
                // Each buffer has a lock, which holds 1 while it is full.
                (
                    fill.acquiring(buffer, 0).releasing(buffer, 1),
                    drain.acquiring(buffer, 1).releasing(buffer, 0),
                )
            };
            tile.slot(buffer)?.write(&fill)?;
            tile.slot(2 + buffer)?.write(&drain)
        })?;
    }
    builder.configure(|array| {
        aie_examples::connect_to_shim(array, TILE.col)?;
        for (channel, first) in [(receive, 0), (send, 2)] {
            let channel = array.tile(TILE)?.channel(channel)?;
            channel.push_unchecked(first)?;
            if !is_npu {
                channel.set_control(true)?;
            }
        }
        Ok(())
    })?;
    builder.port(Port::input("blocks", TILE.col, 0))?.port(Port::output("turned", TILE.col, 0))?;
    Ok(builder.build()?)
}

#[test]
fn matrices_of_any_shape_are_transposed() {
    for name in ["virtual:vck5000", "virtual:vck5000,stock", "virtual:npu1", "virtual:npu2"] {
        let device = Device::open(name).unwrap();
        let matrix = Tensor::new(&[1.0f32, 2.0, 3.0, 4.0, f32::INFINITY, 6.0], &[2, 3]).unwrap();
        let turned = transpose::<f32>(&device, &matrix).unwrap();
        assert_eq!(turned.to_vec::<f32>().unwrap(), [1.0, 4.0, 2.0, f32::INFINITY, 3.0, 6.0]);
        for (rows, columns) in [(1, 1), (64, 32), (33, 95), (2, 600)] {
            let turned = transpose::<u32>(&device, &random_matrix(rows, columns).unwrap()).unwrap();
            assert_eq!(turned.shape().dimensions(), [columns, rows]);
        }
        assert!(transpose::<u32>(&device, &Tensor::new(&[1u32], &[1]).unwrap()).is_err());
    }
}
