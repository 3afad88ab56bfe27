//! Layer norms, and what ends a product.
//!
//! All features of a token pass each of its cores, so each can measure the token by itself. A norm
//! that feeds a product costs no more than that: the host centres the weights, which removes the
//! mean, and the sums are scaled at the end.

use aie_runtime::kernel::{Vectors, bf16, kernel};

use super::product::{rounded, sums_at};
use super::{
    DEPTH, GROUP, LANES, Narrow, PANEL, PANEL_LEN, PANELS, SHARE, VECTORS, Wide, across_features,
    panel_of, vectors_of,
};
use crate::model::FEATURES;

/// Adds to each token's sum and sum of squares.
#[kernel]
pub(super) fn measure(inputs: &[bf16], moments: &mut [[Wide; 2]]) {
    for (inputs, moments) in inputs.chunks_exact(DEPTH * GROUP).zip(moments) {
        let [mut sum, mut squares] = *moments;
        for x in inputs.vectors::<LANES>() {
            sum += x.cast::<f32>();
            squares = squares.mac(x, x);
        }
        *moments = [sum, squares];
    }
}

/// Turns the moments into the mean, and one over the length of what is left without that.
#[kernel]
pub(super) fn settle(moments: &mut [[Wide; 2]], epsilon: bf16) {
    for moments in moments {
        let sum = across_features(moments[0], |a, b| a + b).cast::<bf16>();
        let mean = sum * bf16::from_f32(1.0 / FEATURES as f32);
        let squares = across_features(moments[1], |a, b| a + b).msc(sum, mean);
        let scale = (squares.cast::<bf16>().max(bf16::ZERO) + epsilon).rsqrt();
        *moments = [mean.cast(), scale.cast()];
    }
}

/// Copies the panels of `inputs` that are the core's own.
#[kernel]
pub(super) fn keep(inputs: &[bf16], first_panel: u16, result: &mut [bf16]) {
    for panel in 0..DEPTH / PANEL {
        let own = usize::from(first_panel.wrapping_add(panel as u16));
        if own < PANELS {
            for (inputs, result) in
                inputs.chunks_exact(DEPTH * GROUP).zip(result.chunks_exact_mut(SHARE * GROUP))
            {
                result.store(own * PANEL_LEN, inputs.load::<PANEL_LEN>(panel * PANEL_LEN));
            }
        }
    }
}

/// One number for each feature of a `panel`, as activations that are the same for all tokens.
#[kernel]
fn for_all_tokens(values: &[bf16], panel: usize) -> [Narrow; VECTORS] {
    vectors_of(panel_of([values.load(panel * PANEL); GROUP]).transpose(GROUP, PANEL))
}

#[kernel]
pub(super) fn normalise(settled: &[[Wide; 2]], gain: &[bf16], bias: &[bf16], x: &mut [bf16]) {
    for panel in 0..PANELS {
        let (gain, bias) = (for_all_tokens(gain, panel), for_all_tokens(bias, panel));
        for (x, &[mean, scale]) in x.chunks_exact_mut(SHARE * GROUP).zip(settled) {
            for i in 0..VECTORS {
                let at = panel * PANEL_LEN + i * LANES;
                let centred = (x.load::<LANES>(at).cast::<f32>() - mean).cast::<bf16>();
                let unit = centred * scale.cast::<bf16>();
                x.store(at, bias[i].cast::<f32>().mac(unit, gain[i]).cast());
            }
        }
    }
}

#[kernel]
pub(super) fn project(
    sums: &[f32],
    settled: &[[Wide; 2]],
    bias: &[bf16],
    result: &mut [bf16],
    by_tiles: bool,
) {
    for panel in 0..PANELS {
        let bias = for_all_tokens(bias, panel);
        for (group, result) in result.chunks_exact_mut(SHARE * GROUP).enumerate() {
            let x = rounded(sums_at(sums, group, panel), by_tiles);
            let scale = settled[group][1].cast::<bf16>();
            for i in 0..VECTORS {
                let y = bias[i].cast::<f32>().mac(x[i], scale);
                result.store(panel * PANEL_LEN + i * LANES, y.cast());
            }
        }
    }
}

#[kernel]
pub(super) fn add_to_residual(sums: &[f32], bias: &[bf16], residual: &mut [bf16], by_tiles: bool) {
    for panel in 0..PANELS {
        let bias = for_all_tokens(bias, panel);
        for (group, residual) in residual.chunks_exact_mut(SHARE * GROUP).enumerate() {
            let x = rounded(sums_at(sums, group, panel), by_tiles);
            for i in 0..VECTORS {
                let at = panel * PANEL_LEN + i * LANES;
                let y = x[i].cast::<f32>() + bias[i].cast() + residual.load::<LANES>(at).cast();
                residual.store(at, y.cast());
            }
        }
    }
}
