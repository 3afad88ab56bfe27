//! The one kernel that every core runs. Each packet of weights starts with what to do with it.
//!
//! A core makes [`SHARE`] features, which is three heads, for up to [`MOST_GROUPS`] groups of four
//! tokens. Activations lie as `[group][feature][token]`, so a vector has eight features of four
//! tokens. A number for each token is then a vector too, and sums over features are lane by lane.

mod attention;
mod norm;
pub(crate) mod product;

use aie_runtime::kernel::{Lane, Vector, Vectors, bf16, kernel, library};

use self::attention::{attend, average, clear_softmax};
use self::norm::{add_to_residual, keep, measure, normalise, project, settle};
use self::product::multiply;

/// The tokens of a group.
pub(crate) const GROUP: usize = 4;
/// The most groups that fit a core's memory.
pub(crate) const MOST_GROUPS: usize = 8;
/// The features of a panel, and those of a head.
pub(crate) const PANEL: usize = 32;
/// The features that one core makes.
pub(crate) const SHARE: usize = 96;
/// The features that one firing takes.
pub(crate) const DEPTH: usize = 64;

/// The elements of a panel of one group.
pub(crate) const PANEL_LEN: usize = PANEL * GROUP;
const PANELS: usize = SHARE / PANEL;
const LANES: usize = 32;
const VECTORS: usize = PANEL_LEN / LANES;
const RESULT_LEN: usize = MOST_GROUPS * SHARE * GROUP;

type Narrow = Vector<bf16, LANES>;
type Wide = Vector<f32, LANES>;

/// Where the parts of a packet lie.
pub(crate) mod packet {
    /// The bits of the [steps](super::step) to take.
    pub(crate) const STEPS: usize = 0;
    /// As bits: the core's own panel that the inputs start with. It wraps if they start before those.
    pub(crate) const FIRST_PANEL: usize = 1;
    /// What a layer norm adds to its sum of squares.
    pub(crate) const EPSILON: usize = 2;
    /// One for each feature that the core makes.
    pub(crate) const BIAS: usize = 32;
    /// Weights, a layer norm's gains, or the keys and then the values of 32 tokens.
    pub(crate) const BODY: usize = BIAS + super::SHARE;
    pub(crate) const LEN: usize = BODY + super::DEPTH * super::SHARE;
}

/// What a firing can do, in the order in which it does them.
pub(crate) mod step {
    /// Forgets the tokens' moments and their softmax.
    pub(crate) const START: u16 = 1;
    /// Starts the sums afresh.
    pub(crate) const CLEAR: u16 = 1 << 1;
    /// Adds the inputs to each token's moments.
    pub(crate) const MEASURE: u16 = 1 << 2;
    /// Makes the core's own features of the inputs its result.
    pub(crate) const KEEP: u16 = 1 << 3;
    /// Adds the inputs times the weights to the sums.
    pub(crate) const MULTIPLY: u16 = 1 << 4;
    /// With the result as queries and the inputs as a mask, adds weighted values to the sums.
    pub(crate) const ATTEND: u16 = 1 << 5;
    /// Turns the moments into what a layer norm needs.
    pub(crate) const SETTLE: u16 = 1 << 6;
    /// The result is its own layer norm.
    pub(crate) const NORMALISE: u16 = 1 << 7;
    /// The result is the sums, scaled as a layer norm would have scaled the inputs, plus the bias.
    pub(crate) const PROJECT: u16 = 1 << 8;
    /// Adds the sums and the bias to the result.
    pub(crate) const ADD: u16 = 1 << 9;
    /// The result is the sums over the softmax's denominators.
    pub(crate) const AVERAGE: u16 = 1 << 10;
    /// Sends the result.
    pub(crate) const SEND: u16 = 1 << 11;
    /// Sends its GELU.
    pub(crate) const SEND_GELU: u16 = 1 << 12;
}

