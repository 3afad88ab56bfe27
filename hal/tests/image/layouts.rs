use aie_hal::image::{Axis, Image, ImageError, Texel};
use aie_hal::mem::View;

use super::*;

proptest! {
    #[test]
    fn mip_levels_share_no_byte_and_end_in_one_texel(
        format in formats(), shape in shapes(), pitched: bool,
    ) {
        let first = if pitched { Layout::pitched(format, shape) } else { Layout::packed(format, shape) };
        let chain = first.unwrap().with_levels(shape.most_levels()).unwrap();
        let mut owners = vec![0; chain.size().0 as usize];
        for level in (0..chain.levels()).map(|n| chain.level(n).unwrap()) {
            for at in positions(level.shape().extent()) {
                let texel = texel_at(&level, at);
                prop_assert!(!pitched || at[0] > 0 || texel.start.is_multiple_of(64));
                owners[texel].iter_mut().for_each(|count| *count += 1);
            }
        }
        prop_assert!(owners.iter().all(|&count| count == 1 || (pitched && count == 0)));
        prop_assert_eq!(owners.last(), Some(&1));
        prop_assert_eq!(chain.level(chain.levels() - 1).unwrap().shape().most_levels(), 1);
    }

    #[test]
    fn huge_layouts_are_exact_or_refused(extent: [u32; 3], shift in 0..32u32, format in formats()) {
        let [width, height, depth] = extent.map(|size| (size >> shift).max(1));
        let size = [width, height, depth].map(u128::from).iter().product::<u128>();
        let expected = u64::try_from(size * format.texel_size() as u128);
        prop_assert_eq!(
            Layout::packed(format, Shape::D3 { width, height, depth }).map(|layout| layout.size()),
            expected.map(Bytes).or(Err(ImageError::Overflow))
        );
    }

    #[test]
    fn a_texel_written_back_reads_the_same_and_spares_its_neighbours(
        format in formats(), seed in 0..9999u32,
    ) {
        let layout = Layout::packed(format, Shape::D1 { width: 3 }).unwrap();
        let (mut from, mut to) = (noise(layout.size(), seed), vec![0; layout.size().0 as usize]);
        let texel = Image::new(layout, View::from_mut(&mut from)).unwrap().read([1, 0, 0]).unwrap();
        let target = Image::new(layout, View::from_mut(&mut to)).unwrap();
        target.write([1, 0, 0], texel).unwrap();
        // Compared as text, since a NaN differs from itself.
        prop_assert_eq!(format!("{:?}", target.read([1, 0, 0]).unwrap()), format!("{texel:?}"));
        to.drain(texel_at(&layout, [1, 0, 0]));
        prop_assert!(to.iter().all(|&byte| byte == 0));
    }
}

#[test]
fn every_order_stores_its_channels_as_its_name_spells() {
    for &order in Order::ALL {
        let format: Format = format!("{order}:u8").to_uppercase().parse().unwrap();
        let mut memory = vec![0; format.texel_size()];
        let layout = Layout::packed(format, Shape::D1 { width: 1 }).unwrap();
        let image = Image::new(layout, View::from_mut(&mut memory)).unwrap();
        image.write([0; 3], Texel::Uint(b"rgba".map(u32::from))).unwrap();
        assert_eq!(memory, order.to_string().as_bytes());
    }
}

#[test]
fn other_formats_are_refused_by_name() {
    let refusal = |text: &str| text.parse::<Format>().unwrap_err().to_string();
    assert_eq!(
        refusal("rgb:unorm8"),
        "the channel order `rgb` is not supported; choose from a r rg ra rgba bgra argb abgr"
    );
    assert!(refusal("rgba:f64").starts_with("the channel type `f64` is not supported"));
    assert!(refusal(&"語".repeat(40)).contains("`語語語語語語語語語語`"));
}

#[test]
fn bad_layouts_are_refused() {
    let shape = Shape::D3 { width: 4, height: 3, depth: 2 };
    let pitch = |row, slice| Layout::with_pitch(RF, shape, Bytes(row), Some(Bytes(slice)));
    assert_eq!(pitch(15, 99), Err(ImageError::RowPitch { pitch: Bytes(15), row: Bytes(16) }));
    assert_eq!(pitch(20, 55), Err(ImageError::SlicePitch { pitch: Bytes(55), slice: Bytes(56) }));
    assert_eq!(pitch(16, u64::MAX), Err(ImageError::Overflow));
    assert_eq!(Layout::packed(RF, Shape::Cube { size: 0 }), Err(ImageError::Empty(Axis::X)));

    let layout = pitch(20, 56).unwrap();
    assert_eq!(layout.at(Bytes(u64::MAX - 100)), Err(ImageError::Overflow));
    assert_eq!(layout.with_levels(4), Err(ImageError::LevelCount { levels: 4, most: 3 }));
    assert_eq!(layout.with_levels(0), Err(ImageError::LevelCount { levels: 0, most: 3 }));
    assert_eq!(layout.level(1), Err(ImageError::NoSuchLevel { level: 1, levels: 1 }));
    assert_eq!(
        Image::new(layout, View::from_mut(&mut [0; 111])).err(),
        Some(ImageError::MemoryTooSmall { needed: Bytes(112), size: Bytes(111) })
    );
}

#[test]
fn bad_texels_are_refused_and_write_nothing() {
    let mut memory = [7; 3];
    let layout = Layout::packed(R8, Shape::D1 { width: 2 }).unwrap();
    let image = Image::new(layout, View::from_mut(&mut memory)).unwrap();
    assert_eq!(image.write([0; 3], Texel::Int([1; 4])), Err(ImageError::TexelKind(R8)));
    assert_eq!(
        image.write([0; 3], Texel::Uint([256, 0, 0, 0])),
        Err(ImageError::TexelRange { value: 256, format: R8 })
    );
    assert_eq!(
        image.write([2, 0, 0], Texel::Uint([1; 4])),
        Err(ImageError::Outside { axis: Axis::X, start: 2, end: 3, size: 2 })
    );
    assert_eq!(memory, [7; 3]);
}
