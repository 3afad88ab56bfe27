//! What the examples share.

mod matrix;

use std::hash::{BuildHasher, RandomState};

pub use self::matrix::Matrix;
use aie_hal::tile::{self, Array, ChannelId, Description, Generation, Port};
use aie_hal::{Col, Row, TileId};
use aie_runtime::Device;
use aie_runtime::program::Recording;

/// `len` bytes that differ on every run, so that no result can pass by being left over.
pub fn random_bytes(len: usize) -> Vec<u8> {
    let keys = RandomState::new();
    (0u64..).flat_map(|n| keys.hash_one(n).to_le_bytes()).take(len).collect()
}

/// The device's chip, for an example whose kernel is AIE1 assembly.
pub fn aie1_chip(device: &Device) -> anyhow::Result<&'static Description> {
    let chip = device.info().chip;
    anyhow::ensure!(
        chip.generation().runs(Generation::Aie1),
        "this example's kernel is AIE1 assembly, which {chip} cannot run; use a VCK5000"
    );
    Ok(chip)
}

/// Joins DMA channel 0 of the shim in `col` with that of the tile above it, in both directions.
pub fn connect_to_shim(
    array: &Array<&'static Description, Recording>,
    col: Col,
) -> Result<(), tile::Error> {
    let (shim, below) = (array.shim(col)?, array.tile(TileId::shim(col))?.switch());
    below.connect(shim.link_dma(ChannelId::mm2s(0))?, Port::north(0))?;
    below.connect(Port::north(0), shim.link_dma(ChannelId::s2mm(0))?)?;
    let above = array.tile(TileId::new(col, Row(1)))?.switch();
    above.connect(Port::south(0), Port::dma(0))?;
    above.connect(Port::dma(0), Port::south(0))
}

/// `len` numbers that differ on every run, none further from zero than `limit`.
pub fn random_numbers(len: usize, limit: u16) -> Vec<i32> {
    let (bytes, limit) = (random_bytes(4 * len), i32::from(limit));
    let words = bytes.as_chunks().0.iter().map(|&word| i32::from_le_bytes(word));
    words.map(|word| word.rem_euclid(2 * limit + 1) - limit).collect()
}
