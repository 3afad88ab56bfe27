//! Building a mip chain from its first level.

use super::texel::Components;
use super::{Image, ImageError};

impl Image<'_> {
    /// Computes every mip level after the first from the one above it.
    ///
    /// Each texel is the average of the area that it covers, so at odd sizes no texel is dropped.
    /// Layers and faces stay apart.
    pub fn build_levels(&self) -> Result<(), ImageError> {
        (1..self.layout().levels())
            .try_for_each(|level| shrink(&self.level(level - 1)?, &self.level(level)?))
    }
}

fn shrink(source: &Image<'_>, target: &Image<'_>) -> Result<(), ImageError> {
    let [width, height, depth] = target.layout().shape().extent();
    for z in 0..depth {
        for y in 0..height {
            for x in 0..width {
                target.store([x, y, z], average(source, [width, height, depth], [x, y, z])?)?;
            }
        }
    }
    Ok(())
}

/// The average of `source` under one texel of an image of size `extent`.
fn average(
    source: &Image<'_>,
    extent: [u32; 3],
    position: [u32; 3],
) -> Result<Components, ImageError> {
    let from = source.layout().shape().extent();
    let under = |axis: usize| footprint(from[axis], extent[axis], position[axis]);
    let (mut sum, mut total) = ([0.0; 4], 0.0);
    for (z, z_share) in under(2) {
        for (y, y_share) in under(1) {
            for (x, x_share) in under(0) {
                let weight = x_share * y_share * z_share;
                let texel = source.load([x, y, z])?;
                sum = core::array::from_fn(|n| sum[n] + weight * texel[n]);
                total += weight;
            }
        }
    }
    Ok(sum.map(|sum| sum / total))
}

/// The texels, out of `from`, under texel `index` of `to`, each with the length that is covered.
fn footprint(from: u32, to: u32, index: u32) -> impl Iterator<Item = (u32, f64)> {
    // In units of 1 / (from * to) of the axis, both grids have whole coordinates.
    let (from, to) = (u64::from(from), u64::from(to));
    let (start, end) = (u64::from(index) * from, (u64::from(index) + 1) * from);
    (start / to..end.div_ceil(to)).map(move |texel| {
        let covered = end.min((texel + 1) * to) - start.max(texel * to);
        (texel as u32, covered as f64)
    })
}
