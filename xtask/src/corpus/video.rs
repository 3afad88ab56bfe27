//! What Riallto's video designs make of a frame, going by their kernels' sources.

pub(crate) const WIDTH: usize = 1280;
pub(crate) const HEIGHT: usize = 720;

/// The settings of edge detection: the filter's taps, the limit, and the weights of the mix.
pub(crate) const EDGE_TAPS: [i32; 9] = [0, 4096, 256, 4096, -16384, 4096, -256, 4096, 0];
pub(crate) const EDGE_LIMIT: i32 = 40;
pub(crate) const EDGE_WEIGHTS: [i32; 2] = [12000, 6000];

/// Red, green, blue and alpha.
pub(super) type Pixel = [u8; 4];

/// 255 where a channel exceeds its threshold.
pub(super) fn threshold(frame: &[Pixel], limits: Pixel) -> Vec<u8> {
    let channels = frame.as_flattened().iter().zip(limits.iter().cycle());
    channels.map(|(value, limit)| if value > limit { 255 } else { 0 }).collect()
}

fn hue(pixel: Pixel) -> u8 {
    let [red, green, blue, _] = pixel.map(i32::from);
    let (most, least) = (red.max(green).max(blue), red.min(green).min(blue));
    let (sector, slope) = match most {
        _ if most == least => return 0,
        _ if most == green => (171, blue - red),
        _ if most == red => (1, green - blue),
        _ => (341, red - green),
    };
    ((sector * 512 + slope * (85 * 512 / (most - least))) >> 10) as u8
}

/// Keeps the pixels whose hue lies between either pair of limits, upper then lower. That is what the
/// design is for, and what its code does: it was built with the threshold kernel's choices reversed.
pub(super) fn detect_colours(frame: &[Pixel], limits: [[u8; 2]; 2]) -> Vec<u8> {
    let passes = |hue: u8, [upper, lower]: [u8; 2]| lower < hue && hue <= upper;
    let keep = |&pixel: &Pixel| match limits.iter().any(|&limits| passes(hue(pixel), limits)) {
        true => pixel,
        false => [0, 0, 0, pixel[3]],
    };
    frame.iter().flat_map(keep).collect()
}

/// The grey image, whose edges repeat outward.
fn grey(frame: &[Pixel]) -> impl Fn(usize, isize, isize) -> i32 {
    move |at, right, down| {
        let x = (at % WIDTH).saturating_add_signed(right).min(WIDTH - 1);
        let y = (at / WIDTH).saturating_add_signed(down).min(HEIGHT - 1);
        let [red, green, blue, _] = frame[y * WIDTH + x].map(i32::from);
        (9798 * red + 19235 * green + 3736 * blue + (1 << 14)) >> 15
    }
}

/// Mixes two values by weights in which 16384 stands for one.
fn blend(values: [i32; 2], weights: [i32; 2]) -> u8 {
    ((values[0] * weights[0] + values[1] * weights[1]) >> 14).clamp(0, 255) as u8
}

/// Filters the grey image, with 4096 for one, and lays what exceeds `limit` over the frame.
pub(super) fn detect_edges(
    frame: &[Pixel],
    taps: [i32; 9],
    limit: i32,
    weights: [i32; 2],
) -> Vec<u8> {
    let grey = grey(frame);
    let pixel = |at: usize| {
        // The kernel carries the wrong pixel over between its groups of 32, from the third on.
        let left = if at % WIDTH >= 64 && at.is_multiple_of(32) { -2 } else { -1 };
        let term = |(tap, weight): (usize, i32)| {
            (weight >> 8) * grey(at, [left, 0, 1][tap % 3], tap as isize / 3 - 1)
        };
        let edge = if (0..).zip(taps).map(term).sum::<i32>() >> 4 > limit { 255 } else { 0 };
        let pairs = [edge, edge, edge, 255].into_iter().zip(frame[at]);
        pairs.map(move |(edge, value)| blend([edge, value.into()], weights))
    };
    (0..frame.len()).flat_map(pixel).collect()
}

/// Mixes the grey image with the median of each three pixels in a row.
pub(super) fn denoise(frame: &[Pixel], weights: [i32; 2]) -> Vec<u8> {
    let grey = grey(frame);
    let pixel = |at: usize| {
        let mut window = [-1, 0, 1].map(|right| grey(at, right, 0));
        window.sort_unstable();
        blend([grey(at, 0, 0), window[1]], weights)
    };
    (0..frame.len()).map(pixel).collect()
}
