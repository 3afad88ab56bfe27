//! The scalar float unit. Its exact results are not published.

use super::chain::Routine;
use super::guess::Guess;
use super::step::scalar;
use super::translate::Lowering;

/// Two to the power of a shift register's signed low six bits.
fn scale(shift: u32) -> f32 {
    2f32.powi((shift << 26) as i32 >> 26)
}

const FROM_FIXED: Routine = scalar!(|a, shift| (a as i32 as f32 / scale(shift)).to_bits());
const TO_FIXED: Routine =
    scalar!(|a, shift| (f32::from_bits(a) * scale(shift)).round_ties_even() as i32 as u32);

/// `s` is the shift of a fixed-point input, or of a lone conversion, and `t` that of the result.
pub(super) fn lower(op: &mut Lowering, name: &str) {
    op.guess(Guess::FloatConversion);
    let (mut a, s, d) = (op.input("a"), op.input("s"), op.output("d"));
    let function: Routine = match name {
        "fx2flt" => return op.compute(FROM_FIXED, &[a, s], &[d]),
        "flt2fx" => return op.compute(TO_FIXED, &[a, s], &[d]),
        "sqrt" => scalar!(|a| f32::from_bits(a).sqrt().to_bits()),
        "invsqrt" => scalar!(|a| f32::from_bits(a).sqrt().recip().to_bits()),
        _ => scalar!(|a| f32::from_bits(a).recip().to_bits()),
    };
    if op.has("s") {
        a = op.value(FROM_FIXED, &[a, s], 4);
    }
    let result = op.value(function, &[a], 4);
    if op.has("t") {
        op.compute(TO_FIXED, &[result, op.input("t")], &[d])
    } else {
        op.copy(result, d)
    }
}
