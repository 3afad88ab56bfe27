use aie_hal::image::{AddressMode, Axis, Image, ImageError, Sampler, Tiling};
use aie_hal::mem::View;

use super::*;

fn images_with_a_region() -> impl Strategy<Value = (Layout, Region)> {
    let channels = select(&[Channel::U8, Channel::I16, Channel::U32]);
    (select(Order::ALL), channels, 1..9u32, 1..7u32, 1..3u32).prop_flat_map(
        |(order, channel, width, height, layers)| {
            let shape = Shape::D2Array { width, height, layers };
            (layouts_of(Format::new(order, channel), shape), regions_in(shape.extent()))
        },
    )
}

proptest! {
    #[test]
    fn tiles_hold_what_the_sampler_reads_and_scatter_back(
        (layout, region) in images_with_a_region(),
        tile in [1..6u32, 1..5],
        halo in [0..7u32, 0..3],
        modes in [select(AddressMode::ALL), select(AddressMode::ALL), select(AddressMode::ALL)],
    ) {
        let sampler = Sampler::new().address_per_axis(modes);
        let tiling = Tiling::new(&layout, region, tile).unwrap().with_halo(halo, sampler).unwrap();
        let mut memory = noise(layout.size(), 0);
        let mut stream = vec![0xEE; tiling.stream_size().0 as usize];
        apply(tiling.gather(), &memory, &mut stream);

        let mut restored = vec![0; memory.len()];
        let mut expected = restored.clone();
        apply(tiling.scatter(), &stream, &mut restored);
        for at in positions(region.extent) {
            let texel = texel_at(&layout, std::array::from_fn(|n| at[n] + region.origin[n]));
            expected[texel.clone()].copy_from_slice(&memory[texel]);
        }
        prop_assert_eq!(restored, expected);

        let [width, height] = [0, 1].map(|n| tile[n] + 2 * halo[n]);
        let [across, down] = [0, 1].map(|n| region.extent[n].div_ceil(tile[n]));
        let layers = across * down * region.extent[2];
        prop_assert_eq!(tiling.tiles(), u64::from(layers));
        let tiles = Layout::packed(layout.format(), Shape::D2Array { width, height, layers });
        let tiles = Image::new(tiles.unwrap(), View::from_mut(&mut stream)).unwrap();
        let image = Image::new(layout, View::from_mut(&mut memory)).unwrap();
        let sampled = image.sampled(sampler).unwrap();
        for (layer, cell) in (0..).zip(positions([across, down, region.extent[2]])) {
            for at in positions([width, height, 1]) {
                let [x, y] = [0, 1].map(|n| {
                    (region.origin[n] + cell[n] * tile[n] + at[n]) as f32 - halo[n] as f32 + 0.5
                });
                let z = (region.origin[2] + cell[2]) as f32;
                prop_assert_eq!(tiles.read([at[0], at[1], layer]), sampled.sample([x, y, z]));
            }
        }
    }
}

#[test]
fn a_row_inside_the_image_is_one_piece() {
    let layout = Layout::pitched(RF, Shape::D2 { width: 100, height: 100 }).unwrap();
    let tiling = Tiling::new(&layout, Region::rectangle([10, 10], [32, 16]), [16, 16]).unwrap();
    assert_eq!(tiling.with_halo([2, 2], Sampler::new()).unwrap().gather().count(), 2 * 20);
}

#[test]
fn bad_tilings_are_refused() {
    let layout = Layout::packed(RF, Shape::D2 { width: 8, height: 8 }).unwrap();
    assert_eq!(Tiling::new(&layout, layout.region(), [4, 0]), Err(ImageError::Empty(Axis::Y)));
    assert_eq!(
        Tiling::new(&layout, Region::rectangle([4, 0], [5, 1]), [4, 4]),
        Err(ImageError::Outside { axis: Axis::X, start: 4, end: 9, size: 8 })
    );
    let tiling = Tiling::new(&layout, layout.region(), [4, 4]).unwrap();
    assert_eq!(tiling.with_halo([u32::MAX; 2], Sampler::new()), Err(ImageError::Overflow));
}
