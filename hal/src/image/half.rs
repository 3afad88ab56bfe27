//! IEEE 754 half precision. The `half` crate does not build cleanly for soft-float AArch64.

const SIGN: u16 = 0x8000;
const INFINITY: u16 = 0x7C00;
const QUIET_NAN: u16 = 0x7E00;
const FRACTION_BITS: i32 = 10;
/// The exponent of the smallest normal value, which the subnormal ones share.
const MIN_EXPONENT: i32 = -14;

pub(super) fn decode(bits: u16) -> f32 {
    let (biased, fraction) = (i32::from((bits & INFINITY) >> FRACTION_BITS), bits & 0x3FF);
    let magnitude = match (biased, fraction) {
        (0, _) => libm::ldexpf(fraction.into(), MIN_EXPONENT - FRACTION_BITS),
        (31, 0) => f32::INFINITY,
        (31, _) => f32::NAN,
        _ => libm::ldexpf((0x400 | fraction).into(), biased - 1 + MIN_EXPONENT - FRACTION_BITS),
    };
    if bits & SIGN == 0 { magnitude } else { -magnitude }
}

/// Rounds to the nearest value, ties to even.
pub(super) fn encode(value: f32) -> u16 {
    let sign = if value.is_sign_negative() { SIGN } else { 0 };
    if value.is_nan() {
        return sign | QUIET_NAN;
    }
    let exponent = libm::ilogbf(value).clamp(MIN_EXPONENT, 16);
    // With its leading one, which carries into the exponent's field.
    let significand = libm::rintf(libm::ldexpf(value.abs(), FRACTION_BITS - exponent)) as u16;
    let below = ((exponent - MIN_EXPONENT) << FRACTION_BITS) as u16;
    sign | below.saturating_add(significand).min(INFINITY)
}

#[cfg(test)]
mod tests {
    use ::half::f16;

    use super::*;

    #[test]
    fn every_value_and_every_tie_converts_as_in_the_half_crate() {
        for bits in 0..=u16::MAX {
            let value = f16::from_bits(bits).to_f32();
            if value.is_nan() {
                assert!(decode(bits).is_nan() && f16::from_bits(encode(value)).is_nan());
                continue;
            }
            assert_eq!(decode(bits).to_bits(), value.to_bits(), "{bits:#x}");
            let tie = value.midpoint(f16::from_bits(bits + 1).to_f32());
            let near = [value, tie, tie.next_up(), tie.next_down(), value * 1.0003, value * 1e9];
            for near in near.into_iter().filter(|near| !near.is_nan()) {
                assert_eq!(encode(near), f16::from_f32(near).to_bits(), "{near:e}");
            }
        }
    }
}
