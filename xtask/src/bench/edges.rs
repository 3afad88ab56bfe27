//! Edge detection in 720p frames, as a graph of three kernels with the output of Riallto's design.

use aie_hal::tile::Description;
use aie_runtime::graph::{Code, Edge, Graph};
use aie_runtime::kernel::{Vector, Vectors, kernel};
use aie_runtime::program::Instructions;
use aie_runtime::{Bytes, Pattern, Program};
use anyhow::{Result, ensure};

use crate::corpus::video::{EDGE_LIMIT, EDGE_TAPS, EDGE_WEIGHTS, HEIGHT, WIDTH};

/// The pixels that each step of a kernel takes.
const GROUP: usize = 32;

/// The brightness of each pixel of red, green, blue and alpha.
#[kernel]
fn to_grey(pixels: &[u8], grey: &mut [u8]) {
    for (pixels, grey) in pixels.vectors::<{ 4 * GROUP }>().zip(grey.vectors_mut::<GROUP>()) {
        let (even, odd) = pixels.part::<{ 2 * GROUP }>(0).deinterleave(pixels.part(2 * GROUP));
        let (red, blue) = even.part::<GROUP>(0).deinterleave(even.part(GROUP));
        let (green, _) = odd.part::<GROUP>(0).deinterleave(odd.part(GROUP));
        let sums = Vector::<i32, GROUP>::zero().mac(red, 9798i16).mac(green, 19235i16);
        *grey = sums.mac(blue, 3736i16).shift_round_saturate(15);
    }
}

/// 255 where a 3 x 3 filter, whose taps have 16 for one, exceeds `limit`. The first and last pixels
/// of each row repeat outward.
#[kernel]
fn find_edges(
    above: &[u8],
    row: &[u8],
    below: &[u8],
    taps: &[[i8; 3]; 3],
    limit: &i16,
    edges: &mut [u8],
) {
    let (width, limit) = (edges.len(), *limit);
    let taps: [Vector<i8, 8>; 3] =
        std::array::from_fn(|i| Vector::from_fn(|j| if j < 3 { taps[i][j] } else { 0 }));
    // Riallto's filter takes the pixel two to the left for the first of a group, from its third on.
    let mut filter = |at: usize, back: usize, is_last: bool| {
        let mut sums = Vector::<i32, GROUP>::zero();
        #[unroll]
        for (row, taps) in [above, row, below].into_iter().zip(taps) {
            let own = row.load::<GROUP>(at);
            let left = Vector::<u8, GROUP>::splat(row[at - back]);
            let right =
                if is_last { Vector::splat(row[width - 1]) } else { row.load::<GROUP>(at + GROUP) };
            let samples = left.concat::<{ 2 * GROUP }>(own).slide(right.concat(right), GROUP - 1);
            sums = sums.mac_sliding(samples, taps);
        }
        edges.store(at, sums.shift_saturate::<i16>(4).simd_gt(limit).select(255u8, 0u8));
    };
    filter(0, 0, false);
    filter(GROUP, 1, false);
    for at in (2 * GROUP..width - GROUP).step_by(GROUP) {
        filter(at, 2, false);
    }
    filter(width - GROUP, 2, true);
}

/// Lays opaque edges over the pixels, by weights that have 16384 for one.
#[kernel]
fn overlay(edges: &[u8], pixels: &[u8], weights: &[i16; 2], mixed: &mut [u8]) {
    let (of_edge, of_pixel) = (weights[0], weights[1]);
    let groups = pixels.vectors::<{ 4 * GROUP }>().zip(mixed.vectors_mut::<{ 4 * GROUP }>());
    for (edges, (pixels, mixed)) in edges.vectors::<GROUP>().zip(groups) {
        let (first, second) = edges.interleave(edges);
        let (third, fourth) = edges.interleave(Vector::splat(255));
        let (low, high) = first.concat::<{ 2 * GROUP }>(second).interleave(third.concat(fourth));
        let sums = Vector::<i32, { 4 * GROUP }>::zero().mac(low.concat(high), of_edge);
        *mixed = sums.mac(pixels, of_pixel).shift_saturate(14);
    }
}

fn graph() -> Graph {
    let mut graph = Graph::new();
    let (pixels, mixed) = (graph.input::<u8>("pixels", 4 * WIDTH), graph.fifo("mixed", 4 * WIDTH));
    let (grey, edges) = (graph.fifo::<u8>("grey", WIDTH), graph.fifo::<u8>("edges", WIDTH));
    let taps = graph.parameter("taps", &EDGE_TAPS.map(|tap| (tap >> 8) as i8));
    let limit = graph.parameter("limit", &[EDGE_LIMIT as i16]);
    let weights = graph.parameter("weights", &EDGE_WEIGHTS.map(|weight| weight as i16));

    graph.kernel("grey", &Code::kernel::<to_grey>()).reads(pixels).writes(grey);
    let filter = graph.kernel("filter", &Code::kernel::<find_edges>());
    filter.reads_stencil(grey, [HEIGHT, 1], Edge::Repeat).takes(taps).takes(limit).writes(edges);
    let last = graph.kernel("overlay", &Code::kernel::<overlay>());
    last.reads(edges).reads(pixels).takes(weights).writes(mixed);
    // Rows wait at the last kernel while the other two work on them.
    graph.set_depth(pixels, 5);
    graph.output::<u8>("mixed", mixed);
    graph
}

/// The design, and the stream for one frame.
pub(super) fn build() -> Result<(Program, Instructions)> {
    let (chip, frame) =
        (Description::NPU1, Pattern::contiguous(Bytes((4 * WIDTH * HEIGHT) as u64))?);
    let program = graph().build(chip)?;
    let stream = program.instructions(chip, &[("pixels", frame.clone()), ("mixed", frame)])?;
    ensure!(stream.header().target.columns == 1, "the design takes more than one column");
    Ok((program, stream))
}
