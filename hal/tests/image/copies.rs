use aie_hal::aql::command::Plan;
use aie_hal::image::{AddressMode, Axis, ImageError, Sampler, StridedCopy, Tiling};

use super::*;

fn shifted(position: [u32; 3], by: [u32; 3]) -> [u32; 3] {
    std::array::from_fn(|axis| position[axis] + by[axis])
}

fn images_with_a_region() -> impl Strategy<Value = (Layout, Region)> {
    (formats(), shapes())
        .prop_flat_map(|(format, shape)| (layouts_of(format, shape), regions_in(shape.extent())))
}

proptest! {
    #[test]
    fn a_region_copy_moves_its_texels_and_no_other_byte(
        (source, region, target, origin) in (images_with_a_region(), [0..2u32, 0..2, 0..2])
            .prop_flat_map(|((source, region), origin)| {
                let [width, height, depth] = shifted(region.extent, origin);
                let target = layouts_of(source.format(), Shape::D3 { width, height, depth });
                (Just(source), Just(region), target, Just(origin))
            })
    ) {
        let from = noise(source.size(), 0);
        let mut to = noise(Bytes(target.size().0 + 16), 9999);
        let mut expected = to.clone();
        for at in positions(region.extent) {
            expected[texel_at(&target, shifted(at, origin))]
                .copy_from_slice(&from[texel_at(&source, shifted(at, region.origin))]);
        }
        let copy = StridedCopy::between(&source, region, &target, origin).unwrap();
        apply(copy.pieces(), &from[..copy.source_size().0 as usize], &mut to);
        prop_assert_eq!(to, expected);
        prop_assert_eq!(copy.target_size(), target.size());
    }

    #[test]
    fn a_copy_within_one_image_reads_the_old_texels(
        (layout, region) in images_with_a_region(),
        pick: [u32; 3],
    ) {
        let room = |axis: usize| layout.shape().extent()[axis] - region.extent[axis] + 1;
        let origin = std::array::from_fn(|axis| pick[axis] % room(axis));
        let mut memory = noise(layout.size(), 0);
        let (old, mut expected) = (memory.clone(), memory.clone());
        for at in positions(region.extent) {
            expected[texel_at(&layout, shifted(at, origin))]
                .copy_from_slice(&old[texel_at(&layout, shifted(at, region.origin))]);
        }
        let copy = StridedCopy::between(&layout, region, &layout, origin).unwrap();
        for Piece { source, target, len } in copy.pieces_at(0x1000, 0x1000).unwrap() {
            let source = source.unwrap().0 as usize;
            memory.copy_within(source..source + len.0 as usize, target.0 as usize);
        }
        prop_assert_eq!(memory, expected);
    }
}

#[test]
fn contiguous_rows_are_one_piece_even_beyond_4_gib() {
    let layout = Layout::packed(RF, Shape::D3 { width: 4096, height: 4096, depth: 80 }).unwrap();
    let copy = StridedCopy::between(&layout, layout.region(), &layout, [0; 3]).unwrap();
    let whole = Piece { source: Some(Bytes(0)), target: Bytes(0), len: Bytes(5 << 30) };
    assert_eq!(copy.pieces().collect::<Vec<_>>(), [whole]);
}

#[test]
fn bad_copies_are_refused() {
    let shape = Shape::D2 { width: 8, height: 4 };
    let (packed, pitched) =
        (Layout::packed(R8, shape).unwrap(), Layout::pitched(R8, shape).unwrap());
    let copy = |region, origin| StridedCopy::between(&packed, region, &pitched, origin);
    assert_eq!(
        copy(Region::rectangle([u32::MAX, 0], [2, 1]), [0; 3]),
        Err(ImageError::Outside { axis: Axis::X, start: u32::MAX, end: (1 << 32) + 1, size: 8 })
    );
    assert_eq!(
        copy(packed.region(), [0, 1, 0]),
        Err(ImageError::Outside { axis: Axis::Y, start: 1, end: 5, size: 4 })
    );
    assert_eq!(copy(Region::new([0; 3], [1, 1, 0]), [0; 3]), Err(ImageError::Empty(Axis::Z)));
    assert_eq!(
        StridedCopy::between(&packed, packed.region(), &Layout::packed(RF, shape).unwrap(), [0; 3]),
        Err(ImageError::FormatMismatch { from: R8, to: RF })
    );

    let repitch = copy(packed.region(), [0; 3]).unwrap();
    assert_eq!(repitch.pieces_at(0, 31).err(), Some(ImageError::Overlap));
    assert_eq!(repitch.pieces_at(0, 32).unwrap().count(), 4);
    assert_eq!(repitch.pieces_at(u64::MAX - 8, 0).err(), Some(ImageError::Overflow));
}

proptest! {
    #[test]
    fn plans_survive_their_trip_through_memory(
        (layout, region) in images_with_a_region(),
        tile in [1..9u32, 1..9],
        halo in [0..3u32, 0..3],
        modes in [select(AddressMode::ALL), select(AddressMode::ALL), select(AddressMode::ALL)],
    ) {
        let pitched = Layout::pitched(layout.format(), layout.shape()).unwrap();
        let copy = StridedCopy::between(&layout, region, &pitched, [0; 3]).unwrap();
        let sampler = Sampler::new().address_per_axis(modes);
        let tiling = Tiling::new(&layout, region, tile).unwrap().with_halo(halo, sampler).unwrap();
        for plan in [Plan::Region(copy), Plan::Gather(tiling), Plan::Scatter(tiling)] {
            prop_assert_eq!(Plan::from_bytes(plan.to_bytes()), Ok(plan));
        }
    }

    #[test]
    fn a_damaged_plan_is_refused_or_keeps_within_its_sizes(
        (layout, region) in images_with_a_region(),
        damage in prop::collection::vec((0..Plan::BYTES, select(&[0u8, 1, 2, 3, 0x80, 0xFF])), 1..9),
        kind in 0..3usize,
    ) {
        let copy = StridedCopy::between(&layout, region, &layout, [0; 3]).unwrap();
        let tiling = Tiling::new(&layout, region, [2, 2]).unwrap();
        let plans = [Plan::Region(copy), Plan::Gather(tiling), Plan::Scatter(tiling)];
        let mut bytes = plans[kind].to_bytes();
        damage.into_iter().for_each(|(at, byte)| bytes[at] = byte);
        let Ok(plan) = Plan::from_bytes(bytes) else { return Ok(()) };
        let [source_size, target_size] = plan.spans().map(|span| span.end.0);
        for Piece { source, target, len } in plan.pieces(0, source_size).into_iter().flatten().take(500) {
            prop_assert!(len.0 > 0 && target.0 + len.0 <= target_size);
            prop_assert!(source.is_none_or(|source| source.0 + len.0 <= source_size));
        }
    }
}