/// Takes the steps that `packet` names. `by_tiles` says that the core multiplies matrix tiles.
#[kernel]
#[expect(clippy::too_many_arguments, reason = "a kernel's variables are its arguments")]
pub(crate) fn encoder(
    inputs: &[bf16],
    packet: &[bf16; packet::LEN],
    output: &mut [bf16],
    #[state] sums: &mut [f32; RESULT_LEN],
    #[state] result: &mut [bf16; RESULT_LEN],
    #[state] moments: &mut [[Wide; 2]; MOST_GROUPS],
    #[state] softmax: &mut [[Narrow; 2]; MOST_GROUPS * PANELS],
    by_tiles: bool,
) {
    let groups = inputs.len() / (DEPTH * GROUP);
    let (sums, result) = (&mut sums[..output.len()], &mut result[..output.len()]);
    let (moments, softmax) = (&mut moments[..groups], &mut softmax[..groups * PANELS]);
    let (bias, body) = (&packet[packet::BIAS..packet::BODY], &packet[packet::BODY..]);
    let steps = packet[packet::STEPS].to_bits();

    if steps & step::START != 0 {
        moments.as_flattened_mut().fill(Wide::zero());
        clear_softmax(softmax);
    }
    if steps & step::CLEAR != 0 {
        for sum in sums.vectors_mut() {
            *sum = Wide::zero();
        }
    }
    if steps & step::MEASURE != 0 {
        measure(inputs, moments);
    }
    if steps & step::KEEP != 0 {
        keep(inputs, packet[packet::FIRST_PANEL].to_bits(), result);
    }
    if steps & step::MULTIPLY != 0 {
        multiply(body, inputs, sums, by_tiles);
    }
    if steps & step::ATTEND != 0 {
        // With many groups there is no other room, and the output is not needed yet.
        if output.len() >= attention::SCRATCH {
            attend(result, body, inputs, sums, softmax, output, by_tiles);
        } else {
            let mut scratch = [bf16::ZERO; attention::SCRATCH];
            attend(result, body, inputs, sums, softmax, &mut scratch, by_tiles);
        }
    }

    if steps & step::SETTLE != 0 {
        settle(moments, packet[packet::EPSILON]);
    }
    if steps & step::NORMALISE != 0 {
        normalise(moments, &body[..SHARE], bias, result);
    }
    if steps & step::PROJECT != 0 {
        project(sums, moments, bias, result, by_tiles);
    }
    if steps & step::ADD != 0 {
        add_to_residual(sums, bias, result, by_tiles);
    }
    if steps & step::AVERAGE != 0 {
        average(sums, softmax, result);
    }

    if steps & step::SEND != 0 {
        library::map(result, output, |x| x);
    }
    if steps & step::SEND_GELU != 0 {
        gelu(result, output);
    }
}

/// GELU is ReLU less `|x|` times the tail of the normal distribution. The square of this polynomial
/// gives that within 0.0003, and rounding makes it 0.002. It needs no exponential or reciprocal.
#[kernel]
fn gelu(x: &[bf16], y: &mut [bf16]) {
    library::map(x, y, |x| {
        let size = x.abs().min(bf16::from_f32(3.875));
        let mut root = Narrow::splat(bf16::from_f32(-0.00602));
        for coefficient in [0.04835, -0.07211, -0.27941, 0.70743] {
            root = Wide::splat(coefficient).mac(root, size).cast();
        }
        x.max(bf16::ZERO).cast::<f32>().msc(size, root * root).cast()
    });
}

/// Combines the eight features of each token, and gives that in place of each.
#[kernel]
fn across_features<T: Lane>(
    mut x: Vector<T, LANES>,
    combine: impl Fn(Vector<T, LANES>, Vector<T, LANES>) -> Vector<T, LANES>,
) -> Vector<T, LANES> {
    for features in [4, 2, 1] {
        x = combine(x, x.slide(x, features * GROUP));
    }
    x
}

/// The vectors of a panel.
#[kernel]
fn vectors_of(panel: Vector<bf16, PANEL_LEN>) -> [Narrow; VECTORS] {
    std::array::from_fn(|i| panel.part(i * LANES))
}

/// The inverse of [`vectors_of`].
#[kernel]
fn panel_of([a, b, c, d]: [Narrow; VECTORS]) -> Vector<bf16, PANEL_LEN> {
    a.concat::<64>(b).concat(c.concat(d))
}
