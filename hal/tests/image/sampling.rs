//! What OpenCL cannot vouch for: mip levels, cubes, and a mode per axis.

use aie_hal::image::{AddressMode, Filter, Image, ImageError, Sampler, Texel};
use aie_hal::mem::View;

use super::*;

fn red(texel: Result<Texel, ImageError>) -> f32 {
    match texel.unwrap() {
        Texel::Float([red, ..]) => red,
        other => panic!("{other:?} is not a float"),
    }
}

/// Lends `check` a full mip chain that was built from `values`.
fn with_image(shape: Shape, values: impl IntoIterator<Item = f32>, check: impl FnOnce(Image<'_>)) {
    let layout = Layout::pitched(RF, shape).unwrap().with_levels(shape.most_levels()).unwrap();
    let mut memory = vec![0; layout.size().0 as usize];
    let image = Image::new(layout, View::from_mut(&mut memory)).unwrap();
    for (at, value) in positions(shape.extent()).zip(values) {
        image.write(at, Texel::Float([value; 4])).unwrap();
    }
    image.build_levels().unwrap();
    check(image);
}

fn values_of(image: Image<'_>, level: u32) -> Vec<f32> {
    let level = image.level(level).unwrap();
    positions(level.layout().shape().extent()).map(|at| red(level.read(at))).collect()
}

#[test]
fn a_level_averages_the_area_above_it_within_each_layer() {
    let values = [5.0, 10.0, 20.0, 40.0, 80.0, 1.0, 1.0, 1.0, 1.0, 1.0];
    with_image(Shape::D1Array { width: 5, layers: 2 }, values, |image| {
        assert_eq!(values_of(image, 1), [10.0, 52.0, 1.0, 1.0]);
        assert_eq!(values_of(image, 2), [31.0, 1.0]);
    });
    with_image(Shape::D3 { width: 2, height: 2, depth: 2 }, (0..8).map(|n| n as f32), |image| {
        assert_eq!(values_of(image, 1), [3.5]);
    });
}

#[test]
fn levels_are_chosen_blended_and_clamped() {
    // At this point the three levels hold 0, 4 and 10.
    with_image(Shape::D1 { width: 4 }, [0.0, 8.0, 16.0, 16.0], |image| {
        let at =
            |sampler, level| red(image.sampled(sampler).unwrap().sample_level([0.5; 3], level));
        let (nearest, linear) = (Sampler::new(), Sampler::new().mip_filter(Filter::Linear));
        assert_eq!([-3.0, 0.4, 0.6, 9.0].map(|level| at(nearest, level)), [0.0, 0.0, 4.0, 10.0]);
        assert_eq!([0.25, 1.5, 2.0].map(|level| at(linear, level)), [1.0, 7.0, 10.0]);
        assert_eq!([0.0, 2.0].map(|level| at(linear.clamp_levels(0.5, 1.0), level)), [2.0, 4.0]);
        assert_eq!(red(image.sampled(nearest).unwrap().sample_level([1.5, 0.0, 0.0], 1.0)), 4.0);
    });
}

#[test]
fn each_axis_has_its_own_mode() {
    with_image(Shape::D2 { width: 3, height: 2 }, (1..).map(|n| n as f32), |image| {
        let modes = [AddressMode::Repeat, AddressMode::Border, AddressMode::Border];
        let sampled = image.sampled(Sampler::new().address_per_axis(modes)).unwrap();
        assert_eq!(red(sampled.sample([-0.5, 1.5, 0.0])), 6.0);
        assert_eq!(red(sampled.sample([0.5, -0.5, 0.0])), 0.0);
    });
}

#[test]
fn a_direction_picks_its_face_and_corner() {
    with_image(Shape::Cube { size: 2 }, (0..).map(|n| n as f32), |image| {
        let sampled = image.sampled(Sampler::new()).unwrap();
        // Towards the top right texel of each face, as seen from inside a left-handed cube.
        let directions = [
            [2.0, 1.0, -1.0],
            [-2.0, 1.0, 1.0],
            [1.0, 2.0, -1.0],
            [1.0, -2.0, 1.0],
            [1.0, 1.0, 2.0],
            [-1.0, 1.0, -2.0],
        ];
        assert_eq!(directions.map(|to| red(sampled.sample(to))), [1.0, 5.0, 9.0, 13.0, 17.0, 21.0]);
        assert_eq!(sampled.sample([0.0; 3]), Err(ImageError::Coordinate));
    });
}

#[test]
fn bad_samplers_are_refused() {
    let mut memory = [0];
    let layout = Layout::packed(R8, Shape::D1 { width: 1 }).unwrap();
    let image = Image::new(layout, View::from_mut(&mut memory)).unwrap();
    let refusal = |sampler| image.sampled(sampler).err();
    assert_eq!(refusal(Sampler::new().filter(Filter::Linear)), Some(ImageError::Unfilterable(R8)));
    for (lowest, highest) in [(2.0, 1.0), (-1.0, 1.0), (f32::NAN, 1.0), (0.0, f32::NAN)] {
        let sampler = Sampler::new().clamp_levels(lowest, highest);
        assert_eq!(refusal(sampler), Some(ImageError::LevelClamps));
    }
}

proptest! {
    #[test]
    fn a_flat_image_is_flat_at_every_finite_point(
        shape in shapes(),
        bits: [u32; 4],
        mode in select(&[AddressMode::ClampToEdge, AddressMode::Repeat, AddressMode::Mirror]),
        normalized: bool,
    ) {
        let [x, y, z, level] = bits.map(f32::from_bits);
        let sampler = Sampler::new().filter(Filter::Linear).mip_filter(Filter::Linear);
        with_image(shape, std::iter::repeat(3.0), |image| {
            let sampled = image.sampled(sampler.address(mode).normalized(normalized)).unwrap();
            let texel = sampled.sample_level([x, y, z], level);
            if [x, y, z, level].iter().all(|value| value.is_finite()) {
                assert_eq!(red(texel), 3.0);
            } else {
                assert_eq!(texel, Err(ImageError::Coordinate));
            }
        });
    }
}
