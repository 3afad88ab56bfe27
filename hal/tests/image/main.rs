//! Image layouts, copies, sampling and tiling, against plain models and recorded OpenCL results.

mod copies;
mod layouts;
mod opencl;
mod sampling;
mod tiles;

use aie_hal::Bytes;
use aie_hal::image::{Channel, Format, Layout, Order, Piece, Region, Shape};
use proptest::prelude::*;
use proptest::sample::select;

const R8: Format = Format::new(Order::R, Channel::U8);
const RF: Format = Format::new(Order::R, Channel::F32);

fn formats() -> impl Strategy<Value = Format> {
    (select(Order::ALL), select(Channel::ALL)).prop_map(|(o, c)| Format::new(o, c))
}

fn shapes() -> impl Strategy<Value = Shape> {
    (0..6, 1..12u32, 1..7u32, 1..4u32).prop_map(|(kind, width, height, depth)| match kind {
        0 => Shape::D1 { width },
        1 => Shape::D2 { width, height },
        2 => Shape::D3 { width, height, depth },
        3 => Shape::D1Array { width, layers: height },
        4 => Shape::D2Array { width, height, layers: depth },
        _ => Shape::Cube { size: height },
    })
}

/// Layouts that are often packed, and otherwise have gaps of any size.
fn layouts_of(format: Format, shape: Shape) -> impl Strategy<Value = Layout> {
    let gap = || prop_oneof![Just(0), 0..9u64];
    (gap(), gap(), gap()).prop_map(move |(offset, row_gap, slice_gap)| {
        let [width, height, _] = shape.extent().map(u64::from);
        let row = width * format.texel_size() as u64 + row_gap;
        let slice = Bytes(row * height + slice_gap);
        let layout = Layout::with_pitch(format, shape, Bytes(row), Some(slice));
        layout.unwrap().at(Bytes(offset)).unwrap()
    })
}

fn regions_in(extent: [u32; 3]) -> impl Strategy<Value = Region> {
    let span = |size: u32| {
        prop_oneof![Just((0, size)), (0..size).prop_flat_map(move |at| (Just(at), 1..=size - at))]
    };
    extent.map(span).prop_map(|spans| Region::new(spans.map(|s| s.0), spans.map(|s| s.1)))
}

fn positions([width, height, depth]: [u32; 3]) -> impl Iterator<Item = [u32; 3]> {
    (0..depth).flat_map(move |z| (0..height).flat_map(move |y| (0..width).map(move |x| [x, y, z])))
}

/// The bytes of one texel, by the textbook formula.
fn texel_at(layout: &Layout, position: [u32; 3]) -> std::ops::Range<usize> {
    let ([x, y, z], size) = (position.map(u64::from), layout.format().texel_size());
    let row = layout.offset().0 + z * layout.slice_pitch().0 + y * layout.row_pitch().0;
    let start = row as usize + x as usize * size;
    start..start + size
}

fn noise(size: Bytes, seed: u32) -> Vec<u8> {
    (0..size.0 as u32).map(|n| ((n + seed).wrapping_mul(0x9E37_79B1) >> 24) as u8 | 1).collect()
}

fn apply(pieces: impl Iterator<Item = Piece>, from: &[u8], to: &mut [u8]) {
    for Piece { source, target, len } in pieces {
        let target = &mut to[target.0 as usize..][..len.0 as usize];
        match source {
            Some(source) => target.copy_from_slice(&from[source.0 as usize..][..len.0 as usize]),
            None => target.fill(0),
        }
    }
}
