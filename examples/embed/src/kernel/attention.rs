//! Attention over 32 keys at a time, with a running softmax.
//!
//! For each query and head a core keeps the highest score so far, and the sums of the exponentials
//! relative to that: one plain, and one that weights the values. A higher score scales both down.

use std::array;

use aie_runtime::kernel::{Vector, Vectors, bf16, kernel};

use super::product::{TILE, product, rounded};
use super::{
    DEPTH, GROUP, LANES, MOST_GROUPS, Narrow, PANEL, PANEL_LEN, PANELS, SHARE, VECTORS, Wide,
    across_features,
};

/// One head's keys or values, as weights.
const WEIGHTS: usize = PANEL * PANEL;
/// The exponentials of one group: those of its scores, and what scales the earlier sums.
const TERMS: usize = PANEL_LEN + LANES;
pub(super) const SCRATCH: usize = WEIGHTS + MOST_GROUPS * TERMS;

/// Below every score, but above one that is masked.
const NO_PEAK: f32 = -1.0e20;
/// Smaller exponents count for nothing, and their products could be subnormal.
const LEAST_EXPONENT: f32 = -20.0;

#[kernel]
pub(super) fn clear_softmax(softmax: &mut [[Narrow; 2]]) {
    for head in softmax {
        *head = [Narrow::splat(bf16::from_f32(NO_PEAK)), Narrow::zero()];
    }
}

/// Each group's `mask` is a panel with an upper limit for each score. The element after the first
/// group's is zero if none of the queries sees any of the keys.
#[kernel]
pub(super) fn attend(
    queries: &[bf16],
    keys_and_values: &[bf16],
    mask: &[bf16],
    sums: &mut [f32],
    softmax: &mut [[Narrow; 2]],
    scratch: &mut [bf16],
    by_tiles: bool,
) {
    if mask[PANEL_LEN].to_bits() == 0 {
        return;
    }
    let (groups, zero) = (softmax.len() / PANELS, [[Wide::zero(); VECTORS]]);
    let (keys, values) = keys_and_values.split_at(PANEL * SHARE);
    let (weights, terms) = scratch[..WEIGHTS + groups * TERMS].split_at_mut(WEIGHTS);
    for head in 0..PANELS {
        keys_as_weights(keys, head, weights, by_tiles);
        for (group, terms) in terms.chunks_exact_mut(TERMS).enumerate() {
            let at = group * PANELS + head;
            let queries = &queries[at * PANEL_LEN..][..PANEL_LEN];
            let scores = rounded(product(weights, queries, zero, by_tiles)[0], by_tiles);
            let scores: [Narrow; VECTORS] = array::from_fn(|i| {
                scores[i].min(mask.load::<LANES>(group * DEPTH * GROUP + i * LANES))
            });
            let earlier = softmax[at][0];
            let highest = scores.iter().fold(earlier, |most, &score| most.max(score));
            let peak = across_features(highest, |a, b| a.max(b));
            softmax[at][0] = peak;
            for i in 0..VECTORS {
                terms.store(i * LANES, scores[i] - peak);
            }
            terms.store(PANEL_LEN, earlier - peak);
        }

        for term in terms.vectors_mut::<LANES>() {
            *term = term.simd_lt(bf16::from_f32(LEAST_EXPONENT)).select(bf16::ZERO, term.exp());
        }

        values_as_weights(values, head, weights, by_tiles);
        for (group, terms) in terms.chunks_exact(TERMS).enumerate() {
            let at = group * PANELS + head;
            let (shares, fade) = (&terms[..PANEL_LEN], terms.load::<LANES>(PANEL_LEN));
            let total = softmax[at][1].widening_mul(fade);
            softmax[at][1] = shares.vectors().fold(total, |sum, x| sum + x.cast::<f32>()).cast();
            let added = rounded(product(weights, shares, zero, by_tiles)[0], by_tiles);
            for i in 0..VECTORS {
                let earlier = sums.load::<LANES>(at * PANEL_LEN + i * LANES).cast::<bf16>();
                sums.store(at * PANEL_LEN + i * LANES, added[i].cast::<f32>().mac(earlier, fade));
            }
        }
    }
}

/// Weights whose outputs are the keys, and whose inputs are the features of a `head`.
#[kernel]
fn keys_as_weights(keys: &[bf16], head: usize, weights: &mut [bf16], by_tiles: bool) {
    const GROUPS: usize = PANEL / GROUP;
    let at = |group: usize, feature: usize| (group * SHARE + head * PANEL + feature) * GROUP;
    if by_tiles {
        for first in (0..PANEL).step_by(TILE) {
            for group in 0..GROUPS {
                let tile = keys.load::<LANES>(at(group, first)).transpose(TILE, GROUP);
                weights.store(first * PANEL + group * LANES, tile);
            }
        }
    } else {
        for first in (0..PANEL).step_by(4) {
            let part = |group: usize| keys.load::<16>(at(group, first));
            let pair = |group: usize| part(group).concat::<32>(part(group + 1));
            let half = |group: usize| pair(group).concat::<64>(pair(group + 2));
            weights.store(first * PANEL, half(0).concat::<128>(half(4)).transpose(GROUPS, 4));
        }
    }
}

/// Weights whose outputs are the features of a `head`, and whose inputs are the keys.
#[kernel]
fn values_as_weights(values: &[bf16], head: usize, weights: &mut [bf16], by_tiles: bool) {
    let at = |key: usize| key * SHARE + head * PANEL_LEN;
    if by_tiles {
        for first in (0..PANEL).step_by(TILE) {
            for i in 0..VECTORS {
                let part = |key: usize| values.load::<LANES>(at(key) + i * LANES);
                let tile: Vector<bf16, 64> = part(first).concat(part(first + GROUP));
                weights.store(first * PANEL + i * TILE * TILE, tile.transpose(2, TILE));
            }
        }
    } else {
        for first in (0..PANEL).step_by(GROUP) {
            let group = values.load::<PANEL_LEN>(at(first));
            weights.store(first * PANEL, group.transpose(PANEL, GROUP));
        }
    }
}

#[kernel]
pub(super) fn average(sums: &[f32], softmax: &[[Narrow; 2]], result: &mut [bf16]) {
    let panels = sums.chunks_exact(PANEL_LEN).zip(result.chunks_exact_mut(PANEL_LEN));
    for ((sums, result), softmax) in panels.zip(softmax) {
        // The highest score alone gives 1. Only the tokens that fill up a batch have none.
        let total = across_features(softmax[1].cast::<f32>(), |a, b| a + b).cast::<bf16>();
        let scale = total.max(bf16::ONE).recip();
        for (sum, result) in sums.vectors::<LANES>().zip(result.vectors_mut()) {
            *result = sum.cast::<bf16>() * scale;
        }
    }
}
