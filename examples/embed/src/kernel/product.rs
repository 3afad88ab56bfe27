//! Products of weights and activations, for two kinds of multiplier.
//!
//! One that multiplies tiles takes 8 x 8 weights and 8 x 4 activations, and gives a vector of
//! activations. One that works lane by lane takes the 32 weights of one input and one activation,
//! so that each vector of its sums is one token's. [`rounded`] hides that difference.

use std::array;

use aie_runtime::kernel::{Vectors, bf16, kernel};

use super::{
    DEPTH, GROUP, LANES, Narrow, PANEL, PANEL_LEN, PANELS, VECTORS, Wide, panel_of, vectors_of,
};

/// The inputs of a tile.
pub(super) const TILE: usize = 8;

/// The sums of one panel and one group.
pub(super) type Sums = [Wide; VECTORS];

/// Where the weight of an `output` and an `input` lies among those of one firing.
pub(crate) fn weight_index(output: usize, input: usize, by_tiles: bool) -> usize {
    let run = if by_tiles { TILE } else { 1 };
    ((output / PANEL * DEPTH + input) / run * PANEL + output % PANEL) * run + input % run
}

/// Adds the products of one panel's `weights` and the `inputs` of `N` groups.
#[kernel]
pub(super) fn product<const N: usize>(
    weights: &[bf16],
    inputs: &[bf16],
    mut sums: [Sums; N],
    by_tiles: bool,
) -> [Sums; N] {
    let depth = weights.len() / PANEL;
    if by_tiles {
        for first in (0..depth).step_by(TILE) {
            let x: [Narrow; N] = array::from_fn(|n| inputs.load((n * depth + first) * GROUP));
            for i in 0..VECTORS {
                let tile = weights.load::<64>(first * PANEL + i * TILE * TILE);
                for n in 0..N {
                    sums[n][i] = sums[n][i].mac_matrix(tile, x[n]);
                }
            }
        }
    } else {
        for input in 0..depth {
            let row = weights.load::<PANEL>(input * PANEL);
            for n in 0..N {
                for token in 0..GROUP {
                    let x = inputs[(n * depth + input) * GROUP + token];
                    sums[n][token] = sums[n][token].mac(row, x);
                }
            }
        }
    }
    sums
}

/// The sums as activations.
#[kernel]
pub(super) fn rounded(sums: Sums, by_tiles: bool) -> [Narrow; VECTORS] {
    let vectors = sums.map(|sum| sum.cast::<bf16>());
    if by_tiles { vectors } else { vectors_of(panel_of(vectors).transpose(GROUP, PANEL)) }
}

/// The sums of a `group` and a `panel`, among all of a core's.
#[kernel]
pub(super) fn sums_at(sums: &[f32], group: usize, panel: usize) -> Sums {
    array::from_fn(|i| sums.load((group * PANELS + panel) * PANEL_LEN + i * LANES))
}

/// Adds the products of one firing to all of a core's sums.
#[kernel]
pub(super) fn multiply(weights: &[bf16], inputs: &[bf16], sums: &mut [f32], by_tiles: bool) {
    // A tile takes longer to load than to multiply, unless it serves two groups.
    if by_tiles && inputs.len().is_multiple_of(2 * DEPTH * GROUP) {
        multiply_groups::<2>(weights, inputs, sums, by_tiles);
    } else {
        multiply_groups::<1>(weights, inputs, sums, by_tiles);
    }
}

#[kernel]
fn multiply_groups<const N: usize>(
    weights: &[bf16],
    inputs: &[bf16],
    sums: &mut [f32],
    by_tiles: bool,
) {
    for (run, inputs) in inputs.chunks_exact(N * DEPTH * GROUP).enumerate() {
        for (panel, weights) in weights.chunks_exact(DEPTH * PANEL).enumerate() {
            let before: [Sums; N] = array::from_fn(|n| sums_at(sums, run * N + n, panel));
            let after = product(weights, inputs, before, by_tiles);
            for n in 0..N {
                for i in 0..VECTORS {
                    sums.store(
                        ((run * N + n) * PANELS + panel) * PANEL_LEN + i * LANES,
                        after[n][i],
                    );
                }
            }
        }
    }
}
