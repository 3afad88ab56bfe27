//! Filtered reads, as in the OpenCL specification's chapter "Image Addressing and Filtering".

use super::texel::{Components, Stored};
use super::{Image, ImageError, Shape, Texel};

/// What lies outside an image along one axis.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum AddressMode {
    /// The nearest edge texel: `a a | a b c | c c`.
    #[default]
    ClampToEdge = 0,
    /// A texel whose stored channels are all zero: `0 0 | a b c | 0 0`.
    Border = 1,
    /// The image again: `b c | a b c | a b`.
    Repeat = 2,
    /// Its mirror image: `b a | a b c | c b`.
    Mirror = 3,
}

impl AddressMode {
    /// Every mode, in the order of their numbers in packets.
    pub const ALL: &[Self] = &[Self::ClampToEdge, Self::Border, Self::Repeat, Self::Mirror];

    /// The texel that stands for `index` on an axis of `size` texels, or `None` for the border.
    pub(super) fn resolve(self, index: i64, size: u32) -> Option<u32> {
        let size = i64::from(size);
        let inside = match self {
            Self::ClampToEdge => index.min(size - 1).max(0),
            Self::Border => Some(index).filter(|index| (0..size).contains(index))?,
            Self::Repeat => index.checked_rem_euclid(size)?,
            Self::Mirror => {
                let folded = index.checked_rem_euclid(2 * size)?;
                folded.min(2 * size - 1 - folded)
            }
        };
        Some(inside as u32)
    }

    /// Brings a coordinate in texels to the image or next to it, without changing what it reads.
    fn fold(self, coordinate: f64, size: f64) -> f64 {
        match self {
            Self::ClampToEdge | Self::Border => coordinate.clamp(-1.0, size + 1.0),
            Self::Repeat => libm::fmod(coordinate, size),
            Self::Mirror => libm::remainder(coordinate, 2.0 * size).abs(),
        }
    }
}

/// How neighbouring texels, or neighbouring mip levels, make one value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Filter {
    /// The nearest one.
    #[default]
    Nearest,
    /// A blend of the two nearest, along each axis.
    Linear,
}

/// How an image is sampled.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[must_use]
pub struct Sampler {
    pub(super) address: [AddressMode; 3],
    filter: Filter,
    normalized: bool,
    mip_filter: Filter,
    lowest_level: f32,
    highest_level: f32,
}

impl Default for Sampler {
    fn default() -> Self {
        Self::new()
    }
}

impl Sampler {
    /// Nearest texel and nearest level, clamped to the edge, with coordinates in texels.
    pub const fn new() -> Self {
        Self {
            address: [AddressMode::ClampToEdge; 3],
            filter: Filter::Nearest,
            normalized: false,
            mip_filter: Filter::Nearest,
            lowest_level: 0.0,
            highest_level: f32::INFINITY,
        }
    }

    /// Sets the address mode of every axis.
    pub const fn address(self, mode: AddressMode) -> Self {
        self.address_per_axis([mode; 3])
    }

    /// Sets the address modes of x, y and z.
    pub const fn address_per_axis(self, address: [AddressMode; 3]) -> Self {
        Self { address, ..self }
    }

    /// Sets the filter within a level.
    pub const fn filter(self, filter: Filter) -> Self {
        Self { filter, ..self }
    }

    /// Chooses coordinates that run from 0 to 1 across the image, in place of texels.
    pub const fn normalized(self, normalized: bool) -> Self {
        Self { normalized, ..self }
    }

    /// Sets the filter between mip levels.
    pub const fn mip_filter(self, mip_filter: Filter) -> Self {
        Self { mip_filter, ..self }
    }

    /// Keeps the level of detail between `lowest` and `highest`.
    pub const fn clamp_levels(self, lowest: f32, highest: f32) -> Self {
        Self { lowest_level: lowest, highest_level: highest, ..self }
    }
}

/// A sampled handle: an [`Image`] joined with a [`Sampler`].
#[derive(Clone, Copy, Debug)]
pub struct Sampled<'a> {
    image: Image<'a>,
    sampler: Sampler,
}

impl<'a> Image<'a> {
    /// A handle that reads this image through `sampler`.
    ///
    /// # Errors
    /// If the sampler would filter integers linearly, or its level clamps are not in order.
    pub fn sampled(&self, sampler: Sampler) -> Result<Sampled<'a>, ImageError> {
        let format = self.layout().format();
        let blends = [sampler.filter, sampler.mip_filter].contains(&Filter::Linear);
        if blends && format.channel.integer_range().is_some() {
            return Err(ImageError::Unfilterable(format));
        }
        if !(0.0..=sampler.highest_level).contains(&sampler.lowest_level) {
            return Err(ImageError::LevelClamps);
        }
        Ok(Sampled { image: *self, sampler })
    }
}

