//! The layers of a transformer, in `bf16` with sums in `f32`.

use super::{LANES, map};
use crate::{Vector, Vectors, bf16, kernel};

type Wide = Vector<f32, LANES>;
type Narrow = Vector<bf16, LANES>;

/// Two `bf16` whose sum has 16 of the bits of `x`.
#[kernel]
fn split(x: Wide) -> (Narrow, Narrow) {
    let high = x.cast::<bf16>();
    (high, (x - high.cast::<f32>()).cast())
}

/// The sum of all lanes, in each.
#[kernel]
fn spread_sum(x: Wide) -> Wide {
    Vector::splat(x.reduce_sum())
}

/// The softmax of each row of `columns` elements, a multiple of 32. Minus infinity masks an element.
///
/// Each result is within about 1.5% plus 10⁻⁴ of the exact one.
#[kernel]
pub fn softmax(x: &[bf16], y: &mut [bf16], columns: usize) {
    assert_eq!(x.len(), y.len(), "the input and the output differ in length");
    assert_eq!(x.len() % columns, 0, "the input is not whole rows");
    // Far enough from the type's ends that no difference overflows.
    let floor = bf16::from_f32(-1.0e30);
    for (x, y) in x.chunks_exact(columns).zip(y.chunks_exact_mut(columns)) {
        let greatest = x.vectors().fold(Narrow::splat(floor), |most, x| most.max(x)).reduce_max();
        let mut sums = Wide::zero();
        for (x, y) in x.vectors::<LANES>().zip(y.vectors_mut()) {
            *y = (x.max(floor) - greatest).exp();
            sums += y.cast::<f32>();
        }
        let sum = split(spread_sum(sums));
        let high = sum.0.recip();
        let low = high * Wide::splat(1.0).msc(sum.0, high).msc(sum.1, high).cast::<bf16>();
        for y in y.vectors_mut::<LANES>() {
            *y = y.widening_mul(high).mac(*y, low).cast();
        }
    }
}

/// Scales each row to a mean of 0 and a variance of 1, and then by `gain`, and adds `bias`.
/// A row is as long as those, a multiple of 32. `epsilon` is added to the variance.
#[kernel]
pub fn layer_norm(x: &[bf16], gain: &[bf16], bias: &[bf16], epsilon: &f32, y: &mut [bf16]) {
    let columns = gain.len();
    assert_eq!(bias.len(), columns, "the gain and the bias differ in length");
    assert_eq!(x.len(), y.len(), "the input and the output differ in length");
    assert_eq!(x.len() % columns, 0, "the input is not whole rows");
    let share = 1.0 / columns as f32;
    for (x, y) in x.chunks_exact(columns).zip(y.chunks_exact_mut(columns)) {
        let mean = spread_sum(x.vectors().map(|x| x.cast()).fold(Wide::zero(), |a, b: Wide| a + b))
            * share;
        let mut squares = Wide::zero();
        for (x, y) in x.vectors::<LANES>().zip(y.vectors_mut()) {
            *y = (x.cast::<f32>() - mean).cast();
            squares = squares.mac(*y, *y);
        }
        let variance = split(spread_sum(squares) * share + *epsilon);
        // One more round of Newton's method gives the low part.
        let high = variance.0.max(bf16::from_f32(1.0e-30)).rsqrt();
        let root = split(variance.0.widening_mul(high).mac(variance.1, high));
        let error = Wide::splat(1.0).msc(root.0, high).msc(root.1, high).cast::<bf16>();
        let low = high * bf16::from_f32(0.5) * error;
        for (y, (gain, bias)) in
            y.vectors_mut::<LANES>().zip(gain.vectors::<LANES>().zip(bias.vectors()))
        {
            let normal = y.widening_mul(high).mac(*y, low).cast::<bf16>();
            *y = bias.cast::<f32>().mac(normal, gain).cast();
        }
    }
}

/// GELU in its `tanh` form, for any length. Each result is within about 1.2% plus 10⁻³ of that form.
#[kernel]
pub fn gelu(x: &[bf16], y: &mut [bf16]) {
    // Half of one plus the `tanh` of u is the logistic function of twice u.
    const LINEAR: f32 = -1.595_769;
    const CUBIC: f32 = LINEAR * 0.044_715;
    map(x, y, |x| {
        let x = x.max(bf16::from_f32(-8.0));
        let within = x.min(bf16::from_f32(8.0));
        let slope = Wide::splat(LINEAR).mac(within * within, bf16::from_f32(CUBIC)).cast::<bf16>();
        x * ((within * slope).exp() + bf16::ONE).recip()
    });
}