impl Sampled<'_> {
    /// The value at `point`, on the most detailed level that the sampler allows.
    ///
    /// The centre of texel `n` is at `n + 0.5`. A layer is never normalised or blended: its
    /// coordinate is rounded and clamped. For a cube, `point` is a direction from its centre, and
    /// each face is clamped to its own edges.
    pub fn sample(&self, point: [f32; 3]) -> Result<Texel, ImageError> {
        self.sample_level(point, 0.0)
    }

    /// The value at `point` and at a level of detail, which may lie between two mip levels.
    ///
    /// Coordinates in texels count those of the first level, so a point is the same place on all.
    pub fn sample_level(&self, point: [f32; 3], level: f32) -> Result<Texel, ImageError> {
        if !point.iter().chain([&level]).all(|value| value.is_finite()) {
            return Err(ImageError::Coordinate);
        }
        let (layout, sampler) = (self.image.layout(), &self.sampler);
        let level = level.clamp(sampler.lowest_level, sampler.highest_level);
        let level = f64::from(level).min(f64::from(layout.levels() - 1));
        let mut sum = [0.0; 4];
        // Level `n` is centred on `n`, where texel `n` is centred on `n + 0.5`.
        for (level, weight) in taps(sampler.mip_filter, level + 0.5) {
            add(&mut sum, weight, self.on_level(point.map(f64::from), level as u32)?);
        }
        Ok(layout.format().texel(sum))
    }

    fn on_level(&self, point: [f64; 3], level: u32) -> Result<Components, ImageError> {
        let image = self.image.level(level)?;
        let (first, extent) = (self.image.layout().shape(), image.layout().shape().extent());
        let (point, sampler) = match first {
            Shape::Cube { .. } => {
                (on_cube(point)?, self.sampler.normalized(true).address(AddressMode::ClampToEdge))
            }
            _ => (point, self.sampler),
        };
        let along = |axis: usize| {
            let size = f64::from(extent[axis]);
            let (mode, filter, coordinate) = if axis < first.dimensions() {
                let unit = if sampler.normalized { 1 } else { first.extent()[axis] };
                (sampler.address[axis], sampler.filter, point[axis] * size / f64::from(unit))
            } else {
                (AddressMode::ClampToEdge, Filter::Nearest, libm::rint(point[axis]))
            };
            taps(filter, mode.fold(coordinate, size))
                .map(move |(index, weight)| (mode.resolve(index, extent[axis]), weight))
        };
        let mut sum = [0.0; 4];
        for (z, z_weight) in along(2) {
            for (y, y_weight) in along(1) {
                for (x, x_weight) in along(0) {
                    let texel = match (x, y, z) {
                        (Some(x), Some(y), Some(z)) => image.load([x, y, z])?,
                        _ => image.layout().format().decode(&Stored::default()),
                    };
                    add(&mut sum, x_weight * y_weight * z_weight, texel);
                }
            }
        }
        Ok(sum)
    }
}

/// The indices that `coordinate` reads, with their weights. None has weight zero, so that an
/// infinite neighbour does not spoil an exact hit.
fn taps(filter: Filter, coordinate: f64) -> impl Iterator<Item = (i64, f64)> {
    let (index, fraction) = match filter {
        Filter::Nearest => (libm::floor(coordinate), 0.0),
        Filter::Linear => {
            let index = libm::floor(coordinate - 0.5);
            (index, coordinate - 0.5 - index)
        }
    };
    let taps = [(index as i64, 1.0 - fraction), (index as i64 + 1, fraction)];
    taps.into_iter().filter(|&(_, weight)| weight > 0.0)
}

fn add(sum: &mut Components, weight: f64, texel: Components) {
    sum.iter_mut().zip(texel).for_each(|(sum, value)| *sum += weight * value);
}

/// Where a direction meets the cube: normalised coordinates on a face, and that face's number.
fn on_cube([x, y, z]: [f64; 3]) -> Result<[f64; 3], ImageError> {
    let (first_face, major, s, t) = if z.abs() >= x.abs() && z.abs() >= y.abs() {
        (4.0, z, x * z.signum(), -y)
    } else if y.abs() >= x.abs() {
        (2.0, y, x, z * y.signum())
    } else {
        (0.0, x, -z * x.signum(), -y)
    };
    if major == 0.0 {
        return Err(ImageError::Coordinate);
    }
    let centred = |value: f64| (value / major.abs() + 1.0) / 2.0;
    Ok([centred(s), centred(t), first_face + f64::from(major < 0.0)])
}
